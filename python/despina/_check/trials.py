"""Runs both models through one trial, and compares all that their calls did."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch

from . import weights
from .calls import Effects, describe, tensors_in, to_host
from .compare import Expected, Tolerance, compare, find_tolerance
from .process import SolutionProcess
from .reference import Reference
from .solution import sendable

CALLS = 2

Values = dict[str, Any]  # By the names that the report gives them.


class _Mismatch(Exception):
    """The two models' results differ in kind, not in value."""


def prepare(
    reference: Reference, solution: SolutionProcess, trial: int, jitter: bool
) -> tuple[dict[str, str], Values]:
    """Builds the solution with the reference's weights. Gives its names for them, and what is amiss."""
    theirs, ours = reference.summary, solution.ask("begin", trial, jitter, reference.backward)
    pairs = weights.pair(theirs, ours)
    drawn = reference.drawn
    solution.ask("load", {pairs[name]: value for name, value in drawn.items() if name in pairs})
    return pairs, {
        "weights_differ": any(theirs[name][2] != ours[pairs[name]][2] for name in pairs.keys() - drawn),
        "weights_drawn": list(drawn),
        "weights_missing": [name for name in drawn if name not in pairs],
    }


def _by_name(effects: Effects, names: dict[str, str], shapes: weights.Summary) -> Values:
    """`names` takes the model's own name for a weight to the reference's."""

    def renamed(group: dict[str, torch.Tensor]) -> Values:
        def shaped(name: str, x: torch.Tensor) -> torch.Tensor:
            shape = shapes[name][1] if name in shapes else x.shape
            return x.reshape(shape) if x.numel() == torch.Size(shape).numel() else x

        return {names[name]: shaped(names[name], x) for name, x in group.items() if name in names}

    gradients = effects["input_gradients"] | renamed(effects["weight_gradients"])
    return {
        **effects["outputs"],
        **effects["changed_inputs"],
        **{f"self.{name}": x for name, x in renamed(effects["changed_weights"]).items()},
        **{f"gradient of {name}": x for name, x in gradients.items()},
    }


def _refuse_nan(path: str, values: Values) -> None:
    for name, value in values.items():
        if isinstance(value, torch.Tensor) and value.numel() and bool((value != value).all()):
            raise ValueError(
                f"{path}: error: the problem itself fails: its {name} is all NaN, so nothing can be judged"
            )


def _forget_output_buffers(effects: Effects, reference: Reference) -> None:
    """An input that means nothing to the reference may be where the solution puts an output."""
    outputs = [x for x in effects["outputs"].values() if isinstance(x, torch.Tensor)]
    for name, value in list(effects["changed_inputs"].items()):
        if any(
            describe(x) == describe(value) and torch.equal(x, value) for x in outputs
        ) and reference.ignores(name):
            del effects["changed_inputs"][name]


def _match_kinds(got: Values, want: Values, before: Values, unpaired: set[str]) -> None:
    """Leaves both with the same names, each with one shape and type."""
    ours, theirs = ([name for name in values if name.startswith("output")] for values in (got, want))
    if set(ours) != set(theirs):
        found, expected = (", ".join(names) or "nothing" for names in (ours, theirs))
        raise _Mismatch(f"the solution returns {found}, but should return {expected}")
    for name in sorted(got.keys() - want.keys()):
        if not name.startswith("gradient"):
            raise _Mismatch(f"the solution changes {name}, which the reference leaves alone")
        del got[name]
    for name in [name for name in want if name not in got]:
        if name.startswith("gradient"):
            if want[name].any():
                raise _Mismatch(f"ModelNew has no parameter to hold the {name}")
            del want[name]
        elif (
            name in unpaired or name not in before
        ):  # State that is kept in another form shows in the next call.
            del want[name]
        else:
            got[name] = before[name]
    for name, expected in want.items():
        found, wanted = (x if isinstance(x, str) else describe(x) for x in (got[name], expected))
        if found != wanted:
            raise _Mismatch(f"{name} is {found}, but should be {wanted}")


