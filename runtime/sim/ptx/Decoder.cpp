#include "runtime/sim/ptx/Decoder.h"

#include "runtime/sim/ops/Rules.h"

#include "llvm/ADT/StringExtras.h"

namespace despina::sim {

using llvm::ArrayRef;
using llvm::StringRef;
using llvm::Twine;

Decoder::Decoder(const Statement &statement, Program &program, RegisterFile &registers)
    : statement(statement), program(program), registers(registers), modifiers(statement.modifiers) {
  info.opcode = statement.name;
  for (StringRef modifier : modifiers)
    info.opcode.append(".").append(modifier);
  info.ptxLine = statement.ptxLine;
  info.location = statement.location;
  instruction.guard = statement.guard ? *statement.guard : registers.constant(1, 1);
}

void Decoder::fail(const Twine &why) {
  if (error.empty())
    error = ("`" + info.opcode + "` " + why).str();
}

void Decoder::refuse() {
  if (error.empty())
    error = "the simulator does not know the instruction `" + info.opcode + "`";
}

void Decoder::requireTarget(unsigned computeCapability) {
  if (program.computeCapability < computeCapability)
    fail("needs sm_" + Twine(computeCapability) + ", and the target is sm_" +
         Twine(program.computeCapability));
}

llvm::Error Decoder::finish() {
  if (!modifiers.empty() || !instruction.action) {
    // An unknown modifier explains any complaint about the operands.
    if (!modifiers.empty())
      error.clear();
    refuse();
  }
  if (peek())
    fail("has too many operands");
  if (!error.empty())
    return llvm::createStringError(error);
  program.code.push_back(std::move(instruction));
  program.info.push_back(std::move(info));
  return llvm::Error::success();
}

//===-- Modifiers -----------------------------------------------------------------------------===//

bool Decoder::has(StringRef modifier) const { return llvm::is_contained(modifiers, modifier); }

bool Decoder::take(StringRef modifier) { return takeOneOf({modifier}).has_value(); }

std::optional<unsigned> Decoder::takeOneOf(ArrayRef<StringRef> choices) {
  for (const StringRef &modifier : modifiers) {
    if (const StringRef *choice = llvm::find(choices, modifier); choice != choices.end()) {
      modifiers.erase(&modifier);
      return choice - choices.begin();
    }
  }
  return std::nullopt;
}

unsigned Decoder::requireOneOf(ArrayRef<StringRef> choices) {
  std::optional<unsigned> choice = takeOneOf(choices);
  refuseUnless(choice.has_value());
  return choice.value_or(0);
}

std::optional<StringRef> Decoder::takePrefixed(StringRef prefix) {
  for (const StringRef &modifier : modifiers) {
    if (StringRef rest = modifier; rest.consume_front(prefix)) {
      modifiers.erase(&modifier);
      return rest;
    }
  }
  return std::nullopt;
}

Type Decoder::takeType() {
  for (const StringRef &modifier : modifiers) {
    if (std::optional<Type> type = Type::parse(modifier)) {
      modifiers.erase(&modifier);
      return *type;
    }
  }
  refuse();
  return {};
}

bool Decoder::hasFloatType() const {
  return llvm::any_of(modifiers,
                      [](StringRef name) { return Type::parse(name).value_or(Type()).isFloat(); });
}

Space Decoder::takeSpace() {
  using enum Space;
  static constexpr std::array spaces = {Global, Global, Shared, Shared, Shared,
                                        Local,  Param,  Param,  Param};
  std::optional<unsigned> choice =
      takeOneOf({"global", "const", "shared", "shared::cta", "shared::cluster", "local", "param",
                 "param::entry", "param::func"});
  return choice ? spaces[*choice] : Generic;
}

std::optional<Rounding> Decoder::takeRounding() {
  std::optional<unsigned> choice = takeOneOf({"rn", "rz", "rm", "rp"});
  return choice ? std::optional(Rounding(*choice)) : std::nullopt;
}

unsigned Decoder::takeVector() {
  std::optional<unsigned> choice = takeOneOf({"v2", "v4", "v8"});
  return choice ? 2 << *choice : 1;
}

//===-- Operands ------------------------------------------------------------------------------===//

std::optional<uint64_t> immediateBits(const Operand &operand, Type type) {
  switch (operand.kind) {
  case Operand::Kind::Integer:
  case Operand::Kind::Variable:
    return operand.value;
  case Operand::Kind::Single:
    return type.is(formatF64) ? encodeFloat(decodeFloat(operand.value, formatF32), formatF64)
                              : operand.value;
  case Operand::Kind::Double:
    return type.bits == 32 ? encodeFloat(decodeFloat(operand.value, formatF64), formatF32)
                           : operand.value;
  default:
    return std::nullopt;
  }
}

const Operand *Decoder::peek() const {
  return operandsLeft() ? &statement.operands[position] : nullptr;
}

const Operand &Decoder::next() {
  static const Operand missing;
  if (peek())
    return statement.operands[position++];
  fail("has too few operands");
  return missing;
}

ArrayRef<Operand> Decoder::nextList(unsigned count) {
  const Operand &operand = next();
  ArrayRef<Operand> list =
      operand.kind == Operand::Kind::List ? ArrayRef(operand.elements) : ArrayRef(operand);
  if (list.size() != count)
    fail("takes " + Twine(count) + " values where it is given " + Twine(list.size()));
  return list.take_front(count);
}

Register Decoder::checked(const Operand &operand, Type type, Fit fit) {
  Register place = operand.place;
  if (operand.kind != Operand::Kind::Register)
    fail("cannot take `" + operand.text + "` there");
  else if (place.bits != type.bits &&
           (fit == Fit::Exact || place.bits < type.bits || type.isPredicate()))
    fail("takes " + Twine(type.bits) + " bits where `" + operand.text + "` has " +
         Twine(unsigned(place.bits)));
  return place;
}

Register Decoder::source(const Operand &operand, Type type, Fit fit) {
  std::optional<uint64_t> value = immediateBits(operand, type);
  info.reads.push_back(value ? registers.constant(*value, type.bits) : checked(operand, type, fit));
  return info.reads.back();
}

Registers Decoder::sources(unsigned count, Type type, Fit fit) {
  Registers places;
  for (const Operand &operand : nextList(count))
    places.push_back(source(operand, type, fit));
  places.resize(count);
  return places;
}

Registers Decoder::results(unsigned count, Type type, Fit fit) {
  Registers places;
  for (const Operand &operand : nextList(count))
    places.push_back(operand.kind == Operand::Kind::Sink ? registers.allocate(type.bits)
                                                         : checked(operand, type, fit));
  llvm::append_range(info.writes, places);
  places.resize(count);
  return places;
}

Register Decoder::secondResult() {
  return peek() && peek()->followsBar ? result(Type::predicate()) : registers.allocate(1);
}

int64_t Decoder::immediate() {
  const Operand &operand = next();
  if (operand.kind != Operand::Kind::Integer)
    fail("takes an integer constant where it is given `" + operand.text + "`");
  return int64_t(operand.value);
}

Address Decoder::address(const Operand &operand, Space space) {
  if (operand.kind != Operand::Kind::Address) {
    fail("takes an address where it is given `" + operand.text + "`");
    return {};
  }
  const Operand &base = operand.elements[0];
  Address address{{}, operand.value, space};
  if (base.kind == Operand::Kind::Register) {
    address.base = source(base, Type::ofBits(32), Fit::OrWider);
  } else {
    address.base = source(base, Type::ofBits(64));
    // A function's parameters are in local memory, and a variable knows its own space.
    if (base.kind == Operand::Kind::Variable && base.variable.space != Space::Module)
      address.space = base.variable.space;
  }
  if (address.space <= Space::Global)
    info.address = address.base;
  info.flow = PointerFlow::Loaded;
  return address;
}

Register Decoder::memberMask() {
  Register mask = source(Type::ofBits(32));
  instruction.convergence = Convergence::Members;
  instruction.members = mask.slot;
  return mask;
}

//===-- Finding the rule ----------------------------------------------------------------------===//

llvm::Error decodeStatement(const Statement &statement, Program &program, RegisterFile &registers) {
  // The rule for any type, and the one for floats if they have their own.
  static const llvm::StringMap<std::array<const Rule *, 2>> rules = [] {
    llvm::StringMap<std::array<const Rule *, 2>> byName;
    for (ArrayRef<Rule> group :
         {integerRules(), floatRules(), comparisonRules(), conversionRules(), moveRules(),
          memoryRules(), controlRules(), warpRules(), barrierRules(), mbarrierRules(), copyRules(),
          mmaRules(), wgmmaRules()})
      for (const Rule &rule : group)
        byName[rule.name][unsigned(rule.applies)] = &rule;
    return byName;
  }();

  Decoder decoder(statement, program, registers);
  auto [general, forFloats] = rules.lookup(statement.name);
  if (const Rule *rule = forFloats && decoder.hasFloatType() ? forFloats : general)
    rule->decode(decoder);
  return decoder.finish();
}

} // namespace despina::sim
