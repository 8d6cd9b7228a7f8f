#include "analysis/Forecast.h"

#include "analysis/shared/SharedUses.h"

#include <deque>

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

constexpr double kUnknownTrips = 16;

/// The longest of some things that overlap, and more when others are close: queues form. The less
/// the power, the more they get in each other's way.
double overlapped(double power, std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += std::pow(time, power);
  return std::pow(sum, 1 / power);
}

/// What one block has done so far.
struct Tally {
  void add(const Tally &other, double times) {
    clocks += other.clocks * times;
    globalBytes += other.globalBytes * times;
    work.add(other.work, times);
  }
  Pace among(double blocks) const {
    Unit unit = work.busiest();
    // The units that the warps feed hinder each other more than L2 does any of them.
    double inside = overlapped(2.5, {work[Unit::Arithmetic], work[Unit::Special],
                                     work[Unit::Tensor], work[Unit::Shared], clocks / blocks});
    return {overlapped(8, {inside, work[Unit::Cache]}),
            work[unit] >= clocks / blocks ? std::optional(unit) : std::nullopt};
  }

  double clocks = 0, globalBytes = 0;
  Work work;
};

/// Follows one block through a kernel.
class Timeline {
public:
  Timeline(ModuleOp module, unsigned spilled, DenseMap<Operation *, Cost> &costs)
      : options(KernelOptions::of(module)), rates(options.target->rates),
        latencies(options.target->latencies), spilled(spilled), costs(costs) {}

  /// Makes it a block of a launch. `phase` is in [0, 1), and picks the trips that stand for a loop.
  void place(func::FuncOp kernel, const LaunchFacts &launch, int64_t block, int64_t blocks,
             double phase);
  void follow(Block &block, unsigned depth = 0);

  Tally tally;
  llvm::MapVector<Operation *, Tally> trips;

private:
  void evaluate(Operation *op);
  void know(Value value, int64_t number) {
    known[value] = IntegerAttr::get(value.getType(), number);
  }
  std::optional<int64_t> valueOf(Value value) const;
  void follow(Operation *loop, unsigned depth);
  void step(Operation *op);
  double arrivalOf(double asked, double bytes);
  void waitUntil(double time) { now = std::max(now, time); }

  KernelOptions options;
  const Architecture::Rates &rates;
  const Architecture::Latencies &latencies;
  unsigned spilled;
  DenseMap<Operation *, Cost> &costs;
  const LaunchFacts *launch = nullptr;
  int64_t block = 0, blocks = 1;
  double phase = 0.5;
  DenseMap<Value, Attribute> known;

  /// Warpgroups that never meet fill each other's waits, so one is followed with its share.
  double share = 1;
  /// The time here leaves out the trips that were not followed.
  double now = 0, skipped = 0;
  /// The assembler moves loads up, as far as this.
  double lastFence = 0;
  double lastArrival = 0, tensorFree = 0;
  DenseMap<Value, double> ready;
  std::deque<double> products;
  /// For each ring, when its slots fill; or, if the producer fills them, when they were emptied.
  DenseMap<Value, std::deque<double>> slots;
};

void Timeline::place(func::FuncOp kernel, const LaunchFacts &facts, int64_t number, int64_t count,
                     double fraction) {
  launch = &facts, block = number, blocks = count, phase = fraction;
  for (BlockArgument argument : kernel.getArguments())
    if (auto given = facts.integers.find(argument.getArgNumber());
        given != facts.integers.end() && argument.getType().isInteger())
      know(argument, given->second);
}

std::optional<int64_t> Timeline::valueOf(Value value) const {
  auto number = dyn_cast_or_null<IntegerAttr>(known.lookup(value));
  return number ? number.getValue().getSExtValue() : getConstantIntValue(value);
}

void Timeline::evaluate(Operation *op) {
  if (!launch || op->getNumResults() != 1 || !op->getResultTypes()[0].isInteger())
    return;
  Value result = op->getResult(0);
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return known.lookup(x); });
  const auto &grid = launch->grid;
  SmallVector<OpFoldResult> folded;
  if (auto id = dyn_cast<ProgramIdOp>(op))
    know(result,
         block / llvm::product_of(ArrayRef(grid).take_front(id.getAxis())) % grid[id.getAxis()]);
  else if (auto count = dyn_cast<NumProgramsOp>(op))
    know(result, grid[count.getAxis()]);
  else if (isa<BlockIdOp, NumBlocksOp>(op))
    know(result, isa<BlockIdOp>(op) ? block : blocks);
  else if (llvm::is_contained(operands, nullptr))
    known.erase(result);
  else if (isa<InvariantDivOp>(op) && valueOf(op->getOperand(1)) != 0)
    know(result, *valueOf(op->getOperand(0)) / *valueOf(op->getOperand(1)));
  else if (succeeded(op->fold(operands, folded)) && !folded.empty())
    known[result] =
        isa<Value>(folded[0]) ? known.lookup(cast<Value>(folded[0])) : cast<Attribute>(folded[0]);
}

