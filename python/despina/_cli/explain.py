"""Says what the compiler makes of kernels, as text or as a page with pictures.

It runs a script, as `despina run` does, and explains each kernel as it was last launched. With
--signature it only reads the file, as `despina compile` does.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from .._explain import Subject, summarize
from .._explain.page import draw_document
from .._observe import Launch, tell_of_launches
from .._ptxas import count_registers
from ..runtime.jit import JITFunction
from . import compile
from . import run as run_script


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path)
    add("arguments", nargs="*", help="passed to the script; put -- before them")
    add("-o", "--output", type=Path, help="write a page of HTML")
    add("-k", "--kernel", default="", help="only this one; with --signature, the file's last by default")
    add("--simulate", action="store_true", help="run the script on the simulated GPU")
    compile.configure_kernel(parser.add_argument_group("to read the file and not run it"))


def _launched(options: argparse.Namespace) -> Iterator[Subject]:
    script = argparse.Namespace(
        script=str(options.file),
        arguments=options.arguments,
        is_module=False,
        simulate=options.simulate,
    )
    launches: dict[JITFunction, Launch] = {}
    with (
        tell_of_launches(lambda launch: launches.update({launch.function: launch})),
        contextlib.redirect_stdout(sys.stderr),
    ):
        try:
            run_script.run(script)
        except SystemExit as ending:
            if ending.code:
                raise
    names = sorted({function.__name__ for function in launches})
    if not names:
        raise ValueError(
            f"{options.file} launched no kernel; to explain one without a launch, give --signature"
        )
    if options.kernel and options.kernel not in names:
        raise ValueError(f"{options.file} launched {', '.join(names)}, but not {options.kernel}")
    for function, launch in launches.items():
        if options.kernel in ("", function.__name__):
            yield launch._subject() if options.output else launch.kernel._subject()


def _read(options: argparse.Namespace) -> Iterator[Subject]:
    kernel = compile.load_kernel(options)
    name, threads, shared = kernel.describe()
    ptx = kernel.stage("ptx")
    heading = summarize(name, kernel.arch, threads, shared, *count_registers(ptx, kernel.arch))
    yield Subject(heading, kernel.remarks(), kernel.outline(), ptx)


def run(options: argparse.Namespace) -> int:
    if not options.file.is_file():
        raise ValueError(f"there is no file {str(options.file)!r}")
    source, output = options.file.absolute(), options.output and options.output.absolute()
    subjects = list(_read(options) if options.signature else _launched(options))
    if output:
        page = draw_document(options.file.name, subjects)
        compile.write_output(output, page.encode(errors="replace"), source)
    else:
        print("\n\n".join(each.explain() for each in subjects))
    return 0
