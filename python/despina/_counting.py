"""The work of a launch, as the simulator counts it, line by line.

A launch that ran on a GPU is repeated on copies of its arguments, for as many blocks as take a moment.
"""

from __future__ import annotations

import dataclasses
import linecache
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any
from unittest import mock

from ._arguments import TensorWrapper
from ._device_array import DeviceArray
from ._native import LineCounters
from .errors import DespinaError
from .tools.tensor_descriptor import TensorDescriptor

if TYPE_CHECKING:
    from ._observe import Launch

COUNTERS = (
    "instructions",
    "flops",
    "tensor_flops",
    "global_load_bytes",
    "global_store_bytes",
    "global_requests",
    "global_sectors",
    "global_ideal_sectors",
    "shared_requests",
    "shared_bank_conflicts",
)


def _on_host(thing: Any, storages: dict[int, Any]) -> Any:
    """A copy of an argument. Arrays keep their strides, their alignment and their overlaps."""
    torch = sys.modules.get("torch")
    if torch and isinstance(thing, torch.Tensor):
        storage = thing.untyped_storage()
        if storage.data_ptr() not in storages:
            storages[storage.data_ptr()] = storage.cpu() if thing.is_cuda else storage.clone()
        copy = torch.empty(0, dtype=thing.dtype)
        return copy.set_(storages[storage.data_ptr()], thing.storage_offset(), thing.shape, thing.stride())
    if isinstance(thing, DeviceArray):
        return thing.numpy()
    if isinstance(thing, TensorWrapper):
        return TensorWrapper(_on_host(thing.base, storages), thing.dtype)
    if isinstance(thing, TensorDescriptor):
        return dataclasses.replace(thing, base=_on_host(thing.base, storages))
    if isinstance(thing, (tuple, list)):
        return getattr(thing, "_make", type(thing))(_on_host(item, storages) for item in thing)
    return thing


def _by_line(counters: Iterable[LineCounters], share: float) -> list[dict[str, Any]]:
    return [
        {
            "file": line.file,
            "line": line.line,
            "source": linecache.getline(line.file, line.line).strip(),
            **{name: round(getattr(line, name) / share) for name in COUNTERS},
        }
        for line in counters
    ]


def sample(launch: Launch) -> dict[str, Any]:
    metadata = launch.kernel.metadata
    storages: dict[int, Any] = {}
    arguments = {"num_warps": metadata.num_warps, "num_stages": metadata.num_stages}
    arguments |= {name: _on_host(value, storages) for name, value in launch.arguments.items()}
    try:
        with mock.patch.dict(os.environ, DESPINA_ARCH=metadata.arch):
            counters, share, least_bytes = launch.function._launcher.sample(launch.grid, **arguments)
    except (DespinaError, TypeError) as error:
        return {"lines": [], "not_counted": str(error)}
    return {"lines": _by_line(counters, share), "sampled_share": share, "least_bytes": least_bytes}


def count(launch: Launch) -> dict[str, Any]:
    return sample(launch) if launch.counters is None else {"lines": _by_line(launch.counters, 1)}
