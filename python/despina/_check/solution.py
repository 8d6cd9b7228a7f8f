"""The solution's side of a check. All of this runs in the solution's own process."""

from __future__ import annotations

import collections
import inspect
import math
import os
import traceback
import types
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .._observe import observe_launches
from .._simulated_gpu import simulate_gpu
from .._simulation import simulation
from . import kernels, measure, weights
from .calls import Caller, Effects, ask_for_gradients
from .configurations import Rota
from .problem import Problem, Subject, place

_ALLOCATORS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}


def _poison(dtype: torch.dtype, call: int) -> Any:
    """No one value is always wrong: NaN is lost in a maximum, and either truth value may be the answer."""
    is_even = call % 2 == 0
    if dtype.is_floating_point or dtype.is_complex:
        return math.nan if is_even else torch.finfo(dtype).max
    return is_even if dtype == torch.bool else 101 if is_even else 54


class _Watcher(TorchDispatchMode):
    """Notes the PyTorch operators that a solution calls, and poisons the memory that it allocates.

    Without the poison, a kernel that skips an element would find there whatever an earlier call left.
    """

    def __init__(self, solution: str, call: int = 0) -> None:
        super().__init__()
        self._solution, self._call = os.path.abspath(solution), call
        self.calls: collections.Counter[tuple[str, int]] = collections.Counter()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Saying so would import it, which takes seconds.

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        name = operator.overloadpacket.__name__
        if name in _ALLOCATORS:
            result.fill_(_poison(result.dtype, self._call))
        elif not (operator.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in operator.tags):
            stack = traceback.walk_stack(inspect.currentframe())
            line = next((line for frame, line in stack if frame.f_code.co_filename == self._solution), 0)
            self.calls[str(operator.overloadpacket), line] += 1
        return result


def sendable(inputs: list[Any]) -> list[tuple[Any, ...]]:
    """Each argument in a tuple of its own, which is empty if the other process must make it itself."""

    def is_plain(thing: Any) -> bool:
        if type(thing) in (list, tuple, dict):
            return all(map(is_plain, thing.items() if isinstance(thing, dict) else thing))
        return type(thing) in (torch.Tensor, bool, int, float, str, types.NoneType)

    return [(argument,) if is_plain(argument) else () for argument in inputs]


class Solution:
    """Its methods take and give only what `process` can carry: tensors, numbers, text and their containers."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        if subject.device == "cpu":
            simulate_gpu()
        self._rota = Rota()
        self._problem = Problem(subject)
        self._module: types.ModuleType | None = None

    def begin(self, trial: int, jitter: bool, backward: bool) -> weights.Summary:
        self._problem.begin(trial, jitter)
        if self._module is None:
            path = self.subject.solution
            self._module = self._problem.execute("solution", path, Path(path).read_bytes(), "ModelNew")
        self._caller = Caller(self._problem.build(self._module.ModelNew), backward)
        return weights.summarize(self._caller.model)

    def load(self, values: dict[str, torch.Tensor]) -> None:
        weights.load(self._caller.model, values)

    def _inputs(self, call: int, sent: list[tuple[Any, ...]]) -> list[Any]:
        own = [] if all(sent) else self._problem.inputs(call)
        return place([given[0] if given else own[i] for i, given in enumerate(sent)], self.subject)

    def call(self, call: int, sent: list[tuple[Any, ...]], seed: int) -> Effects:
        self._rota.take_over(True)
        # The simulator knows one poison, which takes the place of the first call's.
        with simulation(check_unwritten=False if call else None):
            effects = self._caller.call(self._inputs(call, sent), seed, _Watcher(self.subject.solution, call))
        self._rota.take_over(False)
        torch.cuda.empty_cache()
        return effects

    def take_turn(self, turn: int | None) -> int:
        """Sets the configurations of the next calls. Gives the number of turns that are known of."""
        self._rota.turn, self._rota.used = turn, {}
        return self._rota.turns_needed

    def configurations(self) -> list[str]:
        return list(self._rota.used)

    def watch(self, sent: list[tuple[Any, ...]], device: dict[str, Any]) -> dict[str, Any]:
        """The operators and the kernels of one call, which is also the one that `timer` repeats."""
        if self.subject.device == "cuda":  # An autotuner's trials are not the solution's launches.
            self._caller.repeatable(self._inputs(0, sent))()
        call = self._caller.repeatable(self._inputs(0, sent))
        watcher = _Watcher(self.subject.solution)
        with observe_launches() as launches:
            call(watcher)
        self._timer = measure.Timer(call)
        file = os.path.abspath(self.subject.solution)
        return {
            "operators": [
                {"name": name, "file": file, "line": line, "calls": count}
                for (name, line), count in watcher.calls.items()
            ],
            "kernels": kernels.describe_all(launches, device),
        }

    def time(self, count: int) -> list[float]:
        return self._timer.time(count)

    def inspect(self) -> tuple[int, list[tuple[str, float]] | None]:
        return self._timer.inspect()

    def profile(self, backward: bool) -> None:
        """One call for Nsight Compute to see."""
        self.begin(0, False, backward)
        inputs = self._problem.inputs(0)
        if backward:
            ask_for_gradients(inputs)
        call = self._caller.repeatable(place(inputs, self.subject))
        call()  # Compiling and tuning are not to be profiled.
        with torch.cuda.profiler.profile():
            call()
            torch.cuda.synchronize()
