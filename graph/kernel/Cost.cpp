// The cost model. A program's steps each take time from the units of a multiprocessor: issue slots,
// special functions, tensor cores, shared memory and the path to the L2 cache. A launch takes the
// longest of three times: the busiest unit's, one program's from end to end for each wave of
// programs, and that of the device's memory.

#include "graph/kernel/Fitted.h"
#include "graph/kernel/Tiling.h"

using namespace mlir;
using namespace despina::graph::fitted;

namespace despina::graph {
namespace {

constexpr double kSectorBytes = 32, kLineBytes = 128, kVectorBytes = 16;
constexpr double kStages = 3;
/// For each multiprocessor, the bytes that the L2 cache keeps from one kernel to the next.
constexpr double kKeptBytes = 250e3;

double over(uint32_t bits, ArrayRef<double> values, double total = 1) {
  for (; bits; bits &= bits - 1)
    total *= values[llvm::countr_zero(bits)];
  return total;
}

double unusedOfLine(double runBytes) { return std::max(0.0, 1 - runBytes / kLineBytes); }

/// Adds up one program's demands under one tiling.
class Tally {
public:
  Tally(const Machine &machine, const Work &work, ArrayRef<int64_t> blocks, unsigned warps)
      : machine(machine), work(work), blocks(blocks), warps(warps), threads(32.0 * warps),
        held(work.items.size()), passing(held.size()), sums(held.size()), isStaged(held.size()) {
    for (auto [block, extent] : llvm::zip(blocks, work.extents)) {
      exact.push_back(double(block));
      wide.push_back(padded(block));
      counts.push_back(double(llvm::divideCeil(extent, block)));
    }
    for (unsigned number : llvm::seq(held.size()))
      add(number);
  }

  double microseconds() const;

private:
  double sizeOf(const Span &span) const { return over(span.sized, exact, span.fixed); }
  double paddedSizeOf(const Span &span) const { return over(span.sized, wide, span.padded); }
  double shareOf(const Span &span) const { return std::max(1.0, paddedSizeOf(span) / threads); }
  double tripsOf(const Item &item) const { return over(item.trips, counts); }
  /// The most registers that are live at once, with those that steps need `besides`.
  double peakOf(ArrayRef<double> kept, ArrayRef<double> besides) const;

  void add(unsigned number);
  // Each gives a thread's instructions for one trip.
  double addAccess(const Item &item);
  double addReduction(unsigned number);
  double addDot(unsigned number);
  double addFactor(unsigned number, const Span &own, const Span &depth, double elements,
                   bool isSplit, double width);

  const Machine &machine;
  const Architecture::Limits &limits = machine.target->limits;
  const Architecture::Rates &rates = machine.target->rates;
  const double latency = machine.target->latencies.cache;
  const Work &work;
  ArrayRef<int64_t> blocks;
  double warps, threads;
  SmallVector<double, 8> exact, wide, counts;
  /// The registers of each step's result, and those that it needs besides while it runs.
  SmallVector<double, 128> held, passing;
  SmallVector<double, 128> sums; ///< Those of `held` that tensor cores write.
  SmallVector<bool, 128> isStaged;

