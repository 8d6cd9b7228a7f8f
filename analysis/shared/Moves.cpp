#include "analysis/shared/Moves.h"

#include "analysis/Picks.h"
#include "analysis/Products.h"

using namespace mlir;
using namespace despina;

/// Larger tiles go through in rounds. Up to this size, the registers that hold a tile limit
/// occupancy before its shared memory does.
static constexpr unsigned kRoundBytes = 64 * 1024;
/// For an exchange in a kernel that keeps operands or long rows in shared memory too.
static constexpr unsigned kSmallRoundBytes = 32 * 1024;
/// A barrier and the round trip that it exposes, in the units of `MovePlan::cost`.
static constexpr unsigned kBarrierCost = 32;

bool despina::isMove(Operation *op) {
  return isa<tile::ConvertOp, tile::ReshapeOp, tile::PermuteOp, tile::SliceOp, tile::ConcatOp,
             tile::GatherOp>(op);
}

//===-- Index maps ----------------------------------------------------------------------------===//

static std::optional<IndexMap::Affine> affineSlice(tile::SliceOp slice, const IndexSpace &source,
                                                   const IndexSpace &result) {
  unsigned axis = slice.getAxis();
  int64_t start = slice.getStart(), step = slice.getStep(), extent = result.shape()[axis];
  if (extent > 1 && !llvm::isPowerOf2_64(std::abs(step)))
    return std::nullopt;
  for (int64_t i = 0; i < extent; ++i)
    if (start + i * step != (start ^ i * std::abs(step)))
      return std::nullopt;

  IndexMap::Affine affine{{}, uint32_t(start) << source.shift(axis)};
  for (unsigned along = result.rank(); along--;)
    for (unsigned n = 0; n < result.width(along); ++n)
      affine.map.append(source.bit(along, n) * (along == axis ? std::abs(step) : 1));
  return affine;
}

IndexMap::IndexMap(Operation *move) : move(move), result(tile::shapeOf(move->getResult(0))) {
  for (Value operand : move->getOperands())
    sources.emplace_back(tile::shapeOf(operand));

  if (auto permute = dyn_cast<tile::PermuteOp>(move)) {
    SmallVector<int32_t> inverse(result.rank());
    for (auto [to, from] : llvm::enumerate(permute.getOrder()))
      inverse[from] = int32_t(to);
    closedForm = Affine{result.mapToPermuted(inverse)};
  } else if (auto slice = dyn_cast<tile::SliceOp>(move)) {
    closedForm = affineSlice(slice, sources[0], result);
  } else if (pickedPlace(move)) {
    closedForm = Affine{result.mapTo(sources[0])};
  } else if (!isa<tile::ConcatOp>(move) && sources[0].reshapesInPlace(result)) {
    closedForm = Affine{LinearMap::onto(result.allBits())};
  }
}

IndexMap::Source IndexMap::operator()(uint32_t index) const {
  if (closedForm)
    return {0, (*closedForm)(index)};

  SmallVector<int64_t, 4> at;
  for (unsigned axis = 0; axis < result.rank(); ++axis)
    at.push_back(result.coordinate(index, axis));

  unsigned operand = 0;
  if (auto slice = dyn_cast<tile::SliceOp>(move)) {
    at[slice.getAxis()] = slice.getStart() + at[slice.getAxis()] * slice.getStep();
  } else if (auto concat = dyn_cast<tile::ConcatOp>(move)) {
    int64_t first = sources[0].shape()[concat.getAxis()];
    operand = at[concat.getAxis()] >= first;
    at[concat.getAxis()] -= operand * first;
  } else {
    int64_t position = 0;
    for (auto [coordinate, extent] : llvm::zip(at, result.shape()))
      position = position * extent + coordinate;
    at.resize(sources[0].rank());
    for (unsigned axis = at.size(); axis--; position /= sources[0].shape()[axis])
      at[axis] = position % sources[0].shape()[axis];
  }

  uint32_t source = 0;
  for (auto [axis, coordinate] : llvm::enumerate(at))
    source |= coordinate << sources[operand].shift(axis);
  return {operand, source};
}

//===-- Plans ---------------------------------------------------------------------------------===//

bool MovePlan::Shuffle::asksItself() const {
  return llvm::all_of(llvm::enumerate(asks.bases()),
                      [](auto bit) { return bit.value() == (1u << bit.index()) % kWarpSize; });
}

