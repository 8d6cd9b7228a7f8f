"""A short run of the generator, the faults that longer runs found, and the tester's own parts."""

import contextlib
import pathlib

import numpy as np
import pytest
from differential.case import Case
from differential.generator import FAMILIES, generate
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
    "product_loops": 10,
    "walks": 20,
    "oversized": 4,
    "undefined": 25,
    "limits": 20,
    "large": 25,
    "rounding": 20,
    "communication": 15,
    "surroundings": 20,
}


@pytest.fixture(scope="module")
def worker(device):
    with Worker(device.is_gpu) as worker:
        yield worker


@pytest.mark.parametrize("family", FAMILIES)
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
        "tl.load(x + i // (i - 3))",
        "tl.load(x + tl.exp(i * 0.0).to(tl.int32))",
    ],
)
def test_the_reference_refuses_a_kernel_with_no_one_meaning(body):
    with pytest.raises(Undefined):
        evaluate(case_of(body, grid=(2,)))


@pytest.mark.parametrize("value", ["tl.load(x + i) * 0.3", "(i // (i % 2)).to(tl.float32)"])
def test_a_witness_holds_later_uses_to_its_value(value):
    case = case_of(f"v = {value}; tl.store(seen + i, v); tl.store(y + i, v - 1)", fill="any")
    case = case.but(arguments=case.arguments | {"seen": {"dtype": "float32", "fill": "witness"}}).pruned()
    assert evaluate(case).allocations["y"].error.any()
    settled = evaluate(case, observed={"seen": np.arange(64.0)}).allocations["y"]
    assert not settled.error.any()
    np.testing.assert_array_equal(settled.value, np.arange(64.0) - 1)


@pytest.mark.parametrize(
    "acquire, release, is_ordered",
    [("acquire", "release", True), ("relaxed", "release", False), ("acquire", "relaxed", False)],
)
def test_the_reference_orders_programs_only_through_signals(acquire, release, is_ordered):
    wait = f"while tl.atomic_add(turn, 0, sem='{acquire}') != tl.program_id(0): pass"
    case = case_of(f"{wait}; tl.store(y, tl.load(y) + 1); tl.atomic_add(turn, 1, sem='{release}')", grid=(3,))
    case = case.but(arguments=case.arguments | {"turn": {"dtype": "int32", "fill": "signal"}}).pruned()
    with contextlib.nullcontext() if is_ordered else pytest.raises(Undefined, match="race"):
        y = evaluate(case).allocations["y"]
        assert y.value[0] == y.initial[0] + 3


def test_only_the_end_of_a_large_array_is_kept(device):
    def case(shift):
        arguments = {"y": {"dtype": "int8", "start": -(2**31)}, "n": 2**15}
        return (
            case_of(f"tl.store(y + n * 65536 + i, i + {shift})")
            .but(arguments=arguments, indices=("n",))
            .pruned()
        )

    expected = evaluate(case(0))
    assert len(expected.allocations["y"].value) == 64
    assert check(case(0), expected, device.is_gpu).failure == ""
    assert check(case(1), expected, device.is_gpu).kind == "wrong result"


def test_a_launch_that_misses_a_change_is_noticed():
    def case(change):
        plain = case_of("tl.store(y + i, gain)")
        return plain.but(source="gain = 1.0\n" + plain.source, changes=(change,))

    # Only the reference's stand-in for the package lacks `cdiv`.
    seen, missed = case("gain = 2.0"), case("gain = 1.0 if hasattr(despina, 'cdiv') else 2.0")
    assert check(seen, evaluate(seen), on_gpu=False).failure == ""
    assert "after `gain = 1.0 if" in check(missed, evaluate(missed), on_gpu=False).failure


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
