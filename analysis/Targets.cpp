#include "analysis/Targets.h"

#include "analysis/Aliasing.h"
#include "analysis/Junction.h"
#include "ir/Dialect.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

static bool isPointer(Value value) {
  return isa<PointerType, ViewType>(getElementTypeOrSelf(value));
}

static bool mayHoldAddress(Value value) {
  return isPointer(value) || getElementTypeOrSelf(value).isInteger(64);
}

/// The values that an address is computed from. Empty if it comes from memory or from outside.
static SmallVector<Value> sourcesOf(Value address) {
  if (std::optional<Junction> junction = Junction::of(address))
    return llvm::map_to_vector(junction->sources, [](OpOperand *use) { return use->get(); });
  Operation *op = address.getDefiningOp();
  if (!op || (Access::of(op) && !isa<InlineAsmOp>(op)))
    return {};
  // What is added to a pointer is only an offset.
  bool hasPointer = llvm::any_of(op->getOperands(), isPointer);
  return llvm::filter_to_vector(op->getOperands(), hasPointer ? isPointer : mayHoldAddress);
}

WriteTargets WriteTargets::of(func::FuncOp kernel) {
  llvm::SetVector<Value> stored, givenToAssembly, loaded;
  kernel.walk([&](Operation *op) {
    std::optional<Access> access = Access::of(op);
    if (access && access->writes && access->pointers)
      stored.insert(access->pointers);
    else if (access && access->writes)
      givenToAssembly.insert_range(llvm::make_filter_range(op->getOperands(), mayHoldAddress));
    else if (access && access->pointers)
      loaded.insert(access->pointers);
  });

  WriteTargets targets{llvm::BitVector(kernel.getNumArguments())};
  // Returns whether part of some address comes from neither a pointer argument nor a constant.
  auto follow = [&](llvm::SetVector<Value> &reached) {
    bool isOpen = false;
    for (size_t next = 0; next < reached.size(); ++next) {
      Value value = reached[next];
      auto argument = dyn_cast<BlockArgument>(value);
      if (argument && argument.getOwner() == &kernel.front() && isPointer(value)) {
        targets.arguments.set(argument.getArgNumber());
        continue;
      }
      SmallVector<Value> sources = sourcesOf(value);
      Operation *op = value.getDefiningOp();
      isOpen |= sources.empty() && (!op || Access::of(op));
      reached.insert_range(sources);
    }
    return isOpen;
  };
  targets.readsOthers = follow(loaded);
  targets.arguments.reset();
  targets.includesOthers = follow(stored);
  follow(givenToAssembly);
  return targets;
}
