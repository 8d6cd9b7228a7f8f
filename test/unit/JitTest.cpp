// The launcher's arithmetic, the disk cache, the crash guard and the public C++ interface.

#include "jit/CrashGuard.h"
#include "jit/Despina.h"
#include "jit/DiskCache.h"
#include "jit/Kernel.h"

#include "llvm/Support/FileSystem.h"

#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <fstream>

namespace despina {
namespace {

CallArgument array(uint64_t begin, uint64_t end) {
  return {.bits = begin, .begin = begin, .end = end, .type = ScalarType::I8, .isPointer = true};
}

TEST(Specialize, OverlapsJoinOnlyThroughWrittenArrays) {
  std::vector arguments = {array(0, 20),  array(10, 30), CallArgument(),
                           array(25, 40), array(39, 50), array(30, 30)};
  std::vector<ArgumentInfo> known(arguments.size());
  EXPECT_TRUE(findAliasGroups(arguments, known).empty());
  known[3].isWritten = true;
  EXPECT_EQ(findAliasGroups(arguments, known), AliasGroups({0, 2, 0, 2, 2, 0}));
  EXPECT_EQ(findAliasGroups(arguments, {}), AliasGroups({1, 1, 0, 1, 1, 0}));
}

TEST(Specialize, OffsetsWidenJustPastTwoToThe31) {
  EXPECT_FALSE(needsWideOffsets({array(16, 16 + (uint64_t{1} << 30))}));
  EXPECT_TRUE(needsWideOffsets({array(16, 17 + (uint64_t{1} << 30))}));
}

TEST(Crowding, CountsTheWarpsOfEachMultiprocessor) {
  EXPECT_EQ(crowdingOf(132, 32, 132), Crowding::Alone);
  EXPECT_EQ(crowdingOf(133, 32, 132), Crowding::Ordinary);
  EXPECT_EQ(crowdingOf(6 * 132, 4, 132), Crowding::Sparse);
  EXPECT_EQ(crowdingOf(6 * 132 + 1, 4, 132), Crowding::Ordinary);
  EXPECT_EQ(crowdingOf(64 * 132, 4, 132), Crowding::Crowded);
}

TEST(Crowding, LaunchesDifferOnlyAcrossALimitThatWasAsked) {
  unsigned aboutSparse = 1 << int(Crowding::Sparse);
  EXPECT_TRUE(answerAlike(Crowding::Alone, Crowding::Crowded, 0));
  EXPECT_TRUE(answerAlike(Crowding::Alone, Crowding::Sparse, aboutSparse));
  EXPECT_TRUE(answerAlike(Crowding::Crowded, Crowding::Ordinary, aboutSparse));
  EXPECT_FALSE(answerAlike(Crowding::Ordinary, Crowding::Sparse, aboutSparse));
  EXPECT_FALSE(answerAlike(Crowding::Alone, Crowding::Crowded, aboutSparse));
}

TEST(HostExpr, FollowsTheKernelsArithmetic) {
  using enum HostExpr::Op;
  Call call{.arguments = {{.bits = 0xfffffff9, .type = ScalarType::U32}}, .grid = {1, 5, 1}};
  auto value = [&](std::vector<HostExpr::Step> steps) {
    return evaluate({std::move(steps)}, call);
  };
  EXPECT_EQ(value({{Argument, 0}, {Constant, 2}, {Div}}), -3);
  EXPECT_EQ(value({{Argument, 0}, {GridSize, 1}, {Rem}}), -2);
  EXPECT_EQ(value({{Constant, 9}, {Constant, 0}, {Div}}), 0);
  EXPECT_EQ(value({{Constant, INT64_MIN}, {Constant, -1}, {Div}}), INT64_MIN);
  EXPECT_EQ(value({{Constant, INT32_MAX}, {Constant, 1}, {Add}, {Wrap, 32}}), INT32_MIN);
}

TEST(HostExpr, ReciprocalsDivideExactly) {
  constexpr int64_t top = int64_t{1} << 31;
  for (int64_t d : std::initializer_list<int64_t>{1, 2, 3, 7, 641, 65537, top - 1, top}) {
    uint64_t reciprocal = reciprocalOf(-d);
    for (int64_t n : {int64_t{0}, d - 1, d, top / d * d - 1, top - 1, top})
      EXPECT_EQ(((n * (reciprocal & UINT32_MAX) >> 32) + n) >> (reciprocal >> 32),
                static_cast<uint64_t>(n / d))
          << n << " / " << d;
  }
}

TEST(Artifact, SurvivesTheCacheAndRefusesAnyPrefix) {
  HostExpr expr{{{HostExpr::Op::Argument, 3}}};
  Artifact artifact{"ptx", {.entry = "k", .threads = 96, .gridMode = GridMode::Persistent}};
  artifact.info.arguments = {{"x", 8, true, 2, true}};
  artifact.info.derived = {{DerivedParam::Kind::TensorMap, {}, {2, 128, expr, {expr}, {}, {64}}}};
  std::string bytes = serialize(artifact);
  std::optional<Artifact> read = deserialize(bytes);
  ASSERT_TRUE(read);
  EXPECT_EQ(read->info.derived[0].map.extents[0], expr);
  EXPECT_EQ(serialize(*read), bytes);
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(deserialize(bytes.substr(0, size)));
}

TEST(DiskCache, StaysNearItsLimitAndKeepsWhatIsUsed) {
  llvm::SmallString<128> folder;
  ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("despina-test", folder));
  std::string stranger = (folder + "/notes.txt").str();
  std::ofstream(stranger) << "not the cache's";
  DiskCache cache(folder.str().str(), 100'000);
  std::string contents(10'000, 'x');
  cache.write("favourite", contents);
  for (int i = 0; i < 30; ++i) {
    // File times tick in milliseconds, so each entry is aged by hand.
    for (const auto &file : std::filesystem::directory_iterator(cache.directory))
      last_write_time(file, file.last_write_time() - std::chrono::seconds(1));
    EXPECT_EQ(cache.read("favourite"), contents);
    cache.write(std::to_string(i), contents);
  }
  EXPECT_FALSE(cache.read("20"));
  EXPECT_TRUE(cache.read("29"));
  EXPECT_TRUE(std::filesystem::exists(stranger));
  EXPECT_EQ(std::filesystem::remove_all(cache.directory), 9u + 2);
}

unsigned recurse(unsigned depth) {
  volatile unsigned frame[256] = {depth};
  return depth == UINT32_MAX ? 0 : recurse(depth + 1) + frame[0];
}

TEST(CrashGuard, TurnsEveryKindOfDeathIntoAMessage) {
  EXPECT_EQ(runGuarded([] {}), std::nullopt);
  EXPECT_EQ(runGuarded([] { llvm::report_fatal_error("Cannot select"); }), "Cannot select");
  EXPECT_EQ(runGuarded([] { std::abort(); }), strsignal(SIGABRT));
  EXPECT_EQ(runGuarded([] { recurse(0); }), strsignal(SIGSEGV));
}

TEST(CrashGuard, ACrashInTheCompilerIsAnInternalError) {
  struct Crashing : Source {
    llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>>
    translate(mlir::MLIRContext &, llvm::ArrayRef<KernelArgument>, const KernelOptions &) override {
      std::abort();
    }
    std::string line(llvm::StringRef, unsigned) override { return ""; }
  } source;
  llvm::Error error = Compilation(source, true).translate({}, {});
  EXPECT_TRUE(error.isA<InternalError>());
  EXPECT_EQ(toString(std::move(error)), "internal compiler error: Aborted");
}

class PublicInterface : public testing::Test {
protected:
  PublicInterface() { setenv("DESPINA_CACHE_MB", "0", /*overwrite=*/1); }

  Failure::Kind failureOf(const std::string &kernel, const std::vector<Arg> &arguments) {
    try {
      module.launch(kernel, {}, arguments);
    } catch (const Failure &failure) {
      return failure.kind;
    }
    ADD_FAILURE() << "nothing was thrown";
    return Failure::Kind::Internal;
  }

  Module module{R"(
import despina
import despina.language as tl

@despina.jit
def ramp(out, start, step, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, start + i * step)
)"};
  std::array<float, 5> out = {};
};

TEST_F(PublicInterface, LaunchesFromText) {
  Compiled compiled =
      module.launch("ramp", {}, {Arg::host(out.data(), 5), -3, 0.5f, Arg::constant(5)});
  EXPECT_EQ(out, (std::array{-3.f, -2.5f, -2.f, -1.5f, -1.f}));
  EXPECT_TRUE(compiled.isSimulated());
  EXPECT_NE(compiled.ptx().find(".entry"), std::string::npos);
}

TEST_F(PublicInterface, ThrowsEachKindOfFailure) {
  using enum Failure::Kind;
  Arg array = Arg::host(out.data(), 5), frozen = Arg::host(std::as_const(out).data(), 5);
  EXPECT_EQ(failureOf("slope", {}), Usage);
  EXPECT_EQ(failureOf("ramp", {frozen, 0, 0, Arg::constant(5)}), Usage);
  EXPECT_EQ(failureOf("ramp", {array, 0, 0, Arg::constant("i32")}), Usage);
  EXPECT_EQ(failureOf("ramp", {array, 0, 0, Arg::constant("'five'")}), Compilation);
  EXPECT_EQ(failureOf("ramp", {array, 0, 0, Arg::constant(6)}), Fault);
}

} // namespace
} // namespace despina
