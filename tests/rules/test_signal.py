import numpy as np
import pytest

from shapeful.algebra.parser import parse_shape
from shapeful.algebra.types import literal_type
from shapeful.errors import ShapeError
from shapeful.rules import infer
from tests.rules.oracle import agree, array, assert_both_kinds, sizes


@pytest.mark.parametrize("opset", [17, 20])
def test_dft(opset):
    def draw(random):
        shape = (*sizes(random, random.randint(2, 3), 2, 7), random.choice([1, 1, 2, 2, 3]))
        rank, inverse, onesided = len(shape), random.randint(0, 1), random.randint(0, 1)
        axis = random.choice([None, random.randint(-rank, rank)])
        length = random.choice([None, np.array(random.randint(0, 9))])
        call = {"inverse": inverse, "onesided": onesided, "opset": opset, "exact": True}
        # A one-sided transform is of real numbers, and never along the last axis.
        call["forbidden"] = axis in (-1, rank - 1) or (onesided, inverse, shape[-1]) == (1, 0, 2)
        call["numbers"] = {0: [-1]}
        if opset == 17:
            return agree("DFT", array(shape), length, axis=axis, **call)
        return agree("DFT", array(shape), length, *[np.array(axis)] * (axis is not None), **call)

    assert_both_kinds(draw, 80)


def test_stft():
    def draw(random):
        samples, frame = random.randint(4, 20), random.randint(2, 8)
        signal = array((2, samples, *random.choice([(), (1,), (1,), (2,), (3,)])))
        window = random.choice([None, array((frame + (random.random() < 0.15),))])
        length = random.choice([None, np.array(frame)])
        step, onesided = np.array(random.randint(1, 4)), random.randint(0, 1)
        forbidden = bool(onesided) and signal.shape[2:] == (2,)
        call = {"onesided": onesided, "forbidden": forbidden, "exact": True}
        call["numbers"] = {0: [2], 2: ...}
        # onnxruntime fails to make the whole signal one frame.
        call["reference"] = window is None and length is None
        if call["reference"] and signal.shape[2:] not in [(1,), (2,)]:
            return None
        return agree("STFT", signal, step, window, length, **call)

    assert_both_kinds(draw, 80)


def test_stft_counts_frames_for_any_length():
    step, length = literal_type(160), literal_type(400)
    (result,) = infer("STFT", parse_shape("Batch=n t 1"), step, None, length)
    assert result.dims == parse_shape("Batch=n (t-400)//160+1 201 2").dims
    with pytest.raises(ShapeError, match="frame_step 0 must be at least 1"):
        infer("STFT", parse_shape("n t 1"), literal_type(0), None, length)
    with pytest.raises(ShapeError, match=r"add that axis with \[\.\.\., None\]"):
        infer("DFT", parse_shape("n 400"))


@pytest.mark.parametrize("name", ["BlackmanWindow", "HammingWindow", "HannWindow"])
def test_windows(name):
    assert agree(name, np.array(7))
    assert agree(name, np.array(4, np.int32), output_datatype=11)
    assert not agree(name, np.array(-1))
    assert not agree(name, np.array([3, 4]))


def test_mel_weight_matrix():
    def draw(random):
        bins, length = random.randint(-2, 8), random.randint(16, 40)
        integers = map(np.array, (bins, length, 8000))
        return agree("MelWeightMatrix", *integers, array((), fill=0), array((), fill=3000))

    assert_both_kinds(draw, 20)
