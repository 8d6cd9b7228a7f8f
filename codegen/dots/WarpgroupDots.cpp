// `tile.warpgroup_dot` and `tile.dot_wait`, as `wgmma` instructions.

#include "analysis/Resources.h"
#include "codegen/dots/Operands.h"
#include "codegen/hopper/Turns.h"
#include "ir/DotLayouts.h"
#include "ir/SharedLayout.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

constexpr unsigned kGroupRows = 64;

/// ptxas refuses an instruction that needs more registers than a thread starts with, however many
/// `setmaxnreg` brings later. The widest takes 128 and a few more.
unsigned mostColumnsOf(WarpgroupDotOp dot) {
  return Budget::of(dot).launchRegisters >= 160 ? 256 : 128;
}

/// An operand that the instruction reads from shared memory, through a descriptor.
class SharedOperand {
public:
  /// `kOrder`, unless it is null, is the order in which the buffer holds K. `groups` sends the
  /// warpgroup's number to where its part of the other axis starts.
  SharedOperand(Emitter &e, Value buffer, unsigned kAxis, const LinearMap *kOrder,
                const LinearMap &groups)
      : e(e), shared(cast<BufferType>(buffer.getType())), kAxis(kAxis) {
    IndexSpace space = shared.space();
    if (kOrder) {
      LinearMap toStored;
      for (unsigned bit = 0; bit < space.bits(); ++bit) {
        uint32_t k = space.coordinate(1u << bit, kAxis);
        toStored.append(k ? (*kOrder)(k) << space.shift(kAxis) : 1u << bit);
      }
      shared = shared.seenFrom(space, toStored);
    }
    panels = matchPanels(shared);

    // Everything is in units of 16 bytes.
    LinearMap groupOffsets;
    for (uint32_t outer : groups.bases())
      groupOffsets.append(chunkAt(outer, 0));
    start = e.CreateLShr(e.CreatePtrToInt(e.scalar(buffer), e.getInt32Ty()), 4);
    start = e.CreateAnd(start, (1 << 14) - 1);
    if (groupOffsets.support())
      start = e.CreateAdd(start, e.atEntry([&] {
        return e.apply(groupOffsets, e.CreateLShr(e.uniformWarpId(), 2));
      }));
  }

  bool isValid() const { return panels && panels->swizzleBytes > kVectorBytes; }
  bool isTransposed() const { return panels->axis != kAxis; }

  llvm::Value *descriptor(uint32_t outer, uint32_t k) const {
    // From one panel to the next along M or N, where that axis is the contiguous one; from one
    // group of eight rows to the next; and the swizzle, of which 128 bytes is 1 and 32 bytes is 3.
    unsigned row = panels->swizzleBytes, perRow = row / shared.elementBytes();
    bool severalPanels = isTransposed() && perRow < shared.space().shape()[panels->axis];
    uint32_t panelStride = severalPanels ? chunkAt(perRow, 0) : 1;
    uint64_t groupStride = 8 * row / kVectorBytes, swizzle = 8 - llvm::Log2_32(row);
    llvm::Value *low = e.CreateAdd(start, e.getInt32(chunkAt(outer, k) | panelStride << 16));
    return e.ptx("mov.b64 $0, {$1, $2};", e.getInt64Ty(),
                 {low, e.getInt32(groupStride | swizzle << 30)}, Effects::None)[0];
  }

private:
  /// The row is a multiple of eight here, where the swizzle changes nothing.
  uint32_t chunkAt(uint32_t outer, uint32_t k) const {
    const IndexSpace &space = shared.space();
    uint32_t index = outer << space.shift(1 - kAxis) | k << space.shift(kAxis);
    return shared.offsets()(index) * shared.elementBytes() / kVectorBytes;
  }

  Emitter &e;
  SharedLayout shared;
  unsigned kAxis;
  std::optional<Panels> panels;
  llvm::Value *start;
};

/// Passes registers through an ordered instruction, so that LLVM moves no use of them across it.
Elements tie(Emitter &e, const llvm::Twine &text, ArrayRef<llvm::Value *> registers) {
  auto types = llvm::map_to_vector(registers, [](llvm::Value *value) { return value->getType(); });
  return e.ptx(text, types, {}, Effects::Ordered, registers);
}

