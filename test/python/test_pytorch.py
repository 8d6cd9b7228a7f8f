"""Kernels inside PyTorch: tensors, autograd, streams, graphs and torchrun."""

import pytest

import despina
import despina.language as tl

torch = pytest.importorskip("torch")


@despina.jit
def multiply(x, y, out, n):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + i, tl.load(x + i, mask=i < n) * tl.load(y + i, mask=i < n), mask=i < n)


def times(x, y):
    out = torch.empty_like(x)
    multiply[(despina.cdiv(x.numel(), 128),)](x, y.contiguous(), out, x.numel())
    return out


@pytest.mark.parametrize(
    "name", ["bool", "uint8", "int16", "int64", "float8_e4m3fn", "float8_e5m2", "bfloat16", "float64"]
)
def test_each_dtype_is_understood(name):
    @despina.jit
    def widen(x, out):
        tl.store(out + tl.arange(0, 3), tl.load(x + tl.arange(0, 3)).to(tl.float32))

    x, out = torch.tensor([9.0, 0.0, 1.5, 12.0]).to(getattr(torch, name))[1:], torch.empty(3)
    widen[(1,)](x, out)
    assert torch.equal(out, x.float())


def test_a_tensor_with_no_memory_is_refused():
    x = torch.zeros(4)
    with pytest.raises(TypeError, match="'y' of multiply .* on device 'meta' has no memory"):
        times(x, x.to("meta"))
    with pytest.raises(TypeError, match="'x' of multiply .* no plain memory"):
        multiply[(1,)](x.to_sparse(), x, x, 4)
    with pytest.raises(TypeError, match="'x' of multiply .* a nested tensor"):
        multiply[(1,)](torch.nested.nested_tensor([x], layout=torch.jagged), x, x, 4)
    with torch._subclasses.FakeTensorMode():
        fake = times(torch.zeros(4), torch.zeros(4))
    with pytest.raises(TypeError, match="FakeTensor"):
        multiply[(1,)](fake, x, x, 4)


def test_a_tensor_whose_memory_does_not_hold_its_values_is_refused(device):
    z = torch.full((4,), 3j, device=device.name)
    with pytest.raises(TypeError, match="'x' of multiply .* negation is only a flag"):
        multiply.warmup(z.conj().imag, z.real, z.real, 1)
    with pytest.raises(TypeError, match="conjugation is only a flag"):
        multiply.warmup(despina.reinterpret(z.conj(), tl.float32), z.real, z.real, 1)
    for size, start in ((0, 0), (0, 32), (64, 0), (64, 32)):
        whole = torch.zeros(64, device=device.name)
        part = whole[start:]
        whole.untyped_storage().resize_(size)
        with pytest.raises(TypeError, match="'y' of multiply .* storage has been freed"):
            multiply.warmup(z.real, part, z.real, 1)


def test_any_dtype_can_be_reinterpreted():
    z, out = torch.tensor([2 + 3j, 4j]), torch.zeros(4)
    multiply[(1,)](despina.reinterpret(z, tl.float32), despina.reinterpret(z.numpy(), tl.float32), out, 4)
    assert out.tolist() == [4, 9, 0, 16]


def test_autograd_learns_of_writes_and_of_nothing_else(device):
    @despina.jit
    def kernel(read, plain, through_an_integer, inside, table):
        tl.extra.cuda.gdc_wait()
        value = tl.load(read)
        tl.store(plain, value)
        tl.store((through_an_integer.to(tl.int64) + 4).to(tl.pointer_type(tl.float32)), value)
        tl.atomic_add(inside[0], value)
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), value)

    *tensors, hidden = (torch.zeros(2, device=device.name) for _ in range(5))
    table = torch.tensor([hidden.data_ptr()], device=device.name)
    arguments = tensors[0], despina.reinterpret(tensors[1], tl.float32), tensors[2], (tensors[3][1:],), table
    assert kernel.warmup(*arguments).metadata.writes_elsewhere
    kernel[(0,)](*arguments)
    with despina.simulation(hidden):
        kernel[(1,)](*arguments)
    assert [tensor._version for tensor in (*tensors, table)] == [0, 1, 1, 1, 0]


def test_a_write_to_a_saved_tensor_stops_the_backward_pass(device):
    x = torch.ones(4, device=device.name, requires_grad=True)
    y = x.exp()
    multiply[(1,)](x, x, y, 4)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_an_inference_tensor_can_be_written(device):
    with torch.inference_mode():
        x = torch.full((4,), 2.0, device=device.name)
        multiply[(1,)](x, x, x, 4)
    multiply[(1,)](x, x, x, 4)
    assert x.tolist() == [16] * 4


def test_a_function_may_work_in_place_in_both_passes(device):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(2 * x)
            multiply[(1,)](x, x, x, 4)
            return x.view(4)

        @staticmethod
        def backward(ctx, grad):
            (slope,) = ctx.saved_tensors
            multiply[(1,)](slope, grad.contiguous(), slope, 4)
            return slope.view(2, 2)

    x = torch.arange(4.0, device=device.name, requires_grad=True)
    Square.apply((x + 1).view(2, 2)).sum().backward()
    assert x.grad.tolist() == [2, 4, 6, 8]


def test_inside_an_autograd_function(device):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return times(x, x)

        @staticmethod
        def backward(ctx, grad):
            return 2 * times(ctx.saved_tensors[0], grad)

    x = torch.nn.Parameter(torch.arange(200.0, device=device.name))
    Square.apply(x).sum().backward()
    assert torch.equal(x.grad, 2 * x.detach())


def test_two_ranks_share_a_cold_cache(python):
    script = """
        import torch, torch.distributed as dist
        import despina, despina.language as tl

        @despina.jit
        def fill(out, value):
            tl.store(out + tl.arange(0, 4), value)

        dist.init_process_group("gloo")
        out = torch.zeros(4)
        dist.barrier()
        fill[(1,)](out, 10.0 + dist.get_rank())
        dist.all_reduce(out)
        assert out.tolist() == [21.0] * 4
        dist.destroy_process_group()
    """
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", *rendezvous]
    python.run(*torchrun, python.write("rank.py", script), GLOO_SOCKET_IFNAME="lo")
    assert len(list((python.folder / "cache").iterdir())) == 1


@pytest.mark.gpu
def test_the_current_stream_is_used():
    x = torch.zeros(1000, device="cuda")
    times(x, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        x.fill_(3)
        assert times(x, x).eq(9).all()


@pytest.mark.gpu
def test_even_a_first_launch_can_be_captured():
    x, graph = torch.zeros(1001, device="cuda", dtype=torch.int16), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = times(x, x)
    x.fill_(5)
    graph.replay()
    assert out.eq(25).all()
    assert despina.testing.do_bench_cudagraph(lambda: times(x, x), rep=1) > 0


@pytest.mark.gpu
def test_pinned_memory_may_be_mixed_with_device_memory():
    x = torch.full((10,), 3.0)
    assert times(x.cuda(), x.pin_memory()).eq(9).all()
    with pytest.raises(ValueError, match="'y' of multiply is in pageable host memory"):
        times(x.cuda(), x)
