// Rules for the ops that only move elements. analysis/shared/Moves.h plans them.

#include "analysis/shared/Moves.h"

#include "codegen/Emitter.h"
#include "codegen/SharedAccess.h"

using namespace despina;
using llvm::SmallVector;
using llvm::Value;

namespace {

/// `value(index ^ map(thread))`, by a butterfly of selects that all indices share.
class ThreadChoice {
public:
  ThreadChoice(Emitter &e, const LinearMap &map, std::function<Value *(uint32_t)> value)
      : e(e), map(map), value(std::move(value)) {}

  Value *operator()(uint32_t index) { return choose(index, map.inputBits()); }

private:
  Value *choose(uint32_t index, unsigned bits) {
    while (bits && !map[bits - 1])
      --bits;
    if (Value *known = chosen.lookup({index, bits}))
      return known;
    if (!bits)
      return chosen[{index, bits}] = value(index);
    Value *clear = choose(index, bits - 1), *set = choose(index ^ map[bits - 1], bits - 1);
    return chosen[{index, bits}] =
               e.CreateSelect(e.threadBitsAreZero(1u << (bits - 1)), clear, set);
  }

  Emitter &e;
  const LinearMap &map;
  std::function<Value *(uint32_t)> value;
  llvm::DenseMap<std::pair<uint32_t, unsigned>, Value *> chosen;
};

class MoveEmitter {
public:
  MoveEmitter(Emitter &e, mlir::Operation *op)
      : e(e), op(op), source(op->getOperand(0)), result(op->getResult(0)), from(e.layout(source)),
        to(e.layout(result)) {}

  Value *renamed(const IndexMap &sourceOf, unsigned reg) {
    auto [operand, index] = sourceOf(to.registers()(reg));
    mlir::Value tile = op->getOperand(operand);
    return e.element(tile, e.layout(tile).registerOf(index));
  }

  void operator()(MovePlan::Rename) {
    IndexMap sourceOf(op);
    for (unsigned reg : e.liveRegisters(result))
      e.define(result, reg, renamed(sourceOf, reg));
  }

  void operator()(const MovePlan::Shuffle &plan) {
    unsigned count = 1u << plan.packed.inputBits();
    ThreadChoice sent(e, plan.sends, [&](uint32_t index) {
      Elements word;
      for (unsigned n = 0; n < count; ++n)
        word.push_back(held(index | plan.packed(n)));
      return count == 1 ? word[0] : e.pack(word)[0];
    });
    ThreadChoice received(e, plan.receives, [&](uint32_t index) {
      Value *word = sent((index & from.registers().support()) ^ plan.traded(index));
      uint32_t lane = plan.laneOf(index);
      if (plan.asksItself())
        return lane ? e.shuffleXor(word, lane) : word;
      return e.shuffleFrom(word, e.CreateXor(e.ofThread(plan.asks), lane));
    });

    IndexMap sourceOf(op);
    for (unsigned reg : e.liveRegisters(result)) {
      uint32_t index = sourceOf(to.registers()(reg)).index, place = index & plan.packed.support();
      Value *word = received(index ^ place);
      e.define(result, reg,
               count == 1 ? word : e.unpack(word, type(), count)[*plan.packed.preimage(place)]);
    }
  }

  void operator()(const MovePlan::Exchange &plan) {
    Value *scratch = e.sharedAddress(op);
    Elements read(plan.reader.numRegisters());
    LinearMap rounds = LinearMap::onto(plan.roundBits);
    for (unsigned round = 0; round < 1u << rounds.inputBits(); ++round) {
      Piece piece{plan.slice.bits | plan.roundBits, plan.slice.value | rounds(round)};
      if (round && !from.space().contains(piece.value))
        continue;
      if (round)
        e.barrier();
      if (mlir::isa<tile::GatherOp>(op))
        writePicked(scratch, plan.shared, piece);
      else
        write(source, scratch, plan.shared, piece);
      e.barrier();
      readShared(
          e, scratch, plan.shared, plan.reader, type(),
          [&](unsigned reg, Value *value) { read[reg] = value; }, piece, plan.flip);
    }
    IndexMap sourceOf(op);
    for (unsigned reg : e.liveRegisters(result))
      e.define(result, reg, read[plan.reader.registerOf(sourceOf(to.registers()(reg)).index)]);
  }