/// Whether a product is in a loop whose trips may all give it the same lhs.
bool repeatsItsLhs(WarpgroupDotOp dot) {
  auto loop = dot->getParentOfType<LoopLikeOpInterface>();
  if (!loop)
    return false;
  // Each source, and whether it only says where a tile is loaded from.
  SetVector<std::pair<Value, unsigned>> sources;
  sources.insert({dot.getLhs(), false});
  for (unsigned next = 0; next < sources.size(); ++next) {
    auto [source, locates] = sources[next];
    if (loop.isDefinedOutsideOfLoop(source))
      continue;
    // A scalar that changes may still leave most of the tile as it was.
    Operation *op = source.getDefiningOp();
    if (op ? isa<FetchOp, DotWaitOp>(op) : isTile(source) || locates)
      return false;
    if (!op)
      continue;
    if (auto load = dyn_cast<LoadOp>(op); load && isTile(load))
      sources.insert({load.getPtr(), true});
    else if (isa<scf::IfOp, scf::ForOp>(op))
      sources.insert({op->getRegion(0).front().getTerminator()->getOperand(
                          cast<OpResult>(source).getResultNumber()),
                      locates});
    else
      for (Value operand : op->getOperands())
        sources.insert({operand, locates});
  }
  return true;
}

void emitWarpgroupDot(Emitter &e, WarpgroupDotOp dot) {
  const Layout &layout = e.layout(dot);
  const IndexSpace &space = layout.space();
  auto elementOf = [](Value operand) {
    auto buffer = dyn_cast<BufferType>(operand.getType());
    return getElementTypeOrSelf(buffer ? buffer.getTile() : operand.getType());
  };
  auto groupsAlong = [&](unsigned axis) {
    LinearMap map;
    for (uint32_t bit : layout.warps().bases().drop_front(2))
      map.append(space.coordinate(bit, axis));
    return map;
  };
  unsigned bytes = elementBytes(dot.getRhs().getType()), stepK = 32 / bytes;
  unsigned steps = shapeOf(dot.getRhs())[0] / stepK;
  unsigned groupColumns = space.shape()[1] >> std::popcount(groupsAlong(1).support());
  LinearMap rowRegisters = registersAlong(layout, 0), columnRegisters = registersAlong(layout, 1);

  std::optional<RegisterOperand> heldLhs;
  std::optional<SharedOperand> sharedLhs;
  LinearMap kOrder;
  if (isTile(dot.getLhs())) {
    heldLhs.emplace(e, dot.getLhs(), 1);
    kOrder = hardwareKOrder(e.layout(dot.getLhs()), bytes);
  } else {
    sharedLhs.emplace(e, dot.getLhs(), 1, nullptr, groupsAlong(0));
  }
  SharedOperand rhs(e, dot.getRhs(), 0, heldLhs ? &kOrder : nullptr, groupsAlong(1));
  if (!rhs.isValid() || (sharedLhs && !sharedLhs->isValid())) {
    e.error(dot) << "wgmma needs its buffers in swizzled panels";
    return;
  }

  // Each block is 64 rows for the group. All its registers are ready before the fence.
  SmallVector<uint32_t> blocks;
  for (unsigned r = 0; r < 1u << rowRegisters.inputBits(); r += 2)
    if (space.contains(rowRegisters(r)))
      blocks.push_back(rowRegisters(r));
  Elements lhsWords;
  if (heldLhs) {
    LinearMap toLhs = space.mapTo(e.layout(dot.getLhs()).space());
    for (unsigned step = 0; step < steps; ++step)
      for (uint32_t block : blocks)
        for (unsigned word = 0; word < 4; ++word)
          lhsWords.push_back(heldLhs->word(toLhs(block | rowRegisters(word & 1)), step, word / 2));
    // ptxas (as of CUDA 13.0) takes the registers of an lhs for free once its product is over, even
    // if the next trip needs them. So each trip gets copies, which it cannot see to be copies.
    if (repeatsItsLhs(dot))
      for (llvm::Value *&word : lhsWords)
        word = e.ptx("shfl.sync.idx.b32 $0, $1, $2, 31, -1;", word->getType(), {word, e.laneId()},
                     Effects::Ordered)[0];
    lhsWords = tie(e, "", lhsWords);
    e.heldOperands[dot] = lhsWords;
  }
  bool fromZero =
      matchPattern(dot.getAcc(), m_Zero()) || matchPattern(dot.getAcc(), m_AnyZeroFloat());
  Elements sums(layout.numRegisters());
  if (!fromZero) {
    Elements held = e.flatten(dot.getAcc());
    if (!isa_and_nonnull<WarpgroupDotOp>(dot.getAcc().getDefiningOp()) &&
        !isa<BlockArgument>(dot.getAcc()))
      held = tie(e, "", held);
    for (auto [reg, sum] : llvm::zip(e.liveRegisters(dot), held))
      sums[reg] = sum;
  }
  if (dot.getBeginsTurn())
    awaitTurn(e);
  e.ptxIf(nullptr, "wgmma.fence.sync.aligned;");

  llvm::Type *sumType = e.elementType(dot);
  std::string types = llvm::formatv("{0}.{1}.{2}", sumType->isFloatTy() ? "f32" : "s32",
                                    tensorCoreType(elementOf(dot.getLhs()), dot.getUnsignedLhs()),
                                    tensorCoreType(elementOf(dot.getRhs()), dot.getUnsignedRhs()));
  // After the operands: the signs of floats, then whether each 16-bit buffer is read across K.
  std::string modifiers = sumType->isFloatTy() ? ", 1, 1" : "";
  if (bytes == 2 && sharedLhs)
    modifiers += sharedLhs->isTransposed() ? ", 1" : ", 0";
  if (bytes == 2)
    modifiers += rhs.isTransposed() ? ", 1" : ", 0";

  unsigned mostColumns = mostColumnsOf(dot);
  ArrayRef<llvm::Value *> nextWords = lhsWords;
  for (unsigned step = 0; step < steps; ++step)
    for (uint32_t block : blocks) {
      Elements lhs;
      if (heldLhs)
        lhs.assign(nextWords.begin(), nextWords.begin() + 4), nextWords = nextWords.drop_front(4);
      else
        lhs.push_back(sharedLhs->descriptor(space.coordinate(block, 0), step * stepK));

      for (unsigned first = 0; first < groupColumns; first += mostColumns) {
        unsigned columns = std::min(mostColumns, groupColumns - first), count = columns / 2;
        SmallVector<unsigned> regs;
        Elements initial, operands = lhs;
        for (unsigned i = 0; i < count; ++i) {
          uint32_t column = columnRegisters(first / 4 + i / 4 * 2 + i % 2);
          regs.push_back(layout.registerOf(block | rowRegisters(i / 2 % 2) | column));
          if (sums[regs.back()])
            initial.push_back(sums[regs.back()]);
        }
        operands.push_back(rhs.descriptor(first, step * stepK));
        std::string text =
            llvm::formatv("wgmma.mma_async.sync.aligned.m{0}n{1}k{2}.{3} {4}, {5}, ${6}, {7}{8};",
                          kGroupRows, columns, stepK, types, Emitter::operandList(0, count),
                          heldLhs ? Emitter::operandList(count, 4) : "$" + std::to_string(count),
                          count + lhs.size(), initial.empty() ? 0 : 1, modifiers);
        Elements results = e.ptx(text, SmallVector<llvm::Type *>(count, sumType), operands,
                                 Effects::Ordered, initial);
        for (auto [reg, sum] : llvm::zip(regs, results))
          sums[reg] = sum;
      }
    }
  e.ptxIf(nullptr, "wgmma.commit_group.sync.aligned;");
  if (dot.getEndsTurn())
    passTurn(e);
  for (unsigned reg : e.liveRegisters(dot))
    e.define(dot, reg, sums[reg]);
}

void emitDotWait(Emitter &e, DotWaitOp wait) {
  std::string text = llvm::formatv("wgmma.wait_group.sync.aligned {0};", wait.getPending());
  Elements sums = e.flatten(wait.getValues());
  e.defineFlattened(wait.getResults(), tie(e, text, ArrayRef(sums)));
  // A product reads its lhs until now, so LLVM must not give those registers to the next trip's.
  Elements held;
  for (Value sum : wait.getValues())
    for (WarpgroupDotOp dot; (dot = sum.getDefiningOp<WarpgroupDotOp>()); sum = dot.getAcc())
      llvm::append_range(held, e.heldOperands.lookup(dot));
  if (!held.empty())
    e.ptxIf(nullptr, "", held);
}

} // namespace

void despina::addWarpgroupDotRules(Rules &rules) {
  rules.add<WarpgroupDotOp>(emitWarpgroupDot);
  rules.add<DotWaitOp>(emitDotWait);
}
