#include "analysis/ProgramIds.h"

#include "ir/Dialect.h"
#include "ir/Marks.h"

using namespace mlir;
using namespace despina::tile;

std::array<Value, 3> despina::programIdsOf(OpBuilder &builder, Location loc, Value number) {
  std::array<Value, 3> ids;
  for (unsigned axis : {0, 1}) {
    Value extent = NumProgramsOp::create(builder, loc, axis);
    auto id = arith::RemUIOp::create(builder, loc, number, extent);
    auto rest = arith::DivUIOp::create(builder, loc, number, extent);
    attr::kNonNegative.set(id);
    attr::kNonNegative.set(rest);
    ids[axis] = id;
    number = rest;
  }
  ids[2] = number;
  return ids;
}
