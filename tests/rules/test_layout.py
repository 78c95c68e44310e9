"""Operators that move, pick or make elements, held against onnxruntime."""

from math import prod

import numpy as np
import pytest

from tests.rules.oracle import agree, array, assert_both_kinds, int64, sizes, spoil
from tests.rules.test_elementwise import any_axis, any_shape, part_of

FAR = 2**63 - 1


def counting(shape):
    """Distinct elements, so that the contents which a rule follows are checked too."""
    return np.arange(2, prod(shape) + 2).reshape(shape)


def maybe_empty(random, least=1, most=3):
    return counting(sizes(random, random.randint(least, most), random.choice([0, 1, 1, 1]), 4))


def some_axes(random, rank, least=1):
    axes = random.sample(range(rank), random.randint(least, rank))
    return [axis - random.choice((0, rank)) for axis in axes]


def test_reshape():
    def draw(random):
        x = maybe_empty(random, 0, 4)
        shape = list(x.shape)
        if len(shape) > 1 and random.random() < 0.6:
            at = random.randrange(len(shape) - 1)
            shape[at : at + 2] = [shape[at] * shape[at + 1]]
        shape = [random.choice([size] * 5 + [0, -1]) for size in shape]
        shape = spoil(random, shape, 0.3 if x.size else 0)
        allowzero = random.choice([0, 0, 1])
        # What -1 stands for is open when the other axes hold nothing.
        copied = [size or (0 if allowzero else (*x.shape, 1, 1)[a]) for a, size in enumerate(shape)]
        open_size = -1 in shape and 0 in copied
        if not x.size and 0 in shape and not allowzero and tuple(copied) != x.shape:
            return None  # Right only for an empty tensor, which a size that is not known is not.
        return agree("Reshape", x, int64(*shape), allowzero=allowzero, forbidden=open_size)

    assert_both_kinds(draw, 200)


def test_flatten():
    def draw(random):
        x = maybe_empty(random, 0, 4)
        return agree("Flatten", x, axis=random.randint(-x.ndim - 1, x.ndim + 1), exact=True)

    assert_both_kinds(draw)


def test_squeeze_and_unsqueeze():
    def draw(random):
        x = counting(sizes(random, random.randint(1, 3), 1, 2))
        name = random.choice(["Squeeze", "Unsqueeze"])
        count = random.randint(0, 2)
        rank = x.ndim + count * (name == "Unsqueeze")
        axes = [any_axis(random, rank) for _ in range(count)]
        bad = len({axis % rank for axis in axes if -rank <= axis < rank}) < count
        if axes and random.random() < 0.3:
            return agree(name, x, axes=axes, opset=11, forbidden=bad, exact=True)
        return agree(name, x, int64(*axes), forbidden=bad, exact=bool(axes))

    assert_both_kinds(draw, 100)
    assert agree("Squeeze", counting((1, 3, 1, 0)))


def test_transpose():
    def draw(random):
        x = maybe_empty(random)
        perm = spoil(random, random.sample(range(x.ndim), x.ndim)) or None
        return agree("Transpose", x, perm=random.choice([perm, perm, None]), exact=True)

    assert_both_kinds(draw)


def test_concat():
    def draw(random):
        shape = any_shape(random, 1, 3)
        axis = random.choice([any_axis(random, len(shape)), -1, 0])
        parts = []
        for _ in range(random.randint(1, 3)):
            part = list(shape)
            part[axis % len(shape)] = random.randint(1, 3)
            parts.append(counting(spoil(random, part, 0.1)))
        return agree("Concat", *parts, axis=axis, exact=True)

    assert_both_kinds(draw)


def test_split():
    def draw(random):
        x = counting(sizes(random, random.randint(1, 2), 1, 9))
        axis, count = random.randrange(-x.ndim, x.ndim), random.randint(1, 4)
        cuts = sorted(random.randint(0, x.shape[axis]) for _ in range(count - 1))
        parts = spoil(random, np.diff([0, *cuts, x.shape[axis]]).tolist()) or (0,)
        form = random.randrange(4)
        if form == 0:
            return agree("Split", x, int64(*parts), axis=axis, outputs=count)
        if form == 1:
            return agree("Split", x, split=parts, axis=axis, outputs=count, opset=11)
        if form == 2:
            return agree("Split", x, axis=axis, outputs=count, opset=13, exact=True)
        return agree("Split", x, axis=axis, outputs=count, num_outputs=count, exact=True)

    assert_both_kinds(draw, 120)


