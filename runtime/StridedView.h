// Which bytes between the first and the last of a strided array are its own. The columns
// `x[:, :3]` of a 4 x 8 matrix of floats are four runs of 12 bytes, 32 bytes apart.

#pragma once

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <optional>

namespace despina {

class StridedView {
public:
  struct Axis {
    uint64_t strideBytes, extent;
  };

  /// Nothing if the axes interleave, since an offset then has no one index.
  static std::optional<StridedView> of(llvm::SmallVector<Axis> axes, uint64_t elementBytes) {
    llvm::erase_if(axes, [](Axis axis) { return axis.strideBytes == 0 || axis.extent < 2; });
    llvm::sort(axes, [](Axis a, Axis b) { return a.strideBytes < b.strideBytes; });
    StridedView view;
    uint64_t span = view.runBytes = elementBytes;
    for (Axis axis : axes) {
      bool extendsRun = view.axes.empty() && axis.strideBytes <= span;
      if (!extendsRun && axis.strideBytes < span)
        return std::nullopt;
      span += axis.strideBytes * (axis.extent - 1);
      if (extendsRun)
        view.runBytes = span;
      else
        view.axes.push_back(axis);
    }
    return view;
  }

  /// The first byte in [begin, end) that is in a gap. Offsets count from the array's lowest byte.
  std::optional<uint64_t> findGap(uint64_t begin, uint64_t end) const {
    while (begin < end) {
      uint64_t inRun = begin;
      for (Axis axis : llvm::reverse(axes))
        inRun -= std::min(inRun / axis.strideBytes, axis.extent - 1) * axis.strideBytes;
      if (inRun >= runBytes)
        return begin;
      begin += runBytes - inRun;
    }
    return std::nullopt;
  }

private:
  uint64_t runBytes = 0;
  llvm::SmallVector<Axis, 2> axes; ///< From the shortest stride up.
};

} // namespace despina
