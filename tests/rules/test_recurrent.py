"""RNN, GRU and LSTM, held against onnxruntime."""

import pytest

from tests.rules.oracle import agree, array, assert_both_kinds, sizes, spoil

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def call(random, gates, layout=0, chance=0.05):
    """Inputs and attributes."""
    t, n, d, hidden = sizes(random, 4, 2)
    direction = random.choice(("forward", "reverse", "bidirectional"))
    ways = 1 + (direction == "bidirectional")
    state = (n, ways, hidden) if layout else (ways, n, hidden)
    wanted = [
        (n, t, d) if layout else (t, n, d),
        *((ways, gates * hidden, d), (ways, gates * hidden, hidden)),
        *((ways, 2 * gates * hidden), (n,), state, state, (ways, 3 * hidden)),
    ][: 8 if gates == 4 else 6]
    shapes = [spoil(random, shape, chance) for shape in wanted]
    inputs = [array(shape, "int32" if at == 4 else "float32") for at, shape in enumerate(shapes)]
    return inputs, {"direction": direction, "hidden_size": hidden}


@pytest.mark.parametrize("name", GATES)
@pytest.mark.parametrize("opset", [7, None])
def test_time_first(name, opset):
    def draw(random):
        inputs, attributes = call(random, GATES[name])
        inputs[3:] = [random.choice((each, each, None)) for each in inputs[3:]]
        return agree(
            name,
            *inputs,
            opset=opset,
            exact=True,
            numbers={1: [0], 2: ..., 3: ..., 7: ...},
            **attributes,
        )

    assert_both_kinds(draw, 20)


@pytest.mark.parametrize("name", GATES)
def test_batch_first(name):
    def draw(random):
        inputs, attributes = call(random, GATES[name], layout=1, chance=0)
        return agree(name, *inputs[:4], layout=1, reference=True, **attributes)

    assert_both_kinds(draw, 6, invalid=0)


def test_activations():
    inputs = array((2, 3, 4)), array((1, 15, 4)), array((1, 15, 5))
    assert agree("GRU", *inputs, hidden_size=5, activations=["sigmoid", "Relu"])
    assert not agree("GRU", *inputs, hidden_size=5, activations=["Sigmoid"])
    assert not agree("GRU", *inputs, hidden_size=5, activations=["Sigmoid", "Gelu"])


def test_dynamic_quantize_lstm():
    def draw(random):
        (x, w, r, *rest), attributes = call(random, 4)
        each = random.choice((w.shape[:1], w.shape[:2]))
        inputs = x, w.swapaxes(-1, -2).astype("uint8"), r.swapaxes(-1, -2).astype("uint8"), *rest
        scales = [array(each), array(each, "uint8")] * 2
        return agree(
            "DynamicQuantizeLSTM", *inputs, *scales, domain="com.microsoft", outputs=3, **attributes
        )

    assert_both_kinds(draw, 20)
