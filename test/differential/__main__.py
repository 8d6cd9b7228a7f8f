"""Checks random kernels against NumPy, and writes each failure to a file that can be run again."""

import argparse
import collections
import concurrent.futures
import os
import pathlib
import sys
import threading
import time

from .case import Case
from .generator import FAMILIES
from .shrink import shrink
from .worker import Worker


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m differential", description=__doc__)
    parser.add_argument("files", nargs="*", type=pathlib.Path, help="saved cases to run in place of new ones")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20_000, help="how many seeds")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="when to stop in any case")
    parser.add_argument("--family", choices=FAMILIES, help="only kernels of this kind")
    parser.add_argument("--gpu", action="store_true", help="run on the GPU, not on the simulator")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    parser.add_argument("--shrink", type=float, default=60, metavar="SECONDS", help="for each failure")
    parser.add_argument("--out", type=pathlib.Path, default="build/differential", help="where failures go")
    return parser.parse_args()


class Run:
    def __init__(self, options):
        self.options = options
        self.deadline = time.monotonic() + options.seconds
        self.tasks = iter(options.files or range(options.first, options.first + options.count))
        self.lock = threading.Lock()
        self.counts = collections.Counter()
        self.failures = collections.Counter()

    def work(self):
        with Worker(self.options.gpu) as worker:
            for task in self.tasks:
                if isinstance(task, int):
                    case, outcome = worker.check_seed(task, self.options.family)
                else:
                    case = Case.from_text(task.read_text())
                    outcome = worker.check(case)
                with self.lock:
                    self.counts.update(outcome.counts, kernels=1)
                    self.failures.update([outcome.kind] if outcome.failure else [])
                    if self.counts["kernels"] % 250 == 0:
                        print(f"{self.counts['kernels']} kernels, {self.failures.total()} failed", flush=True)
                if outcome.failure:
                    self.report(worker, getattr(task, "stem", f"seed_{task}"), case, outcome)
                if time.monotonic() > self.deadline:
                    break

    def report(self, worker, name, case, outcome):
        if self.options.shrink:
            case = shrink(
                case, lambda smaller: worker.check(smaller).kind == outcome.kind, self.options.shrink
            )
            outcome = worker.check(case)
        path = self.options.out / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(case.to_text(outcome.failure))
        print(f"{path}: {outcome.failure}", flush=True)

    def summarize(self):
        print(f"{self.counts.pop('kernels', 0)} kernels, {self.failures.total()} failed")
        for kind, count in self.failures.most_common():
            print(f"  {count:6} {kind}")
        stored = [f"{self.counts.pop(name, 0)} {name}" for name in ("exact", "bounded", "unspecified")]
        print("stored elements:", ", ".join(stored))
        print("kernels with:", ", ".join(f"{count} {name}" for name, count in self.counts.most_common()))


def main():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    run = Run(parse_options())
    with concurrent.futures.ThreadPoolExecutor(run.options.jobs) as pool:
        try:
            for job in [pool.submit(run.work) for _ in range(run.options.jobs)]:
                job.result()
        finally:
            run.deadline = 0
    run.summarize()
    return bool(run.failures)


if __name__ == "__main__":
    sys.exit(main())
