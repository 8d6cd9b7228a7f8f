"""Python loops are rolled up again, in both directions."""

import pytest
import torch
from graphs.compare import DEVICE
from graphs.compiling import assert_gradients_agree, launches_of, left_to_pytorch, rand


def stacked(x, w):
    h, ys = torch.zeros_like(x[:, 0]), []
    for t in range(x.shape[1]):
        h = (h @ w + x[:, t]).tanh() * 0.9
        ys.append(h)
    return torch.stack(ys, 1)


def assigned_backwards(x, w):
    h, out = x[:, 0] * 0, torch.empty_like(x)
    for t in reversed(range(x.shape[1])):
        h = h * x[:, t].sigmoid() + w[0]
        out[:, t] = h
    return out


def unbound(x, w):
    h, ys = x[:, 0] * 0, []
    for row in x.unbind(1):
        h = torch.logaddexp(h, row * 2) - 0.5
        ys.append(h.sum(-1, keepdim=True))
    return torch.cat(ys, 1)


def with_a_clock(x, w):
    h, v = x[:, 0], x[:, 1]
    for t in range(40):
        h, v = h + v / (t + 5), v - h.sin() * 0.1
    return h + v


def in_chunks(x, w):
    h, ys = x[:, :2] * 0, []
    for t in range(0, x.shape[1], 2):
        h = (h * 0.5 + x[:, t : t + 2]).sin().flip(1)
        ys.append(h)
    return torch.cat(ys, 1)


def in_place(x, w):
    h, total = torch.zeros_like(x[:, 0]), x[:, 0] * 2
    for t in range(x.shape[1]):
        h *= 0.5
        h += x[:, t]
        total.add_(h.tanh())
    return total


def with_scan(x, w):
    def step(h, row):
        h = (h @ w + row).tanh()
        return h, h.clone()

    return torch._higher_order_ops.scan(step, x[:, 0] * 0, x.transpose(0, 1))[1]


LOOPS = [stacked, assigned_backwards, unbound, with_a_clock, in_chunks, in_place, with_scan]


@pytest.mark.parametrize("function", LOOPS)
def test_a_loop_keeps_its_state_on_chip(function):
    launches = launches_of(function, rand(3, 40, 12), rand(12, 12) / 4)
    assert len(launches) <= 2
    assert any("for step in range" in launch.function.src for launch in launches)


def with_noise(x, w):
    h, noise = x[:, 0] * 1, x.detach().cos()
    for t in range(x.shape[1]):
        h = torch.where(x[:, t] > -1, (h @ w).tanh(), h) + noise[:, t] * (t / 9)
    return h


def with_no_sequence(x, w):
    h, clock = x[:, 0] * 1, torch.zeros((), device=DEVICE)
    for _ in range(30):
        h, clock = h + 0.1 * (h @ w * clock).sin(), clock + 0.1
    return h


def overwriting_its_sequence(x, w):
    h, drive = x[:, 0] * w[0], x * 2
    for t in range(x.shape[1]):
        h = (h * 0.5 + drive[:, t]).tanh() * 0.9 + 0.1
    return h + drive.zero_()[:, 0]


def with_an_unused_root_of_zero(x, w):
    h, factors, ys = x[:, 0].exp(), torch.cat([x[:, 1:].sigmoid(), x[:, :1] * 0], 1), []
    for t in range(x.shape[1]):
        ys.append(h * w[0] + 1)
        h = (h * factors[:, t]).sqrt() * 0.9 + 0.1
    return torch.stack(ys)


@pytest.mark.parametrize(
    "function",
    [
        stacked,
        assigned_backwards,
        with_noise,
        with_no_sequence,
        overwriting_its_sequence,
        with_an_unused_root_of_zero,
    ],
)
def test_gradients_of_a_loop(function, programs):
    assert_gradients_agree(function, rand(3, 24, 12, requires_grad=True), (rand(12, 12) / 4).requires_grad_())
    forward, backward = programs
    assert "for step in range" in forward.plan.source and "for step in range" in backward.plan.source


def test_gradients_of_a_loop_with_symbolic_sizes():
    x, w = rand(3, 24, 12, requires_grad=True), (rand(12, 12) / 4).requires_grad_()
    torch._dynamo.mark_dynamic(x, 0)
    assert_gradients_agree(stacked, x, w)


def test_the_gradient_of_a_shared_weight_does_not_tie_a_loop_to_one_program(programs):
    def function(x, rate, mix):
        h, ys = x[:, 0, :, None] * rate, []
        for t in range(x.shape[1]):
            h = h * rate.sigmoid() + x[:, t, :, None] * mix[:, t, None]
            ys.append(h.mean(-1))
        return torch.stack(ys)

    assert_gradients_agree(
        function, *(rand(*s, requires_grad=True) for s in [(4, 16, 256), (256, 16), (4, 16, 16)])
    )
    assert [left_to_pytorch(program) for program in programs] == [[], []]


def test_a_loop_with_an_odd_trip_or_a_side_effect_stays_right():
    def function(x, total):
        h, ys = x[0], []
        for t in range(60):
            h = (h + x[t]).tanh() * (0.5 if t != 31 else h) - 0.1
            ys.append(h)
        for t in range(30):
            h = h.sin() + total
            total += h
        kept, seen = x[1] * 1, []
        part = kept[2:]
        for t in range(30):
            kept += x[t]
            h = h + x[t] * 0.5
            seen.append(kept)
        return torch.stack(ys), h, total, part, torch.stack(seen)

    launches_of(function, rand(60, 9), rand(9))


def test_the_host_runs_a_loop_that_no_program_can(programs):
    def function(x):
        h = x[0]
        for t in range(20):
            h = (h + x[t]).sort().values * 0.5
        return h

    launches_of(function, rand(20, 9))
    assert left_to_pytorch(programs[0]) == ["scan"]
