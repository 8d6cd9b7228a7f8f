// Where a Python array's memory is. PyTorch tensors and NumPy arrays are read here without calling
// back into Python; despina/_arguments.py handles the other protocols.

#pragma once

#include "jit/Call.h"
#include "python/native/Errors.h"

namespace despina {

struct DLPackExchange;

struct Array {
  /// Values of `device` other than a GPU's number.
  enum : int { Host = Call::simulator, SomeGpu = -2, Anywhere = -3 };

  /// `strides` are in units of `strideBytes`; without them the array is contiguous.
  void setExtent(llvm::ArrayRef<int64_t> shape, const int64_t *strides, int64_t strideBytes,
                 int64_t elementBytes);
  /// The stream on which its library is now queuing work, if it has said.
  std::optional<Stream> currentStream() const;

  CallArgument pointer = {.isPointer = true};
  int device = Host;
  std::optional<Stream> stream;
  const DLPackExchange *exchange = nullptr; ///< Of its type; it knows the stream.
  bool hasGaps = false; ///< Whether some bytes of its extent belong to none of its elements.
  std::shared_ptr<const StridedView> view; ///< Where the gaps are, for an array on the host.
  py::object tensor;                       ///< The PyTorch tensor that it is, if any.
  py::object lease; ///< What keeps its memory alive, if the caller's own object may not.
};

/// Reads an object that offers DLPack's C exchange table, or a NumPy array of a built-in type.
/// Returns false for anything else.
bool readArray(py::handle object, Array &array);

/// Reads the capsule that `__dlpack__` returns.
Array readDLPackCapsule(py::handle capsule);

} // namespace despina
