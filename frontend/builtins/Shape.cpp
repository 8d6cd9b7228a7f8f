// Moving elements without computing on them.

#include "frontend/builtins/Builtin.h"
#include "ir/Dialect.h"

namespace despina::frontend {
namespace {

FailureOr<Val> broadcast(Call &call) {
  std::array both = {TRY(call[0].tensor()), TRY(call[1].tensor())};
  TRY(call.builder.broadcast(both));
  return Val::tuple({both[0], both[1]});
}

FailureOr<Val> broadcastTo(Call &call) {
  Tensor value = TRY(call["input"].tensor());
  return Val(TRY(call.builder.broadcastTo(value, TRY(call["shape"].shape()))));
}

FailureOr<Val> reshape(Call &call) {
  Tensor value = TRY(call["input"].tensor());
  Shape shape = TRY(call["shape"].shape());
  if (int64_t size = mlir::ShapedType::getNumElements(shape); size != value.size())
    return call.error() << "cannot reshape " << value << " to " << formatShape(shape) << note
                        << "the one has " << value.size() << " elements and the other " << size;
  return Val(call.builder.reshape(value, shape));
}

FailureOr<Val> item(Call &call) {
  Tensor value = TRY(call["input"].tensor());
  if (value.size() != 1)
    return call["input"].mustBe("a tile of one element");
  return Val(call.builder.reshape(value, {}));
}

FailureOr<Val> expandDims(Call &call) {
  Tensor value = TRY(call["input"].tensor());
  llvm::SmallVector<Argument, 4> axes = call["axis"].items();
  Shape shape(value.rank() + axes.size(), 0);
  for (const Argument &axis : axes)
    if (std::exchange(shape[TRY(axis.axis(shape.size()))], 1) == 1)
      return call["axis"].mustBe("distinct axes");
  const int64_t *next = value.shape().begin();
  for (int64_t &extent : shape)
    extent = extent == 0 ? *next++ : extent;
  TRY(call.builder.checkShape(shape));
  return Val(call.builder.reshape(value, shape));
}

FailureOr<Val> permute(Call &call) {
  Tensor value = TRY(call["input"].tile());
  Shape order = TRY(call["dims"].integers());
  auto identity = llvm::to_vector<4>(llvm::seq<int64_t>(static_cast<int64_t>(value.rank())));
  if (order.empty() && call.row.name() == "trans") {
    if (value.rank() < 2)
      return call["input"].mustBe("a tile with two axes or more");
    order = identity;
    std::swap(order.end()[-1], order.end()[-2]);
  }
  if (order.size() != identity.size() || !std::ranges::is_permutation(order, identity))
    return call["dims"].mustBe("a permutation of the " + llvm::Twine(value.rank()) + " axes");
  return Val(call.builder.permute(value, order));
}

FailureOr<Val> flip(Call &call) {
  Tensor value = TRY(call["x"].tile());
  size_t axis = call["dim"].isNone() ? value.rank() - 1 : TRY(call["dim"].axis(value.rank()));
  return Val(call.builder.flip(value, axis));
}

FailureOr<Val> concatenate(Call &call, Tensor a, Tensor b, size_t axis) {
  auto refuse = [&] {
    return call.error() << "cannot put " << a << " and " << b << " together" << note;
  };
  if (a.dtype != b.dtype)
    return refuse() << "their types differ; cast one with '.to'";
  Shape shape(a.shape());
  if (a.rank() == b.rank())
    shape[axis] = b.shape()[axis];
  if (ArrayRef(shape) != b.shape())
    return refuse() << "their shapes may differ only along axis " << axis;
  shape[axis] += a.shape()[axis];
  TRY(call.builder.checkShape(shape));
  return Val(call.builder.concat(a, b, axis));
}

FailureOr<Val> cat(Call &call) {
  Tensor first = TRY(call[0].tile());
  Tensor second = TRY(call[1].tile());
  return concatenate(call, first, second, TRY(call["dim"].axis(first.rank())));
}

FailureOr<Val> join(Call &call) {
  std::array both = {TRY(call[0].tensor()), TRY(call[1].tensor())};
  TRY(call.builder.broadcast(both));
  Shape shape(both[0].shape());
  shape.push_back(1);
  for (Tensor &value : both)
    value = call.builder.reshape(value, shape);
  return concatenate(call, both[0], both[1], shape.size() - 1);
}

FailureOr<Val> split(Call &call) {
  Tensor value = TRY(call[0].tile());
  if (value.shape().back() != 2)
    return call[0].mustBe("a tile whose last extent is 2");
  Shape starts(value.rank(), 0);
  Shape sizes(value.shape());
  sizes.back() = 1;
  std::vector<Val> halves;
  for (; starts.back() < 2; ++starts.back())
    halves.emplace_back(
        call.builder.reshape(call.builder.slice(value, starts, Shape(value.rank(), 1), sizes),
                             value.shape().drop_back()));
  return Val::tuple(std::move(halves));
}

FailureOr<Val> gather(Call &call) {
  Tensor source = TRY(call["src"].tile());
  Tensor index = TRY(call["index"].tile());
  size_t axis = TRY(call["axis"].axis(source.rank()));
  Shape shape(source.shape());
  if (index.rank() == source.rank())
    shape[axis] = index.shape()[axis];
  if (!index.dtype.isInteger() || ArrayRef(shape) != index.shape())
    return call["index"].mustBe("integers, shaped " + formatShape(source.shape()) +
                                " except along axis " + llvm::Twine(axis));
  Builder &builder = call.builder;
  return Val(builder.emit<tile::GatherOp>(source.dtype, builder.typeOf(source.dtype, shape),
                                          source.ir, TRY(builder.cast(index, DType::Int32)).ir,
                                          axis));
}

constexpr auto method = Builtin::AlsoMethod;
constexpr Builtin rows[] = {
    {"tl.broadcast(input, other)", broadcast},
    {"tl.broadcast_to(input, *shape)", broadcastTo, method},
    {"tl.reshape(input, *shape, can_reorder=False)", reshape, method},
    {"tl.view(input, *shape)", reshape, method},
    {"tl.item(input)", item, method},
    {"tl.expand_dims(input, axis)", expandDims, method},
    {"tl.permute(input, *dims)", permute, method},
    {"tl.trans(input, *dims)", permute, method},
    {"tl.flip(x, dim=None)", flip, method},
    {"tl.cat(input, other, can_reorder=False, dim=0)", cat},
    {"tl.join(a, b)", join},
    {"tl.split(a)", split, method},
    {"tl.gather(src, index, axis)", gather, method},
};

} // namespace

ArrayRef<Builtin> shapeBuiltins() { return rows; }

} // namespace despina::frontend
