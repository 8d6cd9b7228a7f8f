"""Programs that pass tiles to each other, in ways whose result does not depend on who runs first."""

import math

from ..reference.dtypes import int32, int64
from . import accesses, operations, programs

ACQUIRE, RELEASE = ["", ", sem='acquire'", ", sem='acq_rel'"], ["", ", sem='release'"]


def _share(w):
    """This program's contribution, and an array that all programs reach."""
    name = operations.a_tile(w, lambda tile: tile.error is None)
    return w.let(w.cast(name, int32)), w.array(int32)


def _cells(w, name):
    return accesses.offsets(w, w[name].shape, distinct=True)


def _wait(w, signal, value):
    is_relaxed = w.chance(0.4)
    sem = ", sem='relaxed'" if is_relaxed else w.choice(ACQUIRE)
    poll = w.choice([f"tl.atomic_add({signal}, 0{sem})", f"tl.atomic_max({signal}, 0{sem})"])
    with w.block(f"while {poll} != {value}:"):
        w.write("pass")
    if is_relaxed:
        w.do(f"tl.atomic_{w.choice(['add', 'or'])}({signal}, 0{w.choice(ACQUIRE)})")


def turns(w):
    own, shared = _share(w)
    turn = w.array(w.choice([int32, int64]), "signal")
    _wait(w, turn, "pid")
    old = w.value(f"tl.load({shared} + {_cells(w, own)[0]})")
    w.do(f"tl.store({shared} + {_cells(w, own)[0]}, {old} * 3 + {own})")
    w.do(w.choice([f"tl.atomic_add({turn}, 1", f"tl.atomic_xchg({turn}, pid + 1"]) + f"{w.choice(RELEASE)})")


def lock(w):
    own, shared = _share(w)
    held, place, i = w.array(int32, "signal"), w.let(f"{shared} + {_cells(w, own)[0]}"), w.fresh("i")
    with w.block(f"for {i} in range({w.number(w.randint(1, 3))}):", **{i: 0}):
        with w.block(f"while tl.atomic_cas({held}, 0, 1{w.choice(ACQUIRE)}) != 0:"):
            w.write("pass")
        w.do(f"tl.store({place}, tl.load({place}) + {own})")
        w.do(f"tl.atomic_xchg({held}, 0{w.choice(RELEASE)})")


def relay(w):
    own, shared = _share(w)
    flags, (cells, reach) = w.array(int32, "signal"), _cells(w, own)
    with w.block("if pid > 0:"):
        w.do("before = tl.maximum(pid - 1, 0)")
        _wait(w, f"{flags} + before", 1)
        w.do(f"{own} += tl.load({shared} + before * {reach} + ({cells}))")
    w.do(f"tl.store({shared} + pid * {reach} + ({cells}), {own})")
    w.do(f"tl.atomic_xchg({flags} + pid, 1{w.choice(RELEASE)})")
    w.offer(own)


def last_finishes(w):
    own, shared = _share(w)
    count, (cells, reach), i = math.prod(w.grid), _cells(w, own), w.fresh("i")
    w.do(f"tl.store({shared} + pid * {reach} + ({cells}), {own})")
    with w.block(f"if tl.atomic_add({w.array(int32, 'signal')}, 1) == {count - 1}:"):
        total = w.let(f"tl.zeros({w[own].shape}, tl.int32)", "c")
        with w.block(f"for {i} in tl.range({w.number(count)}, num_stages={w.randint(1, 3)}):", **{i: 0}):
            w.do(f"{total} = {total} * 3 + tl.load({shared} + {i} * {reach} + ({cells}))")
        w.do(f"tl.store({w.array(int32)} + {_cells(w, own)[0]}, {total})")


def kernel(w):
    programs.begin_either(w)
    accesses.load(w)
    for _ in range(w.choice([1, 1, 2])):
        programs.take_steps(w, programs.STEPS, w.randrange(3))
        w.choice([turns, turns, lock, relay, last_finishes])(w)
    accesses.store_unused(w)
