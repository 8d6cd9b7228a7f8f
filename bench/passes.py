"""Times one case for each optional pass, with the pass and without it."""

import argparse
import dataclasses
import re
import sys
import tempfile
from pathlib import Path

import torch

from problem import Config, families
from race import Entrant, Race, choose_device, load_kernels


@dataclasses.dataclass
class Trial:
    passes: str  # With spaces between; each is left out in its turn.
    family: str
    size: tuple[int, ...]
    config: Config
    #: Passes that are left out on both sides, to reach the code that these serve.
    setting: str = ""


SQUARE = (4096, 4096, 4096)
WIDE = {"BM": 128, "BN": 256, "BK": 64, "num_warps": 8, "num_stages": 4}
NARROW = {"BM": 128, "BN": 128, "BK": 64, "num_warps": 4, "num_stages": 3}
HEADS = {"BM": 128, "BN": 128, "num_warps": 8, "num_stages": 3}
CONTACTS = {"programs": 264, "num_stages": 2}

TRIALS = [
    Trial("tile-large", "softmax", (1024, 50257), {"num_warps": 32}),
    Trial("add-warps", "softmax", (2048, 32768), {"num_warps": 4}),
    Trial("pack-programs", "rms_norm", (262144, 128), {"num_warps": 1}),
    Trial("prefetch", "softmax", (2048, 20001), {"num_warps": 16}),
    Trial("stream-last-reads", "softmax_in_pieces", (2048, 16384), {"BLOCK": 2048, "num_warps": 4}),
    Trial(
        "deepen-pipelines unroll",
        "moving_average",
        (8, 1024, 2048),
        {"BLOCK": 128, "UNROLL": 4, "num_warps": 1},
    ),
    Trial("relax-atomics", "scatter_add", (65536, 512), {"ROWS": 32}),
    Trial("keep-rows", "column_moments", (8192, 8192), {"ROWS": 768, "COLUMNS": 64}),
    Trial("merge-reductions", "layer_norm_backward", (32768, 256), {"programs": 132}),
    Trial("fuse", "paged_decoding", (512, 512), {"KEYS": 64, "num_warps": 2}),
    Trial("shrink-loads", "matmul_int4", (16, 8192, 8192), {"BN": 32, "BK": 128}),
    Trial("bound-divisions", "split_heads", (16, 2048, 16, 64), {"BLOCK": 1024}),
    Trial("divide-by-invariants", "split_heads", (16, 2048, 16, 63), {"BLOCK": 1024}),
    Trial("hoist pipeline-loads", "contact_map", (4, 512), CONTACTS),
    Trial("park-operands", "contact_map", (4, 512), CONTACTS, "warpgroups,copy-engine"),
    Trial("advance-pointers warpgroups copy-engine bulk-stores", "matmul", SQUARE, WIDE),
    Trial("pipeline-loads overlap-fetches", "matmul", SQUARE, WIDE, "warpgroups,copy-engine"),
    Trial("share-multiprocessors", "matmul", SQUARE, NARROW),
    Trial("multicast", "matmul", (5000, 3000, 1000), WIDE),
    Trial("persist", "attention_causal", (32, 4096, 128), HEADS),
    Trial("overlap-dots rotate-dots take-turns", "attention", (32, 4096, 128), HEADS),
    Trial("scale-maxima fuse-exponents", "attention", (32, 4096, 128), HEADS),
    Trial(
        "choose-warps feed-tiles skip-masks",
        "attention_backward",
        (32, 2048, 128),
        {"BM": 128, "BN": 32},
    ),
    Trial("shift-views", "experts", (8, 8, 2048, 2048), {"BN": 256, "BK": 64, "num_warps": 8}),
    Trial("feed-programs", "chunks", (4096, 128), {}),
    Trial("stage-rows", "gated_scores", (4096, 128), {}),
    Trial("post-atomics", "head_energies", (16, 8192, 256), {}),
    Trial("predicate-loads", "decay_backward", (4, 1024, 2048), {"BLOCK": 32, "num_warps": 1}),
]


def run(trial: Trial, folder: Path, is_small: bool) -> bool:
    """Prints a row for each pass, and returns whether every result was right."""
    family = next(known for known in families() if known.name == trial.family)
    torch.manual_seed(0)
    size = family.sizes[0] if is_small else trial.size
    race = Race(dataclasses.replace(family.make(*size), configs=[trial.config]), is_timed=not is_small)
    whole = Entrant("despina", trial.setting)
    lacking = {
        name: Entrant("despina", f"{trial.setting},{name}".strip(",")) for name in trial.passes.split()
    }
    for entrant in [whole, *lacking.values()]:
        race.enter(entrant, load_kernels(family.kernels, "despina", folder))
    race.run(rounds=5, rest=0.02)
    case = f"{trial.family} {'x'.join(map(str, size))}"
    for name, entrant in lacking.items():
        times = (race.results[str(each)].us for each in (whole, entrant))
        print(f"{name:22} {case:36}", *(f"{us:8.1f}" for us in times), flush=True)
    complaints = "".join(result.complaint for result in race.results.values())
    print(complaints, end="")
    return not complaints


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression for the passes")
    parser.add_argument("--small", action="store_true", help="check the results at small sizes; needs no GPU")
    options = parser.parse_args()
    trials = [trial for trial in TRIALS if re.search(options.only, trial.passes)]
    if not trials:
        sys.exit(f"no pass matches {options.only!r}")
    print(f"{choose_device(options.small)}: microseconds for one call, with the pass and without")
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        failures = sum(not run(trial, Path(folder), options.small) for trial in trials)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
