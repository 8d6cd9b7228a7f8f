"""`torch.compile(model, backend="despina")`: what it fuses, what it leaves, and what it promises."""

import copy
import runpy
from pathlib import Path

import pytest

import despina
from despina._cli import main

torch = pytest.importorskip("torch")

from graphs.compare import DEVICE, check_random_graph  # noqa: E402
from torch import nn  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402

from despina.torch import _launches, _memory, _program, backend  # noqa: E402
from despina.torch._translate import Translator  # noqa: E402

PROBLEMS = Path(__file__).parents[2] / "examples" / "problems"


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def programs(monkeypatch):
    """Those that are compiled during the test."""
    made, load = [], _program.Program.load
    monkeypatch.setattr(_program.Program, "load", lambda self: made.append(self) or load(self))
    return made


def rand(*shape, **options):
    return torch.randn(shape, device=DEVICE, **options)


def compiled(function, dynamic=False, **options):
    return torch.compile(
        function, backend=backend, fullgraph=True, dynamic=dynamic, options={"strict": True, **options}
    )


def launches_of(function, *inputs, tolerance=1e-4):
    with torch.no_grad(), despina.observe_launches() as launches:
        got = compiled(function)(*copy.deepcopy(inputs))
        torch.testing.assert_close(got, function(*inputs), rtol=tolerance, atol=tolerance, equal_nan=True)
    return launches


def assert_gradients_agree(function, *leaves):
    def outcome(call):
        result = call(*leaves)
        return result, torch.autograd.grad(result.sin().sum(), leaves)

    torch.testing.assert_close(outcome(compiled(function)), outcome(function), rtol=1e-4, atol=1e-4)


def left_to_pytorch(program):
    return [call.operator for call in program.translator.calls]


def attention(q, k, v, bias):
    return (q @ k.mT / 3 + bias).softmax(-1) @ v


# Fusion.


def test_a_norm_and_the_layers_after_it_are_one_kernel(arch):
    model = nn.Sequential(nn.LayerNorm(48), nn.Linear(48, 24), nn.GELU(), nn.Linear(24, 8)).to(DEVICE)
    assert len(launches_of(model, rand(700, 48))) == 1


def test_scores_are_stored_in_neither_direction(programs):
    assert_gradients_agree(
        attention, *(rand(*shape, requires_grad=True) for shape in [(2, 130, 8)] * 3 + [(130,)])
    )
    forward, backward = programs
    assert len(forward.steps) == 1
    assert max(eval(temporary.size) for temporary in backward.plan.temporaries) < 130 * 130
    assert (
        max(x.meta["val"].numel() for x in backward.translator.module.graph.find_nodes(op="placeholder"))
        < 130 * 130
    )


def test_a_row_that_is_hidden_in_part_or_whole():
    bias = torch.zeros(3, 5000, device=DEVICE)
    bias[0, :4990] = bias[1] = -torch.inf
    launches_of(attention, rand(3, 8), rand(5000, 8), rand(5000, 8), bias)


def test_a_long_sum_is_split_and_gives_the_same_bits_each_time():
    total, x = compiled(lambda x: (x * x).sum()), rand(100_000)
    with despina.observe_launches() as launches:
        first = total(x)
    assert launches[0].grid[0] > 8
    assert first == total(x)
    torch.testing.assert_close(first, (x * x).sum())


def test_repeated_layers_share_their_kernels():
    def layers(x, *weights):
        for weight in weights:
            x = (x @ weight).relu().t().cumsum(0) / 72
        return x

    launches = launches_of(layers, rand(72, 72), *(rand(72, 72) for _ in range(6)))
    assert len({launch.function for launch in launches}) < len(launches)


# Meaning.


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


# Plans.


