"""What the graph compiler fuses."""

import torch
from graphs.compare import DEVICE
from graphs.compiling import assert_gradients_agree, attention, compiled, launches_of, rand
from torch import nn

import despina


def test_a_norm_and_the_layers_after_it_are_one_kernel(arch):
    model = nn.Sequential(nn.LayerNorm(48), nn.Linear(48, 24), nn.GELU(), nn.Linear(24, 8)).to(DEVICE)
    assert len(launches_of(model, rand(700, 48))) == 1


def test_scores_are_stored_in_neither_direction(programs):
    assert_gradients_agree(
        attention, *(rand(*shape, requires_grad=True) for shape in [(2, 130, 8)] * 3 + [(130,)])
    )
    forward, backward = programs
    assert len(forward.steps) == 1
    assert max(eval(temporary.size) for temporary in backward.plan.temporaries) < 130 * 130
    assert (
        max(x.meta["val"].numel() for x in backward.translator.module.graph.find_nodes(op="placeholder"))
        < 130 * 130
    )


def test_a_row_that_is_hidden_in_part_or_whole():
    bias = torch.zeros(3, 5000, device=DEVICE)
    bias[0, :4990] = bias[1] = -torch.inf
    launches_of(attention, rand(3, 8), rand(5000, 8), rand(5000, 8), bias)


def test_an_expanded_input_is_loaded_once_for_each_of_its_elements(programs):
    launches_of(attention, rand(130, 8), rand(300, 8), rand(300, 8), rand(130, 1).expand(130, 300))
    assert "broadcast_to" not in programs[0].plan.source


def test_attention_gets_a_mask_whose_rows_are_contiguous(programs):
    def masked(q, k, v, seen):
        return nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=seen.expand(2, 1, 130, 70))

    seen = rand(130, 1) > -1
    launches = launches_of(masked, rand(2, 3, 130, 8), rand(2, 3, 70, 8), rand(2, 3, 70, 8), seen)
    graph = programs[0].translator.module.graph
    assert len(launches) == 1 and any(node.target is torch.ops.aten.clone.default for node in graph.nodes)


def test_a_long_sum_is_split_and_gives_the_same_bits_each_time():
    total, x = compiled(lambda x: (x * x).sum()), rand(100_000)
    with despina.observe_launches() as launches:
        first = total(x)
    assert launches[0].grid[0] > 8
    assert first == total(x)
    torch.testing.assert_close(first, (x * x).sum())


def test_repeated_layers_share_their_kernels():
    def layers(x, *weights):
        for weight in weights:
            x = (x @ weight).relu().t().cumsum(0) / 72
        return x

    launches = launches_of(layers, rand(72, 72), *(rand(72, 72) for _ in range(6)))
    assert len({launch.function for launch in launches}) < len(launches)
