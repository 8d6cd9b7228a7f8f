"""A compiled graph as a Python module: its kernels, and one function that launches them."""

from __future__ import annotations

import collections
import dataclasses
import functools
import hashlib
import itertools
import linecache
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .. import _native
from ..errors import DespinaError
from ._launches import Launches, Way, dtype_of, options_of
from ._memory import allocator, as_traced, with_strides
from ._translate import Translator

Boxed = Callable[[list[Any]], Sequence[Any]]  # It empties the list, so that the arguments can be freed.

_RIVALS = 7
NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")


@dataclasses.dataclass(frozen=True)
class Options:
    strict: bool = False  # Whether a graph that fails to compile is an error.
    explain: bool = False  # Whether to print what is fused, and why.
    tunes: bool = False  # Whether to time several tilings of each kernel.
    readable: bool = False  # Whether to give up a little speed for plainer source.
    partition_seed: int | None = None  # Fuses at random, which tests the compiler.


def _execute(source: str, namespace: dict[str, Any]) -> dict[str, Any]:
    # Kernels are read from their source, as in a notebook.
    file = f"<despina graph {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), namespace)
    return namespace


@functools.lru_cache(maxsize=256)
def kernels_in(source: str) -> dict[str, Any]:
    return _execute(source, {"__name__": "despina.torch.kernels"})


def _rivals_in(graph: str) -> Callable[[int], list[Way]]:
    """A function of a step's position. It plans the graph again, but only once it is called."""
    plan = functools.cache(lambda: _native.Plan(graph))
    return lambda step: [
        Way(rival, kernels_in(plan().source)[rival.kernel]) for rival in plan().steps[step].rivals
    ]


def _attributes(device: torch.device, options: Options) -> dict[str, int]:
    attributes = {} if options.partition_seed is None else {"seed": options.partition_seed}
    attributes |= {"readable": 1} if options.readable else {}
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        attributes |= {"capability": 10 * gpu.major + gpu.minor, "multiprocessors": gpu.multi_processor_count}
    return attributes


class Program:
    def __init__(
        self,
        module: GraphModule,
        names: Sequence[str],
        options: Options,
        compile_body: Callable[[GraphModule], Boxed],
    ) -> None:
        on_host: set[Node] = set()
        while True:
            self.translator = Translator(module, names, compile_body, on_host)
            graph = self.translator.graph
            try:
                self.plan = _native.Plan(graph.text(attributes := _attributes(graph.device, options)))
                break
            except DespinaError as error:
                if not (refused := re.search(r"error: the loop with state (\d+) does not fit", str(error))):
                    raise
                on_host.add(self.translator.loops[int(refused[1])])
        self.steps, self._tunes = self.plan.steps, options.tunes
        self._rivals = _rivals_in(graph.text(attributes | {"rivals": _RIVALS}))
        self._temporaries = {temporary.buffer: temporary for temporary in self.plan.temporaries}

    def statements(
        self,
        launch: Callable[[list[_native.Step]], Iterator[str]] | None = None,
        frees_parameters: bool = True,
    ) -> list[str]:
        """From the parameters to the results. Memory is taken late, and given back early.

        `launch` gives the statements for each run of launches. Without it, each is written out.
        """
        translator, graph = self.translator, self.translator.graph
        unmade = dict(graph.buffers)
        for name, temporary in self._temporaries.items():
            unmade[name] = f"allocate(({temporary.size},), (1,), {dtype_of(temporary)})"
        lines = [f"s{i} = {definition}" for i, definition in enumerate(graph.symbols.definitions)]
        for call, steps in itertools.groupby(self.steps, lambda step: step.call):
            lines += (launch or _written_out)(list(steps)) if call is None else translator.calls[call].lines
        lines.append(f"results = {translator.results}")

        mentions = [list(dict.fromkeys(NAME.findall(line))) for line in lines]
        last = {name: i for i, names in enumerate(mentions) for name in names}
        own = {*unmade, *translator.parameters * frees_parameters}
        own.update(
            name
            for call in translator.calls
            for line in call.lines
            for name in NAME.findall(line.partition(" = ")[0])
        )
        # An allocation may ask a parameter for a size.
        kept = {name for allocation in unmade.values() for name in NAME.findall(allocation)}
        statements = []
        for i, (line, names) in enumerate(zip(lines, mentions, strict=True)):
            statements += [f"{name} = {unmade.pop(name)}" for name in names if name in unmade]
            statements.append(line)
            dead = [name for name in names if name in own and name not in kept and last[name] == i]
            if dead and i < len(lines) - 2:
                statements.append(f"del {', '.join(dead)}")
        return statements

    def load(self) -> Boxed:
        graph, kernels = self.translator.graph, kernels_in(self.plan.source)
        namespace = self.translator.constants | {"torch": torch, "math": math, "device": graph.device}
        namespace.update(allocate=allocator(graph.device), as_traced=as_traced, with_strides=with_strides)
        uses = collections.Counter(buffer for step in self.steps for buffer in step.buffers)
        symbols = "".join(f"s{i}, " for i in range(len(graph.symbols.definitions)))

        def launch(steps: list[_native.Step]) -> Iterator[str]:
            own = collections.Counter(buffer for step in steps for buffer in step.buffers)
            private = {
                name: self._temporaries[name]
                for name in own
                if name in self._temporaries and own[name] == uses[name]
            }
            name = f"launches{len(namespace)}"
            ways, first, rivals = (
                [Way(step, kernels[step.kernel]) for step in steps],
                self.steps.index(steps[0]),
                self._rivals,
            )
            launches = namespace[name] = Launches(
                ways, lambda i: rivals(first + i), private, graph.device, self._tunes
            )
            yield f"{name}(({symbols}), {', '.join(launches.buffers)})"

        body = [f"[{', '.join(self.translator.parameters)}] = arguments", "arguments.clear()"]
        body += [*self.statements(launch), "return results"]
        return _execute("def run(arguments):\n" + "".join(f"    {line}\n" for line in body), namespace)["run"]

    def explain(self) -> str:
        """What each launch computes, and why each boundary between them is there."""
        temporaries = dict(self._temporaries)
        lines = []
        for step in self.steps:
            if step.call is not None:
                call = self.translator.calls[step.call]
                lines.append(f"{call.operator} is left to PyTorch: {call.reason}")
                continue
            lines.append(
                f"{step.kernel}, about {step.microseconds:.1f} us: {', '.join(step.computes) or 'a copy'}"
            )
            for temporary in filter(None, (temporaries.pop(buffer, None) for buffer in step.buffers)):
                lines.append(f"    {temporary.name} goes through memory: {temporary.reason}")
        return "\n".join(lines)


def _written_out(steps: list[_native.Step]) -> Iterator[str]:
    for step in steps:
        options = [f"{name}={value}" for name, value in options_of(step).items()]
        yield f"{step.kernel}[({step.grid},)]({', '.join(step.buffers + step.symbols + options)})"
