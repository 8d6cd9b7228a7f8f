// A stand-in for libcuda.so.1, so that the code that talks to the driver is tested with no GPU.
//
// Its two devices are the simulator, its device memory is host memory, and a "cubin" is PTX behind
// a marker. Time passes by a microsecond for each instruction, so timings are repeatable. As with
// the real driver, most calls fail unless a context is current.
//
//   MOCK_CUDA_VERSION, MOCK_CUDA_CAPABILITY, MOCK_CUDA_INIT   what it says of itself
//   MOCK_CUDA_POOLS                                           0 for a GPU with no memory pools
//   mockSmallContext()                                        one with a single multiprocessor
//   mockFail(function, status)                                makes a function fail, or with 0 not
//   mockCalls(function)                                       how often a function was called
//   mockLastStream(), mockLastDevice()                        where the last launch went
//   mockLastAttribute()                                       the last that a launch was given

#include "runtime/sim/Simulator.h"
#include "runtime/sim/ptx/Parser.h"

#include "llvm/ADT/StringMap.h"

#include <list>
#include <map>
#include <mutex>

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

using namespace despina;

struct CUctx_st {
  int device;
  unsigned multiprocessors = 3;
};
struct CUevent_st {
  uint64_t microseconds = 0;
};
struct CUmod_st {
  std::string ptx;
};
struct CUfunc_st {
  std::string ptx;
  KernelInfo info;
  CUcontext context = nullptr;
  std::unique_ptr<LoadedKernel> loaded;
};

