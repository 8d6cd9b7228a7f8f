"""Sets what the compiler's model expects of the benchmarks' kernels beside what ptxas and the GPU make of them."""

import argparse
import re
import statistics
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

from despina import _native
from despina._observe import Launch, observe_launches
from problem import families
from race import Entrant, Graph, Race, choose_device, load_kernels

#: How far a forecast may be from the truth, to count as right.
TOLERANCES = {"shared": 0.0, "registers": 0.15, "microseconds": 0.25}


def facts_of(launch: Launch) -> tuple[str, tuple[int, int, int], dict[str, int], int, int]:
    arguments = launch.arguments
    arrays = {x.data_ptr(): x.nbytes for x in arguments.values() if isinstance(x, torch.Tensor)}
    integers = {name: x for name, x in arguments.items() if isinstance(x, int) and abs(x) < 2**63}
    units = torch.cuda.get_device_properties().multi_processor_count
    return launch.kernel.asm["tile"], launch.grid, integers, sum(arrays.values()), units


def measure(only: str, folder: Path) -> Iterator[tuple[str, list[Launch], float]]:
    """Each case's launches in its best configuration, and their time."""
    for family in families():
        for size in family.sizes[1:]:
            if not re.search(only, case := family.name_of(size)):
                continue
            race = Race(family.make(*size), is_timed=True)
            kernels = load_kernels(family.kernels, "despina", folder)
            race.enter(Entrant("despina"), kernels)
            call = partial(race.problem.launch, kernels, **(race.results["despina"].config or {}))
            with observe_launches() as launches:
                call(*race.sets[0])
            yield case, launches, Graph(call, race.sets).microseconds()


def compare(launches: list[Launch], microseconds: float) -> dict[str, tuple[Any, Any]]:
    """Expected and found. The resources are those of the launch that is expected to take longest."""
    forecasts = [_native.forecast(*facts_of(launch)) for launch in launches]
    longest, launch = max(zip(forecasts, launches, strict=True), key=lambda pair: pair[0]["microseconds"])
    return {
        "shared": (longest["shared"], launch.kernel.metadata.shared),
        "registers": (longest["registers"], launch.kernel.metadata.registers),
        "microseconds": (sum(forecast["microseconds"] for forecast in forecasts), microseconds),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression for the cases to run")
    options = parser.parse_args()
    print(f"{choose_device(is_small=False):40}", *(f"{name + ': model, found':>28}" for name in TOLERANCES))
    rows = []
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        for case, launches, microseconds in measure(options.only, Path(folder)):
            rows.append(compare(launches, microseconds))
            print(f"{case:40}", *(f"{model:19.1f}{found:9.1f}" for model, found in rows[-1].values()))
    for name, tolerance in TOLERANCES.items():
        share = statistics.mean(abs(row[name][0] - row[name][1]) <= tolerance * row[name][1] for row in rows)
        print(f"{name}: within {tolerance:.0%} for {share:.0%} of {len(rows)} cases")
    return 0


if __name__ == "__main__":
    sys.exit(main())
