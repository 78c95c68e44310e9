import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest

import shapeful as sf
from shapeful import DenotationError, DTypeError, EngineError, ShapeError, TensorTypeError, op
from shapeful.rules import UnknownOperator
from shapeful.runtime import eager
from shapeful.runtime.execution import kernels, plans

X = sf.tensor(np.arange(6, dtype=np.float32).reshape(2, 3))


def test_a_bad_call_never_reaches_the_engine(monkeypatch):
    op.MatMul(X, X.T)
    monkeypatch.setattr(plans.Plan, "run", None)
    with pytest.raises(ShapeError, match=r'^MatMul: A "2 3" has 3'):
        op.MatMul(X, X)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: op.Softmax(X, axis=1.0), TensorTypeError, "Softmax: axis must be an integer"),
        (lambda: op.Softmax(X, axis=2**70), ShapeError, "fit int64"),
        (lambda: op.ArgMax(X, keepdims=2), TensorTypeError, "keepdims must be 0 or 1"),
        (lambda: op.Expand(1, (2**40, 2**40)), MemoryError, "larger than any memory"),
        (lambda: op.Transpose(X, perm=1), TensorTypeError, "perm must be a tuple"),
        (lambda: op.Transpose(X, perm=(1, "0")), TensorTypeError, "perm has an item that"),
        (lambda: op.Gelu(X, approximate="Tanh"), TensorTypeError, "one of 'none', 'tanh'"),
        (lambda: op.Cast(X, to=99), DTypeError, "99 is not the number"),
        (lambda: op.Cast(X, to=list), DTypeError, "not a dtype"),
        (lambda: op.Cast(X, to=None), ShapeError, "to is missing"),
        (lambda: op.Relu(object()), DTypeError, "Relu: X: object is not a tensor"),
        (lambda: op.Relu([[1.0], 2.0]), ShapeError, "Relu: .*differ in length"),
        (lambda: op.Relu(None), ShapeError, "X is missing"),
        (lambda: op.Dropout(X, outputs=3), ShapeError, "1 to 2 outputs"),
        (lambda: op.Dropout(X, outputs=0), ShapeError, "1 to 2 outputs"),
        (lambda: op.Dropout(X, outputs=2.0), TensorTypeError, "outputs must be an integer"),
        (lambda: op.SequenceLength([1]), DTypeError, "list of Tensors"),
        (lambda: op.SequenceLength([X, X > 0]), DTypeError, "mixes"),
        (lambda: op.Gather(X, sf.tensor([2])), ShapeError, "out of range"),
        (lambda: op.If(True, then_branch=1, else_branch=1), TensorTypeError, "GraphProto"),
        (lambda: op.Constant(value=onnx.GraphProto()), TensorTypeError, "Constant: value"),
        (lambda: sf.call_op("Relu", X, alpha=1), TensorTypeError, "no attribute 'alpha'"),
        (lambda: sf.call_op("Squeeze", X, axes=(0,)), TensorTypeError, "axes is an input"),
        (lambda: sf.call_op("Relue", X), UnknownOperator, "no operator 'Relue'"),
        (lambda: sf.call_op("Relu@x", X), UnknownOperator, "no operator"),
        (lambda: sf.call_op("Gelu", X, opset=13), UnknownOperator, "opset 20"),
    ],
)
def test_bad_calls(call, error, text):
    op.Softmax(X, axis=1), op.Dropout(X, outputs=2), op.Gather(X, sf.tensor([1]))
    for _ in range(2):
        with pytest.raises(error, match=text):
            call()


def test_a_list_that_holds_itself():
    endless = []
    endless.append(endless)
    for call in (op.Relu, sf.tensor, X.__getitem__, lambda perm: op.Transpose(X, perm=perm)):
        with pytest.raises(TensorTypeError):
            call(endless)


def test_the_cache_tells_equal_python_values_apart():
    assert [op.Identity(v).dtype.name for v in (1, 1.0, True)] == ["int64", "float32", "bool"]
    assert [np.signbit((X * zero)[0, 1].item()) for zero in (0.0, -0.0)] == [False, True]
    slopes = [op.LeakyRelu(-1.0, alpha=zero).item() for zero in (0.0, -0.0)]
    assert np.signbit(slopes).tolist() == [True, False]
    same_bytes = np.float32(1), np.float32(1).view(np.int32)
    assert [op.Constant(value_float=each).item() for each in same_bytes] == [1, 0x3F800000]
    assert [op.Identity([each]).item() for each in same_bytes] == [1, 0x3F800000]


