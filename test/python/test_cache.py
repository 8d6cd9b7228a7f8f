"""The disk cache: shared by processes, and never the cause of a wrong result or a failure."""

import os
import signal

import numpy as np
import pytest

import despina
import despina.language as tl

SCRIPT = """
    import numpy as np
    import despina
    import despina.language as tl

    SHIFT = {shift}

    @despina.jit
    def callee(x):
        return x * {factor}

    @despina.jit
    def kernel(out):
        i = tl.arange(0, 4)
        tl.store(out + i, callee(i) + SHIFT)

    out = np.zeros(4, np.int32)
    {before}
    print(kernel[(1,)](out).metadata.from_disk, *out)
"""


def script(python, shift=1, factor=2, before=""):
    return python.write("script.py", SCRIPT.format(shift=shift, factor=factor, before=before))


def launch_anew(value=7):
    """As a new process would. Returns whether the code came from the disk."""

    @despina.jit
    def kernel(out, VALUE: tl.constexpr):
        tl.store(out, VALUE)

    out = np.zeros(1, np.int32)
    compiled = kernel[(1,)](out, value)
    assert out[0] == value
    return compiled.metadata.from_disk


@pytest.fixture
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "cache with spaces, 100% and $HOME"
    monkeypatch.setenv("DESPINA_CACHE_DIR", str(folder))
    return folder


def test_a_changed_callee_or_constant_is_compiled_again(python):
    assert python.run(script(python)) == "False 1 3 5 7\n"
    assert python.run(script(python, factor=3)) == "False 1 4 7 10\n"
    assert python.run(script(python, shift=2)) == "False 2 4 6 8\n"
    assert python.run(script(python)) == "True 1 3 5 7\n"


def test_eight_processes_race_on_a_cold_cache(python):
    name = script(python, before="gate = open('gate'); print('ready', flush=True); gate.read()")
    os.mkfifo(python.folder / "gate")
    gate = os.open(python.folder / "gate", os.O_RDWR)
    racers = [python.start(name) for _ in range(8)]
    for racer in racers:
        assert racer.stdout.readline() == "ready\n"
    os.close(gate)
    assert [racer.communicate()[0].split()[1:] for racer in racers] == [["1", "3", "5", "7"]] * 8
    assert len(list((python.folder / "cache").iterdir())) == 1


def limit_file_size(disposition):
    return (
        f"import resource, signal; signal.signal(signal.SIGXFSZ, signal.{disposition}); "
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    )


def test_a_writer_that_is_killed_leaves_no_entry(python):
    python.run(script(python, before=limit_file_size("SIG_DFL")), status=-signal.SIGXFSZ)
    (partial,) = (python.folder / "cache").iterdir()
    assert partial.stat().st_size == 100
    assert python.run(script(python)) == "False 1 3 5 7\n"


def test_a_full_disk_costs_only_time(python):
    assert python.run(script(python, before=limit_file_size("SIG_IGN"))) == "False 1 3 5 7\n"
    assert not list((python.folder / "cache").iterdir())


def test_a_folder_that_cannot_be_made_costs_only_time(cache):
    cache.write_text("a file is in the way")
    assert not launch_anew()
    assert not launch_anew()


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b.replace(b", 7;", b", 8;"), lambda b: b + b"\0"],
    ids=["truncated", "empty", "altered", "extended"],
)
def test_a_damaged_entry_is_compiled_again(cache, damage):
    assert not launch_anew()
    (entry,) = cache.iterdir()
    assert damage(entry.read_bytes()) != entry.read_bytes()
    entry.write_bytes(damage(entry.read_bytes()))
    assert not launch_anew()
    assert launch_anew()


def test_the_target_is_part_of_the_key(cache, monkeypatch):
    for arch, was_cached in [("sm_80", False), ("sm_90a", False), ("sm_80", True)]:
        monkeypatch.setenv("DESPINA_ARCH", arch)
        assert launch_anew() == was_cached


def test_it_can_be_turned_off(cache, monkeypatch):
    monkeypatch.setenv("DESPINA_CACHE_MB", "0")
    assert not launch_anew()
    assert not cache.exists()
