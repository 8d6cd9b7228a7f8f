"""Blackwell's targets, on the simulator and through ptxas."""

import numpy as np
import pytest

import despina
import despina.language as tl
from despina.language import target_info


@pytest.fixture(params=[100, 103, 120, 121])
def capability(request, monkeypatch):
    monkeypatch.setenv("DESPINA_ARCH", f"sm_{request.param}a")
    return request.param


def assemble(compiled):
    if "cubin" in compiled.asm:
        assert compiled.asm["cubin"].startswith(b"\x7fELF")


def test_a_kernel_and_the_host_name_one_target(capability):
    @despina.jit
    def kernel(out):
        tl.store(out, target_info.current_target().arch * target_info.cuda_capability_geq(10))

    out = np.zeros(1, np.int32)
    kernel[(1,)](out)
    assert out[0] == capability
    assert despina.gpus() or target_info.current_target().arch == capability


def test_fp4_conversions_in_inline_assembly(capability):
    @despina.jit
    def kernel(x, codes, back):
        i = tl.arange(0, 8)
        narrow: tl.constexpr = (
            "{ .reg .b8 r; cvt.rn.satfinite.e2m1x2.f32 r, $1, $2; mov.b32 $0, {r, r, r, r}; }"
        )
        widen: tl.constexpr = "{ .reg .b8 r, a, b, c; mov.b32 {r, a, b, c}, $1; cvt.rn.f16x2.e2m1x2 $0, r; }"
        pair = [tl.load(x + 2 * i + 1), tl.load(x + 2 * i)]
        packed = tl.inline_asm_elementwise(narrow, "=r,f,f", pair, tl.int32, True, 1)
        tl.store(codes + i, packed)
        tl.store(back + i, tl.inline_asm_elementwise(widen, "=r,r", [packed], tl.int32, True, 1))

    x = np.float32([0, 0.25, 0.3, 0.75, 1.25, 1.5, 1.75, 2.5, 3.5, 5, 5.1, 100, -0.5, -3, -np.inf, np.nan])
    codes, back = np.zeros(8, np.uint8), np.zeros(8, np.int32)
    assemble(kernel[(1,)](x, codes, back))
    assert codes.tolist() == [0x00, 0x21, 0x32, 0x44, 0x66, 0x77, 0xD9, 0x7F]
    assert back.view(np.float16).tolist() == [0, 0, 0.5, 1, 1, 1.5, 2, 2, 4, 4, 6, 6, -0.5, -3, -6, 6]


def test_maxima_of_three_and_pairs_of_floats(capability):
    @despina.jit
    def kernel(x, out):
        i = tl.arange(0, 32)
        row = tl.load(x + i[:, None] * 32 + i[None, :])
        tl.store(out + i, tl.max(row, 1) - tl.min(row, 1))
        fused: tl.constexpr = (
            "{ .reg .b64 a; mov.b64 a, {$2, $3}; fma.rn.f32x2 a, a, a, a; mov.b64 {$0, $1}, a; }"
        )
        tl.store(
            x + i, tl.inline_asm_elementwise(fused, "=f,=f,f,f", [i.to(tl.float32)], tl.float32, True, 2)
        )

    x, out = np.random.default_rng(0).random((32, 32), np.float32), np.zeros(32, np.float32)
    want = np.ptp(x, 1)
    assemble(kernel[(1,)](x, out, num_warps=1))
    np.testing.assert_array_equal(out, want)
    assert x[0].tolist() == [i * i + i for i in range(32)]
