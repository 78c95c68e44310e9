"""A function that depends on more than its arguments gives the eager result, or is refused."""

import itertools
import pickle
import random
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, op
from tests.tracing.helpers import agree, assert_same, rand

Row = Float32[Tensor, "2"]
Rows = Float32[Tensor, "*batch 2"]
X = sf.ones(2)
STEPS = 0


class Keeper:
    total = sf.zeros(2)

    def __init__(self):
        self.cache, self.history, self.mask = {}, [], None
        self.inner = SimpleNamespace(count=0, array=np.zeros(2, np.float32))

    def adds_up(self, x: Row):
        self.total = self.total + x
        return self.total

    def fills_a_cache(self, x: Row):
        self.cache["keys"] = x * 2
        return x

    def counts(self, x: Row):
        self.inner.count += 1
        return x if self.inner.count < 100 else -x

    def changes_an_array(self, x: Row):
        self.inner.array += 1
        return x + self.inner.array

    def reads_its_log(self, x: Row):
        self.history.append("called")
        return x * len(self.history)

    def counts_globally(self, x: Row):
        global STEPS
        STEPS += 1
        return x * STEPS

    def logs(self, x: Row):
        self.history.append("called")
        if self.mask is None:
            self.mask = op.Trilu(sf.ones((20, 20)))
        return x * op.ReduceSum(x[0] * self.mask, keepdims=False)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("adds_up", r"self\.total"),
        ("fills_a_cache", r"self\.cache\['keys'\]"),
        ("counts", r"self\.inner\.count"),
        ("changes_an_array", r"self\.inner\.array"),
        ("reads_its_log", r"self\.history\[0\]"),
        ("counts_globally", "STEPS"),
    ],
)
def test_state_is_refused_and_put_back(method, path):
    keeper = Keeper()
    with pytest.raises(sf.TraceError, match=path):
        sf.fuse(getattr(keeper, method))
    assert (keeper.cache, keeper.history, keeper.inner.count, STEPS) == ({}, [], 0, 0)
    assert keeper.total.tolist() == keeper.inner.array.tolist() == [0, 0]


def test_state_in_slots_and_closures_is_refused():
    class Slotted:
        __slots__ = ("last",)

        def __call__(self, x: Row):
            self.last = x
            return x

    total = 0

    def running(x: Row):
        nonlocal total
        total = total + x
        return total

    for function, path in ((slotted := Slotted(), "self.last"), (running, "total")):
        with pytest.raises(sf.TraceError, match=f"keeps a traced value in {path}"):
            sf.fuse(function)
    assert total == 0 and not hasattr(slotted, "last")


def test_a_log_and_a_lazy_constant_are_no_state():
    keeper = Keeper()
    assert sf.fuse(keeper.logs)(X).tolist() == [210, 210]
    assert keeper.history == ["called"]


@pytest.mark.parametrize(
    "draw",
    [
        lambda: random.random(),
        lambda: np.random.rand(),
        lambda: float(np.random.default_rng().normal()),
        np.random.default_rng(0).normal,
        lambda numbers=itertools.count(): next(numbers),  # noqa: B008
    ],
)
def test_numbers_that_python_draws_are_refused(draw):
    def f(x: Row):
        return x + draw()

    with pytest.raises(sf.TraceError, match="other constants each time"):
        sf.fuse(f)


def test_a_seed_gives_the_eager_numbers_at_every_call_or_is_refused():
    def fixed(x: Row):
        return x + op.RandomNormalLike(x, seed=1.0) + op.RandomUniform(shape=(2,), seed=2.0)

    def sized(x: Rows):
        return op.RandomNormalLike(x, seed=1.0)

    agree(fixed, X)
    with pytest.raises(sf.TraceError, match="seed"):
        sf.fuse(sized)


def test_a_body_cannot_count_its_turns_in_python():
    def f(x: Row):
        turns = 0

        def body(_, going, y):
            nonlocal turns
            turns += 1
            return going, y * turns

        return op.Loop(3, True, x, body=body)

    with pytest.raises(sf.TraceError, match="changes turns"):
        sf.fuse(f)


@pytest.mark.parametrize("replace", ["weight", "number", "layer"])
def test_a_second_trace_never_sees_other_weights(replace):
    net = SimpleNamespace(layers=[rand(2)], scale=2.0)

    def f(x: Rows):
        return sum(x * each for each in net.layers) * net.scale

    fused, wanted = sf.fuse(f), f(X[None])
    assert_same(fused(X[None, None]), wanted[None])
    if replace == "number":
        net.scale = 3.0
    else:
        net.layers[replace == "layer" :] = [rand(2, seed=1)]
    assert_same(fused(X[None]), wanted)
    with pytest.raises(sf.TraceError, match="has changed since it was fused"):
        fused(X)


class Settings:
    scale = 2.0

    def __init__(self):
        self.inner = SimpleNamespace(shifts=[0.0])


def scaled(x: Row, settings=Settings()):  # noqa: B008
    return x * settings.scale + settings.inner.shifts[0]


def test_a_settings_object_is_read_as_it_is_at_each_call():
    for fused in (sf.fuse(scaled), pickle.loads(pickle.dumps(sf.fuse(scaled)))):
        settings = Settings()
        assert fused(X, settings).tolist() == [2, 2]
        settings.scale = 50.0
        assert fused(X, settings).tolist() == [50, 50]
        settings.inner.shifts[0] = 1.0
        assert fused(X, settings=settings).tolist() == [51, 51]
        assert pickle.loads(pickle.dumps(fused))(X, settings).tolist() == [51, 51]


def test_a_function_as_a_setting_is_read_with_its_closure():
    def f(x: Row, activation=op.Relu):
        return activation(x)

    def leaky(x):
        return op.LeakyRelu(x, alpha=slope)

    fused = sf.fuse(f)
    for slope in (0.5, 0.25):
        assert fused(-X, leaky).tolist() == [-slope] * 2


def test_a_default_that_has_changed_does_not_pass_for_what_it_was():
    @dataclass
    class Options:
        scale: float = 2.0

    usual = Options()

    def f(x: Row, options=usual):
        return x * options.scale

    fused, usual.scale = sf.fuse(f), 3.0
    with pytest.raises(sf.TraceError, match="has changed"):
        fused(X, usual)


def test_an_argument_cannot_be_changed():
    @dataclass
    class Cache:
        keys: Row

    def f(cache: Cache):
        cache.keys = cache.keys + 1
        return cache.keys

    with pytest.raises(sf.TraceError, match=r"changes cache\.keys"):
        sf.fuse(f)
