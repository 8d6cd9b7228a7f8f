"""The launcher's exceptions, under the names that Triton gives them."""

from ..errors import AutotunerError, DriverError, KernelFault, OutOfResources

InterpreterError = KernelFault
PTXASError = DriverError

__all__ = ["AutotunerError", "InterpreterError", "OutOfResources", "PTXASError"]
