"""Gives pytest `--despina-simulate`, which does for a test suite what `despina run --simulate` does."""

from __future__ import annotations

from typing import Any

from ._alias import alias_triton
from ._simulated_gpu import simulate_gpu


def pytest_addoption(parser: Any) -> None:
    parser.addoption(
        "--despina-simulate",
        action="store_true",
        help="run CUDA tensors on the host, and Triton kernels on Despina's simulator",
    )


def pytest_load_initial_conftests(early_config: Any) -> None:
    """This is early enough for a conftest.py that imports the library under test."""
    if early_config.known_args_namespace.despina_simulate:
        alias_triton()
        simulate_gpu()
