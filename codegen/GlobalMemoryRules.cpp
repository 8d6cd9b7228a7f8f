// Loads and stores through pointers.
//
// A thread's registers fall into groups that are consecutive and aligned in memory, and a group
// takes one predicated instruction. Where a mask or the tile's edge may end inside a group, a warp
// in which that happens branches to an element at a time. Every other warp keeps the full width.

#include "analysis/AccessWidth.h"
#include "codegen/Sum.h"

#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace despina;

namespace {

/// Of some conditions: whether all hold, and something that is true if any does.
struct Coverage {
  llvm::Value *all, *any;
};

/// Registers that one instruction can access.
struct Group {
  SmallVector<unsigned, 16> registers;
  llvm::Value *address = nullptr;
  Elements isLive; ///< Of each register, unless they are known to agree.
  Coverage coverage = {};
  Elements values; ///< To store, or for where a load is masked.
};

/// What loads and stores share.
class Transfer {
public:
  template <typename Op>
  Transfer(Emitter &e, Op op, Value values)
      : e(e), op(op), width(op), pointers(op.getPtr()), mask(op.getMask()), values(values),
        type(e.elementType(tile::pointeeTypeOf(pointers.getType()))), cache(op.getCache()),
        eviction(op.getEviction()) {}

  void emitAll();

private:
  /// Accesses the groups that have been added.
  void flush();
  void addGroup(ArrayRef<unsigned> registers);
  std::string instruction(llvm::Value *address, unsigned count) const;
  Elements toUnits(ArrayRef<llvm::Value *> elements);
  Elements fromUnits(ArrayRef<llvm::Value *> units, unsigned count);
  Elements access(llvm::Value *address, llvm::Value *predicate, ArrayRef<llvm::Value *> elements);
  Elements accessGroups(bool byElement);

  Emitter &e;
  Operation *op;
  AccessWidth width;
  Value pointers, mask, values;
  llvm::Type *type;
  tile::Cache cache;
  tile::Eviction eviction;
  SmallVector<Group, 1> groups;
};

} // namespace

/// `i < n` for consecutive `i` holds for all if it does at both ends, and for any only if at one.
static bool isMonotonic(Emitter &e, ArrayRef<llvm::Value *> conditions) {
  auto *first = dyn_cast<llvm::ICmpInst>(conditions[0]);
  if (!first || !first->isSigned() || !first->getOperand(0)->getType()->isIntegerTy())
    return false;
  auto stepsUpOn = [&](unsigned side) {
    Sum start(first->getOperand(side));
    for (auto [n, condition] : llvm::enumerate(conditions)) {
      auto *compare = dyn_cast<llvm::ICmpInst>(condition);
      if (!compare || compare->getPredicate() != first->getPredicate() ||
          !isSameValue(compare->getOperand(1 - side), first->getOperand(1 - side)))
        return false;
      Sum sum(compare->getOperand(side));
      if (!isSameValue(sum.variable, start.variable) || sum.constant != start.constant + n)
        return false;
    }
    // An aligned run cannot wrap part of the way through.
    return start.trailingZeros(e) >= llvm::Log2_32_Ceil(conditions.size());
  };
  return stepsUpOn(0) || stepsUpOn(1);
}

static Coverage coverageOf(Emitter &e, ArrayRef<llvm::Value *> conditions) {
  if (llvm::all_of(conditions, [&](llvm::Value *c) { return isSameValue(c, conditions[0]); }))
    return {conditions[0], conditions[0]};
  auto isAnd = [](llvm::Value *condition) {
    auto *op = dyn_cast<llvm::BinaryOperator>(condition);
    return op && op->getOpcode() == llvm::Instruction::And;
  };
  if (llvm::all_of(conditions, isAnd)) {
    auto side = [&](unsigned n) {
      return coverageOf(e, llvm::map_to_vector(conditions, [&](llvm::Value *condition) {
                          return cast<llvm::User>(condition)->getOperand(n);
                        }));
    };
    Coverage a = side(0), b = side(1);
    return {e.both(a.all, b.all), e.both(a.any, b.any)};
  }
  Elements deciding(conditions);
  if (isMonotonic(e, conditions))
    deciding = {conditions.front(), conditions.back()};
  return {e.CreateAnd(deciding), e.CreateOr(deciding)};
}

