"""Pointers as values: chosen by branches, exchanged by loops, and wrapped as block pointers."""

from ..reference.dtypes import float32, int1, int32
from . import accesses, operations


def _pair(w, dtype):
    """Two scalar pointers into memory that this program has to itself. They may overlap."""
    first = w.array(dtype, start=0)
    second = w.array(dtype, start=w.choice([0, 1, 16]), within=first) if w.chance(0.3) else w.array(dtype)
    return [w.let(f"{array} + pid * {accesses.private_size(w)}", "q") for array in (first, second)]


def ping_pong(w):
    a = operations.a_tile(w, lambda t: t.error is None)
    shape, dtype = w[a].shape, w.choice([int32, float32])
    source, sink = _pair(w, dtype)
    k = w.fresh("i")
    with w.block(f"for {k} in range({w.number(w.randrange(5))}):", **{k: 0}):
        old = w.let(f"tl.load({source} + {accesses.offsets(w, shape, distinct=False)[0]})")
        w.do(f"tl.store({sink} + {accesses.offsets(w, shape, distinct=True)[0]}, {old} + {w.cast(a, dtype)})")
        w.do(f"{source}, {sink} = {sink}, {source}")
    w.value(f"tl.load({source} + {accesses.offsets(w, shape, distinct=False)[0]})")


def chosen(w):
    a = operations.a_tile(w, lambda t: t.error is None)
    shape, dtype = w[a].shape, w.choice([int32, float32])
    first, second = _pair(w, dtype)
    cells = [accesses.offsets(w, shape, distinct=True)[0] for _ in range(2)]
    place = w.let(f"{first} + {cells[0]}", "q")
    with w.block(f"if {w.choice(['pid', *w.counters])} % 2 == {w.number(w.randrange(2))}:"):
        w.do(f"{place} = {second} + {w.choice(cells)}")
    before = w.value(f"tl.load({w.choice([first, second])} + {w.choice(cells)})")
    w.do(f"tl.{w.choice(['store', 'store', 'atomic_add'])}({place}, {w.cast(a, dtype)})")
    w.value(f"tl.load({w.choice([first, second])} + {w.choice(cells)}) - {before}")


def _block_pointer(w, array, shape):
    order = w.sample(range(len(shape)), len(shape)) if w.chance(0.3) else list(reversed(range(len(shape))))
    sizes = [max(n + w.choice([0, 0, -1, -4, -16, 8]), 1) for n in shape]
    strides, stride = [0] * len(shape), 1
    for axis in order:
        strides[axis] = stride
        stride *= sizes[axis] + w.choice([0, -sizes[axis] % 16])
    offsets = [w.choice(["0", "0", "0", w.number(w.choice([-8, -1, 2, 16])), *w.counters]) for _ in shape]
    tuples = [f"({', '.join(items)},)" for items in (map(w.number, sizes), map(w.number, strides), offsets)]
    view = f"{array} + pid * {stride}, {tuples[0]}, {tuples[1]}, offsets={tuples[2]}"
    return f"tl.make_block_ptr({view}, block_shape={shape}, order={tuple(order)})"


def block_access(w):
    a = operations.a_tile(w, lambda t: t.dtype is not int1)  # Those would be loaded as bytes.
    shape, dtype = w[a].shape, w[a].dtype
    access = _block_pointer(w, w.array(dtype), shape)
    checked = f"boundary_check={tuple(range(len(shape)))}"
    if w.chance(0.5):
        w.do(f"tl.store({access}, {a}, {checked})")
    else:
        w.used.discard(a)
        w.value(f"tl.load({access}, {checked})")
