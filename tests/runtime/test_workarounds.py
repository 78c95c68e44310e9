"""Calls on which bare onnxruntime leaves the specification, or kills the process."""

import numpy as np
import pytest

import shapeful as sf
from shapeful import EngineError, op


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1])
def test_slice_backwards_to_the_far_end(end):
    x = sf.ones((5, 2))
    assert op.Slice(x, (4, 0), (0, 1), (0, 1), (-1, 1)).shape == (4, 1)
    assert op.Slice(x, (4, 0), (end, end), (0, 1), (-1, 1)).numpy().shape == (0, 2)
    assert op.Slice(x, *(sf.tensor([each]) for each in (4, end, 0, -1))).numpy().shape == (0, 2)


def test_range_counts_in_its_own_dtype():
    assert op.Range(0.2, 1.2, 0.5).tolist() == pytest.approx([0.2, 0.7])
    for start, limit, delta in np.random.default_rng(0).integers(1, 30, (100, 3)) / np.float32(10):
        start, limit, delta = np.float32([start, limit, delta])
        wanted = start + delta * np.arange(np.ceil((limit - start) / delta))
        np.testing.assert_allclose(op.Range(start, limit, delta).numpy(), wanted, 1e-5)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_the_least_integer_divided_by_minus_one(dtype):
    least = np.iinfo(dtype).min
    for divisor in (-1, sf.tensor([1, -1], dtype)):
        for _ in range(2):
            assert op.Div(sf.tensor([5, 6], dtype), divisor)[1].item() == -6
        with pytest.raises(EngineError, match="does not fit"):
            op.Div(sf.tensor([5, least], dtype), divisor)
    assert op.Div(sf.tensor([least, 6], dtype), divisor).tolist() == [least, -6]
    assert op.Mod(sf.tensor(least, dtype), -1).item() == 0
    with pytest.raises(EngineError, match=r"^Div: onnxruntime refuses: [\w ]+zero$"):
        op.Div(sf.tensor(1, dtype), 0)


@pytest.mark.parametrize(
    ("name", "gates", "shape"),
    [("GRU", 3, (0, 1, 2)), ("GRU", 3, (1, 0, 2)), ("GRU", 3, (1, 1, 0)), ("LSTM", 4, (1, 0, 2))],
)
def test_empty_recurrences(name, gates, shape):
    weights = sf.ones((1, gates, shape[2])), sf.ones((1, gates, 1))
    with pytest.raises(EngineError, match="is empty"):
        sf.call_op(name, sf.ones(shape), *weights, hidden_size=1)


def test_an_ngram_without_an_index():
    pool = {"mode": "TF", "pool_int64s": (1, 2, 1, 2), "ngram_counts": (0, 2), "max_skip_count": 0}
    pool |= {"min_gram_length": 1, "max_gram_length": 2}
    assert op.TfIdfVectorizer([1, 2], ngram_indexes=(0, 1, 2), **pool).tolist() == [1, 1, 1]
    with pytest.raises(sf.ShapeError, match="2 entries for a pool of 3"):
        op.TfIdfVectorizer([1, 2], ngram_indexes=(0, 1), **pool)


@pytest.mark.parametrize("equation", ["bAc", "...Ba", "aBC", "b A c"])
def test_einsum_with_capitals_and_no_output(equation):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    assert op.Einsum(x, equation=equation).tolist() == np.einsum(equation, x).tolist()


@pytest.mark.parametrize("step", [4, np.int32(4)])
def test_stft_takes_the_whole_signal_by_default(step):
    x = np.random.default_rng(0).random((2, 12, 1), np.float32)
    found = op.STFT(x, step).numpy()[:, 0]
    np.testing.assert_allclose(found @ [1, 1j], np.fft.rfft(x[..., 0]), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_normalising_equal_values_gives_zeros(dtype):
    x = sf.tensor([[5, 5], [1, 3]], dtype)
    assert op.MeanVarianceNormalization(x, axes=(1,)).tolist() == [[0, 0], [-1, 1]]


def test_strings_are_normalised_whatever_locales_are_installed():
    found = op.StringNormalizer(["the", "café"], case_change_action="UPPER", stopwords=["THE"])
    assert found.tolist() == ["CAFÉ"]


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
def test_a_string_that_is_no_number(dtype):
    with pytest.raises(EngineError, match="a string is not a number"):
        op.Cast(["x"], to=dtype)
