#include "frontend/evaluate/Constants.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/APSInt.h"
#include "llvm/ADT/StringExtras.h"

#include <cmath>

namespace despina::frontend {

using enum Operator;

static std::partial_ordering compareNumbers(const Val &a, const Val &b) {
  std::optional<Integer> x = a.toInteger();
  std::optional<Integer> y = b.toInteger();
  if (x && y)
    return static_cast<int>(x->sgt(*y)) <=> static_cast<int>(x->slt(*y));
  return a.toDouble() <=> b.toDouble();
}

static size_t placeAmong(ArrayRef<Val> keys, const Val &key) {
  return llvm::find_if(keys, [&](const Val &each) { return areEqual(each, key); }) - keys.begin();
}

bool areEqual(const Val &a, const Val &b) {
  if (a.isNumber() && b.isNumber())
    return compareNumbers(a, b) == 0;
  if (a.asTuple() && b.asTuple())
    return llvm::equal(a.asTuple()->items, b.asTuple()->items, areEqual);
  const Record *x = a.asRecord(Record::Kind::Dict);
  const Record *y = b.asRecord(Record::Kind::Dict);
  if (x && y && x->keys().size() == y->keys().size())
    return llvm::all_of_zip(x->keys(), x->values(), [&](const Val &key, const Val &value) {
      size_t place = placeAmong(y->keys(), key);
      return place < y->keys().size() && areEqual(value, y->values()[place]);
    });
  return a.isIdentical(b);
}

static std::optional<std::partial_ordering> compare(const Val &a, const Val &b) {
  if (a.isNumber() && b.isNumber())
    return compareNumbers(a, b);
  if (a.asString() && b.asString())
    return *a.asString() <=> *b.asString();
  if (!a.asTuple() || !b.asTuple())
    return std::nullopt;
  for (auto [x, y] : llvm::zip(a.asTuple()->items, b.asTuple()->items))
    if (!areEqual(x, y))
      return compare(x, y);
  return a.asTuple()->items.size() <=> b.asTuple()->items.size();
}

bool isTruthy(const Val &value) {
  if (value.isNumber())
    return value.toDouble() != 0.0;
  if (const std::string *text = value.asString())
    return !text->empty();
  if (const Record *tuple = value.asTuple())
    return !tuple->items.empty();
  if (const Record *dict = value.asRecord(Record::Kind::Dict))
    return !dict->keys().empty();
  return !value.isNone();
}

static Complaint tooWide(Builder &builder) {
  return builder.error() << "this integer needs more than " << limits::integerBits << " bits";
}

static Complaint tooLong(Builder &builder) {
  return builder.error() << "this sequence is longer than the limit of " << limits::sequenceLength;
}

static Complaint unsupported(Builder &builder, Operator op, const Val &left, const Val &right) {
  return builder.error() << "cannot apply '" << spelling(op) << "' to " << left << " and " << right;
}

FailureOr<Val> checkSize(Builder &builder, Val value) {
  const Record *record = value.asRecord();
  if (record && record->depth > limits::syntaxDepth)
    return builder.error() << "tuples are nested more than " << limits::syntaxDepth << " deep";
  if ((record && record->weight > limits::sequenceLength + 1) ||
      (value.asString() && value.asString()->size() > limits::sequenceLength))
    return tooLong(builder);
  builder.spend(record ? record->weight : 0);
  return value;
}

FailureOr<Val> truncateToInteger(Builder &builder, double value) {
  llvm::APSInt result(limits::integerBits, /*isUnsigned=*/false);
  bool isExact = false;
  if (llvm::APFloat(value).convertToInteger(result, llvm::RoundingMode::TowardZero, &isExact) ==
      llvm::APFloat::opInvalidOp)
    return builder.error() << "cannot make an integer of " << Val(value);
  return Val(result);
}

FailureOr<Val> foldUnary(Builder &builder, Operator op, const Val &operand) {
  if (const auto *real = operand.as<double>(); real && op != Invert)
    return Val(op == Neg ? -*real : *real);
  std::optional<Integer> value = operand.toInteger();
  if (!value)
    return builder.error() << "cannot apply '" << spelling(op) << "' to " << operand;
  if (op == Neg)
    return foldBinary(builder, Sub, Val::integer(0), operand);
  return Val(op == Invert ? ~*value : *value);
}

static Integer power(Integer base, Integer exponent, bool &overflows) {
  Integer result(limits::integerBits, 1);
  while (!exponent.isZero() && !overflows) {
    if (exponent[0])
      result = result.smul_ov(base, overflows);
    exponent.lshrInPlace(1);
    if (!exponent.isZero() && !overflows)
      base = base.smul_ov(base, overflows);
  }
  return result;
}

static FailureOr<Val> foldIntegers(Builder &builder, Operator op, const Integer &a,
                                   const Integer &b) {
  if ((op == Shl || op == Shr) && b.isNegative())
    return builder.error() << "cannot shift by a negative count";
  bool overflows = false;
  auto compute = [&]() -> Integer {
    switch (op) {
    case Add:
      return a.sadd_ov(b, overflows);
    case Sub:
      return a.ssub_ov(b, overflows);
    case Mul:
      return a.smul_ov(b, overflows);
    case FloorDiv:
      return a.sfloordiv_ov(b, overflows);
    case Mod:
      return a - a.sfloordiv_ov(b, overflows) * b;
    case Pow:
      return power(a, b, overflows);
    case Shl:
      return a.isZero() ? a : a.sshl_ov(b, overflows);
    case Shr:
      return a.ashr(b);
    case BitAnd:
      return a & b;
    case BitOr:
      return a | b;
    default:
      return a ^ b;
    }
  };
  Integer result = compute();
  if (overflows)
    return tooWide(builder);
  return Val(result);
}

static std::optional<double> foldFloats(Operator op, double a, double b) {
  auto remainder = [&] {
    double rest = std::fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : std::copysign(rest, b);
  };
  switch (op) {
  case Add:
    return a + b;
  case Sub:
    return a - b;
  case Mul:
    return a * b;
  case Div:
    return a / b;
  case FloorDiv:
    return std::round((a - remainder()) / b);
  case Mod:
    return remainder();
  case Pow:
    return std::pow(a, b);
  default:
    return std::nullopt;
  }
}

static FailureOr<Val> foldNumbers(Builder &builder, Operator op, const Val &left,
                                  const Val &right) {
  if ((op == Div || op == FloorDiv || op == Mod) && !isTruthy(right))
    return builder.error() << "division by zero";
  std::optional<Integer> a = left.toInteger();
  std::optional<Integer> b = right.toInteger();
  if (a && b && op != Div && op != MatMul && (op != Pow || !b->isNegative())) {
    Val result = TRY(foldIntegers(builder, op, *a, *b));
    return left.is<bool>() && right.is<bool>() && op >= BitAnd ? Val(isTruthy(result)) : result;
  }
  double x = left.toDouble().value_or(0);
  double y = right.toDouble().value_or(0);
  std::optional<double> result = foldFloats(op, x, y);
  if (!result || (op == Pow && std::isfinite(x) && std::isfinite(y) && !std::isfinite(*result)))
    return unsupported(builder, op, left, right);
  return Val(*result);
}

static FailureOr<Val> foldComparison(Builder &builder, Operator op, const Val &left,
                                     const Val &right) {
  if (op == Eq || op == Ne)
    return Val(areEqual(left, right) == (op == Eq));
  if (op == In || op == NotIn) {
    if (left.asString() && right.asString())
      return Val(StringRef(*right.asString()).contains(*left.asString()) == (op == In));
    std::vector<Val> items = TRY(itemsOf(builder, right));
    return Val(llvm::any_of(items, [&](const Val &item) { return areEqual(left, item); }) ==
               (op == In));
  }
  std::optional<std::partial_ordering> order = compare(left, right);
  if (!order)
    return unsupported(builder, op, left, right);
  if (*order == 0)
    return Val(op == Le || op == Ge);
  return Val(op == Lt || op == Le ? *order < 0 : *order > 0);
}

Val sequenceLike(const Record &like, std::vector<Val> items) {
  return Record{Record::Kind::Tuple, std::move(items), {}, like.isList() ? Record::list : ""};
}

LogicalResult checkAscii(Builder &builder, StringRef text) {
  if (!llvm::isASCII(text))
    return builder.error() << "a kernel can take apart only a string of ASCII characters";
  return success();
}

template <typename Sequence>
static FailureOr<Sequence> repeat(Builder &builder, const Sequence &sequence, int64_t times) {
  if (!sequence.empty() && times > limits::sequenceLength / std::ssize(sequence))
    return tooLong(builder);
  Sequence result;
  for (int64_t i = 0; i < times && !sequence.empty(); ++i)
    llvm::append_range(result, sequence);
  return result;
}

FailureOr<Val> foldBinary(Builder &builder, Operator op, const Val &left, const Val &right) {
  if (isComparison(op))
    return foldComparison(builder, op, left, right);
  if (left.isNumber() && right.isNumber())
    return foldNumbers(builder, op, left, right);
  if (op == Add && left.asString() && right.asString())
    return checkSize(builder, Val::string(*left.asString() + *right.asString()));
  if (op == Add && left.asTuple() && right.asTuple()) {
    std::vector<Val> items = left.asTuple()->items;
    llvm::append_range(items, right.asTuple()->items);
    return checkSize(builder, sequenceLike(*left.asTuple(), std::move(items)));
  }
  const Val &sequence = left.isNumber() ? right : left;
  std::optional<int64_t> times = (left.isNumber() ? left : right).toInt64();
  if (op == Mul && times && sequence.asTuple())
    return checkSize(
        builder,
        sequenceLike(*sequence.asTuple(), TRY(repeat(builder, sequence.asTuple()->items, *times))));
  if (op == Mul && times && sequence.asString())
    return Val::string(TRY(repeat(builder, *sequence.asString(), *times)));
  return unsupported(builder, op, left, right);
}

/// A bound of a slice or a range. The cap keeps arithmetic on bounds from overflowing.
static FailureOr<int64_t> boundOf(Builder &builder, const Val &bound) {
  constexpr int64_t cap = int64_t{1} << 60;
  std::optional<int64_t> value = builder.folded(bound).toInt64();
  if (!value || *value > cap || *value < -cap)
    return builder.error() << "expected an integer that is known at compile time, found " << bound;
  return *value;
}

static FailureOr<Progression> between(Builder &builder, int64_t start, int64_t stop, int64_t step) {
  if (step == 0)
    return builder.error() << "the step must not be zero";
  return Progression{start, step, std::max<int64_t>(0, llvm::divideCeilSigned(stop - start, step))};
}

FailureOr<Progression> resolveSlice(Builder &builder, const Record &slice, int64_t length) {
  int64_t step = slice.items[2].isNone() ? 1 : TRY(boundOf(builder, slice.items[2]));
  int64_t lowest = step < 0 ? -1 : 0;
  auto place = [&](const Val &bound, bool atLowEnd) -> FailureOr<int64_t> {
    if (bound.isNone())
      return atLowEnd ? lowest : lowest + length;
    int64_t value = TRY(boundOf(builder, bound));
    return std::clamp(value < 0 ? value + length : value, lowest, lowest + length);
  };
  int64_t start = TRY(place(slice.items[0], step > 0));
  int64_t stop = TRY(place(slice.items[1], step < 0));
  return between(builder, start, stop, step);
}

FailureOr<int64_t> resolveIndex(Builder &builder, const Val &index, int64_t length) {
  int64_t value = TRY(boundOf(builder, index));
  if (value < -length || value >= length)
    return builder.error() << "index " << value << " is out of range for a length of " << length;
  return value < 0 ? value + length : value;
}

static FailureOr<size_t> placeOfKey(Builder &builder, ArrayRef<Val> keys, Val &key) {
  key = key.mapLeaves([&](const Val &leaf) { return builder.folded(leaf); });
  if (key.anyPart([](const Val &part) { return part.is<Tensor>() || part.is<HostObject>(); }))
    return builder.error() << "a key must be a number, a string or a type that is known at compile "
                           << "time, or a tuple of them, but this is " << key;
  builder.spend(keys.size());
  TRY(builder.checkBudget());
  return placeAmong(keys, key);
}

FailureOr<Val> makeDict(Builder &builder, ArrayRef<std::pair<Val, Val>> entries) {
  std::vector<Val> keys;
  std::vector<Val> values;
  for (auto [key, value] : entries) {
    size_t place = TRY(placeOfKey(builder, keys, key));
    if (place == keys.size())
      keys.push_back(key);
    values.resize(keys.size());
    values[place] = value;
  }
  return checkSize(builder, Record{Record::Kind::Dict, {Val::tuple(keys), Val::tuple(values)}});
}

FailureOr<const Val *> findEntry(Builder &builder, const Record &dict, const Val &key) {
  Val known = key;
  size_t place = TRY(placeOfKey(builder, dict.keys(), known));
  return place < dict.keys().size() ? &dict.values()[place] : nullptr;
}

Val typeOfConstant(const Val &value) {
  return Record{Record::Kind::TypeOf, {value}, {}, "constexpr_type"};
}

FailureOr<std::vector<Val>> itemsOf(Builder &builder, const Val &sequence) {
  std::vector<Val> items;
  if (const Record *tuple = sequence.asTuple()) {
    items = tuple->items;
  } else if (const Record *dict = sequence.asRecord(Record::Kind::Dict)) {
    items = dict->keys();
  } else if (const std::string *text = sequence.asString()) {
    TRY(checkAscii(builder, *text));
    for (char c : *text)
      items.push_back(Val::string({c}));
  } else if (sequence.asRecord(Record::Kind::Range) ||
             sequence.asRecord(Record::Kind::StaticRange)) {
    ArrayRef<Val> bounds = sequence.asRecord()->items;
    int64_t start = TRY(boundOf(builder, bounds[0]));
    int64_t stop = TRY(boundOf(builder, bounds[1]));
    Progression range = TRY(between(builder, start, stop, TRY(boundOf(builder, bounds[2]))));
    if (range.count > limits::sequenceLength)
      return builder.error() << "cannot unroll " << range.count << " trips; the limit is "
                             << limits::sequenceLength << note
                             << "a loop over 'range' is not unrolled";
    for (int64_t i = 0; i < range.count; ++i)
      items.push_back(Val::integer(range.start + i * range.step));
  } else {
    return builder.error() << "expected a tuple or a range, found " << sequence;
  }
  builder.spend(items.size());
  return items;
}

} // namespace despina::frontend
