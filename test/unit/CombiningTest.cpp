// Reductions and scans in random shapes and layouts, against a loop over the elements.

#include "test/unit/RandomKernel.h"

using namespace despina;
using namespace despina::test;

namespace {

/// The emitter knows the identity of the first two alone.
enum class Kind : uint8_t { Sum, Minimum, SumPlusOne, Composition };

class Combining : public RandomKernel {
protected:
  /// Composition composes the maps x -> a x + b, with an odd a in the high half and b in the low.
  /// It is associative, but does not commute.
  uint64_t combine(uint64_t first, uint64_t second) const {
    unsigned half = 4 * bytes;
    uint64_t all = llvm::maskTrailingOnes<uint64_t>(8 * bytes), low = all >> half;
    uint64_t factor = second >> half | 1;
    switch (kind) {
    case Kind::Sum:
      return (first + second) & all;
    case Kind::Minimum:
      return std::min(first, second);
    case Kind::SumPlusOne:
      return (first + second + 1) & all;
    case Kind::Composition:
      return (((first >> half | 1) * factor << half) | ((first * factor + second) & low)) & all;
    }
    return 0;
  }

  Value emitCombine(Value first, Value second) {
    using namespace arith;
    auto constant = [&](uint64_t value) { return ConstantIntOp::create(b, value, 8 * bytes); };
    if (kind == Kind::Minimum)
      return MinUIOp::create(b, first, second);
    if (kind != Kind::Composition) {
      Value sum = AddIOp::create(b, first, second);
      return kind == Kind::Sum ? sum : AddIOp::create(b, sum, constant(1));
    }
    Value half = constant(4 * bytes), low = constant(llvm::maskTrailingOnes<uint64_t>(4 * bytes));
    auto factorOf = [&](Value x) {
      return OrIOp::create(b, ShRUIOp::create(b, x, half), constant(1));
    };
    Value high = ShLIOp::create(b, MulIOp::create(b, factorOf(first), factorOf(second)), half);
    Value term = AddIOp::create(b, MulIOp::create(b, first, factorOf(second)), second);
    return OrIOp::create(b, high, AndIOp::create(b, term, low));
  }

  void addCombiner(Operation *op) {
    OpBuilder::InsertionGuard guard(b);
    Type type = b.getIntegerType(8 * bytes);
    Block *body = b.createBlock(&op->getRegion(0), {}, {type, type}, {b.getLoc(), b.getLoc()});
    YieldOp::create(b, emitCombine(body->getArgument(0), body->getArgument(1)));
  }

  uint64_t elementAt(const std::vector<uint8_t> &array, int64_t position) const {
    uint64_t element = 0;
    std::memcpy(&element, &array[position * bytes], bytes);
    return element;
  }

  /// Each element of `result` must be the scan of its row, or the whole row if `isTotal`.
  void check(Operation *op, Value result, unsigned axis, bool isReversed, bool isTotal) {
    SCOPED_TRACE(describe(op));
    ArrayRef<int64_t> shape = shapeOf(result);
    std::vector<uint8_t> input(sizeOf(shape) * bytes), output;
    std::ranges::generate(input, std::ref(random));
    ASSERT_NO_FATAL_FAILURE(storeAndRun(result, input, output));

    for (int64_t start = 0; start < sizeOf(shape); ++start) {
      Shape at = coordinatesOf(start, shape);
      if (at[axis])
        continue;
      SmallVector<int64_t> positions;
      SmallVector<uint64_t> running;
      for (int64_t n = 0; n < shape[axis]; ++n) {
        at[axis] = isReversed ? shape[axis] - 1 - n : n;
        uint64_t next = elementAt(input, positions.emplace_back(positionOf(at, shape)));
        running.push_back(n ? combine(running.back(), next) : next);
      }
      for (auto [position, scanned] : llvm::zip(positions, running))
        ASSERT_EQ(elementAt(output, position), isTotal ? running.back() : scanned)
            << "at " << position;
    }
  }

  Kind kind = Kind::Sum;
};

TEST_F(Combining, EveryCopyOfAReduction) {
  forEachCase(100, [&] {
    kind = Kind(below(3));
    Shape shape = anyShape(), reduced = shape;
    unsigned axis = below(shape.size());
    reduced[axis] = 1;
    Layout layout = anyLayout(shape);
    auto op = ReduceOp::create(b, tileOf(layout.project(reduced)), load(layout), axis);
    addCombiner(op);
    check(op, BroadcastOp::create(b, tileOf(layout), op.getResult(0)), axis, false, true);
  });
}

TEST_F(Combining, Scans) {
  forEachCase(100, [&] {
    kind = Kind(below(4));
    Shape shape = anyShape();
    unsigned axis = below(shape.size());
    bool isReversed = below(2);
    Layout layout = anyLayout(shape);
    auto op = ScanOp::create(b, tileOf(layout), load(layout), axis, isReversed);
    addCombiner(op);
    check(op, op.getResult(0), axis, isReversed, false);
  });
}

} // namespace
