"""Libraries that import `triton` get Despina, and PyTorch does not."""

import importlib.util

import pytest

LIBRARY = """
    import importlib, importlib.metadata, importlib.util
    import triton
    import triton.language as tl
    import triton.runtime.jit
    from triton import Config, testing
    from triton.compiler.errors import CompileTimeAssertionFailure
    from triton.language.extra.libdevice import rsqrt
    from triton.runtime import OutOfResources, driver
    from triton.tools.tensor_descriptor import TensorDescriptor

    assert triton.__version__ == importlib.metadata.version("triton") == "3.9.0"
    assert importlib.import_module("triton") is triton
    assert importlib.import_module(".language", "triton") is tl
    assert importlib.util.find_spec("triton.language")
    assert not importlib.util.find_spec("triton.profiler")
    assert driver.active.get_current_target().backend == "cuda"
    assert [name for name, each in triton.backends.backends.items() if each.driver.is_active()] == ["nvidia"]

    @triton.jit
    def square(x, out):
        cell = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        tl.store(out + cell, tl.dot(tl.load(x + cell), tl.load(x + cell)) * rsqrt(tl.full((), 4.0, tl.float32)))
"""

MAIN = """
    import sys
    import numpy as np
    import despina
    import library

    assert isinstance(library.square, library.triton.runtime.jit.JITFunction)
    x, out = np.eye(16, dtype=np.float32) * np.float32(1 + 2**-13), np.zeros((16, 16), np.float32)
    library.square[(1,)](x, out)
    print(__name__, sys.argv[1:], round(out[0, 0] * 2**13), "triton" in sys.modules)
    despina.jit(library.square.fn)[(1,)](x, out)
    print(round(out[0, 0] * 2**13))
    try:
        import triton.profiler
    except ModuleNotFoundError as error:
        print(error.name)
"""


def flags_for(python, is_installed):
    """Without site-packages there is no Triton, and a link brings NumPy back."""
    (python.folder / "site").mkdir()
    (python.folder / "site/numpy").symlink_to(importlib.util.find_spec("numpy").submodule_search_locations[0])
    python.environment["PYTHONPATH"] += f":{python.folder / 'site'}"
    return [] if is_installed else ["-S"]


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_library_runs_unchanged_and_in_tf32(python, is_installed):
    python.write("library.py", LIBRARY)
    python.write("main.py", MAIN)
    output = python.run(*flags_for(python, is_installed), "-m", "despina", "run", "main.py", "--flag", "a b")
    assert output.splitlines() == ["__main__ ['--flag', 'a b'] 4096 False", "4097", "triton.profiler"]


def test_descendants_keep_the_alias_and_their_own_sitecustomize(python):
    (python.folder / "site").mkdir()
    python.write("site/sitecustomize.py", "mark = 'theirs'")
    python.environment["PYTHONPATH"] += f":{python.folder / 'site'}"
    script = """
        import subprocess, sys
        depth = int(sys.argv[1])
        assert ("despina" in sys.modules) == (depth == 0)
        import sitecustomize, triton, despina
        despina.alias_triton()
        print(triton.Config is despina.Config, sitecustomize.mark, len(sys.meta_path), flush=True)
        if depth < 2:
            subprocess.run([sys.executable, "main.py", str(depth + 1)], check=True)
    """
    lines = python.run("-m", "despina", "run", python.write("main.py", script), "0").splitlines()
    assert lines == [lines[0]] * 3 and lines[0].startswith("True theirs")


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
def test_pytorch_keeps_the_real_triton(python):
    script = """
        import sys
        import despina
        despina.alias_triton()
        import triton
        import torch
        from torch._inductor.runtime import triton_compat, triton_helpers

        assert triton_compat.triton is sys.modules["triton"] is not triton
        assert type(triton_helpers.minimum).__module__ == "triton.runtime.jit"
        import triton.language as tl
        assert tl is despina.language
        print("kept")
    """
    assert python.run(python.write("main.py", script)) == "kept\n"


@pytest.mark.parametrize("is_installed", [False, True])
def test_gluon_is_left_to_triton(python, is_installed):
    if is_installed and not importlib.util.find_spec("triton"):
        pytest.skip("needs Triton")
    script = """
        import despina, triton
        from triton.experimental import gluon
        from triton.experimental.gluon import language as gl
        from triton.experimental.gluon.language.nvidia.hopper import tma

        LAYOUT = gl.BlockedLayout([1], [32], [4], [0])

        @triton.heuristics({"N": lambda _: 4})
        @gluon.jit
        def kernel(x, N: gl.constexpr):
            pass

        print(type(kernel.fn).__module__.partition(".")[0])
        if isinstance(kernel.fn, despina.JITFunction):
            try:
                kernel[(1,)](1)
            except despina.CompilationError as error:
                print(str(error).splitlines()[0])
    """
    output = python.run(
        *flags_for(python, is_installed), "-m", "despina", "run", python.write("main.py", script)
    )
    refusal = "despina\nerror: kernel is written in Gluon, which Despina does not compile\n"
    assert output == ("triton\n" if is_installed else refusal)


@pytest.mark.gpu
def test_a_gluon_kernel_runs_under_the_autotuner(python):
    pytest.importorskip("triton")
    script = """
        import torch, triton
        from triton.experimental import gluon
        from triton.experimental.gluon import language as gl

        @triton.autotune([triton.Config({"SIZE": size}) for size in (128, 256)], key=[])
        @gluon.jit
        def increment(x, SIZE: gl.constexpr):
            i = gl.program_id(0) * SIZE + gl.arange(0, SIZE, gl.BlockedLayout([1], [32], [4], [0]))
            gl.store(x + i, gl.load(x + i) + 1)

        x = torch.zeros(512, device="cuda")
        for _ in range(3):
            increment[lambda meta: (512 // meta["SIZE"],)](x)
        print(x.unique().tolist())
    """
    assert python.run("-m", "despina", "run", python.write("main.py", script)) == "[3.0]\n"
