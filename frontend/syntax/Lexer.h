// Splits Python source into tokens, with indentation turned into Indent and Dedent.

#pragma once

#include "frontend/Source.h"

namespace despina::frontend {

struct Token {
  enum class Kind : uint8_t { Name, Number, String, Symbol, Newline, Indent, Dedent, End };
  Kind kind;
  Span span;

  StringRef text() const { return span.text(); }
  /// Whether it is this keyword or symbol.
  bool is(StringRef spelling) const {
    return (kind == Kind::Name || kind == Kind::Symbol) && text() == spelling;
  }
};

/// The tokens of a whole source, ending in End. The first line may be indented.
FailureOr<std::vector<Token>> tokenize(const Source &source, Diagnostic &diagnostic);

/// The tokens of the expression that starts `span`, a field of an f-string, ending in End.
FailureOr<std::vector<Token>> tokenizeField(Span span, Diagnostic &diagnostic);

} // namespace despina::frontend
