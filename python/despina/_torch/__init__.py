"""Keeps launches in the graphs that PyTorch traces. Despina never imports PyTorch: it waits for the
program to."""

from __future__ import annotations

import importlib

from .._after_import import after_import


def attach_when_imported() -> None:
    after_import("torch", lambda: importlib.import_module(".tracing", __name__))
