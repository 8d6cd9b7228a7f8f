#include "runtime/sim/ptx/Statement.h"

#include "llvm/ADT/StringMap.h"

namespace despina::sim {

std::optional<Type> Type::parse(llvm::StringRef name) {
  using enum Kind;
  static const llvm::StringMap<Type> types = {
      {"pred", predicate()},
      {"b8", {Bits, 8}},
      {"b16", {Bits, 16}},
      {"b32", {Bits, 32}},
      {"b64", {Bits, 64}},
      {"u8", {Unsigned, 8}},
      {"u16", {Unsigned, 16}},
      {"u32", {Unsigned, 32}},
      {"u64", {Unsigned, 64}},
      {"u16x2", {Unsigned, 32, {}, 2}},
      {"s8", {Signed, 8}},
      {"s16", {Signed, 16}},
      {"s32", {Signed, 32}},
      {"s64", {Signed, 64}},
      {"s16x2", {Signed, 32, {}, 2}},
      {"f64", {Float, 64, formatF64}},
      {"f32", {Float, 32, formatF32}},
      {"f32x2", {Float, 64, formatF32, 2}},
      {"tf32", {Float, 32, formatTF32}},
      {"f16", {Float, 16, formatF16}},
      {"f16x2", {Float, 32, formatF16, 2}},
      {"bf16", {Float, 16, formatBF16}},
      {"bf16x2", {Float, 32, formatBF16, 2}},
      {"e4m3", {Float, 8, formatE4M3}},
      {"e4m3x2", {Float, 16, formatE4M3, 2}},
      {"e5m2", {Float, 8, formatE5M2}},
      {"e5m2x2", {Float, 16, formatE5M2, 2}},
      {"e2m1x2", {Float, 8, formatE2M1, 2}},
  };
  auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

} // namespace despina::sim
