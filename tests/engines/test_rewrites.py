"""An engine may rearrange a fused graph, but the result stays that of the eager calls."""

import numpy as np
import pytest
from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, op

X = sf.tensor([1.7, -1.7, 0.3, -0.6, 5.2, 9.9, -20.1, 100.1, 0.25, 0.75])


def quantised(x, step=0.5):
    scale, zero = np.float32(step), np.int8(3)
    return op.DequantizeLinear(op.QuantizeLinear(x, scale, zero), scale, zero)


def fused(steps, engine="openvino", **settings):
    def function(x: Float32[Tensor, "n"]):
        return steps(x)

    return sf.fuse(function, engine=engine, **settings)


CHAINS = {
    "ties": quantised,
    "a cast before": lambda x: quantised(x.astype("int8").astype("float32")),
    "a clip after": lambda x: op.Clip(quantised(x), np.float32(-1), np.float32(2.2)),
    "twice": lambda x: quantised(quantised(x, 2.0)),
    "twice, with a reshape": lambda x: quantised(quantised(x, 2.0).reshape(2, -1)),
    "a value that two operators share": lambda x: op.Where(op.IsNaN(x), x, op.Celu(x)),
    "narrow quotients": lambda x: (
        (abs(x).astype("uint8") / 3).astype("int8") + x.astype("int8") / 4
    ),
    "an integer Relu and a Clip": lambda x: op.Clip(op.Relu(x.astype("int32")), -3, 5),
    "NaN that is cleared": lambda x: op.Relu(op.Where(op.IsNaN(y := op.Sqrt(x)), x, y)),
    "an infinity that is carried": lambda x: op.Relu(1 / (x - X[0])),
}


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("name", CHAINS)
def test_the_result_is_the_eager_one(name, engine):
    np.testing.assert_allclose(fused(CHAINS[name], engine)(X), CHAINS[name](X), rtol=1e-5)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (lambda x: op.Relu(op.Sqrt(x)), "meets NaN"),
        (lambda x: op.Where(op.IsNaN(x), x, op.Relu(op.Log(x))), "meets NaN"),
        (lambda x: op.ReduceMax((x - x[0]) / (x - x[0])), "meets NaN"),
        (lambda x: x.astype("float16").astype("float32"), "16 bits"),
    ],
)
def test_what_openvino_would_lose_is_refused(steps, words):
    with pytest.raises(sf.EngineError, match=words):
        fused(steps)(X)


def test_openvinos_own_quantising_can_be_asked_for():
    fast = fused(quantised, session_options={"EXECUTION_MODE_HINT": "PERFORMANCE"})
    assert fast(X).tolist()[:-2] == quantised(X).tolist()[:-2]
    assert fast(X).tolist()[-2:] != quantised(X).tolist()[-2:]
