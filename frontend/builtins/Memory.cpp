// Loads, stores and atomics.

#include "frontend/builtins/Access.h"

namespace despina::frontend {

using tile::AtomicKind;
using tile::Cache;

/// A boolean is a byte in memory.
static DType storedType(const Access &access) {
  DType element = access.pointers.dtype.pointee();
  return element.isBool() ? DType::Int8 : element;
}

static FailureOr<mlir::Value> toStored(Builder &builder, const Access &access, Tensor value) {
  value = TRY(builder.cast(value, access.pointers.dtype.pointee()));
  value = TRY(builder.cast(value, storedType(access)));
  return TRY(builder.broadcastTo(value, access.pointers.shape())).ir;
}

static mlir::Value maskOf(const Access &access) { return access.mask ? access.mask->ir : nullptr; }

static LogicalResult checkWritable(Builder &builder, const Access &access) {
  if (access.pointers.dtype.isConst)
    return builder.error() << "cannot write through a pointer that is marked tl.const";
  return success();
}

FailureOr<Tensor> emitLoad(Builder &builder, const Access &access, std::optional<Tensor> other) {
  mlir::Value fill = other && access.mask ? TRY(toStored(builder, access, *other)) : nullptr;
  DType stored = storedType(access);
  auto op = builder.create<tile::LoadOp>(builder.typeOf(stored, access.pointers.shape()),
                                         access.pointers.ir, maskOf(access), fill, access.cache,
                                         access.eviction, access.isVolatile);
  return builder.cast({op, stored}, access.pointers.dtype.pointee());
}

LogicalResult emitStore(Builder &builder, const Access &access, Tensor value) {
  TRY(checkWritable(builder, access));
  builder.create<tile::StoreOp>(access.pointers.ir, TRY(toStored(builder, access, value)),
                                maskOf(access), access.cache, access.eviction);
  return success();
}

static FailureOr<Tensor> emitAtomicOp(Builder &builder, AtomicKind kind, const Access &access,
                                      Tensor value) {
  mlir::Value stored = TRY(toStored(builder, access, value));
  return Tensor{builder.create<tile::AtomicOp>(stored.getType(), kind, access.semantic,
                                               access.scope, access.pointers.ir, stored,
                                               maskOf(access)),
                storedType(access)};
}

/// Floats at or above zero are ordered as their bits are as signed integers, and those below zero
/// in reverse as unsigned ones.
static FailureOr<Tensor> emitFloatExtremum(Builder &builder, bool isMaximum, const Access &access,
                                           Tensor value) {
  DType type = storedType(access);
  DType integer = type.bits() == 32 ? DType::Int32 : DType::Int64;
  Tensor bits = TRY(builder.bitcast({TRY(toStored(builder, access, value)), type}, integer));
  Tensor isNegative = TRY(builder.binary(Operator::Lt, bits, Val::integer(0)));
  Access part = access;
  part.pointers = TRY(builder.cast(access.pointers, integer.pointer()));
  auto update = [&](Tensor where, AtomicKind kind) -> FailureOr<Tensor> {
    part.mask = access.mask ? TRY(builder.binary(Operator::BitAnd, *access.mask, where)) : where;
    return emitAtomicOp(builder, kind, part, bits);
  };
  Tensor above = TRY(update(TRY(builder.unary(Operator::Not, isNegative)),
                            isMaximum ? AtomicKind::Max : AtomicKind::Min));
  Tensor below = TRY(update(isNegative, isMaximum ? AtomicKind::UMin : AtomicKind::UMax));
  return builder.bitcast(TRY(builder.select(isNegative, below, above)), type);
}

FailureOr<Tensor> emitAtomic(Builder &builder, StringRef operation, const Access &access,
                             Tensor value) {
  TRY(checkWritable(builder, access));
  DType type = access.pointers.dtype.pointee();
  bool isHalf = type.isFloat() && type.bits() == 16;
  bool isExtremum = operation == "max" || operation == "min";
  if (type.isPointer() || (type.bits() < 32 && !(isHalf && (isExtremum || operation == "add"))))
    return builder.error() << "there is no atomic '" << operation << "' for " << type << note
                           << "atomics take 32-bit and 64-bit numbers, and 'add', 'max' and 'min' "
                              "also 16-bit floats";
  if (isHalf && isExtremum)
    return emitAtomicOp(builder, operation == "max" ? AtomicKind::Max : AtomicKind::Min, access,
                        value);
  if (type.isFloat() && isExtremum)
    return emitFloatExtremum(builder, operation == "max", access, value);
  auto kind = llvm::StringSwitch<AtomicKind>(operation)
                  .Case("add", type.isFloat() ? AtomicKind::FAdd : AtomicKind::Add)
                  .Case("max", type.isSigned() ? AtomicKind::Max : AtomicKind::UMax)
                  .Case("min", type.isSigned() ? AtomicKind::Min : AtomicKind::UMin)
                  .Case("and", AtomicKind::And)
                  .Case("or", AtomicKind::Or)
                  .Case("xor", AtomicKind::Xor)
                  .Default(AtomicKind::Exchange);
  if (type.isFloat() && kind != AtomicKind::FAdd && kind != AtomicKind::Exchange)
    return builder.error() << "atomic '" << operation << "' takes integers, not " << type;
  return emitAtomicOp(builder, kind, access, value);
}

namespace {

/// With `mayGrow`, the pointers are broadcast against the mask, and not only the mask to them.
FailureOr<Access> accessTile(Call &call, bool mayGrow) {
  Access access{TRY(call["pointer"].pointer())};
  Argument mask = call["mask"];
  if (mask.isNone() || mask.value.isIdentical(true))
    return access;
  std::array both = {access.pointers, TRY(mask.mask())};
  if (both[0].rank() == 0 && both[1].rank() > 0)
    return mask.mustBe("a scalar, as the pointer is");
  if (mayGrow)
    TRY(call.builder.broadcast(both));
  access.pointers = both[0];
  access.mask = TRY(call.builder.broadcastTo(both[1], both[0].shape()));
  return access;
}

/// Of a load or a store, which also take a block pointer.
FailureOr<Access> accessEither(Call &call, bool isLoad) {
  Argument pointer = call["pointer"];
  Argument boundaryCheck = call["boundary_check"];
  const Record *block = pointer.value.asRecord(Record::Kind::BlockPointer);
  if (block && !call["mask"].isNone())
    return call["mask"].error() << "a block pointer takes 'boundary_check' in place of a mask";
  if (!block && !boundaryCheck.isNone() && !boundaryCheck.items().empty())
    return boundaryCheck.error() << "'boundary_check' is for block pointers; use a mask";

  Access access =
      TRY(block ? accessBlock(call.builder, *block, boundaryCheck) : accessTile(call, isLoad));
  Argument cache = call["cache_modifier"];
  access.cache = TRY(
      isLoad
          ? cache.choice(
                Cache::Default,
                {{".ca", Cache::CA}, {".cg", Cache::CG}, {".cs", Cache::CS}, {".cv", Cache::CV}})
          : cache.choice(
                Cache::Default,
                {{".wb", Cache::WB}, {".cg", Cache::CG}, {".cs", Cache::CS}, {".wt", Cache::WT}}));
  using enum tile::Eviction;
  access.eviction =
      TRY(call["eviction_policy"].choice(Normal, {{"evict_first", First}, {"evict_last", Last}}));
  return access;
}

FailureOr<Val> load(Call &call) {
  Builder &builder = call.builder;
  Access access = TRY(accessEither(call, /*isLoad=*/true));
  access.isVolatile = TRY(call["volatile"].flag());
  bool padsWithNaN = TRY(call["padding_option"].choice(false, {{"zero", false}, {"nan", true}}));
  bool isBlock = call["pointer"].value.asRecord() != nullptr;
  if (padsWithNaN && !isBlock)
    return call["padding_option"].error() << "'padding_option' is for block pointers; use 'other'";

  std::optional<Tensor> other =
      TRY(paddingValue(builder, access.pointers.dtype.pointee(), padsWithNaN));
  if (!call["other"].isNone()) {
    if (call["mask"].isNone())
      return call["other"].error() << "'other' has no effect without a mask";
    other = TRY(call["other"].tensor());
    if (access.mask && access.pointers.rank() > 0 && other->rank() > 0) {
      std::array all = {access.pointers, *access.mask, *other};
      TRY(builder.broadcast(all));
      std::tie(access.pointers, access.mask) = std::pair(all[0], all[1]);
    }
  }
  return Val(TRY(emitLoad(builder, access, other)));
}

FailureOr<Val> store(Call &call) {
  Access access = TRY(accessEither(call, /*isLoad=*/false));
  Tensor value = TRY(call["value"].tensor());
  if (access.pointers.rank() == 0 && value.rank() > 0)
    return call["value"].mustBe("a scalar, as the pointer is");
  TRY(emitStore(call.builder, access, value));
  return Val();
}

/// A load can only acquire, and a store only release.
LogicalResult readOrdering(Call &call, Access &access) {
  using enum tile::Semantic;
  using enum tile::Scope;
  Argument sem = call["sem"];
  if (call.row.name() == "atomic_load")
    access.semantic = TRY(sem.choice(Acquire, {{"relaxed", Relaxed}, {"acquire", Acquire}}));
  else if (call.row.name() == "atomic_store")
    access.semantic = TRY(sem.choice(Release, {{"relaxed", Relaxed}, {"release", Release}}));
  else
    access.semantic = TRY(sem.choice(
        AcqRel,
        {{"relaxed", Relaxed}, {"acquire", Acquire}, {"release", Release}, {"acq_rel", AcqRel}}));
  access.scope = TRY(call["scope"].choice(Gpu, {{"gpu", Gpu}, {"cta", Cta}, {"sys", Sys}}));
  return success();
}

FailureOr<Val> atomic(Call &call) {
  Access access = TRY(accessTile(call, /*mayGrow=*/true));
  TRY(readOrdering(call, access));
  Tensor value = TRY(call["val"].tensor());
  if (access.pointers.rank() > 0) {
    std::array both = {access.pointers, value};
    TRY(call.builder.broadcast(both));
    access.pointers = both[0];
    if (access.mask)
      access.mask = TRY(call.builder.broadcastTo(*access.mask, both[0].shape()));
  }
  return Val(TRY(emitAtomic(call.builder, call.row.name().split('_').second, access, value)));
}

template <AtomicKind kind>
FailureOr<Val> atomicMove(Call &call) {
  Builder &builder = call.builder;
  Access access = TRY(accessTile(call, /*mayGrow=*/kind == AtomicKind::Load));
  TRY(readOrdering(call, access));
  DType type = access.pointers.dtype.pointee();
  if (type.isPointer())
    return call["pointer"].mustBe("a pointer to numbers");
  if (kind == AtomicKind::Load)
    return Val(TRY(
        builder.cast(TRY(emitAtomicOp(builder, kind, access, builder.constant(0, type))), type)));
  TRY(checkWritable(builder, access));
  TRY(emitAtomicOp(builder, kind, access, TRY(call["val"].tensor())));
  return Val();
}

FailureOr<Val> compareAndSwap(Call &call) {
  Builder &builder = call.builder;
  Access access{TRY(call["pointer"].pointer())};
  TRY(readOrdering(call, access));
  TRY(checkWritable(builder, access));
  DType type = access.pointers.dtype.pointee();
  if (type.bits() < 16 || type.isPointer())
    return call["pointer"].mustBe("a pointer to 16-bit, 32-bit or 64-bit numbers");
  mlir::Value expected = TRY(toStored(builder, access, TRY(call["cmp"].tensor())));
  mlir::Value value = TRY(toStored(builder, access, TRY(call["val"].tensor())));
  return Val(
      Tensor{builder.create<tile::CompareExchangeOp>(value.getType(), access.semantic, access.scope,
                                                     access.pointers.ir, expected, value),
             type});
}

constexpr auto method = Builtin::AlsoMethod;
constexpr Builtin rows[] = {
    {"tl.load(pointer, mask=None, other=None, boundary_check=(), padding_option='', "
     "cache_modifier='', eviction_policy='', volatile=False)",
     load},
    {"tl.store(pointer, value, mask=None, boundary_check=(), cache_modifier='', "
     "eviction_policy='')",
     store, method},
    {"tl.atomic_load(pointer, mask=None, sem=None, scope=None)", atomicMove<AtomicKind::Load>,
     method},
    {"tl.atomic_store(pointer, val, mask=None, sem=None, scope=None)",
     atomicMove<AtomicKind::Store>, method},
    {"tl.atomic_add(pointer, val, mask=None, sem=None, scope=None)", atomic, method},
    {"tl.atomic_max(pointer, val, mask=None, sem=None, scope=None)", atomic, method},
    {"tl.atomic_min(pointer, val, mask=None, sem=None, scope=None)", atomic, method},
    {"tl.atomic_and(pointer, val, mask=None, sem=None, scope=None)", atomic, method},
    {"tl.atomic_or(pointer, val, mask=None, sem=None, scope=None)", atomic, method},
    {"tl.atomic_xor(pointer, val, mask=None, sem=None, scope=None)", atomic, method},
    {"tl.atomic_xchg(pointer, val, mask=None, sem=None, scope=None)", atomic, method},
    {"tl.atomic_cas(pointer, cmp, val, sem=None, scope=None)", compareAndSwap, method},
};

} // namespace

ArrayRef<Builtin> memoryBuiltins() { return rows; }

} // namespace despina::frontend
