"""Rolls unrolled loops up again, as PyTorch's `scan` operator, before AOTAutograd spends time on them.

    for t in range(T):                     def body(h, x_t, scale_t):
        h = h * (t / T) + x[:, t]    =>        h = h * scale_t + x_t
        out.append(h)                          return h, h
    y = torch.stack(out, 1)                _, y = scan(body, h, [x.movedim(1, 0), scales])

A loop that does anything else stays as it is.
"""

from __future__ import annotations

import dataclasses
import logging
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._higher_order_ops import partitioner
from torch.fx import Graph, GraphModule, Node, Proxy
from torch.fx.node import map_aggregate
from torch.fx.proxy import GraphAppendingTracer
from torch.utils._python_dispatch import TorchDispatchMode

from ._adjoint import can_differentiate, scan
from ._periods import Trips, fake_of, find_loops, leaves_of, storages_of
from ._updates import make_updates_functional

# PyTorch 2.11 sets this log to DEBUG, and so prints the graphs of each loop that it differentiates.
partitioner.logger.setLevel(logging.NOTSET)

_ARITHMETIC = {operator.add, operator.sub, operator.mul, operator.truediv}
# The types in which an operator treats a number as it does a tensor with no dimensions.
_EXACT = torch.float32, torch.float64, torch.int32, torch.int64


