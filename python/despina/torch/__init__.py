"""The back end of `torch.compile(model, backend="despina")`."""

from ._backend import backend

__all__ = ["backend"]
