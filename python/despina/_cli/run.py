"""Runs a Python script, or a module, in which `import triton` gives Despina."""

from __future__ import annotations

import argparse
import os
import runpy
import sys

from .._alias import alias_triton
from .._simulated_gpu import simulate_gpu


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument(
        "--simulate", action="store_true", help="run CUDA tensors on the host, and kernels on the simulator"
    )
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the script")


def run(options: argparse.Namespace) -> int:
    if not options.is_module and not os.path.exists(options.script):
        print(f"despina: error: there is no script {options.script!r}", file=sys.stderr)
        return 2
    alias_triton()
    if options.simulate:
        simulate_gpu()
    sys.argv = [options.script, *options.arguments]
    if options.is_module:
        sys.path[0] = os.getcwd()
        runpy.run_module(options.script, run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(options.script))
        runpy.run_path(os.path.abspath(options.script), run_name="__main__")
    return 0
