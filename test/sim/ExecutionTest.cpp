// Control flow, calls, variables, printing and counting; and what the simulator refuses to load.

#include "test/sim/Harness.h"

using namespace despina;
using Kind = KernelFault::Kind;

TEST_F(Simulation, LanesLoopApartAndMeetAtAShuffle) {
  // The block that is laid out last must still run before the shuffle.
  expectQuiet(R"(
    mov.u32 %r0, 0; mov.u32 %r1, 0;
    loop: setp.ge.u32 %p0, %r1, %t; @%p0 bra done;
    add.u32 %r1, %r1, 1; add.u32 %r0, %r0, %r1; bra loop;
    done: and.b32 %r2, %t, 1; setp.eq.u32 %p0, %r2, 1; @%p0 bra odd;
    join: shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1; st.global.u32 [%yt], %r0; ret;
    odd: add.u32 %r0, %r0, 10000; bra join;)");
  for (uint32_t t = 0; t < threads; ++t)
    EXPECT_EQ(y(t ^ 1), (t * (t + 1) / 2) + (t % 2 * 10000));
}

TEST_F(Simulation, AJumpTableSendsEachLaneItsOwnWay) {
  std::string jump = R"(
    table: .branchtargets two, one, none; mov.u32 %r1, 0; brx.idx %r0, table;
    two: add.u32 %r1, %r1, 10; one: add.u32 %r1, %r1, 1; none: st.global.u32 [%yt], %r1;)";
  expectQuiet("rem.u32 %r0, %t, 3;" + jump);
  EXPECT_EQ((std::array{y(33), y(34), y(35)}), (std::array{11U, 1U, 0U}));
  expectFault("rem.u32 %r0, %t, 4;" + jump, Kind::IllegalInstruction, "past the end");
}

TEST_F(Simulation, ThreadsThatExitDoNotHoldUpABarrier) {
  threads = 96;
  expectQuiet(R"(
    setp.ge.u32 %p0, %t, 40; @%p0 bra out;
    st.shared.u32 [%st], %t; bar.sync 0;
    ld.shared.u32 %r0, [%s+156]; st.global.u32 [%yt], %r0;
    out: ret;)");
  EXPECT_EQ(y(0), 39U);
  EXPECT_EQ(y(40), 0U);
}

TEST_F(Simulation, LanesOfOneWarpTakeALockInTurn) {
  expectQuiet(R"(
    spin: atom.global.acquire.gpu.cas.b32 %r0, [%y], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra spin;
    ld.global.u32 %r1, [%y+4]; add.u32 %r1, %r1, %t; st.global.u32 [%y+4], %r1;
    atom.global.release.gpu.exch.b32 %r0, [%y], 0;)");
  EXPECT_EQ(y(1), 63U * 64 / 2);
}

TEST_F(Simulation, ScopesHaveTheirOwnRegistersAndLabels) {
  expectQuiet(R"(
    mov.u32 %r0, 1;
    { .reg .b32 %r0; mov.u32 %r0, 7; bra skip; trap; skip: }
    { .reg.pred p; setp.eq.u32 p, %r0, 1; @p bra skip; trap; skip: bra outer; }
    trap; outer: st.global.u32 [%yt], %r0;)");
  EXPECT_EQ(y(5), 1U);
}

