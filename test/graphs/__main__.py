"""Longer runs than the test suite's.

python -m graphs random FIRST LAST
python -m graphs operators [--dtype NAME]... [--most SAMPLES] [--variant NAME] [OPERATOR]...
"""

import argparse
import functools
import multiprocessing
import sys
import warnings

import torch

from .compare import check_random_graph


def attempt(check):
    warnings.simplefilter("ignore")
    try:
        count = check()
    except Exception as error:
        print(f"FAILED {check.args}: {str(error)[:1500]}\n", flush=True)
        return 0, 1
    return 1 if count is None else count, 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["random", "operators"])
    parser.add_argument("which", nargs="*")
    parser.add_argument("--dtype", action="append")
    parser.add_argument("--most", type=int)
    parser.add_argument("--variant", choices=["plain", "awkward", "gradients"], default="plain")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_intermixed_args()
    if options.kind == "random":
        checks = [functools.partial(check_random_graph, seed) for seed in range(*map(int, options.which))]
    else:
        from .operators import OPERATORS, check_operator

        checks = [
            functools.partial(check_operator, name, getattr(torch, dtype), options.most, options.variant)
            for name in options.which or OPERATORS
            for dtype in options.dtype or ["float32", "bfloat16", "int64", "uint8", "bool"]
        ]
    if options.jobs == 1:
        outcomes = list(map(attempt, checks))
    else:
        with multiprocessing.get_context("spawn" if torch.cuda.is_available() else "fork").Pool(
            options.jobs
        ) as pool:
            outcomes = pool.map(attempt, checks, 1)
    agreed, failed = map(sum, zip(*outcomes, strict=True))
    print(f"{agreed} agree, {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