double Timeline::arrivalOf(double asked, double bytes) {
  // Most tiles come from memory the first time and from L2 after it.
  double latency = (latencies.cache + latencies.memory) / 2;
  return lastArrival =
             std::max(asked + latency, lastArrival) + bytes * share / rates.loneCacheBytes;
}

void Timeline::step(Operation *op) {
  auto [entry, isNew] = costs.try_emplace(op);
  if (isNew)
    entry->second = Cost::of(op, options);
  const Cost cost = entry->second;
  tally.work.add(cost.work);
  tally.globalBytes += cost.globalBytes;

  double operands = 0;
  for (Value operand : op->getOperands())
    operands = std::max(operands, ready.lookup(operand));
  auto finish = [&](double time) {
    for (Value result : op->getResults())
      ready[result] = time;
  };
  // Warps stall only where they work on what has not come.
  if (!cost.duration() || isa<LoadOp>(op) || (op->getNumResults() && attr::kFused.isOn(op))) {
    now += cost.duration(share);
    return finish(isa<LoadOp>(op) ? arrivalOf(std::max(operands, lastFence), cost.globalBytes)
                                  : operands);
  }
  waitUntil(operands);
  if (isa<WarpgroupDotOp>(op)) {
    now += cost.instructions;
    tensorFree = std::max(tensorFree, now) + cost.duration(share) - cost.latency;
    return products.push_back(tensorFree + cost.latency);
  }
  now += cost.duration(share);
  if (isa<CopyAsyncOp>(op))
    arrivalOf(now, cost.globalBytes);
  else if (isa<AtomicOp>(op))
    finish(arrivalOf(now, cost.globalBytes));
  if (isa<BarrierOp, StoreOp, AtomicOp>(op) || cost.latency > latencies.barrier)
    lastFence = now;
}

void Timeline::follow(Block &body, unsigned depth) {
  for (Operation &op : body) {
    evaluate(&op);
    TypeSwitch<Operation *>(&op)
        .Case<scf::ForOp, scf::WhileOp>([&](Operation *loop) { follow(loop, depth + 1); })
        .Case([&](scf::IfOp branch) {
          Region &taken = branch->getRegion(valueOf(branch.getCondition()) == 0);
          if (!taken.empty())
            follow(taken.front(), depth);
        })
        .Case([&](SpecializeOp both) { follow(both.getConsumer().front(), depth); })
        .Case([&](DotWaitOp wait) {
          for (; products.size() > wait.getPending(); products.pop_front())
            waitUntil(products.front());
        })
        .Case([&](CommitOp commit) { slots[commit.getRing()].push_back(lastArrival); })
        .Case([&](RingOp ring) {
          slots[ring].assign(ring.getBulk() * ring.getType().getStages(), 0);
        })
        .Case([&](ReleaseOp release) {
          step(release);
          if (isBulkRing(release.getRing()))
            slots[release.getRing()].push_back(now);
        })
        .Case([&](AwaitOp await) {
          std::deque<double> &queue = slots[await.getRing()];
          double time = queue.empty() ? now : queue.front();
          if (!queue.empty())
            queue.pop_front();
          if (isBulkRing(await.getRing())) {
            double bytes = 0;
            for (Value buffer : await.getBuffers())
              bytes += double(llvm::product_of(shapeOf(buffer))) * elementBytes(buffer.getType());
            tally.globalBytes += bytes;
            // Blocks in a cluster share the larger operand.
            bool shares = attr::kClusterSize.of(await->getParentOfType<ModuleOp>()) > 1;
            tally.work[Unit::Cache] += bytes / rates.cacheBytes * (shares ? 0.67 : 1);
            time = arrivalOf(time, bytes);
          }
          waitUntil(time);
          step(await);
        })
        .Default([&](Operation *other) { step(other); });
  }
  tally.clocks = now + skipped;
}

