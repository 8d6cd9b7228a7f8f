#include "runtime/sim/ptx/Parser.h"

#include "runtime/sim/Provenance.h"
#include "runtime/sim/ptx/Decoder.h"
#include "runtime/sim/ptx/OperandParser.h"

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

class Parser : OperandParser {
public:
  Parser(StringRef ptx, const KernelInfo &kernel) : OperandParser(ptx), kernel(kernel) {}

  llvm::Expected<Program> parseModule();

private:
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
  void parseLabelled(StringRef name);
  void parseInstruction(Statement &statement);
  void decode(Statement &statement);

  const KernelInfo &kernel;
  llvm::StringMap<Function> functions;
  Function *parent = nullptr;
  SourceLocation location;
  bool foundEntry = false;
};

} // namespace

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

/// After `name:`, which labels the next instruction or a jump table.
void Parser::parseLabelled(StringRef name) {
  if (!accept(".branchtargets")) {
    if (!scopes.defineLabel(name))
      fail("the label `" + name + "` is defined twice");
    return;
  }
  Operand table;
  table.kind = Operand::Kind::List;
  do
    table.elements.push_back(parseLabel());
  while (accept(","));
  expect(";");
  scopes.declare(name, table);
}

void Parser::parseInstruction(Statement &statement) {
  if (accept("@")) {
    Operand guard = parseOperand();
    if (guard.kind != Operand::Kind::Register || guard.place.bits != 1)
      fail("a guard must be a predicate");
    statement.guard = guard.place;
  }
  statement.name = expect(Token::Kind::Name, "an instruction");
  if (!statement.guard && accept(":"))
    return parseLabelled(statement.name);
  while (token.kind == Token::Kind::Directive)
    statement.modifiers.push_back(advance().drop_front());
  if (statement.name == "bra") {
    statement.operands.push_back(parseLabel());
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

llvm::Expected<Program> parseProgram(StringRef ptx, const KernelInfo &kernel) {
  return Parser(ptx, kernel).parseModule();
}

} // namespace despina::sim
