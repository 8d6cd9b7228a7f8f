#include "python/native/Arrays.h"

#include "python/native/Torch.h"

#include "llvm/ADT/DenseMap.h"

#include <pybind11/numpy.h>

using namespace llvm;

namespace despina {

/// The layout of a DLTensor in version 1 of DLPack.
struct DLPackTensor {
  enum DeviceType : int32_t { Cpu = 1, Cuda = 2, CudaHost = 3, CudaManaged = 13 };
  enum Code : uint8_t { Int = 0, UInt = 1, Float = 2, BFloat = 4, Bool = 6, E4M3 = 10, E5M2 = 12 };

  uint64_t data;
  DeviceType deviceType;
  int32_t device;
  int32_t rank;
  Code code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t *shape;
  const int64_t *strides;
  uint64_t byteOffset;
};

/// What a capsule named "dltensor_versioned" holds.
struct DLPackExport {
  enum Flags : uint8_t { ReadOnly = 1, Copied = 2 };

  uint32_t major, minor;
  const void *unused[2];
  uint64_t flags;
  DLPackTensor tensor;
};

/// The table of C functions that a type offers as `__dlpack_c_exchange_api__`.
struct DLPackExchange {
  uint32_t major, minor;
  const void *unused[4];
  int (*describe)(void *object, DLPackTensor *tensor);
  int (*currentStream)(DLPackTensor::DeviceType type, int32_t device, Stream *stream);
};

namespace {

std::optional<ScalarType> typeOf(DLPackTensor::Code code, unsigned bits) {
  auto byWidth = [&](ScalarType narrowest, unsigned narrowestBits) -> std::optional<ScalarType> {
    if (!isPowerOf2_32(bits) || bits < narrowestBits || bits > 64)
      return std::nullopt;
    return static_cast<ScalarType>(static_cast<int>(narrowest) + Log2_32(bits / narrowestBits));
  };
  switch (code) {
  case DLPackTensor::Int:
    return byWidth(ScalarType::I8, 8);
  case DLPackTensor::UInt:
    return byWidth(ScalarType::U8, 8);
  case DLPackTensor::Float:
    return bits == 16 ? ScalarType::FP16 : byWidth(ScalarType::FP32, 32);
  case DLPackTensor::BFloat:
    return ScalarType::BF16;
  case DLPackTensor::Bool:
    return ScalarType::I1;
  case DLPackTensor::E4M3:
    return ScalarType::FP8E4NV;
  case DLPackTensor::E5M2:
    return ScalarType::FP8E5;
  }
  return std::nullopt;
}

/// Returns false for a type or a device that kernels cannot use.
bool readTensor(const DLPackTensor &tensor, Array &array) {
  std::optional<ScalarType> type = typeOf(tensor.code, tensor.bits);
  if (!type || tensor.lanes != 1)
    return false;
  if (tensor.deviceType == DLPackTensor::Cuda || tensor.deviceType == DLPackTensor::CudaManaged)
    array.device = tensor.device;
  else if (tensor.deviceType != DLPackTensor::Cpu && tensor.deviceType != DLPackTensor::CudaHost)
    return false;
  array.pointer.type = *type;
  array.pointer.bits = tensor.data + tensor.byteOffset;
  array.setExtent({tensor.shape, static_cast<size_t>(tensor.rank)}, tensor.strides, bytesOf(*type),
                  bytesOf(*type));
  // A tensor that only stands for another, as while PyTorch traces, has elements but no memory.
  return tensor.data != 0 || array.pointer.begin == array.pointer.end;
}

/// The native ways to read the objects of one type.
struct Readers {
  const DLPackExchange *exchange = nullptr;
  const Torch *torch = nullptr;
};

Readers readersOf(py::handle object) {
  static DenseMap<PyTypeObject *, Readers> known; // Guarded by the GIL.
  PyTypeObject *type = Py_TYPE(object.ptr());
  if (auto found = known.find(type); found != known.end())
    return found->second;
  py::handle handle(reinterpret_cast<PyObject *>(type));
  py::object capsule = py::getattr(handle, "__dlpack_c_exchange_api__", py::none());
  const DLPackExchange *table = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api"))
    table =
        static_cast<DLPackExchange *>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (table && (table->major != 1 || !table->describe))
    table = nullptr;
  const Torch *torch = nullptr;
  if (table && Torch::isTensor(object) && !(torch = Torch::of(object)))
    table = nullptr;
  handle.inc_ref(); // No other type may take its address.
  return known[type] = {table, torch};
}

bool readNumPy(const py::array &numpy, Array &array) {
  py::dtype dtype = numpy.dtype();
  size_t code = StringRef("iuf   b").find(dtype.kind());
  if (code == StringRef::npos || dtype.byteorder() == '>' || dtype.num() >= 256)
    return false;
  std::optional<ScalarType> type =
      typeOf(static_cast<DLPackTensor::Code>(code), 8 * dtype.itemsize());
  if (!type)
    return false;
  array.pointer.type = *type;
  array.pointer.bits = reinterpret_cast<uint64_t>(numpy.data());
  array.pointer.isReadOnly = !numpy.writeable();
  array.setExtent({numpy.shape(), static_cast<size_t>(numpy.ndim())}, numpy.strides(), 1,
                  bytesOf(*type));
  return true;
}

} // namespace

void Array::setExtent(ArrayRef<int64_t> shape, const int64_t *strides, int64_t strideBytes,
                      int64_t elementBytes) {
  int64_t below = 0, above = 0, dense = elementBytes, own = dense;
  for (size_t axis = shape.size(); axis-- > 0;) {
    int64_t reach = (shape[axis] - 1) * (strides ? strides[axis] * strideBytes : dense);
    (reach < 0 ? below : above) += reach;
    dense *= shape[axis];
    own *= reach == 0 ? 1 : shape[axis];
  }
  bool isEmpty = dense == 0;
  pointer.begin = pointer.bits + (isEmpty ? 0 : below);
  pointer.end = pointer.bits + (isEmpty ? 0 : above + elementBytes);
  hasGaps = static_cast<uint64_t>(own) < pointer.end - pointer.begin;
  if (!hasGaps || device != Host)
    return;
  SmallVector<StridedView::Axis> axes;
  for (auto [axis, extent] : enumerate(shape))
    axes.push_back({AbsoluteValue(strides[axis] * strideBytes), static_cast<uint64_t>(extent)});
  if (std::optional<StridedView> found = StridedView::of(std::move(axes), elementBytes))
    view = std::make_shared<const StridedView>(std::move(*found));
}

std::optional<Stream> Array::currentStream() const {
  if (!exchange || device < 0)
    return stream;
  Stream current = nullptr;
  if (exchange->currentStream(DLPackTensor::Cuda, device, &current) != 0)
    throw py::error_already_set();
  return current;
}

bool readArray(py::handle object, Array &array) {
  auto [exchange, torch] = readersOf(object);
  array.exchange = exchange;
  if (!array.exchange)
    return py::isinstance<py::array>(object) &&
           readNumPy(py::reinterpret_borrow<py::array>(object), array);
  DLPackTensor tensor;
  // The slow path explains what is wrong with one that is turned down here.
  if (exchange->describe(object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return false;
  }
  if (!readTensor(tensor, array))
    return false;
  if (!torch)
    return true;
  array.tensor = py::reinterpret_borrow<py::object>(object);
  const CallArgument &pointer = array.pointer;
  return pointer.begin == pointer.end ||
         torch->holdsValues(object, pointer.bits, pointer.end - pointer.bits,
                            bytesOf(pointer.type));
}

Array readDLPackCapsule(py::handle capsule) {
  bool isVersioned = PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned");
  void *contents =
      PyCapsule_GetPointer(capsule.ptr(), isVersioned ? "dltensor_versioned" : "dltensor");
  if (!contents)
    throw py::error_already_set();
  Array array{.lease = py::reinterpret_borrow<py::object>(capsule)};
  if (isVersioned) {
    auto *exported = static_cast<DLPackExport *>(contents);
    // What is written to a copy would be lost.
    array.pointer.isReadOnly = exported->flags & (DLPackExport::ReadOnly | DLPackExport::Copied);
    contents = &exported->tensor;
  }
  if (!readTensor(*static_cast<DLPackTensor *>(contents), array))
    raise(PyExc_TypeError, "its element type or its device is not one that kernels can use");
  return array;
}

} // namespace despina
