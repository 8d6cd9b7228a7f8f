"""A kernel with everything about its launch, and the Python file that holds one."""

import ast
import dataclasses
import pprint
import re

IMPORTS = "import despina\nimport despina.language as tl\n"
DECORATOR = "@despina.jit\n"


@dataclasses.dataclass(frozen=True)
class Case:
    source: str  # The function `kernel`, after the Python that it reads and the functions that it calls.
    arguments: dict  # Numbers, and for arrays the keywords of `Memory.pointer`.
    grid: tuple = (1,)
    num_warps: int = 4
    num_stages: int = 3
    arch: str = "sm_90a"
    crowding: str = ""  # What the compiler is told of the grid, if not the truth.
    disabled: tuple = ()
    indices: tuple = ()  # Arguments whose arithmetic indexes a large array, and so must not wrap.
    changes: tuple = ()  # Python statements. After each, the launch is repeated on fresh arrays.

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
        parts = [ast.unparse(node) for node in statements[1:-1] if not isinstance(node, ast.Import)]
        return Case("\n\n".join(parts), **ast.literal_eval(statements[-1].value))

    def pruned(self):
        """Without the functions and the arguments that the kernel does not name."""
        python, *helpers, kernel = self.source.split(DECORATOR)
        body = kernel.partition("\n")[2]
        named = set(re.findall(r"\w+", " ".join([body, *self.changes])))
        arguments = {name: value for name, value in self.arguments.items() if name in named}
        functions = [helper for helper in helpers if re.match(r"def (\w+)", helper)[1] in named]
        functions.append(f"def kernel({', '.join(arguments)}):\n{body}")
        indices = tuple(name for name in self.indices if name in named)
        return self.but(
            source=DECORATOR.join([python.lstrip(), *functions]), arguments=arguments, indices=indices
        )
