"""Reads hardware counters with Nsight Compute, which runs this module in a process of its own."""

from __future__ import annotations

import csv
import dataclasses
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from .problem import Subject
from .solution import Solution

_BUSY = ".avg.pct_of_peak_sustained_active"
_METRICS = {
    "l1_hit_percent": "l1tex__t_sector_hit_rate.pct",
    "l2_hit_percent": "lts__t_sector_hit_rate.pct",
    "sectors_per_load": "l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_ld.ratio",
    "sectors_per_store": "l1tex__average_t_sectors_per_request_pipe_lsu_mem_global_op_st.ratio",
    "dram_bytes": "dram__bytes.sum",
    "occupancy_percent": "sm__warps_active" + _BUSY,
}
_PIPES = {
    "tensor": "sm__pipe_tensor_cycles_active" + _BUSY,
    "multiply-add": "sm__inst_executed_pipe_fma" + _BUSY,
    "integer and logic": "sm__inst_executed_pipe_alu" + _BUSY,
    "special functions": "sm__inst_executed_pipe_xu" + _BUSY,
    "load and store": "sm__inst_executed_pipe_lsu" + _BUSY,
}
_STALLS = "smsp__average_warps_issue_stalled_(.*)_per_issue_active.ratio"
_SECONDS = 300
_LAUNCHES = 32  # Each is replayed many times.


class ProfilerError(Exception):
    """Nsight Compute gave no counters."""


def _read_row(row: dict[str, str]) -> dict[str, Any]:
    numbers = {
        name: float(text.replace(",", ""))
        for name, text in row.items()
        if re.fullmatch(r"\d[\d,]*\.?\d*", text)
    }
    stalls = {match[1]: value for name, value in numbers.items() if (match := re.fullmatch(_STALLS, name))}
    cycles = sum(stalls.values())
    stalls.pop("selected", None)  # The warp that issues is not stalled.
    main = sorted(filter(stalls.get, stalls), key=stalls.__getitem__, reverse=True)[:3]
    return {
        **{name: numbers[metric] for name, metric in _METRICS.items() if metric in numbers},
        "pipe_percent": {name: numbers[metric] for name, metric in _PIPES.items() if metric in numbers},
        "stall_percent": {name: 100 * stalls[name] / cycles for name in main},
    }


def profile(
    ncu: str, subject: Subject, entries: Collection[str], backward: bool = False
) -> list[tuple[str, dict[str, Any]]]:
    """The name and the counters of each launch of these kernels in one call of the solution."""
    metrics = [*_METRICS.values(), *_PIPES.values(), "regex:" + _STALLS.replace("(.*)", ".*")]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "counters.csv")
        log.touch()
        command = [ncu, "--csv", "--page=raw", "--print-units=base", f"--log-file={log}"]
        command += ["--clock-control=none", "--profile-from-start=off", "--metrics=" + ",".join(metrics)]
        command += ["--kernel-name=regex:^(" + "|".join(map(re.escape, entries)) + ")$"]
        command += [f"--launch-count={_LAUNCHES}"]
        command += [
            sys.executable,
            "-m",
            __name__,
            json.dumps(dataclasses.asdict(subject)),
            json.dumps(backward),
        ]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            raise ProfilerError(f"it took more than {_SECONDS} seconds") from None
        lines = log.read_text().splitlines()
    rows = [row for row in csv.DictReader(line for line in lines if line.startswith('"')) if row["ID"]]
    if not rows:
        errors = [line for line in lines if line.startswith("==ERROR==")]
        raise ProfilerError(
            (errors or (done.stdout + done.stderr).splitlines()[-1:] or ["it saw no kernel"])[0]
        )
    return [(row["Kernel Name"], _read_row(row)) for row in rows]


if __name__ == "__main__":
    Solution(Subject(**json.loads(sys.argv[1]))).profile(backward=json.loads(sys.argv[2]))
