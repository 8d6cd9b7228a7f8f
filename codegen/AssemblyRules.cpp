// The user's own PTX, applied to a few elements at a time.

#include "codegen/Emitter.h"

#include "llvm/IR/InlineAsm.h"

using namespace mlir;
using namespace despina;

namespace {

/// One run of the user's assembly, on the registers from `first` on. Elements narrower than 32 bits
/// share a PTX register, as many as fit.
class AssemblyCall {
public:
  AssemblyCall(Emitter &e, tile::InlineAsmOp op, unsigned first)
      : e(e), op(op), first(first), pack(op.getPack()),
        constraints(llvm::InlineAsm::ParseConstraints(spelling())) {
    llvm::erase_if(constraints, [](auto &c) { return c.Type == llvm::InlineAsm::isClobber; });
  }

  void emit() {
    unsigned outputs = countRegisters(op.getResults()), inputs = countRegisters(op.getArgs());
    auto isOutput = [](auto &c) { return c.Type == llvm::InlineAsm::isOutput; };
    if (constraints.size() != outputs + inputs ||
        !llvm::all_of(ArrayRef(constraints).take_front(outputs), isOutput) ||
        llvm::any_of(ArrayRef(constraints).drop_front(outputs), isOutput)) {
      e.error(op) << "expected constraints for " << outputs << " outputs and then " << inputs
                  << " inputs, but found \"" << op.getConstraints() << "\"";
      return;
    }

    SmallVector<llvm::Type *> types;
    for (Value result : op.getResults())
      for (unsigned n = 0; n < pack; n += sharing(result))
        types.push_back(registerType(types.size(), result));
    Elements operands;
    for (Value argument : op.getArgs())
      for (unsigned n = 0; n < pack; n += sharing(argument))
        operands.push_back(gather(argument, n, registerType(outputs + operands.size(), argument)));
    checkOperandNames(outputs + inputs);
    if (!isValid)
      return;

    Elements values = e.callAssembly(op.getText(), spelling(), types, operands,
                                     op.getIsPure() ? Effects::WarpWide : Effects::Ordered);
    ArrayRef<llvm::Value *> rest = values;
    for (Value result : op.getResults())
      for (unsigned n = 0; n < pack; n += sharing(result))
        scatter(result, n, rest.consume_front());
  }

private:
  std::string spelling() {
    std::string text = op.getConstraints().str();
    llvm::erase_if(text, llvm::isSpace);
    return text;
  }

  /// LLVM would stop at a `$` that it cannot replace, and say nothing of where.
  void checkOperandNames(unsigned count) {
    StringRef rest = op.getText();
    while (!(rest = rest.drop_until([](char c) { return c == '$'; })).empty()) {
      rest = rest.drop_front();
      if (rest.consume_front("$") || rest.consume_front("{:uid}"))
        continue;
      bool isBraced = rest.consume_front("{");
      unsigned number = 0;
      if (rest.consumeInteger(10, number) || (isBraced && !rest.consume_front("}")))
        e.error(op) << "a '$' in assembly must start an operand's number; write '$$' for the sign";
      else if (number >= count)
        e.error(op) << "the assembly names $" << number << ", but has " << count << " operands";
      else
        continue;
      isValid = false;
      return;
    }
  }

  unsigned sharing(Value value) {
    return e.elementType(value)->isIntegerTy(1)
               ? 1
               : std::clamp(4 / tile::elementBytes(value.getType()), 1u, pack);
  }

  unsigned countRegisters(ValueRange values) {
    unsigned count = 0;
    for (Value value : values)
      count += llvm::divideCeil(pack, sharing(value));
    return count;
  }

  /// An integer of the size that a constraint names.
  llvm::Type *registerType(unsigned number, Value value) {
    StringRef code =
        constraints[number].Codes.size() == 1 ? constraints[number].Codes[0] : StringRef();
    if (unsigned tied = 0; !code.getAsInteger(10, tied) && tied < number)
      return registerType(tied, value);
    unsigned bits = llvm::StringSwitch<unsigned>(code)
                        .Case("b", 1)
                        .Cases({"c", "h"}, 16)
                        .Cases({"r", "f"}, 32)
                        .Cases({"l", "d"}, 64)
                        .Default(0);
    unsigned needed = e.elementType(value)->isIntegerTy(1)
                          ? 1
                          : 8 * tile::elementBytes(value.getType()) * sharing(value);
    if (bits < needed || constraints[number].isIndirect) {
      e.error(op) << "constraint " << number << " of \"" << op.getConstraints()
                  << "\" must name a register of at least " << needed << " bits";
      isValid = false;
    }
    return e.getIntNTy(std::max(bits, needed));
  }

  bool exists(Value value, unsigned n) {
    return n < pack && llvm::binary_search(e.liveRegisters(value), first + n);
  }

  llvm::Value *gather(Value value, unsigned from, llvm::Type *type) {
    Elements part;
    for (unsigned n = from; n < from + sharing(value); ++n)
      part.push_back(exists(value, n) || !tile::isTile(value)
                         ? e.element(value, first + n)
                         : llvm::Constant::getNullValue(e.elementType(value)));
    bool isWide = e.bytesOf(part[0]->getType()) == 8;
    return e.CreateZExtOrTrunc(isWide ? e.reinterpret(part[0], e.getInt64Ty()) : e.pack(part)[0],
                               type);
  }

  void scatter(Value result, unsigned from, llvm::Value *bits) {
    llvm::Type *type = e.elementType(result);
    Elements part = e.bytesOf(type) == 8 ? Elements{e.reinterpret(bits, type)}
                                         : e.unpack(e.CreateZExtOrTrunc(bits, e.getInt32Ty()), type,
                                                    sharing(result));
    for (auto [n, element] : llvm::enumerate(part))
      if (exists(result, from + n))
        e.define(result, first + from + n, element);
  }

  Emitter &e;
  tile::InlineAsmOp op;
  unsigned first, pack;
  llvm::InlineAsm::ConstraintInfoVector constraints;
  bool isValid = true;
};

} // namespace

static llvm::Value *emitAssemblyFor(Emitter &e, tile::InlineAsmOp op, unsigned reg) {
  if (op.getPack() == 0)
    e.error(op) << "inline assembly must take at least one element at a time";
  else
    AssemblyCall(e, op, reg - reg % op.getPack()).emit();
  return nullptr;
}

static void emitAssembly(Emitter &e, tile::InlineAsmOp op) {
  ValueRange values = op.getNumResults() ? ValueRange(op.getResults()) : ValueRange(op.getArgs());
  if (values.empty()) {
    emitAssemblyFor(e, op, 0);
    return;
  }
  unsigned next = 0;
  for (unsigned reg : e.liveRegisters(values[0])) {
    if (reg < next)
      continue;
    emitAssemblyFor(e, op, reg);
    next = llvm::alignTo(reg + 1, std::max(op.getPack(), 1u));
  }
}

void despina::addAssemblyRules(Rules &rules) {
  rules.add<tile::InlineAsmOp>(emitAssembly);
  rules.addPerElement<tile::InlineAsmOp>(emitAssemblyFor);
}
