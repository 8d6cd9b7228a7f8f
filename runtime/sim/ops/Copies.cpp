// Asynchronous copies: `cp.async`, and the bulk copies of the copy engine (TMA).
//
// The data moves when a copy is issued. Its accesses are stamped with the copy's own actor, which
// no thread knows of until it has waited, so touching the bytes any sooner is a race.

#include "runtime/sim/TensorMaps.h"
#include "runtime/sim/ops/CacheHints.h"
#include "runtime/sim/ops/Lanewise.h"
#include "runtime/sim/ops/Mbarriers.h"
#include "runtime/sim/ops/Rules.h"

#include "llvm/Support/FormatVariadic.h"

namespace despina::sim {

using Fault = KernelFault::Kind;

static constexpr unsigned chunkBytes = 16;

//===-- Groups --------------------------------------------------------------------------------===//

static CopyQueues &queuesOf(Warp &warp, unsigned lane) {
  warp.copyQueues.resize(warpSize);
  return warp.copyQueues[lane];
}

static CommitQueue &queueOf(Warp &warp, unsigned lane, Role role) {
  CopyQueues &queues = queuesOf(warp, lane);
  return role == Role::Copy ? queues.copies
                            : (role == Role::BulkRead ? queues.bulkReads : queues.bulkWrites);
}

static void commit(Warp &warp, LaneMask lanes, llvm::ArrayRef<Role> roles) {
  if (!warp.grid.checksRaces)
    return;
  Time now = warp.cluster.tick();
  for (Role role : roles)
    for (unsigned lane : Lanes(lanes))
      queueOf(warp, lane, role).commit(now);
}

static void wait(Warp &warp, LaneMask lanes, llvm::ArrayRef<Role> roles, uint64_t pending) {
  if (!warp.grid.checksRaces)
    return;
  warp.clocks.update(lanes, [&](Clock &clock) {
    for (Role role : roles)
      for (unsigned lane : Lanes(lanes))
        clock.advanceRow(warp.grid.actors.row(role, warp.clusterIndex), laneBit(lane),
                         queueOf(warp, lane, role).wait(pending));
  });
}

/// False if the instruction is not about groups.
static bool decodeGroupOperation(Decoder &d, llvm::SmallVector<Role, 2> roles) {
  std::optional<unsigned> op = d.takeOneOf({"commit_group", "wait_all", "wait_group"});
  if (!op)
    return false;
  bool commits = *op <= 1, waits = *op >= 1;
  uint64_t pending = commits ? 0 : d.immediate();
  if (!commits && roles.size() == 2 && d.take("read"))
    roles = {Role::BulkRead};
  d.emit([=](Warp &warp, LaneMask lanes) {
    if (commits)
      commit(warp, lanes, roles);
    if (waits)
      wait(warp, lanes, roles, pending);
  });
  return true;
}

//===-- cp.async ------------------------------------------------------------------------------===//

static void decodeThreadCopy(Decoder &d) {
  bool bypassesL1 = d.requireOneOf({"ca", "cg"}) == 1;
  d.requireOneOf({"shared", "shared::cta"});
  d.require("global");
  Address to = d.address(Space::Shared), from = d.address(Space::Global);
  int64_t bytes = d.immediate();
  if (bytes != 16 && (bypassesL1 || (bytes != 4 && bytes != 8)))
    d.fail("cannot copy " + llvm::Twine(bytes) + " bytes");
  // Next may come how many of the bytes to read, or a predicate that says to read none.
  Register limit = d.registers.constant(bytes, 32);
  if (d.peek() && d.peek()->place.bits != 64 && (d.operandsLeft() > 1 || !d.has("L2::cache_hint")))
    limit = d.source(d.peek()->place.bits == 1 ? Type::predicate() : Type::ofBits(32));
  takeCacheHints(d);
  d.emit([=](Warp &warp, LaneMask lanes) {
    MemoryRequest source(warp, from.space, AccessKind::Read, Role::Copy);
    MemoryRequest target(warp, to.space, AccessKind::Write, Role::Copy);
    for (unsigned lane : Lanes(lanes)) {
      uint64_t taken = limit.bits == 1 ? (warp.predicate(limit) & laneBit(lane) ? 0 : bytes)
                                       : warp.get(limit, lane);
      if (std::cmp_greater(taken, bytes))
        return warp.fault(Fault::IllegalInstruction, lane,
                          llvm::formatv("`cp.async` reads {0} bytes to copy {1}", taken, bytes));
      std::array<uint8_t, chunkBytes> data = {};
      if ((taken && !source.read(lane, evaluate(warp, from, lane), taken, bytes, data.data())) ||
          !target.write(lane, evaluate(warp, to, lane), bytes, bytes, data.data()))
        return;
    }
  });
}

//===-- Bulk copies ---------------------------------------------------------------------------===//

namespace {

/// Bytes that are consecutive in both memories, before any swizzle. Those outside [first, last)
/// are outside the tensor: they are loaded as zeros, and not stored.
struct Run {
  uint64_t global = 0;
  uint32_t sharedOffset = 0;
  uint32_t bytes = 0, first = 0, last = 0;
};

/// What one lane's bulk copy moves.
struct Transfer {
  std::vector<Run> runs;
  unsigned swizzleBytes = 0;
  unsigned sharedAlignment = chunkBytes;
  std::optional<uint64_t> tensorAddress;
};

/// The global side of a bulk copy: a box of a tensor, or plain bytes.
struct GlobalOperand {
  Address address;
  Registers coordinates; ///< Empty for plain bytes.
  Register bytes;

