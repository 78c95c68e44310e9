"""The losses of `torch.nn.functional`."""

from collections.abc import Mapping
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import CannotTell
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import Value
from shapeful.libraries.arguments import apply, kept, resized, shaped
from shapeful.libraries.torch.pointwise import lined_up, together
from shapeful.libraries.torch.promotion import castable, mixed, promoted, require_dtype
from shapeful.libraries.torch.table import op
from shapeful.rules.guards import require_rank, require_shape, shared_dims

_BROADCASTING: Final = (
    "mse_loss l1_loss smooth_l1_loss huber_loss kl_div poisson_nll_loss hinge_embedding_loss "
    "soft_margin_loss"
)
BROADCASTING: Final = frozenset(f"nn.functional.{name}" for name in _BROADCASTING.split())
_mixed: Final = castable(mixed)


def _reduced(each: TensorType, args: tuple[Value, ...], options: Mapping[str, Value]) -> TensorType:
    """The loss of each element or example, after the call's `reduction`."""
    # Of the other arguments, only `reduction` is a str.
    given = [value for value in (*args, options.get("reduction")) if isinstance(value, str)]
    old_style = any(options.get(name) is not None for name in ("size_average", "reduce"))
    if old_style or (not given and (len(args) > 1 or "reduction" in options)):
        raise CannotTell
    return each if given == ["none"] else shaped()


@op(functional=_BROADCASTING, dtype=_mixed, any_rank=lined_up)
def elementwise(input: TensorType, target: TensorType, *args: Value, **options: Value) -> Value:
    return _reduced(together(input, target), args, options)


@op(functional="binary_cross_entropy", dtype=castable(kept))
@op(functional="binary_cross_entropy_with_logits", dtype=_mixed)
def binary(input: TensorType, target: TensorType, *args: Value, **options: Value) -> Value:
    require_shape(target, input.shape, "like the input")
    return _reduced(input, args, options)


@op(functional="nll_loss", dtype=castable(kept))
def class_loss(
    input: TensorType,
    target: TensorType,
    weight: TensorType | None = None,
    *args: Value,
    **options: Value,
) -> Value:
    require_rank(input, 1)
    if input.rank == 1:
        require_rank(target, 0, 1)
        each = shaped()
    else:
        each = apply("NegativeLogLikelihoodLoss", input, target, weight, reduction="none")
    require_dtype(target, dtypes.INT64 | dtypes.UINT8 | dtypes.INT32, "int64")
    return _reduced(each, args, options)


def _with_probabilities(input: TensorType, target: TensorType, *_: TensorType) -> DType:
    return promoted(input, target) if target.dtype <= dtypes.FLOAT else input.dtype


@op(functional="cross_entropy", dtype=castable(_with_probabilities))
def cross_entropy(
    input: TensorType,
    target: TensorType,
    weight: TensorType | None = None,
    *args: Value,
    **options: Value,
) -> Value:
    """A target of the input's shape holds probabilities."""
    if not input.rank or target.rank != input.rank or target.dtype.isdisjoint(dtypes.FLOAT):
        return class_loss(input, target, weight, *args, **options)
    shared_dims([input, target])
    return _reduced(resized(input, int(input.rank > 1)), args, options)


@op(functional="margin_ranking_loss gaussian_nll_loss", dtype=_mixed)
def of_three(
    input: TensorType, other: TensorType, third: TensorType, *args: Value, **options: Value
) -> Value:
    same = third.shape in ((), input.shape)
    return _reduced(together(input, other) if same else TensorType(), args, options)


@op(functional="multi_margin_loss multilabel_margin_loss multilabel_soft_margin_loss", dtype=_mixed)
def of_rows(input: TensorType, target: TensorType, *args: Value, **options: Value) -> Value:
    plain = input.rank == 2 and (target.rank == 1 or target.shape == input.shape)
    return _reduced(shaped(input.shape[0]) if plain else TensorType(), args, options)


@op(functional="cosine_embedding_loss triplet_margin_loss", dtype=_mixed)
@op(functional="triplet_margin_with_distance_loss", dtype=_mixed)
def of_distances(
    first: TensorType, second: TensorType, third: TensorType, *args: Value, **options: Value
) -> Value:
    if options.get("distance_function") is not None:
        return _reduced(TensorType(), args, options)
    each = together(first, second)
    return _reduced(shaped(each.shape[0]) if each.rank == 2 else TensorType(), args, options)


@op(functional="ctc_loss", dtype=castable(kept))
def ctc_loss(
    log_probs: TensorType,
    targets: Value,
    input_lengths: Value,
    target_lengths: Value,
    *args: Value,
    **options: Value,
) -> Value:
    require_rank(log_probs, 2, 3)
    return _reduced(shaped(*log_probs.shape[1:-1]), args, options)
