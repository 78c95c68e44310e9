"""Seeded graphs of operators that meet sizes, run at small sizes, where the corners are."""

from itertools import product
from random import Random

import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from shapeful.graph.inference import check_model
from tests.check.graphs import contradicted, model_of, ones, session_showing_everything

REFUSALS = (Fail, InvalidArgument, RuntimeException)
STEPS = [
    "Y = Add(A, B)",
    "Y = Sum(A, B, A)",
    "Y = MatMul(A, B)",
    "Y = Gemm<transB = 1>(A, A, B)",
    "Y = Transpose(A)",
    "Y = Concat<axis = AXIS>(A, B)",
    "Y = ReduceSum(A, kAXIS)",
    "Y = Slice(A, kSMALL, kBOUND, kAXIS)",
    "Y = Slice(A, kBOUND, kfar, kAXIS, k2)",
    "Ys = Shape<end = 1>(B) Y = Slice(A, k0, Ys, kAXIS)",
    "Ys = Shape<end = 1>(B) Yn = Neg(Ys) Y = Slice(A, Yn, kfar, kAXIS)",
    "Ys = Shape(B) Y = Expand(A, Ys)",
    "Ys = Shape(B) Y = Reshape(A, Ys)",
    "Ys = Shape<end = 1>(B) Yt = Concat<axis = 0>(Ys, km1) Y = Reshape(A, Yt)",
    "Yt = Concat<axis = 0>(km1, k2) Y = Reshape(A, Yt)",
    "Ys = Shape(B) Yh = Div(Ys, k2) Y = ConstantOfShape(Yh)",
    "Ys = Shape(B) Yd = Sub(Ys, k1) Y = Tile(A, Yd)",
    "Ys = Shape(B) Yd = Sub(Ys, k2) Y = Pad(A, Yd, , kAXIS)",
    "Y, Yrest = Split<axis = AXIS, num_outputs = 2>(A)",
    "Yr = ReduceSum<keepdims = 0>(B, k0) Yc = Cast<to = 9>(Yr) Y = Compress<axis = AXIS>(A, Yc)",
    "Yi = NonZero(A) Y = Cast<to = 1>(Yi)",
    "Ys = Shape<end = 1>(A) Yc = Equal(Ys, kSMALL) Y = If(Yc) <then_branch = t () => (Yt) "
    "{ Yt = Add(A, B) }, else_branch = e () => (Ye) { Ye = Concat<axis = AXIS>(A, B) }>",
]
CONSTANTS = {"0": 0, "1": 1, "2": 2, "m1": -1, "m2": -2, "far": 2**63 - 1}


def random_model(random):
    names, lines = ["a", "b", "c"], []
    for at in range(random.randint(2, 5)):
        step = random.choice(STEPS)
        for mark, choices in (
            ("AXIS", "01"),
            ("SMALL", "012"),
            ("BOUND", list(CONSTANTS)),
            ("(A", ["(" + random.choice(names[-2:])]),
            (" A", [" " + random.choice(names)]),
            ("(B", ["(" + random.choice(names)]),
            (" B", [" " + random.choice(names)]),
            ("Y", [f"y{at}"]),
        ):
            step = step.replace("= " + mark.strip(), "=\t" + mark.strip())
            step = step.replace(mark, random.choice(choices))
        lines.append(step)
        names.append(f"y{at}")
    constants = ", ".join(f"int64[1] k{name} = {{{value}}}" for name, value in CONSTANTS.items())
    inputs = "float[n,m] a, float[m,k] b, float[k,2] c"
    return model_of(f"g ({inputs}) => ({names[-1]}) <{constants}> {{ {' '.join(lines)} }}")


def leaves_a_gap(model, arrays):
    """Whether a Concat makes room for an empty input, which onnxruntime then leaves unwritten."""
    for node in model.graph.node:
        inner = [each for attribute in node.attribute for each in attribute.g.node]
        for concat in (each for each in (node, *inner) if each.op_type == "Concat"):
            inputs = [arrays[name] for name in concat.input if name in arrays]
            if any(not x.size and x.shape[concat.attribute[0].i] for x in inputs):
                return True
    return False


def disagreements(model):
    """Each run that succeeds, against what was stated."""
    report = check_model(model)
    # A run may get round a fixed axis, and round a branch that can never run.
    impossible = [p for p in report.problems if p.code != "fixed-axis" and "branch" not in p.where]
    try:
        session = session_showing_everything(model)
    except REFUSALS:
        return
    names = [output.name for output in session.get_outputs()]
    for n, m, k in product((1, 2, 3), (1, 2, 4), (1, 2, 3)):
        feed = ones(model, n=n, m=m, k=k)
        try:
            arrays = session.run(None, feed)
        except REFUSALS:
            continue
        if not leaves_a_gap(model, feed | dict(zip(names, arrays, strict=True))):
            sizes = {"n": n, "m": m, "k": k}
            needed = (each for each in report.conditions if each.kind != "subgraph")
            broken = [each for each in needed if each.is_broken_by(sizes)]
            # A Concat that works only while an input is empty is meant to be a fault.
            filled = all(array.size for array in arrays)
            wrong = [each for each in impossible if filled or "Concat" not in each.message]
            yield (n, m, k), contradicted(report, session, feed) or wrong or broken


@pytest.mark.parametrize("seed", range(5))
def test_no_run_contradicts_a_size_a_fault_or_a_condition(seed):
    random = Random(seed)
    runs = [run for _ in range(40) for run in disagreements(random_model(random))]
    assert len(runs) > 100
    assert [run for run in runs if run[1]] == []
