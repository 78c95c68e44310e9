"""Random patterns, against what einops really returns."""

import os
from random import Random

import einops
import numpy as np
import pytest

from shapeful.algebra.parser import parse_shape as shape_string
from shapeful.algebra.types import TensorType
from shapeful.errors import TensorTypeError
from shapeful.libraries.einops import TABLE, parse_shape
from tests.libraries.comparing import faults, outcome
from tests.numpy_calls.draws import Length
from tests.numpy_calls.test_against_numpy import View, agrees

DRAWS = int(os.environ.get("SHAPEFUL_DRAWS", "150"))


class Draw(Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.sizes = {name: self.randint(1, 4) for name in ("batch", "b", "h", "w2", "new")}
        self.names = self.sample(["batch", "b", "h", "w2", "..."], self.randint(1, 5))
        self.rest = [self.randint(1, 3) for _ in range(self.randint(0, 2))]
        self.dtype = self.choice(("float32", "float32", "uint8", "int32", "bool"))

    def rarely(self):
        return self.random() < 0.06

    def grouped(self, names):
        groups = []
        for name in names:
            if (
                groups
                and self.random() < 0.3
                and ("..." not in (name, *groups[-1]) or self.rarely())
            ):
                groups[-1].append(name)
            else:
                groups += [[]] * self.rarely() + [[name]]
        return groups

    def text(self, groups):
        return " ".join(g[0] if len(g) == 1 else f"({' '.join(g)})" for g in groups)

    def array(self, groups):
        shape = []
        for group in groups:
            sizes = [self.sizes.get(name, 2) for name in group]
            shape += self.rest if group == ["..."] else [int(np.prod(sizes)) + self.rarely()]
        return np.ones(shape + [2] * self.rarely(), self.dtype)

    def moving(self, name):
        right = self.sample(self.names, len(self.names))
        if name == "reduce" or self.rarely():
            right = right[self.randint(0, 2) :]
        extra = [self.choice(("new", "2"))] * (name == "repeat" or self.rarely())
        left = self.grouped(self.names + ["2"] * (name == "reduce" and self.random() < 0.3))
        needed = [each for group in left for each in group[1:]] + extra + self.names * self.rarely()
        sizes = {n: Length(self.sizes[n]) for n in needed if n in self.sizes and not self.rarely()}
        pattern = f"{self.text(left)} -> {self.text(self.grouped(right + extra))}"
        how = [self.choice(("sum", "mean", "max", "any", "prod"))] * (name == "reduce")
        return [self.array(left), pattern, *how], sizes

    def einsum(self, _):
        terms = [self.sample(self.names, self.randint(1, len(self.names))) for _ in range(2)]
        output = [name for name in self.names if name == "..." or self.random() < 0.5]
        pattern = f"{', '.join(map(' '.join, terms))} -> {' '.join(output)}"
        return [*(self.array([[name] for name in term]) for term in terms), pattern], {}

    def pack(self, _):
        middles = [self.sample(["h", "w2"], self.randint(0, 2)) for _ in range(self.randint(1, 3))]
        return [[self.array([[n] for n in ("b", *m, "new")]) for m in middles], "b * c"], {}

    def unpack(self, _):
        shapes = [self.choice(((), (2,), (2, 3), (-1,), (2, -1))) for _ in range(2)]
        return [np.ones((2, self.choice((3, 4, 7, 8)), 5), self.dtype), shapes, "b * c"], {}


def agrees_with_shapes(inferred, real, view, exact):
    """`pack` also gives the shapes that it packed."""
    if type(real) is tuple and type(inferred) is tuple:
        return agrees(inferred[0], real[0], view, exact) and (not exact or inferred[1] == real[1])
    return agrees(inferred, np.asarray(real) if np.isscalar(real) else real, view, exact)


@pytest.mark.parametrize("name", sorted(TABLE))
def test_call_agrees_with_einops(name):
    found, valid, missed = [], 0, []
    for seed in range(DRAWS):
        draw = Draw(f"{name} {seed}")
        args, kwargs = getattr(draw, name, draw.moving)(name)
        real = outcome(getattr(einops, name), args, kwargs)
        options = {"seed": seed, "exact": "shape", "agrees": agrees_with_shapes}
        found += faults(TABLE, name, args, kwargs, real, **options)
        valid += not isinstance(real, Exception)
        if isinstance(real, einops.EinopsError) and name != "unpack":
            given = View()(args), {key: int(size) for key, size in kwargs.items()}
            missed += [given] * (
                not isinstance(outcome(TABLE.call, (name, *given), {}), TensorTypeError)
            )
    assert found == []
    assert missed == []
    assert valid > DRAWS // 5


@pytest.mark.parametrize(
    ("shape", "pattern", "sizes", "result"),
    [
        (
            "n 3 h w",
            "n c (h p) (w q) -> n (h w) (p q c)",
            {"p": 16, "q": 16},
            "n (h//16)*(w//16) 768",
        ),
        ("*batch t 64", "... t (h d) -> ... h t d", {"h": 4}, "*batch 4 t 16"),
        ("...", "h w c -> 1 c h w", {}, "1 _ _ _"),
        ("*batch d", "... d -> (...) d", {}, "_ d"),
    ],
)
def test_names_come_through(shape, pattern, sizes, result):
    x = shape_string(shape)
    assert TABLE.call("rearrange", [x, pattern], sizes).shape_text() == result


@pytest.mark.parametrize("pattern", ["a _ b _", "a ... b", "a 3 1 b"])
def test_parse_shape(pattern):
    x = np.ones((2, 3, 1, 5))
    assert parse_shape(TensorType(shape=x.shape), pattern) == einops.parse_shape(x, pattern)