def _like(value: Any, model: torch.Tensor) -> torch.Tensor | None:
    """A float64 run's value, if it can stand for the reference's."""
    fits = (
        isinstance(value, torch.Tensor)
        and value.shape == model.shape
        and value.is_complex() == model.is_complex()
    )
    return (
        value
        if fits and (value.dtype == model.dtype or value.dtype in (torch.float64, torch.complex128))
        else None
    )


@dataclasses.dataclass
class _Judgement:
    got: list[Values]
    want: list[Values]
    exact: list[Values]
    given: dict[str, float]  # The tolerances that the user named.
    device: str

    def errors(self, name: str, nudged: Sequence[list[Values]] = ()) -> Values:
        """Those of the worst call."""
        calls = [call for call, values in enumerate(self.want) if name in values and values[name].numel()]
        got, expected = [self.got[call][name] for call in calls], []
        for call in calls:
            reference = self.want[call][name]
            exact, doubt = _like(self.exact[call].get(name), reference), None
            if nudged and exact is not None and not exact.is_complex():
                jumps = [(run[call][name] - exact).abs() for run in nudged]
                doubt = torch.stack(jumps).nan_to_num(0, 0).sum(0)
            expected.append(Expected(reference, exact, doubt))
        tolerance = Tolerance(**dataclasses.asdict(find_tolerance(got, expected)) | self.given)
        found = [
            {"name": name, "call": call + 1, **compare(ours, theirs, tolerance, self.device)}
            for call, ours, theirs in zip(calls, got, expected, strict=True)
        ]
        # The first wrong call comes first, since the others may only follow from it.
        return next(
            (each for each in found if each["wrong"]),
            max(found, key=lambda each: float(each["max_abs_error"])),
        )


def run_trial(
    reference: Reference, solution: SolutionProcess, trial: int, jitter: bool, given: dict[str, float]
) -> Values:
    """`reference` has begun the trial."""
    subject, shapes = reference.subject, reference.summary
    state = {f"self.{name}": to_host(x) for name, x in weights.named(reference.model).items()}
    theirs, wide = reference.run()
    own_names = {name: name for name in shapes}

    def as_reference(run: list[Effects]) -> list[Values]:
        return [_by_name(effects, own_names, shapes) for effects in run]

    want = as_reference(theirs)
    for values in want:
        _refuse_nan(subject.problem, values)
    torch.cuda.empty_cache()

    pairs, result = prepare(reference, solution, trial, jitter)
    names, got = {ours: name for name, ours in pairs.items()}, []
    unpaired = {f"self.{name}" for name in shapes.keys() - pairs}
    for call, seed in enumerate(reference.seeds):
        effects = solution.ask("call", call, sendable(reference.inputs[call]), seed)
        _forget_output_buffers(effects, reference)
        got.append(_by_name(effects, names, shapes))
        if untouched := theirs[call]["changed_inputs"].keys() - got[call]:
            state |= {
                name: to_host(x)
                for name, x in tensors_in("input", reference.placed(call)).items()
                if name in untouched
            }
        try:
            _match_kinds(got[call], want[call], state, unpaired)
        except _Mismatch as mismatch:
            return result | {"passed": False, "mismatch": str(mismatch)}
        state |= {name: value for name, value in got[call].items() if name in state}

    judgement = _Judgement(got, want, as_reference(wide) if wide else [{}] * CALLS, given, subject.device)
    tensors = (
        name for values in want for name, x in values.items() if isinstance(x, torch.Tensor) and x.numel()
    )
    outputs = {name: judgement.errors(name) for name in dict.fromkeys(tensors)}
    wrong = [name for name, errors in outputs.items() if errors["wrong"]]
    if wrong and all(name.startswith("gradient") for name in wrong):
        nudged = [as_reference(run) for run in reference.run_nudged()]
        outputs |= {name: judgement.errors(name, nudged) for name in wrong}
    return result | {
        "passed": not any(errors["wrong"] for errors in outputs.values()),
        "outputs": list(outputs.values()),
    }