static MovePlan renaming() { return {MovePlan::Rename{}, 0, 0, "for free"}; }

static std::string shufflesText(unsigned count) {
  return llvm::formatv("with {0} shuffle{1} a thread", count, count == 1 ? "" : "s");
}

static unsigned countNonzero(const LinearMap &map) {
  return map.inputBits() - std::popcount(map.ignoredBits());
}

/// Whether each warp holds all that its threads want.
static bool staysInWarps(const Layout &from, const LinearMap &wanted) {
  return llvm::all_of_zip(from.warps().bases(), wanted.bases().drop_front(kLaneBits),
                          [](uint32_t has, uint32_t wants) { return !has || has == wants; });
}

LinearMap despina::laneHolding(const Layout &layout) {
  LinearMap lanes;
  for (unsigned bit = 0; bit < layout.space().bits(); ++bit)
    lanes.append(layout.lanes().preimage(1u << bit).value_or(0));
  return lanes;
}

static std::optional<MovePlan> planShuffle(const Layout &from, const Layout &to,
                                           const IndexMap::Affine &source, unsigned elementBytes) {
  LinearMap wanted = to.threads().then(source.map), held = from.threads();
  if (source.constant & from.warps().support() || !staysInWarps(from, wanted))
    return std::nullopt;

  MovePlan::Shuffle shuffle;
  shuffle.laneOf = laneHolding(from);

  SmallVector<uint32_t> traded(from.space().bits()), sends(held.inputBits()),
      receives(held.inputBits()), asks(wanted.then(shuffle.laneOf).bases());
  // A lane bit is spare if no thread needs a particular value of it.
  uint32_t copies = from.lanes().ignoredBits();
  uint32_t spare = (kWarpSize - 1) & ~LinearMap(asks).support();
  uint32_t unpaired = 0;
  for (auto [bit, index] : llvm::enumerate(wanted.bases()))
    if (index & from.registers().support())
      unpaired |= 1u << bit;

  auto pair = [&](unsigned thread, unsigned lane) {
    unpaired ^= 1u << thread;
    spare ^= 1u << lane;
    asks[thread] ^= 1u << lane;
    sends[lane] = wanted[thread];
    receives[thread] = held[lane];
    if (held[lane])
      traded[std::countr_zero(held[lane])] = wanted[thread];
  };
  // Where the source has copies across the very same bit, each thread just picks its own part.
  for (unsigned bit = 0; bit < held.inputBits(); ++bit) {
    if (!(unpaired >> bit & 1) || held[bit])
      continue;
    if (bit < kLaneBits) {
      pair(bit, bit);
    } else {
      sends[bit] = wanted[bit];
      unpaired ^= 1u << bit;
    }
  }
  while (unpaired && spare)
    pair(std::countr_zero(unpaired), std::countr_zero(spare & copies ? spare & copies : spare));
  if (unpaired)
    return std::nullopt;
  for (unsigned lane = 0; lane < kLaneBits; ++lane)
    asks[lane] ^= spare & copies & 1u << lane;

  shuffle.traded = ArrayRef(traded);
  shuffle.sends = ArrayRef(sends);
  shuffle.asks = ArrayRef(asks);
  shuffle.receives = ArrayRef(receives);

  uint32_t kept = to.registers().then(source.map).support();
  bool local =
      shuffle.asksItself() && !shuffle.laneOf(source.constant) && !(kept & from.lanes().support());
  unsigned selects = countNonzero(shuffle.sends) + countNonzero(shuffle.receives);
  if (local && !selects)
    return renaming();

  for (uint32_t bit : from.registers().bases())
    if (bit & kept && elementBytes << shuffle.packed.inputBits() < kBankBytes)
      shuffle.packed.append(bit);
  unsigned words = llvm::divideCeil(to.numLiveRegisters(), 1u << shuffle.packed.inputBits()) *
                   llvm::divideCeil(elementBytes, kBankBytes);
  if (local)
    return MovePlan{shuffle, 0, llvm::divideCeil(words * ((1u << selects) - 1), 2),
                    "by selecting among each thread's own registers"};
  words <<= std::popcount(shuffle.receives.support() & ~kept);
  return MovePlan{shuffle, 0, 2 * words + words * selects / 2, shufflesText(words)};
}

