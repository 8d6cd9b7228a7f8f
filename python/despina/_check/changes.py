"""Reads an earlier report, and says what has changed since."""

from __future__ import annotations

import collections
import json
from typing import Any

FORMAT = "despina check"
VERSION = 1


def largest(report: dict[str, Any], key: str) -> float | None:
    """The largest of one measure of error, over all trials and outputs."""
    outputs = [output for trial in report["trials"] for output in trial.get("outputs", ())]
    return max((float(output[key]) for output in outputs), default=None)


def _figures(report: dict[str, Any]) -> dict[str, Any]:
    """The figures that are worth following from run to run."""
    solution = report.get("models", {}).get("solution", {})
    figures = {
        "device": report["device"]["name"],
        "inputs": ", ".join(report.get("inputs", ())) or None,
        "verdict": "right" if report["passed"] else "wrong",
        "median time (µs)": solution.get("median_us"),
        "peak memory (bytes)": solution.get("peak_memory_bytes"),
        "launches": solution.get("launches"),
        "PyTorch operators": sum(op["calls"] for op in report["operators"])
        if "operators" in report
        else None,
    }
    seen: collections.Counter[str] = collections.Counter()
    for kernel in report["kernels"]:
        seen[kernel["name"]] += 1
        name = kernel["name"] + (f" #{seen[kernel['name']]}" if seen[kernel["name"]] > 1 else "")
        totals = kernel.get("totals", {})
        figures |= {
            f"{name}: time (µs)": kernel.get("time_us"),
            f"{name}: registers": kernel.get("registers"),
            f"{name}: spills (bytes)": kernel.get("spill_bytes"),
            f"{name}: shared memory (bytes)": kernel["shared_bytes"],
            f"{name}: instructions": totals.get("instructions"),
            f"{name}: sectors": totals.get("global_sectors"),
            f"{name}: bank conflicts": totals.get("shared_bank_conflicts"),
        }
    return {name: value for name, value in figures.items() if value is not None}


def read_figures(path: str) -> dict[str, Any]:
    with open(path, "rb") as file:
        text = file.read()
    try:
        report = json.loads(text)
        if report["format"] != FORMAT:
            raise KeyError("format")
        version = report["version"]
        if version <= VERSION:
            return _figures(report)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError(f"{path} is not a report that `despina check --json` wrote") from None
    raise ValueError(f"{path} is a report of version {version}, and this Despina reads up to {VERSION}")


def find_changes(before: dict[str, Any], report: dict[str, Any]) -> list[dict[str, Any]]:
    now = _figures(report)
    return [
        {"name": name, "before": before[name], "now": value}
        for name, value in now.items()
        if before.get(name, value) != value
    ]
