"""Checks each lowering on PyTorch's own samples of its operator. Dynamo is left out, to save time."""

import itertools
import re

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

from despina.torch._program import Options, Program

from .compare import DEVICE, traced

TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 3e-2}
# Their results are random, or undefined, or may take any of several orders.
_UNPREDICTABLE = "empty rand normal bernoulli dropout multinomial uniform rrelu resize topk exponential cauchy geometric fractional lowrank"
OPERATORS = {
    op.full_name: op
    for op in op_db
    if not any(word in op.name for word in _UNPREDICTABLE.split())
    and not op.name.startswith(("sparse", "jiterator"))
}


def answers(name, function, tensors):
    # On the CPU, eager's remainder of vectors is NaN once the quotient overflows.
    if name in ("fmod", "remainder") and tensors[0].dtype == torch.bfloat16:
        return [x.bfloat16() for x in function(*(x.double() for x in tensors))]
    return function(*tensors)


def awkward(x, dtype):
    """Floats tie, sit on kinks or are not finite. Indices count from the end."""
    if x.layout != torch.strided or not x.numel():
        return x
    if x.is_floating_point():
        values = torch.tensor([0, -0.0, 1, -1, 0.5, 2, -3, torch.inf, -torch.inf, torch.nan]).to(x)
        chosen = values[torch.randint(len(values), x.shape)]
        return torch.where(torch.rand(x.shape, device=x.device) < 0.4, chosen, x)
    return x - (x.max() + 1) if x.dtype == torch.int64 != dtype else x


def with_gradients(function):
    def both(*tensors):
        leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in tensors]
        with torch.enable_grad():
            results = [y for y in function(*leaves) if y.requires_grad]
            weights = [
                torch.arange(y.numel(), device=y.device).view(y.shape).remainder(5).to(y) for y in results
            ]
            found = torch.autograd.grad(
                results, [x for x in leaves if x.requires_grad], weights, allow_unused=True
            )
        return [x for x in found if x is not None and not x.is_sparse]

    return both


def check_operator(name, dtype, most=None, variant="plain"):
    """Gives the number of samples for which kernels were launched."""
    op, lowered = OPERATORS[name], 0
    if dtype not in op.supported_dtypes(DEVICE):
        return 0
    # PyTorch's tracer turns this fixed-point operator into floating-point ones, so no back end sees it.
    if re.search("(interpolate|upsample).bi", name) and dtype == torch.uint8:
        return 0
    torch.manual_seed(0)
    samples = [
        x for x in itertools.islice(op.sample_inputs(DEVICE, dtype), 400) if not x.kwargs.get("dropout_p")
    ]
    for sample in samples[:: max(1, len(samples) // (most or len(samples) or 1))]:
        leaves, structure = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        tensors = [x for x in leaves if isinstance(x, torch.Tensor)]

        def function(*given, leaves=leaves, structure=structure):
            given = iter(given)
            first, args, kwargs = pytree.tree_unflatten(
                [next(given) if torch.is_tensor(x) else x for x in leaves], structure
            )
            return [x for x in pytree.tree_leaves(op(first, *args, **kwargs)) if torch.is_tensor(x)]

        if variant == "awkward":
            tensors = [awkward(x, dtype) for x in tensors]
        if variant == "gradients":
            function = with_gradients(function)
        if not (graph := traced(function, tensors, variant == "gradients")):
            continue
        tags = [
            getattr(node.target, "tags", ())
            for node in graph.graph.nodes
            if "attention" not in str(node.target)
        ]
        if any(torch.Tag.nondeterministic_seeded in each for each in tags):
            continue
        program = Program(graph, (), Options(strict=True), None)
        if all(step.call is not None for step in program.steps):
            continue
        try:
            # Some of PyTorch's derivatives have another formula under its tracer.
            wants = answers(name, graph if variant == "gradients" else function, tensors)
        except (RuntimeError, IndexError, ValueError):
            if variant == "plain":
                raise
            continue
        lowered += 1
        for got, want in zip(program.load()(list(tensors)), wants, strict=True):
            tolerance = max(
                TOLERANCES.get(want.dtype, 0), TOLERANCES.get(dtype, 0) * want.is_floating_point()
            )
            scale = want.double().nan_to_num(0, 0, 0).abs().max().item() if tolerance and want.numel() else 0
            torch.testing.assert_close(
                got,
                want,
                rtol=tolerance,
                atol=tolerance * max(1, scale / 8),
                equal_nan=True,
                msg=lambda text, sample=sample: f"{name}: {sample.summary()}\n{text}",
            )
    return lowered
