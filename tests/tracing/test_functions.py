"""The kinds of callable, parameter and result that can be traced."""

import enum
from dataclasses import dataclass
from functools import partial
from typing import Generic, Literal, NamedTuple, TypedDict, TypeVar

import numpy as np
import pytest
from jaxtyping import Float, Float32, Float64, Int64, UInt8

import shapeful as sf
from shapeful import KeepOrReduceDims, Tensor, checked, op
from tests.tracing.helpers import agree, assert_same, exported, rand, run_bare, session

I = TypeVar("I", bound=int)
O = TypeVar("O", bound=int)
Rows = Float32[Tensor, "n 4"]


@checked
@dataclass
class Linear(Generic[I, O]):
    weight: Float32[Tensor, "I O"]
    bias: Float32[Tensor, "O"]

    def __call__(self, x: Float32[Tensor, "*batch I"]) -> Float32[Tensor, "*batch O"]:
        return x @ self.weight + self.bias

    def twice(self, x: Float32[Tensor, "n I"]) -> Float32[Tensor, "n 2*O"]:
        return op.Concat(self(x), self(-x), axis=1)


class Scores(NamedTuple):
    best: Int64[Tensor, "n"]
    x: Float32[Tensor, "n 4"]


@dataclass(frozen=True)
class Example:
    ids: Int64[Tensor, "n t"]
    weights: Float32[Tensor, "n t"]


class Pair(TypedDict):
    a: Float32[Tensor, "n"]
    b: Float32[Tensor, "n"]


def declared(model):
    return {
        each.name: [dim.dim_param or dim.dim_value for dim in each.type.tensor_type.shape.dim]
        for each in (*model.graph.input, *model.graph.output)
    }


