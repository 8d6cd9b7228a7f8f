#include "python/native/Binding.h"

#include "frontend/Frontend.h"
#include "python/native/Versions.h"
#include "runtime/cuda/Gpu.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/Support/SaveAndRestore.h"

#include <pybind11/stl.h>

using namespace llvm;

namespace despina {
namespace {

constexpr unsigned maxTupleDepth = 64;

/// A function of despina/_arguments.py, which knows the rarer kinds of argument.
py::handle slowPath(const char *name) {
  return py::object(py::module_::import("despina._arguments").attr(name)).release();
}

StringRef textOf(py::handle string) {
  Py_ssize_t size = 0;
  const char *text = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (!text)
    throw py::error_already_set();
  return {text, static_cast<size_t>(size)};
}

bool isSequence(py::handle value) {
  return PyTuple_Check(value.ptr()) || PyList_Check(value.ptr());
}

const fltSemantics &semanticsOf(ScalarType type) {
  return type == ScalarType::FP16    ? APFloat::IEEEhalf()
         : type == ScalarType::BF16  ? APFloat::BFloat()
         : type == ScalarType::FP8E5 ? APFloat::Float8E5M2()
                                     : APFloat::Float8E4M3FN();
}

/// The legacy default stream has two names.
Stream canonical(Stream stream) { return stream == CU_STREAM_LEGACY ? nullptr : stream; }

} // namespace

void Binding::reject(PyObject *type, const Parameter &culprit, const Twine &why) const {
  raise(type, "argument '" + textOf(culprit.name) + "' of " + kernel + " " + why);
}

void Binding::add(const Parameter &next, py::handle value, KernelArgument *shape) {
  parameter = &next;
  if (next.isConstexpr)
    addConstant(value, shape);
  else
    addValue(value, shape);
}

void Binding::addValue(py::handle value, KernelArgument *shape) {
  PyObject *object = value.ptr();
  if (PyLong_Check(object)) {
    std::optional<ScalarType> type = parameter->annotation;
    if (!type && PyBool_Check(object))
      type = ScalarType::I1;
    if (type && *type > ScalarType::U64 && !parameter->annotatedAsPointer)
      return addFloat(py::float_(py::reinterpret_borrow<py::object>(value)));
    return addInteger(value, type, parameter->annotatedAsPointer);
  }
  if (PyFloat_CheckExact(object))
    return addFloat(PyFloat_AS_DOUBLE(object));
  if (object == Py_None || PyUnicode_Check(object))
    return addConstant(value, shape);
  if (isSequence(value))
    return addTuple(value, shape);
  if (Array array; readArray(value, array))
    return addArray(array);
  if (py::isinstance<Array>(value))
    return addArray(value.cast<const Array &>());
  addForeign(value, shape);
}

void Binding::addForeign(py::handle value, KernelArgument *shape) {
  static py::handle convert = nullptr;
  if (!convert)
    convert = slowPath("convert");
  py::object converted;
  try {
    converted = convert(value);
  } catch (py::error_already_set &error) {
    if (!error.matches(PyExc_TypeError))
      throw;
    reject(PyExc_TypeError, *parameter, "cannot be passed: " + textOf(py::str(error.value())));
  }
  if (converted.is_none())
    addConstant(value, shape);
  else if (PyTuple_Check(converted.ptr()))
    addDescriptor(converted, shape);
  else
    addValue(converted, shape);
}

void Binding::addTuple(py::handle tuple, KernelArgument *shape) {
  SaveAndRestore deeper(depth, depth + 1);
  if (depth > maxTupleDepth)
    reject(PyExc_ValueError, *parameter,
           "nests tuples more than " + Twine(maxTupleDepth) + " deep");
  bool isNamed = !PyTuple_CheckExact(tuple.ptr()) && py::hasattr(tuple, "_fields");
  appendToKey('(', isNamed ? addRoot(py::type::handle_of(tuple)) : PyList_Check(tuple.ptr()));
  if (shape) {
    shape->kind = KernelArgument::Kind::Tuple;
    if (PyList_Check(tuple.ptr()))
      shape->type = "list";
    if (isNamed) {
      shape->fields = tuple.attr("_fields").cast<std::vector<std::string>>();
      shape->type = Py_TYPE(tuple.ptr())->tp_name;
    }
  }
  for (py::handle element : tuple)
    addValue(element, shape ? &shape->elements.emplace_back() : nullptr);
  appendToKey(')');
}

void Binding::addDescriptor(const py::tuple &parts, KernelArgument *shape) {
  py::object base = parts[0];
  py::tuple extents = parts[1], strides = parts[2];
  py::object block = parts[3], padsWithNaN = parts[4], roundsToTF32 = parts[5];
  appendToKey('[');
  appendConstantToKey(block);
  appendConstantToKey(padsWithNaN);
  appendConstantToKey(roundsToTF32);
  addArray(base.cast<const Array &>());
  for (py::handle extent : extents)
    addInteger(extent, ScalarType::I32);
  for (py::handle stride : strides)
    addInteger(stride, ScalarType::I64);
  if (shape) {
    shape->kind = KernelArgument::Kind::Descriptor;
    shape->elements.resize(1 + extents.size() + strides.size());
    shape->blockShape = block.cast<std::vector<int64_t>>();
    shape->padsWithNaN = padsWithNaN.cast<bool>();
    shape->roundsToTF32 = roundsToTF32.cast<bool>();
  }
}

void Binding::addInteger(py::handle value, std::optional<ScalarType> type, bool isPointer) {
  int overflow = 0;
  int64_t small = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  uint64_t bits = overflow ? PyLong_AsUnsignedLongLong(value.ptr()) : small;
  bool fits = !overflow || !PyErr_Occurred();
  if (!type)
    type = overflow ? ScalarType::U64 : isInt<32>(small) ? ScalarType::I32 : ScalarType::I64;
  else if (type == ScalarType::I1 && !isPointer)
    bits = bits != 0;
  else if (!isPointer && isSigned(*type))
    fits = !overflow && isIntN(8 * bytesOf(*type), small);
  else if (!isPointer)
    fits &= (overflow || small >= 0) && isUIntN(8 * bytesOf(*type), bits);
  if (!fits) {
    PyErr_Clear();
    reject(PyExc_OverflowError, *parameter,
           Twine("does not fit in ") + (parameter->annotation ? nameOf(*type) : "64 bits"));
  }
  addRunTime({.bits = bits, .type = *type, .isPointer = isPointer});
}

void Binding::addFloat(double value) {
  ScalarType type = parameter->annotation.value_or(ScalarType::FP32);
  if (type <= ScalarType::U64 || parameter->annotatedAsPointer)
    reject(PyExc_TypeError, *parameter,
           Twine("is a float, but its parameter is declared as ") +
               (parameter->annotatedAsPointer ? "*" : "") + nameOf(type));
  uint64_t bits = bit_cast<uint64_t>(value);
  if (type == ScalarType::FP32) {
    bits = bit_cast<uint32_t>(static_cast<float>(value));
  } else if (type != ScalarType::FP64) {
    APFloat narrow(value);
    bool losesInfo = false;
    narrow.convert(semanticsOf(type), APFloat::rmNearestTiesToEven, &losesInfo);
    bits = narrow.bitcastToAPInt().getZExtValue();
  }
  addRunTime({.bits = bits, .type = type});
}

void Binding::addArray(const Array &array) {
  if (array.tensor)
    tensors.emplace_back(call.arguments.size(), array.tensor);
  if (array.view)
    views.emplace_back(call.arguments.size(), array.view);
  if (array.lease)
    leases.push_back(array.lease);
  if (arrays)
    arrays->emplace_back(call.arguments.size(), array);
  addRunTime(array.pointer);
  if (parameter->annotatedAsPointer)
    call.arguments.back().type = *parameter->annotation;
  int device = array.device;
  if (device == Array::SomeGpu)
    device = array.pointer.begin == array.pointer.end
                 ? Array::Anywhere
                 : unwrap(Gpu::ownerOf(array.pointer.bits)).value_or(Array::Host);
  if (device == Array::Anywhere)
    return;
  if (device == Array::Host) {
    onHost.emplace_back(parameter, array.pointer);
    return;
  }

  if (!firstOnGpu) {
    firstOnGpu = parameter;
    call.gpu = device;
  } else if (device != call.gpu) {
    reject(PyExc_ValueError, *parameter,
           "is on GPU " + Twine(device) + ", but '" + textOf(firstOnGpu->name) + "' is on GPU " +
               Twine(call.gpu));
  }
  if (array.exchange && std::exchange(lastAsked, array.exchange) == array.exchange)
    return;
  // Memory whose owner names no stream is taken to be in use on the program's current one.
  std::optional<Stream> stream = array.currentStream();
  if (!stream) {
    py::object ask = py::reinterpret_steal<py::object>(slowPath("current_stream"));
    stream = reinterpret_cast<Stream>(ask(device).cast<uintptr_t>());
  }
  if (!std::exchange(hasStream, true))
    call.stream = canonical(*stream);
  else if (canonical(*stream) != call.stream && !is_contained(otherStreams, *stream))
    otherStreams.push_back(*stream);
}

void Binding::addRunTime(const CallArgument &argument) {
  CallArgument &added = call.arguments.emplace_back(argument);
  added.specializeOnValue = parameter->specializeOnValue;
  added.specializeOnAlignment = parameter->specializeOnAlignment;
  appendToKey('r');
}

void Binding::place() {
  if (!firstOnGpu) {
    if (onHost.empty()) {
      py::object choose = py::reinterpret_steal<py::object>(slowPath("default_device"));
      auto [gpu, stream] = choose().cast<std::pair<int, uintptr_t>>();
      call.gpu = gpu;
      call.stream = reinterpret_cast<Stream>(stream);
    }
    return;
  }
  // A GPU can reach pinned memory, and has nothing to reach in an empty array.
  for (auto [culprit, pointer] : onHost)
    if (pointer.begin != pointer.end && !unwrap(Gpu::ownerOf(pointer.bits)))
      reject(PyExc_ValueError, *culprit,
             "is in pageable host memory, but '" + textOf(firstOnGpu->name) + "' is on GPU " +
                 Twine(call.gpu) + "; move it to the GPU, or pin it");
}

void Binding::addConstant(py::handle value, KernelArgument *shape) {
  appendConstantToKey(value);
  if (shape) {
    shape->kind = KernelArgument::Kind::Constant;
    shape->constant = host->encode(value);
  }
}

void Binding::appendToKey(char tag, StringRef bytes) {
  call.constants.push_back(tag);
  if (!bytes.empty())
    call.constants.append(bytes);
}

void Binding::appendToKey(char tag, uint64_t word) {
  appendToKey(tag, StringRef(reinterpret_cast<const char *>(&word), sizeof word));
}

void Binding::appendConstantToKey(py::handle value) {
  PyObject *object = value.ptr();
  if (object == Py_None || PyBool_Check(object))
    return appendToKey(object == Py_None ? 'n' : object == Py_True ? 't' : 'f');
  if (int overflow = 0; PyLong_CheckExact(object)) {
    int64_t integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    return overflow ? appendToKey('o', addRoot(value)) : appendToKey('i', integer);
  }
  // By its bits, so that 0.0 differs from -0.0 and a NaN is the same as itself.
  if (PyFloat_CheckExact(object))
    return appendToKey('d', bit_cast<uint64_t>(PyFloat_AS_DOUBLE(object)));
  if (PyUnicode_CheckExact(object)) {
    appendToKey('s', textOf(value).size());
    return appendToKey(':', textOf(value));
  }

  SaveAndRestore deeper(depth, depth + 1);
  if (depth > maxTupleDepth)
    reject(PyExc_ValueError, *parameter,
           "nests tuples more than " + Twine(maxTupleDepth) + " deep");
  if (isSequence(value)) {
    appendToKey('{', PyTuple_CheckExact(object) ? 0 : addRoot(py::type::handle_of(value)));
    for (py::handle element : value)
      appendConstantToKey(element);
    return appendToKey('}');
  }
  static py::handle simplify = nullptr;
  if (!simplify)
    simplify = slowPath("constant_key");
  py::object key = simplify(value);
  if (key.is(value))
    return appendToKey('o', addRoot(value));
  appendToKey('k');
  appendConstantToKey(key);
}

uint64_t Binding::addRoot(py::handle object) {
  roots.push_back(py::reinterpret_borrow<py::object>(object));
  return hashOf(object);
}

} // namespace despina
