// Derives the shared layout for a writer and its readers.
//
// Two choices make a layout. The *chunk* is the index bits that lie at offsets 1, 2, 4, ...: it
// settles how wide each side's accesses are. Each side proposes the chunks that suit it, and the
// cheapest for all wins. The *swizzle* then XORs a bank into each index bit that lies beyond the
// first line, such that the lanes that are served together reach different banks. A bank that two
// sides both lack always exists, since no vector space is the union of two proper subspaces.

#include "ir/SharedLayout.h"

using namespace mlir;
using namespace despina;

namespace {

using Bits = SmallVector<uint32_t, 8>;

struct Side {
  Layout layout;
  bool matrices;
  /// Whether `mma.sync` takes its registers, probably many times over.
  bool isOperand = false;
};

/// A side's register bits in the order in which it has its elements packed, or wants them: along
/// the axis that neighbouring lanes share. An operand's words then go as ir/DotLayouts.h shows.
Bits packingOrder(const Side &side, unsigned elementBytes, uint32_t pieceBits) {
  const Layout &layout = side.layout;
  auto axisOf = [&](uint32_t bit) {
    for (unsigned axis = 0; axis < layout.space().rank(); ++axis)
      if (layout.space().mask(axis) & bit)
        return layout.space().mask(axis);
    return 0u;
  };
  Bits order;
  uint32_t left = layout.registers().support() & ~pieceBits;
  auto take = [&](uint32_t within, unsigned count) {
    for (uint32_t bits = left & within; bits && count--; bits &= bits - 1)
      left ^= order.emplace_back(bits & -bits);
  };
  uint32_t along = axisOf(layout.lanes()[0]), across = axisOf(layout.lanes()[2]);
  if (side.isOperand) {
    take(along, llvm::Log2_32(kBankBytes / elementBytes));
    take(std::max(along, across), 1);
    take(std::min(along, across), 1);
  }
  take(along, layout.space().bits());
  take(left, layout.space().bits());
  return order;
}

class Designer {
public:
  Designer(ArrayRef<Side> sides, unsigned elementBytes, uint32_t pieceBits)
      : sides(sides), space(sides[0].layout.space()), elementBytes(elementBytes),
        pieceBits(pieceBits) {}

  SharedLayout cheapest() const {
    std::optional<SharedLayout> best;
    unsigned least = ~0u;
    for (const Bits &chunk : proposals()) {
      SharedLayout layout = around(chunk);
      unsigned cost = 0;
      for (const Side &side : sides)
        cost += 2 * costTo(side, layout);
      // Of equals, the one whose writer stores each vector as it came. `stmatrix` takes words from
      // several loads, so it waits for them all, and must first move them side by side.
      cost += AccessForm::widest(sides[0].layout, layout, sides[0].matrices).kind !=
              AccessForm::Kind::Vector;
      if (cost < least)
        std::tie(best, least) = std::pair(layout, cost);
    }
    return *best;
  }

