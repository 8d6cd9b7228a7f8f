// Matrix instructions of one warp: `mma`, `ldmatrix`, `stmatrix` and `movmatrix`.

#include "runtime/sim/Memory.h"
#include "runtime/sim/ops/Fragments.h"
#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Rules.h"

namespace despina::sim {

static bool isWholeWarp(Warp &warp, LaneMask lanes) {
  if (lanes != allLanes)
    warp.fault(KernelFault::Kind::IllegalInstruction, firstLane(lanes),
               "`" + warp.info().opcode + "` needs all 32 lanes of a warp");
  return lanes == allLanes;
}

static void decodeProduct(Decoder &d) {
  using enum Fragment::Operand;
  d.require("row");
  d.require("col");
  std::optional<MatrixProduct> taken = takeMatrixProduct(d, /*isWarpgroup=*/false);
  Type addend = d.takeType();
  if (!taken || addend.bits != taken->accumulator.bits || addend.kind != taken->accumulator.kind)
    return d.refuse();
  MatrixProduct product = *taken;
  d.requireTarget(80);
  if (product.a.is(formatF64))
    d.take("rn");
  if (product.a.is(formatF64) && product.m == 16)
    d.requireTarget(90);
  if (product.a.isFloat() && product.a.bits == 8)
    d.requireTarget(89);

  Fragment sum(product, Accumulator), a(product, A), b(product, B), c = sum;
  sum.places = d.results(sum.registerCount(), sum.registerType());
  for (Fragment *source : {&a, &b, &c})
    source->places = d.sources(source->registerCount(), source->registerType());
  d.emit([=](Warp &warp, LaneMask lanes) {
    if (!isWholeWarp(warp, lanes))
      return;
    llvm::SmallVector<uint64_t, 512> left, right, sums;
    left.resize_for_overwrite(size_t(product.m) * product.k);
    right.resize_for_overwrite(size_t(product.k) * product.n);
    sums.resize_for_overwrite(size_t(product.m) * product.n);
    a.gather(warp, left);
    b.gather(warp, right);
    c.gather(warp, sums);
    product.compute(left, right, sums);
    sum.scatter(warp, sums);
    if (!warp.grid.counts.empty())
      warp.grid.counts[warp.current].tensorFlops += 2 * sums.size() * product.k;
  });
}

//===-- 8 x 8 matrices of 16-bit elements -----------------------------------------------------===//

using Matrix8x8 = std::array<std::array<uint16_t, 8>, 8>;

/// Element `half` of a lane's register.
static uint16_t &elementOf(Matrix8x8 &matrix, unsigned lane, unsigned half, bool transposed) {
  unsigned row = lane / 4, column = (lane % 4 * 2) + half;
  return transposed ? matrix[column][row] : matrix[row][column];
}

static Matrix8x8 fromRegister(const Warp &warp, Register place, bool transposed) {
  Matrix8x8 matrix = {};
  for (unsigned lane = 0; lane < warpSize; ++lane)
    for (unsigned half : {0, 1})
      elementOf(matrix, lane, half, transposed) = warp.get(place, lane) >> (16 * half);
  return matrix;
}

static void toRegister(const Warp &warp, Register place, Matrix8x8 matrix, bool transposed) {
  writeLanes<uint32_t>(warp, place, allLanes, [&](unsigned lane) {
    return elementOf(matrix, lane, 0, transposed) | uint32_t(elementOf(matrix, lane, 1, transposed))
                                                        << 16;
  });
}

static void takeMatrixForm(Decoder &d) {
  for (llvm::StringRef modifier : {"sync", "aligned", "m8n8", "b16"})
    d.require(modifier);
  d.converge();
}

/// `ldmatrix` and `stmatrix`: lane 8i + r gives the address of row r of matrix i.
template <bool stores>
static void decodeMatrixAccess(Decoder &d) {
  takeMatrixForm(d);
  d.requireTarget(stores ? 90 : 75);
  unsigned count = 1 << d.requireOneOf({"x1", "x2", "x4"});
  bool transposed = d.take("trans");
  Registers places;
  if (!stores)
    places = d.results(count, Type::ofBits(32));
  Address address = d.address(d.takeSpace());
  if (stores)
    places = d.sources(count, Type::ofBits(32));
  d.emit([=](Warp &warp, LaneMask lanes) {
    if (!isWholeWarp(warp, lanes))
      return;
    MemoryRequest request(warp, address.space, stores ? AccessKind::Write : AccessKind::Read);
    std::array<Matrix8x8, 4> matrices = {};
    for (unsigned i = 0; stores && i < count; ++i)
      matrices[i] = fromRegister(warp, places[i], transposed);
    for (unsigned lane = 0; lane < 8 * count; ++lane) {
      auto &row = matrices[lane / 8][lane % 8];
      uint64_t at = evaluate(warp, address, lane);
      if (!(stores ? request.write(lane, at, sizeof(row), sizeof(row), row.data())
                   : request.read(lane, at, sizeof(row), sizeof(row), row.data())))
        return;
    }
    for (unsigned i = 0; !stores && i < count; ++i)
      toRegister(warp, places[i], matrices[i], transposed);
  });
}

static void decodeTranspose(Decoder &d) {
  takeMatrixForm(d);
  d.require("trans");
  Register result = d.result(Type::ofBits(32)), source = d.source(Type::ofBits(32));
  d.emit([=](Warp &warp, LaneMask lanes) {
    if (isWholeWarp(warp, lanes))
      toRegister(warp, result, fromRegister(warp, source, false), true);
  });
}

llvm::ArrayRef<Rule> mmaRules() {
  static constexpr Rule rules[] = {
      {"mma", decodeProduct},
      {"ldmatrix", decodeMatrixAccess<false>},
      {"stmatrix", decodeMatrixAccess<true>},
      {"movmatrix", decodeTranspose},
  };
  return rules;
}

} // namespace despina::sim
