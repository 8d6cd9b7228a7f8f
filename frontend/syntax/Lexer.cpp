#include "frontend/syntax/Lexer.h"

#include "frontend/Limits.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/UnicodeCharRanges.h"

namespace despina::frontend {
namespace {

/// Whether a character past ASCII is a space, a mark of punctuation or a symbol: what a word
/// processor or a web page puts in pasted code. Any other may be part of a name.
bool isStray(llvm::UTF32 character) {
  static constexpr llvm::sys::UnicodeCharRange ranges[] = {
      {0x80, 0xA9},     {0xAB, 0xB4},     {0xB6, 0xB6},     {0xB8, 0xB9},     {0xBB, 0xBF},
      {0xD7, 0xD7},     {0xF7, 0xF7},     {0x2000, 0x203E}, {0x2041, 0x2070}, {0x2190, 0x2BFF},
      {0x3000, 0x3004}, {0xFEFF, 0xFEFF}, {0xFF01, 0xFF0F}, {0xFF1A, 0xFF20}};
  return llvm::sys::UnicodeCharSet(ranges).contains(character);
}

bool isStringPrefix(StringRef name) {
  return name.size() <= 2 &&
         llvm::is_contained({"r", "u", "b", "f", "t", "br", "rb", "fr", "rf", "tr", "rt"},
                            name.lower());
}

class Lexer {
public:
  Lexer(Span span, Diagnostic &diagnostic)
      : source(span.source), text(source->text().take_front(span.end)), at(span.begin),
        diagnostic(diagnostic) {}

  FailureOr<std::vector<Token>> lexLines() {
    while (at < text.size()) {
      uint32_t lineStart = at;
      skipWhile(" \t\f");
      if (peek() == '#' || peek() == '\n') {
        at = text.find('\n', at) + 1;
        continue;
      }
      TRY(indentTo(lineStart));
      while (at < text.size() && (peek() != '\n' || !brackets.empty()))
        TRY(lexToken());
      if (!brackets.empty())
        return complain(diagnostic, brackets.back())
               << "'" << brackets.back().text() << "' is never closed";
      at = std::min<uint32_t>(at, text.size() - 1);
      push(Token::Kind::Newline, at);
      ++at;
    }
    at = text.size() - 1;
    for (size_t level = 1; level < indents.size(); ++level)
      push(Token::Kind::Dedent, at);
    push(Token::Kind::End, at);
    return std::move(tokens);
  }

  FailureOr<std::vector<Token>> lexField() {
    auto atFieldEnd = [&] {
      return brackets.empty() && StringRef("}:!=").contains(peek()) && peek(1) != '=';
    };
    while (at < text.size() && !atFieldEnd())
      TRY(lexToken());
    push(Token::Kind::End, at);
    return std::move(tokens);
  }

private:
  char peek(uint32_t ahead = 0) const { return at + ahead < text.size() ? text[at + ahead] : '\n'; }
  void skipWhile(StringRef characters) {
    at = std::min(text.find_first_not_of(characters, at), text.size());
  }
  void push(Token::Kind kind, uint32_t begin) { tokens.push_back({kind, {source, begin, at}}); }
  Complaint error(uint32_t begin, uint32_t length = 1) {
    return complain(diagnostic, {source, begin, begin + length});
  }

  /// As in Python, two indentations must compare alike whether a tab is worth one column or eight.
  struct Indentation {
    unsigned wide = 0;
    unsigned narrow = 0;
  };

  LogicalResult indentTo(uint32_t lineStart) {
    Indentation now;
    for (char c : text.slice(lineStart, at))
      now = c == '\f'
                ? Indentation()
                : Indentation{c == '\t' ? now.wide / 8 * 8 + 8 : now.wide + 1, now.narrow + 1};
    if (indents.empty())
      indents.push_back(now);

    bool consistent = true;
    if (now.wide > indents.back().wide) {
      if (indents.size() > limits::syntaxDepth)
        return error(at) << "blocks are nested more than " << limits::syntaxDepth << " deep";
      consistent = now.narrow > indents.back().narrow;
      indents.push_back(now);
      push(Token::Kind::Indent, at);
    }
    while (indents.size() > 1 && now.wide < indents.back().wide) {
      indents.pop_back();
      push(Token::Kind::Dedent, at);
    }
    if (now.wide != indents.back().wide)
      return error(at) << "this line's indentation matches no enclosing block";
    if (!consistent || now.narrow != indents.back().narrow)
      return error(at) << "tabs and spaces are mixed in this block's indentation";
    return success();
  }

  /// Reads one token, or some of the space between two.
  LogicalResult lexToken() {
    // Real code has four bytes or more to a token. Denser text would take seconds to parse.
    if (constexpr size_t most = limits::sourceBytes / 4; tokens.size() > most)
      return error(at) << "the source has more than the limit of " << most << " tokens";
    uint32_t begin = at;
    char c = peek();
    if (c == ' ' || c == '\t' || c == '\f' || c == '\n') {
      ++at;
    } else if (c == '#') {
      at = std::min(text.find('\n', at), text.size());
    } else if (c == '\\') {
      if (peek(1) != '\n')
        return error(at) << "nothing may follow a '\\' that continues a line, not even a space";
      at += 2;
    } else if (llvm::isDigit(c) || (c == '.' && llvm::isDigit(peek(1)))) {
      skipNumber();
      push(Token::Kind::Number, begin);
    } else if (llvm::isAlpha(c) || c == '_' || c == '"' || c == '\'' || !llvm::isASCII(c)) {
      TRY(skipName());
      bool isString = startsString(begin);
      if (isString)
        TRY(skipString(begin, 0));
      push(isString ? Token::Kind::String : Token::Kind::Name, begin);
    } else {
      return lexSymbol();
    }
    return success();
  }

