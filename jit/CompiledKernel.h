// One specialization of a kernel, loaded on one device, and the host's share of launching it:
// working out the derived parameters and the physical grid that its KernelInfo asks for.

#pragma once

#include "jit/Call.h"
#include "jit/Compiler.h"

namespace despina {

/// The value of `expr` for one call.
int64_t evaluate(const HostExpr &expr, const Call &call);

/// The parameter that lets a kernel divide by `divisor`; see `DerivedParam::Kind::Reciprocal`.
uint64_t reciprocalOf(int64_t divisor);

class CompiledKernel {
public:
  CompiledKernel(TileProgram program, Artifact artifact, Device &device,
                 std::unique_ptr<LoadedKernel> loaded, std::string cacheKey, bool wasCached)
      : program(std::move(program)), artifact(std::move(artifact)), device(device),
        loaded(std::move(loaded)), cacheKey(std::move(cacheKey)), wasCached(wasCached) {}

  /// Whether everything that the compiler speculated on holds for `call`.
  bool accepts(const Call &call) const;

  /// `call` must be one that this accepts. On the simulator, `simulation.arrays` need hold only
  /// those that are not arguments.
  llvm::Error launch(const Call &call, const SimulatorOptions &simulation) const;

  const TileProgram program;
  const Artifact artifact;
  Device &device;
  const std::unique_ptr<LoadedKernel> loaded;
  const std::string cacheKey;
  const bool wasCached; ///< Whether it came from the disk cache.

private:
  std::array<unsigned, 3> physicalGrid(const Call &call) const;
  llvm::Error simulate(const Call &call, Launch launch, SimulatorOptions simulation) const;

  /// Only a kernel that does may start early. The wait may be in the user's own assembly.
  const bool awaitsEarlierLaunch = llvm::StringRef(artifact.ptx).contains("griddepcontrol.wait");
};

} // namespace despina