def test_a_list_may_change_between_calls():
    shape = [3, 2]
    assert op.Reshape(X, shape).shape == (3, 2)
    shape[:] = [1, 6]
    assert op.Reshape(X, shape).shape == (1, 6)


def test_values_that_decide_a_shape_are_read_each_time():
    for shape in ((3, 2), (1, 6), (3, 2)):
        assert op.Reshape(X, sf.tensor(shape)).shape == shape
    assert op.Reshape(X, (op.Shape(X)[1], -1)).shape == (3, 2)


def test_other_sizes_are_checked_like_the_first():
    for n in range(1, 5):
        x = sf.ones((n, 2), axes=("Batch", None))
        for found in (x + x, op.Reshape(x, (n, 2)), op.Tile(x[:1], (n, 1)), op.Softmax(x)):
            assert found.shape == found.numpy().shape == (n, 2)
        assert (x + n).axes == ("Batch", None) and (x + n)[0, 0].item() == n + 1
    with pytest.raises(ShapeError, match=r'Add: A "2 2" has 2'):
        sf.ones((2, 2)) + sf.ones((3, 2))
    with pytest.raises(DenotationError):
        x + sf.ones((4, 2), axes=("Time", None))
    sf.ones(1, np.uint8) + 255
    with pytest.raises(DTypeError):
        sf.ones(1, np.uint8) + 256


def test_unknown_axes_come_from_the_array():
    x = sf.tensor([[1, 2], [3, 4]], axes=("Batch", "Feature"))
    for mask, count in (([True, False], 1), ([True, True], 2)):
        found = op.Compress(x, sf.tensor(mask), axis=0)
        assert (found.shape, found.axes) == ((count, 2), x.axes)


@pytest.mark.parametrize("size", [2, 1 << 18])
def test_results_share_no_memory(size):
    calls = [
        op.Identity, op.Dropout, op.Optional, op.OptionalGetElement, op.Sum, op.Transpose,
        lambda x: x[...], lambda x: x.reshape(-1), lambda x: x.astype(x.dtype),
        lambda x: op.SequenceConstruct(x)[0], lambda x: op.SequenceAt([x], 0),
        lambda x: op.Identity([x])[0], lambda x: op.Constant(value=x),
        lambda x: op.Identity([1.0, 1.0]), lambda x: op.Constant(value_floats=(1, 1)),
    ]  # fmt: skip
    for call in calls * 2:
        array = np.ones(size, np.float32)
        first, second = call(sf.tensor(array)), call(sf.tensor(array))
        array[:] = 2
        first.numpy()[:] = 3
        assert (second.numpy() == 1).all() and (array == 2).all()


def test_outputs():
    assert isinstance(op.Dropout(X), sf.Tensor) and len(op.Dropout(X, outputs=2)) == 2
    assert [part.shape for part in op.Split(X, num_outputs=1)] == [(2, 3)]
    assert [part.shape for part in op.Split(X, (1, 2), axis=1)] == [(2, 1), (2, 2)]
    assert len(op.LSTM(sf.ones((1, 1, 1)), *[sf.ones((1, 4, 1))] * 2, hidden_size=1)) == 3
    values, indices = op.TopK(X, 1)
    assert (values.tolist(), indices.tolist()) == ([[2], [5]], [[2], [2]])


def test_old_versions():
    assert sf.call_op("Add", X, X, opset=7).shape == (2, 3)
    assert sf.call_op("Gemm", X, X, sf.ones(2), opset=9, transB=1).shape == (2, 2)
    assert sf.call_op("Softmax", X, opset=11, axis=0).numpy().sum() == pytest.approx(1)
    assert sf.call_op("Unsqueeze", X, opset=11, axes=[0]).shape == (1, 2, 3)
    assert len(sf.call_op("Split", X, opset=11, outputs=2)) == 2
    assert op.Inverse([[2.0]]).item() == 0.5


