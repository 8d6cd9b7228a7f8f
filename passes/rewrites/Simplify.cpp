// The simplify pass: local rewrites, common subexpressions and dead code.

#include "analysis/Junction.h"
#include "analysis/Ranges.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace despina;
using namespace despina::tile;

static bool isUniform(Value tile) {
  SplatElementsAttr constant;
  return tile.getDefiningOp<SplatOp>() || matchPattern(tile, m_Constant(&constant));
}

static Value scalarOf(OpBuilder &builder, Value uniform) {
  SplatElementsAttr constant;
  if (matchPattern(uniform, m_Constant(&constant)))
    return arith::ConstantOp::create(builder, uniform.getLoc(),
                                     constant.getSplatValue<TypedAttr>());
  return uniform.getDefiningOp<SplatOp>().getSource();
}

static bool isPositiveZero(Value value) {
  return matchPattern(value, m_Zero()) || matchPattern(value, m_PosZeroFloat());
}

namespace {

/// `f(broadcast(a), splat(b))` is `broadcast(f(a, splat(b)))`: each distinct value is computed
/// once.
struct SinkRepeats : OpTraitRewritePattern<OpTrait::Elementwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    if (op->getNumResults() != 1 || !isTile(op->getResult(0)))
      return failure();
    auto type = cast<RankedTensorType>(op->getResult(0).getType());
    SmallVector<int64_t> shape(type.getRank(), 1);
    bool isScalar = true;
    for (Value operand : op->getOperands()) {
      if (!isTile(operand) || isUniform(operand))
        continue;
      auto broadcast = operand.getDefiningOp<BroadcastOp>();
      if (!broadcast)
        return failure();
      isScalar = false;
      for (auto [extent, from] : llvm::zip(shape, shapeOf(broadcast.getSource())))
        extent = std::max(extent, from);
    }
    if (type.getEncoding() || (!isScalar && shape == type.getShape()))
      return failure();

    Location loc = op->getLoc();
    auto shrunk = [&](Type large) -> Type {
      Type element = getElementTypeOrSelf(large);
      return isScalar ? element : RankedTensorType::get(shape, element);
    };
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) -> Value {
      if (!isTile(operand))
        return operand;
      Type small = shrunk(operand.getType());
      if (auto broadcast = operand.getDefiningOp<BroadcastOp>())
        return rewriter.createOrFold<BroadcastOp>(loc, small, broadcast.getSource());
      Value scalar = scalarOf(rewriter, operand);
      return isScalar ? scalar : rewriter.createOrFold<SplatOp>(loc, small, scalar);
    });
    Value result = clone(rewriter, op, shrunk(type), operands)->getResult(0);
    if (isScalar)
      rewriter.replaceOpWithNewOp<SplatOp>(op, type, result);
    else
      rewriter.replaceOpWithNewOp<BroadcastOp>(op, type, result);
    return success();
  }
};

} // namespace

template <typename Op>
static LogicalResult moveOfSplat(Op op, PatternRewriter &rewriter) {
  auto splat = op.getSource().template getDefiningOp<SplatOp>();
  if (!splat)
    return failure();
  rewriter.replaceOpWithNewOp<SplatOp>(op, op.getType(), splat.getSource());
  return success();
}

/// The reciprocal of a power of two is exact, so the product rounds as the quotient would.
static LogicalResult divideByPowerOfTwo(arith::DivFOp op, PatternRewriter &rewriter) {
  APFloat divisor(0.0), reciprocal(0.0);
  if (!matchPattern(op.getRhs(), m_ConstantFloat(&divisor)) ||
      !divisor.getExactInverse(&reciprocal))
    return failure();
  Value factor = createScalarOrSplatConstant(rewriter, op.getLoc(), op.getType(), reciprocal);
  rewriter.replaceOpWithNewOp<arith::MulFOp>(op, op.getLhs(), factor);
  return success();
}

/// An index that was widened only to meet a small constant.
static LogicalResult compareNarrowly(arith::CmpIOp compare, PatternRewriter &rewriter) {
  auto widened = compare.getLhs().getDefiningOp<arith::ExtSIOp>();
  APInt limit;
  if (!widened || !matchPattern(compare.getRhs(), m_ConstantInt(&limit)) ||
      !getElementTypeOrSelf(widened.getIn()).isInteger(32) || !limit.isSignedIntN(32))
    return failure();
  rewriter.replaceOpWithNewOp<arith::CmpIOp>(compare, compare.getPredicate(), widened.getIn(),
                                             createScalarOrSplatConstant(rewriter, compare.getLoc(),
                                                                         widened.getIn().getType(),
                                                                         limit.trunc(32)));
  return success();
}

