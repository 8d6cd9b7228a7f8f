// The kernel's entry: its parameters, its attributes, and what the launcher is told of it.

#include "analysis/Aliasing.h"
#include "analysis/Targets.h"
#include "codegen/Emitter.h"
#include "codegen/LineInfo.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace despina;

constexpr unsigned kTensorMapBytes = 128, kTensorMapAlignment = 64;

/// The kernel's own name where PTX allows it, since profilers show it. Other names get a `$`, which
/// no name in the source and none of ours has.
static std::string entryNameFor(StringRef name) {
  auto isPlain = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  bool isTaken =
      name.starts_with("__") || name == "_" ||
      llvm::is_contained(
          {"vprintf", "malloc", "free", "WARP_SZ", "inlined_at", "function_name", "A7"}, name);
  if (!isTaken && !name.empty() && !llvm::isDigit(name[0]) && llvm::all_of(name, isPlain))
    return name.str();
  std::string safe = "kernel$";
  for (char c : name)
    safe += isPlain(c) ? std::string(1, c) : llvm::toHex(StringRef(&c, 1));
  return safe;
}

static KernelInfo describe(ModuleOp module) {
  func::FuncOp kernel = tile::kernelOf(module);
  KernelInfo info;
  info.sourceName = kernel.getName();
  info.entry = entryNameFor(info.sourceName);
  info.sharedBytes = attr::kSharedBytes.of(module).value_or(0);
  info.clusterSize = attr::kClusterSize.of(module).value_or(1);
  info.programsPerBlock = attr::kProgramsPerBlock.of(module).value_or(1);
  info.gridMode = attr::kGridMode.of(module).value_or(
      KernelOptions::of(module).flatGrid ? GridMode::Flat : GridMode::Direct);

  Aliasing aliasing(kernel);
  WriteTargets targets = WriteTargets::of(kernel);
  info.hasOtherTargets = targets.includesOthers;
  for (BlockArgument argument : kernel.getArguments()) {
    ArgumentInfo &described = info.arguments.emplace_back();
    if (auto name = kernel.getArgAttrOfType<StringAttr>(argument.getArgNumber(), attr::kName))
      described.name = name.str();
    described.bytes = tile::elementBytes(argument.getType());
    if (auto pointer = dyn_cast<tile::PointerType>(argument.getType())) {
      described.isPointer = true;
      described.elementBytes = tile::elementBytes(pointer.getPointee());
      described.isWritten = aliasing.isWrittenThrough(argument);
      described.isTarget = targets.arguments[argument.getArgNumber()];
    }
  }
  return info;
}

static bool isSame(const DerivedParam &a, const DerivedParam &b) {
  auto fields = [](const DerivedParam &p) {
    return std::tie(p.kind, p.value, p.map.elementBytes, p.map.swizzleBytes, p.map.address,
                    p.map.extents, p.map.strideBytes, p.map.box);
  };
  return a.kind != DerivedParam::Kind::Scratch && fields(a) == fields(b);
}

llvm::Value *Emitter::newParameter(llvm::Type *type) {
  return atEntry([&] {
    parameters.push_back(Insert(new llvm::FreezeInst(llvm::PoisonValue::get(type))));
    return parameters.back();
  });
}

llvm::Value *Emitter::derived(const DerivedParam &parameter) {
  for (auto [known, value] : llvm::zip(kernelInfo.derived, derivedValues))
    if (isSame(known, parameter))
      return value;
  llvm::Type *type = getInt64Ty();
  if (parameter.kind == DerivedParam::Kind::Scratch)
    type = getPtrTy(kGlobalSpace);
  else if (parameter.kind == DerivedParam::Kind::TensorMap)
    type = getPtrTy();
  kernelInfo.derived.push_back(parameter);
  return derivedValues.emplace_back(newParameter(type));
}

