"""Matrix products and attention as people write them, which is what the pipelining passes look for."""

import math

from ..reference.dtypes import bfloat16, float16, float32, float64, int8, int32
from . import accesses, operations, programs


class Matrix:
    """An argument with run-time sizes, of which a loop reads one block after another."""

    def __init__(self, w, dtype, fill, sizes, block, style, batch=None):
        self.w, self.dtype, self.sizes, self.block = w, dtype, sizes, block
        self.major = int(style != "descriptor" and w.chance(0.3))  # The axis with the long stride.
        per_16_bytes = 128 // dtype.bits
        is_aligned = style == "descriptor" or w.chance(0.9)
        width = int(w[sizes[1 - self.major]])
        pitch = width + (
            -width % per_16_bytes + w.choice([0, 0, 16]) if is_aligned else w.choice([0, 1, 2, 4])
        )
        pitch = pitch or per_16_bytes
        self.base = w.array(dtype, fill, start=0 if is_aligned else w.choice([0, 1, 4]))
        if batch:
            self.base = w.let(f"{self.base} + {batch} * {w.argument(pitch * int(w[sizes[self.major]]))}")
        long = sizes[1 - self.major] if pitch == width and w.chance(0.4) else w.argument(pitch)
        self.strides = [long, "1" if style == "descriptor" else w.number(1)][:: -1 if self.major else 1]
        self.style = style

    def _lines(self, corner, wrapped=None):
        lines = [f"({start} + tl.arange(0, {n}))" for start, n in zip(corner, self.block, strict=True)]
        if wrapped is not None:
            lines[wrapped] = f"({lines[wrapped]} % {self.sizes[wrapped]})"
        return [accesses.along(line, axis, 2) for axis, line in enumerate(lines)]

    def _pointers(self, corner, wrapped=None):
        rows, columns = self._lines(corner, wrapped)
        cells = f"{rows} * {self.strides[0]} + {columns} * {self.strides[1]}"
        return f"{self.base} + " + (f"({cells})" if self.w.chance(0.5) else cells)

    def _mask(self, corner, axes):
        tests = [f"({self._lines(corner)[axis]} < {self.sizes[axis]})" for axis in axes]
        if axes and self.w.chance(0.4):
            line = accesses.indices(self.block)[axes[-1]]
            tests[-1] = f"({line} < {self.sizes[axes[-1]]} - {corner[axes[-1]]})"
        return f", mask={' & '.join(tests)}" if tests else ""

    def _ragged_axes(self):
        """The axes that need a mask, and some that do not."""
        return [d for d in (0, 1) if int(self.w[self.sizes[d]]) % self.block[d] or self.w.chance(0.5)]

    def _view(self, corner):
        view = f"{self.base}, ({', '.join(self.sizes)}), ({', '.join(self.strides)})"
        if self.style == "descriptor":
            return f"tl.make_tensor_descriptor({view}, {self.block})"
        order = (0, 1) if self.major else (1, 0)
        return f"tl.make_block_ptr({view}, offsets=({', '.join(corner)}), block_shape={self.block}, order={order})"

    def open(self, corner, axis):
        """Before the loop, which moves along `axis`."""
        w = self.w
        self.corner, self.axis, self.checked = corner, axis, self._ragged_axes()
        self.wrapped = 1 - axis if self.style in ("advanced", "indexed") and w.chance(0.25) else None
        if self.style == "advanced":
            self.cursor = w.let(self._pointers(corner, self.wrapped))
        elif self.style != "indexed":
            self.cursor = w.let(self._view(corner))
        return self

    def load(self, position=None):
        corner = [position if position and d == self.axis else start for d, start in enumerate(self.corner)]
        if self.style == "descriptor":
            return self.w.let(f"{self.cursor}.load([{', '.join(corner)}])")
        if self.style == "block":
            padding = f", boundary_check={tuple(self.checked)}, padding_option='zero'" if self.checked else ""
            return self.w.let(f"tl.load({self.cursor}{padding})")
        pointers = self.cursor if self.style == "advanced" else self._pointers(corner, self.wrapped)
        mask = self._mask(corner, [axis for axis in self.checked if axis != self.wrapped])
        other = self.w.weighted({"": 3, ", other=0.0": 6, ", other=1.0": 0.3}) if mask else ""
        return self.w.let(f"tl.load({pointers}{mask}{other})")

    def advance(self):
        step = self.block[self.axis]
        if self.style == "advanced":
            self.w.do(f"{self.cursor} += {step} * {self.strides[self.axis]}")
        elif self.style == "block":
            self.w.do(f"{self.cursor} = tl.advance({self.cursor}, {(0, step) if self.axis else (step, 0)})")

    def store(self, corner, value, function="store"):
        value = self.w.cast(value, self.dtype)
        if self.style == "descriptor":
            self.w.do(f"{self._view(corner)}.store([{', '.join(corner)}], {value})")
        elif self.style == "block":
            self.w.do(f"tl.store({self._view(corner)}, {value}, boundary_check=(0, 1))")
        else:
            self.w.do(
                f"tl.{function}({self._pointers(corner)}, {value}{self._mask(corner, self._ragged_axes())})"
            )


