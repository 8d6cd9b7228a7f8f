#include "codegen/Emitter.h"

#include "codegen/LineInfo.h"

#include "llvm/IR/Module.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace despina;

/// What every value of one type has in common.
struct Emitter::Shape {
  Layout layout;
  bool isTile = false;
  llvm::BitVector isLive;
  SmallVector<unsigned> live;
};

Emitter::Emitter(ModuleOp source, llvm::Module &target)
    : llvm::IRBuilder<>(target.getContext()), source(source), llvmModule(target),
      kernelOptions(KernelOptions::of(source)) {
  llvm::FastMathFlags flags;
  flags.setAllowContract(kernelOptions.fuseMultiplyAdd);
  setFastMathFlags(flags);
}

Emitter::~Emitter() = default;

InFlightDiagnostic Emitter::error(Operation *op) {
  // One fault would otherwise be reported for each of a tile's elements.
  return std::exchange(failed, true) ? InFlightDiagnostic() : mlir::emitError(op->getLoc());
}

//===-- Values --------------------------------------------------------------------------------===//

llvm::Type *Emitter::elementType(Type type) {
  if (auto buffer = dyn_cast<tile::BufferType>(type))
    type = buffer.getTile();
  type = getElementTypeOrSelf(type);
  if (type.isF32())
    return getFloatTy();
  if (type.isF16())
    return getHalfTy();
  if (type.isBF16())
    return getBFloatTy();
  if (type.isF64())
    return getDoubleTy();
  if (type.isIntOrFloat())
    return getIntNTy(type.getIntOrFloatBitWidth());
  return getPtrTy(isa<tile::RingType>(type) ? kSharedSpace : kGlobalSpace);
}

const Emitter::Shape &Emitter::shapeOf(Type type) {
  std::unique_ptr<Shape> &shape = shapes[type];
  if (shape)
    return *shape;
  shape = std::make_unique<Shape>();
  shape->isTile = tile::isTile(type);
  if (shape->isTile)
    shape->layout = layoutOf(type);
  shape->isLive.resize(shape->layout.numRegisters());
  for (unsigned reg = 0; reg < shape->isLive.size(); ++reg) {
    if (shape->isTile && shape->layout.isDead(reg))
      continue;
    shape->isLive.set(reg);
    shape->live.push_back(reg);
  }
  return *shape;
}

Emitter::Definition &Emitter::definitionOf(Value value) {
  std::unique_ptr<Definition> &definition = definitions[value];
  if (!definition) {
    const Shape &shape = shapeOf(value.getType());
    definition = std::make_unique<Definition>(&shape, Elements(shape.isLive.size()));
  }
  return *definition;
}

ArrayRef<unsigned> Emitter::liveRegisters(Value value) { return shapeOf(value.getType()).live; }

const Layout &Emitter::layout(Value tile) { return shapeOf(tile.getType()).layout; }

bool Emitter::isDefined(Value value, unsigned reg) {
  Definition &definition = definitionOf(value);
  return definition.registers[definition.shape->isTile ? reg : 0];
}

llvm::Value *Emitter::element(Value value, unsigned reg) {
  Definition &definition = definitionOf(value);
  if (!definition.shape->isTile)
    reg = 0;
  if (llvm::Value *known = definition.registers[reg])
    return known;
  Operation *op = value.getDefiningOp();
  if (op && definition.shape->isLive[reg] && attr::kFused.isOn(op))
    if (const Rules::Entry *rule = Rules::find(op); rule && rule->perElement)
      return compute(op, *rule, value, reg);
  return llvm::Constant::getNullValue(elementType(value));
}

llvm::Value *Emitter::compute(Operation *op, const Rules::Entry &rule, Value result, unsigned reg) {
  llvm::SaveAndRestore running(current, op);
  llvm::DebugLoc outer = getCurrentDebugLocation();
  SetCurrentDebugLocation(lines->locate(op->getLoc()));
  if (llvm::Value *first = rule.perElement(*this, op, reg))
    define(op->getResult(0), reg, first);
  SetCurrentDebugLocation(outer);
  llvm::Value *computed = definitionOf(result).registers[reg];
  return computed ? computed : llvm::Constant::getNullValue(elementType(result));
}

Elements Emitter::elements(Value value) {
  Elements all(shapeOf(value.getType()).isLive.size());
  for (auto [reg, slot] : llvm::enumerate(all))
    slot = element(value, reg);
  return all;
}

