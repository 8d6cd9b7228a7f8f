#include "runtime/cuda/Gpu.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"

#include <map>

using namespace llvm;

namespace despina {
namespace {

/// Ends the enclosing run of driver calls with the first status that is not success.
#define DESPINA_TRY(call)                                                                          \
  if (CUresult status = (call); status != CUDA_SUCCESS)                                            \
  return status

/// Lets this thread load code or create a pool while a graph is being captured, so that a kernel's
/// very first launch can be captured too.
class RelaxedCapture {
public:
  explicit RelaxedCapture(const Driver &driver) : driver(driver) {
    driver.cuThreadExchangeStreamCaptureMode(&mode);
  }
  ~RelaxedCapture() { driver.cuThreadExchangeStreamCaptureMode(&mode); }

private:
  const Driver &driver;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// A context's address may be used again once it is destroyed, but not its number.
using ContextName = std::pair<CUcontext, unsigned long long>;

/// Null if the thread has none that is alive.
ContextName currentContext(const Driver &driver) {
  ContextName name;
  bool isAlive = driver.cuCtxGetCurrent(&name.first) == CUDA_SUCCESS && name.first &&
                 driver.cuCtxGetId(name.first, &name.second) == CUDA_SUCCESS;
  return isAlive ? name : ContextName();
}

CUstream toDriver(Stream stream) { return static_cast<CUstream>(stream); }

} // namespace

template <typename Calls>
Error Gpu::run(const Twine &action, Calls calls) const {
  auto inContext = [&] {
    CUcontext current = nullptr;
    DESPINA_TRY(driver.cuCtxGetCurrent(&current));
    if (current == context)
      return calls();
    DESPINA_TRY(driver.cuCtxPushCurrent(context));
    CUresult result = calls();
    CUresult popped = driver.cuCtxPopCurrent(&current);
    return result != CUDA_SUCCESS ? result : popped;
  };
  return driver.check(inContext(), action);
}

/// Its module is never unloaded, because a captured graph may go on launching it.
class Gpu::Function final : public LoadedKernel {
public:
  Function(const Gpu &gpu, const KernelInfo &info)
      : gpu(gpu), name(info.sourceName), threads(info.threads), sharedBytes(info.sharedBytes) {}

  CUresult load(CUmodule module, const KernelInfo &info) {
    const Driver &driver = gpu.driver;
    DESPINA_TRY(driver.cuModuleGetFunction(&function, module, info.entry.c_str()));
    DESPINA_TRY(driver.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                          static_cast<int>(sharedBytes)));
    int registers = 0, localBytes = 0, blocks = 0;
    DESPINA_TRY(driver.cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function));
    DESPINA_TRY(
        driver.cuFuncGetAttribute(&localBytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function));
    DESPINA_TRY(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(
        &blocks, function, static_cast<int>(threads), sharedBytes));
    used.registers = registers;
    used.spillBytes = localBytes;
    used.blocksPerMultiprocessor = blocks;
    used.residentBlocks = blocks * gpu.description.multiprocessors;
    if (info.clusterSize > 1) {
      // A cluster cannot span two groups of multiprocessors, so a few of them may stay idle.
      CUlaunchConfig config = {};
      config.gridDimX = info.clusterSize;
      config.blockDimX = threads;
      config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
      config.sharedMemBytes = sharedBytes;
      int clusters = 0;
      DESPINA_TRY(driver.cuOccupancyMaxActiveClusters(&clusters, function, &config));
      used.residentBlocks = clusters * info.clusterSize;
    }
    return used.residentBlocks > 0 ? CUDA_SUCCESS : CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  }

  const KernelResources &resources() const override { return used; }

