#include "runtime/sim/Builtins.h"

#include "runtime/sim/Memory.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/Regex.h"

namespace despina::sim {

using llvm::StringRef;

static std::optional<std::string> readString(MemoryRequest &request, unsigned lane,
                                             uint64_t address) {
  std::string text;
  for (char c = 0; request.read(lane, address + text.size(), 1, 1, &c); text += c)
    if (c == 0)
      return text;
  return std::nullopt;
}

std::optional<unsigned> devicePrintf(Warp &warp, unsigned lane, uint64_t format,
                                     uint64_t arguments) {
  // Flags, width and precision; the size; the conversion.
  static const llvm::Regex conversion(
      "^(%[-+ #0]*[0-9]{0,3}(\\.[0-9]{0,3})?)(hh|h|ll|l|z)?([diouxXcpsfFeEgGaA])");
  MemoryRequest request(warp, Space::Generic, AccessKind::Read);
  request.leaveUncounted();
  std::optional<std::string> pattern = readString(request, lane, format);
  if (!pattern)
    return std::nullopt;
  std::string text;
  llvm::raw_string_ostream out(text);
  unsigned count = 0;
  for (StringRef rest = *pattern; !rest.empty();) {
    llvm::SmallVector<StringRef, 5> parts;
    if (rest.front() != '%' || !conversion.match(rest, &parts)) {
      out << rest.front();
      rest = rest.drop_front(rest.starts_with("%%") ? 2 : 1);
      continue;
    }
    rest = rest.drop_front(parts[0].size());
    char letter = parts[4][0];
    bool isFloat = StringRef("fFeEgGaA").contains(letter);
    bool isLong = !parts[3].empty() && parts[3][0] != 'h' && letter != 'c';
    unsigned bytes = isFloat || isLong || letter == 'p' || letter == 's' ? 8 : 4;
    uint64_t value = 0;
    arguments = llvm::alignTo(arguments, bytes);
    if (!request.read(lane, arguments, bytes, bytes, &value))
      return std::nullopt;
    arguments += bytes;
    ++count;

    if (letter == 'p') {
      out << llvm::format_hex(value, 0);
    } else if (letter == 's') {
      std::optional<std::string> string = value ? readString(request, lane, value) : "(null)";
      if (!string)
        return std::nullopt;
      out << llvm::format((parts[1] + "s").str().c_str(), string->c_str());
    } else if (isFloat) {
      out << llvm::format((parts[1] + parts[4]).str().c_str(), std::bit_cast<double>(value));
    } else if (isLong) {
      out << llvm::format((parts[1] + "ll" + parts[4]).str().c_str(),
                          static_cast<long long>(value));
    } else {
      out << llvm::format((parts[1] + (letter == 'c' ? "" : parts[3]) + parts[4]).str().c_str(),
                          int(value));
    }
  }
  if (warp.grid.options.print)
    warp.grid.options.print(text);
  else
    (llvm::outs() << text).flush();
  return count;
}

void failAssertion(Warp &warp, unsigned lane, uint64_t message) {
  MemoryRequest request(warp, Space::Generic, AccessKind::Read);
  if (std::optional<std::string> text = readString(request, lane, message))
    warp.fault(KernelFault::Kind::Assertion, lane,
               "assertion failed" + (text->empty() ? "" : ": " + *text));
}

} // namespace despina::sim
