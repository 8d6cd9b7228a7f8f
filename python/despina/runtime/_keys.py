"""Triton's descriptions of a kernel's specializations, with which vLLM finds the launches worth warming
up, and reports those that it missed."""

from __future__ import annotations

import json
import types
from collections.abc import Hashable, Sequence
from typing import Any


def _facts(value: Any) -> Hashable:
    """No fewer than the launcher tells the compiler of one run-time argument."""
    if hasattr(value, "data_ptr"):
        return str(value.dtype), value.data_ptr() % 16 == 0
    if isinstance(value, (tuple, list)):
        return tuple(map(_facts, value))
    if type(value) is int:
        return value == 1, min(value & -value or 16, 16), -(2**31) <= value < 2**31, value < 2**63
    return type(value).__name__ if isinstance(value, (bool, float)) else repr(value)


def bind(function: Any, /, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], list[Any], dict[str, Any]]:
    """The arguments by name, what a specialization depends on, and the options."""
    given = function._defaults | dict(zip(function.arg_names, args, strict=False)) | kwargs
    named = {name: given.pop(name) for name in function.arg_names}
    facts = [_facts(value) if name in function._run_time_names else value for name, value in named.items()]
    return named, facts, given


def compute_cache_key(_: object, specialization: Sequence[Any], options: dict[str, Any]) -> str:
    return repr((specialization, sorted(options.items())))


def serialize_specialization_data(name: str, signature: Any, constants: Any, options: Any) -> str:
    facts = {"name": name, "signature": signature, "constants": constants, "options": options}
    return json.dumps(facts, default=str)


def describe_compilation(compiled: Any) -> dict[str, Any]:
    """The keywords of `knobs.runtime.jit_post_compile_hook`."""
    source, function = compiled.src, compiled.src.fn
    name = function.__qualname__
    data = serialize_specialization_data(name, source.signature, source.constants, source.options)
    facts = {"signature": source.signature, "constants": source.constants, "specialization_data": data}
    return {
        "key": compiled.hash,
        "repr": data,
        "fn": types.SimpleNamespace(module=function.__module__, name=name, jit_function=function),
        "compile": {"key": compiled.hash, **facts, **source.options},
        "is_manual_warmup": False,
        "already_compiled": False,
    }
