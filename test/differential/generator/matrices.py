"""The operands of a product: their strides, their masks, and the ways to spell an access to them.

Quirks are the departures from the usual form that a pass might wrongly take for it.
"""

from ..reference.dtypes import int32
from . import accesses


class Matrix:
    """An argument with run-time sizes, of which a loop reads one block after another."""

    def __init__(self, w, dtype, fill, sizes, block, style, batch=None, first_row=None):
        self.w, self.dtype, self.sizes, self.block = w, dtype, sizes, block
        self.major = int(style != "descriptor" and w.chance(0.3))  # The axis with the long stride.
        per_16_bytes = 128 // dtype.bits
        is_aligned = style == "descriptor" or w.chance(0.9)
        width = int(w[sizes[1 - self.major]])
        pitch = width + (
            -width % per_16_bytes + w.choice([0, 0, 16]) if is_aligned else w.choice([0, 1, 2, 4])
        )
        pitch = pitch or per_16_bytes
        if w.is_large and dtype.bits <= 16 and w.chance(0.5):
            pages = 2**15 + w.choice([0, 1])
            self.base = w.array(dtype, fill, start=-pages * 2**16)
            self.base = w.let(f"{self.base} + {w.index(pages)} * {w.index(2**16)}")
        else:
            self.base = w.array(dtype, fill, start=0 if is_aligned else w.choice([0, 1, 4]))
        span = pitch * int(w[sizes[self.major]])
        if batch:
            wide = w.choice(["", "", ".to(tl.int64)"])
            self.base = w.let(f"{self.base} + {batch}{wide} * {w.argument(0 if w.quirk() else span)}")
        if w.quirk():
            loaded = f"tl.load({w.array(int32, 'index')} + pid % 2) % 4"
            self.base = w.let(
                f"{self.base} + {w.choice(['1', loaded])} * {w.number(w.choice([16, 64, pitch, 4]))}"
            )
        if w.quirk():
            self.base = w.let(f"{self.base} + {w.number(span + 256 * pitch)}")
            pitch = w.choice([-pitch, 0, per_16_bytes])
        long = sizes[1 - self.major] if pitch == width and w.chance(0.4) else w.argument(pitch)
        self.strides = [long, "1" if style == "descriptor" else w.number(1)][:: -1 if self.major else 1]
        if first_row:
            self.base = w.let(f"{self.base} + {first_row} * {self.strides[0]}")
        self.style = style
        self.is_ragged = False  # Whether rows need a mask, whatever the first program's size.
        self.pages = None  # A table, and whether it is asked once for a block or for each row.
        self.shifts = [
            w.number(w.choice([-16, -16, -8, -1, 1, 8, 16, 200])) if w.quirk() else None for _ in block
        ]
        self.limits = [self._odd_limit(size) if w.quirk() else size for size in sizes]
        self.table = w.array(int32, "index") if w.quirk() and w.chance(0.5) else None

    def _odd_limit(self, size):
        w = self.w
        cuts = [
            w.number(w.choice([1, 8, 16, 100])),
            "pid * 16",
            f"tl.load({w.array(int32, 'index')}) // 8 * 8",
        ]
        return w.let(f"{size} - {w.choice(cuts)}")

    def _shifted(self, corner):
        return [f"({start} + {by})" if by else start for start, by in zip(corner, self.shifts, strict=True)]

    def _lines(self, corner, wrapped=None):
        starts = self._shifted(corner)
        lines = [f"({start} + tl.arange(0, {n}))" for start, n in zip(starts, self.block, strict=True)]
        if wrapped is not None:
            lines[wrapped] = f"({lines[wrapped]} % {self.sizes[wrapped]})"
        return [accesses.along(line, axis, 2) for axis, line in enumerate(lines)]

    def _pointers(self, corner, wrapped=None):
        rows, columns = self._lines(corner, wrapped)
        if self.table:
            rows = f"tl.load({self.table} + {corner[0]} + tl.arange(0, {self.block[0]}))[:, None]"
        if self.pages:
            table, size = f"{self.pages[0]} + pid * 16", self.block[0]
            if self.pages[1] == "blocks":
                rows = f"(tl.load({table} + {corner[0]} // {size}) % 8 * {size} + {accesses.indices(self.block)[0]})"
            else:
                rows = f"(tl.load({table} + {rows} // 8, mask={rows} >= 0) * 8 + {rows} % 8)"
        cells = f"{rows} * {self.strides[0]} + {columns} * {self.strides[1]}"
        return f"{self.base} + " + (f"({cells})" if self.w.chance(0.5) else cells)

    def _mask(self, corner, axes):
        w, lines, cells, tests = self.w, self._lines(corner), accesses.indices(self.block), []
        for axis in axes:
            line, limit = lines[axis], self.limits[axis]
            left = f"{cells[axis]} < {limit} - {self._shifted(corner)[axis]}"
            tests.append(
                w.weighted(
                    {f"{line} < {limit}": 6, left: 3, f"{line} <= {limit} - 1": 0.5, f"{limit} > {line}": 0.5}
                )
            )
        tests += [f"{line} >= 0" for line, by in zip(lines, self.shifts, strict=True) if by]
        if w.quirk():
            line, edge = w.choice(lines + cells), w.number(w.choice([0, 8, 16, 40]))
            tests.append(
                w.choice([f"{line} >= {edge}", f"{line} < {edge}", f"{lines[0]} >= {lines[1]}", "pid != 1"])
            )
        if w.extremity and not w.is_large and w.chance(w.extremity):
            tests.append(
                f"{w.choice(lines)} + {w.number(w.near_limit())} {w.choice('<>')} {w.number(w.near_limit())}"
            )
        return f", mask={' & '.join(f'({test})' for test in tests)}" if tests else ""

    def _ragged_axes(self):
        """The axes that need a mask, and some that do not."""
        is_ragged = [int(self.w[size]) % n for size, n in zip(self.sizes, self.block, strict=True)]
        is_ragged[0] |= self.is_ragged
        return [axis for axis in (0, 1) if is_ragged[axis] or self.shifts[axis] or self.w.chance(0.5)]

    def _view(self, corner):
        view = f"{self.base}, ({', '.join(self.limits)}), ({', '.join(self.strides)})"
        if self.style == "descriptor":
            return f"tl.make_tensor_descriptor({view}, {self.block})"
        order = (0, 1) if self.major else (1, 0)
        return f"tl.make_block_ptr({view}, offsets=({', '.join(self._shifted(corner))}), block_shape={self.block}, order={order})"

    def open(self, corner, axis):
        """Before the loop, which moves along `axis`."""
        w = self.w
        self.corner, self.axis, self.checked = corner, axis, self._ragged_axes()
        self.wrapped = 1 - axis if self.style in ("advanced", "indexed") and w.chance(0.25) else None
        if self.style == "advanced":
            self.cursor = w.let(self._pointers(corner, self.wrapped))
        elif self.style != "indexed":
            self.cursor = w.let(self._view(corner))
        return self

    def load(self, position=None):
        corner = [position if position and d == self.axis else start for d, start in enumerate(self.corner)]
        if self.style == "descriptor":
            return self.w.let(f"{self.cursor}.load([{', '.join(self._shifted(corner))}])")
        if self.style == "block":
            padding = f", boundary_check={tuple(self.checked)}, padding_option='zero'" if self.checked else ""
            return self.w.let(f"tl.load({self.cursor}{padding})")
        pointers = self.cursor if self.style == "advanced" else self._pointers(corner, self.wrapped)
        mask = self._mask(corner, [axis for axis in self.checked if axis != self.wrapped])
        other = self.w.weighted({"": 3, ", other=0.0": 6, ", other=1.0": 0.3}) if mask else ""
        return self.w.let(f"tl.load({pointers}{mask}{other})")

    def advance(self):
        step = self.block[self.axis] * (self.w.choice([0, 2]) if self.w.quirk() else 1)
        if self.style == "advanced":
            self.w.do(f"{self.cursor} += {step} * {self.strides[self.axis]}")
        elif self.style == "block":
            self.w.do(f"{self.cursor} = tl.advance({self.cursor}, {(0, step) if self.axis else (step, 0)})")

    def store(self, corner, value, function="store"):
        value, self.table = self.w.cast(value, self.dtype), None
        if self.style == "descriptor":
            self.w.do(f"{self._view(corner)}.store([{', '.join(self._shifted(corner))}], {value})")
        elif self.style == "block":
            self.w.do(f"tl.store({self._view(corner)}, {value}, boundary_check=(0, 1))")
        else:
            self.w.do(
                f"tl.{function}({self._pointers(corner)}, {value}{self._mask(corner, self._ragged_axes())})"
            )
