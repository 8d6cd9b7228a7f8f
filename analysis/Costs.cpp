#include "analysis/Costs.h"

#include "analysis/Affine.h"
#include "analysis/HostExprs.h"
#include "analysis/LayoutCost.h"
#include "analysis/Products.h"
#include "analysis/Resources.h"
#include "analysis/shared/Exchanges.h"
#include "analysis/shared/Moves.h"
#include "ir/DotLayouts.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

void Work::add(const Work &other, double times) {
  for (auto [ours, theirs] : llvm::zip(clocks, other.clocks))
    ours += theirs * times;
}

double Cost::duration(double share) const {
  // A lone warp issues about two instructions in three clocks.
  constexpr double kClocksPerInstruction = 1.5;
  double longest = instructions * kClocksPerInstruction;
  for (Unit unit : {Unit::Arithmetic, Unit::Special, Unit::Tensor, Unit::Shared})
    longest = std::max(longest, work[unit] * share);
  return longest + latency;
}

namespace {

/// The instructions for one element, and how many of them are special functions.
struct Recipe {
  double instructions, specials = 0;
};

Recipe recipeOf(Operation *op) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  double width = type.isF64() || type.isInteger(64) ? 2 : type.isF16() || type.isBF16() ? 0.5 : 1;
  return TypeSwitch<Operation *, Recipe>(op)
      .Case<arith::BitcastOp, arith::TruncIOp, arith::NegFOp, math::AbsFOp, PointerCastOp>(
          [](auto) { return Recipe{0}; })
      .Case<math::Exp2Op, math::Log2Op, math::RsqrtOp, math::SqrtOp>(
          [](auto) { return Recipe{1, 1}; })
      .Case<math::ExpOp, math::LogOp, math::SinOp, math::CosOp>([](auto) { return Recipe{2, 1}; })
      .Case<arith::SIToFPOp, arith::UIToFPOp, arith::FPToSIOp, arith::FPToUIOp>(
          [](auto) { return Recipe{1, 0.5}; })
      .Case(
          [](arith::DivFOp op) { return attr::kSharesDivisor.isOn(op) ? Recipe{2} : Recipe{5, 1}; })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>([&](auto op) {
        return matchPattern(op.getRhs(), m_Constant()) ? Recipe{3 * width} : Recipe{20 * width, 2};
      })
      .Case([](InvariantDivOp) { return Recipe{4}; })
      .Case<ExternOp, math::ErfOp>([&](auto) { return Recipe{20 * width, 1}; })
      .Default(Recipe{width});
}

class Estimator {
public:
  explicit Estimator(const KernelOptions &options)
      : rates(options.target->rates), latencies(options.target->latencies),
        warps(options.numWarps) {}

  Cost run(Operation *op);

private:
  void issue(double instructions) {
    cost.instructions += instructions;
    cost.work[Unit::Arithmetic] += instructions * warps / rates.issues;
  }
  void share(double bytes) { cost.work[Unit::Shared] += bytes / rates.sharedBytes; }
  /// Registers to shared memory, or back.
  void spill(Value tile) {
    issue(registersOf(tile) / 3.0);
    share(4.0 * registersOf(tile) * warps * kWarpSize);
  }
  void transfer(double bytes) {
    cost.globalBytes += bytes;
    cost.work[Unit::Cache] += bytes / rates.cacheBytes;
  }
  void compute(Operation *op, double elements);
  template <typename Op>
  void access(Op op, bool writes);
  void multiply(Operation *dot, double rate);
  void combine(Operation *op, double slots, unsigned axis);

  const Architecture::Rates &rates;
  const Architecture::Latencies &latencies;
  double warps;
  Cost cost;
};

double bytesOf(Value tile) {
  return double(llvm::product_of(shapeOf(tile))) * elementBytes(tile.getType());
}

void Estimator::compute(Operation *op, double elements) {
  Recipe recipe = recipeOf(op);
  issue(recipe.instructions * elements);
  cost.work[Unit::Special] += recipe.specials * elements * warps * kWarpSize / rates.specials;
}

template <typename Op>
void Estimator::access(Op op, bool writes) {
  if (!isTile(op.getPtr()))
    return issue(1);
  Layout layout = layoutOf(op.getPtr());
  unsigned bytes = elementBytes(pointeeTypeOf(op.getPtr().getType()));
  unsigned run = std::min({op.getRun(), layout.runAlong(op.getAxis()), kVectorBytes / bytes});
  // Each takes an address and a predicate too.
  issue(3.0 * layout.numLiveRegisters() / run);
  double slots = cost::ofAccess(layout, {bytes, op.getAxis(), op.getSpan(), op.getRun(), writes});
  cost.work[Unit::Shared] += slots * warps / rates.issues / 2;
  // Memory moves whole sectors.
  constexpr double kSectorBytes = 32;
  double waste = std::clamp(kSectorBytes / (op.getSpan() * bytes), 1.0, 2.0);
  // What every program reads alike stays in L1.
  std::optional<AffineForm> form =
      isa<LoadOp>(op) ? AffineAnalysis().formOf(op.getPtr()) : std::nullopt;
  if (!form || !isLaunchInvariant(form->pointer) || !form->allSymbols(isLaunchInvariant))
    transfer(double(llvm::product_of(layout.space().shape())) * bytes * waste);
}

