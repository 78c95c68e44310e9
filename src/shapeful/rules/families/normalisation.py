"""Operators that rescale a tensor by its own statistics."""

from collections.abc import Sequence

from shapeful.algebra import dtypes
from shapeful.algebra.facts import unify
from shapeful.algebra.size import UNKNOWN, Expr, Size
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    axis_index,
    axis_indices,
    broadcast_to,
    dtype_numbered,
    require_at_least,
    require_divisible,
    require_rank,
    require_shape,
)
from shapeful.rules.registry import Rank1, rule
from shapeful.rules.windows import Image, Sizes, image, layout_hint


def per_channel(X: TensorType, source: Image, *vectors: TensorType) -> Image:
    """Each vector has an element for every channel of `X`."""
    channels, label = source.channels
    for vector in vectors:
        found = unify(channels, vector.shape[0])
        if found is None:
            raise ShapeError(
                f"{X} has {size_text(channels)} {'channel' if channels == 1 else 'channels'}, "
                f"but {vector} is for {size_text(vector.shape[0])}{layout_hint(X, vector.shape[0])}"
            )
        channels = found
    return source._replace(channels=Dim(channels, label))


@rule("BatchNormalization")
def batch_normalization(
    X: TensorType,
    scale: Rank1,
    B: Rank1,
    input_mean: Rank1,
    input_var: Rank1,
    *,
    training_mode: Size | None,
    outputs: int,
) -> list[TensorType]:
    if training_mode == 0 and outputs > 1:
        raise ShapeError("gives the running mean and variance only with training_mode=1")
    if X.rank == 1:
        for each in (scale, B, input_mean, input_var):
            require_shape(each, (1,), f"since {X} has one axis, and so one channel")
        return [X, *[input_mean] * 4]
    source = per_channel(X, image(X, least_rank=2), scale, B, input_mean, input_var)
    return [source.arranged(X), *[tensor_of([source.channels])] * 4]


@rule("BatchNormalization", until=8)
def batch_normalization_7(
    X: TensorType, *statistics: TensorType, spatial: int, outputs: int
) -> list[TensorType]:
    if spatial:
        for each in statistics:
            require_rank(each, 1, 1)
        return batch_normalization(X, *statistics, training_mode=None, outputs=outputs)
    for each in statistics:
        require_shape(each, X.shape[1:], f"to match an example of {X}, since spatial=0")
    return [X, *[tensor_of(X.dims[1:])] * 4]


@rule("InstanceNormalization")
def instance_normalization(input: TensorType, scale: Rank1, B: Rank1) -> TensorType:
    return per_channel(input, image(input), scale, B).arranged(input)


@rule("GroupNormalization")
def group_normalization(
    X: TensorType, scale: Rank1, bias: Rank1, *, num_groups: Size, version: int
) -> TensorType:
    require_at_least("num_groups", num_groups, 1)
    source = image(X, least_rank=2)
    if version >= 21:
        source = per_channel(X, source, scale, bias)
    else:
        for each in (scale, bias):
            require_shape(each, (num_groups,), "to match num_groups, before opset 21")
    require_divisible(source.channels.size, num_groups, f"for num_groups, axis 1 of {X}")
    return source.arranged(X)


@rule("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_normalization(
    X: TensorType, Scale: TensorType, B: TensorType | None, *, axis: Size, stash_type: Size
) -> list[TensorType]:
    first = axis_index(X, axis) if isinstance(axis, int) else None
    dims = list(X.dims)
    for each in (Scale, B):
        if each is not None:
            broadcast_to(each, X)
    if first is None:
        reduced = [Dim(UNKNOWN, dim.label) for dim in dims]
    else:
        reduced = dims[:first] + [Dim(1, dim.label) for dim in dims[first:]]
    stashed = dtype_numbered(stash_type)
    statistic = tensor_of(reduced, stashed if stashed <= dtypes.FLOAT else dtypes.ANY)
    return [X, statistic, statistic]


@rule("LpNormalization")
def lp_normalization(input: TensorType, *, axis: Size, p: Size) -> TensorType:
    if isinstance(p, int) and p not in (1, 2):
        raise ShapeError(f"p must be 1 or 2, not {p}")
    _check_axes(input, (axis,))
    return input


@rule("MeanVarianceNormalization")
def mean_variance_normalization(X: TensorType, *, axes: Sizes) -> TensorType:
    if not isinstance(axes, Expr):
        _check_axes(X, axes or ())
    return X


def _check_axes(x: TensorType, axes: Sequence[Size]) -> None:
    axis_indices(x, [axis for axis in axes if isinstance(axis, int)])


@rule("LRN")
def local_response_normalization(X: TensorType, *, size: Size) -> TensorType:
    require_at_least("size", size, 1)
    image(X)
    return X
