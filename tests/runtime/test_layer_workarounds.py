"""Where onnxruntime leaves the spec, `op` still gives the spec's shape and values."""

from itertools import product
from random import Random

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import shapeful as sf
from shapeful import op
from shapeful.algebra.size import Expr, substitute, symbol
from shapeful.rules import find_operator
from shapeful.runtime import eager, workarounds
from shapeful.runtime.arguments import calls
from tests.rules.oracle import type_of

SAME = ("SAME_UPPER", "SAME_LOWER")


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def assert_as_reference(name, *inputs, outputs=1, opset=22, **attributes):
    names = ["" if each is None else f"x{at}" for at, each in enumerate(inputs)]
    node = helper.make_node(name, names, [f"y{at}" for at in range(outputs)], **attributes)
    feeds = {key: each for key, each in zip(names, inputs, strict=True) if key}
    wanted = ReferenceEvaluator(node, opsets={"": opset}).run(None, feeds)
    found = getattr(op, name)(*inputs, **attributes)
    for mine, theirs in zip(found if outputs > 1 else [found], wanted, strict=True):
        assert mine.shape == theirs.shape
        np.testing.assert_allclose(mine.numpy(), theirs, rtol=1e-4, atol=1e-5)


def taps(length, kernel, stride, dilation, auto_pad=None, pads=(0, 0), ceil_mode=0):
    """For each window, the places that it reads, counted out one by one."""
    span = (kernel - 1) * dilation + 1
    if auto_pad in SAME:
        starts = range(0, length, stride)
        both = max(starts[-1] + span - length, 0)
        starts = [start - (both + (auto_pad == "SAME_LOWER")) // 2 for start in starts]
    else:
        last = length + pads[1] - span + (stride - 1) * (ceil_mode and not auto_pad)
        starts = [at for at in range(-pads[0], last + 1, stride) if at < length]
    return [range(start, start + span, dilation) for start in starts]


@pytest.mark.parametrize("seed", range(3))
def test_pools_read_the_windows_of_the_spec(seed):
    random = Random(seed)
    for _ in range(40):
        length, kernel, stride, dilation = (random.randint(1, n) for n in (9, 3, 4, 3))
        span = (kernel - 1) * dilation + 1
        padding = random.choice(
            [{"auto_pad": name} for name in (*SAME, "VALID")]
            + [{"pads": (random.randrange(span), random.randrange(span))}] * 2
        ) | {"ceil_mode": random.randint(0, 1)}
        attributes = {"kernel_shape": (kernel,), "strides": (stride,), "dilations": (dilation,)}
        attributes |= padding
        x = noise(1, 1, length)
        every = taps(length, kernel, stride, dilation, **padding)
        if not every:
            with pytest.raises(sf.ShapeError, match="the window spans"):
                op.MaxPool(x, **attributes)
            continue
        places = [[at for at in window if 0 <= at < length] for window in every]
        if not all(places):
            continue
        seen = [x[0, 0, window] for window in places]
        largest, indices = op.MaxPool(x, outputs=2, **attributes)
        for found, wanted in (
            (largest, [each.max() for each in seen]),
            (indices, [at[each.argmax()] for at, each in zip(places, seen, strict=True)]),
            (op.AveragePool(x, **attributes), [each.mean() for each in seen]),
            (op.LpPool(x, **attributes), [np.linalg.norm(each) for each in seen]),
        ):
            np.testing.assert_allclose(found.numpy()[0, 0], wanted, 1e-4, 1e-6, err_msg=attributes)


def test_the_known_pooling_corners():
    dilated = op.MaxPool(noise(1, 1, 8), kernel_shape=(3,), dilations=(2,), auto_pad="SAME_UPPER")
    assert dilated.shape == (1, 1, 8)
    window = {"kernel_shape": (3,), "strides": (2,)}
    assert op.MaxPool(noise(1, 1, 4), auto_pad="VALID", ceil_mode=1, **window).shape == (1, 1, 1)
    with pytest.raises(sf.ShapeError, match="has 2 on axis 2, but the window spans 3"):
        op.MaxPool(noise(1, 1, 2), **window)


def test_a_window_of_nothing_but_padding_is_refused():
    with pytest.raises(sf.EngineError, match="must be smaller than the window"):
        op.MaxPool(noise(1, 1, 4), kernel_shape=(2,), pads=(2, 0))


@pytest.mark.parametrize(("order", "dtype"), list(product((0, 1), ("float32", "uint8"))))
def test_indices_with_pads_beyond_the_kernel(order, dtype):
    x = np.random.default_rng(0).permutation(168).reshape(2, 2, 6, 7).astype(dtype)
    window = {"kernel_shape": (3, 3), "dilations": (3, 3), "auto_pad": "SAME_UPPER"}
    y, indices = op.MaxPool(x, outputs=2, storage_order=order, **window)
    assert (y.shape, y.dtype) == (x.shape, x.dtype)
    stored = x.swapaxes(2, 3) if order else x
    np.testing.assert_array_equal(stored.ravel()[indices.numpy()], y.numpy())


@pytest.mark.parametrize(("auto_pad", "stride", "dilation"), list(product(SAME, (1, 2, 5), (1, 2))))
def test_same_convolution(auto_pad, stride, dilation):
    x, w = noise(2, 3, 10, 7), noise(4, 3, 2, 3)
    window = {"strides": (stride, stride), "dilations": (dilation, 1)}
    rows, columns = taps(10, 2, stride, dilation, auto_pad), taps(7, 3, stride, 1, auto_pad)
    around = np.pad(x, [(0, 0), (0, 0), (0, 9), (0, 9)])  # Negative places wrap into the zeros.
    patches = around[:, :, np.array(rows)][..., np.array(columns)]
    found = op.Conv(x, w, auto_pad=auto_pad, **window)
    np.testing.assert_allclose(
        found.numpy(), np.einsum("nchiwj,mcij->nmhw", patches, w), 1e-4, 1e-5
    )


def test_same_with_dilation_pads_with_the_zero_point():
    x, w = np.full((1, 1, 5), 7, np.uint8), np.ones((1, 1, 3), np.uint8)
    y = op.ConvInteger(x, w, np.uint8(6), auto_pad="SAME_UPPER", dilations=(2,))
    assert y.numpy().tolist() == [[[2, 2, 3, 2, 2]]]


def test_zero_pads_may_stand_beside_auto_pad():
    assert op.Conv(noise(1, 1, 5), noise(1, 1, 3), auto_pad="VALID", pads=(0, 0)).shape == (1, 1, 3)


@pytest.mark.parametrize(("auto_pad", "stride"), list(product(SAME, (2, 3, 4))))
def test_transposed_convolution_with_gaps(auto_pad, stride):
    inputs = noise(2, 3, 3, 4), noise(3, 2, 1, 3), noise(2)
    assert_as_reference("ConvTranspose", *inputs, auto_pad=auto_pad, strides=(stride, stride))


def test_output_padding_beyond_the_stride():
    x, w = noise(1, 1, 3), noise(1, 1, 3)
    y = op.ConvTranspose(x, w, dilations=(3,), output_padding=(2,), pads=(1, 1)).numpy()
    whole = op.ConvTranspose(x, w, dilations=(3,)).numpy()
    np.testing.assert_array_equal(y[0, 0], [*whole[0, 0, 1:], 0])


@pytest.mark.parametrize("mapping", ["half_pixel", "half_pixel_symmetric", "asymmetric"])
@pytest.mark.parametrize("scale", [0.7, 0.9, 1.3, 2.3])
def test_resize_by_a_scale_that_float32_rounds(scale, mapping):
    scales = np.array([1, 1, scale, scale], np.float32)
    attributes = {"mode": "linear", "coordinate_transformation_mode": mapping}
    assert_as_reference("Resize", noise(1, 1, 10, 13), None, scales, **attributes)


@pytest.mark.parametrize(
    ("name", "rest", "attributes"),
    [
        ("Conv", [noise(2, 2, 3)], {"auto_pad": "SAME_LOWER", "dilations": (2,), "strides": (2,)}),
        ("Conv", [noise(2, 2, 3)], {"auto_pad": "SAME_UPPER", "strides": (6,)}),
        ("ConvTranspose", [noise(2, 2, 1)], {"auto_pad": "SAME_UPPER", "strides": (2,)}),
        ("MaxPool", [], {"auto_pad": "SAME_UPPER", "kernel_shape": (2,), "strides": (4,)}),
        (
            "AveragePool",
            [],
            {"auto_pad": "SAME_UPPER", "kernel_shape": (3,), "dilations": (2,), "strides": (3,)},
        ),
        ("Resize", [None, np.array([1, 1, 0.7], np.float32)], {}),
    ],
)
def test_a_route_for_a_symbol_serves_every_length(name, rest, attributes, monkeypatch):
    operator, run = find_operator(name), eager.call_op
    x = type_of(noise(1, 2, 1))._replace(shape=(1, 2, symbol("w")))
    inputs = (x, *(type_of(each, True) for each in rest))
    route = workarounds.route_for(
        calls.Call(operator, 28, inputs, attributes, operator.infer(inputs, attributes))
    )

    def with_numbers(value):
        if isinstance(value, tuple):
            return tuple(map(with_numbers, value))
        return substitute(value, {"w": length}) if isinstance(value, Expr) else value

    monkeypatch.setattr(eager, "call_op", lambda *a, **k: run(*with_numbers(a), **k))
    for length in range(7, 14):
        data = noise(1, 2, length)
        found, wanted = route(data, *rest), run(name, data, *rest, **attributes)
        assert found.shape == wanted.shape
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), 1e-5, 1e-6)


