"""`despina run --simulate`. It changes PyTorch for good, so each script has a process of its own."""

import pytest

pytest.importorskip("torch")

KERNELS = """
    import torch, triton, triton.language as tl

    @triton.jit
    def scale(x, y, factor, N: tl.constexpr):
        at = tl.arange(0, N)
        tl.store(y + at, tl.load(x + at) * factor)

    @triton.jit
    def through_table(table, N: tl.constexpr):
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)) + tl.arange(0, N), 5.0)

    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            assert x.is_cuda
            with torch.cuda.device(x.device):
                y = torch.empty(x.shape, device=x.device)
                scale[(1,)](x.contiguous(), y, 2.0, x.numel())
            return y

        @staticmethod
        def backward(ctx, slope):
            return Double.forward(ctx, slope)
"""

SUITE = """
    import copy, io, math, threading
    import pytest, torch, triton, triton.testing
    import despina
    from kernels import Double, scale, through_table

    def test_device():
        assert torch.cuda.is_available() and torch.cuda.device_count() == 1
        assert torch.cuda.get_device_capability() == (9, 0) and "simulated" in torch.cuda.get_device_name()
        assert triton.runtime.driver.active.get_active_torch_device() == torch.device("cuda:0")
        with pytest.raises(RuntimeError, match="no GPU 1"):
            torch.zeros(1, device="cuda:1")

    def test_tensors_say_where_they_are():
        host = torch.arange(4.0)
        x = host.cuda()
        there = [x, x[1:], x + 1, x.half(), host.to(x), host.to(0), torch.tensor([1], device="cuda"), x.new_ones(2)]
        there += [copy.deepcopy(x), torch.as_tensor(host, device="cuda"), *x.sort(), torch.cat([x, x])]
        assert all(each.is_cuda and each.device == torch.device("cuda:0") for each in there)
        assert not any(each.is_cuda for each in (host, x.cpu(), x.to(host), host.clone().copy_(x), torch.ones(1)))
        assert x.cuda() is x and x.to("cuda") is x and "cuda:0" in repr(x)
        x.cpu().zero_(), host.zero_()
        assert x.tolist() == [0, 1, 2, 3]
        with pytest.raises(TypeError, match="Tensor.cpu"):
            x.numpy()
        with torch.device("cuda"):
            assert torch.nn.Linear(2, 2).weight.is_cuda
        torch.save([host, x], file := io.BytesIO())
        assert [each.is_cuda for each in torch.load(io.BytesIO(file.getvalue()))] == [False, True]

    def test_training():
        model = torch.nn.Linear(8, 8).to(device="cuda")
        x = torch.randn(8, device="cuda", generator=torch.Generator("cuda").manual_seed(1))
        with torch.autocast("cuda"):
            assert model(x).dtype == torch.float16 and torch.is_autocast_enabled()
        Double.apply(model(x)).sum().backward()
        assert model.bias.grad.is_cuda and model.bias.grad.tolist() == [2] * 8
        torch.optim.Adam(model.parameters()).step()

    @pytest.mark.parametrize("is_reentrant", [False, True])
    def test_gradients_cross_back_through_a_checkpoint(is_reentrant):
        from torch.utils.checkpoint import checkpoint

        x = torch.zeros(4, requires_grad=True)
        checkpoint(lambda x: Double.apply(x.exp()), x.cuda(), use_reentrant=is_reentrant).cpu().sum().backward()
        assert x.grad.numpy().tolist() == [2] * 4

    def test_hooks_and_transforms_see_the_gpu():
        x, seen = torch.ones(2, 2, device="cuda", requires_grad=True), []
        y = x * 2
        y.register_hook(lambda slope: seen.append(slope.is_cuda))
        y.record_stream(torch.cuda.Stream())
        with torch.cuda.profiler.profile():
            y.sum().backward()
        assert seen == [True] and torch.vmap(torch.sin)(x).is_cuda and "simulated" in torch.cuda.memory_summary()

    def test_custom_operator_runs_the_kernel_for_its_device():
        @torch.library.custom_op("suite::double", mutates_args=(), device_types="cuda")
        def double(x: torch.Tensor) -> torch.Tensor:
            return Double.forward(None, x)

        double.register_kernel("cpu", lambda x: -x)
        x = torch.ones(1)
        assert (double(x.cuda()).item(), double(x).item()) == (2, -1) and double(x.cuda()).is_cuda

    def test_operators_that_only_a_gpu_has():
        x = torch.full((1, 1, 8, 8), 200.0, dtype=torch.half, device="cuda")
        assert (torch.mm(x[0, 0], x[0, 0], out_dtype=torch.float32) == 320000).all()
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
            assert torch.equal(torch.nn.functional.scaled_dot_product_attention(x, x, x), x)
        assert torch.nn.GRU(2, 2).cuda()(torch.ones(1, 2, device="cuda"))[0].is_cuda

    def test_only_our_back_end_compiles():
        from despina.torch import backend

        model, x = torch.nn.Tanh(), torch.zeros(8, device="cuda", requires_grad=True)
        with despina.observe_launches() as launches:
            assert torch.compile(model)(x).is_cuda and not launches
            y = torch.compile(model, backend=backend)(x)
            y.sum().backward()
        assert y.is_cuda and x.grad.tolist() == [1] * 8 and len(launches) == 2

    def test_half_gradients_are_summed_in_float32():
        norm = torch.nn.LayerNorm(4, dtype=torch.half, device="cuda")
        norm(torch.randn(40000, 4).half().cuda()).sum().backward()
        assert norm.bias.grad.tolist() == [40000] * 4

    def test_streams_and_threads():
        found = []
        thread = threading.Thread(target=lambda: found.append(torch.ones(1, device="cuda").is_cuda))
        thread.start(), thread.join()
        with torch.cuda.stream(side := torch.cuda.Stream()):
            assert torch.cuda.current_stream() is side
        assert found == [True] and torch.cuda.current_stream() is not side

    def test_no_time_is_given():
        start, stop = (torch.cuda.current_stream().record_event() for _ in range(2))
        assert math.isnan(torch.Event(enable_timing=True).elapsed_time(stop))
        assert math.isnan(start.elapsed_time(stop)) and math.isnan(triton.testing.do_bench(lambda: None))

    def test_table_of_pointers():
        x = torch.zeros(4, device="cuda")
        table = torch.tensor([x.data_ptr()], device="cuda")
        through_table[(1,)](table, 4)
        assert x.tolist() == [5] * 4
        with pytest.raises(despina.KernelFault, match="out-of-bounds"):
            through_table[(1,)](table, 5)

    def test_empty_is_unwritten():
        x, y = torch.empty(8, device="cuda"), torch.zeros(8, device="cuda")
        x[:7] = 1
        scale[(1,)](x, y, 2.0, 7)
        with pytest.raises(despina.KernelFault, match="element 7 of `x`, which is unwritten"):
            scale[(1,)](x, y, 2.0, 8)
"""


def test_a_suite_that_says_cuda(python):
    python.write("kernels.py", KERNELS)
    python.write("conftest.py", "import torch\nassert torch.cuda.is_available()")
    suite = python.write("test_suite.py", SUITE)
    report = python.run("-m", "pytest", "-q", "-p", "despina.pytest_plugin", "--despina-simulate", suite)
    assert "14 passed" in report


def test_a_child_process_has_the_same_gpu(python):
    python.write("kernels.py", KERNELS)
    python.write("child.py", "import kernels, torch\nprint(kernels.Double.apply(torch.ones(2).cuda()))")
    python.write(
        "parent.py", "import subprocess, sys\nsubprocess.run([sys.executable, 'child.py'], check=True)"
    )
    assert (
        python.run("-m", "despina", "run", "--simulate", "parent.py") == "tensor([2., 2.], device='cuda:0')\n"
    )
