"""What a graph rests on is listed in its file and enforced, and no input kills the process."""

import itertools
import subprocess
import sys

import numpy as np
import onnx
import pytest
from jaxtyping import Bool, Float32, Int32, Int64

import shapeful as sf
from shapeful import Tensor, op
from tests.tracing.helpers import agree, assert_same, exported, rand, session

Row = Float32[Tensor, "n"]
FAULTS = (sf.ShapeError, sf.EngineError, AssertionError, ZeroDivisionError)


def model_of(function):
    return sf.Model(exported(function))


def metadata(function):
    return {each.key: each.value for each in exported(function).metadata_props}


def head(x: Row, k: int):
    return x[:k] * x[:k].shape[0]


def tail(x: Row, k: int):
    return op.Concat(x[1:], sf.ones(x[1:].shape[0] + 1), axis=0) + k


def unnamed(x: Float32[Tensor, "_"], k: int):
    assert x.shape[0] != k
    return x + k


def quotient(x: Row, k: int):
    return x + (x.shape[0] - 1) // k + x.shape[0] // x.shape[0]


def in_a_branch(x: Row, k: int):
    return op.If(op.ReduceSum(x) < 99, then_branch=lambda: head(x, k), else_branch=lambda: x)


def pooled(x: Row, k: int):
    y = op.MaxPool(x[None, None], kernel_shape=(3,))
    return y * y.shape[2] + k


def selected(x: Row, k: int):
    kept = x[x > 0]
    assert kept.shape[0] != k
    return kept


@pytest.mark.parametrize("function", [head, tail, unnamed, quotient, in_a_branch, pooled, selected])
def test_a_graph_is_right_or_refuses(function):
    model = model_of(function)

    def outer(x: Row, k: int):
        return model(x, k)

    graphs = sf.fuse(function), model, sf.fuse(outer), model_of(outer)
    passed = dict.fromkeys(graphs, 0)
    for n, k in itertools.product((0, 1, 2, 5), (-2, 0, 1, 2, 7)):
        x = rand(n)
        try:
            wanted = function(x, k)
        except FAULTS:
            wanted = None
        for graph in graphs:
            try:
                found = graph(x, k)
            except sf.ShapeError:
                continue
            assert wanted is not None, (graph, n, k)
            assert_same(found, wanted)
            passed[graph] += 1
    assert min(passed.values()) >= 4


def test_the_assumptions_are_listed_in_the_files_own_names():
    def declared(x: Float32[Tensor, "{k}"], k: int):
        return x * x.shape[0]

    assert metadata(head) == {"requires": "{k} >= 0"}
    assert metadata(tail) == {"requires": "n > 0"}
    assert metadata(pooled) == {"requires": "n >= 3"}
    assert metadata(unnamed) == {"requires": "x.shape[0] != {k}"}
    assert metadata(declared) == {"requires": "x.shape[0] == {k}"}
    assert "!= {k}" in metadata(selected)["requires_of_data"]
    with pytest.raises(sf.ShapeError):
        model_of(declared)(rand(3), 2)


def test_an_empty_cache_needs_no_assumption():
    table = rand(64)

    def step(past: Float32[Tensor, "p"], new: Float32[Tensor, "t"]):
        p, t = past.shape[0], new.shape[0]
        assert p + t <= 64
        both = op.Concat(past, new + table[p : p + t], axis=0)
        return op.Softmax(both)[p:]

    assert_same(model_of(step)(rand(0), rand(3)), step(rand(0), rand(3)))


def test_the_sizes_that_an_inner_model_declares_are_checked_in_any_runtime():
    def mean(x: Float32[Tensor, "2"]):
        return op.ReduceMean(x)

    inner = model_of(mean)

    def outer(x: Row):
        return inner(x[x > 0])

    wrong = np.float32([1, 2, 3])
    assert model_of(outer)(wrong - 1).tolist() == [1.5]
    with pytest.raises(sf.ShapeError, match=r"needs \w+\.shape\[0\] == 2|needs 2 == \w+\.shape"):
        model_of(outer)(wrong)
    with pytest.raises(Exception, match="requires: "):
        session(exported(outer)).run(None, {"x": wrong})


def test_integer_arithmetic_keeps_its_order():
    def ratio(a: Int64[Tensor, "n"], b: Int64[Tensor, "n"]):
        return 1 / a * b, b * (1 / a), b / 3 * 3, a % b

    agree(ratio, (sf.tensor([2, 1, -1]), sf.tensor([10, -1, 7])))


def test_integers_that_floats_cannot_hold_are_refused_as_they_are_eagerly():
    def norm(x: Int64[Tensor, "n"]):
        return op.ReduceL2(x)

    with pytest.raises(sf.EngineError, match="needs integers up to"):
        agree(norm, sf.tensor([3, 4]))(sf.tensor([2**60 + 1]))


def divided(a: Int32[Tensor, "n"], b: Int32[Tensor, "n"]):
    return (a + 0 * b) // (b * 1)


def recurrent(x: Float32[Tensor, "t n 2"], keep: Bool[Tensor, "t"]):
    return op.GRU(x[keep], rand(1, 9, 2), rand(1, 9, 3))[1]


def batched(x: Float32[Tensor, "t n 2"]):
    return op.LSTM(x, rand(1, 12, 2), rand(1, 12, 3))[1]


FATAL_CALLS = """
import numpy as np, onnxruntime
ones = lambda *shape: np.ones(shape, np.float32)
for name, feed in [
    ("divided", {"a": np.int32([-2**31]), "b": np.int32([-1])}),
    ("divided", {"a": np.int32([1]), "b": np.int32([0])}),
    ("recurrent", {"x": ones(2, 1, 2), "keep": np.zeros(2, bool)}),
    ("batched", {"x": ones(2, 0, 2)}),
]:
    try:
        onnxruntime.InferenceSession(name + ".onnx").run(None, feed)
    except Exception as error:
        print("refused" if "requires: " in str(error) else error)
"""


def test_no_exported_graph_kills_a_bare_session(tmp_path):
    for function in (divided, recurrent, batched):
        onnx.save(exported(function), tmp_path / f"{function.__name__}.onnx")
    command = [sys.executable, "-c", FATAL_CALLS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["refused"] * 4)
    agree(recurrent, (rand(3, 1, 2), sf.tensor([True, False, True])), opsets=(13,))


def test_an_inner_graphs_checks_hold_in_a_branch_that_data_chooses():
    def same(a: Row, b: Float32[Tensor, "m"]):
        assert a.shape[0] == b.shape[0]
        return a + b

    for inner in (sf.fuse(same), model_of(same)):

        def outer(x: Row, y: Float32[Tensor, "m"], inner=inner):
            return op.If(y[0] > 0, then_branch=lambda: inner(x, y), else_branch=lambda: x)

        for graph in (sf.fuse(outer), model_of(outer)):
            assert graph(sf.ones(3), sf.ones(3)).tolist() == [2, 2, 2]
            assert graph(sf.ones(3), -sf.ones(1)).tolist() == [1, 1, 1]
            with pytest.raises(sf.ShapeError, match="needs n == m"):
                graph(sf.ones(3), sf.ones(1))
