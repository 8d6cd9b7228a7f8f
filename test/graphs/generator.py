"""Random PyTorch functions, as source. Each line is run as it is written, so its shapes are known."""

import random
import re

import torch
import torch.nn.functional as F

SIZES = [1, 2, 3, 4, 5, 6, 8, 12, 16, 17, 24, 33, 40]
MOST_ELEMENTS = 6000
UNARY = [
    "{}.tanh()", "{}.sin()", "{}.relu()", "{}.sigmoid()", "F.gelu({})", "F.silu({})", "{} * 0.5 - 1", "-{}",
    "({}.square() + 1).rsqrt()", "{}.clamp(-1, 0.75)", "F.softplus({})", "{}.clone()",
]  # fmt: skip
BINARY = ["{} + {}", "{} - {}", "{} * {}.tanh()", "{} / ({}.square() + 1)", "torch.lerp({}, {}, 0.3)"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self.inputs, self.values, self.lines = {}, {"torch": torch, "F": F}, []
        self.tensors = []
        self.trains = self.random.random() < 0.15

    def size(self):
        return self.random.choice(SIZES)

    def input(self, *shape, limit=None, scale=1.0):
        """With a `limit`, of indices. Some lie in another order."""
        name = f"x{len(self.inputs)}"
        order = list(range(len(shape)))
        if self.random.random() < 0.25:
            self.random.shuffle(order)
        stored = [shape[dim] for dim in order]
        x = (
            torch.randint(limit, stored, generator=self.generator)
            if limit
            else torch.randn(stored, generator=self.generator) * scale
        )
        self.inputs[name] = x.permute([order.index(dim) for dim in range(len(shape))])
        self.values[name] = self.inputs[name].clone()
        return name

    def pick(self):
        return self.random.choice(self.tensors[-2:] if self.random.random() < 0.7 else self.tensors)

    def alike(self, shape):
        """A tensor that broadcasts to `shape`."""
        fitting = [t for t in self.tensors if self.values[t].shape == shape]
        if fitting and self.random.random() < 0.6:
            return self.random.choice(fitting)
        return self.input(
            *(n if self.random.random() < 0.7 else 1 for n in shape[self.random.randrange(len(shape)) :])
        )

    # Each of these gives an expression, or lines that end in one.

    def pointwise(self, x, shape, dim):
        if self.random.random() < 0.5:
            return self.random.choice(UNARY).format(x)
        if self.random.random() < 0.15:
            return f"torch.where({self.input(*shape, limit=2)} > 0, {x}, {self.alike(shape)})"
        return self.random.choice(BINARY).format(x, self.alike(shape))

    def view(self, x, shape, dim):
        n, other = shape[dim], self.random.randrange(len(shape))
        start, factor = (
            self.random.randrange(n),
            self.random.choice([k for k in range(1, n + 1) if n % k == 0]),
        )
        return self.random.choice([
            f"{x}.transpose({dim}, {other})", f"{x}.flip({dim})", f"{x}.roll({start}, {dim})",
            f"{x}.unflatten({dim}, ({factor}, -1))", f"{x}.flatten({min(dim, other)}, {max(dim, other)})",
            f"{x}.reshape({factor}, -1)", f"{x}.movedim({dim}, 0)[{start}::{self.random.randint(1, 3)}]",
            f"{x}.select({dim}, {start})", f"{x}.unsqueeze({dim}) * {x}.unsqueeze({dim + 1})",
            f"{x}.repeat_interleave(2, {dim})", f"F.pad({x}, ({start % 3}, 2), value={start % 2})",
            f"torch.cat([{x}, {x}.sin().narrow({dim}, {start}, {n - start})], {dim})",
            f"torch.stack([{x}, {x} * 2, -{x}], {dim})", f"{x}.tril({start - 1})", f"{x}.chunk(2, {dim})[-1]",
        ])  # fmt: skip

    def reduction(self, x, shape, dim):
        dims = sorted({dim, self.random.choice([dim, self.random.randrange(len(shape))])})
        keep = self.random.random() < 0.5
        return self.random.choice([
            f"{x}.mean({dims}, {keep})", f"{x} - {x}.mean({dims}, True)", f"{x}.logsumexp({dims}, {keep})",
            f"{x}.detach().amax({dims}, {keep})", f"{x}.softmax({dim}) * {shape[dim] ** 0.5}", f"{x}.log_softmax({dim})",
            f"{x}.cumsum({dim}) / {shape[dim]}", f"{x}.var({dims}, correction=0, keepdim={keep})",
            f"F.layer_norm({x}, {list(shape[dim:])}, eps=0.1)",
        ])  # fmt: skip

    def product(self, x, shape, dim):
        k, n = shape[-1], self.size()
        kind = self.random.randrange(5)
        if kind == 0:
            return f"F.linear({x}, {self.input(n, k, scale=k**-0.5)}, {self.input(n)})"
        if kind == 1:
            return f"{x} @ {self.input(*shape[:-2], k, n, scale=k**-0.5)}"
        if kind == 2:
            return f"{x}.tanh() @ {x}.mT / {k}"
        if kind == 3:
            keys, bias = self.input(*shape[:-2], 3 * n, k), self.input(3 * n)
            return f"({x} @ {keys}.mT / {k} + {bias}).softmax(-1) @ {keys}"
        return f"({x} * {self.alike(shape)}).sum({dim}) / {shape[dim]}"

    def window(self, x, shape, dim):
        channels, taps, step = (
            shape[-2] if len(shape) > 1 else 1,
            self.random.randint(1, 5),
            self.random.randint(1, 2),
        )
        batch = f"{x}.reshape(-1, {channels}, {shape[-1]})"
        groups = self.random.choice([1, channels])
        outputs = groups * 2 if groups > 1 else self.size()
        weight = self.input(outputs, channels // groups, taps, scale=(taps * channels // groups) ** -0.5)
        return self.random.choice([
            f"F.conv1d({batch}, {weight}, None, {step}, {taps // 2}, {3 - step}, {groups})",
            f"F.conv_transpose1d(F.conv1d({batch}, {weight}, groups={groups}), {weight}, None, {step}, groups={groups})",
            f"F.avg_pool1d({batch}, {taps}, {step}, {taps // 2})",
        ])  # fmt: skip

    def indexing(self, x, shape, dim):
        at = self.input(self.size(), limit=shape[dim])
        return self.random.choice([
            f"{x}.index_select({dim}, {at})", f"{x}.index_add({dim}, {at}, {x}.index_select({dim}, {at}).sin(), alpha=0.1)",
            f"{x}.gather({dim}, {self.input(*shape, limit=shape[dim])})",
        ])  # fmt: skip

    def mutation(self, x, shape, dim):
        target = x if not self.trains and self.random.random() < 0.5 else f"{x}.clone()"
        start = self.random.randrange(shape[dim])
        return (
            f"y = {target}",
            f"y.narrow({dim}, {start}, {shape[dim] - start}).add_(y.narrow({dim}, 0, {shape[dim] - start}) * 0.5)",
            "y",
        )

    def loop(self, x, shape, dim):
        trips, k = self.random.randint(14, 20), shape[-1]
        drive = self.input(trips, *shape[self.random.randrange(len(shape)) :])
        mixed = self.random.choice([
            "h", f"h @ {self.input(k, k, scale=0.5 * k**-0.5)}", f"h - h.mean({dim}, True)", f"h.flip({dim})",
            f"h * (t / {trips}) + t / 99", f"h.roll(1, {dim})", "older",
        ])  # fmt: skip
        seen = self.random.choice(["h", "h.sum(-1)", "h * older"])
        return (
            f"h, older, ys = {x} * 1, {x}.sin(), []",
            f"for t in {self.random.choice(['range({})', 'reversed(range({}))']).format(trips)}:",
            f"    h, older = (({mixed}) * 0.7 + {drive}[t]).tanh(), h * 0.5",
            f"    ys.append({seen})",
            self.random.choice(
                ["h", "torch.stack(ys)", "torch.stack(ys, -1)", "torch.stack(ys).mean(0).sum() + h"]
            ),
        )

    def write(self):
        self.tensors.append(self.input(*(self.size() for _ in range(self.random.randint(1, 3)))))
        kinds = {self.pointwise: 6, self.view: 6, self.reduction: 4, self.product: 4, self.window: 1}
        kinds |= {self.indexing: 1, self.mutation: 1, self.loop: 0.3}
        wanted = self.random.randint(4, 10)
        for _ in range(4 * wanted):
            x, name = self.pick(), f"t{len(self.tensors)}"
            shape = self.values[x].shape
            (kind,) = self.random.choices(list(kinds), list(kinds.values()))
            made = kind(x, shape, self.random.randrange(len(shape)))
            *lines, last = [made] if isinstance(made, str) else made
            lines.append(f"{name} = {last}")
            try:
                exec("\n".join(lines), self.values)
            except (RuntimeError, IndexError):
                continue
            if 0 < self.values[name].dim() <= 5 and 0 < self.values[name].numel() <= MOST_ELEMENTS:
                self.lines += lines
                self.tensors.append(name)
            if len(self.tensors) > wanted:
                break
        results = dict.fromkeys(
            [self.tensors[-1], *self.random.sample(self.tensors, min(2, len(self.tensors)))]
        )
        body = (
            "".join(f"    {line}\n" for line in self.lines)
            + f"    return [{', '.join(f'{r} * 1' for r in results)}]\n"
        )
        used = {name: x for name, x in self.inputs.items() if re.search(rf"\b{name}\b", body)}
        return f"def function({', '.join(used)}):\n{body}", list(used.values())