  Error launch(const Launch &launch) const override {
    CUlaunchAttribute attribute = {};
    // Starting early is only a wish, and a grid that needs the whole GPU could not.
    if (launch.cooperative) {
      attribute.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
      attribute.value.cooperative = 1;
    } else {
      attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attribute.value.programmaticStreamSerializationAllowed = 1;
    }
    auto [x, y, z] = launch.blocks;
    CUlaunchConfig config = {x, y, z, threads, 1, 1, sharedBytes, toDriver(launch.stream)};
    config.attrs = &attribute;
    config.numAttrs = launch.cooperative || launch.dependent;
    return gpu.run(Twine("launch ") + name, [&] {
      return gpu.driver.cuLaunchKernelEx(&config, function, launch.parameters, nullptr);
    });
  }

private:
  const Gpu &gpu;
  std::string name;
  unsigned threads;
  unsigned sharedBytes;
  CUfunction function = nullptr;
  KernelResources used;
};

Expected<int> Gpu::count() {
  Expected<const Driver &> driver = Driver::get();
  if (!driver)
    return driver.takeError();
  int count = 0;
  if (Error error = driver->check(driver->cuDeviceGetCount(&count), "count the GPUs"))
    return error;
  return count;
}

Expected<std::string> Gpu::nameOf(int ordinal) {
  Expected<const Driver &> driver = Driver::get();
  if (!driver)
    return driver.takeError();
  std::array<char, 256> name = {};
  auto calls = [&] {
    CUdevice device = 0;
    DESPINA_TRY(driver->cuDeviceGet(&device, ordinal));
    return driver->cuDeviceGetName(name.data(), name.size() - 1, device);
  };
  if (Error error = driver->check(calls(), "find GPU " + Twine(ordinal)))
    return error;
  return name.data();
}

Expected<int> Gpu::currentOrdinal() {
  Expected<const Driver &> driver = Driver::get();
  if (!driver)
    return driver.takeError();
  CUdevice device = 0;
  CUresult status = driver->cuCtxGetDevice(&device);
  if (status == CUDA_ERROR_INVALID_CONTEXT)
    return 0;
  if (Error error = driver->check(status, "find the current GPU"))
    return error;
  return device;
}

Expected<std::optional<int>> Gpu::ownerOf(uint64_t address) {
  Expected<const Driver &> driver = Driver::get();
  if (!driver)
    return driver.takeError();
  int ordinal = 0;
  CUresult status =
      driver->cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address);
  if (status == CUDA_ERROR_INVALID_VALUE)
    return std::nullopt;
  if (Error error = driver->check(status, "find the GPU that holds an array"))
    return error;
  return ordinal;
}

Expected<Gpu &> Gpu::get(int ordinal) {
  // Each launch asks, and a thread seldom changes its context or its GPU.
  thread_local struct {
    Gpu *gpu = nullptr;
    int ordinal = 0;
    ContextName current;
  } last;
  Expected<const Driver &> driver = Driver::get();
  if (!driver)
    return driver.takeError();
  if (last.gpu && last.ordinal == ordinal && currentContext(*driver) == last.current)
    return *last.gpu;
  Expected<Gpu &> gpu = find(*driver, ordinal);
  if (gpu)
    last = {&*gpu, ordinal, currentContext(*driver)};
  return gpu;
}

Expected<Gpu &> Gpu::find(const Driver &driver, int ordinal) {
  ContextName chosen = currentContext(driver);
  auto choose = [&] {
    CUdevice device = 0, current = 0;
    DESPINA_TRY(driver.cuDeviceGet(&device, ordinal));
    if (chosen.first && driver.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == device)
      return CUDA_SUCCESS;
    // It is never released, so to retain it again changes nothing.
    DESPINA_TRY(driver.cuDevicePrimaryCtxRetain(&chosen.first, device));
    return driver.cuCtxGetId(chosen.first, &chosen.second);
  };
  if (Error error = driver.check(choose(), "open GPU " + Twine(ordinal)))
    return error;

  static std::mutex mutex;
  // Never destroyed: other threads may still be launching while the process exits.
  static auto &opened = *new std::map<ContextName, std::unique_ptr<Gpu>>;
  std::scoped_lock lock(mutex);
  std::unique_ptr<Gpu> &known = opened[chosen];
  if (!known) {
    std::unique_ptr<Gpu> gpu(new Gpu(driver));
    if (Error error = gpu->open(ordinal, chosen.first))
      return error;
    known = std::move(gpu);
  }
  return *known;
}

