#include "graph/plan/Text.h"

#include <cfloat>
#include <charconv>

using namespace mlir;

namespace despina::graph {
namespace {

Expression fromDouble(double value, Type type) {
  if (!std::isfinite(value))
    return {std::isnan(value) ? "float(\"nan\")"
            : value > 0       ? "float(\"inf\")"
                              : "float(\"-inf\")",
            type, Precedence::Primary, true};
  char digits[32];
  // A float32 is written with the fewest digits that give it back.
  bool isSingle = type.isF32() && std::abs(value) < FLT_MAX && std::abs(value) >= FLT_MIN;
  std::string text(digits, isSingle ? std::to_chars(digits, std::end(digits), float(value)).ptr
                                    : std::to_chars(digits, std::end(digits), value).ptr);
  if (text.find_first_of(".e") == std::string::npos)
    text += ".0";
  Expression number{text, type, text[0] == '-' ? Precedence::Prefix : Precedence::Primary, true};
  return isSingle || (type.isF32() && value == 0) ? number : number.typed();
}

Expression fromInteger(int64_t value, Type type) {
  Expression number{llvm::itostr(value), type, value < 0 ? Precedence::Prefix : Precedence::Primary,
                    true};
  return type.getIntOrFloatBitWidth() >= 32 && llvm::isInt<31>(value) ? number : number.typed();
}

} // namespace

Expression Expression::number(Attribute value, Type type) {
  if (auto real = dyn_cast<FloatAttr>(value))
    return fromDouble(real.getValueAsDouble(), type);
  return fromInteger(cast<IntegerAttr>(value).getInt(), type);
}

Expression Expression::identityOf(const Combiner &combiner, Type type) {
  if (isa<FloatType>(type))
    return fromDouble(std::array<double, 4>{0, 1, -INFINITY, INFINITY}[combiner.identity], type);
  unsigned bits = type.getIntOrFloatBitWidth();
  return fromInteger(
      std::array<int64_t, 4>{0, 1, llvm::minIntN(bits), llvm::maxIntN(bits)}[combiner.identity],
      type);
}

Expression Expression::apply(const Function &function, Type type, ArrayRef<Expression> operands) {
  bool isInfix = function.precedence != Precedence::Primary;
  bool hasTile =
      !llvm::all_of(operands, [](const Expression &operand) { return operand.isLiteral; });
  std::string text;
  for (StringRef rest = function.format; !rest.empty();) {
    auto [plain, tail] = rest.split('$');
    text += plain;
    if (tail.empty())
      break;
    unsigned position = tail[0] - '0';
    Expression operand = operands[position];
    if (operand.isLiteral && !(hasTile && (isInfix || operand.type.isF32())))
      operand = operand.typed();
    // Operators group from the left, but comparisons would chain.
    bool mayTie = position == 0 && function.precedence != Precedence::Compare;
    text += isInfix ? operand.within(Precedence(int(function.precedence) + !mayTie)) : operand.text;
    rest = tail.drop_front();
  }
  return {text, type, function.precedence};
}

std::string Expression::within(Precedence least) const {
  return precedence < least ? "(" + text + ")" : text;
}

Expression Expression::then(const Twine &suffix) const {
  return {typed().within(Precedence::Primary) + suffix.str(), type};
}

Expression Expression::to(Type wanted) const {
  return wanted == type ? *this : Expression{then(".to(" + nameOf(wanted) + ")").text, wanted};
}

Expression Expression::typed() const {
  return isLiteral ? Expression{"tl.full((), " + text + ", " + nameOf(type) + ")", type} : *this;
}

Expression Expression::arranged(ArrayRef<Axis> from, ArrayRef<Axis> to) const {
  SmallVector<int64_t> order;
  SmallVector<StringRef> subscripts;
  for (Axis axis : to)
    if (const Axis *found = llvm::find(from, axis); found != from.end()) {
      order.push_back(found - from.begin());
      subscripts.push_back(":");
    } else if (!order.empty()) {
      subscripts.push_back("None");
    }
  Expression result = llvm::is_sorted(order) ? *this
                      : order.size() == 2    ? then(".T")
                                             : then(".permute" + tupleOf(order));
  return subscripts.size() == order.size() ? result
                                           : result.then("[" + llvm::join(subscripts, ", ") + "]");
}

std::string nameOf(Type type) {
  const char *family = type.isBF16()              ? "bfloat"
                       : isa<FloatType>(type)     ? "float"
                       : type.isUnsignedInteger() ? "uint"
                                                  : "int";
  return llvm::formatv("tl.{0}{1}", family, type.getIntOrFloatBitWidth());
}

std::string tupleOf(ArrayRef<int64_t> numbers) {
  return llvm::formatv("({0:$[, ]}{1})", llvm::make_range(numbers.begin(), numbers.end()),
                       numbers.size() == 1 ? "," : "");
}

Names::Names() {
  // Python's keywords, and the other names that a kernel uses.
  for (StringRef word : llvm::split(
           "False None True and as assert async await break class continue def del elif else "
           "except "
           "finally for from global if import in is lambda nonlocal not or pass raise return try "
           "while with yield despina float libdevice range tl",
           ' '))
    taken[word] = 1;
}

std::string Names::fresh(StringRef wish) {
  std::string stem = wish.empty() || llvm::isDigit(wish[0]) ? "t" : "";
  for (char letter : wish)
    stem += llvm::isAlnum(letter) ? letter : '_';
  std::string name = stem;
  while (!taken.try_emplace(name, 1).second)
    name = stem + (llvm::isDigit(stem.back()) ? "_" : "") + llvm::utostr(++taken[stem]);
  return name;
}

void Writer::line(const Twine &text) { body += std::string(4 * indent, ' ') + text.str() + "\n"; }

Expression Writer::define(StringRef wish, const Expression &value) {
  std::string name = names.fresh(wish);
  line(name + " = " + value.typed().text);
  return {name, value.type};
}

std::string Writer::pointer(TensorId id) {
  std::string &name = pointers[bufferOf(graph, id)];
  return name.empty() ? name = names.fresh(nameFor(id) + "_ptr") : name;
}

std::string Writer::symbol(unsigned number) {
  std::string own = "s" + llvm::utostr(number), &name = symbols[own];
  return name.empty() ? name = names.fresh(own) : name;
}

std::string Writer::size(Index index) {
  return index.print([&](const Atom &atom) { return symbol(atom.number); });
}

std::string bufferOf(const Graph &graph, TensorId id) {
  return graph[id].buffer.empty() ? "temporary" + llvm::utostr(id) : graph[id].buffer.str();
}

} // namespace despina::graph
