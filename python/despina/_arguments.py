"""The kinds of argument that the native launcher does not read for itself."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ._native import Array, Event, Gpu
from ._simulated_gpu import is_simulating
from .errors import DriverError
from .tools.tensor_descriptor import TensorDescriptor

# An array's device is a GPU's number, or one of these.
HOST, SOME_GPU, ANYWHERE = -1, -2, -3

LEGACY_STREAM = 1

# As PyTorch, NumPy, ml_dtypes and the language spell them.
TYPE_NAMES = {
    **{f"int{bits}": f"i{bits}" for bits in (1, 8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"fp{bits}" for bits in (16, 32, 64, "8e4nv", "8e5")},
    "bool": "i1",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4nv",
    "float8_e5m2": "fp8e5",
}


def foreign_type_name(dtype: object) -> str | None:
    """The name in a signature of a PyTorch or NumPy dtype that kernels have."""
    if isinstance(dtype, np.dtype) or (type(dtype).__module__, type(dtype).__name__) == ("torch", "dtype"):
        return TYPE_NAMES.get(str(dtype).removeprefix("torch."))
    return None


@functools.cache  # NumPy takes microseconds to spell a dtype.
def type_name(dtype: Any) -> str:
    if isinstance(dtype, type) and issubclass(dtype, np.generic):
        dtype = np.dtype(dtype)
    name = getattr(dtype, "__despina_type__", None) or foreign_type_name(dtype)
    if name is None:
        raise TypeError(f"kernels have no element type {dtype}")
    return name


class TensorWrapper:
    """An array that a kernel sees with another element type. Other attributes are the array's."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base = base
        self.dtype = dtype

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "base"), name)

    def __repr__(self) -> str:
        return f"reinterpret({self.base!r}, {self.dtype})"


def reinterpret(tensor: Any, dtype: Any) -> TensorWrapper:
    """Passes `tensor`'s bytes as elements of `dtype`, such as NumPy's uint16 as `tl.bfloat16`."""
    return TensorWrapper(tensor.base if isinstance(tensor, TensorWrapper) else tensor, dtype)


