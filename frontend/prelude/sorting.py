"""Bitonic sorting along one axis, of any length.

Values become integer keys in ascending order, so that one network serves every type and direction,
and neither a NaN nor the padding can be mistaken for another value. The networks work on matrices
whose rows have a power-of-two length.
"""

import despina
import despina.language as tl


@despina.jit
def _fold_negatives(bits):
    """Orders the bits of floats as signed integers. It is its own inverse."""
    return bits ^ ((bits >> (bits.dtype.int_bitwidth - 1)) & bits.dtype.get_int_max_value())


@despina.jit
def _to_keys(x, descending):
    if x.dtype.is_floating():
        x = _fold_negatives(x.to(tl.get_int_dtype(x.dtype.primitive_bitwidth, True), bitcast=True))
    return ~x if descending else x


@despina.jit
def _from_keys(keys, dtype, descending):
    keys = ~keys if descending else keys
    return _fold_negatives(keys).to(dtype, bitcast=True) if dtype.is_floating() else keys


@despina.jit
def _merge_runs(keys, run):
    """Sorts each bitonic run of that length: the even ones upward, the odd ones downward."""
    rows: tl.constexpr = keys.shape[0]
    length: tl.constexpr = keys.shape[1]
    place = tl.arange(0, length)[None, :]
    for level in tl.static_range(tl._log2(run) - 1, -1, -1):
        gap: tl.constexpr = 1 << level
        pairs = keys.reshape(rows, length // (2 * gap), 2, gap)
        partners = (pairs ^ tl.xor_sum(pairs, 2, keep_dims=True)).reshape(rows, length)
        takes_lesser = ((place & gap) == 0) == ((place & run) == 0)
        keys = tl.where(takes_lesser, tl.minimum(keys, partners), tl.maximum(keys, partners))
    return keys


@despina.jit
def _least(keys, count):
    """The `count` least keys of each row, in order."""
    rows: tl.constexpr = keys.shape[0]
    padding: tl.constexpr = tl._next_power_of_2(keys.shape[1]) - keys.shape[1]
    if padding:
        keys = tl.cat(keys, tl.full((rows, padding), keys.dtype.get_int_max_value(), keys.dtype), dim=1)

    run: tl.constexpr = tl._next_power_of_2(count)
    for level in tl.static_range(tl._log2(run)):
        keys = _merge_runs(keys, 2 << level)
    # The elementwise minimum of an upward and a downward run is their lesser half, and is bitonic.
    for _ in tl.static_range(tl._log2(keys.shape[1] // run)):
        half: tl.constexpr = keys.shape[1] // 2
        keys = tl.reduce(keys.reshape(rows, half // run, 2, run), 2, tl.minimum)
        keys = _merge_runs(keys.reshape(rows, half), run)
    return keys[:, :count]


@despina.jit
def _merge_bitonic(keys, count):
    if not tl._is_power_of_two(count):
        return _least(keys, count)
    return _merge_runs(keys, count)


@despina.jit
def _along_axis(network, x, dim, count, descending):
    if not isinstance(x, tl.tensor) or x.dtype.is_ptr() or len(x.shape) == 0:
        raise TypeError(f"only a tile of numbers can be sorted, not {x}")
    rank: tl.constexpr = len(x.shape)
    axis: tl.constexpr = rank - 1 if dim is None else tl._axis(dim, rank)
    length: tl.constexpr = x.shape[axis]
    kept: tl.constexpr = length if count is None else count
    if not 0 < kept <= length:
        raise ValueError(f"cannot take the top {kept} of {length} elements")

    swap: tl.constexpr = [rank - 1 if d == axis else axis if d == rank - 1 else d for d in range(rank)]
    x = x.permute(swap)
    keys = network(_to_keys(x, descending).reshape(x.numel // length, length), kept)
    return _from_keys(keys, x.dtype, descending).reshape(*x.shape[:-1], kept).permute(swap)


@despina.jit
def sort(x, dim=None, descending=0):
    return _along_axis(_least, x, dim, None, descending)


@despina.jit
def topk(x, k, dim=None, descending=True):
    return _along_axis(_least, x, dim, k, descending)


@despina.jit
def bitonic_merge(x, dim=None, descending=0):
    return _along_axis(_merge_bitonic, x, dim, None, descending)
