// Which thread this is, which elements it holds, and how it meets the others.

#include "codegen/Emitter.h"

#include "llvm/IR/IntrinsicsNVPTX.h"

using namespace mlir;
using namespace despina;
namespace Intrinsic = llvm::Intrinsic;

/// Barrier 0 counts every thread of the block, so the consumers of a producer warp use another.
constexpr unsigned kConsumerBarrier = 1;
constexpr uint32_t kAllLanes = ~0u;

llvm::Value *Emitter::threadId() {
  if (!thread)
    thread = atEntry([&] { return CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_tid_x, {}); });
  return thread;
}

llvm::Value *Emitter::laneId() {
  if (!lane)
    lane = atEntry([&] { return CreateAnd(threadId(), kWarpSize - 1); });
  return lane;
}

llvm::Value *Emitter::warpId() {
  if (!warp)
    warp = atEntry([&] { return CreateLShr(threadId(), kLaneBits); });
  return warp;
}

/// The map's matrix is a sum of diagonals, and each diagonal is one mask and one shift.
static llvm::Value *applyByDiagonals(Emitter &e, const LinearMap &map, llvm::Value *input) {
  std::map<int, uint32_t> diagonals;
  for (auto [bit, image] : llvm::enumerate(map.bases()))
    for (uint32_t rest = image; rest; rest &= rest - 1)
      diagonals[std::countr_zero(rest) - int(bit)] |= 1u << bit;

  llvm::Value *output = nullptr;
  uint32_t used = 0;
  for (auto [distance, inputs] : diagonals) {
    uint32_t outputs = distance >= 0 ? inputs << distance : inputs >> -distance;
    llvm::Value *term = input;
    if (distance)
      term = distance > 0 ? e.CreateShl(term, distance) : e.CreateLShr(term, -distance);
    term = e.CreateAnd(term, outputs);
    if (output)
      term = outputs & used ? e.CreateXor(output, term) : e.CreateOr(output, term, "", true);
    output = term;
    used |= outputs;
  }
  return output ? output : e.getInt32(0);
}

llvm::Value *Emitter::uniformWarpId() {
  if (!uniformWarp)
    uniformWarp = atEntry([&] { return shuffleFrom(warpId(), getInt32(0)); });
  return uniformWarp;
}

llvm::Value *Emitter::apply(const LinearMap &map, llvm::Value *input) {
  if (input != thread && input != lane && input != warp)
    return applyByDiagonals(*this, map, input);
  llvm::Value *&known = applied[{input, llvm::to_vector(map.bases())}];
  if (!known)
    known = atEntry([&] { return applyByDiagonals(*this, map, input); });
  return known;
}

/// What the thread's number adds to a coordinate.
static LinearMap threadsAlong(const Layout &layout, unsigned axis) {
  LinearMap threads = layout.threads(), along;
  for (uint32_t image : threads.bases())
    along.append(layout.space().coordinate(image, axis));
  return along;
}

llvm::Value *Emitter::coordinate(const Layout &layout, unsigned reg, unsigned axis) {
  llvm::Value *base = ofThread(threadsAlong(layout, axis));
  uint32_t own = layout.space().coordinate(layout.registers()(reg), axis);
  return own ? CreateAdd(base, getInt32(own), "", /*HasNUW=*/true, /*HasNSW=*/true) : base;
}

llvm::Value *Emitter::isReal(const Layout &layout, unsigned reg, unsigned axis) {
  const IndexSpace &space = layout.space();
  if (!space.isRagged(axis))
    return getTrue();
  LinearMap along = threadsAlong(layout, axis);
  int64_t room = space.shape()[axis] - space.coordinate(layout.registers()(reg), axis);
  if (room <= 0 || along.support() < room)
    return getInt1(room > 0);
  // The threads' part is a multiple of its lowest bit, so neighbouring registers share one test.
  room = llvm::alignTo(room, along.support() & -along.support());
  llvm::Value *base = ofThread(along);
  llvm::Value *&known = comparisons[{base, room}];
  if (!known)
    known = atEntry([&] { return CreateICmpULT(base, getInt32(room)); });
  return known;
}

llvm::Value *Emitter::isReal(const Layout &layout, unsigned reg) {
  llvm::Value *real = getTrue();
  for (unsigned axis = 0; axis < layout.space().rank(); ++axis)
    real = both(real, isReal(layout, reg, axis));
  return real;
}

llvm::Value *Emitter::threadBitsAreZero(uint32_t bits) {
  if (!bits)
    return getTrue();
  llvm::Value *&known = comparisons[{nullptr, bits}];
  if (!known)
    known = atEntry([&] { return CreateIsNull(CreateAnd(threadId(), bits)); });
  return known;
}

llvm::Value *Emitter::isOwner(const Layout &layout) {
  LinearMap threads = layout.threads();
  uint32_t unnamed = (tileThreads() - 1) >> threads.inputBits() << threads.inputBits();
  // A producer of one warp holds whole tiles, whichever warp that is.
  Region *region = current->getParentRegion();
  while (region && !isa<tile::SpecializeOp>(region->getParentOp()))
    region = region->getParentRegion();
  bool isLone =
      region && region->getRegionNumber() && tile::SpecializeOp::threadsOf(*region) == kWarpSize;
  return threadBitsAreZero((threads.ignoredBits() | unnamed) & (isLone ? kWarpSize - 1 : ~0u));
}

llvm::Value *Emitter::isOwner(Value value) {
  return tile::isTile(value) ? isOwner(layout(value)) : threadBitsAreZero(tileThreads() - 1);
}

llvm::Value *Emitter::both(llvm::Value *a, llvm::Value *b) {
  if (!a || !b)
    return a ? a : b ? b : getTrue();
  if (auto *known = dyn_cast<llvm::ConstantInt>(a))
    return known->isOne() ? b : a;
  if (auto *known = dyn_cast<llvm::ConstantInt>(b))
    return known->isOne() ? a : b;
  return a == b ? a : CreateAnd(a, b);
}

void Emitter::barrier() {
  if (kernelOptions.numWarps == 1)
    CreateIntrinsic(Intrinsic::nvvm_bar_warp_sync, {getInt32(kAllLanes)});
  else if (current->getParentOfType<tile::SpecializeOp>())
    CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_count,
                    {getInt32(kConsumerBarrier), getInt32(tileThreads())});
  else
    CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_all, {getInt32(0)});
}

static llvm::Value *shuffle(Emitter &e, Intrinsic::ID mode, llvm::Value *value, llvm::Value *lane) {
  if (isa<llvm::Constant>(value))
    return value;
  Elements words = e.pack(value);
  for (llvm::Value *&word : words)
    word = e.CreateIntrinsic(mode, {e.getInt32(kAllLanes), word, lane, e.getInt32(kWarpSize - 1)});
  return e.unpack(words, value->getType(), 1)[0];
}

llvm::Value *Emitter::shuffleXor(llvm::Value *value, unsigned mask) {
  return shuffle(*this, Intrinsic::nvvm_shfl_sync_bfly_i32, value, getInt32(mask));
}

llvm::Value *Emitter::shuffleFrom(llvm::Value *value, llvm::Value *lane) {
  return shuffle(*this, Intrinsic::nvvm_shfl_sync_idx_i32, value, lane);
}
