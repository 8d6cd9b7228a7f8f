"""`@aggregate` classes, in kernels and in Python."""

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.aggregate
class Moments:
    total: tl.tensor
    count: tl.tensor
    POWER: tl.constexpr = 1

    @staticmethod
    @despina.jit
    def of(x, POWER: tl.constexpr):
        return Moments(tl.sum(x**POWER), x.numel, POWER)

    @classmethod
    def empty(cls, POWER):
        return cls(0.0, count=0, POWER=POWER)

    @property
    @despina.jit
    def mean(self):
        return self.total / self.count

    @despina.jit
    def __add__(self, other):
        if not isinstance(other, Moments):
            return NotImplemented
        return tl.aggregate_replace(self, total=self.total + other.total, count=self.count + other.count)

    @despina.jit
    def __rmul__(self, factor):
        return Moments(self.total * factor, self.count, self.POWER)

    def __neg__(self):
        return -1 * self

    def __lt__(self, other):
        return self.mean < other

    def __getitem__(self, index):
        return (self.total, self.count)[index]


@despina.aggregate
class Shifted(Moments):
    shift: "tl.tensor"

    def __init__(self, x, shift):
        self.shift = shift
        self.count = x.numel
        self.total = tl.sum(x)
        self.total += self.count * self.shift


@despina.aggregate
class Tiling:
    ROWS: tl.constexpr
    COLUMNS: tl.constexpr = 4

    @despina.constexpr_function
    def size(self):
        return self.ROWS * self.COLUMNS

    @despina.jit
    def places(self):
        return tl.arange(0, self.size())


def test_an_aggregate_passes_through_loops_and_branches(check):
    @despina.jit
    def kernel(x):
        seen = Moments.empty(2)
        for i in range(x.shape[0]):
            if i != 1:
                seen += Moments.of(x[i], seen.POWER)
        return seen.mean, (-seen)[0], seen[1], 1000 > seen

    x = check.sample((4, 8), "float32", -9, 9)
    squares = np.square(x[[0, 2, 3]])
    check(kernel, [x], [squares.mean(), -squares.sum(), np.int32(24), np.True_], rtol=1e-6)


def test_inheritance_and_an_initializer(check):
    @despina.jit
    def kernel(x):
        shifted = Shifted(x, 3)
        tl.static_assert(isinstance(shifted, Moments) and not isinstance(Moments.of(x, 1), Shifted))
        tl.static_assert(shifted.POWER == 1)
        return shifted.mean

    check(kernel, [np.float32([1, 2, 3, 6])], [np.float32(6)])


def test_an_instance_from_python(check):
    @despina.jit
    def kernel(tiling):
        return tl.sum(tiling.places())

    check(kernel, [], [np.int32(28)], Tiling(2))
    check(kernel, [], [np.int32(15)], Tiling(2, COLUMNS=3))


def test_a_replaced_method_is_compiled_again(check, monkeypatch):
    @despina.jit
    def kernel():
        return tl.sum(Tiling(3).places())

    def size(self):
        return self.ROWS

    check(kernel, [], [np.int32(66)])
    monkeypatch.setattr(Tiling, "size", size)
    check(kernel, [], [np.int32(3)])


def test_a_tuple_field_from_python(check):
    @despina.aggregate
    class Grid:
        tilings: tl.tuple

    @despina.jit
    def kernel(grid):
        return tl.sum(grid.tilings[0].places()) + grid.tilings[1]

    grid = Grid((Tiling(1), 10))
    assert isinstance(grid.tilings, tl.tuple) and grid.tilings[1].value == 10
    check(kernel, [], [np.int32(16)], grid)


def test_in_python():
    tiling = tl.aggregate_replace(Tiling(2), ROWS=5)
    assert isinstance(tiling.COLUMNS, tl.constexpr) and tiling.size() == 20
    with pytest.raises(AttributeError, match="immutable"):
        tiling.ROWS = 1
    with pytest.raises(TypeError, match="needs a value for 'ROWS'"):
        Tiling()
    with pytest.raises(TypeError, match="only inherit from other aggregates"):
        despina.aggregate(type("Child", (dict,), {}))


@despina.jit
def misuse(n, HOW: tl.constexpr):
    moments = Moments(1.0, n)
    if HOW == "only '__init__' sets":
        moments.count += 1
    elif HOW == "must be known at compile time":
        Tiling(n)
    elif HOW == "needs a value for 'count'":
        Moments(1.0)
    elif HOW == "through the method '__add__'":
        moments + 1
    else:
        tl.aggregate_replace(moments, sum=1)


@pytest.mark.parametrize(
    "message",
    [
        "only '__init__' sets",
        "must be known at compile time",
        "needs a value for 'count'",
        "through the method '__add__'",
        "no parameter named 'sum'",
    ],
)
def test_misuse(message):
    with pytest.raises(despina.CompilationError, match=message):
        misuse.warmup(5, message)
