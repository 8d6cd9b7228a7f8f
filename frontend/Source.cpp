#include "frontend/Source.h"

#include "frontend/Frontend.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Unicode.h"

namespace despina::frontend {

static bool startsCharacter(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) != 0x80; }

Source::Source(StringRef text, StringRef path, unsigned firstLine)
    : filePath(path), firstLine(firstLine), lineStarts{0}, isAscii(llvm::isASCII(text)) {
  text.consume_front("\xEF\xBB\xBF");
  contents.reserve(text.size() + 1);
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("\r\n"))
      continue;
    contents += text[i] == '\r' ? '\n' : text[i];
    if (contents.back() == '\n' && i + 1 < text.size())
      lineStarts.push_back(contents.size());
  }
  if (contents.empty() || contents.back() != '\n')
    contents += '\n';
}

size_t Source::lineIndex(uint32_t offset) const {
  return llvm::upper_bound(lineStarts, offset) - lineStarts.begin() - 1;
}

Source::Position Source::position(uint32_t offset) const {
  // Counting characters along a generated line of megabytes would take quadratic time.
  constexpr size_t longestCountedLine = 4096;
  size_t index = lineIndex(offset);
  StringRef before = text().slice(lineStarts[index], offset);
  size_t column = isAscii || before.size() > longestCountedLine
                      ? before.size()
                      : llvm::count_if(before, startsCharacter);
  return {static_cast<unsigned>(firstLine + index), static_cast<unsigned>(column + 1)};
}

StringRef Source::lineAt(uint32_t offset) const {
  return text().substr(lineStarts[lineIndex(offset)]).split('\n').first;
}

/// `fill`, as wide as a terminal shows `text`.
static std::string underline(StringRef text, char fill) {
  std::string marks;
  for (StringRef piece : llvm::split(text, '\t')) {
    int width = llvm::sys::unicode::columnWidthUTF8(piece);
    marks.append(width < 0 ? piece.size() : width, fill);
    marks += fill == ' ' ? '\t' : fill;
  }
  marks.pop_back();
  return marks;
}

static void printPlace(llvm::raw_ostream &os, Span span, const llvm::Twine &message) {
  auto [line, column] = span.source->position(span.begin);
  os << span.source->path() << ':' << line << ':' << column << ": " << message << '\n';

  // Of a very long line, show the part around the fault.
  constexpr size_t context = 160;
  StringRef text = span.source->lineAt(span.begin);
  size_t at = span.source->text().data() + span.begin - text.data();
  StringRef before = text.take_front(at).take_back(context).ltrim();
  StringRef after = text.substr(at, context);
  std::string marks = underline(after.take_front(span.end - span.begin), '~');
  os << "    " << before << after << "\n    " << underline(before, ' ') << '^'
     << StringRef(marks).substr(1) << '\n';
}

llvm::Error Diagnostic::toError() const {
  std::string rendered;
  llvm::raw_string_ostream os(rendered);
  printPlace(os, span, "error: " + message);
  for (const std::string &text : notes)
    os << "note: " << text << '\n';

  constexpr size_t callsAtEachEnd = 5;
  for (auto [index, call] : llvm::enumerate(calls)) {
    if (index < callsAtEachEnd || index + callsAtEachEnd >= calls.size())
      printPlace(os, call.span, "note: in the call of '" + call.callee + "'");
    else if (index == callsAtEachEnd)
      os << "note: " << calls.size() - 2 * callsAtEachEnd << " more calls are left out\n";
  }
  rendered.pop_back();
  if (!llvm::json::isUTF8(rendered))
    rendered = llvm::json::fixUTF8(rendered);
  auto [line, column] = span.source->position(span.begin);
  return llvm::make_error<SourceError>(rendered, span.source->path().str(), line, column);
}

Complaint &Complaint::suggest(StringRef written, ArrayRef<std::string> candidates) {
  unsigned nearest = std::clamp<size_t>((written.size() + 2) / 3, 1, 4) + 1;
  StringRef best;
  for (StringRef candidate : candidates) {
    unsigned distance = written.edit_distance_insensitive(candidate, true, nearest);
    bool replacesAll = distance >= std::min(written.size(), candidate.size());
    if (candidate != written && !replacesAll &&
        (distance < nearest || (distance == nearest && !best.empty() && candidate < best))) {
      nearest = distance;
      best = candidate;
    }
  }
  if (!best.empty())
    *this << note << "did you mean '" << best << "'?";
  return *this;
}

} // namespace despina::frontend
