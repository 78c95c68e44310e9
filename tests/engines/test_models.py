"""Whole models on OpenVINO."""

import os
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import onnx.parser
import onnxruntime
import pytest
from jaxtyping import Float32

import shapeful as sf
from shapeful import op
from tests import real_models
from tests.models import samples
from tests.models.samples import ones, save


def load(proto, **settings):
    if isinstance(proto, str):
        proto = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + proto)
    return sf.Model(proto.SerializeToString(), engine="openvino", **settings)


def test_outputs_are_the_callers_own():
    model, x = load(samples.identity()), ones(3)
    first = model(x)
    x += 1
    assert (first.tolist(), model(x).tolist(), first.tolist()) == ([1] * 3, [2] * 3, [1] * 3)


def test_threads_share_a_model():
    model = load(samples.linear())
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda n: model(ones(n, 4) * n).logits.tolist(), range(200))
    assert list(found) == [[[12 * n, 16 * n]] * n for n in range(200)]


def test_it_pickles_with_its_engine_and_options():
    model = load(samples.linear(), providers=["CPU"], session_options={"INFERENCE_NUM_THREADS": 1})
    copy = pickle.loads(pickle.dumps(model))
    assert copy(sf.ones((1, 4))).best.tolist() == [1]
    compiled = copy._loaded._compute.__self__._general._model
    assert compiled.get_property("INFERENCE_NUM_THREADS") == 1
    assert compiled.get_property("INFERENCE_PRECISION_HINT").to_dtype() == np.float32


def test_the_settings_of_onnxruntime_are_refused():
    with pytest.raises(TypeError, match="a dict of properties"):
        load(samples.linear(), session_options=onnxruntime.SessionOptions())
    with pytest.raises(sf.EngineError, match="CUDAExecutionProvider"):
        load(samples.linear(), providers=["CUDAExecutionProvider"])


@pytest.mark.parametrize("linked", [False, True])
def test_external_data(tmp_path, linked):
    path = save(samples.linear(), tmp_path / "blobs", external=True)
    if linked:
        for name in ("model.onnx", "weights.bin"):
            (tmp_path / name).symlink_to(f"blobs/{name}")
        path = tmp_path / "model.onnx"
    model = sf.Model(path, engine="openvino")
    assert model(ones(1, 4)).logits.tolist() == [[12, 16]]
    assert model(ones(0, 4)).logits.shape == (0, 2)


def test_open_ranks_unused_inputs_and_replaced_initializers():
    model = load("g (float unused, float[] x) => (float[] y) { y = Neg(x) }")
    for rank in (*range(10), 1):
        assert model(0, ones(*[1] * rank)).tolist() == (-ones(*[1] * rank)).tolist()
    model = load("g (float[n] x, float k) => (float[n] y) <float k = {2}> { y = Mul(x, k) }")
    assert (model(ones(1)).tolist(), model(ones(1), k=3).tolist()) == ([2], [3])


CUBED = "g (int64[1] x) => (float[1] y) { a = Mul(x, x) b = Mul(a, x) y = Cast<to=1>(b) }"
IN_BRANCH = """g (int64[1] x) => (int64[1] y) <int64[1] zero = {0}> {
    c = Greater(x, zero)
    y = If(c) <then_branch = a () => (int64[1] p) { s = Mul(x, x) p = Mul(s, x) },
               else_branch = b () => (int64[1] q) { q = Neg(x) }>
}"""
IN_LOOP = """g (int64[1] x) => (int64[1] y) <int64 turns = {2}, bool go = {1}> {
    y = Loop(turns, go, x) <body = b (int64 i, bool c, int64[1] v) => (bool d, int64[1] w) {
        d = Identity(c) w = Mul(v, x)
    }>
}"""


@pytest.mark.parametrize("text", [CUBED, IN_BRANCH, IN_LOOP], ids=["graph", "If", "Loop"])
def test_an_overflow_inside_is_refused(text):
    model = load(text)
    with pytest.raises(sf.EngineError, match="not exact"):
        model([5000])
    assert model([5]).tolist() == [125]


