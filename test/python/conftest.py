"""What the Python tests share. They run on the GPU when there is one, else on the simulator.

def test_something(device, arch):      # `arch` runs it for sm_80 and for sm_90a
    out = device.put(np.zeros(8, np.float32))
    kernel[(1,)](device.put(x), out)
    np.testing.assert_array_equal(device.get(out), want)

Plain NumPy arrays always run on the simulator. `--simulate` keeps `device` there too.
"""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import despina


def pytest_addoption(parser):
    parser.addoption("--simulate", action="store_true", help="use the simulator even if there is a GPU")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU, and is skipped without one")
    os.environ.setdefault("DESPINA_VERIFY", "1")


def uses_gpu(config):
    return not config.getoption("--simulate") and bool(despina.gpus())


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not uses_gpu(item.config):
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def cold_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DESPINA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


class Device:
    """Moves NumPy arrays to where the kernels run, and back."""

    def __init__(self, is_gpu):
        self.is_gpu = is_gpu
        self.name = "cuda" if is_gpu else "cpu"  # For PyTorch.

    def put(self, array, dtype=None):
        """A contiguous copy. With a `tl` type, the kernel sees the same bits as that type."""
        copy = np.array(array, order="C")
        if self.is_gpu:
            import torch

            copy = torch.from_numpy(copy).cuda()
        return copy if dtype is None else despina.reinterpret(copy, dtype)

    def get(self, array):
        if isinstance(array, despina.TensorWrapper):
            array = array.base
        return array.cpu().numpy() if self.is_gpu else array


@pytest.fixture(scope="session")
def device(pytestconfig):
    return Device(uses_gpu(pytestconfig))


@pytest.fixture(params=["sm_80", "sm_90a"])
def arch(request, monkeypatch):
    """Runs a test once for each main target. A GPU runs its own target in place of a newer one."""
    monkeypatch.setenv("DESPINA_ARCH", request.param)
    return request.param


@pytest.fixture(scope="session")
def build_folder():
    return Path(os.environ.get("DESPINA_TEST_BUILD", Path(__file__).parents[2] / "build")).resolve()


class Python:
    """Starts Python in a test's own folder, with this Despina and a cache of the test's own."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {
            **os.environ,
            "PYTHONPATH": str(Path(despina.__file__).parents[1]),
            "DESPINA_CACHE_DIR": str(folder / "cache"),
        }

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text))
        return name

    def start(self, *arguments, **variables):
        return subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=self.folder,
            env={**self.environment, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *arguments, status=0, **variables):
        """Returns the standard output, or the standard error if it is meant to fail."""
        process = self.start(*arguments, **variables)
        output, errors = process.communicate()
        assert process.returncode == status, output + errors
        return errors if status else output


@pytest.fixture
def python(tmp_path):
    return Python(tmp_path)
