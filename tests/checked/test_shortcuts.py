"""Remembered verdicts and shortcuts must never differ from `Binding`."""

from random import Random

import numpy as np
import pytest
from jaxtyping import Float32

from shapeful import ShapeError, checked
from shapeful.algebra.binding import Binding
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.types import TensorType
from shapeful.runtime.checks.matching import Found
from tests.checked.helpers import array

AXES = "a a b b c 2 _ #a #b 2*a a+b a+2 a-b a*b a//2 b%2 a//b (a-b)*c min(a,b) max(a,2) {k} {k}*a"
RUNS = ["", "", "", "*s", "*#s", "..."]


def fits(texts, shapes, k):
    arrays = [
        ("x", parse_shape(t), TensorType(shape=s)) for t, s in zip(texts, shapes, strict=True)
    ]
    try:
        Binding({"{k}": k} if any("{k}" in text for text in texts) else {}).match(arrays)
    except ShapeError:
        return False
    return True


@pytest.mark.parametrize("seed", range(40))
def test_against_binding(seed):
    random = Random(seed)
    runs = random.choices(RUNS, k=2)
    texts = [" ".join([run, *random.choices(AXES.split(), k=2)]) for run in runs]

    @checked
    def f(x: Float32[np.ndarray, texts[0]], y: Float32[np.ndarray, texts[1]], k: int): ...

    for _ in range(150):
        shapes = [tuple(random.choices((0, 1, 1, 2, 2, 2, 3, 4), k=2 + bool(r))) for r in runs]
        k = random.randint(1, 2)
        try:
            passed = f(array(*shapes[0]), array(*shapes[1]), k) is None
        except ShapeError:
            passed = False
        assert passed == fits(texts, shapes, k), (texts, shapes, k)


def test_new_shapes_soon_need_no_binding(monkeypatch):
    @checked
    def f(
        x: Float32[np.ndarray, "*s 2*k"], y: Float32[np.ndarray, "#k"]
    ) -> Float32[np.ndarray, "k+1"]:
        return array(x.shape[-1] // 2 + 1)

    for k in range(2, 12):
        f(array(3, 2 * k), array(k))
    monkeypatch.delattr(Found, "bindings")
    assert f(array(5, 100), array(50)).shape == (51,)
