"""The benchmarks' kernels must stay right, and their runner must keep working."""

import json
from pathlib import Path

import pytest

from despina import _native

RUN = Path(__file__).parents[2] / "bench" / "run.py"


def test_every_family_is_right_at_a_small_size(python):
    pytest.importorskip("torch")
    python.run(RUN, "--small", "--json", "results.json", CUDA_VISIBLE_DEVICES="")
    cases = json.loads((python.folder / "results.json").read_text())["cases"]
    assert {name.split("/")[0] for name in cases} == {
        "attention",
        "fused",
        "looping",
        "matmul",
        "reducing",
        "serving",
        "streaming",
    }
    assert all(
        results["despina"]["config"] and not results["despina"]["complaint"] for results in cases.values()
    )


def test_every_optional_pass_has_a_trial_that_is_right_both_ways(python):
    pytest.importorskip("torch")
    rows = python.run(RUN.with_name("passes.py"), "--small", CUDA_VISIBLE_DEVICES="").splitlines()[1:]
    assert {row.split()[0] for row in rows} == set(_native.optional_passes())


def test_both_triangular_solves_are_right(python):
    pytest.importorskip("torch")
    rows = python.run(RUN.with_name("triangular.py"), "--small", CUDA_VISIBLE_DEVICES="").splitlines()
    assert sum("16×16" in row for row in rows) == 2


def test_a_module_is_judged_in_training(python):
    pytest.importorskip("torch")
    problem = RUN.parents[1] / "examples" / "problems" / "triangle_multiplication.py"
    sizes = [f"--set={size}" for size in ("N=6", "PAIR_DIM=16", "HIDDEN_DIM=8")]
    python.run(RUN.with_name("modules.py"), problem, "--small", "--train", *sizes, "--json", "results.json")
    row = json.loads((python.folder / "results.json").read_text())["suites"]["files"][problem.stem]
    assert 0 < row["despina"]["error"] < 1e-5