def test_a_huge_constant_may_be_a_bound_but_no_number():
    text = "g (int64[1] x) => (int64[1] y) <int64 k = {9223372036854775807}> { y = Min(x, k) }"
    assert load(text)([5]).tolist() == [5]
    with pytest.raises(sf.EngineError, match="not exact"):
        load(text.replace("Min(x, k)", "Mod(k, x)"))([5])


def test_a_token_beyond_the_table_is_refused():
    model = load("g (int64[n] i) => (float[n] y) <float[2] w = {1, 2}> { y = Gather(w, i) }")
    assert model([-2, 1]).tolist() == [1, 2]
    for index in (2, -3, 2**32):
        with pytest.raises(sf.EngineError, match="out of range"):
            model([index])


def test_what_it_lacks_is_refused_on_loading():
    with pytest.raises(sf.EngineError, match=r"Unsupported .* scores"):
        load(samples.classifier())
    with pytest.raises(sf.EngineError, match="float64"):
        load("g (float[1] x) => (float[1] y) { a = Cast<to=11>(x) b = Exp(a) y = Cast<to=1>(b) }")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_runs_compiles_and_exits(tmp_path):
    script = """
import os, signal, sys, shapeful as sf

def work():
    with sf.using("openvino"):
        assert (sf.ones((size, size)) @ sf.ones((size, size))).numpy().min() == size
    for each in (model, sf.Model(sys.argv[1], engine="openvino")):
        assert each(sf.ones((size * 99, 4))).logits.numpy().min() == 12

model, size = sf.Model(sys.argv[1], engine="openvino"), 300
work()
size += 1
if os.fork():
    assert os.wait()[1] == 0
signal.alarm(60)
work()
del model
"""
    subprocess.run([sys.executable, "-c", script, save(samples.linear(), tmp_path)], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minilm", "piper"])
def test_real_models_agree_with_onnxruntime(name):
    path = real_models.download(name)
    ours, reference = sf.Model(path, engine="openvino"), sf.Model(path)
    for length in (7, 64):
        feed = real_models.feed(name, length)
        np.testing.assert_allclose(ours(**feed), reference(**feed), atol=1e-4, strict=True)


def test_a_fused_function_runs_at_any_size():
    kernel = sf.tensor(np.random.default_rng(0).normal(size=(4, 3, 3, 3)).astype(np.float32))

    def block(x: Float32[sf.Tensor, "n 3 h w"]) -> Float32[sf.Tensor, "n _"]:
        y = op.MaxPool(op.Relu(op.Conv(x, kernel)), kernel_shape=(2, 2), strides=(2, 2))
        return op.Softmax(y.reshape(y.shape[0], -1)[:, 1:])

    fused = pickle.loads(cloudpickle.dumps(sf.fuse(block, engine="openvino")))
    for shape in ((1, 3, 6, 6), (2, 3, 9, 12)):
        x = sf.tensor(np.random.default_rng(1).normal(size=shape).astype(np.float32))
        np.testing.assert_allclose(fused(x).numpy(), block(x).numpy(), atol=1e-5, strict=True)


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_unpickled_copies_share_a_load_but_close_alone(engine):
    data = pickle.dumps(sf.Model(samples.linear().SerializeToString(), engine=engine))
    first, second = pickle.loads(data), pickle.loads(data)
    program = weakref.ref(first._loaded._compute.__self__)
    assert second._loaded._compute.__self__ is program()
    first.close()
    assert second(ones(1, 4)).best.tolist() == [1]
    second.close()
    assert program() is None


def test_a_pool_keeps_its_fast_kernel():
    model = load("""g (float[n, 8, h, w] x) => (float[n, 8, a, b] y) {
        y = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
    }""")
    assert model(ones(1, 8, 4, 6)).shape == (1, 8, 2, 3)
    nodes = model._loaded._compute.__self__._general._model.get_runtime_model().get_ops()
    assert "Reference" not in [node.get_rt_info()["layerType"].astype(str) for node in nodes]
