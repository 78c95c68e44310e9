"""Symbolic sizes in Python: arithmetic, checks, and the branches that no one graph can hold."""

import linecache
import math
import pickle
import queue
import textwrap

import numpy as np
import pytest
from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, op
from tests.tracing.helpers import agree, assert_same, exported, rand

Grid = Float32[Tensor, "h w"]


def function_of(body, has_source=True):
    """Compiled here, so that pytest does not rewrite its asserts."""
    lines = textwrap.indent(body, "    ")
    source = f"def f(x: Grid):\n    h, w = x.shape\n{lines}\n    return x + 1"
    table = {"Grid": Grid, "op": op, "sf": sf, "np": np, "math": math, "require": require}
    file = f"body {hash(body)} {has_source}"
    if has_source:
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), table)
    return table["f"]


def require(condition):
    if not condition:
        raise LookupError("no")


@pytest.mark.parametrize(
    "expression",
    [
        "h + 2 * w - 7", "(h - 5) // 2", "(h - 9) % w", "h // w", "-h", "abs(h - w)", "h ** 2",
        "2 ** h", "h / w", "w ** -0.5", "1 / np.sqrt(w)", "(h + 0.5) // 2", "math.ceil(h / 3)",
        "math.floor(h * 0.7)", "round(w * 1.5)", "x.size", "divmod(w, 3)[1]", "np.int64(2) * h",
        "(h > 3) * 2", "((h > 3) & (w < 6)) + 1", "x[1:].shape[0]", "x[:4].shape[0]",
        "x[x > 0].shape[0]", "math.prod(x.shape)", "sum(x.shape)",
    ],
)  # fmt: skip
def test_arithmetic_is_pythons(expression):
    f = function_of(f"return x * 0 + sf.tensor({expression}, np.float32)")
    agree(f, rand(1, 1), rand(3, 7), rand(10, 4), opsets=(13, None))


def test_sizes_are_inputs_of_operators():
    def f(x: Grid):
        h, w = x.shape
        grown = op.Resize(x, scales=(1, (w + w) / w))
        return (
            sf.full((w, h), h) / w,
            op.Range(0, h, 1),
            x[h // 2 :, -1],
            grown,
            x.reshape(op.Shape(x.T)),
        )

    agree(f, rand(2, 3), rand(5, 4))


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("assert h % 2 == 0", AssertionError),
        ("assert not h % 2, f'{h} is odd'", AssertionError),
        ("assert h <= 4 and w > 1", AssertionError),
        ("assert 2 <= h < 5", AssertionError),
        ("assert h != w", AssertionError),
        ("ok = True\nif h > 2:\n    raise ValueError\nassert ok", ValueError),
        ("assert h == 1 or h == w or w > 4", AssertionError),
        ("assert x.shape == x.T.shape", AssertionError),
        ("assert x.shape[1:] == (4,)", AssertionError),
        ("assert h not in (1, 2)", AssertionError),
        ("assert h in (1, 2, 4)", AssertionError),
        ("assert h == 1 or (w == 2 or w == 3) and h > 3", AssertionError),
        ("if 1 < h < 4:\n    raise ValueError", ValueError),
        ("if h == w:\n    raise sf.ShapeError('square')", sf.ShapeError),
        ("if x.shape != (2, 3):\n    raise ValueError", ValueError),
        ("x = x * (w // (h - 2))", ZeroDivisionError),
        ("assert all(size % 2 == 0 for size in x.shape)", AssertionError),
        ("ok = h > 2\nassert ok", AssertionError),
        ("for size in x.shape:\n    assert size < 5", AssertionError),
        ("if h > 2:\n    assert w > 2", AssertionError),
        ("assert x[x > 0].shape[0] > 3", AssertionError),
        ("if h % 3:\n    raise ValueError(f'{h}')", ValueError),
        ("if h > 4 or w > 4:\n    print(end='')\n    raise KeyError(h)", KeyError),
        ("if h > 2 and w > 2:\n    raise RuntimeError", RuntimeError),
        ("if h < w:\n    return x\nraise NotImplementedError", NotImplementedError),
        ("require(h < 3)", LookupError),
        ("x = x.reshape(h, 2, w // 2)", sf.ShapeError),
        ("x = x.reshape(3, -1)", sf.ShapeError),
        ("x = x[2]", sf.ShapeError),
        ("x = x + sf.ones((3, 1))[:h]", sf.ShapeError),
        ("x = op.MaxPool(x[None], kernel_shape=(3,), strides=(2,))", sf.ShapeError),
        ("x = sf.expect(x[x > 0], sf.Float32[sf.Tensor, '2'])", sf.ShapeError),
    ],
)
def test_a_fused_function_refuses_just_what_the_function_does(body, kind):
    compare_refusals(function_of(body), kind)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("assert h % 2 == 0 and not w > 4", AssertionError),
        ("assert x.shape == x.T.shape", AssertionError),
        ("x = -x\nif h % 3:\n    raise ValueError\nassert w > 1", Exception),
    ],
)
def test_checks_are_found_without_the_source(body, kind):
    compare_refusals(function_of(body, has_source=False), kind)


