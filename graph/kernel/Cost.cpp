// The cost model. A program's steps each take time from the units of a multiprocessor: issue slots,
// special functions, tensor cores, shared memory and the path to the L2 cache. A launch takes the
// longest of three times: the busiest unit's, one program's from end to end for each wave of
// programs, and that of the device's memory.

#include "graph/kernel/Tiling.h"

using namespace mlir;

namespace despina::graph {
namespace {

constexpr double kSectorBytes = 32, kLineBytes = 128;
/// What the units that are not the busiest add, because they overlap only in part.
constexpr double kUnhidden = 0.35;
/// Clocks from one instruction of a warp to its next, when nothing else runs. Code that runs once
/// also waits to be fetched.
constexpr double kClocksPerInstruction = 2.2, kClocksPerColdInstruction = 3.5;
/// Clocks for a step that takes a barrier.
constexpr double kExchangeLatency = 60, kDotLatency = 130;
/// Registers for addresses and the like, and the most that a thread can have.
constexpr double kBaseRegisters = 28, kMostRegisters = 250;
/// Clocks of a multiprocessor for starting a block.
constexpr double kBlockClocks = 120;
constexpr double kStages = 3;

/// Some axes, as a product of whole ones and a bit for each that a tiling sizes.
struct Span {
  double fixed = 1, padded = 1;
  uint32_t sized = 0;
};

/// One axis of an access, as it lies in memory.
struct Stride {
  int64_t elements, whole;
  int sized; ///< Its place in a tiling, or -1.
};

int64_t runOf(ArrayRef<Stride> strides, ArrayRef<int64_t> blocks, bool mayReorder) {
  int64_t run = 1;
  for (Stride stride : strides) {
    int64_t block = stride.sized < 0 ? stride.whole : blocks[stride.sized];
    if (mayReorder)
      run = std::max(run, block);
    else if (stride.elements <= run)
      run = std::max(run, stride.elements * block);
  }
  return run;
}

/// From the smallest. Of a temporary with no order, those that could be its innermost.
SmallVector<Stride> stridesOf(const Tensor &tensor, const Node &access, ArrayRef<Axis> sized) {
  SmallVector<Stride> strides;
  Indices addresses = tensor.hasStrides() ? Indices{tensor.address(access.at)} : access.at;
  for (Axis axis : access.axes)
    for (Index address : addresses) {
      int64_t step = address.uses(axis) ? std::abs(address.likely(axis) - address.likely()) : 0;
      const Axis *found = llvm::find(sized, axis);
      if (step == 1 || (step && tensor.hasStrides()))
        strides.push_back(
            {step, axis.extent().likely(), found == sized.end() ? -1 : int(found - sized.begin())});
    }
  llvm::sort(strides, [](Stride a, Stride b) { return a.elements < b.elements; });
  return strides;
}

/// Threads hold an odd extent as if it were somewhat longer.
double padded(int64_t extent) {
  return double(
      llvm::alignTo(extent, std::clamp<uint64_t>(llvm::bit_ceil(uint64_t(extent)), 1, 32)));
}

} // namespace

double wasteOf(double runBytes) {
  // Whole sectors move, and each line of the cache that a warp touches takes a turn.
  return std::max(1.0, kSectorBytes / runBytes) *
         (1 + 0.1 * std::max(0.0, 1 - runBytes / kLineBytes));
}

int64_t runOf(const Tensor &tensor, const Node &access, const Tiling &tiling) {
  return runOf(stridesOf(tensor, access, tiling.axes), tiling.blocks, false);
}

struct CostModel::Implementation {
  struct Item {
    const Node *node;
    const Step *step;
    Span tile, terms;                 ///< Its result's axes, and with those that it reduces.
    Span batch, rows, columns, depth; ///< Of a sum of products.
    uint32_t trips = 0;               ///< The axes of the loops around it.
    unsigned born = 0, dies = 0;      ///< The steps between which it holds registers.
    SmallVector<Stride> strides;
    bool mayReorder = false;
    bool isCached = false; ///< Whether a load of nearly the same bytes came just before.
    bool feedsOnlyProducts = true;
    bool mayBeDot = false;
    double bytes = 4;
  };

  /// Clocks of one multiprocessor for one program.
  struct Load {
    double instructions = 0; ///< Of each thread.
    double cold = 0;         ///< Of those, the ones that run for the first time.
    double special = 0, tensor = 0, shared = 0, bytes = 0, waits = 0, sharedBytes = 0;
  };

  Implementation(const Graph &graph, const Program &program);
  Span spanOf(ArrayRef<Axis> some) const;
  void describeProduct(Item &item) const;
  double microseconds(ArrayRef<int64_t> blocks, unsigned warps) const;

