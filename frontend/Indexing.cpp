#include "frontend/Indexing.h"

#include "frontend/evaluate/Constants.h"
#include "ir/Dialect.h"

#include "llvm/ADT/MapVector.h"

namespace despina::frontend {
namespace {

namespace arith = mlir::arith;
using enum Operator;

/// The places that an index takes along one axis.
struct Pick {
  Val start; ///< An integer, or an int32 scalar.
  int64_t step, count;
};

struct Selection {
  llvm::SmallVector<Pick, 4> picks; ///< One for each axis of the tile.
  Shape shape;                      ///< Of the result.

  Shape counts() const {
    return llvm::map_to_vector<4>(picks, [](const Pick &pick) { return pick.count; });
  }
};

/// A sum of multiples of values. The null value stands for 1.
using Terms = llvm::SmallMapVector<mlir::Value, uint64_t, 4>;

/// Whether two values are one expression written twice, such as `i % 4`.
bool isAlike(mlir::Value a, mlir::Value b, unsigned depth = 8) {
  using Equivalence = mlir::OperationEquivalence;
  mlir::Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
  if (a == b || !depth || !first || !second)
    return a == b;
  auto areAlike = [&](mlir::Value x, mlir::Value y) {
    return mlir::success(isAlike(x, y, depth - 1));
  };
  return first->getNumResults() == 1 && !first->getNumRegions() &&
         mlir::isMemoryEffectFree(first) &&
         Equivalence::isEquivalentTo(first, second, areAlike, nullptr,
                                     Equivalence::IgnoreLocations);
}

void addTerms(Terms &terms, mlir::Value value, uint64_t factor, unsigned depth = 8) {
  mlir::Operation *op = depth > 0 ? value.getDefiningOp() : nullptr;
  llvm::APInt constant;
  if (mlir::matchPattern(value, mlir::m_ConstantInt(&constant))) {
    terms[nullptr] += factor * constant.getSExtValue();
    return;
  }
  if (llvm::isa_and_present<arith::AddIOp, arith::SubIOp>(op)) {
    addTerms(terms, op->getOperand(0), factor, depth - 1);
    return addTerms(terms, op->getOperand(1), llvm::isa<arith::SubIOp>(op) ? -factor : factor,
                    depth - 1);
  }
  if (llvm::isa_and_present<arith::MulIOp>(op))
    for (unsigned side : {0, 1})
      if (mlir::matchPattern(op->getOperand(side), mlir::m_ConstantInt(&constant)))
        return addTerms(terms, op->getOperand(1 - side), factor * constant.getSExtValue(),
                        depth - 1);
  auto *twin =
      llvm::find_if(terms, [&](auto term) { return term.first && isAlike(term.first, value); });
  terms[twin == terms.end() ? value : twin->first] += factor;
}

/// `stop - start`, if their run-time parts cancel.
std::optional<int64_t> distanceBetween(const Val &start, const Val &stop) {
  if (!start.is<Tensor>() || !stop.is<Tensor>())
    return std::nullopt;
  Terms terms;
  addTerms(terms, stop.as<Tensor>()->ir, 1);
  addTerms(terms, start.as<Tensor>()->ir, -1);
  if (llvm::any_of(terms, [](auto term) { return term.first && term.second != 0; }))
    return std::nullopt;
  return static_cast<int64_t>(terms.lookup(nullptr));
}

/// A run-time index as an int32, which must lie from `least` to `most`.
FailureOr<Tensor> checkedIndex(Builder &builder, Tensor index, int64_t least, int64_t most,
                               int64_t extent) {
  if (!index.dtype.isInteger() || index.dtype.isBool() || index.rank() > 0)
    return builder.error() << "a tile's index must be an integer scalar, but it is " << index
                           << note << "to pick several elements, use tl.gather or tl.where";
  Tensor fits = TRY(builder.binary(Le, index, Val::integer(most)));
  if (index.dtype.isSigned())
    fits = TRY(builder.binary(BitAnd, fits, TRY(builder.binary(Ge, index, Val::integer(least)))));
  builder.require(fits, "this index is out of range for a length of " + llvm::Twine(extent));
  return builder.cast(index, DType::Int32);
}

FailureOr<Pick> pickOne(Builder &builder, const Val &index, int64_t extent) {
  Val known = builder.folded(index);
  if (known.is<bool>())
    return builder.error() << "a boolean cannot index a tile";
  if (!known.is<Tensor>())
    return Pick{Val::integer(TRY(resolveIndex(builder, known, extent))), 1, 1};
  Tensor place = TRY(checkedIndex(builder, *known.as<Tensor>(), -extent, extent - 1, extent));
  Tensor fromEnd = TRY(builder.binary(Add, place, Val::integer(extent)));
  return Pick{TRY(builder.select(TRY(builder.binary(Lt, place, Val::integer(0))), fromEnd, place)),
              1, 1};
}

FailureOr<Pick> pickSlice(Builder &builder, const Record &slice, int64_t extent) {
  Val start = builder.folded(slice.items[0]);
  Val stop = builder.folded(slice.items[1]);
  if (!start.is<Tensor>() && !stop.is<Tensor>()) {
    Progression picked = TRY(resolveSlice(builder, slice, extent));
    if (picked.count == 0)
      return builder.error() << "this slice is empty, and a tile cannot be";
    return Pick{Val::integer(picked.start), picked.count == 1 ? 1 : picked.step, picked.count};
  }
  std::optional<int64_t> count = distanceBetween(start, stop);
  if (!count || !slice.items[2].isNone())
    return builder.error() << "a slice's length must be known at compile time" << note
                           << "one that starts at run time is written 'i : i + N', with no step";
  if (*count < 1 || *count > extent)
    return builder.error() << "cannot take " << *count << " elements from a length of " << extent;
  return Pick{TRY(checkedIndex(builder, *start.as<Tensor>(), 0, extent - *count, extent)), 1,
              *count};
}

bool isWhole(const Val &index) {
  const Record *slice = index.asRecord(Record::Kind::Slice);
  return slice && llvm::all_of(slice->items, [](const Val &bound) { return bound.isNone(); });
}

FailureOr<Selection> resolve(Builder &builder, Tensor tile, const Val &whole) {
  const Record *tuple = whole.asTuple();
  if (tuple && tuple->isList() && llvm::any_of(tuple->items, [](const Val &item) {
        return item.isNumber() || item.is<Tensor>() || item.asTuple();
      }))
    return builder.error() << "a list cannot index a tile" << note
                           << "write x[i, j] for one element, and use tl.gather for several";
  ArrayRef<Val> indices = tuple ? ArrayRef(tuple->items) : whole;
  if (llvm::count_if(indices, [](const Val &each) { return each.is<Ellipsis>(); }) > 1)
    return builder.error() << "an index may have only one '...'";
  size_t consuming = llvm::count_if(
      indices, [](const Val &each) { return !each.isNone() && !each.is<Ellipsis>(); });

  Selection selection;
  auto &[picks, shape] = selection;
  auto keepAxesUpTo = [&](size_t end) {
    while (picks.size() < end) {
      shape.push_back(tile.shape()[picks.size()]);
      picks.push_back({Val::integer(0), 1, shape.back()});
    }
  };
  for (const Val &index : indices) {
    if (index.isNone()) {
      shape.push_back(1);
    } else if (index.is<Ellipsis>()) {
      keepAxesUpTo(tile.rank() - std::min(consuming, tile.rank()));
    } else if (picks.size() == tile.rank()) {
      // Triton has let `x[:, None]` pass for a scalar, and `x[:, :]` for a vector.
      if (!isWhole(index))
        return builder.error() << "too many indices for " << tile;
    } else {
      const Record *slice = index.asRecord(Record::Kind::Slice);
      int64_t extent = tile.shape()[picks.size()];
      picks.push_back(
          TRY(slice ? pickSlice(builder, *slice, extent) : pickOne(builder, index, extent)));
      if (slice)
        shape.push_back(picks.back().count);
      --consuming;
    }
  }
  keepAxesUpTo(tile.rank());
  TRY(builder.checkShape(shape));
  return selection;
}

/// The elements of `source` at `places`, which is a scalar or a vector, along one axis.
FailureOr<Tensor> gather(Builder &builder, Tensor source, Tensor places, size_t axis) {
  Shape shape(source.shape());
  shape[axis] = places.size();
  if (places.rank() > 0)
    places = builder.alongAxis(places, axis, source.rank());
  return builder.emit<tile::GatherOp>(source.dtype, builder.typeOf(source.dtype, shape), source.ir,
                                      TRY(builder.broadcastTo(places, shape)).ir, axis);
}

/// A tile that holds `part` at the places picked along an axis of `extent`, and anything elsewhere.
/// `offsets` is each place's distance from the first that is picked.
FailureOr<Tensor> spread(Builder &builder, Tensor part, size_t axis, const Pick &pick,
                         Tensor offsets) {
  int64_t extent = offsets.size();
  if (part.shape()[axis] == 1 || pick.count == extent)
    return part;

  // Repeating it needs no lookup: 0101 for `x[2:4]`, and 0011 for `x[1::2]`.
  std::optional<int64_t> start = pick.start.toInt64();
  bool repeatsWhole = start && pick.step == 1 && *start % pick.count == 0;
  bool repeatsEach = start && pick.step * pick.count == extent;
  if ((repeatsWhole || repeatsEach) && extent % pick.count == 0 &&
      llvm::isPowerOf2_64(repeatsWhole ? pick.count : pick.step)) {
    Shape split(part.shape());
    Shape merged = split;
    merged[axis] = extent;
    int64_t *copies = split.insert(split.begin() + axis + (repeatsWhole ? 0 : 1), 1);
    part = builder.reshape(part, split);
    *copies = extent / pick.count;
    return builder.reshape(TRY(builder.broadcastTo(part, split)), merged);
  }
  Tensor places = TRY(builder.binary(FloorDiv, offsets, Val::integer(pick.step)));
  places = TRY(builder.extremum(places, Val::integer(0), /*isMaximum=*/true, false));
  places = TRY(builder.extremum(places, Val::integer(pick.count - 1), /*isMaximum=*/false, false));
  return gather(builder, part, places, axis);
}

/// `value` in the type of `tile`, with an axis for each of its own: of extent 1, or as many as
/// picked.
FailureOr<Tensor> conform(Builder &builder, Tensor tile, const Selection &selection,
                          const Val &value) {
  auto refuse = [&] {
    return builder.error() << "cannot assign " << value << " to a part of " << tile << note;
  };
  Tensor part = TRY(builder.toTensor(value));
  if (tile.dtype.isPointer() || part.dtype.isPointer()) {
    if (part.dtype != tile.dtype)
      return refuse() << "their types differ; to write to memory, use tl.store";
  } else if (value.isNumber() && Builder::holds(tile.dtype, value)) {
    part = builder.constant(value, tile.dtype);
  } else if (value.isNumber() || (part.dtype.isFloat() && !tile.dtype.isFloat())) {
    return refuse() << tile.dtype << " cannot hold it; cast one of them with '.to'";
  }
  part = TRY(builder.cast(part, tile.dtype));

  ArrayRef<int64_t> given = part.shape().drop_while([](int64_t extent) { return extent == 1; });
  Shape padded(selection.shape.size() - std::min(selection.shape.size(), given.size()), 1);
  llvm::append_range(padded, given);
  if (!llvm::equal(padded, selection.shape,
                   [](int64_t own, int64_t to) { return own == to || own == 1; }))
    return refuse() << "it does not broadcast to that part's shape, "
                    << formatShape(selection.shape);

  // The part's axes longer than 1 are the tile's, in order.
  Shape shape = selection.counts();
  int64_t *next = shape.begin();
  for (auto [own, picked] : llvm::zip_equal(padded, selection.shape)) {
    if (picked > 1) {
      next = std::find(next, shape.end(), picked);
      *next++ = own;
    }
  }
  return builder.reshape(part, shape);
}

} // namespace

FailureOr<Tensor> selectItems(Builder &builder, Tensor tile, const Val &index) {
  Selection selection = TRY(resolve(builder, tile, index));
  Shape starts;
  Shape steps;
  Shape sizes;
  for (auto [pick, extent] : llvm::zip_equal(selection.picks, tile.shape())) {
    starts.push_back(pick.start.toInt64().value_or(0));
    steps.push_back(pick.step);
    sizes.push_back(pick.start.is<Tensor>() ? extent : pick.count);
  }
  tile = builder.slice(tile, starts, steps, sizes);
  for (auto [axis, pick] : llvm::enumerate(selection.picks)) {
    if (const auto *start = pick.start.as<Tensor>(); start && pick.count < sizes[axis]) {
      Tensor places = pick.count == 1
                          ? *start
                          : TRY(builder.binary(Add, *start, builder.arange(0, pick.count)));
      tile = TRY(gather(builder, tile, places, axis));
    }
  }
  return builder.reshape(tile, selection.shape);
}

FailureOr<Tensor> replaceItems(Builder &builder, Tensor tile, const Val &index, const Val &value) {
  if (tile.rank() == limits::tileRank)
    return builder.error() << "cannot assign to a part of a tile of " << tile.rank() << " axes";
  Selection selection = TRY(resolve(builder, tile, index));
  Tensor part = TRY(conform(builder, tile, selection, value));
  std::optional<Tensor> mask;
  for (auto [axis, pick, extent] : llvm::enumerate(selection.picks, tile.shape())) {
    if (pick.step < 0) {
      pick.start = Val::integer(*pick.start.toInt64() + (pick.count - 1) * pick.step);
      pick.step = -pick.step;
      part = builder.flip(part, axis);
    }
    if (pick.count == extent)
      continue;
    Tensor places = builder.arange(0, extent);
    Tensor offsets = TRY(builder.binary(Sub, places, pick.start));
    part = TRY(spread(builder, part, axis, pick, offsets));

    Tensor picked = TRY(builder.binary(pick.count == 1 ? Eq : Ge, places, pick.start));
    auto narrow = [&](Tensor condition) { picked = *builder.binary(BitAnd, picked, condition); };
    if (pick.count > 1)
      narrow(TRY(builder.binary(Le, offsets, Val::integer((pick.count - 1) * pick.step))));
    if (pick.step > 1)
      narrow(TRY(builder.binary(Eq, TRY(builder.binary(Mod, offsets, Val::integer(pick.step))),
                                Val::integer(0))));
    picked = builder.alongAxis(picked, axis, tile.rank());
    mask = mask ? TRY(builder.binary(BitAnd, *mask, picked)) : picked;
  }
  return mask ? builder.select(*mask, part, tile) : builder.broadcastTo(part, tile.shape());
}

} // namespace despina::frontend
