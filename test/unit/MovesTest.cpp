// Runs every kind of move between random layouts on the simulator. The layouts that kernels get
// are a small part of those that a move must accept.

#include "analysis/shared/Moves.h"

#include "test/unit/RandomKernel.h"

#include "mlir/Support/DebugStringHelper.h"

using namespace despina;
using namespace despina::test;

namespace {

class Moves : public RandomKernel {
protected:
  /// `sourceOf` gives the position in the input of the result's element at some coordinates.
  void check(Value result, function_ref<int64_t(Shape)> sourceOf) {
    Operation *move = result.getDefiningOp();
    SCOPED_TRACE(describe(move));
    if (isMove(move))
      ++plansSeen[MovePlan::of(move).how.index()];

    std::vector<uint8_t> input(1 << 18), output;
    std::ranges::generate(input, std::ref(random));
    ASSERT_NO_FATAL_FAILURE(storeAndRun(result, input, output));
    ArrayRef<int64_t> shape = shapeOf(result);
    for (int64_t position = 0; position < sizeOf(shape); ++position)
      ASSERT_EQ(ArrayRef(output).slice(position * bytes, bytes),
                ArrayRef(input).slice(sourceOf(coordinatesOf(position, shape)) * bytes, bytes))
          << "at " << position;
  }

  template <typename Plan>
  bool saw() {
    return plansSeen[decltype(MovePlan::how)(std::in_place_type<Plan>).index()];
  }

