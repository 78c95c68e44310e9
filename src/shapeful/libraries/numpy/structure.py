"""Reshaping, moving axes, padding and repeating."""

from collections.abc import Sequence

from shapeful.algebra.facts import at_least, equal, larger, smaller
from shapeful.algebra.size import ANY_AXES, UNKNOWN, CannotTell, Size, Variadic, product, total
from shapeful.algebra.types import TensorType, join
from shapeful.analysis.plain import Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import (
    apply,
    constant,
    is_sequence,
    is_size,
    listed,
    new_shape,
    one_axis,
    reshaped,
    resized,
    shaped,
    signed,
    size,
    some_axes,
)
from shapeful.libraries.numpy.arguments import as_array
from shapeful.libraries.numpy.creation import with_rank
from shapeful.libraries.numpy.reductions import along, flat
from shapeful.libraries.numpy.table import maps
from shapeful.rules import guards
from shapeful.rules.guards import require_rank


def _target(a: TensorType, shape: Value) -> TensorType:
    if is_sequence(shape) and any(type(each) is Variadic for each in shape):
        return shaped(*new_shape([e if type(e) is Variadic else _definite(e) for e in shape]))
    # Any negative size is the one to be worked out, and so an int of unknown value may be.
    items = [-1 if at_least(-1, size(each)) else each for each in listed(shape)]
    sizes = [size(each) if -1 in items else signed(each) for each in items]
    return apply("Reshape", a, constant("shape", sizes), allowzero=1)


def _definite(value: Value) -> Size:
    return signed(value) if at_least(signed(value), 0) else UNKNOWN


@maps("reshape", scalar=None)
def reshape(a: TensorType, /, shape: Value, order: Value = "C") -> TensorType:
    return _target(a, shape)


@maps(methods="reshape")
def reshape_method(a: TensorType, /, *shape: Value) -> TensorType:
    return _target(a, shape[0] if len(shape) == 1 and type(shape[0]) is not Variadic else shape)


@maps("resize")
def resize(a: TensorType, new_shape: Value) -> TensorType:
    return shaped(*map(size, listed(new_shape)))


@maps("ravel", methods="ravel flatten")
def ravel(a: TensorType, order: Value = "C") -> TensorType:
    return flat(a)


def _permuted(a: TensorType, order: Sequence[int]) -> TensorType:
    return apply("Transpose", a, perm=tuple(order)) if a.rank else a


@maps("transpose permute_dims", methods="T", scalar=None)
def transpose(a: TensorType, axes: Value = None) -> TensorType:
    if axes is None:
        return _permuted(a, range(a.rank)[::-1])
    items = listed(axes)
    if len(items) != a.rank:
        raise ShapeError(f"{a} has {a.rank} axes, but axes {tuple(items)} names {len(items)}")
    if not all(isinstance(each, int) for each in items):
        return shaped(*[UNKNOWN] * a.rank)
    return _permuted(a, some_axes(a, items))


@maps(methods="transpose")
def transpose_method(a: TensorType, /, *axes: Value) -> TensorType:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@maps("swapaxes", methods="swapaxes")
def swapaxes(a: TensorType, axis1: Value, axis2: Value) -> TensorType:
    first, second = one_axis(a, axis1), one_axis(a, axis2)
    return _permuted(a, [{first: second, second: first}.get(at, at) for at in range(a.rank)])


@maps("matrix_transpose linalg.matrix_transpose", methods="mT")
def matrix_transpose(x: TensorType, /) -> TensorType:
    require_rank(x, 2)
    return swapaxes(x, -1, -2)


@maps("moveaxis", scalar=None)
def moveaxis(a: TensorType, source: Value, destination: Value) -> TensorType:
    old, new = some_axes(a, listed(source)), some_axes(a, listed(destination))
    if len(old) != len(new):
        raise ShapeError(f"source names {len(old)} axes, but destination names {len(new)}")
    order = [at for at in range(a.rank) if at not in old]
    for to, at in sorted(zip(new, old, strict=True)):
        order.insert(to, at)
    return _permuted(a, order)


