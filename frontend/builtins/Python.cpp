// Python's own builtins, its `math` module and a few methods of strings, at compile time.

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"

#include <cmath>

namespace despina::frontend {
namespace {

using enum Operator;

FailureOr<std::vector<Val>> sequence(Call &call, size_t index = 0) {
  Val value = call[index].value;
  if (value.is<HostObject>())
    value = TRY(call.evaluator.askPython("builtins.tuple", value));
  return itemsOf(call.builder, value);
}

FailureOr<Val> number(Call &call, size_t index = 0) {
  Val value = call.builder.folded(call[index].value);
  if (value.is<Tensor>())
    return call[index].mustBe("known at compile time")
           << note << "for run-time values there are '.to' and the functions of 'tl'";
  if (!value.isNumber())
    return call[index].mustBe("a number");
  return value;
}

FailureOr<double> real(Call &call, size_t index = 0) {
  return TRY(number(call, index)).toDouble().value_or(0);
}

FailureOr<Val> toFloat(Call &call) {
  const std::string *text = call.arguments[0].value.asString();
  double value = 0;
  if (text && (text->empty() || !llvm::to_float(StringRef(*text).trim(), value)))
    return call[0].mustBe("a number");
  return Val(text ? value : TRY(real(call)));
}

template <double (*rounding)(double)>
FailureOr<Val> toInteger(Call &call) {
  if (const std::string *text = call.arguments[0].value.asString()) {
    int64_t value = 0;
    if (StringRef(*text).trim().getAsInteger(10, value))
      return call[0].mustBe("a number");
    return Val::integer(value);
  }
  if (std::optional<Integer> exact = TRY(number(call)).toInteger())
    return Val(*exact);
  return truncateToInteger(call.builder, rounding(TRY(real(call))));
}

FailureOr<Val> toBool(Call &call) { return call.evaluator.truthOf(call[0].value); }
FailureOr<Val> toString(Call &call) { return call.evaluator.format(call[0].value); }
FailureOr<Val> toTuple(Call &call) { return Val::tuple(TRY(sequence(call))); }
FailureOr<Val> toList(Call &call) {
  return Val(Record{Record::Kind::Tuple, TRY(sequence(call)), {}, Record::list});
}

FailureOr<Val> makeSlice(Call &call) {
  Record slice{Record::Kind::Slice, {call[0].value, call[1].value, call[2].value}};
  if (call[1].value.is<Ellipsis>())
    slice.items = {Val(), call[0].value, Val()};
  return checkSize(call.builder, std::move(slice));
}

FailureOr<Val> length(Call &call) {
  if (call[0].value.asRecord(Record::Kind::Aggregate))
    return call.evaluator.call(TRY(call.evaluator.attribute(call[0].value, "__len__")), {});
  if (call[0].value.is<HostObject>())
    return call.evaluator.askPython("builtins.len", call[0].value);
  return Val::integer(std::ssize(TRY(sequence(call))));
}

FailureOr<Val> absolute(Call &call) {
  if (call[0].value.is<Tensor>())
    return call.evaluator.callWith(*call.evaluator.library.find("tl", "abs"), call[0].value);
  Val value = TRY(number(call));
  return foldUnary(call.builder, std::signbit(TRY(real(call))) ? Neg : Pos, value);
}

template <bool isMaximum>
FailureOr<Val> extremum(Call &call) {
  std::vector<Val> values = TRY(sequence(call));
  if (values.size() == 1)
    values = TRY(itemsOf(call.builder, Val(values.front())));
  if (values.empty())
    return call.error() << "'" << call.row.name() << "' needs at least one value";
  const Val &onTensors = *call.evaluator.library.find("tl", isMaximum ? "maximum" : "minimum");
  Val best = values.front();
  for (const Val &value : llvm::drop_begin(values)) {
    if (best.is<Tensor>() || value.is<Tensor>())
      best = TRY(call.evaluator.callWith(onTensors, {best, value, call["propagate_nan"].value}));
    else if (isTruthy(TRY(call.evaluator.truthOf(
                 TRY(call.evaluator.applyBinary(isMaximum ? Gt : Lt, value, best))))))
      best = value;
  }
  return best;
}

template <Operator op>
FailureOr<Val> accumulate(Call &call) {
  Val total = call[1].value;
  for (std::vector<Val> values = TRY(sequence(call)); const Val &value : values)
    total = TRY(call.evaluator.applyBinary(op, total, value));
  return total;
}

template <bool isAll>
FailureOr<Val> quantify(Call &call) {
  Val answer = isAll;
  for (std::vector<Val> values = TRY(sequence(call)); const Val &value : values)
    answer = TRY(call.evaluator.applyBinary(isAll ? BitAnd : BitOr, answer,
                                            TRY(call.evaluator.truthOf(value))));
  return answer;
}

FailureOr<Val> power(Call &call) {
  return call.evaluator.applyBinary(Pow, call[0].value, call[1].value);
}

FailureOr<Val> divmod(Call &call) {
  Val quotient = TRY(call.evaluator.applyBinary(FloorDiv, call[0].value, call[1].value));
  return Val::tuple({quotient, TRY(call.evaluator.applyBinary(Mod, call[0].value, call[1].value))});
}

FailureOr<Val> reversed(Call &call) {
  std::vector<Val> values = TRY(sequence(call));
  std::ranges::reverse(values);
  return Val::tuple(std::move(values));
}

FailureOr<Val> enumerate(Call &call) {
  std::vector<Val> values = TRY(sequence(call));
  Integer index(limits::integerBits, TRY(call["start"].integer()), /*isSigned=*/true);
  for (Val &value : values)
    value = Val::tuple({index++, value});
  return checkSize(call.builder, Val::tuple(std::move(values)));
}

FailureOr<Val> zip(Call &call) {
  std::vector<std::vector<Val>> columns;
  for (const Argument &argument : call[0].items()) {
    columns.push_back(TRY(itemsOf(call.builder, argument.value)));
    TRY(call.builder.checkBudget());
    if (columns.back().size() != columns.front().size() && TRY(call["strict"].flag()))
      return call.error() << "the sequences of a strict 'zip' differ in length";
  }
  std::vector<Val> rows;
  auto reaches = [&](const std::vector<Val> &column) { return rows.size() < column.size(); };
  while (!columns.empty() && llvm::all_of(columns, reaches)) {
    std::vector<Val> row;
    row.reserve(columns.size());
    for (const std::vector<Val> &column : columns)
      row.push_back(column[rows.size()]);
    rows.push_back(Val::tuple(std::move(row)));
  }
  return checkSize(call.builder, Val::tuple(std::move(rows)));
}

FailureOr<Val> hasAttribute(Call &call) {
  return Val(TRY(call.evaluator.findAttribute(call[0].value, TRY(call[1].string()))).has_value());
}

FailureOr<Val> getAttribute(Call &call) {
  if (!call[2].value.is<Ellipsis>() && !isTruthy(TRY(hasAttribute(call))))
    return call[2].value;
  return call.evaluator.attribute(call[0].value, TRY(call[1].string()));
}

FailureOr<Val> checkDomain(Call &call, double result) {
  if (!std::isfinite(result) && std::isfinite(TRY(real(call))))
    return call[0].mustBe("in the function's domain");
  return Val(result);
}

template <double (*function)(double)>
FailureOr<Val> ofReal(Call &call) {
  return checkDomain(call, function(TRY(real(call))));
}

template <double (*function)(double, double)>
FailureOr<Val> ofReals(Call &call) {
  double x = TRY(real(call, 0));
  return checkDomain(call, function(x, TRY(real(call, 1))));
}

FailureOr<Val> logarithm(Call &call) {
  return checkDomain(call, std::log(TRY(real(call))) /
                               (call[1].isNone() ? 1 : std::log(TRY(real(call, 1)))));
}

template <int... classes>
FailureOr<Val> isOfClass(Call &call) {
  return Val(llvm::is_contained({classes...}, std::fpclassify(TRY(real(call)))));
}

FailureOr<Val> gcd(Call &call) {
  Integer result(limits::integerBits, 0);
  for (int64_t value : TRY(call[0].integers()))
    result = llvm::APIntOps::GreatestCommonDivisor(
        result, Integer(limits::integerBits, value, /*isSigned=*/true).abs());
  return Val(result);
}

FailureOr<Val> bitLength(Call &call) {
  std::optional<Integer> value = call[0].value.toInteger();
  if (!value)
    return call[0].mustBe("an integer");
  return Val::integer(value->abs().getActiveBits());
}

template <bool atStart>
FailureOr<Val> hasAffix(Call &call) {
  StringRef text = TRY(call[0].string());
  bool found = false;
  for (const Argument &affix : call[1].items())
    found |= atStart ? text.starts_with(TRY(affix.string())) : text.ends_with(TRY(affix.string()));
  return Val(found);
}

template <std::string (StringRef::*convert)() const>
FailureOr<Val> changeCase(Call &call) {
  TRY(checkAscii(call.builder, TRY(call[0].string())));
  return Val::string((TRY(call[0].string()).*convert)());
}

FailureOr<Val> getOrDefault(Call &call) {
  const Val *value =
      TRY(findEntry(call.builder, *call.arguments[0].value.asRecord(), call[1].value));
  return value ? *value : call["default"].value;
}

template <size_t part>
FailureOr<Val> partOfDict(Call &call) {
  return call[0].value.asRecord()->items[part];
}

FailureOr<Val> entries(Call &call) {
  return call.evaluator.callWith(*call.evaluator.library.find("py", "zip"),
                                 call.arguments[0].value.asRecord()->items);
}

constexpr Builtin rows[] = {
    {"py.bool(x)", toBool},
    {"py.int(x)", toInteger<std::trunc>},
    {"py.float(x)", toFloat},
    {"py.str(x)", toString},
    {"py.tuple(iterable=())", toTuple},
    {"py.list(iterable=())", toList},
    {"tl.tuple(args, type=None)", toTuple},
    {"py.slice(start, stop=..., step=None)", makeSlice},
    {"tl.slice(start, stop, step)", makeSlice},
    {"py.len(object)", length},
    {"py.abs(x)", absolute},
    {"py.round(x)", toInteger<std::nearbyint>},
    {"py.max(*args, propagate_nan=None)", extremum<true>},
    {"py.min(*args, propagate_nan=None)", extremum<false>},
    {"py.sum(iterable, start=0)", accumulate<Add>},
    {"py.all(iterable)", quantify<true>},
    {"py.any(iterable)", quantify<false>},
    {"py.pow(base, exp)", power},
    {"py.divmod(a, b)", divmod},
    {"py.reversed(sequence)", reversed},
    {"py.enumerate(iterable, start=0)", enumerate},
    {"py.zip(*iterables, strict=False)", zip},
    {"py.hasattr(object, name)", hasAttribute},
    {"py.getattr(object, name, default=...)", getAttribute},

    {"number.bit_length(self)", bitLength},
    {"dict.get(self, key, default=None)", getOrDefault},
    {"dict.keys(self)", partOfDict<0>},
    {"dict.values(self)", partOfDict<1>},
    {"dict.items(self)", entries},
    {"str.startswith(self, prefix)", hasAffix<true>},
    {"str.endswith(self, suffix)", hasAffix<false>},
    {"str.lower(self)", changeCase<&StringRef::lower>},
    {"str.upper(self)", changeCase<&StringRef::upper>},

    {"math.floor(x)", toInteger<std::floor>},
    {"math.ceil(x)", toInteger<std::ceil>},
    {"math.trunc(x)", toInteger<std::trunc>},
    {"math.prod(iterable, start=1)", accumulate<Mul>},
    {"math.gcd(*integers)", gcd},
    {"math.isnan(x)", isOfClass<FP_NAN>},
    {"math.isinf(x)", isOfClass<FP_INFINITE>},
    {"math.isfinite(x)", isOfClass<FP_ZERO, FP_SUBNORMAL, FP_NORMAL>},
    {"math.log(x, base=None)", logarithm},
    {"math.log2(x)", ofReal<std::log2>},
    {"math.log10(x)", ofReal<std::log10>},
    {"math.log1p(x)", ofReal<std::log1p>},
    {"math.exp(x)", ofReal<std::exp>},
    {"math.exp2(x)", ofReal<std::exp2>},
    {"math.expm1(x)", ofReal<std::expm1>},
    {"math.sqrt(x)", ofReal<std::sqrt>},
    {"math.cbrt(x)", ofReal<std::cbrt>},
    {"math.fabs(x)", ofReal<std::fabs>},
    {"math.sin(x)", ofReal<std::sin>},
    {"math.cos(x)", ofReal<std::cos>},
    {"math.tan(x)", ofReal<std::tan>},
    {"math.asin(x)", ofReal<std::asin>},
    {"math.acos(x)", ofReal<std::acos>},
    {"math.atan(x)", ofReal<std::atan>},
    {"math.sinh(x)", ofReal<std::sinh>},
    {"math.cosh(x)", ofReal<std::cosh>},
    {"math.tanh(x)", ofReal<std::tanh>},
    {"math.erf(x)", ofReal<std::erf>},
    {"math.erfc(x)", ofReal<std::erfc>},
    {"math.gamma(x)", ofReal<std::tgamma>},
    {"math.pow(x, y)", ofReals<std::pow>},
    {"math.atan2(y, x)", ofReals<std::atan2>},
    {"math.hypot(x, y)", ofReals<std::hypot>},
    {"math.fmod(x, y)", ofReals<std::fmod>},
    {"math.copysign(x, y)", ofReals<std::copysign>},
};

} // namespace

ArrayRef<Builtin> pythonBuiltins() { return rows; }

} // namespace despina::frontend
