"""Reads a problem and a solution in KernelBench's format, and builds their models and inputs."""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import importlib.machinery
import importlib.util
import os
import random
import sys
import traceback
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from .._alias import alias_triton

_JITTER = 0.15


@dataclasses.dataclass(frozen=True)
class Subject:
    """What is being checked: all that another process needs to build the same models."""

    problem: str
    solution: str
    seed: int
    device: str
    dtype: str | None
    overrides: dict[str, str]  # New values for the problem's constants, as Python literals.


@dataclasses.dataclass
class Instance:
    reference: torch.nn.Module
    solution: torch.nn.Module
    inputs: list[Any]


class SolutionError(Exception):
    """The solution raised the exception that is this one's cause."""


class Jitter:
    """PopcornBench's `popcorn_pri`, which varies a problem's sizes from trial to trial."""

    def __init__(self) -> None:
        self.seed: int | None = None

    def jitter_int(self, n: int) -> int:
        """`n`, give or take 15%. Within a trial the same `n` gives the same answer."""
        if self.seed is None:
            return n
        reach = int(abs(n) * _JITTER)
        return n + random.Random(f"{self.seed} {n}").randint(-reach, reach)


def describe_exception(error: BaseException) -> str:
    """The exception, after the frames that led to it in the user's own files."""
    ours = tuple(os.path.dirname(path) + os.sep for path in (torch.__file__, os.path.dirname(__file__)))
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((*ours, "<frozen"))
        and frame.filename not in (contextlib.__file__, ast.__file__)
    ]
    return "".join(traceback.format_list(frames) + traceback.format_exception_only(error)).rstrip()


@contextlib.contextmanager
def blaming_problem(path: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise ValueError(f"{path}: error: the problem itself fails:\n{describe_exception(error)}") from None


@contextlib.contextmanager
def blaming_solution() -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise SolutionError from error


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _override(tree: ast.Module, overrides: dict[str, str], path: str) -> None:
    """Changes the assignments themselves, so that constants which derive from these follow."""
    left = dict(overrides)
    for statement in list(tree.body):
        if not isinstance(statement, (ast.Assign, ast.AnnAssign)):
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in overrides:
                left.pop(node.id, None)
                (assignment,) = ast.parse(f"{node.id} = {ast.literal_eval(overrides[node.id])!r}").body
                tree.body.insert(tree.body.index(statement) + 1, assignment)
    if left:
        raise ValueError(f"{path} has no top-level constant named {', '.join(left)}")


class Contest:
    """A problem and a solution. Either may use `popcorn_pri` without importing it."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._jitter = Jitter()
        self._solution_source = _read(subject.solution)
        self._solution: types.ModuleType | None = None
        source = _read(subject.problem)
        with blaming_problem(subject.problem):
            self._problem_tree = ast.parse(source, os.path.abspath(subject.problem))
        _override(self._problem_tree, subject.overrides, subject.problem)
        for path in (subject.problem, subject.solution):
            sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
        alias_triton()

    def _execute(self, name: str, path: str, source: ast.Module | bytes) -> types.ModuleType:
        path = os.path.abspath(path)
        loader = importlib.machinery.SourceFileLoader(name, path)
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        vars(module)["popcorn_pri"] = self._jitter
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        return module

    @staticmethod
    def _require(module: types.ModuleType, path: str, role: str, *names: str) -> None:
        if missing := [name for name in names if not callable(getattr(module, name, None))]:
            raise ValueError(
                f"{path} does not define {' or '.join(missing)}; a {role} must define {', '.join(names)}"
            )

    def _place(self, thing: Any) -> Any:
        dtype = getattr(torch, self.subject.dtype) if self.subject.dtype else None
        if isinstance(thing, torch.Tensor):
            return thing.detach().to(self.subject.device, dtype if thing.is_floating_point() else None)
        return thing.to(self.subject.device, dtype) if isinstance(thing, torch.nn.Module) else thing

    def build(self, trial: int, jitter: bool) -> Instance:
        """Fresh weights and inputs. The problem is run again, since its constants may be jittered."""
        path, seed = self.subject.problem, self.subject.seed + trial
        self._jitter.seed = seed if jitter else None

        def reseed() -> None:
            random.seed(seed)
            np.random.seed(seed % 2**32)
            torch.manual_seed(seed)

        def call(name: str) -> list[Any]:
            with blaming_problem(path):
                values = getattr(problem, name)()
            if not isinstance(values, (list, tuple)):
                raise ValueError(f"{name} in {path} must return a list, not a {type(values).__name__}")
            return list(values)

        reseed()
        with blaming_problem(path):
            problem = self._execute("despina_problem", path, self._problem_tree)
        self._require(problem, path, "problem", "Model", "get_inputs", "get_init_inputs")
        if self._solution is None:
            with blaming_solution():
                self._solution = self._execute(
                    "despina_solution", self.subject.solution, self._solution_source
                )
        self._require(self._solution, self.subject.solution, "solution", "ModelNew")

        reseed()
        arguments = call("get_init_inputs")
        with blaming_problem(path):
            reference = self._place(problem.Model(*arguments))
        inputs = pytree.tree_map(self._place, call("get_inputs"))
        reseed()
        arguments = call("get_init_inputs")
        with blaming_solution():
            solution = self._place(self._solution.ModelNew(*arguments))
        return Instance(reference, solution, inputs)
