"""Operators of other people's libraries. Each returns its tensors, gradients included."""

import collections
from importlib import import_module

import torch
import torch.nn.functional as F

# From each package to its operators. Each is a function, and a reference or else None for the real Triton.
OPERATORS = collections.defaultdict(dict)


def rand(*shape, dtype=torch.bfloat16):
    return torch.randn(shape).to("cuda", dtype)


def floats(*shape):
    return rand(*shape, dtype=torch.float32)


def ints(*shape, low=0, high, dtype=torch.int32):
    return torch.randint(low, high, shape).to("cuda", dtype)


def listed(*values, dtype=torch.int32):
    return torch.tensor(values, dtype=dtype, device="cuda")


def int8(*shape):
    return ints(*shape, low=-100, high=100, dtype=torch.int8)


def fp8(*shape):
    return rand(*shape, dtype=torch.float8_e4m3fn)


def tensors_in(result):
    if isinstance(result, (tuple, list)):
        return [tensor for part in result for tensor in tensors_in(part)]
    return [result] if isinstance(result, torch.Tensor) else []


def find(path):
    module, name = path.split(":")
    return getattr(import_module(module), name)


def add(path, arguments, reference=None, backward=False, **keywords):
    """The arguments count among the results, since many operators write to them."""

    def call(function):
        given = arguments()
        leaves = [t.requires_grad_() for t in tensors_in(given) if backward and t.is_floating_point()]
        results = tensors_in(function(*given, **keywords))
        if not backward:
            return results + tensors_in(given)
        out = results[0].clone()
        gradients = torch.autograd.grad(out, leaves, rand(*out.shape, dtype=out.dtype), allow_unused=True)
        return [out, *tensors_in(gradients)]

    check = reference and (lambda: call(find(reference) if isinstance(reference, str) else reference))
    OPERATORS[path.split(":")[0].split(".")[0]][path] = lambda: call(find(path)), check


# flash-linear-attention, against its own references.


def heads():
    return rand(1, 130, 2, 64)


def qkv():
    return F.normalize(heads(), dim=-1), F.normalize(heads(), dim=-1), heads()


def decay(*last):
    return F.logsigmoid(floats(1, 130, 2, *last)) / 8


def rate():
    return rand(1, 130, 2).sigmoid()


def heads_first(path):
    return lambda *given: tensors_in(find(path)(*(t.transpose(1, 2) for t in given)))[0].transpose(1, 2)


def gated_delta(q, k, v, g, beta):
    return find("fla.ops.gated_delta_rule.naive:naive_recurrent_gated_delta_rule")(q, k, v, beta, g)


for path, arguments, reference in [
    ("gated_delta_rule:chunk_gated_delta_rule", lambda: (*qkv(), decay(), rate()), gated_delta),
    ("kda:chunk_kda", lambda: (*qkv(), decay(64), rate()), "fla.ops.kda.naive:naive_recurrent_kda"),
    ("gla:chunk_gla", lambda: (*qkv(), decay(64)), "fla.ops.gla.naive:naive_recurrent_gla"),
    ("gla:fused_recurrent_gla", lambda: (*qkv(), decay(64)), "fla.ops.gla.naive:naive_recurrent_gla"),
    ("simple_gla:chunk_simple_gla", lambda: (*qkv(), decay()), "fla.ops.simple_gla.naive:naive_recurrent_simple_gla"),
    ("simple_gla:parallel_simple_gla", lambda: (*qkv(), decay()), "fla.ops.simple_gla.naive:naive_recurrent_simple_gla"),
    ("delta_rule:chunk_delta_rule", lambda: (*qkv(), rate()), heads_first("fla.ops.delta_rule.naive:delta_rule_recurrence")),
    ("retention:chunk_retention", qkv, heads_first("fla.ops.retention.naive:naive_retention")),
    ("hgrn:chunk_hgrn", lambda: (floats(1, 130, 64), decay(32).flatten(2)), "fla.ops.hgrn.naive:naive_recurrent_hgrn"),
    ("attn:parallel_attn", lambda: (heads(), heads(), heads()), "fla.ops.attn.naive:naive_parallel_attn"),
]:  # fmt: skip
    add(f"fla.ops.{path}", arguments, reference, backward=True)


