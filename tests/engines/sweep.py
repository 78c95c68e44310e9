"""ONNX's node tests on OpenVINO, each outcome on a line. A crash ends only this process.

python -m tests.engines.sweep SAMPLE    # 0 for all of them
"""

import random
import sys

import shapeful as sf
from shapeful.rules import UnknownOperator
from tests.node_cases import agrees, node_cases

ROUNDING = ("test_dft", "test_logsoftmax_small", "test_sce_small")
"""These expect numbers near 0 more exactly than float32 sums of their inputs can give."""


def eagerly(case):
    options = {"opset": case.opset, "domain": case.domain, "outputs": len(case.expected)}
    with sf.using("openvino"):
        return sf.call_op(case.op_type, *case.inputs, **options, **case.attributes)


def as_model(case):
    return sf.Model(case.model.SerializeToString(), engine="openvino")(**case.feeds)


def outcome(case, way):
    try:
        found = way(case)
    except sf.EngineError:
        return "refused"
    except (UnknownOperator, sf.TensorTypeError, sf.ModelError):
        return "unknown"
    found = found if isinstance(found, tuple) else (found,)
    if way is as_model:
        case = case._replace(expected=[each for each in case.expected if each is not None])
    if agrees(case, found):
        return "passed"
    near = case.name.startswith(ROUNDING) and agrees(case._replace(atol=1e-4), found)
    return "rounded" if near else "wrong"


if __name__ == "__main__":
    cases = node_cases()
    for case in random.Random(0).sample(cases, int(sys.argv[1]) or len(cases)):
        for way in (eagerly, as_model):
            print(case.name, way.__name__, end=" ", flush=True)
            print(outcome(case, way))
