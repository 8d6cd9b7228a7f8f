// Reductions and scans with any combiner, and the histogram. `sum`, `max` and the rest are in the
// prelude.

#include "frontend/evaluate/Evaluator.h"
#include "ir/Dialect.h"

#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace despina::frontend {
namespace {

using Tensors = llvm::SmallVector<Tensor, 2>;

FailureOr<Tensors> sourcesOf(Call &call) {
  Tensors sources;
  for (const Argument &item : call["input"].items()) {
    sources.push_back(TRY(item.tensor()));
    if (sources.back().shape() != sources.front().shape())
      return call["input"].mustBe("tiles of one shape");
  }
  if (sources.empty())
    return call["input"].mustBe("a tile, or a tuple of them");
  return sources;
}

/// Inlines the user's function on two scalars of each source.
FailureOr<mlir::Block *> buildCombiner(Call &call, ArrayRef<Tensor> sources) {
  Builder &builder = call.builder;
  mlir::Block *block = builder.newBlock();
  std::vector<Val> arguments;
  for (Tensor source : llvm::concat<const Tensor>(sources, sources))
    arguments.emplace_back(builder.addArgument(block, source.dtype));

  mlir::Block *parent = TRY(builder.enter(block));
  Argument combiner = call["combine_fn"];
  Argument returned = combiner.with(TRY(call.evaluator.callWith(combiner.value, arguments)));
  llvm::SmallVector<Argument, 4> items = returned.items();
  if (items.size() != sources.size())
    return combiner.error() << "the combiner must return one value for each of " << sources.size()
                            << " inputs, but it returns " << returned.value;
  llvm::SmallVector<mlir::Value> results;
  for (auto [item, source] : llvm::zip_equal(items, sources)) {
    const auto *result = item.value.as<Tensor>();
    if (!result || result->rank() > 0 ||
        builder.typeOf(result->dtype) != builder.typeOf(source.dtype))
      return combiner.error() << "the combiner must return a scalar of its input's type, "
                              << source.dtype << ", but it returns " << item.value;
    results.push_back(result->ir);
  }
  builder.create<tile::YieldOp>(results);
  builder.leave(parent);
  eraseUnusedValues(*block);

  auto isScalarWork = [](mlir::Operation *op) {
    bool isScalar =
        llvm::none_of(op->getResultTypes(), [](mlir::Type type) { return tile::isTile(type); });
    return isScalar && !llvm::isa<tile::StoreOp, tile::AtomicOp, tile::CompareExchangeOp,
                                  tile::BarrierOp>(op)
               ? mlir::WalkResult::advance()
               : mlir::WalkResult::interrupt();
  };
  if (block->walk(isScalarWork).wasInterrupted())
    return combiner.error() << "a combiner works on scalars alone, and cannot write to memory";
  return block;
}

Val wrapResults(Call &call, mlir::ValueRange results, ArrayRef<Tensor> sources,
                ArrayRef<int64_t> shape) {
  std::vector<Val> values;
  for (auto [result, source] : llvm::zip_equal(results, sources))
    values.emplace_back(call.builder.reshape({result, source.dtype}, shape));
  return call["input"].value.asTuple() ? Val::tuple(std::move(values)) : values.front();
}

FailureOr<Val> reduce(Call &call) {
  Builder &builder = call.builder;
  Tensors sources = TRY(sourcesOf(call));
  bool keepsAxes = TRY(call["keep_dims"].flag());
  Shape shape(sources.front().shape());
  llvm::SmallVector<size_t> axes;
  if (call["axis"].isNone())
    llvm::append_range(axes, llvm::seq(shape.size()));
  else
    axes.push_back(TRY(call["axis"].axis(shape.size())));

  // A reshape puts all the elements along one axis for nothing, unless padding lies between rows.
  auto values = llvm::map_to_vector(sources, [](Tensor source) { return source.ir; });
  llvm::SmallVector<size_t> steps = axes;
  if (axes.size() > 1 && llvm::all_of(ArrayRef(shape).drop_front(), llvm::isPowerOf2_64)) {
    for (auto [value, source] : llvm::zip_equal(values, sources))
      value = builder.reshape(source, source.size()).ir;
    steps = {0};
  }
  for (size_t axis : steps) {
    mlir::Block *combiner = TRY(buildCombiner(call, sources));
    Shape reduced(tile::shapeOf(values.front()));
    reduced[axis] = 1;
    auto op = builder.create<tile::ReduceOp>(
        llvm::map_to_vector(sources,
                            [&](Tensor each) { return builder.typeOf(each.dtype, reduced); }),
        values, axis);
    builder.adopt(op.getCombiner(), combiner);
    llvm::copy(op.getResults(), values.begin());
  }

  for (size_t axis : axes)
    shape[axis] = keepsAxes ? 1 : 0;
  llvm::erase(shape, 0);
  return wrapResults(call, values, sources, shape);
}

FailureOr<Val> scan(Call &call) {
  Tensors sources = TRY(sourcesOf(call));
  size_t axis = TRY(call["axis"].axis(sources.front().rank()));
  bool isReversed = TRY(call["reverse"].flag());
  mlir::Block *combiner = TRY(buildCombiner(call, sources));
  auto values = llvm::map_to_vector(sources, [](Tensor source) { return source.ir; });
  auto op = call.builder.create<tile::ScanOp>(mlir::ValueRange(values).getTypes(), values, axis,
                                              isReversed);
  call.builder.adopt(op.getCombiner(), combiner);
  return wrapResults(call, op.getResults(), sources, sources.front().shape());
}

FailureOr<Val> histogram(Call &call) {
  Builder &builder = call.builder;
  Tensor values = TRY(call["input"].tile());
  if (values.rank() != 1 || !values.dtype.isInteger())
    return call["input"].mustBe("a vector of integers");
  int64_t bins = TRY(call["num_bins"].integer());
  TRY(builder.checkShape(bins));
  if (values.dtype.bits() > 32) {
    // What is out of range must stay so when it is narrowed.
    Tensor cap = builder.constant(bins, DType::UInt64);
    values =
        TRY(builder.extremum(Tensor{values.ir, DType::UInt64}, cap, /*isMaximum=*/false, false));
  }
  mlir::Value mask;
  if (!call["mask"].isNone())
    mask = TRY(builder.broadcastTo(TRY(call["mask"].mask()), values.shape())).ir;
  return Val(builder.emit<tile::HistogramOp>(DType::Int32, builder.typeOf(DType::Int32, bins),
                                             TRY(builder.cast(values, DType::Int32)).ir, mask));
}

constexpr Builtin rows[] = {
    {"tl.reduce(input, axis, combine_fn, keep_dims=False)", reduce, Builtin::AlsoMethod},
    {"tl.associative_scan(input, axis, combine_fn, reverse=False)", scan, Builtin::AlsoMethod},
    {"tl.histogram(input, num_bins, mask=None)", histogram, Builtin::AlsoMethod},
};

} // namespace

ArrayRef<Builtin> reductionBuiltins() { return rows; }

} // namespace despina::frontend
