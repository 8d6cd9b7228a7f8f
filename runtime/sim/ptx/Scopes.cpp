#include "runtime/sim/ptx/Scopes.h"

namespace despina::sim {

using llvm::StringRef;

static Operand registerOperand(Register place) {
  Operand operand;
  operand.kind = Operand::Kind::Register;
  operand.place = place;
  return operand;
}

std::optional<std::string> Scopes::close() {
  Scope scope = scopes.pop_back_val();
  for (auto [name, use] : scope.labelUses) {
    if (auto label = scope.labels.find(name); label != scope.labels.end())
      program.labels[use] = label->second;
    else if (scopes.size() > 1)
      scopes.back().labelUses.emplace_back(name, use);
    else
      return name.str();
  }
  return std::nullopt;
}

void Scopes::declare(StringRef name, const Operand &meaning) {
  scopes.back().names[name] = meaning;
}

void Scopes::declareRegisters(StringRef name, unsigned bits, std::optional<uint64_t> count) {
  if (count)
    scopes.back().families[name] = {bits, *count};
  else
    declare(name, registerOperand(registers.allocate(bits)));
}

std::optional<Operand> Scopes::lookup(StringRef name) {
  StringRef stem = name.rtrim("0123456789");
  for (Scope &scope : llvm::reverse(scopes)) {
    if (auto known = scope.names.find(name); known != scope.names.end())
      return known->second;
    auto family = scope.families.find(stem);
    uint64_t number = 0;
    if (family != scope.families.end() && !name.substr(stem.size()).getAsInteger(10, number) &&
        number < family->second.count)
      return scope.names[name] = registerOperand(registers.allocate(family->second.bits));
  }
  if (std::optional<Register> place = registers.special(name))
    return registerOperand(*place);
  return std::nullopt;
}

uint32_t Scopes::useLabel(StringRef name) {
  uint32_t use = program.labels.size();
  program.labels.push_back(0);
  scopes.back().labelUses.emplace_back(name, use);
  return use;
}

bool Scopes::defineLabel(StringRef name) {
  return scopes.back().labels.try_emplace(name, program.code.size()).second;
}

} // namespace despina::sim