@maps("rollaxis")
def rollaxis(a: TensorType, axis: Value, start: Value = 0) -> TensorType:
    at = one_axis(a, axis)
    before = a.rank if start == a.rank else one_axis(a, start)
    return moveaxis(a, at, before - (at < before))


@maps("expand_dims")
def expand_dims(a: TensorType, axis: Value) -> TensorType:
    axes = some_axes(a, listed(axis), a.rank + len(listed(axis)))
    return apply("Unsqueeze", a, constant("axis", axes)) if axes else a


@maps("squeeze", methods="squeeze", scalar=None)
def squeeze(a: TensorType, axis: Value = None) -> TensorType:
    if axis is None:
        # A size that may be 1 may go, but the axes before and after all such sizes are sure.
        sizes = [each for each in a.shape if not equal(each, 1)]
        doubtful = [at for at, each in enumerate(sizes) if each != 0 and not at_least(each, 2)]
        if doubtful:
            return shaped(*sizes[: doubtful[0]], ANY_AXES, *sizes[doubtful[-1] + 1 :])
        return apply("Squeeze", a)
    axes = [] if not a.rank and axis in (0, -1) else some_axes(a, axis)
    return apply("Squeeze", a, constant("axis", axes)) if axes else a


def _one_or_all(arrays: Sequence[TensorType]) -> Value:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def with_depth(a: TensorType) -> TensorType:
    return a if a.rank > 2 else reshaped(a, (*with_rank(a, 2).shape, 1))


@maps("atleast_1d", dtype=None)
def atleast_1d(*arys: TensorType) -> Value:
    return _one_or_all([with_rank(each, 1) for each in arys])


@maps("atleast_2d", dtype=None)
def atleast_2d(*arys: TensorType) -> Value:
    return _one_or_all([with_rank(each, 2) for each in arys])


@maps("atleast_3d", dtype=None)
def atleast_3d(*arys: TensorType) -> Value:
    return _one_or_all([with_depth(each) for each in arys])


@maps("broadcast_to")
def broadcast_to(array: TensorType, shape: Value, subok: Value = False) -> TensorType:
    target = shaped(*new_shape(shape)).called("shape")
    if target.variadic_at is None:
        guards.broadcast_to(array, target)
    return target


@maps("broadcast_arrays", dtype=None)
def broadcast_arrays(*args: TensorType) -> Value:
    return tuple(guards.broadcast(*args).with_dtype(each.dtype) for each in args)


@maps("flip", scalar=True)
@maps("fft.fftshift fft.ifftshift")
def flip(m: TensorType, axis: Value = None, *, axes: Value = None) -> TensorType:
    for each in axis if is_sequence(axis) else [axis]:
        if isinstance(each, int):
            one_axis(m, each)
    return m


@maps("flipud")
def flipud(m: TensorType) -> TensorType:
    return flip(m, 0)


@maps("fliplr")
def fliplr(m: TensorType) -> TensorType:
    return flip(m, 1)


@maps("roll")
def roll(a: TensorType, shift: Value, axis: Value = None) -> TensorType:
    return flip(a, axis)


@maps("rot90")
def rot90(m: TensorType, k: Value = 1, axes: Value = (0, 1)) -> TensorType:
    plane = some_axes(m, listed(axes))
    if len(plane) != 2:
        raise ShapeError(f"axes must name 2 axes, not {len(plane)}")
    turned = swapaxes(m, *plane)
    if isinstance(k, int):
        return turned if k % 2 else m
    return join([m, turned])


@maps("tril triu")
def triangle(m: TensorType, k: Value = 0) -> TensorType:
    require_rank(m, 1)
    return m if m.rank > 1 else shaped(*m.shape * 2)


@maps("diagonal", methods="diagonal")
def diagonal(a: TensorType, offset: Value = 0, axis1: Value = 0, axis2: Value = 1) -> TensorType:
    require_rank(a, 2)
    plane = some_axes(a, [axis1, axis2])
    shift = signed(offset)
    rows, columns = a.shape[plane[0]] + smaller(shift, 0), a.shape[plane[1]] - larger(shift, 0)
    rest = [each for at, each in enumerate(a.shape) if at not in plane]
    return shaped(*rest, larger(smaller(rows, columns), 0))


