"""What is known of symbolic and partly unknown calls, and how mistakes are worded."""

import math
import os
import subprocess
import sys
from random import Random

import pytest

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Expr, Variadic, symbol, variadic
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, DTypeOf, Many
from shapeful.errors import TensorTypeError
from shapeful.libraries.numpy import BROADCASTING, NAMES, RESHAPING, call

n, d, h, w, k = map(symbol, ["n", "d", "h", "w", "?k"])
batch = variadic("batch")
ALL = slice(None)


def array(*shape, dtype="float32"):
    return TensorType(dtypes.BY_NAME.get(dtype, dtypes.ANY), shape)


def text(value):
    if isinstance(value, TensorType):
        return f"{dtypes.marker_of(value.dtype)}[{value.shape_text()}]"
    if isinstance(value, Many):
        return f"many {text(value.item)}"
    return "opaque" if value is OPAQUE else ", ".join(map(text, value))


RESULTS = [
    ("arange", [n], {}, "Int64[n]"),
    ("arange", [1, n + 1, 2], {}, "Int64[(n+1)//2]"),
    ("arange", [k], {}, "Int64[_]"),
    ("linspace", [0, 1, n], {}, "Float64[n]"),
    ("array", [[[1, 2], [3, 4.0]]], {}, "Float64[2 2]"),
    ("array", [[array(n, d), array(UNKNOWN, d)]], {}, "Float32[2 n d]"),
    ("array", [Many(array(h, w), n)], {}, "Float32[n h w]"),
    ("array", [Many(array(h, w))], {}, "Float[_ ...]"),
    ("array", [Many(k, k), "int64"], {}, "Int64[_]"),
    ("zeros", [3, (DTypeOf(dtypes.FLOAT32), 2)], {}, "Float32[3 2]"),
    ("zeros", [3, ("f4", 2)], {}, "opaque"),
    ("zeros", [3, "(2,)f4"], {}, "opaque"),
    ("divide", [array(batch, d), array(batch, 1)], {}, "Float32[*batch d]"),
    (
        "multiply",
        [array(n, dtype="uint8"), 1.5, array(n, dtype="uint8")],
        {"casting": "unsafe"},
        "UInt8[n]",
    ),
    ("array", [[[1, 2], [3]]], {"dtype": OPAQUE}, "opaque"),
    ("array", [[OPAQUE, [1, 2]]], {"dtype": DTypeOf(dtypes.ANY)}, "opaque"),
    ("asarray", [OPAQUE, "<f4"], {}, "Float32[...]"),
    ("zeros", [(batch, d)], {}, "Float64[*batch d]"),
    ("zeros", [Many(k)], {}, "Float64[...]"),
    ("float32", [[[0, 0], [w, 0], [w, h]]], {}, "Float32[3 2]"),
    ("concatenate", [Many(array(n, d))], {}, "Float32[_ d]"),
    ("concatenate", [[array(batch, d), array(batch, 1)], -1], {}, "Float32[*batch d+1]"),
    ("concatenate", [array(2, n, d)], {}, "Float32[2*n d]"),
    ("concatenate", [array(n), OPAQUE], {}, "Float32[...]"),
    ("stack", [Many(array(h, w))], {"axis": -1}, "Float32[h w _]"),
    ("split", [array(n, 2 * d), 2, -1], {}, "Float32[n d], Float32[n d]"),
    ("split", [array(batch, 4), 2, -1], {}, "Float32[*batch 2], Float32[*batch 2]"),
    ("array_split", [array(n, d), k], {}, "many Float32[_ d]"),
    ("nonzero", [array(ANY_AXES)], {}, "many Int64[_]"),
    ("pad", [array(h, w), ((1, 2), (0, n))], {}, "Float32[h+3 n+w]"),
    ("squeeze", [array(1, 84, n)], {}, "Float32[84 ...]"),
    ("expand_dims", [array(batch, d), 0], {}, "Float32[1 *batch d]"),
    ("swapaxes", [array(batch, n, d), -1, -2], {}, "Float32[*batch d n]"),
    ("matmul", [array(batch, n, d), array(d, 4)], {}, "Float32[*batch n 4]"),
    ("einsum", ["nd,hd->nh", array(n, d), array(h, d)], {}, "Float32[n h]"),
    ("sum", [array(n, d), k], {}, "Float32[_]"),
    ("sum", [array(n, d), OPAQUE], {}, "Float32[...]"),
    ("sum", [array(ANY_AXES), 11], {}, "Float32[...]"),
    ("sum", [OPAQUE], {}, "opaque"),
    ("exp", [array(n)], {"out": array(2, n, dtype="float64")}, "Float64[2 n]"),
    ("exp", [array(n)], {"surprise": 1}, "opaque"),
    ("ndarray.max", [array(batch, d), -1], {"keepdims": True}, "Float32[*batch 1]"),
    ("ndarray.reshape", [array(n, h, w), n, -1], {}, "Float32[n h*w]"),
    ("ndarray.reshape", [array(batch, 6), (batch, 2, 3)], {}, "Float32[*batch 2 3]"),
    ("ndarray.__mul__", [array(n, d), OPAQUE], {}, "opaque"),
    ("ndarray.__iadd__", [array(n, d), OPAQUE], {}, "Float32[n d]"),
    ("ndarray.__itruediv__", [array(ANY_AXES, dtype="int64"), 2], {}, "Float64[...]"),
    (
        "ndarray.__getitem__",
        [array(batch, 3), (..., slice(None, None, -1))],
        {},
        "Float32[*batch 3]",
    ),
    ("ndarray.__getitem__", [array(n, 6), (array(n, dtype="bool"), slice(4))], {}, "Float32[_ 4]"),
    ("ndarray.__getitem__", [array(n, dtype="object"), 0], {}, "opaque"),
    ("ndarray.__getitem__", [array(n, dtype="record"), "field"], {}, "opaque"),
    ("ndarray.__setitem__", [array(n, dtype="object"), 0, array(h, w)], {}, "opaque"),
    ("ndarray.__setitem__", [array(n, d), 0, array(1, 1, d)], {}, "opaque"),
]


