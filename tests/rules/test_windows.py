"""Convolutions and pools, held against onnxruntime."""

from math import prod

import numpy as np
import pytest

from shapeful.rules.engine_differences import engine_may_differ
from tests.rules.oracle import agree, array, assert_both_kinds, int64, sizes, spoil, type_of

MICROSOFT = "com.microsoft"
AUTO_PADS = ("SAME_UPPER", "SAME_LOWER", "VALID")


def window(random, kernel, *, dilations=True, auto_pad=True):
    """Attributes for a kernel. Pads stay below it, as onnxruntime's pools demand."""
    count = len(kernel)
    attributes = {}
    if random.random() < 0.7:
        attributes["strides"] = sizes(random, count + (random.random() < 0.05), 1, 3)
    if dilations and random.random() < 0.4:
        attributes["dilations"] = sizes(random, count, random.random() > 0.05, 2)
    if auto_pad and random.random() < 0.3:
        attributes["auto_pad"] = random.choice((*AUTO_PADS * 3, "SAME"))
    elif random.random() < 0.7:
        attributes["pads"] = tuple(random.randrange(size) for size in kernel * 2)
    return attributes


def leaves_gaps(attributes):
    """With SAME, onnxruntime's pools may then refuse. Eager calls take a detour."""
    pairs = zip(attributes.get("strides", ()), attributes["kernel_shape"], strict=False)
    return "auto_pad" in attributes and any(stride > kernel for stride, kernel in pairs)


def channels_last(shape):
    return (*shape[:1], *shape[2:], *shape[1:2])


def quantised(dtype="uint8"):
    return array(()), array((), dtype)


@pytest.mark.parametrize(
    ("name", "opset"),
    [("MaxPool", None), ("MaxPool", 8), ("AveragePool", None), ("AveragePool", 11), ("LpPool", 18)],
)
def test_pools(name, opset):
    def draw(random):
        kernel = sizes(random, random.randint(1, 3), 1, 4)
        x = array(spoil(random, sizes(random, 2) + sizes(random, len(kernel), 2, 9), 0.1))
        attributes = window(random, kernel, dilations=opset in (None, 18))
        attributes["kernel_shape"] = kernel
        if opset != 8:
            attributes["ceil_mode"] = random.randint(0, 1)
        if engine_may_differ(name, [type_of(x)], attributes) or leaves_gaps(attributes):
            return None
        outputs = 2 if name == "MaxPool" else 1
        return agree(name, x, opset=opset, outputs=outputs, exact=True, **attributes)

    assert_both_kinds(draw)