  std::optional<Transfer> plan(Warp &warp, unsigned lane, bool stores) const;
  std::optional<Transfer> planBox(Warp &warp, unsigned lane, bool stores) const;
};

} // namespace

std::optional<Transfer> GlobalOperand::plan(Warp &warp, unsigned lane, bool stores) const {
  if (!coordinates.empty())
    return planBox(warp, lane, stores);
  uint64_t start = evaluate(warp, address, lane);
  uint32_t size = warp.get(bytes, lane);
  if ((start | size) % chunkBytes == 0)
    return Transfer{{{start, 0, size, 0, size}}, 0, chunkBytes, std::nullopt};
  warp.fault(Fault::Misaligned, lane,
             "misaligned bulk copy: its global address and its size must be multiples of 16 bytes");
  return std::nullopt;
}

std::optional<Transfer> GlobalOperand::planBox(Warp &warp, unsigned lane, bool stores) const {
  TensorMap map = {};
  MemoryRequest request(warp, address.space, AccessKind::Read);
  request.leaveUncounted();
  if (!request.read(lane, evaluate(warp, address, lane), sizeof(map), alignof(TensorMap), &map))
    return std::nullopt;
  auto refuse = [&](Fault kind, const llvm::Twine &what) {
    warp.fault(kind, lane, what);
    return std::nullopt;
  };
  std::optional<TensorMapShape> shape = decodeTensorMap(map);
  if (!shape || shape->rank != coordinates.size())
    return refuse(
        Fault::IllegalInstruction,
        llvm::formatv("this is not given a tensor map with {0} axes", coordinates.size()));
  std::array<int64_t, TensorMapShape::maxRank> corner = {};
  uint64_t rows = 1;
  for (auto [axis, coordinate] : llvm::enumerate(coordinates)) {
    corner[axis] = int32_t(warp.get(coordinate, lane));
    rows *= axis ? shape->box[axis] : 1;
    if (stores && corner[axis] < 0)
      return refuse(Fault::IllegalInstruction,
                    "a bulk store cannot start at a negative coordinate");
  }
  int64_t elementBytes = shape->elementBytes, rowBytes = shape->box[0] * elementBytes;
  int64_t start = corner[0] * elementBytes;
  if (start % chunkBytes != 0)
    return refuse(Fault::Misaligned,
                  llvm::formatv("misaligned bulk copy: its box starts at element {0} of a row, "
                                "which is not a multiple of 16 bytes",
                                corner[0]));

  // A store is cut off only between chunks, so it writes past a row whose end is inside one.
  auto end = int64_t(llvm::alignTo(shape->extents[0] * elementBytes, stores ? chunkBytes : 1));
  Transfer transfer{{}, shape->swizzleBytes, 128, shape->address};
  // A row that is narrower than its swizzle is padded to it.
  uint32_t pitch = std::max<uint32_t>(rowBytes, shape->swizzleBytes);
  for (uint64_t row = 0; row < rows; ++row) {
    Run run{shape->address + start, uint32_t(row * pitch), uint32_t(rowBytes),
            uint32_t(std::clamp<int64_t>(-start, 0, rowBytes)),
            uint32_t(std::clamp<int64_t>(end - start, 0, rowBytes))};
    uint64_t rest = row;
    for (unsigned axis = 1; axis < shape->rank; rest /= shape->box[axis++]) {
      uint64_t index = corner[axis] + (rest % shape->box[axis]);
      run.global += index * shape->strideBytes[axis - 1];
      if (index >= shape->extents[axis])
        run.first = run.last = 0;
    }
    transfer.runs.push_back(run);
  }
  return transfer;
}

/// Moves the bytes, and returns how many. Nothing after a fault.
static std::optional<int64_t> move(const Transfer &transfer, unsigned lane, MemoryRequest &global,
                                   MemoryRequest &shared, uint32_t sharedAddress, bool stores) {
  global.useAsyncProxy();
  shared.useAsyncProxy();
  if (transfer.tensorAddress)
    global.stayNear(*transfer.tensorAddress);
  if (!shared.locate(lane, sharedAddress, 0, transfer.sharedAlignment))
    return std::nullopt;
  int64_t moved = 0;
  for (const Run &run : transfer.runs) {
    for (uint32_t at = 0; at < run.bytes; at += chunkBytes) {
      uint32_t chunk = swizzle(sharedAddress + run.sharedOffset + at, transfer.swizzleBytes);
      uint32_t inside =
          at < run.first ? 0 : std::min(run.last - std::min(at, run.last), chunkBytes);
      std::array<uint8_t, chunkBytes> data = {};
      bool done = stores
                      ? shared.read(lane, chunk, chunkBytes, 1, data.data()) &&
                            (!inside || global.write(lane, run.global + at, inside, 1, data.data()))
                      : (!inside || global.read(lane, run.global + at, inside, 1, data.data())) &&
                            shared.write(lane, chunk, chunkBytes, 1, data.data());
      if (!done)
        return std::nullopt;
    }
    moved += run.bytes;
  }
  return moved;
}

/// `rank` is zero for plain bytes.
static GlobalOperand takeGlobalOperand(Decoder &d, unsigned rank) {
  const Operand &operand = d.next();
  GlobalOperand global{d.address(operand, rank ? Space::Generic : Space::Global), {}, {}};
  if (rank == 0)
    return global;
  if (operand.elements.size() == 2)
    for (const Operand &coordinate : operand.elements[1].elements)
      global.coordinates.push_back(d.source(coordinate, Type::ofBits(32)));
  if (global.coordinates.size() != rank)
    d.fail("takes a tensor map and " + llvm::Twine(rank) + " coordinates");
  return global;
}

static void decodeBulkLoad(Decoder &d, unsigned rank) {
  Address to = d.address(Space::Shared);
  GlobalOperand from = takeGlobalOperand(d, rank);
  if (rank == 0)
    from.bytes = d.source(Type::ofBits(32));
  Address signal = d.address(Space::Shared);
  std::optional<Register> receivers;
  if (d.take("multicast::cluster"))
    receivers = d.source(Type::ofBits(16));
  takeCacheHints(d);

  d.emit([=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : Lanes(lanes)) {
      std::optional<Transfer> transfer = from.plan(warp, lane, /*stores=*/false);
      if (!transfer)
        return;
      uint32_t ranks = receivers ? warp.get(*receivers, lane) : 1;
      if (ranks == 0 || ranks >> warp.grid.kernel.clusterSize)
        return warp.fault(
            Fault::IllegalInstruction, lane,
            llvm::formatv("the multicast mask {0:x} does not fit the cluster", ranks));
      for (unsigned receiver : Lanes(ranks)) {
        auto inReceiver = [&](const Address &address) {
          uint32_t at = evaluate(warp, address, lane);
          return receivers ? (at % (1U << sharedRankShift)) | ((receiver + 1) << sharedRankShift)
                           : at;
        };
        Mbarrier *mbarrier =
            findMbarrier(warp, lane, Space::Shared, inReceiver(signal), /*byCopy=*/true);
        if (!mbarrier)
          return;
        MemoryRequest global(warp, Space::Global, AccessKind::Read);
        MemoryRequest shared(warp, Space::Shared, AccessKind::Write);
        global.actAs(mbarrier->actor);
        shared.actAs(mbarrier->actor);
        if (receiver != firstLane(ranks))
          global.leaveUncounted();
        std::optional<int64_t> moved =
            move(*transfer, lane, global, shared, inReceiver(to), /*stores=*/false);
        if (!moved)
          return;
        awaitBytes(warp, lane, *mbarrier, -*moved);
      }
    }
  });
}