def test_ten_times_seven_tenths():
    """The float32 nearest to 0.7 is below it."""
    x = noise(2, 10)
    assert op.Resize(x, scales=(1.0, 0.7)).shape == (2, 6)
    assert op.Resize(x, scales=(0.7,), axes=(-1,)).shape == (2, 6)
    assert sf.call_op("Resize", x, (1.0, 0.7), opset=10).shape == (2, 6)
    assert sf.call_op("Upsample", x, (1.0, 1.3), opset=9).shape == (2, 12)
    assert sf.call_op("Upsample", x, scales=(1.0, 1.3), opset=7).shape == (2, 12)


def test_aspect_ratio_on_negative_axes():
    attributes = {"axes": (-2, -1), "keep_aspect_ratio_policy": "not_larger"}
    assert_as_reference("Resize", noise(2, 4, 8), None, None, np.array([2, 9]), **attributes)


def test_aspect_ratio_is_kept_as_in_the_reference_or_refused():
    refusals = 0
    for height, width, wanted in product((3, 5, 7, 11, 15), (6, 10, 14, 22), range(3, 24, 2)):
        scale = wanted / width
        try:
            y = op.Resize(
                noise(height, width), sizes=(99, wanted), keep_aspect_ratio_policy="not_larger"
            )
        except sf.EngineError as error:
            refusals += 1
            assert "without keep_aspect_ratio_policy" in str(error)
        else:
            assert y.shape == (int(scale * height + 0.5), wanted)
    assert refusals < 5


