"""Small models from ONNX's text format, and holding a report against real runs."""

import numpy as np
import onnx
import onnxruntime as ort

from shapeful.algebra.size import UNKNOWN, substitute
from shapeful.algebra.types import OptionalType, SequenceType, TensorType
from shapeful.graph.inference import check_model
from shapeful.onnx_files.protos import required_inputs


def model_of(text, opset=18, ir_version=10):
    opsets = f'"": {opset}, "com.microsoft": 1, "local": 1'
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{opsets}]>\n{text}")


def check(text, given=None, **header):
    return check_model(model_of(text, **header), given)


def shape(report, name):
    return (report.values | report.inner)[name].shape_text(exact=True)


def faults(report):
    return [f"{each} [{each.code}]" for each in report.problems]


def session_showing_everything(model):
    """Every value of the main graph is an output."""
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    del opened.graph.output[:], opened.graph.value_info[:]
    for node in model.graph.node:
        opened.graph.output.extend(onnx.ValueInfoProto(name=name) for name in node.output if name)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return ort.InferenceSession(opened.SerializeToString(), options)


def sizes_of(report, feed):
    return {
        str(size): actual
        for name, array in feed.items()
        if isinstance(array, np.ndarray) and getattr(report.values[name], "variadic_at", 0) is None
        for size, actual in zip(report.values[name].shape, array.shape, strict=True)
    }


def fits(stated, actual, sizes):
    """Whether all that is stated is true of the real value."""
    if isinstance(stated, OptionalType):
        return actual is None or fits(stated.element, actual, sizes)
    if isinstance(stated, SequenceType):
        items = stated.items or [stated.element] * len(actual)
        return substitute(stated.length, sizes) in (UNKNOWN, len(actual)) and all(
            fits(*pair, sizes) for pair in zip(items, actual, strict=True)
        )
    if not isinstance(stated, TensorType) or stated == TensorType():
        return True
    if isinstance(actual, onnx.TensorProto):
        actual = onnx.numpy_helper.to_array(actual)
    actual = np.asarray(actual)
    if ("string" if actual.dtype.kind in "OUS" else actual.dtype.name) not in stated.dtype:
        return False
    if stated.variadic_at is not None:
        return True
    return stated.rank == actual.ndim and all(
        size is UNKNOWN or substitute(size, sizes) == real
        for size, real in zip(stated.shape, actual.shape, strict=True)
    )


def contradicted(report, session, feed):
    """The values whose stated type is not what a run gives."""
    names = [output.name for output in session.get_outputs()]
    sizes = sizes_of(report, feed)
    return {
        name: (report.values[name], np.shape(actual))
        for name, actual in zip(names, session.run(names, feed), strict=True)
        if not fits(report.values[name], actual, sizes)
    }


def ones(model, **sizes):
    """A feed for these values of the input symbols."""
    return {
        name: np.ones([substitute(size, sizes) for size in x.shape], min(x.dtype))
        for name, x in required_inputs(model.graph).items()
    }


def assert_holds(model, *feeds):
    """The model is sound, and runs contradict nothing. A feed may be only the symbols' values."""
    report = check_model(model)
    assert faults(report.with_refusals()) == []
    assert not [note for note in report.notes if "bug in shapeful" in note.message]
    session = session_showing_everything(model)
    for feed in feeds:
        if all(isinstance(each, int) for each in feed.values()):
            feed = ones(model, **feed)
        assert contradicted(report, session, feed) == {}
    return report
