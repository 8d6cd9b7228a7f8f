// One launch as its caller describes it: the run-time arguments, the options, the grid and the
// device. Python and the C++ API each fill one in; nothing below them sees a host language.

#pragma once

#include "runtime/Device.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MathExtras.h"

#include <optional>

namespace despina {

// clang-format off
enum class ScalarType : uint8_t {
  I1, I8, I16, I32, I64, U8, U16, U32, U64, FP8E4NV, FP8E5, FP16, BF16, FP32, FP64,
};

/// Indexed by `ScalarType`, with the names that signatures use.
inline constexpr struct { const char *name; uint8_t bytes; } scalarTypes[] = {
  {"i1", 1}, {"i8", 1}, {"i16", 2}, {"i32", 4}, {"i64", 8},
  {"u8", 1}, {"u16", 2}, {"u32", 4}, {"u64", 8},
  {"fp8e4nv", 1}, {"fp8e5", 1}, {"fp16", 2}, {"bf16", 2}, {"fp32", 4}, {"fp64", 8},
};
// clang-format on

inline const char *nameOf(ScalarType type) { return scalarTypes[static_cast<int>(type)].name; }
inline unsigned bytesOf(ScalarType type) { return scalarTypes[static_cast<int>(type)].bytes; }
/// Of the float types that have infinities; zero for any other type.
inline unsigned exponentBitsOf(ScalarType type) {
  return type == ScalarType::FP64   ? 11
         : type == ScalarType::FP16 ? 5
         : type > ScalarType::FP16  ? 8
                                    : 0;
}
inline bool isInteger(ScalarType type) { return type >= ScalarType::I8 && type <= ScalarType::U64; }
inline bool isSigned(ScalarType type) { return type >= ScalarType::I8 && type <= ScalarType::I64; }

inline std::optional<ScalarType> parseScalarType(llvm::StringRef name) {
  for (size_t i = 0; i < std::size(scalarTypes); ++i)
    if (name == scalarTypes[i].name)
      return static_cast<ScalarType>(i);
  return std::nullopt;
}

/// A run-time argument: a scalar, or a pointer into an array.
struct CallArgument {
  /// The value in the low bytes, as the kernel takes it; a signed integer is sign-extended.
  uint64_t bits = 0;
  /// The array lies in the bytes [begin, end). A bare address may reach anything.
  uint64_t begin = 0;
  uint64_t end = UINT64_MAX;
  ScalarType type = ScalarType::I32; ///< For a pointer, of what it points to.
  bool isPointer = false;
  bool isReadOnly = false;
  bool specializeOnValue = true;
  bool specializeOnAlignment = true;

  bool hasExtent() const { return isPointer && end != UINT64_MAX; }
};

/// The options that a caller gives with a launch.
struct CallOptions {
  uint16_t numWarps = 4;
  uint16_t numStages = 3;
  uint16_t maxRegisters = 0; ///< Zero leaves the choice to the assembler.
  bool fuseMultiplyAdd = true;
  bool isFusionStated = false; ///< Otherwise the environment may turn it off.
  bool debug = false;
  bool tf32ByDefault = false;
  bool cooperative = false; ///< Whether all programs must run at once.
  bool dependent = false;   ///< Whether it may start before the launch ahead of it has ended.
};

struct Call {
  static constexpr int simulator = -1;

  llvm::SmallVector<CallArgument, 24> arguments;
  /// Bytes that tell apart the calls of one kernel whose constants or tuples differ.
  llvm::SmallString<256> constants;
  CallOptions options;
  std::array<uint64_t, 3> grid = {1, 1, 1};
  int gpu = simulator;
  Stream stream = nullptr;

  uint64_t programs() const { return llvm::SaturatingMultiply(grid[0] * grid[1], grid[2]); }
};

/// A launch that cannot be made with the arguments, options or settings that it was given.
class UsageError : public llvm::ErrorInfo<UsageError> {
public:
  static inline char ID = 0;

  explicit UsageError(const llvm::Twine &text) : text(text.str()) {}

  void log(llvm::raw_ostream &os) const override { os << text; }
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

  std::string text;
};

} // namespace despina
