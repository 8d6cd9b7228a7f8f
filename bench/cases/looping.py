"""Problems whose time is that of waiting for each trip's loads."""

from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from despina import cdiv, next_power_of_2
from problem import Problem, every, family, normal


@family("looping", (20, 700), (8192, 4096), (2048, 16384))
def matvec(height: int, width: int) -> Problem:
    def launch(k: ModuleType, *arrays: Tensor, **config: Any) -> None:
        k.matvec[(cdiv(height, config["ROWS"]),)](*arrays, height, width, **config)

    return Problem(
        lambda: [normal(height, width), normal(width)],
        torch.mv,
        launch,
        [{"ROWS": 1, "BLOCK": 1024}, {"ROWS": 8, "BLOCK": 512}],
    )


@family("looping", (2, 30, 40), (8, 1024, 2048))
def moving_average(batch: int, length: int, width: int) -> Problem:
    # What lies further back weighs less than a float32 can show.
    weights = 0.5 ** torch.arange(24, 0, -1.0)[None, None, :, None]

    def library(x: Tensor) -> Tensor:
        return F.conv2d(F.pad(x, (0, 0, 23, 0))[:, None], weights.to(x.dtype))[:, 0]

    def launch(k: ModuleType, *arrays: Tensor, **config: Any) -> None:
        k.moving_average[cdiv(width, config["BLOCK"]), batch](*arrays, length, width, **config)

    return Problem(
        lambda: [normal(batch, length, width)],
        library,
        launch,
        every(BLOCK=(32, 128), UNROLL=(1, 4), num_warps=(1,)),
    )


@family("looping", (3, 5000), (2048, 16384), (1024, 50257))
def softmax_in_pieces(height: int, width: int) -> Problem:
    return Problem(
        lambda: [normal(height, width)],
        lambda x: x.softmax(1),
        lambda k, *arrays, **config: k.softmax_in_pieces[(height,)](*arrays, width, **config),
        [{"BLOCK": 2048, "num_warps": 4}, {"BLOCK": 8192, "num_warps": 16}],
    )


@family("looping", (9, 200), (32768, 1024), (8192, 4096))
def layer_norm_backward(height: int, width: int) -> Problem:
    def launch(k: ModuleType, *arrays: Tensor, programs: int) -> None:
        block = next_power_of_2(width)
        grid = (min(programs, height),)
        k.layer_norm_backward[grid](*arrays, height, width, block, num_warps=max(block // 512, 4))

    return Problem(
        lambda: [normal(height, width), normal(height, width)],
        lambda y, d: d - d.mean(1, keepdim=True) - y * (d * y).mean(1, keepdim=True),
        launch,
        every(programs=(132, 1056)),
    )


@family("looping", (2, 70), (512, 512))
def paged_decoding(heads: int, length: int) -> Problem:
    features, rows = 128, heads * length

    def inputs() -> list[Tensor]:
        places = torch.randperm(rows, dtype=torch.int32).view(heads, length)
        return [normal(heads, features), normal(rows, features), normal(rows, features), places]

    def library(q: Tensor, keys: Tensor, values: Tensor, places: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q[:, None], keys[places], values[places])[:, 0]

    return Problem(
        inputs,
        library,
        lambda k, *arrays, **config: k.paged_decoding[(heads,)](*arrays, length, features, **config),
        every(KEYS=(16, 64), num_warps=(2, 4)),
    )


@family("looping", (40, 32), (65536, 512))
def scatter_add(height: int, width: int) -> Problem:
    def library(x: Tensor, owners: Tensor) -> Tensor:
        return x.new_zeros(height // 8, width, dtype=torch.float32).index_add_(0, owners, x.float())

    def launch(k: ModuleType, x: Tensor, owners: Tensor, out: Tensor, **config: Any) -> None:
        k.scatter_add[(cdiv(height, config["ROWS"]),)](x, owners, out.zero_(), height, width, **config)

    return Problem(
        lambda: [normal(height, width), torch.randint(height // 8, (height,))],
        library,
        launch,
        every(ROWS=(8, 32)),
    )
