#include "runtime/sim/Counters.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

namespace despina::sim {

void countGlobalRequest(llvm::MutableArrayRef<LaneAccess> accesses, LineCounters &counters) {
  constexpr uint64_t sectorBytes = 32;
  llvm::sort(accesses,
             [](const LaneAccess &a, const LaneAccess &b) { return a.address < b.address; });
  // An access is aligned to its size, so it lies in one sector.
  uint64_t distinctBytes = 0;
  const LaneAccess *previous = nullptr;
  for (const LaneAccess &access : accesses) {
    if (!previous || previous->address != access.address)
      distinctBytes += access.bytes;
    if (!previous || previous->address / sectorBytes != access.address / sectorBytes)
      ++counters.globalSectors;
    previous = &access;
  }
  ++counters.globalRequests;
  counters.globalIdealSectors += llvm::divideCeil(distinctBytes, sectorBytes);
}

void countSharedRequest(llvm::ArrayRef<LaneAccess> accesses, LineCounters &counters) {
  constexpr unsigned banks = 32, bankBytes = 4;
  // Wide accesses are served a half or a quarter of the warp at a time, and only lanes that are
  // served together can conflict.
  unsigned width = std::max(accesses[0].bytes, bankBytes);
  unsigned lanesAtOnce = banks * bankBytes / width;
  while (!accesses.empty()) {
    llvm::ArrayRef<LaneAccess> together = accesses.take_while([&](const LaneAccess &access) {
      return access.lane / lanesAtOnce == accesses[0].lane / lanesAtOnce;
    });
    accesses = accesses.drop_front(together.size());
    llvm::SmallVector<uint64_t, warpSize> words;
    for (const LaneAccess &access : together)
      words.push_back(access.address / width);
    llvm::sort(words);
    words.erase(llvm::unique(words), words.end());
    std::array<unsigned, banks> passes = {};
    for (uint64_t word : words)
      ++passes[word % lanesAtOnce];
    counters.sharedBankConflicts += *llvm::max_element(passes) - 1;
  }
  ++counters.sharedRequests;
}

std::vector<LineCounters> countByLine(const Program &program, llvm::ArrayRef<LineCounters> counts) {
  std::map<std::pair<std::string, unsigned>, LineCounters> lines;
  for (auto [info, count] : llvm::zip_equal(program.info, counts)) {
    if (count.instructions == 0)
      continue;
    auto file = program.files.find(info.location.file);
    std::string path = file == program.files.end() ? "" : file->second;
    LineCounters &sum = lines[{path, info.location.line}];
    sum.file = path;
    sum.line = info.location.line;
    for (auto field : {&LineCounters::instructions, &LineCounters::flops,
                       &LineCounters::tensorFlops, &LineCounters::globalLoadBytes,
                       &LineCounters::globalStoreBytes, &LineCounters::globalRequests,
                       &LineCounters::globalSectors, &LineCounters::globalIdealSectors,
                       &LineCounters::sharedRequests, &LineCounters::sharedBankConflicts})
      sum.*field += count.*field;
  }
  auto sums = llvm::make_second_range(lines);
  return {sums.begin(), sums.end()};
}

} // namespace despina::sim
