"""Finds the fastest of some entrants, which are timed in turns so that a warming GPU favours none."""

from __future__ import annotations

import math
import statistics
from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from ..testing import _quantiles

Entrant = TypeVar("Entrant", bound=Hashable)

QUANTILES = (0.5, 0.2, 0.8)

# After each round, those that are this many times as slow as the best are dropped.
_MARGINS = (2.0, 1.3, 1.1, 1.05, math.inf)


class Race(Generic[Entrant]):
    """Time `turn` and `record` its times, until `turn` is None."""

    def __init__(self, entrants: Iterable[Entrant]) -> None:
        self._samples: dict[Entrant, list[float]] = {entrant: [] for entrant in entrants}
        self._turns = self._rounds()
        self.status = ""
        self.turn = next(self._turns, None)

    def _rounds(self) -> Iterator[Entrant]:
        running = list(self._samples)
        for lap, margin in enumerate(_MARGINS, 1):
            for done, entrant in enumerate(running):
                self.status = f"round {lap}, timed {done} of {len(running)}"
                yield entrant
            best = min(statistics.median(self._samples[entrant]) for entrant in running)
            running = [entrant for entrant in running if min(self._samples[entrant]) <= margin * best]
            if len(running) == 1:
                return

    def launches_wanted(self, entrant: Entrant) -> int:
        """About 4 ms of them, after a first look at how long one takes."""
        times = self._samples[entrant]
        return min(20, math.ceil(4 / (min(times) + 1e-3))) if times else 3

    def record(self, entrant: Entrant, milliseconds: list[float]) -> None:
        self._samples[entrant] += milliseconds
        self.turn = next(self._turns, None)

    def timings(self) -> dict[Entrant, list[float]]:
        return {entrant: _quantiles(times, QUANTILES) for entrant, times in self._samples.items()}
