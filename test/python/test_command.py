"""`despina compile` and `despina doctor`."""

import pytest

from despina._cli import main

FILE = """
import despina
import despina.language as tl

raise SystemExit("a kernel file is never run")

@despina.jit
def double(x, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(x + i, 2 * tl.load(x + i))
"""


@pytest.fixture
def compile_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, text=None, status=0):
        (tmp_path / "my kernel.py").write_bytes(text or FILE.encode())
        assert main(["compile", "my kernel.py", "-s", "*fp32:16, 512", *arguments]) == status
        return capsys.readouterr()[status]

    return run


@pytest.mark.parametrize(
    "stage, words",
    [
        ("tile", "tile.load"),
        ("scheduled", "tile.store"),
        ("llvm", "define"),
        ("ptx", ".target sm_80"),
    ],
)
def test_each_stage_is_printed(compile_file, stage, words):
    assert words in compile_file("--emit", stage, "--arch", "sm_80")


def test_remarks_are_printed_by_line(compile_file):
    text = FILE.replace(
        "2 * tl.load(x + i)", "tl.dot(tl.load(x + i)[None, :], tl.load(x + i)[:, None]).sum()"
    )
    assert "my kernel.py:10: tl.store(x + i, tl.dot(" in compile_file("--emit", "remarks", text=text.encode())


def test_a_file_saved_on_windows_gives_the_same_code(compile_file):
    assert compile_file(text=FILE.replace("\n", "\r\n").encode("utf-8-sig")) == compile_file()


def test_a_cubin_and_its_header(compile_file, tmp_path):
    compile_file("--emit", "cubin", "-o", "out", "--name", "twice")
    assert (tmp_path / "out.cubin").read_bytes().startswith(b"\x7fELF")
    assert "twice_launch(" in (tmp_path / "out.h").read_text()
    compile_file("--emit", "cubin", "-o", "out", "--name", "again")
    assert "again_launch(" in (tmp_path / "out.h").read_text()


@pytest.mark.parametrize("name", ["out.h", "out.cubin"])
def test_a_file_that_was_not_named_is_kept(compile_file, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert f"{name} was not written by this command" in compile_file("--emit", "cubin", "-o", "out", status=1)
    assert [(path.name, path.read_text()) for path in tmp_path.glob("out.*")] == [(name, "mine")]


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["-k", "triple"], "triple"),
        (["-s", "*fp33, 4"], "fp33"),
        (["--num-warps", "3"], "num_warps is 3"),
        (["--emit", "cubin", "--name", "a; b"], "'a; b' is not a C identifier"),
        (["-o", "my kernel.py"], "is the kernel file itself"),
        (["-o", "nowhere/out.ptx"], "No such file or directory"),
    ],
)
def test_a_wrong_request_is_explained(compile_file, arguments, words):
    assert words in compile_file(*arguments, status=1)


def test_an_error_in_the_file_has_its_place(compile_file):
    errors = compile_file(text=FILE.replace("2 *", "two *").encode(), status=1)
    assert errors.startswith("my kernel.py:10:21: error:")


def test_doctor(capsys):
    assert main(["doctor"]) == 0
    assert "runs a test kernel" in capsys.readouterr().out
