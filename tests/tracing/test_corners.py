"""Random programs, and the engine's corners: a graph gives just what the eager calls do."""

import random

import numpy as np
import pytest
from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, op
from tests.tracing.helpers import OPSETS, agree, assert_same, exported, rand, run_bare, session

Images = Float32[Tensor, "n 2 h w"]
KERNEL = rand(2, 2, 3, 3) / 9


def pool(r):
    name = r.choice(["MaxPool", "AveragePool"])
    size = r.randint(1, 3)
    options = {"kernel_shape": (size, 2), "strides": (r.randint(1, 3), r.randint(1, 2))}
    options |= r.choice(
        [
            {"auto_pad": r.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])},
            {"pads": (r.randrange(size), 1, r.randrange(size), r.randrange(2))},
        ]
    )
    options["ceil_mode"] = r.randrange(2)
    if name == "MaxPool":
        options["dilations"] = (r.randint(1, 2), 1)
    return lambda x: getattr(op, name)(x, **options)


def convolution(r):
    options = {"strides": (r.randint(1, 4), 1), "dilations": (r.randint(1, 2), 1)}
    options |= r.choice(
        [{"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"pads": (1, 1, 0, 1)}]
    )
    function, kernel = r.choice([op.Conv, op.ConvTranspose]), KERNEL[:, :, : r.randint(1, 3)]
    return lambda x: function(x, kernel, **options)


def resize(r):
    scales = (r.choice([0.7, 0.5, 1.3, 2.0]), r.choice([1.0, 0.9, 1.5]))
    return lambda x: op.Resize(x, scales=scales, axes=(2, 3), mode="linear")


def cut(r):
    bounds = [None, None, 0, 1, 2, -1, -3, 100]
    part = slice(r.choice(bounds), r.choice(bounds), r.choice([None, 1, 2, -1, -2]))
    return r.choice([lambda x: x[..., part], lambda x: x[:, :, part]])


def simple(r):
    return r.choice(
        [
            lambda x: x * 0.5 - x.shape[2] / x.shape[3],
            lambda x: x.transpose(0, 1, 3, 2),
            lambda x: x @ x.transpose(0, 1, 3, 2) / 9,
            lambda x: op.Concat(x, x[:, :, -1:], axis=2),
            lambda x: x.reshape(x.shape[0], 2, -1, 1),
            lambda x: x.reshape(x.shape[0], 2, x.shape[3], x.shape[2]),
            lambda x: op.Where((x > 0.1) | (x < -2), x, -x),
            lambda x: x[:, [1, 0]],
            lambda x: x[:, :, x.shape[2] // 2, None],
            lambda x: x[..., op.Range(0, x.shape[3], 2)],
            lambda x: x[..., op.ReduceSum(x, axes=(0, 1, 2), keepdims=False) > -1],
            lambda x: op.Split(x, axis=3, num_outputs=2)[0],
            lambda x: op.Pad(x, (1, x.shape[2] % 3), axes=(-1,)),
            lambda x: x - op.ReduceMean(x, axes=(2,)),
            lambda x: op.Softmax(x, axis=2) + op.Gelu(x),
            lambda x: op.LayerNormalization(x, sf.ones(x.shape[3]), epsilon=0.1),
            lambda x: op.Trilu(x, 1),
            lambda x: op.Tile(x, (1, 1, 1, 2)),
            lambda x: x + sf.ones(x.shape[2:]),
        ]
    )


def outcome(function, x):
    try:
        return function(x)
    except (sf.ShapeError, sf.EngineError, ZeroDivisionError):
        return None


def compare_chain(seed):
    """How many calls were compared."""
    r = random.Random(seed)
    makers = r.choices([pool, convolution, resize, cut, simple], [2, 2, 1, 2, 7], k=r.randint(1, 5))
    steps = [make(r) for make in makers]
    empty = []

    def chain(x: Images):
        for step in steps:
            x = step(x)
            if type(x) is Tensor:
                empty.append(not x.size)
        return x, op.Shape(x)

    inputs = [rand(r.randint(1, 2), 2, r.randint(1, 12), r.randint(1, 12)) for _ in range(5)]
    calls = []
    for x in inputs:
        empty.clear()
        wanted = outcome(chain, x)
        if not any(empty):
            calls.append((x, wanted))
    if all(wanted is None for _, wanted in calls):
        return 0
    fused, bare = sf.fuse(chain), session(exported(chain, OPSETS[seed % 4]))
    for x, wanted in calls:
        if wanted is None:
            assert outcome(fused, x) is None
        else:
            assert_same(fused(x), wanted, 1e-3)
            assert_same(run_bare(bare, x), wanted, 1e-3)
    return len(calls)


def test_random_chains():
    assert sum(map(compare_chain, [*range(100), 643, 920])) > 300


@pytest.mark.parametrize(
    "corner",
    [
        lambda x: op.MaxPool(
            x, kernel_shape=(3,), dilations=(2,), auto_pad="SAME_UPPER", outputs=2
        ),
        lambda x: op.MaxPool(x, kernel_shape=(3,), strides=(2,), auto_pad="VALID", ceil_mode=True),
        lambda x: op.MaxPool(x, kernel_shape=(2,), strides=(3,), ceil_mode=True, outputs=2),
        lambda x: op.MaxPool(op.Pad(-abs(x), (0, 0, 1, 0, 0, 1)), kernel_shape=(2,)),
        lambda x: op.AveragePool(x, kernel_shape=(2,), strides=(3,), auto_pad="SAME_LOWER"),
        lambda x: op.LpPool(x, kernel_shape=(3,), strides=(2,), ceil_mode=True),
        lambda x: op.Conv(
            x, KERNEL[0:1, :, 0], dilations=(2,), strides=(2,), auto_pad="SAME_UPPER"
        ),
        lambda x: op.ConvTranspose(x, KERNEL[..., 0, :1], strides=(2,), auto_pad="SAME_UPPER"),
        lambda x: op.Resize(x, scales=(1.0, 1.0, 0.7)),
        lambda x: op.Slice(x, (4,), (2**63 - 1,), (2,), (-1,)),
        lambda x: x[..., :1] + op.Range(0.2, 1.2, 0.5),
        lambda x: op.GRU(x.transpose(0, 2, 1), rand(1, 9, 2) / 9, rand(1, 9, 3) / 9, layout=1),
        lambda x: x // 0.7 + x % -1.5,
        lambda x: op.Range(op.Shape(x)[:1], [9], [2]),
        lambda x: op.ReduceMax(x > 4, axes=(2,)),
    ],
)
def test_the_engines_corners(corner):
    def with_shapes(x):
        results = corner(x)
        results = results if isinstance(results, tuple) else (results,)
        return results, [op.Shape(each) for each in results]

    def symbolic(x: Float32[Tensor, "n 2 t"]):
        return with_shapes(x)

    agree(symbolic, *(rand(1, 2, t) for t in (4, 5, 6, 8, 10)), opsets=(13, None))
    for t in (6, 10):

        def fixed(x: Float32[Tensor, f"1 2 {t}"]):
            return with_shapes(x)

        agree(fixed, rand(1, 2, t), opsets=(13,))


def test_a_call_that_would_kill_the_process_is_refused():
    def f(x: Float32[Tensor, "t n 2"]):
        return op.GRU(x, rand(1, 9, 2), rand(1, 9, 3))

    with pytest.raises(sf.EngineError, match="empty"):
        sf.fuse(f)(rand(0, 1, 2))


def test_no_node_ends_in_an_empty_name():
    def f(x: Float32[Tensor, "n t 1"]):
        return op.DFT(x, None, None), op.DFT(x, None, 1), op.Clip(x, np.float32(0), None)

    agree(f, rand(2, 8, 1), opsets=(17, 20))
    assert all(node.input[-1] for node in exported(f).graph.node)
