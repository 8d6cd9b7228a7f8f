"""What `torch.cuda` and `torch.accelerator` say of the simulated GPU.

All work is done before the call that asked for it returns, so streams and events order nothing.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import threading
import types
from collections.abc import Callable
from typing import Any

import torch

from .. import _native

DEVICE = torch.device("cuda", 0)


def _properties(device: Any = None) -> types.SimpleNamespace:
    capability, multiprocessors, shared = _native.describe_simulator()
    return types.SimpleNamespace(
        name=f"NVIDIA sm_{capability} (simulated by Despina)",
        major=capability // 10,
        minor=capability % 10,
        multi_processor_count=multiprocessors,
        total_memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        shared_memory_per_block=48 * 1024,
        shared_memory_per_block_optin=shared,
        shared_memory_per_multiprocessor=shared + 1024,
        regs_per_multiprocessor=65536,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=32 * _native.target_for(capability)["resident_warps"],
        warp_size=32,
        L2_cache_size=0,
        is_integrated=0,
        is_multi_gpu_board=0,
        gcnArchName="",
        uuid="00000000-0000-0000-0000-000000000000",
    )


def _answer(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


def _check_index(device: Any) -> None:
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    if (index or 0) > 0:
        raise RuntimeError(f"there is no GPU {index}: Despina simulates one")


def names_gpu(device: Any) -> bool:
    if not isinstance(device, int) and torch.device(device).type != "cuda":
        return False
    _check_index(device)
    return True


class Event:
    def __init__(self, *_: object, **__: object) -> None:
        pass

    record = wait = synchronize = _answer(None)
    query = _answer(True)
    elapsed_time = _answer(math.nan)


class Stream:
    cuda_stream = stream_id = device_index = 0
    device = DEVICE

    def __init__(self, device: Any = None, priority: int = 0, **_: object) -> None:
        _check_index(device)
        self.priority = priority
        self._outer: list[Stream] = []

    wait_event = wait_stream = synchronize = _answer(None)
    query = _answer(True)
    is_capturing = _answer(False)

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()

    def __enter__(self) -> Stream:
        self._outer.append(_current_stream())
        _set_stream(self)
        return self

    def __exit__(self, *_: object) -> None:
        _set_stream(self._outer.pop())


_default_stream = Stream()
_thread = threading.local()


def _current_stream(device: Any = None) -> Stream:
    return getattr(_thread, "stream", _default_stream)


def _set_stream(stream: Stream) -> None:
    _thread.stream = stream


class _OnDevice(contextlib.nullcontext[None]):
    def __init__(self, device: Any) -> None:
        super().__init__()
        _check_index(device)


def _refuse_graphs(*_: object, **__: object) -> None:
    raise NotImplementedError("the simulated GPU cannot capture CUDA graphs")


def _on_host(function: Callable[..., Any]) -> Callable[..., Any]:
    """For one whose first argument is a kind of device, and CUDA by default."""

    @functools.wraps(function)
    def redirected(device_type: str = "cuda", *rest: Any) -> Any:
        return function("cpu" if device_type == "cuda" else device_type, *rest)

    return redirected


def _redirect_autocast() -> None:
    construct, usual = torch.autocast.__init__, torch.get_autocast_dtype("cuda")

    def construct_on_host(self: Any, device_type: str, dtype: Any = None, *rest: Any, **options: Any) -> None:
        if device_type == "cuda":
            device_type = "cpu"
            dtype = dtype or (torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else usual)
        construct(self, device_type, dtype, *rest, **options)

    torch.autocast.__init__ = construct_on_host
    torch.is_autocast_enabled = _on_host(torch.is_autocast_enabled)
    torch.get_autocast_dtype = _on_host(torch.get_autocast_dtype)
    torch.get_autocast_gpu_dtype = torch.get_autocast_dtype


def _redirect_class(name: str, substitute: type, default_device: str) -> None:
    """For one of PyTorch's native classes, whose first argument is a device."""
    real = getattr(torch, name)

    class Alike(type):
        def __call__(cls, device: Any = None, **options: Any) -> Any:
            device = default_device if device is None else device
            return substitute(**options) if names_gpu(device) else real(device, **options)

        def __instancecheck__(cls, thing: object) -> bool:
            return isinstance(thing, (real, substitute))

    setattr(torch, name, Alike(name, (), {"__module__": "torch"}))


