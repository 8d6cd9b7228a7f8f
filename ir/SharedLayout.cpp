#include "ir/SharedLayout.h"

using namespace mlir;
using namespace despina;

SharedLayout::SharedLayout(IndexSpace space, unsigned elementBytes, LinearMap offsets)
    : indices(std::move(space)), bytes(elementBytes), map(std::move(offsets)) {}

SharedLayout::SharedLayout(tile::BufferType buffer)
    : SharedLayout(IndexSpace(tile::shapeOf(buffer)), tile::elementBytes(buffer),
                   buffer.getOffsets()) {}

SharedLayout SharedLayout::rowMajor(ArrayRef<int64_t> shape, unsigned elementBytes) {
  IndexSpace space(shape);
  return {space, elementBytes, LinearMap::onto(space.allBits())};
}

SharedLayout SharedLayout::swizzledPanels(ArrayRef<int64_t> shape, unsigned elementBytes,
                                          unsigned contiguousAxis, unsigned swizzleBytes) {
  IndexSpace space(shape);
  SmallVector<uint32_t> offsets(space.bits());
  uint32_t next = elementBytes;
  auto place = [&](unsigned axis, unsigned from, unsigned to) {
    for (unsigned n = from; n < std::min(to, space.width(axis)); ++n, next *= 2) {
      uint32_t chunk = next / kBankLineBytes % (swizzleBytes / kVectorBytes);
      offsets[space.shift(axis) + n] = (next ^ chunk * kVectorBytes) / elementBytes;
    }
  };

  unsigned rank = space.rank(), rowBits = llvm::Log2_32(swizzleBytes / elementBytes);
  place(contiguousAxis, 0, rowBits);
  next = swizzleBytes;
  if (rank > 1)
    place(2 * rank - 3 - contiguousAxis, 0, space.bits());
  place(contiguousAxis, rowBits, space.bits());
  for (int batch = int(rank) - 3; batch >= 0; --batch)
    place(batch, 0, space.bits());
  return {space, elementBytes, ArrayRef(offsets)};
}

static std::optional<Panels> findPanels(const SharedLayout &layout,
                                        function_ref<bool(const SharedLayout &)> matches) {
  const IndexSpace &space = layout.space();
  for (unsigned swizzleBytes : {128, 64, 32, 16})
    for (unsigned axis = space.rank(); axis-- && axis + 2 >= space.rank();)
      if (matches(SharedLayout::swizzledPanels(space.shape(), layout.elementBytes(), axis,
                                               swizzleBytes)))
        return Panels{axis, swizzleBytes};
  return std::nullopt;
}

std::optional<Panels> despina::matchPanels(const SharedLayout &layout) {
  return findPanels(layout, [&](const SharedLayout &panels) { return panels == layout; });
}

uint32_t despina::largestImage(const LinearMap &map, uint32_t start) {
  // Each vector of this basis has a leading bit that those after it lack.
  SmallVector<uint32_t> basis;
  for (uint32_t image : map.bases()) {
    for (uint32_t known : basis)
      image = std::min(image, image ^ known);
    basis.push_back(image);
  }
  llvm::sort(basis, std::greater());
  for (uint32_t vector : basis)
    start = std::max(start, start ^ vector);
  return start;
}

/// The last offset of any element whose index is `fixed` outside `free` and the first `axes` axes.
/// The coordinates below 13 = 0b1101 are 0xxx, 10xx and 1100: one affine space for each set bit.
static uint32_t lastOffset(const SharedLayout &layout, unsigned axes, uint32_t fixed,
                           uint32_t free) {
  if (axes == 0)
    return largestImage(LinearMap::onto(free).then(layout.offsets()), layout.offsets()(fixed));
  unsigned shift = layout.space().shift(axes - 1);
  uint32_t last = 0;
  for (uint32_t extent = layout.space().shape()[axes - 1]; extent; extent &= extent - 1) {
    uint32_t below = (extent & -extent) - 1, above = extent & (extent - 1);
    last =
        std::max(last, lastOffset(layout, axes - 1, fixed | above << shift, free | below << shift));
  }
  return last;
}

LinearMap SharedLayout::byteOffsets() const {
  LinearMap scaled;
  for (uint32_t offset : map.bases())
    scaled.append(offset * bytes);
  return scaled;
}

unsigned SharedLayout::sizeInBytes() const {
  return llvm::alignTo((lastOffset(*this, indices.rank(), 0, 0) + 1) * bytes, kVectorBytes);
}

unsigned SharedLayout::alignment() const {
  // The hardware swizzles addresses, not offsets, in a pattern that repeats every eight lines.
  // Panels may hold K in another order, which only permutes the index bits.
  std::optional<Panels> panels = findPanels(*this, [&](const SharedLayout &other) {
    return std::ranges::is_permutation(map.bases(), other.map.bases());
  });
  if (!panels || indices.rank() < 2)
    return kVectorBytes;
  return panels->swizzleBytes > kVectorBytes ? 8 * kBankLineBytes : kBankLineBytes;
}

unsigned SharedLayout::runAlong(unsigned axis) const {
  unsigned n = 0;
  for (; n < indices.width(axis); ++n) {
    auto touches = [&](uint32_t offset) { return offset >> n & 1; };
    if (map(indices.bit(axis, n)) != 1u << n || llvm::count_if(map.bases(), touches) > 1)
      break;
  }
  return 1u << n;
}

SharedLayout SharedLayout::seenFrom(const IndexSpace &other, const LinearMap &toThis) const {
  return {other, bytes, toThis.then(map)};
}

tile::BufferType SharedLayout::bufferOf(Type element) const {
  return tile::BufferType::get(element.getContext(),
                               RankedTensorType::get(indices.shape(), element), map.bases());
}

RingGeometry::RingGeometry(tile::RingType ring) {
  for (tile::BufferType buffer : ring.getBuffers()) {
    SharedLayout layout(buffer);
    alignment = std::max(alignment, layout.alignment());
    bufferOffsets.push_back(llvm::alignTo(slotBytes, layout.alignment()));
    slotBytes = bufferOffsets.back() + layout.sizeInBytes();
  }
  slotBytes = llvm::alignTo(slotBytes, alignment);
  barrierOffset = slotBytes * ring.getStages();
  totalBytes = barrierOffset + kBarrierBytes * ring.getStages();
}
