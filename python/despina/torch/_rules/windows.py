"""Convolutions and pooling."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import torch

from .._builder import Builder, Shape, Value
from .._sizes import BetterChannelsLast, Index, Unsupported, known, likely
from .pointwise import is_nan, maximum, minimum
from .products import LARGE_PRODUCT, allows_tf32, check_factors
from .reductions import is_extreme
from .registry import aten, rule
from .views import padded


def _each(setting: Any, count: int) -> list[int]:
    """A setting for each of a window's dimensions."""
    values = [known(value) for value in ([setting] if isinstance(setting, int) else setting)]
    return values * count if len(values) == 1 else values


def _spread(x: Value, strides: Sequence[int]) -> Value:
    """With zeros between its elements."""
    g, i = x.graph, x.graph.variables(x.rank)
    steps = list(zip(i, x.shape, [1, 1, *strides], strict=True))
    shape = [(size - 1) * step + 1 for _, size, step in steps]
    return g.choose(
        [-(k % step) for k, _, step in steps],
        x[(k // step for k, _, step in steps)],
        g.constant(0, x.dtype)[()],
        shape,
        x.dtype,
    )


@rule(aten.convolution.default)
def convolution(
    g: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
    output_padding: Shape,
    groups: int,
) -> Value:
    shape, window = g.result.shape, weight.shape[2:]
    stride, padding, dilation = (_each(setting, len(window)) for setting in (stride, padding, dilation))
    inputs, outputs = x.shape[1] // known(groups), shape[1] // groups
    work = math.prod([*shape, inputs, *window])
    check_factors(x.dtype, work)
    overlaps = stride != [likely(size) for size in window]
    is_image = (overlaps and sum(likely(size) > 1 for size in window) > 1) or (transposed and max(stride) > 1)
    if is_image and likely(inputs) > 1 and likely(work) > LARGE_PRODUCT and g.device.type == "cuda":
        on_tensor_cores = x.dtype.itemsize == 2 or allows_tf32(g, x.dtype, torch.backends.cudnn.conv)
        raise (BetterChannelsLast if on_tensor_cores and x.rank == 4 else Unsupported)(
            "its library is faster on large images"
        )

    batch, channel, *rest = g.variables(len(shape) + 1 + len(window))
    places, source, taps = rest[: len(window)], rest[len(window)], rest[len(window) + 1 :]
    read = channel // outputs * inputs + source
    weight_at = [channel, source, *taps]
    if transposed:  # It is a convolution of the spread input with the mirrored weights.
        x, stride = _spread(x, stride), [1] * len(window)
        padding = [(size - 1) * step - pad for size, step, pad in zip(window, dilation, padding, strict=True)]
        weight_at = [
            read,
            channel % outputs,
            *(-tap + size - 1 for tap, size in zip(taps, window, strict=True)),
        ]
    reach = [
        (n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(shape[2:], stride, window, dilation, strict=True)
    ]
    x = padded(x, [0, 0, *padding], [*x.shape[:2], *reach], 0)
    at = [batch, read, *(p * s + t * d for p, s, t, d in zip(places, stride, taps, dilation, strict=True))]
    reads = [weight[weight_at], x[at]]
    total = g.reduce(
        "sum",
        reads[::-1] if likely(g.result.stride(1)) == 1 else reads,
        shape,
        [inputs, *window],
        x.dtype,
        tf32=allows_tf32(g, x.dtype, torch.backends.cudnn.conv),
    )
    return total if bias is None else total + bias.reshape([shape[1], *[1] * len(window)])


class _Windows:
    """Those of a pooling over the last dimensions of `x`."""

    def __init__(
        self, x: Value, shape: Shape, count: int, size: Any, stride: Any, padding: Any, dilation: Any = 1
    ) -> None:
        self.shape, self.extents = shape, x.shape[-count:]
        self.size, self.stride, self.padding, dilation = (
            _each(s, count) for s in (size, stride or size, padding, dilation)
        )
        self.variables = i = x.graph.variables(x.rank + count)
        steps = zip(i[x.rank - count : x.rank], self.stride, i[x.rank :], dilation, self.padding, strict=True)
        self.places = [place * s + tap * d - pad for place, s, tap, d, pad in steps]
        self.inside = [
            bound for at, n in zip(self.places, self.extents, strict=True) for bound in (at, -at + n - 1)
        ]
        self.read = x[[*i[: x.rank - count], *self.places]]

    def reduce(self, g: Builder, function: str, read: str, dtype: torch.dtype) -> Value:
        return g.reduce(function, [read], self.shape, self.size, dtype, self.inside)


def _max_pool(
    count: int,
    g: Builder,
    x: Value,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> list[Value]:
    if not x.is_float:
        raise Unsupported("it pools integers")
    windows = _Windows(x, g.result[0].shape, count, size, stride, padding, dilation)
    best = windows.reduce(g, "max", windows.read, x.dtype)
    every = [*windows.shape, *windows.size]
    found = is_extreme(
        g.emit(f'map "copy" {windows.read}', every, x.dtype), best.view(every, lambda i: i[: x.rank])
    )
    # PyTorch names the first of equal maxima, but the last NaN.
    place = g.index(every, lambda _: g.flatten(windows.places, windows.extents))
    rank = g.where(found, g.where(is_nan(best).view(every, lambda i: i[: x.rank]), -place, place), 2**62)
    return [best, windows.reduce(g, "fmin", rank[windows.variables], torch.int64).apply("abs")]


def _avg_pool(
    count: int,
    g: Builder,
    x: Value,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Value:
    if not x.is_float:
        raise Unsupported("it pools integers")
    windows = _Windows(x, g.result.shape, count, size, stride, padding)
    total = windows.reduce(g, "sum", windows.read, x.widen().dtype)
    if divisor_override or not (ceil_mode or (any(windows.padding) and not count_include_pad)):
        return total / (divisor_override or math.prod(windows.size))

    def length(dim: int) -> Value:
        pad = windows.padding[dim] if count_include_pad else 0
        start = g.index(windows.shape, lambda i: i[dim] * windows.stride[dim] - windows.padding[dim])
        return minimum(start + windows.size[dim], windows.extents[dim] + pad) - maximum(start, -pad)

    return total / functools.reduce(operator.mul, map(length, range(-count, 0))).to(total.dtype)


@rule(aten._adaptive_avg_pool2d, aten._adaptive_avg_pool3d)
def adaptive_avg_pool(g: Builder, x: Value, sizes: Shape) -> Value:
    first, shape = x.rank - len(sizes), g.result.shape
    pairs = [(known(n), known(m)) for n, m in zip(x.shape[first:], shape[first:], strict=True)]
    longest = [max(-(-(k + 1) * n // m) - k * n // m for k in range(m)) for n, m in pairs]

    def bounds(i: Sequence[Index]) -> list[tuple[Index, Index]]:
        return [(k * n // m, ((k + 1) * n + m - 1) // m) for k, (n, m) in zip(i[first:], pairs, strict=False)]

    i = g.variables(x.rank + len(sizes))
    places = [start + tap for (start, _), tap in zip(bounds(i), i[x.rank :], strict=True)]
    inside = [end - place - 1 for (_, end), place in zip(bounds(i), places, strict=True)]
    total = g.reduce("sum", [x[[*i[:first], *places]]], shape, longest, x.widen().dtype, inside)
    lengths = [g.emit(f"index {g.listed([end - start])}", shape, torch.int64) for start, end in bounds(i)]
    return total / functools.reduce(operator.mul, lengths).to(total.dtype)


for _count in (2, 3):
    rule(getattr(aten, f"max_pool{_count}d_with_indices"))(functools.partial(_max_pool, _count))
    rule(getattr(aten, f"avg_pool{_count}d"))(functools.partial(_avg_pool, _count))