# FlagGems, against PyTorch, as its own tests do.

for name, arguments, reference in [
    ("add", lambda: (rand(33, 70), rand(70)), torch.add),
    ("gelu", lambda: (rand(70, 33).T,), F.gelu),
    ("mm", lambda: (rand(100, 72), rand(72, 136)), torch.mm),
    ("bmm", lambda: (rand(3, 50, 64), rand(3, 64, 40)), torch.bmm),
    ("softmax", lambda: (rand(33, 700), 1), torch.softmax),
    ("cumsum", lambda: (floats(9, 700), 1), torch.cumsum),
    ("argmax", lambda: (floats(33, 700), 1), torch.argmax),
    ("var_mean", lambda: (floats(33, 700), [1]), torch.var_mean),
    ("topk", lambda: (floats(4, 256), 5), torch.topk),
    ("index_select", lambda: (rand(33, 70), 0, listed(5, 0, 32, dtype=torch.int64)), torch.index_select),
]:
    add(f"flag_gems:{name}", arguments, reference)


# The others, against the real Triton.


def labels():
    return ints(40, high=1000, dtype=torch.int64)


for name, arguments in {
    "rms_norm": lambda: (rand(40, 768), rand(768), 1e-6),
    "layer_norm": lambda: (rand(40, 768), rand(768), rand(768), 1e-6),
    "group_norm": lambda: (floats(2, 8, 100), floats(8), floats(8), 8, 4, 1e-6),
    "swiglu": lambda: (rand(2, 20, 700), rand(2, 20, 700)),
    "geglu": lambda: (rand(2, 20, 700), rand(2, 20, 700)),
    "softmax": lambda: (rand(40, 700),),
    "dyt": lambda: (rand(40, 768), rand(1), rand(768), rand(768)),
    "cross_entropy": lambda: (rand(40, 1000), labels()),
    "fused_linear_cross_entropy": lambda: (rand(40, 64), rand(1000, 64), labels()),
    "jsd": lambda: (floats(40, 700).log_softmax(1), floats(40, 700).log_softmax(1)),
}.items():
    add(f"liger_kernel.transformers.functional:liger_{name}", arguments, backward=True)


def matrix():
    return (rand(256, 384),)


def awq():
    return ints(128, 16, high=2**31 - 1), rand(2, 128).half(), ints(2, 16, high=2**31 - 1)


def block_scaled(make):
    return lambda: (make(70, 256), make(256, 256), floats(70, 2) / 50, floats(2, 2) / 50, [128, 128])


def partial_attention():
    return rand(20, 4, 64), floats(20, 4), rand(20, 4, 64), floats(20, 4)


def prefill():
    return *(rand(150, 2, 64) for _ in range(4)), listed(0, 100), listed(100, 50), 100


def paged_attention():
    cache, table = [rand(16, 16, 2, 64) for _ in range(2)], torch.arange(16, device="cuda").int().view(2, 8)
    lengths = listed(0, 20, 21), 20, listed(100, 37), 100
    return rand(21, 8, 64), *cache, rand(21, 8, 64), *lengths, 0.125, True, (-1, -1), table, 0, *[None] * 3


def extend():
    new, kept = [rand(70, 2, 64) for _ in range(4)], [rand(100, 2, 64) for _ in range(2)]
    places = listed(0, 50, 70), listed(0, 30, 90), ints(90, high=100)
    return *new, *kept, *places, None, True, None, 50, 1.0, 1.0


BLOCKWISE = "torchao.prototype.blockwise_fp8_training.kernels:triton_fp8"
QUANTIZATION = "vllm.model_executor.layers.quantization"
SGLANG = "sglang.kernels.ops"