def compare_refusals(f, kind):
    fused, verdicts = sf.fuse(f), set()
    for x in (rand(h, w) for h in range(1, 7) for w in range(1, 7)):
        try:
            wanted = f(x)
        except kind:
            verdicts.add(False)
            with pytest.raises(kind) as caught:
                fused(x)
            assert isinstance(pickle.loads(pickle.dumps(caught.value)), sf.ShapeError)
        else:
            verdicts.add(True)
            assert_same(fused(x), wanted)
    assert verdicts == {True, False}


def test_asserts_that_pytest_has_rewritten_are_facts_and_checks():
    runs = []

    def f(x: Float32[Tensor, "n c h w"], y: Float32[Tensor, "m c h w"]):
        runs.append(1)
        n, c, h, w = x.shape
        assert h % 2 == 0 and w % 2 == 0
        assert x.shape == y.shape
        assert not h > 8
        assert 1 <= c <= 4
        assert n == 1 or c == 3
        small = op.MaxPool(x, kernel_shape=(2, 2), strides=(2, 2))
        return y + op.Resize(small, scales=(1.0, 1.0, 2.0, 2.0)) * (2 if h <= 10 else 3)

    sf.fuse(f)
    assert len(runs) == 1
    fused = agree(f, (rand(1, 2, 4, 6),) * 2, (rand(2, 3, 8, 2),) * 2)
    with pytest.raises(AssertionError, match=r"f: needs h%2 == 0, but h = 3 \(test_sizes.py, line"):
        fused(*[rand(1, 1, 3, 2)] * 2)
    for shape in ((1, 1, 10, 2), (1, 5, 2, 2), (2, 2, 2, 2)):
        with pytest.raises(sf.ShapeError, match="needs"):
            fused(*[rand(*shape)] * 2)
    assert "h%2 == 0" in exported(f).metadata_props[0].value


def test_an_assert_can_make_a_size_a_number():
    f = function_of(
        "assert w == 4\nx = op.Concat(*[x[:, i] / math.sqrt(w) for i in range(w)], axis=0)"
    )
    agree(f, rand(2, 4), rand(3, 4))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("if h > 2:\n    x = -x", r"h > 2 has no value.*op\.If.*line 3"),
        ("if h == w:\n    x = -x", "h == w has no value"),
        ("if h > 0:\n    x = -x", "h > 0 has no value"),
        ("big = False\nif h > 2:\n    big = True\nx = -x if big else x", "cannot branch"),
        ("if h:\n    x = -x", "cannot branch"),
        ("if x.shape == (2, 2):\n    x = -x", "cannot branch"),
        ("assert min(h, w) > 1", "cannot branch"),
        ("if x.shape == (2, 2):\n    raise ValueError", "cannot branch"),
        ("if h in (1, 2):\n    x = -x", "cannot branch"),
        ("if h > 2:\n    assert w > 1\n    x = -x", "cannot branch"),
        ("x = x * (2 if h % 2 else 3)", "cannot branch"),
        ("x = x[: min(h, 3)]", "cannot branch"),
        ("while h > 1:\n    h //= 2", "cannot branch"),
        ("try:\n    x = x * (h > 2 or 3)\nexcept Exception:\n    pass", "cannot branch"),
        ("if op.ReduceSum(x) > 0:\n    x = -x", r"Python cannot read it.*op\.If.*line 3"),
        ("assert op.ReduceSum(x) > 0", "Python cannot read it"),
        ("x = x * x[0, 0].item()", "Python cannot read it"),
        ("x = x * np.asarray(x).sum()", "Python cannot read it"),
        ("x = x * len(x)", r"x\.shape\[0\]"),
        ("x = [row for row in x][0]", r"op\.Scan"),
        ("for _ in range(h):\n    x = -x", r"op\.Loop"),
        ("x = x / math.sqrt(w)", r"d \*\* 0\.5"),
        ("x = x * {2: 1}.get(h, 3)", "key of a dict"),
        ("x = op.MaxPool(x[None], kernel_shape=(w,))", "kernel_shape must be a number"),
        ("x = op.Squeeze(x)[0]", "number of axes"),
    ],
)
def test_python_cannot_depend_on_what_the_trace_does_not_know(body, words):
    with pytest.raises(sf.TraceError, match=words):
        sf.fuse(function_of(body))
    assert (rand(1) + 1).shape == (1,)


def test_expect_gives_an_unknown_rank():
    f = function_of("x = sf.expect(op.Squeeze(x), sf.Float32[sf.Tensor, 'a b'])[0]")
    agree(f, rand(2, 3))


def test_empty_tensors_are_computed_or_refused():
    def cache(past: Float32[Tensor, "p d"], new: Float32[Tensor, "t d"]):
        both = op.Concat(past, new, axis=0)
        return both * both.shape[0], sf.zeros(past.shape)

    agree(cache, (rand(0, 3), rand(2, 3)), (rand(2, 3), rand(0, 3)))
    with pytest.raises(sf.ShapeError, match="sizes of at least 1"):
        sf.fuse(function_of("x = x[1:]"))(rand(0, 2))


def test_a_traced_tensor_does_not_outlive_its_trace():
    kept = queue.SimpleQueue()

    def f(x: Grid):
        kept.put(x)
        return x

    def g(x: Grid):
        return x + old

    sf.fuse(f)
    old = kept.get()
    for use in (lambda: old + 1, lambda: sf.fuse(g)):
        with pytest.raises(sf.TraceError, match="has ended"):
            use()
