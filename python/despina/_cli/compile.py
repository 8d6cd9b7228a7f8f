"""Compiles one kernel of a file, which is read and never run.

It prints any stage, or writes a cubin and a C header that launches it with only the driver.
"""

from __future__ import annotations

import argparse
import os
import signal
from pathlib import Path

from .._explain import render_remarks
from .._native import Standalone, targets
from .._ptxas import assemble

_TEXT_STAGES = ("tile", "scheduled", "llvm", "ptx")
_HEADER_MARK = b"/* Written by `despina compile`."


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) > 1024:
        raise argparse.ArgumentTypeError(f"{text!r} is not a small whole number")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path)
    add("-k", "--kernel", default="", help="the file's last by default")
    add("--emit", choices=(*_TEXT_STAGES, "remarks", "cubin"), default="ptx", help="ptx by default")
    add("-o", "--output", type=Path, help="for cubin, OUTPUT.cubin and OUTPUT.h are written")
    add("--name", default="", help="what the header's names start with; the kernel's name by default")
    configure_kernel(parser)


def configure_kernel(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("-s", "--signature", default="", help='one entry for each parameter: "*fp32:16, i32, 1024"')
    add("--arch", choices=[target["name"] for target in targets()], default=None, help="sm_90a by default")
    add("--num-warps", type=_count, default=4)
    add("--num-stages", type=_count, default=3)
    add("--overlap", action="store_true", help="pointer arguments may overlap")
    add("--wide-offsets", action="store_true", help="an array may have more than 2^30 elements")
    add("--flat-grid", action="store_true", help="the grid's second or third extent may exceed 65535")


def write_output(path: Path, contents: bytes, source: Path) -> None:
    if path.exists() and path.samefile(source):
        raise ValueError(f"the output {path} is the kernel file itself")
    path.write_bytes(contents)


def _check_replaceable(cubin: Path, header: Path, named: Path | None) -> None:
    """A file whose name was not given may be replaced only if this command wrote it."""
    is_ours = header.is_file() and header.read_bytes().startswith(_HEADER_MARK)
    for path in (header, cubin):
        if path.exists() and path != named and not is_ours:
            raise ValueError(
                f"{path} was not written by this command; remove it, or give another name with -o"
            )


def run(options: argparse.Namespace) -> int:
    # Python would hold Ctrl-C back until the compiler had finished.
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        return _compile(options)
    finally:
        signal.signal(signal.SIGINT, previous)


def load_kernel(options: argparse.Namespace) -> Standalone:
    return Standalone(
        text=options.file.read_bytes(),
        path=os.fsencode(options.file),
        kernel=options.kernel,
        signature=options.signature,
        arch=options.arch or "",
        num_warps=options.num_warps,
        num_stages=options.num_stages,
        overlap=options.overlap,
        wide_offsets=options.wide_offsets,
        flat_grid=options.flat_grid,
    )


def _compile(options: argparse.Namespace) -> int:
    kernel = load_kernel(options)
    if options.emit == "cubin":
        stem = str(options.output or options.kernel or options.file.stem).removesuffix(".cubin")
        _check_replaceable(Path(f"{stem}.cubin"), Path(f"{stem}.h"), options.output)
        cubins = [assemble(kernel.stage("ptx", variant), kernel.arch) for variant in range(kernel.variants)]
        header = kernel.header(options.name, cubins)
        write_output(Path(f"{stem}.cubin"), cubins[0], options.file)
        write_output(Path(f"{stem}.h"), header.encode(), options.file)
        return 0
    if options.emit == "remarks":
        text = "".join(f"{line}\n" for line in render_remarks(kernel.remarks()))
    else:
        text = kernel.stage(options.emit)
    if options.output:
        write_output(options.output, text.encode(), options.file)
    else:
        print(text, end="")
    return 0
