import random

import numpy as np
import pytest

import shapeful as sf
from shapeful import EngineError, TensorTypeError, op
from shapeful.runtime import eager


def ones(*shape, axes=None):
    return sf.tensor(np.ones(shape, np.float32), axes=axes)


CALLS = {
    "Add": lambda n: ones(n(), n(), axes=("Batch", None)) + ones(n(), n()),
    "Where": lambda n: op.Where(ones(n(), 1) > 0, ones(n()), 0.5 * n()),
    "MatMul": lambda n: ones(n(), n(), n()) @ ones(n(), n()),
    "Reshape": lambda n: op.Reshape(ones(n(), n(), n()), (n() - 2, n())),
    "labelled Reshape": lambda n: ones(n(), n(), axes=("Batch", None)).reshape(n(), -1, 1),
    "Reshape by a Tensor": lambda n: op.Reshape(ones(n(), 6), sf.tensor([-1, n(), 1][: n() + 1])),
    "Slice": lambda n: op.Slice(ones(n() + n()), [2 * n() - 5], [2 * n() - 5], [0], [n() - 2]),
    "Gather": lambda n: op.Gather(ones(n(), n()), 2 * n() - 4),
    "Squeeze": lambda n: op.Squeeze(ones(n(), n())),
    "ReduceSum": lambda n: op.ReduceSum(ones(n(), n()), axes=(n() - 2,), keepdims=0),
    "Concat": lambda n: op.Concat(ones(n(), n()), ones(n(), n()), axis=0),
    "Split": lambda n: op.Split(ones(n() + n()), num_outputs=3),
    "TopK": lambda n: op.TopK(ones(n()), n()),
    "Pad": lambda n: op.Pad(ones(n()), (n() - 2, n())),
    "Range": lambda n: op.Range(0.2 * n(), 1.2, 0.5),
    "Div": lambda n: sf.tensor([-(2**63)]) / (n() - 5 if n() else -1),
    "Conv": lambda n: op.Conv(
        ones(1, 1, n() + 1), ones(1, 1, n() + 1), strides=(3,), auto_pad="SAME_UPPER"
    ),
    "MaxPool": lambda n: op.MaxPool(ones(1, 1, n() + n()), kernel_shape=(3,), ceil_mode=1),
}


@pytest.mark.parametrize("name", CALLS)
def test_calls_of_a_known_family_end_as_those_that_get_the_full_check(name, monkeypatch):
    def outcomes():
        sf.clear_cache()
        chance, found = random.Random(0), []
        for _ in range(300):
            try:
                found.append(repr(CALLS[name](lambda: chance.choice((0, 1, 1, 2, 2, 3, 4)))))
            except (TensorTypeError, EngineError) as error:
                found.append(repr(error))
        return found

    by_family = outcomes()
    monkeypatch.setattr(eager, "_may_be_resized", lambda _: False)
    assert by_family == outcomes()


@pytest.mark.parametrize(
    "call",
    [
        lambda n: ones(n, 3) + ones(3),
        lambda n: ones(n, 3) @ ones(3, 2),
        lambda n: ones(n, 6).reshape(n, 2, 3),
        lambda n: ones(99, 3)[n:],
        lambda n: op.Conv(ones(1, 1, n), ones(1, 1, 3), pads=(1, 1)),
    ],
)
def test_a_stream_of_new_sizes_skips_the_full_check(call, monkeypatch):
    sf.clear_cache()
    for n in range(4, 64):
        call(n)
    monkeypatch.setattr(eager.calls, "check", None)
    assert call(77).size > 1
