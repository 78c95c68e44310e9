"""Every one of ONNX's operator tests that bare onnxruntime passes also passes through us."""

import pytest

import shapeful as sf
from shapeful import op
from shapeful.rules.schema import find_schema
from tests.node_cases import agrees, node_cases, passes_in_onnxruntime


@pytest.fixture(scope="module")
def cases():
    return [case for case in node_cases() if passes_in_onnxruntime(case)]


def _as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def test_through_call_op(cases):
    def passes(case):
        result = sf.call_op(
            case.op_type,
            *case.inputs,
            opset=case.opset,
            domain=case.domain,
            outputs=len(case.expected),
            **case.attributes,
        )
        return agrees(case, _as_tuple(result))

    assert len(cases) > 1150
    assert [case.name for case in cases if not passes(case)] == []


def test_through_op_and_again_from_the_cache(cases):
    def passes(case):
        function = getattr(op.ml if case.domain else op, case.op_type)
        inputs = [sf.tensor(each) if hasattr(each, "dtype") else each for each in case.inputs]
        counted = {"outputs": len(case.expected)} if "outputs" in function.__annotations__ else {}
        results = [function(*inputs, **case.attributes, **counted) for _ in range(2)]
        return all(agrees(case, _as_tuple(result)) for result in results)

    def is_current(case):
        if not hasattr(op.ml if case.domain else op, case.op_type):
            return False
        then, now = (find_schema(case.op_type, case.domain, at) for at in (case.opset, None))
        if "body" in case.attributes and case.opset < 13:
            return False  # Its nodes are written for an old opset too.
        return then.version >= now.version or then.attributes == now.attributes

    current = [case for case in cases if is_current(case)]
    assert len(current) > 1100
    assert [case.name for case in current if not passes(case)] == []