static MovePlan planExchange(const Layout &from, const Layout &reader, Piece slice, uint32_t flip,
                             uint32_t roundBits, unsigned elementBytes, Target target) {
  uint32_t pieceBits = slice.bits | roundBits;
  SharedLayout shared = SharedLayout::between(from, reader, elementBytes, target, pieceBits);
  AccessForm write =
      AccessForm::widest(from, shared, AccessForm::canStoreMatrices(from, target, pieceBits));
  AccessForm read = AccessForm::widest(reader, shared, !(flip & reader.lanes().support()));

  // Lanes that sit a round out waste whole instructions; warps that do, only some parallelism.
  unsigned writing = write.cost(from) << std::popcount(roundBits & from.lanes().support());
  writing += writing * std::popcount(roundBits & from.warps().support()) / 2;
  unsigned rounds = 1u << std::popcount(roundBits);
  unsigned cost = (writing >> std::popcount(slice.bits & from.registers().support())) +
                  (read.cost(reader) >> std::popcount(slice.bits)) + 2 * rounds * kBarrierCost;

  std::string summary = llvm::formatv("through {0} bytes of shared memory", shared.sizeInBytes());
  if (rounds > 1)
    summary += llvm::formatv(" in {0} rounds", rounds);
  summary += llvm::formatv(", written by {0} and read by {1}", write.describe(), read.describe());
  return {MovePlan::Exchange{reader, shared, slice, roundBits, flip}, shared.sizeInBytes(), cost,
          summary};
}

/// `shuffle` is the plan that stays within each warp, if there is one.
static MovePlan planAffine(const Layout &from, const Layout &to, const IndexMap::Affine &source,
                           const std::optional<MovePlan> &shuffle, unsigned elementBytes,
                           Target target, function_ref<bool()> hasRoom) {
  if (shuffle && shuffle->cost <= 2 * kBarrierCost)
    return *shuffle;

  Layout reader = to.renumber(from.space(), source.map);
  uint32_t flip = source.constant & reader.threads().support();
  uint32_t sliced = from.space().allBits() & ~source.map.support();
  Piece slice{sliced, source.constant & sliced};
  MovePlan exchange = planExchange(from, reader, slice, flip, 0, elementBytes, target);
  // Rounds are numbered by the reader's registers, so that every thread reads in every round.
  while (exchange.scratchBytes > kSmallRoundBytes &&
         (exchange.scratchBytes > kRoundBytes || !hasRoom())) {
    uint32_t chosen = std::get<MovePlan::Exchange>(exchange.how).roundBits;
    exchange.cost = ~0u;
    for (uint32_t bit : reader.registers().bases())
      if (bit & ~sliced & ~chosen)
        if (MovePlan plan =
                planExchange(from, reader, slice, flip, chosen | bit, elementBytes, target);
            plan.cost <= exchange.cost)
          exchange = plan;
  }
  return shuffle && shuffle->cost <= exchange.cost ? *shuffle : exchange;
}

/// Tries every element, for a move that has no closed form.
static bool staysInThreads(Operation *move, const IndexMap &sourceOf) {
  Layout to = layoutOf(move->getResult(0));
  LinearMap threads = to.threads();
  auto held = llvm::map_to_vector(move->getOperands(),
                                  [](Value operand) { return layoutOf(operand).threads(); });
  for (unsigned reg = 0; reg < to.numRegisters(); ++reg) {
    if (to.isDead(reg))
      continue;
    uint32_t own = to.registers()(reg);
    IndexMap::Source first = sourceOf(own);
    if (first.index & held[first.operand].support())
      return false;
    for (unsigned thread = 1; thread < 1u << threads.inputBits(); ++thread)
      if (uint32_t index = own | threads(thread); to.space().contains(index))
        if (IndexMap::Source source = sourceOf(index);
            source.operand != first.operand ||
            source.index != (first.index | held[first.operand](thread)))
          return false;
  }
  return true;
}