void Transfer::addGroup(ArrayRef<unsigned> registers) {
  bool isTile = tile::isTile(pointers);
  if (isTile && width.layout.isDead(registers.back())) {
    if (!width.layout.isDead(registers.front())) {
      addGroup(registers.take_front(registers.size() / 2));
      addGroup(registers.drop_front(registers.size() / 2));
    }
    return;
  }

  Group group{SmallVector<unsigned, 16>(registers), e.element(pointers, registers[0])};
  Elements isReal, isAllowed;
  for (auto [n, reg] : llvm::enumerate(width.isUniform() ? registers.take_front() : registers)) {
    isReal.push_back(isTile ? e.isReal(width.layout, reg) : e.getTrue());
    isAllowed.push_back(mask ? e.element(mask, registers[n - n % width.masked]) : e.getTrue());
  }
  // Padding comes last, and of the threads that hold copies only one stores.
  llvm::Value *takesPart = isa<tile::StoreOp>(op) ? e.isOwner(pointers) : nullptr;
  Coverage allowed = coverageOf(e, isAllowed);
  group.coverage.all = e.both(takesPart, e.both(isReal.back(), allowed.all));
  group.coverage.any = isReal.front() == isReal.back() && allowed.any == allowed.all
                           ? group.coverage.all
                           : e.both(takesPart, e.both(isReal.front(), allowed.any));
  if (group.coverage.any != group.coverage.all)
    for (auto [real, allows] : llvm::zip(isReal, isAllowed))
      group.isLive.push_back(e.both(takesPart, e.both(real, allows)));

  for (unsigned reg : registers)
    group.values.push_back(values ? e.element(values, reg) : llvm::Constant::getNullValue(type));
  groups.push_back(std::move(group));
}

/// `.nc` lets ptxas move a load past stores and barriers. It moves it down as readily as up, to
/// save registers, and a thread then waits for its loads one at a time. So only a load that has
/// something above it to pass gets that freedom, and none that a pipeline has placed.
static bool gainsByMoving(tile::LoadOp load) {
  if (llvm::any_of(load->getUsers(), llvm::IsaPred<scf::YieldOp>))
    return false;
  return llvm::any_of(llvm::make_range(load->getBlock()->begin(), load->getIterator()),
                      llvm::IsaPred<tile::StoreOp, tile::ReduceOp, tile::ScanOp>);
}

/// Such as `ld.global.nc.v4.b32`.
std::string Transfer::instruction(llvm::Value *address, unsigned count) const {
  using tile::Cache;
  auto load = dyn_cast<tile::LoadOp>(op);
  bool isVolatile = load && load.getIsVolatile();
  bool isShared = address->getType()->getPointerAddressSpace() == kSharedSpace;
  std::string text = load ? "ld" : "st";
  text += isVolatile ? ".volatile" : "";
  text += isShared ? ".shared" : ".global";
  if (!isVolatile && !isShared) {
    bool hasCache = load ? llvm::is_contained({Cache::CA, Cache::CG, Cache::CS, Cache::CV}, cache)
                         : llvm::is_contained({Cache::WB, Cache::CG, Cache::CS, Cache::WT}, cache);
    if (hasCache)
      text += "." + stringifyCache(cache).str();
    // ptxas moves loads that it takes for invariant above a wait for the earlier launch.
    if (load && load.getReadOnly() && cache != Cache::CV &&
        !attr::kAwaitsEarlier.isOn(load->template getParentOfType<ModuleOp>()) &&
        gainsByMoving(load))
      text += ".nc";
    // PTX takes one hint or the other.
    if (!hasCache && eviction != tile::Eviction::Normal)
      text += ".L1::" + stringifyEviction(eviction).str();
  }
  unsigned bytes = count * e.bytesOf(type),
           unit = std::clamp(bytes, 1u, std::max(4u, e.bytesOf(type)));
  if (bytes > unit)
    text += ".v" + llvm::utostr(bytes / unit);
  return text + (unit < 4 ? ".u" : ".b") + llvm::utostr(8 * unit);
}

/// Instructions move words, or whole 64-bit elements.
Elements Transfer::toUnits(ArrayRef<llvm::Value *> elements) {
  return e.bytesOf(type) == 8 ? Elements(elements) : e.pack(elements);
}

Elements Transfer::fromUnits(ArrayRef<llvm::Value *> units, unsigned count) {
  return e.bytesOf(type) == 8 ? Elements(units) : e.unpack(units, type, count);
}

