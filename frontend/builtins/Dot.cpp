// The matrix product.

#include "frontend/evaluate/Evaluator.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

namespace despina::frontend {
namespace {

/// Triton's value of `max_num_imprecise_acc` for no limit at all.
constexpr int64_t kNoLimit = 1 << 30;

FailureOr<tile::Precision> precisionOf(Call &call) {
  using enum tile::Precision;
  Argument named = call["input_precision"];
  Argument allowsTf32 = call["allow_tf32"];
  if (!named.isNone() && !allowsTf32.isNone())
    return allowsTf32.error() << "give 'input_precision' or 'allow_tf32', not both";
  bool isTf32 = allowsTf32.isNone() ? call.evaluator.options.tf32ByDefault : TRY(allowsTf32.flag());
  return named.choice(
      isTf32 ? TF32 : Accurate,
      {{"tf32", TF32}, {"tf32x3", TF32x3}, {"bf16x3", BF16x3}, {"bf16x6", BF16x6}, {"ieee", IEEE}});
}

FailureOr<Shape> productShape(Call &call, Tensor a, Tensor b) {
  auto refuse = [&] {
    return call.error() << "cannot multiply a " << formatShape(a.shape()) << " tile by a "
                        << formatShape(b.shape()) << " tile" << note;
  };
  if (a.rank() < 2 || a.rank() != b.rank())
    return refuse() << "both must be matrices, or batches of matrices with as many axes";
  if (a.shape().drop_back(2) != b.shape().drop_back(2))
    return refuse() << "their batch sizes differ";
  if (a.shape().back() != b.shape().end()[-2])
    return refuse() << "the inner sizes " << a.shape().back() << " and " << b.shape().end()[-2]
                    << " differ";
  Shape shape(a.shape());
  shape.back() = b.shape().back();
  TRY(call.builder.checkShape(shape));
  return shape;
}

/// The type in which the products are summed.
FailureOr<DType> sumType(Call &call, DType a, DType b) {
  auto refuse = [&] { return call.error() << "cannot multiply " << a << " by " << b << note; };
  bool areBytes = a.isInteger() && b.isInteger() && a.bits() == 8 && b.bits() == 8;
  if (a != b && !areBytes && !(a.isFp8() && b.isFp8()))
    return refuse() << "both operands must have one type; cast one with '.to'";
  if (!a.isFloat() && !areBytes)
    return refuse() << "'dot' takes floats and 8-bit integers";
  if (areBytes)
    return DType(DType::Int32);
  return a == DType::Fp64 ? a : DType::Fp32;
}

FailureOr<Val> dot(Call &call) {
  Builder &builder = call.builder;
  Tensor a = TRY(call["input"].tile());
  Tensor b = TRY(call["other"].tile());
  Shape shape = TRY(productShape(call, a, b));
  DType sum = TRY(sumType(call, a.dtype, b.dtype));
  tile::Precision precision = TRY(precisionOf(call));

  const auto *accumulator = call.arguments[2].value.as<Tensor>();
  DType asked = !call["out_dtype"].isNone()                        ? TRY(call["out_dtype"].type())
                : accumulator && accumulator->dtype == DType::Fp16 ? DType::Fp16
                                                                   : DType::Fp32;
  if (asked == DType::Bf16 || (sum.isFloat() && !asked.isFloat()))
    return call["out_dtype"].mustBe("float32 or float16") << note << "cast the result with '.to'";
  bool mayBeHalf = a.dtype == DType::Fp16 || a.dtype.isFp8();
  DType result = mayBeHalf && asked == DType::Fp16 ? asked : sum;

  Tensor start = builder.splat(builder.constant(0, sum), shape);
  if (Argument acc = call["acc"]; !acc.isNone()) {
    Tensor given = TRY(acc.tile());
    if (given.shape() != ArrayRef(shape) || given.dtype != result)
      return acc.mustBe("a " + formatShape(shape) + " " + result.traits().attribute + " tile");
    start = TRY(builder.cast(given, sum));
  }

  // fp8 tensor cores keep about 14 bits of a sum. Every fp8 value is a float16, whose keep all.
  std::optional<Tensor> outside;
  if (Argument limit = call["max_num_imprecise_acc"]; !limit.isNone() && a.dtype.isFp8()) {
    int64_t most = TRY(limit.integer());
    if (most < a.shape().back()) {
      a = TRY(builder.cast(a, DType::Fp16));
      b = TRY(builder.cast(b, DType::Fp16));
    } else if (most < kNoLimit && !call["acc"].isNone()) {
      outside = std::exchange(start, builder.splat(builder.constant(0, sum), shape));
    }
  }

  auto batched = [&](Tensor value) {
    if (value.rank() <= 3)
      return value.ir;
    int64_t rows = value.shape().end()[-2];
    int64_t columns = value.shape().back();
    return builder.reshape(value, {value.size() / (rows * columns), rows, columns}).ir;
  };
  std::array operands = {batched(a), batched(b), batched(start)};
  Tensor product =
      builder.emit<tile::DotOp>(sum, operands[0], operands[1], operands[2],
                                a.dtype == DType::Fp32 ? precision : tile::Precision::Accurate,
                                a.dtype.isUnsigned(), b.dtype.isUnsigned());
  product = builder.reshape(product, shape);
  if (outside)
    product = builder.emit<mlir::arith::AddFOp>(sum, outside->ir, product.ir);
  return Val(TRY(builder.cast(product, result)));
}

constexpr Builtin rows[] = {
    {"tl.dot(input, other, acc=None, input_precision=None, allow_tf32=None, "
     "max_num_imprecise_acc=None, out_dtype=None)",
     dot},
};

} // namespace

ArrayRef<Builtin> dotBuiltins() { return rows; }

} // namespace despina::frontend
