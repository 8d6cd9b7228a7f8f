"""Takes a solution through the trials and the measurements, and gathers the report."""

from __future__ import annotations

import copy
import dataclasses
import functools
import os
from collections.abc import Iterable
from typing import Any

import torch

from .. import _native
from .._observe import Launch, observe_launches
from ..errors import CompilationError, KernelFault
from . import kernels, measure, nsight
from .changes import FORMAT, VERSION
from .hints import find_hints
from .problem import Contest, Instance, SolutionError, Subject, blaming_solution, describe_exception
from .trials import Watcher, describe_inputs, run_trial


@dataclasses.dataclass(frozen=True)
class Plan:
    trials: int
    jitter: bool
    atol: float | None
    rtol: float | None
    torch_compile: bool
    ncu: str | None


def _describe_failure(error: BaseException) -> dict[str, str]:
    if isinstance(error, CompilationError):
        return {"kind": "compile error", "message": str(error)}
    if isinstance(error, KernelFault):
        return {"kind": "kernel fault", "message": str(error)}
    return {"kind": "exception", "message": describe_exception(error)}


def _attach(described: list[dict[str, Any]], key: str, findings: Iterable[tuple[str, Any]]) -> None:
    """Gives each launch the next finding that bears its kernel's name."""
    for name, finding in findings:
        if kernel := next((k for k in described if k["entry"] == name and key not in k), None):
            kernel[key] = finding


def _describe_launches(launches: list[Launch], device: dict[str, Any]) -> list[dict[str, Any]]:
    """A launch that repeats an earlier one's code and grid is described once."""
    described: dict[object, dict[str, Any]] = {}
    for launch in launches:
        if (key := (launch.kernel, launch.grid)) not in described:
            described[key] = kernels.describe(launch, device)
    return [dict(described[launch.kernel, launch.grid]) for launch in launches]


def _measure(report: dict[str, Any], instance: Instance, subject: Subject, plan: Plan) -> None:
    models = {"reference": instance.reference, "solution": instance.solution}
    if plan.torch_compile:
        models["torch.compile"] = torch.compile(instance.reference, dynamic=False)
    calls = {
        name: functools.partial(model, *copy.deepcopy(instance.inputs)) for name, model in models.items()
    }
    columns = report["models"] = measure.time_in_turns(calls)
    for name, call in calls.items():
        columns[name]["peak_memory_bytes"] = measure.peak_memory(call)
        if (traced := measure.trace(call)) is None:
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
            _attach(report["kernels"], "nsight", nsight.profile(plan.ncu, subject, entries))
        except nsight.ProfilerError as error:
            report["not_profiled"] = str(error)


def _examine(report: dict[str, Any], contest: Contest, plan: Plan) -> None:
    subject = contest.subject
    for number in range(plan.trials):
        instance = contest.build(number, plan.jitter)
        trial = {"inputs": describe_inputs(instance.inputs), "passed": False}
        report["trials"].append(trial)
        trial |= run_trial(instance, subject, plan.atol, plan.rtol)
    report["passed"] = all(trial["passed"] for trial in report["trials"])

    # The rest is of the problem's own sizes, so that reports can be compared.
    instance = contest.build(0, jitter=False)
    report["inputs"] = describe_inputs(instance.inputs)
    inputs = copy.deepcopy(instance.inputs)
    with blaming_solution():
        if subject.device == "cuda":
            instance.solution(
                *copy.deepcopy(inputs)
            )  # An autotuner's trials are not the solution's launches.
        with observe_launches() as launches, Watcher(subject.solution) as watcher:
            instance.solution(*inputs)
    report["operators"] = [
        {"name": name, "file": os.path.abspath(subject.solution), "line": line, "calls": count}
        for (name, line), count in watcher.calls.items()
    ]
    if subject.device == "cuda":
        report["device"] = measure.describe_gpu()
    report["kernels"] = _describe_launches(launches, report["device"])
    launches.clear()
    if subject.device == "cuda" and report["passed"]:
        _measure(report, instance, subject, plan)


def judge(subject: Subject, plan: Plan) -> dict[str, Any]:
    contest = Contest(subject)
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
        with torch.no_grad():
            _examine(report, contest, plan)
    except SolutionError as error:
        report["passed"] = False
        report["failure"] = _describe_failure(error.__cause__ or error)
    report["hints"] = find_hints(report)
    return report
