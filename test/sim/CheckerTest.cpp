// The faults of ordinary loads, stores, atomics and barriers, each beside a twin that is quiet.

#include "test/sim/Harness.h"

using namespace despina;
using Kind = KernelFault::Kind;

TEST_F(Simulation, APointerMustStayInItsOwnArray) {
  expectQuiet("ld.global.u32 %r0, [%xt+16128];");
  // The word after x is the first of y.
  expectFault("ld.global.u32 %r0, [%xt+16132];", Kind::OutOfBounds,
              "out-of-bounds read of `x`: element 4096, but it has 4096 elements");
  expectFault("st.global.u32 [%yt+-4], %t;", Kind::OutOfBounds, "write of `y`: element -1");
  expectFault("mov.b64 %d0, %x; again: ld.u32 %r0, [%d0]; add.s64 %d0, %d0, 4096; bra again;",
              Kind::OutOfBounds, "`x`: element 4096");
  expectQuiet("selp.b64 %d0, %xt, %yt, %w0; ld.global.u32 %r0, [%d0];");
  expectQuiet("sub.s64 %d0, %y, %x; add.s64 %d0, %xt, %d0; ld.global.u32 %r0, [%d0];");
}

TEST_F(Simulation, ALoadedPointerMayReachAnyArray) {
  std::string table = "@%first st.global.u64 [%x], %y; bar.sync 0; ld.global.u64 %d0, [%x];";
  expectQuiet(table + "ld.global.u32 %r0, [%d0+16380];");
  expectFault(table + "ld.global.u32 %r0, [%d0+16384];", Kind::OutOfBounds, "`y`: element 4096");
  expectFault(table + "ld.global.u32 %r0, [%d0+1000000];", Kind::OutOfBounds,
              "none of the launch's arrays");
}

TEST_F(Simulation, OtherSpacesHaveBoundsToo) {
  expectQuiet("ld.shared.u32 %r0, [%bar+60]; .local .b32 v; ld.local.u32 %r0, [v];");
  expectFault("ld.shared.u32 %r0, [%bar+64];", Kind::OutOfBounds, "byte 16448 of shared memory");
  expectFault("ld.shared.u32 %r0, [%s+-4];", Kind::OutOfBounds, "byte -4 of shared memory");
  expectFault(".local .b32 v; ld.local.u32 %r0, [v+4];", Kind::OutOfBounds, "local memory");
}

TEST_F(Simulation, AVectorMustBeAlignedToItsSize) {
  expectQuiet("ld.global.v2.u32 {%r0, %r1}, [%x+8];");
  expectFault("ld.global.v2.u32 {%r0, %r1}, [%x+4];", Kind::Misaligned, "element 1 of `x`");
  expectFault("st.shared.v4.u32 [%s+8], {1, 2, 3, 4};", Kind::Misaligned, "multiple of 16 bytes");
}

TEST_F(Simulation, BarriersOrderSharedMemory) {
  expectMarkedLinesNeeded(R"(
    st.shared.u32 [%st], %t;
    bar.sync 0; //! race on byte 128 of shared memory
    xor.b32 %r0, %st, 128; ld.shared.u32 %r1, [%r0];
    bar.sync 0; //! race on byte 0 of shared memory
    st.shared.u32 [%st], %r1;
    bar.warp.sync -1; //! no barrier comes between the two
    xor.b32 %r0, %st, 4; ld.shared.u32 %r1, [%r0];
    shfl.sync.idx.b32 %r2, %r1, 0, 31, -1; //! this write is not ordered with a read
    st.shared.u32 [%st], %r2;)");
}

TEST_F(Simulation, EveryReaderIsRemembered) {
  // Warp 2 is ordered after warp 1, which read last, but needs to be after warp 0 too.
  threads = 96;
  expectMarkedLinesNeeded(R"(
    setp.eq.u32 %p1, %w, 1; setp.eq.u32 %p2, %w, 2; setp.eq.u32 %p3, %t, 64;
    @!%p2 ld.global.u32 %r0, [%x]; @%p1 bar.arrive 1, 64; @%p2 bar.sync 1, 64;
    @%w0 bar.arrive 2, 64; @%p2 bar.sync 2, 64; //! that read is by program (0, 0, 0), thread 0
    @%p3 st.global.u32 [%x], 9;)");
}

TEST_F(Simulation, TheReadOnlyCacheDoesNotSeeStores) {
  expectQuiet("st.global.u32 [%yt], %t; ld.global.nc.u32 %r0, [%xt]; ld.global.u32 %r0, [%yt];");
  expectFault("st.global.u32 [%yt], %t; ld.global.nc.u32 %r0, [%yt];", Kind::Race,
              "read-only cache");
}

TEST_F(Simulation, NeighbouringBytesDoNotRace) {
  expectQuiet("st.shared.u32 [%st], 0; bar.sync 0; add.u32 %r0, %s, %t; st.shared.u8 [%r0], %t;");
  expectFault("add.u32 %r0, %s, %t; st.shared.u8 [%r0], %t; ld.shared.u16 %r1, [%s];", Kind::Race,
              "byte 1 of shared memory");
}

