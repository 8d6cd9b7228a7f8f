// Asynchronous copies and products: each wait, fence and barrier of a correct kernel is needed.

#include "test/sim/Harness.h"

using namespace despina;
using Kind = KernelFault::Kind;

TEST_F(Simulation, ACopyOwnsItsBytesUntilItsGroupIsWaitedFor) {
  expectMarkedLinesNeeded(R"(
    cp.async.ca.shared.global [%st], [%xt], 4;
    cp.async.commit_group; //! `cp.async.wait_group`
    cp.async.ca.shared.global [%st+256], [%xt+256], 4; cp.async.commit_group;
    cp.async.wait_group 1; //! `cp.async.wait_group`
    ld.shared.u32 %r0, [%st];
    cp.async.wait_group 0; //! byte 384 of shared memory
    bar.sync 0; //! byte 384 of shared memory
    xor.b32 %r1, %st, 128; ld.shared.u32 %r1, [%r1+256]; add.u32 %r0, %r0, %r1; st.global.u32 [%yt], %r0;
    bar.sync 0; //! race on byte 256
    cp.async.ca.shared.global [%st+256], [%xt], 4;)");
  EXPECT_EQ(y(3), 3U + 64 + 35);
}

TEST_F(Simulation, CopiesCanSignalAnMbarrier) {
  expectMarkedLinesNeeded(R"(
    @%first mbarrier.init.shared.b64 [%bar], 32;
    bar.sync 0; //! race
    @%w0 cp.async.ca.shared.global [%st], [%xt], 4;
    @%w0 cp.async.mbarrier.arrive.noinc.shared.b64 [%bar]; //! awaits 32 of 32 arrivals
    WAIT(%bar, 0) //! that copy is not known to be done
    ld.shared.u32 %r0, [%s+20]; st.global.u32 [%yt], %r0;)");
  EXPECT_EQ(y(50), 5U);
}

TEST_F(Simulation, AnMbarrierMustBeIntactAndNotOverrun) {
  threads = 1;
  std::string init = "mbarrier.init.shared.b64 [%bar], 1;",
              arrive = "mbarrier.arrive.shared.b64 _, [%bar];";
  expectQuiet(init + arrive + arrive);
  expectFault(arrive, Kind::IllegalInstruction, "there is no mbarrier");
  expectFault(init + "st.shared.u32 [%bar], 0;" + arrive, Kind::IllegalInstruction, "overwritten");
  expectFault(init + "mbarrier.expect_tx.shared.b64 [%bar], 16;" + arrive + arrive,
              Kind::IllegalInstruction, "awaits 0 more arrivals and 16 bytes");
}

TEST_F(Simulation, ABulkStoreNeedsAFenceBeforeAndAWaitAfter) {
  expectMarkedLinesNeeded(R"(
    st.shared.u32 [%st], %t;
    fence.proxy.async.shared::cta; //! no `fence.proxy.async`
    bar.sync 0; //! race on byte 128
    @%first cp.async.bulk.global.shared::cta.bulk_group [%y], [%s], 256;
    @%first cp.async.bulk.commit_group; //! `cp.async.bulk.wait_group`
    @%first cp.async.bulk.wait_group.read 0; //! `cp.async.bulk.wait_group`
    bar.sync 0; //! `cp.async.bulk.wait_group`
    st.shared.u32 [%st], 0;
    bar.sync 0; @!%first ret;
    fence.proxy.async; //! no `fence.proxy.async`
    cp.async.bulk.wait_group 0; //! element 1 of `y`
    ld.global.u32 %r0, [%y+4];
    cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {0, 0}], [%s]; cp.async.bulk.commit_group;
    cp.async.bulk.wait_group.read 0; //! the block exits while this bulk store
  )");
  EXPECT_EQ(y(63), 63U);
  EXPECT_EQ(x(63), 0U);
}

TEST_F(Simulation, ABulkLoadNeedsAFenceAfterOrdinaryLoadsOfItsSlot) {
  expectMarkedLinesNeeded(R"(
    st.shared.u32 [%st], %t; @%first mbarrier.init.shared.b64 [%bar], 1;
    fence.proxy.async; bar.sync 0;
    ld.shared.u32 %r0, [%st]; st.global.u32 [%yt], %r0;
    fence.proxy.async.shared::cta; //! no `fence.proxy.async`
    bar.sync 0; @!%first ret;
    mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 4096;
    cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%s], [%map, {0, 0}], [%bar];
    WAIT(%bar, 0))");
  EXPECT_EQ(y(9), 9U);
}

TEST_F(Simulation, ABulkLoadMustBeAlignedCountedAndWaitedFor) {
  threads = 1;
  auto load = [](const std::string &bytes, const std::string &to, const std::string &corner) {
    return "mbarrier.init.shared.b64 [%bar], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%bar], " +
           bytes +
           "; cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [" + to +
           "], [%map, {" + corner + "}], [%bar];";
  };
  std::string wait = "WAIT(%bar, 0)";
  expectQuiet(load("4096", "%s", "4, 120") + wait);
  expectFault(load("4096", "%s", "4, 120"), Kind::Race, "the block exits while a copy");
  expectFault(load("8192", "%s", "0, 0") + wait, Kind::Deadlock, "0 of 1 arrivals and 4096 bytes");
  expectFault(load("4096", "%s+64", "0, 0") + wait, Kind::Misaligned, "multiple of 128 bytes");
  expectFault(load("4096", "%s", "3, 0") + wait, Kind::Misaligned, "starts at element 3");
  expectFault(load("4096", "%s+20480", "0, 0") + wait, Kind::OutOfBounds, "shared memory");
}

