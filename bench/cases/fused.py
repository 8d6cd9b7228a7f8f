"""Problems that PyTorch runs as many kernels."""

from types import ModuleType

import torch
import torch.nn.functional as F
from torch import Tensor

from despina import cdiv
from problem import Problem, every, family, normal


@family("fused", (1, 12), (4, 64), (4, 512))
def contact_map(batch: int, residues: int) -> Problem:
    C, H, PAIRS = 64, 32, 64
    count = batch * residues // 2 * (residues + 1)
    shapes = (C,), (C,), (H, C), (H,), (H, H), (H,), (1, H), (1,)
    weights = [normal(*shape, dtype=torch.float32) / shape[-1] ** 0.5 for shape in shapes]

    def library(pair: Tensor) -> Tensor:
        z = F.layer_norm(pair, (C,), *weights[:2])
        z = F.linear((z + z.transpose(1, 2)) / 2, *weights[2:4]).relu()
        return F.linear(F.linear(z, *weights[4:6]).relu(), *weights[6:]).squeeze(-1).sigmoid()

    def launch(k: ModuleType, pair: Tensor, out: Tensor, programs: int, num_stages: int) -> None:
        grid = (min(cdiv(count, PAIRS), programs),)
        k.contact_map[grid](pair, *weights, out, count, residues, C, H, PAIRS, num_stages=num_stages)

    return Problem(
        lambda: [normal(batch, residues, residues, C, dtype=torch.float32)],
        library,
        launch,
        every(programs=(264, 1 << 20), num_stages=(2, 1)),
        tolerance=1e-6,
    )
