// Where Despina's errors become Python exceptions. Their classes are in despina/errors.py.

#pragma once

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <pybind11/pybind11.h>

#include <unistd.h>

namespace despina {

namespace py = pybind11;

[[noreturn]] void raise(llvm::Error error);
[[noreturn]] void raise(PyObject *type, const llvm::Twine &message);

inline void check(llvm::Error error) {
  if (error)
    raise(std::move(error));
}

template <typename T>
T unwrap(llvm::Expected<T> value) {
  check(value.takeError());
  return std::forward<T>(*value);
}

/// Takes over the result of a CPython call, which is null if it raised.
inline py::object own(PyObject *result) {
  if (!result)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

/// Text that may quote a user's bytes, which need not be UTF-8.
inline py::object toPython(llvm::StringRef text) {
  return own(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

/// Asked by a thread that waits for a compilation, without the GIL. If it is true, an exception
/// such as KeyboardInterrupt is pending.
bool isInterrupted();

/// Runs `work` while other Python threads go on.
template <typename Work>
auto withoutGil(Work work) {
  // Python ends a daemon thread that asks for the GIL during exit by unwinding its stack, which
  // aborts the process if it passes a destructor. So the GIL is taken back outside any, and such a
  // thread is parked before it can release an object.
  llvm::scope_exit park([] {
    while (!std::uncaught_exceptions())
      pause();
  });
  PyThreadState *thread = PyEval_SaveThread();
  std::optional<decltype(work())> result;
  try {
    result.emplace(work());
  } catch (const std::exception &) { // Only std::bad_alloc is expected.
    PyEval_RestoreThread(thread);
    throw;
  }
  PyEval_RestoreThread(thread);
  park.release();
  return std::move(*result);
}

} // namespace despina
