"""Takes a solution through the trials and the measurements, and gathers the report."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import torch

from .. import _native
from .._progress import show_progress
from . import kernels, measure, nsight
from .calls import Caller, describe_inputs
from .changes import FORMAT, VERSION
from .hints import find_hints
from .problem import Subject
from .process import SolutionError, SolutionProcess
from .reference import Reference
from .solution import sendable
from .trials import CALLS, prepare, run_trial


@dataclasses.dataclass(frozen=True)
class Plan:
    trials: int
    jitter: bool
    tolerances: dict[str, float]  # Those that the user named.
    backward: bool | None  # By default, if an input requires a gradient.
    torch_compile: bool
    ncu: str | None


def _attach(described: list[dict[str, Any]], key: str, findings: Iterable[tuple[str, Any]]) -> None:
    """Gives each launch the next finding that bears its kernel's name."""
    for name, finding in findings:
        if kernel := next((k for k in described if k["entry"] == name and key not in k), None):
            kernel[key] = finding


def _measure(report: dict[str, Any], reference: Reference, solution: SolutionProcess, plan: Plan) -> None:
    def methods(model: Any) -> tuple[Any, Any]:
        timer = measure.Timer(Caller(model, reference.backward).repeatable(reference.placed(0)))
        return timer.time, timer.inspect

    models = {
        "reference": methods(reference.model),
        "solution": (functools.partial(solution.ask, "time"), functools.partial(solution.ask, "inspect")),
    }
    if plan.torch_compile:
        from ..torch import backend

        models["torch.compile"] = methods(torch.compile(reference.model, dynamic=False))
        models["despina"] = methods(torch.compile(reference.model, backend=backend, dynamic=False))
    columns = report["models"] = measure.time_in_turns({name: time for name, (time, _) in models.items()})
    for name, (_, inspect) in models.items():
        columns[name]["peak_memory_bytes"], traced = inspect()
        if traced is None:
            continue
        columns[name]["launches"] = len(traced)
        columns[name]["kernel_us"] = sum(us for _, us in traced)
        if name == "solution":
            _attach(report["kernels"], "time_us", traced)
    ours = columns["solution"]
    report["ratios"] = {
        name: {
            key: value / ours[key]
            for key, value in column.items()
            if key not in ("calls", "deviation_us") and ours.get(key)
        }
        for name, column in columns.items()
        if column is not ours
    }

    for kernel in report["kernels"]:
        if kernel.get("time_us") and "least_bytes" in kernel and "totals" in kernel:
            kernel["roofline"] = kernels.roofline(kernel, report["device"]["peaks"])
    if plan.ncu and report["kernels"]:
        try:
            entries = {kernel["entry"] for kernel in report["kernels"]}
            counters = nsight.profile(plan.ncu, reference.subject, entries, reference.backward)
            _attach(report["kernels"], "nsight", counters)
        except nsight.ProfilerError as error:
            report["not_profiled"] = str(error)


def _add_trial(
    report: dict[str, Any], reference: Reference, solution: SolutionProcess, plan: Plan, number: int
) -> None:
    reference.begin(number, plan.jitter, CALLS)
    report["backward"] = reference.backward
    trial = {"inputs": describe_inputs(reference.placed(0)), "passed": False}
    report["trials"].append(trial)
    trial |= run_trial(reference, solution, number, plan.jitter, plan.tolerances)


def _try_configurations(
    report: dict[str, Any], reference: Reference, solution: SolutionProcess, plan: Plan
) -> None:
    turn = 0
    while turn < (turns := solution.ask("take_turn", turn)) and report["trials"][-1]["passed"]:
        show_progress(f"configuration {turn + 1} of {max(turns, 2)}")
        try:
            _add_trial(report, reference, solution, plan, turn % plan.trials)
        finally:
            with contextlib.suppress(SolutionError):  # Its process may have ended.
                report["trials"][-1]["configurations"] = solution.ask("configurations")
        turn += 1
    solution.ask("take_turn", None)


def _examine(report: dict[str, Any], reference: Reference, solution: SolutionProcess, plan: Plan) -> None:
    for number in range(plan.trials):
        show_progress(f"trial {number + 1} of {plan.trials}")
        _add_trial(report, reference, solution, plan, number)
    if all(trial["passed"] for trial in report["trials"]):
        _try_configurations(report, reference, solution, plan)
    report["passed"] = all(trial["passed"] for trial in report["trials"])

    # The rest is of the problem's own sizes, so that reports can be compared.
    show_progress("measuring")
    reference.begin(0, jitter=False, calls=1)
    report["inputs"] = describe_inputs(reference.placed(0))
    prepare(reference, solution, 0, jitter=False)
    is_gpu = reference.subject.device == "cuda"
    if is_gpu:
        report["device"] = measure.describe_gpu()
    report |= solution.ask("watch", sendable(reference.inputs[0]), report["device"])
    if is_gpu and report["passed"]:
        _measure(report, reference, solution, plan)


def judge(subject: Subject, plan: Plan) -> dict[str, Any]:
    reference = Reference(subject, plan.backward)
    simulated = subject.device == "cpu"
    name = f"sm_{_native.describe_simulator()[0]} simulator" if simulated else torch.cuda.get_device_name()
    report: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "problem": subject.problem,
        "solution": subject.solution,
        "seed": subject.seed,
        "device": {"name": name, "simulated": simulated},
        "passed": False,
        "trials": [],
        "kernels": [],
    }
    try:
        with SolutionProcess(subject) as solution:
            _examine(report, reference, solution, plan)
    except SolutionError as error:
        report["passed"] = False
        report["failure"] = dict(zip(("kind", "message"), error.args, strict=True))
    finally:
        show_progress("")
    report["hints"] = find_hints(report)
    return report
