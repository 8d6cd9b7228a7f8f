"""Times unmodified PyTorch modules under `torch.compile`, with Despina and with Inductor.

    python bench/modules.py FILE... [--dtype bfloat16] [--train] [--set N=128]
    python bench/modules.py --suites science,folding --problems FOLDER

docs/benchmarks.md gives the method.
"""

import argparse
import ast
import copy
import functools
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import types
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
from torch.utils._pytree import tree_leaves

import despina
from despina.torch import backend
from despina.torch._launches import Way, microseconds_of
from suites import SUITES, Suite

Step = Callable[[], list[torch.Tensor]]
Job = tuple[str, Suite, Path]


def load(file: Path, suite: Suite, device: str) -> tuple[torch.nn.Module, list[Any]]:
    problem = types.ModuleType(file.stem)
    sys.modules[file.stem] = problem
    vars(problem).update(popcorn_pri=types.SimpleNamespace(jitter_int=lambda size, **_: size))
    exec(compile(file.read_bytes(), file, "exec"), vars(problem))
    vars(problem).update(suite.sizes)
    torch.manual_seed(0)
    dtype = getattr(torch, suite.dtype)
    with torch.device(device):
        model = problem.Model(*problem.get_init_inputs()).to(device, dtype).eval()
        return model, [cast(x, dtype) for x in problem.get_inputs()]


def cast(x: Any, dtype: torch.dtype) -> Any:
    return x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x


def step_of(call: Callable[..., Any], model: torch.nn.Module, inputs: list[Any], trains: bool) -> Step:
    """The results, and in training the gradients of half their sum of squares."""
    weights = list(model.parameters())

    def step() -> list[torch.Tensor]:
        with torch.set_grad_enabled(trains):
            results = [x for x in tree_leaves(call(*inputs)) if torch.is_tensor(x)]
        plain = [x.detach() for x in results]
        return plain + list(
            torch.autograd.grad(results, weights, plain, materialize_grads=True) if trains else ()
        )

    return step


def distance(got: list[torch.Tensor], exact: list[torch.Tensor]) -> float:
    """The worst relative error. A result that is nearly zero is measured against the others."""
    least = 1e-3 * max(float(x.double().norm()) for x in exact) + 1e-30
    gaps = (
        (a.double() - b.double()).norm() / max(float(b.double().norm()), least)
        for a, b in zip(got, exact, strict=True)
    )
    return max(float(gap.nan_to_num(1e9)) for gap in gaps)


def enter(job: Job, device: str) -> dict[str, tuple[dict[str, Any], Step]]:
    """Compiles each entrant, and finds its error."""
    _, suite, file = job
    model, inputs = load(file, suite, device)
    wide = copy.deepcopy(model).double()
    reference = step_of(wide, wide, [cast(x, torch.float64) for x in inputs], suite.trains)
    exact = reference()
    is_random = distance(reference(), exact) > 1e-9
    entrants = {}
    for name in dict.fromkeys(["eager", "despina", suite.peer if device == "cuda" else "eager"]):
        chosen = {"backend": backend, "options": {"strict": True}} if name == "despina" else {}
        step = step_of(
            model if name == "eager" else torch.compile(model, dynamic=False, **chosen),
            model,
            inputs,
            suite.trains,
        )
        began = time.perf_counter()
        results = step()
        entrants[name] = {"first_s": time.perf_counter() - began}, step
        entrants[name][0]["error"] = None if is_random else distance(results, exact)
    return entrants


