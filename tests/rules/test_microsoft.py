from functools import partial
from math import ceil

import numpy as np
import pytest

from shapeful.algebra.parser import parse_shape
from shapeful.errors import ShapeError
from shapeful.rules import find_operator, infer
from tests.rules.oracle import agree, array, assert_both_kinds, sizes, spoil, type_of

SCALE = (array(()), array((), "uint8"))


def microsoft(name, *inputs, **attributes):
    return agree(name, *inputs, domain="com.microsoft", **attributes)


def codes(shape):
    return array(shape, "uint8")


def test_activations():
    for shape in [(3,), (2, 3, 4)]:
        for name in ("Gelu", "QuickGelu", "FastGelu", "ScaledSiLU"):
            assert microsoft(name, array(shape), exact=True)
        for name in ("QLinearSigmoid", "QLinearLeakyRelu"):
            assert microsoft(name, codes(shape), *SCALE, *SCALE, exact=True)
            assert not microsoft(name, codes(shape), array((2,)), SCALE[1], *SCALE)


@pytest.mark.parametrize("name", ["FastGelu", "BiasGelu"])
def test_biased_activations(name):
    def draw(random):
        shape = sizes(random, random.randint(1, 3))
        return microsoft(name, array(shape), array(spoil(random, shape[-1:])), exact=True)

    assert_both_kinds(draw, 30)


@pytest.mark.parametrize("name", ["FusedMatMul", "TransposeMatMul"])
def test_fused_mat_mul(name):
    def draw(random):
        batch, (m, k, n) = sizes(random, random.randint(0, 2), 2, 3), sizes(random, 3, 2, 5)
        flags, inputs = {}, []
        for side, matrix in (("A", (m, k)), ("B", (k, n))):
            flags[f"trans{side}"] = random.randint(0, 1)
            rows, columns = matrix[::-1] if flags[f"trans{side}"] else matrix
            shape = (*batch, rows, columns)
            if name == "FusedMatMul" and random.random() < 0.3:
                flags[f"transBatch{side}"], shape = 1, (rows, *batch, columns)
            inputs.append(array(spoil(random, shape, 0.15)))
        return microsoft(name, *inputs, exact=True, **flags)

    assert_both_kinds(draw)


@pytest.mark.parametrize("name", ["FusedGemm", "QGemm"])
def test_gemms(name):
    def draw(random):
        (m, k, n), transB = sizes(random, 3, 2, 5), random.randint(0, 1)
        a, b, c = (
            (m, k),
            spoil(random, (n, k) if transB else (k, n), 0.15),
            spoil(random, (n,), 0.1),
        )
        if name == "FusedGemm":
            return microsoft(name, *map(array, (a, b, c)), transB=transB, activation="Relu")
        columns = spoil(random, random.choice([(), (n,)]), 0.15)
        weights = (codes(b), array(columns), codes(columns), array(c, "int32"))
        result = random.choice([(), SCALE])
        return microsoft(name, codes(a), *SCALE, *weights, *result, transB=transB, exact=True)

    assert_both_kinds(draw, 50)


@pytest.mark.parametrize("name", ["DynamicQuantizeMatMul", "MatMulIntegerToFloat"])
def test_dynamically_quantised_products(name):
    def draw(random):
        *batch, k, n = sizes(random, random.randint(3, 4), 2, 5)
        columns = random.choice([(), (1,), (n,), (n + 1,)])
        b = codes((k + (random.random() < 0.15), n))
        bias = random.choice([None, array((n,)), array((n + 1,))])
        if name == "DynamicQuantizeMatMul":
            inputs = (array((*batch, k)), b, array(columns))
        else:
            inputs = (codes((*batch, k)), b, array(()), array(columns), codes(()))
        return microsoft(name, *inputs, codes(columns), bias, exact=True)

    assert_both_kinds(draw, 40)


def test_mat_mul_n_bits():
    def draw(random):
        k, n, bits = random.choice([16, 32, 40]), random.randint(2, 5), random.choice([4, 8])
        blocks = ceil(k / 16)
        shapes = [
            (3, k),
            (n, blocks, 2 * bits),
            (n * blocks,),
            (n * ceil(blocks * bits / 8),),
            (n,),
        ]
        if random.random() < 0.4:
            at = random.randrange(5)
            shapes[at] = (*shapes[at][:-1], shapes[at][-1] + 1)
        a, b, scales, zeros, bias = shapes
        inputs = (array(a), codes(b), array(scales), codes(zeros), None, array(bias))
        return microsoft("MatMulNBits", *inputs, K=k, N=n, bits=bits, block_size=16, declared=True)

    assert_both_kinds(draw, 30)


