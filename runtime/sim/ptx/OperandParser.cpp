#include "runtime/sim/ptx/OperandParser.h"

#include "llvm/ADT/StringExtras.h"

namespace despina::sim {

using llvm::StringRef;
using llvm::Twine;

void OperandParser::failAt(unsigned line, const Twine &message) {
  if (error.empty())
    error = ("line " + Twine(line) + " of the PTX: " + message).str();
  token = {Token::Kind::End, "", line};
}

void OperandParser::expected(const Twine &what) {
  fail("expected " + what + ", found " + (atEnd() ? "the end" : "`" + token.text.str() + "`"));
}

void OperandParser::expect(StringRef text) {
  if (!accept(text))
    expected("`" + text + "`");
}

StringRef OperandParser::expect(Token::Kind kind, StringRef what) {
  if (token.kind != kind)
    expected(what);
  return advance();
}

uint64_t OperandParser::parseInteger() {
  uint64_t value = 0;
  if (token.kind != Token::Kind::Number || token.text.rtrim('U').getAsInteger(0, value))
    expected("an integer");
  advance();
  return value;
}

void OperandParser::skipLine(unsigned line) {
  while (!atEnd() && token.line == line)
    advance();
}

void OperandParser::skipPastBraces() {
  for (int depth = 0; !atEnd();) {
    StringRef text = advance();
    depth += int(text == "{") - int(text == "}");
    if (depth <= 0 && (text == "}" || text == ";"))
      return;
  }
  expected("`}`");
}

Operand OperandParser::parseLabel() {
  Operand label;
  label.kind = Operand::Kind::Label;
  label.value = scopes.useLabel(expect(Token::Kind::Name, "a label"));
  return label;
}

Operand OperandParser::parseNumber(bool negative) {
  Operand operand;
  operand.text = token.text;
  StringRef digits = token.text;
  double decimal = 0;
  if (digits.consume_front_insensitive("0f") || digits.consume_front_insensitive("0d")) {
    bool single = llvm::toLower(token.text[1]) == 'f';
    operand.kind = single ? Operand::Kind::Single : Operand::Kind::Double;
    if (digits.getAsInteger(16, operand.value))
      expected("a number");
    operand.value ^= negative ? (single ? formatF32 : formatF64).signBit() : 0;
    advance();
  } else if (!digits.starts_with_insensitive("0x") &&
             digits.find_first_of(".eE") != StringRef::npos && llvm::to_float(digits, decimal)) {
    operand.kind = Operand::Kind::Double;
    operand.value = std::bit_cast<uint64_t>(negative ? -decimal : decimal);
    advance();
  } else {
    operand.kind = Operand::Kind::Integer;
    operand.value = negative ? -parseInteger() : parseInteger();
  }
  return operand;
}

Operand OperandParser::parseName() {
  StringRef text = expect(Token::Kind::Name, "an operand");
  std::string name = text.str();
  if (token.kind == Token::Kind::Directive)
    name += advance();
  std::optional<Operand> operand = scopes.lookup(name);
  if (!operand && llvm::is_contained({"%clock", "%clock64", "%globaltimer"}, name)) {
    operand.emplace().kind = Operand::Kind::Timer;
  } else if (!operand && name != "_") {
    fail("the simulator does not know the name `" + name + "`");
  }
  Operand result = operand.value_or(Operand());
  result.text = text;
  return result;
}

Operand OperandParser::parseOperand(unsigned depth) {
  Operand operand;
  operand.text = token.text;
  if (depth > 2) {
    expected("a register or a number");
  } else if (accept("{") || accept("(")) {
    operand.kind = Operand::Kind::List;
    StringRef closer = operand.text == "{" ? "}" : ")";
    if (token.text != closer) {
      do
        operand.elements.push_back(parseOperand(depth + 1));
      while (accept(","));
    }
    expect(closer);
  } else if (accept("[")) {
    operand.kind = Operand::Kind::Address;
    operand.elements.push_back(parseOperand(depth + 1));
    while (accept("+") || token.text == "-")
      operand.value += accept("-") ? -parseInteger() : parseInteger();
    while (accept(","))
      operand.elements.push_back(parseOperand(depth + 1));
    expect("]");
  } else if (token.kind == Token::Kind::String) {
    operand.kind = Operand::Kind::String;
    advance();
  } else if (accept("!")) {
    operand = parseName();
    operand.place.negated = true;
  } else if (bool negative = accept("-"); negative || token.kind == Token::Kind::Number) {
    operand = parseNumber(negative);
  } else {
    operand = parseName();
    while (operand.kind == Operand::Kind::Variable && accept("+"))
      operand.value += accept("-") ? -parseInteger() : parseInteger();
  }
  return operand;
}

} // namespace despina::sim