  /// The layout with this chunk. A bit that is a register to every side that moves a vector may
  /// flip places within the vector, unless the tile is copied: `line` then continues the chunk.
  SharedLayout around(ArrayRef<uint32_t> chunk, ArrayRef<uint32_t> line = {}) const {
    bool mayReorder = line.empty();
    Bits offsets = unswizzled(mayReorder ? chunk : line);
    SharedLayout plain(space, elementBytes, ArrayRef(offsets));
    SmallVector<AccessForm, 2> forms;
    for (const Side &side : sides) {
      forms.push_back(AccessForm::widest(side.layout, plain, side.matrices));
      // An access that is wider than the chunk by luck would only tie the swizzle's hands.
      if (AccessForm &form = forms.back(); form.kind == AccessForm::Kind::Vector)
        form.bytes = std::min(form.bytes, elementBytes << chunk.size());
    }

    // For each bit beyond the first line, the finest step by which it may move an element.
    SmallVector<std::pair<unsigned, uint32_t>> open;
    uint32_t settled = 0;
    for (auto [n, offset] : llvm::enumerate(offsets)) {
      uint32_t bit = 1u << n;
      if (offset * elementBytes < kBankLineBytes) {
        settled |= bit;
        continue;
      }
      unsigned step = std::max(kBankBytes, elementBytes << (mayReorder ? 0 : chunk.size()));
      for (auto [side, form] : llvm::zip(sides, forms))
        if (form.kind != AccessForm::Kind::Vector)
          step = kVectorBytes;
        else if (!(side.layout.registers().support() & bit))
          step = std::max(step, form.bytes);
      open.emplace_back(step, bit);
    }

    llvm::sort(open, [](auto a, auto b) {
      return std::pair(b.first, a.second) < std::pair(a.first, b.second);
    });
    for (auto [step, bit] : open) {
      settled |= bit;
      uint32_t &offset = offsets[std::countr_zero(bit)];
      uint32_t line = offset, best = offset;
      unsigned most = 0;
      for (unsigned bank = 0; bank < kBankLineBytes; bank += step) {
        offset = line | bank / elementBytes;
        unsigned reached = 0;
        for (const AccessForm &form : forms)
          reached += bankRank(form, ArrayRef(offsets), settled);
        if (reached > most)
          std::tie(best, most) = std::pair(offset, reached);
      }
      offset = best;
    }
    return {space, elementBytes, ArrayRef(offsets)};
  }

private:
  unsigned costTo(const Side &side, const SharedLayout &shared) const {
    constexpr unsigned kOperandReads = 4;
    AccessForm form = AccessForm::widest(side.layout, shared, side.matrices);
    // Elements in the wrong word take an instruction for each word, as do an operand's words in the
    // wrong order. Those need no bank cycle, and count half.
    unsigned matter = llvm::Log2_32_Ceil(
        llvm::divideCeil(side.isOperand ? kVectorBytes : kBankBytes, elementBytes));
    Bits order = packingOrder(side, elementBytes, pieceBits);
    ArrayRef<uint32_t> moved = form.elements.bases().take_front(matter);
    unsigned words = side.layout.numLiveRegisters() * elementBytes / kBankBytes;
    unsigned repacking = moved == ArrayRef(order).take_front(moved.size()) ? 0 : words / 2;
    return (form.cost(side.layout) + repacking) * (side.isOperand ? kOperandReads : 1);
  }

  /// The dimension of the banks that one phase reaches through the `settled` index bits.
  unsigned bankRank(const AccessForm &form, const LinearMap &offsets, uint32_t settled) const {
    unsigned unit = kBankLineBytes >> form.phase().size();
    LinearMap banks;
    for (uint32_t index : form.phase())
      banks.append(offsets(index & settled) * elementBytes % kBankLineBytes / unit);
    return banks.rank();
  }

  /// The chunk, then the other bits. The axis with the most padding goes last, where the padding
  /// takes no room.
  Bits unswizzled(ArrayRef<uint32_t> chunk) const {
    auto axes = llvm::to_vector(llvm::reverse(llvm::seq(space.rank())));
    auto filled = [&](unsigned axis) {
      return double(space.shape()[axis]) / (1u << space.width(axis));
    };
    auto *last = llvm::min_element(axes, [&](unsigned a, unsigned b) {
      return std::pair(filled(a), a) < std::pair(filled(b), b);
    });
    std::rotate(last, std::next(last), axes.end());

    Bits offsets(space.bits());
    uint32_t next = 1, placed = pieceBits;
    auto place = [&](uint32_t bit) {
      if (bit & ~placed)
        offsets[std::countr_zero(bit)] = std::exchange(next, next * 2);
      placed |= bit;
    };
    llvm::for_each(chunk, place);
    for (unsigned axis : axes)
      for (unsigned n = 0; n < space.width(axis); ++n)
        place(space.bit(axis, n));
    return offsets;
  }

