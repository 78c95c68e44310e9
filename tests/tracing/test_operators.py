"""ONNX's own operator tests, traced and exported to old and new opsets."""

from inspect import Parameter, Signature

import jaxtyping
import numpy as np
import pytest

import shapeful as sf
from shapeful.algebra import dtypes
from shapeful.ndarrays import NUMPY_OWN
from tests.node_cases import agrees, node_cases
from tests.tracing.helpers import exported, session


def as_function(case):
    """The first input and the large ones become parameters, and the others constants."""
    fed = [at for at, x in enumerate(case.inputs) if x is not None and (x.size > 8 or not at)]

    def function(*given):
        inputs = list(case.inputs)
        for at, x in zip(fed, given, strict=True):
            inputs[at] = x
        options = {"opset": min(case.opset, 28), "domain": case.domain, **case.attributes}
        return sf.call_op(case.op_type, *inputs, outputs=len(case.expected), **options)

    def hint(x):
        marker = getattr(jaxtyping, dtypes.marker_of(dtypes.BY_NAME[x.dtype.name]))
        return marker[sf.Tensor, " ".join(map(str, x.shape))]

    function.__signature__ = Signature(
        [
            Parameter(f"x{at}", Parameter.POSITIONAL_ONLY, annotation=hint(case.inputs[at]))
            for at in fed
        ]
    )
    return function, {f"x{at}": case.inputs[at] for at in fed}


def plain_cases():
    for case in node_cases():
        values = [x for x in (*case.inputs, *case.expected) if x is not None]
        if case.inputs and all(
            isinstance(x, np.ndarray) and x.dtype.name in NUMPY_OWN for x in values
        ):
            yield case


def check(case, opset):
    """Whether the export was run and compared. It is not if the eager call or the opset fails."""
    function, feeds = as_function(case)
    try:
        eager = function(*map(sf.tensor, feeds.values()))
    except (sf.EngineError, sf.TensorTypeError, ValueError):
        return False
    if not agrees(case, eager if isinstance(eager, tuple) else [eager]):
        return False
    try:
        model = exported(function, opset)
    except sf.TraceError as error:
        reason = "with seed=" if "seed" in case.attributes else f"prevents opset {opset}"
        assert reason in str(error), case.name
        return False
    assert agrees(case._replace(atol=1e-5), session(model).run(None, feeds)), case.name
    return True


@pytest.mark.parametrize(("opset", "least"), [(13, 150), (None, 170)])
def test_a_sample_of_each_operators_tests(opset, least):
    cases = {case.op_type: case for case in list(plain_cases())[:: 1 if opset else -1]}.values()
    assert sum(check(case, opset) for case in cases) >= least


@pytest.mark.slow
@pytest.mark.parametrize("opset", [13, 15, 17, 19, 21, None])
def test_all_of_onnxs_operator_tests(opset):
    cases = list(plain_cases())
    assert sum(check(case, opset) for case in cases) > 0.7 * len(cases)