TEST_F(Simulation, WritingTheSameValueTwiceIsNoRace) {
  blocks = 8;
  expectQuiet("st.global.u32 [%y], 7; ld.global.u32 %r0, [%y]; st.global.u32 [%y], 7;");
  expectFault("st.global.u32 [%y], %t;", Kind::Race, "one store gives this place two values");
  expectFault("@%first st.global.u32 [%y+8], %c;", Kind::Race, "element 2 of `y`");
  expectFault("st.global.u32 [%y], 7; @%first st.global.u32 [%y], 8;", Kind::Race,
              "of another value");
  options.checkRaces = false;
  expectQuiet("@%first st.global.u32 [%y+8], %c;");
}

static std::string lockedIncrement(const std::string &take, const std::string &give) {
  return "@!%first bra inside; spin: " + take +
         "; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin; inside: bar.sync 0;"
         "ld.global.u32 %r1, [%yt]; add.u32 %r1, %r1, 1; st.global.u32 [%yt], %r1; bar.sync 0;"
         "@!%first ret;" +
         give + ";";
}

TEST_F(Simulation, ALockMustAcquireAndReleaseAcrossTheGpu) {
  blocks = 5;
  auto take = [](const std::string &how) {
    return "atom.global." + how + ".cas.b32 %r0, [%x], 0, 1";
  };
  auto give = [](const std::string &how) { return "st.global." + how + ".b32 [%x], 0"; };
  expectQuiet(lockedIncrement(take("acquire.gpu"), give("release.gpu")));
  EXPECT_EQ(y(63), 5U);
  expectQuiet(lockedIncrement(take("relaxed.gpu") + "; fence.acq_rel.gpu",
                              "membar.gl;" + give("relaxed.gpu")));
  expectFault(lockedIncrement(take("relaxed.gpu"), give("release.gpu")), Kind::Race, "`y`");
  expectFault(lockedIncrement(take("acquire.gpu"), give("relaxed.gpu")), Kind::Race, "`y`");
  expectFault(lockedIncrement(take("acquire.cta"), give("release.cta")), Kind::Race, "`x`");
  expectFault(lockedIncrement(take("acquire.gpu"), give("weak")), Kind::Race, "`x`");
}

TEST_F(Simulation, TheLastProgramToArriveSeesAllTheOthers) {
  blocks = 20;
  threads = 1;
  expectMarkedLinesNeeded(R"(
    mad.wide.u32 %d0, %c, 4, %y; st.global.u32 [%d0], %c;
    atom.global.release.gpu.add.u32 %r0, [%x], 1; setp.ne.u32 %p0, %r0, 19; @%p0 ret;
    fence.acq_rel.gpu; //! that write is by program (0, 0, 0)
    ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%y];)");
}

static constexpr llvm::StringRef gridBarrier = R"(
  @!%first ret; mov.u32 %r1, %nctaid.x; red.global.release.gpu.add.u32 [%y], 1;
  spin: ld.global.acquire.gpu.u32 %r0, [%y]; setp.lt.u32 %p0, %r0, %r1; @%p0 bra spin;)";

TEST_F(Simulation, ProgramsThatWaitForEachOtherRunTogetherIfAGpuHoldsThem) {
  threads = 1024;
  target = 86; // 84 multiprocessors, with one such block each.
  blocks = 84;
  expectQuiet(gridBarrier);
  blocks = 85;
  expectFault(gridBarrier, Kind::Deadlock, "it holds about 84 at once");
}

TEST_F(Simulation, WaitingForNothingIsADeadlock) {
  expectFault(
      "spin: ld.volatile.global.u32 %r0, [%y]; bar.sync 0; setp.eq.u32 %p0, %r0, 0; @%p0 bra spin;",
      Kind::Deadlock, "`ld.volatile.global.u32`");
  expectFault("bar.sync %w, 64;", Kind::Deadlock, "warps 0, 1 at");
  expectFault("@%first bra other; bar.warp.sync -1; ret; other: vote.sync.any.pred %p0, %p0, -1;",
              Kind::Deadlock, "waits for lanes of its warp");
  // A loop that polls a fixed number of times ends by itself.
  expectQuiet("mov.u32 %r1, 0; again: atom.global.max.u32 %r0, [%y], 0; add.u32 %r1, %r1, 1;"
              "setp.lt.u32 %p0, %r1, 2000; @%p0 bra again;");
}

TEST_F(Simulation, CollectivesNeedTheLanesThatTheyName) {
  expectQuiet("setp.lt.u32 %p0, %t, 4; @%p0 shfl.sync.bfly.b32 %r0, %t, 1, 31, 15;");
  expectFault("@%first shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;", Kind::IllegalInstruction,
              "member mask");
  expectFault("@%first bar.sync 0;", Kind::IllegalInstruction, "only some lanes");
}
