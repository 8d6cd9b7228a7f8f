"""The steps of bench/libraries.py: calls into other people's libraries, at sizes that models use."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.nn import functional

Step = Callable[[], Sequence[Tensor]]
#: From each step's name to what makes its inputs.
STEPS: dict[str, Callable[[], Step]] = {}

TOKENS = (4, 2048)
HEADS = (*TOKENS, 16)
FEATURES = (*HEADS, 128)
SGLANG = "sglang.srt.layers"


def floats(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda")


def halves(*shape: int) -> Tensor:
    return floats(*shape).bfloat16()


def keys(*shape: int) -> Tensor:
    return functional.normalize(halves(*shape), dim=-1)


def gates(*shape: int) -> Tensor:
    return functional.logsigmoid(floats(*shape)) / 16


def int32(values: Any) -> Tensor:
    return torch.as_tensor(values).to("cuda", torch.int32)


def find(path: str) -> Any:
    """Mamba's and SGLang's packages import compiled extensions, which their kernels do not need."""
    module, name = path.split(":")
    if module.startswith("sglang"):
        utils = mock.MagicMock()
        for question in ("is_hip", "is_cpu", "cpu_has_amx_support", "get_bool_env_var", "supports_custom_op"):
            getattr(utils, question).return_value = False
        sys.modules.setdefault("sglang.srt.utils", utils)
        for unused in ("deep_gemm_wrapper", "int8_kernel"):
            sys.modules.setdefault(f"{SGLANG}.quantization.{unused}", mock.MagicMock())
        sys.modules.setdefault("sgl_kernel", mock.MagicMock())
    parts = module.split(".")
    for depth in range(1, len(parts)) if parts[0] in {"sglang", "mamba_ssm"} else ():
        if (package := ".".join(parts[:depth])) not in sys.modules:
            sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
    return getattr(importlib.import_module(module), name)


def with_gradients(call: Callable[..., Any], *leaves: Tensor) -> Step:
    def step() -> list[Tensor]:
        results = call(*(leaf.requires_grad_() for leaf in leaves))
        first = results[0] if isinstance(results, tuple) else results
        torch.manual_seed(1)
        return [first.clone(), *torch.autograd.grad(first, leaves, torch.randn_like(first))]

    return step


def writing(out: Tensor, call: Callable[[], object]) -> Step:
    def step() -> list[Tensor]:
        call()
        return [out]

    return step


def trains(name: str, path: str, leaves: Callable[[], Sequence[Tensor]], *rest: Any, **keywords: Any) -> None:
    def make() -> Step:
        function = getattr(found := find(path), "apply", found)
        return with_gradients(lambda *given: function(*given, *rest, **keywords), *leaves())

    STEPS[name] = make


def delta_inputs(*heads: int, per_feature: bool = False) -> list[Tensor]:
    shape = (*heads, 128)
    decay = gates(*shape if per_feature else heads)
    return [keys(*shape), keys(*shape), halves(*shape), decay, halves(*heads).sigmoid()]


trains("hgrn", "fla.ops.hgrn:fused_recurrent_hgrn", lambda: [halves(*TOKENS, 2048), gates(*TOKENS, 2048)])
trains("kda", "fla.ops.kda:chunk_kda", lambda: delta_inputs(*HEADS, per_feature=True))
trains("gated_delta", "fla.ops.gated_delta_rule:chunk_gated_delta_rule", lambda: delta_inputs(*HEADS))
trains(
    "gla",
    "fla.ops.gla:chunk_gla",
    lambda: [*(halves(*FEATURES) for _ in "qkv"), gates(*FEATURES).bfloat16()],
)
trains("attention", "fla.ops.attn:parallel_attn", lambda: [halves(*TOKENS, n, 128) for n in (16, 4, 4)])
trains(
    "convolution",
    "fla.modules.conv.causal_conv1d:causal_conv1d",
    lambda: [halves(*TOKENS, 4096), halves(4096, 4)],
    activation="silu",
)
trains(
    "gated_norm",
    "fla.modules.fused_norm_gate:rms_norm_gated",
    lambda: [halves(*FEATURES), halves(*FEATURES), halves(128)],
    None,
)
trains(
    "rms_norm",
    "liger_kernel.ops.rms_norm:LigerRMSNormFunction",
    lambda: [halves(8192, 4096), halves(4096)],
    1e-6,
)
trains(
    "tutorial_attention",
    "tutorials.06-fused-attention:attention",
    lambda: [floats(4, 16, 4096, 128).half() / 2 for _ in "qkv"],
    *(True, 0.1, False),
)


def cross_entropy() -> Step:
    loss = find("liger_kernel.ops.cross_entropy:LigerCrossEntropyFunction").apply
    labels = torch.randint(128256, (2048,), device="cuda")
    return with_gradients(lambda logits: loss(logits.clone(), labels, None), halves(2048, 128256))


def delta_decoding() -> Step:
    decode = find("fla.ops.gated_delta_rule:fused_recurrent_gated_delta_rule")
    (q, k, v, g, beta), state = delta_inputs(128, 1, 16), floats(128, 16, 128, 128)
    return lambda: decode(q, k, v, g=g, beta=beta, initial_state=state, output_final_state=True)


def mamba() -> Step:
    scan = find("mamba_ssm.ops.triton.ssd_combined:mamba_chunk_scan_combined")
    leaves = [floats(32), halves(*TOKENS, 32, 64), halves(*TOKENS, 32) - 4, -floats(32).exp()]
    leaves += [halves(*TOKENS, 1, 128) for _ in "bc"]
    return with_gradients(lambda skip, *rest: scan(*rest, 256, D=skip, dt_softplus=True), *leaves)


def mamba_decoding() -> Step:
    update = find("mamba_ssm.ops.triton.selective_state_update:selective_state_update")
    state, bias = floats(128, 32, 64, 128), halves(32, 1).expand(32, 64)
    given = [halves(128, 32, 64), halves(128, 32, 1).expand(128, 32, 64)]
    given += [(-floats(32, 1, 1).exp()).expand(32, 64, 128), halves(128, 1, 128), halves(128, 1, 128)]
    return lambda: [update(state.clone(), *given, D=bias, dt_bias=bias, dt_softplus=True)]


def pages(sequences: int, length: int) -> tuple[Tensor, Tensor]:
    """Where each sequence's part of a page table starts, and the table."""
    return int32(torch.arange(sequences + 1) * length), torch.randperm(sequences * length, device="cuda")