class MockTensor:
    """Stands for an aligned array in `kernel.warmup`."""

    def __init__(self, dtype: Any, shape: Sequence[int] | None = None, address: int = 0) -> None:
        self.dtype = dtype
        self.shape = [1] if shape is None else shape
        self.address = address

    def data_ptr(self) -> int:
        return self.address

    def stride(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    @staticmethod
    def wrap_dtype(argument: Any) -> Any:
        # Libraries have mocks of their own, whose addresses say only how they are aligned.
        if (
            hasattr(argument, "data_ptr")
            and not _is_tensor(argument)
            and not isinstance(argument, TensorWrapper)
            and argument.data_ptr() < 4096
        ):
            return MockTensor(argument.dtype, address=argument.data_ptr())
        return MockTensor(argument) if foreign_type_name(argument) else argument


def _from_interface(thing: Any, interface: dict[str, Any], device: int, name: str | None) -> Array:
    address, read_only = interface["data"]
    # A type string cannot name bfloat16 or the 8-bit floats.
    dtype = (
        thing.dtype if isinstance(getattr(thing, "dtype", None), np.dtype) else np.dtype(interface["typestr"])
    )
    array = Array(address or 0, name or type_name(dtype), device)
    array.set_extent(interface["shape"], interface.get("strides"), 1, dtype.itemsize)
    array.read_only = read_only
    if interface.get("stream") is not None:
        array.set_stream(interface["stream"])
    return array


def _is_tensor(thing: object) -> bool:
    return isinstance(thing, getattr(sys.modules.get("torch"), "Tensor", ()))


def _check_values(tensor: Any, array: Array) -> None:
    """Raises unless a PyTorch tensor's values are the bytes that it points to."""
    for flag, words in (("neg", "negation"), ("conj", "conjugation")):
        if getattr(tensor, f"is_{flag}")():
            raise TypeError(f"its {words} is only a flag, which a kernel cannot see; call .resolve_{flag}()")
    begin, end = array.extent or (0, 0)
    skipped = tensor.storage_offset() * tensor.element_size()
    if begin < end and (begin == skipped or skipped + end - begin > tensor.untyped_storage().nbytes()):
        if type(tensor).__name__ in ("Tensor", "Parameter"):
            raise TypeError("its storage has been freed, or is too small to hold it")
        raise TypeError(f"a {type(tensor).__name__} has no memory of its own; pass the tensor inside it")


def note_write(tensor: Any) -> None:
    if not tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(tensor)


def _from_data_pointer(thing: Any, name: str | None) -> Array:
    place = getattr(thing, "device", None)
    kind = getattr(place, "type", None)
    if kind not in (None, "cpu", "cuda") or type(thing).__name__ in ("FakeTensor", "FunctionalTensor"):
        raise TypeError(f"a {type(thing).__name__} on device '{place}' has no memory that a kernel can reach")
    index = getattr(place, "index", None) if kind else None
    device = HOST if kind == "cpu" or is_simulating() else SOME_GPU if index is None else index
    try:
        address = thing.data_ptr()
    except RuntimeError as error:
        raise TypeError(f"it has no plain memory: {error}") from None
    array = Array(address, name or type_name(thing.dtype), device)
    if getattr(thing, "is_nested", False):
        raise TypeError("a nested tensor has no one shape; pass its values() and offsets()")
    if hasattr(thing, "shape") and hasattr(thing, "stride"):
        size = getattr(thing.dtype, "itemsize", array.element_bytes)
        array.set_extent(thing.shape, thing.stride(), size, size)
        if _is_tensor(thing):
            _check_values(thing, array)
            array.tensor = thing
        elif address == 0 and all(thing.shape):
            raise TypeError(f"a {type(thing).__name__} has no memory of its own")
    return array


def _from_dlpack(thing: Any) -> Array:
    is_on_gpu = thing.__dlpack_device__()[0] in (2, 13)  # CUDA memory, plain or managed.
    export = functools.partial(thing.__dlpack__, stream=LEGACY_STREAM) if is_on_gpu else thing.__dlpack__
    try:
        capsule = export(max_version=(1, 0))  # Only this form can say that it is read-only.
    except TypeError:  # As the standard says that an older library answers.
        capsule = export()
    array = Array.from_capsule(capsule)
    if is_on_gpu:
        array.set_stream(LEGACY_STREAM)
    return array


_keeper = ThreadPoolExecutor(1, "despina-keeper")
_kept_for_graphs: list[object] = []


def keep_while_busy(ordinal: int, stream: int, leases: list[object]) -> None:
    """Holds `leases` until the work now on a stream has ended."""
    gpu = Gpu.get(ordinal)
    if gpu.is_capturing(stream):  # The graph may be replayed at any time.
        _kept_for_graphs.extend(leases)
    else:
        end = Event(gpu, stream)
        _keeper.submit(lambda held: end.milliseconds_since(end), leases)


def as_array(thing: Any, name: str | None = None) -> Array:
    """With the `name` of a type, the array's own may be one that kernels lack."""
    if isinstance(thing, TensorWrapper):
        name = type_name(thing.dtype)
        array = as_array(thing.base, name)
        array.type = name
        return array
    if isinstance(thing, Array):
        return thing.copy()
    if known := Array.read(thing):
        return known
    if isinstance(thing, MockTensor):
        array = Array(thing.address, name or type_name(thing.dtype), ANYWHERE)
        array.set_extent([0], None, 1, 1)
        return array
    if hasattr(thing, "data_ptr"):
        return _from_data_pointer(thing, name)
    if isinstance(thing, np.ndarray):
        return _from_interface(thing, thing.__array_interface__, HOST, name)
    try:
        interface = thing.__cuda_array_interface__
    except (AttributeError, RuntimeError, TypeError):  # As JAX does for a type that it cannot name.
        interface = None
    if interface:
        return _from_interface(thing, interface, SOME_GPU, name)
    if hasattr(thing, "__dlpack__"):
        return _from_dlpack(thing)
    raise TypeError(f"a {type(thing).__name__} is not an array, a number, a tuple or a constant")


def convert(thing: Any) -> Any:
    """An Array, a plain number, a descriptor's parts, or None for a compile-time constant."""
    if isinstance(thing, np.generic):
        return thing.item()
    if isinstance(thing, float):
        return float(thing)
    if isinstance(thing, TensorDescriptor):
        shape, strides, block = (
            tuple(map(operator.index, numbers)) for numbers in (thing.shape, thing.strides, thing.block_shape)
        )
        rounds = bool(getattr(thing, "round_f32_to_tf32", False))
        return as_array(thing.base), shape, strides, block, thing.padding == "nan", rounds
    marks = ("__despina_constexpr__", "__despina_type__", "__despina_function__")
    if any(hasattr(thing, mark) for mark in marks) or foreign_type_name(thing):
        return None
    return as_array(thing)


def constant_key(thing: Any) -> Any:
    """A simpler object that identifies a constant, or the constant itself."""
    if isinstance(thing, type):
        return thing
    if hasattr(thing, "__despina_constexpr__"):
        return ("constexpr", thing.value)
    if isinstance(thing, np.generic):
        return ("number", thing.item())
    return getattr(thing, "__despina_type__", thing)


def torch_on_gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None


def current_stream(gpu: int) -> int:
    torch = torch_on_gpu()
    return torch.cuda.current_stream(gpu).cuda_stream if torch else 0


def default_device() -> tuple[int, int]:
    """The device and the stream for a launch that has no array to say."""
    try:
        torch = torch_on_gpu()
        gpu = torch.cuda.current_device() if torch else Gpu.current()
    except DriverError:
        return HOST, 0
    return gpu, current_stream(gpu)
