"""ResNet-18, with random weights."""

import functools

import timm
import torch

Model = functools.partial(timm.create_model, "resnet18", zero_init_last=False)


def get_init_inputs() -> list[int]:
    return []


def get_inputs() -> list[torch.Tensor]:
    return [torch.randn(32, 3, 224, 224)]
