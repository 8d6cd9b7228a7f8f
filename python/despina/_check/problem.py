"""Reads files in KernelBench's format, and builds models and inputs from a trial's seed."""

from __future__ import annotations

import ast
import contextlib
import copy
import dataclasses
import importlib.machinery
import importlib.util
import os
import random
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from .._alias import alias_triton
from .._simulated_gpu import is_simulating

_JITTER = 0.15


class FormatError(ValueError):
    """A file does not define what the format asks for."""


@dataclasses.dataclass(frozen=True)
class Subject:
    """What is being checked: all that another process needs to build the same models."""

    problem: str
    solution: str
    seed: int
    device: str
    dtype: str | None
    overrides: dict[str, str]  # New values for the problem's constants, as Python literals.


class Jitter:
    """PopcornBench's `popcorn_pri`, which varies a problem's sizes from trial to trial."""

    def __init__(self) -> None:
        self.seed: int | None = None

    def jitter_int(self, n: int, *, minimum: int = 1, align: int = 1) -> int:
        """`n`, give or take 15%. Within a trial the same `n` gives the same answer."""
        if self.seed is None:
            return n
        reach = int(abs(n) * _JITTER)
        size = n + random.Random(f"{self.seed} {n}").randint(-reach, reach)
        return max(size // align, -(-min(minimum, n) // align)) * align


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
    except FormatError:
        raise
    except (Exception, SystemExit) as error:
        raise ValueError(f"{path}: error: the problem itself fails:\n{describe_exception(error)}") from None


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
        raise FormatError(f"{path} has no top-level constant named {', '.join(left)}")


def reseed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def place(thing: Any, subject: Subject) -> Any:
    """A model, or a copy of some inputs, on the subject's device and in its type."""
    dtype = getattr(torch, subject.dtype) if subject.dtype else None
    device = "cuda" if is_simulating() else subject.device
    if isinstance(thing, torch.nn.Module):
        return thing.to(device, dtype)
    return convert(thing, lambda x: x.to(device, dtype if x.is_floating_point() else None))


def convert(tree: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """A deep copy with each tensor changed. One that appears twice still does."""
    tensors = {id(x): x for x in pytree.tree_leaves(tree) if isinstance(x, torch.Tensor)}
    copies = copy.deepcopy({key: x.detach() for key, x in tensors.items()})
    memo = {key: change(copies[key]).requires_grad_(x.requires_grad) for key, x in tensors.items()}
    return copy.deepcopy(tree, memo)


class Problem:
    """A problem's file. It and the solution may use `popcorn_pri` without importing it."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.seed = subject.seed
        self._jitter = Jitter()
        self._tree = ast.parse(Path(subject.problem).read_bytes(), os.path.abspath(subject.problem))
        _override(self._tree, subject.overrides, subject.problem)
        for path in (subject.problem, subject.solution):
            sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
        alias_triton()

    def execute(self, role: str, path: str, source: ast.Module | bytes, *names: str) -> types.ModuleType:
        """Runs a file, which must define `names`."""
        name, absolute = f"despina_{role}", os.path.abspath(path)
        loader = importlib.machinery.SourceFileLoader(name, absolute)
        spec = importlib.util.spec_from_file_location(name, absolute, loader=loader)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        vars(module)["popcorn_pri"] = self._jitter
        exec(compile(source, absolute, "exec", dont_inherit=True), vars(module))
        if missing := [name for name in names if not callable(getattr(module, name, None))]:
            raise FormatError(
                f"{path} does not define {' or '.join(missing)}; a {role} must define {', '.join(names)}"
            )
        return module

    def begin(self, trial: int, jitter: bool) -> None:
        """Runs the file again, since its constants may be jittered."""
        self.seed = self.subject.seed + trial
        self._jitter.seed = self.seed if jitter else None
        reseed(self.seed)
        names = "Model", "get_inputs", "get_init_inputs"
        self.module = self.execute("problem", self.subject.problem, self._tree, *names)

    def seed_for(self, purpose: str) -> int:
        return random.Random(f"{self.seed} {purpose}").getrandbits(63)

    def _arguments(self, name: str, seed: int) -> list[Any]:
        reseed(seed)
        values = getattr(self.module, name)()
        if not isinstance(values, (list, tuple)):
            path = self.subject.problem
            raise FormatError(f"{name} in {path} must return a list, not a {type(values).__name__}")
        return list(values)

    def build(self, kind: Callable[..., torch.nn.Module], purpose: str = "weights") -> torch.nn.Module:
        model = place(kind(*self._arguments("get_init_inputs", self.seed_for(purpose))), self.subject)
        model.eval()
        return model

    def inputs(self, call: int) -> list[Any]:
        return self._arguments("get_inputs", self.seed_for(f"inputs {call}"))
