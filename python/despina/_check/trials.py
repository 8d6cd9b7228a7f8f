"""Runs both models on one instance, and compares what they return."""

from __future__ import annotations

import collections
import copy
import inspect
import math
import os
import traceback
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from .problem import Instance, Subject, blaming_problem, blaming_solution

# KernelBench's tolerances, absolute and relative alike. Other floats get the second.
_TOLERANCES = {torch.float64: 1e-4, torch.float32: 1e-4, torch.complex64: 1e-4, torch.complex128: 1e-4}
_NARROW_TOLERANCE = 1e-2

_ALLOCATORS = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}


class Watcher(TorchDispatchMode):
    """Notes the PyTorch operators that a solution calls, and poisons the memory that it allocates.

    Without the poison, a kernel that skips an element would find there whatever an earlier trial left.
    """

    def __init__(self, solution: str) -> None:
        super().__init__()
        self._solution = os.path.abspath(solution)
        self.calls: collections.Counter[tuple[str, int]] = collections.Counter()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Saying so would import it, which takes seconds.

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        name = operator.overloadpacket.__name__
        if name in _ALLOCATORS:
            result.fill_(math.nan if result.is_floating_point() or result.is_complex() else 101)
        elif not (operator.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in operator.tags):
            stack = traceback.walk_stack(inspect.currentframe())
            line = next((line for frame, line in stack if frame.f_code.co_filename == self._solution), 0)
            self.calls[str(operator.overloadpacket), line] += 1
        return result


def _describe(thing: Any) -> str:
    if isinstance(thing, torch.Tensor):
        return f"{str(thing.dtype).removeprefix('torch.')} {list(thing.shape)}"
    return repr(thing) if isinstance(thing, (int, float)) else type(thing).__name__


def describe_inputs(inputs: list[Any]) -> list[str]:
    return [_describe(leaf) for leaf in pytree.tree_leaves(inputs)]


def _finite(number: Any) -> float | str:
    """JSON has no NaN and no infinity."""
    return float(number) if math.isfinite(number) else str(float(number))


def _compare_tensors(got: Any, want: Any, atol: float | None, rtol: float | None) -> dict[str, Any]:
    is_float = want.is_floating_point() or want.is_complex()
    default = _TOLERANCES.get(want.dtype, _NARROW_TOLERANCE) if is_float else 0.0
    atol, rtol = (default if given is None else given for given in (atol, rtol))
    got = got.to(want.device)
    if want.is_complex():
        got, want = torch.view_as_real(got), torch.view_as_real(want)
    shape = want.shape
    got, want = got.flatten(), want.flatten()
    same = (got == want) | (got.isnan() & want.isnan())
    got, want = got.double(), want.double()
    # Integers past 2^53 may differ and still be the same double.
    absolute = (
        (got - want).abs().clamp(min=0 if is_float else 1).nan_to_num(math.inf, math.inf).masked_fill(same, 0)
    )
    size = want.abs().nan_to_num(0, 0)
    relative = (absolute / size)[size > 0]
    excess = absolute - (atol + rtol * size)
    wrong = int((excess > 0).sum())
    worst = int((excess if wrong else absolute).argmax())
    return {
        "elements": len(want),
        "wrong": wrong,
        "nan": int((got.isnan() & ~same).sum()),
        "atol": atol,
        "rtol": rtol,
        "max_abs_error": _finite(absolute.max()),
        "mean_abs_error": _finite(absolute.mean()),
        "max_rel_error": _finite(relative.max()) if len(relative) else 0.0,
        "mean_rel_error": _finite(relative.mean()) if len(relative) else 0.0,
        "worst": {
            "index": [int(i) for i in np.unravel_index(worst, shape)],
            "got": _finite(got[worst]),
            "want": _finite(want[worst]),
        },
    }


def compare(got: Any, want: Any, atol: float | None, rtol: float | None) -> dict[str, Any]:
    """Either `mismatch`, which says how the outputs differ in kind, or the errors of each."""
    ours, theirs = (
        {"output" + pytree.keystr(path): leaf for path, leaf in pytree.tree_leaves_with_path(tree)}
        for tree in (got, want)
    )
    if ours.keys() != theirs.keys():
        found, expected = (", ".join(leaves) or "nothing" for leaves in (ours, theirs))
        return {"passed": False, "mismatch": f"the solution returns {found}, but should return {expected}"}
    outputs = []
    for name, expected in theirs.items():
        found = ours[name]
        if all(isinstance(leaf, (int, float)) for leaf in (found, expected)):
            found, expected = torch.from_numpy(np.array(found)), torch.from_numpy(np.array(expected))
        is_tensor = isinstance(expected, torch.Tensor)
        if _describe(found) != _describe(expected) or (not is_tensor and found != expected):
            return {
                "passed": False,
                "mismatch": f"{name} is {_describe(found)}, but should be {_describe(expected)}",
            }
        if is_tensor and expected.numel():
            outputs.append({"name": name, **_compare_tensors(found, expected, atol, rtol)})
    return {"passed": not any(output["wrong"] for output in outputs), "outputs": outputs}


def _weights_differ(instance: Instance) -> bool:
    """Whether a weight that both models name has different values in them."""
    ours, theirs = instance.solution.state_dict(), instance.reference.state_dict()
    shared = [(ours[name], theirs[name]) for name in ours.keys() & theirs.keys()]
    return any(_describe(a) == _describe(b) and not torch.equal(a, b) for a, b in shared)


def run_trial(instance: Instance, subject: Subject, atol: float | None, rtol: float | None) -> dict[str, Any]:
    """The solution runs first, on its own copy of the inputs, so it can neither find the answer nor change it."""
    weights_differ = _weights_differ(instance)
    inputs, state = copy.deepcopy(instance.inputs), torch.initial_seed() + 2**32
    torch.manual_seed(state)
    with blaming_solution():
        with Watcher(subject.solution):
            got = instance.solution(*inputs)
        if subject.device == "cuda":
            torch.cuda.synchronize()
    torch.manual_seed(state)
    with blaming_problem(subject.problem):
        want = instance.reference(*instance.inputs)
    return {"weights_differ": weights_differ, **compare(got, want, atol, rtol)}