@pytest.mark.parametrize(("name", "args", "kwargs", "expected"), RESULTS)
def test_result(name, args, kwargs, expected):
    assert text(call(name, args, kwargs)) == expected


MISTAKES = [
    (
        "ndarray.__sub__",
        [array(3, 224, 224), array(3)],
        'subtract: x1 "3 224 224" has 224 on axis -1, but x2 "3" has 3 on axis -1. Axes line '
        "up from the last: write x2[:, None, None], or pass keepdims=True if it was reduced",
    ),
    (
        "ndarray.__truediv__",
        [array(n, d), array(n)],
        'divide: x1 "n d" has d on axis -1, but x2 "n" has n on axis -1. Axes line up from '
        "the last: write x2[:, None], or pass keepdims=True if it was reduced",
    ),
    (
        "ndarray.reshape",
        [array(2, 3, 4), 5, 5],
        'reshape: a "2 3 4" has 24 elements, but "5 5" has 25 elements',
    ),
    (
        "ndarray.__setitem__",
        [array(416, 416, 3), ALL, array(416, 416, 4)],
        'assignment: value "416 416 4" has 4 on axis -1, but the selection "416 416 3" has 3 '
        "on axis -1",
    ),
    (
        "ndarray.__itruediv__",
        [array(h, w, dtype="uint8"), 255],
        'divide in place: the result is float64, which cannot be written into x1 "h w" '
        "(uint8). Assign it instead, or convert x1 with .astype first",
    ),
    (
        "ndarray.__iadd__",
        [array(d), array(n, d)],
        'add in place: x2 "n d" has more axes than x1 "d", to which it must broadcast',
    ),
    (
        "ndarray.__sub__",
        [array(n, dtype="bool"), array(n, dtype="bool")],
        'subtract: not defined for x1 "n" (bool) and x2 "n" (bool)',
    ),
    (
        "ndarray.__mul__",
        [array(n, dtype="uint8"), -1],
        "multiply: x2 -1 (a Python int) does not fit in uint8. Convert the array with "
        ".astype first",
    ),
    (
        "ndarray.__matmul__",
        [array(n, d), array(n, d)],
        'matmul: x1 "n d" has d on axis -1, but x2 "n d" has n on axis -2. If x2 is '
        "transposed, swap its last two axes",
    ),
    (
        "ndarray.__getitem__",
        [array(n, d), (0, 0, 0)],
        'indexing: the index is for 3 axes, but the array "n d" has only 2',
    ),
    (
        "ndarray.__getitem__",
        [array(n, d), array(n)],
        'indexing: the index "n" is float32, but must be an integer or bool',
    ),
    (
        "ndarray.transpose",
        [array(1, h, w, 3), 2, 0, 1],
        'transpose: a "1 h w 3" has 4 axes, but axes (2, 0, 1) names 3',
    ),
    (
        "concatenate",
        [[array(n, d), array(n, 1)]],
        'concatenate: arrays[0] "n d" has d on axis 1, but arrays[1] "n 1" has 1 on axis 1',
    ),
    (
        "stack",
        [[array(h, w), array(w, h)]],
        'stack: arrays[0] "h w" has h on axis 0, but arrays[1] "w h" has w on axis 0',
    ),
    (
        "squeeze",
        [array(n, 84), 1],
        'squeeze: a "n 84" has 84 on axis 1, but needs 1 to be squeezed',
    ),
    ("sum", [array(n, d), 2], 'sum: axis 2 is out of range for a "n d", which allows from -2 to 1'),
    (
        "pad",
        [array(h, w, 3), ((1, 1), (1, 1))],
        'pad: pad_width "2 2" must be one (before, after) pair, or one for each of the 3 '
        'axes of array "h w 3"',
    ),
    (
        "multiply",
        [array(n, dtype="uint8"), 1.5, array(n, dtype="uint8")],
        'multiply: the result is float64, which cannot be written into out "n" (uint8)',
    ),
    (
        "sum",
        [array(n, d), 1, None, array(d)],
        'sum: the result "n" has n on axis -1, but out "d" has d on axis -1',
    ),
    (
        "divide",
        [array(batch, d), array(batch)],
        'divide: x1 "*batch d" has d on axis -1, but x2 "*batch" has batch[-1] on axis -1. Axes '
        "line up from the last: write x2[..., None], or pass keepdims=True if it was reduced",
    ),
    ("array", [[[1, 2], [3]]], 'array: the items of a list differ in shape: "2" and "1"'),
]


