#include "passes/producer/PostedAtomic.h"

#include "analysis/Recompute.h"
#include "ir/Remarks.h"
#include "ir/SharedLayout.h"
#include "passes/producer/ProducerSlice.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// One warp has registers for so many, and a larger tile repays its own fence.
constexpr int64_t kMostElements = 256;

static bool canBePosted(AtomicOp atomic) {
  ProducerSlice slice;
  return atomic.use_empty() && atomic.getSemantic() == Semantic::Release &&
         elementBytes(atomic.getType()) > 1 && llvm::product_of(shapeOf(atomic)) <= kMostElements &&
         succeeded(slice.addControlOf(atomic)) &&
         succeeded(slice.addScalarsBehind({atomic.getPtr(), atomic.getMask()}));
}

std::vector<PostedAtomic> PostedAtomic::allOf(func::FuncOp kernel, Aliasing &aliasing) {
  std::vector<PostedAtomic> all;
  kernel.walk([&](AtomicOp atomic) { all.push_back({atomic}); });
  // The program's later accesses overtake a posted atomic, so they must not be able to tell.
  auto objects = [&](Operation *op) -> bool {
    if (auto atomic = dyn_cast<AtomicOp>(op))
      return !canBePosted(atomic);
    std::optional<Access> access = Access::of(op);
    return access &&
           (isa<CompareExchangeOp, InlineAsmOp>(op) || llvm::any_of(all, [&](PostedAtomic &each) {
              return aliasing.mayAlias(access->pointers, each.atomic.getPtr());
            }));
  };
  if (all.empty() || anyOp(kernel, objects))
    return {};
  return all;
}

static SmallVector<int64_t> postedShapeOf(AtomicOp atomic) {
  return isTile(atomic) ? SmallVector<int64_t>(shapeOf(atomic)) : SmallVector<int64_t>{1};
}

BufferType PostedAtomic::buffer() const {
  Type element = getElementTypeOrSelf(AtomicOp(atomic).getType());
  return SharedLayout::rowMajor(postedShapeOf(atomic), elementBytes(element)).bufferOf(element);
}

void PostedAtomic::apply(Value mailbox) {
  ImplicitLocOpBuilder b(atomic.getLoc(), atomic);
  Layout layout = Layout::coalesced(postedShapeOf(atomic), atomic.getAxis(), 1, 1)
                      .repeatedIn(KernelOptions::of(atomic).numWarps);
  auto laidOut = [&](Value value) -> Value {
    if (!value || isTile(value))
      return recomputeApart(layout, value);
    return SplatOp::create(b, layout.tileOf(value.getType()), value);
  };
  PostOp::create(b, isTile(atomic) ? atomic.getValue() : laidOut(atomic.getValue()), mailbox);
  atomic.getPtrMutable().assign(laidOut(atomic.getPtr()));
  if (atomic.getMask())
    atomic.getMaskMutable().assign(laidOut(atomic.getMask()));
  RankedTensorType type = layout.tileOf(getElementTypeOrSelf(atomic.getType()));
  atomic.getValueMutable().assign(CollectOp::create(b, type, mailbox));
  atomic.getResult().setType(type);
  despina::remark(atomic) << "posted to a spare warp, which waits for earlier writes";
}
