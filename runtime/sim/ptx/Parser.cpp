#include "runtime/sim/ptx/Parser.h"

#include "runtime/sim/Provenance.h"
#include "runtime/sim/ptx/Decoder.h"
#include "runtime/sim/ptx/Lexer.h"
#include "runtime/sim/ptx/Scopes.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MathExtras.h"

namespace despina::sim {

using llvm::StringRef;
using llvm::Twine;

namespace {

constexpr uint64_t maxSpaceBytes = 1 << 20; ///< Of the variables in any one state space.
constexpr uint32_t maxRegisterWords = 1 << 26;
constexpr unsigned maxNesting = 64;

/// What precedes a name in a declaration: `.align 16 .v4 .f32`.
struct Declarator {
  Type type;
  uint64_t alignment = 0;
  uint64_t elements = 1;
};

/// After an error the parser sees only the end of the text, so every loop ends.
class Parser {
public:
  Parser(StringRef ptx, const KernelInfo &kernel)
      : kernel(kernel), lexer(ptx), token(lexer.next()) {}

  llvm::Expected<Program> parseModule();

private:
  bool atEnd() const { return token.kind == Token::Kind::End; }
  StringRef advance() { return std::exchange(token, atEnd() ? token : lexer.next()).text; }
  bool accept(StringRef text) { return token.text == text && !advance().empty(); }
  void fail(const Twine &message) { failAt(token.line, message); }
  void failAt(unsigned line, const Twine &message);
  void expected(const Twine &what);
  void expect(StringRef text);
  StringRef expect(Token::Kind kind, StringRef what);
  uint64_t parseInteger();
  void skipLine(unsigned line);
  void skipPastBraces();

  void parseTopLevel();
  void parseFile();
  Declarator parseDeclarator();
  Variable parseVariable(Space space, Declarator declarator, bool isExternal = false);
  void parseVariables(Space space, bool isExternal = false);
  uint64_t reserve(Space space, uint64_t bytes, uint64_t alignment);
  std::vector<uint8_t> parseInitializer(Type type);
  std::vector<Variable> parseParameters(Space space);
  void parseEntry();
  void parseFunction();
  void parseAttributes();
  void parseBody();
  void closeScope();
  void parseStatement();
  void parseInstruction(Statement &statement);
  void decode(Statement &statement);
  Operand parseOperand(unsigned depth = 0);
  Operand parseNumber(bool negative);
  Operand parseName();