  std::map<size_t, unsigned> plansSeen;
};

TEST_F(Moves, Convert) {
  forEachCase(100, [&] {
    Shape shape = anyShape();
    Value x = load(anyLayout(shape));
    check(ConvertOp::create(b, tileOf(layoutLike(x, shape)), x),
          [&](const Shape &at) { return positionOf(at, shape); });
  });
  EXPECT_TRUE(saw<MovePlan::Shuffle>());
}

TEST_F(Moves, LargeTilesGoInRounds) {
  large = true;
  // A kernel that keeps other things in shared memory gets smaller rounds.
  for (bool keepsRows : {false, true})
    forEachCase(2, [&] {
      Shape shape = {128 - below(2) * below(30), 128};
      if (keepsRows)
        ScratchOp::create(b, PointerType::get(b.getContext(), b.getF32Type()), 64, true);
      Value x = load(anyLayout(shape));
      Value y = ConvertOp::create(b, tileOf(anyLayout(shape)), x);
      EXPECT_LE(MovePlan::of(y.getDefiningOp()).scratchBytes, (keepsRows ? 32u : 64u) * 1024);
      check(y, [&](const Shape &at) { return positionOf(at, shape); });
    });
  forEachCase(1, [&] {
    Value x = load(anyLayout({127, 128}));
    check(ReshapeOp::create(b, tileOf(anyLayout({128, 127})), x),
          [&](const Shape &at) { return positionOf(at, {128, 127}); });
  });
}

TEST_F(Moves, StageAndFetch) {
  forEachCase(40, [&] {
    Shape shape = anyShape();
    unsigned axis = shape.size() - 1 - below(std::min<size_t>(shape.size(), 2));
    Layout from = anyLayout(shape), to = anyLayout(shape);
    SharedLayout shared = below(2)
                              ? SharedLayout::swizzledPanels(shape, bytes, axis, 16 << below(4))
                              : SharedLayout::between(from, to, bytes, options.target);
    Value x = load(from);
    auto y = FetchOp::create(b, tileOf(to),
                             StageOp::create(b, shared.bufferOf(getElementTypeOrSelf(x)), x));
    if (below(2))
      attr::kFused.set(y);
    check(y, [&](const Shape &at) { return positionOf(at, shape); });

    bool matrices = AccessForm::canStoreMatrices(from, options.target);
    if (llvm::isPowerOf2_64(sizeOf(shape)) &&
        AccessForm::widest(from, shared, matrices).conflict == 1 &&
        AccessForm::widest(to, shared, true).conflict == 1)
      for (const LineCounters &line : counters)
        EXPECT_EQ(line.sharedBankConflicts, 0u) << debugString(*module);
  });
}

TEST_F(Moves, Permute) {
  forEachCase(40, [&] {
    Shape shape = anyShape();
    auto order = llvm::to_vector(llvm::seq<int32_t>(int32_t(shape.size())));
    llvm::shuffle(order.begin(), order.end(), random);
    Shape permuted = llvm::map_to_vector(order, [&](int32_t axis) { return shape[axis]; });
    Value x = load(anyLayout(shape));
    LinearMap near = layoutOf(x).threads().then(IndexSpace(shape).mapToPermuted(order));
    check(PermuteOp::create(b, tileOf(anyLayout(permuted, near)), x, order), [&](const Shape &at) {
      Shape source(at.size());
      for (auto [axis, coordinate] : llvm::zip(order, at))
        source[axis] = coordinate;
      return positionOf(source, shape);
    });
  });
}

TEST_F(Moves, Reshape) {
  forEachCase(40, [&] {
    Shape shape = anyShape(), other(1 + below(3), 1);
    for (int64_t left = sizeOf(shape), factor = 2; left > 1; ++factor)
      for (; left % factor == 0; left /= factor)
        other[below(other.size())] *= factor;
    check(ReshapeOp::create(b, tileOf(anyLayout(other)), load(anyLayout(shape))),
          [&](const Shape &at) { return positionOf(at, other); });
  });
}

TEST_F(Moves, Slice) {
  forEachCase(100, [&] {
    Shape shape = anyShape(), part = shape;
    unsigned axis = below(shape.size());
    int64_t extent = shape[axis], step = std::array{1, 1, 2, 3, -1, -2}[below(6)];
    int64_t start = std::array<int64_t, 3>{0, extent / 2, below(extent)}[below(3)];
    int64_t most = llvm::divideCeil(extent - start, std::abs(step));
    part[axis] = below(2) ? most : llvm::divideCeil(most, 2);
    start = step < 0 ? extent - 1 - start : start;
    Value x = load(anyLayout(shape));
    check(SliceOp::create(b, tileOf(layoutLike(x, part)), x, axis, start, step), [&](Shape at) {
      at[axis] = start + at[axis] * step;
      return positionOf(at, shape);
    });
  });
  EXPECT_TRUE(saw<MovePlan::Lookup>());
}

TEST_F(Moves, Concat) {
  forEachCase(40, [&] {
    Shape first = anyShape(), second = first, both = first;
    unsigned axis = below(first.size());
    second[axis] -= below(2) * below(first[axis]);
    both[axis] += second[axis];
    Value x = load(anyLayout(first)), y = load(layoutLike(x, second), sizeOf(first));
    check(ConcatOp::create(b, tileOf(layoutLike(x, both)), x, y, axis), [&](Shape at) {
      if (at[axis] < first[axis])
        return positionOf(at, first);
      at[axis] -= first[axis];
      return sizeOf(first) + positionOf(at, second);
    });
  });
}

TEST_F(Moves, Gather) {
  forEachCase(40, [&] {
    Shape shape = anyShape(), picked = shape;
    unsigned axis = below(shape.size());
    picked[axis] = below(2) ? shape[axis] : 1 + below(shape[axis] + 3);
    picks.resize(sizeOf(picked));
    std::ranges::generate(picks, [&] { return below(shape[axis]); });
    Value x = load(anyLayout(shape)), indices = load(layoutLike(x, picked), 0, 1);
    check(GatherOp::create(b, tileOf(layoutOf(indices)), x, indices, axis), [&](Shape at) {
      at[axis] = picks[positionOf(at, picked)];
      return positionOf(at, shape);
    });
  });
  EXPECT_TRUE(saw<MovePlan::WarpGather>());
}

} // namespace