def test_later_calls_are_native_and_follow_their_arguments(monkeypatch):
    def function(x, w):
        return ((x @ w).relu().t() @ x).cumsum(0).t().cumsum(0)

    fast, w, rows = compiled(function), rand(64, 64) / 8, rand(3 * 64 * 300) / 8
    first, second, unaligned = (rows[start:][: 64 * 300].view(300, 64) for start in (0, 6400, 1))
    fast(first, w)
    with monkeypatch.context() as patch:
        patch.delattr(_launches.Launches, "_record")
        torch.testing.assert_close(fast(second, w), function(second, w), rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(fast(unaligned, w), function(unaligned, w), rtol=1e-4, atol=1e-4)


def test_a_kernel_that_spills_gives_way_to_a_rival(monkeypatch):
    function, inputs = (lambda x, w: (x @ w).relu()), (rand(128, 64), rand(64, 128))
    (usual,) = launches_of(function, *inputs)
    torch.compiler.reset()
    monkeypatch.setattr(usual.kernel, "metadata", usual.kernel.metadata._replace(spill_bytes=4000))
    (other,) = launches_of(function, *inputs)
    assert other.kernel is not usual.kernel


def test_temporaries_share_memory_only_when_their_lives_are_apart():
    assert _memory.pack([(1000, 0, 1), (300, 1, 2), (512, 2, 3), (600, 2, 3)]) == ([0, 1024, 0, 1536], 2136)


@pytest.mark.gpu
def test_a_call_can_be_captured_in_a_cuda_graph():
    inputs, fast, graph = (
        (rand(50, 16), rand(90, 16), rand(90, 16), rand(90)),
        compiled(attention),
        torch.cuda.CUDAGraph(),
    )
    fast(*inputs)
    with torch.cuda.graph(graph):
        result = fast(*inputs)
    inputs[0].normal_()
    graph.replay()
    torch.testing.assert_close(result, attention(*inputs))


@pytest.mark.gpu
def test_max_autotune_times_once_and_leaves_no_trace(monkeypatch):
    def function(x, w, at):
        return x.index_add(0, at, (x @ w).relu())

    inputs, timed, time_it = (
        (rand(500, 96), rand(96, 96) / 9, torch.arange(500, device=DEVICE) // 2),
        [],
        _launches.microseconds_of,
    )
    monkeypatch.setattr(_launches, "microseconds_of", lambda launch: timed.append(1) or time_it(launch))
    counts = []
    for _ in range(2):
        torch.compiler.reset()
        torch.testing.assert_close(
            torch.compile(function, backend=backend, mode="max-autotune")(*inputs), function(*inputs)
        )
        counts.append(len(timed))
    assert counts[0] == counts[1] > 2


@pytest.mark.gpu
def test_large_convolutions_stay_with_their_library_and_keep_eager_strides(programs):
    model = nn.Sequential(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 3)).to(DEVICE, torch.float16)
    with torch.no_grad():
        x = rand(8, 32, 40, 40, dtype=torch.float16)
        torch.testing.assert_close(compiled(model)(x), model(x), rtol=1e-2, atol=1e-2, check_stride=True)
    assert left_to_pytorch(programs[0]) == ["aten.convolution.default"] * 2


# Loops.


def stacked(x, w):
    h, ys = torch.zeros_like(x[:, 0]), []
    for t in range(x.shape[1]):
        h = (h @ w + x[:, t]).tanh() * 0.9
        ys.append(h)
    return torch.stack(ys, 1)


def assigned_backwards(x, w):
    h, out = x[:, 0] * 0, torch.empty_like(x)
    for t in reversed(range(x.shape[1])):
        h = h * x[:, t].sigmoid() + w[0]
        out[:, t] = h
    return out


def unbound(x, w):
    h, ys = x[:, 0] * 0, []
    for row in x.unbind(1):
        h = torch.logaddexp(h, row * 2) - 0.5
        ys.append(h.sum(-1, keepdim=True))
    return torch.cat(ys, 1)


def with_a_clock(x, w):
    h, v = x[:, 0], x[:, 1]
    for t in range(40):
        h, v = h + v / (t + 5), v - h.sin() * 0.1
    return h + v


def in_chunks(x, w):
    h, ys = x[:, :2] * 0, []
    for t in range(0, x.shape[1], 2):
        h = (h * 0.5 + x[:, t : t + 2]).sin().flip(1)
        ys.append(h)
    return torch.cat(ys, 1)


def in_place(x, w):
    h, total = torch.zeros_like(x[:, 0]), x[:, 0] * 2
    for t in range(x.shape[1]):
        h *= 0.5
        h += x[:, t]
        total.add_(h.tanh())
    return total


def with_scan(x, w):
    def step(h, row):
        h = (h @ w + row).tanh()
        return h, h.clone()

    return torch._higher_order_ops.scan(step, x[:, 0] * 0, x.transpose(0, 1))[1]


LOOPS = [stacked, assigned_backwards, unbound, with_a_clock, in_chunks, in_place, with_scan]


@pytest.mark.parametrize("function", LOOPS)
def test_a_loop_keeps_its_state_on_chip(function):
    launches = launches_of(function, rand(3, 40, 12), rand(12, 12) / 4)
    assert len(launches) <= 2
    assert any("for step in range" in launch.function.src for launch in launches)


@pytest.mark.parametrize("function", [stacked, assigned_backwards])
def test_gradients_of_a_loop(function):
    assert_gradients_agree(function, rand(3, 24, 12, requires_grad=True), (rand(12, 12) / 4).requires_grad_())


def test_gradients_of_a_loop_with_symbolic_sizes():
    x, w = rand(3, 24, 12, requires_grad=True), (rand(12, 12) / 4).requires_grad_()
    torch._dynamo.mark_dynamic(x, 0)
    assert_gradients_agree(stacked, x, w)


def test_a_loop_with_an_odd_trip_or_a_side_effect_stays_right():
    def function(x, total):
        h, ys = x[0], []
        for t in range(60):
            h = (h + x[t]).tanh() * (0.5 if t != 31 else h) - 0.1
            ys.append(h)
        for t in range(30):
            h = h.sin() + total
            total += h
        kept, seen = x[1] * 1, []
        part = kept[2:]
        for t in range(30):
            kept += x[t]
            h = h + x[t] * 0.5
            seen.append(kept)
        return torch.stack(ys), h, total, part, torch.stack(seen)

    launches_of(function, rand(60, 9), rand(9))


def test_the_host_runs_a_loop_that_no_program_can(programs):
    def function(x):
        h = x[0]
        for t in range(20):
            h = (h + x[t]).sort().values * 0.5
        return h

    launches_of(function, rand(20, 9))
    assert left_to_pytorch(programs[0]) == ["scan"]


# Beyond one process.


RANKS = """
    import os, sys, torch, torch.distributed as dist
    from torch.distributed.fsdp import fully_shard
    import despina
    from despina.torch import backend

    dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=int(sys.argv[1]), world_size=2)

    class Layers(torch.nn.Sequential):
        def forward(self, x):
            return self[1](self[0](x).tanh())

    def train(wrap, compile):
        torch.manual_seed(0)
        model = wrap(Layers(torch.nn.Linear(8, 16), torch.nn.Linear(16, 4)))
        optimizer, call = torch.optim.SGD(model.parameters(), 0.1), compile(model)
        torch.manual_seed(dist.get_rank())
        for _ in range(2):
            call(torch.randn(6, 8)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        return [getattr(p, "full_tensor", p.clone)() for p in model.parameters()]

    def compile(function):
        return torch.compile(function, backend=backend, options={"strict": True})

    def collectives(x):
        y, z = x * 2, x.exp()
        dist.all_reduce(z)
        dist.all_reduce(y, dist.ReduceOp.MAX)
        return y - z

    mesh = dist.device_mesh.init_device_mesh("cpu", (2,))
    for wrap in torch.nn.parallel.DistributedDataParallel, lambda model: fully_shard(model, mesh=mesh):
        with despina.observe_launches() as launches:
            torch.testing.assert_close(train(wrap, compile), train(wrap, lambda model: model))
        assert launches
    x = torch.randn(5) + dist.get_rank()
    with despina.observe_launches() as launches:
        torch.testing.assert_close(compile(collectives)(x), collectives(x))
    assert launches
    dist.destroy_process_group()
"""


def test_two_ranks_with_one_cold_cache(python):
    script = python.write("ranks.py", RANKS)
    ranks = [
        python.start(script, rank, CUDA_VISIBLE_DEVICES="", GLOO_SOCKET_IFNAME="lo") for rank in range(2)
    ]
    for rank in ranks:
        assert rank.communicate() and rank.returncode == 0, rank.communicate()


# `despina fuse`.


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("contact_map_head", ["N=12"]),
        ("triangle_attention", ["N=20", "PAIR_DIM=16", "HEADS=2", "HEAD_DIM=16"]),
    ],
)
def test_fuse_writes_a_solution(name, sizes, python):
    problem, settings = PROBLEMS / f"{name}.py", [f"--set={size}" for size in sizes]
    said = python.run("-m", "despina", "fuse", problem, "-o", "solution.py", *settings)
    assert "_kernel, about" in said
    assert "tl.dot(" in (python.folder / "solution.py").read_text()
    python.run("-m", "despina", "check", problem, "solution.py", "--trials=2", "--no-ncu", *settings)

    model = runpy.run_path(str(python.folder / "solution.py"))["ModelNew"](
        *([64, 32] if len(sizes) == 1 else [16, 2, 16])
    )
    with pytest.raises(ValueError, match="the kernels were written for"):
        model.to(DEVICE)(rand(2, 5, 5, 7))


def test_fuse_keeps_the_problem(tmp_path, capsys):
    problem = tmp_path / "problem.py"
    problem.write_text("class Model: ...")
    assert main(["fuse", str(problem), "-o", str(problem)]) == 1
    assert "is the problem itself" in capsys.readouterr().err
    assert problem.read_text() == "class Model: ..."
