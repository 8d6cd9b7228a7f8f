"""The values that exist inside a kernel, as editors see them."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any

from . import _compute, _memory, _shapes, _types, math, standard
from ._builtin import Index, Operand, refuse


def _binary(self: tensor, other: Operand) -> tensor:
    refuse("tensor")


def _unary(self: tensor) -> tensor:
    refuse("tensor")


def _update(self: tensor_descriptor, offsets: Sequence[Index], value: tensor) -> None:
    refuse("tensor_descriptor")


class tensor:
    """A tile or a scalar. Most functions of the language are also its methods."""

    dtype: _types.dtype
    """The type of its elements."""
    type: _types.dtype
    """Its `dtype` with its shape."""
    shape: builtins.tuple[int, ...]
    numel: int
    T: tensor
    """A matrix, transposed."""

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _binary
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _binary
    __pow__ = __rpow__ = __matmul__ = _binary
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _binary
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _binary
    __lt__ = __le__ = __gt__ = __ge__ = logical_and = logical_or = _binary
    __eq__ = __ne__ = _binary  # type: ignore[assignment]
    __neg__ = __pos__ = __invert__ = _unary

    def __getitem__(self, slices: Any) -> tensor:
        """Takes `None`, `...`, slices, and integers, which may be known only at run time."""
        refuse("tensor")

    def __setitem__(self, slices: Any, value: Operand) -> None:
        """Gives the variable a new tile. Other names for the old one keep it."""
        refuse("tensor")

    to = _compute.cast
    cast = _compute.cast
    reduce = _compute.reduce
    associative_scan = _compute.associative_scan
    histogram = _compute.histogram
    store = _memory.store
    advance = _memory.advance
    atomic_load = _memory.atomic_load
    atomic_store = _memory.atomic_store
    atomic_poll = _memory.atomic_poll
    atomic_add = _memory.atomic_add
    atomic_max = _memory.atomic_max
    atomic_min = _memory.atomic_min
    atomic_and = _memory.atomic_and
    atomic_or = _memory.atomic_or
    atomic_xor = _memory.atomic_xor
    atomic_xchg = _memory.atomic_xchg
    atomic_cas = _memory.atomic_cas
    broadcast_to = _shapes.broadcast_to
    expand_dims = _shapes.expand_dims
    reshape = _shapes.reshape
    view = _shapes.view
    item = _shapes.item
    permute = _shapes.permute
    trans = _shapes.trans
    split = _shapes.split
    gather = _shapes.gather
    abs = math.abs
    exp = math.exp
    exp2 = math.exp2
    log = math.log
    log2 = math.log2
    sin = math.sin
    cos = math.cos
    erf = math.erf
    sqrt = math.sqrt
    sqrt_rn = math.sqrt_rn
    rsqrt = math.rsqrt
    floor = math.floor
    ceil = math.ceil
    cdiv = standard.cdiv
    sigmoid = standard.sigmoid
    softmax = standard.softmax
    ravel = standard.ravel
    flip = standard.flip
    squeeze = standard.squeeze
    unsqueeze = standard.unsqueeze
    sum = standard.sum
    mean = standard.mean
    max = standard.max
    min = standard.min
    argmax = standard.argmax
    argmin = standard.argmin
    xor_sum = standard.xor_sum
    reduce_or = standard.reduce_or
    cumsum = standard.cumsum
    cumprod = standard.cumprod
    sort = standard.sort


class tensor_descriptor:
    """An array that is read and written in blocks of one shape, with its bounds checked."""

    dtype: _types.dtype
    shape: builtins.tuple[tensor, ...]
    strides: builtins.tuple[tensor, ...]
    block_shape: builtins.tuple[int, ...]
    block_type: _types.block_type

    load = _memory.load_tensor_descriptor
    store = _memory.store_tensor_descriptor
    atomic_add = atomic_max = atomic_min = atomic_and = atomic_or = atomic_xor = _update

    def gather(self, x_offsets: tensor, y_offset: Index) -> tensor:
        """Reads one block, which must be one row, from each of the rows `x_offsets`."""
        refuse("gather")

    def scatter(self, value: tensor, x_offsets: tensor, y_offset: Index) -> None:
        """Writes each row of `value` to its row among `x_offsets`."""
        refuse("scatter")


class _AnyTuple(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, builtins.tuple)


class tuple(metaclass=_AnyTuple):
    """The class of a kernel's tuples and lists, for `isinstance`."""

    def __init__(self, args: Sequence[Any], type: _types.tuple_type | None = None) -> None:
        refuse("tuple")


class slice:
    """`start:stop:step`, as a value."""

    def __init__(self, start: Any, stop: Any, step: Any) -> None:
        refuse("slice")
