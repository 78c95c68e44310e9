"""If, Loop, Scan and SequenceMap with Python functions give the same eagerly and traced."""

from typing import NamedTuple

import numpy as np
import onnx.parser
import pytest
from jaxtyping import Float32, Int64

import shapeful as sf
from shapeful import Tensor, op
from tests.tracing.helpers import agree, assert_same, rand

Grid = Float32[Tensor, "h w"]
Count = Int64[Tensor, ""]
GRIDS = rand(3, 4), -rand(3, 4), rand(2, 5), rand(1, 1)
COUNTED = [(x, sf.tensor(n)) for x in GRIDS[1:3] for n in (3, 1, 0)]


class Both(NamedTuple):
    first: Tensor
    second: Tensor


def test_if_closes_over_tensors_and_sizes():
    scale = rand(200)

    def f(x: Grid):
        h = x.shape[0]
        y = op.If(op.ReduceSum(x) > 0, then_branch=lambda: x, else_branch=lambda: x[1:] * h)
        both = op.If(
            x[0, 0] > 0,
            then_branch=lambda: Both(y * y.shape[0], scale),
            else_branch=lambda: Both(
                op.If(h > 2, then_branch=lambda: y, else_branch=lambda: -y), -scale
            ),
        )
        return both, both.first.shape[0] + x

    agree(f, *GRIDS)
    assert_same(f(-abs(rand(3, 2)))[0].second, -scale)


def test_a_condition_on_sizes_is_a_fact_in_its_branch():
    def f(x: Grid):
        h, w = x.shape

        def pairs():
            assert h > 1
            return op.ReduceSum(x.reshape(h, w // 2, 2), axes=(2,), keepdims=False)

        return op.If(w % 2 == 0, then_branch=pairs, else_branch=lambda: x)

    fused = agree(f, *GRIDS)
    with pytest.raises(AssertionError):
        fused(rand(1, 2))


def test_a_known_condition_runs_one_branch():
    def f(x: Grid):
        return op.If(x.ndim == 2, then_branch=lambda: (x + 1,), else_branch=lambda: x @ x @ x)

    agree(f, *GRIDS)


def test_loop_carries_and_stacks():
    def f(x: Grid, n: Count):
        def body(i, going, total, longer):
            return going, total + x * i.astype(np.float32), op.Concat(longer, x, axis=0), total[0]

        return op.Loop(n, None, x, x, body=body)

    agree(f, *COUNTED)
    total, longer, rows = f(sf.ones((1, 2)), sf.tensor(3))
    assert (total.tolist(), longer.shape, rows[:, 0].tolist()) == ([[4, 4]], (4, 2), [1, 1, 2])
    assert f(sf.ones((1, 2)), sf.tensor(0))[2].shape == (0, 2)


@pytest.mark.parametrize("limit", [None, 2, 0])
def test_loop_stops_at_its_condition(limit):
    def f(x: Grid):
        def body(i, going, y):
            return op.ReduceMax(abs(y), keepdims=False) > 1, y / 2, i

        return op.Loop(limit, None, x, body=body)

    agree(f, *GRIDS)


def test_loop_over_a_symbolic_size_from_python_numbers():
    def f(x: Grid):
        def rows(i, _, total):
            inner = op.Loop(x.shape[1], True, 0.0, body=lambda j, c, s: (c, s + x[i, j]))
            return True, total + inner

        return op.Loop(x.shape[0], True, 0.0, body=rows)

    agree(f, *GRIDS)
    assert_same(f(GRIDS[0]), op.ReduceSum(GRIDS[0], keepdims=False))


def test_loop_that_carries_nothing():
    def f(x: Grid):
        return op.Loop(x.shape[0], body=lambda i, going: (going, x[i] * 2))

    agree(f, *GRIDS)


def test_loop_carries_a_list():
    def f(x: Grid, n: Count):
        parts = op.Loop(n + 1, None, [], body=lambda i, c, s: (c, op.SequenceInsert(s, x * 2)))
        return op.ConcatFromSequence(parts, axis=0)

    agree(f, *COUNTED)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "scan_input_directions": (1, 0),
            "scan_output_directions": (1,),
            "scan_output_axes": (-1,),
        },
    ],
)
def test_scan(options):
    def f(x: Grid):
        def step(state, row, other):
            return op.Tanh(state + row * other), state * x.shape[0]

        start = sf.zeros(x.shape[1])
        axes = {"scan_input_axes": (0, 1), **options}
        return op.Scan(start, x, x.T, body=step, num_scan_inputs=2, **axes)

    agree(f, *GRIDS)
    assert f(rand(0, 3))[1].shape == ((3, 0) if options else (0, 3))


