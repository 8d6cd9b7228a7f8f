#include "passes/producer/RingSizes.h"

#include "ir/SharedLayout.h"

using namespace mlir;
using namespace despina;
using Use = RingRequest::Use;

constexpr unsigned kMostStages = 8;
constexpr unsigned kPanelAlignment = 1024;

tile::RingType RingRequest::type() const {
  return tile::RingType::get(buffers.front().getContext(), stages, buffers);
}

LogicalResult despina::sizeRings(MutableArrayRef<RingRequest> rings, unsigned otherBytes,
                                 bool mayExceedWishes, func::FuncOp kernel) {
  KernelOptions options = KernelOptions::of(kernel);
  auto total = [&] {
    uint64_t bytes = otherBytes;
    for (const RingRequest &ring : rings) {
      RingGeometry geometry(ring.type());
      bytes += llvm::alignTo(
          ring.use == Use::Staging ? geometry.barrierOffset : geometry.totalBytes, kPanelAlignment);
    }
    return bytes;
  };
  // Rings of one use take turns to grow. Returns whether all got as far as `most` says.
  auto grow = [&](Use use, unsigned budget, auto most) {
    bool complete = true;
    for (unsigned stages = 2; stages <= kMostStages; ++stages)
      for (RingRequest &ring : rings)
        if (ring.use == use && ring.stages == stages - 1 && stages <= most(ring)) {
          ++ring.stages;
          if (total() > budget)
            --ring.stages, complete = false;
        }
    return complete;
  };
  auto fill = [&](unsigned budget) {
    for (RingRequest &ring : rings)
      ring.stages = 1;
    auto two = [](const RingRequest &) { return 2u; };
    bool runsAhead = total() <= budget && grow(Use::EachTrip, budget, two);
    grow(Use::Mail, budget, two);
    // The next program's first loads wait behind any that comes before its loop.
    grow(Use::EachTile, budget, two);
    for (Use use : {Use::EachTrip, Use::Staging})
      grow(use, budget, [](const RingRequest &ring) { return ring.wish; });
    if (mayExceedWishes)
      grow(Use::EachTrip, budget, [](const RingRequest &) { return kMostStages; });
    return runsAhead;
  };

  // One warpgroup cannot keep the tensor cores busy by itself, so it leaves room for a second
  // block, even at the price of stages: the two have as many in flight.
  if (options.numWarps == 4 && options.isEnabled("share-multiprocessors") &&
      !isAtMost(Crowding::Alone, kernel) && fill(options.target.maxSharedBytes(2)))
    return success();
  fill(options.target.maxSharedBytes());
  return success(total() <= options.target.maxSharedBytes());
}