def _profile_only_the_host() -> None:
    construct = torch.autograd.profiler.profile.__init__

    def construct_for_host(*args: Any, **options: Any) -> None:
        construct(*args, **options | {"use_device": None})

    torch.autograd.profiler.profile.__init__ = construct_for_host


def _replace(module: types.ModuleType, **answers: Any) -> None:
    """Dynamo insists that no two of these functions be one object."""

    def distinct(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **options: function(*args, **options)

    for name, answer in answers.items():
        setattr(module, name, distinct(answer) if isinstance(answer, types.FunctionType) else answer)


def install() -> None:
    """`is_initialized` stays false, which keeps PyTorch and Despina away from the driver."""
    shared = {
        "is_available": _answer(True),
        "device_count": _answer(1),
        "synchronize": _answer(None),
        "current_stream": _current_stream,
        "set_stream": _set_stream,
        **dict.fromkeys(("empty_cache", "reset_peak_memory_stats"), _answer(None)),
    }
    _replace(
        torch.accelerator,
        **shared,
        current_accelerator=_answer(torch.device("cuda")),
        current_device_index=_answer(0),
        set_device_index=_check_index,
        device_index=_OnDevice,
    )
    _replace(
        torch.cuda,
        **shared,
        current_device=_answer(0),
        set_device=_check_index,
        device=_OnDevice,
        device_of=contextlib.nullcontext,
        get_device_properties=_properties,
        get_device_name=lambda device=None: _properties().name,
        get_device_capability=lambda device=None: (_properties().major, _properties().minor),
        get_arch_list=lambda: [f"sm_{_native.describe_simulator()[0]}"],
        is_bf16_supported=_answer(True),
        is_tf32_supported=_answer(True),
        mem_get_info=lambda device=None: (_properties().total_memory,) * 2,
        **dict.fromkeys(("init", "ipc_collect", "reset_max_memory_allocated"), _answer(None)),
        memory_summary=_answer("The simulated GPU keeps no account of its memory."),
        Event=Event,
        Stream=Stream,
        default_stream=_answer(_default_stream),
        stream=lambda stream: stream or contextlib.nullcontext(),
        is_current_stream_capturing=_answer(False),
        graph=_refuse_graphs,
        graph_pool_handle=_refuse_graphs,
        # Tensors draw from the host's generator, wherever they say that they are.
        manual_seed=torch.default_generator.manual_seed,
        manual_seed_all=torch.default_generator.manual_seed,
        initial_seed=torch.initial_seed,
        get_rng_state=lambda device=None: torch.get_rng_state(),
        set_rng_state=lambda state, device=None: torch.set_rng_state(state),
        default_generators=(torch.default_generator,),
    )
    for module in (torch.cuda.memory, torch.cuda.random):
        vars(module).update(
            {name: getattr(torch.cuda, name) for name in module.__all__ if hasattr(torch.cuda, name)}
        )
    torch._C._cuda_getCurrentRawStream = _answer(0)
    torch.backends.cudnn.is_acceptable = _answer(False)
    _redirect_class("Generator", torch.Generator, "cpu")
    _redirect_class("Event", Event, "cuda")
    _redirect_class("Stream", Stream, "cuda")
    _profile_only_the_host()
    torch.cuda.CUDAGraph.__new__ = _refuse_graphs
    vars(torch.cuda.nvtx).update(dict.fromkeys(("range_push", "range_pop", "mark"), _answer(None)))
    vars(torch.cuda.profiler).update(dict.fromkeys(("start", "stop"), _answer(None)))
    torch.version.cuda = torch.version.cuda or "13.0"
    _redirect_autocast()
