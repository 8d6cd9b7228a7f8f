"""Kernels of no set form: any steps, within any loops and branches."""

import contextlib

from ..reference.dtypes import bfloat16, float16, float32, int1, int8, int64
from ..reference.tiles import as_tile
from . import accesses, indexing, operations, pointers
from .operations import of_shape

STEPS = {
    accesses.load: 2,
    accesses.store: 0.5,
    accesses.read_scratch: 0.7,
    accesses.write_scratch: 1.2,
    accesses.atomic: 0.8,
    indexing.load: 0.5,
    pointers.ping_pong: 0.4,
    pointers.chosen: 0.4,
    pointers.block_access: 0.6,
    operations.constant: 1.2,
    operations.arithmetic: 5,
    operations.outer: 1,
    operations.bits: 1.5,
    operations.unary: 1.2,
    operations.convert: 2,
    operations.compare: 0.8,
    operations.select: 1.2,
    operations.reshape: 1.5,
    operations.permute: 1.5,
    operations.subscript: 1.5,
    operations.rearrange: 1.5,
    operations.reduction: 3,
    operations.scan: 1.2,
    operations.order: 0.3,
    operations.dot: 2.5,
}


def take_steps(w, steps, count):
    for _ in range(count):
        if w.depth < 3 and w.chance(0.14 / w.depth):
            w.attempt(lambda w: w.choice([loop, loop, branch])(w, steps))
        else:
            w.attempt(w.weighted(steps))


def _variables(w):
    names = [w.let(w.pick(), "c") for _ in range(w.weighted({1: 4, 2: 3, 3: 1}))]
    w.offer(*names)
    return names


def _assign(w, names):
    """Gives some of the variables new values, all at once."""
    updates = {}
    for name in w.sample(names, w.randint(1, len(names))):
        dtype = w[name].dtype
        new = w.cast(of_shape(w, w[name].shape), dtype)
        if not dtype.is_fp8 and w.chance(0.7):
            new = f"{name} {'^' if dtype is int1 else w.choice('++-')} {new}"
        updates[name] = new
    w.do(f"{', '.join(updates)} = {', '.join(updates.values())}")


def _body(w, steps, names, leave=None):
    first = len(w.pool)
    take_steps(w, steps, w.randint(1, 3))
    if leave:
        with w.block(f"if {_test(w)}:"):
            if w.chance(0.4):
                _assign(w, names)
            w.write(leave)
        take_steps(w, steps, w.randint(0, 1))
    _assign(w, names)
    accesses.store_unused(w, first)


def _test(w):
    if w.chance(0.3):
        test = w.let(operations.condition(w, ()))
        w[test].certain()
        return test
    subject = w.choice(["pid", w.argument(w.randrange(3)), *w.counters * 3])
    return f"{subject} {w.choice(['== 1', '!= 1', '> 0', '< 2', '% 2 == 0'])}"


def branch(w, steps):
    names = _variables(w)
    with w.block(f"if {_test(w)}:"):
        _body(w, steps, names, "return" if w.chance(0.1) else None)
    if w.chance(0.5):
        with w.block("else:"):
            _body(w, steps, names)
    w.used -= set(names)


@contextlib.contextmanager
def _trips(w, hinted):
    i, trips = w.fresh("i"), w.weighted({0: 1, 1: 1, 2: 2, 3: 3, 4: 1, 5: 1, 7: 1.5, 19: 0.7})
    start, step = w.choice([0, 0, 0, 1, 4]), w.choice([1, 1, 1, 2, 3, 16])
    stop = start + trips * step - w.randrange(step)
    form = w.weighted({"up": 6, "down": 1, "hinted": hinted, "uneven": 1, "while": 1})
    bounds = ", ".join(map(w.number, (stop - 1, start - 1, -step) if form == "down" else (start, stop, step)))
    if form in ("up", "down", "hinted") and w.chance(0.1):
        bounds = f"{w.argument(0)}.to(tl.int64) + {bounds}"
        start = as_tile(start).to(int64)
    header = f"for {i} in range({bounds}):"
    if form == "hinted":
        hint = w.choice(
            ["num_stages=2", "num_stages=3", "num_stages=4", "loop_unroll_factor=2", "flatten=True"]
        )
        header = f"for {i} in tl.range({bounds}, {hint}):"
    elif form == "uneven":
        header = f"for {i} in range({w.choice(['pid', *w.counters])} % 4, {w.number(trips)}):"
    elif form == "while":
        w.do(f"{i} = tl.full((), 0, tl.int32)")
        header = f"while {i} < {w.number(trips)}:"
    with w.block(header, **{i: start}):
        if form == "while":
            w.do(f"{i} += 1")
        w.counters.append(i)
        yield


