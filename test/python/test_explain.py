"""The page that `explain` shows in a notebook, and `despina explain` writes."""

import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import despina
import despina.language as tl
from despina._cli import main
from despina._explain.layouts import draw_layout
from despina._explain.outline import Layout, Op
from despina._explain.schedules import draw_schedules


def parse(page):
    """The page is well-formed, so that whatever got in unescaped shows up as an element or an error."""
    return ElementTree.fromstring(f"<page>{re.sub('<meta [^>]*>|<!doctype html>', '', page)}</page>")


def cells(row):
    return ["".join(cell.itertext()) for cell in row]


def line_of(page, code):
    """The row of the source that has this code, by the columns' headings."""
    rows = [cells(row) for row in page.find(".//table[@class='source']")]
    return dict(zip([*rows[0][:-1], "source"], next(row for row in rows if code in row[-1]), strict=True))


@despina.jit
def window(x, k):
    return tl.load(x + k * 4096 + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :])


@despina.jit
def product(a, b, out, K):
    acc = tl.zeros((64, 64), tl.float32)  # </code><script>alert("&amp;")</script>
    for k in range(K):
        acc = tl.dot(window(a, k), window(b, k), acc)
    tl.store(out + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], acc)


def test_a_notebook_gets_a_page(arch):
    a, out = np.zeros((4, 64, 64), np.float16), np.zeros((64, 64), np.float32)
    text = product.explain(a, a, out, 4)
    assert text.startswith(f"product for {arch}") and pickle.loads(pickle.dumps(text)) == text
    page = parse(text._repr_html_())
    assert page.find(".//script") is None and '<script>alert("&amp;")' in line_of(page, "tl.zeros")["source"]
    for remark in product.warmup(a, a, out, 4).remarks:
        assert remark.text in [each.text for each in page.findall(f".//div[@title='{remark.kind}']")]
    dot = line_of(page, "tl.dot")
    assert int(dot["PTX"]) >= 4 and line_of(page, "def window")["PTX"] == ""
    name = re.search(r"(L\d+) 64×64 f32", dot["source"])[1]
    assert any(
        "".join(each.itertext()).startswith(f"{name} 64×64: 32 in each") for each in page.iter("summary")
    )
    schedules = " ".join("".join(each.itertext()) for each in page.findall(".//table[@class='schedule']"))
    assert "wait for a full slot" in schedules and ("in the producer" in schedules) == (arch == "sm_90a")

    with despina.observe_launches() as launches:
        product[(1,)](a, a, out, 4)
    page = parse(launches[0].explain()._repr_html_())
    assert (
        line_of(page, "tl.dot")["Tensor FLOP"] == "2,097k"
        and line_of(page, "tl.load")["Bytes loaded"] == "66k"
    )


def test_lanes_and_padding_are_drawn_where_they_are():
    figure = parse(draw_layout("L1", Layout((3, 8), (2, 4, 8, 0, 0), ())))
    assert "up to 4 in each thread; each element in 4 threads" in "".join(figure.itertext())
    assert "".join(each.text for each in figure.iter("text")) == "00112233" + "44556677" + "00112233"
    warps = parse(draw_layout("L1", Layout((32, 64), (1, 2, 64, 128, 256), (1024, 32)))).find(".//svg")
    assert [each.text for each in warps.iter("text")] == ["0", "2", "1", "3"]


def test_a_product_runs_until_the_wait_that_covers_it():
    def op(name, line, *body, **numbers):
        return Op(name, ("", line), numbers, [], [list(body)])

    body = (
        op("tile.reduce", 1),
        op("tile.warpgroup_dot", 2),
        op("tile.scan", 3),
        op("tile.dot_wait", 4, pending=1),
    )
    (table,) = draw_schedules(op("scf.for", 0, *body), lambda places: str(places[0][1]))
    assert [cells(row)[1] for row in parse(table).iter("tr")][1:] == [
        "1 running",
        "start a product",
        "2 running",
        "wait for a product",
    ]


SCRIPT = """
    import sys, numpy, triton, triton.language as tl

    @triton.jit
    def fill(x, N: tl.constexpr):
        tl.store(x + tl.arange(0, N), 1.0)

    for size in sys.argv[1:]:
        fill[(1,)](numpy.zeros(int(size), numpy.float32), int(size))
        print("launched")
"""


def test_command_runs_a_script(python):
    command = "-m", "despina", "explain"
    script = python.write('<b>&é".py', SCRIPT)
    assert python.run(*command, "-o", "page.html", script, "--", 64, 256) == ""
    page = parse((python.folder / "page.html").read_text(encoding="utf-8"))
    store = line_of(page, "tl.store")
    assert page.find(".//title").text == script and store["Bytes stored"] == "1024" and int(store["PTX"]) > 0
    assert "launched no kernel" in python.run(*command, script, status=1)
    assert "launched fill, but not other" in python.run(*command, "-k", "other", script, "8", status=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_command_reads_a_file(python, capsys, encoding):
    path = python.folder / python.write("fill.py", SCRIPT + "    raise SystemExit(9)")
    path.write_text(text := path.read_text(), encoding=encoding, newline="\r\n")
    command = ["explain", str(path), "-s", "*fp32:16, 512"]
    assert main(command) == 0 and capsys.readouterr().out.startswith("fill for sm_90a: 128 threads")
    assert main([*command, "-o", str(page := python.folder / "page.html")]) == 0
    assert "L1 512 " in line_of(parse(page.read_text(encoding="utf-8")), "tl.store")["source"]
    assert main([*command, "-o", str(path)]) == 1 and path.read_text(encoding=encoding) == text
