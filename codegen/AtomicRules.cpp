// Atomic updates of global memory. Of the threads that hold copies of an element one updates it,
// and hands what it found to the others if the result is used.

#include "analysis/AccessWidth.h"
#include "analysis/Aliasing.h"
#include "codegen/Combiner.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace despina;
using tile::AtomicKind;

namespace {

/// The memory order of one op's instructions. Each ordered atomic costs a fence of its own, so a
/// thread that makes several fences once before them, once after, and relaxes them all. Barriers
/// pass the order on to the threads that make none.
class Ordering {
public:
  Ordering(Emitter &e, Operation *op, tile::Scope scope, bool isSingle)
      : e(e), pointers(op->getOperand(0)), scope(stringifyScope(scope)), isSingle(isSingle),
        releases(despina::releases(op)), acquires(despina::acquires(op)) {}

  void before() { fenceIf(releases); }
  void after() { fenceIf(acquires); }

  /// Such as `atom.relaxed.gpu.global`.
  std::string prefix(StringRef opcode, llvm::Value *address) const {
    StringRef order = "relaxed";
    if (isSingle && (acquires || releases))
      order = !acquires ? "release" : releases ? "acq_rel" : "acquire";
    bool isShared = address->getType()->getPointerAddressSpace() == kSharedSpace;
    return llvm::join_items('.', opcode, order, scope, isShared ? "shared" : "global");
  }

private:
  void fenceIf(bool isNeeded) {
    if (isNeeded && !isSingle)
      e.ptxIf(e.isOwner(pointers), "fence.acq_rel." + scope + ";");
  }

  Emitter &e;
  Value pointers;
  StringRef scope;
  bool isSingle, releases, acquires;
};

} // namespace

static llvm::Value *takesPart(Emitter &e, Value pointers, Value mask, unsigned reg) {
  llvm::Value *isReal = tile::isTile(pointers) ? e.isReal(e.layout(pointers), reg) : nullptr;
  return e.both(e.both(e.isOwner(pointers), isReal), mask ? e.element(mask, reg) : nullptr);
}

static void handToCopies(Emitter &e, Operation *op) {
  Value result = op->getResult(0);
  uint32_t copies = copyBitsOf(result, e.options().numWarps);
  if (result.use_empty() || !copies)
    return;
  if (copies < kWarpSize) {
    llvm::Value *owner = e.CreateAnd(e.laneId(), ~copies);
    for (unsigned reg : e.liveRegisters(result))
      e.define(result, reg, e.shuffleFrom(e.element(result, reg), owner));
    return;
  }

  uint32_t owners = (e.tileThreads() - 1) & ~copies;
  unsigned bytes = tile::elementBytes(result.getType());
  llvm::Value *first =
      e.offset(e.sharedAddress(op), e.CreateMul(e.ofThread(gatherBits(owners)), e.getInt32(bytes)));
  auto slot = [&](unsigned n) { return e.offset(first, n * bytes << std::popcount(owners)); };
  for (auto [n, reg] : llvm::enumerate(e.liveRegisters(result)))
    e.storeShared(slot(n), e.element(result, reg), e.isOwner(result));
  e.barrier();
  for (auto [n, reg] : llvm::enumerate(e.liveRegisters(result)))
    e.define(result, reg, e.loadShared(slot(n), e.elementType(result))[0]);
}

static bool checkSize(Emitter &e, Operation *op) {
  if (tile::elementBytes(op->getResult(0).getType()) > 1)
    return true;
  e.error(op) << "an atomic needs elements of 16, 32 or 64 bits, but these have 8 or fewer";
  return false;
}

static llvm::Value *compareExchange(Emitter &e, const Ordering &order, llvm::Value *predicate,
                                    llvm::Value *address, llvm::Value *expected,
                                    llvm::Value *value) {
  llvm::Type *type = value->getType();
  std::string text = llvm::formatv("{0}.cas.b{1} $0, [$1], $2, $3;", order.prefix("atom", address),
                                   8 * e.bytesOf(type));
  return e.ptxIf(predicate, text, type, {address, expected, value},
                 llvm::Constant::getNullValue(type))[0];
}

static void emitCompareExchange(Emitter &e, tile::CompareExchangeOp op) {
  if (!checkSize(e, op))
    return;
  ArrayRef<unsigned> registers = e.liveRegisters(op);
  Ordering order(e, op, op.getScope(), registers.size() == 1);
  order.before();
  for (unsigned reg : registers) {
    llvm::Value *predicate = takesPart(e, op.getPtr(), nullptr, reg);
    llvm::Value *address = e.element(op.getPtr(), reg),
                *expected = e.element(op.getExpected(), reg);
    e.define(
        op, reg,
        compareExchange(e, order, predicate, address, expected, e.element(op.getValue(), reg)));
  }
  order.after();
  handToCopies(e, op);
}

