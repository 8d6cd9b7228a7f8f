"""Makes a failing case smaller for as long as it fails in the same way.

Edits know nothing of types: the reference rejects those that leave the kernel without a meaning.
"""

import ast
import math
import time
import warnings

from .generator.accesses import indices
from .reference import Machine, evaluate
from .reference.tiles import Tile


def _blocks(tree):
    nodes = ast.walk(tree.body[-1])
    return [
        block for node in nodes for block in (getattr(node, "body", 0), getattr(node, "orelse", 0)) if block
    ]


def _drop_dead_code(tree):
    while True:
        names = [node for node in ast.walk(tree.body[-1]) if isinstance(node, ast.Name)]
        read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
        size = sum(map(len, _blocks(tree)))
        for block in _blocks(tree):
            block[:] = [statement for statement in block if _matters(statement, read)] or [ast.Pass()]
        if size == sum(map(len, _blocks(tree))):
            return


def _matters(statement, read):
    if isinstance(statement, ast.Assign) and "atomic" not in ast.unparse(statement):
        return any(getattr(node, "id", None) in read for node in ast.walk(statement.targets[0]))
    return not isinstance(statement, ast.Pass)


def _edited(case, edit, index):
    """The case after the edit of that number, or None if there are not so many."""
    tree, arguments = ast.parse(case.source), dict(case.arguments)
    changes = list(edit(tree, arguments, case))
    if index >= len(changes):
        return None
    changes[index]()
    _drop_dead_code(tree)
    return case.but(source=ast.unparse(ast.fix_missing_locations(tree)), arguments=arguments).pruned()


def _setter(sequence, index, replacement):
    return lambda: sequence.__setitem__(slice(index, index + 1), replacement)


def _remove_statements(tree, _arguments, _case):
    for block in _blocks(tree):
        for index, statement in reversed(list(enumerate(block))):
            yield _setter(block, index, [] if len(block) > 1 else [ast.Pass()])
            if isinstance(statement, ast.If | ast.For | ast.While):
                yield _setter(block, index, statement.body)


def _last_values(case):
    machine = Machine(case.grid)
    machine.execute(case.source + "\n    return locals()")
    machine.bind_all(case)
    machine.execute("values = kernel(**arguments)")
    return machine.names["values"] or {}


def _plain_pointers(array, shape):
    terms = [f"{index} * {math.prod(shape[axis + 1 :])}" for axis, index in enumerate(indices(shape))]
    return " + ".join([array, *(term.removesuffix(" * 1") for term in terms)])


def _cut_chains(tree, arguments, case):
    """Loads a value in place of computing it, or stores it and stops."""
    values = _last_values(case)

    def replace(block, index, array, dtype, text):
        arguments[array] = {"dtype": dtype.name}
        block[index:] = [ast.parse(text).body[0], *(block[index + 1 :] if "tl.load" in text else [])]

    for block in _blocks(tree):
        for index, statement in enumerate(block):
            name = getattr(statement.targets[0], "id", None) if isinstance(statement, ast.Assign) else None
            if not isinstance(tile := values.get(name), Tile):
                continue
            source, sink = f"{name}_in", f"{name}_out"
            load = f"{name} = tl.load({_plain_pointers(source, tile.shape)})"
            store = f"tl.store({_plain_pointers(sink, tile.shape)}, {name})"
            yield lambda a=(block, index + 1, sink, tile.dtype, store): replace(*a)
            yield lambda a=(block, index, source, tile.dtype, load): replace(*a)


def _simplify_expressions(tree, _arguments, _case):
    def parts(node):
        if isinstance(node, ast.BinOp):
            return [node.left, node.right]
        if isinstance(node, ast.Call):
            return [node.func.value] if getattr(node.func, "attr", "") == "to" else node.args[:3]
        return [node.operand] if isinstance(node, ast.UnaryOp) else []

    for node in ast.walk(tree.body[-1]):
        for field, child in ast.iter_fields(node):
            if field == "keywords":
                yield from (_setter(child, index, []) for index in range(len(child)))
            elif isinstance(child, list):
                yield from (_setter(child, i, [part]) for i, item in enumerate(child) for part in parts(item))
            elif not isinstance(node, ast.Expr):
                yield from (lambda a=(node, field, part): setattr(*a) for part in parts(child))


def _lower_numbers(tree, arguments, _case):
    def lower(nodes, value):
        for node in nodes:
            node.value = value

    numbers = [node for node in ast.walk(tree.body[-1]) if type(getattr(node, "value", None)) is int]
    for value in sorted({node.value for node in numbers if node.value > 2}, reverse=True):
        yield lambda a=([node for node in numbers if node.value == value], value // 2): lower(*a)
    for name, value in list(arguments.items()):
        simpler = {"dtype": value["dtype"]} if isinstance(value, dict) else value // 2
        yield lambda a=(name, simpler): arguments.__setitem__(*a)


def _size(case):
    tree = ast.parse(case.source)
    numbers = [node.value for node in ast.walk(tree) if type(getattr(node, "value", None)) is int]
    numbers += [
        len(str(value)) if isinstance(value, dict) else abs(value) for value in case.arguments.values()
    ]
    return sum(map(len, _blocks(tree))), len(list(ast.walk(tree))), sum(numbers)


def _has_meaning(case):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", SyntaxWarning)
            for changes in range(len(case.changes) + 1):
                evaluate(case, changes)
    except Exception:  # An edit can break any rule of Python or NumPy too.
        return False
    return True


def shrink(case, fails, seconds=60):
    deadline = time.monotonic() + seconds
    plainer = [
        {"grid": (1,)},
        *({"changes": case.changes[:count]} for count in reversed(range(len(case.changes)))),
        {"disabled": ()},
        {"crowding": "ordinary"},
        {"num_stages": 3},
        {"arch": "sm_90a"},
    ]
    while True:
        start = case
        for changes in plainer:
            if (candidate := case.but(**changes)) != case and _has_meaning(candidate) and fails(candidate):
                case = candidate
        for edit in (_remove_statements, _cut_chains, _simplify_expressions, _lower_numbers):
            index = 0
            while time.monotonic() < deadline and (candidate := _edited(case, edit, index)):
                if _size(candidate) < _size(case) and _has_meaning(candidate) and fails(candidate):
                    case = candidate
                else:
                    index += 1
        if case == start or time.monotonic() > deadline:
            return case
