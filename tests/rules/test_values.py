"""The contents that rules follow. Those of the layout operators are checked beside their shapes."""

from random import Random

import numpy as np
import pytest
from ml_dtypes import bfloat16

from shapeful.algebra import dtypes
from shapeful.algebra.facts import Facts
from shapeful.algebra.size import UNKNOWN
from shapeful.algebra.types import TensorType, literal_type
from shapeful.rules import infer
from shapeful.rules.element_rounding import whole
from tests.rules.oracle import _run, agree, int64, type_of
from tests.rules.test_structure_symbols import d, n, t, typed

NUMBERS = {
    "int64": [-7, -2, -1, 1, 2, 3, 7, 12, 2**40],
    "int32": [-7, -2, 1, 2, 3, 7, 2**30],
    "float32": [-7, -2.5, 0, 0.1, 0.7, 2, 3, 10, 2**24, 1e30, np.inf],
    "float64": [-7, -2.5, 0, 0.1, 0.7, 2, 3, 1e300],
    "bool": [False, True],
}
BINARY = "Add Sub Mul Div Min Max Equal Greater GreaterOrEqual Less LessOrEqual"


def drawn(random, dtype, shape):
    return np.array(random.choices(NUMBERS[dtype], k=int(np.prod(shape))), dtype).reshape(shape)


def value_of(name, *inputs, **attributes):
    inputs = [x if isinstance(x, TensorType) else literal_type(x) for x in inputs]
    return infer(name, *inputs, **attributes)[0].value


def holding(*items, dtype=dtypes.INT64):
    return TensorType(dtype, (len(items),), value=items)


def exactly(name, *inputs, **attributes):
    """Beyond `agree`, which lets floats be close: each element that is known is the engine's."""
    assert agree(name, *inputs, **attributes)
    found = value_of(name, *(type_of(x, True) for x in inputs), **attributes)
    actual = results(name, *inputs, **attributes).ravel().tolist()
    assert all(a is UNKNOWN or a == b for a, b in zip(found, actual, strict=True)), (name, inputs)
    return sum(each is not UNKNOWN for each in found)


def results(name, *inputs, **attributes):
    return _run(name, "", None, inputs, attributes, 1, False, False)[1][0]


@pytest.mark.parametrize("dtype", ["int64", "int32", "float32", "float64"])
def test_arithmetic(dtype):
    random = Random(0)
    for name in [*BINARY.split(), "Pow"]:
        assert exactly(name, drawn(random, dtype, (5, 1)), drawn(random, dtype, (8,)))
    for fmod in (0, 1):
        assert exactly("Mod", drawn(random, dtype, (5, 1)), drawn(random, dtype, (8,)), fmod=fmod)
    for name in ["Neg", "Abs", *(["Floor", "Ceil", "Sqrt"] if "float" in dtype else [])]:
        assert exactly(name, drawn(random, dtype, (20,)))
    for to in (1, 2, 6, 7, 9, 10, 11):
        assert exactly("Cast", drawn(random, dtype, (20,)), to=to)
    assert exactly("Where", *(drawn(random, each, (2, 3)) for each in ("bool", dtype, dtype))) == 6


def test_logic_and_reductions():
    random = Random(0)
    for name in ("And", "Or", "Xor"):
        assert exactly(name, drawn(random, "bool", (4, 1)), drawn(random, "bool", (6,))) == 24
    assert exactly("Not", drawn(random, "bool", (6,))) == 6
    x = np.arange(-5, 19).reshape(2, 3, 4) % 5 - 1
    for name in ("ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax"):
        assert [exactly(name, x, int64(*axes)) for axes in ((), (1,), (-1, 0))] == [1, 8, 3]


def test_bfloat16_rounding():
    numbers = [0.1, 257.0, 259.0, -1e-40, 3.4e38, 1e300]
    with np.errstate(over="ignore"):
        wanted = np.array(numbers, np.float32).astype(bfloat16).tolist()
    assert [*value_of("Cast", holding(*numbers, dtype=dtypes.FLOAT64), to=16)] == wanted


def test_a_huge_empty_tensor_is_not_followed():
    assert value_of("Expand", holding(1), (10**12, 0)) is None
    assert value_of("Tile", [[1]], (10**12, 0)) is None


def test_symbols():
    assert value_of("Size", typed("n t 3")) == (3 * n * t,)
    assert value_of("Shape", typed("*batch t d"), start=-2) == (t, d)
    assert value_of("Shape", typed("*batch t d"), start=1, end=2) is None
    assert value_of("ReduceProd", holding(n, t, 2)) == (2 * n * t,)
    assert value_of("Div", holding(t, -t, t - 3, 2 * t - 6), 2) == (
        t // 2,
        -(t // 2),
        UNKNOWN,
        t - 3,
    )
    assert value_of("Mod", holding(t, t - 3), 2, fmod=1) == (t % 2, UNKNOWN)
    assert value_of("Equal", holding(t, t, t, t), (t, d, 1, -1)) == (True, UNKNOWN, UNKNOWN, False)
    assert value_of("Concat", holding(n), typed("2", "int64"), axis=0) == (n, UNKNOWN, UNKNOWN)
    assert value_of("Range", t, t + 2, 1) == (t, t + 1)
    assert value_of("Cast", holding(t), to=2) == (UNKNOWN,)


def test_a_float_quotient_is_not_a_floor():
    sizes = holding(t, 2 * t, dtype=dtypes.FLOAT32)
    assert tuple(map(whole, value_of("Div", sizes, 2))) == (UNKNOWN, t)
    assert whole(value_of("Mul", sizes, 0.5)[0]) is UNKNOWN


def test_an_axis_is_known_not_to_be_negative():
    with Facts().in_force():
        (shape,) = infer("Shape", typed("t-4"))
        assert value_of("Div", shape, 2) == ((t - 4) // 2,)


def test_how_torch_exports_expand():
    shape = holding(n, -1, t)
    ones = infer("ConstantOfShape", infer("Shape", shape)[0], value=holding(1))[0]
    kept = infer("Equal", shape, infer("Mul", ones, literal_type(-1))[0])[0]
    assert value_of("Where", kept, ones, shape) == (n, 1, t)


def test_how_torch_exports_pad():
    (pads,) = infer("Concat", holding(t, 1), literal_type((0, 0)), axis=0)
    (pads,) = infer("Reshape", pads, literal_type((-1, 2)))
    (pads,) = infer("Slice", pads, *map(literal_type, (-1, 1 - 2**63, 0, -1)))
    (pads,) = infer("Transpose", pads, perm=(1, 0))
    assert value_of("Reshape", pads, -1) == (0, t, 0, 1)
