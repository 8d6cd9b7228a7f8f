"""`despina check`, on small problems that each test writes."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import despina
import despina.language as tl
from despina import _counting
from despina._cli import main

torch = pytest.importorskip("torch")

from despina._check import hints, kernels, nsight, picture, problem, text  # noqa: E402

EXAMPLES = Path(__file__).parents[2] / "examples"

PROBLEM = """\
import torch

ROWS = 40
WIDTH = 2 * ROWS - 16


class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.randn(width))

    def forward(self, x):
        return x * self.gain


def get_inputs():
    return [torch.randn(popcorn_pri.jitter_int(ROWS), popcorn_pri.jitter_int(ROWS), WIDTH)]


def get_init_inputs():
    return [WIDTH]
"""

SOLUTION = """\
import torch

import despina
import despina.language as tl


@despina.jit
def scale(x, gain, y, WIDTH: tl.constexpr):
    c = tl.arange(0, WIDTH)
    at = tl.program_id(0) * WIDTH + c
    row = tl.load(x + at)
    tl.store(y + at, row * tl.load(gain + c))


class ModelNew(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.randn(width))

    def forward(self, x):
        y = torch.empty_like(x)
        scale[(len(x) ** 2,)](x, self.gain, y, x.shape[2])
        return y
"""

# Right, but a program takes a column, so each element that it reads is in a sector of its own.
BY_COLUMNS = (
    SOLUTION.replace(
        "c = tl.arange(0, WIDTH)", "c, r = tl.program_id(0), tl.program_id(1) * 64 + tl.arange(0, 64)"
    )
    .replace("tl.program_id(0) * WIDTH + c", "r * WIDTH + c")
    .replace("x + at)", "x + at, mask=r < rows)")
    .replace("gain + c))", "gain + c), mask=r < rows)")
    .replace("y, WIDTH:", "y, rows, WIDTH:")
    .replace(
        "(len(x) ** 2,)](x, self.gain, y,", "x.shape[2], len(x) ** 2 // 64 + 1](x, self.gain, y, len(x) ** 2,"
    )
)


class Outcome:
    def __init__(self, status, captured, report):
        self.status, self.out, self.err, self.report = status, captured.out, captured.err, report

    def hinted(self, kind):
        return [hint["line"] for hint in self.report["hints"] if hint["kind"] == kind]


@pytest.fixture
def check(tmp_path, monkeypatch, capsys, device):
    """Runs the command in this process, whose imports it must leave as they were."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(problem, "alias_triton", lambda: None)

    def run(solution=SOLUTION, *flags, task=PROBLEM):
        for name, source in (("problem.py", task), ("solution.py", solution)):
            Path(name).write_bytes(source if isinstance(source, bytes) else source.encode())
        saved = Path("report.json")
        saved.unlink(missing_ok=True)
        where = ["--no-ncu"] if device.is_gpu else ["--simulate"]
        status = main(["check", "problem.py", "solution.py", "--json", saved.name, *where, *flags])
        return Outcome(status, capsys.readouterr(), json.loads(saved.read_text()) if saved.exists() else None)

    return run


def test_right_solution_passes_five_jittered_trials(check):
    outcome = check(SOLUTION, "--seed", "1")
    assert outcome.status == 0
    assert "5 of 5 trials right" in outcome.out
    assert outcome.out.endswith("PASS\n")
    shapes = [json.loads(trial["inputs"][0].removeprefix("float32")) for trial in outcome.report["trials"]]
    assert all(34 <= rows == columns <= 46 for rows, columns, _ in shapes)
    assert len({rows for rows, _, _ in shapes}) > 1
    assert outcome.report["operators"] == []
    assert check(SOLUTION, "--seed", "1").report["trials"] == outcome.report["trials"]


def test_a_jittered_size_may_be_aligned_and_bounded():
    from despina._check.problem import Jitter

    jitter, sizes = Jitter(), set()
    for seed in range(40):
        jitter.seed = seed
        sizes.add(jitter.jitter_int(64, minimum=60, align=8))
    assert sizes == {64, 72}


