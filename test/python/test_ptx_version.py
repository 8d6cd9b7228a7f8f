"""Kernels ask for the oldest PTX that has their instructions, so that old drivers load them."""

import re

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def kernel(x, out, more, WHAT: tl.constexpr):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    value = tl.load(x + at)
    if WHAT == "dot":
        value = tl.dot(value, value)
    if WHAT == "atomic":
        tl.atomic_add(out + at, value)
    else:
        tl.store(out + at, value)


@pytest.mark.parametrize(
    "target, dtype, what, extra, version",
    [
        ("sm_80", tl.float16, "dot", 0, "8.0"),
        ("sm_80", tl.float32, "atomic", 0, "8.0"),
        ("sm_80", tl.float32, "copy", 510, "8.0"),
        ("sm_80", tl.float32, "copy", 511, "8.1"),
        ("sm_89", tl.float8e4nv, "copy", 0, "8.1"),
        ("sm_89", tl.float8e4nv, "dot", 0, "8.4"),
        ("sm_90a", tl.float8e4nv, "dot", 0, "8.0"),
        ("sm_90a", tl.float32, "atomic", 0, "8.1"),
    ],
)
def test_the_least_version(monkeypatch, target, dtype, what, extra, version):
    monkeypatch.setenv("DESPINA_ARCH", target)
    x, out = despina.reinterpret(np.zeros(4096, np.float32), dtype), np.zeros(4096, np.float32)
    compiled = kernel.warmup(x, out, (2**40,) * extra, what)
    assert re.search(r"\.version (\S+)", compiled.asm["ptx"])[1] == version
    if "cubin" in compiled.asm:  # The assembler holds a kernel to the version that it states.
        assert compiled.asm["cubin"].startswith(b"\x7fELF")
