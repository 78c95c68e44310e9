"""Symbolic results, labels and error wording of the rules for arithmetic and layout."""

import pytest

from shapeful.algebra import dtypes
from shapeful.algebra.facts import Facts, equal
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import UNKNOWN, symbol
from shapeful.algebra.types import TensorType, literal_type
from shapeful.errors import DenotationError, ShapeError
from shapeful.rules import infer

n, t, d, k, p, heads = map(symbol, ["n", "t", "d", "k", "p", "heads"])
END = 2**63 - 1


def typed(shape, dtype="float32"):
    return parse_shape(shape).with_dtype(dtypes.BY_NAME[dtype])


def ids(shape):
    return typed(shape, "int64")


def call(name, inputs, attributes):
    """A string is a float tensor's shape, and other Python values are literals."""
    inputs = [
        typed(x)
        if isinstance(x, str)
        else x
        if isinstance(x, TensorType | None)
        else literal_type(x)
        for x in inputs
    ]
    return infer(name, *inputs, **attributes)


IMAGE = "Batch=n Channel=3 Height=t Width=d"

RESULTS = [
    ("Add", ["Batch=n 1 d", "Time=t 1"], {}, "Batch=n Time=t d"),
    ("Add", ["*batch d", "d"], {}, "*batch d"),
    ("Relu", ["*batch d"], {}, "*batch d"),
    ("Softmax", ["Batch=n Batch=n"], {"axis": 0}, "Batch=n Batch=n"),
    ("Softmax", ["Class=k Batch=n"], {"axis": 0}, "Class=k Batch=n"),
    ("Softmax", ["n t"], {"axis": UNKNOWN}, "n t"),
    ("ReduceSum", [IMAGE, (1, -1)], {}, "Batch=n Channel=1 Height=t Width=1"),
    ("ReduceSum", [IMAGE, 1], {"keepdims": 0}, "Batch=n Height=t Width=d"),
    ("ReduceSum", ["*batch d", -1], {"keepdims": 0}, "*batch"),
    ("ReduceSum", ["n 1 d", ids("1")], {}, "_ 1 _"),
    ("ReduceSum", ["n t d", ids("1")], {"keepdims": 0}, "_ _"),
    ("TopK", ["n Class=d", k], {}, "n Class=k; n Class=k"),
    ("Unique", ["n t"], {"outputs": 3}, "_; _; n*t"),
    ("MatMul", ["Batch=n Time=t d", "d Class=k"], {}, "Batch=n Time=t Class=k"),
    ("MatMul", ["*batch d", "d k"], {}, "*batch k"),
    ("MatMul", ["*batch t d", "*batch d k"], {}, "*batch t k"),
    ("Einsum", ["*batch t d"] * 2, {"equation": "...td,...sd->...ts"}, "*batch t t"),
    ("Einsum", ["Row=n d", "Column=k d"], {"equation": "nd,kd"}, "Column=k Row=n"),
    ("Einsum", ["n t d", "t d"], {"equation": "...d,...d", "uneven_ellipses": True}, "n t"),
    ("Inverse", ["n To=d From=d"], {"domain": "com.microsoft"}, "n From=d To=d"),
    ("Reshape", ["n t d", (n, t, heads, d // heads)], {}, "n t heads d//heads"),
    ("Reshape", ["n t d", (n, t, heads, -1)], {}, "n t heads d//heads"),
    ("Reshape", ["n t 24", (n, t, heads, 24 // heads)], {}, "n t heads 24//heads"),
    ("Reshape", ["n t heads d//heads", (n, t, d)], {}, "n t d"),
    ("Reshape", ["n t d", (n, t // 2, 2, d // 4, 4)], {}, "n t//2 2 d//4 4"),
    ("Reshape", ["n t d", (n, t // k, k, d // k, k)], {}, "n t//k k d//k k"),
    ("Reshape", ["n d", (n, k, k, d // k // k)], {}, "n k k (d//k)//k"),
    ("Reshape", ["n d", (n, k, k, d // (k * k))], {}, "n k k d//(k*k)"),
    ("Reshape", ["n t//2 d//2 4", (n, t * d)], {}, "n d*t"),
    ("Reshape", ["n t d", (n * heads, t, d // heads)], {}, "heads*n t d//heads"),
    ("Reshape", ["n t 3*d", (n, t, 3, heads, d // heads)], {}, "n t 3 heads d//heads"),
    ("Reshape", ["n t 3*d", (n, t, 3, heads, -1)], {}, "n t 3 heads d//heads"),
    ("Reshape", ["n p+t d", (-1, d)], {}, "n*p+n*t d"),
    ("Reshape", ["n*p+n*t d", (n, -1, d)], {}, "n p+t d"),
    ("Reshape", ["_ 3 4", (0, -1)], {}, "_ 12"),
    ("Reshape", ["n t 8", (n, UNKNOWN, 2, 4)], {}, "n t 2 4"),
    ("Reshape", ["n t 8", ids("3")], {}, "_ _ _"),
    ("Reshape", ["n t 8", ids("_")], {}, "..."),
    ("Reshape", ["*batch d", (-1, d)], {}, "_ d"),
    ("Reshape", [IMAGE, (0, 3, -1)], {}, "Batch=n Channel=3 d*t"),
    ("Reshape", [IMAGE, (-1, t, d)], {}, "3*n Height=t Width=d"),
    ("Reshape", ["Height=8 Width=4", (4, 8)], {}, "4 8"),
    ("Reshape", ["Batch=1 Class=5", (1, 1, 5)], {}, "1 1 Class=5"),
    ("Flatten", ["Batch=n Channel=d 1 1"], {}, "Batch=n Channel=d"),
    ("Flatten", [IMAGE], {"axis": -1}, "3*n*t Width=d"),
    ("Squeeze", ["n 1"], {}, "..."),
    ("Squeeze", ["2*n 1"], {}, "2*n"),
    ("Unsqueeze", ["*batch Time=t", -1], {}, "*batch Time=t 1"),
    ("Transpose", [IMAGE], {}, "Width=d Height=t Channel=3 Batch=n"),
    ("Transpose", ["n t d"], {"perm": UNKNOWN}, "_ _ _"),
    ("Concat", ["n Time=t", "Batch=n p", "n t"], {"axis": -1}, "Batch=n Time=p+2*t"),
    ("Concat", ["_ t", "n _"], {"axis": 1}, "n _"),
    ("Split", ["n 2*k"], {"axis": 1, "num_outputs": 2}, "n k; n k"),
    ("Split", ["t"], {"num_outputs": 2}, "(t+1)//2; t//2"),
    ("Split", ["t", (t // 2, t // 2)], {}, "t//2; t//2"),
    ("Split", ["t", (1, UNKNOWN)], {}, "1; t-1"),
    ("Slice", ["n t", 1, END, 1], {}, "n t-1"),
    ("Slice", ["n t", -1, -END, 1, -1], {}, "n t"),
    ("Slice", ["n t", 0, k, 1], {}, "n min(k,t)"),
    ("Slice", ["n t", ids("1"), END, 1], {}, "n _"),
    ("Slice", ["n t", ids("_"), ids("_"), 1], {}, "n _"),
    ("Pad", [IMAGE, (1, k), None, -1], {}, "Batch=n Channel=3 Height=t Width=d+k+1"),
    ("Pad", ["n t", (0, UNKNOWN, 0, 1)], {"mode": UNKNOWN}, "n _"),
    ("Tile", ["n Time=t", (2, k)], {}, "2*n Time=k*t"),
    ("Expand", ["Time=t 1", (n, 1, d)], {}, "n Time=t d"),
    ("Gather", ["Word=k Feature=d", ids("Batch=n t")], {}, "Batch=n t Feature=d"),
    ("Gather", [IMAGE, (2, 1)], {"axis": 1}, "Batch=n Channel=2 Height=t Width=d"),
    ("Gather", ["k d", ids("*batch")], {}, "*batch d"),
    ("OneHot", [ids("Batch=n"), k, (0.0, 1.0)], {}, "Batch=n k"),
    ("Range", [p, p + t, 1], {}, "t"),
    ("Range", [0, t, 2], {}, "(t+1)//2"),
    ("Range", [t - 1, -1, -1], {}, "t"),
    ("Range", [0.0, t, 1.0], {}, "t"),
    ("Range", [0.2, 1.2, 0.5], {}, "2"),
    ("ConstantOfShape", [(n, UNKNOWN)], {}, "n _"),
]


@pytest.mark.parametrize(("name", "inputs", "attributes", "result"), RESULTS)
def test_results(name, inputs, attributes, result):
    found = call(name, inputs, attributes)
    assert "; ".join(each.shape_text(exact=True) for each in found) == result


@pytest.mark.parametrize("last", [d // heads, -1])
def test_a_reshape_establishes_divisibility(last):
    with Facts().in_force():
        assert not equal(heads * (d // heads), d)
        (split,) = call("Reshape", ["n t d", (n, t, heads, last)], {})
        assert equal(heads * (d // heads), d)
        assert call("Reshape", [split, (n, t, -1)], {})[0].shape == (n, t, d)


@pytest.mark.parametrize(
    ("shape", "asked", "unproved", "proved"),
    [
        ("n t d", (-1, t, d // heads), "_ t d//heads", "heads*n t d//heads"),
        ("n t d", (n, -1, heads, d // heads), "n _ heads d//heads", "n t heads d//heads"),
        ("n t d", (n, t, -1, d // heads), "n t _ d//heads", "n t heads d//heads"),
        ("n t heads d//heads", (-1, d), "_ d", "n*t d"),
    ],
)
def test_a_left_over_size_that_rests_on_divisibility(shape, asked, unproved, proved):
    assert call("Reshape", [shape, asked], {})[0].shape_text() == unproved
    with Facts().in_force() as facts:
        facts.assume_equal(d % heads, 0)
        assert call("Reshape", [shape, asked], {})[0].shape_text() == proved


def test_blocks_come_back_whole():
    with Facts().in_force():
        blocks = call("SpaceToDepth", [IMAGE], {"blocksize": 2})
        assert call("DepthToSpace", blocks, {"blocksize": 2})[0].shape_text() == IMAGE


def test_the_denotation_follows_the_data():
    image = typed("n 3")._replace(denotation="Image")
    for name, rest in {"Relu": [], "Mul": [2], "Reshape": [-1], "Gather": [0]}.items():
        assert call(name, [image, *rest], {})[0].denotation == "Image"
    for name, rest in {"Greater": [0], "ArgMax": [], "Shape": [], "MatMul": ["3 5"]}.items():
        assert call(name, [image, *rest], {})[0].denotation is None
    for name, attributes in {"Add": {}, "Concat": {"axis": 0}}.items():
        with pytest.raises(DenotationError, match="denotes Image, but"):
            call(name, [image, image._replace(denotation="Audio")], attributes)


SHAPE_ERRORS = [
    (
        "MatMul",
        ["n t d", "n t d"],
        {},
        'A "n t d" has d on axis -1, but B "n t d" has t on axis -2. If B is transposed, swap '
        "its last two axes",
    ),
    (
        "Gemm",
        ["n 4", "8 4"],
        {},
        'A "n 4" has 4 on axis 1, but B "8 4" has 8 on axis 0. It would fit with transB=True',
    ),
    (
        "Gemm",
        ["n 4", "4 8", "4"],
        {},
        'C "4" has 4 on axis -1, but the product "n 8" has 8 on axis -1',
    ),
    (
        "Einsum",
        ["n t", "d k"],
        {"equation": "ij,jk"},
        'Inputs[0] "n t" has t on axis 1, but Inputs[1] "d k" has d on axis 0. Both are \'j\' in '
        "the equation",
    ),
    (
        "Einsum",
        ["n t d", "n k d"],
        {"equation": "...d,...d"},
        "the '...' of Inputs[0] \"n t\" has t on axis -1, but the '...' of Inputs[1] \"n k\" has k "
        "on axis -1",
    ),
    (
        "Einsum",
        ["n t d", "t d"],
        {"equation": "...d,...d"},
        "the '...' of Inputs[0] \"n t\" and the '...' of Inputs[1] \"t\" must have the same number "
        "of axes",
    ),
    ("Det", ["n t"], {}, 'X "n t" has t on axis -1, but needs n to be square'),
    (
        "Reshape",
        ["n 16 5 5", (0, 256)],
        {},
        'data "n 16 5 5" has 400*n elements, but "n 256" has 256*n elements',
    ),
    (
        "Reshape",
        ["_ 3 4", (5, 5)],
        {},
        'data "_ 3 4" has a multiple of 12 elements, but "5 5" has 25 elements',
    ),
    (
        "Reshape",
        ["n 10", (n, 3, -1)],
        {},
        'data "n 10" has 10*n elements, which the 3*n of the other axes in shape (n, 3, -1) '
        "does not divide",
    ),
    (
        "Reshape",
        ["n t d", (n, t, heads, d // heads + 1)],
        {},
        'data "n t d" has d*n*t elements, but "n t heads d//heads+1" has '
        "(d//heads)*heads*n*t+heads*n*t elements",
    ),
    (
        "Reshape",
        ["n t d", (n, k, d)],
        {},
        'data "n t d" has d*n*t elements, but "n k d" has d*k*n elements',
    ),
    ("Squeeze", ["n 3 1", 1], {}, 'data "n 3 1" has 3 on axis 1, but needs 1 to be squeezed'),
    (
        "Transpose",
        ["n t d"],
        {"perm": (0, 1, 1)},
        'perm (0, 1, 1) must name each of the 3 axes of data "n t d" once, counting from 0',
    ),
    (
        "Concat",
        ["_ t d", "n t d", "k t d"],
        {"axis": 2},
        'inputs[1] "n t d" has n on axis 0, but inputs[2] "k t d" has k on axis 0',
    ),
    (
        "Split",
        ["n 10", (3, 4)],
        {"axis": 1},
        'split (3, 4) adds up to 7, but axis 1 of input "n 10" is 10',
    ),
    (
        "Pad",
        ["n t", (1, 1)],
        {},
        "pads (1, 1) must have length 4: all the starts, then all the ends, for the padded axes"
        ' of data "n t"',
    ),
    (
        "Expand",
        ["n 1", (-1, 4)],
        {},
        "shape (-1, 4) holds -1. To keep the size of an axis, write 1",
    ),
    (
        "Gather",
        ["n 3", (3,)],
        {"axis": 1},
        'index 3 is out of range for axis 1 of data "n 3", which has 3',
    ),
    ("TopK", ["n 3", 5], {}, 'K is 5, but X "n 3" has only 3 on axis -1'),
]
LABEL_ERRORS = [
    (
        "Softmax",
        ["Batch=n Class=10"],
        {"axis": 0},
        'axis 0 runs along the only Batch axis of input "Batch=n Class=10", so it would mix the'
        " examples",
    ),
    (
        "LogSoftmax",
        ["Class=k Batch=n"],
        {"axis": 0, "opset": 11},
        'axis 0 runs along the only Batch axis of input "Class=k Batch=n", so it would mix the '
        "examples",
    ),
    (
        "MatMul",
        ["n Time=8", "Feature=8 k"],
        {},
        'Time on axis -1 of A "n Time=8" meets Feature on axis -2 of B "Feature=8 k"',
    ),
    (
        "Einsum",
        ["Time=8", "Feature=8"],
        {"equation": "i,i"},
        'Time on axis 0 of Inputs[0] "Time=8" meets Feature on axis 0 of Inputs[1] "Feature=8"',
    ),
    (
        "Concat",
        ["Height=8 d", "Width=8 d"],
        {"axis": 0},
        'Height on axis 0 of inputs[0] "Height=8 d" meets Width on axis 0 of inputs[1] "Width=8 d"',
    ),
    (
        "SpaceToDepth",
        ["n 8 8 Channel=8"],
        {"blocksize": 2},
        'input "n 8 8 Channel=8" has Channel on axis 3, but needs it on axis 1',
    ),
]


@pytest.mark.parametrize(("name", "inputs", "attributes", "message"), SHAPE_ERRORS + LABEL_ERRORS)
def test_errors(name, inputs, attributes, message):
    kind = ShapeError if (name, inputs, attributes, message) in SHAPE_ERRORS else DenotationError
    with pytest.raises(kind) as raised:
        call(name, inputs, attributes)
    assert str(raised.value) == f"{name}: {message}"
