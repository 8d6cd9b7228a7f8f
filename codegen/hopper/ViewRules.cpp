// Views as tensor maps, and the copies to and from them.

#include "analysis/HostExprs.h"
#include "analysis/shared/SharedUses.h"
#include "codegen/SharedAccess.h"
#include "codegen/hopper/BulkRings.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// A buffer as the boxes that single copies move: one panel wide, and at most 256 rows.
struct Boxes {
  explicit Boxes(BufferType buffer) : shared(buffer), panels(*matchPanels(shared)) {
    ArrayRef<int64_t> shape = shapeOf(buffer);
    width = panels.swizzleBytes / shared.elementBytes();
    height = std::min<int64_t>(shape[1 - panels.axis], 256);
    for (unsigned column = 0; column < shape[panels.axis]; column += width)
      for (unsigned row = 0; row < shape[1 - panels.axis]; row += height)
        corners.emplace_back(column, row);
  }

  unsigned byteOffset(unsigned column, unsigned row) const {
    const IndexSpace &space = shared.space();
    return shared.offsets()(column << space.shift(panels.axis) |
                            row << space.shift(1 - panels.axis)) *
           shared.elementBytes();
  }

  SharedLayout shared;
  Panels panels;
  unsigned width, height;
  SmallVector<std::pair<unsigned, unsigned>> corners;
};

void emitView(Emitter &e, ViewOp view) {
  Boxes boxes(view.getType().getBuffer());
  unsigned bytes = boxes.shared.elementBytes();
  auto onHost = [&](Value value) {
    std::optional<HostExpr> expr = hostExprOf(value);
    if (!expr)
      e.error(view) << "the host cannot compute this view";
    return expr.value_or(HostExpr());
  };

  DerivedParam parameter = {DerivedParam::Kind::TensorMap};
  TensorMapRecipe &map = parameter.map;
  map = {bytes, boxes.panels.swizzleBytes,  onHost(view.getBase()), {},
         {},    {boxes.width, boxes.height}};
  map.box.resize(view.getExtents().size(), 1);
  for (Value extent : view.getExtents())
    map.extents.push_back(onHost(extent));
  for (Value stride : view.getStrides()) {
    std::vector<HostExpr::Step> &steps = map.strideBytes.emplace_back(onHost(stride)).steps;
    steps.insert(steps.end(), {{HostExpr::Op::Constant, bytes}, {HostExpr::Op::Mul}});
  }
  e.define(view, e.derived(parameter));
  e.ptxIf(e.CreateICmpEQ(e.threadId(), e.getInt32(e.tileThreads())), "prefetch.tensormap [$0];",
          e.scalar(view));
}

/// The tensor map, then the coordinates of a box.
Elements placeOf(Emitter &e, Value view, ValueRange origin, llvm::Value *column, llvm::Value *row) {
  Elements operands = e.flatten(origin);
  operands[0] = e.CreateAdd(operands[0], column);
  operands[1] = e.CreateAdd(operands[1], row);
  operands.insert(operands.begin(), e.scalar(view));
  return operands;
}

void emitCopyView(Emitter &e, CopyViewOp copy) {
  Boxes boxes(copy.getBuffer().getType());
  unsigned rank = copy.getOrigin().size();
  bool multicast = copy.getMulticast();
  std::string text = llvm::formatv(
      "cp.async.bulk.tensor.{0}d.shared::cluster.global.tile.mbarrier::complete_tx::bytes{1} "
      "[${2}], [$0, {3}], [${4}]{5};",
      rank, multicast ? ".multicast::cluster" : "", rank + 1, Emitter::operandList(1, rank),
      rank + 2, multicast ? ", $" + std::to_string(rank + 3) : "");

  llvm::Value *barrier = fullBarrierToFill(e, copy.getRing());
  for (auto [number, corner] : llvm::enumerate(boxes.corners)) {
    auto [column, row] = corner;
    Elements operands =
        placeOf(e, copy.getView(), copy.getOrigin(), e.getInt32(column), e.getInt32(row));
    operands.append({e.offset(e.scalar(copy.getBuffer()), boxes.byteOffset(column, row)), barrier});
    llvm::Value *isOurs = nullptr;
    if (multicast) {
      operands.push_back(e.getInt16(0b11));
      llvm::Value *block =
          e.CreateIntrinsic(llvm::Intrinsic::nvvm_read_ptx_sreg_cluster_ctarank, {});
      isOurs = e.CreateICmpEQ(block, e.getInt32(number % 2));
    }
    e.ptxIf(isOurs, text, operands);
  }
}

