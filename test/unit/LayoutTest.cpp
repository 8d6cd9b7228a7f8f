#include "ir/Layout.h"

#include <gtest/gtest.h>

using namespace despina;

static LinearMap map(std::initializer_list<uint32_t> images) { return llvm::ArrayRef(images); }

TEST(LinearMap, SendsANumberToTheXorOfItsBitsImages) {
  EXPECT_EQ(map({1, 2, 5, 10})(6), 7u);
  EXPECT_EQ(map({1, 2}).then(map({4, 6})), map({4, 6}));
  EXPECT_EQ(LinearMap::onto(0b10110), map({2, 4, 16}));
}

TEST(LinearMap, InvertsWhereItCan) {
  LinearMap swizzle = map({1, 2, 5, 10});
  for (uint32_t x = 0; x < 16; ++x)
    EXPECT_EQ(swizzle.preimage(swizzle(x)), x);
  LinearMap dependent = map({3, 0, 5, 6});
  EXPECT_EQ(dependent.rank(), 2u);
  EXPECT_EQ(dependent.ignoredBits(), 2u);
  EXPECT_EQ(dependent.preimage(1), std::nullopt);
}

TEST(IndexSpace, PadsEachExtent) {
  IndexSpace space({3, 5});
  EXPECT_EQ(space.bits(), 5u);
  EXPECT_EQ(space.mask(0), 0b11000u);
  EXPECT_TRUE(space.contains(0b10100));
  EXPECT_FALSE(space.contains(0b10101));
  EXPECT_FALSE(space.contains(0b11000));
}

TEST(IndexSpace, ReshapesInPlaceOnlyWhenPaddingStaysPut) {
  auto inPlace = [](llvm::ArrayRef<int64_t> a, llvm::ArrayRef<int64_t> b) {
    return IndexSpace(a).reshapesInPlace(IndexSpace(b));
  };
  EXPECT_TRUE(inPlace({4, 8}, {32}));
  EXPECT_TRUE(inPlace({3, 8}, {24}));
  EXPECT_TRUE(inPlace({5}, {1, 5, 1}));
  EXPECT_TRUE(inPlace({4, 6}, {2, 2, 3, 2}));
  EXPECT_FALSE(inPlace({8, 3}, {24}));
  EXPECT_FALSE(inPlace({3, 5}, {5, 3}));
}

TEST(Layout, CoalescedCoversEachElementOfAnyShape) {
  for (const auto &shape :
       std::vector<std::vector<int64_t>>{{1}, {50}, {3, 8}, {48, 80}, {2, 3, 129}})
    for (unsigned warps : {1, 4, 8}) {
      Layout layout = Layout::coalesced(shape, shape.size() - 1, 4, warps);
      std::set<uint32_t> seen;
      unsigned live = 0;
      for (unsigned reg = 0; reg < layout.numRegisters(); ++reg) {
        live += !layout.isDead(reg);
        for (unsigned thread = 0; thread < warps * kWarpSize; ++thread) {
          uint32_t index = layout.registers()(reg) ^ layout.threads()(thread);
          EXPECT_EQ(layout.registerOf(index), reg);
          bool real = layout.space().contains(index);
          EXPECT_TRUE(real ? !layout.isDead(reg) : !layout.isFull(reg));
          if (real)
            seen.insert(index);
        }
      }
      EXPECT_EQ(int64_t(seen.size()), mlir::ShapedType::getNumElements(shape));
      EXPECT_EQ(layout.numLiveRegisters(), live);
    }
}

TEST(Layout, PaddingGoesToRegistersThatAreDropped) {
  Layout layout = Layout::coalesced({5120}, 0, 8, 4);
  EXPECT_EQ(layout.runAlong(0), 8u);
  EXPECT_EQ(layout.numRegisters(), 64u);
  EXPECT_EQ(layout.numLiveRegisters(), 40u);
}

TEST(Layout, ProjectionTurnsReducedBitsIntoCopies) {
  Layout rows = Layout::coalesced({16, 32}, 1, 4, 2).project({16, 1});
  EXPECT_EQ(rows.lanes(), map({0, 0, 0, 1, 2}));
  EXPECT_EQ(rows.warps(), map({4}));
  EXPECT_EQ(rows.registers(), map({8}));
}

TEST(Layout, TranspositionRenumbersBits) {
  IndexSpace space({2, 4});
  EXPECT_EQ(space.mapToPermuted({1, 0}), map({2, 4, 1}));
}