for path, arguments in {
    f"{BLOCKWISE}_blockwise_act_quant_lhs": matrix,
    f"{BLOCKWISE}_blockwise_act_quant_rhs": matrix,
    f"{BLOCKWISE}_blockwise_act_quant_transposed_lhs": matrix,
    f"{BLOCKWISE}_blockwise_weight_quant_rhs": matrix,
    f"{BLOCKWISE}_gemm_1x128_128x128": lambda: (fp8(128, 256), fp8(256, 256).T, floats(2, 128).T, floats(2, 2).T),
    "torchao.kernel.blockwise_quantization:fp8_blockwise_act_quant": matrix,
    "torchao.kernel.blockwise_quantization:fp8_blockwise_weight_dequant": lambda: (fp8(256, 256), floats(2, 2)),
    "torchao.kernel.blockwise_quantization:blockwise_fp8_gemm": lambda: (fp8(64, 256), floats(64, 2), fp8(256, 256), floats(2, 2)),
    "torchao.prototype.quantized_training.int8_mm:scaled_int8_mm": lambda: (int8(128, 256), int8(128, 256).T, rand(128), rand(128)),
    "torchao.prototype.moe_training.kernels.float8_rowwise:triton_fp8_rowwise_3d_transpose_rhs": lambda: (rand(2, 256, 128).mT,),
    "vllm.v1.attention.ops.triton_unified_attention:unified_attention": paged_attention,
    "vllm.v1.attention.ops.triton_prefill_attention:context_attention_fwd": prefill,
    "vllm.v1.attention.ops.triton_merge_attn_states:merge_attn_states": lambda: (rand(20, 4, 64), rand(20, 4, 64), floats(4, 20), rand(20, 4, 64), floats(4, 20)),
    "vllm.v1.sample.ops.topk_topp_triton:apply_top_k_top_p_triton": lambda: (floats(4, 30000), listed(5, 1, 50, 900), None),
    "vllm.v1.worker.gpu.sample.logprob:compute_token_logprobs": lambda: (floats(4, 3000), ints(4, 3, high=3000)),
    "vllm.model_executor.layers.mamba.ops.layernorm_gated:rms_norm_gated": lambda: (rand(20, 512), rand(512), None, rand(20, 512)),
    "vllm.third_party.flash_linear_attention.ops.chunk:chunk_gated_delta_rule": lambda: (*qkv(), decay(), rate()),
    f"{QUANTIZATION}.awq_triton:awq_gemm_triton": lambda: (rand(20, 128).half(), *awq(), 2),
    f"{QUANTIZATION}.compressed_tensors.triton_scaled_mm:triton_scaled_mm": lambda: (int8(70, 256), int8(256, 96), floats(70, 1), floats(96, 1), torch.bfloat16),
    f"{QUANTIZATION}.utils.int8_utils:per_token_quant_int8": matrix,
    f"{QUANTIZATION}.utils.fp8_utils:w8a8_triton_block_scaled_mm": block_scaled(fp8),
    f"{SGLANG}.attention.extend_attention:extend_attention_fwd": extend,
    f"{SGLANG}.attention.prefill_attention:context_attention_fwd": prefill,
    f"{SGLANG}.attention.merge_state:merge_state_triton": partial_attention,
    f"{SGLANG}.attention.fla.l2norm:l2norm_fwd": lambda: (heads(),),
    f"{SGLANG}.attention.fla.cumsum:chunk_local_cumsum": lambda: (decay(), 64),
    f"{SGLANG}.layernorm.fused_rmsnorm:fused_dual_residual_rmsnorm": lambda: (rand(20, 512), rand(20, 512), rand(512), rand(512), 1e-6),
    f"{SGLANG}.quantization.int8_kernel:per_token_quant_int8": matrix,
    f"{SGLANG}.quantization.awq_triton:awq_dequantize_triton": awq,
    f"{SGLANG}.gemm.int8_kernel:w8a8_block_int8_matmul": block_scaled(int8),
    f"{SGLANG}.gemm.fp8_kernel:w8a8_block_fp8_matmul_triton": block_scaled(fp8),
}.items():  # fmt: skip
    add(path, arguments)
