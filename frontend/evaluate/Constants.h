// Python's own operations, for values that are known at compile time. Here `//` rounds down and
// integers do not wrap; the rules for run-time values are in Builder.h.

#pragma once

#include "frontend/Builder.h"

namespace despina::frontend {

/// Python's `==`.
bool areEqual(const Val &a, const Val &b);

/// Python's `bool`, of anything but a Tensor or a host's object.
bool isTruthy(const Val &value);

FailureOr<Val> foldUnary(Builder &builder, Operator op, const Val &operand);
FailureOr<Val> foldBinary(Builder &builder, Operator op, const Val &left, const Val &right);

/// Python's `int` of a float.
FailureOr<Val> truncateToInteger(Builder &builder, double value);

/// The places that a slice or a range picks.
struct Progression {
  int64_t start;
  int64_t step;
  int64_t count;
};
FailureOr<Progression> resolveSlice(Builder &builder, const Record &slice, int64_t length);
/// Counts a negative index from the end.
FailureOr<int64_t> resolveIndex(Builder &builder, const Val &index, int64_t length);

/// A Dict of the pairs. Of equal keys, the last gives the value.
FailureOr<Val> makeDict(Builder &builder, ArrayRef<std::pair<Val, Val>> entries);
/// Null if `dict` lacks the key.
FailureOr<const Val *> findEntry(Builder &builder, const Record &dict, const Val &key);

/// Triton's `constexpr_type`.
Val typeOfConstant(const Val &value);

/// The keys of a dictionary, or the items of a tuple, a string, or a range with compile-time
/// bounds.
FailureOr<std::vector<Val>> itemsOf(Builder &builder, const Val &sequence);

/// A list of `items` if `like` is one, or else a plain tuple.
Val sequenceLike(const Record &like, std::vector<Val> items);
/// Strings are held as bytes, which are their characters only in ASCII.
LogicalResult checkAscii(Builder &builder, StringRef text);

/// `value`, unless it is a tuple or a string past the limits.
FailureOr<Val> checkSize(Builder &builder, Val value);

} // namespace despina::frontend
