"""Libraries beyond the core of the language."""

from . import cuda, libdevice

__all__ = ["cuda", "libdevice"]
