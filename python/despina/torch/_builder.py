"""Writes the graph dialect, which graph/ir/Ops.td describes, with tensors that act like PyTorch's."""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from ._sizes import Index, Size, Symbols, Unsupported, known, same

ELEMENTS = {
    torch.bool: "i1",
    torch.uint8: "ui8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
HALVES = torch.float16, torch.bfloat16
_COMPARISONS = "eq", "ne", "lt", "le", "gt", "ge"

Shape = Sequence[Size]


def widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in HALVES else dtype


def quoted(text: str) -> str:
    plain = (
        chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text.encode(errors="replace")
    )
    return f'"{"".join(plain)}"'


def rounded(number: float, dtype: torch.dtype) -> float:
    """To the nearest value of a float type."""
    if not math.isfinite(number) or number == 0 or dtype == torch.float64:
        return number
    limits = torch.finfo(dtype)
    spacing = max(2.0 ** (math.frexp(number)[1] - 1), limits.smallest_normal) * limits.eps
    nearest = round(number / spacing) * spacing
    return math.copysign(math.inf if abs(nearest) > limits.max else nearest, number)


def _binary(function: str, reverse: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        return self.graph.map(function, *((other, self) if reverse else (self, other)))

    return method


@dataclasses.dataclass(eq=False)
class Value:
    """A tensor of the graph. Its operators broadcast, but take operands of one type."""

    graph: Builder
    name: str
    shape: tuple[Size, ...]
    dtype: torch.dtype
    buffer: str | None = None  # Where it already lies with its operator's strides,
    after: str | None = None  # once this op is done.
    varies: bool = False  # Whether its op has a first dimension besides, for the trips of a loop.

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    eq, ne = _binary("eq"), _binary("ne")

    def __neg__(self) -> Value:
        return self.apply("neg")

    def __invert__(self) -> Value:
        return self.apply("not")

    def __getitem__(self, at: Iterable[Index | Size]) -> str:
        """As an op's operand."""
        return self.name + self.graph.listed([self.graph.trip, *at] if self.varies else at)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.is_floating_point

    def apply(self, function: str, *others: Any) -> Value:
        return self.graph.map(function, self, *others)

    def view(self, shape: Shape, at: Callable[[list[Index]], Iterable[Index | Size]]) -> Value:
        """The tensor whose element `i` is this one's `at(i)`."""
        return self.graph.emit(f'map "copy" {self[at(self.graph.variables(len(shape)))]}', shape, self.dtype)

    def broadcast(self, at: Sequence[Index]) -> list[Index | int]:
        """Where it is read for the element `at` of a tensor that it broadcasts to."""
        return [
            0 if same(size, 1) else i for size, i in zip(self.shape, at[len(at) - self.rank :], strict=True)
        ]

    def expand(self, shape: Shape) -> Value:
        is_same = len(shape) == self.rank and all(map(same, shape, self.shape))
        return self if is_same else self.view(shape, self.broadcast)

    def reshape(self, shape: Shape) -> Value:
        return self.view(shape, lambda i: unflatten(self.graph.flatten(i, shape), self.shape))

    def to(self, dtype: torch.dtype, rounds: bool = False) -> Value:
        """Unless it `rounds`, a 16-bit float may keep the precision of float32."""
        if dtype == self.dtype:
            return self
        if dtype == torch.bool:
            return self.ne(0)
        if self.is_float and not dtype.is_floating_point and dtype.itemsize < 4:
            return self.to(torch.int64).to(dtype)
        is_loose = self.is_float and dtype.is_floating_point and not (rounds and dtype in HALVES)
        return self.graph.map("convert" if is_loose else "cast", self, dtype=dtype)

    def widen(self) -> Value:
        return self.to(widened(self.dtype))

    def reduce(self, function: str, dims: Iterable[int], dtype: torch.dtype | None = None) -> Value:
        """The reduced dimensions stay, with size 1."""
        dims = sorted(dims)
        at = self.graph.variables(self.rank + len(dims))
        for dim in dims:
            at[dim] = at.pop(self.rank)
        shape = [1 if dim in dims else size for dim, size in enumerate(self.shape)]
        return self.graph.reduce(
            function, [self[at]], shape, [self.shape[dim] for dim in dims], dtype or self.dtype
        )


def unflatten(flat: Index, shape: Shape) -> list[Index]:
    digits = []
    for dim in reversed(range(len(shape))):
        digits.append(flat % shape[dim] if dim else flat)
        flat //= shape[dim]
    return digits[::-1]


class Builder:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.symbols = Symbols()
        self.lines: list[str] = []
        self.location = "unknown"
        self.result: Any = None  # What PyTorch's own operator would give, without its data.
        self.buffers: dict[str, str] = {}  # What the host allocates, and the expression that does.
        self.trips: Size | None = None  # Of the loop whose body is being written.
        self.trip = Index("d0", self.symbols)
        self.decomposing: set[Any] = set()  # The operators whose decompositions are running.
        self._draws = 0

    def text(self, attributes: dict[str, int]) -> str:
        stated = "".join(f", graph.{name} = {value}" for name, value in attributes.items())
        body = "\n".join(self.lines)
        return f"module attributes {{graph.symbols = {self.symbols.ranges}{stated}}} {{\n{body}\n}}\n"

    def variables(self, count: int) -> list[Index]:
        if count > 24:
            raise Unsupported("it has too many dimensions")
        return [Index(f"d{i + (self.trips is not None)}", self.symbols) for i in range(count)]

    def flatten(self, at: Sequence[Index], shape: Shape) -> Index:
        flat = Index("0", self.symbols)
        for index, size in zip(at, shape, strict=True):
            flat = flat * size + index
        return flat

    def listed(self, indices: Iterable[Index | Size]) -> str:
        return f"[{', '.join(map(self.symbols.offset, indices))}]"

    def extents(self, sizes: Shape) -> str:
        return f"[{', '.join(map(self.symbols.extent, sizes))}]"

    def add(self, op: str) -> str:
        name = f"%{len(self.lines)}"
        self.lines.append(f"{name} = graph.{op} loc({self.location})")
        return name

    def emit(self, op: str, shape: Shape, dtype: torch.dtype) -> Value:
        if dtype not in ELEMENTS or any(same(size, 0) for size in shape):
            raise Unsupported("a tensor is empty, or has a type that kernels lack")
        varies = self.trips is not None and not op.startswith("input")
        name = self.add(f"{op} : {self.extents([self.trips, *shape] if varies else shape)} {ELEMENTS[dtype]}")
        return Value(self, name, tuple(shape), dtype, varies=varies)

    def constant(self, number: Any, dtype: torch.dtype, rounds: bool = False) -> Value:
        if isinstance(number, torch.SymInt):
            return self.index([], lambda _: number).to(dtype, rounds)
        if isinstance(number := known(number), complex):
            raise Unsupported("a number is complex")
        if dtype.is_floating_point:
            number = rounded(float(number), dtype if rounds else widened(dtype))
            return self.emit(f"constant (0x{struct.pack('>d', number).hex()} : f64)", [], dtype)
        if not math.isfinite(number) and dtype != torch.bool:
            raise Unsupported("an integer cannot be infinite")
        least = 0 if dtype == torch.bool else torch.iinfo(dtype).min
        number = (
            int(bool(number)) if dtype == torch.bool else (int(number) - least) % 256**dtype.itemsize + least
        )
        return self.emit(f"constant ({number})", [], dtype)

    def cast(self, operand: Any, dtype: torch.dtype, rounds: bool = False) -> Value:
        """A tensor or a number, as a tensor of that type."""
        return (
            operand.to(dtype, rounds) if isinstance(operand, Value) else self.constant(operand, dtype, rounds)
        )

    def index(
        self, shape: Shape, of: Callable[[list[Index]], Any], dtype: torch.dtype = torch.int64
    ) -> Value:
        return self.emit(f"index {self.listed([of(self.variables(len(shape)))])}", shape, dtype)

    def map(self, function: str, *operands: Any, dtype: torch.dtype | None = None) -> Value:
        """Numbers take the type of the last tensor."""
        common = dtype or [operand for operand in operands if isinstance(operand, Value)][-1].dtype
        values = [x if isinstance(x, Value) else self.constant(x, common) for x in operands]
        shape = broadcast_shapes(values)
        at = self.variables(len(shape))
        reads = ", ".join(value[value.broadcast(at)] for value in values)
        return self.emit(
            f'map "{function}" {reads}', shape, torch.bool if function in _COMPARISONS else common
        )

    def where(self, condition: Value, a: Any, b: Any) -> Value:
        return self.map("where", condition, a, b)

    def choose(self, conditions: Sequence[Index], a: str, b: str, shape: Shape, dtype: torch.dtype) -> Value:
        """`a` where no condition is negative."""
        return self.emit(f"choose {a}, {b} where {self.listed(conditions)}", shape, dtype)

    def reduce(
        self,
        function: str,
        reads: Sequence[str],
        shape: Shape,
        over: Shape,
        dtype: torch.dtype,
        where: Sequence[Index] = (),
        tf32: bool = False,
    ) -> Value:
        op = f'reduce "{function}" {", ".join(reads)} over {self.extents(over)}'
        op += f" where {self.listed(where)}" if where else ""
        return self.emit(op + " {tf32}" * tf32, shape, dtype)

    def input(self, buffer: str, like: Any, after: str | None = None) -> Value:
        strides = [
            1 if same(size, 1) else stride for size, stride in zip(like.shape, like.stride(), strict=True)
        ]
        op = f"input {quoted(buffer)} strides {self.extents(strides)}"
        return self.emit(f"{op} after {after}" if after else op, like.shape, like.dtype)

    def output(self, buffer: str, value: Value, strides: Shape) -> Value:
        if self.trips is not None:
            raise Unsupported("it scatters within a loop")
        op = f"output {quoted(buffer)} strides {self.extents(strides)} = {value[self.variables(value.rank)]}"
        return self.emit(op, value.shape, value.dtype)

    def allocation(self, like: Any) -> str:
        """A Python expression for a tensor with the layout of `like`."""
        sizes, strides = map(self.symbols.host_tuple, (like.shape, like.stride()))
        return f"allocate({sizes}, {strides}, {like.dtype})"

    def scatter(
        self,
        function: str,
        base: Value,
        at: Sequence[Any],
        updates: Value,
        indices: Sequence[str],
        over: Shape,
    ) -> Value:
        """A copy of `base`, laid out as the operator's result, whose elements `at` take the updates."""
        buffer = f"scattered{len(self.lines)}"
        self.buffers[buffer] = self.allocation(self.result)
        copy = self.output(buffer, base, self.result.stride())
        reads = ", ".join([copy[at], updates[self.variables(updates.rank)], *indices])
        done = self.emit(f'scatter "{function}" {reads} over {self.extents(over)}', updates.shape, base.dtype)
        value = self.input(buffer, self.result, done.name)
        value.buffer, value.after = buffer, done.name
        return value

    def seed(self) -> Value:
        """One for each operator that draws. They come from PyTorch's generator, all in one call."""
        self._draws += 1
        self.buffers["seeds"] = f"allocate(({self._draws},), (1,), torch.int64).random_()"
        return self.emit('input "seeds" strides [1]', [self._draws], torch.int64).view(
            [], lambda _: [self._draws - 1]
        )


def broadcast_shapes(values: Sequence[Value]) -> list[Size]:
    shape: list[Size] = [1] * max(value.rank for value in values)
    for value in values:
        for dim, size in enumerate(value.shape, len(shape) - value.rank):
            shape[dim] = size if same(shape[dim], 1) else shape[dim]
    return shape
