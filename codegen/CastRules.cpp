// Conversions between element types.

#include "analysis/Ranges.h"
#include "codegen/Elementwise.h"
#include "codegen/Floats.h"
#include "codegen/Sum.h"

#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace despina;
namespace Intrinsic = llvm::Intrinsic;

static llvm::Value *emitFloatCast(Emitter &e, Operation *op, unsigned reg, bool towardZero) {
  Value source = op->getOperand(0), result = op->getResult(0);
  auto from = cast<FloatType>(getElementTypeOrSelf(source));
  auto to = cast<FloatType>(getElementTypeOrSelf(result));
  bool goesInPairs = to.getWidth() < 32 || isFloat8(from);
  if (!goesInPairs || !hasPair(e, op, reg))
    return convertFloats(e, e.element(source, reg), from, to, towardZero)[0];
  Elements pair = convertFloats(e, {e.element(source, reg & ~1u), e.element(source, reg | 1)}, from,
                                to, towardZero);
  e.define(result, reg ^ 1, pair[(reg ^ 1) & 1]);
  return pair[reg & 1];
}

static llvm::Value *emitTruncF(Emitter &e, arith::TruncFOp op, unsigned reg) {
  auto mode = op.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even);
  bool towardZero = mode == arith::RoundingMode::toward_zero;
  if (!towardZero && mode != arith::RoundingMode::to_nearest_even)
    e.error(op) << "a cast can round only to the nearest even value or toward zero";
  return emitFloatCast(e, op, reg, towardZero);
}

/// The instruction saturates, whereas to LLVM a float out of range is poison. A byte is the low
/// half of a 16-bit result.
static llvm::Value *emitFloatToInteger(Emitter &e, Operation *op, unsigned reg) {
  llvm::Type *type = e.elementType(op->getResult(0));
  unsigned bits = std::max(type->getIntegerBitWidth(), 16u);
  return computeWidened(e, op, reg, [&](ArrayRef<llvm::Value *> x) {
    std::string text =
        llvm::formatv("cvt.rzi.{0}{1}.f{2} $0, $1;", isa<arith::FPToSIOp>(op) ? 's' : 'u', bits,
                      8 * e.bytesOf(x[0]->getType()));
    return e.CreateTrunc(e.ptx(text, e.getIntNTy(bits), x, Effects::None)[0], type);
  });
}

/// The conversion unit is slow, and a byte needs none of it: written into the fraction of 1,024 it
/// reads as 1,024 more than itself. Two at a time, that is a permutation and a subtraction.
static llvm::Value *bytesToHalves(Emitter &e, Operation *op, unsigned reg, bool isSigned) {
  constexpr uint32_t kHalf1024 = 0x6400;
  Value source = op->getOperand(0);
  llvm::Value *bytes = e.pack({e.element(source, reg & ~1u), e.element(source, reg | 1)})[0];
  llvm::Value *word =
      e.CreateIntrinsic(Intrinsic::nvvm_prmt, {bytes, e.getInt32(kHalf1024), e.getInt32(0x5150)});
  if (isSigned)
    word = e.CreateXor(word, 0x00800080);
  auto *type = llvm::FixedVectorType::get(e.getHalfTy(), 2);
  llvm::Value *bias = llvm::ConstantFP::get(type, isSigned ? 1024 + 128 : 1024);
  return definePair(e, op, reg, e.CreateFSub(e.CreateBitCast(word, type), bias));
}

/// Of the two floats around an integer, the one whose last bit is set. Rounding that again gives
/// what rounding the integer itself would.
static llvm::Value *toOddFloat(Emitter &e, llvm::Value *integer, bool isSigned) {
  auto round = [&](StringRef mode) {
    return e.ptx("cvt." + mode + (isSigned ? ".f32.s" : ".f32.u") +
                     Twine(integer->getType()->getIntegerBitWidth()) + " $0, $1;",
                 e.getFloatTy(), integer, Effects::None)[0];
  };
  llvm::Value *below = round("rm"), *above = round("rp");
  return e.CreateSelect(e.CreateTrunc(e.CreateBitCast(below, e.getInt32Ty()), e.getInt1Ty()), below,
                        above);
}

