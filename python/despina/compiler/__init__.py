"""What a launch returns: one specialization of a kernel, with each stage of its compilation."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._explain import Subject, summarize
from .._native import Code
from .._ptxas import assemble, count_registers, find_ptxas
from ..errors import CompilationError
from . import errors
from ._relaunch import Relaunch

__all__ = ["CompilationError", "CompiledKernel", "Metadata", "Remark", "errors"]


class Metadata(NamedTuple):
    name: str
    entry: str  # Its name in the PTX.
    hash: str  # Its name in the disk cache.
    from_disk: bool
    arch: str
    device: str
    simulated: bool
    num_warps: int
    num_stages: int
    num_ctas: int  # Blocks in a cluster.
    threads: int  # In a block, with any warps that the compiler added.
    shared: int  # Bytes of shared memory for a block.
    persistent: bool  # Whether a block runs several programs in turn.
    programs_per_block: int  # That it runs side by side.
    registers: int  # Of a thread. The simulator allocates none.
    spill_bytes: int
    blocks_per_multiprocessor: int
    written: tuple[bool, ...]  # For each run-time argument, whether the kernel writes through it.
    writes_elsewhere: bool  # Whether it writes where no argument points, as through a table of pointers.


class Remark(NamedTuple):
    """What a pass did to a line, or why it could not. A remark on the whole kernel has no file."""

    file: str
    line: int
    text: str
    kind: str  # "done", "refused", "scalar", "given up" or "forecast".


class _Stages(Mapping[str, Any]):
    def __init__(self, code: Code, arch: str) -> None:
        self._code, self._arch = code, arch

    @functools.cached_property
    def _names(self) -> tuple[str, ...]:
        return ("tile", "scheduled", "llvm", "ptx", "cubin")[: 5 if find_ptxas() else 4]

    @functools.cached_property
    def _recovered(self) -> tuple[str, str, list[tuple[str, int, str, str]], Any]:
        return self._code.stages()

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(
                f"{name!r} is not a stage of this kernel, whose stages are {', '.join(self._names)}"
            )
        if name == "cubin":
            return assemble(self._code.ptx(), self._arch)
        if name in ("scheduled", "llvm"):
            return self._recovered[name == "llvm"]
        return getattr(self._code, name)()

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class CompiledKernel:
    """`asm` maps "tile", "scheduled", "llvm" and "ptx" to text, and with ptxas "cubin" to bytes."""

    # Triton's handles, which libraries pass back to `run`.
    function = packed_metadata = 0

    def __init__(self, code: Code, launched: Any, named: dict[str, Any], options: dict[str, Any]) -> None:
        self.src = Relaunch(launched, named, options)
        self.metadata = Metadata(**code.describe())
        self.asm = _Stages(code, self.metadata.arch)
        self.name = self.metadata.name
        self.hash = self.metadata.hash

    @functools.cached_property
    def _registers(self) -> tuple[int, int]:
        m = self.metadata
        return count_registers(self.asm["ptx"], m.arch) if m.simulated else (m.registers, m.spill_bytes)

    @property
    def n_regs(self) -> int:
        return self._registers[0]

    @property
    def n_spills(self) -> int:
        return self._registers[1] // 4

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        """Launches the kernel again, with the same constexprs and options."""
        return functools.partial(self.src, grid)

    def run(self, x: int, y: int, z: int, stream: int, *rest: Any) -> None:
        """The same, as Triton's launcher takes it: two handles, metadata and two hooks precede the arguments."""
        self.src((x, y, z), *rest[5:], stream=stream)

    def launch_metadata(self, *_: object) -> None:
        """`run` works it out for itself."""

    def _init_handles(self) -> None:
        """Triton's tutorials call this before they read `n_regs`, which is always ready here."""

    @property
    def remarks(self) -> list[Remark]:
        return [Remark(*remark) for remark in self.asm._recovered[2]]

    def _subject(self, counters: Sequence[Mapping[str, Any]] = ()) -> Subject:
        m = self.metadata
        heading = summarize(m.name, m.arch, m.threads, m.shared, *self._registers)
        if not m.simulated:
            heading += f", {m.blocks_per_multiprocessor} resident on each multiprocessor"
        return Subject(heading, self.remarks, self.asm._recovered[3], self.asm["ptx"], counters)

    def explain(self) -> str:
        """The passes' remarks under the lines that they concern, and what the kernel uses. A notebook
        shows it as a page, with each line's counts, each tile's layout and each loop's schedule."""
        return self._subject().explain()

    def __repr__(self) -> str:
        return f"<compiled kernel {self.name} for {self.metadata.arch}>"
