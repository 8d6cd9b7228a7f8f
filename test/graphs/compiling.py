"""What the tests of `torch.compile(model, backend="despina")` share."""

import copy

import torch

import despina
from despina.torch import backend

from .compare import DEVICE


def rand(*shape, **options):
    return torch.randn(shape, device=DEVICE, **options)


def compiled(function, dynamic=False, **options):
    return torch.compile(
        function, backend=backend, fullgraph=True, dynamic=dynamic, options={"strict": True, **options}
    )


def launches_of(function, *inputs, tolerance=1e-4):
    with torch.no_grad(), despina.observe_launches() as launches:
        got = compiled(function)(*copy.deepcopy(inputs))
        torch.testing.assert_close(got, function(*inputs), rtol=tolerance, atol=tolerance, equal_nan=True)
    return launches


def assert_gradients_agree(function, *leaves):
    def outcome(call):
        result = call(*leaves)
        return result, torch.autograd.grad(result.sin().sum(), leaves)

    torch.testing.assert_close(outcome(compiled(function)), outcome(function), rtol=1e-4, atol=1e-4)


def left_to_pytorch(program):
    return [call.operator for call in program.translator.calls]


def attention(q, k, v, bias):
    return (q @ k.mT / 3 + bias).softmax(-1) @ v