/// `x + dot(a, b, 0)` is `dot(a, b, x)`. A bias stays an addition: as the accumulator it would
/// have to be spread over a whole tile of registers first. So does a sum of fp8 products, of which
/// tensor cores keep only 14 bits.
template <typename Add>
static LogicalResult accumulateInDot(Add add, PatternRewriter &rewriter) {
  for (unsigned side : {1, 0}) {
    auto dot = add->getOperand(side).template getDefiningOp<DotOp>();
    Value addend = add->getOperand(1 - side);
    if (!dot || !dot->hasOneUse() || dot->getBlock() != add->getBlock() ||
        !isPositiveZero(dot.getAcc()) || isUniform(addend) || addend.getDefiningOp<BroadcastOp>())
      continue;
    if (Type operand = getElementTypeOrSelf(dot.getLhs());
        isa<FloatType>(operand) && elementBytes(operand) == 1)
      continue;
    rewriter.moveOpBefore(dot, add);
    rewriter.modifyOpInPlace(dot, [&] { dot.getAccMutable().assign(addend); });
    rewriter.replaceOp(add, dot);
    return success();
  }
  return failure();
}

static LogicalResult simplifyLoad(LoadOp load, PatternRewriter &rewriter) {
  Value mask = load.getMask(), other = load.getOther();
  if (mask && other && matchPattern(mask, m_Zero())) {
    rewriter.replaceOp(load, other);
    return success();
  }
  bool dropsMask = mask && matchPattern(mask, m_One());
  if (!dropsMask && !(other && (!mask || isPositiveZero(other))))
    return failure();
  rewriter.modifyOpInPlace(load, [&] {
    load.getOtherMutable().clear();
    if (dropsMask)
      load.getMaskMutable().clear();
  });
  return success();
}

template <typename Op>
static LogicalResult simplifyWrite(Op op, PatternRewriter &rewriter) {
  if (op.getMask() && matchPattern(op.getMask(), m_One())) {
    rewriter.modifyOpInPlace(op, [&] { op.getMaskMutable().clear(); });
    return success();
  }
  if (!isa<StoreOp>(op) || !op.getMask() || !matchPattern(op.getMask(), m_Zero()))
    return failure();
  rewriter.eraseOp(op);
  return success();
}

template <typename Op>
static LogicalResult combineOneElement(Op op, PatternRewriter &rewriter) {
  if (shapeOf(op.getSources()[0])[op.getAxis()] != 1)
    return failure();
  rewriter.replaceOp(op, op.getSources());
  return success();
}

/// `x[i]`, once unrolling has made `i` a constant.
static LogicalResult sliceInsteadOfGather(GatherOp gather, PatternRewriter &rewriter) {
  APInt place;
  unsigned axis = gather.getAxis();
  if (shapeOf(gather)[axis] != 1 || !matchPattern(gather.getIndices(), m_ConstantInt(&place)) ||
      place.uge(shapeOf(gather.getSource())[axis]))
    return failure();
  rewriter.replaceOpWithNewOp<SliceOp>(gather, gather.getType(), gather.getSource(), axis,
                                       place.getZExtValue(), 1);
  return success();
}

static LogicalResult dropProvenAssertion(AssertOp assertion, PatternRewriter &rewriter) {
  if (!matchPattern(assertion.getCondition(), m_One()))
    return failure();
  rewriter.eraseOp(assertion);
  return success();
}

/// Settles the comparisons that ranges decide, such as `arange(0, 64) < 64`.
static void foldComparisons(func::FuncOp kernel) {
  Ranges ranges;
  SmallVector<std::pair<arith::CmpIOp, APInt>> decided;
  kernel.walk([&](arith::CmpIOp compare) {
    // A promise would prove itself, and the simulator could no longer check it.
    if (llvm::any_of(compare->getUsers(), llvm::IsaPred<AssumeOp>))
      return;
    llvm::ConstantRange range = ranges.of(compare);
    if (const APInt *answer = range.getSingleElement())
      decided.emplace_back(compare, *answer);
  });
  for (auto &[compare, answer] : decided) {
    OpBuilder builder(compare);
    compare.replaceAllUsesWith(
        createScalarOrSplatConstant(builder, compare.getLoc(), compare.getType(), answer));
  }
}

