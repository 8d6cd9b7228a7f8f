#include "analysis/shared/Scratch.h"

#include "analysis/shared/Exchanges.h"
#include "analysis/shared/Moves.h"
#include "ir/Dialect.h"

using namespace mlir;
using namespace despina;

unsigned despina::scratchBytes(Operation *op) {
  if (isMove(op))
    return MovePlan::of(op).scratchBytes;
  return exchangeBytes(op);
}
