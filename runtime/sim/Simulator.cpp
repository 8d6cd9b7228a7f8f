#include "runtime/sim/Simulator.h"

#include "runtime/sim/Grid.h"
#include "runtime/sim/NonFinite.h"
#include "runtime/sim/TensorMaps.h"
#include "runtime/sim/Unwritten.h"
#include "runtime/sim/ptx/Parser.h"
#include "target/Target.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"

#include <cstring>
#include <mutex>

namespace despina::sim {

using llvm::createStringError;
using llvm::formatv;

namespace {

class Simulator final : public Device {
public:
  explicit Simulator(unsigned computeCapability)
      : target(*Target::forDevice(computeCapability)),
        deviceProperties{formatv("simulated sm_{0}", computeCapability), computeCapability,
                         simulatedMultiprocessors, target.maxSharedBytes(), true} {}

  const DeviceProperties &properties() const override { return deviceProperties; }

  llvm::Expected<std::unique_ptr<LoadedKernel>> load(llvm::StringRef ptx,
                                                     const KernelInfo &info) override;

  llvm::Error encodeTensorMap(const TensorMapShape &shape, TensorMap &map) override {
    return sim::encodeTensorMap(shape, map);
  }

  llvm::Expected<uint64_t> allocateScratch(uint64_t bytes, Stream /*stream*/) override {
    auto buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(bytes, "", llvm::Align(256));
    if (!buffer)
      return createStringError(formatv("cannot allocate {0} bytes of scratch memory", bytes));
    llvm::fill(buffer->getBuffer(), char(0xFF));
    auto address = reinterpret_cast<uint64_t>(buffer->getBufferStart());
    std::scoped_lock lock(mutex);
    scratch[address] = std::move(buffer);
    return address;
  }

  llvm::Error releaseScratch(uint64_t address, Stream /*stream*/) override {
    std::scoped_lock lock(mutex);
    if (!scratch.erase(address))
      return createStringError(formatv("{0:x} is not the address of scratch memory", address));
    return llvm::Error::success();
  }

  std::optional<ArrayExtent> scratchAt(uint64_t address) const {
    std::scoped_lock lock(mutex);
    auto found = scratch.find(address);
    if (found == scratch.end())
      return std::nullopt;
    return ArrayExtent{"scratch memory", address, address + found->second->getBufferSize()};
  }

  const Target target;

private:
  llvm::Error checkFits(const Program &program, const KernelInfo &info) const;

  DeviceProperties deviceProperties;
  mutable std::mutex mutex;
  std::map<uint64_t, std::unique_ptr<llvm::WritableMemoryBuffer>> scratch;
};

class SimulatedKernel final : public LoadedKernel {
public:
  SimulatedKernel(const Simulator &device, Program decoded, KernelInfo kernelInfo)
      : device(device), program(std::move(decoded)), info(std::move(kernelInfo)) {
    Target target = device.target;
    kernelResources.spillBytes = program.localBytes;
    kernelResources.blocksPerMultiprocessor =
        std::min({target->limits.blocks, target->limits.warps * 32 / info.threads,
                  target->limits.sharedBytes / program.sharedEnd});
    // One block on each multiprocessor, so that even a small persistent grid has to loop.
    kernelResources.residentBlocks = llvm::alignTo(simulatedMultiprocessors, info.clusterSize);
  }

  const KernelResources &resources() const override { return kernelResources; }
  llvm::Error launch(const Launch &launch) const override;

private:
  llvm::Error run(const Launch &launch, llvm::ArrayRef<ArrayExtent> scratch,
                  unsigned residentClusters) const;

