#include "runtime/sim/Grid.h"

#include "runtime/sim/Counters.h"

#include "llvm/Support/MathExtras.h"

#include <cfenv>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

namespace despina::sim {

static unsigned registersOfThread(const Program &program, unsigned warps) {
  constexpr unsigned registersOfMultiprocessor = 65536;
  unsigned share = registersOfMultiprocessor / (warps * warpSize * program.minBlocks);
  return std::min(share / 8 * 8, program.maxRegisters ? program.maxRegisters : 256);
}

Grid::Grid(const Program &program, const KernelInfo &kernel, const Launch &launch,
           llvm::ArrayRef<ArrayExtent> scratch, unsigned residentClusters)
    : program(program), kernel(kernel), options(*launch.simulator), blocks(launch.blocks),
      warpsPerBlock(llvm::divideCeil(kernel.threads, warpSize)),
      registersAtLaunch(registersOfThread(program, warpsPerBlock)), checksRaces(options.checkRaces),
      actors{warpsPerBlock * kernel.clusterSize}, parameters(program.parameterBytes),
      moduleData(program.moduleData), counts(options.counters ? program.code.size() : 0),
      residentClusters(residentClusters) {
  constexpr uint64_t greatestOverrun = 32;
  if (options.sample)
    mostInstructions = greatestOverrun * options.sample->instructions;
  for (auto [index, parameter] : llvm::enumerate(program.parameters))
    std::copy_n(static_cast<const uint8_t *>(launch.parameters[index]), parameter.bytes,
                parameters.data() + parameter.address);
  for (const ArrayExtent &array : llvm::concat<const ArrayExtent>(options.arrays, scratch))
    addRegion(array);
  // An array that the kernel only reads still changes if it overlaps one that is written.
  std::vector<Region> written;
  llvm::copy_if(regions, std::back_inserter(written), [](const Region &r) { return r.mayChange; });
  for (Region &region : regions)
    region.mayChange = region.mayChange || llvm::any_of(written, [&](const Region &other) {
                         return region.begin < other.end && other.begin < region.end;
                       });
}

void Grid::addRegion(const ArrayExtent &array) {
  Region region{array, array.begin, true};
  region.elementBytes = std::max(region.elementBytes, 1U);
  auto index = size_t(array.argument);
  if (index < kernel.arguments.size() && program.parameters[index].bytes == sizeof(uint64_t)) {
    std::memcpy(&region.pointer, &parameters[program.parameters[index].address], sizeof(uint64_t));
    region.mayChange = kernel.arguments[index].isWritten;
  }
  regions.push_back(std::move(region));
}

std::array<unsigned, 3> Grid::blockId(uint32_t cluster, unsigned rank) const {
  uint64_t linear = (uint64_t(cluster) * kernel.clusterSize) + rank;
  return {unsigned(linear % blocks[0]), unsigned(linear / blocks[0] % blocks[1]),
          unsigned(linear / blocks[0] / blocks[1])};
}

void Grid::checkInterrupt(Warp &warp) {
  if (executed > mostInstructions)
    return warp.fault(KernelFault::Kind::Interrupted, 0, "one block runs too long to be sampled");
  // Reading the time is cheap, but not beside a warp's shortest turns.
  constexpr uint64_t instructionsBetweenChecks = 2000;
  if (!options.interrupted || executed < nextInterruptCheck)
    return;
  nextInterruptCheck = executed + instructionsBetweenChecks;
  auto now = std::chrono::steady_clock::now();
  if (now - lastInterruptCheck < std::chrono::milliseconds(10))
    return;
  lastInterruptCheck = now;
  if (options.progress && now - lastProgress >= std::chrono::seconds(1)) {
    lastProgress = now;
    options.progress(double(started - 1) / double(clusterCount()));
  }
  if (options.interrupted())
    warp.fault(KernelFault::Kind::Interrupted, 0, "the kernel was interrupted here");
}

uint64_t Grid::clusterCount() const {
  return uint64_t(blocks[0]) * blocks[1] * blocks[2] / kernel.clusterSize;
}

/// Steps of the golden section spread evenly over a circle, however few are taken.
static uint64_t scatteringStep(uint64_t total) {
  auto step = uint64_t(double(total) / std::numbers::phi);
  while (std::gcd(step, total) != 1)
    ++step;
  return step;
}

void Grid::summarize(Sample &sample) const {
  sample.share = double(started) / double(clusterCount());
  for (const Region &region : regions)
    for (uint64_t bytes : region.traffic)
      sample.leastBytes +=
          std::min(uint64_t(std::round(double(bytes) / sample.share)), region.end - region.begin);
}

void Grid::schedule() {
  uint64_t total = clusterCount(), step = options.sample ? scatteringStep(total) : 1;
  std::vector<std::unique_ptr<Cluster>> running, spare;
  auto startClusters = [&](size_t wanted) {
    for (; running.size() < wanted && started < total; ++started) {
      if (spare.empty())
        spare.push_back(std::make_unique<Cluster>(*this));
      running.push_back(std::move(spare.back()));
      spare.pop_back();
      running.back()->start(started * step % total);
    }
  };

  for (startClusters(1); !running.empty();) {
    bool allStuck = true, anyPolls = false;
    uint64_t version = memoryVersion;
    size_t before = running.size();
    for (std::unique_ptr<Cluster> &cluster : running) {
      Cluster::Outcome outcome = cluster->run();
      if (fault)
        return;
      allStuck &= outcome == Cluster::Outcome::Stuck;
      if (outcome == Cluster::Outcome::Finished)
        spare.push_back(std::exchange(cluster, nullptr));
      else
        anyPolls |= cluster->polledGlobal;
    }
    llvm::erase(running, nullptr);
    if (options.sample && running.empty() && executed >= options.sample->instructions)
      return;

    // If none has finished, they may be waiting for one that has not started.
    size_t more = running.size() < before ? 0 : 1 + (anyPolls ? before / 8 : 0);
    startClusters(std::clamp<size_t>(running.size() + more, 1, residentClusters));
    if (allStuck && version == memoryVersion && running.size() == before)
      return running.front()->reportDeadlock(
          started == total ? llvm::Twine("every other program has ended, or waits too")
                           : "so does every program that is running, and a GPU would start no "
                             "more until one ends: it holds about " +
                                 llvm::Twine(before * kernel.clusterSize) + " at once");
  }
}

llvm::Error Grid::run() {
  // The caller may have changed the rounding mode, or turned subnormal numbers off.
  std::fenv_t environment;
  std::fegetenv(&environment);
  std::fesetenv(FE_DFL_ENV);
  schedule();
  std::fesetenv(&environment);
  if (options.counters)
    *options.counters = countByLine(program, counts);
  if (options.sample)
    summarize(*options.sample);
  return fault ? llvm::make_error<KernelFault>(fault->kind, fault->text) : llvm::Error::success();
}

} // namespace despina::sim
