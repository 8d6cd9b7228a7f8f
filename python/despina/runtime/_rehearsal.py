"""Lets the autotuner run hooks and launches that leave no trace in the caller's arrays."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import _native
from .._native import Array, Gpu
from .._timing import device_memory
from ..errors import DriverError
from ..tools.tensor_descriptor import TensorDescriptor

_ALIGNMENT = 1024
_MARGIN = 1 << 20  # Around a copy, for a kernel that strays a row past the view that it was given.


class CannotRestore(Exception):
    """A trial would change something that could not be put back."""


class _StandIn:
    """Has an array's shape and type, and ignores whatever is done to its elements."""

    _KEPT = frozenset(
        {"shape", "strides", "stride", "size", "numel", "ndim", "dim", "dtype", "device"}
        | {"itemsize", "element_size", "is_contiguous"}
    )

    def __init__(self, array: Any) -> None:
        self._array = array

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # The protocols that would give the array's address.
            raise AttributeError(name)
        return getattr(self._array, name) if name in self._KEPT else self

    def _ignore(self, *_: object, **__: object) -> Any:
        return self

    __call__ = __getitem__ = __setitem__ = __iadd__ = __isub__ = __imul__ = __itruediv__ = _ignore
    __iter__ = None


def with_block_shapes(
    named: dict[str, Any], hook: Callable[[dict[str, Any]], object] | None
) -> dict[str, Any]:
    """The arguments as a configuration's hook would leave them for the compiler.

    All that it can change there is a descriptor, so it is given copies of those, and no array.
    """
    descriptors = {name: value for name, value in named.items() if isinstance(value, TensorDescriptor)}
    if not hook or not descriptors:
        return named
    copies = {name: copy.copy(descriptor) for name, descriptor in descriptors.items()}
    for each in copies.values():
        each.base = _StandIn(each.base)
        each.shape, each.strides, each.block_shape = map(list, (each.shape, each.strides, each.block_shape))

    def hidden(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(hidden, value))
        is_array = any(hasattr(value, mark) for mark in ("data_ptr", "shape", "__cuda_array_interface__"))
        return _StandIn(value) if is_array else value

    # A hook that needs real elements stops here. Its own errors are raised when a launch runs it.
    with contextlib.suppress(Exception):
        hook({name: hidden(value) for name, value in named.items()} | copies)
    for name, each in copies.items():
        each.base = descriptors[name].base
    return named | copies


def _extent(array: Array) -> tuple[int, int]:
    if array.extent is None:
        raise CannotRestore
    return array.extent


def _merged(extents: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for begin, end in sorted(extents):
        if merged and begin < merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif begin < end:
            merged.append((begin, end))
    return merged


class Rehearsal(contextlib.ExitStack):
    """Inside its `with` block, each trial starts from the caller's data, which is put back at the end.

    `written` are the arrays that the kernel writes, `exposed` those that something else may change,
    such as a hook, and `arguments` all that it is given. The gaps in a strided view may hold another
    stream's work, or the kernel's own, so they can be neither put back nor left. Trials write to a
    copy of such a view instead.
    """

    def __init__(
        self,
        gpu: int,
        stream: int,
        arguments: Sequence[Array],
        written: Sequence[Array],
        exposed: Sequence[Array],
    ) -> None:
        super().__init__()
        self._ordinal, self._gpu, self._stream = gpu, Gpu.get(gpu), stream
        self._restorers: list[Callable[[], object]] = []
        self._copies: list[tuple[int, int, int]] = []
        exposed = [array for array in exposed if not array.read_only]
        dense = _merged(_extent(array) for array in (*written, *exposed) if not array.has_gaps)
        starts = [_extent(array)[0] for array in written if array.has_gaps]
        try:
            for begin, end in dense:
                self._save_bytes(begin, end - begin)
            for array in exposed:
                if array.has_gaps:
                    self._save_elements(array.tensor)
            # Arguments that overlap must overlap in the copy too.
            for begin, end in _merged(array.extent for array in arguments if array.extent):
                if any(begin <= start < end for start in starts):
                    address = self._allocate(end - begin + 2 * _MARGIN) + _MARGIN
                    self._copies.append((begin, end, address + (begin - address) % _ALIGNMENT))
        except BaseException:
            self.close()
            raise
        self.callback(self._gpu.synchronize, stream)
        self.callback(self.restore)

    def _allocate(self, size: int) -> int:
        try:
            return self.enter_context(device_memory(self._ordinal, self._stream, size))
        except DriverError as error:
            raise CannotRestore from error

    def _save_bytes(self, address: int, size: int) -> None:
        saved = self._allocate(size)
        self._gpu.copy(saved, address, size, self._stream)
        self._restorers.append(functools.partial(self._gpu.copy, address, saved, size, self._stream))

    def _save_elements(self, tensor: Any) -> None:
        if tensor is None or 0 in tensor.stride():
            raise CannotRestore
        torch = sys.modules["torch"]
        elements = tensor.data  # Autograd does not see what is done to this.
        try:
            saved = elements.clone()
        except torch.cuda.OutOfMemoryError as error:
            raise CannotRestore from error
        self._restorers.append(functools.partial(torch.inference_mode()(elements.copy_), saved))

    def restore(self) -> None:
        for restorer in self._restorers:
            restorer()

    def refresh_copies(self) -> None:
        """Call this after the hooks, which work on the arrays themselves."""
        for begin, end, address in self._copies:
            self._gpu.copy(address, begin, end - begin, self._stream)

    def run(self, launch: Callable[[], object]) -> None:
        _native.run_trial(self._copies, launch)
