// Elementwise mathematics, and inline assembly.

#include "frontend/evaluate/Evaluator.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

namespace despina::frontend {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;

FailureOr<Tensor> wideFloat(const Argument &argument) {
  Tensor value = TRY(argument.tensor());
  if (value.dtype != DType::Fp32 && value.dtype != DType::Fp64)
    return argument.mustBe("float32 or float64") << note << "cast it with '.to(tl.float32)'";
  return value;
}

template <typename Op>
FailureOr<Val> unary(Call &call) {
  Tensor x = TRY(wideFloat(call[0]));
  return Val(Tensor{call.builder.create<Op>(x.ir), x.dtype});
}

/// The correctly rounded form, which libdevice has under the same name.
FailureOr<Val> rounded(Call &call) {
  std::vector<Val> operands;
  for (size_t index = 0; index < call.arguments.size(); ++index)
    operands.emplace_back(call[index].value.isNumber() ? call[index].value
                                                       : TRY(wideFloat(call[index])));
  return call.evaluator.callWith(*call.evaluator.library.find("libdevice", call.row.name()),
                                 operands);
}

FailureOr<Val> abs(Call &call) {
  Builder &builder = call.builder;
  Tensor x = TRY(call[0].tensor());
  if (x.dtype.isPointer())
    return call[0].mustBe("a number");
  if (x.dtype.isFp8()) {
    Tensor bits = TRY(builder.bitcast(x, DType::UInt8));
    return Val(TRY(
        builder.bitcast(TRY(builder.binary(Operator::BitAnd, bits, Val::integer(0x7F))), x.dtype)));
  }
  if (x.dtype.isFloat())
    return Val(builder.emit<math::AbsFOp>(x.dtype, x.ir));
  return Val(x.dtype.isSigned() ? builder.emit<math::AbsIOp>(x.dtype, x.ir) : x);
}

FailureOr<Val> fdiv(Call &call) {
  for (size_t index : {0, 1})
    if (!TRY(call[index].tensor()).dtype.isFloat())
      return call[index].mustBe("a float");
  auto [x, y] = TRY(call.builder.promote("fdiv", call[0].value, call[1].value));
  Val quotient =
      TRY(call["ieee_rounding"].flag()) && x.dtype == DType::Fp32
          ? TRY(call.evaluator.callWith(*call.evaluator.library.find("tl", "div_rn"), {x, y}))
          : TRY(call.builder.binary(Operator::Div, x, y));
  return Val(TRY(call.builder.cast(*quotient.as<Tensor>(), x.dtype)));
}

FailureOr<Val> fma(Call &call) {
  Builder &builder = call.builder;
  std::array<Tensor, 3> operands;
  for (auto [index, operand] : llvm::enumerate(operands))
    operand = TRY(call[index].tensor());
  for (auto [i, j] : {std::pair(0, 1), std::pair(2, 0), std::pair(2, 1)})
    std::tie(operands[i], operands[j]) =
        std::tuple_cat(TRY(builder.promote("fma", operands[i], operands[j])));
  auto [x, y, z] = operands;
  if (!x.dtype.isFloat() || x.dtype.isFp8())
    return call.error() << "'fma' takes floats of 16 bits or more, not " << x.dtype;
  return Val(Tensor{builder.create<math::FmaOp>(x.ir, y.ir, z.ir), x.dtype});
}

FailureOr<Val> umulhi(Call &call) {
  Tensor a = TRY(call[0].tensor());
  auto [x, y] = TRY(call.builder.promote("umulhi", a, TRY(call[1].tensor())));
  if (!x.dtype.isInteger() || x.dtype.bits() < 32)
    return call.error() << "'umulhi' takes 32-bit and 64-bit integers, not " << x.dtype;
  return Val(Tensor{call.builder.create<arith::MulUIExtendedOp>(x.ir, y.ir).getHigh(), x.dtype});
}

template <bool isMaximum>
FailureOr<Val> extremum(Call &call) {
  std::array<Tensor, 2> operands;
  for (auto [index, operand] : llvm::enumerate(operands)) {
    operand = TRY(call[index].tensor());
    if (operand.dtype == DType::Bf16)
      operand = TRY(call.builder.cast(operand, DType::Fp32));
  }
  return Val(TRY(call.builder.extremum(operands[0], operands[1], isMaximum,
                                       TRY(call["propagate_nan"].flag()))));
}

/// Code generation checks the constraints against the operands.
FailureOr<Val> inlineAssembly(Call &call) {
  constexpr int64_t largestPack = 64;
  Builder &builder = call.builder;
  llvm::SmallVector<Tensor> inputs;
  for (const Argument &argument : call["args"].items())
    inputs.push_back(TRY(argument.tensor()));
  TRY(builder.broadcast(inputs));
  llvm::SmallVector<DType> outputs;
  for (const Argument &argument : call["dtype"].items())
    outputs.push_back(TRY(argument.type()));
  int64_t pack = TRY(call["pack"].integer());
  if (pack < 1 || pack > largestPack)
    return call["pack"].mustBe("from 1 to " + llvm::Twine(largestPack));
  if (outputs.empty())
    return call["dtype"].mustBe("at least one type");

  ArrayRef<int64_t> shape = inputs.empty() ? ArrayRef<int64_t>() : inputs.front().shape();
  auto op = builder.create<tile::InlineAsmOp>(
      llvm::map_to_vector(outputs, [&](DType type) { return builder.typeOf(type, shape); }),
      TRY(call["asm"].string()), TRY(call["constraints"].string()),
      llvm::map_to_vector(inputs, [](Tensor input) { return input.ir; }), pack,
      TRY(call["is_pure"].flag()));
  std::vector<Val> results;
  for (auto [result, type] : llvm::zip_equal(op.getResults(), outputs))
    results.emplace_back(Tensor{result, type});
  return call["dtype"].value.asTuple() ? Val::tuple(std::move(results)) : results.front();
}

template <DType::Scalar type>
FailureOr<Val> readRegister(Call &call) {
  auto op = call.builder.create<tile::InlineAsmOp>(call.builder.typeOf(type), call.row.detail,
                                                   type == DType::Int64 ? "=l" : "=r",
                                                   mlir::ValueRange(), 1, /*is_pure=*/false);
  return Val(Tensor{op.getResult(0), type});
}

/// Without Hopper's overlapping launches there is nothing to wait for, or to let start.
FailureOr<Val> controlDependents(Call &call) {
  if (call.evaluator.options.target.isHopper())
    TRY(readRegister<DType::Int32>(call));
  return Val();
}

constexpr auto method = Builtin::AlsoMethod;
constexpr Builtin rows[] = {
    {"tl.exp(x)", unary<math::ExpOp>, method},
    {"tl.exp2(x)", unary<math::Exp2Op>, method},
    {"tl.log(x)", unary<math::LogOp>, method},
    {"tl.log2(x)", unary<math::Log2Op>, method},
    {"tl.sin(x)", unary<math::SinOp>, method},
    {"tl.cos(x)", unary<math::CosOp>, method},
    {"tl.erf(x)", unary<math::ErfOp>, method},
    {"tl.sqrt(x)", unary<math::SqrtOp>, method},
    {"tl.rsqrt(x)", unary<math::RsqrtOp>, method},
    {"tl.floor(x)", unary<math::FloorOp>, method},
    {"tl.ceil(x)", unary<math::CeilOp>, method},
    {"tl.sqrt_rn(x)", rounded, method},
    {"tl.div_rn(x, y)", rounded},
    {"tl.abs(x)", abs, method},
    {"tl.fdiv(x, y, ieee_rounding=False)", fdiv},
    {"tl.fma(x, y, z)", fma},
    {"tl.umulhi(x, y)", umulhi},
    {"tl.maximum(x, y, propagate_nan=tl.PropagateNan.NONE)", extremum<true>},
    {"tl.minimum(x, y, propagate_nan=tl.PropagateNan.NONE)", extremum<false>},

    {"tl.inline_asm_elementwise(asm, constraints, args, dtype, is_pure, pack)", inlineAssembly},
    {"cuda.globaltimer()", readRegister<DType::Int64>, Builtin::Free, "mov.u64 $0, %globaltimer;"},
    {"cuda.smid()", readRegister<DType::Int32>, Builtin::Free, "mov.u32 $0, %smid;"},
    {"cuda.gdc_wait()", controlDependents, Builtin::Free, "griddepcontrol.wait; mov.u32 $0, 0;"},
    {"cuda.gdc_launch_dependents()", controlDependents, Builtin::Free,
     "griddepcontrol.launch_dependents; mov.u32 $0, 0;"},
};

} // namespace

ArrayRef<Builtin> mathBuiltins() { return rows; }

} // namespace despina::frontend
