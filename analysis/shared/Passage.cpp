#include "analysis/shared/Passage.h"

#include "analysis/shared/Moves.h"
#include "analysis/shared/SharedUses.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// An op whose result could be read straight from a buffer that holds a loaded tile.
struct Reader {
  Operation *op;
  /// From the indices of its result to those of the loaded tile.
  LinearMap toLoaded;
};

/// The conversions of a tile and the fetches of its staged copies, through any permutations.
void findReaders(Value tile, const LinearMap &toLoaded, SmallVectorImpl<Reader> &readers) {
  for (Operation *user : tile.getUsers()) {
    if (user->getBlock() != tile.getParentBlock() && !isa<FetchOp>(user))
      continue;
    if (isa<FetchOp>(user)) {
      readers.push_back({user, toLoaded});
    } else if (isa<StageOp>(user) && !feedsWarpgroupDot(user->getResult(0))) {
      findReaders(user->getResult(0), toLoaded, readers);
    } else if (isa<ConvertOp, PermuteOp>(user)) {
      LinearMap map = IndexMap(user).affine()->map.then(toLoaded);
      if (MovePlan::of(user).isFree())
        findReaders(user->getResult(0), map, readers);
      else
        readers.push_back({user, map});
    }
  }
}

SmallVector<Reader> readersOf(LoadOp load) {
  SmallVector<Reader> readers;
  findReaders(load, LinearMap::onto(IndexSpace(shapeOf(load)).allBits()), readers);
  return readers;
}

} // namespace

bool despina::fillsWithZero(LoadOp load) {
  Value other = load.getOther();
  if (auto splat = other ? other.getDefiningOp<SplatOp>() : nullptr)
    other = splat.getSource();
  return !other || !load.getMask() || matchPattern(other, m_Zero()) ||
         matchPattern(other, m_PosZeroFloat());
}

unsigned despina::widestCopyOf(LoadOp load) {
  unsigned run = std::min({load.getRun(), load.getMask() ? load.getMaskRun() : load.getRun(),
                           kVectorBytes / elementBytes(load.getType())});
  return std::gcd(run, unsigned(shapeOf(load)[load.getAxis()]));
}

StageOp despina::warpgroupStageOf(LoadOp load) {
  for (Operation *user : load->getUsers())
    if (auto stage = dyn_cast<StageOp>(user); stage && feedsWarpgroupDot(stage))
      return stage;
  return nullptr;
}

SmallVector<Layout> despina::readingLayoutsOf(LoadOp load) {
  if (!fillsWithZero(load))
    return {};
  return llvm::map_to_vector(readersOf(load), [&](const Reader &reader) {
    return layoutOf(reader.op->getResult(0)).renumber(layoutOf(load).space(), reader.toLoaded);
  });
}

SmallVector<Operation *> despina::replacedBy(const RingPassage &passage) {
  LoadOp load = passage.load;
  SmallVector<Operation *> ops;
  for (const Reader &reader : readersOf(load))
    ops.push_back(isa<FetchOp>(reader.op) ? reader.op->getOperand(0).getDefiningOp() : reader.op);
  for (Operation *user : load->getUsers())
    if (user->getResultTypes() == TypeRange(passage.shared.bufferOf(getElementTypeOrSelf(load))))
      ops.push_back(user);
  return ops;
}

void despina::readFrom(Value buffer, const RingPassage &passage) {
  LoadOp load = passage.load;
  auto fetch = [&](Operation *at, Value source) {
    OpBuilder builder(at);
    auto op = FetchOp::create(builder, at->getLoc(), at->getResultTypes()[0], source);
    if (attr::kFused.isOn(at) || llvm::all_of(at->getUsers(), llvm::IsaPred<DotOp>))
      attr::kFused.set(op);
    return op;
  };

  if (!fillsWithZero(load)) {
    FetchOp copied = fetch(load, buffer);
    attr::kFused.set(copied, false);
    OpBuilder builder(load);
    return load.replaceAllUsesWith(
        arith::SelectOp::create(builder, load.getLoc(), load.getMask(), copied, load.getOther())
            .getResult());
  }

  if (passage.isStaged) {
    for (const auto &[op, toLoaded] : readersOf(load)) {
      Type type = passage.shared.seenFrom(IndexSpace(shapeOf(op->getResult(0))), toLoaded)
                      .bufferOf(getElementTypeOrSelf(load));
      OpBuilder builder(op);
      Value source = buffer;
      if (type != buffer.getType())
        source = TransposeBufferOp::create(builder, op->getLoc(), type, buffer);
      op->replaceAllUsesWith(fetch(op, source));
      op->erase();
    }
    for (Operation *user : load->getUsers())
      if (isa<StageOp>(user) && user->getResultTypes()[0] == buffer.getType())
        user->getResult(0).replaceAllUsesWith(buffer);
  }
  FetchOp own = fetch(load, buffer);
  attr::kFused.set(own, false);
  if (passage.turning)
    own.getResult().setType(passage.turning->tileOf(getElementTypeOrSelf(load)));
  load->replaceAllUsesWith(own);
}

void despina::eraseUnusedMoves(Block *block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
    if (isa<StageOp, FetchOp, ConvertOp, PermuteOp>(op) && op.use_empty())
      op.erase();
}
