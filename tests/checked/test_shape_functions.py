from random import Random

import numpy as np
import pytest

import shapeful as sf
from shapeful import DTypeError, ShapeError, Tensor, TensorTypeError, checked, op
from shapeful.algebra import dtypes
from shapeful.algebra.parser import ShapeSyntaxError, parse_shape
from shapeful.algebra.size import UNKNOWN, symbol
from shapeful.rules.shape_functions import NAMES, evaluate, parameters_used
from tests.checked.helpers import array, refused, tensor


def typed(text):
    return parse_shape(text)._replace(dtype=dtypes.BOOL)


ARGUMENTS = {
    "x": typed("n c h w"),
    "ids": typed("b t"),
    "any": typed("*batch d"),
    "xs": (typed("a d"), typed("b d")),
    "k": 2,
    "s": symbol("s"),
    "ks": (2, 4),
    "lost": UNKNOWN,
    "none": None,
    "self.stride": 3,
}


@pytest.mark.parametrize(
    ("name", "text", "shape"),
    [
        ("PoolShape", "x, kernel_shape=(k, k), strides=(k, k)", "n c h//2 w//2"),
        ("PoolShape", "x, kernel_shape=ks, strides=ks, ceil_mode=True", "n c (h+1)//2 (w+3)//4"),
        ("PoolShape", "x, kernel_shape=(k,) * (x.ndim - 2), pads=none", "n c h-1 w-1"),
        ("PoolShape", "x, kernel_shape=[3, 3], auto_pad='SAME_UPPER'", "n c h w"),
        ("PoolShape", "x, kernel_shape=(1, 1), strides=(self.stride, 1)", "n c (h+2)//3 w"),
        ("PoolShape", "x, kernel_shape=(lost, 1)", "n c _ w"),
        ("PoolShape", "x, kernel_shape=x.shape[2:]", "n c 1 1"),
        ("KeepOrReduceDims", "x, axes=(k,), keepdims=False", "n c w"),
        ("KeepOrReduceDims", "x, (-1, 0)", "1 c h 1"),
        ("KeepOrReduceDims", "x, axes=none, keepdims=0", ""),
        ("KeepOrReduceDims", "any, axes=-1, keepdims=False", "*batch"),
        ("GatheredShape", "x, ids, axis=1", "n b t h w"),
        ("GatheredShape", "x, 0", "c h w"),
        ("GatheredShape", "x, lost", "... c h w"),
        ("Reverse", "x", "w h c n"),
        ("Reverse", "x, perm=(0, *(2, 3), 1)", "n h w c"),
        ("Reverse", "Reverse(ids)", "b t"),
        ("Reverse", "lost", "..."),
        ("PaddedShape", "ids, pads=(0, {k}) + (1, s)", "b+1 s+t+2"),
        ("SlicedShape", "ids, starts=(1,), ends=(ids.shape[-1],), axes=(1,)", "b t-1"),
        ("TiledShape", "ids, (len(xs), len(x))", "2*b n*t"),
        ("TiledShape", "ids, (any.shape[-1], any.shape[0])", "b*d _"),
        ("FlattenedShape", "x, axis=ks[0]", "c*n h*w"),
        ("UnsqueezeShape", "ids, axes=(0, -1)", "1 b t 1"),
        ("AddGivenAxisSize", "*xs, xs[0], axis=0", "2*a+b d"),
        ("AddGivenAxisSize", "ids, *lost, axis=0", "..."),
    ],
)
def test_results(name, text, shape):
    result = evaluate(name, text, ARGUMENTS)
    assert result.shape_text() == shape
    assert result.dtype == (dtypes.ANY if text == "lost" else dtypes.BOOL)


@pytest.mark.parametrize("name", NAMES)
def test_nothing_need_be_known(name):
    text = {
        "PoolShape": "x, kernel_shape=a, strides=b",
        "Reverse": "x, perm=a",
        "SlicedShape": "x, a, b",
        "FlattenedShape": "x, axis=a",
        "AddGivenAxisSize": "x, b, axis=a",
    }.get(name, "x, a")
    for arguments in ({}, {"x": typed("2 3 4")}):
        result = evaluate(name, text, arguments)
        assert result.variadic_at is not None or "_" in result.shape_text()