def test_slice():
    def draw(random):
        x = maybe_empty(random)
        axes = some_axes(random, x.ndim)
        bounds = [*range(-6, 7), 0, 0, FAR, FAR, -FAR - 1, 2**31 - 1]
        starts, ends = (random.choices(bounds, k=len(axes)) for _ in range(2))
        if random.random() < 0.15:
            return agree("Slice", x, starts=starts, ends=ends, axes=axes, opset=9)
        steps = random.choices([1, 1, 1, 2, 3, -1, -1, -2, 0], k=len(axes))
        # Going backwards to a far end is where onnxruntime leaves the spec.
        ends = [min(end, 6) if step < 0 else end for end, step in zip(ends, steps, strict=True)]
        inputs = [int64(*each) for each in (starts, ends, axes, steps)]
        return agree("Slice", x, *inputs[: random.choice([2, 3, 4, 4, 4])])

    assert_both_kinds(draw, 200)
    assert agree("Slice", counting((5,)), *map(int64, (4, FAR, 0, -1)), reference=True)
    assert not agree("Slice", counting((5, 2)), int64(0, 0), int64(1))


def test_pad():
    def draw(random):
        x = array(any_shape(random, 1, 3))
        axes = random.choice([None, some_axes(random, x.ndim)])
        pads = spoil(random, sizes(random, 2 * len(axes or x.shape), -1, 2), 0.15)
        if axes is None and random.random() < 0.3:
            return agree("Pad", x, pads=pads, opset=10, exact=True)
        return agree("Pad", x, int64(*pads), None, axes and int64(*axes), exact=True)

    assert_both_kinds(draw, 100)
    assert not agree("Pad", array((0, 2)), int64(1, 0, 1, 0), mode="edge")


def test_tile_and_expand():
    def draw(random):
        x = maybe_empty(random)
        if random.random() < 0.5:
            return agree("Tile", x, int64(*spoil(random, sizes(random, x.ndim, 0, 2))), exact=True)
        shape = [random.choice([3, 1]) if size == 1 else size for size in part_of(random, x.shape)]
        return agree("Expand", x, int64(*spoil(random, shape, 0.4)))

    assert_both_kinds(draw, 100)


def test_blocks():
    def draw(random):
        shape = spoil(random, [random.choice([4, 8, 4, 8, 6, 9]) for _ in range(4)], 0.1)
        name, size = random.choice(["DepthToSpace", "SpaceToDepth"]), random.choice([1, 2, 2, 3])
        return agree(name, array(shape), blocksize=size, exact=True)

    assert_both_kinds(draw)


def test_center_crop_pad():
    def draw(random):
        x = array(any_shape(random, 1, 3))
        axes = random.choice([None, some_axes(random, x.ndim)])
        wanted = sizes(random, len(axes or x.shape) + (bad := random.random() < 0.2))
        return agree("CenterCropPad", x, int64(*wanted), axes=axes, forbidden=bad, exact=True)

    assert_both_kinds(draw, 30)


def test_reverse_sequence():
    def draw(random):
        x, batch = array(any_shape(random, 2, 3)), random.randint(0, 1)
        lengths = array(spoil(random, [x.shape[batch]]), "int64")
        time = random.choice([1 - batch] * 5 + [batch])
        return agree("ReverseSequence", x, lengths, batch_axis=batch, time_axis=time, exact=True)

    assert_both_kinds(draw, 30)


@pytest.mark.parametrize("start", [None, -9, -2, 0, 1, 7])
@pytest.mark.parametrize("end", [None, -9, -1, 0, 2, 7])
def test_shape(start, end):
    for shape in ((), (2, 3, 4), (2, 3, 4, 1, 1, 1, 1, 1, 5)):
        assert agree("Shape", array(shape), start=start, end=end, exact=True)


def test_size():
    assert agree("Size", array((2, 3, 4)), exact=True)


def positions(random, shape, size):
    return np.array([random.randrange(-size, size) for _ in range(prod(shape))], int).reshape(shape)


def test_gather():
    def draw(random):
        x = counting(any_shape(random, 1, 3))
        axis = any_axis(random, x.ndim)
        indices = positions(random, any_shape(random, 0, 2), x.shape[axis % x.ndim])
        return agree("Gather", x, indices, axis=axis, exact=True)

    assert_both_kinds(draw)


