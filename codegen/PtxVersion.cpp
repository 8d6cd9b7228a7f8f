#include "codegen/PtxVersion.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"

using namespace llvm;

namespace {

/// An instruction whose name starts with `opcode` and has `part` in it. From the "PTX ISA Notes" of
/// each in NVIDIA's manual. Users' assembly may have any of them.
struct Novelty {
  unsigned version;
  StringLiteral opcode, part;
};

// clang-format off
constexpr Novelty kNovelties[] = {
    {81, "atom.", ".v"}, {81, "red.", ".v"}, {81, "red.async", ""}, {81, "st.async", ""},
    {81, "multimem.", ""}, {81, "fma.", ".oob"}, {81, "%aggr_smem_size", ""},
    {81, "cvt.", ".satfinite.f16"}, {81, "cvt.", ".satfinite.bf16"}, {81, "cvt.", ".satfinite.relu.f16"},
    {81, "cvt.", ".satfinite.relu.bf16"}, {81, "cvt.rna", ".satfinite"},
    {82, "", ".mmio"}, {82, "lop3.or", ""}, {82, "lop3.and", ""}, {82, "wgmma.mma_async.sp", ""},
    {82, "multimem.", ".acc::f32"},
    {83, "tensormap.", ""}, {83, "fence.proxy.tensormap", ""}, {83, "", ".b128"}, {83, "", ".param::"},
    {84, "", ".sys.b128"}, {84, "", ".sys.global.b128"}, {84, "wgmma.", ".s8.u8"}, {84, "wgmma.", ".u8.s8"},
    {84, "mma.", ".e4m3"}, {84, "mma.", ".e5m2"},
    {85, "mma.sp::ordered_metadata", ""},
    {86, "tcgen05.", ""}, {86, "clusterlaunchcontrol.", ""}, {86, "st.bulk", ""}, {86, "", ".f32x2"},
    {86, "", ".e2m1"}, {86, "", ".e2m3"}, {86, "", ".e3m2"}, {86, "", ".ue8m0"},
    {86, "fence.acquire", ""}, {86, "fence.release", ""}, {86, "cp.async.bulk", ".shared::cta.global"},
    {86, "redux.", ".f32"}, {86, "cvt.rn.", ".satfinite.tf32"}, {86, "cvt.rz.", ".satfinite.tf32"},
    {87, "cvt.rs.", ""}, {87, "mma.", ".kind::"}, {87, "mma.", ".f16.e4m3"}, {87, "mma.", ".f16.e5m2"},
    {88, "", ".v8.b32"}, {88, "", ".v8.f32"}, {88, "", ".v4.b64"}, {88, "", ".v4.f64"},
};
// clang-format on

constexpr uint64_t kParameterBytesBefore81 = 4096;

} // namespace

uint64_t despina::parameterBytes(const Function &entry) {
  const DataLayout &layout = entry.getDataLayout();
  uint64_t bytes = 0;
  for (const Argument &parameter : entry.args()) {
    Type *type = parameter.hasByValAttr() ? parameter.getParamByValType() : parameter.getType();
    bytes = alignTo(bytes, parameter.getParamAlign().value_or(layout.getABITypeAlign(type))) +
            layout.getTypeAllocSize(type);
  }
  return bytes;
}

unsigned despina::leastPtxVersion(const Function &entry, Target target) {
  SmallPtrSet<const Value *, 32> callees;
  for (const Instruction &instruction : instructions(entry))
    if (const auto *call = dyn_cast<CallInst>(&instruction))
      callees.insert(call->getCalledOperand());
  SmallVector<StringRef> words;
  for (const Value *callee : callees) {
    const auto *assembly = dyn_cast<InlineAsm>(callee);
    SplitString(assembly ? assembly->getAsmString() : callee->getName(), words, " \t\r\n;,{}");
  }

  unsigned least =
      std::max(target->leastPtx, parameterBytes(entry) > kParameterBytesBefore81 ? 81u : 0);
  for (StringRef word : words) {
    for (const auto &[version, opcode, part] : kNovelties)
      if (word.starts_with(opcode) && word.contains(part))
        least = std::max(least, version);
    if (word.contains(".e4m3x2") || word.contains(".e5m2x2"))
      least = std::max(least, target->fp8CastsPtx);
  }
  return least;
}
