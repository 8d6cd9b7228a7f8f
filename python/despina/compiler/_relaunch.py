"""Launches a kernel again from what an earlier launch returned, as `compiled[grid](...)`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from .._arguments import SOME_GPU, as_array
from .._native import Array, run_on_stream


def _pointee(value: Any) -> str | None:
    is_array = hasattr(value, "data_ptr") or isinstance(value, Array)
    return as_array(value).type if is_array else None


class Relaunch:
    """Remembers a launch's constants and options. The launcher still chooses the code, so arguments
    that the first launch's specialization does not fit get code that does."""

    def __init__(self, function: Any, named: dict[str, Any], options: dict[str, Any]) -> None:
        self.fn = function
        self.options = {name: value for name, value in options.items() if name not in named}
        self.constants = {name: v for name, v in named.items() if name not in function._run_time_names}
        self._pointees = {name: _pointee(v) for name, v in named.items() if name not in self.constants}

    @property
    def signature(self) -> dict[str, str]:
        kinds = {name: f"*{pointee}" if pointee else "" for name, pointee in self._pointees.items()}
        return {name: kinds.get(name, "constexpr") for name in self.fn.arg_names}

    def __call__(self, grid: Sequence[int], *args: Any, stream: int | None = None) -> None:
        """`args` has a value for each parameter, or for each that is not a constexpr."""
        names = self._pointees if len(args) == len(self._pointees) else self.fn.arg_names
        if len(args) != len(names):
            raise TypeError(
                f"{self.fn.__name__} takes {len(names)} arguments, or {len(self._pointees)} without its "
                f"constexprs, but {len(args)} were given"
            )
        named = dict(zip(names, args, strict=True)) | self.constants
        for name, pointee in self._pointees.items():
            if pointee and isinstance(named[name], int):
                named[name] = Array(named[name], pointee, SOME_GPU)
        values = [named[name] for name in self.fn.arg_names]
        launch = functools.partial(self.fn._launch, grid, *values, **self.options)
        launch() if stream is None else run_on_stream(stream, launch)
