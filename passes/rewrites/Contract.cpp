// The contract pass. See Passes.td.

#include "analysis/Combiners.h"
#include "ir/Dialect.h"
#include "ir/Options.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace despina::tile;

/// Whether a use is as one term of a sum or a difference, beside the product itself. Further away,
/// the sum would keep two operands alive in place of one.
static bool isTerm(OpOperand &use) {
  Operation *user = use.getOwner();
  return isa<arith::AddFOp, arith::SubFOp>(user) &&
         user->getBlock() == use.get().getParentBlock() &&
         user->getOperand(0) != user->getOperand(1);
}

static bool isInvariant(arith::MulFOp product) {
  auto loop = dyn_cast<LoopLikeOpInterface>(product->getParentOp());
  return loop && llvm::all_of(product->getOperands(),
                              [&](Value factor) { return loop.isDefinedOutsideOfLoop(factor); });
}

static void absorb(arith::MulFOp product, OpOperand &use) {
  Operation *sum = use.getOwner();
  ImplicitLocOpBuilder b(sum->getLoc(), sum);
  Value lhs = product.getLhs(), rhs = product.getRhs();
  Value addend = sum->getOperand(1 - use.getOperandNumber());
  if (isa<arith::SubFOp>(sum)) {
    Value &negated = use.getOperandNumber() == 0 ? addend : rhs;
    negated = b.createOrFold<arith::NegFOp>(negated);
  }
  sum->replaceAllUsesWith(math::FmaOp::create(b, lhs, rhs, addend));
  sum->erase();
}

namespace {

/// Turns `x + where(m, a * b, 0)` into `where(m, x + a * b, x)`, which is one predicated
/// instruction. The two differ for an `x` of -0, so the zeros are still added: all at once, where a
/// chain of such sums ends.
class MaskedSums {
public:
  void rewrite(arith::AddFOp sum);

private:
  /// For each sum that was rewritten, its value but for the zeros, and where it has none.
  DenseMap<Value, std::pair<Value, Value>> parts;
};

void MaskedSums::rewrite(arith::AddFOp sum) {
  for (OpOperand &use : sum->getOpOperands()) {
    auto term = use.get().getDefiningOp<arith::SelectOp>();
    auto mask = term ? term.getCondition().getDefiningOp<BroadcastOp>() : nullptr;
    auto product = mask ? term.getTrueValue().getDefiningOp<arith::MulFOp>() : nullptr;
    if (!product || !product->hasOneUse() || !term->hasOneUse() ||
        product->getBlock() != sum->getBlock() ||
        !matchPattern(term.getFalseValue(), m_PosZeroFloat()))
      continue;
    ImplicitLocOpBuilder b(sum.getLoc(), sum);
    Value total = sum->getOperand(1 - use.getOperandNumber()), isWhole = mask.getSource();
    if (auto [before, wasWhole] = parts.lookup(total);
        before && total.hasOneUse() && wasWhole.getType() == isWhole.getType()) {
      total = before;
      isWhole = arith::AndIOp::create(b, wasWhole, isWhole);
    }
    total = arith::SelectOp::create(b, mask, arith::AddFOp::create(b, total, product), total);
    Value exact = arith::SelectOp::create(b, BroadcastOp::create(b, mask.getType(), isWhole), total,
                                          arith::AddFOp::create(b, total, term.getFalseValue()));
    parts[exact] = {total, isWhole};
    sum.replaceAllUsesWith(exact);
    sum.erase();
    return term.erase();
  }
}

} // namespace

namespace despina {

LogicalResult runContract(ModuleOp module) {
  if (!KernelOptions::of(module).fuseMultiplyAdd)
    return success();
  MaskedSums masked;
  module.walk([&](arith::AddFOp sum) { masked.rewrite(sum); });
  SmallVector<arith::MulFOp> products;
  module.walk([&](arith::MulFOp product) {
    // A combiner is matched by its ops, and lanes that hold copies must round alike.
    if (!product->getParentOfType<ReduceOp>() && !product->getParentOfType<ScanOp>())
      products.push_back(product);
  });
  // Of two products in one sum, the one that nothing else needs goes first.
  auto isLone = [](arith::MulFOp product) { return product->hasOneUse(); };
  SmallVector<arith::MulFOp> shared = llvm::filter_to_vector(products, std::not_fn(isLone));
  llvm::erase_if(products, std::not_fn(isLone));
  products.append(shared);
  for (arith::MulFOp product : products) {
    if (product->hasOneUse() && reducesBy<arith::AddFOp>(*product->user_begin())) {
      product.setFastmath(arith::FastMathFlags::contract);
    } else if (llvm::all_of(product->getUses(), isTerm) && !isInvariant(product)) {
      while (!product->use_empty())
        absorb(product, *product->use_begin());
      product.erase();
    }
  }
  return success();
}

} // namespace despina
