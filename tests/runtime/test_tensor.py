import copy
import pickle
from typing import Literal

import ml_dtypes
import numpy as np
import pytest
from beartype import beartype
from beartype.roar import BeartypeCallHintViolation
from jaxtyping import Float32, Int64, TypeCheckError, jaxtyped

import shapeful as sf
from shapeful import DenotationError, DTypeError, ShapeError, Tensor, op


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        (1, "int64", ()),
        (0.5, "float32", ()),
        (True, "bool", ()),
        ("a", "object", ()),
        ([[1, 2.5]], "float32", (1, 2)),
        ([], "float32", (0,)),
        (range(3), "int64", (3,)),
        ([1j], "complex64", (1,)),
        (np.float64(1), "float64", ()),
        ([np.ones(2), np.ones(2)], "float64", (2, 2)),
        ([sf.tensor(1), 2], "int64", (2,)),
        ([sf.tensor(1.0), 2.0], "float32", (2,)),
        ([np.float16(1), 2.0], "float16", (2,)),
        (np.ones((1, 2), ml_dtypes.int4), "int4", (1, 2)),
    ],
)
def test_dtype_and_shape(data, dtype, shape):
    x = sf.tensor(data)
    assert (x.dtype.name, x.shape, x.numpy().dtype.name) == (dtype, shape, dtype)


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda: sf.tensor([[1], [2, 3]]), ShapeError, "nested lists"),
        (lambda: sf.tensor([1, "a"]), DTypeError, "strings, not int"),
        (lambda: sf.tensor(None), DTypeError, "NoneType"),
        (lambda: sf.tensor([None]), DTypeError, "NoneType"),
        (lambda: sf.tensor(2**63), DTypeError, "does not fit int64"),
        (lambda: sf.tensor([-1, 2**70]), DTypeError, "does not fit int64"),
        (lambda: sf.tensor([300], np.uint8), DTypeError, "300 does not fit uint8"),
        (lambda: sf.tensor([8], "int4"), DTypeError, "8 does not fit int4"),
        (lambda: sf.tensor(1, "float33"), DTypeError, "not a dtype"),
        (lambda: sf.tensor(1, dict), DTypeError, "not a dtype"),
        (lambda: sf.tensor(np.zeros(1, "M8[s]")), DTypeError, "no dtype for datetime64"),
        (lambda: sf.tensor(np.ma.array([1], mask=[1])), DTypeError, "mask"),
        (lambda: sf.tensor(np.array([b"\xff"])), DTypeError, "UTF-8"),
        (lambda: sf.tensor([1], axes=("A", "B")), ShapeError, "2 labels"),
        (lambda: sf.tensor([1], axes=("a b",)), DenotationError, "a name"),
        (lambda: sf.tensor([1], axes="N"), DenotationError, "for each axis"),
        (lambda: sf.zeros((2, -1)), ShapeError, "none negative"),
        (lambda: sf.zeros(2.0), ShapeError, "integers"),
        (lambda: sf.full(2, [1, 2]), ShapeError, "single number"),
        (lambda: Tensor([1]), TypeError, "shapeful.tensor"),
        (lambda: Tensor[int], TypeError, "one denotation"),
        (lambda: bool(sf.ones(2)), ShapeError, "2 elements"),
        (lambda: len(sf.tensor(1)), ShapeError, "no length"),
        (lambda: range(sf.tensor(1.0)), DTypeError, "integer"),
    ],
)
def test_bad_input(make, error, text):
    with pytest.raises(error, match=text):
        make()


def test_an_array_is_shared_but_cannot_be_reshaped_under_the_type():
    array = np.zeros((2, 3), np.float32)
    x = sf.tensor(array)
    assert np.shares_memory(array, x.numpy()) and np.shares_memory(array, np.from_dlpack(x))
    assert np.shares_memory(array, np.asarray(x)) and not np.shares_memory(array, np.array(x))
    array.shape = x.numpy().shape = (6,)
    assert (x + 1).numpy().shape == x.shape == (2, 3)


def test_dlpack_in():
    class Foreign:
        def __dlpack__(self, **options):
            return np.arange(3).__dlpack__(**options)

    assert sf.tensor(Foreign()).tolist() == [0, 1, 2]


