#include "ir/Layout.h"

#include "ir/Dialect.h"

using namespace mlir;
using namespace despina;

IndexSpace::IndexSpace(ArrayRef<int64_t> shape) : extents(shape) {}

unsigned IndexSpace::width(unsigned axis) const { return llvm::Log2_64_Ceil(extents[axis]); }

unsigned IndexSpace::shift(unsigned axis) const {
  unsigned below = 0;
  for (unsigned inner = axis + 1; inner < rank(); ++inner)
    below += width(inner);
  return below;
}

bool IndexSpace::contains(uint32_t index) const {
  for (unsigned axis = rank(); axis--; index >>= width(axis))
    if ((index & ((1u << width(axis)) - 1)) >= extents[axis])
      return false;
  return true;
}

LinearMap IndexSpace::mapTo(const IndexSpace &other) const {
  LinearMap map;
  for (unsigned axis = rank(); axis--;)
    for (unsigned n = 0; n < width(axis); ++n)
      map.append(other.bit(axis, n));
  return map;
}

LinearMap IndexSpace::mapToPermuted(ArrayRef<int32_t> order) const {
  IndexSpace permuted(llvm::map_to_vector(order, [&](int32_t axis) { return extents[axis]; }));
  LinearMap map;
  for (unsigned axis = rank(); axis--;)
    for (unsigned n = 0; n < width(axis); ++n)
      map.append(permuted.bit(llvm::find(order, int32_t(axis)) - order.begin(), n));
  return map;
}

bool IndexSpace::reshapesInPlace(const IndexSpace &other) const {
  // An axis merges into the one before it without moving anything unless it is itself ragged.
  auto merged = [](const IndexSpace &space) {
    SmallVector<int64_t> groups = {1};
    for (unsigned axis = 0; axis < space.rank(); ++axis) {
      if (space.isRagged(axis) && groups.back() > 1)
        groups.push_back(1);
      groups.back() *= space.extents[axis];
    }
    return groups;
  };
  return merged(*this) == merged(other);
}

Layout::Layout(IndexSpace space, LinearMap lanes, LinearMap warps)
    : indices(std::move(space)), laneMap(std::move(lanes)), warpMap(std::move(warps)),
      registerMap(LinearMap::onto(indices.allBits() & ~laneMap.support() & ~warpMap.support())) {}

Layout Layout::coalesced(ArrayRef<int64_t> shape, unsigned axis, unsigned vector,
                         unsigned numWarps) {
  IndexSpace space(shape);
  unsigned threadBits = kLaneBits + llvm::Log2_32(numWarps);

  // Threads take the bits that divide an extent before those that its padding brought, which the
  // registers can drop at compile time. The first few along `axis` stay, for the sake of sectors.
  SmallVector<uint32_t> even, ragged;
  auto offer = [&](unsigned along, unsigned from) {
    for (unsigned n = from; n < space.width(along); ++n) {
      bool divides = shape[along] % (int64_t(2) << n) == 0 || (along == axis && n < from + 3);
      (divides ? even : ragged).push_back(space.bit(along, n));
    }
  };
  offer(axis, llvm::Log2_32(vector));
  for (unsigned other = space.rank(); other--;)
    if (other != axis)
      offer(other, 0);
  llvm::append_range(even, ragged);
  even.resize(threadBits, 0);
  return {space, ArrayRef(even).take_front(kLaneBits), ArrayRef(even).drop_front(kLaneBits)};
}

LinearMap Layout::threads() const {
  LinearMap map = laneMap;
  for (uint32_t image : warpMap.bases())
    map.append(image);
  return map;
}

bool Layout::isFull(unsigned reg) const {
  return indices.contains(registerMap(reg) | laneMap.support() | warpMap.support());
}

unsigned Layout::numLiveRegisters() const {
  unsigned count = 1;
  for (unsigned axis = 0; axis < indices.rank(); ++axis) {
    LinearMap own = LinearMap::onto(indices.coordinate(registerMap.support(), axis));
    auto all = llvm::seq(1u << own.inputBits());
    count *=
        *llvm::partition_point(all, [&](unsigned r) { return own(r) < indices.shape()[axis]; });
  }
  return count;
}

unsigned Layout::runAlong(unsigned axis) const {
  return 1u << std::countr_one(indices.coordinate(registerMap.support(), axis));
}

Layout Layout::project(ArrayRef<int64_t> shape) const {
  IndexSpace smaller(shape);
  return renumber(smaller, indices.mapTo(smaller));
}

Layout Layout::renumber(const IndexSpace &space, const LinearMap &map) const {
  return {space, laneMap.then(map), warpMap.then(map)};
}

RankedTensorType Layout::tileOf(Type element) const {
  return RankedTensorType::get(
      indices.shape(), element,
      tile::LayoutAttr::get(element.getContext(), laneMap.bases(), warpMap.bases()));
}

bool despina::hasLayout(Type type) {
  auto tile = dyn_cast<RankedTensorType>(type);
  return tile && isa_and_nonnull<tile::LayoutAttr>(tile.getEncoding());
}

Layout despina::layoutOf(Type type) {
  auto tile = cast<RankedTensorType>(type);
  auto attribute = cast<tile::LayoutAttr>(tile.getEncoding());
  return {IndexSpace(tile.getShape()), attribute.getLanes(), attribute.getWarps()};
}