def loop(w, steps, hinted=2):
    names = _variables(w)
    cursor = None
    if w.chance(0.35):
        shape = w[names[0]].shape
        cells, reach = accesses.offsets(w, shape, distinct=False)
        cursor = w.let(f"{w.array(accesses.any_dtype(w))} + {cells}")
    with _trips(w, hinted):
        if cursor:
            w.value(f"tl.load({cursor})")
            w.do(f"{cursor} += {w.choice([w.number(reach), w.number(16), '1', w.counters[-1]])}")
        _body(w, steps, names, w.weighted({None: 7, "break": 1, "continue": 1, "return": 0.2}))
    w.used -= set(names)
    if cursor and w.chance(0.3):
        w.value(f"tl.load({cursor})")


def some_of(w, steps):
    """Each kernel leaves out some kinds of step, so that the others meet more often."""
    return {step: weight for step, weight in steps.items() if w.chance(0.6)} or steps


def beside_others(w, steps):
    """A few steps, at least half of them of the given kinds."""
    others = some_of(w, STEPS)
    scale = w.choice([1, 3]) * sum(others.values()) / sum(steps.values())
    take_steps(w, others | {step: weight * scale for step, weight in steps.items()}, w.randint(2, 5))
    accesses.store_unused(w)


def _grid(w):
    return w.weighted({(1,): 5, (2,): 3, (3,): 1, (2, 2): 0.5, (1, 2, 1): 0.3})


def begin_mixed(w):
    w.begin(_grid(w), w.weighted({1: 3, 2: 3, 4: 6, 8: 2, 16: 0.3}))
    round_ones, odd_ones = (
        [1, 2, 4, 8, 16, 16, 32, 32, 64, 64, 128, 512],
        [3, 5, 6, 7, 12, 17, 24, 33, 48, 50, 96, 100, 300],
    )
    odds = w.choice([0, 0.3, 0.7])
    w.extents = [w.choice(odd_ones if w.chance(odds) else round_ones) for _ in range(3)]
    w.most_elements = 32 * w.num_warps * w.weighted({8: 3, 16: 3, 32: 1})


def mixed(w):
    begin_mixed(w)
    accesses.load(w)
    take_steps(w, some_of(w, STEPS), w.randint(2, 8))
    accesses.store_unused(w)


def begin_crowd(w):
    """Programs small enough to share a block, in grids that leave its last places empty."""
    w.begin(w.choice([(3,), (5,), (9,), (18,), (37,), (3, 3), (2, 1, 5)]), w.choice([1, 1, 2, 4, 4, 8]))
    w.extents = [w.choice([1, 2, 3, 4, 5, 8, 12, 16, 17, 32, 50, 64, 128]) for _ in range(3)]
    w.most_elements = 32 * w.num_warps * w.choice([1, 2, 4])
    w.is_crowded = True


def begin_either(w):
    (begin_crowd if w.chance(0.35) else begin_mixed)(w)


def crowds(w):
    begin_crowd(w)
    accesses.load(w)
    steps = {step: weight for step, weight in STEPS.items() if step is not operations.dot}
    take_steps(w, some_of(w, steps), w.randint(2, 8))
    accesses.store_unused(w)