namespace {

constexpr llvm::StringLiteral cubinMarker = "mock cubin\n";

int setting(const char *name, int otherwise) {
  const char *text = std::getenv(name);
  return text ? std::atoi(text) : otherwise;
}

struct Allocation {
  std::unique_ptr<void, decltype(&std::free)> memory;
  uint64_t bytes;
  int device;
};

struct State {
  std::recursive_mutex mutex;
  int capability = setting("MOCK_CUDA_CAPABILITY", 90);
  std::unique_ptr<Device> simulator = createSimulator(std::max(capability, 80));
  std::array<CUctx_st, 2> contexts = {{{0}, {1}}};
  CUctx_st smallContext = {0, 1};
  std::map<uint64_t, Allocation, std::greater<>> allocations;
  std::list<CUmod_st> modules;
  std::list<CUfunc_st> functions;
  llvm::StringMap<int> calls, failures;
  uint64_t microseconds = 0;
  CUstream lastStream = nullptr;
  int lastDevice = -1;
  int lastAttribute = 0;
};

State &state = *new State;
thread_local std::vector<CUcontext> contextStack;

CUresult count(const char *function, bool needsContext) {
  ++state.calls[function];
  if (needsContext && contextStack.empty())
    return CUDA_ERROR_INVALID_CONTEXT;
  return static_cast<CUresult>(state.failures.lookup(function));
}

/// Opens each function: it locks, counts the call, and returns any failure that is due.
#define ENTER(needsContext)                                                                        \
  std::scoped_lock lock(state.mutex);                                                              \
  if (CUresult due = count(__func__, needsContext); due != CUDA_SUCCESS)                           \
  return due

template <typename T, typename U>
CUresult give(T *out, U value) {
  *out = value;
  return CUDA_SUCCESS;
}

CUresult report(llvm::Error error, CUresult status) {
  if (!error)
    return CUDA_SUCCESS;
  llvm::errs() << "mock driver: " << llvm::toString(std::move(error)) << '\n';
  return status;
}

CUresult allocate(CUdeviceptr *address, size_t bytes) {
  void *memory = std::aligned_alloc(256, llvm::alignTo(bytes, 256));
  if (!memory || bytes == 0)
    return bytes ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
  *address = reinterpret_cast<CUdeviceptr>(memory);
  state.allocations.emplace(*address,
                            Allocation{{memory, std::free}, bytes, contextStack.back()->device});
  return CUDA_SUCCESS;
}

CUresult release(CUdeviceptr address) {
  return state.allocations.erase(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/// The driver is given no KernelInfo, so this makes one up from the PTX.
llvm::Error describe(CUfunc_st &function) {
  llvm::Expected<sim::Program> program = sim::parseProgram(function.ptx, function.info);
  if (!program)
    return program.takeError();
  KernelInfo &info = function.info;
  info.clusterSize = std::max(program->requiredClusterSize, 1u);
  for (const auto &parameter : program->parameters) {
    if (parameter.bytes == sizeof(TensorMap))
      info.derived.push_back({DerivedParam::Kind::TensorMap});
    else if (info.derived.empty())
      info.arguments.push_back({"", static_cast<unsigned>(parameter.bytes)});
    else
      info.derived.push_back({DerivedParam::Kind::Integer});
  }
  return llvm::Error::success();
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

void mockFail(const char *function, int status) { state.failures[function] = status; }
int mockCalls(const char *function) { return state.calls.lookup(function); }
CUstream mockLastStream() { return state.lastStream; }
int mockLastDevice() { return state.lastDevice; }
int mockLastAttribute() { return std::exchange(state.lastAttribute, 0); }
CUcontext mockSmallContext() { return &state.smallContext; }

CUresult cuInit(unsigned) { return static_cast<CUresult>(setting("MOCK_CUDA_INIT", 0)); }
CUresult cuDriverGetVersion(int *out) { return give(out, setting("MOCK_CUDA_VERSION", 13000)); }
CUresult cuGetErrorName(CUresult, const char **out) { return give(out, "MOCK_ERROR"); }
CUresult cuGetErrorString(CUresult, const char **out) { return give(out, "a mock failure"); }

CUresult cuDeviceGetCount(int *out) { return give(out, state.contexts.size()); }
CUresult cuDeviceGet(CUdevice *out, int ordinal) {
  return ordinal == 0 || ordinal == 1 ? give(out, ordinal) : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetName(char *name, int size, CUdevice) {
  std::snprintf(name, size, "Mock GPU");
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int *out, CUdevice_attribute which, CUdevice) {
  switch (which) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return give(out, state.capability / 10);
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return give(out, state.capability % 10);
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return give(out, state.contexts[0].multiprocessors);
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return give(out, state.simulator->properties().sharedBytesPerBlock);
  case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    return give(out, setting("MOCK_CUDA_POOLS", 1));
  case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
    return give(out, 32);
  default:
    return give(out, 1024);
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device) {
  return give(out, &state.contexts.at(device));
}
CUresult cuCtxGetCurrent(CUcontext *out) {
  return give(out, contextStack.empty() ? nullptr : contextStack.back());
}
CUresult cuCtxGetDevice(CUdevice *out) {
  ENTER(true);
  return give(out, contextStack.back()->device);
}
CUresult cuCtxGetId(CUcontext context, unsigned long long *out) {
  return give(out, reinterpret_cast<uintptr_t>(context));
}
CUresult cuCtxGetDevResource(CUcontext context, CUdevResource *out, CUdevResourceType) {
  return give(&out->sm.smCount, context->multiprocessors);
}
CUresult cuCtxPushCurrent(CUcontext context) {
  contextStack.push_back(context);
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext *out) {
  ENTER(true);
  *out = contextStack.back();
  contextStack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *out, size_t bytes) {
  ENTER(true);
  return allocate(out, bytes);
}
CUresult cuMemAllocAsync(CUdeviceptr *out, size_t bytes, CUstream) {
  ENTER(true);
  return allocate(out, bytes);
}
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t bytes, CUmemoryPool, CUstream) {
  ENTER(true);
  return allocate(out, bytes);
}
CUresult cuMemFree(CUdeviceptr address) {
  ENTER(true);
  return release(address);
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) {
  ENTER(true);
  return release(address);
}
CUresult cuMemPoolCreate(CUmemoryPool *out, const CUmemPoolProps *) {
  if (!setting("MOCK_CUDA_POOLS", 1))
    return CUDA_ERROR_NOT_SUPPORTED;
  return give(out, reinterpret_cast<CUmemoryPool>(&state));
}
CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void *) { return CUDA_SUCCESS; }
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  ENTER(true);
  std::memmove(reinterpret_cast<void *>(to), reinterpret_cast<void *>(from), bytes);
  return CUDA_SUCCESS;
}
CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream) {
  ENTER(true);
  std::memset(reinterpret_cast<void *>(address), value, bytes);
  return CUDA_SUCCESS;
}
CUresult cuPointerGetAttribute(void *out, CUpointer_attribute, CUdeviceptr address) {
  ENTER(false);
  auto found = state.allocations.lower_bound(address);
  if (found == state.allocations.end() || address - found->first >= found->second.bytes)
    return CUDA_ERROR_INVALID_VALUE;
  return give(static_cast<int *>(out), found->second.device);
}

CUresult cuModuleLoadDataEx(CUmodule *out, const void *ptx, unsigned, CUjit_option *, void **) {
  ENTER(true);
  // CUDA 12.0 to 12.9 took PTX up to 8.0 to 8.9.
  llvm::StringRef version =
      llvm::StringRef(static_cast<const char *>(ptx)).split(".version ").second;
  if (12000 + (version[0] - '8') * 1000 + (version[2] - '0') * 10 >
      setting("MOCK_CUDA_VERSION", 13000))
    return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  return give(out, &state.modules.emplace_back(CUmod_st{static_cast<const char *>(ptx)}));
}
CUresult cuModuleLoadData(CUmodule *out, const void *image) {
  ENTER(true);
  llvm::StringRef ptx = static_cast<const char *>(image);
  if (!ptx.consume_front(cubinMarker))
    return CUDA_ERROR_INVALID_IMAGE;
  return give(out, &state.modules.emplace_back(CUmod_st{ptx.str()}));
}
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction *out, CUmodule module, const char *name) {
  ENTER(true);
  *out = &state.functions.emplace_back(CUfunc_st{module->ptx, {name, name}, contextStack.back()});
  return report(describe(**out), CUDA_ERROR_NOT_FOUND);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute, int sharedBytes) {
  return give(&function->info.sharedBytes, sharedBytes);
}
CUresult cuFuncGetAttribute(int *out, CUfunction_attribute which, CUfunction) {
  return give(out, which == CU_FUNC_ATTRIBUTE_NUM_REGS ? 40 : 8);
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *out, CUfunction, int, size_t) {
  ENTER(true);
  return give(out, 1);
}
CUresult cuOccupancyMaxActiveClusters(int *out, CUfunction, const CUlaunchConfig *) {
  return give(out, 1);
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *out, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *extents, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *, CUtensorMapInterleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                                CUtensorMapFloatOOBfill) {
  ENTER(true);
  TensorMapShape shape{reinterpret_cast<uint64_t>(address), rank};
  shape.elementBytes = type == CU_TENSOR_MAP_DATA_TYPE_UINT64 ? 8 : 1 << type;
  shape.swizzleBytes = swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ? 0 : 16 << swizzle;
  std::copy_n(extents, rank, shape.extents.begin());
  std::copy_n(strides, rank - 1, shape.strideBytes.begin());
  std::copy_n(box, rank, shape.box.begin());
  return report(state.simulator->encodeTensorMap(shape, *reinterpret_cast<TensorMap *>(out)),
                CUDA_ERROR_INVALID_VALUE);
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads,
                        unsigned, unsigned, unsigned sharedBytes, CUstream stream,
                        void **parameters, void **) {
  ENTER(true);
  state.lastStream = stream;
  state.lastDevice = contextStack.back()->device;
  if (function->context != contextStack.back())
    return CUDA_ERROR_INVALID_HANDLE;
  if (sharedBytes > function->info.sharedBytes || std::max(y, z) > 65535 || !x || !y || !z)
    return CUDA_ERROR_INVALID_VALUE;
  function->info.threads = threads;
  if (!function->loaded)
    if (auto error =
            state.simulator->load(function->ptx, function->info).moveInto(function->loaded))
      return report(std::move(error), CUDA_ERROR_INVALID_PTX);

  std::vector<ArrayExtent> arrays;
  for (const auto &[address, allocation] : state.allocations)
    arrays.push_back({"device memory", address, address + allocation.bytes});
  std::vector<LineCounters> counters;
  SimulatorOptions options{.arrays = arrays, .checkRaces = false, .counters = &counters};
  llvm::Error error = function->loaded->launch({{x, y, z}, parameters, stream, &options});
  for (const LineCounters &line : counters)
    state.microseconds += line.instructions;
  return report(std::move(error), CUDA_ERROR_ILLEGAL_ADDRESS);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **) {
  ENTER(true);
  for (const CUlaunchAttribute &attribute : llvm::ArrayRef(config->attrs, config->numAttrs))
    state.lastAttribute = attribute.id;
  return cuLaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ,
                        config->blockDimX, 1, 1, config->sharedMemBytes, config->hStream,
                        parameters, nullptr);
}

CUresult cuEventCreate(CUevent *out, unsigned) {
  ENTER(true);
  return give(out, new CUevent_st);
}
CUresult cuEventRecord(CUevent event, CUstream) {
  ENTER(true);
  return give(&event->microseconds, state.microseconds);
}
CUresult cuEventSynchronize(CUevent) { return CUDA_SUCCESS; }
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *out, CUevent start, CUevent stop) {
  return give(out, 1e-3f * static_cast<float>(stop->microseconds - start->microseconds));
}
CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream) { return CUDA_SUCCESS; }
CUresult cuStreamWaitEvent(CUstream, CUevent, unsigned) {
  ENTER(true);
  return CUDA_SUCCESS;
}
/// Stream 0xCA9 is always capturing.
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *out) {
  return give(out, reinterpret_cast<uintptr_t>(stream) == 0xCA9 ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                                : CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *) { return CUDA_SUCCESS; }

} // extern "C"
#pragma GCC visibility pop
