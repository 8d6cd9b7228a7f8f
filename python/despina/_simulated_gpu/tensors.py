"""Host tensors that say that they are on the simulated GPU.

A mode sees each call into PyTorch. It sends those for the GPU to the host, and marks the storage of
what they make, so views and parameters follow their data. The mode is off inside such a call, where
PyTorch therefore sees the truth and takes its paths for the host.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils import _device
from torch.utils import _pytree as pytree

from .. import _simulation
from .cuda import DEVICE, check_index

_MARK = "_is_on_simulated_gpu"


def _holder(tensor: Tensor) -> Any:
    try:
        return torch._C.TensorBase.untyped_storage(tensor)
    except (NotImplementedError, RuntimeError):  # It is sparse, or it wraps another.
        return tensor


def _is_on_gpu(tensor: Tensor) -> bool:
    return getattr(_holder(tensor), _MARK, False)


def _tensors(thing: Any) -> Iterator[Tensor]:
    if isinstance(thing, Tensor):
        yield thing
    elif isinstance(thing, (tuple, list)):
        for item in thing:
            yield from _tensors(item)


def _mark(result: Any, operands: Any = ()) -> Any:
    """Leaves alone the memory of `operands`: a copy into a host tensor does not move it."""
    old = {id(_holder(tensor)) for tensor in _tensors(operands)}
    for tensor in _tensors(result):
        if tensor.is_cpu and id(holder := _holder(tensor)) not in old:
            setattr(holder, _MARK, True)
    return result


def _names_gpu(device: Any) -> bool:
    if not isinstance(device, int) and torch.device(device).type != "cuda":
        return False
    check_index(device)
    return True


def _to(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    was_on_gpu = is_on_gpu = _is_on_gpu(tensor)
    if args and isinstance(args[0], Tensor):
        is_on_gpu = _is_on_gpu(args[0])
    elif args and isinstance(args[0], (str, int, torch.device)):
        if is_on_gpu := _names_gpu(args[0]):
            args = ("cpu", *args[1:])
    elif kwargs.get("device") is not None and (is_on_gpu := _names_gpu(kwargs["device"])):
        kwargs["device"] = "cpu"
    result = tensor.to(*args, **kwargs)
    if result is tensor and is_on_gpu != was_on_gpu:
        result = tensor.clone()
    return _mark(result) if is_on_gpu else result


def _cuda(tensor: Tensor, device: Any = None, non_blocking: bool = False, **options: Any) -> Tensor:
    return _to(tensor, DEVICE if device is None else device, **options)


def _numpy(*_: object, force: bool = False, **__: object) -> None:
    raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy it first.")


def _type(tensor: Tensor, dtype: Any = None, *rest: Any, **options: Any) -> Any:
    return tensor.type().replace("torch.", "torch.cuda.") if dtype is None else _mark(tensor.type(dtype))


def _repr(tensor: Tensor, **options: Any) -> str:
    return f"{Tensor.__repr__(tensor, **options)[:-1]}, device='{DEVICE}')"


def _data_ptr(tensor: Tensor) -> int:
    _simulation.note_exposed(tensor.untyped_storage())
    return tensor.data_ptr()


def _in_float32(func: Any, args: Any, kwargs: dict[str, Any]) -> Tensor:
    args, kwargs = pytree.tree_map_only(Tensor, Tensor.float, (args, kwargs))
    return func(*args, **kwargs)


_MOVES: dict[Any, Callable[..., Any]] = {
    Tensor.to: _to,
    Tensor.cuda: _cuda,
    Tensor.cpu: lambda tensor, **options: _to(tensor, "cpu", **options),
    Tensor.type_as: _to,
    Tensor.pin_memory: lambda tensor, *_: tensor.clone(),
}
# What a tensor on the GPU does otherwise.
_ANSWERS: dict[Any, Callable[..., Any]] = {
    Tensor.device.__get__: lambda _: DEVICE,
    Tensor.is_cuda.__get__: lambda _: True,
    Tensor.is_cpu.__get__: lambda _: False,
    Tensor.get_device: lambda _: 0,
    Tensor.record_stream: lambda *_: None,
    Tensor.numpy: lambda tensor, force=False: tensor.numpy(force=True).copy() if force else _numpy(),
    Tensor.__array__: _numpy,
    Tensor.type: _type,
    Tensor.__repr__: _repr,
    Tensor.data_ptr: _data_ptr,
}
_ALLOCATORS = {torch.empty, torch.empty_like, torch.empty_strided, torch.empty_permuted}
_ALLOCATORS |= {Tensor.new_empty, Tensor.new_empty_strided}
# The host sums these operators' gradients in 16 bits, where a GPU takes 32.
_SUMMED_NARROWLY = {functional.layer_norm, functional.group_norm, torch.layer_norm, torch.group_norm}
_ONLY_PARSE = {torch.device, torch._C._nn._parse_to}


class _Mode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func in _ONLY_PARSE:
            return func(*args, **kwargs)
        if func in _MOVES:
            return _MOVES[func](*args, **kwargs)
        if func in _ANSWERS and _is_on_gpu(args[0]):
            return _ANSWERS[func](*args, **kwargs)

        operands = list(_tensors([args, list(kwargs.values())]))
        device = kwargs.get("device")
        if device is None and _device.CURRENT_DEVICE and func in _device._device_constructors():
            device = _device.CURRENT_DEVICE
        is_on_gpu = any(map(_is_on_gpu, operands)) if device is None else _names_gpu(device)
        if is_on_gpu and device is not None:
            kwargs["device"] = "cpu"
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        is_widened = is_on_gpu and func in _SUMMED_NARROWLY and operands[0].element_size() == 2
        result = (
            _in_float32(func, args, kwargs).to(operands[0].dtype) if is_widened else func(*args, **kwargs)
        )
        if (
            func in (torch.as_tensor, torch.asarray)
            and device is not None
            and is_on_gpu != _is_on_gpu(result)
        ):
            result = result.clone()  # It may share the memory of what it was given.
        if not is_on_gpu:
            return result
        if func in _ALLOCATORS:
            _simulation.leave_unwritten(result)
        return _mark(result, operands)


def _in_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        with _Mode():
            return function(*args, **kwargs)

    return run


def _follow_autograd() -> None:
    """A backward pass is a call into PyTorch that calls the user's code, with gradients that no mode saw."""
    run, apply = (
        _in_mode(torch.autograd._engine_run_backward),
        torch.autograd.function.BackwardCFunction.apply,
    )
    passes = threading.local()

    def run_backward(outputs: Any, *args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as undo:
            undo.callback(setattr, passes, "is_on_gpu", getattr(passes, "is_on_gpu", False))
            passes.is_on_gpu = any(map(_is_on_gpu, _tensors(outputs)))
            return run(outputs, *args, **kwargs)

    def apply_to_marked(node: Any, *gradients: Any) -> Any:
        return apply(node, *(_mark(gradients) if getattr(passes, "is_on_gpu", False) else gradients))

    torch.autograd._engine_run_backward = run_backward
    torch.autograd.function.BackwardCFunction.apply = apply_to_marked


def _follow_threads() -> None:
    start = threading.Thread.start

    def start_in_mode(thread: threading.Thread) -> None:
        thread.run = _in_mode(thread.run)  # type: ignore[method-assign]
        start(thread)

    threading.Thread.start = start_in_mode  # type: ignore[method-assign, assignment]


def _follow_files() -> None:
    def restore(storage: Any, location: str) -> Any:
        if not location.startswith("cuda"):
            return None
        setattr(storage, _MARK, True)
        return storage

    torch.serialization.register_package(
        0, lambda storage: getattr(storage, _MARK, None) and str(DEVICE), restore
    )


def _follow_generators() -> None:
    real = torch.Generator

    class Alike(type):
        def __call__(cls, device: Any = "cpu") -> Any:
            return real("cpu" if _names_gpu(device) else device)

        def __instancecheck__(cls, thing: object) -> bool:
            return isinstance(thing, real)

    torch.Generator = Alike("Generator", (), {"__module__": "torch"})


def install() -> None:
    _follow_autograd()
    _follow_threads()
    _follow_files()
    _follow_generators()
    _Mode().__enter__()