  double instructions = 0, cold = 0; ///< Of each thread; and of those, the ones that are new.
  double special = 0, tensor = 0, shared = 0, waits = 0; ///< In clocks.
  double pathBytes = 0, memoryBytes = 0, ringBytes = 0, stagingBytes = 0;
  uint32_t unalignedTrips = 0;
  bool hasWarpgroupLoop = false, hasOwnFactors = false;
};

void Tally::add(unsigned number) {
  const Item &item = work.items[number];
  const Node &node = *item.node;
  if (node.kind == Node::Constant || node.kind == Node::Carry)
    return;
  double trips = tripsOf(item), each = shareOf(item.tile), own = each;
  held[number] =
      node.kind <= Node::Test || node.kind == Node::Store
          ? 0
          : kHeldRegisters *
                (each + kSpreadRegisters *
                            (std::sqrt(each * std::max(each, shareOf(item.widest))) - each)) *
                std::max(item.bytes / 4, 0.5);
  if (node.kind == Node::Map) {
    double listed = node.function->instructions;
    own = each * (listed ? 1 + (listed - 1) * kCall : 0) * (node.type.isF64() ? 3 : 1);
    passing[number] = listed >= 20 ? each * kCallRegisters : 0;
    special += trips * each * threads * node.function->special / rates.specials;
  } else if (node.kind == Node::Load || node.kind == Node::Store) {
    own = addAccess(item);
  } else if (node.kind == Node::Scan) {
    own = 3 * each + 15 * kShuffle;
    waits += trips * (kExchangeClocks + 2 * kBarrierClocks);
  } else if (node.kind == Node::Reduce) {
    bool dots = item.mayBeDot && isDot(int64_t(sizeOf(item.rows)), int64_t(sizeOf(item.columns)),
                                       int64_t(sizeOf(item.depth)));
    waits += work.prefersDots && item.mayBeDot && !dots ? 4 * latency : 0;
    own = (dots ? addDot(number) : addReduction(number)) + (node.peak.node ? each + 8 : 0);
  }
  for (const Span &span : item.turned)
    own += kTurn * (shareOf(span) - 1);
  instructions += trips * own;
  cold += own;
}

double Tally::addAccess(const Item &item) {
  const Node &node = *item.node;
  double trips = tripsOf(item), each = shareOf(item.tile);
  double run = double(runOf(item.strides, blocks, item.mayReorder)) * item.bytes;
  double vector = std::min({run, kVectorBytes, double(item.alignment) * item.bytes});
  double bytes = std::max(sizeOf(item.tile) * item.bytes * wasteOf(run), kSectorBytes);
  double weight = node.kind == Node::Store ? kStoreTime : 1;
  pathBytes += trips * bytes * (item.isCached ? 0.1 : node.combiner ? 2 : weight);
  memoryBytes += item.newBytes * (1 + kShortMemoryRun * unusedOfLine(run));
  waits += latency * (item.trips ? trips * !node.over.empty() : kLaterLoad);
  if (node.kind == Node::Load && vector < kVectorBytes && each > 1)
    unalignedTrips |= item.trips;
  double forVector = node.combiner ? kAtomic : item.isCached ? kCachedVector : kVector;
  forVector += kMaskedVector * !node.conditions.empty() + kDivision * item.divisions;
  return kAccess + std::max(1.0, each * item.bytes / vector) * forVector + each * (item.bytes == 2);
}

double Tally::addReduction(unsigned number) {
  const Item &item = work.items[number];
  const Node &node = *item.node;
  double trips = tripsOf(item), results = paddedSizeOf(item.tile), each = shareOf(item.terms);
  double length = paddedSizeOf(item.terms) / results;
  // Each result takes shuffles among the lanes that hold its terms.
  double lanes = std::clamp(length / 4, 1.0, 32.0), kept = std::max(1.0, results * lanes / threads);
  double finish = kept * kShuffle * std::log2(2 * lanes);
  bool waitsForEnd = node.isLooped() && !node.peak.node;
  double finishes =
      waitsForEnd ? 1 / over(work.items[number].terms.sized & ~item.tile.sized, counts) : 1;
  bool crossesWarps = warps > 1 && (length > 128 || results * lanes < threads);
  waits += trips * finishes * (kExchangeClocks + kBarrierClocks * crossesWarps);
  held[number] = kHeldRegisters * (waitsForEnd ? each : kept);
  passing[number] = each * kTermRegisters;
  return each * kTerm * (node.type.isF64() ? 3 : 1) + finish * finishes;
}

double Tally::addFactor(unsigned number, const Span &own, const Span &depth, double elements,
                        bool isSplit, double width) {
  if (std::exchange(isStaged[number], true))
    return 0;
  const Item &factor = work.items[number];
  bool isLoad = factor.node->kind == Node::Load, isStreamed = isLoad && factor.trips;
  double each = isSplit ? kSplitFactor : isStreamed ? 0 : kStagedFactor;
  for (const Span *span : {&own, &depth}) {
    unsigned axes = span->wholes, ragged = span->raggedWholes;
    for (uint32_t bits = span->sized; bits; bits &= bits - 1) {
      int64_t block = blocks[llvm::countr_zero(bits)];
      axes += block > 1;
      ragged += !llvm::isPowerOf2_64(block);
    }
    each += axes > 1 ? kFoldedFactor + kRaggedFactor * (ragged > 0) : 0;
  }
  hasOwnFactors |= factor.trips && (!isLoad || isSplit || factor.alignment * factor.bytes < 16);
  ringBytes += isStreamed ? elements * (kStages * factor.bytes + isSplit * width) : 0;
  if (factor.feedsOnlyProducts && isLoad && !isSplit)
    held[number] = 0;
  return elements / threads * each;
}

double Tally::addDot(unsigned number) {
  const Item &item = work.items[number];
  const Node &node = *item.node;
  double trips = tripsOf(item), batch = paddedSizeOf(item.batch);
  double rows = std::max(paddedSizeOf(item.rows), 16.0);
  double columns = std::max(paddedSizeOf(item.columns), 8.0);
  double depth = std::max(paddedSizeOf(item.depth), 16.0);
  // float32 is split into three terms of 16 bits, and takes six products.
  bool isSplit = node.factorType.isF32() && !node.tf32;
  double products = isSplit ? 6 : node.tf32 ? 2 : node.factorType.isF64() ? 32 : 1;
  double width = isSplit ? 6 : bytesOf(node.factorType);
  bool byWarpgroups =
      machine.target.has(Feature::Warpgroups) && rows >= 64 && warps >= 4 && batch == 1;
  double left = batch * rows * depth, right = batch * columns * depth;
  double multiplyAdds = left * columns * products, results = batch * rows * columns;
  // Warps that have no tile of the result to themselves repeat each other's work.
  multiplyAdds *= std::max(1.0, 128.0 * warps / results);
  double down = std::min(warps, batch * rows / 16), across = warps / down;
  tensor += trips * multiplyAdds / (byWarpgroups ? rates.peakProducts : rates.warpProducts) *
            (byWarpgroups ? kWarpgroupTime * std::max(1.0, 32 * across / columns) : kWarpTime);
  double readers = byWarpgroups ? rows / 64 : std::max(1.0, down / batch);
  double fragments = right * readers + left * across;
  shared += trips *
            (fragments * (byWarpgroups ? 2 * products : width) * kSharedTime +
             right * width * kStagingTime) /
            rates.sharedBytes;
  waits += trips * (kDotClocks + kSplitDotClocks * isSplit + kBatchDotClocks * (batch > 1));
  stagingBytes = std::max(stagingBytes, (left + right) * width);
  hasWarpgroupLoop |= byWarpgroups && item.trips;
  hasOwnFactors |= !byWarpgroups && item.trips;

  double each = held[number] = sums[number] = std::max(1.0, results / threads);
  passing[number] = each * kResultRegisters * !node.isLooped();
  if (isSplit)
    passing[number] += each * kSplitRegisters + left * across / threads * kFactorRegisters;
  double own = kDot + isSplit * kSplitResult * each;
  if (!byWarpgroups) {
    own +=
        kWarpProduct * multiplyAdds / 2048 / warps + kFragment * fragments * width / 16 / threads;
    passing[number] += kFragmentRegisters * fragments * (isSplit ? 1 : width / 16) / threads;
  }
  ArrayRef<unsigned> factors = item.step->operands;
  return own + addFactor(factors[0], item.rows, item.depth, left * across, isSplit, width) +
         addFactor(factors[1], item.columns, item.depth, right, isSplit, width);
}

double Tally::peakOf(ArrayRef<double> kept, ArrayRef<double> besides) const {
  SmallVector<double, 128> change(kept.size() + 1);
  for (auto [item, registers] : llvm::zip(work.items, kept)) {
    change[item.born] += registers;
    change[item.dies] -= registers;
  }
  double live = 0, most = 0;
  for (auto [number, delta] : llvm::enumerate(change))
    most = std::max(most, (live += delta) + (number < besides.size() ? besides[number] : 0));
  return most;
}

double Tally::microseconds() const {
  bool isFed = hasWarpgroupLoop && !hasOwnFactors;
  double issued = instructions, stalls = waits + latency * work.loadChain * kFirstLoad;
  for (const Loop &loop : work.program.loops) {
    const Item &last = work.items[loop.last];
    double share = roleOf(loop.axes[0]) == Role::Trip ? kStateTrip : kLoopTrip;
    share += kUnalignedTrip * ((unalignedTrips & last.trips) == last.trips);
    stalls += latency * (kLoopStart + (tripsOf(last) - 1) * share);
    issued += tripsOf(last) * kTrip;
  }

  // What does not fit is spilled, or is read again by the loops that `tile-large` makes.
  double wanted = kBaseRegisters + peakOf(held, passing),
         allowed = std::min<double>(limits.threadRegisters, limits.registers / threads);
  if (hasWarpgroupLoop)
    allowed = kProducerShare * std::min(allowed, limits.registers / (threads + (warps > 8) * 128));
  // Tensor cores cannot add into memory, so sums that take over half of the registers ruin a
  // kernel.
  bool isRuined = peakOf(sums, {}) > limits.registers / std::max(threads, 256.0) / 2;
  double sharedBytes = ringBytes + stagingBytes;
  double excess = std::max({1.0, wanted / allowed, sharedBytes / limits.sharedBytes / 0.9});
  double slowdown = work.hasProducts ? 1 + kSpill * (excess - 1) * excess
                                     : 1 + kSweep * std::min(4 * (excess - 1), 1 + 0.04 * excess);
  slowdown *= isRuined ? 4 : 1;
  double resident = std::clamp(
      std::floor(
          std::min({limits.registers / (std::min(wanted, allowed) * threads), limits.warps / warps,
                    limits.sharedBytes / (sharedBytes + limits.reservedSharedBytes)})),
      1.0, double(limits.blocks));

  double programs = over(work.grid, counts);
  double size = double(machine.multiprocessors), share = std::ceil(programs / size);
  double issue = issued * warps / rates.issues * kIssueTime;
  double path = pathBytes / rates.loneCacheBytes * kPathTime;
  double units[] = {issue, special * kSpecialTime, tensor, shared, path};
  double busiest = *llvm::max_element(units);
  double busy = busiest + (isFed ? kUnhiddenFed : kUnhidden) * (llvm::sum_of(units) - busiest) +
                kBlockClocks + kWarpClocks * warps;
  double alone = std::max(issue, issued * kInstructionClocks) +
                 std::max(tensor, shared) * kSerialTensor + path * kSerialPath + stalls;
  double waves = std::max(1.0, share / resident);
  waves += kLastWave * (std::ceil(waves) - waves);
  double throughput = share * busy, latency = waves * alone * (isFed ? kSerialFed : 1);
  double memory = std::max(programs / size * pathBytes / rates.cacheBytes * kCacheTime,
                           work.footprint > size * kKeptBytes
                               ? memoryBytes / size / rates.memoryBytes * kMemoryTime
                               : 0);
  // A smooth maximum: near a tie, neither time hides the other.
  auto cube = [](double x) { return x * x * x; };
  double clocks = std::cbrt(cube(throughput) + cube(latency) + cube(memory)) + cold * kColdClocks;
  return machine.launchMicroseconds() * kStart + machine.microseconds(clocks * slowdown);
}

} // namespace

double wasteOf(double runBytes) {
  // Whole sectors move, and each line of the cache that a warp touches takes a turn.
  return (1 + kSectorWaste * std::max(0.0, kSectorBytes / runBytes - 1)) *
         (1 + kShortRun * unusedOfLine(runBytes));
}

double CostModel::microseconds(ArrayRef<int64_t> blocks, unsigned warps) const {
  return Tally(machine, work, blocks, warps).microseconds();
}

} // namespace despina::graph
