#include "ir/DotLayouts.h"

using namespace mlir;
using namespace despina;

namespace {

enum class Axis : uint8_t { None, Batch, M, N, K };

/// One bit of a coordinate.
struct Bit {
  Axis axis;
  unsigned number;
};

/// One of a dot's three tiles.
struct Operand {
  Operand(DotShape dot, Axis rows, Axis columns) : axes{rows, columns} {
    auto extent = [&](Axis axis) {
      return axis == Axis::M ? dot.m : axis == Axis::N ? dot.n : dot.k;
    };
    SmallVector<int64_t, 3> shape = {extent(rows), extent(columns)};
    if (dot.batch) {
      shape.insert(shape.begin(), dot.batch);
      axes.insert(axes.begin(), Axis::Batch);
    }
    space = IndexSpace(shape);
  }

  /// Bits of an axis that this tile lacks, or past its extent, make copies.
  LinearMap place(ArrayRef<Bit> bits) const {
    LinearMap map;
    for (Bit bit : bits) {
      const auto *found = llvm::find(axes, bit.axis);
      map.append(found == axes.end() ? 0 : space.bit(found - axes.begin(), bit.number));
    }
    return map;
  }

  Layout layout(ArrayRef<Bit> lanes, ArrayRef<Bit> warps) const {
    return {space, place(lanes), place(warps)};
  }

  SmallVector<Axis, 3> axes;
  IndexSpace space;
};

DotLayouts forTensorCores(DotShape shape, WarpSplit split, unsigned kLane, unsigned nWarp) {
  SmallVector<Bit> warps;
  auto take = [&](Axis axis, unsigned first, unsigned count) {
    for (unsigned n = 0; n < count; ++n)
      warps.push_back({axis, first + n});
  };
  take(Axis::M, 4, split.m);
  take(Axis::N, nWarp, split.n);
  take(Axis::Batch, 0, split.batch);
  take(Axis::None, 0, split.copies);

  auto lanes = [](Axis pair, unsigned first, Axis group) {
    return SmallVector<Bit>{{pair, first}, {pair, first + 1}, {group, 0}, {group, 1}, {group, 2}};
  };
  return {Operand(shape, Axis::M, Axis::K).layout(lanes(Axis::K, kLane, Axis::M), warps),
          Operand(shape, Axis::K, Axis::N).layout(lanes(Axis::K, kLane, Axis::N), warps),
          Operand(shape, Axis::M, Axis::N).layout(lanes(Axis::N, 1, Axis::M), warps)};
}

} // namespace

DotShape DotShape::of(ArrayRef<int64_t> lhs, ArrayRef<int64_t> accumulator) {
  return {lhs.size() == 3 ? lhs[0] : 0, lhs[lhs.size() - 2], accumulator.back(), lhs.back()};
}

DotLayouts DotLayouts::forWarps(DotShape shape, WarpSplit split, unsigned kLane) {
  return forTensorCores(shape, split, kLane, 3);
}

DotLayouts DotLayouts::forWarpgroups(DotShape shape, WarpSplit split, unsigned kLane) {
  return forTensorCores(shape, split, kLane, llvm::Log2_64_Ceil(shape.n) - split.n);
}

DotLayouts DotLayouts::forThreads(DotShape shape, unsigned numWarps) {
  IndexSpace space = Operand(shape, Axis::M, Axis::N).space;
  unsigned columns = space.rank() - 1, rows = columns - 1;
  unsigned share = (space.allBits() + 1) / (numWarps * kWarpSize);
  Layout result =
      Layout::coalesced(space.shape(), columns, std::clamp(share / 2, 1u, 4u), numWarps);

  auto operand = [&](unsigned kAxis) {
    SmallVector<int64_t> extents(space.shape());
    extents[kAxis] = 1;
    Layout line = result.project(extents);
    extents[kAxis] = shape.k;
    IndexSpace full(extents);
    return line.renumber(full, line.space().mapTo(full));
  };
  return {operand(columns), operand(rows), result};
}

unsigned despina::naturalKLane(unsigned elementBytes) { return llvm::Log2_32(4 / elementBytes); }

LinearMap despina::hardwareKOrder(const Layout &lhs, unsigned elementBytes) {
  // K is the last axis, so its index bits are its coordinate's bits.
  LinearMap own =
      LinearMap::onto(lhs.registers().support() & lhs.space().mask(lhs.space().rank() - 1));
  SmallVector<uint32_t> order(own.bases());
  unsigned inWord = naturalKLane(elementBytes);
  order.resize(std::max<size_t>(order.size(), inWord), 0);
  order.insert(order.begin() + inWord, {lhs.lanes()[0], lhs.lanes()[1]});
  return {order};
}
