#include "analysis/LayoutCost.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace despina;

constexpr double kShuffle = 4;
/// Most of a barrier's cost is the wait for the slowest warp.
constexpr double kBarrier = 40;
/// An instruction asks L2 once for each line that it misses. On an H100, kernels that stream half
/// a line a request fall 5 to 9% short of the memory's limit.
constexpr double kRequest = 6;
constexpr double kUnknownTrips = 16;

static unsigned countBits(const LinearMap &map, uint32_t within) {
  return std::popcount(map.support() & within);
}

Layout cost::Access::coalesced(ArrayRef<int64_t> shape, unsigned numWarps) const {
  unsigned share = (IndexSpace(shape).allBits() + 1) / (numWarps * kWarpSize);
  unsigned widest = std::min(run, kVectorBytes / elementBytes);
  return Layout::coalesced(shape, axis, std::clamp(share, 1u, widest), numWarps);
}

Layout cost::blocked(ArrayRef<int64_t> shape, unsigned scanAxis, unsigned vector,
                     unsigned numWarps) {
  Layout plain =
      Access{1, unsigned(shape.size() - 1), vector, vector, false}.coalesced(shape, numWarps);
  // The threads' bits along the axis move up, past those of the registers.
  uint32_t along = plain.space().mask(scanAxis);
  LinearMap threads = plain.threads(), highest = LinearMap::onto(along);
  unsigned next = countBits(plain.registers(), along);
  auto bits = llvm::map_to_vector(
      threads.bases(), [&](uint32_t bit) { return bit & along ? highest[next++] : bit; });
  return {plain.space(), ArrayRef(bits).take_front(kLaneBits),
          ArrayRef(bits).drop_front(kLaneBits)};
}

Layout cost::turning(ArrayRef<int64_t> shape, unsigned from, unsigned elementBytes,
                     unsigned numWarps) {
  IndexSpace space(shape);
  unsigned threadBits = kLaneBits + llvm::Log2_32(numWarps);
  int held = std::max(int(space.bits()) - int(threadBits), 0);
  int widest = int(llvm::Log2_32(kVectorBytes / elementBytes));
  int written = std::clamp(held - std::max(widest - 2, 0), 0, widest);
  int read = std::min(held - written, widest);

  SmallVector<uint32_t> bits;
  for (auto [axis, first] : {std::pair(1 - from, written), std::pair(from, read)})
    for (unsigned n = first; n < space.width(axis); ++n)
      bits.push_back(space.bit(axis, n));
  bits.resize(threadBits);
  return Layout(space, ArrayRef(bits).take_front(kLaneBits), ArrayRef(bits).drop_front(kLaneBits));
}

double cost::words(const Layout &layout, unsigned elementBytes) {
  return std::ceil(layout.numLiveRegisters() * elementBytes / 4.0);
}

double cost::ofAccess(const Layout &layout, const Access &access) {
  unsigned vector =
      std::min({access.run, layout.runAlong(access.axis), kVectorBytes / access.elementBytes});
  // Each bit that leaves a block of memory doubles the blocks that are touched. An axis with no
  // proved span is often contiguous all the same, through a run-time stride.
  auto touched = [&](const LinearMap &bits, unsigned blockBytes) {
    double blocks = 1;
    for (uint32_t bit : bits.bases()) {
      uint32_t step = layout.space().coordinate(bit, access.axis);
      if (!bit || (step && step < vector))
        continue;
      if (!step || step * access.elementBytes >= blockBytes)
        blocks *= 2;
      else if (step >= access.span)
        blocks *= 1.5;
    }
    return blocks;
  };
  double instructions = std::ceil(double(layout.numLiveRegisters()) / vector);
  double lines = touched(layout.lanes(), 128), sectors = touched(layout.lanes(), 32);
  // L1 serves a second read of a sector, but every write of one travels to L2.
  double missing =
      access.writes ? instructions : std::min(instructions, touched(layout.registers(), 32));
  return instructions * (2 + 2 * lines + (access.writes ? 2 : 0.5) * sectors) +
         (access.setsPace ? missing * lines * kRequest : 0);
}

double cost::ofReduction(const Layout &layout, unsigned axis) {
  uint32_t along = layout.space().mask(axis);
  double results = layout.numRegisters() >> countBits(layout.registers(), along);
  double total = layout.numLiveRegisters() + results * countBits(layout.lanes(), along) * kShuffle;
  if (unsigned warps = countBits(layout.warps(), along))
    total += kBarrier + results * (kShuffle + (1u << warps));
  return total;
}

double cost::ofScan(const Layout &layout, unsigned axis) {
  uint32_t along = layout.space().mask(axis);
  double runs = std::ceil(double(layout.numLiveRegisters()) / layout.runAlong(axis));
  double total = 2 * layout.numLiveRegisters() + runs * countBits(layout.lanes(), along) * kShuffle;
  if (unsigned warps = countBits(layout.warps(), along))
    total += kBarrier + runs * (kShuffle + (1u << warps));
  return total;
}

double cost::ofSharedAccess(const Layout &layout, unsigned elementBytes) {
  return 4.5 * words(layout, elementBytes);
}

double cost::ofConversion(const Layout &from, const Layout &to, unsigned elementBytes) {
  if (from == to)
    return 0;
  // A thread already holds what it needs along a bit that selects nothing, or the same as before.
  auto keeps = [](const LinearMap &before, const LinearMap &after) {
    return llvm::all_of_zip(before.bases(), after.bases(),
                            [](uint32_t was, uint32_t is) { return !was || was == is; });
  };
  double moved = ofSharedAccess(from, elementBytes) + ofSharedAccess(to, elementBytes);
  if (!keeps(from.warps(), to.warps()))
    return moved + 2 * kBarrier;
  return keeps(from.lanes(), to.lanes()) ? from.numLiveRegisters() : moved + kShuffle;
}

double cost::frequency(Operation *op) {
  double runs = 1;
  while ((op = op->getParentOp())) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      std::optional<APInt> trips = loop.getStaticTripCount();
      runs *= trips ? std::clamp(trips->roundToDouble(), 1.0, 1e4) : kUnknownTrips;
    } else if (isa<scf::WhileOp>(op)) {
      runs *= kUnknownTrips;
    }
  }
  return runs;
}