def _style(w):
    return w.weighted({"advanced": 5, "indexed": 4, "block": 1.5, "descriptor": 1})


def _size(w, block, count):
    """One that takes `count` blocks."""
    short = w.weighted({0: 4, w.randrange(block) & -16: 2, w.randrange(block) & -8: 2, w.randrange(block): 2})
    return max(block * count - short, 0)


def _loop(w, start, stop, block):
    """The loop over blocks, and an expression for where the current one starts."""
    k = w.fresh("k")
    hint = w.weighted({"": 10, ", num_stages=2": 1, ", num_stages=4": 1, ", loop_unroll_factor=2": 0.5})
    spelling = "tl.range" if hint else "range"
    if w.chance(0.5):
        return w.block(f"for {k} in {spelling}({start}, {stop}, {block}{hint}):", **{k: 0}), k
    header = f"for {k} in {spelling}(0, tl.cdiv({stop} - {start}, {block}){hint}):"
    return w.block(header, **{k: 0}), f"{k} * {block}" if start == "0" else f"({start} + {k} * {block})"


def _afterthoughts(w, result):
    """Any further steps from a result, beside its usual store."""
    w.extents, w.most_elements = list(w[result].shape), w[result].value.size
    if w.chance(0.15):
        w.offer(result)
        programs.take_steps(w, programs.STEPS, w.randint(1, 2))
        accesses.store_unused(w)


def _tile_counts(w, many):
    if many and w.chance(0.15):
        return w.randint(12, 24), w.randint(8, 16)
    return w.weighted({(1, 1): 4, (2, 1): 3, (1, 2): 2, (2, 2): 2, (3, 2): 1, (5, 1): 0.5, (3, 4): 0.3})


def matmul(w, many_programs):
    num_warps = w.weighted({4: 8, 8: 4, 2: 0.5, 1: 0.3})
    block_m = w.weighted({64: 8, 128: 6, 256: 0.5, 192: 0.4, 32: 1, 16: 1, 48: 0.4, 100: 0.3})
    block_n = w.weighted({16: 3, 32: 5, 64: 6, 128: 2, 256: 0.4, 8: 0.5, 24: 0.4, 48: 0.5, 96: 0.5})
    block_k = w.weighted({16: 3, 32: 6, 64: 5, 128: 1, 48: 0.5, 80: 0.2})
    while block_m * block_n > 128 * 32 * num_warps:
        num_warps *= 2
    tiles_m, tiles_n = _tile_counts(w, many_programs)
    trips = w.weighted({0: 0.7, 1: 1.5, 2: 2, 3: 2, 4: 1.5, 5: 1, 6: 0.5, 9: 0.3})
    schedule = w.weighted({"2d": 4, "1d": 2, "grouped": 3, "persistent": 1.5, "batched": 1, "split": 1})
    grids = {"2d": (tiles_m, tiles_n), "persistent": (w.randint(1, 3),)}
    grids["batched"] = grids["split"] = (tiles_m, tiles_n, 2)
    w.begin(grids.get(schedule, (tiles_m * tiles_n,)), num_warps)
    for name, block, count in (("M", block_m, tiles_m), ("N", block_n, tiles_n), ("K", block_k, trips)):
        w.argument(_size(w, block, count), name)
    blocks = block_m, block_n, block_k
    w.do(f"tiles_m, tiles_n = tl.cdiv(M, {block_m}), tl.cdiv(N, {block_n})")
    if schedule == "persistent":
        hint = w.choice(["", ", flatten=True"])
        with w.block(f"for tile in tl.range(pid, tiles_m * tiles_n, tl.num_programs(0){hint}):", tile=0):
            w.do("m, n = tile // tiles_n, tile % tiles_n")
            _product_tile(w, blocks, schedule)
        return
    if schedule == "grouped":
        group = w.choice([2, 8])
        w.do(f"top = pid // ({group} * tiles_n) * {group}")
        w.do(f"height = min(tiles_m - top, {group})")
        w.do(f"m, n = top + pid % ({group} * tiles_n) % height, pid % ({group} * tiles_n) // height")
    else:
        w.do(
            "m, n = "
            + ("pid // tiles_n, pid % tiles_n" if schedule == "1d" else "tl.program_id(0), tl.program_id(1)")
        )
    _product_tile(w, blocks, schedule)