def test_sequence_map():
    def f(x: Grid):
        rows = op.SplitToSequence(x)
        mapped = op.SequenceMap(rows, x, body=lambda row, whole: row * whole)
        pair = op.SequenceMap([x, x[:1]], body=lambda each: -each)
        return op.ConcatFromSequence(mapped, axis=0), pair, mapped[0]

    agree(f, *GRIDS)
    assert op.SequenceMap([], body=lambda x: x) == []


def test_control_flow_on_openvino():
    def f(x: Grid):
        chosen = op.If(
            op.ReduceSum(x) > 0, then_branch=lambda: x * x.shape[0], else_branch=lambda: -x
        )
        return op.Loop(x.shape[0], None, chosen, body=lambda i, c, y: (c, y + x, y[0]))

    fused = sf.fuse(f, engine="openvino")
    for x in GRIDS:
        assert_same(fused(x), f(x))


def test_a_graph_may_still_be_given():
    text = "g (int64 i, bool c, float[] a) => (bool d, float[] b) { d = Identity(c) b = Mish(a) }"

    def f(x: Grid) -> Grid:
        return op.Loop(2, True, x, body=onnx.parser.parse_graph(text))

    agree(f, *GRIDS)


def leak(x):
    inner = []
    op.Loop(2, None, x, body=lambda i, c, y: (c, inner.append(y) or y))
    return inner[0] + 1


def checks_in_a_branch(x):
    def branch():
        assert x.shape[0] > 1
        return x

    return op.If(x[0, 0] > 0, then_branch=branch, else_branch=lambda: x)


@pytest.mark.parametrize(
    ("function", "kind", "eagerly"),
    [
        (
            lambda x: op.If(x[0, 0], then_branch=lambda: x, else_branch=lambda: x),
            sf.DTypeError,
            True,
        ),
        (lambda x: op.If(True, then_branch=lambda: None, else_branch=lambda: x), TypeError, True),
        (lambda x: op.Loop(2, None, x, body=lambda i, c, y: (c, y > 0)), sf.DTypeError, True),
        (lambda x: op.Loop(2, None, x, body=lambda i, c, y: (y, y)), sf.TensorTypeError, True),
        (lambda x: op.Loop(2, None, x, body=lambda i, c, y: y), sf.ShapeError, True),
        (
            lambda x: op.Scan(x, x, body=lambda s, r: s[None], num_scan_inputs=1),
            sf.ShapeError,
            True,
        ),
        (
            lambda x: op.If(x[0, 0] > 0, then_branch=lambda: x, else_branch=lambda: x > 0),
            sf.DTypeError,
            False,
        ),
        (
            lambda x: op.If(x[0, 0] > 0, then_branch=lambda: x, else_branch=lambda: x @ x),
            sf.ShapeError,
            False,
        ),
        (leak, sf.TraceError, False),
        (checks_in_a_branch, sf.TraceError, False),
    ],
)
def test_faulty_bodies(function, kind, eagerly):
    def f(x: Grid):
        return function(x)

    with pytest.raises(kind):
        sf.fuse(f)
    if eagerly:
        with pytest.raises(kind):
            f(GRIDS[0])