  const Simulator &device;
  Program program;
  KernelInfo info;
  KernelResources kernelResources;
};

} // namespace

llvm::Error Simulator::checkFits(const Program &program, const KernelInfo &info) const {
  if (program.computeCapability > deviceProperties.computeCapability)
    return createStringError(formatv("the PTX is for sm_{0}, and the device is a {1}",
                                     program.computeCapability, deviceProperties.name));
  if (info.threads < 1 ||
      info.threads > (program.maxThreads ? std::min(program.maxThreads, 1024U) : 1024) ||
      (program.requiredThreads && program.requiredThreads != info.threads))
    return createStringError(
        formatv("the kernel cannot run in blocks of {0} threads", info.threads));
  if (info.clusterSize < 1 || info.clusterSize > (target.has(Feature::Clusters) ? 8 : 1) ||
      (program.requiredClusterSize && program.requiredClusterSize != info.clusterSize))
    return createStringError(
        formatv("the kernel cannot run in clusters of {0} blocks", info.clusterSize));
  if (program.sharedEnd - sharedBase > target.maxSharedBytes())
    return createStringError(
        formatv("the kernel needs {0} bytes of shared memory, and a {1} has {2}",
                program.sharedEnd - sharedBase, deviceProperties.name, target.maxSharedBytes()));
  if (program.parameters.size() != info.arguments.size() + info.derived.size())
    return createStringError(formatv("the PTX has {0} parameters, and its description has {1}",
                                     program.parameters.size(),
                                     info.arguments.size() + info.derived.size()));
  for (auto [index, parameter] : llvm::enumerate(program.parameters)) {
    size_t bytes = sizeof(uint64_t);
    if (index < info.arguments.size())
      bytes = info.arguments[index].bytes;
    else if (info.derived[index - info.arguments.size()].kind == DerivedParam::Kind::TensorMap)
      bytes = sizeof(TensorMap);
    if (parameter.bytes != bytes)
      return createStringError(
          formatv("parameter {0} has {1} bytes in the PTX, and {2} in its description", index,
                  parameter.bytes, bytes));
  }
  return llvm::Error::success();
}

llvm::Expected<std::unique_ptr<LoadedKernel>> Simulator::load(llvm::StringRef ptx,
                                                              const KernelInfo &info) {
  llvm::Expected<Program> program = parseProgram(ptx, info);
  if (llvm::Error error = program ? checkFits(*program, info) : program.takeError())
    return createStringError("cannot simulate `" + info.sourceName +
                             "`: " + llvm::toString(std::move(error)));
  return std::make_unique<SimulatedKernel>(*this, std::move(*program), info);
}

llvm::Error SimulatedKernel::launch(const Launch &launch) const {
  if (!launch.simulator)
    return createStringError("a launch on the simulator must list its arrays");
  auto [x, y, z] = launch.blocks;
  if (x > INT32_MAX || y > UINT16_MAX || z > UINT16_MAX || x % info.clusterSize != 0 ||
      uint64_t(x) * y * z > UINT32_MAX)
    return createStringError(formatv("cannot simulate a grid of {0} x {1} x {2} blocks in "
                                     "clusters of {3}",
                                     x, y, z, info.clusterSize));
  std::vector<ArrayExtent> scratch;
  for (auto [index, derived] : llvm::enumerate(info.derived)) {
    if (derived.kind != DerivedParam::Kind::Scratch)
      continue;
    uint64_t address = 0;
    std::memcpy(&address, launch.parameters[info.arguments.size() + index], sizeof(address));
    if (std::optional<ArrayExtent> extent = device.scratchAt(address))
      scratch.push_back(*extent);
  }
  unsigned residentClusters = device.target->limits.multiprocessors *
                              kernelResources.blocksPerMultiprocessor / info.clusterSize;
  return run(launch, scratch, residentClusters);
}

llvm::Error SimulatedKernel::run(const Launch &launch, llvm::ArrayRef<ArrayExtent> scratch,
                                 unsigned residentClusters) const {
  Grid grid(program, info, launch, scratch, residentClusters);
  std::optional<NonFiniteTracer> tracer;
  if (grid.options.checkFinite)
    grid.tracer = &tracer.emplace(program);
  if (!grid.options.checkUnwritten)
    return grid.run();

  UnwrittenMemory unwritten(grid);
  grid.unwritten = &unwritten;
  if (llvm::Error error = grid.run()) {
    llvm::consumeError(std::move(error));
    return llvm::make_error<KernelFault>(grid.fault->kind,
                                         grid.fault->text + unwritten.describeLoads());
  }
  auto discard = [](llvm::StringRef) {};
  SimulatorOptions quiet = grid.options;
  quiet.checkRaces = false;
  quiet.print = discard;
  quiet.counters = nullptr;
  Launch repeated = launch;
  repeated.simulator = &quiet;
  std::optional<KernelFault> fault = unwritten.findDependence([&] {
    Grid again(program, info, repeated, scratch, residentClusters);
    again.mostInstructions = 16 * grid.executed; // A loop's bound may be what is unwritten.
    return !llvm::errorToBool(again.run());
  });
  if (quiet.interrupted && quiet.interrupted())
    fault.emplace(KernelFault::Kind::Interrupted, "the kernel was interrupted");
  return fault ? llvm::make_error<KernelFault>(fault->kind, fault->text) : llvm::Error::success();
}

} // namespace despina::sim

std::unique_ptr<despina::Device> despina::createSimulator(unsigned computeCapability) {
  return std::make_unique<sim::Simulator>(computeCapability);
}
