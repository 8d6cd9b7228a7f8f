"""Gives the alias to each Python that a process with the alias starts.

`alias_triton` puts this folder on PYTHONPATH, and Python runs this file as it starts. Despina itself
is loaded only if the program imports Triton.
"""

import importlib.machinery
import importlib.util
import os
import sys


def _call(function: str, module_name: str, path: str, *arguments: object) -> None:
    """Runs one of Despina's files without importing the package."""
    spec = importlib.util.spec_from_file_location(module_name, path)
    if spec and spec.loader:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        getattr(module, function)(*arguments)


def _simulate_gpu() -> None:
    importlib.import_module("despina._simulated_gpu").simulate_gpu()


def _start() -> None:
    folder = os.path.dirname(os.path.abspath(__file__))
    _call("alias_triton", "despina._alias", os.path.join(folder, "../_alias.py"))
    if os.environ.get("DESPINA_SIMULATE") == "1":
        path = os.path.join(folder, "../_after_import.py")
        _call("after_import", "despina._after_import", path, "torch", _simulate_gpu)

    # This file hides any other of its name, such as a distribution's.
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    hidden = importlib.machinery.PathFinder.find_spec(__name__)
    if hidden and hidden.loader:
        sys.modules[__name__] = importlib.util.module_from_spec(hidden)
        hidden.loader.exec_module(sys.modules[__name__])


_start()
