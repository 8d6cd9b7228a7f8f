"""The programs in examples/: each runs as it stands, and the modules hold up away from their usual sizes."""

import importlib
import runpy
from pathlib import Path

import pytest

import despina

torch = pytest.importorskip("torch")

EXAMPLES = Path(__file__).parents[2] / "examples"
SCRIPTS = sorted([*EXAMPLES.glob("*.py"), *EXAMPLES.glob("course/*.py")])


@pytest.fixture(autouse=True)
def beside_the_examples(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    torch.manual_seed(0)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_example_checks_itself(script, arch, capsys, monkeypatch):
    # A record keeps its launch's arrays, and a real timing loop would fill the GPU with them.
    def call_once(function, **options):
        function()
        return 1.0

    monkeypatch.setattr(despina.testing, "do_bench", call_once)
    on_gpu = script.stem == "train_evoformer" and torch.cuda.is_available()
    arguments = ["--steps", "3", "--length", "32", "--no-inductor"] * on_gpu
    monkeypatch.setattr("sys.argv", [str(script), *arguments])
    torch.compiler.reset()
    with despina.observe_launches() as launches:
        runpy.run_path(str(script), run_name="__main__")
    assert launches
    assert capsys.readouterr().out


def build(name, device, *sizes, dtype=torch.float32):
    """The module, and its reference in float64 with the same weights, none of them at its default."""
    model = importlib.import_module(name).ModelNew(*sizes)
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, torch.nn.LayerNorm):
                layer.weight.uniform_(0.5, 1.5)
                layer.bias.normal_(0, 0.3)
    reference = importlib.import_module(f"problems.{name}").Model(*sizes).double()
    reference.load_state_dict(model.to(dtype).state_dict())
    return model.to(device.name), reference.to(device.name)


def contact_head(device, *sizes, **options):
    return build("contact_map_head", device, *sizes, **options)


def assert_gradients_match(model, reference, x, tolerance):
    x.requires_grad_()
    got, want = model(x), reference(x.double())
    dy = torch.randn_like(got).transpose(1, 2)
    ours = torch.autograd.grad(got, [x, *model.parameters()], dy)
    theirs = torch.autograd.grad(want, [x, *reference.parameters()], dy.double())
    for name, a, b in zip(["input", *model.state_dict()], ours, theirs):
        assert a.shape == b.shape
        assert (a - b).norm() <= tolerance * b.norm(), name


@pytest.mark.parametrize(("B", "N"), [(1, 1), (5, 2), (3, 7), (2, 16), (1, 37)])
def test_contact_map_is_one_launch_and_exactly_symmetric(device, B, N):
    model, reference = contact_head(device, 64, 32)
    x = torch.randn(B, N, N, 64, device=device.name)
    with despina.observe_launches() as launches:
        y = model(x)
    torch.testing.assert_close(y.double(), reference(x.double()), atol=3e-7, rtol=0)
    assert torch.equal(y, y.transpose(1, 2))
    (launch,) = launches
    if launch.counters:
        assert sum(line.global_store_bytes for line in launch.counters) == y.nbytes


@pytest.mark.parametrize(("C", "H"), [(100, 48), (3, 1), (7, 250), (256, 256)])
def test_contact_map_of_any_width(device, C, H):
    model, reference = contact_head(device, C, H)
    x = torch.randn(2, 5, 5, C, device=device.name)
    torch.testing.assert_close(model(x).double(), reference(x.double()), atol=3e-7, rtol=0)
    assert_gradients_match(model, reference, x, 1e-5)


def test_contact_map_in_bfloat16(device, arch):
    model, reference = contact_head(device, 100, 48, dtype=torch.bfloat16)
    x = torch.randn(2, 9, 9, 100, device=device.name, dtype=torch.bfloat16)
    y = model(x)
    assert y.dtype == torch.bfloat16
    torch.testing.assert_close(y.double(), reference(x.double()), atol=4e-3, rtol=0)
    assert_gradients_match(model, reference, x, 0.1)


VIEWS = {
    "channels first": lambda x: x[:2, :24, :6, :6].permute(0, 2, 3, 1),
    "cropped": lambda x: x[::2, 1:7, 3:9, 1:25],
    "expanded": lambda x: x[:1, :6, :1, :24].expand(2, 6, 6, 24),
}


@pytest.mark.parametrize("view", VIEWS)
def test_contact_map_reads_strided_input_in_place(device, view):
    model, reference = contact_head(device, 24, 16)
    x = VIEWS[view](torch.randn(3, 24, 9, 27, device=device.name))
    with despina.observe_launches() as launches:
        y = model(x)
    assert launches[0].arguments["x"].data_ptr() == x.data_ptr()
    torch.testing.assert_close(y.double(), reference(x.double()), atol=3e-7, rtol=0)
    assert_gradients_match(model, reference, x, 1e-5)


def test_contact_map_keeps_a_nan_to_its_own_pair(device):
    model, _ = contact_head(device, 64, 32)
    x = torch.randn(1, 5, 5, 64, device=device.name)
    x[0, 1, 3, 7] = torch.nan
    assert model(x).isnan().nonzero().tolist() == [[0, 1, 3], [0, 3, 1]]


@pytest.mark.parametrize("shape", [(0, 4, 4, 64), (2, 0, 0, 64)])
def test_contact_map_of_nothing(device, shape):
    model, _ = contact_head(device, 64, 32)
    y = model(torch.empty(shape, device=device.name))
    assert y.shape == shape[:3]
    y.sum().backward()
    assert not any(weight.grad.any() for weight in model.parameters())


def test_contact_map_refuses_bad_input(device):
    model, _ = contact_head(device, 64, 32)
    for shape, message in [((1, 4, 5, 64), "square"), ((4, 4, 64), "square"), ((1, 4, 4, 63), "width.*64")]:
        with pytest.raises(ValueError, match=message):
            model(torch.zeros(shape, device=device.name))
    with pytest.raises(TypeError, match="float64"):
        model(torch.zeros(1, 4, 4, 64, device=device.name, dtype=torch.float64))
    with pytest.raises(ValueError, match="from 1 to 256"):
        type(model)(257, 32)


@pytest.mark.parametrize(
    ("name", "sizes", "B", "N"),
    [
        ("triangle_multiplication", (24, 20), 2, 11),
        ("triangle_attention", (24, 3, 8), 2, 11),
        ("triangle_attention", (8, 1, 8), 1, 131),
    ],
)
def test_triangle_layer_in_float32_at_odd_sizes(device, name, sizes, B, N):
    model, reference = build(name, device, *sizes)
    x = torch.randn(B, N, N, sizes[0], device=device.name)
    y = model(x)
    torch.testing.assert_close(y.double(), reference(x.double()), atol=1e-5, rtol=1e-5)
    with pytest.raises(NotImplementedError, match="backward"):
        y.sum().backward()
    with pytest.raises(ValueError, match="must be"):
        model(x[:, 1:])
