"""Turns a report's figures into advice about particular lines."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

Hint = dict[str, Any]

# A line is worth a hint only if what it wastes is at least this part of its kernel's total.
_MATTERS = 0.1


def _hint(kind: str, place: dict[str, Any], text: str) -> Hint:
    return {"kind": kind, "file": place["file"], "line": place["line"], "text": text}


def _about_results(report: dict[str, Any]) -> Iterator[Hint]:
    failed = [trial for trial in report["trials"] if not trial["passed"]]
    solution = {"file": report["solution"], "line": 0}
    if any(trial.get("weights_differ") for trial in failed):
        yield _hint(
            "weights differ",
            solution,
            "ModelNew's weights are not Model's. Both are built under one seed, so create the same layers in the same order.",
        )
    if missing := next((trial["weights_missing"] for trial in failed if trial.get("weights_missing")), None):
        yield _hint(
            "weights missing",
            solution,
            f"The trials give {', '.join(missing)} random values, and ModelNew has no parameter or buffer to take them.",
        )
    if not any(output["nan"] for trial in failed for output in trial.get("outputs", ())):
        return
    stores = [line for kernel in report["kernels"] for line in kernel["lines"] if line["global_store_bytes"]]
    yield _hint(
        "unwritten",
        stores[-1] if stores else solution,
        "The output has NaN where the reference has none. This check fills new tensors with NaN, so a mask or "
        "the grid may leave elements unwritten.",
    )


def _about_lines(kernel: dict[str, Any]) -> Iterator[Hint]:
    totals = kernel.get("totals", {})
    for line in kernel["lines"]:
        sectors, ideal, requests = (
            line["global_sectors"],
            line["global_ideal_sectors"],
            line["global_requests"],
        )
        if requests and sectors >= 1.9 * ideal and sectors - ideal >= _MATTERS * totals["global_sectors"]:
            access = "store" if line["global_store_bytes"] > line["global_load_bytes"] else "load"
            yield _hint(
                "uncoalesced",
                line,
                f"This {access} is uncoalesced: a request touches {sectors / requests:.1f} sectors, where "
                f"{ideal / requests:.1f} would hold its bytes. Give the tile an axis along which the array is contiguous.",
            )
        conflicts, requests = line["shared_bank_conflicts"], line["shared_requests"]
        if conflicts >= max(requests, _MATTERS * totals["instructions"], 1):
            yield _hint(
                "bank conflicts",
                line,
                f"Shared memory takes {conflicts / max(requests, 1):.1f} extra passes for each request here. "
                "Try another tile shape, or an array that is contiguous along the axis on which it is used.",
            )


def _about_kernel(kernel: dict[str, Any], report: dict[str, Any]) -> Iterator[Hint]:
    name = kernel["name"]
    if kernel.get("spill_bytes"):
        yield _hint(
            "spills",
            kernel,
            f"{name} spills {kernel['spill_bytes']} bytes of each thread's registers. Use smaller tiles, or more warps.",
        )
    programs, multiprocessors = math.prod(kernel["grid"]), report["device"].get("multiprocessors", 0)
    is_main = kernel.get("time_us", 0) > _MATTERS * report.get("models", {}).get("solution", {}).get(
        "median_us", 0
    )
    if is_main and programs < multiprocessors / 2:
        yield _hint(
            "small grid",
            kernel,
            f"{name} has {programs} programs for {multiprocessors} multiprocessors. Use smaller tiles, or split a reduction.",
        )
    if is_main and kernel.get("roofline", {}).get("bound") == "latency":
        busy = {
            (line["file"], line["line"])
            for line in kernel["lines"]
            if line["global_load_bytes"] > _MATTERS * kernel["totals"]["global_load_bytes"]
        }
        for remark in kernel["remarks"]:
            if remark["kind"] == "refused" and (remark["file"], remark["line"]) in busy:
                yield _hint("slow path", remark, f"This load is {remark['text']}.")
    for remark in kernel["remarks"]:
        if remark["kind"] == "scalar":
            yield _hint(
                "no tensor cores",
                remark,
                'This dot does not use the tensor cores. Without input_precision="ieee", a float32 dot does, and is as accurate.',
            )


def _about_host(report: dict[str, Any]) -> Iterator[Hint]:
    lines: dict[int, list[dict[str, Any]]] = {}
    for operator in report.get("operators", ()):
        lines.setdefault(operator["line"], []).append(operator)
    for operators in lines.values():
        names = ", ".join(operator["name"] for operator in operators)
        yield _hint(
            "PyTorch operator",
            operators[0],
            f"PyTorch still computes {names} here. A kernel could do it in passing.",
        )
    ours = report.get("models", {}).get("solution", {})
    # Events alone add a few microseconds.
    if ours.get("kernel_us") and ours["median_us"] > 2 * ours["kernel_us"] + 10:
        yield _hint(
            "host bound",
            {"file": report["solution"], "line": 0},
            f"Kernels take only {ours['kernel_us']:.1f} of the call's {ours['median_us']:.1f} µs. The GPU waits for Python or for copies.",
        )


def find_hints(report: dict[str, Any]) -> list[Hint]:
    hints = list(_about_results(report))
    for kernel in report["kernels"]:
        hints += [*_about_lines(kernel), *_about_kernel(kernel, report)]
    hints += _about_host(report)
    return list({(hint["kind"], hint["file"], hint["line"]): hint for hint in hints}.values())
