#include "codegen/Floats.h"

#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/PatternMatch.h"

using namespace mlir;
using namespace despina;
namespace Intrinsic = llvm::Intrinsic;

constexpr unsigned kSingleFractionBits = 23, kSingleBias = 127;

static Elements mapEach(ArrayRef<llvm::Value *> values,
                        function_ref<llvm::Value *(llvm::Value *)> function) {
  return llvm::map_to_vector<8>(values, function);
}

static Elements firstOf(Emitter &e, llvm::Value *vector, unsigned count) {
  Elements values;
  for (unsigned n = 0; n < count; ++n)
    values.push_back(e.CreateExtractElement(vector, n));
  return values;
}

//===-- Widening, which is exact --------------------------------------------------------------===//

/// With the exponent's field left as it is, the half is 2^8 times too small, subnormals included.
static llvm::Value *e4m3ToHalfInSoftware(Emitter &e, llvm::Value *byte) {
  llvm::Value *bits = e.CreateZExt(byte, e.getInt16Ty());
  llvm::Value *magnitude = e.CreateAnd(bits, 0x7f);
  llvm::Value *moved =
      e.CreateOr(e.CreateShl(e.CreateAnd(bits, 0x80), 8), e.CreateShl(magnitude, 7));
  llvm::Value *isNan = e.CreateICmpEQ(magnitude, e.getInt16(0x7f));
  llvm::Value *half =
      e.CreateBitCast(e.CreateSelect(isNan, e.getInt16(0x7fff), moved), e.getHalfTy());
  return e.CreateFMul(half, llvm::ConstantFP::get(e.getHalfTy(), 256));
}

static Elements float8ToHalf(Emitter &e, ArrayRef<llvm::Value *> bytes, FloatType from) {
  bool isE5M2 = isa<Float8E5M2Type>(from);
  if (e.target().has(Feature::Fp8Casts)) {
    auto convert = isE5M2 ? Intrinsic::nvvm_e5m2x2_to_f16x2_rn : Intrinsic::nvvm_e4m3x2_to_f16x2_rn;
    return firstOf(e, e.CreateIntrinsic(convert, {e.CreateTrunc(e.pack(bytes)[0], e.getInt16Ty())}),
                   bytes.size());
  }
  return mapEach(bytes, [&](llvm::Value *byte) {
    return isE5M2
               ? e.CreateBitCast(e.CreateShl(e.CreateZExt(byte, e.getInt16Ty()), 8), e.getHalfTy())
               : e4m3ToHalfInSoftware(e, byte);
  });
}

/// Either half of a word takes one instruction, without being moved out first.
static llvm::Value *bfloatToSingle(Emitter &e, llvm::Value *value) {
  using namespace llvm::PatternMatch;
  llvm::Value *pair = nullptr, *bits = nullptr;
  uint64_t position = 0;
  if (match(value, m_ExtractElt(m_Value(pair), m_ConstantInt(position))) &&
      e.bytesOf(pair->getType()) == 4) {
    llvm::Value *word = e.reinterpret(pair, e.getInt32Ty());
    bits = position ? e.CreateAnd(word, 0xffff0000) : e.CreateShl(word, 16);
  } else {
    bits = e.CreateShl(e.pack(value)[0], 16);
  }
  return e.CreateBitCast(bits, e.getFloatTy());
}

//===-- Narrowing -----------------------------------------------------------------------------===//

static llvm::Value *singleToFloat8InSoftware(Emitter &e, llvm::Value *value, FloatType to,
                                             bool towardZero) {
  const llvm::fltSemantics &format = to.getFloatSemantics();
  unsigned fractionBits = APFloat::semanticsPrecision(format) - 1;
  int lowestExponent = APFloat::semanticsMinExponent(format);
  auto constant = [&](double x) { return llvm::ConstantFP::get(e.getFloatTy(), x); };

  llvm::Value *size = e.CreateMinNum(e.CreateUnaryIntrinsic(Intrinsic::fabs, value),
                                     constant(APFloat::getLargest(format).convertToDouble()));
  llvm::Value *bits = e.CreateBitCast(size, e.getInt32Ty());
  unsigned dropped = kSingleFractionBits - fractionBits;
  if (!towardZero) // Just under a half, and a full half if what is kept is odd.
    bits = e.CreateAdd(e.CreateAdd(bits, e.getInt32((1u << (dropped - 1)) - 1)),
                       e.CreateAnd(e.CreateLShr(bits, dropped), 1));
  llvm::Value *normal = e.CreateSub(e.CreateLShr(bits, dropped),
                                    e.getInt32((kSingleBias + lowestExponent - 1) << fractionBits));
  // A subnormal's bits count the smallest steps.
  llvm::Value *steps =
      e.CreateFMul(size, constant(std::ldexp(1, int(fractionBits) - lowestExponent)));
  llvm::Value *subnormal =
      e.CreateIntrinsic(towardZero ? Intrinsic::nvvm_f2i_rz : Intrinsic::nvvm_f2i_rn, {steps});

  llvm::Value *isSubnormal = e.CreateFCmpOLT(size, constant(std::ldexp(1, lowestExponent)));
  llvm::Value *sign = e.CreateAnd(e.CreateLShr(e.CreateBitCast(value, e.getInt32Ty()), 24), 0x80);
  llvm::Value *number = e.CreateOr(sign, e.CreateSelect(isSubnormal, subnormal, normal));
  return e.CreateTrunc(e.CreateSelect(e.CreateFCmpUNO(value, value), e.getInt32(0x7f), number),
                       e.getInt8Ty());
}

