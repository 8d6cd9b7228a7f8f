// The CUDA driver library. It is opened at run time, so that Despina loads on machines without
// one, and each status it returns becomes an error that says what happened and what to do.

#pragma once

#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <cuda.h>

namespace despina {

// The symbols are spelled out, because the macros of a new cuda.h name some that CUDA 12.0 lacks.
#define DESPINA_DRIVER_FUNCTIONS(X)                                                                \
  X(cuCtxGetCurrent, "cuCtxGetCurrent")                                                            \
  X(cuCtxGetDevice, "cuCtxGetDevice")                                                              \
  X(cuCtxGetId, "cuCtxGetId")                                                                      \
  X(cuCtxPopCurrent, "cuCtxPopCurrent_v2")                                                         \
  X(cuCtxPushCurrent, "cuCtxPushCurrent_v2")                                                       \
  X(cuDeviceGet, "cuDeviceGet")                                                                    \
  X(cuDeviceGetAttribute, "cuDeviceGetAttribute")                                                  \
  X(cuDeviceGetCount, "cuDeviceGetCount")                                                          \
  X(cuDeviceGetName, "cuDeviceGetName")                                                            \
  X(cuDevicePrimaryCtxRetain, "cuDevicePrimaryCtxRetain")                                          \
  X(cuDriverGetVersion, "cuDriverGetVersion")                                                      \
  X(cuEventCreate, "cuEventCreate")                                                                \
  X(cuEventDestroy, "cuEventDestroy_v2")                                                           \
  X(cuEventElapsedTime, "cuEventElapsedTime")                                                      \
  X(cuEventRecord, "cuEventRecord")                                                                \
  X(cuEventSynchronize, "cuEventSynchronize")                                                      \
  X(cuFuncGetAttribute, "cuFuncGetAttribute")                                                      \
  X(cuFuncSetAttribute, "cuFuncSetAttribute")                                                      \
  X(cuGetErrorName, "cuGetErrorName")                                                              \
  X(cuGetErrorString, "cuGetErrorString")                                                          \
  X(cuInit, "cuInit")                                                                              \
  X(cuLaunchKernelEx, "cuLaunchKernelEx")                                                          \
  X(cuMemAlloc, "cuMemAlloc_v2")                                                                   \
  X(cuMemAllocFromPoolAsync, "cuMemAllocFromPoolAsync")                                            \
  X(cuMemFree, "cuMemFree_v2")                                                                     \
  X(cuMemFreeAsync, "cuMemFreeAsync")                                                              \
  X(cuMemPoolCreate, "cuMemPoolCreate")                                                            \
  X(cuMemPoolSetAttribute, "cuMemPoolSetAttribute")                                                \
  X(cuMemcpyAsync, "cuMemcpyAsync")                                                                \
  X(cuMemsetD8Async, "cuMemsetD8Async")                                                            \
  X(cuModuleGetFunction, "cuModuleGetFunction")                                                    \
  X(cuModuleLoadDataEx, "cuModuleLoadDataEx")                                                      \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, "cuOccupancyMaxActiveBlocksPerMultiprocessor")    \
  X(cuOccupancyMaxActiveClusters, "cuOccupancyMaxActiveClusters")                                  \
  X(cuPointerGetAttribute, "cuPointerGetAttribute")                                                \
  X(cuStreamIsCapturing, "cuStreamIsCapturing")                                                    \
  X(cuStreamSynchronize, "cuStreamSynchronize")                                                    \
  X(cuStreamWaitEvent, "cuStreamWaitEvent")                                                        \
  X(cuTensorMapEncodeTiled, "cuTensorMapEncodeTiled")                                              \
  X(cuThreadExchangeStreamCaptureMode, "cuThreadExchangeStreamCaptureMode")

/// A failure of the driver, or its absence.
class DriverError : public llvm::ErrorInfo<DriverError> {
public:
  static inline char ID = 0;

  DriverError(CUresult status, std::string text) : status(status), text(std::move(text)) {}

  void log(llvm::raw_ostream &os) const override { os << text; }
  std::error_code convertToErrorCode() const override { return llvm::inconvertibleErrorCode(); }

  CUresult status;
  std::string text;
};

struct Driver {
  /// Opens and initializes the driver on the first call.
  static llvm::Expected<const Driver &> get();

  /// `action` completes "cannot ...".
  llvm::Error check(CUresult status, const llvm::Twine &action) const {
    return status == CUDA_SUCCESS ? llvm::Error::success() : describe(status, action);
  }

  int version = 0; ///< 12040 for CUDA 12.4.

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define DESPINA_DECLARE(name, symbol) decltype(&::name) name = nullptr;
  DESPINA_DRIVER_FUNCTIONS(DESPINA_DECLARE)
#undef DESPINA_DECLARE
  /// Null before CUDA 12.4, which brought contexts that have only part of a GPU.
  decltype(&::cuCtxGetDevResource) cuCtxGetDevResource = nullptr;

private:
  llvm::Error open();
  llvm::Error describe(CUresult status, const llvm::Twine &action) const;
};

} // namespace despina
