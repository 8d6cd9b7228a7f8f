"""`@despina.jit`, and the function that it makes."""

from __future__ import annotations

import collections
import functools
import hashlib
import inspect
import itertools
import textwrap
import weakref
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

from .. import _native, knobs
from .._arguments import TYPE_NAMES, MockTensor, TensorWrapper, reinterpret
from .._host import Host
from .._source import InlineFunction, find_source, text_from
from ..compiler import CompiledKernel
from ._keys import bind, compute_cache_key, describe_compilation, serialize_specialization_data

__all__ = [
    "JITFunction",
    "KernelInterface",
    "KernelParam",
    "MockTensor",
    "TensorWrapper",
    "compute_cache_key",
    "constexpr_function",
    "jit",
    "reinterpret",
    "serialize_specialization_data",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Dynamo can hand a string to the code that it calls while tracing, but not an object. It would make a
# number that changes symbolic.
_tags = map(str, itertools.count())
_tagged: weakref.WeakValueDictionary[str, KernelInterface] = weakref.WeakValueDictionary()
kernel_tagged = _tagged.__getitem__


class KernelInterface:
    """Something that can be launched as `kernel[grid](...)`."""

    fn: Any
    arg_names: list[str]
    _tag: str

    if TYPE_CHECKING:

        def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any: ...

    def __new__(cls, *_: Any, **__: Any) -> Any:
        kernel = super().__new__(cls)
        kernel._tag = next(_tags)
        _tagged[kernel._tag] = kernel
        return kernel

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _tag=self._tag)  # A copy has a tag of its own.

    def __class_getitem__(cls, _: object) -> type:
        return cls

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        if _native.is_watched():
            return functools.partial(self._launch_watched, grid)
        return functools.partial(self.run, grid=grid, warmup=False)

    def _launch_watched(self, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
        if _native.offer_to_graph(self, grid, args, kwargs):
            return None
        return self.run(*args, grid=grid, warmup=False, **kwargs)

    def warmup(self, *args: Any, grid: Any = (1,), **kwargs: Any) -> Any:
        """Compiles for these arguments and launches nothing. A dtype may stand for an array."""
        return self.run(*args, grid=grid, warmup=True, **kwargs)

    def explain(self, *args: Any, grid: Any = (1,), **kwargs: Any) -> str:
        """Says, line by line, what the compiler makes of the kernel for these arguments."""
        return self.run(*args, grid=grid, warmup=True, **kwargs).explain()

    def __deepcopy__(self, memo: object) -> KernelInterface:
        return self


class KernelParam(NamedTuple):
    num: int
    name: str
    annotation: str  # As in a signature, or empty.
    is_constexpr: bool
    do_not_specialize: bool
    do_not_specialize_on_alignment: bool
    default: Any

    @property
    def has_default(self) -> bool:
        return self.default is not inspect.Parameter.empty


def _annotated_type(annotation: Any) -> str:
    """A plain `int` names no type: the value picks its width."""
    if isinstance(name := getattr(annotation, "__despina_type__", None), str):
        return name
    name = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")
    name = name.strip("'\" ")
    if inner := name.partition("pointer_type(")[2]:
        return "*" + _annotated_type(inner.removesuffix(")"))
    name = name.rpartition(".")[2]
    if name.lstrip("*") in TYPE_NAMES.values():
        return name
    return "fp32" if name == "float" else TYPE_NAMES.get(name, "")


class JITFunction(KernelInterface):
    """A kernel, or a function that kernels call. `fn` is the Python function."""

    __despina_function__ = True
    __name__: str
    __qualname__: str
    _follows_python = False
    _tf32_by_default = False

    def __init__(
        self,
        fn: Callable[..., Any],
        version: object = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[..., str] | None = None,
        launch_metadata: Callable[..., Any] | None = None,
    ) -> None:
        self._function = inspect.unwrap(fn)
        if not isinstance(self._function, FunctionType):
            raise TypeError(f"@jit goes on a function, not on a {type(fn).__name__}")
        # The lines are taken now, since the file may be edited while the program runs.
        self._lines, self.starting_line_number = find_source(self._function)
        self.fn = fn
        self.signature = inspect.signature(fn)
        self.arg_names = list(self.signature.parameters)
        parameters = self.signature.parameters.values()
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._run_time_names = tuple(p.name for p in parameters if "constexpr" not in str(p.annotation))
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        self.debug = bool(debug)
        self.launch_metadata = launch_metadata
        self.pre_run_hooks: list[Callable[..., object]] = []
        for name in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(self, name, getattr(fn, name))

    @functools.cached_property
    def params(self) -> list[KernelParam]:
        return [
            KernelParam(
                i,
                name,
                _annotated_type(parameter.annotation),
                name not in self._run_time_names,
                i in self.do_not_specialize or name in self.do_not_specialize,
                i in self.do_not_specialize_on_alignment or name in self.do_not_specialize_on_alignment,
                parameter.default,
            )
            for i, (name, parameter) in enumerate(self.signature.parameters.items())
        ]

    @property
    def constexprs(self) -> list[int]:
        return [p.num for p in self.params if p.is_constexpr]

    @property
    def __globals__(self) -> dict[str, Any]:
        return self._function.__globals__

    def get_capture_scope(self) -> dict[str, Any]:
        """The names that the function can read, for libraries that make new kernels from its text."""
        return self.__globals__ | dict(inspect.getclosurevars(self._function).nonlocals)

    @functools.cached_property
    def _text(self) -> str:
        return text_from(self._lines, self.starting_line_number)

    def _unsafe_update_src(self, new_src: str) -> None:
        """Replaces the text after the decorators. Kernels that have inlined the old text keep it."""
        self.starting_line_number += self._text.count("\n") - self.src.count("\n")
        vars(self).pop("_launcher", None)
        vars(self).pop("_launch", None)
        vars(self)["_text"] = new_src

    @property
    def src(self) -> str:
        text = "\n" + textwrap.dedent(self._text)
        return text[text.index("\ndef ") + 1 :]

    @property
    def cache_key(self) -> str:
        """A hash of the source of this function, and of the functions and constants that it names."""
        digest = hashlib.sha256()
        reached = [self]
        for kernel in reached:
            digest.update(kernel._text.encode())
            names = inspect.getclosurevars(kernel._function)
            for name, thing in sorted({**names.globals, **names.nonlocals}.items()):
                if not isinstance(thing, JITFunction):
                    digest.update(f"{name}={Host().encode(thing)[:4]}".encode())
                elif thing not in reached:
                    reached.append(thing)
        return digest.hexdigest()

    def _make_launcher(self, *more: tuple[str, bool, bool, bool, str]) -> _native.Launcher:
        for parameter in self.signature.parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(
                    f"{self.__name__} cannot be launched, because it takes {parameter}; pass a tuple"
                )
        specs = [
            (
                p.name,
                p.is_constexpr,
                not p.do_not_specialize,
                not p.do_not_specialize_on_alignment,
                p.annotation,
            )
            for p in self.params
        ]
        return _native.Launcher(
            self, self.__name__, [*specs, *more], self._defaults, self.debug, self._tf32_by_default
        )

    @functools.cached_property
    def _launcher(self) -> _native.Launcher:
        # Threads that get here together must agree on one launcher.
        return vars(self).setdefault("_launcher", self._make_launcher())

    @functools.cached_property
    def _watched_launcher(self) -> _native.Launcher:
        return self._make_launcher(("despina_watcher", False, False, False, ""))

    @functools.cached_property
    def _launch(self) -> Callable[..., CompiledKernel]:
        return self._launcher.launch

    def _wrap(self, code: _native.Code, named: dict[str, Any], options: dict[str, Any]) -> CompiledKernel:
        compiled = CompiledKernel(code, self, named, options)
        if hook := knobs.runtime.jit_post_compile_hook:
            hook(**describe_compilation(compiled))
        return compiled

    @functools.cached_property
    def device_caches(self) -> dict[Any, tuple[Any, ...]]:
        """As Triton lays it out, but only the last entry, which binds arguments, holds anything."""
        return collections.defaultdict(lambda: ({}, {}, None, None, functools.partial(bind, self)))

    def __getitem__(self, grid: Any) -> Callable[..., CompiledKernel]:
        if self.pre_run_hooks or type(self).run is not _plain_run:
            return super().__getitem__(grid)
        # A bound method is the cheapest way to put the grid in front of the arguments.
        return MethodType(self._launch, () if grid is None else grid)

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> CompiledKernel:
        for hook in self.pre_run_hooks:
            hook(*args, **kwargs)
        if not warmup:
            return self._launch(grid, *args, **kwargs)
        constexprs = self.constexprs
        args = tuple(a if i in constexprs else MockTensor.wrap_dtype(a) for i, a in enumerate(args))
        return self._launcher.compile((1,) if grid is None else grid, *args, **kwargs)

    def add_pre_run_hook(self, hook: Callable[..., object]) -> None:
        """`hook` is called with the arguments of each launch, before it."""
        self.pre_run_hooks.append(hook)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"{self.__name__} is a kernel: launch it as {self.__name__}[grid](...)")

    def __reduce__(self) -> str:
        return self.__qualname__

    def __repr__(self) -> str:
        return f"JITFunction({self.__module__}:{self.__qualname__})"


_plain_run = JITFunction.run  # Libraries replace it, to see every launch.


@overload
def jit(fn: Callable[..., Any], /) -> JITFunction: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], JITFunction]: ...
def jit(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Makes a function a kernel. It is compiled at its first launch with each kind of arguments.

    `do_not_specialize` lists parameters, by name or position, of which the compiler is told only
    the type; `do_not_specialize_on_alignment`, those of which it is not told what divides them.
    `debug=True` makes a GPU check `tl.device_assert`. `launch_metadata` is for the hooks in
    `knobs.runtime`. Triton's `noinline`, `repr` and `version` are accepted and change nothing.
    """
    return functools.partial(JITFunction, **options) if fn is None else JITFunction(fn, **options)


def constexpr_function(fn: _Function) -> _Function:
    """Marks a function that kernels call at compile time. Any Python function may be, but a marked one
    may also be given tiles and aggregates."""
    if isinstance(fn, FunctionType):
        InlineFunction.of(fn)
    return fn
