// Rules for tiles that live in shared memory.

#include "codegen/Emitter.h"
#include "codegen/SharedAccess.h"

using namespace despina;

static void emitStage(Emitter &e, tile::StageOp op) {
  llvm::Value *address = e.sharedAddress(op);
  writeShared(e, address, SharedLayout(op.getType()), e.layout(op.getSource()),
              [&](unsigned reg) { return e.element(op.getSource(), reg); });
  e.define(op.getResult(), address);
}

static void emitFetch(Emitter &e, tile::FetchOp op) {
  readShared(e, e.scalar(op.getSource()), SharedLayout(op.getSource().getType()),
             e.layout(op.getResult()), e.elementType(op.getType()),
             [&](unsigned reg, llvm::Value *value) { e.define(op.getResult(), reg, value); });
}

static llvm::Value *fetchElement(Emitter &e, tile::FetchOp op, unsigned wanted) {
  readSharedAround(e, e.scalar(op.getSource()), SharedLayout(op.getSource().getType()),
                   e.layout(op.getResult()), e.elementType(op.getType()), wanted,
                   [&](unsigned reg, llvm::Value *value) { e.define(op.getResult(), reg, value); });
  return e.element(op.getResult(), wanted);
}

void despina::addBufferRules(Rules &rules) {
  rules.add<tile::StageOp>(emitStage);
  rules.add<tile::ProxyFenceOp>(
      [](Emitter &e, tile::ProxyFenceOp) { e.ptxIf(nullptr, "fence.proxy.async.shared::cta;"); });
  rules.add<tile::FetchOp>(emitFetch);
  rules.addPerElement<tile::FetchOp>(fetchElement);
  rules.add<tile::TransposeBufferOp>([](Emitter &e, tile::TransposeBufferOp op) {
    e.define(op.getResult(), e.scalar(op.getSource()));
  });
}
