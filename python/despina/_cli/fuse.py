"""Writes kernels for a PyTorch module, as a solution that you can read, edit and check.

The problem's file is in KernelBench's format, and is run. What was fused is printed, with the reason
for each boundary that remains.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
from pathlib import Path

from .check import add_set_option


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("problem", help="defines Model, get_inputs and get_init_inputs")
    add("-o", "--output", metavar="FILE", help="where to write the solution (default: standard output)")
    add_set_option(parser)
    add("--dtype", choices=["float32", "bfloat16", "float16"], help="cast the model and its inputs")
    add("--no-jitter", action="store_true", help="fix the sizes that popcorn_pri.jitter_int would vary")


def run(options: argparse.Namespace) -> int:
    if not importlib.util.find_spec("torch"):
        raise ValueError("despina fuse needs PyTorch: pip install torch")
    if (
        options.output
        and os.path.exists(options.output)
        and os.path.samefile(options.problem, options.output)
    ):
        raise ValueError(f"{options.output} is the problem itself; name another file for the solution")
    from ..torch._solution import solve

    source, explanation = solve(options.problem, dict(options.set), options.dtype, not options.no_jitter)
    if options.output:
        Path(options.output).write_text(source, encoding="utf-8")
    else:
        sys.stdout.write(source)
    print(explanation, file=sys.stdout if options.output else sys.stderr)
    return 0
