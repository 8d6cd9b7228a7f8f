"""Loads, stores, atomics, block pointers and descriptors."""

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def masked_copies(x, zeros, filled, some, n, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(zeros + i, tl.load(x + i, mask=i < n))
    tl.store(filled + i, tl.load(x + i, mask=i < n, other=1))
    (some + i).store(tl.load(x + i, i < n), (i < n) & (i % 3 == 0))


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "uint64"])
@pytest.mark.parametrize("size, n, warps", [(512, 496, 4), (300, 101, 1), (7, 1, 8)])
def test_masks(check, device, size, n, warps, dtype):
    x = check.sample(n, dtype)
    outs = [device.put(np.ones(size, dtype)) for _ in range(3)]
    masked_copies[(1,)](device.put(x), *outs, n, size, num_warps=warps)
    filled = np.pad(x, (0, size - n), constant_values=1)
    wants = [np.pad(x, (0, size - n)), filled, np.where(np.arange(size) % 3 == 0, filled, True)]
    np.testing.assert_array_equal([device.get(out) for out in outs], wants)


def test_scalars_and_hints(device, arch):
    @despina.jit
    def kernel(x, out, start):
        tl.assume(start >= 0)
        tl.multiple_of(start, 4)
        i = tl.max_contiguous(tl.multiple_of(start + tl.arange(0, 4), 4), 4)
        total = tl.load(x + tl.max_constancy(i // 4, 4), volatile=True) + tl.load(
            x - 1, mask=start < 0, other=0.5
        )
        for cache in ".ca", ".cg", ".cv":
            total += tl.load(x + i, cache_modifier=cache)
        for policy in "evict_first", "evict_last":
            total += tl.load(x + i, eviction_policy=policy)
            tl.store(out + 20, total[0], eviction_policy=policy)
        for row, cache in enumerate((".wb", ".cg", ".cs", ".wt")):
            tl.store(out + 4 * row + i, total, cache_modifier=cache)

    x, out = np.arange(8, dtype="float32"), device.put(np.zeros(21, "float32"))
    kernel[(1,)](device.put(x), out, 4)
    total = 5 * x[4:] + 1.5
    np.testing.assert_array_equal(device.get(out), [0] * 4 + [*total] * 4 + [total[0]])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "uint32", "int64"])
def test_offsets_of_each_type(check, device, dtype):
    @despina.jit
    def kernel(table, offsets, out):
        i = tl.arange(0, 6)
        offset = tl.load(offsets + i)
        tl.store(out + i, tl.load(table + 70000 + offset) * 2 + tl.load(table + 70000 - offset))

    offsets = np.array([0, 1, 127, 200, 40000, 65535]).astype(dtype)
    out = device.put(np.zeros(6, "int32"))
    kernel[(1,)](device.put(np.arange(-70000, 70000, dtype="int32")), device.put(offsets), out)
    np.testing.assert_array_equal(device.get(out), offsets)


def test_a_choice_of_arrays(device):
    @despina.jit
    def kernel(a, b, out, flag):
        i = tl.arange(0, 6)
        source = a if flag else b
        tl.store(out + i, tl.load(tl.where(i % 2 == 0, a + i, b + i)) + tl.load(source + i))

    out = device.put(np.zeros(6, "int32"))
    kernel[(1,)](device.put(np.full(6, 1, "int32")), device.put(np.full(6, 10, "int32")), out, False)
    assert device.get(out).tolist() == [11, 20] * 3


@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize("size", [1024, 77])
def test_accesses_happen_in_program_order(check, device, size, explicit, warps):
    @despina.jit
    def kernel(x, rounds, N: tl.constexpr, BARRIER: tl.constexpr):
        i = tl.arange(0, N)
        for _ in range(rounds):
            moved = tl.load(x + (i * 5 + 3) % N)
            if BARRIER:
                tl.debug_barrier()
            tl.store(x + i, moved + tl.load(x))

    want = check.sample(size, "int32")
    x = device.put(want)
    kernel[(1,)](x, 3, size, explicit, num_warps=warps)
    for _ in range(3):
        want = want[(np.arange(size) * 5 + 3) % size] + want[0]
    np.testing.assert_array_equal(device.get(x), want)


