"""Problems that reduce or scan a matrix."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from despina import cdiv, next_power_of_2
from problem import Config, Problem, every, family, normal

SMALL = (3, 200)


def warps_for(width: int) -> list[Config]:
    """From 16 to 32 elements a thread, as far as a block's size allows."""
    most = next_power_of_2(width) // (16 * 32)
    return every(num_warps=sorted({min(max(warps, 1), 32) for warps in (most // 2, most)}))


def by_rows(name: str, height: int, width: int) -> Callable[..., None]:
    def launch(k: ModuleType, *arrays: Tensor, **config: Any) -> None:
        getattr(k, name)[(height,)](*arrays, width, next_power_of_2(width), **config)

    return launch


@family(
    "reducing",
    SMALL,
    (524288, 64),
    (65536, 512),
    (8192, 4096),
    (32768, 1000),
    (32768, 781),
    (1024, 50257),
    (512, 128256),
)
def softmax(height: int, width: int) -> Problem:
    return Problem(
        lambda: [normal(height, width)],
        lambda x: x.softmax(1),
        by_rows("softmax", height, width),
        warps_for(width),
    )


@family("reducing", SMALL, (32768, 768), (8192, 5120))
def layer_norm(height: int, width: int) -> Problem:
    return Problem(
        lambda: [normal(height, width), normal(width), normal(width)],
        lambda x, gain, bias: F.layer_norm(x, (width,), gain, bias),
        by_rows("layer_norm", height, width),
        warps_for(width),
    )


@family("reducing", SMALL, (262144, 128), (32768, 1024), (8192, 4096), (64, 8192))
def rms_norm(height: int, width: int) -> Problem:
    return Problem(
        lambda: [normal(height, width), normal(width)],
        lambda x, gain: F.rms_norm(x, (width,), gain, 1e-5),
        by_rows("rms_norm", height, width),
        warps_for(width),
    )


@family("reducing", (32, 200), (32768, 1024), (8192, 4096))
def rms_norm_backward(height: int, width: int) -> Problem:
    rows = 16

    def library(x: Tensor, gain: Tensor, d_out: Tensor) -> Sequence[Tensor]:
        scale = torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-5)
        standard, d = x * scale, d_out * gain
        d_x = scale * (d - standard * (d * standard).mean(1, keepdim=True))
        return d_x, (d_out * standard).view(-1, rows, width).sum(1, dtype=torch.float32)

    def launch(k: ModuleType, *arrays: Tensor, **config: Any) -> None:
        k.rms_norm_backward[(height // rows,)](*arrays, width, rows, next_power_of_2(width), **config)

    return Problem(
        lambda: [normal(height, width), normal(width), normal(height, width)],
        library,
        launch,
        warps_for(2 * width),
    )


@family("reducing", (3, 5000), (2048, 32000), (1024, 50257), (512, 128256))
def cross_entropy(height: int, width: int) -> Problem:
    return Problem(
        lambda: [normal(height, width), torch.randint(width, (height,))],
        lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"),
        lambda k, *arrays, **config: k.cross_entropy[(height,)](*arrays, width, **config),
        [{"BLOCK": 4096, "num_warps": 4}, {"BLOCK": 8192, "num_warps": 16}],
    )


@family("reducing", SMALL, (65536, 256), (8192, 4096))
def running_sum(height: int, width: int) -> Problem:
    return Problem(
        lambda: [normal(height, width, dtype=torch.float32)],
        lambda x: x.cumsum(1),
        by_rows("running_sum", height, width),
        warps_for(width),
        tolerance=1e-5,
    )


@family("reducing", SMALL, (8192, 4096))
def argmax(height: int, width: int) -> Problem:
    return Problem(
        lambda: [normal(height, width, dtype=torch.float32)],
        lambda x: x.argmax(1),
        by_rows("row_argmax", height, width),
        warps_for(width),
        tolerance=0,
    )


@family("reducing", (150, 40), (8192, 8192), (1000, 50000))
def column_moments(height: int, width: int) -> Problem:
    def launch(k: ModuleType, *arrays: Tensor, **config: Any) -> None:
        k.column_moments[(cdiv(width, config["COLUMNS"]),)](*arrays, height, width, **config)

    return Problem(
        lambda: [normal(height, width)],
        lambda x: (x.sum(0, dtype=torch.float32), x.square().sum(0, dtype=torch.float32)),
        launch,
        [{"ROWS": 128, "COLUMNS": 32, "num_warps": 4}, {"ROWS": 128, "COLUMNS": 64, "num_warps": 8}],
        tolerance=1e-5,
    )
