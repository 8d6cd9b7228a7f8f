"""`check` runs a @jit function on whole tiles, and compares what it returns with NumPy's answer.

def test_something(check):
    x = check.sample((3, 5), "int32")
    check(some_jit_function, [x], [x + 1], warps=8)
"""

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def _places(shape):
    size: tl.constexpr = tl.zeros(shape, tl.int8).numel
    return tl.arange(0, size).reshape(shape)


@despina.jit
def _apply(
    inputs,
    outputs,
    FUNCTION: tl.constexpr,
    INPUT_SHAPES: tl.constexpr,
    OUTPUT_SHAPES: tl.constexpr,
    CONSTANTS: tl.constexpr,
    THROUGH: tl.constexpr,
):
    tiles = [tl.load(p + _places(shape)) for p, shape in zip(inputs, INPUT_SHAPES, strict=True)]
    if THROUGH is not None:
        tiles = [tile.to(THROUGH) for tile in tiles]
    results = FUNCTION(*tiles, *CONSTANTS)
    if not isinstance(results, tuple):
        results = (results,)
    tl.static_assert(len(results) == len(outputs), f"there are {len(results)} results")
    for i, result in enumerate(results):
        tl.static_assert(result.shape == OUTPUT_SHAPES[i], f"result {i} is {result}")
        tl.static_assert(
            THROUGH is not None or result.dtype == outputs[i].dtype.element_ty, f"result {i} is {result}"
        )
        tl.store(outputs[i] + _places(result.shape), result)


class Check:
    def __init__(self, device):
        self.device = device
        self.random = np.random.default_rng(0)

    def sample(self, shape, dtype, low=None, high=None):
        """Whole numbers from `low` to `high`; without them, any integers, or floats of modest size."""
        dtype = np.dtype(dtype)
        if low is not None:
            return np.asarray(self.random.integers(low, high, shape, endpoint=True)).astype(dtype)
        if dtype.kind == "f":
            return np.asarray(self.random.normal(0, 4, shape)).astype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.random.random(shape) < 0.5)
        limits = np.iinfo(dtype)
        return np.asarray(self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True))

    def run(self, function, inputs, like, *constants, warps=4, through=None):
        """The results, which must have the shapes and types of `like`. With `through`, the inputs are
        first cast to that type, and the results may have any."""
        outputs = tuple(self.device.put(np.full_like(array, 77)) for array in like)
        _apply[(1,)](
            tuple(self.device.put(array) for array in inputs),
            outputs,
            function,
            tuple(np.shape(array) for array in inputs),
            tuple(np.shape(array) for array in like),
            constants,
            through,
            num_warps=warps,
        )
        return [self.device.get(output) for output in outputs]

    def __call__(self, function, inputs, wants, *constants, rtol=0, atol=0, **options):
        wants = [np.asarray(want) for want in wants]
        results = self.run(function, inputs, wants, *constants, **options)
        for index, (got, want) in enumerate(zip(results, wants, strict=True)):
            if want.dtype.kind == "f" and (rtol or atol):
                np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=f"result {index}")
            else:
                np.testing.assert_array_equal(got, want, err_msg=f"result {index}")


@pytest.fixture
def check(device):
    with np.errstate(all="ignore"):
        yield Check(device)


@pytest.fixture(params=[1, 4, 8], ids="{}-warps".format)
def warps(request):
    return request.param
