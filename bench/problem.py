"""What a benchmark is: inputs, the right answer, a launch, and the configurations worth trying."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import torch

Config = dict[str, Any]


@dataclass
class Problem:
    #: Makes one set of inputs.
    inputs: Callable[[], Sequence[torch.Tensor]]
    #: The same work in PyTorch. It is timed, and its results give the outputs' shapes and types.
    library: Callable[..., Any]
    #: Takes the module of kernels, the inputs, the outputs, and a configuration as keywords.
    launch: Callable[..., Any]
    configs: list[Config]
    #: The right answer, if that is not `library` on inputs widened to float32.
    answer: Callable[..., Any] | None = None
    #: For the largest error, as a share of the answer's largest value.
    tolerance: float = 1e-2
    #: What `library` must do first that is no part of the problem. Its time is taken off.
    preparation: Callable[..., Any] | None = None


@dataclass
class Family:
    """One kind of problem at several sizes. The first is small enough for the simulator."""

    name: str
    kernels: str
    make: Callable[..., Problem]
    sizes: Sequence[tuple[int, ...]]

    def name_of(self, size: tuple[int, ...]) -> str:
        return f"{self.kernels}/{self.name} {'x'.join(map(str, size))}"


_REGISTERED: list[Family] = []


def families() -> list[Family]:
    """All that the files in cases/ define."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "cases")]):
        importlib.import_module(f"cases.{module.name}")
    return _REGISTERED


def family(
    kernels: str, *sizes: tuple[int, ...]
) -> Callable[[Callable[..., Problem]], Callable[..., Problem]]:
    """Registers a function from a size to a problem. `kernels` names a file in kernels/."""

    def register(make: Callable[..., Problem]) -> Callable[..., Problem]:
        _REGISTERED.append(Family(make.__name__, kernels, make, sizes))
        return make

    return register


def every(**choices: Sequence[Any]) -> list[Config]:
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape).to(dtype)
