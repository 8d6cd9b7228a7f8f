// Says which line made a NaN or an infinity that a kernel stores.
//
// To make one is no fault: lanes that are masked off divide by zero all the time. So each register
// that holds one remembers where it came from, and the fault is raised when one reaches an array.
// The trail ends at shared memory and at other lanes; the first line whose value went there is then
// named, unless the program has loaded such a value too. An infinity that the source spells out, as
// in `where(mask, x, -inf)`, is not one that it made.

#pragma once

#include "runtime/sim/Memory.h"

#include "llvm/ADT/DenseSet.h"

#include <deque>

namespace despina::sim {

class NonFiniteTracer {
public:
  explicit NonFiniteTracer(const Program &program);

  /// Runs the warp's current instruction.
  void execute(Warp &warp, LaneMask lanes);
  void noteLoad(const Warp &warp, const Place &place, uint64_t bytes);
  /// Ends the launch if the global memory at `place` now holds one that this program made.
  void checkStore(Warp &warp, unsigned lane, const Place &place, uint64_t bytes);

private:
  enum Severity : uint8_t { Finite, Infinite, NaN };
  /// With no exponent, it is not a float.
  struct Format {
    unsigned bits = 0, exponentBits = 0, count = 1;
    Severity of(uint64_t value) const;
  };
  /// What an instruction does to the origins of its operands.
  struct Form {
    enum Kind : uint8_t { Passes, Loads, Selects, Computes } kind = Passes;
    Format result, operand;
    bool sends = false; ///< Its operands go to memory or to other lanes.
  };
  struct Origin {
    Severity severity;
    uint32_t instruction;
    std::string message;
    mutable bool wasSent = false;
  };
  using ProgramKey = std::tuple<uint32_t, unsigned, std::optional<std::array<uint64_t, 3>>>;
  using Trail = std::array<const Origin *, warpSize>;

  /// Of the first element at `place` that is not finite: its address, and which it is.
  static std::pair<uint64_t, Severity> findIn(const Place &place, uint64_t bytes);
  static Form formOf(llvm::StringRef opcode);
  void findSpecialCases(const Program &program);
  static ProgramKey programOf(const Warp &warp);
  const Origin *inherited(const Warp &warp, unsigned lane) const;
  const Origin *originHere(const Warp &warp, unsigned lane, Severity severity);

  std::vector<Form> forms;                          ///< Beside the program's code.
  std::map<ProgramKey, std::deque<Origin>> origins; ///< In the order in which they were made.
  std::map<ProgramKey, Severity> loaded;            ///< The worst that each program has read.
  bool anyLoadedNaN = false;
  llvm::DenseSet<uint32_t> constants;                              ///< By register.
  llvm::DenseMap<std::pair<const Warp *, uint32_t>, Trail> trails; ///< By register.
};

} // namespace despina::sim
