"""Integer operators give every digit, eagerly and in a graph. Python's ints are the reference."""

import math
from fractions import Fraction

import numpy as np
import pytest

import shapeful as sf
from shapeful import EngineError, Int64, Tensor, op

RNG = np.random.default_rng(0)
BIG = RNG.integers(-(2**59), 2**59, (3, 5))
FACTORS = RNG.integers(2, 9, (3, 5)) * [1, -1, 1, 1, 3**32]
EXPONENTS = np.array([[39], [0], [21]])


def exact(x):
    return x.astype(object)


def truncated(x):
    return np.vectorize(math.trunc, [object])(x)


CASES = {
    "sum": (BIG, lambda x: op.ReduceSum(x, (1,), keepdims=0), lambda x: x.sum(1)),
    "total": (BIG, op.ReduceSum, lambda x: x.sum(keepdims=True)),
    "two axes": (BIG, lambda x: op.ReduceSum(x, (-1, 0)), lambda x: x.sum(keepdims=True)),
    "no axes": (BIG, lambda x: op.ReduceL1(x, noop_with_empty_axes=1), abs),
    "opset 11": (
        BIG,
        lambda x: sf.call_op("ReduceSum", x, opset=11, axes=(0,), keepdims=0),
        lambda x: x.sum(0),
    ),
    "L1": (BIG, lambda x: op.ReduceL1(x, (0,), keepdims=0), lambda x: abs(x).sum(0)),
    "squares": (
        BIG >> 29,
        lambda x: op.ReduceSumSquare(x, (1,), keepdims=0),
        lambda x: (x * x).sum(1),
    ),
    "mean": (
        BIG * 15 + 1,
        lambda x: op.ReduceMean(x, (1,), keepdims=0),
        lambda x: truncated(x.sum(1) * Fraction(1, 5)),
    ),
    "product": (FACTORS % 1000 + 5001, lambda x: op.ReduceProd(x, (1,))[:, 0], lambda x: x.prod(1)),
    "cube": (BIG >> 39, lambda x: x**3, lambda x: x**3),
    "first power": (BIG, lambda x: x**1, lambda x: x),
    "float power": (BIG % 7 - 3, lambda x: x**39.0, lambda x: x**39),
    "powers": (BIG % 7 - 3, lambda x: x**EXPONENTS, lambda x: x ** exact(EXPONENTS)),
    "powers of three": (BIG % 40, lambda x: 3**x, lambda x: 3**x),
    "float powers": (BIG % 40, lambda x: (x * 0 + 3) ** x.astype("float32"), lambda x: 3**x),
    "einsum": (BIG, lambda x: op.Einsum(x, equation="ij->i"), lambda x: x.sum(1)),
    "fmod": (
        BIG,
        lambda x: op.Mod(x, -1000003, fmod=1),
        lambda x: x - truncated(x * Fraction(1, 1000003)) * 1000003,
    ),
    "shrink": (
        BIG,
        lambda x: op.Shrink(x, bias=1.5, lambd=2.0),
        lambda x: truncated(x - np.sign(x) * Fraction(3, 2)),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_no_digit_is_lost(name):
    data, function, reference = CASES[name]

    def traced(x: Int64[Tensor, "3 n"]):
        return function(x)[...]

    if name == "powers":
        traced.__annotations__["x"] = Int64[Tensor, "3 5"]
    wanted = reference(exact(data)).tolist()
    assert function(sf.tensor(data)).tolist() == wanted
    assert sf.fuse(traced)(sf.tensor(data)).tolist() == wanted


def test_empty_axes():
    def both(x: Int64[Tensor, "n 2"]):
        return op.ReduceSum(x, (0,)), op.ReduceProd(x, (0,))

    for function in (both, sf.fuse(both)):
        found = function(sf.zeros((0, 2), np.int64))
        assert [each.tolist() for each in found] == [[[0, 0]], [[1, 1]]]


def test_negative_and_huge_exponents():
    x = sf.tensor([2, 1, -1])
    assert (x**-1).tolist() == [0, 1, -1]
    assert (sf.tensor([0, 1, -1]) ** sf.tensor([64, 2**62, 2**62 + 1])).tolist() == [0, 1, -1]
    assert (sf.tensor(2) ** sf.tensor(62)).item() == 2**62
    assert (sf.tensor([9, 10]) ** 0.5).tolist() == [3, 3]


def test_the_product_of_a_traced_shape_is_still_a_size():
    def flat(x: Int64[Tensor, "a b"]) -> Int64[Tensor, "a*b"]:
        y = op.Reshape(x, op.ReduceProd(op.Shape(x)))
        assert str(y.shape[0]) == "a*b"
        return y

    assert sf.fuse(flat)(sf.tensor(BIG)).shape == (15,)


def test_what_needs_floats_is_refused_where_they_round_the_input():
    assert op.ReduceL2(sf.tensor([3, 4])).tolist() == [5]
    with pytest.raises(EngineError, match="cannot hold"):
        op.ReduceL2(sf.tensor([2**60 + 1]))
    with pytest.raises(EngineError, match="cannot hold"):
        op.Resize(sf.full((2, 2), 2**30 + 1, np.int32), scales=(1.0, 2.0), mode="linear")


@pytest.mark.parametrize("left", [np.uint8, np.int8])
def test_quantised_products_are_not_clipped(left):
    top = np.iinfo(left).max
    a, b = sf.full((1, 8), top, left), sf.full((8, 1), 127, np.int8)
    image, kernel = a.reshape(1, 8, 1, 1), b.reshape(1, 8, 1, 1)
    one, zero, wanted = np.float32(1), left(0), 8 * top * 127
    assert op.MatMulInteger(a, b).item() == op.ConvInteger(image, kernel).item() == wanted
    for function, x, w in ((op.QLinearMatMul, a, b), (op.QLinearConv, image, kernel)):
        found = function(x, one, zero, w, one, np.int8(0), np.float32(wanted / 100), zero)
        assert found.item() == 100
