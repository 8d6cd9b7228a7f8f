// Recognizes the instructions that can move a tile between registers and shared memory.
//
// `ldmatrix` reads up to four matrices of eight 16-byte rows, each row from its own address. Lane
// 4r + c gets word c of row r. Transposed, it gets the r-th pair of bytes of rows 2c and 2c + 1.

#include "ir/SharedLayout.h"

using namespace mlir;
using namespace despina;

namespace {

using Bits = SmallVector<uint32_t, 8>;

class Matcher {
public:
  Matcher(const Layout &layout, const SharedLayout &shared)
      : layout(layout), offsets(shared.offsets()), elementBytes(shared.elementBytes()),
        registers(layout.registers().support() & ~offsets.ignoredBits()) {}

  /// A register bit may flip places within a vector: that only reorders the operands.
  AccessForm vector() const {
    uint32_t byThreads = layout.threads().then(offsets).support();
    Bits elements = leadingRegisters(kVectorBytes);
    elements.truncate(std::min<size_t>(elements.size(), std::countr_zero(byThreads)));
    return {AccessForm::Kind::Vector, ArrayRef(elements), layout.lanes(),
            elementBytes << elements.size()};
  }

  std::optional<AccessForm> matrix(bool transposed) const {
    unsigned unit = transposed ? 2 : kBankBytes;
    Bits elements = leadingRegisters(unit);
    if (elementBytes << elements.size() != unit)
      return std::nullopt;

    ArrayRef<uint32_t> inQuad = layout.lanes().bases().take_front(2);
    ArrayRef<uint32_t> quads = layout.lanes().bases().drop_front(2);
    Bits row = elements, rows;
    llvm::append_range(row, transposed ? quads : inQuad);
    if (!fillsChunk(row))
      return std::nullopt;

    uint32_t spare = registers & ~LinearMap(elements).support();
    if (transposed) {
      uint32_t pair = takeBeside(spare, inQuad[0]);
      if (!pair)
        return std::nullopt;
      elements.push_back(pair);
      rows.push_back(pair);
    }
    llvm::append_range(rows, transposed ? inQuad : quads);

    // `mma` wants a fragment in consecutive registers, the outer axis first. Taking the matrices in
    // that order lets it use them where they land.
    Bits matrices = {takeBeside(spare, std::max(inQuad[0], quads[0])),
                     takeBeside(spare, std::min(inQuad[0], quads[0]))};
    llvm::append_range(rows, matrices);
    llvm::erase(matrices, 0);
    llvm::append_range(elements, matrices);
    return AccessForm{transposed ? AccessForm::Kind::TransposedMatrix : AccessForm::Kind::Matrix,
                      ArrayRef(elements), ArrayRef(rows), kBankBytes << matrices.size()};
  }

private:
  /// The register bits that lie at offsets 1, 2, 4 and so on, for up to `bytes`.
  Bits leadingRegisters(unsigned bytes) const {
    Bits found;
    for (uint32_t offset = 1; offset * elementBytes < bytes; offset *= 2) {
      const auto *at = llvm::find(offsets.bases(), offset);
      uint32_t bit = 1u << (at - offsets.bases().begin());
      if (!(bit & registers))
        break;
      found.push_back(bit);
    }
    return found;
  }

  /// Whether these index bits, in order and no others, give the place within a 16-byte chunk.
  bool fillsChunk(ArrayRef<uint32_t> row) const {
    for (auto [n, bit] : llvm::enumerate(row))
      if (offsets(bit) != 1u << n)
        return false;
    uint32_t others = layout.space().allBits() & ~LinearMap(row).support();
    return LinearMap::onto(others).then(offsets).support() % (1u << row.size()) == 0;
  }

  /// Takes the lowest of `spare` on the same axis as `neighbour`, or else on any.
  uint32_t takeBeside(uint32_t &spare, uint32_t neighbour) const {
    uint32_t choice = spare;
    for (unsigned axis = 0; axis < layout.space().rank(); ++axis)
      if (uint32_t mask = layout.space().mask(axis); (mask & neighbour) && (mask & spare))
        choice &= mask;
    choice &= -choice;
    spare ^= choice;
    return choice;
  }

  const Layout &layout;
  const LinearMap &offsets;
  unsigned elementBytes;
  uint32_t registers;
};

} // namespace

AccessForm AccessForm::widest(const Layout &layout, const SharedLayout &shared, bool matrices) {
  Matcher matcher(layout, shared);
  AccessForm best = matcher.vector();
  if (matrices)
    for (bool transposed : {false, true})
      if (auto form = matcher.matrix(transposed); form && form->bytes > best.bytes)
        best = *form;

  // Lanes conflict when they are served together and want different words of one bank.
  unsigned unit = best.kind == Kind::Vector ? std::max(best.bytes, kBankBytes) : kVectorBytes;
  LinearMap words, banks;
  for (uint32_t index : best.phase()) {
    uint32_t address = shared.offsets()(index) * shared.elementBytes();
    words.append(address / unit);
    banks.append(address % kBankLineBytes / unit);
  }
  best.conflict = 1u << (words.rank() - banks.rank());
  return best;
}

bool AccessForm::canStoreMatrices(const Layout &layout, Target target, uint32_t pieceBits) {
  return target.has(Feature::MatrixStores) && !layout.lanes().ignoredBits() &&
         !(layout.lanes().support() & pieceBits);
}

ArrayRef<uint32_t> AccessForm::phase() const {
  unsigned perLane = kind == Kind::Vector ? std::max(bytes, kBankBytes) : kVectorBytes;
  return addresses.bases().take_front(llvm::Log2_32(kBankLineBytes / perLane));
}

unsigned AccessForm::cost(const Layout &layout) const {
  unsigned instructions = llvm::divideCeil(layout.numLiveRegisters(), 1u << elements.inputBits());
  return instructions * (1 + conflict * llvm::divideCeil(bytes, kBankBytes));
}

std::string AccessForm::describe() const {
  std::string text = kind == Kind::Vector   ? llvm::formatv("{0}-byte accesses", bytes).str()
                     : kind == Kind::Matrix ? "matrix accesses"
                                            : "transposed matrix accesses";
  if (conflict > 1)
    text += llvm::formatv(" with {0}-way bank conflicts", conflict);
  return text;
}
