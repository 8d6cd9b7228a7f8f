"""Arrays that are as long as the kernel turns out to need, and the accesses to them.

An array ends at the last element that is touched, so the simulator sees any access that strays.
Three fills give an array a role:

    tally    Programs contend for it with atomics, in any order.
    signal   Programs order each other through it, with scalar atomics. It starts as zeros.
    witness  A value that is stored here is, from then on, exactly what the real launch stored.
"""

import dataclasses
import functools
import zlib

import numpy as np

from .dtypes import BY_NAME, Undefined, int1, int64
from .elementwise import FUNCTIONS as ELEMENTWISE
from .elementwise import where
from .tiles import Tile, as_tile, full, unless

LONGEST = 1 << 23
NOBODY, SEVERAL = -1, -2
NOWHERE = -(1 << 50)  # The offset of a pointer that may be anywhere, and so must be masked.
MOST_SIGNALS = 1000


def _limits(dtype):
    if dtype.is_float:
        least = 2.0 ** (dtype.least_exponent - 1)
        sizes = [0, 1, least, least / 2, 3 * least, dtype.largest, dtype.largest / 2, 0.5, 1.5]
        sizes += [
            size
            for bits in (7, 8, 16, 31, 32, 63)
            for size in (2.0**bits, 2.0**bits - 1)
            if size < dtype.largest
        ]
        return dtype.round(np.array([sign * size for size in sizes for sign in (1, -1)], np.float64))
    corners = [0, 1 << dtype.bits - 1, 0, 1 << dtype.bits - 1, 1 << dtype.bits - 2, 1 << dtype.bits // 2]
    return np.array(
        [(corner + step) % 2**64 for corner in corners for step in (-2, -1, 0, 1)], np.uint64
    ).astype(dtype.storage)


def contents(name, dtype, fill, size):
    """The first values of an array. A longer array starts with the same ones.

    `small` and `tally` are whole numbers from -4 to 4, `unit` from -1 to 1, `index` from 0 to 63,
    `eighths` are those from -4 to 4, `any` uses every bit, and `special` has infinities and NaNs.
    `limits` are at the ends of the type and of narrower ones, and `starts` rise from zero by up to 160.
    """
    bits = np.random.PCG64(zlib.crc32(name.encode())).random_raw(size)
    if dtype is int1:
        return bits & 1 == 1
    if fill == "signal":
        return np.zeros(size, dtype.carrier)
    if fill == "limits":
        return _limits(dtype)[bits % len(_limits(dtype))]
    if fill == "starts":
        lengths = np.where(bits >> 32 & 1, bits % 161, bits % 6 * 32)
        return (lengths.cumsum() - lengths).astype(dtype.storage)
    if fill == "any" and not dtype.is_float:
        return bits.astype(dtype.storage)
    draw = (bits >> 11).astype(np.int64)
    if fill == "any":
        return dtype.round(draw * 2.0**-50 - 4)
    least, count = {"unit": (-1, 3), "index": (0, 64), "eighths": (-32, 65)}.get(fill, (-4, 9))
    whole = draw % count + least
    if not dtype.is_float:
        return (whole if dtype.is_signed else abs(whole)).astype(dtype.storage)
    values = whole / (8 if fill == "eighths" else 1)
    if fill == "special":
        values = np.choose(np.minimum(draw >> 20 & 255, 3), [np.inf, -np.inf, np.nan, values])
    return dtype.round(values)


class Allocation:
    """What one or more arguments point into."""

    def __init__(self, name, dtype, fill):
        self.name, self.dtype, self.fill = name, dtype, fill
        self.initial = self.value = np.empty(0, dtype.carrier)
        self.error = np.empty(0)
        self.reader = self.writer = np.empty(0, np.int32)
        self.traffic = np.empty(0)  # The magnitudes that contending atomics have added.
        self.released = {}  # For each signal: the stints that acquiring it comes after.

    def reach(self, size):
        if size > LONGEST:
            raise Undefined("the array is too long")
        old = len(self.value)
        if size <= old:
            return
        self.initial = contents(self.name, self.dtype, self.fill, max(size, 2 * old))
        self.value = np.concatenate([self.value, self.initial[old:]])
        for field, start in (("error", 0), ("traffic", 4), ("reader", NOBODY), ("writer", NOBODY)):
            known = getattr(self, field)
            setattr(self, field, np.append(known, np.full(len(self.value) - old, start, known.dtype)))

    def read(self, at, memory):
        if not memory.comes_after(self.writer[at]).all():
            raise Undefined("programs race")
        self.reader[at] = np.where(memory.comes_after(self.reader[at]), memory.stint, SEVERAL)
        return Tile(self.dtype, self.value[at], self.error[at])

    def write(self, at, tile, memory):
        self.read(at, memory)
        if np.any(self.reader[at] == SEVERAL):
            raise Undefined("programs race")
        self.error[at] = np.arange(at.size)
        if np.any(self.error[at] != np.arange(at.size)):
            raise Undefined("a store has one address twice")
        self.value[at], self.error[at], self.writer[at] = tile.value, tile.bound, memory.stint

    def tally(self, at, tile, function):
        self.writer[at] = SEVERAL
        function.at(self.value, at, tile.value)
        np.add.at(self.error, at, unless(tile.bound == 0))
        if self.dtype.is_float:
            np.add.at(self.traffic, at, abs(tile.value) + unless(tile.value == np.rint(tile.value)))
            self.error[at] += unless(self.traffic[at] <= 2**self.dtype.precision)


@dataclasses.dataclass
class Argument:
    allocation: Allocation
    start: int  # Negative for a large array, of which the allocation holds only the end.
    end: int


class Memory:
    """A stint is a part of a program that ends with a release. Readers and writers are stints."""

    def __init__(self, observed=None):
        self.allocations = {}
        self.arguments = {}
        self.observed = observed or {}
        self.stint = -1
        self.begin(0)

    def begin(self, program):
        self.program, self.signals = program, 0
        self.stint += 1
        self.earlier = {NOBODY}

    def comes_after(self, stints):
        return functools.reduce(
            np.logical_or, (stints == known for known in self.earlier), stints == self.stint
        )

    def synchronize(self, released, sem):
        self.signals += 1
        if self.signals > MOST_SIGNALS:
            raise Undefined("a program waits for a later one")
        if sem in ("acquire", "acq_rel"):
            self.earlier |= released
        if sem in ("release", "acq_rel"):
            self.earlier.add(self.stint)
            released |= self.earlier
            self.stint += 1

    def pointer(self, name, dtype, fill="small", start=0, within=None):
        """An argument that begins `start` elements into its own allocation, or a shared one."""
        within = within or name
        allocation = self.allocations.setdefault(within, Allocation(within, BY_NAME[dtype], fill))
        self.arguments[name] = Argument(allocation, start, max(start, 0) + 1)
        allocation.reach(self.arguments[name].end)
        return Pointers(self, self.arguments[name], np.int64(0))


@dataclasses.dataclass
class Pointers:
    memory: Memory
    argument: Argument
    offsets: np.ndarray

    @property
    def dtype(self):
        return self.argument.allocation.dtype

    def moved(self, move):
        return Pointers(self.memory, self.argument, move(self.offsets))

    def __getitem__(self, index):
        return self.moved(lambda x: x[index])

    def __add__(self, distance):
        if as_tile(distance).dtype.is_float:
            raise Undefined("a pointer moves by an integer")
        distance = as_tile(distance).to(int64)
        return self.moved(lambda x: x + np.where(distance.unknown, NOWHERE, distance.value))

    def __sub__(self, distance):
        return self + -as_tile(distance).to(int64)

    __radd__ = __add__

    def select(self, mask):
        """Which elements are live, and where those are in the allocation."""
        if mask is not None and as_tile(mask).dtype is not int1:
            raise Undefined("a mask is boolean")
        live = np.broadcast_to(True if mask is None else as_tile(mask).certain(), self.offsets.shape)
        at = np.asarray(self.offsets)[live] + self.argument.start
        if at.size:
            if at.min() < max(self.argument.start, 0):
                raise Undefined("an access lies before its array")
            self.argument.end = max(self.argument.end, int(at.max()) + 1)
            self.argument.allocation.reach(self.argument.end)
        return live, at

    def operand(self, value, live):
        return as_tile(value).to(self.dtype).moved(lambda x: np.broadcast_to(x, live.shape)[live])


def _scatter(tile, live):
    def place(x):
        result = np.zeros(live.shape, x.dtype)
        result[live] = x
        return result

    return tile.moved(place)


@dataclasses.dataclass
class Block:
    """A block pointer, or a tensor descriptor, whose offsets come with each access."""

    base: Pointers
    shape: tuple
    strides: tuple
    block_shape: tuple
    offsets: tuple = ()
    order: tuple = ()

    def expand(self, checked):
        pointers, mask = self.base, as_tile(True)
        for axis, extent in enumerate(self.block_shape):
            line = np.arange(extent).reshape([-1 if d == axis else 1 for d in range(len(self.shape))])
            index = Tile(int64, line) + self.offsets[axis]
            pointers = pointers + index * self.strides[axis]
            if axis in checked:
                mask = mask & (index >= 0) & (index < self.shape[axis])
        return pointers, mask

    def advance(self, steps):
        return dataclasses.replace(self, offsets=[a + b for a, b in zip(self.offsets, steps, strict=True)])

    def _at(self, offsets):
        pitches = [self.base.argument.start + self.base.offsets, *self.strides[:-1], offsets[-1]]
        if any(int(pitch) * self.base.dtype.bits % 128 for pitch in pitches) or self.strides[-1] != 1:
            raise Undefined("a descriptor's rows must be aligned to 16 bytes")
        return dataclasses.replace(self, offsets=offsets).expand(range(len(self.shape)))

    def load(self, offsets):
        return _load(*self._at(offsets))

    def store(self, offsets, value):
        pointers, mask = self._at(offsets)
        _store(pointers, value, mask)


def _load(pointers, mask=None, other=None, boundary_check=(), padding_option="zero", **_hints):
    if isinstance(pointers, Block):
        pointers, mask = pointers.expand(boundary_check)
    elif mask is None and other is not None:
        raise Undefined("`other` needs a mask")
    live, at = pointers.select(mask)
    loaded = _scatter(pointers.argument.allocation.read(at, pointers.memory), live)
    if other is None:
        return loaded
    return where(Tile(int1, live), loaded, full(live.shape, as_tile(other), loaded.dtype))


def _store(pointers, value, mask=None, boundary_check=(), **_hints):
    if isinstance(pointers, Block):
        pointers, mask = pointers.expand(boundary_check)
    live, at = pointers.select(mask)
    allocation, observed = pointers.argument.allocation, pointers.memory.observed
    if allocation.fill == "witness":
        is_whole = mask is None and (value.dtype, value.shape) == (allocation.dtype, live.shape)
        if not is_whole or np.any(allocation.writer[at] != NOBODY):
            raise Undefined("a witness must keep the whole of its value")
    allocation.write(at, pointers.operand(value, live), pointers.memory)
    if allocation.name in observed:
        value.settle(observed[allocation.name][at].reshape(live.shape))


def _atomic(combine, commutative=None):
    def apply(pointers, value, mask=None, sem="acq_rel"):
        allocation, memory = pointers.argument.allocation, pointers.memory
        live, at = pointers.select(mask)
        value = pointers.operand(value, live)
        if allocation.fill == "tally":
            allocation.tally(at, value, commutative)
            return Tile(value.dtype, np.zeros(live.shape), np.inf)
        if allocation.fill == "signal":
            old = Tile(value.dtype, allocation.value[at])
            allocation.value[at], allocation.writer[at] = combine(old, value).certain(), SEVERAL
            memory.synchronize(allocation.released.setdefault(at.item(), set()), sem)
            return old[0]
        old = allocation.read(at, memory)
        new = combine(old, value)
        if new.dtype.is_float:  # Float atomics flush subnormals, and order NaNs by their bits.
            is_plain = ~np.isnan(old.value + value.value) & ((abs(value.value) > 1e-30) | (value.value == 0))
            new = Tile(new.dtype, new.value, new.bound + unless(is_plain))
        allocation.write(at, new, memory)
        old = _scatter(old, live)
        return Tile(old.dtype, old.value, old.bound + unless(live))

    return apply


def _compare_and_swap(pointers, expected, value, sem="acq_rel"):
    wanted = pointers.operand(expected, np.ones(pointers.offsets.shape, bool))
    return _atomic(lambda old, new: where(old == wanted, new, old))(pointers, value, sem=sem)


FUNCTIONS = {
    "load": _load,
    "store": _store,
    "make_block_ptr": Block,
    "advance": Block.advance,
    "make_tensor_descriptor": Block,
    "atomic_add": _atomic(Tile.__add__, np.add),
    "atomic_max": _atomic(ELEMENTWISE["maximum"], np.maximum),
    "atomic_min": _atomic(ELEMENTWISE["minimum"], np.minimum),
    "atomic_and": _atomic(Tile.__and__, np.bitwise_and),
    "atomic_or": _atomic(Tile.__or__, np.bitwise_or),
    "atomic_xor": _atomic(Tile.__xor__, np.bitwise_xor),
    "atomic_xchg": _atomic(lambda old, new: new),
    "atomic_cas": _compare_and_swap,
    "debug_barrier": lambda: None,
}
