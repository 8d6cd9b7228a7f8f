"""Host tensors that say that they are on the simulated GPU.

A mode sees each call into PyTorch. It sends those for the GPU to the host, and marks the storage of
what they make, so views and parameters follow their data. The mode is off inside such a call, where
PyTorch therefore sees the truth and takes its paths for the host.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _device

from .. import _simulation
from .cuda import DEVICE, names_gpu
from .operators import SUBSTITUTES

_MARK = "_is_on_simulated_gpu"


def _holder(tensor: Tensor) -> Any:
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    try:
        return torch._C.TensorBase.untyped_storage(tensor)
    except (NotImplementedError, RuntimeError):  # It is sparse, or it wraps another.
        return tensor


def _is_on_gpu(tensor: Tensor) -> bool:
    return getattr(_holder(tensor), _MARK, False)


def tensors_in(thing: Any) -> Iterator[Tensor]:
    if isinstance(thing, Tensor):
        yield thing
    elif isinstance(thing, (tuple, list)):
        for item in thing:
            yield from tensors_in(item)


def is_any_on_gpu(things: Any) -> bool:
    return any(map(_is_on_gpu, tensors_in(things)))


def mark(result: Any, operands: Any = ()) -> Any:
    """Leaves alone the memory of `operands`: a copy into a host tensor does not move it."""
    old = {id(_holder(tensor)) for tensor in tensors_in(operands)}
    for tensor in tensors_in(result):
        if tensor.is_cpu and id(holder := _holder(tensor)) not in old:
            setattr(holder, _MARK, True)
    return result


def _to(tensor: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    was_on_gpu = is_on_gpu = _is_on_gpu(tensor)
    if args and isinstance(args[0], Tensor):
        is_on_gpu = _is_on_gpu(args[0])
    elif args and isinstance(args[0], (str, int, torch.device)):
        if is_on_gpu := names_gpu(args[0]):
            args = ("cpu", *args[1:])
    elif kwargs.get("device") is not None and (is_on_gpu := names_gpu(kwargs["device"])):
        kwargs["device"] = "cpu"
    result = tensor.to(*args, **kwargs)
    if result is tensor and is_on_gpu != was_on_gpu:
        result = tensor.clone()
    if result.grad_fn and is_on_gpu != was_on_gpu:  # Its gradient goes back the other way.
        origin = DEVICE if was_on_gpu else "cpu"
        result.grad_fn.register_hook(
            lambda slopes, _: tuple(s if s is None else s.to(origin, copy=True) for s in slopes)
        )
    return mark(result) if is_on_gpu else result


def _cuda(tensor: Tensor, device: Any = None, non_blocking: bool = False, **options: Any) -> Tensor:
    return _to(tensor, DEVICE if device is None else device, **options)


def _numpy(*_: object, force: bool = False, **__: object) -> None:
    raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy it first.")


def _type(tensor: Tensor, dtype: Any = None, *rest: Any, **options: Any) -> Any:
    return tensor.type().replace("torch.", "torch.cuda.") if dtype is None else mark(tensor.type(dtype))


def _repr(tensor: Tensor, **options: Any) -> str:
    return f"{Tensor.__repr__(tensor, **options)[:-1]}, device='{DEVICE}')"


def _data_ptr(tensor: Tensor) -> int:
    _simulation.note_exposed(tensor.untyped_storage())
    return tensor.data_ptr()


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
    Tensor.register_hook: lambda tensor, hook: tensor.register_hook(lambda slope: hook(mark(slope))),
    Tensor.numpy: lambda tensor, force=False: tensor.numpy(force=True).copy() if force else _numpy(),
    Tensor.__array__: _numpy,
    Tensor.type: _type,
    Tensor.__repr__: _repr,
    Tensor.data_ptr: _data_ptr,
}
_ALLOCATORS = {torch.empty, torch.empty_like, torch.empty_strided, torch.empty_permuted}
_ALLOCATORS |= {Tensor.new_empty, Tensor.new_empty_strided}
_ONLY_PARSE = {torch.device, torch._C._nn._parse_to}


class Mode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if func in _ONLY_PARSE:
            return func(*args, **kwargs)
        if func in _MOVES:
            return _MOVES[func](*args, **kwargs)
        if func in _ANSWERS and _is_on_gpu(args[0]):
            return _ANSWERS[func](*args, **kwargs)

        operands = list(tensors_in([args, list(kwargs.values())]))
        device = kwargs.get("device")
        if device is None and _device.CURRENT_DEVICE and func in _device._device_constructors():
            device = _device.CURRENT_DEVICE
        is_on_gpu = is_any_on_gpu(operands) if device is None else names_gpu(device)
        if is_on_gpu and device is not None:
            kwargs["device"] = "cpu"
        if kwargs.get("pin_memory"):
            kwargs["pin_memory"] = False
        substitute = is_on_gpu and SUBSTITUTES.get(func)
        result = substitute(func, args, kwargs) if substitute else func(*args, **kwargs)
        if (
            func in (torch.as_tensor, torch.asarray)
            and device is not None
            and is_on_gpu != _is_on_gpu(result)
        ):
            result = result.clone()  # It may share the memory of what it was given.
        if (
            func in _ALLOCATORS
            and type(result) is Tensor
            and result.is_cpu
            and result is not kwargs.get("out")
        ):
            _simulation.leave_unwritten(result)
        return mark(result, operands) if is_on_gpu else result


def _follow_files() -> None:
    def restore(storage: Any, location: str) -> Any:
        if not location.startswith("cuda"):
            return None
        setattr(storage, _MARK, True)
        return storage

    torch.serialization.register_package(
        0, lambda storage: getattr(storage, _MARK, None) and str(DEVICE), restore
    )


def install() -> None:
    _follow_files()
    Tensor.record_stream = lambda *_: None  # It refuses a simulated stream before any mode sees it.
    Mode().__enter__()
