"""Times Despina beside Triton, on the same kernels' source, and beside PyTorch.

Each time is the median for one call, replayed from a CUDA graph that goes through arrays several
times the size of the cache. Each compiler enters the fastest of a problem's configurations that
gives the right answer.
"""

import argparse
import dataclasses
import importlib
import json
import math
import re
import statistics
import sys
import tempfile
from pathlib import Path

import torch

import despina
from problem import families
from race import Entrant, Race, Result, choose_device, load_kernels


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression for the cases to run")
    parser.add_argument("--list", action="store_true", help="name the cases, and run none")
    parser.add_argument("--compilers", default="despina,triton", help="default: %(default)s")
    parser.add_argument(
        "--without", action="append", default=[], metavar="PASSES", help="also enter Despina without these"
    )
    parser.add_argument("--quick", action="store_true", help="three rounds with short rests, not seven")
    parser.add_argument("--check", action="store_true", help="check the results, and time nothing")
    parser.add_argument("--small", action="store_true", help="check Despina at small sizes; needs no GPU")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")
    return parser.parse_args()


def over_triton(results: dict[str, Result]) -> float:
    return results.get("despina", Result()).us / results.get("triton", Result()).us


def show(case: str, results: dict[str, Result], is_timed: bool) -> None:
    cells = [f"{who} {r.us:8.2f}" if is_timed else f"{who} error {r.error:.1e}" for who, r in results.items()]
    if not math.isnan(ratio := over_triton(results)):
        cells.append(f"{ratio:.3f} of Triton's")
    print(f"{case:44}", "   ".join(cells), flush=True)
    for who, result in results.items():
        for line in result.complaint.splitlines()[:12]:
            print(f"    {who}: {line}")


def main() -> int:
    options = parse_arguments()
    cases = {
        name: (family, size)
        for family in families()
        for size in (family.sizes[:1] if options.small else family.sizes[1:])
        if re.search(options.only, name := family.name_of(size))
    }
    if not cases:
        sys.exit(f"no case matches {options.only!r}; --list names them")
    if options.list:
        print(*cases, sep="\n")
        return 0
    device = choose_device(options.small)

    compilers = ["despina"] if options.small else options.compilers.split(",")
    entrants = [Entrant(name) for name in compilers] + [
        Entrant("despina", passes) for passes in options.without
    ]
    is_timed = not (options.small or options.check)
    setting = {
        "format": 1,
        "device": device,
        "torch": torch.__version__,
        "despina": despina.__version__,
    } | {name: importlib.import_module(name).__version__ for name in compilers}
    print(", ".join(f"{key} {value}" for key, value in setting.items() if key != "format"))
    if is_timed:
        print("Microseconds for one call:")

    table: dict[str, dict[str, Result]] = {}
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        for case, (family, size) in cases.items():
            torch.manual_seed(0)
            race = Race(family.make(*size), is_timed)
            for entrant in entrants:
                race.enter(entrant, load_kernels(family.kernels, entrant.compiler, Path(folder)))
            race.run(*((3, 0.01) if options.quick else (7, 0.1)))
            table[case] = race.results
            show(case, race.results, is_timed)

    if ratios := [ratio for ratio in map(over_triton, table.values()) if not math.isnan(ratio)]:
        print(
            f"Of Triton's time: geometric mean {statistics.geometric_mean(ratios):.3f}, worst {max(ratios):.3f}"
        )
    if options.json:
        options.json.write_text(json.dumps(setting | {"cases": table}, indent=1, default=dataclasses.asdict))
    ours = [str(entrant) for entrant in entrants if entrant.compiler == "despina"]
    return int(any(results[name].complaint for results in table.values() for name in ours))


if __name__ == "__main__":
    sys.exit(main())
