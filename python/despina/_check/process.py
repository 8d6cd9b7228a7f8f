"""Keeps the solution in a process of its own.

There it cannot patch the reference or read its answer, and if it crashes or exits the verdict is
still given. It is no sandbox: the solution has the user's rights.
"""

from __future__ import annotations

import dataclasses
import io
import multiprocessing
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection
from typing import Any

import torch

from ..errors import CompilationError, KernelFault
from .problem import FormatError, Subject, describe_exception
from .solution import Solution


class SolutionError(Exception):
    """The solution failed to give an answer. The arguments are the report's `kind` and `message`."""


def _send(connection: Connection, message: Any) -> None:
    buffer = io.BytesIO()
    torch.save(message, buffer)
    connection.send_bytes(buffer.getbuffer())


def _receive(connection: Connection) -> Any:
    return torch.load(io.BytesIO(connection.recv_bytes()), weights_only=True)


def _describe_failure(error: BaseException) -> tuple[str, str]:
    for kind, type in (
        ("format", FormatError),
        ("compile error", CompilationError),
        ("kernel fault", KernelFault),
    ):
        if isinstance(error, type):
            return kind, str(error)
    return "exception", describe_exception(error)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _serve(connection: Connection, subject: dict[str, Any], environment: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The judge hears it too, and ends this process.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.dup2(2, 1)  # What the solution prints is not the report.
    sys.stdout = sys.stderr
    faults: list[KernelFault] = []
    KernelFault.listeners.append(faults.append)
    solution = Solution(Subject(**subject))
    while True:
        method, arguments = _receive(connection)
        faults.clear()
        try:
            answer = getattr(solution, method)(*arguments)
            if faults:  # The solution caught it.
                raise faults[0]
        except BaseException as error:
            _send(connection, (_describe_failure(faults[0] if faults else error), None))
        else:
            _send(connection, (None, answer))


class SolutionProcess:
    """A `Solution` at a distance, for the length of a `with` block."""

    def __init__(self, subject: Subject) -> None:
        context = multiprocessing.get_context("forkserver")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, dataclasses.asdict(subject), dict(os.environ))
        )
        with theirs:
            self._process.start()

    def __enter__(self) -> SolutionProcess:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()

    def ask(self, method: str, *arguments: Any) -> Any:
        try:
            _send(self._connection, (method, arguments))
            failure, answer = _receive(self._connection)
        except (EOFError, ConnectionError):
            self._process.join()
            status = self._process.exitcode or 0
            how = f"with status {status}" if status >= 0 else f"on a signal: {signal.strsignal(-status)}"
            raise SolutionError("exception", f"the solution's process ended {how}") from None
        if failure:
            raise ValueError(failure[1]) if failure[0] == "format" else SolutionError(*failure)
        return answer
