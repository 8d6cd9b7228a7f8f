"""Hands Dynamo's graphs to AOTAutograd, and compiles the graphs that come back."""

from __future__ import annotations

import collections
import dataclasses
import functools
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.descriptors import PlainAOTInput, PlainAOTOutput
from torch._prims_common import suggest_memory_format
from torch.fx import GraphModule, Node

from ..errors import CompilationError, OutOfResources
from ._names import tidy_name
from ._program import Boxed, Options, Program
from ._rolling import roll_loops
from ._saving import partition
from ._sizes import same

# Whether each of `torch.compile`'s modes times kernels. A plan needs no CUDA graph to be quick.
_MODES = {
    None: False,
    "default": False,
    "reduce-overhead": False,
    "max-autotune": True,
    "max-autotune-no-cudagraphs": True,
}
_PLAIN = torch.Tensor, torch.nn.Parameter


def _pad_keeping_layout(op: Any, x: torch.Tensor, padding: Sequence[int]) -> Any:
    """On the CPU these operators keep the channels last, but their traces do not say so."""
    layout = suggest_memory_format(x)
    if x.device.type != "cpu" or layout == torch.contiguous_format or x.dim() != len(padding) // 2 + 2:
        return NotImplemented
    return op(x.clone(memory_format=torch.contiguous_format), padding).clone(memory_format=layout)


_PADS = [
    getattr(torch.ops.aten, f"{kind}_pad{rank}d").default
    for kind in ("reflection", "replication")
    for rank in (2, 3)
]
_DECOMPOSITIONS = {op: functools.partial(_pad_keeping_layout, op) for op in _PADS}


def _keep_attention_whole(module: GraphModule) -> None:
    """PyTorch takes attention apart, into float32 products, if its mask's rows are not contiguous.
    The copy that prevents it is made only where attention is left to PyTorch: a kernel reads the mask
    where it is."""
    attention = torch.nn.functional.scaled_dot_product_attention
    for node in module.graph.find_nodes(op="call_function", target=attention):
        mask = node.args[3] if len(node.args) > 3 else node.kwargs.get("attn_mask")
        example = mask.meta.get("example_value") if isinstance(mask, Node) else None
        if example is not None and example.dim() and not same(example.stride(-1), 1):
            with module.graph.inserting_before(node):
                node.replace_input_with(mask, module.graph.call_method("contiguous", (mask,)))
            module.recompile()


def _in_pytorch(module: GraphModule) -> Boxed:
    return torch.fx.Interpreter(module).boxed_run


def _give_up(module: GraphModule, error: Exception, options: Options) -> Boxed:
    if options.strict:
        raise error
    warnings.warn(f"despina could not compile a graph, which is left to PyTorch: {error}", stacklevel=1)
    return _in_pytorch(module)


class Compiled:
    """Kernels are compiled when they are first launched, so the first call may still fail."""

    def __init__(
        self, module: GraphModule, _: Any = None, *, names: Sequence[str] = (), options: Options
    ) -> None:
        self._module, self._options = module, options
        self._boxed_call = True  # AOTAutograd's wrappers copy an instance's attributes, not its class's.
        self._run: Boxed = self._run_first
        # Only a functional graph may be reordered. One that resizes its inputs' storage is not.
        if any(
            getattr(getattr(node.target, "_schema", None), "is_mutable", False) for node in module.graph.nodes
        ):
            self._run = _in_pytorch(module)
            return
        try:
            program = Program(module, names, options, functools.partial(Compiled, options=options))
            self._loaded = program.load()
        except Exception as error:
            self._run = _give_up(module, error, options)
            return
        if options.explain:
            print(program.explain(), file=sys.stderr)

    def _run_first(self, arguments: list[Any]) -> Sequence[Any]:
        try:
            results = self._loaded(list(arguments))
        except (CompilationError, OutOfResources) as error:
            self._run = _give_up(self._module, error, self._options)
            return self._run(arguments)
        self._run = self._loaded
        arguments.clear()
        return results

    def __call__(self, arguments: list[Any]) -> Sequence[Any]:
        return self._run(arguments)


