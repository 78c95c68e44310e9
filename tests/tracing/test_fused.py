"""A fused function as an object: its calls, its copies, and its place in other traces."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from runpy import run_path

import cloudpickle
import numpy as np
import onnx.parser
import pytest
from jaxtyping import Float, Float32

import shapeful as sf
from shapeful import Tensor, checked, op
from shapeful.cli import main
from shapeful.engines.onnxruntime import ort
from tests.tracing.helpers import agree, assert_same, exported, rand

Grid = Float32[Tensor, "h w"]


@sf.fuse
@checked
def paired(x: Grid, scale: float = 2.0) -> Float32[Tensor, "h w//2"]:
    """Adds neighbours."""
    assert x.shape[1] % 2 == 0
    return (x[:, ::2] + x[:, 1::2]) * scale


def shifted(x: Float[Tensor, "*batch 3"], by: Float32[Tensor, "3"]):
    return x + by.astype(x.dtype)


def model_of(text, opset=21):
    header = f'<ir_version: 8, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(header + text).SerializeToString()


def test_it_is_called_as_the_function_was():
    x = sf.ones((1, 4))
    assert (paired.__name__, paired.__doc__) == ("paired", "Adds neighbours.")
    assert paired(x).tolist() == paired(x=x).tolist() == paired(x, 2.0).tolist() == [[4, 4]]
    assert paired(scale=3.0, x=x).tolist() == [[6, 6]]
    for call, kind, words in [
        (lambda: paired(), TypeError, "paired: missing a required argument"),
        (lambda: paired(x, y=1), TypeError, "unexpected keyword"),
        (lambda: paired(x.numpy()), TypeError, r"shapeful\.tensor"),
        (lambda: paired([[1.0, 2.0]]), TypeError, "x is list"),
        (lambda: paired(x, "big"), TypeError, "scale is str"),
        (lambda: paired(x[0]), sf.ShapeError, 'paired: x "4" has 1 axis'),
        (lambda: paired(x.astype(np.float64)), sf.DTypeError, "must be float32"),
    ]:
        with pytest.raises(kind, match=words):
            call()


def test_results_share_no_memory():
    constant = rand(3)

    def f(x: Grid):
        return x, constant

    fused, x = sf.fuse(f), rand(2, 2)
    for each in fused(x):
        each.numpy()[...] = 0
    assert_same(fused(x), (rand(2, 2), rand(3)))


def test_later_changes_to_an_array_never_reach_a_graph():
    by = np.ones(3, np.float32)
    fused = sf.fuse(partial(shifted, by=sf.tensor(by)))
    by[:] = 5
    assert fused(sf.zeros((1, 3))).tolist() == [[1, 1, 1]]
    for each in (fused, pickle.loads(pickle.dumps(fused))):
        with pytest.raises(sf.TraceError, match="Fuse the function again"):
            each(sf.zeros(3))


def test_a_constant_that_was_cached_in_a_trace_stays_usable():
    mask = cache(lambda: op.Trilu(sf.ones((20, 20))))

    def f(x: Float32[Tensor, "20 20"]):
        return x * mask() * mask()[0, 0].item()

    sf.fuse(f)
    agree(f, rand(20, 20))


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_it_pickles_with_its_checks(dumps):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    other = pickle.loads(dumps(sf.fuse(paired, session_options=options)))
    assert_same(other(rand(3, 6)), paired(rand(3, 6)))
    with pytest.raises(AssertionError):
        other(rand(3, 5))
    function = partial(shifted, by=rand(3))
    other = copy.deepcopy(pickle.loads(dumps(sf.fuse(function))))
    for x in (rand(2, 3), rand(2, 2, 3, dtype=np.float64)):
        assert_same(other(x), function(x))


def test_threads_call_it_at_once():
    inputs = [sf.full((n % 7 + 1, n % 5 * 2 + 2), float(n)) for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(inputs, pool.map(paired, inputs), strict=True):
            assert_same(y, x[:, ::2] * 4)


def test_it_is_inlined_with_its_checks():
    copied = pickle.loads(pickle.dumps(paired))

    def outer(x: Float32[Tensor, "a b"]) -> Float32[Tensor, "b//2 a//2"]:
        return op.Loop(
            1, None, copied(paired(x, 3.0).T), body=lambda i, c, y: (c, y + paired(x)[0, 0])
        )

    fused = agree(outer, rand(2, 4), rand(6, 2))
    for x in (rand(2, 3), rand(3, 2)):
        with pytest.raises(AssertionError, match="outer: needs"):
            fused(x)

    def odd(x: Float32[Tensor, "n 3"]):
        return paired(x)

    with pytest.raises(AssertionError, match="paired: needs"):
        sf.fuse(odd)
    assert [each.name for each in exported(paired).graph.input] == ["x"]


OLD = """
old (float[n, 2, t] x, float[1] gain) => (float[n, 2, t2] y, float[n, a] z)
<float[1] gain = {2.0}, float[3] scales = {1.0, 1.0, 2.0}> {
    a = Softmax (x)
    b = Clip <min = 0.01, max = 0.5> (a)
    c = Pad <pads = [0, 0, 1, 0, 0, 0], value = 0.25> (b)
    d = Slice <starts = [1], ends = [1000], axes = [2]> (c)
    e, mask = Dropout (d)
    f = Upsample (e, scales)
    y = Mul (f, gain)
    first, second = Split <axis = 1> (c)
    g = Squeeze <axes = [1]> (first)
    h = ReduceMean <axes = [1], keepdims = 0> (c)
    top, at = TopK <k = 1> (h)
    k = ReduceSum <axes = [1]> (g)
    z = Sum (g, top, k)
}
"""
NESTED = """
nested (float[n, 2, t] x) => (float[n, 2, t] y) {
    total = ReduceSum <keepdims = 0> (x)
    zero = Constant <value_float = 0.0> ()
    positive = Greater (total, zero)
    y = If (positive) <
        then_branch = a () => (float[n, 2, t] r) { r = local.Leak <slope = 0.3> (x) },
        else_branch = b () => (float[n, 2, t] r) { r = local.Leak (x) }
    >
}
<domain: "local", opset_import: ["": 21]>
Leak <slope: float = 0.1> (x) => (y) { g = Gelu (x) y = LeakyRelu <alpha: float = @slope> (g) }
"""


def test_models_of_any_opset_are_inlined():
    old, nested = sf.Model(model_of(OLD, 9)), sf.Model(model_of(NESTED))

    def f(x: Float32[Tensor, "m 2 s"]) -> tuple[Float32[Tensor, "m 2 4*s"], Tensor]:
        y, z = old(nested(x + 1))
        return nested(x=old(y, gain=[3.0]).y), z * z.shape[1]

    agree(f, rand(1, 2, 3), -rand(1, 2, 3), rand(3, 2, 5))

    def both(x: Float32[Tensor, "m 2 s"]):
        return old(x)

    assert_same(pickle.loads(pickle.dumps(sf.fuse(both)))(x := rand(1, 2, 3)).z, old(x).z)

    def wrong(x: Float32[Tensor, "m 3 s"]):
        return nested(x)

    with pytest.raises(sf.ShapeError, match='x "m 3 s" has 3 on axis 1'):
        sf.fuse(wrong)


def test_a_stub_is_inlined_between_numpy_steps(tmp_path):
    (path := tmp_path / "net.onnx").write_bytes(model_of(NESTED))
    main(["stub", str(path), "--name", "Net", "-o", str(stub := tmp_path / "net.py")])
    net = run_path(str(stub))["Net"](path)

    def f(x: Float32[np.ndarray, "t 2"]):
        return net(x.T[None] / 2).argmax(axis=1)

    agree(f, rand(3, 2).numpy(), rand(6, 2).numpy())


def test_the_engine_is_passed_through():
    fused = sf.fuse(paired, engine="openvino")
    assert_same(pickle.loads(pickle.dumps(fused))(rand(3, 4)), paired(rand(3, 4)))
    with pytest.raises(ValueError, match="engine must be"):
        sf.fuse(paired, engine="other")
