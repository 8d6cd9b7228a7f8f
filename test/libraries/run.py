"""Imports the kernel modules of other people's libraries under Despina, and checks some of their operators.

The libraries must be importable, and a GPU present. A result matches when its error's norm is under 2% of
its own. Each autotuner keeps its first and last configurations.
"""

import argparse
import importlib
import importlib.util
import re
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from operators import OPERATORS

TOLERANCE = 0.02
SHARDS = 2
# Modules for other makers' devices, and tests.
ELSEWHERE = re.compile(
    r"(?i)\b(tests?|backend\._(?!nvidia)\w+)\b|(\b|_)(amd|rocm|gfx\d+|aiter|ascend|npu|xpu|musa|tlx)(\b|_)"
)


def kernel_modules(package):
    root = Path(importlib.util.find_spec(package).origin).parent
    for file in sorted(root.rglob("*.py")):
        name = ".".join(file.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
        if not ELSEWHERE.search(name) and re.search(rb"@(triton|gluon)\.jit", file.read_bytes()):
            yield name


def tune_briefly():
    from triton.runtime.autotuner import Autotuner

    original = Autotuner.__init__

    def init(self, *args, **kwargs):
        original(self, *args, **kwargs)
        self.configs = self.configs[:: max(1, len(self.configs) - 1)]

    Autotuner.__init__ = init


def attempt(job):
    """A list of tensors, or the text of a failure."""
    try:
        torch.manual_seed(0)
        return [tensor.detach().double().cpu() for tensor in job()]
    except Exception:
        return traceback.format_exc(-3)


def work(task, package, shard, folder):
    tune_briefly()
    if task == "import":
        jobs = {
            name: lambda name=name: importlib.import_module(name) and [] for name in kernel_modules(package)
        }
    else:
        jobs = {name: pair[task == "reference"] or pair[0] for name, pair in OPERATORS[package].items()}
    for name in list(jobs)[int(shard) :: SHARDS]:
        torch.save(attempt(jobs[name]), Path(folder, f"{task}.{name}"))


def error_of(ours, theirs):
    ours, theirs = ([t.nan_to_num(torch.nan, 100, -100) for t in each] for each in (ours, theirs))
    errors = [(a - b).norm() / b.norm().clamp(min=1e-30) for a, b in zip(ours, theirs, strict=True)]
    return torch.stack(errors).max().item()


def report(package, folder):
    def read(task, name):
        file = Path(folder, f"{task}.{name}")
        return torch.load(file) if file.exists() else "did not finish"

    modules = {name: read("import", name) for name in kernel_modules(package)}
    failures = {name: result for name, result in modules.items() if result}
    imported, errors = len(modules) - len(failures), []
    for name in OPERATORS[package]:
        ours, theirs = read("despina", name), read("reference", name)
        if isinstance(ours, str) or isinstance(theirs, str):
            failures[name] = ours if isinstance(ours, str) else f"in the reference: {theirs}"
        elif (error := error_of(ours, theirs)) < TOLERANCE:
            errors.append(error)
        else:
            failures[name] = f"its error is {error:.1e}"
    for name, text in failures.items():
        print(f"{name}: {text}", file=sys.stderr)
    print(
        f"{package}: {imported} of {len(modules)} modules import; {len(errors)} of {len(OPERATORS[package])} "
        f"operators match, within {max(errors, default=0):.0e}"
    )
    return not failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=list(OPERATORS))
    parser.add_argument("--limit", default="600", help="seconds for each process")
    parser.add_argument("--work", nargs=4, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        return work(*options.work)
    with tempfile.TemporaryDirectory() as folder:
        with ThreadPoolExecutor(64) as pool:
            for package in options.packages:
                for task in ("import", "despina", "reference"):
                    python = [sys.executable] + ["-m", "despina", "run"] * (task != "reference")
                    for shard in range(SHARDS):
                        command = [*python, __file__, "--work", task, package, str(shard), folder]
                        pool.submit(subprocess.run, ["timeout", options.limit, *command])
        return [report(package, folder) for package in options.packages].count(False)


if __name__ == "__main__":
    sys.exit(main())
