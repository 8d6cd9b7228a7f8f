"""Decides whether a tensor is near enough to the reference's.

Neither side is exact, and a fixed tolerance is wrong at most scales: every value of a long softmax
is below 1e-4. So an element is right if it is near the reference's value or the float64 one, where
"near" follows the size of the output and the error that the reference itself makes.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

# KernelBench's tolerances.
_WIDE_TOLERANCE = 1e-4
_NARROW_TOLERANCE = 1e-2
# Two orders of summing differ by chance. Of a billion normal errors, the largest is 1.9 times the
# 99.9th centile, which leaves room for a solution that is a little less accurate than the reference.
_MARGIN = 3
_CENTILE = 0.999
_SAMPLE = 2**18
_CHUNK = 2**22


@dataclasses.dataclass(frozen=True)
class Expected:
    """One tensor of one call."""

    reference: torch.Tensor
    exact: torch.Tensor | None = None  # From float64, where the problem runs in it.
    doubt: torch.Tensor | None = None  # How far the exact value jumps when the inputs barely move.


@dataclasses.dataclass(frozen=True)
class Tolerance:
    atol: float
    rtol: float


def _is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).flatten()


def _sample(tensors: Sequence[torch.Tensor]) -> np.ndarray:
    """The same positions of any tensors of the same sizes."""
    parts = []
    for flat in map(_flat, tensors):
        if len(flat) > _SAMPLE:
            flat = flat[torch.from_numpy(np.random.default_rng(0).integers(len(flat), size=_SAMPLE))]
        parts.append(flat.double().numpy())
    return np.concatenate(parts)


def _scale(values: np.ndarray) -> float:
    """How much the values vary. Zeros, and a mask's -1e9, say nothing of the others' size."""
    values = values[np.isfinite(values) & (values != 0)]
    if not len(values):
        return 0.0
    ceiling = max(1.0, 64 * float(np.quantile(abs(values), 0.01)))
    return min(ceiling, float(abs(values - values.mean()).mean()))


def _high(errors: np.ndarray) -> float:
    return float(np.quantile(errors, _CENTILE, method="higher")) if len(errors) else 0.0


def _allowance(
    got: np.ndarray, reference: np.ndarray, exact: np.ndarray, base: Tolerance, eps: float
) -> Tolerance:
    """What the reference's own error excuses: an amount, read from the smaller half of the
    elements, and a part of the value, read from the larger."""
    known = np.isfinite(reference) & np.isfinite(exact) & np.isfinite(got)
    size, theirs, ours = abs(exact[known]), abs(reference - exact)[known], abs(got - exact)[known]
    # A few large errors of the reference's do not excuse the solution everywhere.
    if not theirs.any() or ours.sum() > (base.atol + base.rtol * size + _MARGIN * theirs).sum():
        return Tolerance(0, 0)
    theirs = np.where(theirs > eps * size, theirs, 0)  # `rtol` has the last rounding already.
    is_large = size > (np.median(size[size > 0]) if size.any() else 0)
    part = _high(theirs[is_large] / size[is_large])
    return Tolerance(_MARGIN * _high(theirs[~is_large]), min(_MARGIN * part, 0.25))


def find_tolerance(got: Sequence[torch.Tensor], expected: Sequence[Expected]) -> Tolerance:
    """For one output over all the calls of a trial, so that even a scalar has a scale."""
    if not _is_inexact(expected[0].reference):
        return Tolerance(0, 0)
    kind = torch.finfo(expected[0].reference.dtype)
    ours, reference = _sample(got), _sample([each.reference for each in expected])
    exact = _sample([each.reference if each.exact is None else each.exact for each in expected])
    part = max(_WIDE_TOLERANCE if kind.bits >= 32 else _NARROW_TOLERANCE, kind.eps)
    # One answer to two questions is right only if their answers differ by no more than rounding.
    if len(got) > 1 and all(each.exact is not None for each in expected) and _is_constant(got):
        part = part if _is_constant([each.reference for each in expected]) else min(part, 16 * kind.eps)
    # GPUs flush float32's subnormal numbers, but not float16's.
    least = kind.tiny if kind.tiny < 1e-30 else kind.tiny * kind.eps
    with np.errstate(all="ignore"):
        base = Tolerance(max(part * _scale(exact), least), part)
        extra = _allowance(ours, reference, exact, base, kind.eps)
    return Tolerance(base.atol + extra.atol, base.rtol + extra.rtol)


def _is_constant(calls: Sequence[torch.Tensor]) -> bool:
    first, *others = (_sample([tensor]) for tensor in calls)
    return all(np.array_equal(first, other) for other in others)


def _finite(number: Any) -> float | str:
    """JSON has no NaN and no infinity."""
    return float(number) if math.isfinite(number) else str(float(number))


def _distance(got: torch.Tensor, want: torch.Tensor) -> torch.Tensor:
    """NaN and infinity match only themselves."""
    gap = (got.double() - want.double()).abs()
    if not want.is_floating_point():  # Integers past 2^53 may differ and still be the same double.
        return gap.clamp(min=1).masked_fill(got == want, 0)
    same = (got.double() == want.double()) | (got.double().isnan() & want.double().isnan())
    return gap.nan_to_num(math.inf, math.inf).masked_fill(same, 0)


def _chunks(got: torch.Tensor, expected: Expected, device: str) -> Iterator[list[Any]]:
    tensors = [
        x if x is None else _flat(x) for x in (got, expected.reference, expected.exact, expected.doubt)
    ]
    for start in range(0, len(_flat(got)), _CHUNK):
        yield [start, *(x if x is None else x[start : start + _CHUNK].to(device) for x in tensors)]


def compare(got: torch.Tensor, expected: Expected, tolerance: Tolerance, device: str) -> dict[str, Any]:
    """The errors of a tensor that has the reference's shape and type, and is not empty."""
    wrong = nans = nonzero = 0
    total = largest = total_relative = largest_relative = ours_exact = theirs_exact = 0.0
    worst = (-math.inf, 0, 0.0, 0.0)
    for start, ours, theirs, exact, doubt in _chunks(got, expected, device):
        error, want = _distance(ours, theirs), theirs.double()
        if exact is not None:
            from_exact = _distance(ours, exact)
            ours_exact = max(ours_exact, float(from_exact.max()))
            theirs_exact = max(theirs_exact, float(_distance(theirs, exact).max()))
            want, error = torch.where(from_exact < error, exact.double(), want), from_exact.minimum(error)
        size = want.abs().nan_to_num(0, 0)
        excess = error - (tolerance.atol + tolerance.rtol * size) - (0 if doubt is None else doubt)
        relative = (error / size)[size > 0]
        wrong += int((excess > 0).sum())
        nans += int((ours.double().isnan() & (error > 0)).sum())
        total, largest = total + float(error.sum()), max(largest, float(error.max()))
        if len(relative):
            nonzero, total_relative = nonzero + len(relative), total_relative + float(relative.sum())
            largest_relative = max(largest_relative, float(relative.max()))
        # Any wrong element outranks every right one.
        rank = torch.where(excess > 0, excess, -1 / error)
        at = int(rank.argmax())
        if not start or rank[at] > worst[0]:
            worst = (float(rank[at]), start + at, float(ours[at].double()), float(want[at]))
    shape = (*got.shape, 2) if got.is_complex() else got.shape
    errors: dict[str, Any] = {
        "elements": math.prod(shape),
        "wrong": wrong,
        "nan": nans,
        "atol": tolerance.atol,
        "rtol": tolerance.rtol,
        "max_abs_error": _finite(largest),
        "mean_abs_error": _finite(total / math.prod(shape)),
        "max_rel_error": _finite(largest_relative),
        "mean_rel_error": _finite(total_relative / max(nonzero, 1)),
        "worst": {
            "index": [int(i) for i in np.unravel_index(worst[1], shape)],
            "got": _finite(worst[2]),
            "want": _finite(worst[3]),
        },
    }
    if expected.exact is not None:
        errors["against_float64"] = {"solution": _finite(ours_exact), "reference": _finite(theirs_exact)}
    return errors
