// What a launch must ask of a PyTorch tensor, and tell it, beyond DLPack.
//
// Through Python these questions would add an eighth to a launch's time, so they go straight to
// functions that libtorch exports. A PyTorch without them is served by despina/_arguments.py.

#pragma once

#include "python/native/Errors.h"

namespace despina {

class Torch {
public:
  static bool isTensor(py::handle object);
  /// Null if `tensor`'s PyTorch cannot be asked directly.
  static const Torch *of(py::handle tensor);
  /// Tells autograd that a tensor has been written, as PyTorch's in-place operations do.
  static void noteWrite(py::handle tensor);

  /// From now on, `isWatched` asks about these dispatch keys.
  static void watch(std::vector<uint16_t> keys);
  /// Whether a mode or a tracer may be watching what this thread does with tensors.
  static bool isWatched();

  /// Whether the `bytes` from `address`, where the tensor says that it starts, hold its values.
  /// They do not if it is negated by a flag, or if its storage has been freed or cut short.
  bool holdsValues(py::handle tensor, uint64_t address, uint64_t bytes,
                   unsigned elementBytes) const;

private:
  using Tensor = const void *; ///< The address of an `at::Tensor`.

  bool (*isNegated)(Tensor);
  bool (*isInference)(Tensor);
  void (*bumpVersion)(Tensor);
  int32_t (*storageOffset)(Tensor, int64_t *elements);
  int32_t (*storageSize)(Tensor, int64_t *bytes);
};

} // namespace despina
