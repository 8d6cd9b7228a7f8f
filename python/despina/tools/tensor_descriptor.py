"""Tensor descriptors that are made on the host and passed to a kernel as one argument."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

__all__ = ["TensorDescriptor"]


@dataclasses.dataclass
class TensorDescriptor:
    """A strided array, with the shape of the blocks in which a kernel loads and stores it.

    Any alignment and any strides are allowed. The copy engine is used where they permit.
    """

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]  # In elements.
    block_shape: Sequence[int]
    padding: str = "zero"  # What a load gives outside `shape`: "zero" or "nan".
    round_f32_to_tf32: bool = False  # Whether a load rounds float32 to ten bits of fraction.

    def __post_init__(self) -> None:
        if not len(self.shape) == len(self.strides) == len(self.block_shape) > 0:
            raise ValueError(
                f"a descriptor's shape {list(self.shape)}, strides {list(self.strides)} and block shape "
                f"{list(self.block_shape)} must have the same length, and not be empty"
            )
        if self.padding not in ("zero", "nan"):
            raise ValueError(f"a descriptor's padding is 'zero' or 'nan', not {self.padding!r}")

    @staticmethod
    def from_tensor(
        tensor: Any, block_shape: Sequence[int], padding: str = "zero", round_f32_to_tf32: bool = False
    ) -> TensorDescriptor:
        if hasattr(tensor, "stride"):
            strides = tensor.stride()
        else:
            strides = [stride // tensor.itemsize for stride in tensor.strides]
        return TensorDescriptor(tensor, tensor.shape, strides, block_shape, padding, round_f32_to_tf32)
