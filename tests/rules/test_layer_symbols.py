"""What the rules of neural layers say of symbols and labels, and how they word their errors."""

# The tables keep a case to a line.
# ruff: noqa: E501

from itertools import product

import pytest

from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import UNKNOWN, substitute, symbol
from shapeful.algebra.types import literal_type
from shapeful.errors import DenotationError, ShapeError
from shapeful.rules.engine_differences import engine_may_differ
from shapeful.rules.operator import infer

K, S, HEADS = map(symbol, ("k", "s", "heads"))
MICROSOFT = {"domain": "com.microsoft"}
HALVING = {"kernel_shape": (2, 2), "strides": (2, 2)}
IMAGE = "Batch=n Channel=3 Height=h Width=w"


def types(inputs):
    """A string is a shape, and a tuple or a number is a literal."""
    return [
        each if each is None else parse_shape(each) if isinstance(each, str) else literal_type(each)
        for each in inputs
    ]


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "wanted"),
    [
        ("Conv", ["n 3 h w", "8 3 7 7"], {"strides": (2, 2), "pads": (3,) * 4}, "n 8 (h+1)//2 (w+1)//2"),
        ("Conv", ["n c w", "m c k"], {"strides": (S,), "auto_pad": "SAME_UPPER"}, "n m (w+s-1)//s"),
        ("Conv", ["n c w", "c 1 2*k+1"], {"group": symbol("c"), "pads": (K, K)}, "n c w"),
        ("Conv", [IMAGE, "8 3 3 3"], {}, "Batch=n Channel=8 Height=h-2 Width=w-2"),
        ("Conv", ["n RGB=3 w", "8 3 1"], {}, "n 8 w"),
        ("Conv", ["...", "8 3 3 3"], {}, "_ 8 _ _"),
        ("Conv", ["n 3 _ w", "8 3 3 3"], {}, "n 8 _ w-2"),
        ("Conv", ["n 3 h w", "8 3 3 3"], {"pads": UNKNOWN}, "n 8 _ _"),
        ("Conv", ["n 3 h w", "8 3 3 3"], {"auto_pad": UNKNOWN}, "n 8 _ _"),
        ("Conv", ["n 3 h w", "8 3 1 1"], {"strides": (UNKNOWN, 1), "group": UNKNOWN}, "n 8 _ w"),
        ("NhwcConv", ["n h w Channel=3", "8 1 3 3"], MICROSOFT, "n h w-2 Channel=8"),
        ("ConvTranspose", ["n 8 h w", "8 4 2 2"], {"strides": (2, 2)}, "n 4 2*h 2*w"),
        ("ConvTranspose", ["n 8 w", "8 2 1"], {"strides": (2,), "auto_pad": "SAME_LOWER", "group": 2}, "n 4 2*w"),
        ("MaxPool", [IMAGE], HALVING, "Batch=n Channel=3 Height=h//2 Width=w//2"),
        ("MaxPool", ["n c h w"], {**HALVING, "ceil_mode": 1}, "n c (h+1)//2 (w+1)//2"),
        ("MaxPool", ["n c w"], {"kernel_shape": (K,), "strides": (K,)}, "n c w//k"),
        ("MaxPool", ["n c w"], {"kernel_shape": (K,), "strides": (K,), "ceil_mode": 1}, "n c (w+k-1)//k"),
        ("MaxPool", ["n c w"], {"kernel_shape": (1,), "strides": (2,), "ceil_mode": 1}, "n c (w+1)//2"),
        ("MaxPool", ["n c 8 9"], {**HALVING, "ceil_mode": UNKNOWN}, "n c 4 _"),
        ("MaxPool", ["n c h w"], {"kernel_shape": UNKNOWN}, "n c _ _"),
        ("GlobalAveragePool", [IMAGE], {}, "Batch=n Channel=3 Height=1 Width=1"),
        ("MaxUnpool", ["n c h w", "n c h w"], HALVING, "n c 2*h 2*w"),
        ("Col2Im", ["n 12 h*w", (2 * symbol("h"), 2 * symbol("w")), (2, 2)], {"strides": (2, 2)}, "n 3 2*h 2*w"),
        ("Resize", [IMAGE, None, (1, 1, 1.5, 0.5)], {}, "Batch=n Channel=3 Height=3*h//2 Width=w//2"),
        ("Resize", ["n c h 10", None, (1.0, 1.0, 0.7, 0.7)], {"mode": UNKNOWN}, "n c _ 6"),
        ("Resize", ["n c h w", None, (1, 1, K, K)], {}, "n c h*k k*w"),
        ("Resize", ["n c h w", None, "2"], {"axes": (2, 3)}, "n c _ _"),
        ("Resize", ["n c h w", "0", "0", (K, 9)], {"axes": (-2, -1)}, "n c k 9"),
        ("GridSample", [IMAGE, "n a b 2"], {}, "Batch=n Channel=3 Height=a Width=b"),
        ("RoiAlign", [IMAGE, "r 4", "r"], {"output_height": 7}, "r Channel=3 Height=7 Width=1"),
        ("ImageDecoder", ["bytes"], {"pixel_format": "Grayscale"}, "_ _ 1"),
        ("BatchNormalization", ["n _ h w", *["8"] * 4], {}, "n 8 h w"),
        ("InstanceNormalization", ["n c *space", "c", "c"], {}, "n c *space"),
        ("LayerNormalization", ["*batch d", "d", "d"], {}, "*batch d"),
        ("GroupNorm", ["n h w 8", "8", "8"], {"groups": 2, "activation": 0, **MICROSOFT}, "n h w 8"),
        ("SkipGroupNorm", ["n h w c", "c", "c", "n c"], {"groups": 2, "activation": 0, **MICROSOFT}, "n h w c"),
        ("Attention", ["n t d", "n s d", "n s d"], {"q_num_heads": HEADS, "kv_num_heads": HEADS}, "n t d"),
        ("Attention", ["n 8 t d", "n 2 t d", "n 2 t e", "t p+t", "n 2 p d", "n 2 p e"], {"outputs": 4}, "n 8 t e, n 2 p+t d, n 2 p+t e, n 8 t p+t"),
        ("LSTM", ["Time=t Batch=n d", "1 4*e d", "1 4*e e"], {}, "Time=t 1 Batch=n e, 1 Batch=n e, 1 Batch=n e"),
        ("GRU", ["n t d", "2 24 d", "2 24 8"], {"layout": 1, "direction": UNKNOWN}, "n t 2 8, n 2 8"),
        ("SoftmaxCrossEntropyLoss", ["Batch=n v t", "n t"], {"reduction": "none"}, "Batch=n t"),
    ],
)  # fmt: skip
def test_symbolic_results(name, inputs, attributes, wanted):
    found = infer(name, *types(inputs), **attributes)
    assert [each.dims for each in found] == [parse_shape(text).dims for text in wanted.split(", ")]


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("Conv", ["n 224 224 3", "8 3 3 3"], {}, 'X "n 224 224 3" has 224 channels, but W "8 3 3 3" takes 3. X looks channels-last: transpose it with perm=(0, 3, 1, 2)'),
        ("Conv", ["3 h w", "8 3 3 3"], {}, 'X "3 h w" must have 4 axes, like W "8 3 3 3". If it is one example, add a batch axis with [None]'),
        ("Conv", ["n 8 w", "8 4 3"], {"group": 3}, 'X "n 8 w" has 8 channels, but W "8 4 3" takes 12 with group=3'),
        ("Conv", ["n 12 w", "8 4 3"], {"group": 3}, 'with group=3, axis 0 of W "8 4 3", 8, is not a multiple of 3'),
        ("Conv", ["n 3 w", "8 3 3", "3"], {}, 'B "3" has 3 on axis 0, but needs 8 to match the filters of W "8 3 3"'),
        ("Conv", ["n 3 h w", "8 3 3 3"], {"pads": (1, 1)}, 'pads (1, 1) must have 4 values, since X "n 3 h w" has 2 spatial axes: first all the beginnings, then all the ends'),
        ("Conv", ["n 3 w", "8 3 3"], {"pads": (1, 1), "auto_pad": "VALID"}, "give pads (1, 1) or auto_pad 'VALID', not both"),
        ("MaxPool", ["n 3 4 4"], {"kernel_shape": (7, 7), "pads": (1,) * 4}, 'X "n 3 4 4" has 4 on axis 2 (6 with its pads), but the window spans 7'),
        ("MaxPool", ["n 3 w"], {"kernel_shape": (2,), "auto_pad": "SAME"}, "auto_pad must be one of 'NOTSET', 'SAME_UPPER', 'SAME_LOWER', 'VALID', not 'SAME'"),
        ("GlobalMaxPool", ["n 3 0"], {}, 'X "n 3 0" is empty on axis 2. Only the batch may be'),
        ("BatchNormalization", ["n t 8", *["8"] * 4], {}, 'X "n t 8" has t channels, but scale "8" is for 8. X looks channels-last: transpose it with perm=(0, 2, 1)'),
        ("Resize", ["n c h w", None, (2.0, 2.0)], {}, 'scales (2.0, 2.0) has 2 values, but needs 4: one for each axis of X "n c h w"'),
        ("Attention", ["n t 8"] * 3, {}, 'Q "n t 8" has 3 axes, so q_num_heads must say how many heads it holds'),
        ("Attention", ["n 2 t 8"] * 3, {"q_num_heads": 2}, 'Q "n 2 t 8" has an axis of heads, so leave out q_num_heads and kv_num_heads'),
        ("Attention", ["n 2 t 8", "n 2 s 4", "n 2 s 8"], {}, 'Q "n 2 t 8" has heads of size 8, but K "n 2 s 4" has heads of size 4'),
        ("LSTM", ["t n 5", "1 24 5", "1 24 8"], {}, 'W "1 24 5" has 24 on axis 1, but needs 32 for 4 gates of hidden size 8'),
        ("SoftmaxCrossEntropyLoss", ["n t v", "n t"], {}, 'scores "n t v" has v on axis 2, but labels "n t" has t on axis 1. The classes belong on axis 1: transpose with perm=(0, 2, 1)'),
    ],
)  # fmt: skip
def test_wording(name, inputs, attributes, message):
    with pytest.raises(ShapeError) as caught:
        infer(name, *types(inputs), **attributes)
    assert str(caught.value) == f"{name}: {message}"


