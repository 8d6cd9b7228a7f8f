// `x[index]` of a tile, to read it and to assign to it, by NumPy's rules for integers, slices,
// `None` and `...`.
//
// An integer may be known only at run time, and so may a slice's start if its length is constant,
// as in `x[4 * i : 4 * i + 4]`. The program stops if such an index is out of range.

#pragma once

#include "frontend/Builder.h"

namespace despina::frontend {

FailureOr<Tensor> selectItems(Builder &builder, Tensor tile, const Val &index);

/// `tile` with `value`, cast and broadcast, in place of what `index` selects.
FailureOr<Tensor> replaceItems(Builder &builder, Tensor tile, const Val &index, const Val &value);

} // namespace despina::frontend
