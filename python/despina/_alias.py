"""Makes `import triton` give Despina to everyone but PyTorch, whose compiler needs the real one.

The answer depends on who asks, so it cannot live in `sys.modules`, which stays Triton's. Instead
the ways of asking are wrapped: the import statement, `importlib.import_module`,
`importlib.util.find_spec` and the package metadata.

Each child process runs this file as it starts, so it imports nothing of Despina until it must.
"""

from __future__ import annotations

import builtins
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import os
import pathlib
import sys
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# The release whose language Despina speaks, which is what libraries' version checks ask about.
TRITON_VERSION = "3.9.0"

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")

# The modules that Inductor generates are named under torch too.
_KEEP_TRITON = ("torch", "triton")
_GO_BETWEENS = (
    "importlib",
    "importlib_metadata",
    "_frozen_importlib",
    "_frozen_importlib_external",
    "pkgutil",
)


def _is_redirected(name: object, asker: Mapping[str, Any] | None = None) -> bool:
    if not isinstance(name, str) or name.partition(".")[0] != "triton":
        return False
    frame: types.FrameType | None = sys._getframe()
    module = (asker or {}).get("__name__")
    while frame and (not module or module == __name__ or module.partition(".")[0] in _GO_BETWEENS):
        module, frame = frame.f_globals.get("__name__"), frame.f_back
    return (module or "").partition(".")[0] not in _KEEP_TRITON


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        files = {
            "METADATA": f"Metadata-Version: 2.1\nName: triton\nVersion: {TRITON_VERSION}\n",
            "top_level.txt": "triton\n",
        }
        return files.get(filename)

    def locate_file(self, path: Any) -> Any:
        return pathlib.Path(__file__).parent.parent / path


class _Redirection:
    def __init__(self) -> None:
        self.real_import = builtins.__import__
        self.real_import_module = importlib.import_module
        self.real_find_spec = importlib.util.find_spec
        self.has_triton = "triton" in sys.modules or self.real_find_spec("triton") is not None

    @property
    def alias(self) -> types.ModuleType:
        return self.real_import_module("despina._as_triton").triton

    def load(self, name: str, wanted: Sequence[str] = ()) -> types.ModuleType:
        if f"{name}.".startswith("triton.experimental."):
            return self.load_gluon(name, wanted)
        ours = "despina" + name.removeprefix("triton")
        try:
            self.real_import(ours, fromlist=wanted)
        except ModuleNotFoundError as error:
            if error.name == "despina":
                raise ImportError(
                    f"this process was started under Despina's alias for Triton, but {sys.executable} has no "
                    f"Despina; install it there, or take {_STARTUP} out of PYTHONPATH"
                ) from None
            if not (error.name or "").startswith("despina."):
                raise
            message = f"No module named {name!r}: Despina stands in for Triton here, and has none like it"
            raise ModuleNotFoundError(message, name=name) from None
        return self.alias if name == "triton" else sys.modules[ours]

    def load_gluon(self, name: str, wanted: Sequence[str]) -> types.ModuleType:
        """Gluon is another language, and stays the real Triton's."""
        if self.has_triton:
            self.real_import(name, fromlist=wanted)
            module = sys.modules.__getitem__
        elif "triton.experimental.gluon.".startswith(f"{name}.") or ".experimental.gluon." in name:
            module = self.real_import_module("despina._gluon").module
        else:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        vars(self.alias)["experimental"] = module("triton.experimental")
        return module(name)

    def import_statement(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> types.ModuleType:
        if level or not _is_redirected(name, globals):
            return self.real_import(name, globals, locals, fromlist, level)
        module = self.load(name, fromlist or ())
        return module if fromlist else self.alias

    def import_module(self, name: str, package: str | None = None) -> types.ModuleType:
        absolute = importlib.util.resolve_name(name, package) if package else name
        return self.load(absolute) if _is_redirected(absolute) else self.real_import_module(name, package)

    def find_module_spec(
        self, name: str, package: str | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not _is_redirected(name):
            return self.real_find_spec(name, package)
        try:
            return self.load(name).__spec__
        except ModuleNotFoundError:
            return None

    def find_spec(self, *_: object) -> None:
        """This is on `sys.meta_path` only for `find_distributions`."""

    def find_distributions(self, context: Any = None) -> Iterator[_Distribution]:
        name = getattr(context, "name", None)
        is_asked_for = name.lower() == "triton" if name else not self.has_triton
        return iter([_Distribution()] if is_asked_for and _is_redirected("triton") else [])


def alias_triton() -> None:
    """From now on, code that imports `triton` gets Despina, whether or not Triton is installed.

    Call it before importing the libraries that it is meant for. PyTorch keeps the real Triton.
    The Python processes that this one starts get the alias too.
    """
    inherited = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([_STARTUP, *inherited]))
    # A child has this file's classes twice.
    if any(type(finder).__module__ == __name__ for finder in sys.meta_path):
        return
    redirection = _Redirection()
    sys.meta_path.insert(0, redirection)
    builtins.__import__ = redirection.import_statement
    importlib.import_module = redirection.import_module
    importlib.util.find_spec = redirection.find_module_spec
