// Reads a kernel's signature: "*fp32:16, i32, 1024".

#include "frontend/Frontend.h"
#include "frontend/builtins/Library.h"

#include "llvm/ADT/StringExtras.h"

namespace despina {

using namespace frontend;

namespace {

class SignatureParser {
public:
  SignatureParser(StringRef text, bool pointersMayOverlap)
      : source(text, "<signature>"), rest(source.text()), pointersMayOverlap(pointersMayOverlap) {}

  llvm::Expected<std::vector<KernelArgument>> parse() {
    FailureOr<std::vector<KernelArgument>> arguments = parseList("", 0);
    if (failed(arguments))
      return diagnostic.toError();
    return std::move(*arguments);
  }

private:
  using Kind = KernelArgument::Kind;

  Complaint error(StringRef part) {
    auto begin = static_cast<uint32_t>(part.begin() - source.text().begin());
    begin = std::min<uint32_t>(begin, source.text().size() - 1);
    return complain(diagnostic, {&source, begin, static_cast<uint32_t>(begin + part.size())});
  }
  bool accept(StringRef symbol) {
    rest = rest.ltrim();
    return symbol.empty() ? rest.empty() : rest.consume_front(symbol);
  }
  LogicalResult expect(StringRef symbol) {
    if (!accept(symbol))
      return error(rest.take_front()) << "expected '" << symbol << "'";
    return success();
  }
  StringRef takeWord() {
    rest = rest.ltrim();
    StringRef word = rest.substr(0, rest.find_first_of(",:()[]<> \t\n"));
    rest = rest.drop_front(word.size());
    return word;
  }

  FailureOr<std::vector<KernelArgument>> parseList(StringRef close, unsigned depth) {
    if (depth > limits::syntaxDepth)
      return error(rest.take_front())
             << "tuples are nested more than " << limits::syntaxDepth << " deep";
    std::vector<KernelArgument> arguments;
    while (!accept(close)) {
      arguments.push_back(TRY(parseEntry(depth)));
      if (accept(close))
        break;
      TRY(expect(","));
    }
    return arguments;
  }

  FailureOr<KernelArgument> parseEntry(unsigned depth) {
    if (accept("("))
      return KernelArgument{.kind = Kind::Tuple, .elements = TRY(parseList(")", depth + 1))};
    if (accept("tensordesc<"))
      return parseDescriptor();
    if (rest.starts_with("'") || rest.starts_with("\"")) {
      size_t end = rest.find(rest.front(), 1);
      if (end == StringRef::npos)
        return error(rest) << "this string is never closed";
      HostValue text = HostValue::ofText(HostValue::Kind::String, rest.slice(1, end));
      rest = rest.drop_front(end + 1);
      return KernelArgument{.kind = Kind::Constant, .constant = text};
    }

    StringRef word = takeWord();
    std::optional<DType> type = DType::parse(word);
    if (!type)
      return KernelArgument{.kind = Kind::Constant, .constant = TRY(parseConstant(word))};
    KernelArgument argument = runTime(*type, 1);
    if (accept(":")) {
      StringRef hint = takeWord();
      if (hint.getAsInteger(10, argument.divisibility) ||
          !llvm::isPowerOf2_32(argument.divisibility) || argument.divisibility > 1U << 30 ||
          type->isFloat())
        return error(hint) << "an integer or a pointer may be followed by ':' and a power of two "
                              "that divides it";
      argument.equalsOne = argument.divisibility == 1 && type->isInteger();
    }
    return argument;
  }

  KernelArgument runTime(DType type, unsigned divisibility) const {
    KernelArgument argument{.type = type.signature(), .divisibility = divisibility};
    if (pointersMayOverlap && type.isPointer())
      argument.aliasGroup = 0;
    return argument;
  }

  FailureOr<HostValue> parseConstant(StringRef word) {
    if (word == "None")
      return HostValue();
    if (word == "True" || word == "False")
      return HostValue::ofBool(word == "True");
    StringRef digits = word;
    bool isNegative = digits.consume_front("-");
    llvm::APInt integer;
    if (digits.size() < limits::integerBits &&
        !digits.getAsInteger(digits.starts_with("0x") ? 0 : 10, integer)) {
      integer = integer.zext(integer.getBitWidth() + 1);
      return HostValue{.kind = HostValue::Kind::Int, .integer = isNegative ? -integer : integer};
    }
    if (double real = 0; !word.empty() && llvm::to_float(word, real))
      return HostValue::ofFloat(real);
    if (word.starts_with("tl.") && Library::get().findPath(Library::pathOf(word)))
      return HostValue::ofText(HostValue::Kind::Builtin, Library::pathOf(word));

    std::vector<std::string> types;
    for (const DType::Traits &row : DType::table())
      types.push_back((word.starts_with("*") ? "*" : "") + row.signature.str());
    return (error(word)
            << "expected a type such as '*fp32' or 'i32', or a constant" << note
            << "a string goes in quotes, and a type as a constant is written 'tl.float32'")
        .suggest(word, types);
  }

  /// As on the host, the array and its rows are aligned to 16 bytes, and the last stride is 1.
  FailureOr<KernelArgument> parseDescriptor() {
    constexpr unsigned alignment = 16;
    StringRef word = takeWord();
    std::optional<DType> element = DType::parse(word);
    if (!element || element->isPointer() || element->bits() < 8)
      return error(word) << "expected an element type such as 'fp16'";
    KernelArgument descriptor{.kind = Kind::Descriptor};
    TRY(expect("["));
    do {
      word = takeWord();
      if (word.getAsInteger(10, descriptor.blockShape.emplace_back()))
        return error(word) << "expected an extent";
    } while (accept(","));
    TRY(expect("]"));
    TRY(expect(">"));

    size_t rank = descriptor.blockShape.size();
    descriptor.elements.push_back(runTime(element->pointer(), alignment));
    descriptor.elements.resize(1 + rank, runTime(DType::Int32, 1));
    descriptor.elements.resize(2 * rank, runTime(DType::Int64, alignment * 8 / element->bits()));
    descriptor.elements.push_back({.type = "i64", .equalsOne = true});
    return descriptor;
  }

  Source source;
  StringRef rest;
  bool pointersMayOverlap;
  Diagnostic diagnostic;
};

} // namespace

llvm::Expected<std::vector<KernelArgument>> parseSignature(llvm::StringRef signature,
                                                           bool pointersMayOverlap) {
  return SignatureParser(signature, pointersMayOverlap).parse();
}

} // namespace despina
