"""Judges a solution against a PyTorch reference: is it right, how fast is it, and what holds it back.

Both files are in KernelBench's format, and are run. The exit status is 0 only if every trial is right.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import importlib.util
import io
import json
import math
import multiprocessing.forkserver
import os
import random
import shutil
import sys
from pathlib import Path

from .._check import changes, picture, text
from .._simulated_gpu import is_simulating


def _assignment(argument: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in argument.partition("="))
    try:
        ast.literal_eval(value)
    except (ValueError, SyntaxError):
        raise argparse.ArgumentTypeError(f"{argument!r} is not NAME=LITERAL, such as N=32") from None
    return name, value


def add_set_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        type=_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="change a constant of the problem",
    )


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("problem", help="defines Model, get_inputs and get_init_inputs")
    add("solution", help="defines ModelNew")
    add("--trials", type=int, default=5, metavar="N", help="how many random trials (default: 5)")
    add("--seed", type=int, help="repeat an earlier run's trials (default: fresh ones)")
    add("--no-jitter", action="store_true", help="make popcorn_pri.jitter_int(n) give n")
    add_set_option(parser)
    add("--dtype", choices=["float32", "bfloat16", "float16"], help="cast the models and their inputs")
    add(
        "--atol",
        type=float,
        help="absolute tolerance (default: from the output's scale and the reference's error)",
    )
    add("--rtol", type=float, help="relative tolerance (default: likewise)")
    add(
        "--backward",
        action=argparse.BooleanOptionalAction,
        help="judge and time gradients too (default: if an input requires one)",
    )
    add(
        "--torch-compile",
        action="store_true",
        help="time torch.compile of the reference too, under Inductor and under Despina",
    )
    add("--no-ncu", action="store_true", help="do not run Nsight Compute")
    add("--simulate", action="store_true", help="use the simulator even if there is a GPU")
    add(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write the report as JSON: to FILE, or else in place of the text",
    )
    add("--since", metavar="FILE", help="say what has changed since an earlier JSON report")
    add("--roofline", metavar="FILE.svg", help="draw the roofline")


def _validate(options: argparse.Namespace) -> None:
    """Refuses now what would otherwise fail after all the work."""
    if options.trials < 1:
        raise ValueError(f"--trials must be at least 1, not {options.trials}")
    if not 0 <= (options.seed or 0) < 2**32:
        raise ValueError(f"--seed must be from 0 to {2**32 - 1}, not {options.seed}")
    for flag in ("atol", "rtol"):
        if not 0 <= (getattr(options, flag) or 0) < math.inf:
            raise ValueError(f"--{flag} must be finite and at least 0, not {getattr(options, flag)}")
    for role in ("problem", "solution"):
        if not os.path.isfile(path := getattr(options, role)):
            raise ValueError(f"there is no {role} file {path!r}")
    for flag, suffix in (("json", ".json"), ("roofline", ".svg")):
        if (path := getattr(options, flag)) is None or (flag, path) == ("json", "-"):
            continue
        # The suffix also keeps a slip on the command line from overwriting a source file.
        if not path.lower().endswith(suffix):
            raise ValueError(f"the file after --{flag} must end in {suffix}, and {path!r} does not")
        if os.path.isdir(path) or not os.access(Path(path).parent, os.W_OK):
            raise ValueError(f"{path} cannot be written")
    if not importlib.util.find_spec("torch"):
        raise ValueError("`despina check` needs PyTorch, which is not installed")


def run(options: argparse.Namespace) -> int:
    _validate(options)
    before = changes.read_figures(options.since) if options.since else None

    # The solution's process is forked from a server, which imports PyTorch while this one does.
    multiprocessing.set_forkserver_preload(["despina._check.process"])
    multiprocessing.forkserver.ensure_running()
    import torch

    from .._check.judge import Plan, judge
    from .._check.problem import Subject

    device = "cuda" if torch.cuda.is_available() and not (options.simulate or is_simulating()) else "cpu"
    seed = random.randrange(10**9) if options.seed is None else options.seed
    subject = Subject(options.problem, options.solution, seed, device, options.dtype, dict(options.set))
    ncu = None if options.no_ncu else shutil.which("ncu")
    tolerances = {name: value for name in ("atol", "rtol") if (value := getattr(options, name)) is not None}
    plan = Plan(
        options.trials, not options.no_jitter, tolerances, options.backward, options.torch_compile, ncu
    )
    with contextlib.redirect_stdout(sys.stderr):  # What the user's files print is not the report.
        report = judge(subject, plan)
    if before is not None:
        report["changes"] = changes.find_changes(before, report)

    encoded = json.dumps(report, indent=1, allow_nan=False)
    if options.json not in (None, "-"):
        Path(options.json).write_text(encoded + "\n")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    print(encoded if options.json == "-" else text.render(report))
    if options.roofline and "models" in report:
        Path(options.roofline).write_text(picture.draw_roofline(report), encoding="utf-8")
    for flag in ("roofline", "torch_compile"):
        if getattr(options, flag) and "models" not in report:
            reason = "a GPU" if device == "cpu" else "a right solution"
            print(f"despina: --{flag.replace('_', '-')} is skipped: timing needs {reason}", file=sys.stderr)
    return 0 if report["passed"] else 1
