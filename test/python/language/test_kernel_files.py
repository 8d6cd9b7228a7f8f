"""A kernel file is read and never run, so what it would have changed must not be used."""

import pytest

from despina._cli import main

KERNEL = """
@despina.jit
def kernel(out):
    tl.store(out, SIZE + ROW[0] + TABLE[0][0])
"""


@pytest.fixture
def compile_with(tmp_path, capsys):
    def compile_with(statements):
        path = tmp_path / "file.py"
        start = "import despina, despina.language as tl\nSIZE, ROW = 100, [20]\nTABLE = [[3]]\n"
        path.write_text(start + statements + KERNEL)
        status = main(["compile", str(path), "-s", "*i32", "--emit", "tile"])
        return status, "".join(capsys.readouterr())

    return compile_with


@pytest.mark.parametrize(
    "statements",
    [
        "ROW[0] = 1",
        "ROW[0] += 1",
        "a, ROW[0] = 1, 2",
        "del ROW[0]",
        "del SIZE",
        "last = ROW.pop()",
        "random.shuffle(ROW)",
        "other = ROW\nother[0] = 1",
        "other = ROW\nother += [1]",
        "other = ROW = [1]\nother.clear()",
        "TABLE[0].append(1)",
        "first = TABLE[0]\nfirst[0] = 1",
        "for row in TABLE:\n    row[0] = 1",
        "if FAST: ROW[0] = 1",
        "if FAST:\n    other = SIZE = 1",
        "if FAST:\n    (a, [SIZE]) = f()",
        "if FAST:\n    import os as SIZE",
        "if __name__ != '__main__':\n    SIZE = 1",
        "for a, SIZE in pairs: pass",
        "with f() as (a, SIZE): pass",
        "match f():\n    case [SIZE]: pass",
        "print(SIZE := 1)",
        "def f():\n    global SIZE\n    SIZE = 1\ndef g(): f()\ng()",
        "def f(): ROW.clear()\nx = f()",
        "class C:\n    def __init__(self): ROW.clear()\nC()",
        "globals()['SIZE'] = 1",
        "from elsewhere import *",
    ],
)
def test_a_name_that_may_have_changed_is_refused(compile_with, statements):
    status, said = compile_with(statements)
    assert status == 1 and "is read and never run" in said


@pytest.mark.parametrize(
    "statements",
    [
        "print(ROW, len(TABLE), SIZE)",
        "assert ROW == [20] and len(TABLE) == 1",
        "COUNT = len(ROW) + ROW[0]\nf(COUNT, SIZE, ROW[0])",
        "for n in ROW:\n    table[SIZE] = f(SIZE=n)",
        "ROW = [10]\nROW += [0]\nSIZE += 10",
        "def main():\n    global SIZE\n    ROW.clear()\nif __name__ == '__main__':\n    main()",
        "class C:\n    SIZE = 1\n    def f(self): ROW.clear()",
    ],
)
def test_a_name_that_was_only_read_is_used(compile_with, statements):
    status, said = compile_with(statements)
    assert status == 0 and "constant 123" in said, said


@pytest.fixture
def compile_among(tmp_path, capsys):
    def compile_among(imports, value, files):
        kernel = f"{imports}\n@despina.jit\ndef kernel(out):\n    tl.store(out, {value})\n"
        for name, text in {**files, "main": kernel}.items():
            path = tmp_path / f"{name}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text("import despina, despina.language as tl\n" + text)
        status = main(["compile", str(tmp_path / "main.py"), "-s", "*i32", "--emit", "tile"])
        return status, "".join(capsys.readouterr())

    return compile_among


HELPERS = {
    "helpers": "from sizes import *\n@despina.jit\ndef add(x):\n    return x + BASE\n",
    "sizes": "import helpers\n__all__ = ['BASE']\nBASE, HIDDEN = 100, 1\n",
    "ops/__init__": "from . import inner\nfrom .add import add\n",
    "ops/add": "from .inner import LAST\n@despina.jit\ndef add(x):\n    return x + 97 + LAST\n",
    "ops/inner": "LAST = 3\nclass Pair(NamedTuple, Generic[T]):\n    a: T\ndef forward(ctx):\n    ctx.LAST = 4\n",
    "broken": "def (\nx = = 1\n",
}


@pytest.mark.parametrize(
    ("imports", "value"),
    [
        ("from helpers import add", "add(23)"),
        ("import helpers as h, broken", "h.add(h.BASE - 77)"),
        ("HIDDEN = 23\nfrom helpers import *", "add(HIDDEN)"),
        ("from .helpers import add as plus", "plus(23)"),
        ("import ops.inner", "ops.add(20 + ops.inner.LAST)"),
        ("from ops.add import add", "add(23)"),
    ],
)
def test_helpers_come_from_the_files_beside_it(compile_among, imports, value):
    status, said = compile_among(imports, value, HELPERS)
    assert status == 0 and "constant 123" in said, said


@pytest.mark.parametrize(
    ("imports", "helpers", "message"),
    [
        ("import helpers\nhelpers.SIZE = 2", "SIZE = 1", "may be set by line 3"),
        (
            "import helpers\nhelpers.f()",
            "SIZE = 1\ndef f():\n    global SIZE\n    SIZE = 2",
            "helpers.py by a",
        ),
        ("import helpers", "SIZE = [1]", "another file may change"),
        ("import helpers", "SIZE = = 1", "helpers.py:2:8: error"),
        ("import helpers", "from helpers import SIZE", "not part of the language"),
    ],
)
def test_a_neighbour_that_cannot_be_trusted(compile_among, imports, helpers, message):
    status, said = compile_among(imports, "helpers.SIZE", {"helpers": helpers + "\n"})
    assert status == 1 and message in said, said


def test_an_aggregate_in_a_file(compile_among):
    shapes = """
@despina.aggregate
class Line:
    slope: tl.tensor
    start: tl.constexpr = 20

    @despina.jit
    def __call__(self, x):
        return self.slope * x + self.start

@despina.aggregate
class Steep(Line):
    EXTRA = 3

    def __init__(self):
        self.slope = 50
"""
    status, said = compile_among("from shapes import Steep", "Steep()(2) + Steep.EXTRA", {"shapes": shapes})
    assert status == 0 and "constant 123" in said, said
