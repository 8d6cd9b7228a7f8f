#include "analysis/Aliasing.h"

#include "analysis/Junction.h"
#include "analysis/Loops.h"
#include "ir/Dialect.h"
#include "ir/Layout.h"
#include "ir/Options.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace despina;
using namespace despina::tile;

std::optional<Access> Access::of(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Access>>(op)
      .Case<LoadOp, CopyAsyncOp>(
          [](auto op) { return Access{op.getPtr(), op.getMask(), true, false}; })
      .Case([](StoreOp op) { return Access{op.getPtr(), op.getMask(), false, true}; })
      .Case([](AtomicOp op) {
        return Access{op.getPtr(), op.getMask(), true, op.getKind() != AtomicKind::Load};
      })
      .Case([](CompareExchangeOp op) { return Access{op.getPtr(), {}, true, true}; })
      .Case([](CopyViewOp op) { return Access{op.getView(), {}, true, false}; })
      .Case([](StoreViewOp op) { return Access{op.getView(), {}, false, true}; })
      .Case([](AwaitEarlierOp) { return Access{{}, {}, true, true}; })
      .Case([](InlineAsmOp op) {
        return op.getIsPure() ? std::nullopt : std::optional(Access{{}, {}, true, true});
      })
      .Default([](Operation *) { return std::nullopt; });
}

static Semantic semanticOf(Operation *op) {
  return TypeSwitch<Operation *, Semantic>(op)
      .Case<AtomicOp, CompareExchangeOp>([](auto atomic) { return atomic.getSemantic(); })
      .Default(Semantic::Relaxed);
}

bool despina::acquires(Operation *op) {
  return llvm::is_contained({Semantic::Acquire, Semantic::AcqRel}, semanticOf(op));
}

bool despina::releases(Operation *op) {
  return llvm::is_contained({Semantic::Release, Semantic::AcqRel}, semanticOf(op));
}

//===-- Origins -------------------------------------------------------------------------------===//

static bool leadsToMemory(Value value) {
  return isa<PointerType, ViewType>(getElementTypeOrSelf(value));
}

/// The values from which some pointers are made. Empty if they are not made from pointers.
static SmallVector<Value> sourcesOf(Value value) {
  if (std::optional<Junction> junction = Junction::of(value))
    return llvm::map_to_vector(junction->sources, [](OpOperand *use) { return use->get(); });
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() || isa<InlineAsmOp, ExternOp>(op) || Access::of(op))
    return {};
  return llvm::filter_to_vector(op->getOperands(), leadsToMemory);
}

static void include(Origins &into, const Origins &more) {
  into.isUnknown |= more.isUnknown;
  for (Value root : more.roots)
    if (!llvm::is_contained(into.roots, root))
      into.roots.push_back(root);
}

Origins Aliasing::originsOf(Value pointers) {
  if (!pointers)
    return {{}, true};
  Origins result;
  llvm::SmallSetVector<Value, 16> reached;
  reached.insert(pointers);
  for (size_t next = 0; next < reached.size(); ++next) {
    Value value = reached[next];
    if (auto known = origins.find(value); known != origins.end()) {
      include(result, known->second);
    } else if (value.getDefiningOp<ScratchOp>() ||
               (isa<BlockArgument>(value) && value.getParentBlock() == &kernel.front())) {
      include(result, {{value}});
    } else {
      SmallVector<Value> sources = sourcesOf(value);
      result.isUnknown |= sources.empty();
      reached.insert_range(sources);
    }
  }
  // With one root, every value on the way has that root too.
  if (result.roots.size() == 1 && !result.isUnknown)
    for (Value value : reached)
      origins[value] = result;
  return origins[pointers] = result;
}

bool despina::isLargeArray(Operation *op, const Origins &origins) {
  if (!KernelOptions::of(op).wideOffsets)
    return false;
  auto kernel = op->getParentOfType<func::FuncOp>();
  return origins.isUnknown || llvm::any_of(origins.roots, [&](Value root) {
           auto argument = dyn_cast<BlockArgument>(root);
           return argument && !kernel.getArgAttr(argument.getArgNumber(), attr::kSmallArray);
         });
}

