"""What differs between releases of the libraries. tests/test_install.py runs this on the oldest."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest

import shapeful as sf
from shapeful import op
from shapeful.runtime.execution import engine_versions, one_node


@pytest.fixture
def engine_of_opset_21(monkeypatch):
    """The stamps of each model that an engine which stops at opset 21 is given to run."""
    stamps, compile_model = [], engine_versions.compile_model

    def older(data, **options):
        model = onnx.load_from_string(data)
        opset = {each.domain: each.version for each in model.opset_import}[""]
        if model.ir_version > 10 or opset > 21:
            raise sf.EngineError("too new")
        stamps.append((model.ir_version, opset))
        return compile_model(data, **options)

    for module in (engine_versions, one_node, sys.modules[one_node.Kernel.__module__]):
        monkeypatch.setattr(module, "compile_model", older)
    engine_versions.accepted_versions.cache_clear()
    sf.clear_cache()
    yield stamps
    engine_versions.accepted_versions.cache_clear()
    sf.clear_cache()


def test_calls_are_stamped_as_the_engine_needs(engine_of_opset_21):
    assert op.Relu(sf.tensor([-1.0, 2.0])).tolist() == [0, 2]
    assert engine_of_opset_21[-1] == (10, 21)
    assert op.ml.Binarizer(sf.tensor([-1.0, 2.0])).tolist() == [0, 1]
    with pytest.raises(sf.EngineError, match=r"needs opset 24, .* stops at 21"):
        op.Swish(sf.ones((2,)))


def test_the_remainder_of_floats_has_the_divisors_sign(engine_of_opset_21):
    a, b = np.float32([5.5, -5.5, 5.5, -5.5, 4]), np.float32([2, 2, -2, -2, -2])
    assert op.Mod(a, b).tolist() == (a % b).tolist()
    assert op.Mod(a, -2).tolist() == (a % -2).tolist()


@pytest.mark.parametrize("operator", [op.Div, op.Mod])
def test_no_division_kills_the_process(engine_of_opset_21, operator):
    for a, b in ((1, 0), (-(2**31), -1)):
        with pytest.raises(sf.EngineError):
            operator(np.int32([a]), np.int32([b]))


def test_a_skipped_zero_point():
    x, w = np.full((1, 1, 1), 3, np.uint8), np.full((1, 1, 1), 5, np.uint8)
    assert op.ConvInteger(x, w, None, np.uint8(1)).tolist() == [[[12]]]


def test_bfloat16_comes_out_of_the_engine_and_of_a_proto():
    assert op.Cast(sf.tensor([1.5]), to=ml_dtypes.bfloat16).astype(np.float32).tolist() == [1.5]
    proto = onnx.TensorProto(data_type=16, dims=[1], raw_data=b"\xc0\x3f")
    if onnx.__version__.startswith(("1.17", "1.18")):
        with pytest.raises(sf.ModelError, match=r"needs onnx 1\.19"):
            sf.from_proto(proto)
    else:
        assert sf.from_proto(proto).astype(np.float32).tolist() == [1.5]


WITHOUT_ENGINE = """
import sys
sys.modules["onnxruntime"] = None
import shapeful as sf
from shapeful.cli import main

for command in ("check", "inspect", "stub"):
    assert main([command, "tests/stored/0226a69/pool.onnx"]) == 0
for call in (lambda: sf.ones((2,)) + 1, lambda: sf.Model("tests/stored/0226a69/pool.onnx")):
    try:
        call()
    except ImportError as error:
        print("refused:", error)
"""


def test_only_calls_need_an_engine(pytestconfig):
    command = [sys.executable, "-c", WITHOUT_ENGINE]
    lines = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True).splitlines()
    assert all(line.startswith("refused:") for line in lines[-2:])
    assert all("`pip install onnxruntime`" in line for line in lines[-2:])


def test_padding_what_is_cropped_to_nothing(engine_of_opset_21):
    assert op.Pad(sf.ones((2,)), (-2, 3), 7.0).tolist() == [7, 7, 7]
