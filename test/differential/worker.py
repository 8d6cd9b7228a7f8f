"""A process that checks cases, so that a crash or a hang is one more failure and not the end of the run."""

import multiprocessing
import os
import signal

from despina import _native

from . import launch
from .generator import generate
from .launch import Outcome
from .reference import evaluate

CPU_SECONDS = 30  # For one case. A wait for a GPU spins, and so counts.


def _serve(pipe, on_gpu):
    os.environ.update(DESPINA_CACHE_MB="0", DESPINA_VERIFY="1")
    while (task := pipe.recv()) is not None:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        if isinstance(task, tuple):
            seed, family = task
            case, expected = generate(seed, _native.optional_passes(), family, on_gpu)
        else:
            case, expected = task, evaluate(task)
        pipe.send(case)
        pipe.send(launch.check(case, expected, on_gpu))


class Worker:
    def __init__(self, on_gpu=False):
        self.on_gpu = on_gpu
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.join()
            self.process = None

    def check(self, case):
        return self._ask(case)[1]

    def check_seed(self, seed, family=None):
        """The case that the seed gives, and its outcome."""
        return self._ask((seed, family))

    def _ask(self, task):
        if not self.process:
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs, self.on_gpu), daemon=True)
            self.process.start()
            theirs.close()
        self.pipe.send(task)
        case = self.pipe.recv()
        try:
            outcome = self.pipe.recv()
        except EOFError:
            self.process.join()
            hung = self.process.exitcode == -signal.SIGPROF
            outcome = Outcome("the launch hung" if hung else f"the process died with {self.process.exitcode}")
        if outcome.failure and not outcome.failure.startswith(("wrong", "Compilation", "KernelFault")):
            self.__exit__()  # Its heap or its GPU context may be ruined.
        return case, outcome
