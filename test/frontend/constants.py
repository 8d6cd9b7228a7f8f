# Python at compile time, and what a kernel file's top level provides.
# RUN: despina-opt %s --signature "(*fp32:16, 3), tensordesc<fp16[8, 32]>, 'relu', None, -2.5, tl.int8" \
# RUN:   2>&1 | FileCheck %s

import math
from collections.abc import Sequence
from typing import NamedTuple

import despina
from despina import language as lang
from despina.language import constexpr, static_print

try:
    from despina.language.extra.libdevice import tanh
except ImportError:
    from elsewhere import tanh

WIDTH = 8
WIDTH = WIDTH * 2
ROWS, COLUMNS = 3, lang.constexpr(WIDTH + 1)
NOT_UNDERSTOOD: Sequence = [{"never": print("run")}]


class Window(NamedTuple):
    size: int
    step: int = 2


@despina.constexpr_function
def digits(n):
    count = 0
    while n:
        n //= 10
        count += 1
    return count


def launch():
    WIDTH = 99
    return WIDTH


@despina.jit
def first(value, *rest, scale=WIDTH):
    static_print(value, rest, scale)


@despina.jit
def kernel(pair, table, MODE: constexpr, bias, SHIFT: constexpr, TYPE: constexpr, LAST: constexpr = ROWS):
    # CHECK: 16 3 17 5 128
    static_print(WIDTH, LAST, COLUMNS, digits(12345), despina.next_power_of_2(100))
    # CHECK-NEXT: -4 1 -3 0.5 1.5 1e+20 1e-05 1267650600228229401496703205376
    static_print(
        -7 // 2, -7 % 2, SHIFT.__class__ if bias else math.floor(SHIFT), 2**-1, SHIFT % 2, 1e20, 1e-5, 2**100
    )
    # CHECK-NEXT: True True False relu 7
    static_print(1 < ROWS <= 3, MODE in ("gelu", "relu"), bias is not None, bias or MODE, MODE and 7)
    # CHECK-NEXT: [0, 2, 6] (3, 2) ((0, 'a'), (1, 'b')) 6
    static_print([i * 2 for i in range(4) if i != 2], (1, 2, 3)[:0:-1], enumerate("ab"), math.prod((2, 3)))
    # CHECK-NEXT: ROWS=3 {RELU}: int8 in -128..127
    static_print(f"{ROWS=} {{{MODE.upper()}}}: {TYPE} in {TYPE.get_int_min_value()}..1\x327")
    # CHECK-NEXT: 5 2 pointer<fp32>[] 3 (8, 32) fp16
    static_print(Window(5).size, Window(size=5)[1], pair[0], pair[1], table.block_shape, table.dtype)
    # CHECK-NEXT: 1 (2, 3) 16
    first(*(1, 2), 3)
    # A variable whose value is known can still size a tile.
    half = WIDTH // 2
    # CHECK-NEXT: fp32[8] True False
    static_print(tanh(lang.arange(0, half) * 1.0), isinstance(half, lang.tensor), hasattr(half, "size"))


# CHECK: @kernel(%arg0: !tile.ptr<f32> {tile.divisor = 16 : i32, tile.name = "pair[0]"},
# CHECK-SAME: %arg1: !tile.ptr<f16> {tile.divisor = 16 : i32, tile.name = "table"},
# CHECK-SAME: %arg2: i32 {tile.name = "table.shape[0]"}, %arg3: i32 {tile.name = "table.shape[1]"},
# CHECK-SAME: %arg4: i64 {tile.divisor = 8 : i32, tile.name = "table.strides[0]"}, %arg5: i64

if __name__ == "__main__":
    ROWS = 4
