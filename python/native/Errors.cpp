#include "python/native/Errors.h"

#include "frontend/Frontend.h"
#include "jit/Call.h"
#include "jit/Compiler.h"
#include "runtime/cuda/Driver.h"

using namespace llvm;

namespace despina {

void raise(PyObject *type, const Twine &message) {
  PyErr_SetObject(type, toPython(message.str()).ptr());
  throw py::error_already_set();
}

bool isInterrupted() {
  py::gil_scoped_acquire gil;
  try {
    py::module_::import("despina._interrupts").attr("check")();
    return false;
  } catch (py::error_already_set &error) {
    error.restore();
    return true;
  }
}

void raise(Error error) {
  // The first failure is the cause of any others.
  std::unique_ptr<ErrorInfoBase> cause;
  handleAllErrors(std::move(error), [&](std::unique_ptr<ErrorInfoBase> failure) {
    if (!cause)
      cause = std::move(failure);
  });
  if (PyErr_Occurred()) // Ctrl-C stopped the compiler or the simulator.
    throw py::error_already_set();
  if (cause->isA<UsageError>())
    raise(PyExc_ValueError, cause->message());

  py::module_ errors = py::module_::import("despina.errors");
  py::object message = toPython(cause->message());
  py::object exception;
  if (cause->isA<SourceError>()) {
    auto &source = static_cast<SourceError &>(*cause);
    exception =
        errors.attr("CompilationError")(message, toPython(source.file), source.line, source.column);
  } else if (cause->isA<InternalError>()) {
    exception = errors.attr("InternalError")(
        message, toPython(static_cast<InternalError &>(*cause).reproducer));
  } else if (cause->isA<KernelFault>()) {
    exception = errors.attr("KernelFault")(
        message, static_cast<int>(static_cast<KernelFault &>(*cause).kind));
  } else if (cause->isA<DriverError>()) {
    CUresult status = static_cast<DriverError &>(*cause).status;
    exception = errors.attr(status == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES ? "OutOfResources"
                                                                         : "DriverError")(message);
  } else {
    exception = errors.attr("DespinaError")(message);
  }
  PyErr_SetObject(py::type::handle_of(exception).ptr(), exception.ptr());
  throw py::error_already_set();
}

} // namespace despina