def _product_tile(w, blocks, schedule):
    block_m, block_n, block_k = blocks
    dtype, style = operations.dot_dtype(w), _style(w)
    if dtype is float64 and block_m * block_n * block_k > 1 << 16:
        dtype = float16
    sum_type = int32 if dtype is int8 else float64 if dtype is float64 else float32
    batch = "tl.program_id(2)" if schedule == "batched" else None
    row, column, first, last = f"m * {block_m}", f"n * {block_n}", "0", "K"
    if schedule == "split":
        share = w.let(f"tl.cdiv(K, {2 * block_k}) * {block_k}")
        first = w.let(f"tl.program_id(2) * {share}")
        last = w.let(f"min({first} + {share}, K)")
    fill = "any" if dtype.bits > 8 and schedule != "split" and w.chance(0.1) else "small"
    stored = int8 if dtype.bits == 16 and w.chance(0.1) else dtype
    a = Matrix(w, dtype, fill, ("M", "K"), (block_m, block_k), style, batch).open([row, first], 1)
    operands = []
    for _ in range(2 if block_m * block_n <= 64 * 32 * w.num_warps and w.chance(0.12) else 1):
        is_turned = w.chance(0.2)
        turn = -1 if is_turned else 1
        b = Matrix(w, stored, fill, ("K", "N")[::turn], (block_k, block_n)[::turn], style, batch)
        b.open([first, column][::turn], int(is_turned))
        operands.append((b, is_turned, w.let(f"tl.zeros({blocks[:2]}, {sum_type})", "acc")))
    row_sums = w.chance(0.06) and w.let(f"tl.zeros(({block_m},), tl.float32)")
    loop, position = _loop(w, first, last, block_k)
    with loop:
        left = a.load(position)
        if dtype.bits >= 16 and w.chance(0.1):
            left = w.let(w.choice([f"{left} * 2", f"tl.where({left} > 0, {left}, 0)"]))
        if row_sums:
            w.do(f"{row_sums} += tl.sum({left}.to(tl.float32), 1)")
        for b, is_turned, acc in operands:
            right = w.cast(b.load(position), dtype)
            factors = f"{left}, " + (f"tl.trans({right})" if is_turned else right)
            precision = operations.precision(w, dtype)
            forms = {
                f"{acc} = tl.dot({factors}, {acc}{precision})": 6,
                f"{acc} += tl.dot({factors}{precision})": 5,
            }
            w.do(w.weighted(forms | {f"{acc} = tl.dot({factors}{precision}) * 2 - {acc}": 1}))
            b.advance()
        a.advance()

    result = w.let(
        " - ".join([acc for _, _, acc in operands] + ([f"{row_sums}[:, None]"] if row_sums else []))
    )
    if w.chance(0.25):
        at = f"{column} + tl.arange(0, {block_n})"
        result = w.let(f"{result} + tl.load({w.array(sum_type)} + {at}, mask={at} < N)[None, :]")
    if w.chance(0.15):
        result = w.let(f"tl.maximum({result}, 0)")
    if schedule == "split":
        out = Matrix(w, sum_type, "tally", ("M", "N"), blocks[:2], "indexed")
        out.store([row, column], result, "atomic_add")
        return
    out_type = w.choice([sum_type, float16, float16, bfloat16])
    out = Matrix(w, out_type, "small", ("M", "N"), blocks[:2], style, batch)
    if w.chance(0.1):
        result = w.let(f"{result} + {out.open([row, column], 0).load()}")
    out.store([row, column], result)
    _afterthoughts(w, result)


