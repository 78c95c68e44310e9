import numpy as np
import pytest

from shapeful.algebra import dtypes
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import UNKNOWN, symbol
from shapeful.algebra.types import OptionalType, SequenceType, TensorType, literal_type
from shapeful.errors import DTypeError, ShapeError
from shapeful.rules import infer
from tests.rules.oracle import agree, array, assert_both_kinds, int64, sizes, spoil


def ragged(random, least=0):
    return [array(sizes(random, random.randint(1, 2))) for _ in range(random.randint(least, 3))]


@pytest.mark.parametrize("name", ["SequenceAt", "SequenceErase", "SequenceInsert"])
def test_positions(name):
    def draw(random):
        position = np.array(random.randint(-4, 4))
        if name != "SequenceAt" and random.random() < 0.3:
            position = None
        new = [array((2, 3), random.choice(["float32"] * 5 + ["int64"]))]
        items = ragged(random, 1)
        return agree(name, items, *new * (name == "SequenceInsert"), position, exact=True)

    assert_both_kinds(draw, 40)


def test_construct_length_and_empty():
    def draw(random):
        assert agree("SequenceLength", ragged(random))
        last = array((2,), random.choice(["float32", "int64"]))
        return agree("SequenceConstruct", *ragged(random), last, exact=True)

    assert_both_kinds(draw, 20)
    assert agree("SequenceEmpty", dtype=7)
    assert not agree("SequenceErase", [], forbidden=True)


def test_split_to_sequence():
    def draw(random):
        shape = sizes(random, random.randint(1, 3), 1, 7)
        axis = random.randint(-len(shape), len(shape))
        whole = shape[axis % len(shape)]
        first = random.randint(0, whole)
        parts = int64(first, whole - first + (random.random() < 0.3))
        split = random.choice([None, np.array(random.randint(1, 4)), parts])
        # The spec ignores keepdims where there is a split, and onnxruntime does not.
        keepdims = random.randint(split is not None, 1)
        return agree("SplitToSequence", array(shape), split, axis=axis, keepdims=keepdims)

    assert_both_kinds(draw)


def test_concat_from_sequence():
    def draw(random):
        shape = sizes(random, random.randint(1, 3))
        items = [array(spoil(random, shape)) for _ in range(random.randint(0, 3))]
        axis, new_axis = random.randint(-len(shape) - 1, len(shape)), random.randint(0, 1)
        return agree("ConcatFromSequence", items, axis=axis, new_axis=new_axis, exact=True)

    assert_both_kinds(draw, 80)


@pytest.mark.parametrize(
    ("element", "length", "axis", "new_axis", "expected"),
    [
        ("Batch=n Time=t", UNKNOWN, 1, 0, "Batch=n Time=_"),
        ("n t", symbol("k"), -1, 0, "n k*t"),
        ("n t", 3, 1, 1, "n 3 t"),
        ("*batch d", 2, -1, 0, "*batch 2*d"),
        ("*batch d", UNKNOWN, 0, 1, "_ *batch d"),
    ],
)
def test_concat_of_a_list_whose_items_are_not_known(element, length, axis, new_axis, expected):
    items = SequenceType(parse_shape(element), length)
    (result,) = infer("ConcatFromSequence", items, axis=axis, new_axis=new_axis)
    assert result.shape_text() == expected


def test_items_keep_their_own_shapes():
    (pair,) = infer("SequenceConstruct", parse_shape("*batch d"), parse_shape("*other 3"))
    assert infer("SequenceAt", pair, literal_type(-1))[0].shape_text() == "*other 3"
    assert infer("SequenceLength", pair)[0].value == (2,)
    with pytest.raises(ShapeError, match="position 2 is out of range for a sequence of 2"):
        infer("SequenceAt", pair, literal_type(2))


def test_optionals():
    x = parse_shape("*batch Channel=3").with_dtype(dtypes.FLOAT32)
    assert infer("Optional", x) == infer("Optional", type=x) == (OptionalType(x),)
    assert infer("OptionalGetElement", OptionalType(x)) == infer("OptionalGetElement", x) == (x,)
    assert infer("OptionalHasElement", OptionalType(x)) == (TensorType(dtypes.BOOL, ()),)
    assert agree("Optional", array((2, 3)), opset=18)
    assert agree("OptionalGetElement", [array((2, 3))], opset=18)
    assert agree("OptionalHasElement", array((2,)), opset=18)
    with pytest.raises(ShapeError, match="give either an input or the attribute type"):
        infer("Optional")
    with pytest.raises(DTypeError, match="input is a tensor, but must be an optional"):
        infer("OptionalGetElement", x, opset=15)
