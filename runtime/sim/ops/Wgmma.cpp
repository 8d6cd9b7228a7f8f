// The asynchronous matrix products of a warpgroup.
//
// A product is computed when the last of its four warps issues it. Until a warp has waited for it,
// it still owns the shared memory that it reads (through its actor: see Clock.h) and its registers
// (see ProductRegisters.h).

#include "runtime/sim/Memory.h"
#include "runtime/sim/TensorMaps.h"
#include "runtime/sim/ops/Fragments.h"
#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Rules.h"

namespace despina::sim {

static constexpr unsigned groupWarps = 4, rowsOfWarp = 16;

namespace {

/// Says where a matrix is in shared memory. It is stored in lines of the swizzle's width, or of 16
/// bytes, along K or, if transposed, along the outer axis: M for A, and N for B.
struct Descriptor {
  explicit Descriptor(uint64_t bits)
      : start(field(bits, 0)), leading(field(bits, 16)), stride(field(bits, 32)),
        firstLine(bits >> 49 & 7), swizzleBytes(bits >> 62 ? 256 >> (bits >> 62) : 0) {}

  /// The address of byte `along` of line `across`.
  uint32_t address(unsigned across, unsigned along, bool transposed) const {
    unsigned lineBytes = swizzleBytes ? swizzleBytes : 16;
    // Eight lines are consecutive. The two offsets step to the next eight, and to the next piece
    // of a line; they swap roles for a transposed matrix with no swizzle.
    bool swapped = transposed && !swizzleBytes;
    uint32_t offset = (across % 8 * lineBytes) + (across / 8 * (swapped ? leading : stride)) +
                      (along % lineBytes) + (along / lineBytes * (swapped ? stride : leading));
    return swizzle(start + offset, swizzleBytes, firstLine);
  }

private:
  static uint32_t field(uint64_t bits, unsigned shift) { return (bits >> shift & 0x3FFF) * 16; }

  uint32_t start, leading, stride;
  unsigned firstLine, swizzleBytes;
};

struct SharedOperand {
  Register descriptor;
  bool transposed = false;
};

struct WarpgroupProduct {
  MatrixProduct product;
  Fragment sums, aRegisters;
  SharedOperand a, b;
  Register accumulates;

