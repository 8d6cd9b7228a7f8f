"""Writes a kernel line by line, and runs each line on the reference as it goes.

That one run, of the first program and the first trip of each loop, gives every value's type and
shape, so the generator has no type rules of its own.
"""

import contextlib
import math
import random

from ..case import DECORATOR, Case
from ..reference import Machine, Undefined
from ..reference.dtypes import int1
from ..reference.tiles import as_tile

COMBINERS = """
@despina.jit
def compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift

@despina.jit
def restart(total, flag, next_total, next_flag):
    return tl.where(next_flag > 0, next_total, total + next_total), tl.maximum(flag, next_flag)

@despina.jit
def span(low, high, other_low, other_high):
    return tl.minimum(low, other_low), tl.maximum(high, other_high)

@despina.jit
def mix(total, bits, other_total, other_bits):
    return total + other_total, bits ^ other_bits
"""


class Writer(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.is_for_gpu = False  # If so, some launches have more programs than it has multiprocessors.
        self.lines = []
        self.headers = []  # Of the blocks around this line.
        self.names = 0
        self.arguments = {}
        self.pool = []  # The values in scope that later lines may use.
        self.used = set()
        self.extents = [1]  # Shapes are made of a few extents, so that they often match.
        self.most_elements = 2048
        self.scratch = {}
        self.regularity = 1  # How much likelier than usual plain and aligned addresses are.
        self.oddness = self.choice([0, 0.05, 0.12])
        self.counters = []  # Of the loops around this line: never negative, and small.
        self.extremity = 0  # How often data and indices are at the limits of their types.
        self.is_large = False  # Whether arrays may pass 2^31 elements, so that no index may be meant to wrap.
        self.is_crowded = False
        self.indices = []
        self.python = []  # What stands before the kernel.
        self.changes = []

    def begin(self, grid, num_warps):
        self.grid, self.num_warps = grid, num_warps
        self.machine = Machine(grid)
        self.machine.execute(COMBINERS)
        ids = [f"tl.program_id({axis}) * {math.prod(grid[:axis])}" for axis in range(1, len(grid))]
        self.do(" + ".join(["pid = tl.program_id(0)", *ids]))

    def finish(self):
        python = sorted(self.python, key=lambda part: part.startswith(DECORATOR))
        source = "\n".join([*python, COMBINERS, DECORATOR + "def kernel():", *self.lines])
        case = Case(source, self.arguments, self.grid, self.num_warps)
        return case.but(indices=tuple(self.indices), changes=tuple(self.changes)).pruned()

    @property
    def depth(self):
        return len(self.headers) + 1

    @property
    def is_looping(self):
        return any(header.startswith(("for", "while")) for header in self.headers)

    def chance(self, probability):
        return self.random() < probability

    def quirk(self):
        return self.chance(self.oddness)

    def weighted(self, weights):
        return self.choices(list(weights), list(weights.values()))[0]

    def __getitem__(self, name):
        return self.machine.names[name]

    def fresh(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def argument(self, value, name=None):
        name = name or self.fresh("p" if isinstance(value, dict) else "n")
        self.arguments[name] = value
        self.machine.names[name] = self.machine.bind(name, value)
        return name

    def index(self, value):
        """An argument from which offsets into a large array are computed."""
        self.indices.append(name := self.fresh("n"))
        self.arguments[name] = value
        self.machine.names[name] = self.machine.bind(name, value, is_index=True)
        return name

    def near_limit(self, bits=32):
        """A signed integer that a little more arithmetic would make wrap."""
        room = self.choice([0, 0, 1, 3, 7, 15, 16, 31, 40, 63, 100, 127])
        return self.choice([2 ** (bits - 1) - 1 - room] * 2 + [room - 2 ** (bits - 1)])

    def array(self, dtype, fill="small", **place):
        if not place and self.chance(0.15):
            place = {"start": self.choice([1, 1, 2, 3, 4, 8])}
        return self.argument({"dtype": dtype.name, "fill": fill, **place})

    def number(self, value):
        """As a literal or as an argument."""
        return self.argument(value) if self.chance(0.5) else str(value)

    def define(self, python):
        self.machine.execute(python)
        self.python.append(python)

    def write(self, line):
        self.lines.append("    " * self.depth + line)

    def do(self, statement):
        self.machine.execute(statement)
        self.write(statement)

    def let(self, expression, prefix="t"):
        name = self.fresh(prefix)
        self.do(f"{name} = {expression}")
        return name

    def offer(self, *names):
        for name in names:
            if self[name].value.size > self.most_elements or self[name].unknown.mean() > 0.3:
                raise Undefined("the value is too large, or says too little")
            self.pool.append(name)

    def value(self, expression):
        name = self.let(expression, "v")
        self.offer(name)
        return name

    def pick(self, suits=lambda tile: True):
        """A value in scope, or None. Recent and unused ones are likelier, which makes long chains."""
        names = [name for name in self.pool if suits(self[name])]
        if not names:
            return None
        weights = [(i + 1) ** 2 * (1 if name in self.used else 4) for i, name in enumerate(names)]
        name = self.choices(names, weights)[0]
        self.used.add(name)
        return name

    def cast(self, name, dtype):
        if self[name].dtype is dtype:
            return name
        if self[name].dtype.is_float and not (dtype.is_float or dtype.is_signed or dtype is int1):
            return f"{name}.to(tl.int32).to({dtype})"
        return f"{name}.to({dtype})"

    def shape(self, rank=None):
        rank = self.weighted({1: 3, 2: 6, 3: 2, 4: 0.3}) if rank is None else rank
        shape = self.choices(self.extents, k=rank)
        while math.prod(shape) > self.most_elements:
            shape[self.randrange(rank)] = self.choice([1, 2, 3, 4, 8])
        return tuple(shape)

    def attempt(self, step):
        """Takes a step, unless what it writes turns out to have no meaning."""
        lines, pool, used = len(self.lines), list(self.pool), set(self.used)
        try:
            step(self)
        except Undefined:
            del self.lines[lines:]
            self.pool, self.used = pool, used

    @contextlib.contextmanager
    def block(self, header, **first_trip):
        self.write(header)
        self.machine.names.update({name: as_tile(value) for name, value in first_trip.items()})
        outer = len(self.pool), len(self.counters)
        self.headers.append(header)
        try:
            yield
        finally:
            self.headers.pop()
            del self.pool[outer[0] :], self.counters[outer[1] :]
