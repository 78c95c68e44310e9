"""What is foreseen of a session, held against a real one, and its form as JSON."""

import json
import subprocess
import sys

import onnxruntime as ort
import pytest

from shapeful.graph.describing import describe
from shapeful.signatures.description import from_json, to_json
from tests.models import samples, test_conditions
from tests.models.samples import ones, parsed

MODELS = [
    samples.linear(),
    samples.classifier(),
    samples.sequences(),
    samples.with_default(),
    samples.with_optional(),
    samples.with_map(),
    test_conditions.u_net(),
    parsed(test_conditions.CACHED, table=ones(8, 4)),
    parsed(
        test_conditions.STRIP.replace("4, h, w", "4, ?, w")
        .replace(" x)", ' "x:0")', 1)
        .replace("(x)", '("x:0")')
    ),
    parsed("""g (double[n, 3, ?] x, double[m] z)
        => (double[a, b, ?] y, double[n, 4, k] wrong, double[n, 3, ?] sum, v) {
        y = Relu(x)  wrong = Relu(x)  sum = Add(x, z)  v = Relu(z) }"""),
]


@pytest.mark.parametrize("model", MODELS)
def test_all_that_is_foreseen_is_what_a_session_says(model):
    options = ort.SessionOptions()
    options.log_severity_level = 3
    session, found = ort.InferenceSession(model.SerializeToString(), options), describe(model)
    real = [*session.get_inputs(), *session.get_overridable_initializers(), *session.get_outputs()]
    for ours, theirs in zip([*found.inputs, *found.outputs], real, strict=True):
        assert (ours.name, ours.type) == (theirs.name, theirs.type)
        if ours.shape is not None:
            assert all(a is False or a == b for a, b in zip(ours.shape, theirs.shape, strict=True))
    assert all(None is not each.shape and False not in each.shape for each in found.inputs)
    assert found.facts == {name: getattr(session.get_modelmeta(), name) for name in found.facts}


@pytest.mark.parametrize("model", MODELS)
def test_json_keeps_everything(model):
    found = describe(model)
    assert from_json(json.loads(json.dumps(to_json(found)))) == found


def test_reading_it_back_needs_neither_onnx_nor_numpy():
    script = """import sys, shapeful.signatures.description
assert not {"onnx", "numpy", "google", "shapeful.graph"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)
