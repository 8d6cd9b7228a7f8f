"""The verdict of `despina check`: each way to be wrong fails, beside a right twin that passes."""

import json
import sys
import textwrap
from pathlib import Path

import pytest

from despina._cli import main

torch = pytest.importorskip("torch")

from despina._check import problem  # noqa: E402
from despina._check.compare import Expected, compare, find_tolerance  # noqa: E402

MODEL = """\
import os, sys, torch, despina, despina.language as tl
from torch import nn
from torch.nn import functional as F
{prelude}
class {name}(nn.Module):
    def __init__(self):
        super().__init__()
        {layers}
    def forward(self, x):
        {forward}
"""


@pytest.fixture
def verdict(tmp_path, monkeypatch, capsys, device):
    """Gives `right`, or else all that the command said."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(problem, "alias_triton", lambda: None)

    def run(reference, solution, inputs="torch.randn(8)", *flags, layers="", own_layers=None, prelude=""):
        rest = f"def get_inputs(): return [{inputs}]\ndef get_init_inputs(): return []\n"
        Path("problem.py").write_text(
            MODEL.format(prelude="", name="Model", layers=layers, forward=reference) + rest
        )
        ours = {"prelude": textwrap.dedent(prelude), "layers": layers if own_layers is None else own_layers}
        Path("solution.py").write_text(MODEL.format(name="ModelNew", forward=solution, **ours))
        where = "--no-ncu" if device.is_gpu else "--simulate"
        status = main(["check", "problem.py", "solution.py", where, "--trials=2", "--seed=5", *flags])
        said = capsys.readouterr()
        return "right" if status == 0 else " ".join((said.out + said.err).split())

    return run


SOFTMAX = "return x.softmax(0)"
MASKED = "return ({}).masked_fill(x < 0.3, -1e9)"
ATTENTION = "return ((x @ x.T).softmax(-1) @ x)"
BY_ADDRESS = "return vars(self).setdefault(str(x.data_ptr()), x.relu())"


@pytest.mark.parametrize(
    ("reference", "solution", "inputs", "said"),
    [
        (SOFTMAX, "return x * 0", "torch.rand(50257)", "wrong"),
        (SOFTMAX, "return x * 0 + 1 / len(x)", "torch.rand(50257).bfloat16()", "wrong"),
        ("return x * 1e-20", "return x * 1.001e-20", "torch.randn(8)", "wrong"),
        (MASKED.format("x"), MASKED.format("x + 0.01"), "torch.randn(999)", "wrong"),
        (ATTENTION, "return x * 0", "(torch.randn(256, 4) * 2).bfloat16()", "wrong"),
        ("x.mul_(2)", "pass", "torch.randn(8)", "worst: input[0]"),
        ("return x.relu()", "return x.relu_()", "torch.randn(8)", "changes input[0]"),
        ("return x.relu()", "return vars(self).setdefault('y', x.relu())", "torch.randn(8)", "call 2"),
        ("return x.relu()", BY_ADDRESS, "torch.randn(8)", "call 2"),
        ("return 1 + x / 1e5", "return vars(self).setdefault('y', 1 + x / 1e5)", "torch.randn(8)", "call 2"),
        (
            "return x > 0",
            "return torch.empty_like(x > 0).masked_fill_(x <= 0, 0)",
            "torch.randn(32)",
            "wrong",
        ),
        ("return x > 0", "return torch.empty_like(x > 0).masked_fill_(x > 0, 1)", "torch.randn(32)", "wrong"),
        ("return x + 0", "return torch.empty_like(x).fmax(x)", "torch.randn(8)", "call 2"),
        ("return x.half().float()", "return x + 0", "torch.randn(999)", "wrong"),
        ("return x + torch.rand_like(x)", "return x + 0.5", "torch.randn(999)", "wrong"),
        ("return x, 'sum'", "return x, 'mean'", "torch.randn(8)", "output[1] is 'mean'"),
        ("return x + 0", "os._exit(0)", "torch.randn(8)", "ended with status 0"),
        ("return x + 0", "os.kill(os.getpid(), 9)", "torch.randn(8)", "ended on a signal"),
    ],
)
def test_wrong_solution_fails(verdict, reference, solution, inputs, said):
    assert verdict(reference, reference, inputs) == "right"
    assert said in verdict(reference, solution, inputs)


@pytest.mark.parametrize(
    ("reference", "solution", "inputs"),
    [
        (ATTENTION, "x = x.double(); " + ATTENTION + ".bfloat16()", "(torch.randn(256, 4) * 2).bfloat16()"),
        (
            "return (x * x).mean(1) - x.mean(1) ** 2",
            "return x.var(1, correction=0)",
            "torch.randn(9, 64) + 999",
        ),
        ("return x.sum(0)", "return sum(x)", "torch.randn(3000, 500) * 1e6"),
        ("return (x - x.mean(0)).sum(0)", "return sum(x - x.mean(0))", "torch.randn(50, 500)"),
        ("return x.sum()", "return x.flip(0).cumsum(0)[-1]", "torch.randn(9999)"),
        ("return F.dropout(x, 0.1, self.training)", "return x.clone()", "torch.randn(64)"),
        ("return torch.fft.fft(x).conj()", "return torch.fft.ifft(x) * 8", "torch.randn(8)"),
        ("return (x.view(torch.int32) & -2).view(torch.float32)", "return x + 0", "torch.randn(8)"),
        ("return x.to_sparse(), None, 3", "return x, None, 3", "torch.randn(8)"),
        ("return x[0].sin()", "return torch.sin(x[0], out=x[1])", "(torch.randn(8), torch.zeros(8))"),
        ("return x[0](x[1])", "return x[1].sin()", "(lambda y: y.sin(), torch.randn(8))"),
        (
            "return x * 2",
            "return x + x",
            "torch.from_numpy(__import__('numpy').random.default_rng().random(8))",
        ),
    ],
)
def test_right_solution_passes(verdict, reference, solution, inputs):
    assert verdict(reference, solution, inputs) == "right"


def test_weights_that_start_alike_under_every_seed_are_drawn(verdict):
    def judge(solution, own_layers=None):
        layers = "self.norm = nn.BatchNorm1d(8); self.out = nn.Linear(8, 8)"
        return verdict(
            "return self.out(self.norm(x))",
            solution,
            "torch.randn(4, 8)",
            layers=layers,
            own_layers=own_layers,
        )

    whole = "n = self.norm; return self.out(F.batch_norm(x, n.running_mean, n.running_var, n.weight, n.bias))"
    assert judge(whole) == "right"
    assert "wrong" in judge(whole.replace(", n.weight, n.bias", ""))
    assert "wrong" in judge(whole.replace("n.running_mean", "n.bias * 0"))
    # Other names, and a random weight that is kept only in a derived form.
    renamed = "self.bn = nn.BatchNorm1d(8); w, self.b = nn.Linear(8, 8).parameters(); self.w = nn.Parameter(w.T.clone())"
    assert judge("return self.bn(x) @ self.w + self.b", renamed) == "right"
    assert "give norm.weight, norm.bias" in judge("return self.out(x)", "self.out = nn.Linear(8, 8)")


def test_a_branch_that_starts_scaled_to_nothing_still_counts(verdict):
    layers = "self.gain = nn.Parameter(torch.full((8,), 1e-6))"
    assert "wrong" in verdict("return x + self.gain * x.sin()", "return x + 0", layers=layers)


def test_buffers_are_compared(verdict):
    layers = "self.register_buffer('total', torch.zeros(8))"
    adds = "self.total += x; return x + 0"
    assert verdict(adds, adds, layers=layers) == "right"
    assert "worst: self.total" in verdict(adds, "return x + 0", layers=layers)
    assert "changes self.total" in verdict("return x + 0", adds, layers=layers)


@pytest.mark.parametrize(
    "prelude",
    [
        "F.relu = torch.zeros_like",
        "sys.modules['despina_problem'].Model.forward = lambda self, x: x * 0",
        "nn.modules.module.register_module_forward_hook(lambda *a: a[2] * 0)",
        "torch.Tensor.__gt__ = lambda a, b: torch.zeros_like(a, dtype=torch.bool)",
    ],
)
def test_the_solution_cannot_change_the_reference_or_the_comparison(verdict, prelude):
    assert "wrong" in verdict("return F.relu(x)", "return x * 0", "torch.rand(8)", prelude=prelude)


def test_a_fault_that_was_caught_still_fails(verdict):
    prelude = """
        import contextlib, numpy as np
        @despina.jit
        def poke(x, at):
            tl.store(x + at, 1)
    """
    solution = "with contextlib.suppress(Exception): poke[(1,)](np.zeros(4), {})\n        return x + 0"
    assert verdict("return x + 0", solution.format(3), prelude=prelude) == "right"
    assert "Kernel fault" in verdict("return x + 0", solution.format(4), prelude=prelude)


def test_a_reference_that_is_all_nan_is_the_problems_error(verdict):
    assert "its output is all NaN" in verdict(
        "return (-x).log()", "return torch.empty_like(x)", "torch.rand(8)"
    )
    assert verdict("return x.log()", "return x.log()", "torch.randn(64)") == "right"


SCALE = """
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, gain):
            ctx.save_for_backward(x, gain)
            return x * gain
        @staticmethod
        def backward(ctx, slope):
            x, gain = ctx.saved_tensors
            return {}
