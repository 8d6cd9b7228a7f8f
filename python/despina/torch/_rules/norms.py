"""Normalizations. PyTorch's decompositions say the same, but take far longer to trace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .._builder import Builder, Shape, Value
from .._sizes import Size
from .reductions import mean_of, moments
from .registry import aten, rule


def _affine(x: Value, weight: Value | None, bias: Value | None) -> Value:
    x = x if weight is None else x * weight.to(x.dtype)
    return x if bias is None else x + bias.to(x.dtype)


def _by_channel(values: Sequence[Value | None], rank: int) -> list[Any]:
    return [v and v.widen().reshape([*v.shape, *[1] * (rank - 2)]) for v in values]


@rule(aten.native_layer_norm)
def layer_norm(
    g: Builder, x: Value, shape: Shape, weight: Value | None, bias: Value | None, eps: float
) -> list[Value]:
    mean, centred, variance = moments(x, range(x.rank - len(shape), x.rank))
    scale = (variance + eps).apply("rsqrt")
    return [_affine(centred * scale, weight, bias), mean, scale]


@rule(aten._fused_rms_norm)
def rms_norm(g: Builder, x: Value, shape: Shape, weight: Value | None, eps: float | None) -> list[Value]:
    x = x.widen()
    eps = torch.finfo(x.dtype).eps if eps is None else eps
    scale = (mean_of(x * x, range(x.rank - len(shape), x.rank)) + eps).apply("rsqrt")
    return [_affine(x * scale, weight, None), scale]


@rule(aten.native_group_norm)
def group_norm(
    g: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    batch: Size,
    channels: Size,
    places: Size,
    groups: int,
    eps: float,
) -> list[Value]:
    grouped = x.reshape([batch, groups, channels // groups, *x.shape[2:]])
    mean, centred, variance = moments(grouped, range(2, grouped.rank))
    scale = (variance + eps).apply("rsqrt")
    return [_affine((centred * scale).reshape(x.shape), *_by_channel([weight, bias], x.rank)), mean, scale]


@rule(aten._native_batch_norm_legit_no_training)
def batch_norm(
    g: Builder,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    momentum: float,
    eps: float,
) -> list[Value]:
    centre, spread, gain, shift = _by_channel([mean, variance, weight, bias], x.rank)
    scale = (spread + eps).apply("rsqrt")
    return [_affine((x.to(scale.dtype) - centre) * _affine(scale, gain, None), None, shift), mean, scale]