  const KernelInfo &kernel;
  Lexer lexer;
  Token token;
  std::string error;
  Program program;
  RegisterFile registers{program};
  Scopes scopes{program, registers};
  llvm::StringMap<Function> functions;
  Function *parent = nullptr;
  SourceLocation location;
  bool foundEntry = false;
};

} // namespace

void Parser::failAt(unsigned line, const Twine &message) {
  if (error.empty())
    error = ("line " + Twine(line) + " of the PTX: " + message).str();
  token = {Token::Kind::End, "", line};
}

void Parser::expected(const Twine &what) {
  fail("expected " + what + ", found " + (atEnd() ? "the end" : "`" + token.text.str() + "`"));
}

void Parser::expect(StringRef text) {
  if (!accept(text))
    expected("`" + text + "`");
}

StringRef Parser::expect(Token::Kind kind, StringRef what) {
  if (token.kind != kind)
    expected(what);
  return advance();
}

uint64_t Parser::parseInteger() {
  uint64_t value = 0;
  if (token.kind != Token::Kind::Number || token.text.rtrim('U').getAsInteger(0, value))
    expected("an integer");
  advance();
  return value;
}

void Parser::skipLine(unsigned line) {
  while (!atEnd() && token.line == line)
    advance();
}

void Parser::skipPastBraces() {
  for (int depth = 0; !atEnd();) {
    StringRef text = advance();
    depth += int(text == "{") - int(text == "}");
    if (depth <= 0 && (text == "}" || text == ";"))
      return;
  }
  expected("`}`");
}

//===-- Declarations --------------------------------------------------------------------------===//

llvm::Expected<Program> Parser::parseModule() {
  if (kernel.sharedBytes > maxSpaceBytes)
    return llvm::createStringError("the kernel asks for more shared memory than any GPU has");
  program.sharedEnd = sharedBase + kernel.sharedBytes;
  scopes.open();
  while (!atEnd())
    parseTopLevel();
  if (!foundEntry)
    fail("there is no entry named `" + kernel.entry + "`");
  for (const auto &[name, function] : functions)
    if (function.isCalled && !function.isDefined && !function.isBuiltin())
      fail("the function `" + function.name + "` is called and never defined");
  if (!error.empty())
    return llvm::createStringError(error);
  traceOrigins(program, kernel);
  return std::move(program);
}

void Parser::parseTopLevel() {
  unsigned line = token.line;
  if (accept(".version") || accept(".address_size")) {
    expect(Token::Kind::Number, "a number");
  } else if (accept(".target")) {
    StringRef target = token.text;
    if (!target.consume_front("sm_") || target.consumeInteger(10, program.computeCapability))
      expected("a target such as `sm_90a`");
    skipLine(line);
  } else if (accept(".file")) {
    parseFile();
  } else if (accept(".section") || accept(".pragma")) {
    skipPastBraces();
  } else {
    bool isExternal = accept(".extern");
    if (!isExternal && !accept(".visible") && !accept(".weak"))
      accept(".common");
    if (accept(".entry"))
      parseEntry();
    else if (accept(".func"))
      parseFunction();
    else if (accept(".shared"))
      parseVariables(Space::Shared, isExternal);
    else if (accept(".global") || accept(".const"))
      parseVariables(Space::Module);
    else
      expected("a declaration");
  }
}

void Parser::parseFile() {
  unsigned line = token.line;
  std::string &path = program.files[parseInteger()];
  // A directory may come before the name.
  while (token.kind == Token::Kind::String) {
    std::string part = unquote(advance());
    path = path.empty() || StringRef(part).starts_with("/") ? part : (path + "/").append(part);
  }
  skipLine(line);
}

Declarator Parser::parseDeclarator() {
  Declarator declarator;
  std::optional<Type> type;
  while (token.kind == Token::Kind::Directive) {
    if (accept(".align")) {
      // After the type, it is the alignment of what a pointer parameter points to.
      uint64_t alignment = parseInteger();
      if (!llvm::isPowerOf2_64(alignment) || alignment > maxSpaceBytes)
        fail("an alignment must be a power of two, and at most 1 MB");
      else if (!type)
        declarator.alignment = alignment;
    } else if (accept(".v2")) {
      declarator.elements = 2;
    } else if (accept(".v4")) {
      declarator.elements = 4;
    } else if (std::optional<Type> named = Type::parse(token.text.drop_front())) {
      type = named;
      advance();
    } else if (!accept(".ptr") && !accept(".global") && !accept(".shared") && !accept(".const")) {
      break;
    }
  }
  if (!type)
    expected("a type");
  declarator.type = type.value_or(Type());
  return declarator;
}

uint64_t Parser::reserve(Space space, uint64_t bytes, uint64_t alignment) {
  uint32_t moduleBytes = program.moduleData.size();
  uint32_t &end = space == Space::Shared  ? program.sharedEnd
                  : space == Space::Local ? program.localBytes
                  : space == Space::Param ? program.parameterBytes
                                          : moduleBytes;
  uint64_t address = llvm::alignTo(end, alignment);
  if (address + bytes > maxSpaceBytes) {
    fail("the variables of one state space take more than 1 MB");
    return 0;
  }
  end = address + bytes;
  program.moduleData.resize(moduleBytes);
  return space == Space::Module ? windowOf(space) + address : address;
}

Variable Parser::parseVariable(Space space, Declarator declarator, bool isExternal) {
  StringRef name = expect(Token::Kind::Name, "a name");
  uint64_t elementBytes = llvm::divideCeil(declarator.type.bits, 8) * declarator.elements;
  uint64_t bytes = elementBytes;
  while (accept("[")) {
    uint64_t extent = token.text == "]" ? 0 : parseInteger();
    bytes = std::min(llvm::SaturatingMultiply(bytes, extent), maxSpaceBytes + 1);
    expect("]");
  }
  std::vector<uint8_t> contents;
  if (space == Space::Module && accept("="))
    contents = parseInitializer(declarator.type);
  bytes = std::max<uint64_t>(bytes, contents.size());

  Operand meaning;
  meaning.kind = Operand::Kind::Variable;
  meaning.value =
      isExternal ? sharedBase : reserve(space, bytes, std::max(declarator.alignment, elementBytes));
  meaning.variable = {space, meaning.value, uint32_t(bytes)};
  if (error.empty() && !contents.empty())
    llvm::copy(contents, &program.moduleData[meaning.value - windowOf(space)]);
  scopes.declare(name, meaning);
  return meaning.variable;
}

void Parser::parseVariables(Space space, bool isExternal) {
  Declarator declarator = parseDeclarator();
  do
    parseVariable(space, declarator, isExternal);
  while (accept(","));
  expect(";");
}

std::vector<uint8_t> Parser::parseInitializer(Type type) {
  std::vector<uint8_t> contents;
  while (!atEnd() && token.text != ";") {
    if (accept("{") || accept("}") || accept(",") || accept("generic") || accept("(") ||
        accept(")"))
      continue;
    std::optional<uint64_t> value = immediateBits(parseOperand(), type);
    if (!value)
      fail("an initializer must be a number or the address of a variable");
    for (unsigned shift = 0; shift < type.bits; shift += 8)
      contents.push_back(value.value_or(0) >> shift);
  }
  return contents;
}

std::vector<Variable> Parser::parseParameters(Space space) {
  std::vector<Variable> parameters;
  if (!accept("(") || accept(")"))
    return parameters;
  do {
    expect(".param");
    parameters.push_back(parseVariable(space, parseDeclarator()));
  } while (accept(","));
  expect(")");
  return parameters;
}

void Parser::parseEntry() {
  if (expect(Token::Kind::Name, "a name") != kernel.entry || foundEntry)
    return skipPastBraces();
  foundEntry = true;
  parent = nullptr;
  scopes.open();
  program.parameters = parseParameters(Space::Param);
  parseAttributes();
  program.entry = program.code.size();
  parseBody();
}

void Parser::parseAttributes() {
  while (token.kind == Token::Kind::Directive) {
    StringRef name = advance();
    if (name == ".pragma") {
      skipPastBraces();
      continue;
    }
    unsigned product = 1;
    if (token.kind == Token::Kind::Number) {
      do
        product *= parseInteger();
      while (accept(","));
    }
    if (name == ".reqntid")
      program.requiredThreads = product;
    else if (name == ".maxntid")
      program.maxThreads = product;
    else if (name == ".reqnctapercluster")
      program.requiredClusterSize = product;
    else if (name == ".maxnreg")
      program.maxRegisters = product;
    else if (name == ".minnctapersm")
      program.minBlocks = std::clamp(product, 1U, 32U);
    else if (name != ".explicitcluster" && name != ".maxclusterrank")
      fail("the simulator does not know the directive `" + name + "`");
  }
}

void Parser::parseFunction() {
  scopes.open();
  std::vector<Variable> results = parseParameters(Space::Local);
  StringRef name = expect(Token::Kind::Name, "a name");
  std::vector<Variable> parameters = parseParameters(Space::Local);
  accept(".noreturn");

  auto [entry, isNew] = functions.try_emplace(name);
  Function &function = entry->second;
  if (isNew) {
    function.name = name;
    function.caller = registers.allocate(32);
    program.constants.push_back({function.caller, 0});
    Operand meaning;
    meaning.kind = Operand::Kind::Function;
    meaning.function = &function;
    scopes.declareInModule(name, meaning);
    function.index = program.functions.size();
    program.functions.emplace_back();
  } else if (function.isDefined) {
    fail("`" + name + "` is already defined");
  }
  if (accept(";"))
    return closeScope();
  function.isDefined = true;
  program.functions[function.index] = {uint32_t(program.code.size()), results, parameters};
  parent = &function;
  parseBody();
}

//===-- Statements ----------------------------------------------------------------------------===//

void Parser::closeScope() {
  if (std::optional<std::string> label = scopes.close())
    fail("the label `" + *label + "` is not defined");
}

/// Closes the scope of the function's parameters too.
void Parser::parseBody() {
  location = {};
  expect("{");
  while (!atEnd() && !(scopes.depth() == 2 && token.text == "}")) {
    if (accept("{")) {
      scopes.open();
      if (scopes.depth() > maxNesting)
        fail("scopes are nested too deeply");
    } else if (accept("}")) {
      closeScope();
    } else {
      parseStatement();
    }
  }
  Statement fallOff;
  fallOff.name = "ret";
  fallOff.ptxLine = token.line;
  decode(fallOff);
  closeScope();
  expect("}");
}

void Parser::parseStatement() {
  Statement statement;
  statement.ptxLine = token.line;
  if (accept(".reg")) {
    Declarator declarator = parseDeclarator();
    if (declarator.elements != 1)
      fail("the simulator has no vector registers");
    do {
      StringRef name = expect(Token::Kind::Name, "a name");
      std::optional<uint64_t> count;
      if (accept("<")) {
        count = parseInteger();
        expect(">");
      }
      scopes.declareRegisters(name, declarator.type.bits, count);
    } while (accept(","));
    expect(";");
  } else if (accept(".local") || accept(".param")) {
    parseVariables(Space::Local);
  } else if (accept(".shared")) {
    parseVariables(Space::Shared);
  } else if (accept(".loc")) {
    SourceLocation next{unsigned(parseInteger()), unsigned(parseInteger()),
                        unsigned(parseInteger())};
    if (next.line != 0)
      location = next;
    if (token.text == ",")
      skipLine(statement.ptxLine);
  } else if (accept(".pragma")) {
    skipPastBraces();
  } else if (!accept(";")) {
    parseInstruction(statement);
  }
  if (program.registerWords > maxRegisterWords)
    fail("the kernel has too many registers");
}

void Parser::parseInstruction(Statement &statement) {
  if (accept("@")) {
    Operand guard = parseOperand();
    if (guard.kind != Operand::Kind::Register || guard.place.bits != 1)
      fail("a guard must be a predicate");
    statement.guard = guard.place;
  }
  statement.name = expect(Token::Kind::Name, "an instruction");
  if (!statement.guard && accept(":")) {
    if (!scopes.defineLabel(statement.name))
      fail("the label `" + statement.name + "` is defined twice");
    return;
  }
  while (token.kind == Token::Kind::Directive)
    statement.modifiers.push_back(advance().drop_front());
  if (statement.name == "bra") {
    Operand &target = statement.operands.emplace_back();
    target.kind = Operand::Kind::Label;
    target.value = scopes.useLabel(expect(Token::Kind::Name, "a label"));
  } else if (token.text != ";") {
    bool followsBar = false;
    do {
      statement.operands.push_back(parseOperand());
      statement.operands.back().followsBar = followsBar;
      followsBar = accept("|");
    } while (followsBar || accept(","));
  }
  expect(";");
  decode(statement);
}

void Parser::decode(Statement &statement) {
  if (!error.empty())
    return;
  statement.location = location;
  statement.parent = parent;
  if (llvm::Error problem = decodeStatement(statement, program, registers))
    failAt(statement.ptxLine, llvm::toString(std::move(problem)));
}

Operand Parser::parseNumber(bool negative) {
  Operand operand;
  operand.text = token.text;
  StringRef digits = token.text;
  double decimal = 0;
  if (digits.consume_front_insensitive("0f") || digits.consume_front_insensitive("0d")) {
    bool single = llvm::toLower(token.text[1]) == 'f';
    operand.kind = single ? Operand::Kind::Single : Operand::Kind::Double;
    if (digits.getAsInteger(16, operand.value))
      expected("a number");
    operand.value ^= negative ? (single ? formatF32 : formatF64).signBit() : 0;
    advance();
  } else if (!digits.starts_with_insensitive("0x") &&
             digits.find_first_of(".eE") != StringRef::npos && llvm::to_float(digits, decimal)) {
    operand.kind = Operand::Kind::Double;
    operand.value = std::bit_cast<uint64_t>(negative ? -decimal : decimal);
    advance();
  } else {
    operand.kind = Operand::Kind::Integer;
    operand.value = negative ? -parseInteger() : parseInteger();
  }
  return operand;
}

Operand Parser::parseName() {
  StringRef text = expect(Token::Kind::Name, "an operand");
  std::string name = text.str();
  if (token.kind == Token::Kind::Directive)
    name += advance();
  std::optional<Operand> operand = scopes.lookup(name);
  if (!operand && llvm::is_contained({"%clock", "%clock64", "%globaltimer"}, name)) {
    operand.emplace().kind = Operand::Kind::Timer;
  } else if (!operand && name != "_") {
    fail("the simulator does not know the name `" + name + "`");
  }
  Operand result = operand.value_or(Operand());
  result.text = text;
  return result;
}

Operand Parser::parseOperand(unsigned depth) {
  Operand operand;
  operand.text = token.text;
  if (depth > 2) {
    expected("a register or a number");
  } else if (accept("{") || accept("(")) {
    operand.kind = Operand::Kind::List;
    StringRef closer = operand.text == "{" ? "}" : ")";
    if (token.text != closer) {
      do
        operand.elements.push_back(parseOperand(depth + 1));
      while (accept(","));
    }
    expect(closer);
  } else if (accept("[")) {
    operand.kind = Operand::Kind::Address;
    operand.elements.push_back(parseOperand(depth + 1));
    while (accept("+") || token.text == "-")
      operand.value += accept("-") ? -parseInteger() : parseInteger();
    while (accept(","))
      operand.elements.push_back(parseOperand(depth + 1));
    expect("]");
  } else if (token.kind == Token::Kind::String) {
    operand.kind = Operand::Kind::String;
    advance();
  } else if (accept("!")) {
    operand = parseName();
    operand.place.negated = true;
  } else if (bool negative = accept("-"); negative || token.kind == Token::Kind::Number) {
    operand = parseNumber(negative);
  } else {
    operand = parseName();
    while (operand.kind == Operand::Kind::Variable && accept("+"))
      operand.value += accept("-") ? -parseInteger() : parseInteger();
  }
  return operand;
}

llvm::Expected<Program> parseProgram(StringRef ptx, const KernelInfo &kernel) {
  return Parser(ptx, kernel).parseModule();
}

} // namespace despina::sim