@pytest.mark.parametrize(
    ("name", "inputs", "ending"),
    [
        ("Conv", ["Batch=n 8 8 Channel=8", "4 8 3 3"], "Transpose it with perm=(0, 3, 1, 2)"),
        ("GlobalMaxPool", ["t Batch=n c"], "Transpose it with perm=(1, 0, 2)"),
        ("GlobalMaxPool", ["Channel=c Batch=n t"], "Transpose it with perm=(1, 0, 2)"),
        ("GlobalMaxPool", ["Channel=3 h w"], "add a batch axis with [None]"),
        ("RNN", ["Batch=n t 4", "1 8 4", "1 8 8"], "Transpose it with perm=(1, 0, 2)"),
    ],
)
def test_labels_on_the_wrong_axis(name, inputs, ending):
    with pytest.raises(DenotationError) as caught:
        infer(name, *types(inputs))
    assert str(caught.value).endswith(ending)


@pytest.mark.parametrize(
    ("name", "rest"),
    [("Conv", ["8 3 1 1"]), ("GlobalMaxPool", []), ("Resize", [None, (1, 1, 2, 2)])],
)
def test_the_denotation_stays(name, rest):
    picture = parse_shape(IMAGE)._replace(denotation="Image")
    assert infer(name, picture, *types(rest))[0].denotation == "Image"