UPDATES = {"add": np.add, "max": np.maximum, "min": np.minimum, "xchg": lambda _, new: new}
BIT_UPDATES = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


@despina.jit
def update_each(memory, values, olds, ATOMICS: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, N)
    for row, atomic in enumerate(ATOMICS):
        old = atomic(memory + row * N + i, tl.load(values + i), mask=i != 2)
        tl.store(olds + row * N + i, old, mask=i != 2)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64", "float16", "float32", "float64"])
@pytest.mark.parametrize("size, warps", [(256, 1), (5, 4), (70, 8)])
def test_atomics(check, device, size, warps, dtype):
    updates = (
        {"add": np.add} if dtype == "float16" else UPDATES if "float" in dtype else UPDATES | BIT_UPDATES
    )
    before, values = check.sample((len(updates), size), dtype), check.sample(size, dtype)
    memory, olds = device.put(before), device.put(before * 0)
    atomics = tuple(getattr(tl, f"atomic_{name}") for name in updates)
    update_each[(1,)](memory, device.put(values), olds, atomics, size, num_warps=warps)
    live = np.arange(size) != 2
    after = [update(row, values) for update, row in zip(updates.values(), before, strict=True)]
    np.testing.assert_array_equal(device.get(memory), np.where(live, after, before))
    np.testing.assert_array_equal(device.get(olds), before * live)


@pytest.mark.parametrize("dtype", [tl.float32, tl.bfloat16], ids=str)
def test_many_programs_add_to_few_places(device, dtype, arch):
    @despina.jit
    def kernel(totals):
        for sem, scope in ("relaxed", "sys"), ("release", "gpu"), ("acquire", None):
            tl.atomic_add(totals + tl.arange(0, 12) % 3, 1, sem=sem, scope=scope)

    totals = device.put(np.zeros(3, f"uint{dtype.primitive_bitwidth}"), dtype)
    kernel[(5,)](totals)
    bits = np.float32(60).view("uint32") >> (32 - dtype.primitive_bitwidth)
    assert device.get(totals).tolist() == [bits] * 3


def test_every_thread_sees_an_atomics_result(device, warps):
    @despina.jit
    def kernel(counters, out):
        first = tl.atomic_add(counters, 7)
        others = tl.atomic_xchg(counters + 1 + tl.arange(0, 2), first, scope="cta")
        tl.store(
            out + tl.arange(0, 600).reshape(2, 300), first + others[:, None] + tl.zeros((2, 300), tl.int32)
        )

    counters, out = device.put(np.int32([1, 20, 300])), device.put(np.zeros((2, 300), "int32"))
    kernel[(1,)](counters, out, num_warps=warps)
    assert device.get(counters).tolist() == [8, 1, 1]
    assert device.get(out).tolist() == [[21] * 300, [301] * 300]


@pytest.mark.parametrize("dtype", ["int16", "float32", "int64"])
def test_compare_and_swap(device, dtype):
    @despina.jit
    def kernel(x, olds):
        i = tl.arange(0, 5)
        tl.store(olds + i, tl.atomic_cas(x + i, 2, i + 10))

    x, olds = device.put(np.array([2, 1, 2, 3, 2], dtype)), device.put(np.zeros(5, dtype))
    kernel[(1,)](x, olds)
    assert (device.get(x).tolist(), device.get(olds).tolist()) == ([10, 1, 12, 3, 14], [2, 1, 2, 3, 2])


def test_a_lock(device, warps):
    @despina.jit
    def kernel(lock, totals):
        at = totals + tl.arange(0, 200)
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(at, tl.load(at) + tl.program_id(0))
        tl.atomic_xchg(lock, 0)

    totals = device.put(np.zeros(200, "int32"))
    kernel[(6,)](device.put(np.int32([0])), totals, num_warps=warps)
    assert device.get(totals).tolist() == [15] * 200


