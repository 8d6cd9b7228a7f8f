// Block pointers and tensor descriptors. Both are records of scalars, and each access expands to
//
//     base + Σ (offset + arange) * stride      where 0 <= offset + arange < shape
//
// from which the passes recover a view, as they do from any such expression.

#include "frontend/builtins/Access.h"
#include "frontend/evaluate/Constants.h"

namespace despina::frontend {

using enum Operator;

namespace {

/// The fields of either record.
struct Block {
  explicit Block(const Record &record)
      : base(*record.items[0].as<Tensor>()), shape(record.items[1].asTuple()->items),
        strides(record.items[2].asTuple()->items), last(record.items[4]) {
    for (const Val &extent : record.items[3].asTuple()->items)
      extents.push_back(extent.toInt64().value_or(1));
  }

  Tensor base;
  ArrayRef<Val> shape;
  ArrayRef<Val> strides;
  Shape extents;
  const Val &last; ///< A block pointer's offsets, or whether a descriptor pads with NaN.
};

/// The elements at the given indices, a vector of them along each axis.
FailureOr<Access> accessAt(Builder &builder, const Block &block, ArrayRef<Tensor> indices,
                           ArrayRef<int64_t> checkedAxes) {
  Access access{block.base};
  for (auto [axis, vector] : llvm::enumerate(indices)) {
    Tensor index = builder.alongAxis(vector, axis, indices.size());
    Tensor offset = index;
    if (!areEqual(builder.folded(block.strides[axis]), Val::integer(1)))
      offset =
          TRY(builder.binary(Mul, TRY(builder.cast(index, DType::Int64)), block.strides[axis]));
    access.pointers = TRY(builder.binary(Add, access.pointers, offset));
    if (!llvm::is_contained(checkedAxes, axis))
      continue;
    Tensor inside = TRY(builder.binary(BitAnd, TRY(builder.binary(Ge, index, Val::integer(0))),
                                       TRY(builder.binary(Lt, index, block.shape[axis]))));
    access.mask = access.mask ? TRY(builder.binary(BitAnd, *access.mask, inside)) : inside;
  }
  if (access.mask)
    access.mask = TRY(builder.broadcastTo(*access.mask, access.pointers.shape()));
  return access;
}

FailureOr<Access> accessWindow(Builder &builder, const Block &block, ArrayRef<Val> offsets,
                               ArrayRef<int64_t> checkedAxes) {
  llvm::SmallVector<Tensor> indices;
  for (auto [offset, extent] : llvm::zip_equal(offsets, block.extents))
    indices.push_back(TRY(builder.binary(Add, offset, builder.arange(0, extent))));
  return accessAt(builder, block, indices, checkedAxes);
}

/// Widens to int32 or int64.
FailureOr<Tensor> toSigned(Builder &builder, Tensor value) {
  bool fitsInt32 = value.dtype.bits() < 32 || value.dtype == DType::Int32;
  return builder.cast(value, fitsInt32 ? DType::Int32 : DType::Int64);
}

/// A signed scalar for each of `rank` axes.
FailureOr<std::vector<Val>> perAxis(Builder &builder, const Argument &argument, size_t rank) {
  std::vector<Val> values;
  for (const Argument &item : argument.items())
    values.emplace_back(TRY(toSigned(builder, TRY(item.integerScalar()))));
  if (values.size() != rank)
    return argument.mustBe("one integer for each of " + llvm::Twine(rank) + " axes");
  return values;
}

FailureOr<Record> makeBlock(Call &call, Record::Kind kind) {
  Tensor base = TRY(call["base"].pointer());
  if (base.rank() > 0)
    return call["base"].mustBe("one pointer");
  if (base.dtype.pointee().isBool())
    base.dtype = DType(DType::Int8).pointer();
  Shape extents = TRY(call["block_shape"].shape());
  if (extents.empty())
    return call["block_shape"].mustBe("the shape of a tile");
  Val shape = Val::tuple(TRY(perAxis(call.builder, call["shape"], extents.size())));
  std::vector<Val> strides = TRY(perAxis(call.builder, call["strides"], extents.size()));
  // A constant stride stays one in a loop that advances the block pointer.
  for (Val &stride : strides)
    stride = call.builder.folded(TRY(call.builder.cast(*stride.as<Tensor>(), DType::Int64)));
  return Record{kind, {base, shape, Val::tuple(std::move(strides)), Val::tupleOf(extents)}};
}

FailureOr<Val> makeBlockPointer(Call &call) {
  Record record = TRY(makeBlock(call, Record::Kind::BlockPointer));
  size_t rank = record.items[3].asTuple()->items.size();
  Shape order = TRY(call["order"].integers());
  llvm::sort(order);
  if (!llvm::equal(order, llvm::seq<int64_t>(static_cast<int64_t>(rank))))
    return call["order"].mustBe("a permutation of the " + llvm::Twine(rank) + " axes");
  record.items.push_back(Val::tuple(TRY(perAxis(call.builder, call["offsets"], rank))));
  return Val(std::move(record));
}

FailureOr<Val> advance(Call &call) {
  Argument base = call["base"];
  if (!base.value.asRecord(Record::Kind::BlockPointer))
    return base.mustBe("a block pointer");
  Record record = *base.value.asRecord();
  std::vector<Val> offsets = record.items[4].asTuple()->items;
  std::vector<Val> steps = TRY(perAxis(call.builder, call["offsets"], offsets.size()));
  for (auto [offset, step] : llvm::zip_equal(offsets, steps))
    if (isTruthy(call.builder.folded(step)))
      offset = TRY(call.builder.binary(Add, offset, step));
  record.items[4] = Val::tuple(std::move(offsets));
  return Val(std::move(record));
}

FailureOr<Val> makeDescriptor(Call &call) {
  Record record = TRY(makeBlock(call, Record::Kind::Descriptor));
  bool padsWithNaN = TRY(call["padding_option"].choice(false, {{"zero", false}, {"nan", true}}));
  TRY(paddingValue(call.builder, record.items[0].as<Tensor>()->dtype.pointee(), padsWithNaN));
  llvm::append_values(record.items, Val(padsWithNaN), /*roundsToTF32=*/Val(false));
  return Val(std::move(record));
}

FailureOr<Block> descriptorOf(Call &call) {
  const Record *record = call.arguments[0].value.asRecord(Record::Kind::Descriptor);
  if (!record)
    return call[0].mustBe("a tensor descriptor");
  return Block(*record);
}

/// A window at `offsets`, or for a gather or a scatter, one row at each of `x_offsets`.
FailureOr<Access> accessDescriptor(Call &call, const Block &block) {
  Builder &builder = call.builder;
  size_t rank = block.extents.size();
  auto allAxes = llvm::to_vector(llvm::seq<int64_t>(static_cast<int64_t>(rank)));
  if (call.row.detail != "rows")
    return accessWindow(builder, block, TRY(perAxis(builder, call["offsets"], rank)), allAxes);

  if (rank != 2 || block.extents[0] != 1)
    return call[0].mustBe("a descriptor whose block is one row");
  Tensor rows = TRY(call["x_offsets"].tile());
  if (rows.rank() != 1 || !rows.dtype.isInteger())
    return call["x_offsets"].mustBe("a vector of integers");
  Tensor first = TRY(toSigned(builder, TRY(call["y_offset"].integerScalar())));
  Tensor columns = TRY(builder.binary(Add, first, builder.arange(0, block.extents[1])));
  return accessAt(builder, block, {TRY(toSigned(builder, rows)), columns}, allAxes);
}

FailureOr<Val> loadDescriptor(Call &call) {
  Block block = TRY(descriptorOf(call));
  Access access = TRY(accessDescriptor(call, block));
  std::optional<Tensor> padding =
      TRY(paddingValue(call.builder, block.base.dtype.pointee(), isTruthy(block.last)));
  Tensor loaded = TRY(emitLoad(call.builder, access, padding));
  if (isTruthy(call.arguments[0].value.asRecord()->items[5]))
    loaded = call.builder.emit<tile::RoundToTF32Op>(loaded.dtype, loaded.ir);
  return Val(loaded);
}

FailureOr<Val> writeDescriptor(Call &call) {
  Access access = TRY(accessDescriptor(call, TRY(descriptorOf(call))));
  Tensor value = TRY(call["value"].tensor());
  if (value.shape() != access.pointers.shape())
    return call["value"].mustBe("a tile of shape " + formatShape(access.pointers.shape()));
  access.semantic = tile::Semantic::Relaxed;
  if (StringRef operation = call.row.name(); operation.consume_front("atomic_"))
    TRY(emitAtomic(call.builder, operation, access, value));
  else
    TRY(emitStore(call.builder, access, value));
  return Val();
}

constexpr Builtin rows[] = {
    {"tl.make_block_ptr(base, shape, strides, offsets, block_shape, order)", makeBlockPointer},
    {"tl.advance(base, offsets)", advance, Builtin::AlsoMethod},
    {"tl.make_tensor_descriptor(base, shape, strides, block_shape, padding_option='zero')",
     makeDescriptor},
    {"tl.load_tensor_descriptor(desc, offsets)", loadDescriptor},
    {"tl.store_tensor_descriptor(desc, offsets, value)", writeDescriptor},
    {"descriptor.load(self, offsets)", loadDescriptor},
    {"descriptor.store(self, offsets, value)", writeDescriptor},
    {"descriptor.gather(self, x_offsets, y_offset)", loadDescriptor, Builtin::Free, "rows"},
    {"descriptor.scatter(self, value, x_offsets, y_offset)", writeDescriptor, Builtin::Free,
     "rows"},
    {"descriptor.atomic_add(self, offsets, value)", writeDescriptor},
    {"descriptor.atomic_max(self, offsets, value)", writeDescriptor},
    {"descriptor.atomic_min(self, offsets, value)", writeDescriptor},
    {"descriptor.atomic_and(self, offsets, value)", writeDescriptor},
    {"descriptor.atomic_or(self, offsets, value)", writeDescriptor},
    {"descriptor.atomic_xor(self, offsets, value)", writeDescriptor},
};

} // namespace

FailureOr<Access> accessBlock(Builder &builder, const Record &blockPointer,
                              const Argument &boundaryCheck) {
  Block block(blockPointer);
  Shape checkedAxes;
  if (!boundaryCheck.isNone())
    for (const Argument &axis : boundaryCheck.items())
      checkedAxes.push_back(static_cast<int64_t>(TRY(axis.axis(block.extents.size()))));
  return accessWindow(builder, block, block.last.asTuple()->items, checkedAxes);
}

FailureOr<std::optional<Tensor>> paddingValue(Builder &builder, DType type, bool isNaN) {
  if (isNaN && !type.isFloat())
    return builder.error() << "cannot pad a block of " << type << " with NaN";
  return isNaN ? std::optional(builder.constant(std::nan(""), type)) : std::nullopt;
}

ArrayRef<Builtin> descriptorBuiltins() { return rows; }

} // namespace despina::frontend
