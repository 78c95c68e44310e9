"""ONNX's own single-node operator tests, as calls."""

import os
import warnings
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper


class NodeCase(NamedTuple):
    name: str
    model: onnx.ModelProto
    op_type: str
    domain: str
    opset: int
    inputs: list[Any]
    """In the node's order: an array, a list of them for a sequence, or None."""
    attributes: dict[str, Any]
    expected: list[Any]
    """In the node's order, with None for an output that it skips."""
    feeds: dict[str, Any]
    rtol: float
    atol: float


def _value(data):
    if isinstance(data, onnx.TensorProto):
        return numpy_helper.to_array(data)
    if isinstance(data, list):
        return [_value(item) for item in data]
    return None if data is None else np.asarray(data)


def _attribute(proto):
    value = onnx.helper.get_attribute_value(proto)
    if isinstance(value, list):
        return tuple(item.decode() if isinstance(item, bytes) else item for item in value)
    return value.decode() if isinstance(value, bytes) else value


@cache
def node_cases() -> list[NodeCase]:
    from onnx.backend.test.case.node import collect_testcases

    state = np.random.get_state()
    np.random.seed(0)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        tests = collect_testcases(None)
    np.random.set_state(state)
    cases = []
    for test in tests:
        graph = test.model.graph
        if len(graph.node) != 1 or graph.initializer or "_expanded" in test.name:
            continue
        (node,), (given, wanted) = graph.node, test.data_sets[0]
        feeds = {each.name: _value(data) for each, data in zip(graph.input, given, strict=True)}
        results = {each.name: _value(data) for each, data in zip(graph.output, wanted, strict=True)}
        opsets = {each.domain: each.version for each in test.model.opset_import}
        cases.append(
            NodeCase(
                test.name,
                test.model,
                node.op_type,
                node.domain,
                opsets[node.domain],
                [feeds.get(name) for name in node.input],
                {each.name: _attribute(each) for each in node.attribute},
                [results.get(name) for name in node.output],
                feeds,
                test.rtol,
                test.atol,
            )
        )
    return cases


def agrees(case: NodeCase, outputs) -> bool:
    """Whether these are the expected outputs, one for each of the node's."""

    def same(found, wanted):
        if isinstance(wanted, list):
            return len(found) == len(wanted) and all(map(same, found, wanted))
        found = np.asarray(found)
        if found.shape != wanted.shape:
            return False
        if wanted.dtype.kind in "OU":
            return found.tolist() == wanted.tolist()
        rtol = max(case.rtol, 2**-6 * (wanted.dtype.name == "bfloat16"))
        return found.dtype == wanted.dtype and np.allclose(
            found.astype(complex), wanted.astype(complex), rtol, case.atol, equal_nan=True
        )

    pairs = zip(outputs, case.expected, strict=True)
    return all(wanted is None or same(found, wanted) for found, wanted in pairs)


def passes_in_onnxruntime(case: NodeCase) -> bool:
    """With a bare session, on the test's model at the newest opset that onnxruntime accepts."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime as ort

    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = min(model.ir_version, 13)
    for each in model.opset_import:
        each.version = min(each.version, 28)
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        found = ort.InferenceSession(model.SerializeToString(), options).run(None, case.feeds)
    except Exception:
        return False
    return agrees(case, [found.pop(0) if name else None for name in model.graph.node[0].output])
