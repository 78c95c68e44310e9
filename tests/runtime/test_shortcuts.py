import itertools
import random

import numpy as np
import pytest

import shapeful as sf
from shapeful import EngineError, TensorTypeError, op
from shapeful.runtime import eager, plans, shortcuts


def window(rows):
    (length,), (kernel, stride) = rows
    return None if length < kernel else [((length - kernel) // stride + 1,)]


def test_a_shortcut_holds_wherever_the_comparisons_come_out_alike():
    shortcut = shortcuts.write(window, [(9,), (3, 2)], 1)
    for length, kernel, stride in itertools.product(range(6), range(4), (1, 2, 3)):
        rows = [(length,), (kernel, stride)]
        assert shortcut(rows) == window(rows)
    for other in ((3, 0), (3.0, 2), (3,)):
        assert shortcut([(9,), other]) is None


@pytest.mark.parametrize(
    "use", [lambda n: len(range(n)), lambda n: {4: 4}[n], lambda n: len((0,) * n), int, float]
)
def test_a_number_that_cannot_be_followed_is_fixed(use):
    shortcut = shortcuts.write(lambda rows: [(use(rows[0][0] + 1), rows[0][1])], [(3, 5)], 1)
    assert shortcut([(3, 7)]) == [(4, 7)]
    assert shortcut([(2, 5)]) is None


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
def test_calls_with_shortcuts_end_as_those_that_get_the_full_check(name, monkeypatch):
    def outcomes():
        sf.clear_cache()
        chance, found = random.Random(0), []
        for _ in range(300):
            try:
                found.append(repr(CALLS[name](lambda: chance.choice((0, 1, 1, 2, 2, 3, 4)))))
            except (TensorTypeError, EngineError) as error:
                found.append(repr(error))
        return found

    monkeypatch.setattr(plans, "USES_BEFORE_SHORTCUT", 1)
    with_shortcuts = outcomes()
    monkeypatch.setattr(eager, "_may_be_resized", lambda _: False)
    assert with_shortcuts == outcomes()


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
def test_a_stream_of_new_sizes_stops_running_the_rule(call, monkeypatch):
    sf.clear_cache()
    for n in range(4, 64):
        call(n)
    monkeypatch.setattr(plans.Family, "_call", None)
    assert call(77).size > 1