/// How many copies a warp is sure to have started since it last used a store's ring.
unsigned copiesSinceLastUse(StoreViewOp store) {
  if (!store.getStaging().hasOneUse())
    return 0;
  return llvm::count_if(store->getBlock()->getOps<StoreViewOp>(),
                        [&](StoreViewOp other) { return other != store; });
}

/// Each warp writes a window to its own rows of the staging ring, and its first lane sends it off.
void emitStoreView(Emitter &e, StoreViewOp store) {
  const Layout &layout = e.layout(store.getValue());
  const IndexSpace &space = layout.space();
  RingType ring = store.getStaging().getType();
  RingGeometry geometry(ring);
  SharedLayout staging(ring.getBuffers().front());
  IndexSpace window(shapeOf(store.getView().getType().getBuffer()));

  LinearMap inWindow = window.mapTo(space), toStaging, warpBytes, warpColumn, warpRow;
  for (unsigned bit = 0; bit < space.bits(); ++bit)
    toStaging.append(inWindow.preimage(1u << bit).value_or(
        layout.warps().preimage(1u << bit).value_or(0) << window.bits()));
  for (uint32_t bit : layout.warps().bases()) {
    warpBytes.append(toStaging(bit) * staging.elementBytes());
    warpColumn.append(space.coordinate(bit, 1));
    warpRow.append(space.coordinate(bit, 0));
  }
  if (store.getOverwrites()) {
    e.ptxIf(nullptr, "cp.async.bulk.wait_group 0;");
    e.barrier();
  }
  llvm::Value *warp = e.uniformWarpId();
  llvm::Value *leads = e.threadBitsAreZero(kWarpSize - 1);

  unsigned rank = store.getOrigin().size(), sent = 0;
  std::string text = llvm::formatv(
      "cp.async.bulk.tensor.{0}d.global.shared::cta.tile.bulk_group [$0, {1}], [${2}];", rank,
      Emitter::operandList(1, rank), rank + 1);
  LinearMap pieces = LinearMap::onto(layout.registers().support() & ~inWindow.support());
  for (unsigned piece = 0; piece < 1u << pieces.inputBits(); ++piece) {
    uint32_t corner = pieces(piece);
    if (!space.contains(corner))
      continue;
    // The slot's last copy must have left it. Earlier stores may have ended on any slot.
    if (sent == 0 || sent >= ring.getStages()) {
      e.ptxIf(nullptr, "cp.async.bulk.wait_group.read " +
                           Twine(sent ? ring.getStages() - 1 : copiesSinceLastUse(store)) + ";");
      e.ptxIf(nullptr, "bar.warp.sync -1;");
    }
    llvm::Value *slot =
        e.offset(e.scalar(store.getStaging()), sent++ % ring.getStages() * geometry.slotBytes);
    writeShared(e, slot, staging.seenFrom(space, toStaging), layout,
                [&](unsigned reg) { return e.element(store.getValue(), reg); },
                {pieces.support(), corner});
    e.ptxIf(nullptr, "fence.proxy.async.shared::cta;");
    e.ptxIf(nullptr, "bar.warp.sync -1;");

    auto from = [&](const LinearMap &ofWarp, unsigned axis) {
      return e.CreateAdd(e.apply(ofWarp, warp), e.getInt32(space.coordinate(corner, axis)));
    };
    Elements operands =
        placeOf(e, store.getView(), store.getOrigin(), from(warpColumn, 1), from(warpRow, 0));
    operands.push_back(e.offset(slot, e.apply(warpBytes, warp)));
    e.ptxIf(leads, text, operands);
    e.ptxIf(nullptr, "cp.async.bulk.commit_group;");
  }
}

} // namespace

void despina::addViewRules(Rules &rules) {
  rules.add<ViewOp>(emitView);
  rules.add<CopyViewOp>([](Emitter &e, CopyViewOp copy) {
    asOneThread(e, producerOf(copy), [&] { emitCopyView(e, copy); });
  });
  rules.add<StoreViewOp>(emitStoreView);
}