@pytest.mark.parametrize("padding, fill", [("zero", 0), ("nan", np.nan)])
@pytest.mark.parametrize("rows, columns", [(8, 16), (5, 12)])
def test_block_pointers(check, device, rows, columns, padding, fill, warps):
    @despina.jit
    def kernel(x, out, height, width, R: tl.constexpr, C: tl.constexpr, PADDING: tl.constexpr):
        top = tl.program_id(0) * R
        source = tl.make_block_ptr(x, (height, width), (width, 1), (top - 1, -2), (R, C), (1, 0))
        target = tl.make_block_ptr(out, (width + 3, height + 3), (height + 3, 1), (0, top), (C, R), (1, 0))
        for _ in range(0, width + 3, C):
            block = tl.load(source, boundary_check=(0, 1), padding_option=PADDING)
            tl.store(target, block.T.to(target.dtype.element_ty), boundary_check=(0, 1))
            source = tl.advance(source, (0, C))
            target = target.advance((C, 0))

    x, out = check.sample((13, 37), "float16"), device.put(np.ones((40, 16), "float32"))
    kernel[(despina.cdiv(16, rows),)](device.put(x), out, 13, 37, rows, columns, padding, num_warps=warps)
    np.testing.assert_array_equal(device.get(out), np.pad(x, ((1, 2), (2, 1)), constant_values=fill).T)


@despina.jit
def multiply_blocks(a, b, out):
    row = tl.program_id(0) * out.block_shape[0]
    total = tl.zeros(out.block_shape, tl.float32)
    for k in range(0, a.shape[1], a.block_shape[1]):
        total = tl.dot(a.load([row, k]), tl.load_tensor_descriptor(b, [k, 0]), total)
    out.store([row, 0], total.to(out.dtype))


@despina.jit
def describe_and_multiply(a, b, out, m, n, k):
    multiply_blocks(
        tl.make_tensor_descriptor(a, [m, k], [k, 1], [64, 32]),
        tl.make_tensor_descriptor(b, [k, n], [n, 1], [32, 32]),
        tl.make_tensor_descriptor(out, shape=[m, n], strides=[n, 1], block_shape=[64, 32]),
    )


@pytest.mark.parametrize("on_host", [False, True])
def test_descriptors(check, device, on_host, arch):
    a, b = check.sample((100, 72), "float16", -3, 3), check.sample((72, 24), "float16", -3, 3)
    arrays = [device.put(array) for array in (a, b, np.ones((100, 24), "float16"))]
    if on_host:
        blocks = [[64, 32], [32, 32], [64, 32]]
        multiply_blocks[(2,)](*map(despina.TensorDescriptor.from_tensor, arrays, blocks))
    else:
        describe_and_multiply[(2,)](*arrays, 100, 24, 72)
    np.testing.assert_array_equal(device.get(arrays[2]), a @ b)


def test_descriptors_gather_scatter_and_reduce(check, device):
    @despina.jit
    def kernel(x, out, totals):
        i = tl.arange(0, 5)
        picked = tl.make_tensor_descriptor(x, [6, 8], [8, 1], [1, 8]).gather(i * 2, 4)
        tl.make_tensor_descriptor(out, [4, 8], [8, 1], [1, 8]).scatter(picked, 4 - i, 0)
        blocks = tl.make_tensor_descriptor(totals, [2, 8], [8, 1], [1, 8])
        blocks.atomic_add([0, 2], picked[:1])
        blocks.atomic_max([1, 0], picked[1:2])

    x = check.sample((6, 8), "int32", -9, 9)
    out, totals = device.put(np.ones((4, 8), "int32")), device.put(np.ones((2, 8), "int32"))
    kernel[(1,)](device.put(x), out, totals)
    picked = np.pad(x[::2, 4:], ((0, 2), (0, 4)))
    np.testing.assert_array_equal(device.get(out), picked[:0:-1])
    np.testing.assert_array_equal(device.get(totals), [1 + np.roll(picked[0], 2), np.maximum(picked[1], 1)])


