"""Gives every benchmark's kernels to ptxas, for each target. It needs no GPU, and launches nothing."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch

import despina
from problem import families
from race import as_list, load_kernels


def compile_all(target: str, folder: Path) -> dict[str, str]:
    """From the PTX of each family's last configuration, at its small size, to the kernel's name."""
    texts, run = {}, despina.JITFunction.run

    def compile_only(kernel: despina.JITFunction, *args: Any, **kwargs: Any) -> None:
        compiled = run(kernel, *args, **kwargs | {"warmup": True})
        texts[compiled.asm["ptx"]] = compiled.name

    with (
        mock.patch.object(despina.JITFunction, "run", compile_only),
        mock.patch.dict(os.environ, DESPINA_ARCH=target),
    ):
        for family in families():
            problem = family.make(*family.sizes[0])
            inputs = problem.inputs()
            outputs = [torch.empty(x.shape, dtype=x.dtype) for x in as_list(problem.library(*inputs))]
            try:
                problem.launch(
                    load_kernels(family.kernels, "despina", folder), *inputs, *outputs, **problem.configs[-1]
                )
            except despina.CompilationError as error:
                print(f"{target}: {family.name} does not compile: {str(error).splitlines()[0]}")
    return texts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", help="such as sm_80")
    parser.add_argument("--ptxas", action="append", required=True, help="a path; may be given more than once")
    options, refusals = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as folder:
        for target in options.targets:
            texts = compile_all(target, Path(folder))
            for ptxas in options.ptxas:
                accepted = newer = 0
                for text, name in texts.items():
                    Path(folder, "kernel.ptx").write_text(text)
                    command = [
                        ptxas,
                        f"-arch={target}",
                        f"{folder}/kernel.ptx",
                        "-o",
                        f"{folder}/kernel.cubin",
                    ]
                    done = subprocess.run(command, capture_output=True, text=True, check=False)
                    if done.returncode == 0:
                        accepted += 1
                    elif re.search(
                        r"Unsupported \.version|is not defined for option 'gpu-name'", done.stderr
                    ):
                        newer += 1
                    else:
                        refusals += 1
                        print(f"{target}: {ptxas} refuses {name}: {done.stderr}")
                print(f"{target}: {ptxas} accepts {accepted} of {len(texts)}; {newer} need a newer one")
    return refusals > 0


if __name__ == "__main__":
    sys.exit(main())
