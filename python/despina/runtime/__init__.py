"""Kernels, the autotuner and the device queries, under the names that Triton gives them."""

from .jit import JITFunction, KernelInterface, MockTensor, TensorWrapper, reinterpret

__all__ = ["JITFunction", "KernelInterface", "MockTensor", "TensorWrapper", "reinterpret"]
