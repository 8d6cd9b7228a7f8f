#include "ir/SharedLayout.h"

#include "ir/DotLayouts.h"

#include <gtest/gtest.h>

using namespace despina;
using Kind = AccessForm::Kind;

static const Target kAmpere = *Target::forDevice(80), kHopper = *Target::forDevice(90);

TEST(SharedLayout, PanelsAreSwizzledAsTheHardwareDoes) {
  for (unsigned swizzle : {16, 32, 64, 128}) {
    SharedLayout layout = SharedLayout::swizzledPanels({32, 128}, 2, 1, swizzle);
    for (unsigned row = 0; row < 32; ++row)
      for (unsigned byte = 0; byte < 256; byte += 2) {
        unsigned plain = (byte / swizzle * 32 + row) * swizzle + byte % swizzle;
        unsigned expected = plain ^ (plain / 128 % (swizzle / 16) * 16);
        ASSERT_EQ(layout.byteOffsets()(row * 128 + byte / 2), expected);
      }
    EXPECT_EQ(matchPanels(layout), (Panels{1, swizzle}));
  }
}

TEST(SharedLayout, PanelsAreRecognizedThroughATransposition) {
  SharedLayout layout = SharedLayout::swizzledPanels({32, 64}, 2, 1, 128);
  IndexSpace transposed({64, 32});
  EXPECT_EQ(matchPanels(layout.seenFrom(transposed, transposed.mapToPermuted({1, 0}))),
            (Panels{0, 128}));
  EXPECT_EQ(layout.alignment(), 1024u);
  EXPECT_EQ(matchPanels(SharedLayout::rowMajor({32, 64}, 2)), std::nullopt);
}

TEST(SharedLayout, PanelsStayAlignedWithKInAnotherOrder) {
  SharedLayout layout = SharedLayout::swizzledPanels({8, 16}, 2, 1, 32);
  LinearMap reordered(llvm::ArrayRef<uint32_t>{1, 8, 2, 4, 16, 32, 64});
  EXPECT_EQ(layout.seenFrom(layout.space(), reordered).alignment(), 1024u);
}

TEST(SharedLayout, EndsAtTheLastElement) {
  EXPECT_EQ(SharedLayout::rowMajor({5, 32}, 4).sizeInBytes(), 5u * 32 * 4);
  EXPECT_EQ(SharedLayout::rowMajor({3, 5}, 4).sizeInBytes(), 96u);
  for (int64_t rows : {1, 7, 24, 50})
    for (int64_t columns : {3, 48, 64, 100}) {
      SharedLayout layout = SharedLayout::swizzledPanels({rows, columns}, 2, 1, 64);
      unsigned end = 0;
      for (uint32_t index = 0; index <= layout.space().allBits(); ++index)
        if (layout.space().contains(index))
          end = std::max(end, layout.byteOffsets()(index) + 2);
      EXPECT_EQ(layout.sizeInBytes(), llvm::alignTo(end, 16));
    }
}

TEST(SharedLayout, ATranspositionHasNoBankConflicts) {
  for (unsigned bytes : {1, 2, 4, 8})
    for (int64_t side : {32, 64, 128}) {
      unsigned vector = std::min<unsigned>(16 / bytes, side * side / 128);
      Layout rows = Layout::coalesced({side, side}, 1, vector, 4);
      Layout columns = Layout::coalesced({side, side}, 0, vector, 4);
      SharedLayout shared = SharedLayout::between(rows, columns, bytes, kAmpere);
      EXPECT_EQ(shared.offsets().rank(), shared.space().bits());
      EXPECT_EQ(AccessForm::widest(rows, shared, false).conflict, 1u) << bytes << " " << side;
      EXPECT_EQ(AccessForm::widest(columns, shared, true).conflict, 1u) << bytes << " " << side;
    }
}

TEST(SharedLayout, OperandsAreReadAsMatrices) {
  for (unsigned bytes : {1, 2, 4})
    for (int64_t k : {32, 64, 128}) {
      DotLayouts dot = DotLayouts::forWarps({0, 128, 128, k}, {0, 1, 1}, naturalKLane(bytes));
      Layout loaded = Layout::coalesced({128, k}, 1, 16 / bytes, 4);
      SharedLayout shared = SharedLayout::forCopies(loaded, 1, 16 / bytes, dot.lhs, bytes);
      AccessForm read = AccessForm::widest(dot.lhs, shared, true);
      EXPECT_EQ(std::tuple(read.kind, read.bytes, read.conflict),
                std::tuple(Kind::Matrix, 16u, 1u));
      EXPECT_EQ(AccessForm::widest(loaded, shared, false).conflict, 1u);
      EXPECT_GE(shared.runAlong(1), 16 / bytes);
    }
}

