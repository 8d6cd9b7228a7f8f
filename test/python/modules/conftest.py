import pytest

torch = pytest.importorskip("torch")

from despina.torch import _program  # noqa: E402


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def programs(monkeypatch):
    """Those that are compiled during the test."""
    made, load = [], _program.Program.load
    monkeypatch.setattr(_program.Program, "load", lambda self: made.append(self) or load(self))
    return made