def test_sequences_optionals_and_maps():
    ids = sf.tensor([1, 2], axes=("Time",))
    items = op.SequenceInsert(op.SequenceEmpty(dtype=np.int64), ids)
    assert [item.axes for item in items] == [("Time",)]
    assert op.ConcatFromSequence([*items, ids], axis=0).tolist() == [1, 2, 1, 2]
    assert op.SequenceLength([]).item() == 0
    assert op.Identity(None) is None and not op.OptionalHasElement(None)
    assert op.Optional(type=onnx.helper.make_tensor_type_proto(1, [1])) is None
    with pytest.raises(EngineError):
        op.OptionalGetElement(None)
    assert op.ml.ZipMap([[0.25, 0.75]], classlabels_strings=["a", "b"]) == [{"a": 0.25, "b": 0.75}]
    assert op.ml.DictVectorizer({"b": 2.0}, string_vocabulary=["a", "b"]).tolist() == [[0, 2]]
    assert op.ml.CastMap({1: 2.0}).tolist() == [[2]]


def test_a_graph_attribute():
    body = onnx.parser.parse_graph(
        """body (int64 i, bool go, float[2, 3] x) => (bool on, float[2, 3] y, float[2, 3] seen) {
            on = Identity(go)  y = Add(x, x)  seen = Identity(x)
        }"""
    )
    for turns in (3, 2):
        last, seen = op.Loop(turns, None, X, body=body)
        assert (last.tolist(), seen.shape) == ((X * 2**turns).tolist(), (turns, 2, 3))


RANDOM = [
    lambda **seed: op.RandomNormal(shape=(64,), **seed),
    lambda **seed: op.RandomUniformLike(sf.ones(1 << 16), **seed),
    lambda **seed: op.Bernoulli(sf.full(64, 0.5), **seed),
    lambda **seed: op.Multinomial(sf.ones((1, 9)), sample_size=64, **seed),
    lambda **seed: op.Dropout(sf.ones(64), 0.5, True, **seed),
]


@pytest.mark.parametrize("draw", RANDOM)
def test_random_values_are_fresh_unless_seeded(draw):
    fresh = [draw(), draw(), sf.clear_cache() or draw()]
    assert len({each.numpy().tobytes() for each in fresh}) == 3
    assert draw(seed=0).tolist() == draw(seed=0).tolist() != draw(seed=5).tolist()


def test_the_model_of_a_call():
    model = onnx.load_from_string(sf.op_model("Gemm", X, X, alpha=2, transB=True))
    onnx.checker.check_model(model, full_check=True)
    assert "Gemm <alpha: float = 2, transB: int = 1>" in onnx.printer.to_text(model)
    assert [each.name for each in model.graph.input] == ["input_0", "input_1"]
    onnx.checker.check_model(sf.op_model("NonZero", X), full_check=True)


def test_a_tracer_gets_even_the_calls_that_are_cached():
    X + 1, X + 1
    with eager.tracing(lambda callee, inputs, *rest: (callee, inputs[1])):
        assert X + 1 == ("Add", 1)
    assert (X + 1).shape == (2, 3)


def test_closed_kernels_open_again(monkeypatch):
    monkeypatch.setitem(kernels.MAX_OPEN, False, 2)
    for alpha in [*range(5)] * 3:
        assert op.LeakyRelu(-1.0, alpha=alpha).item() == -alpha
        assert len(kernels._pool.kernels[False]) <= 2


def test_a_first_call_imports_little_and_turns_telemetry_off(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = """
import os, sys
import shapeful as sf
assert "numpy" not in sys.modules
from shapeful import Tensor, op
assert op.Softmax(sf.ones((2, 2)), axis=0)[0, 0].item() == 0.5
assert "onnx" not in sys.modules and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_list_is_not_taken_for_variadic_inputs():
    for wrong in (lambda: op.Concat([X, X], axis=0), lambda: op.Sum((X.numpy(), X.numpy()))):
        with pytest.raises(TensorTypeError, match="one by one"):
            wrong()
    assert op.Concat([op.Shape(X)[0], 1], [5], axis=0).tolist() == [2, 1, 5]
