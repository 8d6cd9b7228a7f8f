// `tile.dot`, as `mma.sync` instructions or as multiply-adds.

#include "analysis/Products.h"
#include "codegen/dots/Operands.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// The three tiles of a dot, and how the accumulator's flat indices find their operands.
struct Product {
  Product(Emitter &e, DotOp dot)
      : result(e.layout(dot)), columns(result.space().rank() - 1), rows(columns - 1),
        toLhs(result.space().mapTo(e.layout(dot.getLhs()).space())),
        toRhs(result.space().mapTo(e.layout(dot.getRhs()).space())) {}

  uint32_t lhsRow(uint32_t index) const { return toLhs(index & ~result.space().mask(columns)); }
  uint32_t rhsColumn(uint32_t index) const { return toRhs(index & ~result.space().mask(rows)); }

  const Layout &result;
  unsigned columns, rows;
  LinearMap toLhs, toRhs;
};

/// Whether an assembler could work a value out from constants.
bool isFoldable(llvm::Value *value, unsigned depth = 8) {
  auto *step = dyn_cast<llvm::Instruction>(value);
  if (!step)
    return isa<llvm::Constant>(value);
  auto *call = dyn_cast<llvm::CallInst>(step);
  auto inputs = call ? call->args() : step->operands();
  return depth && !inputs.empty() &&
         llvm::all_of(inputs, [&](llvm::Value *input) { return isFoldable(input, depth - 1); });
}

/// For a GPU with no fp8 `mma`, ptxas 13.0 widens each word of the operands in two halves, and
/// takes garbage for the upper half of a constant. A zero that it cannot see through prevents that.
void hideConstants(Emitter &e, MutableArrayRef<llvm::Value *> words) {
  for (llvm::Value *&word : words)
    if (isFoldable(word)) {
      llvm::Value *place = e.ptx("mov.u32 $0, %smid;", e.getInt32Ty(), {}, Effects::None)[0];
      word = e.CreateOr(e.CreateLShr(place, 24), word);
    }
}

void emitTensorCoreDot(Emitter &e, DotOp dot) {
  Product product(e, dot);
  const Layout &layout = product.result;
  RegisterOperand lhs(e, dot.getLhs(), product.columns), rhs(e, dot.getRhs(), product.rows);

  llvm::Type *sumType = e.elementType(dot);
  std::string text =
      llvm::formatv("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1} {4}, {5}, {6}, {7};",
                    32 / elementBytes(dot.getLhs().getType()), sumType->isFloatTy() ? "f32" : "s32",
                    tensorCoreType(getElementTypeOrSelf(dot.getLhs()), dot.getUnsignedLhs()),
                    tensorCoreType(getElementTypeOrSelf(dot.getRhs()), dot.getUnsignedRhs()),
                    Emitter::operandList(0, 4), Emitter::operandList(4, 4),
                    Emitter::operandList(8, 2), Emitter::operandList(10, 4));

  // One instruction covers a thread's first register bit along each of M and N. A small tile may
  // lack either, and the instruction then repeats itself there.
  auto firstBit = [&](unsigned axis) {
    LinearMap own = registersAlong(layout, axis);
    return own.inputBits() ? own[0] : 0;
  };
  uint32_t lower = firstBit(product.rows), next = firstBit(product.columns);
  std::array<uint32_t, 4> corners = {0, next, lower, lower | next};

  Elements sums(layout.numRegisters());
  for (unsigned step = 0; step < lhs.numSteps(); ++step)
    for (unsigned reg : e.liveRegisters(dot)) {
      uint32_t index = layout.registers()(reg);
      if (lhs.isDead(step) || (index & (lower | next)))
        continue;
      uint32_t top = product.lhsRow(index), bottom = product.lhsRow(index | lower);
      uint32_t column = product.rhsColumn(index);
      Elements operands = {lhs.word(top, step, 0),    lhs.word(bottom, step, 0),
                           lhs.word(top, step, 1),    lhs.word(bottom, step, 1),
                           rhs.word(column, step, 0), rhs.word(column, step, 1)};
      if (sumType->isFloatTy() && elementBytes(dot.getLhs().getType()) == 1)
        hideConstants(e, operands);
      for (uint32_t corner : corners) {
        unsigned own = layout.registerOf(index | corner);
        operands.push_back(sums[own] ? sums[own] : e.element(dot.getAcc(), own));
      }
      Elements results =
          e.ptx(text, {sumType, sumType, sumType, sumType}, operands, Effects::WarpWide);
      for (auto [corner, sum] : llvm::zip(corners, results))
        sums[layout.registerOf(index | corner)] = sum;
    }
  for (unsigned reg : e.liveRegisters(dot))
    e.define(dot, reg, sums[reg]);
}

void emitMultiplyAddDot(Emitter &e, DotOp dot) {
  Product product(e, dot);
  const Layout &lhs = e.layout(dot.getLhs()), &rhs = e.layout(dot.getRhs());
  llvm::Type *sumType = e.elementType(dot);
  auto factor = [&](Value tile, unsigned reg, bool isUnsigned) {
    llvm::Value *value = e.element(tile, reg);
    return sumType->isIntegerTy() ? e.CreateIntCast(value, sumType, !isUnsigned)
                                  : e.CreateFPCast(value, sumType);
  };

  Elements sums = e.elements(dot.getAcc());
  for (uint32_t k = 0; k < lhs.space().shape().back(); ++k)
    for (unsigned reg : e.liveRegisters(dot)) {
      uint32_t index = product.result.registers()(reg);
      uint32_t rhsIndex = product.rhsColumn(index) | k << rhs.space().shift(product.rows);
      llvm::Value *a =
          factor(dot.getLhs(), lhs.registerOf(product.lhsRow(index) | k), dot.getUnsignedLhs());
      llvm::Value *b = factor(dot.getRhs(), rhs.registerOf(rhsIndex), dot.getUnsignedRhs());
      sums[reg] = sumType->isIntegerTy()
                      ? e.CreateAdd(sums[reg], e.CreateMul(a, b))
                      : e.CreateIntrinsic(llvm::Intrinsic::fma, sumType, {a, b, sums[reg]});
    }
  e.defineAll(dot, sums);
}

} // namespace

void despina::addDotRules(Rules &rules) {
  rules.add<DotOp>([](Emitter &e, DotOp dot) {
    usesTensorCores(dot) ? emitTensorCoreDot(e, dot) : emitMultiplyAddDot(e, dot);
  });
}
