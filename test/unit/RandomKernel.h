// Builds kernels in random shapes and layouts, and runs them on the simulator.
// `--gtest_random_seed` draws other cases.

#pragma once

#include "codegen/Codegen.h"
#include "ir/Dialect.h"
#include "ir/Layout.h"
#include "ir/Options.h"
#include "passes/Passes.h"
#include "runtime/sim/Simulator.h"

#include "mlir/IR/Verifier.h"

#include <gtest/gtest.h>

#include <random>

namespace despina::test {

using namespace mlir;
using namespace tile;

using Shape = SmallVector<int64_t>;

inline int64_t sizeOf(ArrayRef<int64_t> shape) { return ShapedType::getNumElements(shape); }

inline Shape coordinatesOf(int64_t position, ArrayRef<int64_t> shape) {
  Shape at(shape.size());
  for (size_t axis = shape.size(); axis--; position /= shape[axis])
    at[axis] = position % shape[axis];
  return at;
}

inline int64_t positionOf(ArrayRef<int64_t> at, ArrayRef<int64_t> shape) {
  int64_t position = 0;
  for (auto [coordinate, extent] : llvm::zip(at, shape))
    position = position * extent + coordinate;
  return position;
}

/// A kernel that loads tiles from consecutive parts of one array, and stores one result.
class RandomKernel : public testing::Test {
protected:
  RandomKernel() : random(GTEST_FLAG_GET(random_seed)), b(UnknownLoc::get(&context), &context) {
    context.loadDialect<TileDialect>();
  }

  unsigned below(size_t limit) { return random() % limit; }

  void begin() {
    options.target = *Target::forDevice(below(2) ? 80 : 90);
    options.numWarps = large ? 8 : 1 << below(4);
    bytes = large ? 8 : 1 << below(4);
    module = ModuleOp::create(b.getLoc());
    options.attachTo(*module);
    b.setInsertionPointToStart(module->getBody());
    Type data = PointerType::get(b.getIntegerType(8 * bytes));
    kernel = func::FuncOp::create(
        b, "random", b.getFunctionType({data, PointerType::get(b.getI32Type()), data}, {}));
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

  /// Ends the kernel with a store of `result`, and runs it.
  void storeAndRun(Value result, std::vector<uint8_t> &input, std::vector<uint8_t> &output) {
    StoreOp::create(b, pointers(2, layoutOf(result), 0), result, Value());
    func::ReturnOp::create(b);
    PassManager passes(&context);
    passes.addPass(createAllocateShared());
    passes.addPass(createPlaceBarriers());
    ASSERT_TRUE(succeeded(verify(*module)) && succeeded(passes.run(*module)));
    FailureOr<GeneratedCode> code = generateCode(*module);
    ASSERT_TRUE(succeeded(code));
    output.resize(sizeOf(shapeOf(result)) * bytes);
    ASSERT_EQ(llvm::toString(run(*code, input, output)), "");
  }

  std::string describe(Operation *op) {
    std::string text;
    llvm::raw_string_ostream(text) << options.target.name() << " " << *op;
    return text;
  }

  llvm::Error run(const GeneratedCode &code, std::vector<uint8_t> &input,
                  std::vector<uint8_t> &output) {
    std::unique_ptr<Device> device = createSimulator(options.target->capability);
    auto loaded = device->load(code.ptx, code.info);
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
};

} // namespace despina::test
