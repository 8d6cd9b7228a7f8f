#include "jit/Kernel.h"

#include "frontend/Frontend.h"
#include "ir/Dialect.h"
#include "jit/Settings.h"
#include "runtime/cuda/Gpu.h"
#include "runtime/sim/Simulator.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace despina {
namespace {

constexpr uint64_t maxHardwareExtent = 65535; ///< Of the y and z axes.

using Key = SmallString<512>;

void buildKey(const Call &call, Key &key) {
  appendSpecialization(call, key);
  Settings::appendTo(key);
  // Code is loaded into one context. If there is none to be had, `compile` says why.
  if (call.gpu != Call::simulator) {
    Expected<Gpu &> gpu = Gpu::get(call.gpu);
    uintptr_t context = gpu ? reinterpret_cast<uintptr_t>(&*gpu) : 0;
    consumeError(gpu.takeError());
    key.append(StringRef(reinterpret_cast<const char *>(&context), sizeof context));
  }
}

/// Where a call runs, and what is compiled for it.
struct Destination {
  Device &device;
  Target target;
};

Expected<Destination> destinationOf(const Call &call, const Settings &settings) {
  if (call.gpu == Call::simulator) {
    Target target = settings.target.value_or(Target());
    return Destination{simulatorFor(target), target};
  }
  Expected<Gpu &> gpu = Gpu::get(call.gpu);
  if (!gpu)
    return gpu.takeError();
  const DeviceProperties &device = gpu->properties();
  std::optional<Target> target = Target::forDevice(device.computeCapability);
  if (!target)
    return make_error<DriverError>(
        CUDA_ERROR_NOT_SUPPORTED,
        formatv("GPU {0} ({1}) is sm_{2}, and Despina needs sm_80 or later\nnote: host arrays run "
                "on the simulator",
                call.gpu, device.name, device.computeCapability));
  if (settings.target && settings.target->runsOn(device.computeCapability) &&
      settings.target->maxSharedBytes() <= device.sharedBytesPerBlock)
    target = settings.target;
  return Destination{*gpu, *target};
}

/// Finishes a compilation from the disk cache if it can, and loads the result.
Expected<std::shared_ptr<const CompiledKernel>>
finish(Compilation &compilation, const Destination &destination, const Settings &settings) {
  const TileProgram &program = compilation.program();
  std::string key = DiskCache::keyFor((settings.verify ? "verified\n" : "\n") + program.text);
  std::optional<Artifact> artifact;
  if (std::optional<std::string> entry = settings.cache.read(key); entry && !settings.alwaysCompile)
    artifact = deserialize(*entry);
  bool wasCached = artifact.has_value();
  if (!wasCached) {
    if (Error error = compilation.lower().moveInto(artifact))
      return error;
  }
  auto loaded = destination.device.load(artifact->ptx, artifact->info);
  if (!loaded)
    return loaded.takeError();
  if (!wasCached)
    settings.cache.write(key, serialize(*artifact));
  return std::make_shared<const CompiledKernel>(program, std::move(*artifact), destination.device,
                                                std::move(*loaded), key, wasCached);
}

} // namespace

Device &simulatorFor(Target target) {
  static std::mutex mutex;
  static auto &simulators = *new std::map<unsigned, std::unique_ptr<Device>>;
  std::scoped_lock lock(mutex);
  std::unique_ptr<Device> &simulator = simulators[target->capability];
  if (!simulator)
    simulator = createSimulator(target->capability);
  return *simulator;
}

Expected<KernelOptions> resolveOptions(const CallOptions &given, const Settings &settings,
                                       Target target) {
  if (!isPowerOf2_32(given.numWarps) || given.numWarps > 32)
    return make_error<UsageError>("num_warps is " + Twine(given.numWarps) +
                                  ", but must be 1, 2, 4, 8, 16 or 32");
  if (given.maxRegisters != 0 && given.maxRegisters < 16)
    return make_error<UsageError>("maxnreg is " + Twine(given.maxRegisters) +
                                  ", but must be at least 16");
  KernelOptions options;
  options.target = target;
  options.numWarps = given.numWarps;
  options.numStages = std::max<unsigned>(given.numStages, 1);
  options.maxRegisters = std::min<unsigned>(given.maxRegisters, 255);
  options.tf32ByDefault = settings.tf32ByDefault.value_or(given.tf32ByDefault);
  options.fuseMultiplyAdd = given.fuseMultiplyAdd &&
                            (given.isFusionStated || settings.fuseByDefault) && !settings.neverFuse;
  options.debug = given.debug || settings.debug;
  options.disabled = settings.disabled;
  return options;
}

struct Circumstances {
  Settings settings;
  Destination destination;
  KernelOptions options;
};

Expected<Circumstances> circumstancesOf(const Call &call) {
  Expected<Settings> settings = Settings::read();
  if (!settings)
    return settings.takeError();
  Expected<Destination> destination = destinationOf(call, *settings);
  if (!destination)
    return destination.takeError();
  Expected<KernelOptions> options = resolveOptions(call.options, *settings, destination->target);
  if (!options)
    return options.takeError();
  return Circumstances{*settings, *destination, *options};
}

