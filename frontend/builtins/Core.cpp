// The grid, new tiles, casts, operators by name, ranges, hints, and facts about the target.

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

namespace despina::frontend {
namespace {

template <typename Op>
FailureOr<Val> gridQuery(Call &call) {
  int64_t axis = TRY(call["axis"].integer());
  if (axis < 0 || axis > 2)
    return call["axis"].mustBe("0, 1 or 2");
  return Val(call.builder.emit<Op>(DType::Int32, axis));
}

FailureOr<Val> arange(Call &call) {
  int64_t start = TRY(call["start"].integer());
  int64_t end = TRY(call["end"].integer());
  if (end <= start)
    return call["end"].mustBe("greater than the start, " + llvm::Twine(start));
  if (!llvm::isInt<32>(start) || !llvm::isInt<32>(end - 1))
    return call.error() << "the values of 'arange' must fit in int32";
  TRY(call.builder.checkShape(end - start));
  return Val(call.builder.arange(start, end - start));
}

FailureOr<Val> full(Call &call) {
  Shape shape = TRY(call["shape"].shape());
  DType type = TRY(call["dtype"].type());
  const Val value = call["value"].value;
  Builder &builder = call.builder;
  if (value.isNumber() && !type.isPointer() && (type.isFloat() || !value.is<double>()))
    return Val(builder.splat(builder.constant(value, type), shape));
  Tensor scalar = TRY(call["value"].tensor());
  if (scalar.size() != 1)
    return call["value"].mustBe("a scalar");
  return Val(builder.splat(TRY(builder.cast(builder.reshape(scalar, {}), type)), shape));
}

FailureOr<Val> cast(Call &call) {
  Tensor value = TRY(call[0].tensor());
  DType type = TRY(call["dtype"].type());
  if (TRY(call["bitcast"].flag()))
    return Val(TRY(call.builder.bitcast(value, type)));
  Argument rounding = call["fp_downcast_rounding"];
  bool towardZero = TRY(rounding.choice(false, {{"rtne", false}, {"rtz", true}}));
  if (!rounding.isNone() && value.dtype != type &&
      !(type.isFloat() && value.dtype.isFloat() && type.bits() < value.dtype.bits()))
    return rounding.error() << "a rounding mode applies only to a cast to a narrower float, not to "
                            << "one from " << value.dtype << " to " << type;
  return Val(TRY(call.builder.cast(value, type, {.towardZero = towardZero})));
}

template <Operator op>
FailureOr<Val> arithmetic(Call &call) {
  return Val(TRY(call.builder.binary(op, call[0].value, call[1].value)));
}

template <Operator op>
FailureOr<Val> logical(Call &call) {
  Val a = TRY(call.evaluator.truthOf(call[0].value));
  return call.evaluator.applyBinary(op, a, TRY(call.evaluator.truthOf(call[1].value)));
}

FailureOr<Val> where(Call &call) {
  return Val(TRY(call.builder.select(TRY(call[0].tensor()), call["x"].value, call["y"].value)));
}

FailureOr<Val> identity(Call &call) { return call[0].value; }

template <Record::Kind kind>
FailureOr<Val> range(Call &call) {
  Record range{kind, {Val::integer(0), call[0].value, Val::integer(1)}};
  if (!call[1].isNone())
    std::tie(range.items[0], range.items[1]) = std::pair(call[0].value, call[1].value);
  if (!call[2].isNone())
    range.items[2] = call[2].value;
  for (size_t index = 0; index < 3; ++index) {
    if (index > 0 && call[index].isNone())
      continue;
    if (kind == Record::Kind::StaticRange)
      TRY(call[index].integer());
    else if (!call[index].value.toInteger())
      TRY(call[index].integerScalar());
  }
  if (range.items[2].isNumber() && !isTruthy(range.items[2]))
    return call[2].error() << "the step must not be zero";

  constexpr int64_t mostStagesOrCopies = 1024;
  for (size_t index = 3; index < 5 && kind == Record::Kind::Range; ++index) {
    bool isGiven = index < call.arguments.size() && !call[index].isNone();
    range.items.push_back(isGiven ? Val::integer(std::clamp<int64_t>(TRY(call[index].integer()), 1,
                                                                     mostStagesOrCopies))
                                  : Val());
  }
  return Val(std::move(range));
}

template <tile::Hint kind>
FailureOr<Val> hint(Call &call) {
  Shape amounts = TRY(call["values"].integers());
  if (call["input"].value.isNumber())
    return call["input"].value;
  Tensor value = TRY(call["input"].tensor());
  if (amounts.size() != std::max<size_t>(value.rank(), 1) ||
      llvm::any_of(amounts, [](int64_t amount) { return amount < 1; }))
    return call["values"].mustBe("a positive integer for each axis of the input");
  if (value.dtype.isFloat() || call.builder.folded(value).isNumber())
    return Val(value);
  return Val(call.builder.emit<tile::HintOp>(value.dtype, kind, amounts, value.ir));
}

FailureOr<Val> assume(Call &call) {
  Val truth = TRY(call.evaluator.truthOf(call["cond"].value));
  if (!truth.isIdentical(true))
    call.builder.create<tile::AssumeOp>(TRY(call.builder.toTensor(truth)).ir);
  return Val();
}

FailureOr<Val> barrier(Call &call) {
  call.builder.create<tile::BarrierOp>();
  return Val();
}

template <int threadsEach>
FailureOr<Val> countWarps(Call &call) {
  return Val::integer(int64_t{call.evaluator.options.numWarps} * threadsEach);
}

template <bool answer>
FailureOr<Val> always(Call & /*call*/) {
  return Val(answer);
}

FailureOr<Val> hasCapability(Call &call) {
  constexpr int64_t most = 1000;
  int64_t major = std::clamp(TRY(call["major"].integer()), -most, most);
  int64_t minor = std::clamp(TRY(call["minor"].integer()), -most, most);
  return Val(call.evaluator.options.target->capability >= major * 10 + minor);
}

FailureOr<Val> currentTarget(Call &call) {
  return Val(Record{Record::Kind::Tuple,
                    {Val::string("cuda"), Val::integer(call.evaluator.options.target->capability),
                     Val::integer(32)},
                    {"backend", "arch", "warp_size"},
                    "GPUTarget"});
}

constexpr Builtin rows[] = {
    {"tl.program_id(axis)", gridQuery<tile::ProgramIdOp>},
    {"tl.num_programs(axis)", gridQuery<tile::NumProgramsOp>},
    {"tl.arange(start, end)", arange},
    {"tl.full(shape, value, dtype)", full},
    {"tl.cast(input, dtype, fp_downcast_rounding=None, bitcast=False)", cast, Builtin::AlsoMethod},
    {"tensor.to(self, dtype, fp_downcast_rounding=None, bitcast=False)", cast},
    {"tl.to_tensor(x)", [](Call &call) -> FailureOr<Val> { return Val(TRY(call[0].tensor())); }},
    {"tl.constexpr(value)", identity},
    {"tl._unwrap_if_constexpr(o)", identity},
    {"tl.condition(arg1, disable_licm=False)", identity},

    {"tl.add(x, y, sanitize_overflow=True)", arithmetic<Operator::Add>},
    {"tl.sub(x, y, sanitize_overflow=True)", arithmetic<Operator::Sub>},
    {"tl.mul(x, y, sanitize_overflow=True)", arithmetic<Operator::Mul>},
    {"tl.where(condition, x, y)", where},
    {"tensor.logical_and(self, other)", logical<Operator::BitAnd>},
    {"tensor.logical_or(self, other)", logical<Operator::BitOr>},
    {"number.logical_and(self, other)", logical<Operator::BitAnd>},
    {"number.logical_or(self, other)", logical<Operator::BitOr>},

    {"py.range(bound, stop=None, step=None)", range<Record::Kind::Range>},
    {"tl.range(arg1, arg2=None, step=None, num_stages=None, loop_unroll_factor=None, "
     "disallow_acc_multi_buffer=False, flatten=False, warp_specialize=False, disable_licm=False)",
     range<Record::Kind::Range>},
    {"tl.static_range(arg1, arg2=None, step=None)", range<Record::Kind::StaticRange>},

    {"tl.multiple_of(input, values)", hint<tile::Hint::MultipleOf>},
    {"tl.max_contiguous(input, values)", hint<tile::Hint::MaxContiguous>},
    {"tl.max_constancy(input, values)", hint<tile::Hint::MaxConstancy>},
    {"tl.assume(cond)", assume},
    {"tl.debug_barrier()", barrier},

    {"cuda.num_warps()", countWarps<1>},
    {"cuda.num_threads()", countWarps<32>},
    {"target.current_target()", currentTarget},
    {"target.cuda_capability_geq(major, minor=0)", hasCapability},
    {"target.is_cuda()", always<true>},
    {"target.is_hip()", always<false>},
    {"target.is_hip_cdna3()", always<false>},
    {"target.is_hip_cdna4()", always<false>},
    {"target.is_hip_gfx1250()", always<false>},
};

} // namespace

ArrayRef<Builtin> coreBuiltins() { return rows; }

} // namespace despina::frontend
