"""The exceptions that Despina raises. A wrong argument is a plain TypeError or ValueError."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from typing import ClassVar

__all__ = [
    "AutotunerError",
    "CompilationError",
    "DespinaError",
    "DriverError",
    "InternalError",
    "KernelFault",
    "OutOfResources",
]


class DespinaError(Exception):
    """The base of all the others."""

    def __str__(self) -> str:
        # The other arguments are there so that an exception survives pickling.
        return str(self.args[0]) if self.args else ""


class CompilationError(DespinaError):
    """A kernel cannot be compiled. The message shows the place, the line and a caret."""

    def __init__(self, message: str, file: str = "", line: int = 0, column: int = 0) -> None:
        super().__init__(message, file, line, column)
        self.file, self.line, self.column = file, line, column
        self.message = self.error_message = message  # Triton's names.


class InternalError(CompilationError):
    """A fault in Despina itself. `reproducer` is input on which `despina-opt` fails the same way."""

    def __init__(self, message: str, reproducer: str = "") -> None:
        super().__init__(message)
        self.args = (message, reproducer)
        self.reproducer = reproducer
        self._saved_as = ""

    def __str__(self) -> str:
        if not self.reproducer:
            return f"{self.args[0]}\nnote: please report this, with the kernel's source"
        if not self._saved_as:
            with tempfile.NamedTemporaryFile(prefix="despina-", suffix=".mlir", delete=False) as file:
                file.write(self.reproducer.encode())
            self._saved_as = file.name
        return (
            f"{self.args[0]}\nnote: please report this; `despina-opt --emit=ptx {self._saved_as}` repeats it"
        )


class KernelFault(DespinaError):
    """A mistake that the simulator found in a running kernel. `kind` is one of `KINDS`."""

    KINDS = (
        "out of bounds",
        "misaligned",
        "race",
        "assumption",
        "assertion",
        "deadlock",
        "illegal instruction",
        "interrupted",
        "unwritten",
        "not finite",
    )

    # Each hears of every fault, even one that is caught.
    listeners: ClassVar[list[Callable[[KernelFault], object]]] = []

    def __init__(self, message: str, kind: int) -> None:
        super().__init__(message, kind)
        self.kind = self.KINDS[kind]
        for listener in self.listeners:
            listener(self)


class DriverError(DespinaError, RuntimeError):
    """The NVIDIA driver is missing, or has failed."""


class OutOfResources(DriverError):
    """A kernel needs more of a GPU than one of its multiprocessors has."""

    def __init__(self, required: object, limit: int | None = None, name: str = "") -> None:
        """Takes a message, or as in Triton what is needed, what there is, and of what."""
        super().__init__(
            required if limit is None else f"needs {required} of {name}, but the limit is {limit}"
        )


class AutotunerError(DespinaError):
    """The autotuner has no configuration left to choose from."""


TritonError = DespinaError
