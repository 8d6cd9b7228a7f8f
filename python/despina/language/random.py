"""Counter-based random numbers: a seed and an offset always give the same bits, which are Triton's."""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from typing import TYPE_CHECKING

from ._builtin import Constant, Index, builtin

if TYPE_CHECKING:
    from ._tensor import tensor


@builtin
def rand(seed: Index, offset: Index, n_rounds: Constant = 10) -> tensor:
    """A float32 that is uniform in [0, 1), for each offset."""


@builtin
def randn(seed: Index, offset: Index, n_rounds: Constant = 10) -> tensor:
    """A standard normal float32 for each offset."""


@builtin
def randint(seed: Index, offset: Index, n_rounds: Constant = 10) -> tensor:
    """A uniform uint32 for each offset."""


@builtin
def rand4x(seed: Index, offsets: Index, n_rounds: Constant = 10) -> tuple[tensor, tensor, tensor, tensor]:
    """Four results of the kind that `rand` gives, for the price of one."""


@builtin
def randn4x(seed: Index, offset: Index, n_rounds: Constant = 10) -> tuple[tensor, tensor, tensor, tensor]:
    """Four results of the kind that `randn` gives."""


@builtin
def randint4x(seed: Index, offset: Index, n_rounds: Constant = 10) -> tuple[tensor, tensor, tensor, tensor]:
    """Four results of the kind that `randint` gives, for the price of one."""


@builtin
def philox(
    seed: Index, c0: Index, c1: Index, c2: Index, c3: Index, n_rounds: Constant = 10
) -> tuple[tensor, tensor, tensor, tensor]:
    """The Philox generator, on a counter of four 32-bit or four 64-bit words."""


@builtin
def philox_impl(
    c0: tensor, c1: tensor, c2: tensor, c3: tensor, k0: tensor, k1: tensor, n_rounds: Constant = 10
) -> tuple[tensor, tensor, tensor, tensor]:
    """`philox` on unsigned words, with the key given as two of them."""


@builtin
def uint_to_uniform_float(x: tensor) -> tensor:
    """Turns random 32-bit or 64-bit integers into float32 values in [0, 1)."""


@builtin
def pair_uniform_to_normal(u1: tensor, u2: tensor) -> tuple[tensor, tensor]:
    """Turns two uniform values into two standard normal ones."""