@pytest.mark.parametrize(("name", "args", "message"), MISTAKES)
def test_wording(name, args, message):
    with pytest.raises(TensorTypeError) as caught:
        call(name, args, {})
    assert str(caught.value) == message


def test_the_checked_subsets():
    assert {"subtract", "ndarray.__sub__", "ndarray.__rsub__", "ndarray.__eq__"} <= BROADCASTING
    assert BROADCASTING.isdisjoint({"ndarray.__matmul__", "ndarray.__neg__", "add.outer"})
    assert BROADCASTING | RESHAPING <= NAMES


def test_numpy_is_not_imported():
    imports = "import sys, shapeful.libraries.numpy; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", imports], check=False).returncode == 0


def test_no_call_form_crashes():
    arrays = [array(), array(n), array(0, 1), array(UNKNOWN, d, 3, dtype="bool"), array(batch, 3)]
    atoms = [*arrays * 3, TensorType(), OPAQUE, None, ..., n, k, -n, UNKNOWN, batch, 0, 1, -1, 2]
    atoms += [10**400, True, 0.5, math.nan, math.inf, 1j, "", "i,j", DTypeOf(dtypes.FLOAT), ALL]
    random = Random(0)

    def anything():
        if random.random() < 0.8:
            return random.choice(atoms)
        items = [anything() for _ in range(random.randint(0, 3))]
        return random.choice(
            (
                items,
                tuple(items),
                Many(tuple(items)),
                Many(random.choice(atoms)),
                slice(random.choice(atoms)),
            )
        )

    for name in sorted(NAMES) * int(os.environ.get("SHAPEFUL_DRAWS", "8")):
        args = [random.choice(atoms[:17]), *(anything() for _ in range(random.randint(0, 3)))]
        args = args[random.random() < 0.3 :]
        keywords = random.sample(
            ("axis", "dtype", "shape", "size", "keepdims"), random.randint(0, 2) // 2
        )
        try:
            result = call(name, args, {keyword: anything() for keyword in keywords})
        except TensorTypeError:
            continue
        for each in result if type(result) in (tuple, list) else [result]:
            each = each.item if isinstance(each, Many) else each
            assert each is OPAQUE or all(type(size) in (int, Expr, Variadic) for size in each.shape)
            assert each is OPAQUE or sum(type(size) is Variadic for size in each.shape) <= 1