def test_simulator_reports_counts_and_no_timings(check):
    outcome = check(SOLUTION, "--simulate", "--no-jitter", "--set", "ROWS=24", "--roofline", "roof.svg")
    assert {trial["inputs"][0] for trial in outcome.report["trials"]} == {"float32 [24, 24, 32]"}
    (kernel,) = outcome.report["kernels"]
    lines = {line["line"]: line for line in kernel["lines"]}
    assert lines[12]["global_store_bytes"] == 24 * 24 * 32 * 4
    assert lines[11]["global_sectors"] == lines[11]["global_ideal_sectors"] > 0
    assert outcome.report["hints"] == []
    assert not {"occupancy", "time_us", "roofline"} & kernel.keys()
    assert "µs" not in outcome.out
    assert "--roofline is skipped" in outcome.err
    assert not Path("roof.svg").exists()


def test_wrong_solution_fails_and_names_the_worst_element(check):
    wrong = SOLUTION.replace("row * tl.load(gain + c)", "row * tl.load(gain + c) + (at == 70) * 0.5")
    outcome = check(wrong, "--no-jitter", "--trials", "2")
    assert outcome.status == 1
    assert "0 of 2 trials right" in outcome.out
    assert "worst: output[0, 1, 6]" in outcome.out
    (output,) = outcome.report["trials"][0]["outputs"]
    assert output["wrong"] == 1
    assert output["max_abs_error"] == pytest.approx(0.5, abs=1e-5)
    assert output["mean_abs_error"] == pytest.approx(0.5 / (40 * 40 * 64), rel=1e-4)
    assert check(wrong, "--atol", "0.6", "--trials", "1").status == 0


def test_hint_finds_the_uncoalesced_load_and_a_later_report_sees_the_cure(check):
    outcome = check(BY_COLUMNS, "--trials", "1")
    assert outcome.status == 0
    assert outcome.hinted("uncoalesced") == [11, 12]
    assert "solution.py:11: This load is uncoalesced" in outcome.out
    Path("report.json").rename("before.json")
    cured = check(SOLUTION, "--trials", "1", "--since", "before.json")
    (sectors,) = [change for change in cured.report["changes"] if change["name"] == "scale: sectors"]
    assert sectors["now"] < sectors["before"] / 4
    assert "scale: sectors" in cured.out
    assert not cured.hinted("uncoalesced")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("len(x) ** 2,", "len(x) ** 2 - 1,", "leave elements unwritten"),
        ("super().__init__()", "super().__init__(); torch.randn(3)", "same layers in the same order"),
        ("return y", "return y[1:]", "should be float32 [40, 40, 64]"),
        ("return y", "return y.double()", "output is float64"),
        ("return y", "return y, y", "returns output[0], output[1], but should return output"),
        ("return y", "x.zero_(); return y", "changes input[0], which the reference leaves alone"),
        ("return y", "raise SystemExit(0)", "SystemExit"),
        ("return y", "return z", "line 23, in forward"),
        ("return y", "return (", "SyntaxError"),
        ("tl.load(x + at)", "tl.load(x + att)", "solution.py:11:23: error"),
    ],
)
def test_faulty_solution_fails_with_its_cause(check, old, new, said):
    outcome = check(SOLUTION.replace(old, new), "--no-jitter", "--trials", "1")
    assert outcome.status == 1
    assert not outcome.report["passed"]
    assert said in " ".join(outcome.out.split())


def test_kernel_fault_is_reported(check):
    outcome = check(SOLUTION.replace("x + at)", "x + at + 1)"), "--simulate")
    assert outcome.status == 1
    assert outcome.report["failure"]["kind"] == "kernel fault"
    assert "solution.py:11" in outcome.out


def test_remaining_operators_are_listed_but_views_are_not(check):
    lazy = SOLUTION.replace("return y", "return y.mT.mT.add(0)")
    outcome = check(lazy, "--trials", "1", "--dtype", "bfloat16")
    assert outcome.status == 0
    assert outcome.report["inputs"] == ["bfloat16 [40, 40, 64]"]
    assert [(op["name"], op["line"], op["calls"]) for op in outcome.report["operators"]] == [
        ("aten.add", 23, 1)
    ]
    assert outcome.hinted("PyTorch operator") == [23]


