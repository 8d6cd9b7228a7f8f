"""Target descriptions, under the names that Triton gives them."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import compiler

__all__ = ["Backend", "backends", "compiler"]


class Backend(NamedTuple):
    compiler: None  # Despina's is not written in Python.
    driver: Any


backends: dict[str, Backend] = {}  # The driver enters itself.