def test_a_block_pointer_takes_an_int64_step_in_a_loop():
    @despina.jit
    def kernel(x, out, n, step):
        block = tl.make_block_ptr(x, (n,), (1,), (0,), (4,), (0,))
        for i in range(n // step + 1):
            tl.store(out + i, tl.sum(tl.load(block, boundary_check=(0,))))
            block = tl.advance(block, (step,))

    x, out = np.zeros(2**31 + 10, "int8"), np.zeros(2, "int32")
    x[:4], x[-2:] = 1, 5
    kernel[(1,)](x, out, len(x), 2**31 + 8)
    assert out.tolist() == [4, 10]


def test_an_atomic_broadcasts_its_pointers(device):
    @despina.jit
    def kernel(totals):
        rows, columns = tl.arange(0, 5)[:, None], tl.arange(0, 3)
        tl.atomic_add(totals + columns, 1, mask=rows < 2)
        tl.atomic_add(totals + columns, 10 * rows)

    totals = device.put(np.zeros(3, "int32"))
    kernel[(1,)](totals)
    assert device.get(totals).tolist() == [102] * 3


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "int32", "float64"])
def test_atomic_loads_and_stores(device, check, dtype):
    @despina.jit
    def kernel(source, out):
        i = tl.arange(0, 50)
        (out + i).atomic_store(tl.atomic_load(source + i, i != 7), i < 40, sem="relaxed")
        tl.atomic_store(out + 49, tl.load(source + 1, cache_modifier=".cs"), scope="sys")

    source, want = check.sample(50, dtype), np.ones(50, dtype)
    out = device.put(want)
    kernel[(1,)](device.put(source), out)
    want = np.concatenate([source[:7], [0], source[8:40], want[40:49], source[1:2]]).astype(dtype)
    np.testing.assert_array_equal(device.get(out), want)


def test_polling_waits_for_other_programs(device):
    @despina.jit
    def kernel(flags, data, out):
        me = tl.program_id(0)
        if me == 0:
            arrived = tl.atomic_poll(flags + tl.arange(1, 4), tl.arange(1, 4))
            tl.store(out, tl.sum(tl.load(data + tl.arange(1, 4)) * arrived))
        else:
            tl.store(data + me, 10 * me)
            tl.atomic_store(flags + me, me)

    flags, data, out = (device.put(np.zeros(4, "int32")) for _ in range(3))
    kernel[(4,)](flags, data, out)
    assert device.get(out)[0] == 60


@pytest.mark.parametrize("timeout", [0, 3000])
def test_polling_gives_up(device, timeout):
    @despina.jit
    def kernel(flags, out, timeout):
        tl.store(out + tl.arange(0, 3), tl.atomic_poll(flags + tl.arange(0, 3), 1, timeout_ns=timeout))
        tl.store(out + 3, tl.atomic_poll(flags + 1, 1, timeout_ns=timeout))

    out = device.put(np.zeros(4, bool))
    kernel[(1,)](device.put(np.int16([1, 0, 1])), out, timeout)
    assert device.get(out).tolist() == [True, False, True, False]


def test_16_bit_extrema_through_descriptors(device, check):
    @despina.jit
    def kernel(source, most, least):
        block = source.load([8 * tl.program_id(0), 0])
        most.atomic_max([0, 0], block)
        least.atomic_min([0, 0], block)

    x = check.sample((5, 8, 16), "float16")
    arrays = [device.put(each) for each in (x.reshape(40, 16), x[0].copy(), x[0].copy())]
    kernel[(5,)](*(despina.TensorDescriptor(each, each.shape, [16, 1], [8, 16]) for each in arrays))
    np.testing.assert_array_equal([device.get(each) for each in arrays[1:]], [x.max(0), x.min(0)])


def test_a_descriptor_that_rounds_to_tf32(device):
    @despina.jit
    def kernel(source, out):
        tl.store(out + tl.arange(0, 4), source.load([0]))

    x, out = np.float32([1 + 2**-12, 1 + 3 * 2**-12, -np.inf, 5]), device.put(np.zeros(4, "float32"))
    for rounds, want in (True, [1, 1 + 2**-10, -np.inf, 5]), (False, x):
        kernel[(1,)](despina.TensorDescriptor(device.put(x), [4], [1], [4], round_f32_to_tf32=rounds), out)
        np.testing.assert_array_equal(device.get(out), want)


def test_expect_zero():
    @despina.jit
    def kernel(x, n):
        i = tl.arange(0, 4)
        tl.store(x + i, tl.expect_zero(tl.load(x + i), i < n) * 2)

    x = np.float32([0, 0, 1, 2])
    kernel[(1,)](x, 2)
    assert x.tolist() == [0, 0, 2, 4]
    with pytest.raises(despina.KernelFault, match="not zero"):
        kernel[(1,)](x, 3)
