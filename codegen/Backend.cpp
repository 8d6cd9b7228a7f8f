#include "codegen/Backend.h"

#include "codegen/Libdevice.h"
#include "codegen/PtxVersion.h"
#include "target/KernelInfo.h"

#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/PassInfo.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar.h"

using namespace llvm;

namespace {

void onDiagnostic(const DiagnosticInfo *diagnostic, void *errors) {
  if (diagnostic->getSeverity() != DS_Error)
    return;
  raw_string_ostream os(*static_cast<std::string *>(errors));
  DiagnosticPrinterRawOStream printer(os);
  diagnostic->print(printer);
}

const Target &nvptx(const Triple &triple) {
  static const Target *target = [&] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    // Shared addresses of 32 bits. LLVM has no other way to ask for them.
    cl::getRegisteredOptions()["nvptx-short-ptr"]->addOccurrence(0, "", "true");
    // This rule of the register coalescer visits every use of a value for each copy of it.
    cl::getRegisteredOptions()["terminal-rule"]->addOccurrence(0, "", "false");
    std::string ignored;
    return TargetRegistry::lookupTarget(triple, ignored);
  }();
  return *target;
}

/// Removes the copies that instruction selection puts before each operand of inline PTX. The
/// register coalescer would, but it renames every use of the source for each copy, which takes
/// quadratic time when one mask or constant serves a whole kernel.
class ForwardCopies : public MachineFunctionPass {
public:
  static inline char id = 0;
  ForwardCopies() : MachineFunctionPass(id) {}

  bool runOnMachineFunction(MachineFunction &function) override {
    MachineRegisterInfo &registers = function.getRegInfo();
    for (MachineBasicBlock &block : function)
      for (MachineInstr &copy : make_early_inc_range(block)) {
        if (!copy.isFullCopy())
          continue;
        Register to = copy.getOperand(0).getReg(), from = copy.getOperand(1).getReg();
        if (!to.isVirtual() || !from.isVirtual() ||
            registers.getRegClass(to) != registers.getRegClass(from))
          continue;
        copy.eraseFromParent();
        registers.replaceRegWith(to, from);
      }
    return true;
  }
};

/// Writes `-x` as `~x + 1` in a kernel that has an integer minimum or maximum. This works around
/// the assembler (as of CUDA 13.0), which for sm_90 merges `min(min(a, -b), c)` into one VIMNMX3
/// and loses the negation of `b`. It runs after instruction selection, which would undo it.
class SpellOutNegations : public MachineFunctionPass {
public:
  static inline char id = 0;
  SpellOutNegations() : MachineFunctionPass(id) {}

  bool runOnMachineFunction(MachineFunction &function) override {
    const TargetInstrInfo &instructions = *function.getSubtarget().getInstrInfo();
    std::map<std::string, SmallVector<MachineInstr *>> negationsByWidth;
    bool hasExtremum = false;
    for (MachineBasicBlock &block : function)
      for (MachineInstr &instruction : block) {
        StringRef name = instructions.getName(instruction.getOpcode());
        hasExtremum |= is_contained({"SMIN", "SMAX", "UMIN", "UMAX"}, name.take_front(4));
        if (name == "NEG_S16" || name == "NEG_S32")
          negationsByWidth[name.take_back(2).str()].push_back(&instruction);
      }
    if (!hasExtremum)
      return false;

    // LLVM installs no header with the target's opcodes.
    auto named = [&](const std::string &name) -> const MCInstrDesc & {
      auto opcodes = seq(instructions.getNumOpcodes());
      return instructions.get(
          *find_if(opcodes, [&](unsigned opcode) { return instructions.getName(opcode) == name; }));
    };
    for (auto &[width, negations] : negationsByWidth) {
      const MCInstrDesc &invert = named("NOT_b" + width), &add = named("ADD" + width + "ri");
      for (MachineInstr *negation : negations) {
        Register result = negation->getOperand(0).getReg();
        Register inverted = function.getRegInfo().cloneVirtualRegister(result);
        MachineBasicBlock &block = *negation->getParent();
        DebugLoc place = negation->getDebugLoc();
        BuildMI(block, negation, place, invert, inverted).add(negation->getOperand(1));
        BuildMI(block, negation, place, add, result).addReg(inverted).addImm(1);
        negation->eraseFromParent();
      }
    }
    return !negationsByWidth.empty();
  }
};

