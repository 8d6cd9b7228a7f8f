// Source text, places in it, and how an error at such a place is shown.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/LogicalResult.h"
#include "llvm/Support/raw_ostream.h"

#include <string>
#include <vector>

namespace despina::frontend {

using llvm::ArrayRef;
using llvm::failed;
using llvm::failure;
using llvm::FailureOr;
using llvm::LogicalResult;
using llvm::StringRef;
using llvm::success;

namespace detail {
inline void unwrap(LogicalResult /*result*/) {}
template <typename T>
T unwrap(FailureOr<T> &&result) {
  return *std::move(result);
}
} // namespace detail

/// The value of a FailureOr, or an early return if it (or a LogicalResult) has failed. The error
/// itself has been recorded by then.
#define TRY(...)                                                                                   \
  __extension__({                                                                                  \
    auto tried = (__VA_ARGS__);                                                                    \
    if (::llvm::failed(tried))                                                                     \
      return ::llvm::failure();                                                                    \
    ::despina::frontend::detail::unwrap(std::move(tried));                                         \
  })

/// A file, or the part of one that starts at `firstLine`. Every line of `text()` ends in '\n'.
class Source {
public:
  Source(StringRef text, StringRef path, unsigned firstLine = 1);

  StringRef text() const { return contents; }
  StringRef path() const { return filePath; }

  struct Position {
    unsigned line;
    unsigned column; ///< From 1, in characters.
  };
  Position position(uint32_t offset) const;
  /// The line that holds `offset`, without its end.
  StringRef lineAt(uint32_t offset) const;
  /// By its number; empty if there is none.
  StringRef line(unsigned number) const {
    return number - firstLine < lineStarts.size() ? lineAt(lineStarts[number - firstLine]) : "";
  }

private:
  size_t lineIndex(uint32_t offset) const;

  std::string contents;
  std::string filePath;
  unsigned firstLine;
  std::vector<uint32_t> lineStarts;
  bool isAscii;
};

struct Span {
  const Source *source = nullptr;
  uint32_t begin = 0;
  uint32_t end = 0;

  StringRef text() const { return source->text().slice(begin, end); }
  Span to(Span last) const { return {source, begin, last.end}; }
};

/// The one error that ends a compilation.
struct Diagnostic {
  struct Call {
    Span span;
    std::string callee;
  };
  Span span;
  std::string message;
  std::vector<std::string> notes;
  std::vector<Call> calls; ///< Innermost first.

  /// A SourceError that shows all of it.
  llvm::Error toError() const;
};

/// Writes a Diagnostic's text, and converts to a failure:
///   return error(span) << "expected a tile" << note << "found " << what;
class Complaint {
public:
  struct Note {};

  explicit Complaint(Diagnostic &diagnostic) : diagnostic(diagnostic) {}

  template <typename T>
  Complaint &operator<<(const T &part) {
    llvm::raw_string_ostream(diagnostic.notes.empty() ? diagnostic.message
                                                      : diagnostic.notes.back())
        << part;
    return *this;
  }
  Complaint &operator<<(Note /*note*/) {
    diagnostic.notes.emplace_back();
    return *this;
  }
  /// Adds a note that offers the candidate nearest to `written`, if one is near.
  Complaint &suggest(StringRef written, ArrayRef<std::string> candidates);

  operator LogicalResult() const { return failure(); }
  template <typename T>
  operator FailureOr<T>() const {
    return failure();
  }

private:
  Diagnostic &diagnostic;
};

inline constexpr Complaint::Note note;

/// Starts `diagnostic` afresh at `span`.
inline Complaint complain(Diagnostic &diagnostic, Span span) {
  diagnostic = {.span = span};
  return Complaint(diagnostic);
}

} // namespace despina::frontend
