"""The mixtures of experts of com.microsoft: a router picks a few small networks for each token."""

from typing import Final

from shapeful.algebra.facts import equal
from shapeful.algebra.size import Size, product
from shapeful.algebra.types import TensorType, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    Choice,
    require_at_least,
    require_rank,
    require_shape,
    require_size,
    same_dim,
)
from shapeful.rules.registry import Rank2, Rank3, rule

_DOMAIN: Final = "com.microsoft"


def _route(input: TensorType, router: TensorType, k: Size, *per_expert: TensorType | None) -> None:
    """The router has a row for each token, and a column for each expert."""
    require_size(router, 0, product(input.shape[:-1]), f"for the tokens of {input}")
    require_at_least("k", k, 1)
    require_at_least(f"for k, the experts in {router}", router.shape[1], k)
    for each in per_expert:
        if each is not None:
            require_rank(each, 1)
            same_dim(router, 1, each, 0)


def _may_be(x: TensorType, *sizes: Size) -> bool:
    return all(equal(*pair) is not False for pair in zip(x.shape[1:], sizes, strict=True))


@rule("MoE", domain=_DOMAIN)
def mixture_of_experts(
    input: TensorType,
    router_probs: Rank2,
    fc1: Rank3,
    fc1_bias: Rank2 | None,
    fc2: Rank3,
    fc2_bias: Rank2 | None,
    fc3: Rank3 | None,
    fc3_bias: Rank2 | None,
    *,
    k: Size,
    activation_type: Choice,
) -> TensorType:
    require_rank(input, 2, 3)
    _route(input, router_probs, k, fc1, fc1_bias, fc2, fc2_bias, fc3, fc3_bias)
    hidden = input.shape[-1]
    if fc2_bias is not None:
        same_dim(input, input.rank - 1, fc2_bias, 1)
    # A gated activation may keep its gate in fc1, which is then twice as wide.
    widths = (1,) if activation_type in ("relu", "gelu", "silu", "identity") else (1, 2)
    # Older exports store each expert's matrices transposed.
    for step in (1, -1):
        outer, inner = fc2.shape[1:][::step]
        if equal(outer, hidden) is not False and any(
            _may_be(fc1, *(width * inner, hidden)[::step])
            and (fc1_bias is None or _may_be(fc1_bias, width * inner))
            and (fc3 is None or _may_be(fc3, *(inner, hidden)[::step]))
            and (fc3_bias is None or _may_be(fc3_bias, inner))
            for width in widths
        ):
            return input
    same_dim(input, input.rank - 1, fc2, 1)
    experts, _, inner = fc2.shape
    given = ", ".join(str(each) for each in (fc1, fc1_bias, fc3, fc3_bias) if each is not None)
    raise ShapeError(
        f"{fc2} needs weights of {tensor_of((experts, inner, hidden))} and biases of "
        f"{tensor_of((experts, inner))} before it{', or twice the rows' * (2 in widths)}, "
        f"not {given}"
    )


@rule("QMoE", domain=_DOMAIN)
def quantised_mixture_of_experts(
    input: TensorType,
    router_probs: Rank2,
    fc1: Rank3,
    fc1_scales: TensorType | None,
    fc1_bias: Rank2 | None,
    fc2: Rank3,
    fc2_scales: TensorType | None,
    fc2_bias: Rank2 | None,
    fc3: Rank3 | None,
    fc3_scales: TensorType | None,
    fc3_bias: Rank2 | None,
    fc1_zero_points: TensorType | None,
    fc2_zero_points: TensorType | None,
    fc3_zero_points: TensorType | None,
    router_weights: Rank2 | None,
    *,
    k: Size,
) -> TensorType:
    """How the weights are packed depends on the provider, so their scales stand in for them."""
    require_rank(input, 2, 3)
    layers = (
        (fc1, fc1_scales, fc1_bias, fc1_zero_points),
        (fc2, fc2_scales, fc2_bias, fc2_zero_points),
        (fc3, fc3_scales, fc3_bias, fc3_zero_points),
    )
    _route(input, router_probs, k, *(each for layer in layers for each in layer))
    for _, scales, bias, _ in layers:
        if scales is not None and scales.rank == 2 and bias is not None:
            same_dim(scales, 1, bias, 1)
    for each in (fc2_scales, fc2_bias):
        if each is not None and each.rank == 2:
            same_dim(input, input.rank - 1, each, 1)
    if router_weights is not None:
        require_shape(router_weights, router_probs.shape, f"to match {router_probs}")
    return input


@rule("MoEPacked", domain=_DOMAIN)
def packed_mixture_of_experts(
    input: TensorType,
    router_probs: Rank2,
    gate: Rank3,
    up: Rank3 | None,
    down: Rank3,
    router_weights: Rank2 | None,
    *,
    k: Size,
) -> TensorType:
    require_rank(input, 1)
    _route(input, router_probs, k, gate, up, down)
    same_dim(input, input.rank - 1, down, 1)
    if up is not None:
        same_dim(gate, 1, up, 1)
    if router_weights is not None:
        require_shape(router_weights, router_probs.shape, f"to match {router_probs}")
    return input
