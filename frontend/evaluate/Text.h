// Strings that are built from values: the formats of f-strings, and texts with run-time fields.

#pragma once

#include "frontend/Builder.h"

namespace despina::frontend {

/// What follows the colon in `f"{x:>+8.3f}"`.
struct Format {
  static FailureOr<Format> parse(Builder &builder, StringRef text);

  /// Python's `format` of a number or a string.
  FailureOr<std::string> apply(Builder &builder, const Val &value) const;
  /// The conversion, without its `%`, by which `printf` writes a `double` or a `long long`. It is
  /// empty for an empty format.
  FailureOr<std::string> toPrintf(Builder &builder, DType type) const;

  bool isForFloats() const { return StringRef("eEfFgG%").contains(letter); }

  StringRef text;
  char fill = 0, align = 0, sign = 0, letter = 0;
  bool isAlternate = false, padsWithZeros = false;
  unsigned width = 0;
  std::optional<unsigned> precision;
};

/// `left + right`, each a string or a Text.
FailureOr<Val> joinTexts(Builder &builder, const Val &left, const Val &right);

} // namespace despina::frontend
