"""The `despina` command. Each subcommand is a module with `configure(parser)` and `run(options)`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import DespinaError
from . import check, compile, doctor, explain, fuse, run

_COMMANDS = {
    "check": check,
    "compile": compile,
    "doctor": doctor,
    "explain": explain,
    "fuse": fuse,
    "run": run,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="despina", description="A compiler for GPU kernels.")
    parser.add_argument("--version", action="version", version=f"despina {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        summary = (module.__doc__ or "").partition("\n")[0]
        module.configure(commands.add_parser(name, help=summary, description=module.__doc__))
    options = parser.parse_args(arguments)
    if options.command == "run":  # What a user's script raises keeps its traceback.
        return run.run(options)
    try:
        return _COMMANDS[options.command].run(options)
    except (DespinaError, OSError, ValueError) as error:
        text = str(error)
        print(text if "error:" in text else f"despina: error: {text}", file=sys.stderr)
        return 1
