"""Python's operators and indexing on Tensor, held against NumPy."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import shapeful as sf
from shapeful import DTypeError, ShapeError, Tensor


def assert_same(found, wanted):
    assert type(found) is Tensor and found.shape == found.numpy().shape
    np.testing.assert_array_equal(found.numpy(), wanted, strict=True)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "pow", "matmul", "eq", "ne", "lt", "le", "gt", "ge"]
)
def test_on_floats(name):
    apply = getattr(operator, name)
    a, b = np.float32([[1, 2], [4, 8]]), np.float32([[1, 4], [2, 1]])
    for left, right in ((sf.tensor(a), sf.tensor(b)), (a, sf.tensor(b)), (sf.tensor(a), b)):
        assert_same(apply(left, right), apply(a, b))
    for number in () if name == "matmul" else (2, 2.0, np.float32(2), np.sqrt(4)):
        assert_same(apply(sf.tensor(a), number), apply(a, 2))
        assert_same(apply(number, sf.tensor(a)), apply(2, a))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32])
def test_bitwise(dtype):
    a, b = np.array([0, 0, 3, 5], dtype), np.array([0, 6, 0, 3], dtype)
    for apply in (operator.and_, operator.or_, operator.xor):
        assert_same(apply(sf.tensor(a), sf.tensor(b)), apply(a, b))
        assert_same(apply(a[2].item(), sf.tensor(b)), apply(a[2], b))
    assert_same(~sf.tensor(a), ~a)


def test_unary():
    a = np.float32([-1, 2])
    for apply in (operator.neg, operator.pos, abs):
        assert_same(apply(sf.tensor(a)), apply(a))


@pytest.mark.parametrize(
    "dtype", ["int8", "int16", "int32", "int64", "uint8", "uint64", "float32", "float64"]
)
def test_floor_division_and_modulo(dtype):
    if "float" in dtype:
        a = b = np.array([-7.5, -1, -0.1, 0, 0.1, 1, 3, 1e10, np.inf, -np.inf, np.nan], dtype)
    else:
        info = np.iinfo(dtype)
        values = [info.min, info.min + 1, -7, -2, 0, 2, 6, 7, info.max]
        a = np.array([value for value in values if value >= info.min], dtype)
        b = a[a != 0]
    for apply in (operator.floordiv, operator.mod):
        with np.errstate(all="ignore"):
            assert_same(apply(sf.tensor(a[:, None]), sf.tensor(b)), apply(a[:, None], b))
            assert_same(apply(sf.tensor(a), 3), apply(a, 3))
            assert_same(apply(5, sf.tensor(b)), apply(5, b))


def test_tensors_never_promote():
    with pytest.raises(DTypeError, match="never promote"):
        np.ones(2) + sf.ones(2)
    with pytest.raises(DTypeError):
        sf.tensor([1]) * 0.5
    with pytest.raises(DTypeError):
        sf.tensor([1], np.uint8) // -1


@st.composite
def indices(draw):
    shape = draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3))
    bound = st.none() | st.integers(-5, 5) | st.sampled_from([2**63 - 1, -(2**70)])
    items, axis = [], 0
    for kind in draw(st.lists(st.sampled_from("iissnealmb"), max_size=4)):
        size = shape[axis] if axis < len(shape) else 1
        within = st.integers(-size, max(size - 1, 0))
        if kind == "s":
            items.append(slice(draw(bound), draw(bound), draw(bound.filter(lambda n: n != 0))))
        elif kind == "a":
            shapes = st.sampled_from([(), (1,), (2,), (2, 1), (0,)])
            dtypes = st.sampled_from(["int64", "int32", "int8"])
            items.append(draw(arrays.arrays(dtypes, shapes, elements=within)))
        elif kind == "m":
            items.append(draw(arrays.arrays(bool, shape[axis : axis + draw(st.integers(1, 2))])))
            axis += items[-1].ndim - 1
        else:
            simple = {"i": within, "l": st.lists(within, max_size=2), "b": st.booleans()}
            items.append(draw(simple[kind]) if kind in simple else None if kind == "n" else ...)
        axis += kind in "isalm"
    return shape, tuple(items)


@settings(max_examples=500)
@given(indices())
def test_indexing_is_numpys(case):
    shape, index = case
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    ours = tuple(sf.tensor(each) if isinstance(each, np.ndarray) else each for each in index)
    try:
        wanted = array[index]
    except IndexError:
        with pytest.raises(ShapeError):
            sf.tensor(array)[ours]
    else:
        for _ in range(2):
            try:
                found = sf.tensor(array)[ours]
            except ShapeError:
                # NumPy lets an index be out of range if nothing is picked.
                assert wanted.size == 0 and 0 in shape
            else:
                assert_same(found, wanted)


def test_labels_follow_an_index():
    x = sf.zeros((2, 3, 4), axes=("Batch", "Time", "Feature"), denotation="Text")
    assert x[0, 1:, None].axes == ("Time", None, "Feature")
    assert x[:, [0, 2]].axes == x.axes and x[:, [0, 2]].denotation == "Text"
    assert x[:, sf.tensor([0, 2], axes=("Pick",))].axes == ("Batch", "Pick", "Feature")


def test_an_index_of_the_same_type_with_other_values():
    x = sf.tensor([10, 20, 30])
    assert [x[sf.tensor([at])].item() for at in range(3)] == [10, 20, 30]
    assert [x[: sf.tensor(at)].shape for at in range(3)] == [(0,), (1,), (2,)]
    assert [x[x > least].shape for least in (0, 25)] == [(3,), (1,)]
    assert (x[1].shape, x[True].shape) == ((), (1, 3))
    with pytest.raises(ShapeError, match="out of range"):
        x[sf.tensor([3])]


@pytest.mark.parametrize("index", [1.0, "a", slice(0.5), sf.ones(1), {}])
def test_what_is_no_index(index):
    with pytest.raises(DTypeError):
        sf.ones(3)[index]


@pytest.mark.parametrize("shift", [operator.lshift, operator.rshift])
def test_shifts(shift):
    a = np.uint8([1, 2, 5])
    assert_same(shift(sf.tensor(a), 1), shift(a, 1))
    assert_same(shift(7, sf.tensor(a)), shift(7, a))


@pytest.mark.parametrize(
    ("dtype", "beyond"), [(np.float16, 65520), (np.float16, -1e9), (np.float32, 1e39)]
)
def test_a_number_that_would_become_infinite_does_not_fit(dtype, beyond):
    x, largest = sf.ones(1, dtype), float(np.finfo(dtype).max)
    for number in (*range(20), *(at / 2 for at in range(20)), largest, -np.inf):
        assert (x * number).item() == number
    with pytest.raises(DTypeError, match="cannot hold"):
        x * beyond