void Emitter::define(Value value, unsigned reg, llvm::Value *element) {
  Definition &definition = definitionOf(value);
  if (definition.shape->isLive[reg])
    undo.push_back({&definition, reg, std::exchange(definition.registers[reg], element)});
}

void Emitter::defineAll(Value value, ArrayRef<llvm::Value *> registers) {
  for (unsigned reg : liveRegisters(value))
    define(value, reg, registers[reg]);
}

Emitter::Scope::~Scope() {
  for (; emitter.undo.size() > mark; emitter.undo.pop_back()) {
    const Undo &last = emitter.undo.back();
    last.definition->registers[last.reg] = last.previous;
  }
}

Elements Emitter::flatten(ValueRange values) {
  Elements registers;
  for (Value value : values)
    for (unsigned reg : liveRegisters(value))
      registers.push_back(element(value, reg));
  return registers;
}

void Emitter::defineFlattened(ValueRange values, ArrayRef<llvm::Value *> registers) {
  for (Value value : values)
    for (unsigned reg : liveRegisters(value))
      define(value, reg, registers.consume_front());
}

//===-- Control -------------------------------------------------------------------------------===//

void Emitter::emit(Operation *op) {
  const Rules::Entry *rule = Rules::find(op);
  if (!rule) {
    error(op) << "cannot generate code for '" << op->getName() << "'";
    return;
  }
  if (rule->perElement && attr::kFused.isOn(op))
    return;
  if (rule->whole) {
    llvm::SaveAndRestore running(current, op);
    SetCurrentDebugLocation(lines->locate(op->getLoc()));
    return rule->whole(*this, op);
  }
  Value result = op->getResult(0);
  for (unsigned reg : liveRegisters(result))
    if (!isDefined(result, reg))
      compute(op, *rule, result, reg);
}

Elements Emitter::emitBlock(Block &block, ArrayRef<llvm::Value *> arguments) {
  Scope scope(*this);
  llvm::DebugLoc outer = getCurrentDebugLocation();
  defineFlattened(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator())
    if (!failed)
      emit(&op);
  SetCurrentDebugLocation(outer);
  return flatten(block.getTerminator()->getOperands());
}

llvm::BasicBlock *Emitter::newBlock(const Twine &name) {
  return llvm::BasicBlock::Create(getContext(), name, body);
}

void Emitter::emitIf(llvm::Value *condition, function_ref<void()> then) {
  auto side = [&] {
    then();
    return Elements();
  };
  emitIfElse(condition, side, [] { return Elements(); });
}

Elements Emitter::emitIfElse(llvm::Value *condition, function_ref<Elements()> then,
                             function_ref<Elements()> otherwise) {
  if (auto *known = dyn_cast<llvm::ConstantInt>(condition)) {
    Scope scope(*this);
    return known->isOne() ? then() : otherwise();
  }
  llvm::BasicBlock *before = GetInsertBlock();
  struct Side {
    llvm::BasicBlock *first, *last;
    Elements values;
  };
  auto emitSide = [&](function_ref<Elements()> emit, StringRef name) {
    Scope scope(*this);
    llvm::BasicBlock *first = newBlock(name);
    SetInsertPoint(first);
    Elements values = emit();
    return Side{first, GetInsertBlock(), std::move(values)};
  };
  Side yes = emitSide(then, "then"), no = emitSide(otherwise, "else");

  llvm::BasicBlock *after = newBlock("endif");
  SetInsertPoint(before);
  CreateCondBr(condition, yes.first, no.first);
  for (llvm::BasicBlock *last : {yes.last, no.last}) {
    SetInsertPoint(last);
    CreateBr(after);
  }
  SetInsertPoint(after);
  Elements merged;
  for (auto [a, b] : llvm::zip(yes.values, no.values)) {
    llvm::PHINode *phi = CreatePHI(a->getType(), 2);
    phi->addIncoming(a, yes.last);
    phi->addIncoming(b, no.last);
    merged.push_back(phi);
  }
  return merged;
}

llvm::Value *Emitter::atEntry(function_ref<llvm::Value *()> emit) {
  InsertPointGuard guard(*this);
  SetInsertPoint(body->getEntryBlock().getTerminator());
  return emit();
}

llvm::Value *Emitter::variable(Value owner, StringRef name) {
  llvm::Value *&address = variables[{owner.getAsOpaquePointer(), name.str()}];
  if (!address)
    address = atEntry([&] {
      llvm::Value *slot = CreateAlloca(getInt32Ty(), nullptr, name);
      CreateStore(getInt32(0), slot);
      return slot;
    });
  return address;
}
