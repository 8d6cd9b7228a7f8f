"""One way to launch a kernel, among which the autotuner chooses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Config:
    """Values for some of a kernel's parameters, with launch options.

    `pre_hook` is called with the arguments by name before each launch that uses this configuration.
    """

    def __init__(
        self,
        kwargs: dict[str, Any],
        num_warps: int | None = 4,
        num_stages: int | None = 3,
        num_ctas: int | None = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[dict[str, Any]], object] | None = None,
        ir_override: None = None,
    ) -> None:
        if ir_override is not None:
            raise ValueError("ir_override names a file of Triton's IR, which Despina cannot read")
        self.kwargs = kwargs
        self.num_warps = num_warps
        self.num_stages = num_stages
        self.num_ctas = num_ctas
        self.maxnreg = maxnreg
        self.ir_override = None
        self.pre_hook = pre_hook

    def all_kwargs(self) -> dict[str, Any]:
        merged = {**self.kwargs}
        if self.num_warps is not None:
            merged["num_warps"] = self.num_warps
        if self.num_ctas is not None:
            merged["num_ctas"] = self.num_ctas
        if self.num_stages is not None:
            merged["num_stages"] = self.num_stages
        if self.maxnreg is not None:
            merged["maxnreg"] = self.maxnreg
        return merged

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())

    def __repr__(self) -> str:
        return f"Config({self})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and (self.all_kwargs(), self.pre_hook) == (
            other.all_kwargs(),
            other.pre_hook,
        )

    def __hash__(self) -> int:
        return hash(frozenset(item for item in self.all_kwargs().items() if isinstance(item[1], int)))
