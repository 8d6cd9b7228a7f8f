#include "runtime/sim/Unwritten.h"

#include "runtime/sim/Messages.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cstring>

namespace despina::sim {

constexpr uint64_t wordBytes = sizeof(unwrittenWord);

static uint8_t *at(uint64_t address) { return reinterpret_cast<uint8_t *>(address); }

/// Each half of the word is a 16-bit NaN that no arithmetic gives, but a likely 16-bit integer.
static uint64_t unitOf(const Region &region) {
  return region.exponentBits && region.elementBytes == 2 ? 2 : wordBytes;
}

/// The first unwritten unit that overlaps [begin, end). A unit never straddles two pages.
static std::optional<uint64_t> findUnwritten(const Region &region, uint64_t begin, uint64_t end) {
  const auto *pattern = reinterpret_cast<const uint8_t *>(&unwrittenWord);
  uint64_t size = unitOf(region);
  for (uint64_t unit = llvm::alignDown(begin, size); begin < end && unit < end; unit += size)
    if (size == 2 ? std::memcmp(at(unit), pattern + unit % wordBytes, 2) == 0
                  : std::memcmp(at(unit), pattern, wordBytes) == 0)
      return unit;
  return std::nullopt;
}

static std::vector<uint8_t> copyOf(const Region &region) {
  return {at(region.begin), at(region.end)};
}

UnwrittenMemory::UnwrittenMemory(const Grid &grid) : grid(grid) {
  if (llvm::none_of(grid.regions, [](const Region &r) { return findUnwritten(r, r.begin, r.end); }))
    return;
  for (const Region &region : grid.regions)
    arrays.push_back({region, region.mayChange ? copyOf(region) : Bytes(), {}});
}

void UnwrittenMemory::noteLoad(const Warp &warp, unsigned lane, const Place &place,
                               uint64_t bytes) {
  std::optional<uint64_t> word = findUnwritten(*place.region, place.address, place.address + bytes);
  if (!word || arrays.empty())
    return;
  arrays[place.region - grid.regions.data()].wasLoaded = true;
  SourceLocation location = warp.info().location;
  auto [load, isNew] = loads.try_emplace({location.file, location.line});
  if (!isNew)
    return;
  std::string element = describeElement(*place.region, std::max(*word, place.address));
  load->second = {describeFault(warp, lane, "read of " + element + ", which is unwritten", ""),
                  llvm::formatv("\nnote: {0} reads {1}, which is unwritten",
                                describeInstruction(grid.program, warp.current), element)};
}

std::string UnwrittenMemory::describeLoads(size_t first) const {
  std::string notes;
  for (const auto &[line, load] : llvm::drop_begin(loads, first))
    notes += load.asNote;
  return notes;
}

/// The real run saw NaN, or a negative integer. A maximum ignores NaN and a mask sees only zero, so
/// one run gets large values, and the other large negative floats and integer zeros. Their low bits
/// follow the address, which tells a copy of one word from another that was left alone.
static uint32_t substitute(const Region &region, uint64_t address, bool isLow) {
  if (isLow && !region.exponentBits)
    return 0;
  uint32_t noise = (address * 0x9E3779B97F4A7C15) >> 32 & 0x03FF03FF;
  return (isLow ? 0xF400F400 : 0x74007400) | noise;
}

/// Says what came out differently, if anything did.
std::optional<std::string>
UnwrittenMemory::runWithOtherValues(bool areLow, llvm::function_ref<bool()> runAgain) {
  for (const Array &array : arrays)
    llvm::copy(array.before, at(array.region.begin));
  for (const Array &array : arrays) {
    const Region &region = array.region;
    for (std::optional<uint64_t> word = findUnwritten(region, region.begin, region.end);
         word && array.wasLoaded;
         word = findUnwritten(region, *word + unitOf(region), region.end)) {
      uint32_t value = substitute(region, *word, areLow);
      for (uint64_t byte = std::max(*word, region.begin);
           byte < std::min(*word + unitOf(region), region.end); ++byte)
        *at(byte) = value >> 8 * (byte - *word);
    }
  }
  auto starts = llvm::map_to_vector(arrays, [](const Array &array) {
    return array.region.mayChange ? copyOf(array.region) : Bytes();
  });
  if (!runAgain())
    return "an address, a branch or an assertion";

  for (auto [array, start] : llvm::zip_equal(arrays, starts)) {
    const uint8_t *now = at(array.region.begin);
    for (size_t i = 0; i < start.size(); ++i)
      if (now[i] != array.after[i] && (now[i] != start[i] || array.after[i] != array.before[i]))
        return describeElement(array.region, array.region.begin + i);
  }
  return std::nullopt;
}

std::optional<KernelFault> UnwrittenMemory::findDependence(llvm::function_ref<bool()> runAgain) {
  if (loads.empty())
    return std::nullopt;
  for (Array &array : arrays) {
    if (array.region.mayChange || array.wasLoaded)
      array.after = copyOf(array.region);
    if (!array.region.mayChange)
      array.before = array.after;
  }
  std::optional<std::string> dependent = runWithOtherValues(false, runAgain);
  if (!dependent)
    dependent = runWithOtherValues(true, runAgain);
  for (const Array &array : arrays)
    llvm::copy(array.after, at(array.region.begin));
  if (!dependent)
    return std::nullopt;
  return KernelFault(KernelFault::Kind::Unwritten,
                     loads.front().second.asFault + describeLoads(1) + "\nnote: " + *dependent +
                         " depends on such memory, which `torch.empty` and its like leave "
                         "uninitialized; mask the load, or allocate with `torch.zeros`");
}

} // namespace despina::sim