def attention(w, many_programs):
    block_m = w.weighted({64: 8, 128: 5, 32: 1, 16: 0.5, 192: 0.2})
    block_n = w.weighted({16: 2, 32: 5, 64: 5, 128: 1, 48: 0.5})
    depth = w.weighted({16: 3, 32: 4, 64: 4, 128: 0.7, 48: 0.4, 80: 0.3})
    num_warps = w.weighted({4: 3, 8: 4 if block_m > 64 else 0.5})
    tiles, heads = _tile_counts(w, many_programs)
    tiles = min(tiles, 6)
    heads *= 3 if heads > 4 else 1
    w.begin((tiles, heads), num_warps)
    is_causal = w.chance(0.4)
    w.argument(_size(w, block_m, tiles), "M")
    w.argument(int(w["M"]) if is_causal else _size(w, block_n, w.choice([0, 1, 2, 2, 3, 3, 4, 5])), "N")
    w.argument(depth - w.weighted({0: 8, 8: 1}), "D")
    dtype, style = w.weighted({float16: 8, bfloat16: 4, float32: 1}), _style(w)
    precision = ", input_precision='tf32'" if dtype is float32 else ""
    head, row = "tl.program_id(1)", f"tl.program_id(0) * {block_m}"
    q = Matrix(w, dtype, "unit", ("M", "D"), (block_m, depth), style, head).open([row, "0"], 0).load()
    if w.chance(0.2):
        q = w.let(f"({q} * 2).to({dtype})")
    turn = w.choice([1, -1])
    keys = Matrix(w, dtype, "unit", ("D", "N")[::turn], (depth, block_n)[::turn], style, head)
    keys.open(["0", "0"], int(turn == 1))
    values = Matrix(w, dtype, "small", ("N", "D"), (block_n, depth), style, head).open(["0", "0"], 0)
    has_softmax = w.chance(0.65)
    exp = w.choice(["tl.exp2", "tl.exp2", "tl.exp"])
    scale = w.choice(["", " * 0.5", f" * {w.argument(0.25)}", f" * {w.argument(1 / math.sqrt(depth))}"])
    w.do(f"rows = {row} + tl.arange(0, {block_m})")
    w.do(f"acc = tl.zeros({(block_m, depth)}, tl.float32)")
    w.do(f"top = tl.full(({block_m},), {w.choice(['-1000.0', '-1e999'])}, tl.float32)")
    w.do(f"total = tl.full(({block_m},), 1.0, tl.float32)")

    ranges = [("0", f"min({row} + {block_m}, N)" if is_causal else "N", is_causal or w.chance(0.6))]
    if is_causal and block_m % block_n == 0 and w.chance(0.5):
        ranges = [("0", row, False), (row, ranges[0][1], True)]
    for start, stop, is_masked in ranges:
        loop, position = _loop(w, start, stop, block_n)
        with loop:
            k = keys.load(position)
            v = values.load(position) if w.chance(0.3) else None
            w.do(f"s = tl.dot({q}, {k if turn == 1 else f'tl.trans({k})'}{precision}){scale}")
            if is_masked:
                live = f"({position} + tl.arange(0, {block_n}))[None, :] " + (
                    "<= rows[:, None]" if is_causal else "< N"
                )
                w.do(f"s = tl.where({live}, s, {w.choice(['-1e6', '-1e999']) if has_softmax else 0})")
            if has_softmax:
                w.do("new_top = tl.maximum(top, tl.max(s, 1))")
                w.do(f"s = {exp}(s - new_top[:, None])")
                w.do(f"fade = {exp}(top - new_top)")
                w.do("total = total * fade + tl.sum(s, 1)")
                w.do("acc = acc * fade[:, None]")
                w.do("top = new_top")
            elif w.chance(0.5):
                w.do(w.choice(["s = tl.maximum(s, 0)", "acc = acc * 0.5", "total += tl.sum(tl.abs(s), 1)"]))
            factors = f"s.to({dtype}), {v or values.load(position)}"
            w.do(
                w.choice([f"acc = tl.dot({factors}, acc{precision})", f"acc += tl.dot({factors}{precision})"])
            )
            keys.advance()
            values.advance()
    result = w.let("acc / total[:, None]" if has_softmax else "acc + total[:, None]")
    Matrix(w, w.choice([dtype, float32]), "small", ("M", "D"), (block_m, depth), style, head).store(
        [row, "0"], result
    )
    if has_softmax and w.chance(0.5):
        w.do(f"tl.store({w.array(float32)} + {head} * M + rows, top + tl.log2(total), mask=rows < M)")
    _afterthoughts(w, result)