static llvm::Value *emitIntegerToFloat(Emitter &e, Operation *op, unsigned reg) {
  bool isSigned = isa<arith::SIToFPOp>(op);
  llvm::Type *type = e.elementType(op->getResult(0));
  if (type->isHalfTy() && e.elementType(op->getOperand(0))->isIntegerTy(8) && hasPair(e, op, reg))
    return bytesToHalves(e, op, reg, isSigned);
  // A float32 holds 24 bits exactly.
  auto bitsOf = [&](const llvm::ConstantRange &range) {
    return isSigned ? range.getMinSignedBits() : range.getActiveBits();
  };
  bool roundsTwice = type->isBFloatTy() && bitsOf(Ranges().of(op->getOperand(0))) > 24;
  if (!type->isDoubleTy())
    type = e.getFloatTy();
  return computeWidened(e, op, reg, [&](ArrayRef<llvm::Value *> x) {
    if (roundsTwice)
      return toOddFloat(e, x[0], isSigned);
    return isSigned ? e.CreateSIToFP(x[0], type) : e.CreateUIToFP(x[0], type);
  });
}

static llvm::Value *emitExtSI(Emitter &e, arith::ExtSIOp op, unsigned reg) {
  llvm::Value *source = e.element(op.getIn(), reg);
  llvm::Type *type = e.elementType(op.getType());
  Sum sum(source);
  if (!sum.variable || !sum.neverWraps(e))
    return e.CreateSExt(source, type);
  return Sum(e.CreateSExt(sum.variable, type), sum.constant.sext(type->getIntegerBitWidth()))
      .emit(e);
}

static llvm::Value *emitRoundToTF32(Emitter &e, tile::RoundToTF32Op op, unsigned reg) {
  llvm::Value *source = e.element(op.getSource(), reg);
  // Hopper rounds ties to even in one instruction. Ties away from zero is all that the others have.
  auto round =
      e.target().has(Feature::EvenTF32) ? Intrinsic::nvvm_f2tf32_rn : Intrinsic::nvvm_f2tf32_rna;
  // That one leaves a NaN as it is, and tensor cores take one with only low bits for infinity. Any
  // arithmetic sets them all.
  if (round == Intrinsic::nvvm_f2tf32_rna)
    source = e.ptx("add.rn.f32 $0, $1, 0f80000000;", e.getFloatTy(), source, Effects::None)[0];
  return e.CreateBitCast(e.CreateIntrinsic(round, {source}), e.getFloatTy());
}

static llvm::Value *emitReinterpret(Emitter &e, Operation *op, unsigned reg) {
  llvm::Value *source = e.element(op->getOperand(0), reg);
  llvm::Type *type = e.elementType(op->getResult(0));
  // A pointer keeps its address space.
  return type->isPointerTy() && source->getType()->isPointerTy() ? source
                                                                 : e.reinterpret(source, type);
}

void despina::addCastRules(Rules &rules) {
  rules.addPerElement<arith::ExtFOp>(
      [](Emitter &e, Operation *op, unsigned reg) { return emitFloatCast(e, op, reg, false); });
  rules.addPerElement<arith::TruncFOp>(emitTruncF);
  rules.addPerElement<arith::FPToSIOp>(emitFloatToInteger);
  rules.addPerElement<arith::FPToUIOp>(emitFloatToInteger);
  rules.addPerElement<arith::SIToFPOp>(emitIntegerToFloat);
  rules.addPerElement<arith::UIToFPOp>(emitIntegerToFloat);
  rules.addPerElement<arith::ExtSIOp>(emitExtSI);
  rules.addPerElement<arith::ExtUIOp>([](Emitter &e, arith::ExtUIOp op, unsigned reg) {
    return e.CreateZExt(e.element(op.getIn(), reg), e.elementType(op.getType()));
  });
  rules.addPerElement<arith::TruncIOp>([](Emitter &e, arith::TruncIOp op, unsigned reg) {
    return e.CreateTrunc(e.element(op.getIn(), reg), e.elementType(op.getType()));
  });
  rules.addPerElement<arith::BitcastOp>(emitReinterpret);
  rules.addPerElement<tile::PointerCastOp>(emitReinterpret);
  rules.addPerElement<tile::RoundToTF32Op>(emitRoundToTF32);
}
