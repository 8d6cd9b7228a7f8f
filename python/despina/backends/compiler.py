"""What `runtime.driver.active.get_current_target()` returns."""

import dataclasses

__all__ = ["GPUTarget"]


@dataclasses.dataclass(frozen=True)
class GPUTarget:
    backend: str
    arch: int  # 90 for sm_90.
    warp_size: int
