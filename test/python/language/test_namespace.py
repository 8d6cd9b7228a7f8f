"""`despina.language` against Triton 3.9's, and against what the compiler itself knows."""

import importlib
import inspect

import numpy as np
import pytest

import despina
import despina.language as tl

MODULES = ["", ".math", ".random", ".standard", ".extra.cuda", ".extra.cuda.libdevice", ".target_info"]

# docs/from-triton.md gives the reasons.
LEFT_OUT = {"convert_custom_float8_sm70", "convert_custom_float8_sm80"}
# Classes that no kernel constructs, and a function whose second argument is optional here.
NO_SIGNATURE = {"str_to_ty", "tensor", "tensor_descriptor", "PropagateNan"}
# Block pointers' options, which Triton 3.9 has removed.
KEPT = {"boundary_check", "padding_option"}
ONLY_IN_PYTHON = {"must_use_result", "tensor_descriptor_type"}


def newest(name):
    pytest.importorskip("triton", minversion="3.9")
    return importlib.import_module(name)


def public_names(module):
    own = [
        name for name, thing in vars(module).items() if getattr(thing, "__module__", "") == module.__name__
    ]
    return sorted(name for name in {*getattr(module, "__all__", ()), *own} if not name.startswith("_"))


def parameters(function):
    def plain(default):
        default = getattr(default, "value", default)
        return getattr(default, "name", default)

    signature = inspect.signature(getattr(function, "fn", function))
    return {p.name: (p.kind, plain(p.default)) for p in signature.parameters.values() if p.name[0] != "_"}


def check_takes_every_call(ours, theirs):
    """What Triton takes only by keyword may also keep the position that it had in 3.6."""
    own, other = parameters(ours), parameters(theirs)
    assert [name for name in own if name in other or name not in KEPT] == list(other), theirs
    for name, (kind, default) in other.items():
        assert own[name][1] == default, (theirs, name)
        if kind != inspect.Parameter.KEYWORD_ONLY:
            assert (own[name][0], list(own).index(name)) == (kind, list(other).index(name)), (theirs, name)


@pytest.mark.parametrize("suffix", MODULES)
def test_names_and_signatures_are_tritons(suffix):
    theirs = newest("triton.language" + suffix)
    ours = importlib.import_module("despina.language" + suffix)
    names = [name for name in public_names(theirs) if name not in LEFT_OUT | {"sort_impl", "T"}]
    assert [name for name in names if not hasattr(ours, name)] == []
    for name in set(names) - NO_SIGNATURE:
        if callable(getattr(ours, name)):
            check_takes_every_call(getattr(ours, name), getattr(theirs, name))


def test_methods_are_tritons():
    theirs = newest("triton.language")
    for name in "tensor", "tensor_descriptor":
        own = getattr(tl, name)
        methods = [method for method in dir(getattr(theirs, name)) if not method.startswith("_")]
        assert [m for m in methods if not hasattr(own, m) and m not in own.__annotations__] == []


def test_types_answer_as_tritons_do():
    theirs = newest("triton.language")
    questions = [
        name for name in dir(theirs.dtype) if name.startswith("is_") and name not in ("is_void", "is_dtype")
    ]
    for name in tl.dtype.SINT_TYPES + tl.dtype.UINT_TYPES + tl.dtype.FP_TYPES:
        own, other = tl.dtype(name), theirs.dtype(name)
        assert [getattr(own, q)() for q in questions] == [getattr(other, q)() for q in questions]
        assert {k: str(v) for k, v in vars(own).items()} == {k: str(v) for k, v in vars(other).items()}


@despina.jit
def expect(out, THING: tl.constexpr, NAMES: tl.constexpr):
    for name in NAMES:
        tl.static_assert(hasattr(out if THING is None else THING, name), name)
    tl.store(out, len(NAMES))


@pytest.mark.parametrize("thing", [tl, tl.extra.cuda, tl.extra.libdevice, tl.target_info, None], ids=str)
def test_the_compiler_knows_every_stub(thing):
    names = [n for n in vars(tl.tensor) if n[0] != "_"] if thing is None else public_names(thing)
    names = tuple(name for name in names if name not in ONLY_IN_PYTHON)
    out = np.zeros(1, "int32")
    expect[(1,)](out, thing, names)
    assert out[0] == len(names) > 0


def test_constexpr_behaves_as_its_value():
    four = tl.constexpr(tl.constexpr(4))
    assert [(four + 1).value, (9 // four).value, (four << four).value, (-four).value] == [5, 2, 64, -4]
    assert four == 4 and 3 < four <= 4 and list(range(four)) == [0, 1, 2, 3]
