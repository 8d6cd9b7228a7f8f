"""Runs every kernel file and IR file in these folders through despina-opt and FileCheck."""

# ruff: noqa: F821 (lit defines `config` and `lit_config`)
import json
import os
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parent
build = Path(lit_config.params.get("build", root.parent / "build")).resolve()
tools = json.loads((build / "tools.json").read_text())

config.name = "Despina"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".py", ".test"]
config.excludes = [
    "lit.cfg.py",
    "python",
    "unit",
    "differential",
    "graphs",
    "fuzz",
    "libraries",
    "package",
    "Inputs",
]
config.test_source_root = str(root)
config.test_exec_root = str(build / "lit")
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), tools["llvm"], os.environ["PATH"]])
config.substitutions.append(("%ptxas", tools["ptxas"]))
