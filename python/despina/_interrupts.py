"""Ends the wait for a compilation: on Ctrl-C, or when the thread that wanted it has left."""

from __future__ import annotations

import concurrent.futures
import contextvars
import threading

abandoned: contextvars.ContextVar[threading.Event | None] = contextvars.ContextVar("abandoned", default=None)


def check() -> None:
    """The compiler calls this now and then. Running it lets Python handle any signal, too."""
    if (event := abandoned.get()) and event.is_set():
        raise concurrent.futures.CancelledError