/// The instruction's operation and type, such as `max.s32`; empty if the target has none.
static std::string operationOf(Emitter &e, AtomicKind kind, llvm::Type *type) {
  std::string bits = llvm::utostr(8 * e.bytesOf(type));
  if (kind == AtomicKind::FAdd && type->is16bitFPTy())
    return type->isHalfTy()                       ? "add.noftz.f16"
           : e.target().has(Feature::WideAtomics) ? "add.noftz.bf16"
                                                  : "";
  if (e.bytesOf(type) == 2)
    return "";
  switch (kind) {
  case AtomicKind::Add:
    return "add.u" + bits;
  case AtomicKind::FAdd:
    return "add.f" + bits;
  case AtomicKind::Max:
  case AtomicKind::Min:
    return type->isFloatingPointTy() ? "" : stringifyAtomicKind(kind).str() + ".s" + bits;
  case AtomicKind::UMax:
    return "max.u" + bits;
  case AtomicKind::UMin:
    return "min.u" + bits;
  default:
    return stringifyAtomicKind(kind).str() + ".b" + bits;
  }
}

static llvm::Value *update(Emitter &e, AtomicKind kind, llvm::Value *old, llvm::Value *value) {
  namespace Intrinsic = llvm::Intrinsic;
  bool isFloat = value->getType()->isFloatingPointTy();
  switch (kind) {
  case AtomicKind::Add:
    return e.CreateAdd(old, value);
  case AtomicKind::FAdd:
    return e.CreateFAddFMF(old, value, llvm::FastMathFlags());
  case AtomicKind::And:
    return e.CreateAnd(old, value);
  case AtomicKind::Or:
    return e.CreateOr(old, value);
  case AtomicKind::Xor:
    return e.CreateXor(old, value);
  case AtomicKind::Max:
    return e.CreateBinaryIntrinsic(isFloat ? Intrinsic::maxnum : Intrinsic::smax, old, value);
  case AtomicKind::Min:
    return e.CreateBinaryIntrinsic(isFloat ? Intrinsic::minnum : Intrinsic::smin, old, value);
  case AtomicKind::UMax:
    return e.CreateBinaryIntrinsic(Intrinsic::umax, old, value);
  case AtomicKind::UMin:
    return e.CreateBinaryIntrinsic(Intrinsic::umin, old, value);
  case AtomicKind::Load:
    return old;
  case AtomicKind::Exchange:
  case AtomicKind::Store:
    return value;
  }
  return value;
}

/// Guesses what memory holds, and tries again with what it found until the guess is right.
static llvm::Value *updateByRetrying(Emitter &e, tile::AtomicOp op, const Ordering &order,
                                     unsigned reg) {
  llvm::Value *address = e.element(op.getPtr(), reg), *value = e.element(op.getValue(), reg);
  llvm::Type *type = value->getType(), *bits = e.getIntNTy(8 * e.bytesOf(type));
  auto retry = [&]() -> Elements {
    llvm::BasicBlock *before = e.GetInsertBlock(), *loop = e.newBlock("retry");
    e.CreateBr(loop);
    e.SetInsertPoint(loop);
    llvm::PHINode *guess = e.CreatePHI(bits, 2);
    llvm::Value *updated = update(e, op.getKind(), e.reinterpret(guess, type), value);
    llvm::Value *found =
        compareExchange(e, order, nullptr, address, guess, e.reinterpret(updated, bits));
    guess->addIncoming(llvm::Constant::getNullValue(bits), before);
    guess->addIncoming(found, loop);
    llvm::BasicBlock *after = e.newBlock();
    e.CreateCondBr(e.CreateICmpEQ(found, guess), after, loop);
    e.SetInsertPoint(after);
    return {e.reinterpret(found, type)};
  };
  return e.emitIfElse(takesPart(e, op.getPtr(), op.getMask(), reg), retry,
                      [&] { return Elements{llvm::Constant::getNullValue(type)}; })[0];
}

/// Sums of 16-bit floats go in pairs, and on Hopper those and float32 go in vectors.
static unsigned elementsAtOnce(Emitter &e, tile::AtomicOp op, const AccessWidth &width) {
  unsigned bytes = tile::elementBytes(op.getType());
  if (op.getKind() != AtomicKind::FAdd || bytes == 8 || width.masked == 1)
    return 1;
  bool isShared = e.scalar(op.getPtr())->getType()->getPointerAddressSpace() == kSharedSpace;
  unsigned count = e.target().has(Feature::WideAtomics) && !isShared ? width.masked : 4 / bytes;
  while (width.layout.space().shape()[width.axis] % count)
    count /= 2;
  return count;
}