def test_mat_mul_bnb4():
    call = {"K": 16, "N": 4, "block_size": 16, "quant_type": 1}
    assert microsoft("MatMulBnb4", array((2, 3, 16)), codes((32,)), array((4,)), **call)
    assert not microsoft("MatMulBnb4", array((2, 15)), codes((32,)), array((4,)), **call)


def test_gather_block_quantized():
    def draw(random):
        bits, rows = random.choice([4, 8]), random.randint(2, 5)
        indices = array(sizes(random, random.randint(0, 2)), "int64", random.choice([1, 9]))
        inputs = (codes((rows, 4 * bits)), indices, array(spoil(random, (rows, 2), 0.4)))
        return microsoft("GatherBlockQuantized", *inputs, bits=bits, block_size=16)

    assert_both_kinds(draw, 30)


@pytest.mark.parametrize("name", ["QLinearAdd", "QLinearMul", "QLinearWhere", "QLinearConcat"])
def test_quantised_combinations(name):
    def draw(random):
        shape = sizes(random, random.randint(2, 3), 2, 4)
        pair = (codes(shape), *SCALE, codes(spoil(random, shape, 0.4)), *SCALE)
        if name == "QLinearConcat":
            return microsoft(name, *SCALE, *pair, axis=-1, exact=True)
        condition = [array(shape[-1:], bool)] * (name == "QLinearWhere")
        return microsoft(name, *condition, *pair, *SCALE, exact=True)

    assert_both_kinds(draw, 30)


def test_operators_that_repeat_standard_ones():
    x, strings = array((2, 3)), array((2,), object, "a b")
    softmax = {"opset": 1, "axis": -1}
    (found,) = find_operator("QLinearSoftmax", "com.microsoft").infer(
        [type_of(each) for each in (codes((2, 3)), *SCALE, *SCALE)], softmax
    )
    assert found.shape == (2, 3)
    assert microsoft("MatMulInteger16", array((2, 3), "int16"), array((3, 4), "int16"), exact=True)
    assert microsoft("CDist", x, array((4, 3)), exact=True)
    assert not microsoft("CDist", x, array((4, 2)))
    assert microsoft("ExpandDims", x, np.array(-1, np.int32), exact=True)
    assert microsoft("GatherND", x, array((4, 1), "int32"), exact=True)
    assert microsoft("Trilu", x, exact=True)
    assert microsoft("Range", np.array(1), np.array(5))
    assert microsoft("Unique", array((4,)), data_dependent=True)
    assert microsoft("MurmurHash3", strings, exact=True)
    split = {"mark": 0, "mincharnum": 1, "pad_value": "", "separators": [" "]}
    assert microsoft("Tokenizer", strings, data_dependent=True, **split)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "expected"),
    [
        ("BiasSplitGelu", ["n t 2*d", "2*d"], {}, "n t d"),
        ("BiasSplitGelu", ["n t 7", "7"], {}, None),
        ("BiasAdd", ["n t Channel=c", "c", "n t c"], {}, "n t Channel=c"),
        ("BiasAdd", ["n t c", "c", "n s c"], {}, None),
        ("BiasSoftmax", ["n h t t", "n 1 1 t"], {"is_inner_broadcast": 1}, "n h t t"),
        ("BiasDropout", ["n d", "d"], {}, "n d"),
        ("SwiGLU", ["*batch 2*d"], {}, "*batch d"),
        ("GemmFastGelu", ["n t d", "d m", "m"], {}, "n t m"),
        ("GemmFastGelu", ["n t d", "d m", "d"], {}, None),
        ("GemmFloat8", ["m k", "n k"], {"transB": 1}, "m n"),
        ("GatherPacked", ["v 18", "n t"], {"K": 32, "packed_type": 2}, "n t 32"),
        ("MatMulPacked", ["n t 32", "8 18"], {"K": 32, "N": 8, "packed_type": 2}, "n t 8"),
        ("MoE", ["n t d", "n*t e", "e m d", "e m", "e d m"], {}, "n t d"),
        ("QLinearReduceMean", ["n t", "", "", ""], {"axes": (-1,), "keepdims": 1}, "n 1"),
        ("FusedMatMulActivation", ["n d", "m d"], {"activation": "Relu", "transB": 1}, "n m"),
        ("ReduceSumInteger", ["n t"], {"axes": (1,), "keepdims": 0}, "n"),
    ],
)
def test_on_symbols_alone(name, inputs, attributes, expected):
    call = partial(infer, name, *map(parse_shape, inputs), domain="com.microsoft", **attributes)
    if expected is None:
        with pytest.raises(ShapeError):
            call()
    else:
        assert call()[0].shape_text() == expected