static void decodeBulkStore(Decoder &d, unsigned rank) {
  GlobalOperand to = takeGlobalOperand(d, rank);
  Address from = d.address(Space::Shared);
  if (rank == 0)
    to.bytes = d.source(Type::ofBits(32));
  takeCacheHints(d);
  d.emit([=](Warp &warp, LaneMask lanes) {
    for (unsigned lane : Lanes(lanes)) {
      std::optional<Transfer> transfer = to.plan(warp, lane, /*stores=*/true);
      MemoryRequest global(warp, Space::Global, AccessKind::Write, Role::BulkWrite);
      MemoryRequest shared(warp, Space::Shared, AccessKind::Read, Role::BulkRead);
      if (!transfer ||
          !move(*transfer, lane, global, shared, evaluate(warp, from, lane), /*stores=*/true))
        return;
      queuesOf(warp, lane).lastBulkStore = warp.cluster.now;
      queuesOf(warp, lane).lastBulkStoreInstruction = warp.current;
    }
  });
}

static void decodeBulkCopy(Decoder &d) {
  d.requireTarget(90);
  if (decodeGroupOperation(d, {Role::BulkRead, Role::BulkWrite}))
    return;
  unsigned rank = 0;
  if (d.take("tensor")) {
    rank = 1 + d.requireOneOf({"1d", "2d", "3d", "4d", "5d"});
    d.take("tile");
  }
  d.require("global");
  if (d.take("prefetch")) {
    d.require("L2");
    takeGlobalOperand(d, rank);
    if (rank == 0)
      d.source(Type::ofBits(32));
    takeCacheHints(d);
    return d.emitNothing();
  }
  d.requireOneOf({"shared::cta", "shared::cluster"});
  if (d.requireOneOf({"mbarrier::complete_tx::bytes", "bulk_group"}) == 0)
    decodeBulkLoad(d, rank);
  else
    decodeBulkStore(d, rank);
}

static void decodeCopy(Decoder &d) {
  d.require("async");
  d.requireTarget(80);
  if (d.take("bulk"))
    decodeBulkCopy(d);
  else if (d.take("mbarrier"))
    decodeArriveAfterCopies(d);
  else if (!decodeGroupOperation(d, {Role::Copy}))
    decodeThreadCopy(d);
}

llvm::ArrayRef<Rule> copyRules() {
  static constexpr Rule rules[] = {{"cp", decodeCopy}};
  return rules;
}

} // namespace despina::sim