def test_fills():
    assert sf.zeros(2).tolist() == [0, 0] and sf.zeros(()).dtype == np.float32
    assert sf.ones([1, 2], bool).tolist() == [[True, True]]
    assert sf.full((1,), 7).dtype == np.int64 and sf.full(1, 7.0).dtype == np.float32
    assert sf.full(2, "a\0").tolist() == ["a\0"] * 2 and sf.zeros(1, str).tolist() == [""]
    assert sf.ones(op.Shape(sf.ones((2, 3))), "bfloat16").shape == (2, 3)


def test_labels_and_repr():
    x = sf.zeros((1, 2), axes=("Batch", None), denotation="Image")
    assert repr(x) == 'Float32[Tensor[Literal["Image"]], "Batch=1 2"] [[0., 0.]]'
    assert (x.T.axes, x.T.denotation) == ((None, "Batch"), "Image")
    assert sf.tensor(x, np.int32).axes == x.axes
    assert sf.tensor(x, axes=(None, None)).denotation == "Image"
    assert f"{sf.tensor(0.25):.1%}" == "25.0%"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies(clone):
    x = sf.tensor([[1, 2]], "bfloat16", axes=("Batch", None), denotation="Image")
    assert repr(clone(x)) == repr(x) and not np.shares_memory(clone(x).numpy(), x.numpy())
    assert clone(Tensor[Literal["Image"]]) is Tensor[Literal["Image"]]


def test_python_protocols():
    x = sf.tensor([[1, 2], [3, 4]])
    assert [row.tolist() for row in x] == x.tolist() and (len(x), x.size, x.ndim) == (2, 4, 2)
    assert (int(x[1, 0]), float(x[0, 0]), bool(x[0, 0] == 2), [7, 8][x[0, 0]]) == (3, 1, False, 8)
    assert 4 in x and 5 not in x and {x: 1}[x] == 1
    assert (x == None) is False  # noqa: E711


def test_reshape_and_transpose_are_numpys():
    array = np.arange(24).reshape(2, 3, 4)
    x = sf.tensor(array)
    for shape in [(4, -1), ((6, 4),), ([24],), (-1,), (np.array([3, 8]),), (np.int64(24),)]:
        assert x.reshape(*shape).tolist() == array.reshape(*shape).tolist()
    for perm in [(), (None,), (-1, 0, 1), ((1, 0, 2),)]:
        assert x.transpose(*perm).tolist() == array.transpose(*perm).tolist()
    assert sf.zeros((3, 0)).reshape(0, 5).shape == (0, 5)
    assert sf.ones(1).reshape(()).transpose(()).T.shape == ()
    assert x.reshape(op.Shape(x)[0], -1).shape == (2, 12)


def test_denotation_classes():
    image = Tensor[Literal["Image"]]
    assert isinstance(sf.ones(1), image) and isinstance(sf.ones(1, denotation="Image"), image)
    assert not isinstance(sf.ones(1, denotation="Audio"), image)
    assert not isinstance(np.ones(1), image)


def test_plain_beartype_and_jaxtyped():
    def body(x: Float32[Tensor[Literal["Image"]], "n 3"], y: Int64[Tensor, "n"]):
        return 1

    alone, binding = beartype(body), jaxtyped(typechecker=beartype)(body)
    ids = op.ArgMax(sf.ones((2, 3)), axis=1, keepdims=False)
    assert alone(sf.ones((2, 3)), ids) == binding(sf.ones((2, 3)), ids) == 1
    assert isinstance(ids.numpy(), Int64[np.ndarray, "n"])
    for wrong in (sf.ones((2, 4)), sf.ones((2, 3), denotation="Audio"), sf.ones((2, 3), int)):
        with pytest.raises(BeartypeCallHintViolation):
            alone(wrong, ids)
    with pytest.raises(TypeCheckError):
        binding(sf.ones((5, 3)), ids)


@pytest.mark.parametrize("make", [sf.zeros, sf.ones])
def test_a_second_size_is_not_taken_for_a_dtype(make):
    with pytest.raises(ShapeError, match=r"one tuple, such as \(2, 3\)"):
        make(2, 3)
    assert make((2,), 3).dtype == np.int8


def test_a_proto_is_data():
    assert sf.tensor(sf.to_proto(sf.tensor([1, 2])), np.float32).tolist() == [1.0, 2.0]
