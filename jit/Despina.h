// Despina's C++ interface: source text in, launches out. It needs C++17, and no other header.
//
//   despina::Module module(text, "add.py");
//   module.launch("add", {blocks}, {Arg::device(x, n), Arg::device(y, n), n, Arg::constant(1024)});
//
// A launch is compiled for its arguments and cached, in memory and on disk, just as from Python.
// It runs on the GPU of the current CUDA context if its arrays are on the device, and on the
// simulator if they are on the host. Any number of threads may use a module at once.

#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#define DESPINA_API __attribute__((visibility("default")))

namespace despina {
inline namespace v1 {

/// Every failure is thrown as one of these.
class DESPINA_API Failure : public std::runtime_error {
public:
  enum class Kind : uint8_t { Usage, Compilation, Fault, Driver, Internal };

  Failure(Kind kind, const std::string &message) : std::runtime_error(message), kind(kind) {}

  Kind kind;
};

/// The value of one of a kernel's parameters. Types are named as in a signature: "i32", "bf16".
class Arg {
public:
  /// A number that is passed at run time.
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Arg(T value) : kind(Kind::Scalar), text(typeName<T>()) {
    if constexpr (std::is_integral_v<T>)
      bits = static_cast<uint64_t>(value);
    else
      std::memcpy(&bits, &value, sizeof value);
  }

  /// An array in device memory, or in pinned host memory. `count` is the number of elements from
  /// `data` to the end of what the kernel may touch.
  static Arg device(const void *data, size_t count, std::string type) {
    return {Kind::Device, std::move(type), reinterpret_cast<uintptr_t>(data), count};
  }
  template <typename T>
  static Arg device(T *data, size_t count) {
    return device(data, count, typeName<std::remove_const_t<T>>());
  }

  /// An array in host memory. A kernel that writes to a const one is refused.
  static Arg host(void *data, size_t count, std::string type) {
    return {Kind::Host, std::move(type), reinterpret_cast<uintptr_t>(data), count};
  }
  static Arg host(const void *data, size_t count, std::string type) {
    return {Kind::ReadOnlyHost, std::move(type), reinterpret_cast<uintptr_t>(data), count};
  }
  template <typename T>
  static Arg host(T *data, size_t count) {
    return host(data, count, typeName<std::remove_const_t<T>>());
  }

  /// The value of a `tl.constexpr` parameter.
  template <typename T, typename = std::enable_if_t<std::is_integral_v<T>>>
  static Arg constant(T value) {
    if constexpr (std::is_same_v<T, bool>)
      return constant(value ? "True" : "False");
    else
      return constant(std::to_string(value));
  }
  /// Any constant, as Python spells it: "0.5", "'relu'", "None", "tl.float16", "(2, 3)".
  static Arg constant(std::string spelling) { return {Kind::Constant, std::move(spelling), 0, 0}; }

private:
  friend class Module;
  enum class Kind : uint8_t { Scalar, Device, Host, ReadOnlyHost, Constant };

  Arg(Kind kind, std::string text, uint64_t bits, size_t count)
      : kind(kind), text(std::move(text)), bits(bits), count(count) {}

  template <typename T>
  static std::string typeName() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "name the element type as a string");
    if (std::is_same_v<T, bool>)
      return "i1";
    const char *family = std::is_floating_point_v<T> ? "fp" : std::is_signed_v<T> ? "i" : "u";
    return family + std::to_string(8 * sizeof(T));
  }

  Kind kind;
  std::string text;
  uint64_t bits = 0;
  size_t count = 0;
};

/// How many programs there are along each axis.
struct Grid {
  size_t x = 1, y = 1, z = 1;
};

struct LaunchOptions {
  void *stream = nullptr; ///< A CUstream or cudaStream_t.
  uint16_t numWarps = 4;
  uint16_t numStages = 3;
  uint16_t maxRegisters = 0; ///< Zero leaves the choice to the compiler.
  bool checkRaces = true;    ///< On the simulator.
};

/// One specialization of a kernel. It is cheap to copy, and may outlive its module.
class DESPINA_API Compiled {
public:
  const std::string &ptx() const;
  unsigned threads() const;
  unsigned sharedBytes() const;
  unsigned registers() const; ///< Zero on the simulator.
  bool isSimulated() const;

private:
  friend class Module;
  explicit Compiled(std::shared_ptr<const void> code) : code(std::move(code)) {}
  std::shared_ptr<const void> code;
};

/// The kernels of one kernel file, which is read and never run.
class DESPINA_API Module {
public:
  /// `path` names the text in messages.
  explicit Module(std::string text, std::string path = "<kernel>");

  std::vector<std::string> kernels() const;

  /// On a GPU this returns once the kernel is queued; on the simulator, once it has run. A grid
  /// with an extent of zero compiles the kernel and runs nothing.
  Compiled launch(const std::string &kernel, Grid grid, const std::vector<Arg> &arguments,
                  const LaunchOptions &options = {}) const;

private:
  struct Contents;
  std::shared_ptr<Contents> contents;
};

/// Such as "0.1.0".
DESPINA_API const char *version();

} // namespace v1
} // namespace despina
