#include "python/native/Guards.h"

using namespace llvm;

namespace despina {
namespace {

enum class Ask : uint8_t { Global, Cell, Attribute, Call };

ArrayRef<PyObject *> itemsOf(PyObject *sequence) {
  return {PySequence_Fast_ITEMS(sequence), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence))};
}

/// `then` holds its own copy of each list.
bool isSame(PyObject *then, PyObject *now) {
  if (then == now)
    return true;
  if (Py_TYPE(then) != Py_TYPE(now))
    return false;
  if (PyTuple_Check(now) || PyList_Check(now))
    return equal(itemsOf(then), itemsOf(now), isSame);
  if (PyFloat_CheckExact(now))
    return bit_cast<uint64_t>(PyFloat_AS_DOUBLE(then)) ==
           bit_cast<uint64_t>(PyFloat_AS_DOUBLE(now));
  if (PyMethod_Check(now))
    return PyMethod_GET_SELF(then) == PyMethod_GET_SELF(now) &&
           PyMethod_GET_FUNCTION(then) == PyMethod_GET_FUNCTION(now);
  return (PyLong_CheckExact(now) || PyUnicode_CheckExact(now) || PyCFunction_Check(now)) &&
         PyObject_RichCompareBool(then, now, Py_EQ) == 1;
}

bool isMissing(PyObject *answer) {
  static py::handle missing = nullptr;
  if (!missing)
    missing = py::object(py::module_::import("despina._guards").attr("MISSING")).release();
  return answer == missing.ptr();
}

bool getsSameAnswer(PyObject *question) {
  auto ask = static_cast<Ask>(PyLong_AsLong(PyTuple_GET_ITEM(question, 0)));
  PyObject *owner = PyTuple_GET_ITEM(question, 1), *detail = PyTuple_GET_ITEM(question, 2);
  PyObject *then = PyTuple_GET_ITEM(question, 3);
  if (ask == Ask::Global || ask == Ask::Cell) {
    PyObject *now = ask == Ask::Global ? PyDict_GetItem(owner, detail) : PyCell_GET(owner);
    return now ? isSame(then, now) : isMissing(then);
  }
  auto now = py::reinterpret_steal<py::object>(
      ask == Ask::Attribute
          ? PyObject_GetAttr(owner, detail)
          : PyObject_Call(owner, PyTuple_GET_ITEM(detail, 0), PyTuple_GET_ITEM(detail, 1)));
  if (now)
    return isSame(then, now.ptr());
  if (!PyErr_ExceptionMatches(PyExc_Exception))
    throw py::error_already_set();
  bool isAbsent = ask == Ask::Attribute && PyErr_ExceptionMatches(PyExc_AttributeError);
  PyErr_Clear();
  return isAbsent && isMissing(then);
}

} // namespace

py::tuple toTuple(ArrayRef<py::object> objects) {
  py::tuple tuple(objects.size());
  for (auto [index, object] : enumerate(objects))
    tuple[index] = object;
  return tuple;
}

// A question may run Python, and so let another thread add to the list or replace an item.

bool areUnchanged(const py::list &guards, ArrayRef<py::object> roots) {
  for (Py_ssize_t index = 0; index < PyList_GET_SIZE(guards.ptr()); ++index) {
    auto each = py::reinterpret_borrow<py::object>(PyList_GET_ITEM(guards.ptr(), index));
    if (!equal(itemsOf(PyTuple_GET_ITEM(each.ptr(), 0)), roots,
               [](PyObject *then, const py::object &now) { return isSame(then, now.ptr()); }) ||
        !all_of(itemsOf(PyTuple_GET_ITEM(each.ptr(), 1)), getsSameAnswer))
      return false;
  }
  return true;
}

std::optional<std::string> findChange(py::list &guards, ArrayRef<py::object> roots) {
  py::object replay = py::module_::import("despina._host").attr("replay");
  for (size_t index = 0; index < guards.size(); ++index) {
    py::object outcome = replay(guards[index], toTuple(roots));
    if (py::isinstance<py::str>(outcome))
      return outcome.cast<std::string>();
    guards[index] = outcome;
  }
  return std::nullopt;
}

} // namespace despina
