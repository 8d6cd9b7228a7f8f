// Loops and branches. A tile that they carry is one phi for each live register.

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

static void emitFor(Emitter &e, scf::ForOp op) {
  llvm::Value *start = e.scalar(op.getLowerBound()), *stop = e.scalar(op.getUpperBound());
  llvm::Value *step = e.scalar(op.getStep());
  Elements initial = e.flatten(op.getInitArgs());

  bool isUnsigned = op.getUnsignedCmp();
  auto less = isUnsigned ? llvm::CmpInst::ICMP_ULT : llvm::CmpInst::ICMP_SLT;
  // `i + step < stop` may wrap near the end of its type. Of the two exact tests, ptxas can count
  // the trips of `i + step != end`, and then unrolls a small body so that several loads are in
  // flight. That `end` takes a division, though, and the passes have scheduled any loop with
  // products.
  bool isCounted = isa<llvm::ConstantInt>(step) &&
                   step != e.getIntN(step->getType()->getIntegerBitWidth(), 0) &&
                   llvm::none_of(*op.getBody(), llvm::IsaPred<tile::DotOp, tile::WarpgroupDotOp>);
  llvm::Value *limit;
  if (isCounted) {
    llvm::Value *span = e.CreateAdd(stop, e.CreateNot(start));
    limit = e.CreateAdd(e.CreateAdd(start, step), e.CreateMul(e.CreateUDiv(span, step), step));
  } else {
    unsigned bits = start->getType()->getIntegerBitWidth();
    llvm::Value *lowest =
        isUnsigned ? step : e.CreateAdd(step, e.getInt(APInt::getSignedMinValue(bits)));
    limit = e.CreateSub(
        e.CreateBinaryIntrinsic(isUnsigned ? Intrinsic::umax : Intrinsic::smax, stop, lowest),
        step);
  }
  llvm::Value *runs = e.CreateICmp(less, start, stop);

  // The counter is complete before the body is written, so its trailing zeros are known there.
  llvm::BasicBlock *before = e.GetInsertBlock(), *head = e.newBlock("for");
  llvm::BasicBlock *latch = e.newBlock("next"), *after = e.newBlock("endfor");
  e.CreateCondBr(runs, head, after);
  e.SetInsertPoint(head);
  Elements phis = emptyPhis(e, start), carried = emptyPhis(e, initial);
  e.SetInsertPoint(latch);
  llvm::Value *next = e.CreateAdd(phis[0], step);
  llvm::Value *continues =
      isCounted ? e.CreateICmpNE(next, limit) : e.CreateICmp(less, phis[0], limit);
  addInputs(phis, start, before);
  addInputs(phis, next, latch);
  llvm::Instruction *backEdge = e.CreateCondBr(continues, head, after);
  if (auto factor = op->getAttrOfType<IntegerAttr>(attr::kUnroll); factor && factor.getInt() == 1)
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
