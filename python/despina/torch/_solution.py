"""A problem's module as a file of kernels, for `despina fuse`."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib.util
import inspect
import keyword
import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule
from torch.utils import _pytree as pytree

from .._check.problem import Problem, Subject, blaming_problem, place
from ._backend import trace
from ._memory import as_traced, with_strides
from ._program import NAME, Boxed, Options, Program
from ._sizes import likely
from ._spellings import is_plain, parts_of, weights_of

_JITTERED_TRIALS = 6
_WIDTH = 110
_CONSTRUCTOR = """def __init__(self, *settings):
    if settings != {!r}:
        raise ValueError({!r})
    super().__init__(*settings)

"""


def _expect(tensor: torch.Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> None:
    if tensor.shape != shape or tensor.dtype != dtype:
        found = f"{tensor.dtype} {tuple(tensor.shape)}"
        raise ValueError(f"the kernels were written for {dtype} {shape}, not {found}")


def _refuse_body(body: GraphModule) -> Boxed:
    raise NotImplementedError


class _Capture:
    """A compiler that keeps the graph and what it is called with, and computes nothing."""

    def __init__(self) -> None:
        self.calls: list[tuple[Program, list[Any], list[Any]]] = []

    def backend(self, module: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        return trace(module, inputs, self.compile)

    def compile(self, module: GraphModule, _: Any, names: Sequence[str]) -> Boxed:
        program = Program(module, names, Options(readable=True), _refuse_body)
        outputs = module.graph.output_node()
        if any(type(kind).__name__ != "PlainAOTOutput" for kind in outputs.meta["desc"]):
            raise ValueError("it changes its inputs or its weights")
        fakes = [node.meta["val"] for node in outputs.args[0]]
        if not all(isinstance(fake, torch.Tensor) for fake in fakes):
            raise ValueError("it returns a size that varies")

        def run(arguments: list[Any]) -> list[Any]:
            results = [
                torch.empty([likely(size) for size in x.shape], dtype=x.dtype, device=x.device) for x in fakes
            ]
            self.calls.append((program, list(arguments), results))
            return results

        run._boxed_call = True  # type: ignore[attr-defined]
        return run


def _needed_by_model(text: str) -> tuple[list[str], list[str]]:
    """The problem's imports, and the definitions on which `Model` depends, as it wrote them."""
    lines, body = text.splitlines(), ast.parse(text).body
    wanted, imports, definitions = {"Model"}, [], []
    defines = {
        statement: {getattr(statement, "name", "")}
        if isinstance(statement, (ast.FunctionDef, ast.ClassDef))
        else {
            node.id
            for node in ast.walk(statement)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        for statement in body
    }
    for _ in body:
        for statement in (each for each in body if defines[each] & wanted):
            wanted |= {node.id for node in ast.walk(statement) if isinstance(node, ast.Name)}
    for statement in body:
        first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
        if isinstance(statement, (ast.Import, ast.ImportFrom)):
            imports.append(ast.unparse(statement))
        elif defines[statement] & wanted:
            definitions.append("\n".join(lines[first - 1 : statement.end_lineno]))
    return imports, definitions


def _literal(thing: Any) -> str:
    if not isinstance(thing, torch.Tensor):
        raise ValueError("it has an operator or a loop that only torch.compile can run")
    numbers = re.sub(r"\b(inf|nan)\b", r"math.\1", repr(thing.tolist()))
    return (
        f"torch.tensor({numbers}, dtype={thing.dtype}, device={'device' if thing.is_cuda else repr('cpu')})"
    )


def _forward(model: torch.nn.Module, inputs: Sequence[Any], outputs: Any, capture: _Capture) -> list[str]:
    ((program, arguments, results),) = capture.calls
    translator, symbols = program.translator, program.translator.graph.symbols
    declared = [
        p.name for p in inspect.signature(model.forward).parameters.values() if p.kind != p.VAR_POSITIONAL
    ]
    parameters = declared[: len(inputs)] + [f"input{i}" for i in range(len(declared), len(inputs))]
    *statements, last = program.statements(frees_parameters=False)
    used = set(NAME.findall("\n".join([*statements, last]))) | {
        "device",
        "torch",
        "math",
        *translator.parameters,
    }
    parameters = [f"{name}_" if name in used else name for name in parameters]
    given = [leaf for pair in zip(parameters, inputs, strict=True) for leaf in parts_of(*pair)]
    tensors = [(name, x) for name, x in given if isinstance(x, torch.Tensor)]
    sources = {id(x): name for name, x in reversed([*tensors, *weights_of("self", model)])}

    lines, checks, spellings = [], [], {}
    fixed = []  # Users' text, which is kept from the substitutions below.
    for name, x in given:
        if not isinstance(x, torch.Tensor):
            if not is_plain(x):
                raise ValueError(f"its argument {name} is neither a tensor nor a plain value")
            message = f"the kernels were written for {name} = {x!r}"
            fixed += [f"if {name} != {x!r}:", f"    raise ValueError({message!r})"]
    placeholders = translator.module.graph.find_nodes(op="placeholder")
    fakes = [node.meta["val"] for node in placeholders]
    for host, fake, x in zip(translator.parameters, fakes, arguments, strict=True):
        if not isinstance(x, torch.Tensor):
            continue
        if id(x) not in sources:
            raise ValueError("it reads a tensor that is neither an argument nor the model's")
        spellings[host] = sources[id(x)]
        is_given = any(x is tensor for _, tensor in tensors)
        # The caller's list stays as it is, and a quoted name stays on one line.
        if not re.fullmatch(r"\w+" if is_given else r"[\w.\[\]]+", spellings[host]):
            fixed.append(f"{host} = {spellings.pop(host)}")
        if is_given:
            strides = symbols.host_tuple(fake.stride())
            lines.append(
                f"{host} = {host}.contiguous()"
                if x.is_contiguous()
                else f"{host} = with_strides({host}, {strides})"
            )
            checks.append(f"_expect({host}, {symbols.host_tuple(fake.shape)}, {fake.dtype})")
    shapes = next((fake.fake_mode.shape_env for fake in fakes if isinstance(fake, torch.Tensor)), None)
    guards = [shapes.replace(guard.expr) for guard in shapes.guards] if shapes else []
    conditions = [f"{source} >= 2" for source in symbols.sources.values() if ".size(" in source]
    if conditions := conditions + [symbols.host_expression(guard) for guard in guards if guard.free_symbols]:
        checks += [
            f"if not ({' and '.join(f'({c})' if ' or ' in c else c for c in dict.fromkeys(conditions))}):"
        ]
        checks += ['    raise ValueError("the kernels were written for other sizes")']
    fixed.append(f"device = {tensors[0][0] if tensors else 'next(self.parameters())'}.device")
    checks += [f"{name} = {_literal(thing)}" for name, thing in translator.constants.items() if name in used]

    count = len(symbols.definitions)
    returned = ast.parse(last.partition(" = ")[2], mode="eval").body
    assert isinstance(returned, ast.List)
    sources.update((id(x), ast.unparse(part)) for x, part in zip(results, returned.elts, strict=True))

    def render(thing: Any) -> str:
        if type(thing) in (list, tuple):
            listed = ", ".join(map(render, thing))
            return f"[{listed}]" if isinstance(thing, list) else f"({listed}{',' * (len(thing) == 1)})"
        if type(thing) is dict:
            return f"{{{', '.join(f'{key!r}: {render(part)}' for key, part in thing.items())}}}"
        if type(thing) in (type(None), bool, int):
            return repr(thing)
        if id(thing) not in sources:
            raise ValueError(
                "it returns something other than its own tensors, in tuples, lists and dictionaries"
            )
        return sources[id(thing)]

    later = "\n".join([*checks, *statements[count:], f"return {render(outputs)}"])
    for i, definition in enumerate(symbols.definitions):
        if re.fullmatch(r"\w+\.\w+\(\d+\)", definition):
            later = re.sub(rf"(?<![\w.]){re.escape(definition)}", f"s{i}", later)
    text = re.sub(
        r"\ballocate\((\(.*?\)), (\(.*\)), (torch\.\w+)\)",
        _allocation,
        "\n".join([*lines, *statements[:count], later]),
    )
    # The compiler's own variables take the plainest names that are free.
    taken = set(NAME.findall(text)) | {
        "device",
        *parameters,
        *keyword.kwlist,
        *dir(builtins),
        "despina",
        "tl",
        "libdevice",
    }
    wishes = {temporary.buffer: temporary.name for temporary in program.plan.temporaries}
    for name, wish in (wishes | {name: name.rpartition("_")[0] for name in translator.graph.buffers}).items():
        if wish.isidentifier() and wish not in taken and not wish.endswith("_kernel"):
            taken.add(spellings.setdefault(name, wish))
    text = "\n".join([*fixed, NAME.sub(lambda name: spellings.get(name[0], name[0]), text)])
    return [
        "@torch.no_grad()",
        f"def forward({', '.join(['self', *parameters])}):",
        textwrap.indent(text, "    "),
    ]


def _allocation(match: re.Match[str]) -> str:
    sizes, strides, dtype = match.groups()
    names: dict[str, Any] = {f"s{i}": 101 + 2 * i for i in range(100)}
    with contextlib.suppress(NameError, SyntaxError):
        if torch.empty_strided(eval(sizes, names), eval(strides, names), device="meta").is_contiguous():
            return f"torch.empty({sizes}, dtype={dtype}, device=device)"
    return f"torch.empty_strided({sizes}, {strides}, dtype={dtype}, device=device)"


def _folded(source: str) -> str:
    """With each long list of parameters or of a launch's arguments on lines of its own."""

    def fold(match: re.Match[str]) -> str:
        indent, head, items, tail = match.groups()
        inner = indent + "    "
        listed = textwrap.fill(
            items + ",",
            _WIDTH,
            initial_indent=inner,
            subsequent_indent=inner,
            break_long_words=False,
            break_on_hyphens=False,
        )
        return match[0] if len(match[0]) <= _WIDTH else f"{indent}{head}\n{listed}\n{indent}{tail}"

    return re.sub(r"^( *)(def \w+\(|\w+\[\(.*,\)\]\()(.*)(\):?)$", fold, source, flags=re.MULTILINE)


def solve(path: str, overrides: dict[str, str], dtype: str | None, jitter: bool) -> tuple[str, str]:
    """The solution's source, and what it fuses."""
    text = importlib.util.decode_source(Path(path).read_bytes())
    subject = Subject(path, path, 0, "cuda" if torch.cuda.is_available() else "cpu", dtype, overrides)
    problem = Problem(subject)
    with blaming_problem(path):
        shapes = []
        for trial in range(_JITTERED_TRIALS * (jitter and "jitter_int" in text)):
            problem.begin(trial, True)
            shapes.append([getattr(x, "shape", ()) for x in pytree.tree_leaves(problem.inputs(0))])
        problem.begin(0, False)
        settings = tuple(problem.module.get_init_inputs())
        model, inputs = problem.build(problem.module.Model), place(problem.inputs(0), subject)
    for x, *others in zip(pytree.tree_leaves(inputs), *shapes, strict=True):
        for dim, sizes in enumerate(zip(getattr(x, "shape", ()), *others, strict=True)):
            if len(set(sizes)) > 1:
                torch._dynamo.maybe_mark_dynamic(x, dim)

    capture = _Capture()
    try:
        with torch.no_grad(), torch._dynamo.config.patch(specialize_float=True):
            outputs = torch.compile(model, backend=capture.backend, fullgraph=True)(*inputs)
        if len(capture.calls) != 1:
            raise ValueError("it computes nothing")
        forward = "\n".join(_forward(model, inputs, outputs, capture))
    except (torch._dynamo.exc.TorchDynamoException, ValueError) as error:
        cause = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
        raise ValueError(
            f'{path}: error: its Model cannot be written out: {cause}\nnote: torch.compile(model, backend="despina") can still run it'
        ) from None

    if settings and is_plain(settings):
        forward = _CONSTRUCTOR.format(settings, f"the kernels were written for Model{settings}") + forward
    program = capture.calls[0][0]
    imports, definitions = _needed_by_model(text)
    ours, _, kernels = program.plan.source.partition("\n\n")
    helpers = [
        inspect.getsource(f) for f in (_expect, as_traced, with_strides) if f"{f.__name__}(" in forward
    ]
    imports += ["import math"] * ("math." in forward) + ["import torch"]
    imports += ["from typing import Any"] * any(": Any" in helper for helper in helpers)
    header = f'"""Kernels for the module in {ascii(Path(path).name).replace(chr(34), "")[1:-1]}, written by `despina fuse`."""'
    parts = [
        "\n\n".join([header, "\n".join(dict.fromkeys(imports)), ours]),
        *definitions,
        _folded(kernels),
        *helpers,
        "class ModelNew(Model):\n" + _folded(textwrap.indent(forward, "    ")),
    ]
    return "\n\n\n".join(filter(None, (part.strip("\n") for part in parts))) + "\n", program.explain()