@maps("diagflat")
def diagflat(v: TensorType, k: Value = 0) -> TensorType:
    return shaped(*[product(v.shape) + larger(signed(k), -signed(k))] * 2)


@maps("diag")
def diag(v: TensorType, k: Value = 0) -> TensorType:
    require_rank(v, 1, 2)
    return diagflat(v, k) if v.rank == 1 else diagonal(v, k)


def _widths(array: TensorType, pad_width: Value) -> Sequence[Size]:
    """Before each axis, then after each: `pad_width` broadcasts to one pair for each."""
    given = as_array(pad_width).called("pad_width")
    if given.variadic_at is not None:
        return [UNKNOWN] * 2 * array.rank
    if given.rank > 2:
        raise CannotTell
    for length, wanted in zip(given.shape[::-1], (2, array.rank), strict=False):
        if isinstance(length, int) and length not in (1, wanted):
            raise ShapeError(
                f"{given} must be one (before, after) pair, or one for each of the {array.rank} "
                f"axes of {array}"
            )

    def pick(value: Value, path: Sequence[int]) -> Size:
        if not path or not is_sequence(value):
            return size(value)
        return pick(value[path[0] if len(value) > 1 else 0], path[1:])

    skipped = 2 - given.rank
    return [pick(pad_width, (at, side)[skipped:]) for side in (0, 1) for at in range(array.rank)]


@maps("pad")
def pad(array: TensorType, pad_width: Value, mode: Value = "constant", **_: Value) -> TensorType:
    if not array.rank:
        return array
    widths = _widths(array, pad_width)
    if any(at_least(-1, each) for each in widths):
        raise ShapeError("pad_width has a negative width")
    return apply("Pad", array, constant("pad_width", widths))


@maps("tile")
def tile(A: TensorType, reps: Value) -> TensorType:
    times = list(new_shape(listed(reps), "reps"))
    A = with_rank(A, len(times))
    return apply("Tile", A, constant("reps", [*[1] * (A.rank - len(times)), *times]))


@maps("repeat", methods="repeat")
def repeat(a: TensorType, repeats: Value, axis: Value = None) -> TensorType:
    a, at = along(a, axis)
    if is_size(repeats):
        return resized(a, at, a.shape[at] * new_shape(repeats, "repeats")[0])
    counts = as_array(repeats).called("repeats")
    if counts.rank == 1 and counts.variadic_at is None and not equal(counts.shape[0], 1):
        guards.same_dim(counts, 0, a, at)
    if is_sequence(repeats) and counts.rank == 1 and isinstance(counts.shape[0], int):
        times = total([size(each) for each in repeats])
        return resized(a, at, times * a.shape[at] if len(repeats) == 1 else times)
    return resized(a, at, UNKNOWN)


@maps("lib.stride_tricks.as_strided")
def as_strided(
    x: TensorType, shape: Value = None, strides: Value = None, *, writeable: Value = True
) -> TensorType:
    return x if shape is None else shaped(*new_shape(shape))


@maps("lib.stride_tricks.sliding_window_view")
def windows(
    x: TensorType, window_shape: Value, axis: Value = None, *, writeable: Value = False
) -> TensorType:
    window = new_shape(listed(window_shape), "window_shape")
    axes = range(x.rank) if axis is None else [one_axis(x, each) for each in listed(axis)]
    if len(axes) != len(window):
        raise ShapeError(f"window_shape {window} needs a size for each of {len(axes)} axes of {x}")
    for at, width in zip(axes, window, strict=True):
        if at_least(x.shape[at], width) is False:
            raise ShapeError(f"{x} has {x.shape[at]} on axis {at}, less than the window's {width}")
        x = resized(x, at, x.shape[at] - width + 1)
    return shaped(*x.shape, *window)
