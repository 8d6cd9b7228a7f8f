// Runs every kind of move between random layouts on the simulator. The layouts that kernels get
// are a small part of those that a move must accept. `--gtest_random_seed` draws other cases.

#include "passes/Moves.h"

#include "codegen/Codegen.h"
#include "passes/Passes.h"
#include "runtime/sim/Simulator.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Support/DebugStringHelper.h"

#include <gtest/gtest.h>

#include <random>

using namespace mlir;
using namespace despina;
using namespace despina::tile;

namespace {

using Shape = SmallVector<int64_t>;

int64_t sizeOf(ArrayRef<int64_t> shape) { return ShapedType::getNumElements(shape); }

Shape coordinatesOf(int64_t position, ArrayRef<int64_t> shape) {
  Shape at(shape.size());
  for (size_t axis = shape.size(); axis--; position /= shape[axis])
    at[axis] = position % shape[axis];
  return at;
}

int64_t positionOf(ArrayRef<int64_t> at, ArrayRef<int64_t> shape) {
  int64_t position = 0;
  for (auto [coordinate, extent] : llvm::zip(at, shape))
    position = position * extent + coordinate;
  return position;
}

/// A kernel that loads tiles from consecutive parts of one array, moves them, and stores the
/// result.
class Moves : public testing::Test {
protected:
  Moves() : random(GTEST_FLAG_GET(random_seed)), b(UnknownLoc::get(&context), &context) {
    context.loadDialect<TileDialect>();
  }

  unsigned below(size_t limit) { return random() % limit; }

  void begin() {
    options.target.capability = below(2) ? 80 : 90;
    options.numWarps = large ? 8 : 1 << below(4);
    bytes = large ? 8 : 1 << below(4);
    module = ModuleOp::create(b.getLoc());
    options.attachTo(*module);
    b.setInsertionPointToStart(module->getBody());
    Type data = PointerType::get(b.getIntegerType(8 * bytes));
    kernel = func::FuncOp::create(
        b, "moves", b.getFunctionType({data, PointerType::get(b.getI32Type()), data}, {}));
    b.setInsertionPointToStart(kernel.addEntryBlock());
  }

  Shape anyShape() {
    Shape shape(1 + below(3), 1);
    for (unsigned bits = 3 + below(6) + llvm::Log2_32(options.numWarps); bits; --bits)
      shape[below(shape.size())] *= 2;
    for (int64_t &extent : shape)
      if (below(4) == 0)
        extent -= below(llvm::divideCeil(extent, 2));
    return shape;
  }

  /// A layout that differs from `near` in some places, or in all.
  Layout anyLayout(ArrayRef<int64_t> shape, LinearMap near = {}) {
    IndexSpace space(shape);
    unsigned count = kLaneBits + llvm::Log2_32(options.numWarps);
    if (!near.inputBits())
      near =
          Layout::coalesced(shape, below(shape.size()), 1 << below(4), options.numWarps).threads();
    SmallVector<uint32_t> bits(near.bases());
    llvm::append_range(bits, LinearMap::onto(space.allBits() & ~near.support()).bases());
    bits.append(below(3), 0);
    unsigned movable = below(2) ? kLaneBits : count;
    for (unsigned swaps = below(3) * below(5); swaps; --swaps)
      if (unsigned other = below(bits.size()); other < movable || other >= count)
        std::swap(bits[below(movable)], bits[other]);
    return {space, ArrayRef(bits).take_front(kLaneBits),
            ArrayRef(bits).slice(kLaneBits, count - kLaneBits)};
  }

  Layout layoutLike(Value tile, ArrayRef<int64_t> shape) {
    return anyLayout(shape, below(4) ? layoutOf(tile).project(shape).threads() : LinearMap());
  }

  Value pointers(unsigned argument, const Layout &layout, int64_t first) {
    Type i32 = b.getI32Type(), offsets = layout.tileOf(i32);
    auto constant = [&](int64_t value) -> Value {
      return SplatOp::create(b, offsets, arith::ConstantIntOp::create(b, value, 32));
    };
    Value position = constant(0);
    for (auto [axis, extent] : llvm::enumerate(layout.space().shape())) {
      Shape thin(layout.space().rank(), 1);
      thin[axis] = extent;
      Layout line = layout.project(thin);
      Value range =
          RangeOp::create(b, Layout(IndexSpace(extent), line.lanes(), line.warps()).tileOf(i32), 0);
      range = BroadcastOp::create(b, offsets, ReshapeOp::create(b, line.tileOf(i32), range));
      position =
          arith::AddIOp::create(b, arith::MulIOp::create(b, position, constant(extent)), range);
    }
    Value base = kernel.getArgument(argument);
    base = SplatOp::create(b, layout.tileOf(base.getType()), base);
    return AddPtrOp::create(b, base.getType(), base,
                            arith::AddIOp::create(b, position, constant(first)));
  }

