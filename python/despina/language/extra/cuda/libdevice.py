"""The same as `despina.language.extra.libdevice`."""

from ..libdevice import *  # noqa: F403
