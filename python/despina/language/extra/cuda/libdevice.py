"""The same as `despina.language.extra.libdevice`."""

from ..libdevice import *
