"""What torch's two exporters write for shape arithmetic."""

import warnings

import onnx
import pytest

from shapeful.graph.inference import check_model
from tests.check.graphs import assert_holds

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def export(torch, tmp_path):
    def export(forward, layer, dynamo, **inputs):
        """Each input is an example shape and the names of its dynamic axes."""
        module = type("Net", (torch.nn.Module,), {"forward": forward})()
        module.layer = layer
        examples = tuple(torch.ones(shape) for shape, _ in inputs.values())
        axes = {name: named for name, (_, named) in inputs.items()}
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module.eval(),
                examples,
                tmp_path / "net.onnx",
                input_names=list(inputs),
                dynamo=dynamo,
                **{"dynamic_shapes" if dynamo else "dynamic_axes": axes},
            )
        return onnx.load(tmp_path / "net.onnx")

    return export


def assert_resolved(model, *sizes):
    known, made = assert_holds(model, *sizes).resolved(model)
    assert known == made


@pytest.mark.parametrize("dynamo", [False, True])
def test_convolutions_and_interpolation(torch, export, dynamo):
    functional = torch.nn.functional

    def forward(self, x):
        small = functional.max_pool2d(self.layer(x), 3, 2, 1, ceil_mode=True)
        both = torch.cat([x, functional.interpolate(small, size=x.shape[2:])], 1)
        half = functional.interpolate(both, scale_factor=0.5, recompute_scale_factor=True)
        return half.flatten(2).transpose(1, 2)

    layer = torch.nn.Conv2d(3, 8, 7, 2, 3)
    model = export(forward, layer, dynamo, x=((2, 3, 64, 60), {0: "n", 2: "h", 3: "w"}))
    assert_resolved(model, {"n": 1, "h": 33, "w": 47}, {"n": 3, "h": 6, "w": 12})


@pytest.mark.parametrize("dynamo", [False, True])
def test_attention_with_a_cache(torch, export, dynamo):
    def forward(self, x, past):
        n, t, _ = x.shape
        q, k = (part.view(n, t, 2, -1).transpose(1, 2) for part in self.layer(x).chunk(2, -1))
        k = torch.cat([past, k], 2)
        mask = torch.ones(t, k.size(2)).tril().bool()
        y = torch.nn.functional.scaled_dot_product_attention(q, k, k, mask)
        return y.transpose(1, 2).reshape(n, t, -1)[:, -1], k

    inputs = {"x": ((2, 3, 4), {0: "n", 1: "t"}), "past": ((2, 2, 5, 8), {0: "n", 2: "p"})}
    model = export(forward, torch.nn.Linear(4, 32), dynamo, **inputs)
    assert_resolved(model, {"n": 1, "t": 1, "p": 1}, {"n": 3, "t": 7, "p": 4})


def test_an_lstm(torch, export):
    layer = torch.nn.LSTM(4, 6, 2, batch_first=True, bidirectional=True)
    x = (1, 5, 4), {0: "n", 1: "t"}
    model = export(lambda self, x: self.layer(x)[0][:, 1::2], layer, False, x=x)
    assert_resolved(model, {"n": 1, "t": 1}, {"n": 3, "t": 6})


def test_a_length_that_tracing_has_fixed(torch, export):
    def forward(self, x):
        return x.reshape(x.size(0), int(x.size(1)) * 4)

    model = export(forward, None, False, x=((2, 5, 4), {0: "n", 1: "t"}))
    (fault,) = check_model(model).problems
    assert (fault.code, fault.message[-5:]) == ("fixed-axis", "t = 5")