  void issue(Warp &warp) const;

private:
  bool run(llvm::ArrayRef<Warp *> warps) const;
  bool read(Warp &warp, const Clock &clock, SharedOperand operand, unsigned first, unsigned count,
            bool outerIsColumn, llvm::MutableArrayRef<uint64_t> matrix) const;
};

} // namespace

/// The four warps share one actor, so any one's wait covers them all. On an H100 too, that wait
/// does not end before the slowest warp has issued the product.
static unsigned actorOf(const Warp &warp) {
  return warp.grid.actors.products(warp.clusterIndex - (warp.index % groupWarps));
}

/// Reads `count` rows of A, or columns of B, from `first` on.
bool WarpgroupProduct::read(Warp &warp, const Clock &clock, SharedOperand operand, unsigned first,
                            unsigned count, bool outerIsColumn,
                            llvm::MutableArrayRef<uint64_t> matrix) const {
  MemoryRequest request(warp, Space::Shared, AccessKind::Read);
  request.useAsyncProxy();
  request.actAs(actorOf(warp));
  request.useClock(clock);
  Descriptor descriptor(warp.get(operand.descriptor, 0));
  unsigned bytes = product.a.bits / 8, perChunk = 16 / bytes;
  size_t outerStride = outerIsColumn ? 1 : product.k, kStride = outerIsColumn ? product.n : 1;
  bool transposed = operand.transposed;
  for (unsigned outer = first; outer < first + count; outer += transposed ? perChunk : 1) {
    for (unsigned k = 0; k < product.k; k += transposed ? 1 : perChunk) {
      uint32_t address = transposed ? descriptor.address(k, outer * bytes, true)
                                    : descriptor.address(outer, k * bytes, false);
      std::array<uint64_t, 2> chunk = {};
      if (!request.read(0, address, sizeof(chunk), sizeof(chunk), chunk.data()))
        return false;
      for (size_t i = 0; i < perChunk; ++i)
        matrix[(outer * outerStride) + (k * kStride) + (i * (transposed ? outerStride : kStride))] =
            extend(chunk[i * bytes / 8] >> (i * bytes % 8 * 8), Type::ofBits(product.a.bits));
    }
  }
  return true;
}

bool WarpgroupProduct::run(llvm::ArrayRef<Warp *> warps) const {
  Warp &leader = *warps[0];
  bool aInRegisters = !aRegisters.places.empty();
  for (Warp *warp : warps) {
    auto agrees = [&](Register place) {
      return lanesWhere([&](unsigned lane) {
               return warp->get(place, lane) == leader.get(place, 0);
             }) == allLanes;
    };
    if (warp->current != leader.current || warp->live != allLanes || !agrees(b.descriptor) ||
        (!aInRegisters && !agrees(a.descriptor))) {
      warp->fault(KernelFault::Kind::IllegalInstruction, 0,
                  "all 128 threads of a warpgroup must execute the same `wgmma`, with the same "
                  "descriptors");
      return false;
    }
  }

  std::vector<uint64_t> left(size_t(product.m) * product.k), right(size_t(product.k) * product.n),
      totals(size_t(product.m) * product.n);
  auto rowsOf = [&](std::vector<uint64_t> &matrix, size_t index) {
    size_t share = matrix.size() / groupWarps;
    return llvm::MutableArrayRef(matrix).slice(index * share, share);
  };
  // Each warp reads its own rows of A, and all of B.
  Clock knownToAll = leader.clocks.common(allLanes);
  for (auto [index, warp] : llvm::enumerate(warps)) {
    Clock known = warp->clocks.common(allLanes);
    knownToAll.meet(known);
    if (aInRegisters)
      aRegisters.gather(*warp, rowsOf(left, index));
    else if (!read(*warp, known, a, index * rowsOfWarp, rowsOfWarp, false, left))
      return false;
    if (warp->predicate(accumulates) & 1)
      sums.gather(*warp, rowsOf(totals, index));
  }
  if (!read(leader, knownToAll, b, 0, product.n, true, right))
    return false;
  product.compute(left, right, totals);
  for (auto [index, warp] : llvm::enumerate(warps)) {
    sums.scatter(*warp, rowsOf(totals, index));
    if (leader.grid.checksRaces)
      warp->products.issue(*warp, sums.places, aRegisters.places);
  }
  if (!leader.grid.counts.empty())
    leader.grid.counts[leader.current].tensorFlops += 2 * totals.size() * product.k;
  return true;
}

void WarpgroupProduct::issue(Warp &warp) const {
  unsigned group = warp.index / groupWarps;
  warp.sleep();
  if (++warp.block.warpsAtProduct[group] < groupWarps)
    return;
  warp.block.warpsAtProduct[group] = 0;
  std::array<Warp *, groupWarps> warps = {};
  for (auto [index, member] : llvm::enumerate(warps))
    member = &warp.block.warps[(size_t(group) * groupWarps) + index];
  if (run(warps))
    for (Warp *member : warps)
      member->wake();
}

static void decodeProduct(Decoder &d) {
  using enum Fragment::Operand;
  std::optional<MatrixProduct> product = takeMatrixProduct(d, /*isWarpgroup=*/true);
  if (!product)
    return d.refuse();
  WarpgroupProduct op{*product, {*product, Accumulator}, {*product, A}, {}, {}, {}};
  op.sums.places = d.results(op.sums.registerCount(), op.sums.registerType());
  bool aInRegisters = d.nextIs(Operand::Kind::List);
  if (aInRegisters)
    op.aRegisters.places = d.sources(op.aRegisters.registerCount(), Type::ofBits(32));
  else
    op.a.descriptor = d.source(Type::ofBits(64));
  op.b.descriptor = d.source(Type::ofBits(64));
  op.accumulates = d.source(Type::predicate());

  auto takeFlag = [&](int64_t no, int64_t yes) {
    int64_t value = d.immediate();
    if (value != no && value != yes)
      d.fail("takes " + llvm::Twine(no) + " or " + llvm::Twine(yes) + " where it is given " +
             llvm::Twine(value));
    return value == yes;
  };
  for (int factor = 0; factor < 2 && product->a.isFloat(); ++factor)
    op.product.negates ^= takeFlag(1, -1);
  if (product->a.bits == 16) {
    op.a.transposed = !aInRegisters && takeFlag(0, 1);
    op.b.transposed = takeFlag(0, 1);
  }
  d.info.isProduct = d.program.hasProducts = true;
  d.emit([op](Warp &warp, LaneMask) { op.issue(warp); });
}

static void decodeWgmma(Decoder &d) {
  d.requireTarget(90);
  if (d.take("mma_async"))
    return decodeProduct(d);
  d.require("sync");
  d.require("aligned");
  d.converge();
  if (d.take("fence"))
    return d.emit([](Warp &warp, LaneMask) { warp.products.fence(); });
  if (d.take("commit_group"))
    return d.emit([](Warp &warp, LaneMask) { warp.products.groups.commit(warp.cluster.tick()); });
  d.require("wait_group");
  d.emit([pending = d.immediate()](Warp &warp, LaneMask lanes) {
    Time done = warp.products.groups.wait(pending);
    if (warp.grid.checksRaces)
      warp.clocks.update(lanes, [&](Clock &clock) { clock.advance(actorOf(warp), done); });
  });
}

llvm::ArrayRef<Rule> wgmmaRules() {
  static constexpr Rule rules[] = {{"wgmma", decodeWgmma}};
  return rules;
}

} // namespace despina::sim