def test_parameters_used():
    text = "Reverse(x), kernel_shape=(k + 1, y.shape[i]), strides=self.strides"
    assert parameters_used("PoolShape", text) == {"x", "k", "y", "i", "self"}


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("Reverse", "", "data is missing"),
        ("Reverse", "n h w", "write an argument list"),
        ("Reverse", "x) + (y", "write an argument list"),
        ("Reverse", "x) #", "write an argument list"),
        ("Reverse", "x, y", "2 positional arguments are too many; Reverse takes data, perm=..."),
        ("Reverse", "x, axes=(1, 0)", "there is no keyword 'axes'"),
        ("Reverse", "x, data=x", "data is given twice"),
        ("Reverse", "*xs", "without `*`"),
        ("Reverse", "open('f')", "is not a size"),
        ("Reverse", "x, perm=(k / 2,)", "write `//`"),
        ("PoolShape", "x", "kernel_shape is missing"),
        ("AddGivenAxisSize", "axis=0", "inputs is missing"),
        ("Reverse", "x, perm=" + "-" * 200 + "1", "nests more than"),
    ],
)
def test_malformed(name, text, advice):
    with refused(ShapeSyntaxError, advice):
        getattr(sf, name)[Tensor, text]


def test_errors_name_the_parameters():
    with refused(ShapeError, 'xs[1] "b d"'):
        evaluate("AddGivenAxisSize", "*xs, axis=1", ARGUMENTS)
    with refused(ShapeError, "kernel_shape must be a tuple of ints, not 2"):
        evaluate("PoolShape", "x, kernel_shape=k", ARGUMENTS)


def test_any_text_gives_only_our_errors():
    random = Random(0)
    atoms = [
        *ARGUMENTS,
        "0",
        "1",
        "-1",
        "9",
        "2.5",
        "'a'",
        "None",
        "True",
        "()",
        "_",
        "...",
        "2**62",
    ]
    forms = (
        "({},) ({},{}) {}+{} {}*{} {}//{} ({}).shape {}[{}] {}[{}:] len({}) (*{},) -{} Reverse({})"
    )
    keywords = "axis axes perm keepdims kernel_shape strides pads auto_pad steps mode ceil_mode"

    def expression(depth):
        if not depth or random.random() < 0.4:
            return random.choice(atoms)
        return random.choice(forms.split()).format(expression(depth - 1), expression(depth - 1))

    passed = 0
    for _ in range(4000):
        parts = [random.choice(["x", "ids", "any", expression(2)])]
        parts += [expression(2) for _ in range(random.choice((0, 0, 1, 1, 2)))]
        parts += [f"{key}={expression(2)}" for key in random.sample(keywords.split(), 1)][
            : random.randint(0, 1)
        ]
        try:
            passed += bool(evaluate(random.choice(list(NAMES)), ", ".join(parts), ARGUMENTS))
        except TensorTypeError:
            continue
    assert passed > 100


def test_checked_agrees_with_the_operator():
    @checked
    def shrink(x: Tensor, k) -> sf.PoolShape[Tensor, "x, kernel_shape=(k, k), strides=(k, k)"]:
        return op.MaxPool(x, kernel_shape=(2, 2), strides=(2, 2))

    x = tensor(1, 3, 7, 9)
    for _ in range(2):
        assert shrink(x, 2).shape == (1, 3, 3, 4)
        with refused(ShapeError, 'shrink: the result "1 3 3 4" has 3 on axis 2, but "1 3 2 3"'):
            shrink(x, 3)
        with refused(ShapeError, "kernel_shape must be a tuple of ints"):
            shrink(x, 2.0)


def test_lists_are_read_before_the_call_and_the_dtype_is_kept():
    @checked
    def join(xs: list[np.ndarray], dtype) -> sf.AddGivenAxisSize[np.ndarray, "*xs, axis=0"]:
        return np.concatenate([xs.pop(), xs.pop()]).astype(dtype)

    assert join([array(2), array(3)], np.float32).shape == (5,)
    with refused(DTypeError):
        join([array(2), array(3)], np.float64)


def test_a_tensor_may_hold_the_axes():
    @checked
    def total(x: Tensor, axes: Tensor) -> sf.KeepOrReduceDims[Tensor, "x, axes"] | None:
        return tensor(1, 3) if axes.item() < 2 else None

    total(tensor(2, 3), sf.tensor([0]))
    assert total(tensor(2, 3), sf.tensor([5])) is None
    with refused(ShapeError):
        total(tensor(2, 3), sf.tensor([1]))
