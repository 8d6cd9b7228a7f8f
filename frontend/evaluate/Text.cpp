#include "frontend/evaluate/Text.h"

#include "frontend/evaluate/Constants.h"
#include "frontend/evaluate/Evaluator.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/Regex.h"

#include <cmath>

namespace despina::frontend {

FailureOr<Format> Format::parse(Builder &builder, StringRef text) {
  static const llvm::Regex grammar(
      "^(([ -~]?)([<>^=]))?([-+ ]?)(#?)(0?)([0-9]{0,3})(\\.([0-9]{1,2}))?([bdoxXeEfFgGs%]?)$");
  llvm::SmallVector<StringRef, 11> parts;
  if (!grammar.match(text, &parts))
    return builder.error() << "a kernel cannot use the format '" << text << "'" << note
                           << "it takes [[fill]align][sign][#][0][width][.precision][type], with "
                              "a type among 'bdoxXeEfFgGs%'";
  auto letterOf = [](StringRef part) { return part.empty() ? '\0' : part.front(); };
  Format format{text,
                letterOf(parts[2]),
                letterOf(parts[3]),
                letterOf(parts[4]),
                letterOf(parts[10]),
                !parts[5].empty(),
                !parts[6].empty()};
  llvm::to_integer(parts[7], format.width, 10);
  if (!parts[9].empty())
    llvm::to_integer(parts[9], format.precision.emplace(), 10);
  return format;
}

static Complaint doesNotSuit(Builder &builder, const Format &format, const Val &value) {
  return builder.error() << "the format '" << format.text << "' does not suit " << value;
}

FailureOr<std::string> Format::apply(Builder &builder, const Val &value) const {
  std::string prefix;
  std::string digits;
  bool isNegative = false;
  std::optional<Integer> integer = value.toInteger();
  if (const std::string *string = value.asString()) {
    if ((letter && letter != 's') || sign || isAlternate || align == '=' || !llvm::isASCII(*string))
      return doesNotSuit(builder, *this, value);
    digits = string->substr(0, precision.value_or(string->size()));
  } else if (value.isNumber() && isForFloats()) {
    double real = value.toDouble().value_or(0);
    isNegative = std::signbit(real) && !std::isnan(real);
    std::string pattern = isAlternate ? "%#.*" : "%.*";
    pattern += letter == '%' ? "f%%" : std::string{letter};
    llvm::raw_string_ostream(digits) << llvm::format(pattern.c_str(), precision.value_or(6),
                                                     std::abs(real) * (letter == '%' ? 100 : 1));
  } else if (integer && letter != 's' && !precision) {
    unsigned radix = letter == 'b' ? 2 : letter == 'o' ? 8 : llvm::toLower(letter) == 'x' ? 16 : 10;
    isNegative = integer->isNegative();
    digits = llvm::toString(integer->abs(), radix, /*Signed=*/false, /*formatAsCLiteral=*/false,
                            /*UpperCase=*/letter == 'X');
    prefix = isAlternate && radix != 10 ? std::string{'0', letter} : "";
  } else if (value.is<double>() && !letter && !precision && !isAlternate) {
    digits = value.str();
    isNegative = digits.front() == '-';
    digits.erase(0, isNegative ? 1 : 0);
  } else {
    return doesNotSuit(builder, *this, value);
  }
  if (isNegative || (sign && sign != '-'))
    prefix.insert(0, 1, isNegative ? '-' : sign);

  char side = align ? align : value.asString() ? '<' : padsWithZeros ? '=' : '>';
  std::string padding(width - std::min<size_t>(width, prefix.size() + digits.size()),
                      fill            ? fill
                      : padsWithZeros ? '0'
                                      : ' ');
  if (side == '=')
    return prefix + padding + digits;
  size_t before = side == '<' ? 0 : side == '^' ? padding.size() / 2 : padding.size();
  return padding.insert(before, prefix + digits);
}

FailureOr<std::string> Format::toPrintf(Builder &builder, DType type) const {
  if (text.empty())
    return std::string();
  bool suits = type.isFloat() ? !letter || isForFloats() : !isForFloats() && !precision;
  if (!suits || type.isPointer() || fill || StringRef("^=").contains(align) ||
      StringRef("bs%").contains(letter))
    return builder.error() << "the format '" << text << "' cannot be applied at run time to "
                           << type;
  std::string conversion = align == '<' ? "-" : "";
  conversion += sign && sign != '-' ? std::string{sign} : "";
  conversion += std::string(isAlternate ? "#" : "") + (padsWithZeros ? "0" : "");
  conversion +=
      (width ? llvm::utostr(width) : "") + (precision ? "." + llvm::utostr(*precision) : "");
  if (type.isFloat())
    return conversion + (letter ? letter : 'g');
  return conversion + "ll" + (letter && letter != 'd' ? letter : type.isSigned() ? 'd' : 'u');
}

FailureOr<Val> joinTexts(Builder &builder, const Val &left, const Val &right) {
  const Record *first = left.asRecord(Record::Kind::Text);
  const Record *second = right.asRecord(Record::Kind::Text);
  if ((!first && !second) || (!first && !left.asString()) || (!second && !right.asString()))
    return foldBinary(builder, Operator::Add, left, right);
  Record joined{Record::Kind::Text, first ? first->items : std::vector{left}};
  ArrayRef<Val> rest = second ? ArrayRef(second->items) : ArrayRef(right);
  joined.items.back() = TRY(foldBinary(builder, Operator::Add, joined.items.back(), rest.front()));
  llvm::append_range(joined.items, rest.drop_front());
  return checkSize(builder, std::move(joined));
}

FailureOr<Val> Evaluator::format(const Val &value, StringRef conversion, StringRef specification) {
  if (!llvm::is_contained({"", "r", "s"}, conversion))
    return builder.error() << "a kernel cannot use the conversion '!" << conversion << "'";
  Val known = value.mapLeaves([&](const Val &leaf) { return builder.folded(leaf); });
  Val empty = Val::string("");
  if (known.is<Tensor>()) {
    TRY(Format::parse(builder, specification));
    return Val(Record{Record::Kind::Text, {empty, known, Val::string(specification.str()), empty}});
  }

  bool isUnknown = known.anyPart([](const Val &part) { return part.is<Tensor>(); });
  if (isUnknown && !specification.empty())
    return builder.error() << "a format does not apply to " << value;
  if (isUnknown && known.asTuple()) {
    Val text = Val::string("(");
    for (auto [index, item] : llvm::enumerate(known.asTuple()->items)) {
      text = TRY(joinTexts(builder, text, Val::string(index > 0 ? ", " : "")));
      text = TRY(joinTexts(builder, text, TRY(format(item, "r"))));
    }
    return joinTexts(builder, text, Val::string(")"));
  }
  if (known.asRecord(Record::Kind::Text))
    return known;

  if (!isUnknown && known.involvesHost()) {
    if (conversion.empty())
      return askPython("builtins.format", {known, Val::string(specification.str())});
    known = TRY(askPython(conversion == "r" ? "builtins.repr" : "builtins.str", known));
  } else if (!conversion.empty() || specification.empty()) {
    known = Val::string(conversion == "r" ? known.repr() : known.str());
  }
  if (specification.empty())
    return known;
  return Val::string(TRY(TRY(Format::parse(builder, specification)).apply(builder, known)));
}

FailureOr<Val> Evaluator::evaluateFormat(const Expr &expr) {
  if (expr.kind == Expr::Kind::Field) {
    Val value = TRY(evaluate(*expr.operands[0]));
    Val specification = TRY(evaluate(*expr.operands[1]));
    if (!specification.asString())
      return builder.error() << "a format must be known at compile time";
    return format(value, expr.text, *specification.asString());
  }
  Val text = Val::string("");
  for (const Expr *piece : expr.operands)
    text = TRY(joinTexts(builder, text, TRY(evaluate(*piece))));
  return text;
}

} // namespace despina::frontend
