"""What a launch returns, where Triton has it."""

from . import CompiledKernel

__all__ = ["CompiledKernel"]
