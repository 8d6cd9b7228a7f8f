"""Short loops whose counter singles out rows of a tile, as in a triangular solve. Some stop early."""

from ..reference.dtypes import bfloat16, float32
from . import accesses


def _walk(w, shape, tiles):
    rows, width = shape
    row, column = accesses.indices(shape)
    start, offset = w.choice([0, 0, 1, 2]), w.choice([0, 0, rows])
    length = w.argument(w.choice([rows + 9, rows + 9, rows, rows - 1, 1, -3]))
    length += w.choice(["", " - pid", " - pid.to(tl.int64)"])
    stop = w.weighted({f"min({rows}, {length})": 5, str(rows): 1})
    inside = w.let(f"{column} + pid < {w.argument(width + w.choice([9, 9, 1, 0, -3]))}")
    edge = w.choice(["", f", {inside}, 0", f", {inside}, 1"])
    with w.block(f"for trip in range({start + offset}, {stop} + {offset}):", trip=start + offset):
        w.do(f"j = trip - {offset}")
        for _ in range(w.randint(1, 2)):
            tile, mask = w.choice(tiles), f"{row} {w.choice(['>=', '<=', '==', '>'])} j"
            dtype = w.choice([float32, bfloat16])
            own = w.choice(["", " + pid * 16", " + pid * 3"])
            across = f"tl.load({w.array(dtype, 'unit')}{own} + j * {width} + {column}{edge}).to(tl.float32)"
            down = f"tl.load({w.array(float32, 'unit')}{own} + {row} * {rows} + j)"
            picked = f"tl.sum(tl.where({row} == j, {w.choice(tiles)}, 0), 0)[None, :]"
            steps = {
                f"{tile} += tl.where({mask}, {down} * {across}, 0.0)": 4,
                f"{tile} = tl.where({mask}, {across} * {down}, 0.0) + {tile}": 1,
                f"{tile} = tl.where({mask}, {picked} + {across}, {tile})": 2,
                f"tl.store({w.array(float32)} + (pid * {rows} + j) * {width} + {column}, {picked})": 1,
            }
            w.do(w.weighted(steps))


def kernel(w):
    shape = w.choice([4, 8, 12, 16, 16]), w.choice([8, 16, 32, 40])
    w.begin((w.randint(1, 3),), w.choice([1, 1, 2, 4]))
    row, column = accesses.indices(shape)
    at = w.let(f"(pid * {shape[0]} + {row}) * {shape[1]} + {column}")
    tiles = [w.let(f"-tl.load({w.array(float32, 'unit')} + {at})") for _ in range(w.randint(1, 3))]
    for _ in range(w.randint(1, 3)):
        _walk(w, shape, w.sample(tiles, w.randint(1, len(tiles))))
    for tile in tiles:
        w.do(f"tl.store({w.array(float32)} + {at}, {tile})")