llvm::Function *Emitter::emitKernel() {
  func::FuncOp kernel = tile::kernelOf(source);
  WalkResult walk = kernel.walk([&](Operation *op) {
    for (Type type : op->getResultTypes())
      if (tile::isTile(type) && !hasLayout(type))
        return WalkResult(error(op) << "cannot generate code for a tile that has no layout");
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return nullptr;

  kernelInfo = describe(source);
  kernelInfo.threads = tileThreads();
  lines = std::make_unique<LineInfo>(llvmModule, kernelInfo.entry, kernel.getLoc());
  body = llvm::Function::Create(llvm::FunctionType::get(getVoidTy(), false),
                                llvm::Function::ExternalLinkage, "", llvmModule);
  SetInsertPoint(newBlock("entry"));
  SetCurrentDebugLocation(lines->locate(kernel.getLoc()));
  llvm::BasicBlock *start = newBlock("start");
  CreateBr(start);
  SetInsertPoint(start);

  // Booleans and 16-bit floats are passed as integers, which PTX declares as plain scalars.
  Elements arguments;
  for (Type type : kernel.getArgumentTypes()) {
    llvm::Type *wanted = elementType(type);
    bool asInteger = wanted->isIntegerTy(1) || wanted->is16bitFPTy();
    llvm::Value *passed = newParameter(asInteger ? getIntNTy(8 * bytesOf(wanted)) : wanted);
    arguments.push_back(atEntry([&] { return CreateTruncOrBitCast(passed, wanted); }));
  }
  // While the rules run, a mask on an argument shows them which of its bits are known to be zero.
  SmallVector<llvm::Instruction *> masks;
  for (auto [number, argument] : llvm::enumerate(arguments)) {
    auto divisor = kernel.getArgAttrOfType<IntegerAttr>(number, attr::kDivisor);
    auto *type = dyn_cast<llvm::IntegerType>(argument->getType());
    if (divisor && type && divisor.getInt() > 1 && type->getBitWidth() >= 32)
      argument = masks.emplace_back(cast<llvm::Instruction>(atEntry([&, whole = argument] {
        return CreateAnd(whole, llvm::ConstantInt::getSigned(type, -divisor.getInt()));
      })));
  }
  if (attr::kAwaitsEarlier.isOn(source))
    awaitEarlierLaunch();
  emitBlock(kernel.front(), arguments);
  for (llvm::Instruction *mask : masks)
    mask->replaceAllUsesWith(mask->getOperand(0));
  CreateRetVoid();
  return failed ? nullptr : finishEntry();
}

llvm::Function *Emitter::finishEntry() {
  auto types = llvm::map_to_vector(parameters, [](llvm::Value *p) { return p->getType(); });
  llvm::Function *entry =
      llvm::Function::Create(llvm::FunctionType::get(getVoidTy(), types, false),
                             llvm::Function::ExternalLinkage, kernelInfo.entry, llvmModule);
  entry->splice(entry->end(), body);
  std::exchange(body, entry)->eraseFromParent();
  for (auto [standIn, parameter] : llvm::zip(parameters, entry->args())) {
    standIn->replaceAllUsesWith(&parameter);
    standIn->eraseFromParent();
  }

  for (auto [number, parameter] : llvm::enumerate(kernelInfo.derived)) {
    if (parameter.kind != DerivedParam::Kind::TensorMap)
      continue;
    llvm::AttrBuilder map(getContext());
    map.addByValAttr(llvm::ArrayType::get(getInt8Ty(), kTensorMapBytes));
    map.addAlignmentAttr(kTensorMapAlignment).addAttribute("nvvm.grid_constant");
    entry->addParamAttrs(kernelInfo.arguments.size() + number, map);
  }

  entry->setCallingConv(llvm::CallingConv::PTX_Kernel);
  entry->setConvergent();
  entry->setDoesNotThrow();
  entry->addFnAttr("nvvm.reqntid", llvm::utostr(kernelInfo.threads));
  if (registerLimit)
    entry->addFnAttr("nvvm.maxnreg", llvm::utostr(registerLimit));
  // ptxas then spends registers on loads in flight, instead of saving them for a second block.
  if (attr::kLoneBlocks.isOn(source))
    entry->addFnAttr("nvvm.minctasm", "1");
  if (kernelInfo.clusterSize > 1)
    entry->addFnAttr("nvvm.cluster_dim", llvm::utostr(kernelInfo.clusterSize) + ",1,1");
  lines->finish(*entry);
  return entry;
}