/// LLVM's code generator, without the passes whose work the emitter or ptxas does.
class LeanPassManager : public legacy::PassManager {
public:
  void add(Pass *pass) override {
    static constexpr StringLiteral kLeftOut[] = {
        // The emitter shares bases among addresses, and chooses the width of each access.
        "separate-const-offset-from-gep", "slsr", "nary-reassociate", "load-store-vectorizer",
        "gvn", "early-cse", "speculative-execution", "loop-reduce", "canon-freeze", "consthoist",
        // There are no library calls or vector intrinsics for these to find.
        "mergeicmps", "expand-memcmp", "partially-inline-libcalls", "replace-with-veclib",
        "scalarize-masked-mem-intrin", "expand-reductions", "select-optimize",
        // ptxas places, schedules and allocates anew.
        "machine-sink", "early-machinelicm", "machine-cse", "machine-scheduler", "stack-coloring",
        "early-tailduplication", "peephole-opt"};
    const PassInfo *info = Pass::lookupPassInfo(pass->getPassID());
    if (info && info->getPassArgument() == "opt-phis") {
      legacy::PassManager::add(new ForwardCopies);
      legacy::PassManager::add(new SpellOutNegations);
    }
    if (info && is_contained(kLeftOut, info->getPassArgument()))
      delete pass;
    else
      legacy::PassManager::add(pass);
  }
};

std::unique_ptr<TargetMachine> machineFor(const despina::Target &target, unsigned ptxVersion) {
  Triple triple("nvptx64-nvidia-cuda");
  // Products fuse with sums only where the IR allows it. Others get `.rn`, which binds ptxas too.
  TargetOptions options;
  options.AllowFPOpFusion = FPOpFusion::Standard;
  return std::unique_ptr<TargetMachine>(nvptx(triple).createTargetMachine(
      triple, target.name(), "+ptx" + utostr(ptxVersion), options, {}));
}

} // namespace

despina::Backend::Backend(const Target &target)
    : target(target), context(std::make_unique<LLVMContext>()),
      machine(machineFor(target, target->leastPtx)) {
  context->setDiagnosticHandlerCallBack(onDiagnostic, &errors);
  llvmModule = std::make_unique<Module>("kernel", *context);
  llvmModule->setTargetTriple(machine->getTargetTriple());
  llvmModule->setDataLayout(machine->createDataLayout());
}

despina::Backend::~Backend() = default;

void despina::Backend::optimize(Function &entry) {
  legacy::FunctionPassManager passes(llvmModule.get());
  passes.add(new TargetLibraryInfoWrapperPass(machine->getTargetTriple()));
  passes.add(createTargetTransformInfoWrapperPass(machine->getTargetIRAnalysis()));
  passes.add(createSROAPass());
  passes.add(createEarlyCSEPass());
  passes.add(createCFGSimplificationPass());
  passes.add(createDeadCodeEliminationPass());
  passes.doInitialization();
  // The library's functions first, so that each is simplified once and not once a call.
  for (Function &function : *llvmModule)
    if (&function != &entry && !function.isDeclaration())
      passes.run(function);
  inlineLibdevice(entry);
  passes.run(entry);
  passes.doFinalization();
}

Expected<std::string> despina::Backend::compile(Function &entry, std::string *optimized) {
  if (raw_string_ostream os(errors); verifyFunction(entry, &os))
    return createStringError("the compiler made invalid LLVM IR: " + errors);
  if (uint64_t bytes = parameterBytes(entry); bytes > kMaxParameterBytes)
    return createStringError("the kernel's parameters take " + Twine(bytes) +
                             " bytes, and a GPU takes at most " + Twine(kMaxParameterBytes));
  if (Error error = linkLibdevice(*llvmModule, target))
    return error;
  optimize(entry);
  if (unsigned version = leastPtxVersion(entry, target); version > target->leastPtx)
    machine = machineFor(target, version);
  if (optimized)
    raw_string_ostream(*optimized) << *llvmModule;

  SmallString<0> text;
  {
    raw_svector_ostream os(text);
    LeanPassManager passes;
    passes.add(new TargetLibraryInfoWrapperPass(machine->getTargetTriple()));
    machine->addPassesToEmitFile(passes, os, nullptr, CodeGenFileType::AssemblyFile);
    passes.run(*llvmModule);
  }
  if (!errors.empty())
    return createStringError(errors);
  return std::string(text);
}
