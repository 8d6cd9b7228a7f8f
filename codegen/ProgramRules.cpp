// Ops about the launch: the grid, scratch memory, and what the kernel requires of its arguments.

#include "analysis/HostExprs.h"
#include "codegen/Grid.h"

#include "llvm/IR/IntrinsicsNVPTX.h"

using namespace mlir;
using namespace despina;
namespace Intrinsic = llvm::Intrinsic;

static llvm::Value *blockId(Emitter &e, unsigned axis) {
  static constexpr Intrinsic::ID kIds[] = {Intrinsic::nvvm_read_ptx_sreg_ctaid_x,
                                           Intrinsic::nvvm_read_ptx_sreg_ctaid_y,
                                           Intrinsic::nvvm_read_ptx_sreg_ctaid_z};
  return e.CreateIntrinsic(kIds[axis], {});
}

static llvm::Value *numBlocks(Emitter &e, unsigned axis) {
  static constexpr Intrinsic::ID kCounts[] = {Intrinsic::nvvm_read_ptx_sreg_nctaid_x,
                                              Intrinsic::nvvm_read_ptx_sreg_nctaid_y,
                                              Intrinsic::nvvm_read_ptx_sreg_nctaid_z};
  return e.CreateIntrinsic(kCounts[axis], {});
}

static llvm::Value *numPrograms(Emitter &e, unsigned axis) {
  if (e.info().gridMode == GridMode::Direct)
    return numBlocks(e, axis);
  HostExpr extent{{{HostExpr::Op::GridSize, axis}}};
  return e.CreateTrunc(e.derived({DerivedParam::Kind::Integer, extent}), e.getInt32Ty());
}

llvm::Value *despina::programId(Emitter &e, unsigned axis) {
  if (e.info().gridMode == GridMode::Direct)
    return blockId(e, axis);
  llvm::Value *id = blockId(e, 0);
  for (unsigned inner = 0; inner < axis; ++inner)
    id = e.CreateUDiv(id, numPrograms(e, inner));
  return axis < 2 ? e.CreateURem(id, numPrograms(e, axis)) : id;
}

static void emitProgramId(Emitter &e, tile::ProgramIdOp op) {
  if (e.info().gridMode == GridMode::Persistent)
    e.error(op) << "a persistent kernel must work out its programs' ids itself";
  e.define(op, programId(e, op.getAxis()));
}

static void emitScratch(Emitter &e, tile::ScratchOp op) {
  if (op.getShared())
    return e.define(op, e.sharedAddress(op));
  // Whole cache lines, so that no two blocks share one.
  constexpr unsigned kLineBytes = 128;
  auto bytes = int64_t(
      llvm::alignTo(op.getCount() * tile::elementBytes(op.getType().getPointee()), kLineBytes));
  auto wide = [&](llvm::Value *x) { return e.CreateZExt(x, e.getInt64Ty()); };
  llvm::Value *block = wide(blockId(e, 2));
  for (unsigned axis : {1, 0})
    block = e.CreateAdd(e.CreateMul(block, wide(numBlocks(e, axis))), wide(blockId(e, axis)));
  llvm::Value *all = e.derived({DerivedParam::Kind::Scratch, {{{HostExpr::Op::Constant, bytes}}}});
  e.define(op, e.offset(all, e.CreateMul(block, e.getInt64(bytes))));
}

static void emitRequire(Emitter &e, tile::RequireOp op) {
  std::optional<HostExpr> value = hostExprOf(op.getValue());
  if (!value)
    e.error(op) << "only a launch invariant can be required of a launch";
  else if (!llvm::is_contained(e.info().requirements, *value))
    e.info().requirements.push_back(std::move(*value));
}

void despina::addProgramRules(Rules &rules) {
  rules.add<tile::ProgramIdOp>(emitProgramId);
  rules.add<tile::NumProgramsOp>(
      [](Emitter &e, tile::NumProgramsOp op) { e.define(op, numPrograms(e, op.getAxis())); });
  rules.add<tile::BlockIdOp>([](Emitter &e, tile::BlockIdOp op) { e.define(op, blockId(e, 0)); });
  rules.add<tile::NumBlocksOp>(
      [](Emitter &e, tile::NumBlocksOp op) { e.define(op, numBlocks(e, 0)); });
  rules.add<tile::BeginProgramOp>([](Emitter &e, tile::BeginProgramOp op) {
    e.ptxIf(nullptr, "// despina.program $0, $1, $2;", e.flatten(op.getOperands()));
  });
  rules.add<tile::BarrierOp>([](Emitter &e, tile::BarrierOp) { e.barrier(); });
  rules.add<tile::AwaitEarlierOp>([](Emitter &e, tile::AwaitEarlierOp) { e.awaitEarlierLaunch(); });
  rules.add<tile::StartLaterOp>([](Emitter &e, tile::StartLaterOp) {
    e.ptxIf(nullptr, "griddepcontrol.launch_dependents;");
  });
  rules.add<tile::ScratchOp>(emitScratch);
  rules.add<tile::RequireOp>(emitRequire);
}
