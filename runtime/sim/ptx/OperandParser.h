// The lower half of the PTX parser: tokens, errors and operands.

#pragma once

#include "runtime/sim/ptx/Lexer.h"
#include "runtime/sim/ptx/Scopes.h"

#include "llvm/ADT/Twine.h"

namespace despina::sim {

/// After an error it sees only the end of the text, so every loop ends.
class OperandParser {
protected:
  explicit OperandParser(llvm::StringRef ptx) : lexer(ptx), token(lexer.next()) {}

  bool atEnd() const { return token.kind == Token::Kind::End; }
  llvm::StringRef advance() { return std::exchange(token, atEnd() ? token : lexer.next()).text; }
  bool accept(llvm::StringRef text) { return token.text == text && !advance().empty(); }
  void fail(const llvm::Twine &message) { failAt(token.line, message); }
  void failAt(unsigned line, const llvm::Twine &message);
  void expected(const llvm::Twine &what);
  void expect(llvm::StringRef text);
  llvm::StringRef expect(Token::Kind kind, llvm::StringRef what);
  uint64_t parseInteger();
  void skipLine(unsigned line);
  void skipPastBraces();

  Operand parseOperand(unsigned depth = 0);
  Operand parseLabel();

  Lexer lexer;
  Token token;
  std::string error;
  Program program;
  RegisterFile registers{program};
  Scopes scopes{program, registers};

private:
  Operand parseNumber(bool negative);
  Operand parseName();
};

} // namespace despina::sim
