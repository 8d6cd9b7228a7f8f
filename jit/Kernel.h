// A kernel and the specializations of it that this process has compiled. `find` is the path of a
// warm launch: it builds one key and looks it up. Any number of threads may use a Kernel at once.

#pragma once

#include "analysis/Targets.h"
#include "jit/Background.h"
#include "jit/CompiledKernel.h"
#include "jit/Specialize.h"

#include "llvm/ADT/StringMap.h"

#include <mutex>

namespace despina {

class Kernel {
public:
  /// The code for `call`, or null if it has yet to be compiled.
  std::shared_ptr<const CompiledKernel> find(const Call &call);

  /// The code for `call`, from memory, from the disk or from `source`. `parameters` holds the
  /// call's constants and tuples; its run-time leaves are filled in here.
  llvm::Expected<std::shared_ptr<const CompiledKernel>>
  compile(const Call &call, std::vector<KernelArgument> parameters, Source &source,
          InterruptCheck isInterrupted = nullptr);

  /// The run-time arguments that such a call's writes would be aimed at. It runs only the frontend.
  static llvm::Expected<WriteTargets>
  findTargets(const Call &call, std::vector<KernelArgument> parameters, Source &source);

private:
  /// What is chosen for a call only once something has been compiled for its key.
  struct Choice {
    AliasGroups aliasGroups;
    bool flatGrid = false;
    Crowding crowding = Crowding::Ordinary;
    bool speculate = true;
  };
  /// The code for the calls that share a key.
  struct Family {
    std::vector<std::pair<Choice, std::shared_ptr<const CompiledKernel>>> members;
    std::timed_mutex compiling;
    unsigned multiprocessors = 1;
    std::optional<Crowding> statedCrowding;

    /// Sets `choice` to what `call` needs, and returns that member if there is one.
    std::shared_ptr<const CompiledKernel> choose(const Call &call, Choice &choice) const;
  };

  /// Guards `families`. A family's members change only under this and its own mutex, so either is
  /// enough to read them.
  std::mutex mutex;
  llvm::StringMap<std::shared_ptr<Family>> families;
};

/// The one simulator of each target.
Device &simulatorFor(Target target);

struct Settings;

/// The compiler's options for `target`, or an error if one of the caller's is out of range.
llvm::Expected<KernelOptions> resolveOptions(const CallOptions &given, const Settings &settings,
                                             Target target);

} // namespace despina
