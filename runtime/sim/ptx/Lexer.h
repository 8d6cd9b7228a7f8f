// Splits PTX into tokens.
//
// Comments are dropped, but for those that the compiler leaves for the simulator, each on a line of
// its own. They come through as instructions:
//
//     // despina.check %p1, "message";     a false assumption wherever %p1 is false
//     // despina.assert %p1, "message";    likewise, a failed assertion
//     // despina.program %r1, %r2, %r3;    the program that a persistent block now runs

#pragma once

#include "llvm/ADT/StringRef.h"

#include <string>

namespace despina::sim {

struct Token {
  enum class Kind : uint8_t {
    End,
    Name,      ///< `ld`, `%r1`, `$L__BB0_1`
    Directive, ///< `.reg`, `.shared::cta`, `.2d`
    Number,
    String,      ///< With its quotes.
    Punctuation, ///< Any other single character.
  };
  Kind kind = Kind::End;
  llvm::StringRef text;
  unsigned line = 1;
};

class Lexer {
public:
  explicit Lexer(llvm::StringRef text) : whole(text), rest(text) {}

  Token next();

private:
  void skipBlanks();
  bool atAnnotation() const;
  llvm::StringRef advance(size_t length);

  llvm::StringRef whole, rest;
  unsigned line = 1;
};

/// The text of a string token, with C's escapes undone.
std::string unquote(llvm::StringRef token);

} // namespace despina::sim