@pytest.mark.parametrize(
    ("name", "gates", "outputs"), [("RNN", 1, 2), ("GRU", 3, 2), ("LSTM", 4, 3)]
)
def test_batch_first_and_no_hidden_size(name, gates, outputs):
    x, w, r, state = noise(2, 5, 3), noise(1, 4 * gates, 3), noise(1, 4 * gates, 4), noise(2, 1, 4)
    steps, *states = getattr(op, name)(x, w, r, initial_h=state, layout=1)
    turned = x.swapaxes(0, 1), w, r, None, None, state.swapaxes(0, 1)
    wanted, *last = getattr(op, name)(*turned, hidden_size=4)
    np.testing.assert_allclose(steps.numpy(), wanted.numpy().transpose(2, 0, 1, 3))
    assert len(states) == outputs - 1
    for mine, theirs in zip(states, last, strict=True):
        np.testing.assert_allclose(mine.numpy(), theirs.numpy().swapaxes(0, 1))


def test_training_mode_with_one_output():
    x, ones, zeros = noise(8, 3), np.ones(3, np.float32), np.zeros(3, np.float32)
    y = op.BatchNormalization(x, ones, zeros, zeros, ones, training_mode=1)
    np.testing.assert_allclose(y.numpy(), (x - x.mean(0)) / x.std(0), atol=1e-3)
