"""Every element type, into and out of the engine and `TensorProto`."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import external_data_helper

import shapeful as sf
from shapeful import DTypeError, EngineError, ModelError, op
from shapeful.algebra import dtypes
from shapeful.ndarrays import to_numpy_dtype

NUMERIC = sorted(set(dtypes.ONNX_NUMBERS) - {"string"})


def sample(name):
    """An odd count of values that every dtype holds, so that packed ones end in half a byte."""
    values = [1, 2, 4] if "float" in name else [1, 0, 1] if name != "int4" else [-8, 7, -1]
    return np.array([values] * 3).astype(to_numpy_dtype(dtypes.BY_NAME[name]))


@pytest.mark.parametrize("name", NUMERIC)
def test_protos(name, tmp_path):
    array = sample(name)
    raw = sf.to_proto(sf.tensor(array), "w")
    typed = onnx.helper.make_tensor("w", raw.data_type, array.shape, array)
    external = sf.to_proto(array, "w")
    external_data_helper.set_external_data(external, "w.bin")
    external_data_helper.save_external_data(external, str(tmp_path))
    external.ClearField("raw_data")
    for proto in (raw, typed, external):
        found = sf.from_proto(proto, tmp_path)
        assert (found.dtype, found.tolist()) == (array.dtype, array.tolist())
    assert not external.raw_data


def test_damaged_protos(tmp_path):
    short = onnx.TensorProto(name="w", data_type=1, dims=[4], raw_data=b"abcd")
    gone = sf.to_proto(sf.ones(2), "w")
    external_data_helper.set_external_data(gone, "gone.bin")
    gone.ClearField("raw_data")
    for proto in (short, gone, onnx.TensorProto(name="w")):
        with pytest.raises(ModelError, match="'w' cannot be read"):
            sf.from_proto(proto, tmp_path)


@pytest.mark.parametrize(
    "name", [n for n in NUMERIC if not n.startswith(("complex", "float6", "float4"))]
)
def test_through_the_engine(name):
    array = sample(name)
    for source in (array, array.T):
        wide = sf.tensor(source).astype(np.float32)
        assert wide.tolist() == source.astype(np.float32).tolist()
        back = wide.astype(array.dtype)
        assert (back.numpy().dtype, back.tolist()) == (array.dtype, source.tolist())
    assert sf.tensor(array[0, 0]).astype(np.float32).astype(name).item() == array[0, 0]
    assert wide.astype(np.float64).astype(name).tolist() == back.tolist()
    assert sf.zeros((0, 2)).astype(name).astype(np.float32).shape == (0, 2)


@pytest.mark.parametrize(
    "array",
    [
        np.array([1, 2], ">f4"),
        np.frombuffer(b"\0" + np.float32([1, 2]).tobytes(), np.float32, offset=1),
        np.float32([2, 0, 1])[::-2],
        np.broadcast_to(np.float32(1), (2,)),
        np.ma.array(np.float32([1, 2])),
    ],
)
@pytest.mark.parametrize("repeats", [1, 1 << 16])
def test_odd_layouts(array, repeats):
    wanted = np.broadcast_to(np.array(array.tolist(), np.float32), (repeats, 2))
    np.testing.assert_array_equal(op.Add(array, sf.zeros((repeats, 1))).numpy(), wanted)


@pytest.mark.parametrize("dtype", ["U", "S", "O", "T"])
def test_strings(dtype):
    words = ["a\0b", "été", "", "long enough"]
    array = np.array([w.encode() for w in words] if dtype == "S" else words, dtype)
    assert op.StringConcat(array, "!").tolist() == [word + "!" for word in words]
    assert sf.from_proto(sf.to_proto(array)).tolist() == words


def test_a_trailing_nul_stays():
    assert op.Identity(["a\0"]).tolist() == sf.from_proto(sf.to_proto(sf.tensor(["a\0"]))).tolist()
    assert op.Identity(sf.tensor("a\0")).item() == "a\0"


def test_strings_to_and_from_narrow_floats():
    assert sf.tensor(["1.5"]).astype(ml_dtypes.bfloat16).tolist() == [1.5]
    assert sf.tensor([1.5], "bfloat16").astype(str).tolist() == ["1.5"]


def test_floats_are_no_sizes():
    with pytest.raises(DTypeError, match="must be int64"):
        op.Reshape(sf.ones(4), [2.0, 2.0])


def test_a_missing_kernel_names_those_that_exist():
    x = sf.ones((1, 1, 3, 3), np.float64)
    with pytest.raises(EngineError, match=r"^Conv: .* no kernel for float64 X\. It runs .*float32"):
        op.Conv(x, x)
    with pytest.raises(EngineError, match=r"^Where: .* no kernel for bool X\. It runs .*int64"):
        op.Where(True, True, False)
    with pytest.raises(EngineError, match=r"^Identity: "):
        op.Identity(sf.tensor([1j]))
