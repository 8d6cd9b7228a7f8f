"""Runs each of a tuned kernel's configurations on the simulator, to find a fault in any."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .. import _native
from .._native import Array
from .._simulation import bytes_at, reachable_arrays
from ..errors import KernelFault
from ._tuning import Trial, Tuning


class _HostRehearsal:
    def __init__(self, arrays: Iterable[Array]) -> None:
        memory = [bytes_at(*array.extent) for array in arrays if array.extent and not array.read_only]
        self._saved = [(live, live.copy()) for live in memory]

    def restore(self) -> None:
        for live, saved in self._saved:
            live[:] = saved

    def refresh_copies(self) -> None:
        pass

    def run(self, launch: Callable[[], object]) -> None:
        _native.run_trial([], launch)


def survey(
    tuning: Tuning,
    arrays: Iterable[Array],
    before: Callable[[dict[str, Any]], object],
    after: Callable[..., object],
) -> None:
    """Leaves the arrays as they were. A GPU would try every configuration, and might keep any."""
    compiled = tuning.compile_all()
    reachable = [array for _, array in reachable_arrays(next(iter(compiled.values())))]
    rehearsal: Any = _HostRehearsal([*arrays, *reachable])
    try:
        for config in compiled:
            try:
                Trial(tuning, config, rehearsal, before, after)()
            except KernelFault as fault:
                fault.args = (f"{fault}\nnote: the configuration is {config}", *fault.args[1:])
                raise
    finally:
        rehearsal.restore()