void Timeline::follow(Operation *loop, unsigned depth) {
  auto counted = dyn_cast<scf::ForOp>(loop);
  std::optional<int64_t> start, stop, stride;
  if (counted)
    start = valueOf(counted.getLowerBound()), stop = valueOf(counted.getUpperBound()),
    stride = valueOf(counted.getStep());
  bool isKnown = start && stop && stride > 0;
  // A persistent block is judged by one program.
  bool takesPrograms = !launch && holds<BeginProgramOp>(loop);
  double count = isKnown
                     ? std::ceil(std::max(double(*stop) - double(*start), 0.0) / double(*stride))
                 : takesPrograms ? 1
                                 : kUnknownTrips;
  double followed = std::min(count, depth <= 4 ? 4.0 : 1.0), outerShare = share;
  bool meets =
      anyOp(loop, [](Operation *op) { return isa<BarrierOp>(op) || Footprint::of(op).bytes; });
  share = meets ? 1 : std::min(1.0, double(kGroupWarps) / options.numWarps);

  Tally steady;
  for (double trip = 0; trip < followed; ++trip) {
    tally.clocks = now + skipped;
    Tally before = tally;
    lastFence = now;
    if (isKnown)
      know(counted.getInductionVar(),
           *start + int64_t((trip + phase) / followed * count) * *stride);
    for (Region &region : loop->getRegions())
      follow(region.front(), depth);
    if (counted)
      for (auto [carried, yielded] :
           llvm::zip(counted.getRegionIterArgs(), counted.getYieldedValues()))
        ready[carried] = ready.lookup(yielded);
    // What does not fit in registers goes through L1 and back, and often further.
    if (spilled && !anyOp(loop, [&](Operation *op) { return op != loop && isa<scf::ForOp>(op); })) {
      double bytes = 2.0 * 4 * spilled * options.numWarps * kWarpSize;
      tally.work[Unit::Cache] += bytes / rates.cacheBytes / 2;
      now += bytes / rates.loneCacheBytes * share;
      tally.clocks = now + skipped;
    }
    // The first trip fills the pipeline.
    if (trip || followed == 1) {
      steady.add(tally, 1 / std::max(followed - 1, 1.0));
      steady.add(before, -1 / std::max(followed - 1, 1.0));
    }
  }
  if (followed)
    trips[loop] = steady;
  tally.add(steady, count - followed);
  skipped += steady.clocks * (count - followed);
  share = outerShare;
}

} // namespace

Forecast::Forecast(ModuleOp module, const LaunchFacts *launch) : resources(module) {
  Target target = KernelOptions::of(module).target;
  func::FuncOp kernel = kernelOf(module);
  double programs = launch ? double(llvm::product_of(launch->grid)) : 0;
  double packed = attr::kProgramsPerBlock.of(module).value_or(1), resident = resources.blocks;
  double blocks = std::ceil(programs / packed);
  if (launch) {
    if (attr::kGridMode.of(module) == GridMode::Persistent)
      blocks = std::min(blocks, resident * launch->multiprocessors);
    resident = std::min(resident, std::ceil(blocks / launch->multiprocessors));
  }
  resident = std::max(resident, 1.0);

  // The samples step by the golden ratio, so as to fall evenly along every axis of the grid.
  unsigned samples = launch ? 32 : 1;
  DenseMap<Operation *, Cost> costs;
  Tally mean;
  for (unsigned sample = 0; sample < samples; ++sample) {
    Timeline timeline(module, resources.spilled, costs);
    if (launch)
      timeline.place(kernel, *launch, int64_t(std::fmod(sample * 0.6180339887 + 0.3, 1) * blocks),
                     int64_t(blocks), (sample + 0.5) / samples);
    timeline.follow(kernel.front());
    mean.add(timeline.tally, 1.0 / samples);
    for (const auto &[loop, tally] : timeline.trips)
      trips[loop] = tally.among(resident);
  }
  mean.clocks += target->latencies.block;
  Pace each = mean.among(resident);
  program = {each.clocks / packed, each.bound};
  if (!launch)
    return;

  double onChip = each.clocks * std::ceil(blocks / launch->multiprocessors);
  double offChip = std::min(mean.globalBytes * blocks, launch->arrayBytes) /
                   (target->rates.memoryBytes * launch->multiprocessors);
  // Nothing overlaps the first load, or the last store.
  double ends = target->latencies.launch + 2 * target->latencies.memory;
  microseconds = (ends + std::max(onChip, offChip)) / target->rates.gigahertz / 1e3;
}
