"""One line on a terminal that says how far some long work has got."""

from __future__ import annotations

import sys


def show_progress(status: str) -> None:
    """Replaces the last status. An empty one clears the line."""
    if sys.stderr and sys.stderr.isatty():
        print(f"\r\x1b[K{status and f'despina: {status}'}", end="", file=sys.stderr, flush=True)
