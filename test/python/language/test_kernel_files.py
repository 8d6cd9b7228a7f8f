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
