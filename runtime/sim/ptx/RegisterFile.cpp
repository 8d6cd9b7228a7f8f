#include "runtime/sim/ptx/RegisterFile.h"

#include "runtime/sim/Grid.h"

#include "llvm/Support/MathExtras.h"

namespace despina::sim {

Register RegisterFile::allocate(unsigned bits) {
  if (bits == 1 && nextPredicate % warpSize != 0)
    return {nextPredicate++, 1};
  Register place{program.registerWords, uint8_t(bits)};
  program.registerWords += bits == 64 ? 2 * warpSize : warpSize;
  if (bits == 1)
    nextPredicate = place.slot + 1;
  return place;
}

Register RegisterFile::constant(uint64_t value, unsigned bits) {
  value = bits == 1 ? value != 0 : value & llvm::maskTrailingOnes<uint64_t>(bits);
  auto [entry, isNew] = constants.try_emplace({value, bits});
  if (isNew) {
    entry->second = allocate(bits);
    program.constants.push_back({entry->second, value});
  }
  return entry->second;
}

namespace {
struct Special {
  llvm::StringRef name;
  bool hasAxes;
  uint64_t (*read)(const Warp &, unsigned lane, unsigned axis);
};
} // namespace

// Blocks and clusters extend along x alone.
#define SPECIAL(NAME, HAS_AXES, VALUE)                                                             \
  Special {                                                                                        \
    NAME, HAS_AXES,                                                                                \
        []([[maybe_unused]] const Warp &warp, [[maybe_unused]] unsigned lane,                      \
           [[maybe_unused]] unsigned axis) -> uint64_t { return VALUE; }                           \
  }
static constexpr std::array specialRegisters = {
    SPECIAL("%tid", true, axis ? 0 : (warp.index *warpSize) + lane),
    SPECIAL("%ntid", true, axis ? 1 : warp.grid.kernel.threads),
    SPECIAL("%ctaid", true, warp.block.id[axis]),
    SPECIAL("%nctaid", true, warp.grid.blocks[axis]),
    SPECIAL("%clusterid", true, warp.block.id[axis] / (axis ? 1 : warp.grid.kernel.clusterSize)),
    SPECIAL("%nclusterid", true,
            warp.grid.blocks[axis] / (axis ? 1 : warp.grid.kernel.clusterSize)),
    SPECIAL("%cluster_ctaid", true, axis ? 0 : warp.block.rank),
    SPECIAL("%cluster_nctaid", true, axis ? 1 : warp.grid.kernel.clusterSize),
    SPECIAL("%cluster_ctarank", false, warp.block.rank),
    SPECIAL("%cluster_nctarank", false, warp.grid.kernel.clusterSize),
    SPECIAL("%laneid", false, lane),
    SPECIAL("%warpid", false, warp.index),
    SPECIAL("%nwarpid", false, 64),
    SPECIAL("%smid", false, warp.block.id[0] % simulatedMultiprocessors),
    SPECIAL("%nsmid", false, simulatedMultiprocessors),
    SPECIAL("%lanemask_eq", false, laneBit(lane)),
    SPECIAL("%lanemask_lt", false, laneBit(lane) - 1),
    SPECIAL("%lanemask_le", false, (laneBit(lane) << 1) - 1),
    SPECIAL("%lanemask_ge", false, allLanes << lane),
    SPECIAL("%lanemask_gt", false, allLanes << lane << 1),
    SPECIAL("%dynamic_smem_size", false, warp.grid.kernel.sharedBytes),
    SPECIAL("WARP_SZ", false, warpSize),
};
#undef SPECIAL

std::optional<Register> RegisterFile::special(llvm::StringRef name) {
  if (auto known = specials.find(name); known != specials.end())
    return known->second;
  auto [stem, suffix] = name.split('.');
  size_t axis = llvm::StringRef("xyz").find(suffix);
  for (const Special &special : specialRegisters) {
    if (special.name != stem || suffix.size() != size_t(special.hasAxes) || axis > 2)
      continue;
    Register place = allocate(32);
    program.specials.push_back({place, special.read, unsigned(axis)});
    return specials[name] = place;
  }
  return std::nullopt;
}

} // namespace despina::sim