static void updateGroup(Emitter &e, tile::AtomicOp op, const Ordering &order, std::string operation,
                        ArrayRef<unsigned> group) {
  llvm::Type *type = e.elementType(op.getType());
  Elements values;
  for (unsigned reg : group)
    values.push_back(e.element(op.getValue(), reg));
  bool inPairs = type->is16bitFPTy() && group.size() > 1;
  if (inPairs) {
    values = e.pack(values);
    operation += "x2";
  }
  unsigned count = values.size();
  if (count > 1)
    operation.insert(operation.rfind('.'), ".v" + llvm::utostr(count));
  auto listFrom = [&](unsigned first) {
    return count > 1 ? Emitter::operandList(first, count) : "$" + llvm::utostr(first);
  };

  llvm::Value *predicate = takesPart(e, op.getPtr(), op.getMask(), group[0]);
  auto [base, offset] = e.splitAddress(e.element(op.getPtr(), group[0]));
  Elements operands = {base};
  llvm::append_range(operands, values);
  // `red` reads nothing, so not even a fence after it acquires.
  if (op->use_empty() && !acquires(op) && op.getKind() != AtomicKind::Exchange)
    return e.ptxIf(predicate,
                   llvm::formatv("{0}.{1} [$0+{2}], {3};", order.prefix("red", base), operation,
                                 offset, listFrom(1)),
                   operands);

  std::string text = llvm::formatv("{0}.{1} {2}, [${3}+{4}], {5};", order.prefix("atom", base),
                                   operation, listFrom(0), count, offset, listFrom(count + 1));
  llvm::Type *unit = values[0]->getType();
  Elements found = e.ptxIf(predicate, text, SmallVector<llvm::Type *>(count, unit), operands,
                           Elements(count, llvm::Constant::getNullValue(unit)));
  for (auto [reg, old] : llvm::zip(group, inPairs ? e.unpack(found, type, group.size()) : found))
    e.define(op, reg, old);
}

/// A byte travels in a 16-bit register.
static void emitLoadOrStore(Emitter &e, tile::AtomicOp op) {
  ArrayRef<unsigned> registers = e.liveRegisters(op);
  Ordering order(e, op, op.getScope(), registers.size() == 1);
  llvm::Type *type = e.elementType(op.getType());
  unsigned bits = 8 * e.bytesOf(type);
  llvm::Type *stored = e.getIntNTy(bits), *held = e.getIntNTy(std::max(bits, 16u));
  order.before();
  for (unsigned reg : registers) {
    llvm::Value *predicate = takesPart(e, op.getPtr(), op.getMask(), reg);
    llvm::Value *address = e.element(op.getPtr(), reg);
    if (op.getKind() == AtomicKind::Store) {
      llvm::Value *value = e.reinterpret(e.element(op.getValue(), reg), stored);
      e.ptxIf(predicate, llvm::formatv("{0}.b{1} [$0], $1;", order.prefix("st", address), bits),
              {address, e.CreateZExt(value, held)});
      continue;
    }
    std::string text = llvm::formatv("{0}.b{1} $0, [$1];", order.prefix("ld", address), bits);
    llvm::Value *found =
        e.ptxIf(predicate, text, held, address, llvm::Constant::getNullValue(held))[0];
    e.define(op, reg, e.reinterpret(e.CreateTrunc(found, stored), type));
  }
  order.after();
  handToCopies(e, op);
}

static void emitAtomic(Emitter &e, tile::AtomicOp op) {
  if (op.getKind() == AtomicKind::Load || op.getKind() == AtomicKind::Store)
    return emitLoadOrStore(e, op);
  if (!checkSize(e, op))
    return;
  AccessWidth width(op);
  std::string operation = operationOf(e, op.getKind(), e.elementType(op.getType()));
  unsigned count = operation.empty() ? 1 : elementsAtOnce(e, op, width);
  ArrayRef<unsigned> registers = e.liveRegisters(op);
  Ordering order(e, op, op.getScope(), registers.size() == count);
  order.before();
  for (unsigned reg : registers) {
    if (operation.empty())
      e.define(op, reg, updateByRetrying(e, op, order, reg));
    else if (SmallVector<unsigned, 16> group = width.groupOf(reg, count); group[0] == reg)
      updateGroup(e, op, order, operation, group);
  }
  order.after();
  handToCopies(e, op);
}

void despina::addAtomicRules(Rules &rules) {
  rules.add<tile::AtomicOp>(emitAtomic);
  rules.add<tile::CompareExchangeOp>(emitCompareExchange);
}