@checked
def split_heads(
    x: Float32[Tensor, "n t d"], heads: int
) -> Float32[Tensor, "n {heads} t d//{heads}"]:
    n, t, d = x.shape
    return x.reshape(n, t, heads, d // heads).transpose(0, 2, 1, 3)


@checked
def total(x: Tensor, axis: int) -> KeepOrReduceDims[Tensor, "x, axes=(axis,), keepdims=False"]:
    return op.ReduceSum(x, axes=(axis,), keepdims=False)


def attention(x: Float32[Tensor, "n t d"], heads: int) -> Float32[Tensor, "n t d"]:
    n, t, d = x.shape
    q = split_heads(x, heads)
    y = op.Softmax(q @ q.transpose(0, 1, 3, 2) * (d // heads) ** -0.5) @ q
    return sf.expect(y.transpose(0, 2, 1, 3).reshape(n, t, -1), Float32[Tensor, "n t d"])


def test_instances_and_methods_take_their_sizes_from_the_instance():
    layer = Linear(rand(4, 8), rand(8))
    agree(layer.twice, rand(2, 4), rand(5, 4))
    fused = agree(layer, rand(2, 4), rand(5, 4))
    assert declared(exported(layer)) == {"x": ["batch", 4], "output": ["batch", 8]}
    for x in (rand(4), rand(2, 3, 4)):
        assert_same(fused(x), layer(x))
    with pytest.raises(sf.ShapeError, match='Linear: x "2 5" has 5 on axis -1'):
        fused(rand(2, 5))


def test_an_int_is_an_input_unless_something_binds_it():
    agree(attention, (rand(2, 3, 8), 2), (rand(1, 5, 12), 3), (rand(1, 1, 4), 4))
    agree(partial(attention, heads=2), rand(2, 3, 8), rand(1, 5, 12))
    assert list(declared(exported(attention))) == ["x", "heads", "output"]
    assert list(declared(exported(partial(attention, heads=2)))) == ["x", "output"]
    with pytest.raises(sf.ShapeError, match="Reshape"):
        sf.fuse(attention)(rand(2, 3, 8), heads=3)


def test_ints_may_be_zero_or_negative():
    def shifted(x: Float32[Tensor, "n"], k: int) -> Tensor:
        return x + (k - 1) // 2 + k % 3

    agree(shifted, *[(rand(3), k) for k in (5, 0, -4)])


def test_a_float_is_an_input_that_takes_the_tensors_dtype():
    def cooled(x: Rows, temperature: float) -> Rows:
        return op.Softmax(x / (temperature + 1e-3))

    fused = agree(cooled, (rand(2, 4), 0.5), (rand(3, 4), 2.0))
    assert_same(fused(temperature=2, x=rand(2, 4)), cooled(rand(2, 4), 2))


def test_a_call_that_overrides_a_default_gets_a_graph_of_its_own():
    class Way(enum.Enum):
        UP, DOWN = 1, -1

    runs = []

    def f(x: Rows, mask: Rows | None = None, *, axis: int = 1, way: Way = Way.UP, **_):
        runs.append(axis)
        return total(x if mask is None else x * mask, axis) * way.value

    x, fused = rand(3, 4), sf.fuse(f)
    fused(x), fused(x, None), fused(rand(7, 4), axis=1)
    assert len(runs) == 1
    for options in ({"axis": 0}, {"mask": rand(3, 4, seed=1)}, {"way": Way.DOWN, "axis": -1}):
        assert_same(fused(**options, x=x), f(x, **options))
    with pytest.raises(sf.ShapeError, match="mask"):
        fused(x, rand(1, 4))


def test_a_partial_may_bind_tensors():
    def project(w: Float32[Tensor, "d m"], x: Float32[Tensor, "n d"], b: Float32[Tensor, "m"]):
        return x @ w + b

    bound = partial(partial(project, rand(4, 3)), b=rand(3))
    fused = agree(bound, rand(2, 4), rand(6, 4))
    assert declared(exported(bound)) == {"x": ["n", 4], "output": ["n", 3]}
    assert_same(fused(rand(2, 4), b=sf.zeros(3)), bound(rand(2, 4), b=sf.zeros(3)))


def test_a_dtype_family_is_float32_until_a_call_shows_another():
    def half(x: Float[Tensor, "n"]) -> Float[Tensor, "n"]:
        return x * 0.5

    fused = agree(half, rand(3))
    assert_same(fused(rand(3, dtype=np.float64)), half(rand(3, dtype=np.float64)))
    with pytest.raises(sf.DTypeError, match="any Float"):
        fused(rand(3, dtype=np.int64))


def test_axes_that_may_broadcast():
    def add(a: Float32[Tensor, "#n d"], b: Float32[Tensor, "#n d"]):
        return a + b + b.shape[0]

    agree(
        add, (rand(3, 2), rand(3, 2)), (rand(3, 2), rand(1, 2)), (rand(1, 2), rand(3, 2)), opsets=()
    )


def test_each_member_of_a_union_has_its_graph():
    def f(x: Float32[Tensor, "n 3"] | Rows | Float32[np.ndarray, "n"]):
        return x * x.shape[-1]

    agree(f, rand(2, 3), rand(2, 4), rand(5, 3), rand(6).numpy(), opsets=())


def test_an_array_never_passes_for_a_default():
    usual = rand(4)

    def f(x: Rows, by=usual):
        return x + by

    with pytest.raises(sf.TraceError, match="by"):
        agree(f, rand(2, 4))(rand(2, 4), usual)


def test_names_that_stand_only_in_expressions():
    def halves(x: Float32[Tensor, "n 2*k+1"], y: Float32[Tensor, "p+t _"]):
        k = x.shape[1] // 2
        return x[:, :k] * x[:, k:-1], sf.ones((y.shape[0] * 2, y.shape[1]))

    fused = agree(halves, (rand(2, 5), rand(3, 1)), (rand(1, 9), rand(4, 2)))
    with pytest.raises(sf.ShapeError, match=r"2\*k\+1"):
        fused(rand(2, 4), rand(3, 1))


def test_results_keep_their_structure_and_name_the_outputs():
    def best(x: Rows) -> Scores:
        return Scores(op.ArgMax(x, axis=1, keepdims=False), x)

    def nested(x: Rows):
        y = x + 1
        return {"same": [y, y], "record": Example(op.Shape(x)[None], rand(1, 2)), "none": None}

    agree(best, rand(2, 4), rand(5, 4))
    agree(nested, rand(2, 4), rand(5, 4))
    assert declared(exported(best)) == {"x": ["n", 4], "best": ["n"], "x_2": ["n", 4]}
    assert list(declared(exported(nested)))[1:] == [
        "same_0",
        "same_1",
        "record_ids",
        "record_weights",
    ]


def test_sizes_come_back_as_python_numbers():
    def about(x: Rows):
        n = x.shape[0]
        return 2 * n, n / 4, n > 2, "text", x.shape[1]

    assert sf.fuse(about)(rand(3, 4)) == (6, 0.75, True, "text", 4)


def test_parameters_with_a_fixed_structure():
    def f(e: Example, pair: Pair, both: tuple[Rows, Scores]):
        return e.weights * e.ids.astype(np.float32), pair["a"] - pair["b"], both[0] + both[1].x

    def arguments(n, m):
        scores = Scores(rand(m, dtype=np.int64), rand(m, 4))
        example = Example(rand(n, 2, dtype=np.int64), rand(n, 2))
        return example, {"a": rand(5), "b": rand(5, seed=1)}, (rand(m, 4, seed=1), scores)

    fused = agree(f, arguments(2, 3), arguments(4, 1))
    inputs = ["e_ids", "e_weights", "pair_a", "pair_b", "both_0", "both_1_best", "both_1_x"]
    assert list(declared(exported(f)))[:7] == inputs
    example, pair, both = arguments(2, 3)
    assert_same(fused(example, dict(reversed(pair.items())), both), f(example, pair, both))
    with pytest.raises(sf.TensorTypeError, match=r"must hold pair\['a'\], pair\['b'\]"):
        fused(example, {"a": rand(5)}, both)
    with pytest.raises(sf.ShapeError, match=r"e\.weights"):
        fused(Example(example.ids, rand(1, 2)), pair, both)


def test_labels_and_denotations_are_checked_kept_and_written():
    def f(
        x: Float32[Tensor[Literal["Image"]], "Batch=n Channel=3 h"],
    ) -> Float32[Tensor, "n Class=3 h"]:
        return sf.tensor(x * 2, axes=("Batch", None, None))

    fused = sf.fuse(f)
    y = fused(sf.ones((2, 3, 5), axes=(None, None, "Time")))
    assert (y.axes, y.denotation) == (("Batch", "Class", "Time"), "Image")
    with pytest.raises(sf.DenotationError):
        fused(sf.ones((2, 3, 5), denotation="Audio"))
    (x,) = exported(f).graph.input
    labels = [dim.denotation for dim in x.type.tensor_type.shape.dim]
    assert (x.type.denotation, labels) == ("IMAGE", ["DATA_BATCH", "DATA_CHANNEL", ""])


def test_ndarrays_cross_over_and_back():
    @checked
    def f(x: Float32[np.ndarray, "n d"]) -> Float32[np.ndarray, "d n"]:
        assert isinstance(x, np.ndarray)
        return (op.Relu(x) + sf.tensor(x)).T.numpy()

    x = rand(4, 6).numpy()
    fused = agree(f, x, x[::2, ::-1])
    assert_same(fused(x.astype(">f4")), f(x))
    with pytest.raises(TypeError, match="x is Tensor"):
        fused(rand(2, 2))


def test_everyday_numpy_promotes_as_numpy_does():
    mean = np.array([0.4, 0.5, 0.6], np.float32)

    def prepare(image: UInt8[np.ndarray, "h w 3"]) -> Float32[np.ndarray, "1 3 h+1 w+2"]:
        x = image[..., ::-1].astype(np.float32)
        x /= 255.0
        return np.expand_dims(
            np.pad(np.transpose(mean - x, (2, 0, 1)), ((0, 0), (1, 0), (1, 1))), 0
        )

    def others(image: UInt8[np.ndarray, "h w 3"]) -> tuple[Float64[np.ndarray, "h w 3"], ...]:
        x = image / 255
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        picked = np.where(image.sum(-1)[..., None] > 300, e, 0) / np.sqrt(x.shape[0])
        stacked = np.moveaxis(np.stack([x[..., 0], x.mean(2), np.argmax(x, 2)]), 0, -1)
        return picked, np.clip(stacked, 0.2, None), x / np.linalg.norm(x + 1, axis=2, keepdims=True)

    images = [abs(rand(h, w, 3) * 30).astype(np.uint8).numpy() for h, w in ((2, 5), (4, 3))]
    agree(prepare, *images)
    agree(others, *images)


def no_shape(x: Tensor): ...
def no_hint(x): ...
def flag(x: Rows, on: bool): ...
def many(xs: list[Rows]): ...
def stars(*xs: Rows): ...
def nothing(x: Rows): ...


def odd_result(x: Rows):
    return x, object()


def not_in_the_table(x: Float32[np.ndarray, "n"]):
    return np.convolve(x, x)


def changes_its_argument(x: Float32[np.ndarray, "n"]):
    x += 1


def wrong_result(x: Rows) -> Float32[Tensor, "n 5"]:
    return x


@pytest.mark.parametrize(
    ("function", "kind", "words"),
    [
        (no_shape, sf.TraceError, "no_shape: x is .* needs a dtype and a shape"),
        (no_hint, sf.TraceError, "x needs an annotation"),
        (Linear.twice, sf.TraceError, "bound to its instance"),
        (flag, sf.TraceError, "on is bool.*functools.partial"),
        (many, sf.TraceError, "how many items"),
        (stars, sf.TraceError, "how many items"),
        (nothing, sf.TraceError, "returns no tensor"),
        (odd_result, sf.TraceError, r"the result\[1\] is object"),
        (not_in_the_table, sf.TraceError, "convolve cannot be traced"),
        (changes_its_argument, sf.TraceError, "change a copy"),
        (wrong_result, sf.ShapeError, "the result"),
        (len, TypeError, "only a Python function"),
    ],
)
def test_what_cannot_be_traced_says_why(function, kind, words):
    with pytest.raises(kind, match=words):
        sf.fuse(function)


def test_an_exported_int_works_in_a_bare_session():
    bare = session(exported(split_heads))
    assert run_bare(bare, (rand(1, 2, 6), 3))[0].shape == (1, 3, 2, 2)
