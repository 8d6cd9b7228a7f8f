"""A kernel with everything about its launch, and the Python file that holds one."""

import ast
import dataclasses
import pprint
import re

IMPORTS = "import despina\nimport despina.language as tl\n"
DECORATOR = "@despina.jit\n"


@dataclasses.dataclass(frozen=True)
class Case:
    source: str  # The function `kernel`, after those that it calls.
    arguments: dict  # Numbers, and for arrays the keywords of `Memory.pointer`.
    grid: tuple = (1,)
    num_warps: int = 4
    num_stages: int = 3
    arch: str = "sm_90a"
    crowding: str = ""  # What the compiler is told of the grid, if not the truth.
    disabled: tuple = ()
    wide_offsets: bool = False  # Whether the launch also has an array of over 2^31 elements.

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def to_text(self, title):
        launch = {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)[1:]
            if getattr(self, field.name) != field.default
        }
        settings = pprint.pformat(launch, width=100, sort_dicts=False)
        return f"{title!r}\n\n{IMPORTS}\n\n{self.source}\n\n\nLAUNCH = {settings}\n"

    @staticmethod
    def from_text(text):
        statements = ast.parse(text).body
        functions = [ast.unparse(node) for node in statements if isinstance(node, ast.FunctionDef)]
        return Case("\n\n".join(functions), **ast.literal_eval(statements[-1].value))

    def pruned(self):
        """Without the functions and the arguments that the kernel does not name."""
        *helpers, kernel = self.source.split(DECORATOR)[1:]
        body = kernel.partition("\n")[2]
        named = set(re.findall(r"\w+", body))
        arguments = {name: value for name, value in self.arguments.items() if name in named}
        functions = [helper for helper in helpers if re.match(r"def (\w+)", helper)[1] in named]
        functions.append(f"def kernel({', '.join(arguments)}):\n{body}")
        return self.but(source="".join(DECORATOR + function for function in functions), arguments=arguments)
