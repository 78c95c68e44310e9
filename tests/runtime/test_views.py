"""Views save copies, and no program can tell: every result acts as if it had its own memory."""

import pickle
import random
import tracemalloc
import weakref

import numpy as np
import pytest
from safetensors.numpy import load, save

import shapeful as sf
from shapeful import Float32, Tensor, op

SHAPE = (192, 256)
VIEWS = {
    "T": lambda x: x.T,
    "swapaxes": lambda x: x.swapaxes(0, -1),
    "reshape": lambda x: x.reshape(-1, 4, 8),
    "flatten": lambda x: x.flatten(),
    "new axis": lambda x: x[None].squeeze(0),
    "identity": lambda x: +x,
    "slice": lambda x: x[..., ::-1],
    "whole": lambda x: x[:],
}


def array():
    return np.arange(np.prod(SHAPE), dtype=np.float32).reshape(SHAPE) % 7


def copied_bytes(work):
    work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


SOURCES = {
    "result": lambda: sf.ones((512, 256)) + 1,
    "dropped array": lambda: sf.tensor(np.ones((512, 256), np.float32)),
    "labelled": lambda: sf.ones((512, 256), axes=("Time", None)),
    "safetensors": lambda: sf.tensor(load(save({"w": np.ones((512, 256), np.float32)}))["w"]),
}


@pytest.mark.parametrize("source", SOURCES)
def test_nothing_is_copied(source):
    x, row = SOURCES[source](), sf.ones((1, 1, 256))
    transposed = x.T
    works = [*VIEWS.values(), lambda x: x[1:], lambda x: x.T[3], lambda _: row @ transposed]
    assert [copied_bytes(lambda: work(x)) < 20_000 for work in works] == [True] * len(works)  # noqa: B023


def test_an_array_that_is_still_held_is_not_copied_for_a_row():
    held = np.ones((512, 256), np.float32)
    w, turned, row = sf.tensor(held), sf.tensor(held.T), sf.ones(256)
    assert copied_bytes(lambda: turned[3]) < 20_000
    held[0] = 2
    assert (row @ w.T).tolist() == [512] + [256] * 511


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("holder", ["array", "view", "buffer"])
def test_a_write_to_the_source_array_does_not_show(name, holder):
    held = {"array": array(), "view": array()[:], "buffer": memoryview(bytearray(array()))}[holder]
    x = sf.tensor(np.frombuffer(held, np.float32).reshape(SHAPE) if holder == "buffer" else held[:])
    y = VIEWS[name](x)
    np.frombuffer(held, np.float32)[:] = -1
    assert x[0, 0].item() == -1
    np.testing.assert_array_equal(y, VIEWS[name](array()))


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_see_what_they_would_with_copies(seed):
    chance = random.Random(seed)
    pairs, exposed = [(sf.tensor(array()), array())], []
    for step in range(40):
        x, model = chance.choice(pairs)
        action = chance.choice(["view"] * 4 + ["expose", "write", "drop", "compute"])
        if action == "view":
            view = chance.choice(list(VIEWS.values()))
            pairs.append((view(x), view(model).copy()))
        elif action == "expose":
            exposed.append((chance.choice([Tensor.numpy, np.asarray])(x), model))
            assert exposed[-1][0].flags.c_contiguous
        elif action == "write" and exposed:
            for each in chance.choice(exposed):
                each[0] = step
        elif action == "drop":
            pairs, exposed = pairs[-3:], exposed[:1]
        elif action == "compute":
            np.testing.assert_array_equal(x + 1, model + 1)
    for x, model in pairs:
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(x)), model)


def test_the_result_of_a_workaround_has_memory_of_its_own():
    x = sf.ones(SHAPE, np.int64)
    (x**1).numpy()[:] = 5
    assert x.max().item() == 1


def test_a_small_part_does_not_keep_the_whole_alive():
    data = np.ones((16, 1 << 14), np.float32)
    x, whole = sf.tensor(data), weakref.ref(data)
    del data
    row = x[3]
    del x
    assert whole() is None
    assert row.shape == (1 << 14,)


def test_products_with_a_transpose_keep_labels_and_trace():
    w = sf.tensor(array(), axes=("Out", None))

    def linear(x: Float32[Tensor, "Batch=n t 256"]):
        return op.Relu(x @ w.T)

    x = sf.ones((2, 3, 256), axes=("Batch", None, None))
    for function in (linear, sf.fuse(linear)):
        assert function(x).axes == ("Batch", None, "Out")
        np.testing.assert_array_equal(function(x), x.numpy() @ array().T)