def addressing(w):
    w.begin(_grid(w), w.choice([1, 1, 2]))
    w.extents = [w.choice([128, 256, 512, 96, 200]), w.choice([16, 32, 64, 48]), w.choice([2, 4, 8, 16])]
    w.most_elements = 512 * w.num_warps
    accesses.load(w)
    steps = {indexing.load: 4, indexing.store: 3, indexing.value: 2, accesses.write_scratch: 1}
    take_steps(w, steps, w.randint(2, 4))
    accesses.store_unused(w)


def streams(w):
    """A loop over tiles that are large and regular enough to be pipelined."""
    w.begin(_grid(w), w.weighted({1: 1, 2: 1, 4: 4, 8: 1}))
    w.extents = [w.choice([16, 32, 64, 64]), w.choice([16, 32, 64, 128]), w.choice([8, 24, 48, 1024])]
    w.most_elements, w.regularity = 32 * w.num_warps * w.choice([8, 16, 32]), 4
    accesses.load(w, w.shape(w.choice([1, 2, 2, 2])))
    steps = some_of(w, STEPS) | {accesses.load: 8, operations.dot: w.choice([0, 15]), operations.permute: 3}
    for _ in range(w.choice([1, 1, 2])):
        w.attempt(lambda w: loop(w, steps, hinted=12))
    accesses.store_unused(w)


def chained_dots(w):
    w.begin(_grid(w), w.weighted({1: 1, 2: 1, 4: 6, 8: 2}))
    w.most_elements = 32 * w.num_warps * 32
    w.extents = [
        w.choice([16, 32, 64, 64]),
        w.choice([8, 16, 32, 64, 128]),
        w.choice([16, 32, 24, 40, 48, 5, 72]),
    ]
    if w.chance(0.1):  # Too large for registers or shared memory.
        w.most_elements, w.extents[2] = 1 << 16, w.choice([512, 1000, 1024])
    w.attempt(operations.dot)
    if not w.pool:
        accesses.load(w)
    take_steps(w, some_of(w, STEPS) | {operations.dot: 20, operations.permute: 4}, w.randint(1, 4))
    accesses.store_unused(w)


def _ragged_row(w, length):
    """A row of any length and pitch, as a softmax or a norm loads and stores it."""
    w.argument(w.choice([w.randint(0, 40), w.randrange(length), w.randrange(length), length]), "width")
    w.argument(max(int(w["width"]) + w.choice([0, 0, 3]), 1), "pitch")
    w.do(f"column = tl.arange(0, {length})")
    dtype = w.choice([float16, bfloat16, float32, int8])
    source = w.array(dtype)
    other = w.choice([0, -7, -1e6 if dtype.bits == 32 else 1])
    w.value(f"tl.load({source} + pid * pitch + column, column < width, {other}).to(tl.float32)")
    return w.choice([source, w.array(dtype), w.array(float32)])


def oversized(w):
    """Tiles that do not fit in registers."""
    w.begin(w.choice([(1,), (2,), (3,)]), w.choice([1, 1, 2, 4]))
    length = w.num_warps * w.choice([8192, 8192, 16384, 10000, 12289])
    shape = w.choice([(length,), (length,), (2, length // 2), (length // 16, 16), (64, length // 64)])
    w.extents, w.most_elements = list(shape), length
    sink = _ragged_row(w, length) if len(shape) == 1 and w.chance(0.6) else None
    if not sink:
        accesses.load(w, shape)
    steps = {
        operations.arithmetic: 4,
        operations.reduction: 5,
        operations.select: 1,
        operations.convert: 1,
        operations.unary: 1,
        accesses.write_scratch: 1,
        accesses.store: 0.5,
    }
    if w.chance(0.6):
        steps |= some_of(w, STEPS)
    take_steps(w, steps, w.randint(1, 4))
    if sink:
        w.do(f"tl.store({sink} + pid * pitch + column, {of_shape(w, shape)}, column < width)")
    accesses.store_unused(w)
