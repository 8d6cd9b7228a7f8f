#include "runtime/sim/ptx/Lexer.h"

#include "llvm/ADT/StringExtras.h"

namespace despina::sim {

using llvm::StringRef;

static bool isNameCharacter(char c) { return llvm::isAlnum(c) || c == '_' || c == '$'; }

StringRef Lexer::advance(size_t length) {
  StringRef taken = rest.take_front(length);
  line += taken.count('\n');
  rest = rest.substr(length);
  return taken;
}

bool Lexer::atAnnotation() const {
  StringRef name = rest;
  if (!name.consume_front("// despina.") ||
      !(name.starts_with("check ") || name.starts_with("assert ") || name.starts_with("program ")))
    return false;
  StringRef before = whole.drop_back(rest.size()).rtrim(" \t");
  return before.empty() || before.back() == '\n';
}

void Lexer::skipBlanks() {
  while (true) {
    advance(rest.find_if_not(llvm::isSpace));
    if (atAnnotation()) {
      advance(2);
    } else if (rest.starts_with("//")) {
      advance(rest.find('\n'));
    } else if (rest.consume_front("/*")) {
      advance(rest.find("*/"));
      advance(2);
    } else {
      return;
    }
  }
}

Token Lexer::next() {
  skipBlanks();
  if (rest.empty())
    return {Token::Kind::End, "", line};
  auto at = [&](size_t i) { return i < rest.size() ? rest[i] : '\0'; };
  Token::Kind kind = Token::Kind::Punctuation;
  size_t length = 1;
  if (llvm::isDigit(rest[0])) {
    kind = Token::Kind::Number;
    bool decimal = !llvm::isAlpha(at(1));
    while (
        llvm::isAlnum(at(length)) || at(length) == '.' ||
        (decimal && llvm::toLower(at(length - 1)) == 'e' && StringRef("+-").contains(at(length))))
      ++length;
  } else if (isNameCharacter(rest[0]) || rest[0] == '%') {
    kind = Token::Kind::Name;
    while (isNameCharacter(at(length)))
      ++length;
  } else if (rest[0] == '.' && isNameCharacter(at(1))) {
    kind = Token::Kind::Directive;
    while (isNameCharacter(at(length)) || rest.substr(length).starts_with("::"))
      length += at(length) == ':' ? 2 : 1;
  } else if (rest[0] == '"') {
    size_t end = 1;
    while (end < rest.size() && rest[end] != '"' && rest[end] != '\n')
      end += rest[end] == '\\' ? 2 : 1;
    if (at(end) == '"') {
      kind = Token::Kind::String;
      length = end + 1;
    }
  }
  unsigned start = line;
  return {kind, advance(length), start};
}

std::string unquote(StringRef token) {
  std::string text;
  StringRef rest = token.drop_front().drop_back();
  while (!rest.empty()) {
    if (!rest.consume_front("\\") || rest.empty()) {
      text += rest.empty() ? '\\' : rest.front();
      rest = rest.substr(1);
      continue;
    }
    StringRef octal = rest.take_front(3).take_while([](char c) { return c >= '0' && c <= '7'; });
    unsigned code = 0;
    if (!octal.getAsInteger(8, code)) {
      text += char(code);
      rest = rest.substr(octal.size());
      continue;
    }
    size_t named = StringRef("bfnrt").find(rest.front());
    text += named == StringRef::npos ? rest.front() : "\b\f\n\r\t"[named];
    rest = rest.substr(1);
  }
  return text;
}

} // namespace despina::sim
