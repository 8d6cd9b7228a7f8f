"""Each kind of fault that the simulator reports, beside a correct twin that stays quiet."""

import inspect
import signal

import numpy as np
import pytest

import despina
import despina.language as tl


def fault_of(kind, kernel, line, launch):
    """Runs `launch`, which must fault at the line of `kernel` that has the text `line`."""
    with pytest.raises(despina.KernelFault) as caught:
        launch()
    lines, first = inspect.getsourcelines(kernel.fn)
    number = first + next(i for i, text in enumerate(lines) if line in text)
    message = str(caught.value)
    assert caught.value.kind == kind, message
    assert f"test_checker.py:{number}:" in message.splitlines()[0]
    assert line in message.splitlines()[1]
    return message


def zeros(size, dtype=np.int32):
    return np.zeros(size, dtype)


@despina.jit
def copy(source, target, n, shift):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    value = tl.load(source + at, at < n)
    tl.store(target + at + shift, value, at < n)


def test_an_access_outside_its_array(arch):
    copy[(3,)](zeros(300), zeros(300), 300, 0)
    message = fault_of("out of bounds", copy, "tl.load", lambda: copy[(3,)](zeros(299), zeros(300), 300, 0))
    assert "read of `source`: element 299, but it has 299 elements" in message
    assert "program (2, 0, 0) of `copy`" in message
    message = fault_of("out of bounds", copy, "tl.store", lambda: copy[(3,)](zeros(300), zeros(300), 300, -1))
    assert "write of `target`: element -1" in message


def test_an_access_that_lands_in_another_argument():
    whole = np.arange(512, dtype=np.int32)
    fault_of("out of bounds", copy, "tl.store", lambda: copy[(1,)](whole[256:], whole[:256], 100, 300))
    np.testing.assert_array_equal(whole, np.arange(512))


def test_a_table_of_pointers():
    @despina.jit
    def first_of_each(table, out):
        array = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.int32))
        tl.store(out + tl.program_id(0), tl.load(array))

    arrays = [np.full(4, i, np.int32) for i in (5, 6)]
    table, out = np.array([array.ctypes.data for array in arrays], np.int64), zeros(2)
    with despina.simulation(*arrays):
        first_of_each[(2,)](table, out)
    assert out.tolist() == [5, 6]
    with despina.simulation(arrays[0]):
        fault_of("out of bounds", first_of_each, "tl.load(array)", lambda: first_of_each[(2,)](table, out))


def test_a_misaligned_access():
    @despina.jit
    def read_word(data, offset, out):
        tl.store(out, tl.load((data + offset).to(tl.pointer_type(tl.int32))))

    data = zeros(16).view(np.int8)
    read_word[(1,)](data, 4, zeros(1))
    message = fault_of("misaligned", read_word, "tl.load", lambda: read_word[(1,)](data, 6, zeros(1)))
    assert "element 6 of `data`" in message


@despina.jit
def scatter(index, value, out):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + tl.load(index + at), tl.load(value + at))


@pytest.mark.parametrize(("other", "program"), [(1, 0), (200, 0), (300, 1)])
def test_two_writes_race_unless_they_agree(other, program):
    index, value = np.arange(512, dtype=np.int32), np.arange(512, dtype=np.int32)
    index[[0, other]] = 0
    message = fault_of("race", scatter, "tl.store", lambda: scatter[(2,)](index, value, zeros(512)))
    assert "element 0 of `out`" in message
    assert f"in program ({program}, 0, 0)" in message
    with despina.simulation(check_races=False):
        scatter[(2,)](index, value, zeros(512))
    value[other] = value[0]
    scatter[(2,)](index, value, zeros(512))


def test_programs_race_through_arguments_that_overlap():
    data = np.arange(512, dtype=np.int32)
    copy[(2,)](data, data, 256, 0)
    message = fault_of("race", copy, "tl.load", lambda: copy[(2,)](data, data[1:], 256, 0))
    assert "that write is by program (0, 0, 0)" in message


@despina.jit
def add_under_lock(lock, total, TAKE: tl.constexpr, GIVE: tl.constexpr):
    at = tl.arange(0, 200)
    while tl.atomic_cas(lock, 0, 1, sem=TAKE) != 0:
        pass
    tl.store(total + at, tl.load(total + at) + at)
    tl.atomic_xchg(lock, 0, sem=GIVE)


def test_a_lock_must_acquire_and_release():
    total = zeros(200)
    add_under_lock[(6,)](zeros(1), total, "acquire", "release")
    np.testing.assert_array_equal(total, 6 * np.arange(200))
    for take, give in [("relaxed", "release"), ("acquire", "relaxed")]:
        with pytest.raises(despina.KernelFault, match="race on element .* of `total`"):
            add_under_lock[(6,)](zeros(1), total, take, give)


def test_a_lock_that_is_never_released_is_a_deadlock():
    held = np.ones(1, np.int32)
    launch = add_under_lock[(3,)]
    fault_of("deadlock", add_under_lock, "atomic_cas", lambda: launch(held, zeros(200), "acquire", "release"))


def test_a_program_may_wait_for_a_later_one():
    @despina.jit
    def relay(flags, values):
        me = tl.program_id(0)
        if me + 1 < tl.num_programs(0):
            while tl.atomic_add(flags + me + 1, 0) == 0:
                pass
            tl.store(values + me, tl.load(values + me + 1) + 1)
        tl.atomic_xchg(flags + me, 1)

    values = zeros(10)
    relay[(10,)](zeros(10), values)
    assert values.tolist() == list(range(9, -1, -1))


@despina.jit
def promises(out, start, n):
    tl.assume(n > 0)
    start = tl.multiple_of(start, 8)
    tl.device_assert(tl.arange(0, 50) < n, "n is too small")
    tl.store(out + start + tl.arange(0, 8), n)


def test_false_promises_and_assertions():
    out = zeros(64)
    promises[(1,)](out, 24, 50)
    fault_of("assumption", promises, "tl.assume", lambda: promises[(1,)](out, 24, -3))
    assert "multiple of 8" in fault_of(
        "assumption", promises, "tl.multiple_of", lambda: promises[(1,)](out, 20, 50)
    )
    assert "n is too small" in fault_of(
        "assertion", promises, "tl.device_assert", lambda: promises[(1,)](out, 24, 49)
    )


def test_unknown_inline_assembly_is_refused_by_name():
    @despina.jit
    def apply(x, TEXT: tl.constexpr):
        at = x + tl.arange(0, 4)
        tl.store(at, tl.inline_asm_elementwise(TEXT, "=r,r", [tl.load(at)], tl.int32, True, 1))

    x = np.array([0, 1, 7, -1], np.int32)
    apply[(1,)](x, "popc.b32 $0, $1;")
    assert x.tolist() == [0, 1, 3, 32]
    with pytest.raises(despina.DespinaError, match=r"does not know the instruction `vabsdiff4\.u32"):
        apply[(1,)](x, "vabsdiff4.u32.u32.u32 $0, $1, $1, $1;")


def test_ctrl_c_stops_a_kernel_that_never_ends():
    @despina.jit
    def count_to(total, last):
        while tl.atomic_add(total, 2) != last:
            pass

    total = zeros(1)
    count_to[(1,)](total, 6)
    assert total[0] == 8
    # A timer of CPU time stands in for the key, with the handler that Python has for it.
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            count_to[(1,)](total, 7)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert total[0] > 8
