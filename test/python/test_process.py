"""Launching and compiling among the threads, signals and forks of a process."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def put_constant(out, VALUE: tl.constexpr):
    tl.store(out, VALUE)


def stored(kernel, value):
    out = np.zeros(1)
    kernel[(1,)](out, value)
    return out[0]


def test_threads_compile_and_launch_at_once():
    barrier = threading.Barrier(8)

    def work(i):
        barrier.wait()
        return [stored(put_constant, 1000 + (i + j) % 4) for j in range(8)]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(8)))
    assert results == [[1000 + (i + j) % 4 for j in range(8)] for i in range(8)]


def test_ctrl_c_stops_a_kernel_that_never_ends():
    @despina.jit
    def forever(out):
        i = 0
        while tl.load(out + 1) == 0:
            i += 1
            tl.store(out, i)

    out = np.zeros(2, np.int32)
    forever.warmup(out)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            forever[(1,)](out)
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_a_daemon_thread_may_be_launching_at_exit(python):
    script = """
        import threading
        import numpy as np
        import despina, despina.language as tl

        @despina.jit
        def kernel(out):
            tl.store(out, 1)

        def work():
            while True:
                kernel[(1,)](np.zeros(1))
                launched.set()

        launched = threading.Event()
        threading.Thread(target=work, daemon=True).start()
        launched.wait()
        print("leaving")
    """
    assert python.run(python.write("main.py", script)) == "leaving\n"


# The frontend says when it is done with a kernel that then takes a while to compile.
SLOW = """
    import os, signal, threading
    import numpy as np
    import despina, despina.language as tl

    translated = threading.Event()

    def announce():
        translated.set()

    @despina.jit
    def slow(x, N: tl.constexpr):
        tl.store(x + tl.arange(0, N), tl.sort(tl.load(x + tl.arange(0, N))))
        announce()

    x = np.zeros(1, np.float32)
"""


@pytest.mark.parametrize("tuned", [False, True])
def test_ctrl_c_stops_a_compilation(python, tuned):
    script = f"""
    def interrupt():
        translated.wait()
        threading.Event().wait(0.2)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    configs = [despina.Config({{"N": 2**17}}, num_warps=w) for w in (1, 2)]
    try:
        despina.autotune(configs, [])(slow).warmup(x) if {tuned} else slow.warmup(x, 2**17)
    except KeyboardInterrupt:
        print(os.path.exists("cache"), slow[(1,)](x, 1).name)
    """
    assert python.run(python.write("main.py", SLOW + script)) == "False slow\n"


def test_a_child_forked_during_a_compilation_can_compile(python):
    script = """
    tuned = despina.autotune([despina.Config({"N": 1024}, num_warps=w) for w in (4, 8)], [])(slow)
    threading.Thread(target=tuned[(0,)], args=[x]).start()
    translated.wait()
    if os.fork() == 0:
        signal.alarm(100)
        print(tuned[(0,)](x).name, flush=True)
        os._exit(0)
    os.wait()
    """
    assert python.run(python.write("main.py", SLOW + script)) == "slow\n"
