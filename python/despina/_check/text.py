"""Writes a report for a person."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .changes import largest

Lines = Iterator[str]

_BUSIEST_LINES = 8


def scaled(amount: float, unit: str) -> str:
    """Three significant digits, with a decimal prefix."""
    prefixes = ["", "k", "M", "G", "T", "P"]
    while amount >= 999.5 and len(prefixes) > 1:
        amount /= 1000
        del prefixes[0]
    return f"{amount:.3g} {prefixes[0]}{unit}"


def _table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> Lines:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(widths[i]) if i in left else cell.rjust(widths[i]) for i, cell in enumerate(row))
        yield ("  " + "  ".join(cells)).rstrip()


def _place(thing: dict[str, Any]) -> str:
    return os.path.basename(thing["file"]) + (f":{thing['line']}" if thing["line"] else "")


def _device(report: dict[str, Any]) -> Lines:
    device = report["device"]
    yield f"Device: {device['name']}" + (", so nothing is timed" if device["simulated"] else "")
    if peaks := device.get("peaks"):
        rates = ", ".join(
            f"{scaled(rate, 'FLOP/s')} {kind}" for kind, rate in peaks["flops_per_second"].items()
        )
        yield f"  measured peaks: {scaled(peaks['bytes_per_second'], 'B/s')}; {rates}"


def _trials(report: dict[str, Any]) -> Lines:
    trials = report["trials"]
    if not trials:
        return
    scope = " of outputs and gradients" if report.get("backward") else ""
    yield f"Correctness{scope}: {sum(trial['passed'] for trial in trials)} of {len(trials)} trials right (seed {report['seed']})"
    keys = ("max_abs_error", "mean_abs_error", "max_rel_error", "mean_rel_error")
    rows = [["trial", "inputs", "largest abs", "mean abs", "largest rel", "mean rel", ""]]
    outputs = []
    for number, trial in enumerate(trials, 1):
        verdict = trial.get("mismatch") or ("right" if trial["passed"] else "failed")
        if wrong := sum(output["wrong"] for output in trial.get("outputs", ())):
            verdict = f"{wrong} of {sum(output['elements'] for output in trial['outputs'])} wrong"
        errors = [largest({"trials": [trial]}, key) for key in keys]
        inputs = textwrap.shorten(", ".join(trial["inputs"]), 60)
        rows.append([str(number), inputs, *("" if e is None else f"{e:.2e}" for e in errors), verdict])
        outputs += [(number, output) for output in trial.get("outputs", ())]
    yield from _table(rows, left=(0, 1, 6))
    if tuned := [trial for trial in trials if "configurations" in trial]:
        yield f"  the last {len(tuned)} took the autotuning configurations in turn"
        if not tuned[-1]["passed"]:
            yield from (f"  trial {len(trials)} ran {each}" for each in tuned[-1]["configurations"])
    if outputs:
        number, output = max(
            outputs, key=lambda pair: (pair[1]["wrong"] > 0, float(pair[1]["max_abs_error"]))
        )
        worst = output["worst"]
        call = f", call {output['call']}," if output.get("call", 1) > 1 else ""
        yield (
            f"  worst: {output['name']}{worst['index']} in trial {number}{call} is {float(worst['got']):.9g}, against "
            f"{float(worst['want']):.9g} (allowed: {output['atol']:.3g} + {output['rtol']:.3g} × |reference|)"
        )
    if exact := [output["against_float64"] for _, output in outputs if "against_float64" in output]:
        ours, theirs = (max(float(errors[side]) for errors in exact) for side in ("solution", "reference"))
        yield f"  largest error against float64: {ours:.2e}, and {theirs:.2e} for the reference"


def _failure(report: dict[str, Any]) -> Lines:
    if failure := report.get("failure"):
        yield f"{failure['kind'].capitalize()}:"
        yield textwrap.indent(failure["message"].rstrip(), "  ")


def _models(report: dict[str, Any]) -> Lines:
    if not (models := report.get("models")):
        return
    scope = " forward and backward" if report.get("backward") else ""
    yield f"Speed{scope}, with a cold L2, on {', '.join(report['inputs'])}"
    ratios = report["ratios"]
    rows = [["", *models, *(f"{name} / solution" for name in ratios)]]
    microseconds = "{:.1f} µs".format
    figures: list[tuple[str, str, Callable[[Any], str]]] = [
        ("median", "median_us", microseconds),
        ("mean", "mean_us", microseconds),
        ("deviation", "deviation_us", microseconds),
        ("in kernels", "kernel_us", microseconds),
        ("peak memory", "peak_memory_bytes", lambda size: scaled(size, "B")),
        ("launches", "launches", str),
    ]
    for label, key, show in figures:
        cells = [show(column[key]) if key in column else "" for column in models.values()]
        if any(cells):
            rows.append(
                [label, *cells, *(f"{ratio[key]:.2f}×" if key in ratio else "" for ratio in ratios.values())]
            )
    yield from _table(rows)


def _counted_lines(kernel: dict[str, Any]) -> Lines:
    def traffic(line: dict[str, Any]) -> int:
        return line["global_load_bytes"] + line["global_store_bytes"] + 128 * line["shared_bank_conflicts"]

    busiest = sorted(filter(traffic, kernel["lines"]), key=traffic, reverse=True)[:_BUSIEST_LINES]
    rows = [["line", "loaded", "stored", "sectors/request", "fewest", "bank conflicts", ""]]
    for line in filter(busiest.__contains__, kernel["lines"]):
        requests = line["global_requests"]
        rows.append(
            [
                _place(line),
                *(
                    scaled(line[key], "B") if line[key] else ""
                    for key in ("global_load_bytes", "global_store_bytes")
                ),
                *(
                    f"{line[key] / requests:.1f}" if requests else ""
                    for key in ("global_sectors", "global_ideal_sectors")
                ),
                str(line["shared_bank_conflicts"]),
                textwrap.shorten(line["source"], 44, placeholder=" ..."),
            ]
        )
    if busiest:
        yield from _table(rows, left=(0, 6))


def _nsight(counters: dict[str, Any]) -> Lines:
    forms = {
        "l1_hit_percent": "L1 hits {:.0f}%",
        "l2_hit_percent": "L2 hits {:.0f}%",
        "sectors_per_load": "{:.1f} sectors a load",
        "sectors_per_store": "{:.1f} sectors a store",
        "occupancy_percent": "achieved occupancy {:.0f}%",
    }
    yield "  Nsight Compute: " + ", ".join(
        form.format(counters[key]) for key, form in forms.items() if key in counters
    )
    for label, key in (("pipes", "pipe_percent"), ("stalls", "stall_percent")):
        yield f"    {label}: " + ", ".join(
            f"{name.replace('_', ' ')} {part:.0f}%" for name, part in counters[key].items()
        )


def _kernel(launches: list[dict[str, Any]]) -> Lines:
    kernel = launches[0]
    grid = " × ".join(str(extent) for extent in kernel["grid"])
    repeats = f", the first of {len(launches)} such launches" if len(launches) > 1 else ""
    yield f"Kernel {kernel['name']} ({_place(kernel)}), grid {grid}{repeats}"
    uses = [f"{kernel['threads']} threads a block", f"{scaled(kernel['shared_bytes'], 'B')} of shared memory"]
    if "registers" in kernel:
        uses += [f"{kernel['registers']} registers", f"{kernel['spill_bytes']} B spilled"]
    if "occupancy" in kernel:
        uses.append(f"occupancy {kernel['occupancy']:.0%}")
    yield "  " + ", ".join(uses)
    if roof := kernel.get("roofline"):
        yield (
            f"  {kernel['time_us']:.1f} µs, {scaled(roof['bytes_per_second'], 'B/s')}, "
            f"{scaled(roof['flops_per_second'], 'FLOP/s')}: {roof['fraction']:.0%} of the roofline "
            f"({roof['nearest_ceiling']}), bound by {roof['bound']}"
        )
    elif "time_us" in kernel:
        yield f"  {kernel['time_us']:.1f} µs"
    if "nsight" in kernel:
        yield from _nsight(kernel["nsight"])
    if "not_counted" in kernel:
        yield "  the simulator could not count it:\n" + textwrap.indent(
            kernel["not_counted"].rstrip(), "    "
        )
    if totals := kernel.get("totals"):
        share = kernel.get("sampled_share", 1)
        yield (
            "  counted on the simulator"
            + (f", scaled up from {100 * share:.2g}% of the blocks" if share < 0.995 else "")
            + f": {scaled(totals['flops'], 'FLOP')}, and {scaled(totals['tensor_flops'], 'FLOP')} on tensor cores"
        )
        yield from _counted_lines(kernel)


def _remainder(report: dict[str, Any]) -> Lines:
    if "not_profiled" in report:
        yield f"Nsight Compute gave no counters: {report['not_profiled']}"
    if (operators := report.get("operators")) is None:
        return
    if not report["kernels"]:
        yield "The solution launches no Despina kernel."
    yield "PyTorch operators still called:" + ("" if operators else " none")
    yield from _table([[op["name"], _place(op), f"×{op['calls']}"] for op in operators], left=(0, 1))


def _hints(report: dict[str, Any]) -> Lines:
    if report["hints"]:
        yield "Hints"
    for hint in report["hints"]:
        yield textwrap.fill(
            f"{_place(hint)}: {hint['text']}", 110, initial_indent="  ", subsequent_indent="    "
        )


def _changes(report: dict[str, Any]) -> Lines:
    if (changes := report.get("changes")) is None:
        return
    yield "Since the earlier report:" + ("" if changes else " no change")
    rows = []
    for change in changes:
        before, now = values = change["before"], change["now"]
        shown = [f"{value:.1f}" if isinstance(value, float) else str(value) for value in values]
        is_number = before and not isinstance(before, str)
        rows.append(
            [change["name"], shown[0], "→", shown[1], f"{now / before - 1:+.1%}" if is_number else ""]
        )
    yield from _table(rows)


def render(report: dict[str, Any]) -> str:
    sections = [_device(report), _trials(report), _failure(report), _models(report)]
    alike: dict[object, list[dict[str, Any]]] = {}
    for kernel in report["kernels"]:
        alike.setdefault((kernel["hash"], *kernel["grid"]), []).append(kernel)
    sections += map(_kernel, alike.values())
    sections += [_remainder(report), _hints(report), _changes(report)]
    paragraphs = ["\n".join(section) for section in sections]
    return "\n\n".join([*filter(None, paragraphs), "PASS" if report["passed"] else "FAIL"])
