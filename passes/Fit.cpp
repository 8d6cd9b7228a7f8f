// The fit pass. See Passes.td.

#include "analysis/Forecast.h"
#include "analysis/Products.h"
#include "ir/Remarks.h"
#include "passes/Pipeline.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

/// What keeps tiles in shared memory, from the cheapest to do without.
struct Luxury {
  StringLiteral pass, text;
};
constexpr Luxury kLuxuries[] = {
    {"pack-programs", "programs do not share blocks"},
    {"bulk-stores", "stores are not TMA copies"},
    {"feed-tiles", "only the operands of products come through the producer"},
    {"hoist", "loads stay in their loops"},
    {"keep-rows", "rows are read again from global memory"},
    {"park-operands", "operands that never change stay in registers"},
    {"pipeline-loads", "loads do not run ahead"},
    {"copy-engine", "loads are not TMA copies"},
    {"warpgroups", "products do not use wgmma"},
};

/// The kernel as the passes leave it under some options.
struct Plan {
  KernelOptions options;
  OwningOpRef<ModuleOp> module;
  std::vector<Diagnostic> diagnostics;
  bool isDone = false, overflows = false;
  std::string reason; ///< For taking other warps than the author's.
};

class Fitter {
public:
  Fitter(ModuleOp module, PipelineRunner run)
      : module(module), original(module.clone()), run(run) {}

  Plan make(const KernelOptions &options);
  /// With as few luxuries given up as make it fit.
  Plan fit(const KernelOptions &options);
  /// With the warps on which the model expects it to run soonest.
  Plan chooseWarps(KernelOptions options);
  LogicalResult adopt(Plan plan);

private:
  Plan addWarps(KernelOptions options);
  Plan halveWarps(KernelOptions options);
  void replaceModuleBy(ModuleOp other) {
    module.getBodyRegion().takeBody(other.getBodyRegion());
    module->setAttrs(other->getAttrDictionary());
  }

  ModuleOp module;
  OwningOpRef<ModuleOp> original;
  PipelineRunner run;
  /// A plan that lost may have lost for the answer that it got.
  int questions = 0;
};

Plan Fitter::make(const KernelOptions &options) {
  Plan plan{options};
  ScopedDiagnosticHandler keep(module.getContext(), [&](Diagnostic &diagnostic) {
    plan.diagnostics.push_back(std::move(diagnostic));
  });
  replaceModuleBy(*OwningOpRef<ModuleOp>(original->clone()));
  options.attachTo(module);
  OpPassManager passes(ModuleOp::getOperationName());
  buildPlan(passes, options);
  plan.isDone = succeeded(run(passes));
  plan.overflows = attr::kSharedBytes.of(module) > int(options.target.maxSharedBytes());
  questions |= attr::kCrowdingQuestions.of(module).value_or(0);

  plan.module = cast<ModuleOp>(module->cloneWithoutRegions());
  plan.module->getBodyRegion().takeBody(module.getBodyRegion());
  return plan;
}

Plan Fitter::fit(const KernelOptions &wished) {
  Plan plan = make(wished);
  KernelOptions options = wished;
  for (const Luxury &luxury : kLuxuries)
    if (plan.overflows && options.isEnabled(luxury.pass)) {
      options.disabled.push_back(luxury.pass.str());
      plan = make(options);
    }
  if (!plan.isDone)
    return plan;
  // The last one made it fit. Those before it may not have been needed.
  for (size_t end = options.disabled.size(); end > wished.disabled.size() + 1; --end) {
    options = plan.options;
    options.disabled.erase(options.disabled.begin() + ptrdiff_t(end) - 2);
    if (Plan richer = make(options); richer.isDone)
      plan = std::move(richer);
  }
  return plan;
}

/// In a loop that reduces, each warp shuffles on every trip, however few elements it has.
bool hasThinSums(ModuleOp module, unsigned numWarps) {
  constexpr int64_t kFewElements = 4;
  auto isRepeatedSum = [](Operation *op) {
    return isa<ReduceOp>(op) && op->getParentOfType<scf::ForOp>();
  };
  auto fillsWarps = [&](Operation *op) {
    return llvm::any_of(op->getResults(), [&](Value x) {
      return llvm::product_of(shapeOf(x)) > kFewElements * numWarps * kWarpSize;
    });
  };
  return numWarps >= kGroupWarps && anyOp(module, isRepeatedSum) && !anyOp(module, fillsWarps);
}

