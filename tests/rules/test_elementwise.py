"""Elementwise operators, reductions and products, held against onnxruntime."""

from random import Random

import numpy as np
import pytest

from tests.rules.oracle import agree, array, assert_both_kinds, int64, sizes, spoil

UNARY = """Abs Neg Sign Ceil Floor Round Reciprocal Sqrt Erf Exp Log Identity Sin Cos Tan Asin Acos
Atan Sinh Cosh Tanh Asinh Acosh Atanh Sigmoid HardSigmoid Softplus Softsign Shrink Relu LeakyRelu
ThresholdedRelu Elu Celu Selu Gelu HardSwish Mish IsNaN IsInf"""
BINARY = {
    "float32": "Add Sub Mul Div Pow Min Max Sum Mean Greater GreaterOrEqual Less LessOrEqual",
    "int64": "Mod Equal BitwiseAnd BitwiseOr BitwiseXor",
    "bool": "And Or Xor",
}
REDUCTIONS = "Sum Mean Prod Max Min L1 L2 LogSum LogSumExp SumSquare"


def any_shape(random, least=0, most=4):
    return sizes(random, random.randint(least, most))


def part_of(random, shape):
    """A shape that broadcasts to this one."""
    return [random.choice((size, size, 1)) for size in shape[random.randint(0, len(shape)) :]]


def any_axis(random, rank):
    return random.randint(-rank - 1, rank)


@pytest.mark.parametrize("name", UNARY.split())
def test_unary(name):
    assert agree(name, array((2, 3)), exact=True)


@pytest.mark.parametrize("name", ["Log1p", "Expm1", "Swish", "LogCumSumExp"])
def test_newest_unary(name):
    assert agree(name, array((2, 3)), opset=29, reference=True, exact=True)


@pytest.mark.parametrize(("dtype", "names"), BINARY.items())
def test_broadcasting(dtype, names):
    def draw(random):
        shape = any_shape(random)
        a, b = array(shape, dtype), array(spoil(random, part_of(random, shape), 0.5), dtype)
        return agree(random.choice(names.split()), *random.sample([a, b], 2), exact=True)

    assert_both_kinds(draw, invalid=0.02)


def test_where():
    def draw(random):
        shape = any_shape(random, 2)
        condition, x = (spoil(random, part_of(random, shape), 0.4) for _ in range(2))
        return agree("Where", array(condition, "bool"), array(x), array(shape), exact=True)

    assert_both_kinds(draw)


def test_what_does_not_broadcast_both_ways():
    assert agree("PRelu", array((2, 3, 4)), array((3, 1)), exact=True)
    assert not agree("PRelu", array((2, 1)), array((2, 3)), forbidden=True)
    assert agree("Sum", array((2, 3)), array((2, 3)), opset=7, exact=True)
    assert not agree("Sum", array((2, 3)), array((3,)), opset=7)
    for name in ("SwiGLU", "GeGLU"):
        assert agree(name, array((2, 3)), array((2, 3)), opset=29, reference=True, exact=True)
        assert not agree(name, array((2, 3)), array((1, 3)), opset=29, forbidden=True)


@pytest.mark.parametrize("shape", [(), (1,), (2,), (1, 1)])
def test_inputs_that_are_single_numbers(shape):
    x, single = array((2, 3)), shape in ((), (1,))
    assert agree("Clip", x, None, array(shape)) == single
    assert agree("Trilu", x, array(shape, "int64")) == single
    assert agree("CumSum", x, array(shape, "int64"), forbidden=not single) == single
    assert agree("Dropout", x, array(shape, fill=0.5), outputs=2, forbidden=not single) == single


def test_casts():
    assert agree("Cast", array((2, 3)), to=7, exact=True)
    assert agree("CastLike", array((2, 3)), array((4,), "int32"), exact=True)
    assert agree("BitCast", array((2, 3)), to=6, exact=True)
    assert not agree("BitCast", array((2, 3)), to=7)


def test_along_an_axis():
    def draw(random):
        x = array(any_shape(random, 1))
        axis = any_axis(random, x.ndim)
        name = random.choice(["Softmax", "LogSoftmax", "Hardmax", "CumSum", "CumProd"])
        if name.startswith("Cum"):
            return agree(name, x, np.array(axis % x.ndim - x.ndim), exact=True)
        return agree(name, x, axis=axis, opset=random.choice([11, 13]), exact=True)

    assert_both_kinds(draw)


def test_reductions():
    def draw(random):
        x = array(sizes(random, random.randint(0, 4), random.choice([0, 1, 1])))
        axes = random.sample(range(x.ndim + 1), random.randint(0, min(x.ndim + 1, 2)))
        axes = [axis - random.choice((0, x.ndim)) * (axis < x.ndim) for axis in axes]
        name, keepdims = "Reduce" + random.choice(REDUCTIONS.split()), random.randint(0, 1)
        bad = x.ndim in axes
        if random.random() < 0.3:
            return agree(name, x, axes=axes or None, keepdims=keepdims, opset=11, forbidden=bad)
        given = int64(*axes) if axes or random.random() < 0.5 else None
        noop = random.randint(0, 1)
        return agree(
            name, x, given, keepdims=keepdims, noop_with_empty_axes=noop, forbidden=bad, exact=True
        )

    assert_both_kinds(draw, 100)


