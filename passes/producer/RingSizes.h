// How many stages each ring of the copy engine gets, out of the shared memory there is.

#pragma once

#include "ir/Dialect.h"
#include "ir/Options.h"

namespace despina {

struct RingRequest {
  enum class Use : uint8_t {
    EachTrip, ///< Loads in the innermost loops.
    EachTile, ///< Loads ahead of such a loop.
    Staging,  ///< Stores.
    Mail,     ///< The values of atomics.
  };

  llvm::SmallVector<tile::BufferType, 2> buffers;
  Use use;
  unsigned wish = 1;
  unsigned stages = 1;

  tile::RingType type() const;
};

/// Sets every request's `stages`, beside `otherBytes` that the kernel needs for other things. With
/// `mayExceedWishes`, spare memory becomes further stages. Fails if one stage each is too much.
mlir::LogicalResult sizeRings(llvm::MutableArrayRef<RingRequest> rings, unsigned otherBytes,
                              bool mayExceedWishes, mlir::func::FuncOp kernel);

} // namespace despina