static Elements narrowSingles(Emitter &e, ArrayRef<llvm::Value *> values, FloatType to,
                              bool towardZero) {
  // The instructions take the element for the upper half first.
  llvm::Value *pair[] = {values.back(), values.front()};
  if (isFloat8(to)) {
    if (towardZero || !e.target().has(Feature::Fp8Casts))
      return mapEach(values, [&](llvm::Value *value) {
        return singleToFloat8InSoftware(e, value, to, towardZero);
      });
    llvm::Value *bytes = e.CreateIntrinsic(
        isa<Float8E5M2Type>(to) ? Intrinsic::nvvm_ff_to_e5m2x2_rn : Intrinsic::nvvm_ff_to_e4m3x2_rn,
        pair);
    return e.unpack(e.CreateZExt(bytes, e.getInt32Ty()), e.getInt8Ty(), values.size());
  }
  if (!towardZero && (values.size() == 1 || llvm::all_of(values, llvm::IsaPred<llvm::Constant>)))
    return mapEach(values, [&](llvm::Value *x) { return e.CreateFPTrunc(x, e.elementType(to)); });
  Intrinsic::ID convert = towardZero ? Intrinsic::nvvm_ff2f16x2_rz : Intrinsic::nvvm_ff2f16x2_rn;
  if (to.isBF16())
    convert = towardZero ? Intrinsic::nvvm_ff2bf16x2_rz : Intrinsic::nvvm_ff2bf16x2_rn;
  return firstOf(e, e.CreateIntrinsic(convert, pair), values.size());
}

/// Sets the last bit if anything was lost, after which a second rounding is as good as the first.
static llvm::Value *roundToOddSingle(Emitter &e, llvm::Value *value) {
  llvm::Value *cut = e.CreateIntrinsic(Intrinsic::nvvm_d2f_rz, {value});
  llvm::Value *isInexact = e.CreateFCmpONE(e.CreateFPExt(cut, e.getDoubleTy()), value);
  llvm::Value *bits = e.CreateBitCast(cut, e.getInt32Ty());
  return e.CreateBitCast(e.CreateOr(bits, e.CreateZExt(isInexact, e.getInt32Ty())), e.getFloatTy());
}

Elements despina::convertFloats(Emitter &e, ArrayRef<llvm::Value *> values, FloatType from,
                                FloatType to, bool towardZero) {
  if (from == to)
    return Elements(values);
  // LLVM merges two roundings that both allow contraction.
  llvm::IRBuilderBase::FastMathFlagGuard guard(e);
  e.clearFastMathFlags();
  if (isFloat8(from))
    return convertFloats(e, float8ToHalf(e, values, from), Float16Type::get(to.getContext()), to,
                         towardZero);

  // Everything else passes through float32.
  Elements singles = mapEach(values, [&](llvm::Value *value) {
    if (from.isBF16())
      return bfloatToSingle(e, value);
    if (!from.isF64())
      return e.CreateFPExt(value, e.getFloatTy());
    if (towardZero)
      return cast<llvm::Value>(e.CreateIntrinsic(Intrinsic::nvvm_d2f_rz, {value}));
    return to.isF32() ? e.CreateFPTrunc(value, e.getFloatTy()) : roundToOddSingle(e, value);
  });
  if (to.getWidth() < 32)
    return narrowSingles(e, singles, to, towardZero);
  return mapEach(singles, [&](llvm::Value *x) { return e.CreateFPExt(x, e.elementType(to)); });
}