  Value load(const Layout &layout, int64_t first = 0, unsigned argument = 0) {
    Value from = pointers(argument, layout, first);
    return LoadOp::create(b, pointeeTypeOf(from.getType()), from, Value(), Value());
  }

  Type tileOf(const Layout &layout) { return layout.tileOf(b.getIntegerType(8 * bytes)); }

  /// `sourceOf` gives the position in the input of the result's element at some coordinates.
  void check(Value result, function_ref<int64_t(Shape)> sourceOf) {
    StoreOp::create(b, pointers(2, layoutOf(result), 0), result, Value());
    func::ReturnOp::create(b);
    Operation *move = result.getDefiningOp();
    std::string text;
    llvm::raw_string_ostream(text) << options.target.name() << " " << *move;
    SCOPED_TRACE(text);
    if (isMove(move))
      ++plansSeen[MovePlan::of(move).how.index()];

    PassManager passes(&context);
    passes.addPass(createAllocateShared());
    passes.addPass(createPlaceBarriers());
    ASSERT_TRUE(succeeded(verify(*module)) && succeeded(passes.run(*module)));
    FailureOr<GeneratedCode> code = generateCode(*module);
    ASSERT_TRUE(succeeded(code));

    ArrayRef<int64_t> shape = shapeOf(result);
    std::vector<uint8_t> input(1 << 18), output(sizeOf(shape) * bytes);
    std::ranges::generate(input, std::ref(random));
    ASSERT_EQ(llvm::toString(run(*code, input, output)), "");
    for (int64_t position = 0; position < sizeOf(shape); ++position)
      ASSERT_EQ(ArrayRef(output).slice(position * bytes, bytes),
                ArrayRef(input).slice(sourceOf(coordinatesOf(position, shape)) * bytes, bytes))
          << "at " << position;
  }

  llvm::Error run(const GeneratedCode &code, std::vector<uint8_t> &input,
                  std::vector<uint8_t> &output) {
    std::unique_ptr<Device> device = createSimulator(options.target.capability);
    auto loaded = device->load(code.ptx, code.info, {});
    if (!loaded)
      return loaded.takeError();
    std::vector<ArrayExtent> arrays;
    auto add = [&](auto &array) {
      auto begin = reinterpret_cast<uint64_t>(array.data());
      arrays.push_back(
          {"array", begin, begin + array.size() * sizeof(array[0]), int(arrays.size())});
    };
    add(input), add(picks), add(output);
    std::array<void *, 3> parameters = {&arrays[0].begin, &arrays[1].begin, &arrays[2].begin};
    SimulatorOptions simulator{.arrays = arrays, .counters = &counters};
    return (*loaded)->launch({.parameters = parameters.data(), .simulator = &simulator});
  }

  void forEachCase(unsigned count, function_ref<void()> make) {
    ScopedDiagnosticHandler quiet(&context, [](Diagnostic &diagnostic) {
      return success(diagnostic.getSeverity() == DiagnosticSeverity::Remark);
    });
    for (; count && !HasFailure(); --count) {
      begin();
      make();
    }
  }

  template <typename Plan>
  bool saw() {
    return plansSeen[decltype(MovePlan::how)(std::in_place_type<Plan>).index()];
  }

  std::mt19937 random;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  ImplicitLocOpBuilder b;
  OwningOpRef<ModuleOp> module;
  func::FuncOp kernel;
  KernelOptions options;
  bool large = false;
  unsigned bytes = 0;
  std::vector<int32_t> picks = {0};
  std::vector<LineCounters> counters;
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
  forEachCase(2, [&] {
    Shape shape = {128 - below(2) * below(30), 128};
    Value x = load(anyLayout(shape));
    Value y = ConvertOp::create(b, tileOf(anyLayout(shape)), x);
    EXPECT_LE(MovePlan::of(y.getDefiningOp()).scratchBytes, 32u * 1024);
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
      y->setAttr(attr::kFused, b.getUnitAttr());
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
