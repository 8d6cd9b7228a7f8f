// Loops and branches. A tile that they carry is one phi for each live register.

#include "analysis/Products.h"
#include "codegen/Emitter.h"

using namespace mlir;
using namespace despina;
namespace Intrinsic = llvm::Intrinsic;

/// Rules ask LLVM for the known bits of what they have built so far. It knows nothing of a phi with
/// no inputs, but would take one that had only its first trip's input for that input.
static Elements emptyPhis(Emitter &e, ArrayRef<llvm::Value *> like) {
  Elements phis;
  for (llvm::Value *value : like)
    phis.push_back(e.CreatePHI(value->getType(), 2));
  return phis;
}

static void addInputs(ArrayRef<llvm::Value *> phis, ArrayRef<llvm::Value *> values,
                      llvm::BasicBlock *from) {
  for (auto [phi, value] : llvm::zip_equal(phis, values))
    cast<llvm::PHINode>(phi)->addIncoming(value, from);
}

static void forbidUnrolling(Emitter &e, llvm::Instruction *backEdge) {
  llvm::LLVMContext &context = e.getContext();
  llvm::MDNode *hint =
      llvm::MDNode::get(context, llvm::MDString::get(context, "llvm.loop.unroll.disable"));
  llvm::MDNode *loop = llvm::MDNode::getDistinct(context, {nullptr, hint});
  loop->replaceOperandWith(0, loop);
  backEdge->setMetadata(llvm::LLVMContext::MD_loop, loop);
}

/// `i + step < stop` may wrap near the end of its type, so a loop either counts its trips down or
/// goes on while `i < stop - step`. ptxas unrolls the first if it is small, and several loads are
/// then in flight. Counting takes a division, though, and the passes have scheduled any loop with
/// products. (`i + step != end` would save a counter, but ptxas unrolls it as if nothing wrapped.)
static bool countsTripsDown(scf::ForOp op, llvm::Value *step) {
  auto *constant = dyn_cast<llvm::ConstantInt>(step);
  return constant && !constant->isZero() && !multiplies(op);
}

static llvm::Value *subtractSaturating(Emitter &e, llvm::Value *stop, llvm::Value *step,
                                       bool isUnsigned) {
  unsigned bits = step->getType()->getIntegerBitWidth();
  llvm::Value *lowest =
      isUnsigned ? step : e.CreateAdd(step, e.getInt(APInt::getSignedMinValue(bits)));
  return e.CreateSub(
      e.CreateBinaryIntrinsic(isUnsigned ? Intrinsic::umax : Intrinsic::smax, stop, lowest), step);
}

static void emitFor(Emitter &e, scf::ForOp op) {
  llvm::Value *start = e.scalar(op.getLowerBound()), *stop = e.scalar(op.getUpperBound());
  llvm::Value *step = e.scalar(op.getStep());
  Elements initial = e.flatten(op.getInitArgs());

  bool isUnsigned = op.getUnsignedCmp();
  auto less = isUnsigned ? llvm::CmpInst::ICMP_ULT : llvm::CmpInst::ICMP_SLT;
  bool isCounted = countsTripsDown(op, step);
  llvm::Value *one = llvm::ConstantInt::get(start->getType(), 1), *trips = nullptr, *last = nullptr;
  if (isCounted)
    trips = e.CreateAdd(e.CreateUDiv(e.CreateAdd(stop, e.CreateNot(start)), step), one);
  else
    last = subtractSaturating(e, stop, step, isUnsigned);
  llvm::Value *runs = e.CreateICmp(less, start, stop);

  // The counter is complete before the body is written, so its trailing zeros are known there.
  llvm::BasicBlock *before = e.GetInsertBlock(), *head = e.newBlock("for");
  llvm::BasicBlock *latch = e.newBlock("next"), *after = e.newBlock("endfor");
  e.CreateCondBr(runs, head, after);
  e.SetInsertPoint(head);
  Elements phis = emptyPhis(e, start), carried = emptyPhis(e, initial);
  Elements left = isCounted ? emptyPhis(e, trips) : Elements();
  e.SetInsertPoint(latch);
  llvm::Value *continues;
  if (isCounted) {
    llvm::Value *fewer = e.CreateSub(left[0], one);
    addInputs(left, trips, before);
    addInputs(left, fewer, latch);
    continues = e.CreateIsNotNull(fewer);
  } else {
    continues = e.CreateICmp(less, phis[0], last);
  }
  addInputs(phis, start, before);
  addInputs(phis, e.CreateAdd(phis[0], step), latch);
  llvm::Instruction *backEdge = e.CreateCondBr(continues, head, after);
  if (attr::kUnroll.of(op) == 1)
    forbidUnrolling(e, backEdge);

  e.SetInsertPoint(head);
  llvm::append_range(phis, carried);
  Elements yielded = e.emitBlock(*op.getBody(), phis);
  latch->moveAfter(e.GetInsertBlock());
  after->moveAfter(latch);
  e.CreateBr(latch);

  e.SetInsertPoint(after);
  Elements results = emptyPhis(e, initial);
  for (const Elements *joined : {&carried, &results}) {
    addInputs(*joined, initial, before);
    addInputs(*joined, yielded, latch);
  }
  e.defineFlattened(op.getResults(), results);
}

static void emitWhile(Emitter &e, scf::WhileOp op) {
  Elements initial = e.flatten(op.getInits());
  llvm::BasicBlock *before = e.GetInsertBlock(), *head = e.newBlock("while");
  e.CreateBr(head);
  e.SetInsertPoint(head);
  Elements phis = emptyPhis(e, initial);
  Elements tested = e.emitBlock(*op.getBeforeBody(), phis);
  ArrayRef<llvm::Value *> passed = ArrayRef(tested).drop_front();

  llvm::BasicBlock *test = e.GetInsertBlock(), *body = e.newBlock("do");
  e.SetInsertPoint(body);
  Elements yielded = e.emitBlock(*op.getAfterBody(), passed);
  addInputs(phis, initial, before);
  addInputs(phis, yielded, e.GetInsertBlock());
  e.CreateBr(head);

  llvm::BasicBlock *after = e.newBlock("endwhile");
  e.SetInsertPoint(test);
  e.CreateCondBr(tested[0], body, after);
  e.SetInsertPoint(after);
  e.defineFlattened(op.getResults(), passed);
}

static void emitIf(Emitter &e, scf::IfOp op) {
  Elements results = e.emitIfElse(
      e.scalar(op.getCondition()), [&] { return e.emitBlock(*op.thenBlock()); },
      [&] { return op.elseBlock() ? e.emitBlock(*op.elseBlock()) : Elements(); });
  e.defineFlattened(op.getResults(), results);
}

void despina::addControlFlowRules(Rules &rules) {
  rules.add<scf::ForOp>(emitFor);
  rules.add<scf::WhileOp>(emitWhile);
  rules.add<scf::IfOp>(emitIf);
}