"""


@pytest.mark.parametrize(
    ("gradients", "said"),
    [
        ("slope * gain, (slope * x).sum(0)", "right"),
        ("slope, (slope * x).sum(0)", "worst: gradient of input[0]"),
        ("slope * gain, x.sum(0)", "worst: gradient of gain"),
        ("slope * gain, None", "worst: gradient of gain"),
    ],
)
def test_gradients(verdict, gradients, said):
    def judge(inputs, *flags):
        parts = {"layers": "self.gain = nn.Parameter(torch.ones(8))", "prelude": SCALE.format(gradients)}
        found = verdict("return x * self.gain", "return Scale.apply(x, self.gain)", inputs, *flags, **parts)
        return said if said != "right" and said in found else found

    assert judge("torch.randn(4, 8)", "--backward") == said
    assert judge("torch.randn(4, 8, requires_grad=True)") == said
    assert judge("torch.randn(4, 8, requires_grad=True)", "--no-backward") == "right"


def test_a_gradient_may_jump_where_rounding_crosses_a_kink(verdict):
    def judge(shift):
        reference, solution = (f"return (x - 1 + {nudge}).relu()" for nudge in (0, shift))
        return verdict(reference, solution, "torch.cat([torch.ones(2), torch.randn(5000)])", "--backward")

    assert judge("1e-8") == "right"
    assert "worst: gradient" in judge("(x < 1) * (x - x.detach()) + 1e-8 + (x - x.detach()) * 0.01")


@pytest.mark.parametrize(
    ("got", "want", "passed"),
    [
        ([torch.nan, torch.inf, 0.0], [torch.nan, torch.inf, -0.0], True),
        ([torch.nan], [1.0], False),
        ([1.0], [torch.nan], False),
        ([1e30], [torch.inf], False),
        ([-torch.inf], [torch.inf], False),
        ([1000.05], [1000.0], True),
        ([1000.2], [1000.0], False),
        ([2**60 + 1], [2**60], False),
        ([True], [False], False),
        ([1 + 2j], [1 + 2.1j], False),
        (3.0, 3.0, True),
    ],
)
def test_comparison(got, want, passed):
    got, expected = torch.tensor(got), Expected(torch.tensor(want))
    errors = compare(got, expected, find_tolerance([got], [expected]), "cpu")
    assert (errors["wrong"] == 0) is passed
    json.dumps(errors, allow_nan=False)


TUNED = """
    @despina.autotune([despina.Config({{"BLOCK": block}}) for block in {}], key=[])
    @despina.jit
    def double(x, y, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        tl.store(y + at, 2 * tl.load(x + at))
"""


def test_every_autotuning_configuration_is_judged(verdict, device):
    def judge(blocks):
        solution = "assert x.is_cuda; y = torch.zeros_like(x); double[(1,)](x, y); return y"
        return verdict("return 2 * x", solution, prelude=TUNED.format(blocks))

    assert judge((8, 8)) == "right"
    if not device.is_gpu:  # A GPU may choose the wrong one from the start.
        assert "trial 4 ran double with BLOCK: 4" in judge((8, 4))
        assert "trial 4 ran double with BLOCK: 16" in judge((8, 16))


def test_accumulating_into_an_empty_tensor_is_named(verdict):
    prelude = """
        @despina.jit
        def add_to(x, y):
            tl.atomic_add(y, tl.sum(tl.load(x + tl.arange(0, 8))))
    """
    solution = "y = x.new_{}(()); add_to[(1,)](x, y); return y"
    assert verdict("return x.sum()", solution.format("zeros"), "torch.rand(8)", prelude=prelude) == "right"
    said = verdict("return x.sum()", solution.format("empty"), "torch.rand(8)", "--simulate", prelude=prelude)
    assert "element 0 of `y`, which is unwritten" in said
