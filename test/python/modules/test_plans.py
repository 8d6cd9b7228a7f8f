"""Calls of a compiled module: their launches, their memory and their ranks."""

import pytest
import torch
from graphs.compare import DEVICE
from graphs.compiling import attention, compiled, launches_of, left_to_pytorch, rand
from torch import nn

from despina.torch import _launches, _memory, backend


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
