#include "test/sim/Harness.h"

#include "runtime/sim/Simulator.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

#include <numeric>

namespace despina {

using llvm::StringRef;

static constexpr StringRef opening = R"(
.extern .shared .align 1024 .b8 shared[];
.visible .entry test(.param .u64 x, .param .u64 y, .param .align 64 .b8 map[128]) {
.reg .b32 %r<32>, %f<32>, %t, %w, %c, %s, %st, %bar;
.reg .b64 %d<16>, %x, %y, %xt, %yt, %map; .reg .pred %p<8>, %first, %w0;
ld.param.u64 %x, [x]; ld.param.u64 %y, [y]; mov.b64 %map, map; cvta.param.u64 %map, %map;
mov.u32 %t, %tid.x; shr.u32 %w, %t, 5; mov.u32 %c, %ctaid.x;
setp.eq.u32 %first, %t, 0; setp.eq.u32 %w0, %w, 0;
mov.u32 %s, shared; add.u32 %bar, %s, 16384; mad.lo.u32 %st, %t, 4, %s;
mad.wide.u32 %xt, %t, 4, %x; mad.wide.u32 %yt, %t, 4, %y;
)";

static std::string expandWaits(std::string body) {
  static const llvm::Regex wait("WAIT\\(([^,]*), ([^)]*)\\)");
  while (wait.match(body))
    body =
        wait.sub("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [\\1], \\2;"
                 " @!done bra again; }",
                 body);
  return body;
}

std::string Simulation::run(StringRef body) {
  memory.assign(2 * words, 0);
  std::iota(memory.begin(), memory.begin() + words, 0);
  faultKind.reset();

  KernelInfo info;
  info.entry = info.sourceName = "test";
  info.threads = threads;
  info.sharedBytes = 16384 + 64;
  info.clusterSize = clusterSize;
  info.gridMode = gridMode;
  info.arguments = {{"x", 8, true, 4, true}, {"y", 8, true, 4, true}};
  info.derived = {{DerivedParam::Kind::TensorMap}};
  std::string ptx = ".version 8.5\n.target sm_" + std::to_string(target) + "\n.address_size 64\n" +
                    declarations + opening.str() + expandWaits(body.str()) + "\n}\n";
  std::unique_ptr<Device> device = createSimulator(target);
  auto kernel = device->load(ptx, info);
  if (!kernel)
    return llvm::toString(kernel.takeError());

  auto first = reinterpret_cast<uint64_t>(memory.data());
  uint64_t second = first + (4 * words);
  TensorMap map = {};
  llvm::cantFail(device->encodeTensorMap({first, 2, 4, 128, {32, 128}, {128}, {32, 32}}, map));
  std::array<ArrayExtent, 2> arrays = {
      {{"x", first, second, 0, 4}, {"y", second, second + (4 * words), 1, 4}}};
  SimulatorOptions withArrays = options;
  withArrays.arrays = arrays;
  std::array<void *, 3> parameters = {&first, &second, &map};
  llvm::Error error = (*kernel)->launch({{blocks, 1, 1}, parameters.data(), nullptr, &withArrays});
  return llvm::toString(
      llvm::handleErrors(std::move(error), [&](std::unique_ptr<KernelFault> fault) {
        faultKind = fault->kind;
        return llvm::Error(std::move(fault));
      }));
}

void Simulation::expectError(StringRef body, StringRef part) {
  std::string message = run(body);
  EXPECT_TRUE(StringRef(message).contains(part))
      << "expected \"" << part.str() << "\", and got \"" << message << "\"";
}

void Simulation::expectFault(StringRef body, KernelFault::Kind kind, StringRef part) {
  expectError(body, part);
  EXPECT_EQ(faultKind, kind);
}

void Simulation::expectMarkedLinesNeeded(StringRef body) {
  ASSERT_TRUE(body.contains("//! "));
  for (StringRef line : llvm::split(body, '\n')) {
    if (!line.contains("//! "))
      continue;
    SCOPED_TRACE("without: " + line.str());
    size_t at = line.data() - body.data();
    expectError((body.take_front(at) + body.drop_front(at + line.size())).str(),
                line.split("//! ").second);
    EXPECT_TRUE(faultKind.has_value());
  }
  expectQuiet(body);
}

} // namespace despina
