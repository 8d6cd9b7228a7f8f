"""Random nests of branches, loops and early exits, which Python also runs for the answer."""

import importlib.util
import itertools
import os
import random

import numpy as np
import pytest

PROGRAMS = int(os.environ.get("DESPINA_FLOW_PROGRAMS", "40"))

HEADER = """
import despina
import despina.language as tl

@despina.jit
def kernel(cases, out):
    row = cases + 3 * tl.program_id(0)
    tl.store(out + tl.program_id(0), function(tl.load(row), tl.load(row + 1), tl.load(row + 2)))

@despina.jit
def function(a, b, c, x=1):
    y = 2
    i = j = k = 0
"""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def operand(self):
        return self.random.choice("a b c x y i j k 1 2".split())

    def condition(self):
        if self.random.random() < 0.1:
            return self.random.choice(["True", "False"])
        return f"{self.operand()} & 3 {self.random.choice(['<', '==', '>='])} {self.operand()} & 3"

    def block(self, depth, in_loop):
        statements = [self.statement(depth, in_loop) for _ in range(self.random.randint(1, 3))]
        if depth > 0 and self.random.random() < 0.35:
            exits = ["break", "continue"] * 2 if in_loop else []
            statements.append([self.random.choice([*exits, f"return x * 3 + {self.operand()}"])])
        return ["    " + line for lines in statements for line in lines]

    def statement(self, depth, in_loop):
        kind = self.random.choice(["assign", "if", "if", "loop"] if depth < 4 else ["assign"])
        if kind == "assign":
            mixed = f"(x * 5 + y + {self.operand()}) & 1023"
            return [f"{self.random.choice('xy')} = {self.random.choice([mixed, mixed, self.operand()])}"]
        if kind == "if":
            lines = [f"if {self.condition()}:", *self.block(depth + 1, in_loop)]
        else:
            lines = [*self.loop_head(), *self.block(depth + 1, True)]
        if self.random.random() < 0.4:
            lines += ["else:", *self.block(depth + 1, in_loop)]
        return lines

    def loop_head(self):
        self.loops += 1
        variable, count = self.random.choice("ijk"), f"count{self.loops}"
        return self.random.choice(
            [
                [f"for {variable} in range({self.operand()} & 3):"],
                [f"for {variable} in range(3, {self.operand()} & 1, -1 - ({self.operand()} & 1)):"],
                [f"for {variable} in (0, 2):"],
                [f"{count} = 0", f"while {count} < 3 and {self.condition()}:", f"    {count} += 1"],
            ]
        )


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_a_random_function(device, tmp_path, seed):
    source = HEADER + "\n".join(Writer(seed).block(0, False)) + "\n    return x + 7 * y + 11 * i + 13 * j\n"
    path = tmp_path / "generated.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location("generated", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    cases = list(itertools.product(range(4), repeat=3))
    out = device.put(np.zeros(len(cases), "int32"))
    module.kernel[(len(cases),)](device.put(np.int32(cases)), out, num_warps=1)
    assert device.get(out).tolist() == [module.function.fn(*case) for case in cases], source
