"""Traced ndarrays beside NumPy's own: in-place operators, and awkward values."""

import textwrap

import numpy as np
import pytest
from jaxtyping import Float32, Int64

import shapeful as sf
from tests.tracing.helpers import agree, assert_same, rand


def function_of(body, hint=Float32[np.ndarray, "2 d"]):
    table = {"np": np, "sf": sf, "Hint": hint}
    exec("def f(x: Hint):\n" + textwrap.indent(body.replace("; ", "\n"), "    "), table)
    return table["f"]


@pytest.mark.parametrize(
    "body",
    [
        "a = b = x[0].sum(); b += x[1].sum(); return a, b",
        "a = b = x[0, 0]; b *= 3; return a, b, x",
        "a = b = np.exp(x.max()).copy(); b -= 1; return a, b",
        "a = b = np.where(x[0, 0] > 0, x[0, 0], 1); b += 1; return a, b",
        "a = b = x + 1; b += x; return a, b",
        "a = b = x > 0; b &= x < 2; b |= x < -3; b ^= True; return a, b",
        "a = b = x.T + 1; b @= np.ones((2, 2), np.float32); return a, b",
        "a = x + 1; first = a[0, 0]; a += 1; return first, a",
        "a = b = np.zeros(2, np.float32); b += sf.tensor(x[:, 0]); return a, b",
        "a = x + 1; t = sf.op.Relu(a); a += 1; return t, a",
        "t = sf.op.Trilu(sf.ones((20, 20))); t.numpy()[0, 0] = 7; return t * x[0, 0]",
    ],
)
def test_in_place_operators_do_what_numpys_do(body):
    agree(function_of(body), rand(2, 3).numpy(), opsets=())


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("a = x + 1; t = sf.tensor(a); a += 1; return t", sf.TraceError),
        ("a = x + 1; row = a[0]; a += 1; return row", sf.TraceError),
        ("a = x + 1; b = np.einsum('ij->ji', a); b += 1; return a", sf.TraceError),
        ("a = x + 1; b = a[0, 0, ...]; b += 1; return a", sf.TraceError),
        ("a = x[0] + 1; a += x; return a", sf.ShapeError),
        ("a = np.zeros(2, np.float32); a += x[:, 0]; return a", sf.TraceError),
    ],
)
def test_a_change_that_would_show_elsewhere_is_refused(body, kind):
    with pytest.raises(kind):
        sf.fuse(function_of(body))


FLOATS = np.float32([[1, np.nan, 3, -np.inf, -0.5], [np.inf, 2, -7.5, 0, np.nan]])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "expression",
    [
        "x.max(), x.min(), x.max(0), np.min(x, axis=1, keepdims=True), x.max(())",
        "x.argmax(), x.argmin(), x.argmax(0), x.argmin(1)",
        "x.sum(0), x.prod(0), x.mean(0), x.std(0), x.cumsum(1), np.linalg.norm(x, axis=0)",
        "x.any(0), x.all(0), x.astype(bool), np.logical_and(x, x[::-1])",
        "np.maximum(x, 0), np.minimum(1, x), np.maximum(x, x[::-1]), x.clip(0, 2)",
        "np.sign(x), np.floor(x), np.rint(x), abs(x), np.tanh(x), np.exp(x), np.sqrt(x), np.log(x)",
        "x // 2, x % 2, x % x[::-1], x // x[::-1], x**2, x**0.5, x ** x[::-1], x * 0, 1 / x * x",
        "x == x, x != x, x <= 1, x >= x[::-1], np.where(x > 0, x, -x)",
    ],
)
def test_nan_and_infinity_are_numpys(expression):
    agree(function_of(f"return {expression}"), FLOATS, np.tile(FLOATS, 9), opsets=(13,))


def test_an_empty_axis_has_no_maximum():
    fused = sf.fuse(function_of("return x.max(0), x.max(1)"))
    with pytest.raises(ValueError, match="d > 0"):
        fused(FLOATS[:, :0])


def test_large_integers_stay_exact():
    body = "return x.sum(), x.sum(0), x.prod(1), x[:, 1] ** 39, x.max(), x.argmin(), x // 7, x % 7"
    x = np.array([[1700000000123456789, 3], [1700000000123456788, -3]])
    f = function_of(body, Int64[np.ndarray, "n d"])
    assert_same(agree(f, x)(x[:1]), f(x[:1]))


def test_an_ndarray_on_the_left_of_an_operator_and_of_a_ufunc():
    sevens = np.full(3, 7)

    def quotients(x: sf.Int64[sf.Tensor, "3"]):
        return sevens / x, np.divide(sevens, x)

    whole, exact = sf.fuse(quotients)(sf.tensor([1, 2, 4]))
    assert (whole.tolist(), exact.tolist()) == ([7, 3, 1], [7, 3.5, 1.75])
