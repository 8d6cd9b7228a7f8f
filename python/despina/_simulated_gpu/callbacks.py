"""Keeps up the pretence where PyTorch or Python calls the user's code: in backward passes, custom
operators and new threads. Code that `torch.compile` traces is given the truth instead."""

from __future__ import annotations

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch.overrides import _get_current_function_mode, _pop_mode_temporarily

from .._after_import import after_import
from .tensors import Mode, is_any_on_gpu, mark, tensors_in


def _in_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        if isinstance(_get_current_function_mode(), Mode):
            return function(*args, **kwargs)
        with Mode():
            return function(*args, **kwargs)

    return run


def _follow_autograd() -> None:
    """No mode sees gradients being made, so those of a function that ran on the GPU are marked as it gets them."""
    function = torch.autograd.function
    forward, backward = vars(function.Function)["apply"], function.BackwardCFunction.apply

    def apply_forward(cls: type, *args: Any, **kwargs: Any) -> Any:
        result = forward.__get__(None, cls)(*args, **kwargs)
        for tensor in tensors_in(result):
            if isinstance(tensor.grad_fn, function.BackwardCFunction) and is_any_on_gpu(tensor):
                tensor.grad_fn._ran_on_simulated_gpu = True
        return result

    def apply_backward(node: Any, *gradients: Any) -> Any:
        return backward(node, *(mark(gradients) if hasattr(node, "_ran_on_simulated_gpu") else gradients))

    function.Function.apply = classmethod(apply_forward)
    function.BackwardCFunction.apply = apply_backward
    torch.autograd._engine_run_backward = _in_mode(torch.autograd._engine_run_backward)

    def ignore_devices() -> None:
        """A checkpoint compares what it saw inside an operator with what it sees outside."""
        torch.utils.checkpoint._allowed_determinism_checks_to_fns["default"] = lambda x: (x.shape, x.dtype)

    after_import("torch.utils.checkpoint", ignore_devices)


def _follow_custom_operators() -> None:
    """The dispatcher sees host tensors, so the host's entry of such an operator chooses among its kernels."""
    register = torch.library.Library.impl
    tables: weakref.WeakKeyDictionary[Any, dict[Any, dict[str, Any]]] = weakref.WeakKeyDictionary()
    defaults = ("CompositeExplicitAutograd", "CompositeImplicitAutograd", "")

    def choose(kernels: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        first = "CUDA" if is_any_on_gpu([args, list(kwargs.values())]) else "CPU"
        return next(kernels[key] for key in (first, *defaults, "CUDA", "CPU") if key in kernels)(
            *args, **kwargs
        )

    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        key = dispatch_key or library.dispatch_key
        if (
            library.ns == "aten"
            or key not in ("CPU", "CUDA", *defaults)
            or fn is torch.library.fallthrough_kernel
        ):
            return register(library, op_name, fn, dispatch_key, **options)
        kernels = tables.setdefault(library, {}).setdefault(op_name, {})
        has_entry = "CPU" in kernels or "CUDA" in kernels
        kernels[key] = _in_mode(fn)
        if key in defaults:
            register(library, op_name, kernels[key], key, **options)
        elif not has_entry:
            register(library, op_name, functools.partial(choose, kernels), "CPU", **options)
        return None

    torch.library.Library.impl = impl


def _follow_threads() -> None:
    start = threading.Thread.start

    def start_in_mode(thread: threading.Thread) -> None:
        thread.run = _in_mode(thread.run)  # type: ignore[method-assign]
        start(thread)

    threading.Thread.start = start_in_mode  # type: ignore[method-assign, assignment]


def _on_host(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        if not isinstance(_get_current_function_mode(), Mode):
            return function(*args, **kwargs)
        with _pop_mode_temporarily():
            operands = torch.utils._pytree.tree_leaves((args, kwargs))
            result = function(*args, **kwargs)
            if is_any_on_gpu(operands):
                mark(torch.utils._pytree.tree_leaves(result), operands)
        return result

    return run


def _follow_compile() -> None:
    """Dynamo would trace the pretence, and Inductor would believe it, so only Despina's back end compiles."""
    compile = torch.compile

    def compile_on_host(model: Any = None, **options: Any) -> Any:
        if model is None:
            return functools.partial(compile_on_host, **options)
        backend = options.get("backend")
        if (backend if isinstance(backend, str) else getattr(backend, "__module__", "")).split(".")[
            0
        ] != "despina":
            return compile(model, **options)
        with mock.patch.dict(os.environ, TORCHDYNAMO_DISABLE="0"):
            compiled = compile(model, **options)
        if not isinstance(compiled, torch.nn.Module):
            return _on_host(compiled)
        compiled.forward = _on_host(compiled.forward)
        return compiled

    torch.compile = compile_on_host


def install() -> None:
    _follow_autograd()
    _follow_custom_operators()
    _follow_threads()
    _follow_compile()
