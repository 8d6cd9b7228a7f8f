"""Checks and times the entrants on one problem."""

import importlib.util
import math
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import torch

from problem import Config, Problem

#: The arrays that one timed graph goes through. Several times any L2 cache, so that none stays in it.
ROTATION_BYTES = 256 << 20
MOST_CALLS = 64


@dataclass(frozen=True)
class Entrant:
    compiler: str
    #: Despina's passes to leave out, with commas between.
    without: str = ""

    def __str__(self) -> str:
        return f"no {self.without}" if self.without else self.compiler


@dataclass
class Result:
    us: float = math.nan
    error: float = 0.0
    config: Config | None = None
    #: Why a configuration was wrong or refused.
    complaint: str = ""


def choose_device(is_small: bool) -> str:
    """Makes new tensors on the GPU if there is one, and names where the kernels will run."""
    if torch.cuda.is_available():
        torch.set_default_device("cuda")
        return torch.cuda.get_device_name()
    if not is_small:
        sys.exit("the benchmarks need a GPU; --small checks their kernels on the simulator")
    return "simulator"


@cache
def load_kernels(name: str, compiler: str, folder: Path) -> ModuleType:
    """The same source for every compiler, but for its imports."""
    source = (Path(__file__).parent / "kernels" / f"{name}.py").read_text()
    path = folder / f"{compiler}_{name}.py"
    path.write_text(re.sub(r"\bdespina\b", compiler, source) + f"\ncompiler = {compiler!r}\n")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def as_list(result: Any) -> list[torch.Tensor]:
    return [result] if isinstance(result, torch.Tensor) else list(result)


class Graph:
    """One call on each set of arrays, captured so that the host takes no part in the time."""

    def __init__(self, call: Callable[..., Any], sets: Sequence[Sequence[torch.Tensor]]) -> None:
        call(*sets[0])
        self.calls, self.graph = len(sets), torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            for arrays in sets:
                call(*arrays)

    def microseconds(self) -> float:
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(6)]
        self.graph.replay()
        for mark in marks:
            self.graph.replay()
            mark.record()
        marks[-1].synchronize()
        laps = (marks[n].elapsed_time(marks[n + 1]) for n in range(len(marks) - 1))
        return statistics.median(laps) * 1e3 / self.calls


class Race:
    def __init__(self, problem: Problem, is_timed: bool) -> None:
        self.problem, self.is_timed = problem, is_timed
        inputs = list(problem.inputs())
        outputs = [torch.empty(x.shape, dtype=x.dtype) for x in as_list(problem.library(*inputs))]
        if problem.answer:
            self.answers = as_list(problem.answer(*inputs))
        else:
            self.answers = as_list(
                problem.library(*(x.float() if x.is_floating_point() else x for x in inputs))
            )

        count = min(math.ceil(ROTATION_BYTES / sum(x.nbytes for x in inputs + outputs)) + 1, MOST_CALLS)
        self.sets = [inputs + outputs]
        self.sets += [[x.clone() for x in self.sets[0]] for _ in range(count - 1 if is_timed else 0)]
        self.results: dict[str, Result] = {}
        self.graphs: dict[str, Graph] = {}
        if is_timed:
            self.results["torch"] = Result()
            self.graphs["torch"] = Graph(problem.library, [arrays[: len(inputs)] for arrays in self.sets])
        self.preparation = 0.0
        if is_timed and problem.preparation:
            self.preparation = Graph(
                problem.preparation, [x[: len(inputs)] for x in self.sets]
            ).microseconds()

    def error_of(self, call: Callable[..., Any]) -> float:
        outputs = self.sets[0][-len(self.answers) :]
        for output in outputs:
            output.fill_(math.nan if output.is_floating_point() else -1)
        call(*self.sets[0])
        pairs = zip(outputs, self.answers, strict=True)
        errors = [(got.float() - want.float()).abs().max() / want.abs().max() for got, want in pairs]
        return torch.stack(errors).max().item()

    def enter(self, entrant: Entrant, kernels: ModuleType) -> None:
        """Enters the fastest configuration that gives the right answer."""
        result = self.results[str(entrant)] = Result()
        for config in self.problem.configs:
            call = partial(self.problem.launch, kernels, **config)
            with mock.patch.dict(os.environ, {"DESPINA_DISABLE": entrant.without} if entrant.without else {}):
                try:
                    error = self.error_of(call)
                except Exception as refusal:
                    result.complaint += f"{config} was refused: {refusal}\n"
                    continue
                if not error <= self.problem.tolerance:
                    result.complaint += f"{config} is wrong: its error is {error:.1e}\n"
                    continue
                graph = Graph(call, self.sets) if self.is_timed else None
            us = graph.microseconds() if graph else math.nan
            if result.config is None or us < result.us:
                result.us, result.error, result.config = us, error, config
                if graph:
                    self.graphs[str(entrant)] = graph

    def run(self, rounds: int, rest: float) -> None:
        """The entrants take turns, each after a rest, because a hot card is a slow one."""
        times: dict[str, list[float]] = {name: [] for name in self.graphs}
        for _ in range(rounds):
            for name, graph in self.graphs.items():
                time.sleep(rest)
                times[name].append(graph.microseconds())
        for name, laps in times.items():
            self.results[name].us = statistics.median(laps) - (self.preparation if name == "torch" else 0)
