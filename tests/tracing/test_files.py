"""What export writes, and what happens when it cannot."""

import multiprocessing
import pickle
import tempfile

import numpy as np
import onnx
import pytest
from jaxtyping import Float32, Int32

import shapeful as sf
from shapeful import Tensor, op
from shapeful.cli import main
from shapeful.tracing import to_onnx, weights_on_disk
from tests.tracing.helpers import agree, assert_same, exported, rand

Rows = Float32[Tensor, "n 40"]
WEIGHT = rand(40, 40)


def tied(x: Rows) -> Rows:
    unused = x @ rand(40, 50)  # noqa: F841
    return (x @ WEIGHT + x @ sf.tensor(WEIGHT.numpy().copy())) @ WEIGHT.T / 100


def opset_of(model):
    return {each.domain: each.version for each in model.opset_import}


def test_a_weight_is_written_once():
    agree(tied, rand(2, 40))
    assert [each.dims for each in exported(tied).graph.initializer if each.dims] == [[40, 40]]


def test_an_array_that_changes_during_the_trace_is_read_each_time():
    def f(x: Rows):
        buffer = np.zeros((5, 40), np.float32)
        for step in range(3):
            buffer[:] = step
            x = x + op.ReduceSum(x[:1] * buffer, axes=(0,))
        return x

    agree(f, rand(2, 40))


def test_the_default_opset_is_the_first_that_has_every_operator():
    def newer(x: Rows):
        return op.RMSNormalization(x, sf.ones(40))

    def drawn(x: Rows):
        return newer(x) + op.RandomNormalLike(x)

    def scaled(x: Rows):
        return op.ml.Scaler(x, offset=(1.0,), scale=(2.0,))

    assert [opset_of(exported(f))[""] for f in (tied, newer, drawn)] == [21, 23, 21]
    assert opset_of(exported(scaled)) == {"": 21, "ai.onnx.ml": 1}
    agree(newer, rand(2, 40), opsets=(13, 18, 23, 28))
    fused, x = sf.fuse(drawn), rand(2, 40)
    assert fused(x).tolist() != fused(x).tolist()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x & 3, "BitwiseAnd prevents opset 13: it needs opset 18"),
        (
            lambda x: op.Pad(x, (1, 1), mode="wrap"),
            "Pad prevents opset 13: mode='wrap' needs opset 19",
        ),
        (lambda x: op.ScatterElements(x, [0], [1], reduction="max"), "needs opset 18"),
        (
            lambda x: op.ReduceMax(x, x[:1].astype(np.int64), keepdims=True),
            "computed input axes needs opset 18",
        ),
    ],
)
def test_an_operator_that_prevents_an_opset_is_named(function, words, tmp_path):
    def f(x: Int32[Tensor, "4"]):
        return function(x)

    (path := tmp_path / "model.onnx").write_bytes(b"old")
    with pytest.raises(sf.TraceError, match=words):
        sf.export(f, path, opset=13)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_bad_arguments(tmp_path):
    def squeezed(x: Rows):
        return op.Squeeze(x)

    for opset in (12, 99, "17", True):
        with pytest.raises(ValueError, match="opset must be from 13"):
            sf.export(tied, tmp_path / "model.onnx", opset=opset)
    with pytest.raises(sf.ModelError, match="cannot be written"):
        sf.export(tied, tmp_path / "missing" / "model.onnx")
    with pytest.raises(sf.TraceError, match="how many axes"):
        sf.export(squeezed, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_large_weights_go_to_external_data(tmp_path, monkeypatch):
    monkeypatch.setattr(to_onnx, "MAX_INLINE_BYTES", 1000)
    path, x = tmp_path / "model.onnx", rand(3, 40)
    sf.export(tied, path)
    first = (tmp_path / "model.onnx.data").read_bytes()
    assert path.stat().st_size < 2000

    def other(x: Rows):
        return x @ (WEIGHT + 1).numpy().T

    sf.export(other, path)
    onnx.checker.check_model(path, full_check=True)
    assert main(["check", str(path)]) == 0
    assert (tmp_path / "model.onnx.data").read_bytes() == first
    assert_same(sf.Model(path)(x), other(x))
    assert_same(sf.fuse(other)(x), other(x))

    def fail(*_):
        raise KeyboardInterrupt

    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    monkeypatch.setattr(to_onnx, "write_whole", fail)
    with pytest.raises(KeyboardInterrupt):
        sf.export(tied, path)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_weights_on_disk_leave_no_file_and_still_serve_copies(tmp_path, monkeypatch):
    monkeypatch.setattr(weights_on_disk, "LEAST_BYTES", 1000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    fused, x = sf.fuse(tied), rand(3, 40)
    (weight,) = (w for w in fused.blueprint().recording.constants.values() if w.ndim == 2)
    assert isinstance(weight.base, np.memmap) and not list(tmp_path.iterdir())
    for each in (fused, pickle.loads(pickle.dumps(fused)), sf.Model(exported(fused))):
        assert_same(each(x), tied(x))
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    context.Process(target=lambda: results.put(fused(x))).start()
    assert_same(results.get(timeout=60), tied(x))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert_same(sf.fuse(tied)(x), tied(x))


@pytest.mark.slow
def test_more_than_two_gigabytes(tmp_path):
    tables = [sf.full((2**15, 2**13 + 64), float(n)) for n in (1, 2)]

    def f(ids: Int32[Tensor, "n"]):
        return op.Gather(tables[0], ids) + op.Gather(tables[1], ids)

    ids = sf.tensor([0, 2**15 - 1], np.int32)
    sf.export(f, path := tmp_path / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    assert_same(sf.Model(path)(ids), f(ids))
    assert_same(sf.fuse(f)(ids), f(ids))
