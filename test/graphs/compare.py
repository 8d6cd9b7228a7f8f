"""Runs a function through the graph compiler and eagerly, and judges it against float64."""

import torch
import torch.nn.functional as F

from .generator import Writer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def outcome(function, inputs, dtype, trains):
    """The results, the inputs afterwards, and the gradients."""
    inputs = [x.to(DEVICE, dtype if x.is_floating_point() else None, copy=True) for x in inputs]
    leaves = [x.requires_grad_() for x in inputs if trains and x.is_floating_point()]
    results = function(*inputs)
    total = sum(result.sin().sum() for result in results)
    gradients = torch.autograd.grad(total, leaves, materialize_grads=True) if total.requires_grad else ()
    return [x.detach().double() for x in (*results, *inputs, *gradients)]


def check_random_graph(seed):
    """The seed picks the function, its type, whether its sizes are symbolic, and how it is cut into kernels."""
    writer = Writer(seed)
    source, inputs = writer.write()
    dtype = writer.random.choice([torch.float32] * 4 + [torch.float64, torch.float16])
    inputs = [x.to(dtype) if x.is_floating_point() else x for x in inputs]
    names = {"torch": torch, "F": F, "__name__": __name__}
    exec(source, names)
    function = names["function"]
    torch.compiler.reset()
    options = {"strict": True, "partition_seed": seed if seed % 4 else None}
    compiled = torch.compile(
        function, backend="despina", fullgraph=True, dynamic=seed % 11 == 0, options=options
    )
    try:
        exact, eager = (outcome(function, inputs, each, writer.trains) for each in (torch.float64, dtype))
        for got, usual, want in zip(
            outcome(compiled, inputs, dtype, writer.trains), eager, exact, strict=True
        ):
            assert got.shape == want.shape
            bound = 4 * (usual - want).abs().max() + 64 * torch.finfo(dtype).eps * (1 + want.abs().max())
            assert (got - want).abs().max() <= bound, f"off by {(got - want).abs().max()}, past {bound}"
    except Exception as error:
        shapes = [tuple(x.shape) for x in inputs]
        raise AssertionError(f"graph {seed}, in {dtype}, of {shapes}:\n{source}{error}") from error
