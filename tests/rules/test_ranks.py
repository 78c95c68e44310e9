from random import Random

import pytest

from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import UNKNOWN
from shapeful.algebra.types import literal_type
from shapeful.errors import ShapeError, TensorTypeError
from shapeful.rules import infer


def call(name, inputs, attributes):
    types = [parse_shape(each) if isinstance(each, str) else literal_type(each) for each in inputs]
    return infer(name, *types, **attributes)[0]


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "expected"),
    [
        ("MatMul", ["*b t d", "d m"], {}, "*b t m"),
        ("MatMul", ["*b t d", "*b d s"], {}, "*b t s"),
        ("Add", ["*a d", "*b d"], {}, "... d"),
        ("Concat", ["n *b", "m *b"], {"axis": 0}, "m+n *b"),
        ("Unsqueeze", ["*b d", (0, -1)], {}, "1 *b d 1"),
        ("Transpose", ["n *b d"], {}, "d ... n"),
        ("Transpose", ["... d"], {"perm": (2, 0, 1)}, "d _ _"),
        ("Flatten", ["n ..."], {}, "n _"),
        ("Softmax", ["*b"], {"axis": 20}, "*b"),
        ("ReduceSum", ["...", (-1, -2, -3)], {}, "... 1 1 1"),
        ("Einsum", ["..."], {"equation": "abcde...->..."}, "..."),
        ("Einsum", ["... d"], {"equation": "abcdefgh->h"}, "d"),
    ],
)
def test_what_holds_for_every_rank_is_kept(name, inputs, attributes, expected):
    assert call(name, inputs, attributes).shape_text() == expected


def test_a_call_that_no_rank_allows_is_wrong():
    with pytest.raises(ShapeError, match=r'A "\*b 4" has 4 on axis -?\d, but B "5 8" has 5'):
        call("MatMul", ["*b 4", "5 8"], {})
    with pytest.raises(ShapeError, match="has 3 on axis -1"):
        call("Add", ["*a 3", "*b 4"], {})


def test_a_run_of_axes_must_line_up_with_itself():
    with pytest.raises(ShapeError, match=r"has b\[-1\] on axis -1"):
        call("Add", ["*b d", "*b"], {})
    assert call("Einsum", ["*b d", "*b"], {"equation": "abcd,abc->d"}).shape_text() == "d"


def draw(random):
    def axes():
        start = random.randint(-7, 4)
        run = tuple(range(start, start + random.randint(1, 4)))
        return random.choice([run, tuple(random.sample(range(-6, 6), random.randint(1, 3)))])

    axis = {"axis": random.randint(-10, 10)}
    return random.choice(
        [
            ("ReduceSum", [axes()], {"keepdims": random.randint(0, 1)}),
            ("Unsqueeze", [axes()], {}),
            ("Slice", [(0,) * len(chosen := axes()), (1,) * len(chosen), chosen], {}),
            ("Flatten", [], axis),
            ("ArgMax", [], axis | {"keepdims": random.randint(0, 1)}),
            ("Gather", [[[0, 0]]], axis),
            ("Transpose", [], {}),
            ("Shape", [], {"start": random.randint(-9, 9), "end": random.randint(-9, 12)}),
            ("MatMul", [random.choice(["2", "2 3", "2 2 2 3"])], {}),
            ("Add", [random.choice(["2", "2 1 1 1"])], {}),
            ("GlobalMaxPool", [], {}),
        ]
    )


def test_the_result_is_true_at_every_rank():
    random, checked = Random(0), 0
    for _ in range(250):
        name, others, attributes = draw(random)
        pattern = random.choice(["*b", "...", "3 *b", "*b 2", "3 4 ... 5 2"])
        try:
            general = call(name, [pattern, *others], attributes)
        except TensorTypeError:
            general = None
        for count in range(24):
            run = "2 " * count
            try:
                shape = pattern.replace("*b", run).replace("...", run)
                actual = call(name, [shape, *others], attributes).shape
            except TensorTypeError:
                continue
            where = (name, pattern, others, attributes, general and general.shape, actual)
            assert general is not None, where
            sizes = list(general.shape)
            if (at := general.variadic_at) is not None:
                rest = [UNKNOWN] * (len(actual) - len(sizes) + 1)
                sizes[at : at + 1] = [2] * count if str(sizes[at]) == "*b" else rest
            assert len(sizes) == len(actual), where
            assert all(size in (UNKNOWN, real) for size, real in zip(sizes, actual, strict=True)), (
                where
            )
            checked += 1
    assert checked > 2000