def _needs_no_wrapper(module: GraphModule, inputs: Sequence[Any]) -> bool:
    """Whether AOTAutograd, which is now compiling `module`, would only pass arguments and results on."""
    facts = torch._guards.TracingContext.get().fw_metadata
    sources = [node.meta.get("desc") for node in module.graph.find_nodes(op="placeholder")]
    return (
        sources == [PlainAOTInput(i) for i in range(len(inputs))]
        and module.graph.output_node().meta.get("desc")
        == [PlainAOTOutput(i) for i in range(len(facts.output_info))]
        and all(
            info.output_type.name in ("non_alias", "unsafe_view_alias") and not info.dynamic_dims
            for info in facts.output_info
        )
        and not any(
            info.mutates_data or info.mutates_metadata or info.mutates_storage_metadata
            for info in facts.input_info
        )
        and facts.grad_enabled_mutation is None
    )


def _written_inputs(module: GraphModule) -> Iterator[int]:
    """The positions, among Dynamo's inputs, of those that AOTAutograd will copy results into."""
    for result in module.graph.output_node().meta.get("desc", ()):
        source = getattr(result, "mutated_input", None)
        while source and not isinstance(source, PlainAOTInput):
            source = getattr(source, "base_of", None) or getattr(source, "base", None)
        if source:
            yield source.idx


def _sharing(inputs: Sequence[Any], written: Sequence[int]) -> list[tuple[int, int, int]]:
    """Each other input in the storage of a written one, with that one and the distance between them."""
    storages = [
        x.untyped_storage().data_ptr() if type(x) in _PLAIN and x.layout == torch.strided else 0
        for x in inputs
    ]
    counts = collections.Counter(storages)
    return [
        (i, j, inputs[j].data_ptr() - inputs[i].data_ptr())
        for i in written
        if storages[i] and counts[storages[i]] > 1
        for j, storage in enumerate(storages)
        if storage == storages[i] and j != i
    ]


def trace(module: GraphModule, inputs: Sequence[Any], compiler: Callable[..., Boxed]) -> Callable[..., Any]:
    """Calls `compiler` with the forward and the backward graph, and the `names` of the inputs."""
    names = [tidy_name(node.name) for node in module.graph.find_nodes(op="placeholder")]
    named = functools.partial(compiler, names=names)
    may_skip = not torch.is_grad_enabled() and not torch._C._is_any_autocast_enabled()
    bare: list[Boxed] = []
    written: list[int] = []

    def compile_forward(graph: GraphModule, examples: Sequence[Any]) -> Boxed:
        compiled = named(graph, examples)
        written.extend(_written_inputs(graph))
        bare.extend([compiled] * (may_skip and _needs_no_wrapper(graph, inputs)))
        return compiled

    roll_loops(module)
    _keep_attention_whole(module)
    wrapped = aot_autograd(
        fw_compiler=compile_forward, bw_compiler=named, partition_fn=partition, decompositions=_DECOMPOSITIONS
    )(module, inputs)
    if bare:  # The wrappers take longer than a small module's kernels.
        return lambda *arguments: bare[0](list(arguments))
    if not written:
        return wrapped
    # The graph holds only for inputs that overlap as these do, and Dynamo does not check that.
    traced = _sharing(inputs, written)
    return lambda *arguments: (wrapped if _sharing(arguments, written) == traced else module)(*arguments)


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `torch.compile` calls for each graph. docs/modules.md lists the options."""
    known = [field.name for field in dataclasses.fields(Options)]
    if unknown := sorted(set(options or ()) - set(known)):
        raise ValueError(f"despina has no option {unknown[0]!r}; it has {', '.join(known)}")
    if mode not in _MODES:
        raise ValueError(f"despina has no mode {mode!r}; it has {', '.join(filter(None, _MODES))}")
    chosen = dataclasses.replace(Options(tunes=_MODES[mode]), **options or {})
    return trace(module, example_inputs, functools.partial(Compiled, options=chosen))