class _Outer:
    """Makes proxies of the nodes around a loop."""

    def __init__(self, graph: Graph, replaced: dict[Node, Node]) -> None:
        self.tracer, self._replaced = GraphAppendingTracer(graph), replaced

    def __call__(self, node: Node) -> Any:
        return Proxy(self._replaced.get(node, node), self.tracer)

    def call(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        return self.tracer.create_proxy("call_function", function, args, kwargs)


_Recipe = Callable[[_Outer], Any]  # Makes a tensor in the graph around a loop.


class _Irregular(Exception):
    pass


class _Pure(TorchDispatchMode):
    """Refuses operators whose order or number matters to anything but their results."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        super().__init__()
        self._inputs = storages_of(inputs)
        # The backward pass computes the body again, and would draw other numbers.
        self._may_draw = not any(getattr(x, "requires_grad", False) for x in inputs)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        writes = op._schema.is_mutable and (
            len(op._schema.returns) != 1 or kwargs or storages_of(args[0]) & self._inputs
        )
        draws = torch.Tag.nondeterministic_seeded in op.tags and not self._may_draw
        if op.namespace not in ("aten", "prims", "prim") or writes or draws or "batch_norm" in op.name():
            raise _Irregular
        return op(*args, **kwargs or {})


@dataclasses.dataclass
class _Slices:
    """Parts of one tensor that advance along one dimension, at `base[index]` for all trips."""

    base: Node
    index: tuple[Any, ...]
    dim: int  # Of `base[index]`.
    is_reversed: bool
    window: tuple[int, int] | None  # The length and the step, if each trip takes a range.

    def read(self, outer: _Outer) -> Any:
        x = outer(self.base)[self.index]
        x = x.unfold(self.dim, *self.window).movedim(-1, self.dim + 1) if self.window else x
        x = x.movedim(self.dim, 0)
        return x.flip(0) if self.is_reversed else x


def _subscript(node: Node) -> tuple[Any, tuple[Any, ...]]:
    """What it indexes, and how."""
    base, *rest = node.args
    if node.target in ("select", torch.select) and len(rest) == 2 and type(rest[0]) is int:
        return base, (*[slice(None)] * (rest[0] % fake_of(base).dim()), rest[1])
    if node.target not in (operator.getitem, operator.setitem) or not isinstance(base, Node):
        raise _Irregular
    if base.target in ("unbind", torch.unbind):
        whole, dim = base.args[0], base.args[1] if len(base.args) > 1 else base.kwargs.get("dim", 0)
        return whole, (*[slice(None)] * (dim % fake_of(whole).dim()), rest[0])
    return base, rest[0] if isinstance(rest[0], tuple) else (rest[0],)


def _slices_of(nodes: Sequence[Node]) -> _Slices:
    if not all(node.args for node in nodes):
        raise _Irregular
    bases, indices = zip(*map(_subscript, nodes), strict=True)
    base, first, fake = bases[0], indices[0], fake_of(bases[0])
    leaves: list[Any] = []
    map_aggregate(indices, leaves.append)
    if (
        len(set(bases)) > 1
        or not isinstance(fake, torch.Tensor)
        or {len(index) for index in indices} != {len(first)}
    ):
        raise _Irregular
    if not all(type(leaf) is int or leaf is None or leaf is ... for leaf in leaves) or any(
        isinstance(part, (list, tuple)) for part in first
    ):
        raise _Irregular
    varying = [i for i, part in enumerate(first) if any(index[i] != part for index in indices)]
    if len(varying) != 1:
        raise _Irregular
    (place,) = varying
    hidden = fake.dim() - sum(part is not None and part is not ... for part in first)
    size = fake.shape[sum(hidden if part is ... else part is not None for part in first[:place])]
    dim = sum(hidden if part is ... else type(part) is not int for part in first[:place])
    parts = [index[place] for index in indices]
    is_range = isinstance(parts[0], slice)
    if {type(part) for part in parts} != {slice if is_range else int}:
        raise _Irregular
    if is_range and not isinstance(size, int):
        raise _Irregular
    ranges = [range(*part.indices(size)) if is_range else range(part, part + 1) for part in parts]
    if not is_range and min(parts) < 0:
        if not isinstance(size, int):
            raise _Irregular
        ranges = [range(part % size, part % size + 1) for part in parts]
    start, step, length = ranges[0].start, ranges[1].start - ranges[0].start, len(ranges[0])
    if (
        not step
        or not length
        or any(r != range(start + t * step, start + t * step + length) for t, r in enumerate(ranges))
    ):
        raise _Irregular
    low, high = sorted((start, ranges[-1].start))
    whole = slice(low, high + length, 1 if is_range else abs(step))
    return _Slices(
        base,
        (*first[:place], whole, *first[place + 1 :]),
        dim,
        step < 0,
        (length, abs(step)) if is_range else None,
    )


def _existing(node: Node) -> _Recipe:
    return lambda outer: outer(node)


def _zeros(like: torch.Tensor) -> _Recipe:
    return lambda outer: outer.call(torch.zeros, tuple(like.shape), dtype=like.dtype, device=like.device)


def _table(numbers: Sequence[Any], like: torch.Tensor) -> _Recipe:
    if like.dtype not in _EXACT or not (
        like.dtype.is_floating_point or all(abs(n) < 2**31 and type(n) is int for n in numbers)
    ):
        raise _Irregular
    return lambda outer: outer.call(torch.tensor, list(numbers), dtype=like.dtype, device=like.device)


def _stack(graph: Graph, nodes: Sequence[Node], dim: int) -> Node:
    """With the example value that a later loop will ask it for."""
    stack = graph.call_function(torch.stack, (list(nodes), dim))
    if all(fake_of(node) is not None for node in nodes):
        with fake_of(nodes[0]).fake_mode:
            stack.meta["example_value"] = torch.stack([fake_of(node) for node in nodes], dim)
    return stack


class _Roller:
    def __init__(self, trips: Trips) -> None:
        self.trips, self.columns = trips, list(zip(*trips.nodes, strict=True))
        self.body = Graph()
        self.made: dict[int, Node] = {}
        # The body's parameters, each with what the operator is given for it and an example.
        self.states: dict[int, tuple[Node, _Recipe, Any]] = {}
        self.sequences: list[tuple[Node, _Recipe, Any]] = []
        self.others: dict[Node, tuple[Node, _Recipe, Any]] = {}
        self.written: list[tuple[_Slices, Node]] = []  # What the body assigns to parts of tensors.
        self.collected: list[int] = []  # The nodes whose values on all trips are joined afterwards.
        self.joins: dict[Node, tuple[int, int]] = {}  # Who does, with which, and from where in its list.

        for j, start in trips.starts.items():
            self._add_state(j, _existing(start))
        for j in range(len(self.columns)):
            self._copy(j)
        self._find_uses()
        self.module = self._finish()

    def _parameter(self, recipe: _Recipe, fake: Any) -> tuple[Node, _Recipe, Any]:
        if not isinstance(fake, (torch.Tensor, torch.SymInt)):
            raise _Irregular
        return self.body.placeholder(f"p{len(self.body.nodes)}"), recipe, fake

    def _add_state(self, j: int, start: _Recipe) -> None:
        self.states[j] = self._parameter(start, fake_of(self.columns[j][-1]))

    def _add_sequence(self, recipe: _Recipe, fake: Any) -> Node:
        self.sequences.append(self._parameter(recipe, fake))
        return self.sequences[-1][0]

    def _operand(self, j: int, k: int, values: Sequence[Any]) -> Any:
        """For the leaf `k` of node `j`, which has these values on the trips."""
        first, node = values[0], self.columns[j][0]
        if (j, k) in self.trips.fresh:
            return self.made[self.trips.fresh[j, k]]
        if (j, k) in self.trips.carried:
            return self.states[self.trips.carried[j, k]][0]
        if isinstance(first, Node):
            if len(set(values)) > 1:
                return self._add_sequence(_slices_of(values).read, fake_of(first))
            if first not in self.others:
                self.others[first] = self._parameter(_existing(first), fake_of(first))
            return self.others[first][0]
        if len(set(map(repr, values))) == 1:
            return first
        like = fake_of(node)
        is_fill = node.target is torch.full and k == len(node.args[0])
        if not is_fill and (
            node.target not in _ARITHMETIC or fake_of(node.all_input_nodes[0]).dtype != like.dtype
        ):
            raise _Irregular
        with like.fake_mode:
            return self._add_sequence(_table(values, like), like.new_empty(()))

    def _copy(self, j: int) -> None:
        column = self.columns[j]
        node, leaves = column[0], list(zip(*map(leaves_of, column), strict=True))
        has_varying_number = any(type(each[0]) is int and len(set(each)) > 1 for each in leaves)
        if node.target is operator.setitem or (
            has_varying_number and node.target in (operator.getitem, "select", torch.select)
        ):
            if (j, 0) in self.trips.fresh or (j, 0) in self.trips.carried:
                raise _Irregular
            slices = _slices_of(column)
            if node.target is not operator.setitem:
                self.made[j] = self._add_sequence(slices.read, fake_of(node))
                return
            target = fake_of(slices.base)[node.args[1]]
            if (
                slices.window
                or not isinstance(node.args[2], Node)
                or str(target.shape) != str(getattr(fake_of(node.args[2]), "shape", ""))
            ):
                raise _Irregular
            self.written.append((slices, self._operand(j, len(leaves) - 1, leaves[-1])))
            return
        operands = iter([self._operand(j, k, values) for k, values in enumerate(leaves)])
        args, kwargs = map_aggregate((node.args, node.kwargs), lambda _: next(operands))
        if node.target is torch.full and len(args) > 1 and isinstance(args[1], Node):
            made = self.body.call_method("contiguous", (self.body.call_method("expand", (args[1], args[0])),))
        else:
            made = self.body.create_node(node.op, node.target, args, kwargs)
        made.meta.update(
            (key, node.meta[key]) for key in ("stack_trace", "nn_module_stack") if key in node.meta
        )
        self.made[j] = made

    def _find_uses(self) -> None:
        inside = {node for column in self.columns for node in column}
        for j, column in enumerate(self.columns):
            users = {user for node in column[:-1] for user in node.users} - inside
            for user in users:
                pieces = list(user.args[0]) if user.target in (torch.stack, torch.cat) and user.args else []
                at = pieces.index(column[0]) if column[0] in pieces else -1
                rest = pieces[:at] + pieces[at + len(column) :]
                if (
                    at < 0
                    or tuple(pieces[at : at + len(column)]) != column
                    or not set(rest).isdisjoint(column)
                ):
                    raise _Irregular
                if (
                    user in self.joins
                    or "out" in user.kwargs
                    or fake_of(user) is None
                    or not fake_of(user).is_contiguous()
                ):
                    raise _Irregular
                self.joins[user] = len(self.collected), at
            if users:
                self.collected.append(j)
            if set(column[-1].users) - inside - users:
                fake = fake_of(column[-1])
                # The last value becomes a tensor of its own, so it must have been one.
                if (
                    not isinstance(fake, torch.Tensor)
                    or fake._is_view()
                    or any(fake is fake_of(x) for x in column[-1].all_input_nodes)
                ):
                    raise _Irregular
                if j not in self.states:
                    if not fake.is_contiguous() or not all(isinstance(size, int) for size in fake.shape):
                        raise _Irregular
                    self._add_state(j, _zeros(fake))

    def _finish(self) -> GraphModule:
        if not self.sequences:  # The operator counts the trips by one.
            like = next(iter(self.states.values()))[2]
            with like.fake_mode:
                counter = like.new_empty((), dtype=torch.int32)
            self._add_sequence(_table(range(len(self.trips.nodes)), counter), counter)
        parameters, _, fakes = zip(*self.states.values(), *self.sequences, *self.others.values(), strict=True)
        for parameter in reversed(parameters):
            if parameter is not (front := next(iter(self.body.nodes))):
                front.prepend(parameter)
        targets = [storages_of(fake_of(slices.base)) for slices, _ in self.written]
        # A later call's inputs may overlap in any way.
        inputs = self.columns[0][0].graph.find_nodes(op="placeholder")
        read = storages_of(
            [fakes, list(map(fake_of, inputs)), [fake_of(start) for start in self.trips.starts.values()]]
        )
        if any(target & read for target in targets) or len(set().union(*targets)) < len(targets):
            raise _Irregular
        # The operator wants results that share no memory.
        results = [self.made[j] for j in (*self.states, *self.collected)] + [
            value for _, value in self.written
        ]
        self.body.output([self.body.call_method("clone", (result,)) for result in results])
        module = GraphModule(torch.nn.Module(), self.body)
        try:
            with fakes[0].fake_mode, torch.no_grad(), _Pure(fakes):
                nexts = module.forward(*fakes)
        except RuntimeError as error:
            raise _Irregular from error
        if any(
            str(a.stride()) != str(b.stride()) for a, b in zip(nexts[: len(self.states)], fakes, strict=False)
        ):
            raise _Irregular
        if not can_differentiate(module.forward, fakes, len(self.states) + len(self.sequences)):
            raise _Irregular
        return module

    def replace(self, owner: GraphModule, replaced: dict[Node, Node]) -> None:
        graph, first = owner.graph, self.trips.nodes[0][0]
        outer, name = _Outer(graph, replaced), f"body_of_{first.name}"
        owner.add_module(name, self.module)
        with graph.inserting_before(first):
            groups = self.states.values(), self.sequences, self.others.values()
            starts, sequences, others = ([recipe(outer) for _, recipe, _ in group] for group in groups)
            # Two states may start from one tensor, and the operator's inputs may not overlap.
            starts = [start.clone() for start in starts]
            given = [self.columns[j][0] for j in (*self.states, *self.collected)]
            given += [node.args[2] for node in self.trips.nodes[0] if node.target is operator.setitem]
            has_gradient = [fake_of(node).requires_grad for node in given]
            body = outer(graph.get_attr(name))
            loop = outer.call(scan, body, starts, sequences, tuple(others), has_gradient)
            loop.node.meta.update((key, first.meta[key]) for key in ("stack_trace",) if key in first.meta)
            results = [loop[i] for i in range(len(given))]
            for (slices, _), values in zip(
                self.written, results[len(results) - len(self.written) :], strict=True
            ):
                values = values.flip(0) if slices.is_reversed else values
                outer.call(operator.setitem, outer(slices.base), slices.index, values.movedim(0, slices.dim))
        for user, (number, at) in self.joins.items():
            dim = (user.args[1] if len(user.args) > 1 else user.kwargs.get("dim", 0)) % fake_of(user).dim()
            with graph.inserting_before(user):
                listed, middle = user.args[0], results[len(self.states) + number].movedim(0, dim)
                before, after = listed[:at], listed[at + len(self.trips.nodes) :]
                if user.target is torch.stack:
                    before, after = ([_stack(graph, part, dim)] if part else [] for part in (before, after))
                else:
                    middle = middle.flatten(dim, dim + 1)
                joined = torch.cat([*map(outer, before), middle, *map(outer, after)], dim).contiguous().node
            joined.meta = user.meta
            replaced[user] = joined
            user.replace_all_uses_with(joined)
            graph.erase_node(user)
        for j, result in zip(self.states, results, strict=False):
            last = self.columns[j][-1]
            replaced[last], result.node.meta = result.node, last.meta
            last.replace_all_uses_with(result.node)
        for trip in reversed(self.trips.nodes):
            for node in reversed(trip):
                graph.erase_node(node)


def roll_loops(module: GraphModule) -> None:
    nodes = list(module.graph.nodes)
    # A body is traced outside these contexts.
    if torch._C._is_any_autocast_enabled() or any("autocast" in str(node.target) for node in nodes):
        return
    make_updates_functional(nodes)
    replaced: dict[Node, Node] = {}
    for trips in list(find_loops(nodes)):
        try:
            roller = _Roller(trips)
        except _Irregular:
            continue
        roller.replace(module, replaced)
    has_rolled = any(node._erased for node in nodes)
    for node in reversed(module.graph.nodes):
        if not node.users and node.target in (operator.getitem, "unbind", torch.unbind) and has_rolled:
            module.graph.erase_node(node)
    module.recompile()