TEST_F(Simulation, FunctionsAreCalledFromDivergentLanes) {
  declarations = R"(
    .func (.param .b32 out) lookup(.param .b32 in);
    .global .align 4 .u32 table[4] = {5, 6, 7, 8};
    .func (.param .b32 out) twice(.param .b32 in) {
      .reg .b32 %a; ld.param.b32 %a, [in];
      { .param .b32 a; .param .b32 r; st.param.b32 [a], %a; call.uni (r), lookup, (a); ld.param.b32 %a, [r]; }
      add.u32 %a, %a, %a; st.param.b32 [out], %a; ret;
    }
    .func (.param .b32 out) lookup(.param .b32 in) {
      .local .align 4 .b8 frame[4]; .reg .b32 %a; .reg .b64 %b<2>;
      ld.param.b32 %a, [in]; and.b32 %a, %a, 3; mov.u64 %b0, table; mad.wide.u32 %b0, %a, 4, %b0;
      ld.global.nc.u32 %a, [%b0]; st.local.u32 [frame], %a;
      mov.u64 %b1, frame; cvta.local.u64 %b1, %b1; ld.u32 %a, [%b1]; st.param.b32 [out], %a; ret;
    })";
  expectQuiet(R"(
    .param .b32 a; .param .b32 r; st.param.b32 [a], %t; setp.lt.u32 %p0, %t, 10;
    @%p0 call (r), twice, (a); @!%p0 call (r), lookup, (a);
    ld.param.b32 %r0, [r]; st.global.u32 [%yt], %r0;)");
  for (uint32_t t = 0; t < threads; ++t)
    EXPECT_EQ(y(t), (5 + (t % 4)) * (t < 10 ? 2 : 1));
}

static std::string stringVariable(llvm::StringRef name, llvm::StringRef text) {
  std::string declaration = ".global .b8 " + name.str() + "[] = {";
  for (char c : text)
    declaration += std::to_string(c) + ", ";
  return declaration + "0};\n";
}

TEST_F(Simulation, PrintfFormatsItsArguments) {
  declarations = ".extern .func (.param .b32 n) vprintf(.param .b64 f, .param .b64 a);" +
                 stringVariable("format", "%3d|%.2f|%llx|%s|100%%|%n\n") +
                 stringVariable("word", "%d");
  std::string printed;
  auto print = [&](llvm::StringRef text) { printed += text; };
  options.print = print;
  threads = 2;
  expectQuiet(R"(
    .local .align 8 .b8 values[32]; .param .b64 f; .param .b64 a; .param .b32 n;
    neg.s32 %r0, %t; st.local.u32 [values], %r0; st.local.f64 [values+8], 1.5;
    st.local.u64 [values+16], 0xABC00000000; cvta.global.u64 %d0, word; st.local.u64 [values+24], %d0;
    cvta.global.u64 %d0, format; st.param.b64 [f], %d0; cvta.local.u64 %d0, values; st.param.b64 [a], %d0;
    call.uni (n), vprintf, (f, a);)");
  EXPECT_EQ(printed, "  0|1.50|abc00000000|%d|100%|%n\n -1|1.50|abc00000000|%d|100%|%n\n");
}

TEST_F(Simulation, AFailedAssertionGivesItsMessage) {
  declarations = ".extern .func __assertfail(.param .b64 m, .param .b64 f, .param .b32 l, .param "
                 ".b64 g, .param .b64 s) .noreturn;" +
                 stringVariable("text", "too large");
  std::string call = R"(
    .param .b64 m; .param .b32 l; cvta.global.u64 %d0, text; st.param.b64 [m], %d0;
    @%p0 call __assertfail, (m, m, l, m, m);)";
  expectQuiet("setp.gt.u32 %p0, %t, 63;" + call);
  expectFault("setp.gt.u32 %p0, %t, 62;" + call, Kind::Assertion, "assertion failed: too large");
}

TEST_F(Simulation, AnAssumptionIsCheckedInActiveLanes) {
  std::string check = "setp.lt.u32 %p0, %t, 50;\n // despina.check %p0, \"t < \\\"50\\\"\";\n";
  expectFault(check, Kind::Assumption, ": t < \"50\"");
  expectQuiet("setp.ge.u32 %p1, %t, 50; @%p1 ret;" + check);
  expectQuiet("mov.pred %p0, 0; // despina.check %p0, \"only a comment\";");
}

