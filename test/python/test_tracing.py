"""A launch stays in the graphs that PyTorch traces."""

import copy
from typing import NamedTuple

import pytest

import despina
import despina.language as tl

torch = pytest.importorskip("torch")


@despina.jit
def scale(x, out, n, factor, BLOCK: tl.constexpr, EVEN: tl.constexpr = False):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = None if EVEN else i < n
    tl.store(out + i, tl.load(x + i, mask=mask) * factor, mask=mask)


even = despina.heuristics({"EVEN": lambda args: args["n"] % args["BLOCK"] == 0})(scale)
tuned = despina.autotune([despina.Config({"BLOCK": size}) for size in (16, 64)], key=["n"])(even)


def scaled(x, factor=2.0, kernel=tuned, **constants):
    out, n = torch.empty_like(x), x.numel()
    kernel[lambda meta: (despina.cdiv(n, meta["BLOCK"]),)](x, out, n, factor, **constants)
    return out


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def make_fx(function, x, **options):
    from torch.fx.experimental import proxy_tensor

    return proxy_tensor.make_fx(lambda x: function(x), **options)(x)


TRACERS = {
    "aot_eager": lambda f, x: torch.compile(f, backend="aot_eager", fullgraph=True),
    "inductor": lambda f, x: torch.compile(f, fullgraph=True),
    "export": lambda f, x: torch.export.export(Module(f), (x,)).module(),
    "strict": lambda f, x: torch.export.export(Module(f), (x,), strict=True).run_decompositions({}).module(),
    "make_fx": make_fx,
    "symbolic": lambda f, x: make_fx(f, x, tracing_mode="symbolic"),
}


@pytest.fixture
def x(device):
    torch._dynamo.reset()
    return torch.arange(40.0, device=device.name)


def check(function, x, how="aot_eager"):
    traced = TRACERS[how](function, torch.ones_like(x))
    ours, theirs = x.clone(), x.clone()
    torch.testing.assert_close((traced(ours), ours), (function(theirs), theirs), rtol=0, atol=0)


@pytest.mark.parametrize("how", TRACERS)
def test_plain_and_tuned_kernels(x, how):
    check(lambda x: scaled(scaled(x + 1), 3.0, scale, BLOCK=32) - x, x, how)


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="PyTorch has removed it")
@pytest.mark.filterwarnings("ignore")
def test_torchscript_takes_a_launch_only_inside_an_autograd_function(x):
    def doubled(x):
        out = torch.zeros_like(x)
        scale[(1,)](x, out, 16, 2.0, 16)
        return out

    class Doubled(torch.autograd.Function):
        forward = staticmethod(lambda _, x: doubled(x))

    with pytest.raises(RuntimeError, match="torch.jit.trace would lose this launch"):
        torch.jit.trace(doubled, x)
    assert torch.equal(torch.jit.trace(lambda x: Doubled.apply(x), x)(x + 1), doubled(x + 1))


def test_a_launch_through_run(x):
    def function(x):
        scale.run(x, x, 40, 2.0, grid=(1,), warmup=False, BLOCK=64)
        tuned.run(x, x, 16, 2.0, grid=(1,), warmup=False)
        return x + 1

    check(function, x)


def test_only_what_is_written_counts_as_written(x):
    (node,) = (node for node in make_fx(scaled, x).graph.nodes if "despina" in str(node.target))
    assert [[tensor.op for tensor in part] for part in node.args[1:3]] == [["placeholder"], ["call_function"]]


def test_one_graph_serves_many_sizes(x):
    graphs = []

    def function(x):
        return scaled(x, 2.0, scale, BLOCK=despina.next_power_of_2(x.numel()))

    traced = torch.compile(function, backend=lambda g, _: graphs.append(g) or g, dynamic=True, fullgraph=True)
    for n in (33, 35, 40, 7):
        assert traced(x[:n].clone()).equal(x[:n] * 2)
    assert len(graphs) == 2


@pytest.mark.parametrize("how", ["aot_eager", "inductor"])
def test_arguments_that_overlap_still_do(x, how):
    @despina.jit
    def write_then_read(source, target, n, stride):
        for i in range(n):
            tl.store(target + i * stride, tl.load(source + i * stride) + 1)

    def function(x):
        y = x * 2
        before = y.sum()
        write_then_read[(1,)](y, y[1:], 39, 1)
        columns = x.view(8, 5)
        write_then_read[(1,)](columns[:, 0], columns[1:, 0], 7, columns.stride(0))
        return y + before

    check(function, x, how)


class Pair(NamedTuple):
    array: object
    count: int