TEST(SharedLayout, ACopiedLineStaysInOneLine) {
  Layout rhs = DotLayouts::forWarps({0, 16, 64, 256}, {0, 0, 2}, naturalKLane(2)).rhs;
  SharedLayout shared =
      SharedLayout::forCopies(Layout::coalesced({256, 64}, 0, 8, 4), 0, 8, rhs, 2);
  for (unsigned k = 0; k < 64; ++k)
    EXPECT_LT(shared.byteOffsets()(k * 64), kBankLineBytes);
  AccessForm read = AccessForm::widest(rhs, shared, true);
  EXPECT_EQ(std::tuple(read.kind, read.bytes, read.conflict), std::tuple(Kind::Matrix, 16u, 1u));
}

TEST(SharedLayout, ARowMajorRhsIsReadTransposed) {
  DotLayouts dot = DotLayouts::forWarps({0, 128, 128, 32}, {0, 1, 1}, naturalKLane(2));
  SharedLayout shared =
      SharedLayout::between(Layout::coalesced({32, 128}, 1, 8, 4), dot.rhs, 2, kAmpere);
  AccessForm read = AccessForm::widest(dot.rhs, shared, true);
  EXPECT_EQ(std::tuple(read.kind, read.bytes, read.conflict),
            std::tuple(Kind::TransposedMatrix, 16u, 1u));
}

TEST(SharedLayout, AParkedOperandArrivesInTheOrderOfItsFragments) {
  Layout rhs = DotLayouts::forWarps({0, 16, 32, 64}, {}, 3).rhs;
  for (unsigned axis : {0, 1}) {
    SharedLayout shared =
        SharedLayout::forOperand(Layout::coalesced({64, 32}, axis, 4, 1), rhs, 2, kAmpere);
    AccessForm read = AccessForm::widest(rhs, shared, true);
    EXPECT_EQ(std::tuple(read.bytes, read.conflict), std::tuple(16u, 1u));
    EXPECT_EQ(read.elements[0], rhs.space().bit(0, 0));
    EXPECT_EQ(read.elements[1], rhs.space().bit(0, 1));
  }
}

TEST(SharedLayout, AnAccumulatorLeavesAtFullWidth) {
  Layout sums = DotLayouts::forWarps({0, 64, 64, 32}, {0, 2, 0}, 1).accumulator;
  for (auto [target, axis] :
       {std::pair(kAmpere, 1), std::pair(kHopper, 1), std::pair(kHopper, 0)}) {
    Layout stored = Layout::coalesced({64, 64}, axis, 8, 4);
    SharedLayout shared = SharedLayout::between(sums, stored, 2, target);
    AccessForm write = AccessForm::widest(sums, shared, target.has(Feature::MatrixStores));
    AccessForm read = AccessForm::widest(stored, shared, true);
    EXPECT_EQ(std::tuple(write.bytes, write.conflict, read.bytes, read.conflict),
              std::tuple(16u, 1u, 16u, 1u));
  }
}

TEST(AccessForm, CountsTheConflictsOfAColumn) {
  Layout column = Layout::coalesced({32, 32}, 0, 1, 32);
  EXPECT_EQ(AccessForm::widest(column, SharedLayout::rowMajor({32, 32}, 4), true).conflict, 32u);
}

TEST(RingGeometry, AlignsEveryPanelledBuffer) {
  mlir::MLIRContext context;
  context.loadDialect<tile::TileDialect>();
  mlir::Type half = mlir::Float16Type::get(&context);
  RingGeometry ring(
      tile::RingType::get(&context, 3,
                          {SharedLayout::swizzledPanels({4, 64}, 2, 1, 128).bufferOf(half),
                           SharedLayout::swizzledPanels({12, 64}, 2, 1, 128).bufferOf(half)}));
  EXPECT_EQ(ring.bufferOffsets[1], 1024u);
  EXPECT_EQ(ring.slotBytes, 3072u);
  EXPECT_EQ(ring.totalBytes, 3u * (3072 + 16));
}