  /// The same bits, with those that are registers to every side first.
  Bits sharedFirst(ArrayRef<uint32_t> bits) const {
    uint32_t common = ~0u;
    for (const Side &side : sides)
      common &= side.layout.registers().support();
    Bits sorted;
    for (uint32_t within : {common, ~common})
      llvm::copy_if(bits, std::back_inserter(sorted), [&](uint32_t bit) { return bit & within; });
    return sorted;
  }

  SmallVector<Bits> proposals() const {
    SmallVector<Bits> chunks;
    auto propose = [&](ArrayRef<uint32_t> own, unsigned bytes, ArrayRef<uint32_t> lanes) {
      if (bytes < elementBytes || own.size() < llvm::Log2_32(bytes / elementBytes) ||
          llvm::any_of(lanes, [&](uint32_t bit) { return !(bit & ~pieceBits); }))
        return;
      Bits chunk(own.take_front(llvm::Log2_32(bytes / elementBytes)));
      llvm::append_range(chunk, lanes);
      if (!llvm::is_contained(chunks, chunk))
        chunks.push_back(chunk);
    };
    for (bool reorder : {false, true})
      for (const Side &side : sides) {
        Bits own = packingOrder(side, elementBytes, pieceBits);
        if (reorder)
          own = sharedFirst(own);
        for (unsigned bytes = kVectorBytes; bytes; bytes /= 2)
          propose(own, bytes, {});
        if (side.matrices) {
          propose(own, kBankBytes, side.layout.lanes().bases().take_front(2));
          propose(own, 2, side.layout.lanes().bases().drop_front(2));
        }
      }
    return chunks;
  }

  ArrayRef<Side> sides;
  const IndexSpace &space;
  unsigned elementBytes;
  uint32_t pieceBits;
};

SmallVector<Side, 2> sidesOf(const Side &writer, ArrayRef<Layout> readers) {
  SmallVector<Side, 2> sides = {writer};
  for (const Layout &reader : readers)
    sides.push_back({reader, true});
  return sides;
}

} // namespace

SharedLayout SharedLayout::between(const Layout &writer, ArrayRef<Layout> readers,
                                   unsigned elementBytes, Target target, uint32_t pieceBits) {
  bool matrices = AccessForm::canStoreMatrices(writer, target, pieceBits);
  return Designer(sidesOf({writer, matrices}, readers), elementBytes, pieceBits).cheapest();
}

SharedLayout SharedLayout::forOperand(const Layout &writer, const Layout &operand,
                                      unsigned elementBytes, Target target) {
  std::array sides = {Side{writer, AccessForm::canStoreMatrices(writer, target)},
                      Side{operand, true, true}};
  return Designer(sides, elementBytes, 0).cheapest();
}

SharedLayout SharedLayout::forCopies(const Layout &writer, unsigned axis, unsigned run,
                                     ArrayRef<Layout> readers, unsigned elementBytes) {
  // A line of global memory stays within a line here. `cp.async` is much slower when it must
  // scatter one, even over different banks.
  Bits line;
  for (unsigned n = 0; elementBytes << n < kBankLineBytes && n < writer.space().width(axis); ++n)
    line.push_back(writer.space().bit(axis, n));

  SmallVector<Side, 2> sides = sidesOf({writer, false}, readers);
  Designer designer(sides, elementBytes, 0);
  std::optional<SharedLayout> best;
  unsigned least = ~0u;
  for (unsigned length = kVectorBytes / elementBytes; length >= run; length /= 2) {
    SharedLayout layout = designer.around(ArrayRef(line).take_front(llvm::Log2_32(length)), line);
    unsigned cost = 0;
    for (const Layout &reader : readers)
      cost += AccessForm::widest(reader, layout, true).cost(reader);
    if (cost < least)
      std::tie(best, least) = std::pair(layout, cost);
  }
  return *best;
}
