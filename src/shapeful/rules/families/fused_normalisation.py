"""The normalisations of com.microsoft, fused with the sum or the look-up before them."""

from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.size import Size
from shapeful.algebra.types import Dim, TensorType, tensor_of
from shapeful.rules.families.normalisation import per_channel
from shapeful.rules.guards import (
    broadcast_to,
    require_at_least,
    require_divisible,
    require_rank,
    require_shape,
    same_dim,
    scalar,
)
from shapeful.rules.heads import require_both
from shapeful.rules.registry import Rank1, Rank2, Rank4, rule
from shapeful.rules.windows import image

_DOMAIN: Final = "com.microsoft"


@rule("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=_DOMAIN)
def skip_layer_normalization(
    input: TensorType, skip: TensorType, gamma: Rank1, beta: Rank1 | None, bias: Rank1 | None
) -> list[TensorType]:
    require_rank(input, 2, 3)
    require_rank(skip, 2, input.rank)
    broadcast_to(skip, input)
    same_dim(input, input.rank - 2, skip, skip.rank - 2)
    last = input.rank - 1
    for each in (skip, gamma, beta, bias):
        if each is not None:
            same_dim(input, last, each, each.rank - 1)
    statistic = tensor_of([*input.dims[:last], Dim(1, input.dims[last].label)], dtypes.FLOAT32)
    return [input, statistic, statistic, input]


@rule("EmbedLayerNormalization", domain=_DOMAIN)
def embed_layer_normalization(
    input_ids: Rank2,
    segment_ids: Rank2 | None,
    word_embedding: Rank2,
    position_embedding: Rank2,
    segment_embedding: Rank2 | None,
    gamma: Rank1,
    beta: Rank1,
    mask: Rank2 | None,
    position_ids: Rank2 | None,
) -> list[TensorType]:
    require_both(segment_ids, segment_embedding, "segment_ids and segment_embedding")
    for each in (segment_ids, mask):
        if each is not None:
            require_shape(each, input_ids.shape, f"to match {input_ids}")
    if position_ids is None:
        positions = position_embedding.shape[0]
        require_at_least(
            f"for {input_ids}, the rows of {position_embedding}", positions, input_ids.shape[1]
        )
    else:
        broadcast_to(position_ids, input_ids)
        same_dim(input_ids, 1, position_ids, 1)
    hidden = word_embedding.dims[1]
    for each in (position_embedding, segment_embedding, gamma, beta):
        if each is not None:
            hidden = same_dim(word_embedding, 1, each, each.rank - 1)
    output = tensor_of([*input_ids.dims, hidden])
    return [output, tensor_of(input_ids.dims[:1]), output]


@rule("QEmbedLayerNormalization", domain=_DOMAIN)
def quantised_embed_layer_normalization(
    input_ids: Rank2,
    segment_ids: Rank2 | None,
    words: Rank2,
    positions: Rank2,
    segments: Rank2 | None,
    gamma: Rank1,
    beta: Rank1,
    mask: Rank2 | None,
    *quantisation: TensorType | None,
) -> list[TensorType]:
    for each in quantisation:
        if each is not None:
            scalar(each)
    return embed_layer_normalization(
        input_ids, segment_ids, words, positions, segments, gamma, beta, mask, None
    )


@rule("GroupNorm", "SkipGroupNorm", domain=_DOMAIN)
def group_norm(
    X: Rank4,
    gamma: Rank1,
    beta: Rank1,
    skip: TensorType | None,
    bias: Rank1 | None,
    *,
    groups: Size,
    channels_last: int,
) -> list[TensorType]:
    require_at_least("groups", groups, 1)
    vectors = [each for each in (gamma, beta, bias) if each is not None]
    source = per_channel(X, image(X, channels_last), *vectors)
    require_divisible(source.channels.size, groups, f"for groups, the channel count of {X}")
    if skip is not None and skip.rank == 2:
        require_shape(skip, (source.batch.size, source.channels.size), f"for the channels of {X}")
    elif skip is not None:
        require_rank(skip, 4, 4)
        broadcast_to(skip, X)
    return [source.arranged(X, channels_last)] * 2