Plan Fitter::halveWarps(KernelOptions options) {
  constexpr double kLeastGain = 0.04;
  Plan wished = fit(options);
  if (!wished.isDone)
    return wished;
  options.numWarps /= 2;
  Plan other = fit(options);
  if (!other.isDone || Forecast(*other.module).program.clocks >
                           Forecast(*wished.module).program.clocks * (1 - kLeastGain))
    return wished;
  other.reason = llvm::formatv("runs on {0} warps, as {1} would have little to do",
                               options.numWarps, 2 * options.numWarps);
  return other;
}

/// What more warps might mend. Empty if nothing.
StringRef complaintAbout(const Resources &resources, const KernelOptions &options) {
  if (resources.spilled)
    return "spill";
  // Only a warpgroup reaches the faster tensor cores.
  if (options.numWarps < kGroupWarps && options.target.has(Feature::Warpgroups))
    return "starve the tensor cores";
  bool hasProducer = resources.warps > options.numWarps;
  return hasProducer && resources.blocks * options.numWarps == kGroupWarps
             ? "leave each scheduler with one"
             : "";
}

Plan Fitter::addWarps(KernelOptions options) {
  // The author may have measured, so a change must promise this much; half of it, to end a spill.
  constexpr double kLeastGain = 0.2;
  constexpr unsigned kMostWarps = 16;
  Plan best = fit(options);
  if (!best.isDone)
    return best;
  unsigned wished = options.numWarps;
  Forecast forecast(*best.module);
  while (options.numWarps < kMostWarps) {
    StringRef complaint = complaintAbout(forecast.resources, options);
    if (complaint.empty())
      break;
    options.numWarps = std::max(2 * options.numWarps, forecast.resources.spilled ? 0 : kGroupWarps);
    Plan other = fit(options);
    if (!other.isDone)
      break;
    Forecast next(*other.module);
    if (next.program.clocks >
        forecast.program.clocks * (1 - kLeastGain / (forecast.resources.spilled ? 2 : 1)))
      break;
    other.reason =
        llvm::formatv("runs on {0} warps, as {1} would {2}", options.numWarps, wished, complaint);
    best = std::move(other);
    forecast = next;
  }
  return best;
}

Plan Fitter::chooseWarps(KernelOptions options) {
  bool hasProducts = multiplies(*original);
  if (!options.isEnabled("choose-warps") || mustKeepItsWarps(*original) ||
      (!hasProducts && !hasThinSums(*original, options.numWarps)))
    return fit(options);
  // Warps decide the order of sums, which must not depend on the size of the launch.
  KernelOptions usual = options;
  usual.crowding = Crowding::Ordinary;
  Plan chosen = hasProducts ? addWarps(usual) : halveWarps(usual);
  if (answerAlike(options.crowding, usual.crowding, questions)) {
    KernelOptions settled = KernelOptions::of(*chosen.module);
    settled.crowding = options.crowding;
    settled.attachTo(*chosen.module);
    return chosen;
  }
  options.numWarps = chosen.options.numWarps;
  questions = 0;
  Plan plan = fit(options);
  plan.reason = chosen.reason;
  return plan;
}

LogicalResult Fitter::adopt(Plan plan) {
  KernelOptions wished = KernelOptions::of(*original);
  replaceModuleBy(*plan.module);
  if (questions)
    attr::kCrowdingQuestions.set(module, questions);
  for (Diagnostic &diagnostic : plan.diagnostics)
    module.getContext()->getDiagEngine().emit(std::move(diagnostic));
  if (!plan.isDone)
    return failure();
  if (!plan.reason.empty())
    despina::remark(kernelOf(module)) << plan.reason;
  for (const Luxury &luxury : kLuxuries)
    if (wished.isEnabled(luxury.pass) && !plan.options.isEnabled(luxury.pass))
      despina::remark(kernelOf(module), RemarkKind::GivenUp)
          << luxury.text << ", as shared memory has no room";
  return success();
}

} // namespace

LogicalResult despina::runFit(ModuleOp module, PipelineRunner run) {
  Fitter fitter(module, run);
  return fitter.adopt(fitter.chooseWarps(KernelOptions::of(module)));
}