/// Cuts the cycle of each loop-carried value that feeds nothing but itself. The loop's own
/// patterns then remove it.
static void cutDeadCycles(func::FuncOp kernel) {
  llvm::SetVector<Value> live;
  auto passesValuesOn = llvm::IsaPred<scf::ForOp, scf::IfOp>;
  kernel.walk([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      live.insert_range(op->getOperands().take_front(loop.getNumControlOperands()));
    else if (op->hasTrait<OpTrait::IsTerminator>()
                 ? !passesValuesOn(op->getParentOp())
                 : op->getNumRegions() || !wouldOpBeTriviallyDead(op))
      live.insert_range(op->getOperands());
  });
  for (size_t next = 0; next < live.size(); ++next) {
    Value value = live[next];
    if (std::optional<Junction> junction = Junction::of(value)) {
      live.insert_range(junction->values);
      for (OpOperand *source : junction->sources)
        live.insert(source->get());
    } else if (Operation *op = value.getDefiningOp()) {
      live.insert_range(op->getOperands());
    }
  }
  kernel.walk([&](scf::ForOp loop) {
    for (auto [index, carried] : llvm::enumerate(loop.getRegionIterArgs()))
      if (!live.contains(carried))
        loop.getBody()->getTerminator()->setOperand(index, carried);
  });
}

/// MLIR takes a signed loop whose length overflows for one that never runs. Counted from zero
/// without a sign, the length fits.
static LogicalResult countLongLoopFromZero(scf::ForOp loop, PatternRewriter &rewriter) {
  APInt start, stop;
  if (loop.getUnsignedCmp() || !matchPattern(loop.getLowerBound(), m_ConstantInt(&start)) ||
      !matchPattern(loop.getUpperBound(), m_ConstantInt(&stop)) || stop.sle(start) ||
      !(stop - start).isNegative())
    return failure();
  Value first = loop.getLowerBound(), variable = loop.getInductionVar();
  auto constant = [&](const APInt &value) -> Value {
    return arith::ConstantOp::create(rewriter, loop.getLoc(),
                                     rewriter.getIntegerAttr(first.getType(), value));
  };
  rewriter.modifyOpInPlace(loop, [&] {
    loop.setLowerBound(constant(APInt::getZero(start.getBitWidth())));
    loop.setUpperBound(constant(stop - start));
    loop.setUnsignedCmp(true);
  });
  rewriter.setInsertionPointToStart(loop.getBody());
  auto shifted = arith::AddIOp::create(rewriter, loop.getLoc(), variable, first);
  rewriter.replaceAllUsesExcept(variable, shifted, shifted);
  return success();
}

namespace despina {

LogicalResult runSimplify(ModuleOp module) {
  func::FuncOp kernel = kernelOf(module);
  MLIRContext *context = module.getContext();
  RewritePatternSet patterns(context);
  patterns.add<SinkRepeats>(context);
  patterns.add(moveOfSplat<BroadcastOp>).add(moveOfSplat<ReshapeOp>);
  patterns.add(moveOfSplat<PermuteOp>).add(moveOfSplat<SliceOp>);
  patterns.add(simplifyLoad).add(simplifyWrite<StoreOp>).add(simplifyWrite<AtomicOp>);
  patterns.add(sliceInsteadOfGather).add(dropProvenAssertion).add(compareNarrowly);
  patterns.add(combineOneElement<ReduceOp>).add(combineOneElement<ScanOp>);
  patterns.add(divideByPowerOfTwo).add(accumulateInDot<arith::AddIOp>);
  if (KernelOptions::of(module).fuseMultiplyAdd)
    patterns.add(accumulateInDot<arith::AddFOp>);
  patterns.add(countLongLoopFromZero, /*benefit=*/100);
  scf::ForOp::getCanonicalizationPatterns(patterns, context);
  scf::IfOp::getCanonicalizationPatterns(patterns, context);

  foldComparisons(kernel);
  cutDeadCycles(kernel);
  GreedyRewriteConfig config;
  config.setUseTopDownTraversal().setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled);
  // The driver stops when its worklist is empty, so a second sweep would only confirm the first.
  (void)applyPatternsGreedily(kernel, std::move(patterns), config.setMaxIterations(1));

  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, kernel);
  return success();
}

} // namespace despina
