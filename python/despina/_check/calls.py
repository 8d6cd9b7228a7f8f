"""Calls a model, and records all that the call did as plain tensors on the host.

The reference, its float64 copy and the solution all go through here, so that they are treated alike.
"""

from __future__ import annotations

import contextlib
import dataclasses
import numbers
from collections.abc import Callable, Iterator
from typing import Any, TypedDict

import numpy as np
import torch
from torch.utils import _pytree as pytree

from . import weights
from .problem import reseed

Mode = contextlib.AbstractContextManager[Any]  # In force while the model runs, and at no other time.
_NO_MODE = contextlib.nullcontext()


class Effects(TypedDict):
    outputs: dict[str, torch.Tensor | str]
    changed_inputs: dict[str, torch.Tensor]
    changed_weights: dict[str, torch.Tensor]
    input_gradients: dict[str, torch.Tensor]
    weight_gradients: dict[str, torch.Tensor]


def describe(thing: Any) -> str:
    if isinstance(thing, torch.Tensor):
        return f"{str(thing.dtype).removeprefix('torch.')} {list(thing.shape)}"
    return repr(thing) if isinstance(thing, (int, float)) else type(thing).__name__


def describe_inputs(inputs: list[Any]) -> list[str]:
    return [describe(leaf) for leaf in pytree.tree_leaves(inputs)]


def _leaves(name: str, tree: Any) -> Iterator[tuple[str, Any]]:
    for path, leaf in pytree.tree_leaves_with_path(tree):
        if dataclasses.is_dataclass(leaf):
            for field in dataclasses.fields(leaf):
                yield from _leaves(f"{name}{pytree.keystr(path)}.{field.name}", getattr(leaf, field.name))
        else:
            yield name + pytree.keystr(path), leaf


def tensors_in(name: str, tree: Any) -> dict[str, torch.Tensor]:
    return {path: leaf for path, leaf in _leaves(name, tree) if isinstance(leaf, torch.Tensor)}


def ask_for_gradients(inputs: list[Any]) -> None:
    """Of every floating-point input, unless the problem has said which."""
    tensors = tensors_in("", inputs).values()
    if not any(tensor.requires_grad for tensor in tensors):
        for tensor in tensors:
            tensor.requires_grad_(tensor.is_floating_point() or tensor.is_complex())


def to_host(tensor: torch.Tensor) -> torch.Tensor:
    """A dense copy, with no subclass and no lazy flag."""
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor.detach().to_dense())


def _record(leaf: Any) -> torch.Tensor | str:
    if isinstance(leaf, (numbers.Number, np.ndarray, np.bool_)):
        leaf = torch.from_numpy(np.array(leaf))
    return to_host(leaf) if isinstance(leaf, torch.Tensor) else repr(leaf)


def _changes(before: dict[str, torch.Tensor], now: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    def is_same(a: torch.Tensor, b: torch.Tensor) -> bool:
        return describe(a) == describe(b) and torch.equal(*(x.flatten().view(torch.uint8) for x in (a, b)))

    copies = ((name, to_host(tensor)) for name, tensor in now.items())
    return {name: copy for name, copy in copies if name not in before or not is_same(before[name], copy)}


def _layout(tensor: torch.Tensor) -> object:
    is_dense = tensor.layout == torch.strided
    return is_dense and (
        describe(tensor),
        tensor.stride(),
        tensor.storage_offset(),
        tensor.untyped_storage().nbytes(),
    )


class Caller:
    """A model, and the inputs of its last call."""

    def __init__(self, model: torch.nn.Module, backward: bool) -> None:
        self.model, self.backward = model, backward
        self._inputs: list[Any] = []
        self._slopes: dict[str, torch.Tensor] = {}

    def _refill(self, inputs: list[Any]) -> None:
        """New values go in the last call's tensors, as in a loop that reuses its buffers. An answer
        that was remembered by address is then wrong."""
        old, new = tensors_in("", self._inputs), tensors_in("", inputs)
        fits = old.keys() == new.keys() and all(
            _layout(new[name]) and _layout(old[name]) == _layout(new[name]) for name in new
        )
        if not fits:
            self._inputs = inputs
            return
        for name, tensor in old.items():
            tensor.untyped_storage().copy_(new[name].untyped_storage())
            torch.autograd.graph.increment_version(tensor)
        reused = {id(new[name]): old[name] for name in new}
        self._inputs = pytree.tree_map(lambda leaf: reused.get(id(leaf), leaf), inputs)

    def _slope(self, name: str, output: torch.Tensor, seed: int) -> torch.Tensor:
        """The gradient that reaches an output. Every float type holds it, so all models get the same."""
        if name not in self._slopes:
            generator = torch.Generator().manual_seed((seed + sum(name.encode())) % 2**63)
            steps = torch.randint(-128, 128, output.shape, generator=generator, device="cpu")
            self._slopes[name] = ((2 * steps + 1) / 128).to(output.device, output.dtype)
        return self._slopes[name]

    def _sources(self) -> dict[tuple[str, str], torch.Tensor]:
        groups = {"input": tensors_in("input", self._inputs), "weight": weights.named(self.model)}
        return {(group, name): x for group in groups for name, x in groups[group].items() if x.requires_grad}

    def _run(self, seed: int, mode: Mode) -> tuple[Any, dict[tuple[str, str], torch.Tensor | None]]:
        with torch.set_grad_enabled(self.backward), mode:
            returned = self.model(*self._inputs)
        if not self.backward:
            return returned, {}
        sources = self._sources()
        outputs = {name: x for name, x in tensors_in("output", returned).items() if x.requires_grad}
        for source in sources.values():
            source.grad = None
        if outputs:
            slopes = [self._slope(name, output, seed) for name, output in outputs.items()]
            with mode:
                torch.autograd.backward(list(outputs.values()), slopes)
        return returned, {key: source.grad for key, source in sources.items()}

    def repeatable(self, inputs: list[Any]) -> Callable[..., None]:
        """A call with none of the recording, to be watched or timed."""
        self._inputs, self._slopes = inputs, {}

        def call(mode: Mode = _NO_MODE) -> None:
            self._run(0, mode)
            for source in sources:  # Gradients count towards the next call's memory.
                source.grad = None

        sources = list(self._sources().values()) if self.backward else []
        return call

    def call(self, inputs: list[Any], seed: int, mode: Mode = _NO_MODE) -> Effects:
        self._refill(inputs)
        self._slopes = {}

        def state() -> list[dict[str, torch.Tensor]]:
            return [tensors_in("input", self._inputs), weights.named(self.model)]

        before = [{name: to_host(tensor) for name, tensor in group.items()} for group in state()]
        reseed(seed)
        returned, gradients = self._run(seed, mode)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()  # The work of every stream is part of the call.
        changed_inputs, changed_weights = map(_changes, before, state())
        sources = self._sources()

        def gradients_of(wanted: str) -> dict[str, torch.Tensor]:
            return {
                name: to_host(torch.zeros_like(sources[group, name]) if gradient is None else gradient)
                for (group, name), gradient in gradients.items()
                if group == wanted
            }

        return Effects(
            outputs={name: _record(leaf) for name, leaf in _leaves("output", returned)},
            changed_inputs=changed_inputs,
            changed_weights=changed_weights,
            input_gradients=gradients_of("input"),
            weight_gradients=gradients_of("weight"),
        )
