"""A short run of the generator, the faults that longer runs found, and the tester's own parts."""

import pathlib

import pytest
from differential.case import Case
from differential.generator import generate
from differential.launch import check
from differential.reference import Undefined, evaluate
from differential.shrink import shrink
from differential.worker import Worker

REGRESSIONS = sorted((pathlib.Path(__file__).parents[1] / "differential/regressions").glob("*.py"))
QUICK_RUN = {
    "mixed": 80,
    "crowds": 40,
    "addressing": 20,
    "streams": 20,
    "chained_dots": 20,
    "matmul": 24,
    "attention": 8,
    "oversized": 4,
}


@pytest.fixture(scope="module")
def worker(device):
    with Worker(device.is_gpu) as worker:
        yield worker


@pytest.mark.parametrize("family", QUICK_RUN)
def test_random_kernels(worker, family):
    for seed in range(QUICK_RUN[family]):
        case, outcome = worker.check_seed(seed, family)
        assert not outcome.failure, case.to_text(f"seed {seed} of {family}")


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_regression(worker, path):
    assert worker.check(Case.from_text(path.read_text())).failure == ""


def case_of(body, grid=(1,), fill="small"):
    lines = "".join(f"\n    {line}" for line in ["i = tl.arange(0, 64)", *body.split("; ")])
    arrays = {"x": {"dtype": "float32", "fill": fill}, "y": {"dtype": "float32"}}
    return Case("@despina.jit\ndef kernel(x, y):" + lines, arrays, grid)


@pytest.mark.parametrize(
    "fill, right, wrong",
    [
        ("small", "tl.store(y + i, tl.load(x + i))", "tl.store(y + i, tl.load(x + i) * 1.0000002)"),
        ("small", "tl.store(y + i, 9.0, i != 5)", "tl.store(y + i, 9.0)"),
        ("any", "tl.store(y, tl.sum(tl.load(x + i)))", "tl.store(y, tl.sum(tl.load(x + i)) + 0.001)"),
        (
            "any",
            "tl.store(y + i, tl.exp(tl.load(x + i)))",
            "tl.store(y + i, tl.exp(tl.load(x + i)) * 1.000002)",
        ),
    ],
)
def test_a_slightly_wrong_kernel_is_noticed(fill, right, wrong):
    expected = evaluate(case_of(right, fill=fill))
    assert check(case_of(right), expected, on_gpu=False).failure == ""
    assert check(case_of(wrong), expected, on_gpu=False).kind == "wrong result"


@pytest.mark.parametrize(
    "body",
    [
        "tl.store(y + i, tl.load(y + i) + 1)",
        "tl.load(x - 1)",
        "i // (i - 3)",
        "tl.load(x + tl.exp(i * 0.0).to(tl.int32))",
    ],
)
def test_the_reference_refuses_a_kernel_with_no_one_meaning(body):
    with pytest.raises(Undefined):
        evaluate(case_of(body, grid=(2,)))


def test_a_seed_gives_one_case_which_survives_its_file():
    case = generate(7, ["hoist"])[0]
    assert case == generate(7, ["hoist"])[0]
    saved = Case.from_text(case.to_text("A title."))
    assert saved == case.but(source=saved.source)
    assert saved == Case.from_text(saved.to_text("A title."))


def test_shrinking_keeps_only_what_fails():
    case = case_of(
        "a = tl.load(x + i) * 3; b = tl.cumsum(a - 1, 0); tl.store(x + i, a); tl.store(y + i, b + a)"
    )
    small = shrink(case, lambda candidate: "cumsum" in candidate.source)
    lines = [line.strip() for line in small.source.splitlines()[2:]]
    assert lines == ["i = tl.arange(0, 2)", "a = tl.load(x + i)", "b = tl.cumsum(a, 0)", "tl.store(y + i, b)"]


def test_a_worker_outlives_a_crash():
    # The reference has only a stand-in for the package, so the launch is what dies.
    crash = case_of("tl.store(y + i, 1.0)")
    crash = crash.but(source="import os\nif hasattr(despina, 'cdiv'): os._exit(3)\n" + crash.source)
    with Worker() as worker:
        assert worker.check(crash).failure == "the process died with 3"
        assert worker.check(case_of("tl.store(y + i, 1.0)")).failure == ""