  void skipNumber() {
    bool isHex = text.substr(at).starts_with_insensitive("0x");
    auto isExponentSign = [&] {
      return !isHex && (peek() == '+' || peek() == '-') && llvm::toLower(text[at - 1]) == 'e';
    };
    while (llvm::isAlnum(peek()) || peek() == '_' || peek() == '.' || isExponentSign())
      ++at;
  }

  LogicalResult skipName() {
    while (llvm::isAlnum(peek()) || peek() == '_' || !llvm::isASCII(peek())) {
      const llvm::UTF8 *next = text.bytes_begin() + at;
      llvm::UTF32 character = 0;
      if (llvm::convertUTF8Sequence(&next, text.bytes_end(), &character, llvm::strictConversion) !=
          llvm::conversionOK)
        return error(at) << "the source is not UTF-8" << note << "save the file as UTF-8";
      uint32_t length = next - text.bytes_begin() - at;
      if (isStray(character))
        return error(at, length) << "invalid character '" << text.substr(at, length) << "' (U+"
                                 << llvm::format_hex_no_prefix(character, 4, true) << ")";
      at += length;
    }
    return success();
  }

  bool startsString(uint32_t begin) const {
    return (peek() == '"' || peek() == '\'') &&
           (begin == at || isStringPrefix(text.slice(begin, at)));
  }

  /// From the opening quote. The fields of an f-string may hold strings in the same quotes.
  LogicalResult skipString(uint32_t begin, unsigned depth) {
    if (depth > limits::syntaxDepth)
      return error(begin) << "strings are nested more than " << limits::syntaxDepth << " deep";
    bool isFormatted = text.slice(begin, at).contains_insensitive('f');
    StringRef quote = text.substr(at, peek(1) == peek() && peek(2) == peek() ? 3 : 1);
    at += quote.size();
    unsigned openFields = 0;
    while (openFields > 0 || !text.substr(at).starts_with(quote)) {
      if (at >= text.size() || (peek() == '\n' && quote.size() == 1 && openFields == 0))
        return error(begin) << "this string is never closed";
      if (openFields > 0 && (peek() == '"' || peek() == '\'')) {
        TRY(skipString(at - (llvm::toLower(text[at - 1]) == 'f' ? 1 : 0), depth + 1));
        continue;
      }
      if ((peek() == '\\' && peek(1) != '{') ||
          (openFields == 0 && peek() == '{' && peek(1) == '{'))
        ++at;
      else if (isFormatted && peek() == '{')
        ++openFields;
      else if (openFields > 0 && peek() == '}')
        --openFields;
      ++at;
    }
    at += quote.size();
    return success();
  }

  LogicalResult lexSymbol() {
    static constexpr StringRef compounds[] = {"**=", "//=", ">>=", "<<=", "...", "**", "//", ">>",
                                              "<<",  "<=",  ">=",  "==",  "!=",  "->", "+=", "-=",
                                              "*=",  "/=",  "%=",  "&=",  "|=",  "^=", "@=", ":="};
    uint32_t begin = at;
    char c = peek();
    if (!StringRef("()[]{},:;.+-*/%&|^~<>=@").contains(c) && !text.substr(at).starts_with("!=")) {
      if (llvm::isPrint(c))
        return error(at) << "invalid character '" << c << "'";
      return error(at) << "invalid control character (U+" << llvm::format_hex_no_prefix(c, 4, true)
                       << ")";
    }
    const StringRef *compound = llvm::find_if(
        compounds, [&](StringRef symbol) { return text.substr(at).starts_with(symbol); });
    at += compound == std::end(compounds) ? 1 : compound->size();
    push(Token::Kind::Symbol, begin);

    if (StringRef("([{").contains(c))
      brackets.push_back(tokens.back().span);
    if (size_t kind = StringRef(")]}").find(c); kind != StringRef::npos) {
      if (brackets.empty())
        return error(begin) << "'" << c << "' closes nothing";
      Span open = brackets.pop_back_val();
      if (open.text().front() != "([{"[kind])
        return error(begin) << "'" << c << "' does not match the '" << open.text() << "' on line "
                            << source->position(open.begin).line;
    }
    return success();
  }

  const Source *source;
  StringRef text;
  uint32_t at;
  Diagnostic &diagnostic;
  std::vector<Token> tokens;
  llvm::SmallVector<Span> brackets;
  llvm::SmallVector<Indentation> indents;
};

} // namespace

FailureOr<std::vector<Token>> tokenize(const Source &source, Diagnostic &diagnostic) {
  StringRef text = source.text();
  if (text.size() > limits::sourceBytes)
    return complain(diagnostic, {&source})
           << "the source is longer than the limit of " << limits::sourceBytes << " bytes";
  if (text.contains('\0'))
    return complain(diagnostic, {&source})
           << "the source holds a null byte, so it is not UTF-8 text" << note
           << "save the file as UTF-8";
  return Lexer({&source, 0, static_cast<uint32_t>(text.size())}, diagnostic).lexLines();
}

FailureOr<std::vector<Token>> tokenizeField(Span span, Diagnostic &diagnostic) {
  return Lexer(span, diagnostic).lexField();
}

} // namespace despina::frontend
