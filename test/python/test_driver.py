"""The code that talks to the CUDA driver, run against the mock in test/mock/."""

import json
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent

LAUNCH = """
    import os
    import despina
    import despina.language as tl

    @despina.jit
    def kernel(out):
        tl.store(out, 1)

    def launch():
        kernel[(1,)](despina.to_device([0]))
"""


@pytest.fixture
def mocked(python, build_folder):
    python.environment["LD_LIBRARY_PATH"] = str(build_folder / "mock")
    return python


def test_the_gpu_tests_pass_on_the_mock(mocked):
    report = mocked.run("-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "test_gpu.py")
    assert "passed" in report and "skipped" not in report


@pytest.mark.parametrize(
    "variables, words",
    [
        ({"MOCK_CUDA_INIT": "100"}, "CUDA_VISIBLE_DEVICES"),
        ({"MOCK_CUDA_VERSION": "11080"}, "too old: it supports CUDA 11.8, and Despina needs 12.0"),
        ({"MOCK_CUDA_CAPABILITY": "75"}, "GPU 0 (Mock GPU) is sm_75, and Despina needs sm_80"),
    ],
)
def test_an_unusable_driver_is_explained(mocked, variables, words):
    errors = mocked.run(mocked.write("main.py", LAUNCH + "    launch()"), status=1, **variables)
    assert "despina.errors.DriverError" in errors and words in errors


def test_the_oldest_driver_and_a_gpu_with_no_memory_pools(mocked):
    script = """
    import ctypes
    import numpy as np

    @despina.jit
    def total(x, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(x + i, tl.flip(tl.cumsum(tl.load(x + i), 0)))

    x = despina.to_device(np.ones(2**17, np.int32))
    total[(1,)](x, x.size)
    print(x.numpy()[0], ctypes.CDLL("libcuda.so.1").mockCalls(b"cuMemFree_v2"))
    """
    output = mocked.run(
        mocked.write("main.py", LAUNCH + script), MOCK_CUDA_VERSION="12000", MOCK_CUDA_POOLS="0"
    )
    assert output.split() == [str(2**17), "1"]


def test_a_missing_driver_is_explained(python):
    python.write("libcuda.so.1", "This is not a library.")
    script = python.write("main.py", LAUNCH + "    launch()")
    errors = python.run(script, status=1, LD_LIBRARY_PATH=str(python.folder))
    assert "DriverError: cannot open the NVIDIA driver" in errors and "pass host arrays" in errors


def test_use_after_fork_is_explained(mocked):
    child = "    launch()\n    if os.fork() == 0: launch()\n    exit(os.waitstatus_to_exitcode(os.wait()[1]))"
    assert "'spawn' method" in mocked.run(mocked.write("main.py", LAUNCH + child), status=1)


def test_doctor_tries_each_gpu(mocked):
    report = mocked.run("-m", "despina", "doctor")
    assert report.count("Mock GPU, driver for CUDA 13.0, target sm_90a, runs a test kernel") == 2


def test_the_c_header_launches_with_only_the_driver(mocked, build_folder):
    mocked.write(
        "product.py",
        """
        import triton
        import triton.language as tl

        @triton.jit
        def product(a, b, out, M, N, K, int, B: tl.constexpr):
            blocks = tl.cdiv(N, B)
            m = tl.program_id(0) // blocks * B + tl.arange(0, B)
            n = tl.program_id(0) % blocks * B + tl.arange(0, B)
            total = tl.zeros((B, B), tl.float32)
            for start in range(0, K, B):
                k = start + tl.arange(0, B)
                x = tl.load(a + m[:, None] * K + k[None, :], mask=(m[:, None] < M) & (k[None, :] < K))
                y = tl.load(b + k[:, None] * N + n[None, :], mask=(k[:, None] < K) & (n[None, :] < N))
                total = tl.dot(x, y, total)
            tl.store(out + m[:, None] * N + n[None, :], total * int, mask=(m[:, None] < M) & (n[None, :] < N))
        """,
    )
    # The mock's machine code is the PTX itself, so the assembler here is the mock too.
    mocked.write("ptxas", '#!/bin/sh\n{ echo mock cubin; cat kernel.ptx; printf "\\0"; } >kernel.cubin\n')
    (mocked.folder / "ptxas").chmod(0o755)
    signature = "*fp16:16, *fp16:16, *fp32:16, i32, i32:8, i32:8, fp32, 64"
    path = f"{mocked.folder}:{mocked.environment['PATH']}"
    mocked.run("-m", "despina", "compile", "product.py", "-s", signature, "--emit", "cubin", PATH=path)
    mocked.write(
        "main.c",
        """
        #include "product.h"
        #include <stdio.h>

        enum { M = 70, N = 72, K = 136, ONE = 0x3c00, TWO = 0x4000 };

        int main(void) {
          CUcontext context;
          CUdeviceptr a, b, out;
          product_kernel kernel;
          int i, right = 0;
          if (cuDevicePrimaryCtxRetain(&context, 0) || cuCtxPushCurrent(context) || product_load(&kernel) ||
              cuMemAlloc(&a, 2 * M * K) || cuMemAlloc(&b, 2 * K * N) || cuMemAlloc(&out, 4 * M * N))
            return 1;
          for (i = 0; i < M * K; ++i) ((uint16_t *)a)[i] = i / K % 2 ? TWO : ONE;
          for (i = 0; i < K * N; ++i) ((uint16_t *)b)[i] = ONE;
          printf("%d ", product_launch(&kernel, 0, 4, 1, 1, a, b, out, M, N, K, 0.5f));
          for (i = 0; i < M * N; ++i) right += ((float *)out)[i] == (i / N % 2 ? K : K / 2);
          printf("%d ", right);
          printf("%d ", product_launch(&kernel, 0, 4, 1, 1, a, b, out, M, N, 0, 0.5f));
          printf("%g ", ((float *)out)[M * N - 1]);
          printf("%d ", product_launch(&kernel, 0, 4, 1, 1, a + 2, b, out, M, N, K, 0.5f));
          return product_unload(&kernel);
        }
        """,
    )
    include = json.loads((build_folder / "tools.json").read_text())["cuda_include"]
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-isystem", include, f"-L{build_folder / 'mock'}"]
    subprocess.run(["clang-22", "main.c", *flags, "-lcuda"], cwd=mocked.folder, check=True)
    output = subprocess.check_output(["./a.out"], cwd=mocked.folder, env=mocked.environment, text=True)
    assert output.split() == ["0", str(70 * 72), "0", "0", "1"]
