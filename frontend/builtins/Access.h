// What pointer tiles, block pointers and descriptors share: each access comes down to a tile of
// pointers and a mask.

#pragma once

#include "frontend/builtins/Builtin.h"
#include "ir/Dialect.h"

namespace despina::frontend {

struct Access {
  Tensor pointers;
  std::optional<Tensor> mask; ///< Of the same shape.
  tile::Cache cache = tile::Cache::Default;
  tile::Eviction eviction = tile::Eviction::Normal;
  bool isVolatile = false;
  tile::Semantic semantic = tile::Semantic::AcqRel;
  tile::Scope scope = tile::Scope::Gpu;
};

// Each of these broadcasts and casts the value it is given to suit the pointers.
FailureOr<Tensor> emitLoad(Builder &builder, const Access &access, std::optional<Tensor> other);
LogicalResult emitStore(Builder &builder, const Access &access, Tensor value);
/// `operation` is "add", "max", "min", "and", "or", "xor" or "xchg".
FailureOr<Tensor> emitAtomic(Builder &builder, StringRef operation, const Access &access,
                             Tensor value);

/// The elements that a block pointer covers, masked along the axes in `boundaryCheck`.
FailureOr<Access> accessBlock(Builder &builder, const Record &blockPointer,
                              const Argument &boundaryCheck);
/// What a masked element of a block of `type` reads as: NaN, or nothing for zero.
FailureOr<std::optional<Tensor>> paddingValue(Builder &builder, DType type, bool isNaN);

} // namespace despina::frontend
