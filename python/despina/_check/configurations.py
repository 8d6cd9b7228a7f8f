"""Takes a solution's tuned kernels through all their configurations, since a GPU may choose any."""

from __future__ import annotations

from typing import Any

from ..runtime.autotuner import Autotuner


class Rota:
    """Once it has taken over, in turn `n` each autotuner uses its `n`th configuration."""

    def __init__(self) -> None:
        self.turn: int | None = None  # With none, they choose for themselves.
        self.turns_needed = 0
        self.used: dict[str, None] = {}
        usual = Autotuner.run

        def run(tuner: Autotuner, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
            if warmup or len(tuner.configs) == 1:
                return usual(tuner, *args, grid=grid, warmup=warmup, **kwargs)
            if self.turn is None:
                self.turns_needed = max(self.turns_needed, 1)
                return usual(tuner, *args, grid=grid, **kwargs)
            return self._run_in_turn(self.turn, tuner, args, grid, kwargs)

        self._runs = usual, run

    def take_over(self, is_wanted: bool) -> None:
        Autotuner.run = self._runs[is_wanted]  # type: ignore[method-assign, assignment]

    def _run_in_turn(self, turn: int, tuner: Autotuner, args: Any, grid: Any, kwargs: dict[str, Any]) -> Any:
        configs = tuner._prune(args, kwargs)
        self.turns_needed = max(self.turns_needed, len(configs))
        first = turn % len(configs)
        config = tuner._tuning(args, grid, kwargs, *configs[first:], *configs[:first]).first_that_compiles()
        self.used[f"{tuner.__name__} with {config}"] = None
        return tuner._pass_on(args, grid, False, tuner._adopt(config, tuner._by_name(args, kwargs), kwargs))
