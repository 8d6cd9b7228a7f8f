#include "passes/shared/Scratch.h"

#include "ir/Dialect.h"
#include "passes/shared/Exchanges.h"
#include "passes/shared/Moves.h"

using namespace mlir;
using namespace despina;

unsigned despina::scratchBytes(Operation *op) {
  if (isMove(op))
    return MovePlan::of(op).scratchBytes;
  return exchangeBytes(op);
}
