"""A launch as a node of a graph holds it: tensors, integers and floats, and a text for the rest.

`kernel[(n,)](x, out, n, BLOCK=64)` has the tensors [x, out], the integers [n, n] and this recipe:

    {"version": 1, "kernel": "model:kernel", "written": [1], "strays": false,
     "grids": [[[], [["integer", 0]]]],
     "args": [["tensor", 0], ["tensor", 1], ["integer", 1]],
     "kwargs": [["BLOCK", ["constant", 64]]]}

A grid that is a function has an entry in "grids" for each of the autotuner's configurations. "strays"
says that the kernel touches memory to which no argument leads, as through a table of pointers.
"""

from __future__ import annotations

import contextlib
import functools
import json
import pkgutil
import uuid
from collections.abc import Sequence
from typing import Any

import torch

from .._arguments import MockTensor, TensorWrapper
from ..errors import AutotunerError, CompilationError
from ..language import str_to_ty
from ..runtime._rehearsal import with_block_shapes
from ..runtime.autotuner import Autotuner, Heuristics
from ..runtime.jit import JITFunction, KernelInterface, kernel_tagged
from ..tools.tensor_descriptor import TensorDescriptor

VERSION = 1

_named: dict[str, Any] = {}  # A graph may run at any later time, so these are kept.
_names: dict[int, str] = {}
_trusted: set[str] = set()  # The recipes that are known to describe today's kernels.


def _name_of(thing: Any) -> str:
    """A name by which another process can import `thing`, or else one that only this process knows."""
    if id(thing) not in _names:
        source = getattr(thing, "base_fn", thing)
        name = f"{getattr(source, '__module__', '')}:{getattr(source, '__qualname__', '')}"
        try:
            found = pkgutil.resolve_name(name)
            while found is not thing and isinstance(found, KernelInterface):  # Inside a decorator.
                found, name = found.fn, name + ".fn"
        except (ImportError, AttributeError, ValueError):
            found = None
        if found is not thing or name in _named:
            name += f"#{uuid.uuid4().hex}"
        _named[name], _names[id(thing)] = thing, name
    return _names[id(thing)]


def _find(name: str) -> Any:
    if name in _named:
        return _named[name]
    if "#" in name:
        raise LookupError(
            f"this graph needs {name.partition('#')[0]}, which only the process that traced it has; "
            "define kernels, and the objects that they take, at the top level of a module"
        )
    return pkgutil.resolve_name(name)


def _build(item: Any, tensors: Sequence[Any], integers: Sequence[int], floats: Sequence[float]) -> Any:
    kind, *rest = item
    if kind in ("tensor", "integer", "float"):
        return (tensors if kind == "tensor" else integers if kind == "integer" else floats)[rest[0]]
    if kind == "constant":
        return rest[0]
    if kind == "type":
        return str_to_ty(rest[0])
    if kind == "object":
        return _find(rest[0])
    parts = [_build(part, tensors, integers, floats) for part in rest]
    if kind == "descriptor":
        return TensorDescriptor(parts[0], *map(list, parts[1:4]), parts[4])  # type: ignore[call-arg, arg-type]
    if kind == "reinterpreted":
        return TensorWrapper(*parts)
    if kind == "named tuple" and issubclass(parts[0], tuple):
        return parts[0](*parts[1:])
    return parts if kind == "list" else tuple(parts)


def cases_of(
    kernel: Any, positional: dict[str, Any], kwargs: dict[str, Any]
) -> tuple[JITFunction, list[tuple[dict[str, Any], dict[str, Any]]]]:
    """The @jit function under `kernel`'s decorators, and each set of arguments that they may add: what
    the autotuner chose, and that with what the heuristics make of it."""
    cases: list[tuple[dict[str, Any], dict[str, Any]]] = [({}, {})]
    while not isinstance(kernel, JITFunction):
        outer, cases = cases, []
        for tuned, added in outer:
            if isinstance(kernel, Autotuner):
                configs = list(kernel.configs)
                if kernel.early_config_prune and len(configs) > 1:  # It may make new ones.
                    configs += kernel.early_config_prune(list(configs), positional, **kwargs, **added)
                for config in configs:
                    cases.append(({**tuned, **config.all_kwargs()}, {**added, **config.all_kwargs()}))
                continue
            if isinstance(kernel, Heuristics):
                for name, rule in kernel.values.items():
                    added[name] = rule({**positional, **kwargs, **added})
            cases.append((tuned, added))
        kernel = kernel.fn
    return kernel, cases


