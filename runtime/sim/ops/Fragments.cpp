#include "runtime/sim/ops/Fragments.h"

#include "llvm/Support/MathExtras.h"

namespace despina::sim {

Fragment::Fragment(const MatrixProduct &product, Operand operand)
    : type(std::array{product.a, product.b, product.accumulator}[unsigned(operand)]),
      rows(operand == Operand::B ? product.n : std::min(product.m, 16U)),
      columns(operand == Operand::Accumulator ? product.n : product.k),
      adjacent(operand == Operand::Accumulator ? 2 : registerType().bits / type.bits),
      isTransposed(operand == Operand::B) {}

Type Fragment::registerType() const { return type.bits < 32 ? Type::ofBits(32) : type; }

/// Calls `visit(register, lane, shift, index in the matrix)`.
template <typename Visit>
void Fragment::forEachElement(Visit visit) const {
  unsigned perRegister = registerType().bits / type.bits, blocksDown = rows / 8;
  unsigned rowStride = isTransposed ? 1 : columns, columnStride = isTransposed ? rows : 1;
  for (unsigned element = 0; element < places.size() * perRegister; ++element) {
    unsigned block = element / adjacent;
    unsigned row = block % blocksDown * 8;
    unsigned column = (block / blocksDown * 4 * adjacent) + (element % adjacent);
    Register place = places[element / perRegister];
    unsigned shift = element % perRegister * type.bits;
    for (unsigned lane = 0; lane < warpSize; ++lane)
      visit(place, lane, shift,
            ((row + (lane / 4)) * rowStride) + ((column + (lane % 4 * adjacent)) * columnStride));
  }
}

void Fragment::gather(const Warp &warp, llvm::MutableArrayRef<uint64_t> matrix) const {
  auto mask = llvm::maskTrailingOnes<uint64_t>(type.bits);
  forEachElement([&](Register place, unsigned lane, unsigned shift, unsigned index) {
    matrix[index] = warp.get(place, lane) >> shift & mask;
  });
}

void Fragment::scatter(const Warp &warp, llvm::ArrayRef<uint64_t> matrix) const {
  forEachElement([&](Register place, unsigned lane, unsigned shift, unsigned index) {
    warp.set(place, lane, (shift ? warp.get(place, lane) : 0) | (matrix[index] << shift));
  });
}

static bool hasTypes(const MatrixProduct &product) {
  Type a = product.a, b = product.b, sum = product.accumulator;
  if (a.count != 1 || b.count != 1 || sum.count != 1 || a.bits != b.bits ||
      a.isFloat() != b.isFloat())
    return false;
  if (!a.isFloat())
    return a.bits == 8 && sum.isSigned() && sum.bits == 32;
  if (a.bits == 8)
    return sum.is(formatF32) || sum.is(formatF16);
  if (a.format != b.format || a.is(formatF32))
    return false;
  if (a.is(formatF64))
    return sum.is(formatF64) && !product.isWarpgroup;
  return sum.is(formatF32) || (a.is(formatF16) && sum.is(formatF16));
}

static bool hasShape(const MatrixProduct &product) {
  uint64_t rowBytes = uint64_t(product.k) * product.a.bits / 8;
  if (product.isWarpgroup)
    return product.m == 64 && product.n >= 8 && product.n <= 256 && rowBytes == 32 &&
           product.n % (product.a.isFloat() || product.n <= 32 ? 8 : 16) == 0;
  if (product.a.is(formatF64))
    return product.n == 8 && (product.m == 16 ? llvm::is_contained({4U, 8U, 16U}, product.k)
                                              : product.m == 8 && product.k == 4);
  return product.n == 8 &&
         (product.m == 16 ? rowBytes == 16 || rowBytes == 32
                          : product.m == 8 && !product.a.isFloat() && rowBytes == 16);
}

std::optional<MatrixProduct> takeMatrixProduct(Decoder &d, bool isWarpgroup) {
  d.require("sync");
  d.require("aligned");
  d.converge();
  MatrixProduct product;
  product.isWarpgroup = isWarpgroup;
  product.accumulator = d.takeType();
  product.a = d.takeType();
  product.b = d.takeType();
  product.saturates = !product.a.isFloat() && d.take("satfinite");
  product.target = Target::forDevice(d.program.computeCapability).value_or(*Target::forDevice(80));
  if (isWarpgroup && !product.target.has(Feature::Warpgroups))
    d.fail("does not exist on " + product.target->name);
  llvm::StringRef shape = d.takePrefixed("m").value_or("");
  if (shape.consumeInteger(10, product.m) || !shape.consume_front("n") ||
      shape.consumeInteger(10, product.n) || !shape.consume_front("k") ||
      shape.getAsInteger(10, product.k) || !hasTypes(product) || !hasShape(product))
    return std::nullopt;
  return product;
}

} // namespace despina::sim