def test_a_symbolic_pool_is_exact_at_every_length():
    for kernel, stride, before, after, ceil_mode in product(
        (1, 2, 3), (1, 2, 3), (0, 1), (0, 1), (0, 1)
    ):
        window = {"kernel_shape": (kernel,), "strides": (stride,), "pads": (before, after)}
        (y,) = infer("MaxPool", parse_shape("n c w"), ceil_mode=ceil_mode, **window)
        for length in range(3, 10):
            end = length + after - kernel + 1
            starts = range(-before, min(end + stride - 1, length) if ceil_mode else end, stride)
            assert substitute(y.shape[2], {"w": length}) == len(starts)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "differs"),
    [
        ("MaxPool", ["1 1 8"], {"kernel_shape": (3,), "dilations": (2,), "auto_pad": "SAME_UPPER"}, True),
        ("MaxPool", ["1 1 4"], {"kernel_shape": (3,), "strides": (2,), "auto_pad": "VALID", "ceil_mode": 1}, True),
        ("MaxPool", ["1 1 2"], {"kernel_shape": (3,), "strides": (2,)}, True),
        ("MaxPool", ["n c h w"], HALVING, False),
        ("Conv", ["1 1 3", "1 1 1"], {"pads": (-1, 0)}, True),
        ("ConvTranspose", ["1 1 3", "1 1 1"], {"strides": (2,), "auto_pad": "SAME_UPPER"}, True),
        ("ConvTranspose", ["1 1 3", "1 1 2"], {"strides": (2,), "auto_pad": "SAME_UPPER"}, False),
        ("Resize", ["10", None, (0.7,)], {}, True),
        ("Resize", ["11", None, (0.7,)], {}, False),
        ("Resize", ["h", None, (2.0,)], {}, False),
        ("Slice", ["5", (4,), (2**63 - 1,), (0,), (-1,)], {}, True),
        ("Slice", ["5", (0,), (2**63 - 1,), (0,), (1,)], {}, False),
        ("Range", [0.2, 1.2, 0.5], {}, True),
        ("Range", [0.0, 8.0, 2.0], {}, False),
        ("Relu", ["5"], {}, False),
    ],
)  # fmt: skip
def test_corners(name, inputs, attributes, differs):
    assert engine_may_differ(name, types(inputs), attributes) is differs