bool Aliasing::mayAlias(const Origins &a, const Origins &b) {
  auto isOutside = [](const Origins &origins) {
    return origins.isUnknown || llvm::any_of(origins.roots, llvm::IsaPred<BlockArgument>);
  };
  if ((a.isUnknown && isOutside(b)) || (b.isUnknown && isOutside(a)))
    return true;
  auto groupOf = [&](Value root) {
    auto argument = dyn_cast<BlockArgument>(root);
    return argument ? kernel.getArgAttr(argument.getArgNumber(), attr::kAliasGroup) : Attribute();
  };
  for (Value first : a.roots)
    for (Value second : b.roots)
      if (first == second || (groupOf(first) && groupOf(first) == groupOf(second)))
        return true;
  return false;
}

bool Aliasing::mayAlias(Value a, Value b) { return mayAlias(originsOf(a), originsOf(b)); }

const Origins &Aliasing::writtenIn(Operation *scope) {
  auto [entry, isNew] = written.try_emplace(scope);
  Origins &result = entry->second;
  if (isNew)
    scope->walk([&](Operation *op) {
      if (std::optional<Access> access = Access::of(op); access && access->writes)
        include(result, originsOf(access->pointers));
    });
  return result;
}

bool Aliasing::isWrittenIn(Operation *scope, Value pointers) {
  return mayAlias(writtenIn(scope), originsOf(pointers));
}

bool Aliasing::isWrittenThrough(BlockArgument argument) {
  const Origins &all = writtenIn(kernel);
  return all.isUnknown || llvm::is_contained(all.roots, Value(argument));
}

bool Aliasing::synchronizes(Operation *scope) {
  auto [entry, isNew] = synchronizing.try_emplace(scope, false);
  bool &result = entry->second;
  if (isNew)
    scope->walk([&](Operation *op) {
      result |= TypeSwitch<Operation *, bool>(op)
                    .Case<AtomicOp, CompareExchangeOp>(
                        [](auto atomic) { return !atomic->use_empty() || acquires(atomic); })
                    .Case([](LoadOp load) { return load.getIsVolatile(); })
                    .Case([](AwaitEarlierOp) { return true; })
                    .Case([](InlineAsmOp assembly) { return Access::of(assembly).has_value(); })
                    .Default(false);
    });
  return result;
}

//===-- Elements ------------------------------------------------------------------------------===//

namespace {

/// The elements that an access with constant strides covers.
struct Footprint {
  /// Between the lowest and the highest address, in elements.
  uint64_t reach = 0;
  /// Whether different coordinates give different addresses.
  bool isInjective = true;
  /// What divides the distance between any two.
  uint64_t spacing = 0;
};

} // namespace

static std::optional<Footprint> footprintOf(const AffineIndex &index, ArrayRef<int64_t> shape) {
  SmallVector<std::pair<uint64_t, int64_t>> axes;
  for (auto [stride, extent] : llvm::zip(index.strides, shape)) {
    std::optional<int64_t> constant = stride.asConstant();
    if (!constant || !llvm::isInt<32>(*constant))
      return std::nullopt;
    if (extent > 1)
      axes.emplace_back(std::abs(*constant), extent);
  }
  llvm::sort(axes);
  Footprint footprint;
  for (auto [stride, extent] : axes) {
    footprint.isInjective &= stride > footprint.reach;
    footprint.spacing = std::gcd(footprint.spacing, stride);
    footprint.reach += stride * (extent - 1);
  }
  return footprint;
}

/// Rewrites each induction variable as `lower + step * trip`, in which the variable's own symbol
/// now stands for the number of the trip.
static std::optional<Polynomial> inTrips(const Polynomial &polynomial, AffineAnalysis &affine) {
  llvm::SmallSetVector<Value, 4> symbols;
  for (const Polynomial::Term &term : polynomial.terms())
    symbols.insert_range(term.symbols);
  SmallVector<scf::ForOp> loops;
  for (Value symbol : symbols)
    if (scf::ForOp loop = loopCountedBy(symbol))
      loops.push_back(loop);

  Polynomial result = polynomial;
  for (scf::ForOp loop : loops) {
    Polynomial lower = affine.polynomialOf(loop.getLowerBound());
    Polynomial step = affine.polynomialOf(loop.getStep());
    auto isPlain = [](Value symbol) { return !loopCountedBy(symbol); };
    if (!lower.allSymbols(isPlain) || !step.allSymbols(isPlain))
      return std::nullopt;
    result = result.substitute(loop.getInductionVar(),
                               lower + step * Polynomial::symbol(loop.getInductionVar()));
  }
  return result;
}

