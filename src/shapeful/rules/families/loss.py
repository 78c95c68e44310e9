"""Losses over class scores."""

from shapeful.algebra.facts import equal
from shapeful.algebra.types import TensorType, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import require_choice, require_rank, same_dim
from shapeful.rules.registry import Rank1, rule


@rule("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def class_loss(
    input: TensorType, target: TensorType, weight: Rank1 | None, *, reduction: str
) -> tuple[TensorType, TensorType]:
    require_choice("reduction", reduction, ("none", "sum", "mean"))
    require_rank(input, 2)
    if target.rank != input.rank - 1:
        wanted = tensor_of(input.dims[:1] + input.dims[2:])
        raise ShapeError(f"{target} must be {wanted}: a class index for each place in {input}")
    hint = ""
    if input.rank > 2 and all(map(equal, input.shape, target.shape)):
        perm = (0, input.rank - 1, *range(1, input.rank - 1))
        hint = f"The classes belong on axis 1: transpose with perm={perm}"
    dims = [same_dim(input, at + (at > 0), target, at, hint) for at in range(target.rank)]
    if weight is not None:
        same_dim(input, 1, weight, 0)
    return tensor_of(dims if reduction == "none" else ()), input
