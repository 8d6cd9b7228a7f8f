#include "runtime/sim/Messages.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/LineIterator.h"
#include "llvm/Support/MemoryBuffer.h"

namespace despina::sim {

using llvm::formatv;
using llvm::StringRef;
using llvm::Twine;

static StringRef fileOf(const Program &program, SourceLocation location) {
  auto file = program.files.find(location.file);
  return file == program.files.end() || location.line == 0 ? StringRef() : file->second;
}

static std::string describeLocation(const Program &program, const InstructionInfo &info) {
  StringRef file = fileOf(program, info.location);
  if (file.empty())
    return formatv("<ptx>:{0}", info.ptxLine);
  return formatv("{0}:{1}:{2}", file, info.location.line, info.location.column);
}

static std::string describePtx(const InstructionInfo &info) {
  return formatv("(`{0}`, line {1} of the PTX)", info.opcode, info.ptxLine);
}

/// The source line on a line of its own, if it can be found.
static std::string quoteSource(const Grid &grid, const InstructionInfo &info) {
  StringRef file = fileOf(grid.program, info.location);
  if (grid.options.sourceLine)
    if (std::string line = grid.options.sourceLine(file, info.location.line); !line.empty())
      return "\n    " + line;
  if (!llvm::sys::fs::is_regular_file(file))
    return "";
  if (auto buffer = llvm::MemoryBuffer::getFile(file))
    for (llvm::line_iterator line(**buffer); !line.is_at_end(); ++line)
      if (line.line_number() == info.location.line)
        return "\n    " + line->trim().str();
  return "";
}

std::string describeInstruction(const Program &program, uint32_t instruction) {
  const InstructionInfo &info = program.info[instruction];
  return describeLocation(program, info) + " " + describePtx(info);
}

static std::string describeProgram(std::array<uint64_t, 3> id) {
  return formatv("program ({0}, {1}, {2})", id[0], id[1], id[2]);
}

static std::string describeBlock(const Grid &grid, std::array<unsigned, 3> id) {
  if (grid.kernel.gridMode == GridMode::Direct)
    return describeProgram({id[0], id[1], id[2]});
  if (grid.kernel.gridMode == GridMode::Persistent)
    return formatv("persistent block {0}", id[0]);
  uint64_t x = std::max<uint64_t>(grid.options.logicalGrid[0], 1);
  uint64_t y = std::max<uint64_t>(grid.options.logicalGrid[1], 1);
  unsigned count = grid.kernel.programsPerBlock;
  uint64_t number = uint64_t{id[0]} * count;
  std::string first = describeProgram({number % x, number / x % y, number / x / y});
  return count == 1 ? first : formatv("{0} or one of the next {1}", first, count - 1).str();
}

std::string describeFault(const Warp &warp, unsigned lane, const Twine &what, const Twine &note) {
  const Grid &grid = warp.grid;
  std::string text = formatv(
      "{0}: {1}{2}\nin {3} of `{4}`, thread {5} {6}", describeLocation(grid.program, warp.info()),
      what.str(), quoteSource(grid, warp.info()),
      warp.announcedProgram ? describeProgram(*warp.announcedProgram)
                            : describeBlock(grid, warp.block.id),
      grid.kernel.sourceName, (warp.index * warpSize) + lane, describePtx(warp.info()));
  std::string notes = note.str();
  for (StringRef line : llvm::split(notes, '\n'))
    if (!line.empty())
      text.append(line.starts_with(" ") ? "\n" : "\nnote: ").append(line);
  return text;
}

static int64_t elementAt(const Region &region, uint64_t address) {
  return llvm::divideFloorSigned(int64_t(address - region.pointer), int64_t(region.elementBytes));
}

std::string describeElement(const Region &region, uint64_t address) {
  return formatv("element {0} of `{1}`", elementAt(region, address), region.name);
}

static StringRef describeKind(AccessKind kind) {
  static constexpr std::array names = {"read", "write", "atomic read", "atomic write"};
  return names[unsigned(kind)];
}

void reportOutOfBounds(Warp &warp, unsigned lane, AccessKind kind, uint64_t address, uint64_t bytes,
                       const Region *meant) {
  if (!meant)
    return warp.fault(KernelFault::Kind::OutOfBounds, lane,
                      formatv("out-of-bounds {0} of {1} bytes at address {2:x}, which is in none "
                              "of the launch's arrays",
                              describeKind(kind), bytes, address),
                      "an array that the kernel reaches through a table of pointers must be "
                      "registered with the simulator");
  // A vector may start inside the array.
  uint64_t firstOutside = address >= meant->begin ? std::max(address, meant->end) : address;
  int64_t first = elementAt(*meant, meant->begin), end = elementAt(*meant, meant->end);
  std::string extent = first == 0 ? formatv("it has {0} element{1}", end, end == 1 ? "" : "s").str()
                                  : formatv("it spans elements {0} to {1}", first, end - 1).str();
  warp.fault(KernelFault::Kind::OutOfBounds, lane,
             formatv("out-of-bounds {0} of `{1}`: element {2}, but {3}", describeKind(kind),
                     meant->name, elementAt(*meant, firstOutside), extent));
}

/// What would have ordered `earlier` before a later access.
static StringRef remedy(const Grid &grid, const Conflict &conflict, const Accessor &accessor) {
  const Access &earlier = conflict.earlier;
  unsigned actor = (earlier.row * warpSize) + firstLane(earlier.lanes);
  if (conflict.isOver)
    return accessor.readOnly ? "the two are ordered, but this load is through the read-only cache"
                             : "the two are ordered, but no `fence.proxy.async` comes between them";
  if (earlier.cluster != accessor.access.cluster)
    return "programs run in no order: give each its own elements, or use atomics or a lock whose "
           "scope is the GPU and which acquires and releases";

  if (actor >= grid.actors.mbarrier(0))
    return "that copy is not known to be done: wait on its mbarrier first";
  if (actor >= grid.actors.products(0))
    return "that product is not known to be done: it needs a `wgmma.wait_group` first";
  if (earlier.row >= grid.actors.row(Role::BulkRead, 0))
    return "that copy is not known to be done: it needs a `cp.async.bulk.wait_group`, and then a "
           "barrier for other threads";
  if (earlier.row >= grid.actors.row(Role::Copy, 0))
    return "that copy is not known to be done: it needs a `cp.async.wait_group`, and then a "
           "barrier for other threads";
  return "no barrier comes between the two";
}

void reportRace(Warp &warp, unsigned lane, const Accessor &accessor, const Conflict &conflict,
                const Twine &place) {
  const Access &access = accessor.access;
  const Grid &grid = warp.grid;
  const Access &earlier = conflict.earlier;
  unsigned earlierWarp = earlier.warp % grid.warpsPerBlock;
  std::string who =
      earlier.row < grid.actors.row(Role::Count, 0)
          ? formatv("thread {0}", (earlierWarp * warpSize) + firstLane(earlier.lanes)).str()
          : formatv("warp {0}", earlierWarp).str();
  bool sameCluster = earlier.cluster == access.cluster;
  bool sameStore = sameCluster && earlier.instruction == access.instruction &&
                   earlier.kind == AccessKind::Write && earlier.row < grid.actors.warps;
  bool bothWrite = earlier.kind == AccessKind::Write && access.kind == AccessKind::Write;
  warp.fault(
      KernelFault::Kind::Race, lane,
      formatv("race on {0}: this {1} {2} {3} {4}{5}", place.str(), describeKind(access.kind),
              conflict.isOver ? "may not see" : "is not ordered with",
              isAtomic(earlier.kind) ? "an" : "a", describeKind(earlier.kind),
              bothWrite ? " of another value" : ""),
      formatv("that {0} is by {1}, {2}, at {3}{4}\n{5}", describeKind(earlier.kind),
              describeBlock(grid, grid.blockId(earlier.cluster, earlier.warp / grid.warpsPerBlock)),
              who, describeInstruction(grid.program, earlier.instruction),
              quoteSource(grid, grid.program.info[earlier.instruction]),
              sameStore ? "one store gives this place two values, and either may stay"
                        : remedy(grid, conflict, accessor)));
}

std::string describeWaits(const Cluster &cluster) {
  std::string text;
  for (const Block &block : cluster.blocks) {
    std::string prefix = cluster.blocks.size() > 1 ? formatv("block {0}: ", block.rank).str() : "";
    std::map<uint32_t, std::vector<unsigned>> warpsAt;
    for (const Warp &warp : block.warps)
      if (warp.state != Warp::State::Exited)
        warpsAt[warp.current].push_back(warp.index);
    for (const auto &[instruction, warps] : warpsAt)
      text += formatv("{0}warp{1} {2} at {3}\n", prefix, warps.size() == 1 ? "" : "s",
                      llvm::make_range(warps.begin(), warps.end()),
                      describeInstruction(cluster.grid.program, instruction));
    for (const auto &[address, mbarrier] : block.mbarriers)
      text += formatv("{0}the mbarrier at byte {1} is in phase {2}, and awaits {3} of {4} arrivals "
                      "and {5} bytes\n",
                      prefix, address - sharedBase, mbarrier.phase, mbarrier.pending,
                      mbarrier.expected, mbarrier.pendingBytes);
  }
  return text;
}

} // namespace despina::sim