Aliasing::Overlap Aliasing::overlapOf(Operation *earlier, Operation *later, Operation *loop) {
  std::optional<Access> a = Access::of(earlier), b = Access::of(later);
  if (!a || !b || !mayAlias(a->pointers, b->pointers))
    return Overlap::None;
  if (!a->pointers || !b->pointers)
    return Overlap::Any;
  std::optional<AffineForm> first = affine.formOf(a->pointers), second = affine.formOf(b->pointers);
  auto isFixed = [&](Value value) {
    return !loop || !loop->isAncestor(value.getParentBlock()->getParentOp());
  };
  if (!first || !second || first->pointer != second->pointer || !isFixed(first->pointer))
    return Overlap::Any;
  ArrayRef<int64_t> shape = shapeOf(a->pointers);
  std::optional<Footprint> footprint = footprintOf(*first, shape);
  if (!footprint || shape != shapeOf(b->pointers) || first->strides != second->strides)
    return Overlap::Any;

  // The two are copies of one pattern. If they can only be a multiple of something larger than the
  // pattern apart, they either coincide or miss each other.
  std::optional<Polynomial> start = inTrips(first->base, affine);
  std::optional<Polynomial> otherStart = inTrips(second->base, affine);
  if (!start || !otherStart)
    return Overlap::Any;
  auto [fixed, moving] = start->split(isFixed);
  auto [otherFixed, otherMoving] = otherStart->split(isFixed);
  Polynomial distance = fixed - otherFixed;
  // How far both move on each trip, if they do so steadily and together.
  auto counted = dyn_cast_or_null<scf::ForOp>(loop);
  int64_t speed = 0;
  if (counted && distance.isZero() && moving == otherMoving) {
    auto [each, rest] = moving.divide(Polynomial::symbol(counted.getInductionVar()));
    if (rest.isZero() && llvm::isInt<25>(each.asConstant().value_or(0)))
      speed = std::abs(each.asConstant().value_or(0));
  }
  // A column that moves along its rows may stop before it reaches the next.
  if (std::optional<int64_t> trips = speed ? mostTripsOf(counted) : std::nullopt;
      trips && uint64_t(speed * (*trips - 1)) < footprint->spacing && footprint->reach < 1 << 30)
    return Overlap::None;
  uint64_t unit = std::gcd(distance.content(), std::gcd(moving.content(), otherMoving.content()));
  // Offsets wrap, after which only a power of two still divides a distance.
  if (!distance.asConstant())
    unit = std::gcd(unit, uint64_t{1} << 32);
  if (unit != 0 && unit <= footprint->reach)
    return Overlap::Any;

  // They cannot coincide at a constant distance, nor when both move steadily with the loop.
  uint32_t apart = distance.asConstant().value_or(0);
  if (speed || (moving.isZero() && otherMoving.isZero() && apart))
    return Overlap::None;
  // Nor can moves that are multiples of a power of two make up a distance that is not.
  uint64_t period = std::gcd(std::gcd(moving.content(), otherMoving.content()), uint64_t{1} << 32);
  if (apart % period && std::gcd(uint64_t(apart), period) > footprint->reach)
    return Overlap::None;
  return footprint->isInjective ? Overlap::InPlace : Overlap::Any;
}

bool Aliasing::mayOverlap(Operation *earlier, Operation *later, Operation *loop) {
  return overlapOf(earlier, later, loop) != Overlap::None;
}

bool Aliasing::mayOverlapAcrossThreads(Operation *earlier, Operation *later, Operation *loop) {
  Overlap overlap = overlapOf(earlier, later, loop);
  std::optional<Access> a = Access::of(earlier), b = Access::of(later);
  if (overlap != Overlap::InPlace || !a || !b)
    return overlap != Overlap::None;
  if (!hasLayout(a->pointers.getType()) || !hasLayout(b->pointers.getType()))
    return true;
  // Where threads hold copies of an element, all of them read it and one writes it.
  Layout layout = layoutOf(a->pointers);
  unsigned threadBits = layout.threads().inputBits();
  bool hasCopies = layout.registers().inputBits() + threadBits != layout.space().bits();
  return hasCopies || layout != layoutOf(b->pointers);
}
