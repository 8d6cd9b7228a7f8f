"""Runs a function through the graph compiler and eagerly, and judges it against float64."""

import torch
import torch.nn.functional as F
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from despina.torch._program import Options, Program

from .generator import Writer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def traced(function, tensors, calls_autograd=False):
    """The functional graph that AOTAutograd would give, or None if PyTorch cannot trace it."""
    try:
        with FakeTensorMode() as mode:
            fakes = [mode.from_tensor(x) for x in tensors]
        with torch._dispatch.python.enable_python_dispatcher():
            if calls_autograd:
                function = make_fx(function, tracing_mode="fake")(*fakes)
            graph = make_fx(torch.func.functionalize(function), tracing_mode="fake")(*fakes)
    except Exception:
        return None
    graph.graph.eliminate_dead_code()
    is_mutable = any(
        getattr(getattr(node.target, "_schema", None), "is_mutable", False) for node in graph.graph.nodes
    )
    return None if is_mutable else graph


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
    options = {"strict": True, "partition_seed": seed if seed % 4 else None}
    is_dynamic = seed % 17 == 0
    # Most of the time would go into Dynamo and AOTAutograd, so a graph that needs neither skips them.
    is_plain = not (writer.trains or is_dynamic or "for t" in source)
    graph = is_plain and traced(function, [x.to(DEVICE) for x in inputs])
    try:
        if graph:
            run = Program(graph, (), Options(**options), None).load()
            compiled = lambda *arguments: run(list(arguments))  # noqa: E731
        else:
            torch.compiler.reset()
            compiled = torch.compile(
                function, backend="despina", fullgraph=True, dynamic=is_dynamic, options=options
            )
        exact, eager = (outcome(function, inputs, each, writer.trains) for each in (torch.float64, dtype))
        for got, usual, want in zip(
            outcome(compiled, inputs, dtype, writer.trains), eager, exact, strict=True
        ):
            assert got.shape == want.shape
            bound = 4 * (usual - want).abs().nan_to_num(torch.inf).max() + 64 * torch.finfo(dtype).eps * (
                1 + want.abs().max()
            )
            assert (got - want).abs().max() <= bound, f"off by {(got - want).abs().max()}, past {bound}"
    except Exception as error:
        shapes = [tuple(x.shape) for x in inputs]
        raise AssertionError(f"graph {seed}, in {dtype}, of {shapes}:\n{source}{error}") from error
