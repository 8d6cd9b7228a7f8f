#include "codegen/Libdevice.h"

#include "codegen/Embedded.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;
using namespace despina;

/// The library asks how it is being compiled through calls to `__nvvm_reflect`.
static void answerReflection(Module &module, const despina::Target &target) {
  Function *reflect = module.getFunction("__nvvm_reflect");
  if (!reflect)
    return;
  for (User *user : make_early_inc_range(reflect->users())) {
    auto *call = cast<CallInst>(user);
    Value *text = call->getArgOperand(0)->stripPointerCasts();
    if (auto *conversion = dyn_cast<CallInst>(text))
      text = conversion->getArgOperand(0)->stripPointerCasts();
    StringRef question;
    getConstantStringInfo(text, question);
    // Only the approximations take subnormals for zero. Elsewhere, x / x would be NaN.
    bool flushes = call->getFunction()->getName().starts_with("__nv_fast_");
    unsigned answer = StringSwitch<unsigned>(question)
                          .Case("__CUDA_FTZ", flushes)
                          .Case("__CUDA_ARCH", 10 * target->capability)
                          .Default(0);
    call->replaceAllUsesWith(ConstantInt::get(call->getType(), answer));
    call->eraseFromParent();
  }
  reflect->eraseFromParent();
}

Error despina::linkLibdevice(Module &module, const Target &target) {
  auto isWanted = [](const Function &function) { return function.getName().starts_with("__nv_"); };
  if (none_of(module, isWanted))
    return Error::success();

  Expected<std::unique_ptr<Module>> library =
      getLazyBitcodeModule({libdeviceBitcode(), "libdevice"}, module.getContext());
  if (!library)
    return library.takeError();
  for (const Function &wanted : make_filter_range(module, isWanted)) {
    const Function *found = (*library)->getFunction(wanted.getName());
    auto isCalledRightly = [&](const User *call) {
      return cast<CallInst>(call)->getFunctionType() == found->getFunctionType();
    };
    if (!found || !all_of(wanted.users(), isCalledRightly))
      return createStringError("libdevice has no function '" + wanted.getName() + "'" +
                               (found ? " of these argument and result types" : ""));
  }

  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  if (Linker::linkModules(module, std::move(*library), Linker::LinkOnlyNeeded))
    return createStringError("cannot link libdevice");
  for (GlobalValue &linked : module.global_values()) {
    auto *function = dyn_cast<Function>(&linked);
    bool isEntry = function && function->getCallingConv() == CallingConv::PTX_Kernel;
    if (!isEntry && !linked.isDeclaration())
      linked.setLinkage(GlobalValue::InternalLinkage);
  }
  answerReflection(module, target);
  return Error::success();
}

void despina::inlineLibdevice(Function &entry) {
  SmallVector<CallBase *> calls;
  for (Instruction &instruction : instructions(entry))
    if (auto *call = dyn_cast<CallBase>(&instruction))
      calls.push_back(call);
  // Last first: inlining moves the rest of the block, which is then short.
  while (!calls.empty()) {
    CallBase *call = calls.pop_back_val();
    Function *callee = call->getCalledFunction();
    if (!callee || callee->isDeclaration() || callee->hasFnAttribute(Attribute::NoInline))
      continue;
    InlineFunctionInfo inlined;
    InlineFunction(*call, inlined, false, nullptr, /*InsertLifetime=*/false);
    append_range(calls, inlined.InlinedCallSites);
  }

  Module &module = *entry.getParent();
  for (bool changed = true; std::exchange(changed, false);) {
    for (GlobalValue &value : make_early_inc_range(module.global_values())) {
      value.removeDeadConstantUsers();
      if (&value != &entry && value.use_empty()) {
        value.eraseFromParent();
        changed = true;
      }
    }
  }
}
