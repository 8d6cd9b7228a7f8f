"""Runs a kernel's text as Python, one program after another, with NumPy standing in for the language.

Nothing here imports Despina.
"""

import functools
import math
import operator
import types

import numpy as np

from . import dtypes, elementwise, memory, reductions
from .dtypes import Undefined
from .tiles import as_tile, full

MOST_TRIPS = 2000


class Machine:
    """The names that a kernel sees, and its memory."""

    def __init__(self, grid, observed=None):
        self.grid = (*grid, 1, 1)[:3]
        self.memory = memory.Memory(observed)
        self.trips = 0
        language = types.SimpleNamespace(
            **dtypes.BY_NAME,
            **elementwise.FUNCTIONS,
            **reductions.FUNCTIONS,
            **memory.FUNCTIONS,
            program_id=lambda axis: as_tile(int(np.unravel_index(self.memory.program, self.grid, "F")[axis])),
            num_programs=lambda axis: as_tile(self.grid[axis]),
            range=self._range,
            static_range=range,
            constexpr=lambda value: value,
        )
        self.names = {
            "tl": language,
            "despina": types.SimpleNamespace(jit=lambda function: function),
            "range": self._range,
            "min": language.minimum,
            "max": language.maximum,
        }

    def _range(self, *bounds, **_hints):
        dtype = functools.reduce(dtypes.promote, (as_tile(bound).dtype for bound in bounds))
        if dtype not in (dtypes.int32, dtypes.int64):
            raise Undefined("the reference counts in int32 or int64")
        trips = range(*map(operator.index, bounds))
        self.trips += len(trips)
        if self.trips > MOST_TRIPS:
            raise Undefined("the kernel runs too long")
        return (full((), trip, dtype) for trip in trips)

    def bind(self, name, argument, is_index=False):
        if isinstance(argument, dict):
            return self.memory.pointer(name, **argument)
        is_wide = is_index or as_tile(argument).dtype is dtypes.uint32
        return full((), argument, dtypes.int64) if is_wide else as_tile(argument)

    def bind_all(self, case):
        bound = {name: self.bind(name, value, name in case.indices) for name, value in case.arguments.items()}
        self.names["arguments"] = bound
        if case.indices and all(argument.start >= 0 for argument in self.memory.arguments.values()):
            raise Undefined("no array is large, so indices would wrap")

    def execute(self, code):
        with np.errstate(all="ignore"):
            exec(code, self.names)


def evaluate(case, changes=0, observed=None):
    """The memory that the launch leaves, after that many of the case's changes.

    `observed` holds what a real launch left in the witnesses. Raises `Undefined` if there is no one answer.
    """
    machine = Machine(case.grid, observed)
    machine.execute("\n".join([case.source, *case.changes[:changes]]))
    machine.bind_all(case)
    for program in range(math.prod(case.grid)):
        machine.memory.begin(program)
        machine.trips = 0
        machine.execute("kernel(**arguments)")
    return machine.memory
