// Loads any text as PTX and, if it loads, runs it briefly: neither may crash, or touch memory
// outside the launch's array. The entry is that of the probes in test/sim, which seed the corpus.

#include "runtime/sim/Simulator.h"

using namespace despina;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  KernelInfo info;
  info.entry = info.sourceName = "probe";
  // The length picks the launch, so that the whole input stays text.
  info.threads = size % 2 ? 128 : 40;
  info.clusterSize = size % 8 == 0 ? 2 : 1;
  info.sharedBytes = 16384 + 64;
  info.arguments = {{"memory", 8, true, 4, true}};
  info.derived = {{DerivedParam::Kind::TensorMap}};
  std::unique_ptr<Device> device = createSimulator(90);
  auto kernel = device->load({reinterpret_cast<const char *>(data), size}, info);
  if (!kernel) {
    llvm::consumeError(kernel.takeError());
    return 0;
  }

  std::vector<uint32_t> memory(32768);
  for (size_t i = 0; i < memory.size(); i += 3)
    memory[i] = i * 0x9E3779B9 >> (i % 32);
  auto address = reinterpret_cast<uint64_t>(memory.data());
  TensorMap map = {};
  llvm::cantFail(device->encodeTensorMap({address, 2, 2, 128, {75, 40}, {176}, {64, 19}}, map));
  ArrayExtent array{"memory", address, address + (memory.size() * 4), 0, 4};
  auto stop = [] { return true; };
  auto discard = [](llvm::StringRef) {};
  std::vector<LineCounters> counters;
  SimulatorOptions options{array, {1, 1, 1}, size % 16 != 1, stop, discard, &counters};
  std::array<void *, 2> parameters = {&address, &map};
  llvm::consumeError((*kernel)->launch({{2, 1, 1}, parameters.data(), nullptr, &options}));
  return 0;
}