def wall_microseconds(call: Callable[[], object]) -> float:
    def time_of(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            call()
        torch.cuda.synchronize()
        return 1e6 * (time.perf_counter() - began) / count

    time_of(1)
    count = max(1, min(200, int(6000 / time_of(2))))
    return statistics.median(time_of(count) for _ in range(3))


def measure(step: Step) -> dict[str, float]:
    figures = {"call": wall_microseconds(step)}
    try:
        torch.cuda.set_sync_debug_mode("error")
        step()
    except RuntimeError:  # It waits for the GPU, so no CUDA graph can hold it.
        return figures
    finally:
        torch.cuda.set_sync_debug_mode("default")
    count, graph = 10 if figures["call"] < 500 else 1, torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
        torch.cuda.synchronize()
        graph.capture_begin()
        try:
            for _ in range(count):
                step()
        finally:
            graph.capture_end()
    return figures | {"gpu": wall_microseconds(graph.replay) / count}


def measure_launches(step: Step, predicted: dict[str, float]) -> list[tuple[str, float, float]]:
    """The name of each, and its predicted and measured microseconds."""
    with despina.observe_launches() as launches:
        step()
    rows = []
    for launch in launches:
        source, arguments = launch.function.src, launch.arguments.values()
        options = {"num_warps": launch.kernel.metadata.num_warps, "launch_pdl": "gdc_wait" in source}
        again = functools.partial(launch.function[launch.grid], *arguments, **options)
        rows.append((launch.function.__name__, predicted[source], microseconds_of(again, 16)))
    return rows


def record_predictions(predicted: dict[str, float]) -> None:
    run = Way.run

    def record_and_run(way: Way, *args: Any, **kwargs: Any) -> Any:
        predicted[way.kernel.src] = way.step.microseconds
        return run(way, *args, **kwargs)

    Way.run = record_and_run


def work(jobs: Any, rows: Any, compiled: Any, gpu: Any, options: argparse.Namespace) -> None:
    """All workers compile, and then one at a time measures."""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    device, entered, predicted = "cpu" if options.small else "cuda", [], {}
    if options.launches:
        record_predictions(predicted)
    for job in iter(jobs.get, None):
        try:
            entered.append((job, enter(job, device)))
        except Exception as error:
            rows.put((job[0], job[2].stem, {"failure": repr(error)[:500]}))
        torch.cuda.empty_cache()
    compiled.wait()
    with gpu:
        for (label, suite, file), entrants in entered:
            row: dict[str, Any] = {name: figures for name, (figures, _) in entrants.items()}
            try:
                for name in () if options.small else ("despina", suite.peer):
                    row[name] |= measure(entrants[name][1])
                if options.launches:
                    row["launches"] = measure_launches(entrants["despina"][1], predicted)
            except Exception as error:
                row["failure"] = repr(error)[:500]
            entrants.clear()
            torch.cuda.empty_cache()
            rows.put((label, file.stem, row))


def report(label: str, peer: str, modules: dict[str, Any]) -> bool:
    """Prints a suite's table, and says whether every result is right."""
    print(
        f"\n{label:42}"
        + "".join(f"{title + ', despina':>18}{peer:>10}" for title in ("GPU µs", "call µs", "first s"))
    )
    ratios: dict[str, list[float]] = {"gpu": [], "call": [], "first_s": []}
    for name, row in sorted(modules.items()):
        if (
            "failure" not in row
            and (usual := row["eager"]["error"]) is not None
            and usual < 0.05
            and not row["despina"]["error"] <= 4 * usual + 1e-6
        ):
            row["failure"] = f"its error is {row['despina']['error']:.1e}, and eager's is {usual:.1e}"
        if "failure" in row:
            print(f"{name:42} FAILED: {row['failure']}")
            continue
        pairs = {key: (row["despina"].get(key, 0), row.get(peer, {}).get(key, 0)) for key in ratios}
        print(f"{name:42}" + "".join(f"{ours:18.1f}{theirs:10.1f}" for ours, theirs in pairs.values()))
        for key, (ours, theirs) in pairs.items():
            ratios[key] += [ours / theirs] if ours and theirs else []
        for kernel, predicted, measured in row.get("launches", ()):
            print(f"    {kernel:38}{measured:18.1f}  predicted {predicted:.1f}")
    for title, summary in {"geometric mean of the ratios": statistics.geometric_mean, "worst": max}.items():
        print(f"{title:42}" + "".join(f"{summary(values or [1]):28.3f}" for values in ratios.values()))
    return not any("failure" in row for row in modules.values())


def list_jobs(options: argparse.Namespace) -> list[Job]:
    sizes = {
        name: ast.literal_eval(value)
        for name, _, value in (setting.partition("=") for setting in options.set)
    }
    jobs = [("files", Suite("", options.dtype, sizes, options.train), file) for file in options.files]
    folders = [Path(__file__).with_name("models"), *options.problems]
    found = {file.stem.lstrip("0123456789_"): file for folder in folders for file in folder.glob("*.py")}
    for label in filter(None, options.suites.split(",")):
        if missing := set(SUITES[label].names.split()) - set(found):
            sys.exit(f"no folder after --problems has {min(missing)}")
        jobs += [(label, SUITES[label], found[name]) for name in SUITES[label].names.split()]
    return jobs or sys.exit("name some files or suites")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, help="in KernelBench's format")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--train", action="store_true", help="time the gradients of the weights too")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="a size in the files"
    )
    parser.add_argument("--suites", default="", help=f"of {','.join(SUITES)}")
    parser.add_argument(
        "--problems", nargs="+", type=Path, default=[], help="folders that hold the suites' files"
    )
    parser.add_argument(
        "--launches", action="store_true", help="compare each launch's time with the prediction"
    )
    parser.add_argument("--small", action="store_true", help="only check the results, on the simulator")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()

    listed, context = list_jobs(options), multiprocessing.get_context("fork")
    count, jobs, rows = min(len(listed), os.cpu_count() or 1), context.Queue(), context.SimpleQueue()
    shared = jobs, rows, context.Barrier(count), context.Lock(), options
    results: dict[str, dict[str, Any]] = {label: {} for label, _, _ in listed}
    with tempfile.TemporaryDirectory() as cold:
        os.environ.update(
            DESPINA_CACHE_DIR=cold, TORCHINDUCTOR_CACHE_DIR=cold, TORCHINDUCTOR_COMPILE_THREADS="1"
        )
        workers = [context.Process(target=work, args=shared, daemon=True) for _ in range(count)]
        for worker in workers:
            worker.start()
        for job in listed + [None] * count:
            jobs.put(job)
        for _ in listed:
            while rows.empty():
                if any(worker.exitcode for worker in workers):
                    sys.exit("a worker crashed")
                time.sleep(0.05)
            label, name, row = rows.get()
            results[label][name] = row
            if options.json:
                options.json.write_text(json.dumps({"version": 1, "suites": results}, indent=1))
    peers = {label: suite.peer for label, suite, _ in listed}
    verdicts = [report(label, peers[label], modules) for label, modules in results.items()]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
