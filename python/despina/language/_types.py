"""Types, as Python sees them."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from ._constexpr import unwrap

# Bits in all, bits of fraction, and the exponent's bias.
_FLOATS = {
    "fp8e4b15": (8, 3, 15),
    "fp8e4nv": (8, 3, 7),
    "fp8e4b8": (8, 3, 8),
    "fp8e5": (8, 2, 15),
    "fp8e5b16": (8, 2, 16),
    "fp16": (16, 10, 15),
    "bf16": (16, 7, 127),
    "fp32": (32, 23, 127),
    "fp64": (64, 52, 1023),
}


def _is_one_of(*names: str) -> Callable[[dtype], bool]:
    return lambda self: self.name in names


class dtype:
    """The type of a scalar, or of a tile's elements."""

    SINT_TYPES: ClassVar = ["int8", "int16", "int32", "int64"]
    UINT_TYPES: ClassVar = ["int1", "uint8", "uint16", "uint32", "uint64"]
    FP_TYPES: ClassVar = list(_FLOATS)
    STANDARD_FP_TYPES: ClassVar = ["fp16", "bf16", "fp32", "fp64"]
    OTHER_TYPES: ClassVar = ["void"]

    class SIGNEDNESS(enum.Enum):
        SIGNED = 0
        UNSIGNED = 1

    element_ty: dtype
    """What a pointer points to, or what a tile holds."""

    def __init__(self, name: str) -> None:
        self.name: str = unwrap(name)
        self.primitive_bitwidth = 0
        if self.is_floating():
            self.primitive_bitwidth, self.fp_mantissa_width, self.exponent_bias = _FLOATS[self.name]
        elif self.is_int():
            self.primitive_bitwidth = self.int_bitwidth = int(self.name.partition("int")[2])
            self.int_signedness = dtype.SIGNEDNESS(int(self.is_int_unsigned()))
        elif not self.is_dtype(self.name):
            raise ValueError(f"there is no type named {self.name!r}")
        self.itemsize = self.primitive_bitwidth // 8

    is_bool = is_int1 = _is_one_of("int1")
    is_int8 = _is_one_of("int8")
    is_int16 = _is_one_of("int16")
    is_int32 = _is_one_of("int32")
    is_int64 = _is_one_of("int64")
    is_uint8 = _is_one_of("uint8")
    is_uint16 = _is_one_of("uint16")
    is_uint32 = _is_one_of("uint32")
    is_uint64 = _is_one_of("uint64")
    is_fp8e4nv = _is_one_of("fp8e4nv")
    is_fp8e4b8 = _is_one_of("fp8e4b8")
    is_fp8e4b15 = _is_one_of("fp8e4b15")
    is_fp8e5 = _is_one_of("fp8e5")
    is_fp8e5b16 = _is_one_of("fp8e5b16")
    is_fp16 = _is_one_of("fp16")
    is_bf16 = _is_one_of("bf16")
    is_fp32 = _is_one_of("fp32")
    is_fp64 = _is_one_of("fp64")
    is_int = _is_one_of(*SINT_TYPES, *UINT_TYPES)
    is_int_signed = _is_one_of(*SINT_TYPES)
    is_int_unsigned = _is_one_of(*UINT_TYPES)
    is_floating = _is_one_of(*FP_TYPES)
    is_standard_floating = _is_one_of(*STANDARD_FP_TYPES)

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def is_const(self) -> bool:
        return isinstance(self, pointer_type) and self.const

    @staticmethod
    def is_dtype(type_str: str) -> bool:
        return type_str in dtype.SINT_TYPES + dtype.UINT_TYPES + dtype.FP_TYPES + dtype.OTHER_TYPES

    def get_int_max_value(self) -> int:
        return (1 << (self.int_bitwidth - self.is_int_signed())) - 1

    def get_int_min_value(self) -> int:
        return ~self.get_int_max_value() if self.is_int_signed() else 0

    @property
    def scalar(self) -> dtype:
        return self.element_ty if self.is_block() else self

    @property
    def __despina_type__(self) -> str:
        if isinstance(self, pointer_type):
            return ("*k" if self.const else "*") + self.element_ty.__despina_type__
        return f"{self.name[0]}{self.int_bitwidth}" if self.is_int() else self.name

    def codegen_name(self) -> str:
        """Its name in this module."""
        return self.name.replace("fp", "float").replace("bf16", "bfloat16")

    def __eq__(self, other: object) -> bool:
        other = unwrap(other)
        return isinstance(other, dtype) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"despina.language.{self.codegen_name()}" if self.is_dtype(self.name) else self.name


class pointer_type(dtype):
    """The type of a pointer to global memory. Nothing may be stored through a `const` one."""

    def __init__(self, element_ty: dtype, address_space: str = "global", const: bool = False) -> None:
        self.element_ty = unwrap(element_ty)
        self.address_space = address_space
        self.const = const
        self.name = f"{'const_' if const else ''}pointer<{self.element_ty}>"


class block_type(dtype):
    """The type of a tile."""

    def __init__(self, element_ty: dtype, shape: Sequence[int]) -> None:
        self.element_ty = unwrap(element_ty)
        self.shape = tuple(map(unwrap, shape))
        self.numel = math.prod(self.shape)
        self.name = f"<{list(self.shape)}, {self.element_ty}>"


class tuple_type:
    """The type of a tuple."""

    def __init__(self, types: Sequence[Any], fields: Sequence[str] | None = None) -> None:
        self.types = types
        self.fields = fields


class tensor_descriptor_type:
    """The type of a tensor descriptor."""

    def __init__(self, block_type: block_type, shape_type: tuple_type, strides_type: tuple_type) -> None:
        self.block_type = block_type
        self.shape_type = shape_type
        self.strides_type = strides_type


class const:
    """As an annotation, marks a pointer parameter through which nothing may be stored."""


class PropagateNan(enum.IntEnum):
    """What `minimum`, `maximum` and `clamp` give for a NaN: the other operand (NONE), or NaN (ALL)."""

    NONE = 0
    ALL = 0xFFFF


TRITON_MAX_TENSOR_NUMEL = 1 << 24
"""The most elements that a tile may have."""

void = dtype("void")
int1 = dtype("int1")
int8 = dtype("int8")
int16 = dtype("int16")
int32 = dtype("int32")
int64 = dtype("int64")
uint8 = dtype("uint8")
uint16 = dtype("uint16")
uint32 = dtype("uint32")
uint64 = dtype("uint64")
float8e4nv = dtype("fp8e4nv")
float8e5 = dtype("fp8e5")
float16 = dtype("fp16")
bfloat16 = dtype("bf16")
float32 = dtype("fp32")
float64 = dtype("fp64")
pi32_t = pointer_type(int32)

# These can be named and compared, but no value has one.
float8e4b8 = dtype("fp8e4b8")
float8e4b15 = dtype("fp8e4b15")
float8e5b16 = dtype("fp8e5b16")


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    """The integer type of 1, 8, 16, 32 or 64 bits."""
    return dtype(f"{'' if signed or bitwidth == 1 else 'u'}int{unwrap(bitwidth)}")


def str_to_ty(name: str, c: object = None) -> dtype:
    """The type that a signature writes as "i32", "u8", "bf16" or "*fp32"."""
    if name.startswith("*"):
        return pointer_type(str_to_ty(name[1:].removeprefix("k")), const=name.startswith("*k"))
    return get_int_dtype(int(name[1:]), name[0] == "i") if name[1:].isdigit() else dtype(name)
