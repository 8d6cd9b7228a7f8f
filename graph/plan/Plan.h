// What the host must do to run a partitioned graph: kernels as source, and the order of their
// launches among the host's own calls.

#pragma once

#include "mlir/IR/BuiltinOps.h"

#include <optional>
#include <string>
#include <vector>

namespace despina::graph {

/// Sizes and grids are Python expressions in the symbols `s0`, `s1`, and so on.
struct Plan {
  struct Temporary {
    std::string buffer;
    std::string type; ///< As in `tl.float32`.
    std::string size;
    std::string name;   ///< Of what it holds.
    std::string reason; ///< Why that is not kept on chip.
  };

  struct Step {
    /// The number of a `graph.call`. Without one, the step is a launch.
    std::optional<int64_t> call;
    std::string kernel, grid;
    std::vector<std::string> buffers, symbols; ///< Its arguments.
    unsigned warps = 4;
    bool asserts = false;
    bool startsEarly = false;          ///< Whether it may start while the kernel before it ends.
    double microseconds = 0;           ///< As predicted.
    std::vector<std::string> computes; ///< The names of the tensors that it computes.
    std::vector<Step> rivals; ///< Other launches that do the same, if `graph.rivals` asks for some.
  };

  std::string source; ///< A Python module that defines the kernels.
  std::vector<Temporary> temporaries;
  std::vector<Step> steps;

  /// `module` has been through `buildPipeline`.
  static Plan of(mlir::ModuleOp module);
};

} // namespace despina::graph