def test_choices_along_an_axis():
    def draw(random):
        x = array(any_shape(random, 1))
        axis = any_axis(random, x.ndim)
        name = random.choice(["ArgMax", "ArgMin", "TopK", "Unique", "Compress", "NonZero"])
        if name == "TopK":
            return agree(name, x, int64(random.randint(-1, 4)), axis=axis, exact=True)
        if name == "NonZero":
            return agree(name, x, data_dependent=True)
        if name.startswith("Arg"):
            return agree(name, x, axis=axis, keepdims=random.randint(0, 1), exact=True)
        axis = random.choice([axis, None])
        if name == "Unique":
            return agree(name, x, axis=axis, outputs=4, data_dependent=True)
        return agree(name, x, array((1,), "bool"), axis=axis, data_dependent=True)

    assert_both_kinds(draw, 100)
    assert agree("TopK", array((3, 4)), k=2, opset=9, exact=True)


def test_matmul():
    def draw(random):
        batch, (m, k, n) = any_shape(random, 0, 2), sizes(random, 3)
        a = random.choice([(k,), (*batch, m, k), (*part_of(random, batch), m, k)])
        b = random.choice([(k,), (*batch, k, n), (*part_of(random, batch), k, n)])
        return agree("MatMul", array(a), array(spoil(random, b, 0.4)), exact=True)

    assert_both_kinds(draw)


def test_gemm():
    def draw(random):
        m, k, n = sizes(random, 3)
        trans_a, trans_b = random.randint(0, 1), random.randint(0, 1)
        a, b = (m, k)[:: 1 - 2 * trans_a], spoil(random, (k, n)[:: 1 - 2 * trans_b])
        c = random.choice([None, array(spoil(random, part_of(random, (m, n))))])
        return agree("Gemm", array(a), array(b), c, transA=trans_a, transB=trans_b, exact=True)

    assert_both_kinds(draw)


def test_square_matrices():
    def draw(random):
        shape = spoil(random, (*any_shape(random, 0, 2), *sizes(random, 1) * 2), 0.4)
        if random.random() < 0.5:
            return agree("Det", array(shape), exact=True)
        bad = len(shape) < 2 or shape[-1] != shape[-2]
        return agree("Inverse", array(shape), domain="com.microsoft", forbidden=bad, exact=True)

    assert_both_kinds(draw, 40)


def test_grouped_matmul():
    def draw(random):
        m, k, n, groups, picks = sizes(random, 5)
        trans_b = random.randint(0, 1)
        shapes = [(m, k), (groups, *(k, n)[:: 1 - 2 * trans_b]), (m, picks), (groups, n)]
        x, weights, indices, bias = (spoil(random, shape, 0.12) for shape in shapes)
        inputs = array(x), array(weights), array(indices, "int64", 0), array(bias)
        # The reference lets any bias through, and indices of any rank.
        bad = len(indices) != 2 or bias != (weights[0], weights[-1 - trans_b])
        options = {"opset": 29, "reference": True, "exact": True, "forbidden": bad}
        return agree("GroupedMatMul", *inputs, transB=trans_b, **options)

    assert_both_kinds(draw, 40)


def einsum_call(random: Random):
    letters = dict(zip("abcd", sizes(random, 4), strict=True))
    batch = random.choice([None, any_shape(random, 0, 2)])
    terms, shapes = [], []
    for _ in range(random.randint(1, 3)):
        parts = [(c, [letters[c]]) for c in random.choices("abcd", k=random.randint(1, 3))]
        if batch is not None and random.random() < 0.8:
            parts.insert(random.randint(0, len(parts)), ("...", batch))
        terms.append("".join(text for text, _ in parts))
        shapes.append([size for _, run in parts for size in run])
    used = sorted(set("".join(terms)) - {"."})
    output = random.sample(used, random.randint(0, len(used)))
    if "..." in "".join(terms):
        output.insert(random.randint(0, len(output)), "...")
    return ",".join(terms) + random.choice(["", " -> " + "".join(output)]), shapes


def test_einsum():
    def draw(random):
        equation, shapes = einsum_call(random)
        inputs = [array(spoil(random, shape, 0.15)) for shape in shapes]
        return agree("Einsum", *inputs, equation=equation, exact=True)

    assert_both_kinds(draw, 100)


def test_einsum_corners():
    assert agree("Einsum", array((2, 3)), equation="aB", reference=True, exact=True)
    assert agree("Einsum", array((2, 1)), array((3, 4)), equation="ij,jk", exact=True)
    assert agree("Einsum", array(range(1, 8)), equation="nhwpqc...->nchpwq...", exact=True)
    for equation in ("ij->ii", "ij->k", "ijk", "i", "ij,jk", "i.j", "...i...", "i1", "...i->i"):
        assert not agree("Einsum", array((2, 2)), equation=equation, forbidden=True)
