from random import Random

import pytest

from shapeful.algebra import dtypes
from shapeful.algebra.binding import Binding
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import ANY_AXES, UNKNOWN
from shapeful.algebra.types import MAX_RANK, default_dtype, join, literal_type
from shapeful.errors import DTypeError, ShapeError


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        (["n 3", "n 3"], "n 3"),
        (["n 3", "n 4", "n 3"], "n _"),
        (["Batch=n Time=3", "Batch=m 3"], "Batch=_ 3"),
        (["n 3", "n t 3"], "n ... 3"),
        (["n", "n n"], "n ..."),
        (["", "3"], "..."),
        (["*b d", "*b 3"], "*b _"),
        (["*a d", "*b d"], "... d"),
        (["*b d", "n d"], "... d"),
        (["n *b", "*b n"], "..."),
    ],
)
def test_join(shapes, expected):
    assert join([parse_shape(each) for each in shapes]).shape_text() == expected


def test_a_join_is_true_of_each_type_in_any_order():
    random = Random(0)
    for _ in range(500):
        texts = [random.choices(["2", "3", "A=2"], k=random.randint(0, 4)) for _ in range(3)]
        whole = [parse_shape(" ".join(each)) for each in texts]
        for each in texts:
            if random.random() < 0.3:
                start = random.randint(0, len(each))
                each[start : random.randint(start, len(each))] = ["..."]
        types = [parse_shape(" ".join(each)) for each in texts]
        joined = join(types)
        assert joined == join(types[::-1])
        Binding().match(("x", joined, each) for each in whole)


def test_join_forgets_what_differs():
    one, two = literal_type(1), literal_type(2)
    assert join([one, one]).value == (1,)
    assert join([one, two]).value is None
    x = parse_shape("n")._replace(dtype=dtypes.FLOAT32, denotation="Image")
    joined = join([x, x._replace(dtype=dtypes.INT64, denotation="Text", shape=(ANY_AXES,))])
    assert (joined.dtype, joined.denotation) == (dtypes.FLOAT32 | dtypes.INT64, None)


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        (1, "int64", ()),
        (True, "bool", ()),
        ([[1, 2.5]], "float32", (1, 2)),
        (("a", "b"), "string", (2,)),
        ((UNKNOWN, -1), "int64", (2,)),
        ((), "int64", (0,)),
    ],
)
def test_literals(data, dtype, shape):
    found = literal_type(data)
    assert (default_dtype(found.dtype), found.shape) == ({dtype}, shape)


def test_malformed_literals():
    endless = []
    endless.append(endless)
    with pytest.raises(ShapeError, match=f"more than {MAX_RANK} axes"):
        literal_type(endless)
    with pytest.raises(ShapeError, match="the rows on axis 1 of a nested list differ in length"):
        literal_type([[1], [2, 3]])
    with pytest.raises(DTypeError, match="mixes numbers, booleans and strings"):
        literal_type([1, "a"])
    with pytest.raises(DTypeError, match="NoneType is not a tensor"):
        literal_type([None])
