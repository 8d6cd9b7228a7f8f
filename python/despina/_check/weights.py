"""Gives both models the same weights, none of which a solution could guess.

Both are built under one seed, so weights that start at random already agree, and stay as they are:
a solution may derive others from them in its constructor. A norm's gain starts at one under every
seed. Such weights are drawn here, and loaded into both models.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import torch

# Other buffers hold tables and masks, which are part of the problem.
_STATISTICS = ("running_mean", "running_var")

# For each weight: whether it is a parameter, its shape, and a digest of its elements.
Summary = dict[str, tuple[bool, list[int], str]]


def named(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    found = (*model.named_parameters(), *model.named_buffers())
    return {name: weight for name, weight in found if not torch.nn.parameter.is_lazy(weight)}


def digest(tensor: torch.Tensor) -> str:
    flat = tensor.detach().to_dense().resolve_conj().resolve_neg().cpu().flatten()
    return hashlib.sha1(
        flat.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().data
    ).hexdigest()


def summarize(model: torch.nn.Module) -> Summary:
    return {
        name: (isinstance(weight, torch.nn.Parameter), list(weight.shape), digest(weight))
        for name, weight in named(model).items()
    }


def pair(theirs: Summary, ours: Summary) -> dict[str, str]:
    """The solution's name for each of the reference's weights that it has.

    That is the same name or else, in order, the first of its other weights that starts with the
    same elements. Parameters are offered to parameters first.
    """
    pairs = {name: name for name, (_, shape, _) in theirs.items() if name in ours and ours[name][1] == shape}
    spare = {name: summary for name, summary in ours.items() if name not in pairs}
    for name, (is_parameter, _, elements) in theirs.items():
        alike = [other for other in spare if spare[other][2] == elements]
        if alike and name not in pairs:
            pairs[name] = min(alike, key=lambda other: spare[other][0] != is_parameter)
            del spare[pairs[name]]
    return pairs


def find_fixed(model: torch.nn.Module, twin: torch.nn.Module) -> list[str]:
    """The learnt weights that chance has no part in. `twin` was built under another seed."""
    others = named(twin)

    def is_fixed(name: str, weight: torch.Tensor) -> bool:
        is_uniform = weight.numel() > 1 and bool((weight == weight.flatten()[0]).all())
        return is_uniform or (name in others and digest(weight) == digest(others[name]))

    return [
        name
        for name, weight in named(model).items()
        if (isinstance(weight, torch.nn.Parameter) or name.endswith(_STATISTICS))
        and weight.is_floating_point()
        and weight.layout == torch.strided
        and is_fixed(name, weight)
    ]


def draw(weight: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Random values that keep the signs of `weight`, and are no larger, since variances and decays
    depend on that. But zeros and tiny values grow, or they would hide whatever they multiply."""
    start = weight.detach().cpu().double()
    shrink, coin = torch.rand((2, *start.shape), generator=generator, dtype=torch.float64, device="cpu")
    least = 0.5 / math.sqrt(max(math.prod(start.shape[1:]), 1))
    sign = torch.where(start == 0, coin - 0.5, start).sign()
    return (sign * start.abs().clamp(min=least) * (1 - shrink / 2)).to(weight.dtype)


def load(model: torch.nn.Module, values: Mapping[str, Any]) -> None:
    """The round trip through the state runs the hooks with which a model derives other weights."""
    if not values:
        return
    weights = named(model)
    with torch.no_grad():
        for name, value in values.items():
            weights[name].copy_(value.reshape(weights[name].shape))
    model.load_state_dict(model.state_dict())
