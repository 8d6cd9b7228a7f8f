"""`despina fuse`."""

import runpy
from pathlib import Path

import pytest
from graphs.compare import DEVICE
from graphs.compiling import rand

from despina._cli import main

PROBLEMS = Path(__file__).parents[3] / "examples" / "problems"


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("contact_map_head", ["N=12"]),
        ("triangle_attention", ["N=20", "PAIR_DIM=16", "HEADS=2", "HEAD_DIM=16"]),
    ],
)
def test_fuse_writes_a_solution(name, sizes, python):
    problem, settings = PROBLEMS / f"{name}.py", [f"--set={size}" for size in sizes]
    said = python.run("-m", "despina", "fuse", problem, "-o", "solution.py", *settings)
    assert "_kernel, about" in said
    assert "tl.dot(" in (python.folder / "solution.py").read_text()
    python.run("-m", "despina", "check", problem, "solution.py", "--trials=2", "--no-ncu", *settings)

    model = runpy.run_path(str(python.folder / "solution.py"))["ModelNew"](
        *([64, 32] if len(sizes) == 1 else [16, 2, 16])
    )
    with pytest.raises(ValueError, match="the kernels were written for"):
        model.to(DEVICE)(rand(2, 5, 5, 7))


AWKWARD = """
    import torch
    from torch import nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.tail = nn.Sequential(*(nn.Linear(8, 8) for _ in range(3)))[1:]
            self.named = nn.ModuleDict({"0": nn.Linear(8, 8), "it's, a-b": nn.Linear(8, 8)})

        def forward(self, s0, device):
            h = self.named["it's, a-b"](self.named["0"](self.tail(s0)))
            for t in range(30):
                h = (h * 0.5 + device[0][t]).tanh() * device[1]
            return {"last": h, "trips": 30}

    def get_init_inputs():
        return []

    def get_inputs():
        rows = popcorn_pri.jitter_int(20)
        return [torch.randn(rows, 8), [torch.randn(30, rows, 8), 0.5]]
"""


def test_fuse_takes_any_names_nested_arguments_and_loops(python):
    problem = python.write("problem.py", AWKWARD)
    python.run("-m", "despina", "fuse", problem, "-o", "solution.py")
    assert "for step in range" in (python.folder / "solution.py").read_text()
    python.run("-m", "despina", "check", problem, "solution.py", "--trials=2", "--no-ncu")


def test_fuse_keeps_the_problem(tmp_path, capsys):
    problem = tmp_path / "problem.py"
    problem.write_text("class Model: ...")
    assert main(["fuse", str(problem), "-o", str(problem)]) == 1
    assert "is the problem itself" in capsys.readouterr().err
    assert problem.read_text() == "class Model: ..."
