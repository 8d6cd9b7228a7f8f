"""From AOTAutograd's graph to the graph dialect, and to Python for whatever is left to PyTorch."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import operator
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._prims_common import is_non_overlapping_and_dense_or_false
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from ._builder import ELEMENTS, Builder, Value, quoted
from ._loops import HostLoop, lower_loop
from ._names import author_name, location_of
from ._rules import NOT_DECOMPOSED, RULES
from ._sizes import BetterChannelsLast, Unsupported, same

aten = torch.ops.aten
_SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool


@dataclasses.dataclass(eq=False)
class Item:
    """One result of a node, in each of the forms that it has so far."""

    fake: Any
    name: str
    location: str = "unknown"
    value: Value | None = None
    host: str | None = None  # The expression for it in Python,
    after: str | None = None  # once this op of the graph is done.
    base: Item | None = None  # Whose memory it is a view of.
    call: HostCall | None = None  # That gave it, until its sizes are checked.
    constant: Any = None  # A tensor of one element that is known now.


@dataclasses.dataclass
class HostCall:
    operator: str
    reason: str
    lines: list[str]


class _Decomposing(TorchDispatchMode):
    """Lowers each operator that a decomposition calls."""

    def __init__(self, translator: Translator, operands: Sequence[Item]) -> None:
        super().__init__()
        self.translator = translator
        self.items = {id(item.fake): item for item in operands}

    def item_of(self, fake: Any) -> Item:
        if id(fake) not in self.items:
            raise Unsupported("its decomposition makes a tensor of its own")
        return self.items[id(fake)]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op._schema.is_mutable or torch.Tag.data_dependent_output in op.tags:
            raise Unsupported("no rule lowers it")
        result = op(*args, **kwargs or {})
        if any(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(result)):
            args, kwargs = pytree.tree_map_only(torch.Tensor, self.item_of, (args, kwargs or {}))
            items = pytree.tree_leaves(self.translator.lower(op, args, kwargs, result))
            self.items.update((id(item.fake), item) for item in items if item)
        return result


def _is_dense(fake: Any) -> bool:
    return same(fake.storage_offset(), 0) and is_non_overlapping_and_dense_or_false(fake)


class Translator:
    """`compile_body` serves the loops that the host must run. `on_host` are known to be among them."""

    def __init__(
        self,
        module: GraphModule,
        input_names: Sequence[str],
        compile_body: Callable[[GraphModule], Callable[[list[Any]], Sequence[Any]]],
        on_host: Collection[Node] = (),
    ) -> None:
        self.module, self._compile_body, self._on_host = module, compile_body, on_host
        self.loops: list[Node] = []  # The loop of each state.
        nodes = list(module.graph.nodes)
        fakes = [leaf for node in nodes for leaf in pytree.tree_leaves(node.meta.get("val"))]
        devices = [fake.device for fake in fakes if isinstance(fake, torch.Tensor)]
        self.graph = Builder(next((d for d in devices if d.type == "cuda"), torch.device("cpu")))
        self.parameters: list[str] = []
        self.calls: list[HostCall] = []
        self.constants: dict[str, Any] = {}  # The objects that the Python names.
        self.results = ""
        self._input_names = input_names
        self._items: dict[Node, Any] = {}
        self._names: dict[str, int] = {}
        # These operators see the gaps between a tensor's elements.
        self._keeps_gaps = any("as_strided" in str(node.target) for node in nodes)
        placeholders = module.graph.find_nodes(op="placeholder")
        self._items.update((node, self._visit_placeholder(node)) for node in placeholders)
        self._offer_symbols(list(self._items.values()))
        for node in (node for node in nodes if node.op != "placeholder"):
            self.graph.location = location_of(node)
            self._items[node] = getattr(self, f"_visit_{node.op}")(node)

    def _fresh(self, wish: str) -> str:
        """A variable for the host. Each ends in an underscore and a number, as no other name does."""
        stem = re.sub(r"\W|^(?=\d)", "_", wish, flags=re.ASCII)
        self._names[stem] = self._names.get(stem, 0) + 1
        return f"{stem}_{self._names[stem]}"

    def _offer_symbols(self, inputs: Sequence[Item]) -> None:
        """Strides come last, and those of dimensions with one element never, since they may be anything."""
        tensors = [x for x in inputs if isinstance(x.fake, torch.Tensor) and x.fake.layout == torch.strided]
        dims = [(x.fake, x.host, dim) for x in tensors for dim in range(x.fake.dim())]
        for fake, host, dim in dims:
            self.graph.symbols.offer(fake.shape[dim], f"{host}.size({dim})")
        for x in inputs:
            self.graph.symbols.offer(x.fake, str(x.host))
        for fake, host, dim in dims:
            if not same(fake.shape[dim], 1):
                self.graph.symbols.offer(fake.stride(dim), f"{host}.stride({dim})")

    def _visit_placeholder(self, node: Node) -> Item:
        position = getattr(node.meta.get("desc"), "idx", None)
        is_named = type(node.meta.get("desc")).__name__ == "PlainAOTInput" and self._input_names
        name = (
            self._input_names[position]
            if is_named and position is not None
            else re.sub(r"_\d+$", "", node.name)
        )
        fake, host = node.meta.get("val"), self._fresh(name)
        self.parameters.append(host)
        return Item(fake, name, quoted(name), host=host)

    def _visit_get_attr(self, node: Node) -> Item:
        thing = operator.attrgetter(node.target)(node.graph.owning_module)
        return Item(
            node.meta.get("val", thing), "constant", quoted("constant"), host=self._name_object(thing)
        )

    def _visit_output(self, node: Node) -> None:
        self.results = self._render(list(self._look_up(node.args[0])), [])

    def _look_up(self, arguments: Any) -> Any:
        return torch.fx.node.map_arg(arguments, self._items.__getitem__)

    def _visit_call_function(self, node: Node) -> Any:
        op, fake = node.target, node.meta.get("val")
        args, kwargs = self._look_up((node.args, node.kwargs))
        if op is operator.getitem and isinstance(args[0], (list, tuple)):
            return args[0][args[1]]
        if isinstance(fake, (*_SYMBOLIC, int)) and not free_unbacked_symbols(fake):
            try:
                return Item(fake, node.name, host=f"({self.graph.symbols.host(fake)})")
            except Unsupported:
                pass
        if folded := self._fold(op, args, kwargs, fake):
            return folded
        mark = len(self.graph.lines)
        try:
            is_loop = op is torch.ops.higher_order.scan
            items = self._lower_loop(node, *args) if is_loop else self.lower(op, args, kwargs, fake)
            # A rule may give only some of its operator's results.
            for user in node.users if isinstance(items, list) else ():
                if user.target is not operator.getitem or (user.users and not items[user.args[1]]):
                    raise Unsupported("a result that only its library gives is needed")
        except Unsupported as reason:
            if self.graph.trips is not None:
                raise
            self._forget(mark)
            if isinstance(reason, BetterChannelsLast):
                return self._convolve(node, args, str(reason))
            if is_loop:
                op, args = HostLoop(self.constants[args[0].host], self._compile_body), args[1:]
            return self._call(node, op, args, kwargs, fake, str(reason))
        for item in filter(None, pytree.tree_leaves(items)):
            item.name, item.location = author_name(node), self.graph.location
        return items

    def _lower_loop(self, node: Node, function: Item, *groups: Sequence[Any]) -> list[Item]:
        if node in self._on_host:
            raise Unsupported("one program would be too slow a place for its state")
        assert function.host
        body = self.constants[function.host]

        def lower_body(values: Sequence[Any]) -> list[Value]:
            for parameter, value in zip(body.graph.find_nodes(op="placeholder"), values, strict=True):
                is_tensor = isinstance(value, Value)
                self._items[parameter] = Item(
                    parameter.meta.get("val", value), "t", value=value if is_tensor else None
                )
            for inner in body.graph.nodes:
                if inner.op not in ("placeholder", "output"):
                    self.graph.location = location_of(inner)
                    self._items[inner] = getattr(self, f"_visit_{inner.op}")(inner)
            self.graph.location = location_of(node)
            results = pytree.tree_leaves(self._look_up(body.graph.output_node().args[0]))
            if not all(isinstance(result, Item) for result in results):
                raise Unsupported("its body gives something other than tensors")
            return [self._operand(result) for result in results]

        starts, sequences, others = pytree.tree_map_only(Item, self._operand, groups)
        first = len(self.loops)
        self.loops += [node] * len(starts)
        values = lower_loop(self.graph, lower_body, starts, sequences, others, first)
        return [Item(fake, "t", value=value) for fake, value in zip(node.meta["val"], values, strict=True)]

    def _convolve(self, node: Node, args: Any, reason: str) -> Item:
        """The kernels before and after it take the change of layout, and the bias."""

        def turned(fake: Any) -> Any:
            with fake.fake_mode:
                return torch.empty_like(fake, memory_format=torch.channels_last)

        operands = [
            item
            if item.fake.is_contiguous(memory_format=torch.channels_last)
            else Item(turned(item.fake), item.name, item.location, self._operand(item))
            for item in args[:2]
        ]
        fake = node.meta["val"]
        result = self._call(node, node.target, (*operands, None, *args[3:]), {}, turned(fake), reason)
        value = self._operand(result)
        if args[2] is not None:
            value += self._operand(args[2]).reshape([fake.shape[1], 1, 1])
        elif fake.is_contiguous(memory_format=torch.channels_last):
            return result
        return Item(fake, result.name, result.location, value)

    def _forget(self, mark: int) -> None:
        """Drops the writes of a lowering that was given up. Its other ops are merely unused."""
        lines = self.graph.lines
        lines[mark:] = [
            "" if re.match(r'%\d+ = graph\.(output|scatter|input "scattered)', line) else line
            for line in lines[mark:]
        ]

    def _fold(self, op: Any, args: Any, kwargs: Any, fake: Any) -> Item | None:
        """Works out a number that the module keeps as a tensor on the host."""
        if not (isinstance(fake, torch.Tensor) and fake.dim() == 0 and fake.device.type == "cpu"):
            return None
        if op is aten.lift_fresh_copy.default and args[0].host in self.constants:
            constant = self.constants[args[0].host]
        elif (
            getattr(op, "namespace", None) == "aten"
            and torch.Tag.nondeterministic_seeded not in op.tags
            and all(
                item.constant is not None
                for item in pytree.tree_leaves((args, kwargs))
                if isinstance(item, Item)
            )
        ):
            args, kwargs = pytree.tree_map_only(Item, lambda item: item.constant, (args, kwargs))
            with unset_fake_temporarily():
                constant = op(*args, **kwargs)
        else:
            return None
        return Item(fake, "number", constant=constant)

    def _suits(self, fake: Any) -> bool:
        return (
            fake.device == self.graph.device
            and fake.layout == torch.strided
            and fake.dtype in ELEMENTS
            and not (fake.is_neg() or free_unbacked_symbols(fake))
        )

    def _is_host_number(self, item: Item) -> bool:
        """Dynamo passes a Python float that may change as such a tensor, even to a graph for the GPU."""
        fake = item.fake
        is_apart = (
            isinstance(fake, torch.Tensor) and fake.device.type == "cpu" and self.graph.device.type == "cuda"
        )
        return is_apart and not fake.dim() and fake.dtype in ELEMENTS

    def _fetch(self, item: Item) -> Value:
        name, waits = self._fresh(item.name), [item.after] if item.after else []
        line = f"{name} = torch.full((), {item.host}.item(), dtype={item.fake.dtype}, device=device)"
        done = self.graph.add(f"call {len(self.calls)} ({', '.join(waits)})")
        self.calls.append(HostCall("aten.full.default", "it brings a number from the host", [line]))
        item.value = self.graph.input(name, item.fake, done)
        return item.value

    def _operand(self, item: Item) -> Any:
        """As a rule takes it. An empty tensor has no value, and is None."""
        if item.constant is not None:
            with unset_fake_temporarily():
                return self.graph.constant(item.constant.item(), item.fake.dtype)
        if isinstance(item.fake, (*_SYMBOLIC, int, float)):
            return item.fake
        if self._is_host_number(item):
            return item.value or self._fetch(item)
        if not isinstance(item.fake, torch.Tensor) or not self._suits(item.fake):
            raise Unsupported("an operand is on another device, or of a kind that kernels lack")
        if item.value is None:
            assert item.host
            self._check_sizes(item)
            location, self.graph.location = self.graph.location, item.location
            try:
                item.value = self.graph.input(item.host, item.fake, item.after)
            finally:
                self.graph.location = location
        return item.value

    def _check_sizes(self, item: Item) -> None:
        """PyTorch guesses the sizes of some results, and believes what a custom operator says of its own."""
        call, item.call = item.call, None
        if call and isinstance(item.fake, torch.Tensor) and self._suits(item.fake):
            with contextlib.suppress(Unsupported):
                traced = f"{self.graph.symbols.host_tuple(item.fake.shape)}, {item.fake.dtype}"
                call.lines.append(f"{item.host} = as_traced({item.host}, {traced}, {call.operator!r})")

    def lower(self, op: Any, args: Any, kwargs: Any, fake: Any) -> Any:
        """Gives an item for each result, or raises `Unsupported`."""
        if not isinstance(op, torch._ops.OpOverload):
            raise Unsupported("no rule lowers it")
        fakes = list(fake) if isinstance(fake, (list, tuple)) else [fake]
        is_view = op.is_view or op is aten._unsafe_view.default
        tensors = [result for result in fakes if isinstance(result, torch.Tensor)]
        # These copy all the storage of their first operand, whatever their traces say.
        is_update = op.name().partition(".")[0].endswith(("_scatter", "::copy"))
        laid_out = [*tensors, args[0].fake] if is_update else tensors
        if (
            not tensors
            or not self._suits(tensors[0])
            or (self._keeps_gaps and not is_view and not all(map(_is_dense, laid_out)))
        ):
            raise Unsupported("its result is on another device, or of a kind that kernels lack")
        if rule := RULES.get(op) or RULES.get(op.overloadpacket):
            if op is aten.cat.default:  # It passes over empty tensors.
                args = ([item for item in args[0] if not same(item.fake.numel(), 0)], *args[1:])
            operands, options = pytree.tree_map_only(Item, self._operand, (args, kwargs))
            self.graph.result = fake
            values = rule(self.graph, *operands, **options)
        else:
            values = self._decompose(op, args, kwargs)

        items: list[Item | None] = [None] * len(fakes)
        for i, value in enumerate(values if isinstance(fake, (list, tuple)) else [values]):
            if value is None or fakes[i] is None or (i and same(fakes[i].numel(), 0)):
                continue
            extra = value.rank - fakes[i].dim()
            if extra > 0 or (extra and same(math.prod(value.shape), fakes[i].numel())):
                value = value.reshape(fakes[i].shape)
            value = value.to(fakes[i].dtype).expand(fakes[i].shape)
            items[i] = item = Item(
                fakes[i], "t", value=value, base=(args[0].base or args[0]) if is_view else None
            )
            if (
                rule
                and value.buffer
                and value.name == f"%{len(self.graph.lines) - 1}"
                and not self.graph.decomposing
                and not is_view
            ):
                item.host, item.after = value.buffer, value.after
        for i, result in enumerate(fakes):
            if isinstance(result, torch.Tensor) and not items[i] and same(result.numel(), 0) and i:
                items[i] = Item(result, "empty", host=self.graph.allocation(result))
        return items if isinstance(fake, (list, tuple)) else items[0]

    def _decompose(self, op: Any, args: Any, kwargs: Any) -> Any:
        decomposition: Callable[..., Any] | None = decomposition_table.get(op)
        is_refused = op in self.graph.decomposing or op.overloadpacket in NOT_DECOMPOSED
        # PyTorch interpolates bytes in fixed point.
        is_refused |= op.name().startswith("aten::upsample_bi") and args[0].fake.dtype == torch.uint8
        # It also rounds the ends of a range of integers before it divides the range.
        is_refused |= (
            op.overloadpacket in (aten.linspace, aten.logspace)
            and not (kwargs.get("dtype") or torch.float32).is_floating_point
        )
        if not decomposition or is_refused or torch.Tag.nondeterministic_seeded in op.tags:
            raise Unsupported("no rule lowers it")
        operands = [item for item in pytree.tree_leaves((args, kwargs)) if isinstance(item, Item)]
        mode = _Decomposing(self, operands)
        args, kwargs = pytree.tree_map_only(Item, lambda item: item.fake, (args, kwargs))
        self.graph.decomposing.add(op)
        try:
            with (
                torch._guards.detect_fake_mode([item.fake for item in operands]),
                torch._C._DisableAutocast(),
                mode,
            ):
                results = decomposition(*args, **kwargs)
        except (RuntimeError, NotImplementedError, AssertionError, TypeError) as error:
            raise Unsupported("its decomposition does not take these arguments") from error
        finally:
            self.graph.decomposing.remove(op)
        if results is NotImplemented:
            raise Unsupported("no rule lowers it")

        def value_of(fake: Any) -> Value | None:
            return None if same(fake.numel(), 0) else self._operand(mode.item_of(fake))

        values = pytree.tree_map_only(torch.Tensor, value_of, results)
        if values is None:
            raise Unsupported("its result is empty")
        return values

    def _name_object(self, thing: Any) -> str:
        name = self._fresh("constant")
        self.constants[name] = thing
        return name

    def _place(self, item: Item) -> None:
        """Gives an item memory, with the strides and the sharing that it has in PyTorch."""
        if item.constant is not None:
            item.host = f"{self._name_object(item.constant)}.clone()"
            return
        base, symbols = item.base or item, self.graph.symbols
        if base.host is None and base.constant is None:
            assert base.value
            buffer = self._fresh(base.name)
            self.graph.location = base.location
            base.after = self.graph.output(buffer, base.value, base.fake.stride()).name
            # A view of all of it is allocated as it is wanted, which saves the host a step.
            is_whole = (
                _is_dense(item.fake) and _is_dense(base.fake) and same(item.fake.numel(), base.fake.numel())
            )
            first = item if is_whole else base
            self.graph.buffers[buffer] = self.graph.allocation(first.fake)
            first.host, first.after = buffer, base.after
            if first is not base:
                layout = ", ".join(map(symbols.host_tuple, (base.fake.shape, base.fake.stride())))
                base.host = f"{buffer}.as_strided({layout})"
        if item.host is None:
            if base.host is None:
                self._place(base)
            layout = ", ".join(map(symbols.host_tuple, (item.fake.shape, item.fake.stride())))
            shift = item.fake.storage_offset() - base.fake.storage_offset()
            offset = "" if same(shift, 0) else f", {base.host}.storage_offset() + {symbols.host(shift)}"
            item.host, item.after = f"{base.host}.as_strided({layout}{offset})", base.after

    def _render(self, thing: Any, waits: list[str]) -> str:
        """As Python. The ops that must be done first are added to `waits`."""
        if isinstance(thing, Item):
            if thing.host is None:
                self._place(thing)
            assert thing.host
            waits.extend(filter(None, [thing.after]))
            return thing.host
        if isinstance(thing, (list, tuple)):
            listed = ", ".join(self._render(part, waits) for part in thing)
            return f"[{listed}]" if isinstance(thing, list) else f"({listed}{',' * (len(thing) == 1)})"
        if isinstance(thing, dict):
            return f"{{{', '.join(f'{key!r}: {self._render(part, waits)}' for key, part in thing.items())}}}"
        if isinstance(thing, torch._ops.OpOverload) and thing.namespace == "aten":
            return f"torch.ops.{thing}"
        if isinstance(thing, torch.device):
            return "device" if thing == self.graph.device else f"torch.{thing!r}"
        if isinstance(thing, float) and not math.isfinite(thing):
            return f'float("{thing}")'
        is_plain = thing is None or type(thing) in (
            bool,
            int,
            float,
            str,
            torch.dtype,
            torch.layout,
            torch.memory_format,
        )
        return repr(thing) if is_plain else self._name_object(thing)

    def _call(self, node: Node, op: Any, args: Any, kwargs: Any, fake: Any, reason: str) -> Any:
        waits: list[str] = []
        arguments = [self._render(arg, waits) for arg in args]
        for key, arg in kwargs.items():
            is_plain = key.isidentifier() and key not in ("from", "lambda")
            arguments.append(
                f"{key}={self._render(arg, waits)}" if is_plain else f"**{self._render({key: arg}, waits)}"
            )
        name = author_name(node)
        host = self._fresh(name)
        lines = [f"{host} = {self._render(op, waits)}({', '.join(arguments)})"]
        done = self.graph.add(f"call {len(self.calls)} ({', '.join(dict.fromkeys(waits))})")
        self.calls.append(call := HostCall(str(node.target), reason, lines))

        def receive(fake: Any, host: str) -> Item:
            # An operator's real strides are not always those that it promised when it was traced.
            if isinstance(fake, torch.Tensor) and self._suits(fake) and fake.dim():
                with contextlib.suppress(Unsupported):
                    lines.append(
                        f"{host} = with_strides({host}, {self.graph.symbols.host_tuple(fake.stride())})"
                    )
            return Item(fake, name, quoted(name), host=host, after=done, call=call)

        is_several = isinstance(fake, (list, tuple))
        fakes, parts = (fake, [self._fresh(name) for _ in fake]) if is_several else ([fake], [host])
        if is_several:
            lines.append(f"[{', '.join(parts)}] = {host}")
        items = [receive(*pair) for pair in zip(fakes, parts, strict=True)]
        # Later results are often a library's own, in any size. They are checked if a kernel reads them.
        for item in items[:1]:
            self._check_sizes(item)
        return items if is_several else items[0]