def _effects(kernel: Any, cases: list[dict[str, Any]]) -> tuple[set[int], bool]:
    """The addresses of the arrays that the kernel writes in any of `cases`, and whether it strays."""
    configs = []
    while not isinstance(kernel, JITFunction):
        configs += kernel.configs if isinstance(kernel, Autotuner) else []
        kernel = kernel.fn
    addresses: set[int] = set()
    strays = False
    tried = []
    for named in cases:
        parameters = {name: value for name, value in named.items() if name in kernel.arg_names}
        if parameters in tried:
            continue
        tried.append(parameters)
        hooks = (c.pre_hook for c in configs if c.pre_hook and c.kwargs.items() <= named.items())
        with contextlib.suppress(CompilationError):  # The launch reports it, or leaves this case out.
            written, touches_others = kernel._launcher.targets(
                (1,), **with_block_shapes(named, next(hooks, None))
            )
            addresses.update(written)
            strays |= touches_others
    return addresses, strays


def write(tag: str, call: Any, cases: Any, dtypes: Sequence[torch.dtype], *objects: Any) -> str:
    """`call` has the arguments, keywords and grids, and each of `cases` what the decorators may add."""

    def settle(item: Any) -> Any:
        if not isinstance(item, (tuple, list)):
            return item
        if len(item) == 2 and item[0] in ("kernel", "held") and type(item[1]) in (int, str):
            thing = kernel_tagged(item[1]) if item[0] == "kernel" else objects[item[1]]
            return [
                "object",
                f"torch:{str(thing)[6:]}" if isinstance(thing, torch.dtype) else _name_of(thing),
            ]
        return [settle(part) for part in item]

    kernel = kernel_tagged(tag)
    (args, kwargs, grids), cases = settle(call), settle(cases)
    mocks = [MockTensor(dtype, address=16 * (i + 1)) for i, dtype in enumerate(dtypes)]
    numbers: Any = _Any(3), _Any(3.0)
    given = [*zip(kernel.arg_names, args, strict=False), *kwargs]
    named = [{name: _build(item, mocks, *numbers) for name, item in (*given, *case)} for case in cases]
    addresses, strays = _effects(kernel, named)
    # A node that changed nothing would be dropped, and one that strays must keep its place.
    written = [i for i, mock in enumerate(mocks) if strays or not addresses or mock.address in addresses]
    recipe = {"version": VERSION, "kernel": _name_of(kernel), "written": written, "strays": strays}
    text = json.dumps(recipe | {"args": args, "kwargs": kwargs, "grids": grids})
    _trusted.add(text)
    return text


class _Any:
    """Stands for numbers that are not known yet."""

    def __init__(self, value: float) -> None:
        self._value = value

    def __getitem__(self, _: int) -> float:
        return self._value


@functools.lru_cache(maxsize=4096)
def read(text: str) -> dict[str, Any]:
    recipe = json.loads(text)
    if recipe["version"] != VERSION:
        raise ValueError("this graph was traced by a later release of Despina; upgrade it")
    return recipe


def in_order(text: str, inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> list[torch.Tensor]:
    tensors = list(inputs)
    for place, tensor in zip(read(text)["written"], outputs, strict=True):
        tensors.insert(place, tensor)
    return tensors


def run(
    text: str,
    inputs: list[torch.Tensor],
    outputs: list[torch.Tensor],
    integers: list[int],
    floats: list[float],
) -> None:
    recipe, tensors = read(text), in_order(text, inputs, outputs)
    build = functools.partial(_build, tensors=tensors, integers=integers, floats=floats)
    kernel = _find(recipe["kernel"])

    def grid_for(meta: dict[str, Any]) -> tuple[int, ...]:
        for tuned, extents in recipe["grids"]:
            if all(meta[name] == build(item) for name, item in tuned):
                return tuple(map(build, extents))
        raise AutotunerError(
            f"{recipe['kernel']} took a configuration that it did not have when its grid was traced"
        )

    is_tuned = any(tuned for tuned, _ in recipe["grids"])
    args, kwargs = list(map(build, recipe["args"])), {name: build(item) for name, item in recipe["kwargs"]}
    if text not in _trusted:
        positional = dict(zip(kernel.arg_names, args, strict=False))
        cases = [positional | kwargs | added for _, added in cases_of(kernel, positional, kwargs)[1]]
        addresses, strays = _effects(kernel, cases)
        if strays > recipe["strays"] or not addresses <= {tensor.data_ptr() for tensor in outputs}:
            raise ValueError(
                f"{recipe['kernel']} touches tensors that it did not when this graph was traced; trace it again"
            )
        _trusted.add(text)
    kernel[grid_for if is_tuned else grid_for({})](*args, **kwargs)