Error Gpu::open(int ordinal, CUcontext chosen) {
  context = chosen;
  if (Error error = nameOf(ordinal).moveInto(description.name))
    return error;
  int major = 0, minor = 0, multiprocessors = 0, sharedBytes = 0, pools = 0;
  auto calls = [&] {
    DESPINA_TRY(driver.cuDeviceGet(&device, ordinal));
    for (auto [value, which] :
         {std::pair(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
          std::pair(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          std::pair(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          std::pair(&sharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
          std::pair(&pools, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)})
      DESPINA_TRY(driver.cuDeviceGetAttribute(value, which, device));
    return CUDA_SUCCESS;
  };
  if (Error error = driver.check(calls(), "open GPU " + Twine(ordinal)))
    return error;
  description.computeCapability = major * 10 + minor;
  description.multiprocessors = multiprocessors;
  description.sharedBytesPerBlock = sharedBytes;
  hasPools = pools;
  if (CUdevResource share = {};
      driver.cuCtxGetDevResource &&
      driver.cuCtxGetDevResource(context, &share, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS)
    description.multiprocessors = share.sm.smCount;
  return Error::success();
}

Expected<int> Gpu::attribute(CUdevice_attribute which) const {
  if (which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    return static_cast<int>(description.multiprocessors);
  int value = 0;
  if (Error error =
          driver.check(driver.cuDeviceGetAttribute(&value, which, device), "describe the GPU"))
    return error;
  return value;
}

// The driver's linker would give a cubin to cache, but of relocatable code, which ignores
// `setmaxnreg` and takes up to half as many registers again. The driver's own cache serves instead.
Expected<std::unique_ptr<LoadedKernel>> Gpu::load(StringRef ptx, const KernelInfo &info) {
  RelaxedCapture relaxed(driver);
  CUmodule module = nullptr;
  std::array<char, 4096> log = {};
  Error error = run("assemble " + info.sourceName, [&] {
    std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                          CU_JIT_GENERATE_LINE_INFO};
    std::array<void *, 3> values = {log.data(), reinterpret_cast<void *>(log.size() - 1),
                                    reinterpret_cast<void *>(1)};
    return driver.cuModuleLoadDataEx(&module, ptx.str().c_str(), options.size(), options.data(),
                                     values.data());
  });
  if (error)
    return handleErrors(std::move(error), [&](std::unique_ptr<DriverError> failure) {
      if (log[0])
        failure->text += formatv("\n{0}", log.data());
      return Error(std::move(failure));
    });
  auto function = std::make_unique<Function>(*this, info);
  if (Error refusal = run("load " + info.sourceName, [&] { return function->load(module, info); }))
    return refusal;
  return function;
}

Error Gpu::encodeTensorMap(const TensorMapShape &shape, TensorMap &map) {
  static_assert(sizeof(TensorMap) == sizeof(CUtensorMap));
  // Elements are moved as raw bits, so only the width of their type matters.
  constexpr std::array types = {CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
                                CU_TENSOR_MAP_DATA_TYPE_UINT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
  constexpr std::array swizzles = {CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_SWIZZLE_32B,
                                   CU_TENSOR_MAP_SWIZZLE_64B, CU_TENSOR_MAP_SWIZZLE_128B};
  constexpr std::array<uint32_t, TensorMapShape::maxRank> everyElement = {1, 1, 1, 1, 1};
  CUtensorMap encoded;
  Error error = run("describe an array to the copy engine", [&] {
    return driver.cuTensorMapEncodeTiled(
        &encoded, types[Log2_32(shape.elementBytes)], shape.rank,
        reinterpret_cast<void *>(shape.address), shape.extents.data(), shape.strideBytes.data(),
        shape.box.data(), everyElement.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
        swizzles[shape.swizzleBytes ? Log2_32(shape.swizzleBytes) - 4 : 0],
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  });
  if (!error)
    std::memcpy(map.bytes.data(), &encoded, sizeof encoded);
  return error;
}

Expected<uint64_t> Gpu::allocateScratch(uint64_t bytes, Stream stream) {
  if (!hasPools) // As on some virtual GPUs.
    return allocate(bytes);
  CUdeviceptr address = 0;
  Error error = run("allocate " + Twine(bytes) + " bytes of scratch memory", [&] {
    if (std::scoped_lock lock(poolMutex); !scratchPool) {
      // The default pool returns its memory at each synchronization; ours keeps it for next time.
      RelaxedCapture relaxed(driver);
      CUmemPoolProps props = {};
      props.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
      props.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
      props.location.id = device;
      DESPINA_TRY(driver.cuMemPoolCreate(&scratchPool, &props));
      cuuint64_t kept = 256 << 20;
      DESPINA_TRY(
          driver.cuMemPoolSetAttribute(scratchPool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept));
    }
    return driver.cuMemAllocFromPoolAsync(&address, bytes, scratchPool, toDriver(stream));
  });
  if (error)
    return error;
  return address;
}

Error Gpu::releaseScratch(uint64_t address, Stream stream) {
  if (!hasPools) {
    Error finished = synchronize(stream);
    return joinErrors(std::move(finished), release(address));
  }
  return run("release scratch memory",
             [&] { return driver.cuMemFreeAsync(address, toDriver(stream)); });
}

Expected<uint64_t> Gpu::allocate(uint64_t bytes) {
  CUdeviceptr address = 0;
  if (Error error = run("allocate " + Twine(bytes) + " bytes",
                        [&] { return driver.cuMemAlloc(&address, bytes); }))
    return error;
  return address;
}

Error Gpu::release(uint64_t address) {
  return run("release device memory", [&] { return driver.cuMemFree(address); });
}

Error Gpu::copy(uint64_t to, uint64_t from, uint64_t bytes, Stream stream) {
  return run("copy memory",
             [&] { return driver.cuMemcpyAsync(to, from, bytes, toDriver(stream)); });
}

Error Gpu::clear(uint64_t address, uint64_t bytes, Stream stream) {
  return run("clear memory",
             [&] { return driver.cuMemsetD8Async(address, 0, bytes, toDriver(stream)); });
}

Error Gpu::synchronize(Stream stream) {
  return run("wait for the GPU", [&] { return driver.cuStreamSynchronize(toDriver(stream)); });
}

Error Gpu::waitFor(Stream waiter, Stream stream) {
  Expected<CUevent> event = recordEvent(stream);
  if (!event)
    return event.takeError();
  scope_exit destroy([&] { destroyEvent(*event); });
  return run("order two streams",
             [&] { return driver.cuStreamWaitEvent(toDriver(waiter), *event, 0); });
}

Expected<bool> Gpu::isCapturing(Stream stream) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (Error error = run("query a stream",
                        [&] { return driver.cuStreamIsCapturing(toDriver(stream), &capture); }))
    return error;
  return capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

Expected<CUevent> Gpu::recordEvent(Stream stream) {
  CUevent event = nullptr;
  Error error = run("record an event", [&] {
    DESPINA_TRY(driver.cuEventCreate(&event, CU_EVENT_DEFAULT));
    return driver.cuEventRecord(event, toDriver(stream));
  });
  if (!error)
    return event;
  if (event)
    destroyEvent(event);
  return error;
}

Expected<float> Gpu::millisecondsBetween(CUevent start, CUevent stop) {
  RelaxedCapture relaxed(driver); // Another thread may be capturing.
  float milliseconds = 0;
  Error error = run("time the GPU", [&] {
    DESPINA_TRY(driver.cuEventSynchronize(stop));
    return driver.cuEventElapsedTime(&milliseconds, start, stop);
  });
  if (error)
    return error;
  return milliseconds;
}

void Gpu::destroyEvent(CUevent event) {
  // This fails only when the context is already lost, which the next call reports.
  consumeError(run("destroy an event", [&] { return driver.cuEventDestroy(event); }));
}

} // namespace despina
