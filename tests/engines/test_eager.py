"""Eager calls on OpenVINO give onnxruntime's results, or raise."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import shapeful as sf
from shapeful import op
from shapeful import tensor as t

RANDOM = np.random.default_rng(0)
IMAGE = t(RANDOM.normal(size=(2, 3, 4, 5)).astype(np.float32))
MATRIX = t(RANDOM.normal(size=(300, 300)).astype(np.float32))
BOXES = t([[[0.0, 0, 1, 1], [0, 0, 1, 0.5]]]), t([[[0.9, 0.8]]])
ODD = 2**24 + 1

SAME = {
    "full float32": lambda: MATRIX @ MATRIX,
    "labels": lambda: op.Relu(t([[-1.0, 2]], axes=("Batch", "Channel"))).T,
    "strides": lambda: t(IMAGE.numpy()[::-1, :, ::2].T) + 1,
    "read-only": lambda: t(np.broadcast_to(np.float32(2), (2, 3))) * 2,
    "scalar": lambda: t(2) + 3,
    "float16": lambda: t([1.5, 60000], np.float16) * 2,
    "rank from a value": lambda: op.ReduceSum(IMAGE, (0, -1), keepdims=0),
    "data-dependent shape": lambda: op.NonZero(t([0, 3, 3])),
    "empty": lambda: op.Concat(sf.ones((0, 2)), sf.ones((1, 2)), axis=0),
    "input as output": lambda: op.Dropout(IMAGE),
    "past float32": lambda: t([ODD, 2**29 + 1]) * t([3, 1]) - 1,
    "moved past float32": lambda: t([[ODD, -ODD]]).T[::-1][t([1, 0])],
    "floor division": lambda: t([7, -7, 49]) // t([2, 2, 7]),
    "slice to the end": lambda: op.Slice(t([1, 2, 3]), (1,), (2**63 - 1,)),
    "tile": lambda: op.Tile(IMAGE, (7, 6, 4, 2)),
    "tile to nothing": lambda: op.Tile(IMAGE, (0, 2, 0, 2)),
    "tile of nothing": lambda: op.Tile(sf.ones((2, 0, 2, 2)), (2, 2, 2, 2)),
    "NaN that is carried": lambda: t([np.nan, 1]) + 1,
    "ties": lambda: op.TopK(t(np.arange(40, dtype=np.float32) % 3), (5,))[1],
    "short vectors": lambda: op.LpNormalization(t([[0, 0], [1e-7, 2e-7]])),
    "short vectors, p=1": lambda: op.LpNormalization(t([[0, 0], [1e-7, 2e-7]]), p=1),
    "box at the threshold": lambda: op.NonMaxSuppression(*BOXES, (5,), (0.5,)),
    "quantised ties": lambda: op.QuantizeLinear(t([0.5, 1.5, 300]), t(1.0), t(3, np.uint8)),
    "quantised rows": lambda: op.QuantizeLinear(IMAGE, t([0.5, 0.25, 1]), t([1, 2, 3], np.int8)),
    "infinity in Celu": lambda: op.Celu(t([-np.inf, 1.5, -2])),
    "masked Softmax": lambda: op.Softmax(t([-np.inf, 1.5, -2])),
    "thresholded NaN": lambda: op.ThresholdedRelu(t([np.nan, -np.inf, 2])),
    "no boxes": lambda: op.NonMaxSuppression(*BOXES, (-1,), (0.5,)),
}

REFUSED = {
    "Add: .* no kernel for float64": lambda: t([1.0], np.float64) + 1,
    "Cast: .* float64": lambda: t([1.0]).astype(np.float64),
    "Cast: .* bf16": lambda: t([1.0]).astype("bfloat16"),
    "StringConcat: .* string": lambda: op.StringConcat(t(["a"]), t(["b"])),
    "Det: .* lacks the operator Det": lambda: op.Det(sf.ones((2, 2))),
    "Identity: .* int64 in 32 bits": lambda: op.Identity(t([2**40])),
    "Add: .* not exact": lambda: t([2**40]) + t([-(2**40) + 1]),
    "Mul: .* not exact": lambda: t([100_000]) * 100_000,
    "Equal: .* not exact": lambda: t([ODD], np.int32) == ODD - 1,
    "Sum: .* not exact": lambda: op.ReduceSum(t([2**23, 2**23, 1], np.int32)),
    "Sub: .* from 0 to 255": lambda: t([1], np.uint8) - 2,
    "Div: .* no integer": lambda: op.Div(t([1]), t([0])),
    "Cast: .* not exact": lambda: t([1e10]).astype(np.int64),
    "Relu: .* NaN": lambda: op.Relu(t([np.nan])),
    "ReduceMax: .* infinity": lambda: op.ReduceMax(t([-np.inf, -np.inf])),
    "Gather: .* empty": lambda: op.Gather(sf.ones((5, 4, 3, 0)), t([0, 1])),
    "Pad: .* negative": lambda: op.Pad(t([1.0, 2, 3]), (-4, 2)),
    "Resize: .* blends": lambda: op.Resize(t([[1, 4]], np.uint8), scales=(1.0, 2.0), mode="linear"),
    "LpPool with ceil_mode": lambda: op.LpPool(IMAGE, kernel_shape=(3, 3), ceil_mode=1),
    "ReduceL1 with noop": lambda: op.ReduceL1(IMAGE, noop_with_empty_axes=1),
    "DynamicQuantizeLinear with .* tie": lambda: op.DynamicQuantizeLinear(t([0.5])),
    "Cast: .* NaN": lambda: t([np.nan]).astype(bool),
    "Softmax: .* NaN": lambda: op.Softmax(t([np.inf, 1])),
    "needs opset 29": lambda: sf.call_op("HammingWindow", 8, opset=29),
    "Unique: .* empty": lambda: op.Unique(sf.ones(0)),
    "Attention: .* NaN": lambda: op.Attention(IMAGE * np.nan, IMAGE, IMAGE),
    "Unique with an axis": lambda: op.Unique(IMAGE, axis=0),
    "Unique with sorted=0": lambda: sf.call_op("Unique", IMAGE, sorted=0, outputs=1),
}


@pytest.mark.parametrize("name", SAME)
def test_the_result_is_the_same(name):
    wanted = SAME[name]()
    with sf.using("openvino"):
        results = [SAME[name]() for _ in range(3)]
    for found in results:
        assert found.axes == wanted.axes
        tolerance = (1e-5, 1e-4) if wanted.dtype.kind == "f" else (0, 0)
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), *tolerance, strict=True)


@pytest.mark.parametrize("message", REFUSED)
def test_what_would_be_wrong_is_refused(message):
    with sf.using("openvino"), pytest.raises(sf.EngineError, match=message):
        REFUSED[message]()


def test_an_index_out_of_range_is_not_read_as_zero():
    with sf.using("openvino"), pytest.raises(sf.ShapeError, match="5"):
        op.Gather(t([1.0, 2]), t([5]))


def current_engine():
    """Told by a call that only onnxruntime runs, whose plan must not be reused on OpenVINO."""
    try:
        op.Det(sf.ones((2, 2)))
    except sf.EngineError:
        return "openvino"
    return "onnxruntime"


def test_the_choice_nests_and_stays_in_its_thread():
    assert [current_engine() for _ in range(3)] == ["onnxruntime"] * 3
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with sf.using("openvino"):
            assert pool.submit(current_engine).result() == "onnxruntime"
            with sf.using("onnxruntime"):
                assert current_engine() == "onnxruntime"
            assert current_engine() == "openvino"
    assert current_engine() == "onnxruntime"


def test_the_choice_stays_in_its_task():
    async def task(engine):
        with sf.using(engine):
            await asyncio.sleep(0)
            return current_engine()

    async def both():
        return await asyncio.gather(task("openvino"), task("onnxruntime"))

    assert asyncio.run(both()) == ["openvino", "onnxruntime"]


def test_an_unknown_engine_lists_the_known_ones():
    with pytest.raises(ValueError, match="'onnxruntime' or 'openvino', not 'tvm'"), sf.using("tvm"):
        pass
