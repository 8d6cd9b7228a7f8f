"""The problem's side of a trial: its inputs, its weights, and what it does in its own type and in float64."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from . import weights
from .calls import Caller, Effects, ask_for_gradients, tensors_in
from .problem import Problem, Subject, blaming_problem, convert, place

_WIDER = {torch.complex32: torch.complex128, torch.complex64: torch.complex128}
# Sixteen of float32's last places, which is more than a float32 solution's sums are off by.
_NUDGE = 2.0**-19
_NUDGED_PAIRS = 2


class _InFloat64(TorchFunctionMode):
    """Reads `float32` as `float64`. A cast to anything narrower may be the point of the problem, and stays."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = (*args, *(kwargs or {}).values())
        if func is torch.Tensor.view and any(isinstance(argument, torch.dtype) for argument in given):
            raise TypeError("the problem reads the bits of its numbers")

        def widen(argument: Any) -> Any:
            return torch.float64 if argument is torch.float32 else argument

        func = torch.Tensor.double if func is torch.Tensor.float else func
        return func(*map(widen, args), **{name: widen(value) for name, value in (kwargs or {}).items()})


class _Reads(TorchDispatchMode):
    """Notes the memory of each tensor that an operator takes for more than its shape and type."""

    def __init__(self) -> None:
        super().__init__()
        self.addresses: set[int] = set()

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operator.overloadpacket.__name__
        if not (name.endswith("_like") or name.startswith("new_")):
            self.addresses.update(map(_address, tensors_in("", (args, kwargs)).values()))
        return operator(*args, **(kwargs or {}))


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else 0


def _widen(tensor: torch.Tensor) -> torch.Tensor:
    return (
        tensor.double() if tensor.is_floating_point() else tensor.to(_WIDER.get(tensor.dtype, tensor.dtype))
    )


def _random_state(device: str) -> list[Any]:
    return [torch.get_rng_state().tolist(), device == "cuda" and torch.cuda.get_rng_state().tolist()]


class Reference:
    """`begin` builds a trial's model and inputs; `calls` is how many sets of those there are."""

    def __init__(self, subject: Subject, backward: bool | None) -> None:
        self.subject = subject
        with blaming_problem(subject.problem):
            self.problem = Problem(subject)
        self._wants_backward = backward
        self._fixed: list[str] | None = None

    def begin(self, trial: int, jitter: bool, calls: int) -> None:
        problem = self.problem
        with blaming_problem(self.subject.problem):
            problem.begin(trial, jitter)
            self.model = problem.build(problem.module.Model)
            self.summary = weights.summarize(self.model)
            if self._fixed is None:
                self._fixed = weights.find_fixed(self.model, problem.build(problem.module.Model, "twin"))
            generator, named = (
                torch.Generator().manual_seed(problem.seed_for("drawn")),
                weights.named(self.model),
            )
            self.drawn = {name: weights.draw(named[name], generator) for name in self._fixed if name in named}
            weights.load(self.model, self.drawn)
            self.inputs = [problem.inputs(call) for call in range(calls)]
        self.seeds = [problem.seed_for(f"call {call}") for call in range(calls)]
        is_asked = any(tensor.requires_grad for tensor in tensors_in("", self.inputs).values())
        self.backward = is_asked if self._wants_backward is None else self._wants_backward
        if self.backward:
            ask_for_gradients(self.inputs)

    def placed(self, call: int) -> list[Any]:
        return place(self.inputs[call], self.subject)

    def run(self) -> tuple[list[Effects], list[Effects] | None]:
        """What each call does, and what it does in float64 if the problem means the same there."""
        try:
            self._wide: torch.nn.Module | None = copy.deepcopy(self.model).double()
        except Exception:
            self._wide = None
        caller, effects = Caller(self.model, self.backward), []
        with blaming_problem(self.subject.problem):
            for call, seed in enumerate(self.seeds):
                effects.append(caller.call(self.placed(call), seed))
                after = _random_state(self.subject.device)
                torch.manual_seed(seed)
                if after != _random_state(self.subject.device):
                    self._wide = None  # It would draw other numbers.
        return effects, self._run_wide(_widen)

    def ignores(self, name: str) -> bool:
        """Whether nothing reads that input's elements, or returns it."""
        inputs = self.placed(0)
        with _Reads() as reads:
            returned = self.model(*inputs)
        used = reads.addresses.union(map(_address, tensors_in("", returned).values()))
        return _address(tensors_in("input", inputs)[name]) not in used

    def _run_wide(self, widen: Callable[[torch.Tensor], torch.Tensor]) -> list[Effects] | None:
        if self._wide is None:
            return None
        usual = torch.get_default_dtype()
        try:
            torch.set_default_dtype(torch.float64)
            caller = Caller(copy.deepcopy(self._wide), self.backward)
            return [
                caller.call(convert(self.placed(call), widen), seed, _InFloat64())
                for call, seed in enumerate(self.seeds)
            ]
        except Exception:  # An operator has no float64 form, or memory has run out.
            return None
        finally:
            torch.set_default_dtype(usual)

    def run_nudged(self) -> list[list[Effects]]:
        """Float64 runs on inputs that are moved a little, each way.

        A gradient jumps where rounding takes a value across a kink, such as ReLU's, and among a
        million values some do. These runs show which elements that can happen to.
        """

        def nudger(seed: int, sign: int) -> Callable[[torch.Tensor], torch.Tensor]:
            generator = torch.Generator().manual_seed(seed)

            def nudge(tensor: torch.Tensor) -> torch.Tensor:
                if not tensor.is_floating_point():
                    return _widen(tensor)
                step = torch.randn(tensor.shape, generator=generator, dtype=torch.float64, device="cpu")
                return tensor.double() * (1 + sign * _NUDGE * step.to(tensor.device))

            return nudge

        runs = (self._run_wide(nudger(seed, sign)) for seed in range(_NUDGED_PAIRS) for sign in (1, -1))
        return [run for run in runs if run]
