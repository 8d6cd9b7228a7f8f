#include "passes/Scratch.h"

#include "ir/Dialect.h"

using namespace mlir;
using namespace despina;

unsigned despina::scratchBytes(Operation *op) {
  return TypeSwitch<Operation *, unsigned>(op) //
      .Default(0u);
}