  void operator()(const MovePlan::Lookup &plan) {
    Value *scratch = e.sharedAddress(op);
    Elements found(to.numRegisters());
    for (const auto &round : plan.rounds) {
      if (&round != plan.rounds.begin())
        e.barrier();
      for (const MovePlan::Lookup::Part &part : round)
        write(op->getOperand(part.operand), e.offset(scratch, part.offset), part.shared,
              part.piece);
      e.barrier();
      for (const MovePlan::Lookup::Part &part : round)
        lookUp(e.offset(scratch, part.offset), part, found);
    }
    for (unsigned reg : e.liveRegisters(result))
      e.define(result, reg, found[reg]);
  }

  void operator()(MovePlan::WarpGather plan) {
    LinearMap laneOf = laneHolding(from);
    LinearMap across = to.registers().then(to.space().mapTo(from.space()));
    for (unsigned reg : e.liveRegisters(result)) {
      Value *index = locate(reg, 0).index, *lane = e.apply(laneOf, index);
      Value *found = chooseAlongAxis(
          across(reg), plan.shuffles == plan.First ? index : picked(), [&](Value *value) {
            return plan.shuffles == plan.First ? e.shuffleFrom(value, lane) : value;
          });
      e.define(result, reg, plan.shuffles == plan.Last ? e.shuffleFrom(found, lane) : found);
    }
  }

private:
  /// Taken from an element, since a pointer's type does not say which memory it points into.
  llvm::Type *type() { return e.element(source, 0)->getType(); }

  Value *held(uint32_t index) {
    unsigned reg = from.registerOf(index);
    return from.isDead(reg) ? llvm::Constant::getNullValue(type()) : e.element(source, reg);
  }

  void write(mlir::Value tile, Value *address, const SharedLayout &shared, Piece piece) {
    writeShared(
        e, address, shared, e.layout(tile), [&](unsigned reg) { return e.element(tile, reg); },
        piece);
  }

  unsigned gatheredAxis() { return mlir::cast<tile::GatherOp>(op).getAxis(); }

  /// The flat index of the first element of `x[i]`.
  Value *picked() {
    Value *place = e.element(op->getOperand(1), 0);
    Value *last = e.getInt32(from.space().shape()[gatheredAxis()] - 1);
    return e.CreateShl(e.CreateBinaryIntrinsic(llvm::Intrinsic::umin, place, last),
                       from.space().shift(gatheredAxis()));
  }

  /// Of the registers in line with `first` along a gather's axis, the one that `index` names. It is
  /// a tree of selects, so that one test of each bit serves them all.
  Value *chooseAlongAxis(uint32_t first, Value *index, llvm::function_ref<Value *(Value *)> fetch) {
    auto choose = [&](auto &self, uint32_t at, uint32_t bits) -> Value * {
      if (!bits)
        return fetch(held(at));
      uint32_t bit = std::bit_floor(bits);
      Value *clear = self(self, at, bits ^ bit);
      if (!from.space().contains(at | bit))
        return clear;
      return e.CreateSelect(isIn(index, {bit, 0}), clear, self(self, at | bit, bits ^ bit));
    };
    uint32_t along = from.space().mask(gatheredAxis());
    return choose(choose, first & ~along, from.registers().support() & along);
  }

  /// Only the threads that hold `x[i]` write.
  void writePicked(Value *address, const SharedLayout &shared, Piece piece) {
    Value *index = picked();
    auto element = [&](unsigned reg) {
      return chooseAlongAxis(from.registers()(reg), index, std::identity());
    };
    writeShared(e, address, shared, from, element, piece, index);
  }

  Value *isIn(Value *index, Piece piece) {
    if (!piece.bits)
      return e.getTrue();
    return e.CreateICmpEQ(e.CreateAnd(index, piece.bits), e.getInt32(piece.value));
  }

