"""Descriptors for an array that is cut into slices along one axis, with each access bounded by its slice.

A descriptor bounds only the end of a whole axis. So the ragged axis is declared `_SPAN` long, a slice's
last row is put at that end, and two leading axes bring the address back to where the slice lies:

    row r of the slice [start, start + size)  =  (_SPAN - size + r)  +  (start + size)  -  _SPAN
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import language as tl
from ..runtime.jit import jit
from .tensor_descriptor import TensorDescriptor

__all__ = [
    "atomic_add_ragged",
    "create_ragged_descriptor",
    "load_ragged",
    "store_ragged",
    "to_ragged_indices",
]

_SPAN = 2**30


def create_ragged_descriptor(T: Any, block_shape: Sequence[int], ragged_dim: int = 0) -> TensorDescriptor:
    whole = TensorDescriptor.from_tensor(T, block_shape)
    shape = list(whole.shape)
    if shape[ragged_dim] > _SPAN:
        raise ValueError(f"a ragged axis holds at most 2**30 elements, not {shape[ragged_dim]}")
    shape[ragged_dim] = _SPAN
    step = whole.strides[ragged_dim]
    back = 2**64 // _SPAN - step  # The copy engine takes no negative stride, but addresses wrap.
    return TensorDescriptor(T, [_SPAN + 1] * 2 + shape, [back, step, *whole.strides], [1, 1, *block_shape])


@jit
def to_ragged_indices(slice_off: Any, slice_size: Any, row: Any) -> Any:
    return _SPAN, slice_off + slice_size, _SPAN - slice_size + row


@jit
def _origin(slice_off: Any, slice_size: Any, coords: Any, axis: Any) -> Any:
    back, end, row = to_ragged_indices(slice_off, slice_size, coords[axis])
    return [back, end, *coords[:axis], row, *coords[axis + 1 :]]


@jit
def load_ragged(TMA: Any, slice_off: Any, slice_size: Any, coords: Any, ragged_dim: Any = 0) -> Any:
    """Rows past the slice's end are read as zeros."""
    block = TMA.load(_origin(slice_off, slice_size, coords, ragged_dim))
    return tl.reshape(block, block.shape[2:])


@jit
def store_ragged(
    TMA: Any, slice_off: Any, slice_size: Any, coords: Any, data: Any, ragged_dim: Any = 0
) -> None:
    TMA.store(_origin(slice_off, slice_size, coords, ragged_dim), data[None, None])


@jit
def atomic_add_ragged(
    TMA: Any, slice_off: Any, slice_size: Any, coords: Any, data: Any, ragged_dim: Any = 0
) -> None:
    TMA.atomic_add(_origin(slice_off, slice_size, coords, ragged_dim), data[None, None])