@pytest.mark.parametrize(
    ("solution", "task", "flags", "said"),
    [
        (SOLUTION.replace("ModelNew", "Fast"), PROBLEM, [], "solution.py does not define ModelNew"),
        (SOLUTION, PROBLEM.replace("def get_", "def "), [], "does not define get_inputs or get_init_inputs"),
        (
            SOLUTION,
            PROBLEM.replace("[WIDTH]", "WIDTH"),
            [],
            "get_init_inputs in problem.py must return a list",
        ),
        (SOLUTION, PROBLEM.replace("self.gain\n", "self.gian\n"), [], "the problem itself fails"),
        (SOLUTION, PROBLEM + "def", [], "SyntaxError"),
        (SOLUTION, PROBLEM, ["--set", "COLUMNS=3"], "no top-level constant named COLUMNS"),
        (SOLUTION, PROBLEM, ["--since", "problem.py"], "problem.py is not a report"),
        (SOLUTION, PROBLEM, ["--json", "solution.py"], "must end in .json"),
        (SOLUTION, PROBLEM, ["--json", "nowhere/report.json"], "cannot be written"),
        (SOLUTION, PROBLEM, ["--trials", "0"], "at least 1"),
        (SOLUTION, PROBLEM, ["--atol", "nan"], "must be finite"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_malformed_input_gets_an_error_and_no_report(check, solution, task, flags, said):
    outcome = check(solution, *flags, task=task)
    assert (outcome.status, outcome.report, outcome.out) == (1, None, "")
    assert said in outcome.err
    assert Path("solution.py").read_text() == solution


def test_repeated_launches_are_shown_once(check):
    outcome = check(SOLUTION.replace("        scale[", "        for _ in range(3): scale["), "--trials", "1")
    assert len(outcome.report["kernels"]) == 3
    assert outcome.out.count("Kernel scale") == 1
    assert "the first of 3 such launches" in outcome.out


def test_files_saved_on_windows(check):
    solution, task = (source.replace("\n", "\r\n").encode("utf-8-sig") for source in (SOLUTION, PROBLEM))
    assert check(solution, "--trials", "1", task=task).status == 0


def test_triton_solution_as_a_command_with_json_on_standard_output(tmp_path):
    (tmp_path / "problem.py").write_text(PROBLEM + "print('chatter')")
    (tmp_path / "solution.py").write_text(SOLUTION.replace("despina", "triton"))
    done = subprocess.run(
        [sys.executable, "-m", "despina", "check", "problem.py", "solution.py", "--simulate", "--json"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(Path(despina.__file__).parents[1])},
        capture_output=True,
        check=True,
    )
    report = json.loads(done.stdout)
    assert (report["format"], report["version"], report["passed"]) == ("despina check", 1, True)
    assert [kernel["name"] for kernel in report["kernels"]] == ["scale"]


def test_a_report_of_version_1_still_opens(check):
    path = Path(__file__).parent / "reports/version_1.json"
    old = json.loads(path.read_text())
    rendered = text.render(old)
    assert "1 of 1 trials right" in rendered
    assert "solution.py:11: This load is uncoalesced" in rendered
    outcome = check(SOLUTION, "--trials", "1", "--since", str(path))
    (sectors,) = [change for change in outcome.report["changes"] if change["name"] == "scale: sectors"]
    assert sectors["before"] == old["kernels"][0]["totals"]["global_sectors"]
    assert old.keys() <= outcome.report.keys()
    assert old["trials"][0].keys() <= outcome.report["trials"][0].keys()
    assert old["trials"][0]["outputs"][0].keys() <= outcome.report["trials"][0]["outputs"][0].keys()


@despina.jit
def triangular(x, y, WIDTH: tl.constexpr):
    c, row = tl.arange(0, WIDTH), tl.program_id(0)
    total = tl.zeros((WIDTH,), tl.float32)
    for earlier in range(row):
        total += tl.load(x + earlier * WIDTH + c)
    tl.store(y + row * WIDTH + c, total)


@pytest.fixture(scope="module")
def sampled():
    x, y = torch.ones(600, 128), torch.empty(600, 128)
    with despina.observe_launches() as launches, despina.simulation(check_races=False):
        triangular[(600,)](x, y, 128)
    y.zero_()
    described = kernels.describe(launches[0], {})
    return described, _counting.sample(launches[0]), y


def test_sample_of_uneven_blocks_scales_up_to_the_whole_launch(sampled):
    described, sample, y = sampled
    assert sample["sampled_share"] < 0.5
    loaded = sum(line["global_load_bytes"] for line in sample["lines"])
    assert loaded == pytest.approx(described["totals"]["global_load_bytes"], rel=0.03)
    assert sample["least_bytes"] == 2 * y.nbytes
    assert not y.any()


FAKE_NCU = """\
#!/bin/sh
for argument; do case $argument in --log-file=*) log=${argument#*=};; esac; done
cat > "$log" <<'END'
==PROF== Connected
"ID","Kernel Name","lts__t_sector_hit_rate.pct","dram__bytes.sum","%s","%s","%s"
"","","%%","byte","inst","inst","inst"
"0","triangular","87.5","1,234,567","6","1","1"
END
""" % tuple(  # noqa: UP031
    f"smsp__average_warps_issue_stalled_{why}_per_issue_active.ratio"
    for why in ("long_scoreboard", "wait", "selected")
)


def test_measured_figures_reach_the_roofline_the_text_and_the_picture(sampled, tmp_path):
    """A GPU's figures are made up here, so that what follows from them is known."""
    ncu = tmp_path / "ncu"
    ncu.write_text(FAKE_NCU)
    ncu.chmod(0o755)
    subject = problem.Subject("problem.py", "solution.py", 0, "cuda", None, {})
    ((name, counters),) = nsight.profile(str(ncu), subject, ["triangular"])
    assert (name, counters["dram_bytes"]) == ("triangular", 1234567)

    peaks = {"bytes_per_second": 1e12, "flops_per_second": {"fp32": 1e14}}
    kernel = sampled[0] | {"name": "<sum>", "least_bytes": 1_000_000, "time_us": 2.0, "nsight": counters}
    kernel |= {"registers": 255, "spill_bytes": 16, "occupancy": 0.25}
    assert kernels.roofline(kernel | {"time_us": 10.0}, peaks)["bound"] == "latency"
    assert kernels.roofline(kernel, peaks | {"flops_per_second": {"fp32": 1e13}})["bound"] == "arithmetic"
    kernel["roofline"] = kernels.roofline(kernel, peaks)
    device = {"name": "A & B", "simulated": False, "peaks": peaks}
    report = {"device": device, "solution": "s.py", "passed": True, "trials": [], "kernels": [kernel]}
    report["hints"] = hints.find_hints(report)
    rendered = text.render(report)
    for phrase in (
        "500 GB/s",
        "50% of the roofline",
        "bound by memory",
        "L2 hits 88%",
        "long scoreboard 75%",
        "spills 16",
    ):
        assert phrase in rendered
    drawing = ElementTree.fromstring(picture.draw_roofline(report))
    assert len(drawing.findall("{*}circle")) == 1
    assert "● <sum>" in drawing.itertext()

    ncu.write_text("#!/bin/sh\necho no permission")
    with pytest.raises(nsight.ProfilerError, match="no permission"):
        nsight.profile(str(ncu), subject, ["triangular"])


@pytest.mark.gpu
def test_contact_map_on_a_gpu(check):
    solution, task = ((EXAMPLES / folder / "contact_map_head.py").read_text() for folder in ("", "problems"))
    outcome = check(solution, "--atol", "3e-7", "--rtol", "0", "--roofline", "roof.svg", task=task)
    assert outcome.status == 0
    ours = outcome.report["models"]["solution"]
    assert (ours["launches"], ours["peak_memory_bytes"]) == (1, 4 * 64 * 64 * 4)
    assert outcome.report["models"]["reference"]["launches"] > 5
    (kernel,) = outcome.report["kernels"]
    assert kernel["registers"] > 0
    assert 0 < kernel["roofline"]["fraction"] < 1
    assert Path("roof.svg").exists()
