"""The gradient of a rolled loop: a second loop that runs backwards, and then all trips at once.

The forward loop keeps the states that each trip began with. The backward loop carries only their
gradients, so its programs are as independent as the forward loop's. What sums over them, such as a
weight's gradient, is left to the step after it, where the trips are one more dimension.

PyTorch's own derivative of `scan` carries those sums too. It also fails on a sequence that takes no
gradient, such as noise or a mask.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._higher_order_ops.utils import materialize_as_graph
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import has_free_symbols

Body = Callable[..., Sequence[Any]]


def _copy(x: Any) -> Any:
    return x.detach().clone(memory_format=torch.contiguous_format) if isinstance(x, torch.Tensor) else x


def _traced(function: Body, examples: Sequence[Any]) -> GraphModule:
    traced = materialize_as_graph(function, tuple(examples))
    traced.graph.eliminate_dead_code()
    traced.recompile()
    return traced


def _run(body: Body, starts: Sequence[Any], sequences: Sequence[Any], others: Sequence[Any]) -> Sequence[Any]:
    traced = _traced(body, (*starts, *(x[0] for x in sequences), *others))
    return torch.ops.higher_order.scan(traced, list(starts), list(sequences), tuple(others))


def _for_all_trips(body: Body, varying: int) -> Body:
    """The body's first operands and all its results get a first dimension, for the trips."""
    return lambda *operands: torch.vmap(lambda *each: body(*each, *operands[varying:]))(*operands[:varying])


def can_differentiate(body: Body, fakes: Sequence[Any], varying: int) -> bool:
    """`vmap` takes symbolic sizes for constants, and refuses some updates in place."""
    if not any(getattr(x, "requires_grad", False) for x in fakes):
        return True
    if has_free_symbols(fakes):
        return False
    try:
        with fakes[0].fake_mode, torch.no_grad():
            _for_all_trips(body, varying)(*(x.expand(2, *x.shape) for x in fakes[:varying]), *fakes[varying:])
    except RuntimeError:
        return False
    return True


def _pull_back(body: Body, has_gradient: Sequence[bool], wanted: Sequence[int], *args: Any) -> list[Any]:
    """The gradients of the `wanted` operands. `args` are those of the results, and then the operands."""
    seeds, operands = args[: sum(has_gradient)], args[sum(has_gradient) :]
    with torch.enable_grad():
        leaves = [x.detach().requires_grad_() if i in wanted else x for i, x in enumerate(operands)]
        results = list(itertools.compress(body(*leaves), has_gradient))
        reached = [i for i, result in enumerate(results) if result.requires_grad]
        found = torch.autograd.grad(
            [results[i] for i in reached],
            [leaves[i] for i in wanted],
            [seeds[i] for i in reached],
            materialize_grads=True,
        )
    return list(map(_copy, found))


class _Loop(torch.autograd.Function):
    """The first `states` operands are carried, and those after the first `varying` are the same on all trips."""

    @staticmethod
    def forward(
        ctx: Any, body: Body, has_gradient: Sequence[bool], states: int, varying: int, *operands: Any
    ) -> tuple[Any, ...]:
        def recording(*args: Any) -> list[Any]:
            return [*body(*args), *map(_copy, args[:states])]

        plain = [x.detach() if isinstance(x, torch.Tensor) else x for x in operands]
        results = _run(recording, plain[:states], plain[states:varying], plain[varying:])
        ctx.loop = body, has_gradient, states, varying
        # Copies, since the program may overwrite what eager's backward pass would not have needed.
        ctx.operands = *results[-states:], *map(_copy, operands[states:])
        ctx.mark_non_differentiable(*(x for x, has in zip(results, has_gradient, strict=False) if not has))
        return tuple(results[:-states])

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> tuple[Any, ...]:
        (body, has_gradient, states, varying), operands = ctx.loop, ctx.operands
        needed = [i for i, needs in enumerate(ctx.needs_input_grad[4:]) if needs]
        carried = [i for i in range(states) if has_gradient[i]]
        each = list(itertools.compress(seeds[states:], has_gradient[states:]))
        gradients: dict[int, Any] = {}

        def step(*args: Any) -> list[Any]:
            return [*_pull_back(body, has_gradient, carried, *args), *map(_copy, args[: len(carried)])]

        if carried:
            sequences = [x.flip(0) for x in (*each, *operands[:varying])]
            results = _run(step, [_copy(seeds[i]) for i in carried], sequences, operands[varying:])
            gradients.update(zip(carried, results, strict=False))
            each = [*(x.flip(0) for x in results[len(carried) :]), *each]
        if rest := [i for i in needed if i >= states]:
            at_once, given = _for_all_trips(body, varying), (*each, *operands)
            traced = _traced(lambda *args: _pull_back(at_once, has_gradient, rest, *args), given)
            gradients.update(zip(rest, traced(*given), strict=True))
        return None, None, None, None, *(gradients[i] if i in needed else None for i in range(len(operands)))


def scan(
    body: Body,
    starts: Sequence[Any],
    sequences: Sequence[Any],
    others: Sequence[Any],
    has_gradient: Sequence[bool],
) -> Any:
    """PyTorch's operator, for a body that draws no random numbers if any result `has_gradient`."""
    if not any(has_gradient):
        return torch.ops.higher_order.scan(body, starts, sequences, others)
    varying = len(starts) + len(sequences)
    return _Loop.apply(body, has_gradient, len(starts), varying, *starts, *sequences, *others)
