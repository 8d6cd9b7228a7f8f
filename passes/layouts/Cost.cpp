#include "passes/layouts/Cost.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace despina;

constexpr double kShuffle = 4;
/// Most of a barrier's cost is the wait for the slowest warp.
constexpr double kBarrier = 40;
constexpr double kUnknownTrips = 16;

static unsigned countBits(const LinearMap &map, uint32_t within) {
  return std::popcount(map.support() & within);
}

Layout cost::Access::coalesced(ArrayRef<int64_t> shape, unsigned numWarps) const {
  unsigned share = (IndexSpace(shape).allBits() + 1) / (numWarps * kWarpSize);
  unsigned widest = std::min(run, kVectorBytes / elementBytes);
  return Layout::coalesced(shape, axis, std::clamp(share, 1u, widest), numWarps);
}

double cost::words(const Layout &layout, unsigned elementBytes) {
  return std::ceil(layout.numLiveRegisters() * elementBytes / 4.0);
}

double cost::ofAccess(const Layout &layout, const Access &access) {
  unsigned vector =
      std::min({access.run, layout.runAlong(access.axis), kVectorBytes / access.elementBytes});
  // Each lane bit that leaves a block of memory doubles the blocks that one instruction touches.
  // An axis with no proved span is often contiguous all the same, through a run-time stride.
  auto touched = [&](unsigned blockBytes) {
    unsigned block = blockBytes / access.elementBytes;
    double blocks = 1;
    for (uint32_t bit : layout.lanes().bases()) {
      uint32_t step = layout.space().coordinate(bit, access.axis);
      if (bit && (!step || step >= block))
        blocks *= 2;
      else if (step >= access.span)
        blocks *= 1.5;
    }
    return blocks;
  };
  // L1 serves a second read of a sector, but every write of one travels to L2.
  double each = 2 + 2 * touched(128) + (access.writes ? 2 : 0.5) * touched(32);
  return each * std::ceil(double(layout.numLiveRegisters()) / vector);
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
