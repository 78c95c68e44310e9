"""`indexed`, held against NumPy."""

from itertools import product
from random import Random

import numpy as np
import pytest

from shapeful.algebra import dtypes
from shapeful.algebra.facts import Facts
from shapeful.algebra.size import ANY_AXES, UNKNOWN, substitute, symbol, variadic
from shapeful.algebra.types import TensorType, literal_type
from shapeful.errors import DTypeError, ShapeError
from shapeful.rules import infer
from shapeful.rules.families.slicing import sliced_size
from shapeful.rules.indexing import indexed
from tests.rules.oracle import describes, sizes, type_of
from tests.rules.test_layout import counting
from tests.rules.test_structure_symbols import d, k, n, p, t, typed

ALL = slice(None)


def any_item(random, shape):
    def bound():
        return random.choice([None, random.randint(-5, 5)])

    kind = random.randrange(12)
    if kind < 4:
        return slice(bound(), bound(), random.choice([None, 1, 2, -1, -3]))
    if kind < 6:
        return random.randint(-3, 2)
    if kind < 9:
        return [None, ..., random.choice([None, True, False])][kind - 6]
    if kind < 11:
        shape = random.choice([(), (2,), (2,), (3,), (3, 1), (1, 2)])
        return np.reshape(random.choices([-1, 0, 0, 1], k=int(np.prod(shape))), shape)
    start = random.randint(0, len(shape))
    return counting(shape[start : start + random.randint(0, 2)]) % 2 == 0


def test_agrees_with_numpy():
    random, valid = Random(0), 0
    for _ in range(1500):
        x = counting(sizes(random, random.randint(0, 4), 1, 4))
        index = [any_item(random, x.shape) for _ in range(random.randint(0, 4))]
        index = [np.asarray(i) if isinstance(i, np.generic) else i for i in index]
        full, bare = (
            [type_of(i, known) if isinstance(i, np.ndarray) else i for i in index]
            for known in (True, False)
        )
        try:
            actual = np.asarray(x[tuple(index)])
        except IndexError:
            with pytest.raises(ShapeError):
                indexed(type_of(x), full)
            continue
        # NumPy does not look at the positions in an array if nothing is picked.
        if not actual.size and any(isinstance(i, np.ndarray) and i.dtype != bool for i in index):
            continue
        valid += 1
        found = indexed(type_of(x, True), full)
        assert describes(found, actual, exactly=True), (x.shape, index, found)
        values = {f"s{size}": size for size in x.shape}
        cut = random.randint(0, x.ndim)
        values["*b"] = x.shape[:cut]
        shapes = [x.shape, (variadic("b"), *x.shape[cut:]), (*x.shape[:cut], ANY_AXES)]
        if not any(isinstance(i, np.ndarray) and i.dtype == bool for i in index):
            shapes.append(tuple(symbol(f"s{size}") for size in x.shape))
        for shape in shapes:
            found = indexed(TensorType(dtypes.INT64, shape), bare)
            assert describes(found, actual, values), (shape, index, found)
    assert 500 < valid < 1300


@pytest.mark.parametrize("size", [t, t - 1, t // 2, symbol("?a"), 3])
def test_a_sliced_size_is_never_wrong(size):
    bounds = [None, 0, 1, 2, -1, -2, k, -k, k - 2, t // 2, 2**63 - 1, -(2**63)]
    random = Random(0)
    for start, stop, step in random.sample([*product(bounds, bounds, [1, 2, -1, -2, k])], 150):
        for onnx in (False, True):
            found = sliced_size(size, start, stop, step, onnx=onnx)
            for length, other in product((1, 2, 3, 6), (1, 2, 5)):
                values = {"t": length, "?a": length - 1, "k": other}
                call = [
                    x if x is None else substitute(x, values) for x in (size, start, stop, step)
                ]
                wanted = sliced_size(*call, onnx=onnx)
                assert found is UNKNOWN or substitute(found, values) == wanted, (call, found)


@pytest.mark.parametrize(
    ("shape", "index", "result"),
    [
        ("n t d", (0, slice(1, None), None, slice(None, None, 2)), "t-1 1 (d+1)//2"),
        ("t", (slice(1, None, 2),), "t//2"),
        ("t", (slice(None, -1),), "t-1"),
        ("t", (slice(-1, None),), "1"),
        ("t", (slice(None, None, -1),), "t"),
        ("t", (slice(None, k),), "min(k,t)"),
        ("t", (slice(None, 1024),), "min(t,1024)"),
        ("t-4", (ALL,), "t-4"),
        ("p+t", (slice(p, None),), "t"),
        ("p+t", (slice(-t, None),), "t"),
        ("d", (slice(None, d // 2),), "d//2"),
        ("d", (slice(d // 2, None),), "(d+1)//2"),
        ("n t", (slice(UNKNOWN, None),), "_ t"),
        ("n t", (UNKNOWN,), "t"),
        ("n t", (n - 1, -t), ""),
        ("Batch=n Channel=3 t", (ALL, literal_type([2, 1]), None), "Batch=n Channel=2 1 t"),
        ("Word=k d", (typed("Batch=n t", "int64"),), "Batch=n t d"),
        ("Batch=n t d", (typed("n", "bool"), 0), "Batch=_ d"),
        ("n t d", (typed("n t", "bool"),), "_ d"),
        ("n t d", (0, ALL, typed("k", "int32")), "k t"),
        ("n t d", (ALL, typed("k 1", "int64"), typed("p", "int64")), "n k p"),
        ("*batch t d", (..., 0, slice(1, None)), "*batch d-1"),
        ("*batch d", (..., None), "*batch d 1"),
        ("*batch d", (None,), "1 *batch d"),
        ("n *rest", (0,), "*rest"),
        ("*batch d", (0,), "..."),
        ("k d", (typed("*batch", "int64"),), "*batch d"),
        ("k d", (TensorType(),), "..."),
    ],
)
def test_symbols(shape, index, result):
    found = indexed(typed(shape), index)
    assert (found.shape_text(exact=True), found.dtype) == (result, dtypes.FLOAT32)


def test_a_bound_makes_a_slice_exact():
    with Facts().in_force() as facts:
        facts.assume_at_least(1024, p + t)
        assert indexed(typed("1024 d"), [slice(p, p + t)]).shape == (t, d)


def test_contents_follow():
    (shape,) = infer("Shape", typed("n t d"))
    assert indexed(shape, [0]).value == (n,)
    assert indexed(shape, [slice(1, None)]).value == (t, d)
    assert indexed(shape, [literal_type([2, 0])]).value == (d, n)


@pytest.mark.parametrize(
    ("index", "error", "message"),
    [
        ((ALL, 3), ShapeError, 'index 3 is out of range for axis 1 of "n 3", which has 3'),
        ((n,), ShapeError, 'index n is out of range for axis 0 of "n 3", which has n'),
        ((0, 0, 0), ShapeError, 'the index is for 3 axes, but "n 3" has only 2'),
        ((..., ...), ShapeError, "an index can have only one '...'"),
        ((slice(None, None, 0),), ShapeError, "the step of a slice cannot be 0"),
        (
            (typed("t", "bool"),),
            ShapeError,
            '"n 3" has n on axis 0, but the index "t" has t on axis 0',
        ),
        ((typed("t"),), DTypeError, 'the index "t" is float32, but must be an integer or bool'),
    ],
)
def test_mistakes(index, error, message):
    with pytest.raises(error) as raised:
        indexed(typed("n 3"), index)
    assert str(raised.value) == message