/// A producer warp fills two buffers by turns for a warpgroup, which leaves one product in flight.
/// The barriers at %bar are full 0, full 1, empty 0 and empty 1.
TEST_F(Simulation, APipelineNeedsAllItsWaits) {
  threads = 160;
  expectMarkedLinesNeeded(R"(
    setp.lt.u32 %p0, %t, 4; mad.lo.u32 %r0, %t, 8, %bar; @%p0 mbarrier.init.shared.b64 [%r0], 1;
    bar.sync 0; //! race
    mov.u32 %r0, 0; setp.eq.u32 %p0, %w, 4; @!%p0 bra consumer;
    elect.sync _|%p0, -1; @!%p0 ret;
    produce: and.b32 %r1, %r0, 1; mad.lo.u32 %r2, %r1, 8, %bar; mad.lo.u32 %r3, %r1, 4096, %s;
    bfe.u32 %r4, %r0, 1, 1; xor.b32 %r4, %r4, 1;
    WAIT(%r2+16, %r4) //! race
    mbarrier.arrive.expect_tx.shared.b64 _, [%r2], 4096; //! deadlock
    cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%r3], [%map, {0, %r0}], [%r2];
    add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 5; @%p0 bra produce; ret;

    consumer: mov.b32 %f0, 0; mov.b32 %f1, 0; mov.b32 %f2, 0; mov.b32 %f3, 0; mov.b32 %r9, 1;
    consume: and.b32 %r1, %r0, 1; mad.lo.u32 %r2, %r1, 8, %bar; mad.lo.u32 %r3, %r1, 4096, %s;
    bfe.u32 %r4, %r0, 1, 1;
    WAIT(%r2, %r4) //! race
    shr.u32 %r3, %r3, 4; mov.b64 %d0, {%r3, 0x40000040};
    wgmma.fence.sync.aligned; //! `wgmma.fence`
    wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.u8 {%f0, %f1, %f2, %f3}, {%r9, %r9, %r9, %r9}, %d0, 1;
    wgmma.commit_group.sync.aligned; //! `wgmma.wait_group`
    wgmma.wait_group.sync.aligned 1; //! that product is not known to be done
    xor.b32 %r2, %r2, 8; setp.ne.and.u32 %p0, %r0, 0, %first;
    @%p0 mbarrier.arrive.shared.b64 _, [%r2+16]; //! deadlock
    add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 5; @%p0 bra consume;
    mov.b32 %f4, %f1;
    wgmma.wait_group.sync.aligned 0; //! reads a register that a `wgmma` may still be using
    st.global.u32 [%yt], %f4;)");
  // Thread 0 holds column 1: the low bytes of the first eight words of rows 1 to 5 of x.
  EXPECT_EQ(y(0), (8U * 32 * 15) + (5 * 28));
}

TEST_F(Simulation, AProductOwnsItsOperandRegisters) {
  threads = 128;
  expectMarkedLinesNeeded(R"(
    st.shared.u32 [%st], 0; bar.sync 0;
    fence.proxy.async; //! no `fence.proxy.async`
    shr.u32 %r0, %s, 4; mov.b64 %d0, {%r0, 0}; wgmma.fence.sync.aligned; add.u32 %r1, %t, 1;
    wgmma.fence.sync.aligned; //! written after the last `wgmma.fence`
    wgmma.mma_async.sync.aligned.m64n8k16.f16.f16.f16 {%f0, %f1}, {%r1, %r1, %r1, %r1}, %d0, 0, 1, 1, 0;
    wgmma.commit_group.sync.aligned;
    wgmma.wait_group.sync.aligned 0; //! writes a register that a `wgmma` may still be using
    mov.b32 %r1, 0;)");
}

TEST_F(Simulation, BlocksOfAClusterShareCopiesAndBarriers) {
  threads = 32;
  blocks = 4;
  clusterSize = 2;
  expectMarkedLinesNeeded(R"(
    @%first mbarrier.init.shared.b64 [%bar], 1; @%first mbarrier.init.shared.b64 [%bar+8], 32;
    fence.mbarrier_init.release.cluster; bar.warp.sync -1;
    barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned; //! there is no mbarrier
    mov.u32 %r0, %cluster_ctarank; mad.lo.u32 %r1, %r0, 4096, %s; mul.lo.u32 %r2, %c, 32;
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 8192;
    @%first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
        [%r1], [%map, {0, %r2}], [%bar], 3;
    WAIT(%bar, 0) //! race
    ld.shared.u32 %r3, [%st]; ld.shared.u32 %r4, [%st+4096]; add.u32 %r3, %r3, %r4;
    mad.wide.u32 %d0, %c, 128, %yt; st.global.u32 [%d0], %r3;
    xor.b32 %r0, %r0, 1; mapa.shared::cluster.u32 %r5, %bar, %r0;
    mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r5+8];
    WAIT(%bar+8, 0) //! exit
  )");
  for (uint32_t block = 0; block < blocks; ++block)
    EXPECT_EQ(y((block * 32) + 7), (block / 2 * 4096) + 1024 + 14);
}

TEST_F(Simulation, RegistersMustBeGivenUpBeforeTheyAreTaken) {
  threads = 384; // 168 registers each.
  auto split = [](const std::string &few) {
    return "setp.lt.u32 %p0, %w, 8; @%p0 setmaxnreg.inc.sync.aligned.u32 232;"
           "@!%p0 setmaxnreg.dec.sync.aligned.u32 " +
           few + "; bar.sync 0;";
  };
  expectQuiet(split("40"));
  expectFault(split("48"), Kind::Deadlock, "`setmaxnreg.inc");
}
