"""Turns a launch that PyTorch is tracing into one call of the operator `despina::launch`.

Dynamo reads this code in place of the launcher's, and the tracers that work through the dispatcher
run it. So it keeps to the Python that Dynamo knows, and leaves the rest to `recipe.write`.
"""

from __future__ import annotations

import functools
import hashlib
import json
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensorMode

from .. import _native, next_power_of_2
from .._arguments import TensorWrapper
from ..language import constexpr, dtype
from ..runtime.autotuner import Autotuner, Heuristics
from ..runtime.jit import JITFunction, KernelInterface
from ..tools.tensor_descriptor import TensorDescriptor
from . import recipe

_library = torch.library.Library("despina", "FRAGMENT")
_library.define(
    "launch(str recipe, Tensor[] inputs, Tensor(a!)[] outputs, SymInt[] integers, float[] floats) -> ()",
    tags=[torch.Tag.needs_exact_strides],
)
_library.impl("launch", recipe.run, "CompositeExplicitAutograd")
_library.impl("launch", torch.library.fallthrough_kernel, "Autograd")  # As in a launch that is not traced.
_library.impl("launch", lambda *_: None, "Meta")


@torch.library.register_torch_dispatch("despina::launch", FunctionalTensorMode, lib=_library)
def _keep_overlaps(mode: Any, op: Any, kinds: Any, args: Any, kwargs: Any) -> Any:
    """The graph may give the kernel copies of its outputs. An input that is a view of the same tensor
    must then be a view of the same copy, so it counts as an output."""
    from torch._higher_order_ops.auto_functionalize import get_base

    def root(tensor: torch.Tensor) -> int:
        return id(tensor if (base := get_base(tensor)) is None else base)

    text, inputs, outputs, *numbers = args
    tensors, roots = recipe.in_order(text, inputs, outputs), set(map(root, outputs))
    written = [i for i, tensor in enumerate(tensors) if root(tensor) in roots]
    text = json.dumps(recipe.read(text) | {"written": written})
    return mode.__torch_dispatch__(op, kinds, (text, *_divide(text, tensors), *numbers), kwargs)


def _constant(function: Any) -> Any:
    """As `torch.compiler.assume_constant_result`, which would take seconds to import Dynamo."""
    function._dynamo_marked_constant = True
    return function


@_constant
def _write_recipe(*parts: Any) -> str:
    return recipe.write(*parts)


@_constant
def _is_written(text: str, place: int) -> bool:
    return place in recipe.read(text)["written"]


@_constant
def _strays(text: str) -> bool:
    return recipe.read(text)["strays"]


def _divide(text: str, tensors: list[torch.Tensor]) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """The inputs and the outputs."""
    inputs = [tensor for i, tensor in enumerate(tensors) if not _is_written(text, i)]
    return inputs, [tensor for i, tensor in enumerate(tensors) if _is_written(text, i)]


class _Operands:
    """Takes out of a launch's arguments what a graph may vary, and gives the rest as constants."""

    def __init__(self) -> None:
        self.tensors: list[torch.Tensor] = []
        self.integers: list[int] = []
        self.floats: list[float] = []
        self.objects: list[Any] = []

    def take(self, value: Any, is_constant: bool = False) -> tuple[Any, ...]:
        from torch.fx.experimental.symbolic_shapes import guard_scalar, statically_known_true

        if isinstance(value, torch.Tensor):
            self.tensors.append(value)
            return "tensor", len(self.tensors) - 1
        if value is None or type(value) is str:
            return "constant", value
        if type(value) in (bool, torch.SymBool):
            return "constant", guard_scalar(value)
        if type(value) in (int, torch.SymInt):
            if is_constant or statically_known_true(value > 2**63 - 1):
                return "constant", guard_scalar(value)
            self.integers.append(value)
            return "integer", len(self.integers) - 1
        if type(value) in (float, torch.SymFloat):
            if is_constant:
                return "constant", guard_scalar(value)
            self.floats.append(value)
            return "float", len(self.floats) - 1
        if isinstance(value, (tuple, list)):
            parts = [self.take(element, is_constant) for element in value]
            if hasattr(value, "_fields"):
                return "named tuple", self.take(type(value)), *parts
            return "list" if isinstance(value, list) else "tuple", *parts
        if isinstance(value, constexpr):
            return self.take(value.value, is_constant=True)
        if isinstance(value, dtype):
            return "type", value.__despina_type__
        if isinstance(value, KernelInterface):
            return "kernel", value._tag
        if isinstance(value, TensorWrapper):
            return "reinterpreted", self.take(value.base), self.take(value.dtype)
        if isinstance(value, TensorDescriptor):
            place = self.take(value.base), self.take(value.shape), self.take(value.strides)
            return "descriptor", *place, self.take(value.block_shape, True), self.take(value.padding)
        self.objects.append(value)
        return "held", len(self.objects) - 1