/// Returns the units that a load read.
Elements Transfer::access(llvm::Value *address, llvm::Value *predicate,
                          ArrayRef<llvm::Value *> elements) {
  auto [base, offset] = e.splitAddress(address);
  std::string name = instruction(base, elements.size());
  Elements units = toUnits(elements);
  auto listFrom = [&](unsigned first) {
    return units.size() > 1 ? Emitter::operandList(first, units.size()) : "$" + llvm::utostr(first);
  };
  if (isa<tile::StoreOp>(op)) {
    std::string text = llvm::formatv("{0} [$0+{1}], {2};", name, offset, listFrom(1));
    units.insert(units.begin(), base);
    e.ptxIf(predicate, text, units);
    return {};
  }
  std::string text = llvm::formatv("{0} {1}, [${2}+{3}];", name, listFrom(0), units.size(), offset);
  return e.ptxIf(predicate, text, SmallVector<llvm::Type *>(units.size(), units[0]->getType()),
                 base, units);
}

Elements Transfer::accessGroups(bool byElement) {
  Elements units;
  for (const Group &group : groups) {
    if (!byElement || group.isLive.empty()) {
      llvm::append_range(units, access(group.address, group.coverage.all, group.values));
      continue;
    }
    Elements loaded;
    unsigned count = std::min<size_t>(width.masked, group.values.size());
    while (width.layout.space().shape()[width.axis] % count)
      count /= 2;
    for (unsigned n = 0; n < group.values.size(); n += count) {
      Elements part = access(e.offset(group.address, n * e.bytesOf(type)), group.isLive[n],
                             ArrayRef(group.values).slice(n, count));
      if (!part.empty())
        llvm::append_range(loaded, fromUnits(part, count));
    }
    llvm::append_range(units, toUnits(loaded));
  }
  return units;
}

void Transfer::flush() {
  Elements isSplit;
  for (const Group &group : groups)
    if (!group.isLive.empty())
      isSplit.push_back(e.CreateXor(group.coverage.any, group.coverage.all));
  // The whole warp goes one way: one that took both would wait for memory twice.
  Elements units = isSplit.empty() ? accessGroups(false)
                                   : e.emitIfElse(
                                         e.CreateIntrinsic(llvm::Intrinsic::nvvm_vote_any_sync,
                                                           {e.getInt32(~0u), e.CreateOr(isSplit)}),
                                         [&] { return accessGroups(true); },
                                         [&] { return accessGroups(false); });
  ArrayRef<llvm::Value *> rest = units;
  for (const Group &group : std::exchange(groups, {})) {
    if (isa<tile::StoreOp>(op))
      break;
    unsigned count = group.registers.size();
    for (auto [reg, element] : llvm::zip(group.registers, fromUnits(rest, count)))
      e.define(op->getResult(0), reg, element);
    rest = rest.drop_front(e.bytesOf(type) == 8 ? count
                                                : llvm::divideCeil(count * e.bytesOf(type), 4));
  }
}

void Transfer::emitAll() {
  for (unsigned reg : e.liveRegisters(pointers)) {
    SmallVector<unsigned, 16> registers = width.groupOf(reg, width.elements);
    if (registers[0] == reg)
      addGroup(registers);
    // Without a branch to share, a group goes as soon as its operands are computed.
    if (width.isUniform())
      flush();
  }
  flush();
}

static void emitPrefetch(Emitter &e, tile::PrefetchOp op) {
  const Layout &layout = e.layout(op.getPtr());
  for (unsigned reg : e.liveRegisters(op.getPtr())) {
    if (layout.space().coordinate(layout.registers()(reg), op.getAxis()) % op.getStep())
      continue;
    llvm::Value *asks = e.both(e.isOwner(layout), e.isReal(layout, reg));
    auto [base, offset] = e.splitAddress(e.element(op.getPtr(), reg));
    e.ptxIf(op.getMask() ? e.both(asks, e.element(op.getMask(), reg)) : asks,
            "prefetch.global.L2 [$0+" + Twine(offset) + "];", base);
  }
}

void despina::addGlobalMemoryRules(Rules &rules) {
  rules.add<tile::PrefetchOp>(emitPrefetch);
  rules.add<tile::LoadOp>(
      [](Emitter &e, tile::LoadOp op) { Transfer(e, op, op.getOther()).emitAll(); });
  rules.add<tile::StoreOp>(
      [](Emitter &e, tile::StoreOp op) { Transfer(e, op, op.getValue()).emitAll(); });
}