std::shared_ptr<const CompiledKernel> Kernel::Family::choose(const Call &call,
                                                             Choice &choice) const {
  // Which arrays the kernel writes is learnt from the first member.
  choice.aliasGroups = findAliasGroups(
      call.arguments, members.empty() ? ArrayRef<ArgumentInfo>()
                                      : ArrayRef(members.front().second->artifact.info.arguments));
  choice.flatGrid = std::max(call.grid[1], call.grid[2]) > maxHardwareExtent;
  // The simulator could not tell apart programs that share a thread, nor find their races.
  Crowding most = call.gpu == Call::simulator ? Crowding::Ordinary : Crowding::Crowded;
  choice.crowding = statedCrowding.value_or(
      std::min(crowdingOf(call.programs(), call.options.numWarps, multiprocessors), most));
  // Programs that share a block are numbered in 31 bits.
  if (call.programs() > INT32_MAX)
    choice.crowding = std::min(choice.crowding, Crowding::Ordinary);
  for (bool speculate : {true, false}) {
    choice.speculate = speculate;
    auto member = find_if(members, [&](const auto &member) {
      const auto &[known, code] = member;
      return known.aliasGroups == choice.aliasGroups && known.flatGrid == choice.flatGrid &&
             known.speculate == speculate &&
             answerAlike(known.crowding, choice.crowding, code->artifact.crowdingQuestions);
    });
    if (member == members.end())
      break;
    if (!speculate || member->second->accepts(call))
      return member->second;
  }
  return nullptr;
}

std::shared_ptr<const CompiledKernel> Kernel::find(const Call &call) {
  Key key;
  buildKey(call, key);
  std::scoped_lock lock(mutex);
  auto family = families.find(key);
  Choice choice;
  return family == families.end() ? nullptr : family->second->choose(call, choice);
}

Expected<std::shared_ptr<const CompiledKernel>>
Kernel::compile(const Call &call, std::vector<KernelArgument> parameters, Source &source,
                InterruptCheck isInterrupted) {
  // The back end counts exactly. This refuses a call that is far too large before any work is done.
  uint64_t bytes = 0;
  for (const CallArgument &argument : call.arguments)
    bytes += argument.isPointer ? sizeof(uint64_t) : bytesOf(argument.type);
  if (bytes > kMaxParameterBytes)
    return make_error<UsageError>(formatv(
        "the {0} run-time arguments take {1} bytes, and a GPU takes at most {2}\nnote: pass "
        "their values, or their addresses, in an array",
        call.arguments.size(), bytes, kMaxParameterBytes));

  ForkBarrier barrier;
  Key key;
  buildKey(call, key);
  Expected<Circumstances> given = circumstancesOf(call);
  if (!given)
    return given.takeError();
  auto &[settings, destination, options] = *given;
  options.wideOffsets = needsWideOffsets(call.arguments);

  std::unique_lock lock(mutex);
  std::shared_ptr<Family> family =
      families.try_emplace(key, std::make_shared<Family>()).first->second;
  lock.unlock();
  // Threads that want the same code wait for the first; other keys compile meanwhile.
  std::unique_lock turn(family->compiling, std::defer_lock);
  while (!turn.try_lock_for(kInterruptCheckPeriod))
    if (isInterrupted && isInterrupted())
      return makeInterruption();
  if (family->members.empty()) {
    std::scoped_lock publishing(mutex);
    family->multiprocessors = destination.device.properties().multiprocessors;
    family->statedCrowding = settings.crowding;
  }
  while (true) {
    Choice choice;
    if (std::shared_ptr<const CompiledKernel> code = family->choose(call, choice))
      return code;
    describeArguments(call.arguments, choice.aliasGroups, parameters);
    options.flatGrid = choice.flatGrid;
    options.crowding = choice.crowding;
    options.speculate = choice.speculate;
    BackgroundCompilation compilation(source, settings.verify);
    if (Error error = compilation->translate(parameters, options))
      return error;
    auto code = compilation.run<std::shared_ptr<const CompiledKernel>>(
        [where = destination, how = settings](Compilation &rest) {
          return finish(rest, where, how);
        },
        isInterrupted);
    if (!code)
      return code.takeError();
    ArrayRef<ArgumentInfo> arguments = (*code)->artifact.info.arguments;
    if (arguments.size() != call.arguments.size())
      return make_error<InternalError>("the kernel's parameters do not match the call's arguments",
                                       compilation->program().text);
    // A first member had to take every array as written. Its groups then cover the real ones.
    std::scoped_lock publishing(mutex);
    if (family->members.empty())
      choice.aliasGroups = findAliasGroups(call.arguments, arguments);
    family->members.emplace_back(std::move(choice), std::move(*code));
  }
}

Expected<WriteTargets> Kernel::findTargets(const Call &call, std::vector<KernelArgument> parameters,
                                           Source &source) {
  Expected<Circumstances> given = circumstancesOf(call);
  if (!given)
    return given.takeError();
  describeArguments(call.arguments, {}, parameters);
  ForkBarrier barrier;
  Compilation compilation(source, /*verify=*/false);
  if (Error error = compilation.translate(parameters, given->options))
    return error;
  return WriteTargets::of(tile::kernelOf(compilation.ir()));
}

} // namespace despina
