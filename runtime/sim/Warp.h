// A warp: its registers, and the loop that executes it.
//
// Lanes that branch apart become separate paths. The path that is earliest in the code runs first,
// and paths merge when they reach the same instruction. A path waits at an instruction that needs
// other lanes, and gives way when it polls in a loop, so lanes are as independent as on the GPU.

#pragma once

#include "runtime/Device.h"
#include "runtime/sim/ProductRegisters.h"

#include "llvm/ADT/Twine.h"

namespace despina::sim {

class Block;
class Cluster;
class Grid;

/// A thread's asynchronous copies.
struct CopyQueues {
  CommitQueue copies, bulkReads, bulkWrites;
  Time lastBulkStore = 0;
  uint32_t lastBulkStoreInstruction = 0;
};

class Warp {
public:
  enum class State : uint8_t { Ready, Blocked, Exited };

  Warp(Grid &grid, Cluster &cluster, Block &block, unsigned index);
  /// Puts the warp at the start of the kernel.
  void start();
  /// Runs until it blocks, exits, faults, polls in vain or has had its share of time.
  void run();
  /// Covers all that decides what the warp will do next.
  uint64_t hash() const;

  //===-- Registers ---------------------------------------------------------------------------===//

  /// `T` is uint64_t for a 64-bit register, and otherwise uint32_t.
  template <typename T>
  T *row(Register place) const {
    return reinterpret_cast<T *>(registers + place.slot);
  }
  LaneMask predicate(Register place) const {
    return registers[place.slot] ^ -LaneMask(place.negated);
  }
  void setPredicate(Register place, LaneMask lanes, LaneMask values) const {
    registers[place.slot] = (registers[place.slot] & ~lanes) | (values & lanes);
  }
  /// One lane of a register that is not a predicate.
  uint64_t get(Register place, unsigned lane) const {
    return place.bits == 64 ? row<uint64_t>(place)[lane] : row<uint32_t>(place)[lane];
  }
  void set(Register place, unsigned lane, uint64_t value) const {
    if (place.bits == 64)
      row<uint64_t>(place)[lane] = value;
    else
      row<uint32_t>(place)[lane] = value & (~0U >> (32 - place.bits));
  }
  uint8_t *localMemory(unsigned lane);

  //===-- Control, for the instruction that is executing --------------------------------------===//

  /// Sends each lane to its own instruction.
  void jump(LaneMask lanes, llvm::function_ref<uint32_t(unsigned lane)> target);
  void branch(LaneMask lanes, uint32_t target);
  void exit(LaneMask lanes);
  /// Stops the warp until someone calls `wake`.
  void sleep();
  void wake() { state = State::Ready; }
  /// Notes that the lanes looked for something that another warp must do, and may not have found
  /// it. They will give way when they loop.
  void poll();
  /// Gives way, and executes this instruction again later.
  void retry();
  /// Ends the launch. The message gets the source line, the program and the thread.
  void fault(KernelFault::Kind kind, unsigned lane, const llvm::Twine &what,
             const llvm::Twine &note = "");
  const InstructionInfo &info() const;

  //===-- Ordering; these do nothing when races are not checked -------------------------------===//

  /// Adds to `clock` all that `lanes` have done and know.
  void release(LaneMask lanes, Clock &clock);
  void acquire(LaneMask lanes, const Clock &clock);
  /// Orders `lanes` among themselves.
  void synchronize(LaneMask lanes);

  Grid &grid;
  Cluster &cluster;
  Block &block;
  const unsigned index;        ///< In the block.
  const unsigned clusterIndex; ///< In the cluster.

  State state = State::Ready;
  uint32_t current = 0;  ///< The instruction that is executing, or that the warp is blocked at.
  uint32_t lastPoll = 0; ///< The instruction that last polled.
  LaneMask live = 0;     ///< The lanes that have not exited.
  LaneMask active = 0;   ///< The lanes of the path that is running.
  LaneMask carry = 0;
  std::optional<std::array<uint64_t, 3>> announcedProgram;
  unsigned registerAllowance = 0;       ///< Of each thread; see `setmaxnreg`.
  std::optional<uint64_t> clusterPhase; ///< Of the cluster barrier, between arriving and waiting.

  LaneClocks clocks;
  std::vector<CopyQueues> copyQueues; ///< One for each lane.
  ProductRegisters products;

private:
  struct Path {
    uint32_t next;
    LaneMask lanes;
    bool waits = false; ///< For other lanes to reach `next`.
    bool rests = false; ///< Until the warp's next turn.
  };

  void park(Path path);
  /// Makes the earliest path that can run the active one, or ends the turn.
  void resume();
  void giveWay();
  /// Whether the active path has the lanes that the instruction needs. If not, another is resumed.
  bool gather(const Instruction &instruction);
  void observe(LaneMask lanes);

  std::vector<uint64_t> storage;
  uint32_t *registers = nullptr;
  std::vector<uint8_t> local;
  uint32_t next = 0;
  llvm::SmallVector<Path, 2> parked;
  bool running = false;
  bool polled = false;
  uint64_t executed = 0; ///< Instructions since the active path last gave way.
};

} // namespace despina::sim
