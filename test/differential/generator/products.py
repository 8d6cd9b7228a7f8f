"""Matrix products and attention as people write them, which is what the pipelining passes look for."""

import math

from ..reference.dtypes import bfloat16, float16, float32, float64, int8, int32
from . import accesses, operations, programs
from .matrices import Matrix


def any_style(w):
    return w.weighted({"advanced": 5, "indexed": 4, "block": 1.5, "descriptor": 1})


def size_of_blocks(w, block, count):
    """One that takes `count` blocks."""
    short = w.weighted({0: 4, w.randrange(block) & -16: 2, w.randrange(block) & -8: 2, w.randrange(block): 2})
    return max(block * count - short, 0)


def loop_over_blocks(w, start, stop, block):
    """The loop over blocks, and an expression for where the current one starts."""
    k = w.fresh("k")
    hint = w.weighted({"": 10, ", num_stages=2": 1, ", num_stages=4": 1, ", loop_unroll_factor=2": 0.5})
    spelling = "tl.range" if hint else "range"
    if w.quirk():
        stop = w.let(f"{stop} - pid % 3 * {block}")
    if w.quirk() and w.chance(0.5):
        return w.block(
            f"for {k} in {spelling}(({stop} - 1) // {block} * {block}, {start} - 1, -{block}{hint}):",
            **{k: 0},
        ), k
    if w.chance(0.5):
        return w.block(f"for {k} in {spelling}({start}, {stop}, {block}{hint}):", **{k: 0}), k
    header = f"for {k} in {spelling}(0, tl.cdiv({stop} - {start}, {block}){hint}):"
    return w.block(header, **{k: 0}), f"{k} * {block}" if start == "0" else f"({start} + {k} * {block})"


def _side_steps(w, name):
    """Any further steps from a value, beside its usual use."""
    if w.is_large:
        return
    w.extents, w.most_elements = list(w[name].shape), w[name].value.size
    first = len(w.pool)
    w.offer(name)
    programs.take_steps(w, programs.STEPS, w.randint(0, 2))
    accesses.store_unused(w, first)


def interruption(w, position, block, tiles):
    """Sometimes a way out of the loop, or another use of one of its tiles."""
    if w.quirk():
        with w.block(f"if {position} == {w.number(block)} * {w.choice(['1', '2', 'pid'])}:"):
            w.write(w.choice(["continue", "continue", "break"]))
    if w.quirk():
        _side_steps(w, w.choice(tiles))


def _tile_counts(w):
    if w.is_for_gpu and w.chance(0.06):
        return w.randint(12, 24), w.randint(8, 16)
    # Blocks persist only if there are more programs than the simulator's four multiprocessors.
    few, several = (
        {(1, 1): 4, (2, 1): 2, (1, 2): 1, (2, 2): 1},
        {(3, 2): 2, (5, 1): 2, (3, 3): 1, (3, 4): 0.3},
    )
    return w.weighted(few | several)


def matmul(w):
    w.is_large = w.chance(0.08)
    num_warps = w.weighted({4: 8, 8: 4, 2: 0.5, 1: 0.3})
    block_m = w.weighted({64: 8, 128: 6, 256: 0.5, 192: 0.4, 32: 1, 16: 1, 48: 0.4, 100: 0.3})
    block_n = w.weighted({16: 3, 32: 5, 64: 6, 128: 2, 256: 0.4, 8: 0.5, 24: 0.4, 48: 0.5, 96: 0.5})
    block_k = w.weighted({16: 3, 32: 6, 64: 5, 128: 1, 48: 0.5, 80: 0.2})
    while block_m * block_n > 128 * 32 * num_warps:
        num_warps *= 2
    tiles_m, tiles_n = _tile_counts(w)
    trips = w.weighted({0: 0.7, 1: 1.5, 2: 2, 3: 2, 4: 1.5, 5: 1, 6: 0.5, 9: 0.3})
    schedule = w.weighted({"2d": 4, "1d": 2, "grouped": 3, "persistent": 1.5, "batched": 1, "split": 1})
    grids = {"2d": (tiles_m, tiles_n), "persistent": (w.randint(1, 3),)}
    grids["batched"] = grids["split"] = (tiles_m, tiles_n, 2)
    w.begin(grids.get(schedule, (tiles_m * tiles_n,)), num_warps)
    for name, block, count in (("M", block_m, tiles_m), ("N", block_n, tiles_n), ("K", block_k, trips)):
        w.argument(size_of_blocks(w, block, count), name)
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
    dtype, style = operations.dot_dtype(w), any_style(w)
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
    if w.quirk() and schedule != "persistent":
        with w.block(f"if pid % 3 == {w.number(1)}:"):
            w.write("return")
    row_sums = w.chance(0.06) and w.let(f"tl.zeros(({block_m},), tl.float32)")
    loop, position = loop_over_blocks(w, first, last, block_k)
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
            interruption(w, position, block_k, [left, acc])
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
    if w.quirk():
        _side_steps(w, result)


def attention(w):
    w.is_large = w.chance(0.08)
    block_m = w.weighted({64: 8, 128: 5, 32: 1, 16: 0.5, 192: 0.2})
    block_n = w.weighted({16: 2, 32: 5, 64: 5, 128: 1, 48: 0.5})
    depth = w.weighted({16: 3, 32: 4, 64: 4, 128: 0.7, 48: 0.4, 80: 0.3})
    num_warps = w.weighted({4: 3, 8: 4 if block_m > 64 else 0.5})
    tiles, heads = _tile_counts(w)
    tiles = min(tiles, 6)
    heads *= 3 if heads > 4 else 1
    w.begin((tiles, heads), num_warps)
    is_causal = w.chance(0.4)
    w.argument(size_of_blocks(w, block_m, tiles), "M")
    w.argument(
        int(w["M"]) if is_causal else size_of_blocks(w, block_n, w.choice([0, 1, 2, 2, 3, 3, 4, 5])), "N"
    )
    w.argument(depth - w.weighted({0: 8, 8: 1}), "D")
    dtype, style = w.weighted({float16: 8, bfloat16: 4, float32: 1}), any_style(w)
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
    if w.quirk():
        scale = f" * {w.number(w.choice([-0.5, 0.0, 2.0**-70]))}"
    w.do(f"rows = {row} + tl.arange(0, {block_m})")
    w.do(f"acc = tl.zeros({(block_m, depth)}, tl.float32)")
    w.do(f"top = tl.full(({block_m},), {w.choice(['-1000.0', '-1e999'])}, tl.float32)")
    w.do(f"total = tl.full(({block_m},), 1.0, tl.float32)")

    ranges = [("0", f"min({row} + {block_m}, N)" if is_causal else "N", is_causal or w.chance(0.6))]
    if is_causal and block_m % block_n == 0 and w.chance(0.5):
        ranges = [("0", row, False), (row, ranges[0][1], True)]
    for start, stop, is_masked in ranges:
        loop, position = loop_over_blocks(w, start, stop, block_n)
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
            interruption(w, position, block_n, ["s", "acc", k, q])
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
    if w.quirk():
        _side_steps(w, result)
