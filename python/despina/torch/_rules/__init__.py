"""What each of PyTorch's operators means, in ops of the graph dialect."""

from . import draws, indexing, norms, pointwise, products, reductions, views, windows  # noqa: F401
from .registry import RULES, aten

__all__ = ["NOT_DECOMPOSED", "RULES"]

# Operators whose decompositions are slower than PyTorch's kernels, or differ from them.
NOT_DECOMPOSED = {
    aten.as_strided_scatter,
    aten.col2im,
    aten.embedding_dense_backward,
    aten.grid_sampler_2d,
    aten.unfold_backward,
}
