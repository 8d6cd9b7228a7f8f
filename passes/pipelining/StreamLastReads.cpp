// The stream-last-reads pass. See Passes.td.

#include "analysis/LastReads.h"
#include "analysis/Products.h"

#include "analysis/Aliasing.h"
#include "analysis/Loops.h"
#include "ir/Layout.h"
#include "ir/Remarks.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

/// Narrower accesses share sectors with their neighbours, which must find them still there. On an
/// H100 a softmax over unaligned rows lost up to a fifth to the hint.
template <typename Op>
static bool isWide(Op access) {
  return access.getRun() * elementBytes(pointeeTypeOf(access.getPtr().getType())) >= kVectorBytes;
}

namespace despina {

LogicalResult runStreamLastReads(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  Aliasing aliasing(kernel);
  llvm::MapVector<Value, SmallVector<LoadOp>> sweeps;
  // The programs of a product read each other's operands.
  for (scf::ForOp loop : kernel.getOps<scf::ForOp>())
    for (LoadOp load : loop.getOps<LoadOp>())
      if (Origins origins = aliasing.originsOf(load.getPtr());
          !multiplies(loop) && origins.roots.size() == 1 && !origins.isUnknown &&
          sweepsOwnPart(load, loop))
        sweeps[origins.roots[0]].push_back(load);

  for (ArrayRef<LoadOp> loads : llvm::make_second_range(sweeps)) {
    Block *last = loads.back()->getBlock();
    if (loads.front()->getBlock() == last)
      continue;
    for (LoadOp load : loads)
      if (load->getBlock() == last && isWide(load) && evictFirst(load))
        remark(load) << "leaves the cache first, as no later loop reads it";
    for (StoreOp store : last->getOps<StoreOp>())
      if (isWide(store))
        evictFirst(store);
  }
  return success();
}

} // namespace despina
