"""The launcher's exceptions, under the names that Triton gives them."""

from ..errors import AutotunerError, DriverError, OutOfResources

PTXASError = DriverError

__all__ = ["AutotunerError", "OutOfResources", "PTXASError"]
