"""Models that other programs made: no false alarm, and no size that a run contradicts."""

import warnings

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from shapeful.graph.inference import check_model
from shapeful.onnx_files.loading import read_model
from tests.check.graphs import assert_holds, faults, fits, sizes_of
from tests.real_models import LIGHT_MODELS, download, feed

GOALS = {"minilm": 1, "minilm-quantized": 1, "piper": 0.8, "kokoro": 0.65}


@pytest.mark.parametrize("path", LIGHT_MODELS, ids=lambda path: path.stem)
def test_light_models(path):
    model = read_model(path)
    report = check_model(model)
    known, made = report.resolved(model)
    assert (report.problems, report.notes, known) == ([], [], made)


def feeds(name):
    batch = 1 if name == "kokoro" else 2
    return feed(name, 1), feed(name, 4, batch), feed(name, 9)


@pytest.mark.slow
@pytest.mark.parametrize("name", GOALS)
def test_downloaded_models(name):
    model = read_model(download(name))
    known, made = assert_holds(model, *feeds(name)).resolved(model)
    assert known >= GOALS[name] * made


@pytest.mark.slow
@pytest.mark.parametrize("name", GOALS)
def test_models_that_onnxruntime_has_optimised(name, tmp_path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    ort.InferenceSession(download(name), options)
    notes = assert_holds(read_model(tmp_path / "optimised.onnx"), *feeds(name)).notes
    assert [note for note in notes if "at most 512" not in note.message] == []


@pytest.mark.slow
def test_a_transformer_with_fused_attention():
    optimizer = pytest.importorskip("onnxruntime.transformers.optimizer")
    model = optimizer.optimize_model(str(download("minilm")), "bert", 12, 384).model
    known, made = assert_holds(model, *feeds("minilm")).resolved(model)
    assert known == made


def loosened(model, inputs):
    """The model with its small inputs as constants, and names for the sizes of the others."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for number, info in reversed(list(enumerate(copy.graph.input))):
        array = inputs.get(info.name)
        if not isinstance(array, np.ndarray | np.generic):
            continue
        if array.ndim <= 1 and array.size <= 16 and array.dtype.kind in "ifb":
            copy.graph.initializer.append(onnx.numpy_helper.from_array(array, info.name))
            del copy.graph.input[number]
            continue
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            if dim.dim_value > 0:
                dim.dim_param = f"size_{number}_{axis}"
    return copy


@pytest.mark.slow
def test_onnx_node_tests():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        arrays, expected = case.data_sets[0]
        inputs = dict(zip((info.name for info in case.model.graph.input), arrays, strict=False))
        exact, loose = check_model(case.model), check_model(loosened(case.model, inputs))
        assert faults(exact) == [], case.name
        assert {each.code for each in loose.problems} <= {"fixed-axis", "output"}, case.name
        for report in (exact, loose):
            sizes = sizes_of(report, inputs)
            for info, actual in zip(case.model.graph.output, expected, strict=False):
                assert fits(report.values[info.name], actual, sizes), case.name
