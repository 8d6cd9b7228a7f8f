"""The benchmarks' kernels must stay right, and their runner must keep working."""

import json
from pathlib import Path

import pytest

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
        "streaming",
    }
    assert all(
        results["despina"]["config"] and not results["despina"]["complaint"] for results in cases.values()
    )