  void lookUp(Value *address, const MovePlan::Lookup::Part &part, Elements &found) {
    LinearMap bytes = part.shared.byteOffsets();
    unsigned last = part.shared.sizeInBytes() - part.shared.elementBytes();
    for (unsigned reg : e.liveRegisters(result)) {
      auto [index, isHere] = locate(reg, part.operand);
      if (!index)
        continue;
      // Padding, and a gather's bad index, stay inside the scratch space.
      Value *offset = e.apply(bytes, index);
      if (bytes.support() > last)
        offset = e.CreateBinaryIntrinsic(llvm::Intrinsic::umin, offset, e.getInt32(last));
      Value *value = readSharedElement(e, e.offset(address, offset), type());
      found[reg] = found[reg]
                       ? e.CreateSelect(e.both(isHere, isIn(index, part.piece)), value, found[reg])
                       : value;
    }
  }

  struct Location {
    Value *index = nullptr;  ///< Null if no thread finds this register in the operand.
    Value *isHere = nullptr; ///< Null if every thread does.
  };

  /// `IndexMap` at run time: where in an operand this thread's element comes from.
  Location locate(unsigned reg, unsigned operand) {
    const IndexSpace &space = e.layout(op->getOperand(operand)).space();
    Elements at;
    for (unsigned axis = 0; axis < to.space().rank(); ++axis)
      at.push_back(e.coordinate(to, reg, axis));

    Value *isHere = nullptr;
    if (auto gather = mlir::dyn_cast<tile::GatherOp>(op)) {
      at[gather.getAxis()] = e.element(gather.getIndices(), reg);
    } else if (auto slice = mlir::dyn_cast<tile::SliceOp>(op)) {
      Value *&along = at[slice.getAxis()];
      along = e.CreateAdd(e.CreateMul(along, e.getInt32(slice.getStep())),
                          e.getInt32(slice.getStart()));
    } else if (auto concat = mlir::dyn_cast<tile::ConcatOp>(op)) {
      unsigned axis = concat.getAxis(), first = from.space().shape()[axis];
      uint32_t own = to.registers()(reg);
      if (operand == 0 ? to.space().coordinate(own, axis) >= first
                       : to.space().coordinate(own | to.threads().support(), axis) < first)
        return {};
      isHere = e.CreateICmp(operand ? llvm::CmpInst::ICMP_UGE : llvm::CmpInst::ICMP_ULT, at[axis],
                            e.getInt32(first));
      at[axis] = e.CreateSub(at[axis], e.getInt32(operand * first));
    } else {
      Value *position = e.getInt32(0);
      for (auto [coordinate, extent] : llvm::zip(at, to.space().shape()))
        position = e.CreateAdd(e.CreateMul(position, e.getInt32(extent)), coordinate);
      at.assign(space.rank(), nullptr);
      for (unsigned axis = space.rank(); --axis;) {
        at[axis] = e.CreateURem(position, e.getInt32(space.shape()[axis]));
        position = e.CreateUDiv(position, e.getInt32(space.shape()[axis]));
      }
      at[0] = position;
    }

    Value *index = e.getInt32(0);
    for (auto [axis, coordinate] : llvm::enumerate(at))
      index = e.CreateOr(e.CreateAnd(e.CreateShl(coordinate, space.shift(axis)), space.mask(axis)),
                         index);
    return {index, isHere};
  }

  Emitter &e;
  mlir::Operation *op;
  mlir::Value source, result;
  const Layout &from, &to;
};

template <typename Op>
void addMoveRule(Rules &rules) {
  rules.add<Op>([](Emitter &e, Op op) { std::visit(MoveEmitter(e, op), MovePlan::of(op).how); });
  // `allocate-shared` leaves only free moves fused.
  rules.addPerElement<Op>([](Emitter &e, Op op, unsigned reg) {
    return MoveEmitter(e, op).renamed(IndexMap(op), reg);
  });
}

} // namespace

void despina::addMoveRules(Rules &rules) {
  addMoveRule<tile::ConvertOp>(rules);
  addMoveRule<tile::ReshapeOp>(rules);
  addMoveRule<tile::PermuteOp>(rules);
  addMoveRule<tile::SliceOp>(rules);
  addMoveRule<tile::ConcatOp>(rules);
  addMoveRule<tile::GatherOp>(rules);
}
