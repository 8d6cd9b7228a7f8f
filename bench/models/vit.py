"""Six layers of a tiny vision transformer, with random weights."""

import functools

import timm
import torch

Model = functools.partial(timm.create_model, "vit_tiny_patch16_224", depth=6)


def get_init_inputs() -> list[int]:
    return []


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(32, 3, 224, 224)]
