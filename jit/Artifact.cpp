#include "jit/Artifact.h"

#include <cstring>
#include <type_traits>

namespace despina {
namespace {

/// Passes each field of `value` to `visit`. Structured bindings name them all, so a field that is
/// added to KernelInfo stops the build here rather than going missing from the cache.
template <typename T, typename Visit>
void forEachField(T &value, Visit &visit) {
  using Plain = std::remove_const_t<T>;
  auto all = [&](auto &...fields) { (visit(fields), ...); };
  if constexpr (std::is_same_v<Plain, Artifact>) {
    auto &[ptx, info, questions] = value;
    all(ptx, info, questions);
  } else if constexpr (std::is_same_v<Plain, KernelInfo>) {
    auto &[entry, name, threads, shared, cluster, grid, programs, others, arguments, derived,
           requirements] = value;
    all(entry, name, threads, shared, cluster, grid, programs, others, arguments, derived,
        requirements);
  } else if constexpr (std::is_same_v<Plain, ArgumentInfo>) {
    auto &[name, bytes, isPointer, elementBytes, isWritten, isTarget] = value;
    all(name, bytes, isPointer, elementBytes, isWritten, isTarget);
  } else if constexpr (std::is_same_v<Plain, DerivedParam>) {
    auto &[kind, expr, map] = value;
    all(kind, expr, map);
  } else if constexpr (std::is_same_v<Plain, TensorMapRecipe>) {
    auto &[elementBytes, swizzleBytes, address, extents, strides, box] = value;
    all(elementBytes, swizzleBytes, address, extents, strides, box);
  } else if constexpr (std::is_same_v<Plain, HostExpr>) {
    auto &[steps] = value;
    all(steps);
  } else {
    auto &[op, operand] = value;
    all(op, operand);
  }
}

struct Writer {
  template <typename T>
  void operator()(const T &value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes.append(reinterpret_cast<const char *>(&value), sizeof value);
    } else if constexpr (std::is_convertible_v<T, llvm::StringRef>) {
      (*this)(value.size());
      bytes += value;
    } else if constexpr (requires { value.size(); }) {
      (*this)(value.size());
      for (const auto &element : value)
        (*this)(element);
    } else {
      forEachField(value, *this);
    }
  }

  std::string bytes;
};

struct Reader {
  llvm::StringRef take(size_t size) {
    failed |= size > rest.size();
    llvm::StringRef taken = rest.take_front(size);
    rest = rest.substr(size);
    return taken;
  }

  template <typename T>
  void operator()(T &value) {
    if constexpr (std::is_scalar_v<T>) {
      llvm::StringRef bytes = take(sizeof value);
      std::memcpy(&value, bytes.data(), bytes.size());
    } else if constexpr (requires { value.size(); }) {
      size_t size = 0;
      (*this)(size);
      if constexpr (std::is_same_v<T, std::string>)
        value = take(size);
      else
        while (value.size() < size && !failed)
          (*this)(value.emplace_back());
    } else {
      forEachField(value, *this);
    }
  }

  llvm::StringRef rest;
  bool failed = false;
};

} // namespace

std::string serialize(const Artifact &artifact) {
  Writer write;
  write(artifact);
  return std::move(write.bytes);
}

std::optional<Artifact> deserialize(llvm::StringRef bytes) {
  Reader read{bytes};
  Artifact artifact;
  read(artifact);
  if (read.failed || !read.rest.empty())
    return std::nullopt;
  return artifact;
}

} // namespace despina