def decoding(heads: int, key_heads: int, features: int, mixed: int, length: int) -> Step:
    attend = find(f"{SGLANG}.attention.triton_ops.decode_attention:decode_attention_fwd")
    out, cache = halves(64, heads, mixed), [halves(64 * length, key_heads, n) for n in (features, mixed)]
    splits = [floats(64, heads, 8, mixed), floats(64, heads, 8), int32([8] * 64), 8]
    given = [halves(64, heads, features), *cache, out, *pages(64, length), *splits, features**-0.5]
    return writing(out, lambda: attend(*given))


def new_tokens() -> list[Tensor]:
    """Queries, keys, values and a place for the result."""
    return [halves(8192, heads, 128) for heads in (32, 8, 8, 32)]


def extend() -> Step:
    attend = find(f"{SGLANG}.attention.triton_ops.extend_attention:extend_attention_fwd")
    given = [*new_tokens(), halves(16384, 8, 128), halves(16384, 8, 128), pages(8, 1024)[0], *pages(8, 2048)]
    return writing(given[3], lambda: attend(*given, None, True, None, 1024))


def prefill() -> Step:
    attend = find(f"{SGLANG}.attention.triton_ops.prefill_attention:context_attention_fwd")
    given = [*new_tokens(), int32([0, 3000, 4200, 6700]), int32([3000, 1200, 2500, 1492])]
    return writing(given[3], lambda: attend(*given, 3000))


def experts(tokens: int, rows: int, columns: int, depth: int, warps: int) -> Step:
    find(f"{SGLANG}.quantization.fp8_kernel:__name__")
    invoke = find(f"{SGLANG}.moe.fused_moe_triton.fused_moe_triton_kernels:invoke_fused_moe_kernel")
    weights, choices = torch.rand(tokens, 16, device="cuda").topk(2)
    order: list[int] = []
    owners: list[int] = []
    for expert in range(16):
        order += (choices.flatten() == expert).nonzero().flatten().tolist()
        order += [2 * tokens] * (-len(order) % rows)
        owners += [expert] * (len(order) // rows - len(owners))
    config = {"BLOCK_SIZE_M": rows, "BLOCK_SIZE_N": columns, "BLOCK_SIZE_K": depth, "GROUP_SIZE_M": 16}
    given = [halves(tokens, 4096), halves(16, 4096, 4096) / 50, None, halves(tokens, 2, 4096), None, None]
    given += [None, weights, choices, int32(order), int32(owners), int32([len(order)]), True, 2]
    given += [config | {"num_warps": warps, "num_stages": 4}, find("triton.language:bfloat16"), *[False] * 5]
    return writing(given[3], lambda: invoke(*given))


def block_fp8() -> Step:
    kernel = find(f"{SGLANG}.quantization.fp8_kernel:_w8a8_block_fp8_matmul")
    a, b = (floats(4096, 7168).to(torch.float8_e4m3fn) for _ in "ab")
    out, scales = halves(4096, 4096), [floats(4096, 56), floats(32, 56)]
    strides = [*a.stride(), *b.T.stride(), *out.stride(), *scales[0].stride(), *scales[1].T.stride()]
    given = [a, b, out, *scales, 4096, 4096, 7168, 128, 128, *strides, 64, 128, 128, 32]
    return writing(out, lambda: kernel[(64 * 32,)](*given, num_warps=4, num_stages=4))


STEPS |= {
    make.__name__: make
    for make in (cross_entropy, delta_decoding, mamba, mamba_decoding, extend, prefill, block_fp8)
}
STEPS |= {
    "grouped_decoding": lambda: decoding(32, 8, 128, 128, 2048),
    "latent_decoding": lambda: decoding(16, 1, 576, 512, 4096),
    "experts_prefill": lambda: experts(4096, 128, 256, 64, 8),
    "experts_decoding": lambda: experts(64, 16, 64, 128, 4),
}