@pytest.mark.parametrize("how", ["aot_eager", "export"])
def test_every_kind_of_argument(x, how):
    @despina.jit
    def halve(value):
        return value / 2

    @despina.jit
    def kernel(source, pair, bits, absent, large, flag, STEP: tl.constexpr, TYPE: tl.constexpr):
        tl.static_assert(absent is None)
        value = STEP(source.load([0])).to(TYPE) + pair.count + (large >> 62) + flag
        tl.store(pair.array + tl.arange(0, 8), value)
        tl.store(bits, 0x3F800000)

    def function(x):
        out, source = torch.zeros_like(x), despina.TensorDescriptor(x, [6], [1], [8])
        bits = despina.reinterpret(out[9:], tl.int32)
        kernel[(1,)](source, Pair(out, 5), bits, None, 2**63, True, halve, tl.int32, num_warps=1)
        return out

    check(function, x, how)


def test_a_table_of_pointers_breaks_the_graph(x):
    @despina.jit
    def fetch(table, out):
        tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.float32))))

    @torch.compile(backend="aot_eager")
    def function(x, table):
        x += 5
        out = torch.empty(1, device=x.device)
        fetch[(1,)](table, out)
        return out

    with despina.simulation(x):
        assert function(x, torch.tensor([x.data_ptr()], device=x.device)).item() == 5


def test_both_passes_of_an_autograd_function(x):
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return scaled(x, 3.0)

        @staticmethod
        def backward(_, gradient):
            return scaled(gradient.contiguous(), 3.0)

    x.requires_grad_()
    TRACERS["aot_eager"](lambda x: (Triple.apply(x) * x).sum(), x)(x).backward()
    assert x.grad.equal(6 * x.detach())


@pytest.mark.parametrize("define", ["custom_op", "triton_op"])
def test_inside_an_operator(x, define):
    @getattr(torch.library, define)(f"despina_test::{define}", mutates_args=())
    def op(x: torch.Tensor) -> torch.Tensor:
        return scaled(x, 2.0, torch.library.wrap_triton(tuned))

    if define == "custom_op":
        op.register_fake(torch.empty_like)
    assert op(x).equal(x * 2)
    check(lambda x: op(x + 1) - 1, x)


def test_a_copy_of_a_kernel_is_not_taken_for_it(x):
    other = copy.copy(even)
    other.values = {"factor": lambda _: 7.0}

    def function(x):
        other[(1,)](x, x, 40, BLOCK=64)
        return x + 0

    check(function, x)


def test_a_kernel_may_be_an_argument(x):
    @torch.compile(backend="aot_eager", fullgraph=True)
    def function(kernel, x):
        return scaled(x, 2.0, kernel, BLOCK=64)

    for kernel in (scale, even, copy.copy(even)):
        assert function(kernel, x).equal(x * 2)


@pytest.mark.gpu
def test_under_cuda_graphs(x):
    traced = torch.compile(lambda x: scaled(x + 1) - 1, mode="reduce-overhead", fullgraph=True)
    for step in range(4):
        assert traced(x + step).equal((x + step) * 2 + 1)


KERNELS = """
    import despina, despina.language as tl
    import torch

    @despina.jit
    def kernel(a, b):
        tl.store({}, 5.0)

    class Module(torch.nn.Module):
        def forward(self, x):
            a, b = x * 2, x * 3
            kernel[(1,)](a, b)
            return a + b
"""


def test_a_recipe_of_version_1_still_runs(x):
    recipe = """{"version": 1, "kernel": "%s:scale", "written": [1], "strays": false, "grids": [[[], [["integer", 1]]]],
        "args": [["tensor", 0], ["tensor", 1], ["integer", 0], ["float", 0]], "kwargs": [["BLOCK", ["constant", 32]]]}"""
    out = torch.empty_like(x)
    torch.ops.despina.launch(recipe % __name__, [x], [out], [40, 2], [3.0])
    assert out.equal(x * 3)


def test_stored_graphs_do_not_outlive_an_edit(python):
    script = """
        import os, sys, torch, kernels
        x = torch.ones(1)
        if os.path.exists("saved.pt2"):
            try:
                torch.export.load("saved.pt2").module()(x)
            except ValueError as error:
                print("refused" if "trace it again" in str(error) else error)
        else:
            torch.export.save(torch.export.export(kernels.Module(), (x,)), "saved.pt2")

        def make():
            local = kernels.despina.jit(kernels.kernel.fn)

            @torch.library.triton_op("mine::op", mutates_args=("a", "b"))
            def op(a: torch.Tensor, b: torch.Tensor) -> None:
                torch.library.wrap_triton(local)[(1,)](a, b)

            return op

        op, y = make(), torch.ones(1)
        torch.compile(lambda a, b: op(a, b), fullgraph=True)(x, y)
        print(x.item(), y.item())
    """
    python.write("kernels.py", KERNELS.format("a"))
    cache = {"TORCHINDUCTOR_CACHE_DIR": str(python.folder / "inductor")}
    assert python.run(python.write("main.py", script), **cache).split() == ["5.0", "1.0"]
    python.write("kernels.py", KERNELS.format("(b)"))
    assert python.run("main.py", **cache).split() == ["refused", "1.0", "5.0"]