  const Machine &machine;
  const Program &program;
  Axes axes;
  SmallVector<int64_t, 8> extents;
  uint32_t grid = 0;
  std::vector<Item> items;
  double footprint = 0; ///< The bytes of the tensors that it touches.
  double loadChain = 1; ///< How many loads wait for each other.
  bool hasProducts = false;
};

Span CostModel::Implementation::spanOf(ArrayRef<Axis> some) const {
  Span span;
  for (Axis axis : some)
    if (roleOf(axis) == Role::Whole) {
      span.fixed *= double(axis.extent().likely());
      span.padded *= padded(axis.extent().likely());
    } else {
      span.sized |= 1U << (llvm::find(axes, axis) - axes.begin());
    }
  return span;
}

void CostModel::Implementation::describeProduct(Item &item) const {
  const Node &node = *item.node;
  Axes batch, own[2];
  for (Axis axis : node.axes) {
    bool left = llvm::is_contained(node.operands[0].axes, axis);
    bool right = llvm::is_contained(node.operands[1].axes, axis);
    (left && right ? batch : own[right]).push_back(axis);
  }
  item.batch = spanOf(batch);
  item.rows = spanOf(own[0]);
  item.columns = spanOf(own[1]);
  item.depth = spanOf(node.over);
  Tiling largest{axes, SmallVector<int64_t, 8>(axes.size(), 16)};
  item.mayBeDot = largest.asDot(node).has_value();
}

CostModel::Implementation::Implementation(const Graph &graph, const Program &program)
    : machine(graph.machine), program(program) {
  for (Axis axis : program.rootAxes)
    if (roleOf(axis) == Role::Grid)
      axes.push_back(axis);
  grid = (1U << axes.size()) - 1;
  for (const Loop &loop : program.loops)
    for (Axis axis : loop.axes)
      if (!llvm::is_contained(axes, axis))
        axes.push_back(axis);
  for (Axis axis : axes)
    extents.push_back(std::max<int64_t>(axis.extent().likely(), 1));

  llvm::SmallDenseMap<TensorId, double> touched;
  for (auto [number, step] : llvm::enumerate(program.steps)) {
    const Node &node = *step.node;
    Item item{&node, &step, spanOf(node.axes)};
    item.born = node.isLooped() ? program.loops[step.loop].first : number;
    item.dies = node.kind == Node::State ? program.loops[step.loop].last : number;
    item.bytes = bytesOf(node.type);
    for (int loop = step.loop; loop >= 0; loop = program.loops[loop].parent)
      item.trips |= spanOf(program.loops[loop].axes).sized;
    if (node.kind == Node::Reduce) {
      Axes all = node.axes;
      llvm::append_range(all, node.over);
      item.terms = spanOf(all);
      if (node.operands.size() == 2)
        describeProduct(item);
      hasProducts |= item.mayBeDot;
    }
    if (node.kind == Node::Load || node.kind == Node::Store) {
      const Tensor &tensor = graph[node.tensor];
      item.strides = stridesOf(tensor, node, axes);
      item.mayReorder = !tensor.hasStrides();
      double reached = item.bytes;
      for (Axis axis : node.axes)
        reached *= double(axis.extent().likely());
      double &total = touched[node.tensor];
      total = std::min(total + reached, item.bytes * double(product(tensor.sizes).likely()));
      loadChain = std::max(loadChain, 1.0 + (node.kind == Node::Load && !node.over.empty()));
      item.isCached = llvm::any_of(ArrayRef(items).take_back(64), [&](const Item &other) {
        return other.node->kind == Node::Load && other.node->tensor == node.tensor &&
               other.step->loop == step.loop && node.over.empty() &&
               llvm::all_of_zip(other.node->at, node.at, [](Index a, Index b) {
                 return a == b || std::abs((a - b).constant().value_or(99)) <= 16;
               });
      });
    }
    for (unsigned operand : step.operands) {
      // What a loop reads from outside lives until the loop ends.
      unsigned until = number;
      for (int loop = step.loop; loop >= 0 && program.loops[loop].first > operand;
           loop = program.loops[loop].parent)
        until = program.loops[loop].last;
      items[operand].dies = std::max(items[operand].dies, until);
      items[operand].feedsOnlyProducts &= item.mayBeDot;
    }
    items.push_back(std::move(item));
  }
  for (auto [tensor, bytes] : touched)
    footprint += bytes;
}

double CostModel::Implementation::microseconds(ArrayRef<int64_t> blocks, unsigned warps) const {
  SmallVector<double, 8> exact, wide, counts;
  for (auto [block, extent] : llvm::zip(blocks, extents)) {
    exact.push_back(double(block));
    wide.push_back(padded(block));
    counts.push_back(double(llvm::divideCeil(extent, block)));
  }
  auto over = [](uint32_t bits, ArrayRef<double> values, double total = 1) {
    for (; bits; bits &= bits - 1)
      total *= values[llvm::countr_zero(bits)];
    return total;
  };
  auto sizeOf = [&](const Span &span) { return over(span.sized, exact, span.fixed); };
  auto paddedSizeOf = [&](const Span &span) { return over(span.sized, wide, span.padded); };

  double threads = 32.0 * warps, largest = 0;
  Load load;
  bool isFolded = false;
  SmallVector<double, 128> change(items.size() + 1);
  SmallVector<bool, 128> isStaged(items.size());
  SmallVector<double, 128> heldBy(items.size());
  for (auto [number, item] : llvm::enumerate(items)) {
    const Node &node = *item.node;
    if (node.kind == Node::Constant || node.kind == Node::Carry)
      continue;
    double trips = over(item.trips, counts), elements = paddedSizeOf(item.tile);
    double each = std::max(1.0, elements / threads), instructions = each;
    double held = node.kind <= Node::Test ? 0 : each * std::max(item.bytes / 4, 0.5), passing = 0;
    double slowdown = node.type.isF64() ? 3 : 1;

    if (node.kind == Node::Map) {
      instructions = each * node.function->instructions * slowdown;
      load.special += trips * each * threads * node.function->special / machine.specialPerClock;
    } else if (node.kind == Node::Load || node.kind == Node::Store) {
      double run = double(runOf(item.strides, blocks, item.mayReorder)) * item.bytes;
      double bytes = std::max(sizeOf(item.tile) * item.bytes * wasteOf(run), kSectorBytes);
      double vector = item.isCached || !node.conditions.empty() ? item.bytes : std::min(run, 16.0);
      instructions = 4 + each * (item.bytes / vector * (node.combiner ? 8 : 3) + (item.bytes == 2));
      load.bytes += trips * bytes * (item.isCached ? 0.1 : node.combiner ? 2 : 1);
      // A loop's loads run some trips ahead. Those outside loops start together, but for some.
      load.waits += machine.loadLatency * (item.trips ? trips * !node.over.empty() : 0.06);
      held = node.kind == Node::Store ? 0 : held;
    } else if (node.kind == Node::Scan) {
      instructions = 3 * each + 30;
      load.waits += trips * 3 * kExchangeLatency;
    } else if (node.kind == Node::Reduce) {
      double rows = sizeOf(item.rows), columns = sizeOf(item.columns), depth = sizeOf(item.depth);
      if (item.mayBeDot && isDot(int64_t(rows), int64_t(columns), int64_t(depth))) {
        double batch = paddedSizeOf(item.batch);
        rows = std::max(paddedSizeOf(item.rows), 16.0);
        columns = std::max(paddedSizeOf(item.columns), 8.0);
        depth = std::max(paddedSizeOf(item.depth), 16.0);
        // float32 is split into three terms of 16 bits, and takes six products.
        bool isSplit = node.factorType.isF32() && !node.tf32;
        double products = isSplit ? 6 : node.tf32 ? 2 : node.factorType.isF64() ? 32 : 1;
        double width = isSplit ? 6 : bytesOf(node.factorType);
        bool byWarpgroups = machine.hasWarpgroups && rows >= 16 * warps && batch == 1;
        double left = batch * rows * depth, right = batch * columns * depth;
        double work = left * columns * products, results = batch * rows * columns;
        // Warps that have no tile of the result to themselves repeat each other's work.
        double idle = std::max(1.0, 128.0 * warps / results);
        load.tensor += trips * work * idle / machine.multiplyAddsPerClock *
                       (byWarpgroups ? std::max(1.0, 32 / columns) : 1.6);
        double readers = byWarpgroups ? rows / 64 : std::min<double>(warps, rows / 16);
        double fragments = right * readers + left * (byWarpgroups ? 1 : warps / readers);
        load.shared += trips * (fragments * (byWarpgroups ? 2 * products : width) + right * width) /
                       machine.sharedBytesPerClock;
        each = std::max(1.0, results / threads);
        instructions = 10 + (isSplit ? 3 * each : 0);
        if (!byWarpgroups)
          instructions += work * idle / 2048 / warps + fragments * width / 16 / threads;
        for (auto [operand, size] : llvm::zip(item.step->operands, std::array{left, right})) {
          if (!std::exchange(isStaged[operand], true)) {
            bool isStreamed = items[operand].trips && items[operand].node->kind == Node::Load;
            instructions += size / threads * (isSplit ? 7 : isStreamed ? 0 : 0.7);
            load.sharedBytes +=
                isStreamed ? size * (kStages * items[operand].bytes + isSplit * width) : 0;
            if (items[operand].feedsOnlyProducts && items[operand].node->kind == Node::Load &&
                !isSplit)
              heldBy[operand] = 0;
          }
        }
        largest = std::max(largest, (left + right) * width);
        held = each;
        passing = (isSplit ? each * (item.trips ? 1 : 0.5) + left * 1.5 / threads : 0) +
                  each * !item.trips;
        load.waits += trips * kDotLatency * (batch > 1 ? 2 : 1);
        // Only a matrix with one axis each way is a window that the copy engine can fetch.
        auto axesOf = [&](const Span &span) {
          unsigned count = 0;
          for (uint32_t bits = span.sized; bits; bits &= bits - 1)
            count += blocks[llvm::countr_zero(bits)] > 1;
          return count;
        };
        isFolded |= std::max({axesOf(item.rows), axesOf(item.columns), axesOf(item.depth)}) > 1;
      } else {
        double terms = paddedSizeOf(item.terms), termsEach = std::max(1.0, terms / threads);
        // Each result takes shuffles among the lanes that hold its terms.
        double lanes = std::clamp(terms / elements / 4, 1.0, 32.0);
        double finish = std::max(1.0, elements * lanes / threads) * 2 * std::log2(2 * lanes);
        bool waitsForEnd = node.isLooped() && !node.peak.node && node.operands.size() == 1;
        instructions = termsEach * slowdown + (waitsForEnd ? finish / trips : finish);
        load.waits +=
            (waitsForEnd ? 1 : trips) * kExchangeLatency * (terms / elements > 128 ? 2 : 1);
        held = node.isLooped() && !node.peak.node ? termsEach
                                                  : std::max(1.0, elements * lanes / threads);
        passing = termsEach * 0.5;
      }
      instructions += node.peak.node ? each + 8 : 0;
    }
    load.instructions += trips * instructions;
    load.cold += instructions;
    heldBy[number] = held;
    change[number] += passing;
    change[number + 1] -= passing;
  }
  for (auto [item, held] : llvm::zip(items, heldBy)) {
    change[item.born] += held;
    change[item.dies] -= held;
  }
  double live = 0, registers = 0;
  for (double delta : change)
    registers = std::max(registers, live += delta);
  registers += kBaseRegisters;
  for (const Loop &loop : program.loops)
    load.waits += machine.loadLatency * (1 + (over(items[loop.last].trips, counts) - 1) /
                                                 (roleOf(loop.axes[0]) == Role::Trip ? 16 : 6));

  // What does not fit is spilled, or is read again by the loops that `tile-large` makes.
  double excess = std::max(registers / std::min(kMostRegisters, machine.registers / threads),
                           (load.sharedBytes + largest) / (machine.sharedBytes * 0.9));
  double penalty = excess <= 1 ? 1 : hasProducts ? 2 * excess * excess : 1.5 + 0.02 * excess;
  double resident =
      std::clamp(std::floor(std::min({machine.registers / (registers * threads), 2048 / threads,
                                      machine.sharedBytes / (load.sharedBytes + largest + 1024)})),
                 1.0, 32.0);

  double programs = over(grid, counts);
  double share = std::ceil(programs / double(machine.multiprocessors));
  double units[] = {load.instructions * warps / machine.instructionsPerClock, load.special,
                    load.tensor, load.shared, load.bytes / machine.loadBytesPerClock};
  double busiest = *llvm::max_element(units), sum = llvm::sum_of(units);
  double busy = busiest + kUnhidden * (sum - busiest) + kBlockClocks;
  double alone = std::max(units[0], load.instructions * kClocksPerInstruction) +
                 std::max(load.tensor, load.shared) + units[4] * 0.7 + load.waits +
                 machine.loadLatency * loadChain;
  double waves = std::max(1.0, share / resident);
  double throughput = share * busy, latency = waves * alone;
  double memory =
      std::max(programs * load.bytes / machine.cacheBytesPerClock,
               footprint / (footprint > machine.cacheBytes ? machine.memoryBytesPerClock
                                                           : machine.cacheBytesPerClock));
  // A smooth maximum: near a tie, neither time hides the other.
  double clocks = std::cbrt(std::pow(throughput, 3) + std::pow(latency, 3) + std::pow(memory, 3));
  clocks += load.cold * (kClocksPerColdInstruction - kClocksPerInstruction);
  return machine.launchMicroseconds + clocks * penalty * (isFolded ? 1.1 : 1) / machine.clocksPerMicrosecond;
}

CostModel::CostModel(const Graph &graph, const Program &program)
    : implementation(new Implementation(graph, program)) {}
CostModel::~CostModel() = default;

ArrayRef<Axis> CostModel::axes() const { return implementation->axes; }

double CostModel::microseconds(ArrayRef<int64_t> blocks, unsigned warps) const {
  return implementation->microseconds(blocks, warps);
}

} // namespace despina::graph