static std::optional<MovePlan> planWarpGather(tile::GatherOp gather) {
  Layout from = layoutOf(gather.getSource()), to = layoutOf(gather.getResult());
  uint32_t along = from.space().mask(gather.getAxis());
  LinearMap wanted = to.threads().then(to.space().mapTo(from.space()));
  if (from.warps().support() & along || !staysInWarps(from, wanted) ||
      wanted.support() & ~along & from.registers().support())
    return std::nullopt;

  unsigned candidates = 1u << std::popcount(from.registers().support() & along);
  unsigned choices = to.numLiveRegisters() * candidates;
  if (!pickedPlace(gather))
    return MovePlan{MovePlan::WarpGather{}, 0, 3 * choices, shufflesText(choices)};
  if (wanted == from.threads())
    return MovePlan{MovePlan::WarpGather{MovePlan::WarpGather::Never}, 0, choices,
                    "by selecting among each thread's own registers"};
  return MovePlan{MovePlan::WarpGather{MovePlan::WarpGather::Last}, 0,
                  choices + 2 * to.numLiveRegisters(), shufflesText(to.numLiveRegisters())};
}

static SharedLayout rowMajorWithout(const IndexSpace &space, unsigned elementBytes, uint32_t bits) {
  LinearMap offsets;
  for (unsigned bit = 0, next = 1; bit < space.bits(); ++bit)
    offsets.append(bits >> bit & 1 ? 0 : std::exchange(next, next * 2));
  return {space, elementBytes, offsets};
}

static MovePlan planLookup(ValueRange operands, const Layout &to, unsigned elementBytes) {
  MovePlan plan;
  MovePlan::Lookup lookup;
  unsigned used = 0;
  for (auto [operand, value] : llvm::enumerate(operands)) {
    Layout from = layoutOf(value);
    uint32_t bits = 0;
    SharedLayout shared = rowMajorWithout(from.space(), elementBytes, bits);
    while (shared.sizeInBytes() > kRoundBytes) {
      bits |= std::bit_floor(from.registers().support() & ~bits);
      shared = rowMajorWithout(from.space(), elementBytes, bits);
    }
    plan.cost += AccessForm::widest(from, shared, false).cost(from);

    LinearMap pieces = LinearMap::onto(bits);
    for (unsigned n = 0; n < 1u << pieces.inputBits(); ++n) {
      if (!from.space().contains(pieces(n)))
        continue;
      if (lookup.rounds.empty() || used + shared.sizeInBytes() > kRoundBytes) {
        lookup.rounds.emplace_back();
        used = 0;
      }
      lookup.rounds.back().push_back({unsigned(operand), {bits, pieces(n)}, shared, used});
      used += shared.sizeInBytes();
      plan.scratchBytes = std::max(plan.scratchBytes, used);
    }
  }
  plan.cost += lookup.rounds.size() * (2 * kBarrierCost + 5 * to.numLiveRegisters());
  plan.summary =
      llvm::formatv("through {0} bytes of shared memory, one element at a time", plan.scratchBytes);
  plan.how = std::move(lookup);
  return plan;
}

MovePlan MovePlan::ofConversion(const Layout &from, const Layout &to, unsigned elementBytes,
                                Target target) {
  IndexMap::Affine same{LinearMap::onto(from.space().allBits())};
  return planAffine(from, to, same, planShuffle(from, to, same, elementBytes), elementBytes, target,
                    [] { return false; });
}

static bool hasSharedMemoryToSpare(Operation *move) {
  return !isAmongProducts(move) &&
         !tile::holds<tile::ScratchOp>(move->getParentOfType<func::FuncOp>());
}

MovePlan MovePlan::of(Operation *move) {
  Layout to = layoutOf(move->getResult(0));
  unsigned elementBytes = tile::elementBytes(move->getResult(0).getType());
  auto gather = dyn_cast<tile::GatherOp>(move);
  if (gather && !pickedPlace(gather)) {
    MovePlan lookup = planLookup(gather.getSource(), to, elementBytes);
    std::optional<MovePlan> shuffles = planWarpGather(gather);
    return shuffles && shuffles->cost <= lookup.cost ? *shuffles : lookup;
  }

  IndexMap sourceOf(move);
  if (const std::optional<IndexMap::Affine> &source = sourceOf.affine()) {
    Layout from = layoutOf(move->getOperand(0));
    return planAffine(
        from, to, *source,
        gather ? planWarpGather(gather) : planShuffle(from, to, *source, elementBytes),
        elementBytes, KernelOptions::of(move).target, [&] { return hasSharedMemoryToSpare(move); });
  }
  if (staysInThreads(move, sourceOf))
    return renaming();
  return planLookup(move->getOperands(), to, elementBytes);
}
