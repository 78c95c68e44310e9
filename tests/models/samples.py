"""Small models, and the means to make stubs of them."""

import importlib.util
import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from shapeful.cli import main

FLOAT, INT64, STRING = TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING
node = helper.make_node


def value(name, shape, dtype=FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def build(nodes, inputs, outputs, weights=None, **domains):
    stored = [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, stored)
    opsets = {"": 21} | {name.replace("_", "."): version for name, version in domains.items()}
    imports = [helper.make_opsetid(*each) for each in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def parsed(text, **weights):
    """A model from ONNX's text syntax."""
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in weights.items())
    return model


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def add(a=("n", 3), b=("n", 3), out=("n", 3)):
    return build(
        [node("Add", ["a", "b"], ["c"])], [value("a", a), value("b", b)], [value("c", out)]
    )


def identity(dtype=FLOAT, shape=("n",), out=None):
    inputs, outputs = [value("x", shape, dtype)], [value("y", out or shape, dtype)]
    return build([node("Identity", ["x"], ["y"])], inputs, outputs)


def linear(width=4, classes=2):
    """Two outputs and a weight."""
    weight = np.arange(width * classes, dtype=np.float32).reshape(width, classes)
    nodes = [
        node("MatMul", ["x", "w"], ["logits"], "product"),
        node("ArgMax", ["logits"], ["best"], axis=1, keepdims=0),
    ]
    outputs = [value("logits", ["n", classes]), value("best", ["n"], INT64)]
    return build(nodes, [value("x", ["n", width])], outputs, {"w": weight})


def with_names(inputs, outputs):
    """Output number i is the sum of the inputs, plus i."""
    nodes = [node("Sum", inputs, ["total"])]
    nodes += [node("Add", ["total", f"k{at}"], [name]) for at, name in enumerate(outputs)]
    weights = {f"k{at}": np.array(at, np.float32) for at in range(len(outputs))}
    sides = ([value(name, ["n"]) for name in side] for side in (inputs, outputs))
    return build(nodes, *sides, weights)


def classifier():
    """As scikit-learn's exporter writes one: labels, and a list of dicts."""
    scores = helper.make_map_type_proto(INT64, helper.make_tensor_type_proto(FLOAT, []))
    nodes = [
        node("ArgMax", ["x"], ["label"], axis=1, keepdims=0),
        node("ZipMap", ["x"], ["scores"], domain="ai.onnx.ml", classlabels_int64s=[10, 20]),
    ]
    outputs = [
        value("label", [None], INT64),
        helper.make_value_info("scores", helper.make_sequence_type_proto(scores)),
    ]
    return build(nodes, [value("x", [None, 2])], outputs, ai_onnx_ml=1)


def sequences():
    """Appends `x` to `items`."""
    items, longer = (helper.make_tensor_sequence_value_info(n, FLOAT, [7]) for n in ("items", "y"))
    return build(
        [node("SequenceInsert", ["items", "x"], ["y"])], [items, value("x", ["n"])], [longer]
    )


def with_default():
    """`b` is both an input and an initializer."""
    model = add(b=[3])
    model.graph.initializer.append(numpy_helper.from_array(ones(3) * 5, "b"))
    return model


def with_optional():
    maybe = helper.make_optional_type_proto(helper.make_tensor_type_proto(FLOAT, [2]))
    nodes = [node("OptionalHasElement", ["maybe"], ["given"])]
    return build(
        nodes, [helper.make_value_info("maybe", maybe)], [value("given", [], TensorProto.BOOL)]
    )


def with_map():
    counts = helper.make_map_type_proto(STRING, helper.make_tensor_type_proto(FLOAT, []))
    nodes = [
        node("DictVectorizer", ["counts"], ["y"], domain="ai.onnx.ml", string_vocabulary=["a", "b"])
    ]
    inputs = [helper.make_value_info("counts", counts)]
    return build(nodes, inputs, [value("y", [1, 2])], ai_onnx_ml=1)


def save(model, folder, name="model.onnx", *, external=False):
    folder.mkdir(exist_ok=True)
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(model, folder / name, **(options if external else {}))
    return folder / name


def write_stub(path, target, *edits):
    """Write the stub `Net`, and make each (old, new) edit in it."""
    assert main(["stub", str(path), "--name", "Net", "-o", str(target), "--force"]) == 0
    text = target.read_text(encoding="utf-8")
    for old, new in edits:
        assert old in text, text
        text = text.replace(old, new)
    target.write_text(text, encoding="utf-8")
    return target


def import_stub(target):
    spec = importlib.util.spec_from_file_location(f"stub_{abs(hash(target))}", target)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    exec(compile(target.read_bytes(), target, "exec"), vars(module))
    return module.Net
