#include "runtime/cuda/Driver.h"

#include "llvm/Support/FormatVariadic.h"

#include <dlfcn.h>
#include <pthread.h>

using namespace llvm;

namespace despina {
namespace {

constexpr int oldestVersion = 12000;

constexpr const char *forkAdvice =
    "CUDA cannot be used in a process that was forked after its parent used it; start workers "
    "with the 'spawn' method";

/// What the user can do about a status, or an empty string.
StringRef adviceFor(CUresult status) {
  switch (status) {
  case CUDA_ERROR_NO_DEVICE:
    return "check that `nvidia-smi` lists a GPU and that CUDA_VISIBLE_DEVICES does not hide it";
  case CUDA_ERROR_STUB_LIBRARY:
    return "libcuda.so.1 is the toolkit's stub; take its folder out of LD_LIBRARY_PATH";
  case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    return "libcuda and the kernel module differ in version; reboot, or reinstall the driver";
  case CUDA_ERROR_NOT_INITIALIZED:
    return forkAdvice;
  case CUDA_ERROR_OUT_OF_MEMORY:
    return "free some device memory; torch.cuda.empty_cache() returns what PyTorch holds in "
           "reserve";
  case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    return "the driver is too old for an instruction that this kernel needs, such as an fp8 "
           "product; update it";
  case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    return "libnvidia-ptxjitcompiler.so is part of the driver; install it, or mount it in the "
           "container";
  case CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES:
    return "lower num_warps, or set maxnreg";
  case CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE:
    return "launch fewer programs";
  case CUDA_ERROR_ASSERT:
  case CUDA_ERROR_HARDWARE_STACK_ERROR:
  case CUDA_ERROR_ILLEGAL_ADDRESS:
  case CUDA_ERROR_ILLEGAL_INSTRUCTION:
  case CUDA_ERROR_INVALID_ADDRESS_SPACE:
  case CUDA_ERROR_INVALID_PC:
  case CUDA_ERROR_LAUNCH_FAILED:
  case CUDA_ERROR_LAUNCH_TIMEOUT:
  case CUDA_ERROR_MISALIGNED_ADDRESS:
    return "an earlier kernel faulted, and the GPU is unusable until this process restarts; launch "
           "the kernel on host arrays and the simulator will name the line";
  default:
    return "";
  }
}

} // namespace

Error Driver::describe(CUresult status, const Twine &action) const {
  const char *name = "an unknown status";
  const char *meaning = "the driver failed";
  if (const char *text = nullptr; cuGetErrorName(status, &text) == CUDA_SUCCESS)
    name = text;
  if (const char *text = nullptr; cuGetErrorString(status, &text) == CUDA_SUCCESS)
    meaning = text;
  std::string text = ("cannot " + action + ": " + meaning + " (" + name + ")").str();
  if (StringRef advice = adviceFor(status); !advice.empty())
    text += ("\nnote: " + advice).str();
  return make_error<DriverError>(status, std::move(text));
}

Error Driver::open() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return make_error<DriverError>(
        CUDA_ERROR_NO_DEVICE,
        formatv("cannot open the NVIDIA driver: {0}\nnote: install the driver, or pass host arrays "
                "to run on the simulator",
                dlerror()));

  const char *missing = nullptr;
#define DESPINA_RESOLVE(name, symbol)                                                              \
  (name) = reinterpret_cast<decltype(name)>(dlsym(library, symbol));                               \
  missing = (name) ? missing : (symbol);
  DESPINA_DRIVER_FUNCTIONS(DESPINA_RESOLVE)
#undef DESPINA_RESOLVE
  cuCtxGetDevResource =
      reinterpret_cast<decltype(cuCtxGetDevResource)>(dlsym(library, "cuCtxGetDevResource"));

  if (cuDriverGetVersion && cuDriverGetVersion(&version) == CUDA_SUCCESS && version < oldestVersion)
    return make_error<DriverError>(
        CUDA_ERROR_NOT_SUPPORTED,
        formatv("the NVIDIA driver is too old: it supports CUDA {0}.{1}, and Despina needs 12.0\n"
                "note: update it to release 525 or later",
                version / 1000, version % 1000 / 10));
  if (missing)
    return make_error<DriverError>(
        CUDA_ERROR_NOT_SUPPORTED,
        formatv("libcuda.so.1 has no {0}\nnote: reinstall the NVIDIA driver", missing));
  return check(cuInit(0), "initialize CUDA");
}

Expected<const Driver &> Driver::get() {
  static Driver driver;
  static bool isForked = false;
  static const DriverError outcome = [] {
    pthread_atfork(nullptr, nullptr, [] { isForked = true; });
    DriverError result(CUDA_SUCCESS, "");
    handleAllErrors(driver.open(), [&](const DriverError &error) { result = error; });
    return result;
  }();
  if (outcome.status != CUDA_SUCCESS)
    return make_error<DriverError>(outcome);
  if (isForked)
    return make_error<DriverError>(CUDA_ERROR_NOT_INITIALIZED, forkAdvice);
  return driver;
}

} // namespace despina