void Estimator::multiply(Operation *dot, double rate) {
  Value lhs = dot->getOperand(0), result = dot->getResult(0);
  // Warps that hold copies do the work again.
  double sums = layoutOf(result).numLiveRegisters() * warps * kWarpSize;
  double depth = double(shapeOf(lhs).back()) * elementBytes(lhs.getType());
  cost.work[Unit::Tensor] += sums * std::max<double>(depth, kProductStepBytes) / 2 / rate;
  double steps = std::ceil(depth / kProductStepBytes);
  if (isa<DotOp>(dot)) {
    issue(steps * layoutOf(result).numLiveRegisters() / 4);
    cost.latency = latencies.warpProduct;
    return;
  }
  // Each 64 rows read their part of the rhs again.
  constexpr double kGroupRows = 64;
  share(sums / kGroupRows * depth + (isTile(lhs) ? 0 : std::max(bytesOf(lhs), warps * 16 * depth)));
  issue(3 * steps + 2);
  cost.latency = latencies.groupProduct;
}

void Estimator::combine(Operation *op, double slots, unsigned axis) {
  Layout layout = layoutOf(op->getOperand(0));
  for (Operation &step : op->getRegion(0).front().without_terminator())
    compute(&step, layout.numLiveRegisters());
  double shuffles = std::max(slots - layout.numLiveRegisters(), 0.0) * op->getNumOperands();
  issue(shuffles / 3);
  cost.work[Unit::Shared] += shuffles * warps / rates.issues / 2;
  uint32_t along = layout.space().mask(axis);
  cost.latency = std::popcount(layout.lanes().support() & along) * latencies.shared;
  if (layout.warps().support() & along)
    cost.latency += latencies.barrier + 3 * latencies.shared;
}

Cost Estimator::run(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<LoadOp, CopyAsyncOp>([&](auto load) { access(load, false); })
      .Case([&](StoreOp store) { access(store, true); })
      .Case([&](AtomicOp atomic) {
        // L2 reads, adds and writes.
        access(atomic, true);
        cost.work[Unit::Cache] *= 3;
      })
      .Case([&](CopyViewOp copy) {
        transfer(bytesOf(copy.getBuffer()));
        if (copy.getMulticast())
          cost.work[Unit::Cache] /= 2;
      })
      .Case([&](StoreViewOp store) {
        spill(store.getValue());
        transfer(bytesOf(store.getValue()));
        cost.latency = 2 * latencies.shared;
      })
      .Case([&](StageOp stage) { spill(stage.getSource()); })
      .Case([&](FetchOp fetch) {
        // Of a fetch that is only sliced, no more is read than the slice.
        bool isSliced = fetch->hasOneUse() && isa<SliceOp>(*fetch->user_begin());
        spill((isSliced ? *fetch->user_begin() : op)->getResult(0));
        cost.latency = attr::kFused.isOn(fetch) ? 0 : latencies.shared;
      })
      .Case([&](DotOp dot) {
        if (usesTensorCores(dot))
          return multiply(dot, rates.warpProducts);
        issue(double(registersOf(dot)) * double(shapeOf(dot.getLhs()).back()));
      })
      .Case([&](WarpgroupDotOp dot) { multiply(dot, rates.peakProducts); })
      .Case([&](ReduceOp op) {
        combine(op, cost::ofReduction(layoutOf(op.getOperand(0)), op.getAxis()), op.getAxis());
      })
      .Case([&](ScanOp op) {
        combine(op, cost::ofScan(layoutOf(op.getOperand(0)), op.getAxis()), op.getAxis());
      })
      .Case([&](BarrierOp) { cost.latency = latencies.barrier / (warps > 1 ? 1 : 4); })
      .Case<AwaitOp, ReleaseOp, PostOp>([&](auto) { issue(8); })
      .Default([&](Operation *) {
        if (isMove(op)) {
          MovePlan plan = MovePlan::of(op);
          issue(plan.cost / 4.0);
          cost.work[Unit::Shared] += plan.cost * warps / rates.issues * 0.75;
          cost.latency = plan.isFree()       ? 0
                         : plan.scratchBytes ? latencies.barrier + 2 * latencies.shared
                                             : latencies.shared;
        } else if (op->getNumResults() && op->getNumOperands() && isElementwise(op) &&
                   !movedBy(op)) {
          // Most of the arithmetic on indices folds into constants.
          Value result = op->getResult(0);
          double elements = isTile(result) ? layoutOf(result).numLiveRegisters() : 0.5;
          bool isIndex = !isa<FloatType>(getElementTypeOrSelf(result)) &&
                         !getElementTypeOrSelf(result).isInteger(1) &&
                         (isa<AddPtrOp>(op) || AffineAnalysis().formOf(result));
          compute(op, isIndex ? std::ceil(elements / 16) / 2 : elements);
        }
      });
  return cost;
}

} // namespace

Cost Cost::of(Operation *op, const KernelOptions &options) { return Estimator(options).run(op); }
