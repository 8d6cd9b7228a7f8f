// Elementwise mathematics, and inline assembly.

#include "frontend/evaluate/Evaluator.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

namespace despina::frontend {
namespace {

namespace arith = mlir::arith;
namespace math = mlir::math;

FailureOr<Tensor> wideFloat(Builder &builder, const Argument &argument) {
  Tensor value = TRY(argument.tensor());
  if (!value.dtype.isFloat() || value.dtype.isFp8())
    return argument.mustBe("a float of 16 bits or more")
           << note << "cast it with '.to(tl.float32)'";
  return builder.cast(value, value.dtype.bits() == 16 ? DType::Fp32 : value.dtype);
}

template <typename Op>
FailureOr<Val> unary(Call &call) {
  Tensor x = TRY(wideFloat(call.builder, call[0]));
  return Val(Tensor{call.builder.create<Op>(x.ir), x.dtype});
}

/// The correctly rounded form, which libdevice has under the same name.
FailureOr<Val> rounded(Call &call) {
  std::vector<Val> operands;
  for (size_t index = 0; index < call.arguments.size(); ++index)
    operands.emplace_back(call[index].value.isNumber() ? call[index].value
                                                       : TRY(wideFloat(call.builder, call[index])));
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

/// The first `count` arguments, in one type.
FailureOr<llvm::SmallVector<Tensor, 3>>
operandsOf(Call &call, size_t count, Builder::Purpose purpose = Builder::Purpose::Arithmetic) {
  llvm::SmallVector<Val, 3> values;
  for (size_t index = 0; index < count; ++index) {
    TRY(call[index].tensor());
    values.push_back(call[index].value);
  }
  return call.builder.promote(call.row.name(), values, purpose);
}

FailureOr<Val> fdiv(Call &call) {
  auto x = TRY(operandsOf(call, 2, Builder::Purpose::Division));
  if (!x[0].dtype.isFloat())
    return call[0].mustBe("a float");
  bool isExact = TRY(call["ieee_rounding"].flag());
  bool isRough = TRY(call["approx"].flag());
  if (isRough && (isExact || x[0].dtype != DType::Fp32))
    return call["approx"].error() << "'approx' takes float32, and excludes 'ieee_rounding'";
  if (!isExact && !isRough)
    return Val(TRY(call.builder.binary(Operator::Div, x[0], x[1])));
  return call.evaluator.callWith(
      *call.evaluator.library.find("libdevice", isExact ? "div_rn" : "fast_dividef"), {x[0], x[1]});
}

FailureOr<Val> fma(Call &call) {
  auto x = TRY(operandsOf(call, 3));
  DType type = x[0].dtype;
  if (!type.isFloat() || type.isFp8())
    return call.error() << "'fma' takes floats of 16 bits or more, not " << type;
  return Val(Tensor{call.builder.create<math::FmaOp>(x[0].ir, x[1].ir, x[2].ir), type});
}

FailureOr<Val> umulhi(Call &call) {
  // As in arithmetic a literal takes the other's type, but here only its bits matter.
  for (auto [own, other] : {std::pair(0, 1), std::pair(1, 0)})
    if (const auto *tensor = call.arguments[other].value.as<Tensor>();
        tensor && call[own].value.isNumber() && !Builder::holds(tensor->dtype, call[own].value))
      call.arguments[own].value = TRY(call[own].tensor());
  auto x = TRY(operandsOf(call, 2));
  DType type = x[0].dtype;
  if (!type.isInteger() || type.bits() < 32)
    return call.error() << "'umulhi' takes 32-bit and 64-bit integers, not " << type;
  return Val(Tensor{call.builder.create<arith::MulUIExtendedOp>(x[0].ir, x[1].ir).getHigh(), type});
}

template <bool isMaximum>
FailureOr<Val> extremum(Call &call) {
  auto x = TRY(operandsOf(call, 2, Builder::Purpose::Ordering));
  return Val(TRY(call.builder.extremum(x[0], x[1], isMaximum, TRY(call["propagate_nan"].flag()))));
}

FailureOr<Val> clamp(Call &call) {
  auto x = TRY(operandsOf(call, 3, Builder::Purpose::Ordering));
  bool propagatesNaN = TRY(call["propagate_nan"].flag());
  Tensor raised = TRY(call.builder.extremum(x[0], x[1], /*isMaximum=*/true, propagatesNaN));
  return Val(TRY(call.builder.extremum(raised, x[2], /*isMaximum=*/false, propagatesNaN)));
}

/// A function of libdevice by its own name. Linking it checks the types.
FailureOr<Val> callSymbol(Call &call) {
  Builder &builder = call.builder;
  StringRef symbol = TRY(call["symbol"].string());
  if (!symbol.starts_with("__nv_"))
    return call.error() << "'" << symbol << "' is not a function of libdevice" << note
                        << "no other library can be linked; for PTX, use tl.inline_asm_elementwise";
  llvm::SmallVector<Tensor> operands;
  for (const Argument &argument : call["args"].items())
    operands.push_back(TRY(argument.tensor()));
  if (operands.empty())
    return call["args"].mustBe("at least one value");
  TRY(builder.broadcast(operands));
  DType type = TRY(call["dtype"].type());
  return Val(builder.emit<tile::ExternOp>(
      type, builder.typeOf(type, operands.front().shape()), symbol,
      llvm::map_to_vector(operands, [](Tensor operand) { return operand.ir; })));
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

/// Without overlapping launches there is nothing to wait for, or to let start.
template <typename Op>
FailureOr<Val> controlDependents(Call &call) {
  if (call.evaluator.options.target.has(Feature::DependentLaunch))
    call.builder.create<Op>();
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
    {"tl.fdiv(x, y, ieee_rounding=False, approx=False)", fdiv},
    {"tl.fma(x, y, z)", fma},
    {"tl.umulhi(x, y)", umulhi},
    {"tl.maximum(x, y, propagate_nan=tl.PropagateNan.NONE)", extremum<true>},
    {"tl.minimum(x, y, propagate_nan=tl.PropagateNan.NONE)", extremum<false>},
    {"tl.clamp(x, min, max, propagate_nan=tl.PropagateNan.NONE)", clamp},

    {"tl._call_symbol(symbol, dtype, args)", callSymbol},
    {"tl.inline_asm_elementwise(asm, constraints, args, dtype, is_pure, pack)", inlineAssembly},
    {"cuda.globaltimer()", readRegister<DType::Int64>, Builtin::Free, "mov.u64 $0, %globaltimer;"},
    {"cuda.smid()", readRegister<DType::Int32>, Builtin::Free, "mov.u32 $0, %smid;"},
    {"cuda.gdc_wait()", controlDependents<tile::AwaitEarlierOp>},
    {"cuda.gdc_launch_dependents()", controlDependents<tile::StartLaterOp>},
};

} // namespace

ArrayRef<Builtin> mathBuiltins() { return rows; }

} // namespace despina::frontend