def test_gather_and_scatter_elements():
    def draw(random):
        x = array(any_shape(random, 1, 3))
        axis = random.randrange(-x.ndim, x.ndim)
        shape = spoil(random, [random.randint(1, size) for size in x.shape], 0.4)
        indices = positions(random, shape, x.shape[axis])
        if random.random() < 0.5:
            return agree("GatherElements", x, indices, axis=axis, exact=True)
        name, opset = random.choice([("Scatter", 10), ("ScatterElements", None)])
        updates = array(spoil(random, shape, 0.15))
        return agree(name, x, indices, updates, axis=axis, opset=opset, exact=True)

    assert_both_kinds(draw)


def test_gather_and_scatter_nd():
    def draw(random):
        x = array(any_shape(random, 1))
        batch = random.choice([0, random.randrange(x.ndim)])
        lead, depth = any_shape(random, 0, 2), random.randint(1, x.ndim - batch + 1)
        indices = array((*x.shape[:batch], *lead, depth), "int64", 0)
        options = {"exact": True, "numbers": {1: [-1]}, "forbidden": batch + depth > x.ndim}
        if batch or random.random() < 0.5:
            return agree("GatherND", x, indices, batch_dims=batch, **options)
        updates = array(spoil(random, (*lead, *x.shape[depth:])))
        return agree("ScatterND", x, indices, updates, **options)

    assert_both_kinds(draw, 100)


def test_tensor_scatter():
    def draw(random):
        shape = list(any_shape(random, 2))
        cache, axis = array(shape), random.randrange(-len(shape), len(shape))
        shape[axis] = random.randint(1, shape[axis])
        at = random.choice([None, array(spoil(random, cache.shape[:1]), "int64", 0)])
        return agree("TensorScatter", cache, array(spoil(random, shape)), at, axis=axis, exact=True)

    assert_both_kinds(draw)


def test_one_hot():
    def draw(random):
        indices = array(any_shape(random, 1, 3), random.choice(["int64", "float32"]))
        depth = array(random.choice([(), (1,)]), indices.dtype, random.randint(0, 5))
        values = array(spoil(random, (2,), 0.1))
        axis = any_axis(random, indices.ndim + 1)
        return agree("OneHot", indices, depth, values, axis=axis, exact=True, numbers={2: ...})

    assert_both_kinds(draw)


def test_constants():
    assert agree("Constant", value=counting((2, 3)))
    for name, value in {"int": 2, "float": 0.1, "string": "a"}.items():
        assert agree("Constant", **{f"value_{name}": value})
        assert agree("Constant", **{f"value_{name}s": [value] * 3})
    assert not agree("Constant", value_int=1, value_float=1.0, forbidden=True)
    assert agree("ConstantOfShape", int64(2, 0))
    assert agree("ConstantOfShape", int64(2, 3), value=int64(7))
    assert agree("ConstantOfShape", int64(), value=array((1,), "bool"))
    assert not agree("ConstantOfShape", int64(2, -1))
    assert not agree("ConstantOfShape", int64(2), value=int64(1, 2))


def test_range():
    def draw(random):
        dtype = random.choice(["int64", "int32", "float32", "float64"])
        scale = random.choice({"float32": [1, 0.25], "float64": [1, 0.1, 0.3]}.get(dtype, [1]))
        numbers = random.randint(-9, 9), random.randint(-9, 20), random.randint(-3, 3)
        bounds = [np.array(number * scale, dtype) for number in numbers]
        return agree("Range", *bounds, forbidden=numbers[2] == 0)

    assert_both_kinds(draw, 150)


def test_random_and_eye():
    for name in ("RandomNormal", "RandomUniform"):
        assert agree(name, shape=(2, 3), dtype=11)
        assert not agree(name, shape=(2, -3), forbidden=True)
    for name in ("RandomNormalLike", "RandomUniformLike", "Bernoulli", "EyeLike"):
        assert agree(name, array((2, 3)), opset=21, exact=True)
        assert agree(name, array((2, 3)), dtype=11, opset=21, exact=True)
    assert not agree("EyeLike", array((2, 3, 3)))
    assert agree("Multinomial", array((2, 3)), sample_size=4, exact=True)
    assert not agree("Multinomial", array((3,)), forbidden=True)
    assert not agree("Multinomial", array((2, 3)), sample_size=0, forbidden=True)


def test_many_axes_behind_a_variadic():
    x = array((2, 1, 1, 1, 1, 1, 3))
    assert agree("Tile", x, int64(*x.shape))
    assert agree("GatherND", x, array((4, 5), "int64", 0))
    assert agree("Pad", x, int64(*[0] * 13, 1))
