// Numbers, strings and f-strings.

#include "frontend/Limits.h"
#include "frontend/syntax/Parser.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"

namespace despina::frontend {

using Kind = Expr::Kind;

Parser::ExprResult Parser::parseNumber() {
  Span span = take().span;
  std::string spelt = span.text().lower();
  llvm::erase(spelt, '_');
  StringRef digits = spelt;
  if (digits.ends_with("j"))
    return make(Kind::Unsupported, span, {}, "a complex number");

  unsigned radix = 10;
  for (auto [prefix, base] : {std::pair("0x", 16), std::pair("0o", 8), std::pair("0b", 2)})
    if (radix == 10 && digits.consume_front(prefix))
      radix = base;
  if (digits.size() > size_t{4} * limits::integerBits)
    return error(span) << "this number has too many digits";

  if (radix == 10 && digits.find_first_of(".e") != StringRef::npos) {
    Expr *literal = make(Kind::Float, span);
    if (!llvm::to_float(digits, literal->real))
      return error(span) << "'" << span.text() << "' is not a number";
    return literal;
  }
  llvm::APInt value;
  if (digits.getAsInteger(radix, value) || (radix == 10 && digits[0] == '0' && !value.isZero()))
    return error(span) << "'" << span.text() << "' is not a number";
  if (value.getActiveBits() >= limits::integerBits)
    return error(span) << "this integer needs more than " << limits::integerBits << " bits";
  Expr *literal = make(Kind::Int, span);
  literal->integer = &tree.integers.emplace_back(value.zextOrTrunc(limits::integerBits));
  return literal;
}

/// Appends what the escape at the start of `rest`, after its backslash, stands for. Returns how
/// much of `rest` that used.
static size_t decodeEscape(StringRef rest, std::string &out) {
  if (rest.starts_with("\n"))
    return 1;
  if (size_t index = StringRef("\\'\"abfnrtv").find(rest.front()); index != StringRef::npos) {
    out += "\\'\"\a\b\f\n\r\t\v"[index];
    return 1;
  }
  size_t kind = StringRef("xuU").find(rest.front());
  bool isHex = kind != StringRef::npos;
  StringRef digits =
      isHex ? rest.substr(1, size_t{2} << kind)
            : rest.take_front(3).take_while([](char c) { return c >= '0' && c < '8'; });
  unsigned character = 0;
  std::array<char, UNI_MAX_UTF8_BYTES_PER_CODE_POINT> bytes{};
  char *end = bytes.data();
  if (digits.getAsInteger(isHex ? 16 : 8, character) ||
      !llvm::ConvertCodePointToUTF8(character, end)) {
    out += '\\';
    return 0;
  }
  out.append(bytes.data(), end);
  return digits.size() + (isHex ? 1 : 0);
}

/// Parses the field whose text starts `rest`, and returns the offset just past its '}'.
FailureOr<uint32_t> Parser::parseField(Span rest, Exprs &pieces) {
  Parser field(tree, TRY(tokenizeField(rest, diagnostic)), diagnostic);
  field.depth = depth + 1;
  field.function = function;
  const Expr *value = TRY(field.parseList(&Parser::parseStarred));
  if (field.peek().kind != Token::Kind::End)
    return field.expected("'}'");
  if (llvm::any_of(field.tokens, [](const Token &token) { return token.is(":="); }))
    value = make(Kind::Unsupported, value->span, {}, "an assignment inside an f-string");

  StringRef text = rest.source->text();
  uint32_t at = field.peek().span.begin;
  StringRef conversion;
  if (text[at] == '=') {
    at = text.find_first_not_of(' ', at + 1);
    pieces.push_back(make(Kind::String, rest, {}, text.slice(rest.begin, at)));
    conversion = text[at] == ':' ? "" : "r";
  }
  if (text[at] == '!' && at + 2 < rest.end) {
    conversion = text.substr(at + 1, 1);
    at += 2;
  }
  uint32_t formatBegin = text[at] == ':' ? at + 1 : at;
  for (int open = 1; at < rest.end; ++at) {
    open += static_cast<int>(text[at] == '{') - static_cast<int>(text[at] == '}');
    if (open > 0)
      continue;
    Exprs format;
    TRY(field.parsePieces({rest.source, formatBegin, at}, /*isRaw=*/true, /*isFormatted=*/true,
                          format));
    Span span{rest.source, rest.begin - 1, at + 1};
    pieces.push_back(
        make(Kind::Field, span, {value, make(Kind::Format, span, format)}, conversion));
    return at + 1;
  }
  return error(rest) << "this field of an f-string is never closed";
}

LogicalResult Parser::parsePieces(Span span, bool isRaw, bool isFormatted, Exprs &pieces) {
  StringRef text = span.source->text().take_front(span.end);
  std::string literal;
  auto flush = [&] {
    pieces.push_back(make(Kind::String, span, {}, StringRef(literal).copy(tree.arena)));
    literal.clear();
  };
  for (uint32_t at = span.begin; at < span.end;) {
    char c = text[at++];
    if (c == '\\' && !isRaw && text.substr(at).starts_with("N{")) {
      pieces.push_back(make(Kind::Unsupported, span, {}, "a character given by its name"));
    } else if (c == '\\' && !isRaw && at < span.end) {
      at += decodeEscape(text.substr(at), literal);
    } else if (isFormatted && (c == '{' || c == '}') && at < span.end && text[at] == c) {
      literal += text[at++];
    } else if (isFormatted && c == '{') {
      flush();
      at = TRY(parseField({span.source, at, span.end}, pieces));
    } else {
      literal += c;
    }
  }
  flush();
  return success();
}

LogicalResult Parser::parseStringPieces(Token token, Exprs &pieces) {
  StringRef prefix = token.text().take_while(llvm::isAlpha);
  if (prefix.contains_insensitive('b') || prefix.contains_insensitive('t')) {
    pieces.push_back(make(Kind::Unsupported, token.span, {}, "bytes or a template string"));
    return success();
  }
  StringRef quoted = token.text().substr(prefix.size());
  uint32_t quotes = quoted.size() >= 6 && quoted[1] == quoted[0] ? 3 : 1;
  Span inside{token.span.source, token.span.begin + static_cast<uint32_t>(prefix.size()) + quotes,
              token.span.end - quotes};
  return parsePieces(inside, prefix.contains_insensitive('r'), prefix.contains_insensitive('f'),
                     pieces);
}

Parser::ExprResult Parser::parseStrings() {
  Span first = peek().span;
  Exprs pieces;
  while (peek().kind == Token::Kind::String)
    TRY(parseStringPieces(take(), pieces));
  if (pieces.size() == 1)
    return make(pieces.front()->kind, first, {}, pieces.front()->text);
  return make(Kind::Format, since(first), pieces);
}

} // namespace despina::frontend