TEST_F(Simulation, AFaultNamesItsSourceLineAndProgram) {
  declarations = ".file 3 \"/nowhere\" \"k.py\"\n";
  blocks = 12;
  std::string body = ".loc 3 17 5\n setp.eq.u32 %p0, %c, 11; .loc 3 0 0\n @%p0 trap;";
  expectError(body,
              "/nowhere/k.py:17:5: the kernel trapped\nin program (11, 0, 0) of `test`, thread 0");
  gridMode = GridMode::Flat;
  options.logicalGrid = {2, 3, 2};
  expectError(body, "in program (1, 2, 1)");
  gridMode = GridMode::Persistent;
  expectError(body, "in persistent block 11");
  expectError("// despina.program %c, 4, 5;\n" + body, "in program (11, 4, 5)");
}

TEST_F(Simulation, AKernelThatNeverEndsCanBeInterrupted) {
  auto always = [] { return true; };
  options.interrupted = always;
  expectFault("again: add.u32 %r0, %r0, 1; bra again;", Kind::Interrupted, "interrupted");
  expectFault("table: .branchtargets again; again: brx.idx 0, table;", Kind::Interrupted,
              "interrupted");
}

TEST_F(Simulation, CountsAreKeptBySourceLine) {
  declarations = ".file 1 \"k.py\"\n";
  std::vector<LineCounters> lines;
  options.counters = &lines;
  expectQuiet(R"(
    .loc 1 1 1
    ld.global.u32 %r0, [%xt]; fma.rn.f32 %f0, %r0, %r0, %r0;
    .loc 1 2 1
    mad.wide.u32 %d0, %t, 64, %y; st.global.u32 [%d0], %r0;
    .loc 1 3 1
    mad.lo.u32 %r1, %t, 16, %s; st.shared.v4.u32 [%r1], {%t, %t, %t, %t}; bar.sync 0;
    ld.shared.u32 %r0, [%s];
    .loc 1 4 1
    ld.shared.u32 %r0, [%r1];
    mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f0, %f1, %f2, %f3}, {%t, %t}, {%t}, {0, 0, 0, 0};)");
  ASSERT_EQ(lines.size(), 5U); // The first is the opening, which has no line.
  EXPECT_EQ(lines[1].file, "k.py");
  EXPECT_EQ(lines[1].globalLoadBytes, 256U);
  EXPECT_EQ(lines[1].globalRequests, 2U);
  EXPECT_EQ(lines[1].flops, 128U);
  EXPECT_EQ(lines[2].globalStoreBytes, 256U);
  EXPECT_EQ(lines[2].globalSectors, 64U);
  EXPECT_EQ(lines[2].globalIdealSectors, 8U);
  EXPECT_EQ(lines[3].sharedRequests, 4U);
  EXPECT_EQ(lines[3].sharedBankConflicts, 0U);
  EXPECT_EQ(lines[4].sharedBankConflicts, 6U);
  EXPECT_EQ(lines[4].tensorFlops, 2U * 2 * 16 * 8 * 8);
}

TEST_F(Simulation, WhatIsNotKnownIsRefusedByName) {
  expectError("tex.1d.v4.f32.s32 {%f0, %f1, %f2, %f3}, [%x, {%t}];",
              "does not know the instruction `tex.1d.v4.f32.s32`");
  expectError("add.sideways.s32 %r0, %r1, %r2;",
              "does not know the instruction `add.sideways.s32`");
  expectError("mov.u32 %r0, %envreg3;", "does not know the name `%envreg3`");
  expectError("add.s64 %d0, %d1, %r2;", "takes 64 bits where `%r2` has 32");
  expectError("add.s32 %r0, %r1;", "has too few operands");
  expectError("add.s32 %r0, %r1, %r2, %r3;", "has too many operands");
  expectError("bra nowhere;", "the label `nowhere` is not defined");
  expectError(std::string(100, '{'), "nested too deeply");
  expectError(".local .b8 huge[1000000][1000000];", "more than 1 MB");
  target = 80;
  expectError("elect.sync %r0|%p0, -1;", "needs sm_90, and the target is sm_80");
}