def _record(
    kernel: KernelInterface, grid: Any, args: Sequence[Any], kwargs: dict[str, Any], can_break: bool
) -> str | None:
    """Returns the recipe, or None if the launch has no place in the graph."""
    if getattr(kernel, "_is_foreign", False):
        return None
    names = kernel.arg_names
    positional = dict(zip(names, args))  # noqa: B905
    function, cases = recipe.cases_of(kernel, positional, kwargs)
    operands = _Operands()

    def take(named: dict[str, Any]) -> list[tuple[str, Any]]:
        return [(name, operands.take(v, name not in function._run_time_names)) for name, v in named.items()]

    def take_grid(extents: Any) -> list[Any]:
        return [operands.take(e) for e in (extents if isinstance(extents, (tuple, list)) else [extents])]

    if len(args) > len(names):
        raise TypeError(f"{function.__name__} takes {len(names)} arguments, but {len(args)} were given")
    given = [item for _, item in take(positional)], take(kwargs)
    if not operands.tensors:
        return None
    grids = []
    if callable(grid):
        for tuned, added in cases:
            extents = grid({**function._defaults, **positional, **kwargs, **added})
            chosen = [(name, operands.take(v, True)) for name, v in tuned.items() if name in names]
            grids.append((chosen, take_grid(extents)))
    else:
        grids.append(([], take_grid(grid)))
    additions = [take(added) for _, added in cases]
    dtypes = [tensor.dtype for tensor in operands.tensors]
    text = _write_recipe(kernel._tag, (*given, grids), additions, dtypes, *operands.objects)
    if can_break and _strays(text):  # The graph would move its other work across the launch.
        return None
    inputs, outputs = _divide(text, operands.tensors)
    torch.ops.despina.launch.default(text, inputs, outputs, operands.integers, operands.floats)
    return text


# What Dynamo reads in place of each function.


@torch._disable_dynamo
def _launch_outside(kernel: KernelInterface, grid: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return kernel.run(*args, grid=grid, warmup=False, **kwargs)


def _launch_for_dynamo(kernel: KernelInterface, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
    # After a break in the graph, Python itself may run this.
    if torch.compiler.is_compiling() and _record(kernel, grid, args, kwargs, can_break=True):
        return None
    return _launch_outside(kernel, grid, args, kwargs)


def _subscript_for_dynamo(kernel: KernelInterface, grid: Any) -> Callable[..., Any]:
    return functools.partial(_launch_for_dynamo, kernel, grid)


def _run_for_dynamo(run: Callable[..., Any]) -> Callable[..., Any]:
    outside = torch._disable_dynamo(lambda *args, **kwargs: run(*args, **kwargs))

    def substitute(
        kernel: KernelInterface, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any
    ) -> Any:
        if (
            torch.compiler.is_compiling()
            and not warmup
            and _record(kernel, grid, args, kwargs, can_break=True)
        ):
            return None
        return outside(kernel, *args, grid=grid, warmup=warmup, **kwargs)

    return substitute


def _next_power_of_2_for_dynamo(n: int) -> int:
    """Comparisons let one graph serve every size that has the same answer."""
    power = 1
    while power < n:
        power *= 2
    return power if n > 0 else 0


for _function, _substitute in (
    (KernelInterface.__getitem__, _subscript_for_dynamo),
    (JITFunction.__getitem__, _subscript_for_dynamo),
    (next_power_of_2, _next_power_of_2_for_dynamo),
    *((kind.run, _run_for_dynamo(kind.run)) for kind in (JITFunction, Autotuner, Heuristics)),
):
    vars(_function)["_torchdynamo_inline"] = _substitute


# The tracers that work through the dispatcher.


def _divert(kernel: KernelInterface, grid: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Called at each launch while the dispatcher is watched. Modes that only observe see no launch."""
    # TorchScript drops an operator that only writes to a list of tensors. It does call an autograd.Function
    # again, which is known by its turning forward gradients off.
    if torch._C._is_tracing() and torch._C._is_fwd_grad_enabled():
        raise RuntimeError(
            "torch.jit.trace would lose this launch; use torch.export, or launch in an autograd.Function"
        )
    keys = torch._C._TorchDispatchModeKey
    is_traced = any(
        torch._C._get_dispatch_mode(key) for key in (keys.PROXY, keys.FAKE, keys.FUNCTIONAL)
    ) or torch._C._dispatch_tls_is_dispatch_key_included(torch.DispatchKey.PreDispatch)
    text = _record(kernel, grid, args, kwargs, can_break=False) if is_traced else None
    if text and torch._guards.TracingContext.try_get():
        _enter_in_cache_key(text)
    return text is not None


def _enter_in_cache_key(text: str) -> None:
    """PyTorch's caches know a `triton_op` only by its name, and would give back the recipe of a kernel
    that has since been edited. Their keys do hold this setting."""
    from torch._inductor import config

    entry = {"despina." + hashlib.sha256(text.encode()).hexdigest(): ""}
    config.unsafe_marked_cacheable_functions = config.unsafe_marked_cacheable_functions | entry


_native.watch_dispatcher(
    [int(torch._C._dispatch_key_parse(name)) for name in ("Python", "PreDispatch", "Tracer")], _divert
)


def _admit_to_wrap_triton(wrap_triton: Any) -> None:
    """Makes PyTorch's `wrap_triton` give back Despina's kernels as they are, since they need no wrapper.

    A library may have imported the function already, so it is changed in place.
    """

    def replacement(triton_kernel: Any, /, *, _ours: Any, _theirs: Any) -> Any:
        return triton_kernel if isinstance(triton_kernel, _ours) else _theirs(triton_kernel)

    original = types.FunctionType(wrap_triton.__code__, wrap_triton.__globals__)
    wrap_triton.__kwdefaults__ = {"_ours": KernelInterface, "_theirs": original}
    wrap_triton.__code__ = replacement.__code__


_admit_to_wrap_triton(torch.library.wrap_triton)
