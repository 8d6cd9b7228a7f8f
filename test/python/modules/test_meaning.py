"""A compiled module's results are eager's."""

import pytest
import torch
from graphs.compare import DEVICE, check_random_graph
from graphs.compiling import compiled, launches_of, left_to_pytorch, rand
from torch.fx.experimental.proxy_tensor import make_fx

import despina
from despina.torch import _program, backend
from despina.torch._translate import Translator


@pytest.mark.parametrize("seed", [*range(30), 1410, 3005, 4709, 10846, 13940])
def test_random_graph(seed):
    check_random_graph(seed)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("remainder", "int64"),
        ("fmod", "bfloat16"),
        ("div.floor_rounding", "float32"),
        ("argmax", "uint8"),
        ("logsumexp", "bfloat16"),
        ("index_add", "float32"),
        ("nn.functional.conv_transpose1d", "float32"),
        ("nn.functional.avg_pool2d", "float32"),
        ("nn.functional.group_norm", "float64"),
        ("nn.functional.scaled_dot_product_attention", "float32"),
    ],
)
def test_pytorch_samples(name, dtype):
    from graphs.operators import check_operator

    assert check_operator(name, getattr(torch, dtype), most=4)


def test_a_range_of_integers_between_tensors_has_pytorchs_values():
    def function(start, end):
        return torch.linspace(start, end, 50, dtype=torch.int64, device=DEVICE) + 1

    ends = torch.tensor(-2.5, device=DEVICE), torch.tensor(5, device=DEVICE)
    assert torch.equal(torch.compile(function, backend="despina")(*ends), function(*ends))


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("index_fill", "awkward"),
        ("nn.functional.max_pool2d", "awkward"),
        ("logsumexp", "awkward"),
        ("nn.functional.layer_norm", "gradients"),
    ],
)
def test_variants_of_pytorchs_samples(name, variant):
    from graphs.operators import check_operator

    assert check_operator(name, torch.float32, 8, variant)


def test_subnormals_are_kept():
    def function(x):
        return x / x.sum(), x.sqrt() * 1e19, x.rsqrt() * 1e-19, 1 / (x + 2e38) * 1e38

    launches_of(function, torch.arange(1.0, 40, device=DEVICE) * 1e-41)


def test_a_strided_view_may_see_the_storage_around_a_written_input():
    def function(x):
        around = x.as_strided((5, 5), (3, 1), 2)
        x[0] = 7
        return around.sum()

    got, want = (
        call(torch.arange(54.0, device=DEVICE).view(9, 6)[2:]) for call in (compiled(function), function)
    )
    assert got == want


@torch.library.custom_op("despina_test::positive", mutates_args=())
def positive(x: torch.Tensor) -> torch.Tensor:
    return x[x > 0]


positive.register_fake(torch.empty_like)


def test_a_result_whose_traced_size_is_wrong_is_not_read():
    total = compiled(lambda x: positive(x).sum())
    assert total(torch.ones(3, device=DEVICE)) == 3
    with pytest.raises(RuntimeError, match=r"positive.* gave a tensor of \(2,\) .* traced it as \(3,\)"):
        total(torch.tensor([1.0, -1, 1], device=DEVICE))


@pytest.mark.parametrize("starts", [(None, 100), (100, 50, None)], ids=["apart first", "overlapping first"])
def test_inputs_may_be_written_and_may_overlap(starts):
    def function(a, b):
        a += b.flip(0)
        return a * b

    def outcome(call, start):
        x = torch.arange(300.0, device=DEVICE)
        return call(x[:200], x[100:].clone() if start is None else x[start : start + 200]), x

    fast = compiled(function)
    for start in starts:
        torch.testing.assert_close(outcome(fast, start), outcome(function, start))


@pytest.mark.parametrize("accumulate", [False, True])
def test_updates_that_meet(accumulate):
    x, at, updates = rand(6, 5), torch.tensor([4, 1] * 100, device=DEVICE), rand(200, 5)
    got = compiled(lambda x, at, updates: x.index_put((at,), updates, accumulate))(x, at, updates)
    if accumulate:
        torch.testing.assert_close(got, x.index_add(0, at, updates), rtol=1e-4, atol=1e-4)
    else:
        assert torch.isin(got[4], updates[::2]).all()


def test_an_index_out_of_range_is_an_error():
    with pytest.raises(despina.KernelFault, match="an index is out of range"):
        compiled(lambda table, at: table[at] + 1)(torch.ones(5, 3), torch.tensor([1, 5]))


def test_draws_repeat_under_a_seed_whatever_the_partition():
    def draws(seed):
        torch.compiler.reset()
        torch.manual_seed(3)
        return compiled(lambda x: (y := torch.randn_like(x)) - y.t() + y.mean(), partition_seed=seed)(x)

    x = rand(40, 40)
    torch.testing.assert_close(draws(1), draws(2))
    assert 1.2 < draws(1).std() < 1.6


def test_many_lengths_compile_a_few_kernels():
    function = lambda x, w: (x @ w).softmax(0).sum(1)  # noqa: E731
    fast, w = compiled(function, dynamic=None), rand(16, 16)
    with despina.observe_launches() as launches:
        for x in map(rand, range(20, 60), [16] * 40):
            torch.testing.assert_close(fast(x, w), function(x, w))
    assert len({launch.kernel for launch in launches}) <= 8


def test_a_number_on_the_host_does_not_split_a_kernel():
    with torch._subclasses.FakeTensorMode():
        inputs = torch.empty(50, device="cuda"), torch.empty((), dtype=torch.float64)
        graph = make_fx(lambda x, scale: [(x.sin() * scale).cos()])(*inputs)
    translator = Translator(graph, (), None)
    assert [call.operator for call in translator.calls] == ["aten.full.default"]
    assert [step.call for step in despina._native.Plan(translator.graph.text({})).steps] == [0, None]


@pytest.mark.parametrize("dynamic", [None, True])
def test_a_float_that_changes_from_call_to_call(dynamic):
    fast, x = compiled(lambda x, scale: (x.sin() * scale).cos() + scale, dynamic), rand(50)
    for scale in 0.5, 1.75, -3.0:
        torch.testing.assert_close(fast(x, scale), (x.sin() * scale).cos() + scale)


def test_a_graph_break_and_an_operator_with_no_rule(programs):
    def function(x):
        x = torch.linalg.cholesky(x @ x.t() + torch.eye(6, device=DEVICE))
        return x.exp() if x.sum() > 0 else x

    x = rand(6, 6)
    torch.testing.assert_close(torch.compile(function, backend=backend)(x), function(x))
    assert left_to_pytorch(programs[0])[0] == "aten.linalg_cholesky_ex.default"


def test_a_graph_that_fails_is_left_to_pytorch_unless_strict(monkeypatch):
    monkeypatch.setattr(_program.Program, "load", lambda self: 1 / 0)
    with pytest.warns(UserWarning, match="left to PyTorch: division by zero"):
        assert torch.compile(lambda x: x + 1, backend=backend)(torch.ones(1)) == 2
    with pytest.raises(Exception, match="division by zero"):
        compiled(lambda x: x + 2)(torch.ones(1))


@pytest.mark.parametrize("wrong", [{"options": {"fast": True}}, {"mode": "fast"}])
def test_an_unknown_setting_is_named(wrong):
    with pytest.raises(Exception, match="despina has no (option|mode) 'fast'"):
        torch.compile(lambda x: x + 1, backend=backend, **wrong)(torch.ones(1))
