"""NumPy's methods and functions, and einops, on Tensors. NumPy on ndarrays is the reference."""

import pickle
import pickletools
import warnings
from collections import deque
from typing import Literal

import einops
import numpy as np
import pytest

import shapeful as sf
from shapeful import DenotationError, Float32, Int64, ShapeError, Tensor, op

DATA = np.random.default_rng(0).integers(0, 4, (2, 3, 4))
WITH_NAN = np.where(DATA == 3, np.nan, DATA).astype(np.float32)
X = sf.tensor(DATA, np.float32, axes=("Batch", "Time", None))
DTYPES = ["bool", "uint8", "int16", "uint32", "int32", "int64", "float16", "float32", "float64"]
REDUCTIONS = ["sum", "prod", "mean", "var", "std", "max", "min", "any", "all"]


def assert_same(found, wanted):
    tolerance = 1e-2 if wanted.dtype == np.float16 else 1e-5
    np.testing.assert_allclose(np.asarray(found), np.asarray(wanted), tolerance, strict=True)


def fused(function):
    def traced(x: Float32[Tensor, "a b 4"]):
        return function(x)

    return sf.fuse(traced)


@pytest.mark.parametrize("name", [*REDUCTIONS, "argmax", "argmin", "cumsum"])
def test_reductions_give_numpys_values_and_dtypes(name):
    axes = [None, 1, -1, *[(0, 2), ()] * (name in REDUCTIONS)]
    options = [{}] if name == "cumsum" else [{}, {"keepdims": True}]
    for data in (*map(DATA.astype, DTYPES), WITH_NAN):
        for axis in axes:
            for each in options:
                found = getattr(sf.tensor(data), name)(axis, **each)
                assert_same(found, getattr(data, name)(axis, **each))


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "any", "all", "cumsum"])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_empty_tensors(name, axis):
    data = np.zeros((0, 3), np.float32)
    with warnings.catch_warnings(action="ignore"):
        assert_same(getattr(sf.tensor(data), name)(axis), getattr(data, name)(axis))


METHODS = {
    "sum as": lambda x: (x > 1).sum(1, np.float32),
    "count": lambda x: (x > 1).sum(),
    "mean": lambda x: x.mean((0, 1)),
    "std": lambda x: x.std((0, 1), ddof=1, keepdims=True),
    "max": lambda x: x.max(1),
    "argmin": lambda x: x.argmin(-1),
    "argmax": lambda x: x.argmax(keepdims=True),
    "all": lambda x: x.all(0),
    "cumsum": lambda x: x.cumsum(),
    "clip": lambda x: x.clip(1, 2),
    "clip by tensors": lambda x: x.clip(max=x[0]),
    "squeeze": lambda x: x[:, None].squeeze(1),
    "swapaxes": lambda x: x.swapaxes(0, -1),
    "flatten": lambda x: x.flatten(),
    "rearrange": lambda x: einops.rearrange(x, "b t (h d) -> (b h) t d", h=2),
    "rearrange by a size": lambda x: einops.rearrange(
        x.reshape(-1, 4), "(b t) d -> t b d", b=x.shape[0]
    ),
    "einops stacks": lambda x: einops.rearrange([x, x + 1], "n b t d -> b (n t) d"),
    "reduce": lambda x: einops.reduce(x, "b t (h 2) -> b h", "mean"),
    "repeat": lambda x: einops.repeat(x, "b t d -> b (t 2) n d", n=3),
    "einsum": lambda x: einops.einsum(x, x, "b t d, b s d -> b t s"),
    "pack": lambda x: einops.pack([x, x[:, 0]], "b * d")[0],
}
FUNCTIONS = {
    "exp": np.exp,
    "sum": lambda x: np.sum(x, axis=1),
    "std": lambda x: np.std(x, axis=-1, ddof=1),
    "max": np.max,
    "where": lambda x: np.where(x > 1, x, 0),
    "concatenate": lambda x: np.concatenate([x, x], axis=1),
    "transpose": np.transpose,
    "divide": lambda x: np.divide(np.arange(4), (x > 1).astype(np.int64) + 1),
}


@pytest.mark.parametrize("name", [*METHODS, *(f"np.{name}" for name in FUNCTIONS)])
def test_a_trace_gives_what_the_eager_call_and_numpy_do(name):
    function = METHODS.get(name) or FUNCTIONS[name.removeprefix("np.")]
    for each in (function, fused(function)):
        for data in (DATA.astype(np.float32), WITH_NAN):
            found = each(sf.tensor(data))
            assert isinstance(found, Tensor) == (name in METHODS)
            assert_same(found, function(data))


def test_an_ndarray_on_the_left_of_a_traced_tensor_gives_a_tensor():
    def function(x):
        total = np.ones(4, np.float32)
        total += x
        return np.full(4, 2, np.float32) < np.float32(2) * total

    found = fused(function)(X)
    assert isinstance(found, Tensor)
    assert found.tolist() == (DATA > 0).tolist()


def test_numpy_takes_tensors_in_any_container():
    assert_same(np.stack(deque([X, X])), np.stack([X.numpy()] * 2))


def test_an_axis_may_be_a_label():
    assert X.mean(axis="Time").axes == ("Batch", None)
    assert X.sum(("Time", "Batch")).tolist() == DATA.sum((0, 1)).tolist()
    assert X.swapaxes("Batch", "Time").axes == ("Time", "Batch", None)
    assert sf.concat([X, X], "Time").shape == (2, 6, 4)
    with pytest.raises(DenotationError, match="'Channel'"):
        X.argmax("Channel")


def test_stack_and_concat():
    for axis in (0, 2, -1):
        assert_same(sf.stack([X, X + 1], axis), np.stack([X, X + 1], axis))
    for axis in (0, -1, None):
        assert_same(sf.concat([X, X + 1], axis), np.concatenate([X, X + 1], axis))
    for wrong in (lambda: sf.stack([X, X[0]]), lambda: sf.concat([]), lambda: X.swapaxes(0, 3)):
        with pytest.raises(ShapeError):
            wrong()


def test_a_scalar_stands_for_one_element():
    def best(x: Float32[Tensor, "n"], k: Int64[Tensor, ""]):
        return op.TopK(x, k)[0]

    for function in (best, sf.fuse(best)):
        for k in (2, 2, 1):
            assert function(sf.tensor([1.0, 3, 2]), sf.tensor(k)).tolist() == [3, 2][:k]
    assert op.ReduceSum(X, np.int64(1)).shape == (2, 1, 4)


def test_a_pickle_names_only_public_entry_points_and_has_a_version():
    x = sf.tensor(X, denotation="Audio")
    data = pickle.dumps(x)
    names = [text for _, text, _ in pickletools.genops(data) if str(text).startswith("shapeful")]
    assert names == ["shapeful"]
    copy = pickle.loads(data)
    assert (copy.tolist(), copy.axes, copy.denotation) == (x.tolist(), x.axes, "Audio")
    assert pickle.loads(pickle.dumps(Tensor[Literal["Audio"]])) is Tensor[Literal["Audio"]]
    with pytest.raises(pickle.UnpicklingError, match="newer"):
        sf.unpickle_tensor(2, DATA)
