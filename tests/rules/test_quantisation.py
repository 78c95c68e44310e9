import re
from math import ceil

import numpy as np
import onnx
import pytest

from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import UNKNOWN
from shapeful.errors import DenotationError, DTypeError, ShapeError
from shapeful.rules import infer
from tests.rules.oracle import agree, array, assert_both_kinds, sizes, spoil, type_of


@pytest.mark.parametrize("name", ["QuantizeLinear", "DequantizeLinear"])
@pytest.mark.parametrize(
    ("domain", "opset"), [("", 13), ("", 19), ("", 21), ("", 25), ("com.microsoft", 1)]
)
def test_linear_quantisation(name, domain, opset):
    def draw(random):
        shape = sizes(random, random.randint(1, 3), 2, 7)
        axis = random.randint(-len(shape), len(shape) - (random.random() < 0.9))
        attributes, at = {"axis": axis}, axis % len(shape)
        scale = random.choice([(), (1,), (shape[at],), (shape[at],)])
        if opset >= 21 and len(shape) > 1 and random.random() < 0.5:
            block = attributes["block_size"] = random.randint(1, 3)
            scale = (*shape[:at], ceil(shape[at] / block), *shape[at + 1 :])
        scale = spoil(random, scale, 0.2)
        if "block_size" in attributes and np.prod(scale) == 1:
            return None
        stored = random.choice(["uint8", "int8"])
        zero = random.choice([None, array(spoil(random, scale, 0.1), stored)])
        x = array(shape, "float32" if name == "QuantizeLinear" else stored)
        return agree(name, x, array(scale), zero, opset=opset, domain=domain, **attributes)

    assert_both_kinds(draw, 30)


def test_quantised_dtypes():
    x, scale = array((2, 3)), array(())
    assert agree("QuantizeLinear", x, scale, opset=10)
    assert agree("QuantizeLinear", x, scale, output_dtype=3, opset=25, exact=True)
    assert not agree("QuantizeLinear", x, scale, array((), "uint8"), output_dtype=3, opset=25)
    assert agree("DequantizeLinear", array((2,), "int8"), array((), "float16"), opset=25)
    assert agree("DequantizeLinear", array((2,), "int8"), scale, output_dtype=10, reference=True)
    assert agree("DynamicQuantizeLinear", x, exact=True)


def test_scales_meet_their_axis():
    x = parse_shape("Batch=n Channel=c")
    assert infer("QuantizeLinear", x, parse_shape("c"), axis=UNKNOWN)[0].dims == x.dims
    with pytest.raises(DenotationError):
        infer("QuantizeLinear", x, parse_shape("Batch=c"))
    with pytest.raises(ShapeError, match=r'has c on axis 1, but y_scale "n" has n .* Set axis'):
        infer("QuantizeLinear", x, parse_shape("n"))


@pytest.mark.parametrize("name", ["MatMulInteger", "QLinearMatMul"])
def test_integer_products(name):
    def draw(random):
        m, k, n = sizes(random, 3, 2, 5)
        batch = sizes(random, random.randint(0, 1), 2, 3)
        a, b = array((*batch, m, k), "uint8"), array(spoil(random, (*batch, k, n), 0.2), "uint8")
        columns = spoil(random, random.choice([(), (1,), (n,), (*batch, 1, n)]), 0.15)
        zero, zeros = array((), "uint8"), array(columns, "uint8")
        if b.ndim == 1 and columns:
            return None
        if name == "MatMulInteger":
            return agree(name, a, b, zero, zeros, exact=True)
        return agree(name, a, array(()), zero, b, array(columns), zeros, array(()), zero)

    assert_both_kinds(draw)


def test_zero_points_per_row_follow_the_spec():
    a, b = array((2, 3, 4), "uint8"), array((4, 5), "uint8")
    assert agree("MatMulInteger", a, b, array((2, 3, 1), "uint8"), reference=True)
    assert not agree("MatMulInteger", a, b, array((2, 4, 1), "uint8"), reference=True)


def test_pack_and_unpack():
    def draw(random):
        shape = sizes(random, random.randint(1, 3), 1, 12)
        axis = random.randrange(-len(shape), len(shape))
        grouped = {"radix": random.randint(2, 7), "group_size": random.randint(1, 5)}
        call = random.choice([{"bits": random.randint(1, 8)}, grouped])
        call |= {"axis": axis, "opset": 29}
        number, storage = random.choice([(2, "uint8"), (12, "uint32")])
        codes = array(shape, "uint8")
        assert agree("Pack", codes, output_type=number, reference=True, exact=True, **call)
        (packed,) = infer("Pack", type_of(codes), output_type=number, **call)
        words = list(packed.shape)
        words[axis] += (extra := random.random() < 0.3)
        words, count = array(words, storage), np.array(shape[axis])
        return agree("Unpack", words, count, reference=True, forbidden=extra, **call)

    assert_both_kinds(draw, 20)


@pytest.mark.parametrize(
    "attributes",
    [{}, {"bits": 9}, {"bits": 2, "radix": 3}, {"radix": 3}, {"radix": 256, "group_size": 10**12}],
)
def test_pack_needs_one_valid_code(attributes):
    assert not agree("Pack", array((4,), "uint8"), opset=29, forbidden=True, **attributes)


def test_pack_stores_words():
    with pytest.raises(DTypeError, match="uint8 or uint32"):
        infer("Pack", parse_shape("n"), opset=29, bits=2, output_type=1)


def test_every_packed_format():
    table = onnx.defs.get_schema("DequantizePacked").doc
    formats = re.findall(r"\| (gguf:\w+) \| \w+ \| (\d+) \| (\d+) \|", table)
    assert len(formats) > 20
    for format, elements, length in formats:
        data = array((6 * int(length),), "uint8", 0)
        call = {"format": format, "opset": 29, "reference": True}
        assert agree("DequantizePacked", data, shape=(3, 2 * int(elements)), **call)
        assert not agree("DequantizePacked", data, shape=(2, 2 * int(elements)), **call)
        assert not agree("DequantizePacked", data, shape=(12, int(elements) // 2), **call)