@pytest.mark.parametrize("name", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
def test_global_pools(name):
    assert_both_kinds(lambda r: agree(name, array(sizes(r, r.randint(1, 5))), exact=True), 15)


@pytest.mark.parametrize("name", ["QLinearAveragePool", "QLinearGlobalAveragePool"])
def test_quantised_pools(name):
    def draw(random):
        x = array(sizes(random, random.randint(2, 4), 3, 7), "uint8")
        attributes = {"channels_last": random.randint(0, 1)}
        if "Global" not in name:
            kernel = sizes(random, max(x.ndim - 2, 1), 1, 3)
            attributes |= {"kernel_shape": kernel, **window(random, kernel, dilations=False)}
        if engine_may_differ(name, [type_of(x)], attributes):
            return None
        return agree(
            name, x, *quantised(), *quantised(), domain=MICROSOFT, exact=True, **attributes
        )

    assert_both_kinds(draw, 30)


def convolution(random, count):
    """Shapes for X, W and B, and attributes."""
    batch, depth, filters = sizes(random, 3)
    group, kernel = random.randint(1, 3), sizes(random, count, 1, 3)
    attributes = {"group": group, **window(random, kernel)}
    if "SAME" in attributes.get("auto_pad", ""):
        attributes.pop("dilations", None)
    if random.random() < 0.3:
        attributes["kernel_shape"] = spoil(random, kernel) or None
    x = spoil(random, (batch, depth * group, *sizes(random, count, 2, 9)), 0.15)
    w = spoil(random, (filters * group, depth, *kernel), 0.15)
    return x, w, (filters * group,), attributes


@pytest.mark.parametrize("opset", [None, 10])
def test_conv(opset):
    def draw(random):
        x, w, b, attributes = convolution(random, random.randint(1, 3))
        bias = array(spoil(random, b, 0.1)) if random.random() < 0.5 else None
        numbers = {0: [1], 1: ...}
        return agree(
            "Conv", array(x), array(w), bias, opset=opset, exact=True, numbers=numbers, **attributes
        )

    assert_both_kinds(draw)


def test_conv_integer():
    def draw(random):
        x, w, _, attributes = convolution(random, random.randint(1, 2))
        zero = array(random.choice(((), (), (1,), (2,))), "uint8")
        return agree("ConvInteger", array(x, "uint8"), array(w, "uint8"), zero, **attributes)

    assert_both_kinds(draw, 30)


@pytest.mark.parametrize("domain", ["", MICROSOFT])
def test_qlinear_conv(domain):
    def draw(random):
        x, w, b, attributes = convolution(random, random.randint(1, 2))
        if domain:
            x, attributes["channels_last"] = channels_last(x), 1
        overlooked = len(attributes.get("strides", ())) > len(x) - 2
        per_filter = spoil(random, random.choice(((), b)), 0.1)
        return agree(
            "QLinearConv",
            *(array(x, "uint8"), *quantised()),
            *(array(w, "uint8"), array(per_filter), array(per_filter, "uint8")),
            *(*quantised(), array(b, "int32")),
            domain=domain,
            forbidden=overlooked,
            **attributes,
        )

    assert_both_kinds(draw, 30)


def test_fused_conv():
    def draw(random):
        n, c, m, h = sizes(random, 4, 3, 6)
        inputs = (n, c, h, h), (m, c, 3, 3), (m,), spoil(random, (n, m, h - 2, h - 2))
        return agree("FusedConv", *map(array, inputs), domain=MICROSOFT, activation="Relu")

    assert_both_kinds(draw, 15)


def test_conv_transpose():
    def draw(random):
        x, w, _, attributes = convolution(random, count := random.randint(1, 2))
        w = (*x[1:2], *w[1:]) if random.random() < 0.9 else w
        bias = array(spoil(random, (prod(w[1:2]) * attributes["group"],), 0.1))
        if random.random() < 0.3:
            attributes["output_padding"] = sizes(random, count, 0, 1)
        elif random.random() < 0.3:
            attributes["output_shape"] = sizes(random, count, 2, 12)
        inputs = array(x), array(w), bias
        if engine_may_differ("ConvTranspose", list(map(type_of, inputs)), attributes):
            return None
        return agree("ConvTranspose", *inputs, exact=True, numbers={1: ..., 2: ...}, **attributes)

    assert_both_kinds(draw, 80)


def test_deform_conv():
    def draw(random):
        n, c, m, k, groups = sizes(random, 5, 1, 3)
        h, w = sizes(random, 2, 4, 7)
        places = (h - k + 1, w - k + 1)
        shapes = (
            *((n, 2 * c, h, w), (m, 2 * c, k, k)),
            *((n, groups * k * k * 2, *places), (m,), (n, groups * k * k, *places)),
        )
        inputs = [array(spoil(random, shape, 0.08)) for shape in shapes]
        return agree("DeformConv", *inputs, offset_group=groups)

    assert_both_kinds(draw, 30)


def test_causal_conv():
    def draw(random):
        n, c, length, k = sizes(random, 4)
        shapes = (n, c, length), (c, 1, k), (c,), (n, c, k - 1)
        inputs = [array(spoil(random, shape, 0.1)) for shape in shapes[: random.randint(2, 4)]]
        return agree("CausalConvWithState", *inputs, outputs=2, declared=True)

    assert_both_kinds(draw, 30)


def test_max_unpool():
    def draw(random):
        kernel = sizes(random, random.randint(1, 2), 2, 3)
        shape = sizes(random, len(kernel) + 2, 2, 4)
        attributes = window(random, kernel, dilations=False, auto_pad=False)
        inputs = [array(shape), array(spoil(random, shape), "int64", 0)]
        if "pads" not in attributes and random.random() < 0.6:
            inputs.append(int64(*shape[:2], *(3 * size + 1 for size in shape[2:])))
        return agree("MaxUnpool", *inputs, kernel_shape=kernel, **attributes)

    assert_both_kinds(draw, 30)


def test_col2im():
    def draw(random):
        block, picture = sizes(random, 2, 1, 3), sizes(random, 2, 5, 8)
        strides, pads = sizes(random, 2, 1, 2), sizes(random, 4, 0, 1)
        padded = np.add(picture, pads[:2]) + pads[2:]
        blocks = int(np.prod((padded - block) // strides + 1))
        x = array(spoil(random, (2, 3 * prod(block), blocks), 0.3))
        return agree("Col2Im", x, int64(*picture), int64(*block), strides=strides, pads=pads)

    assert_both_kinds(draw, 30)
