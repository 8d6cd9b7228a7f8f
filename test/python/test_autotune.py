"""The autotuner's interface, on the simulator. Timing is tested in test_gpu.py."""

import csv

import numpy as np
import pytest

import despina
import despina.language as tl


@despina.jit
def fill(out, n, BLOCK: tl.constexpr, EXACT: tl.constexpr = False):
    tl.static_assert(BLOCK != 13, "unlucky")
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, BLOCK + EXACT, mask=i < n)


def blocks(*sizes, **options):
    return [despina.Config({"BLOCK": size}, num_warps=1, **options) for size in sizes]


def run(kernel, n=40, **kwargs):
    out = np.zeros(n, np.int32)
    kernel[lambda a: (despina.cdiv(a["n"], a["BLOCK"]),)](out, n, **kwargs)
    assert (out == out[0]).all()
    return out[0]


def test_the_simulator_takes_the_first_that_compiles():
    kernel = despina.autotune(blocks(13, 32, 16), key=["n"])(fill)
    assert run(kernel) == run(kernel) == 32
    assert list(kernel.cache.values()) == [kernel.best_config] == blocks(32)
    assert kernel.configs_timings == {}


def test_if_none_compiles_the_error_is_shown():
    with pytest.raises(despina.CompilationError, match="unlucky"):
        run(despina.autotune(blocks(13) + blocks(13, num_stages=1), key=[])(fill))


def test_heuristics_see_the_configuration():
    exact = despina.heuristics({"EXACT": lambda a: a["n"] % a["BLOCK"] == 0})
    kernel = despina.autotune(blocks(32, 16), key=["n"])(exact(fill))
    assert (run(kernel, 40), run(kernel, 64)) == (32, 33)


def test_pruning():
    def early(configs, named, **kwargs):
        return [config for config in configs if config.kwargs["BLOCK"] <= named["n"]]

    pruning = {"early_config_prune": early, "perf_model": lambda BLOCK, **_: -BLOCK, "top_k": 1}
    kernel = despina.autotune(blocks(16, 32, 64), key=["n"], prune_configs_by=pruning)(fill)
    assert run(kernel, 40) == 32
    with pytest.raises(despina.AutotunerError, match="no configuration"):
        run(kernel, 8)


def test_a_tuned_parameter_cannot_be_passed():
    with pytest.raises(ValueError, match="BLOCK of fill is set by the autotuner"):
        run(despina.autotune(blocks(16, 32), key=[])(fill), BLOCK=16)


def test_warmup_compiles_each_with_its_own_descriptor():
    @despina.jit
    def kernel(source, out, BLOCK: tl.constexpr):
        tl.store(out + tl.arange(0, BLOCK), source.load([0]))

    def set_block(named):
        named["out"][:] = 1
        named["source"].base.fill(1)
        named["source"].block_shape[0] = named["BLOCK"]

    tuned = despina.autotune(blocks(16, 32, 64, pre_hook=set_block), key=[])(kernel)
    x = np.zeros(64, np.float32)
    source, out = despina.TensorDescriptor.from_tensor(x, [1]), x.copy()
    assert len({each.hash for each in tuned.warmup(source, out, grid=(1,))}) == 3
    assert source.block_shape == [1] and not x.any() and not out.any()


@pytest.mark.parametrize("sizes", [(16,), (16, 32)])
def test_only_a_launch_runs_a_hook(sizes):
    calls = []
    kernel = despina.autotune(blocks(*sizes, pre_hook=calls.append), key=[])(fill)
    kernel.warmup(np.zeros(1, np.int32), 1)
    kernel.explain(np.zeros(1, np.int32), 1)
    assert not calls
    run(kernel)
    assert len(calls) == 1


def test_a_library_may_fill_the_cache_itself():
    kernel = despina.autotune(blocks(16, 32), key=["n", "absent"])(fill)
    kernel.cache[40, "int32"] = blocks(64)[0]
    assert run(kernel) == 64


def test_a_terminal_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    despina.autotune(blocks(16, 32), key=[])(fill).warmup(np.zeros(1, np.int32), 1)
    assert "tuning fill: compiled 1 of 2" in capsys.readouterr().err


def test_perf_report_prints_a_table(capsys, tmp_path):
    table = despina.testing.Benchmark(
        ["m", "n"], [2, (3, 4)], "by", [1, 10], ["one", "ten"], "", {"plus": 0.5}
    )

    @despina.testing.perf_report(table)
    def product(m, n, by, plus):
        return m * n * by + plus, 0, 0

    product.run(print_data=True, save_path=tmp_path, save_precision=1)
    want = [["m", "n", "one", "ten"], ["2", "2", "4.5", "40.5"], ["3", "4", "12.5", "120.5"]]
    assert [line.split() for line in capsys.readouterr().out.splitlines()[1:]] == want
    assert list(csv.reader((tmp_path / ".csv").read_text().splitlines())) == want


def test_device_queries():
    active = despina.runtime.driver.active
    target = active.get_current_target()
    assert (target.backend, target.warp_size) == ("cuda", 32)
    assert divmod(target.arch, 10) == active.get_device_capability() >= (8, 0)
    assert active.utils.get_device_properties(active.get_current_device())["max_shared_mem"] > 96 * 1024
