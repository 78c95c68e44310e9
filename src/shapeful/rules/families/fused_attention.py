"""The attention operators of com.microsoft, which optimised transformers use."""

from typing import Final

from shapeful.algebra.facts import equal, unify
from shapeful.algebra.size import UNKNOWN, Expr, Size, total
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    broadcast_to,
    require_at_least,
    require_divisible,
    require_rank,
    require_shape,
    require_size,
    same_dim,
    scalar,
)
from shapeful.rules.heads import Heads, as_heads, attend, cached, require_both
from shapeful.rules.registry import Rank1, Rank2, Rank3, Rank4, Rank5, rule
from shapeful.rules.windows import Sizes

_DOMAIN: Final = "com.microsoft"


@rule("Attention", domain=_DOMAIN)
def projected_attention(
    input: Rank3,
    weights: Rank2,
    bias: Rank1 | None,
    mask_index: TensorType | None,
    past: Rank5 | None,
    attention_bias: Rank4 | None,
    *,
    num_heads: Size,
    qkv_hidden_sizes: Sizes = None,
    past_present_share_buffer: int | None = None,
) -> list[TensorType]:
    require_at_least("num_heads", num_heads, 1)
    same_dim(input, 2, weights, 0)
    merged = weights.shape[1] if bias is None else same_dim(weights, 1, bias, 0).size
    if isinstance(qkv_hidden_sizes, Expr):
        qkv_hidden_sizes = (UNKNOWN,) * 3
    elif not qkv_hidden_sizes:
        qkv_hidden_sizes = (require_divisible(merged, 3, f"axis 1 of {weights}"),) * 3
    elif len(qkv_hidden_sizes) != 3 or unify(*qkv_hidden_sizes[:2]) is None:
        raise ShapeError(
            f"qkv_hidden_sizes {tuple(qkv_hidden_sizes)} must be three sizes, the first two equal"
        )
    else:
        require_size(weights, 1, total(list(qkv_hidden_sizes)), "to match qkv_hidden_sizes")
    width, *_ = (
        require_divisible(size, num_heads, "for num_heads, the hidden size")
        for size in qkv_hidden_sizes
    )
    batch, length = input.dims[:2]
    stored = seen = length.size
    if past is not None:
        require_shape(past, (2, batch.size, num_heads, past.shape[3], width), f"for {input}")
        stored = seen = past.shape[3] + length.size
        if past_present_share_buffer:
            stored, seen = past.shape[3], UNKNOWN
    scores = tensor_of((batch, num_heads, length, seen))
    if mask_index is not None and mask_index.rank == 4:
        longest = mask_index.shape[3]
        require_shape(mask_index, (batch.size, 1, longest, longest), f"for {input}")
    elif mask_index is not None:
        _check_padding(mask_index, scores, (batch.size, 2 * batch.size), stretches=True)
    _check_bias(attention_bias, scores)
    return [
        tensor_of((batch, length, qkv_hidden_sizes[2])),
        tensor_of((2, batch, num_heads, Dim(stored, length.label), width)),
    ]


@rule("QAttention", domain=_DOMAIN)
def quantised_attention(
    input: Rank3,
    weight: Rank2,
    bias: Rank1,
    input_scale: TensorType,
    weight_scale: TensorType,
    mask_index: TensorType | None,
    input_zero_point: TensorType | None,
    weight_zero_point: TensorType | None,
    past: Rank5 | None,
    *,
    num_heads: Size,
    past_present_share_buffer: int | None,
) -> list[TensorType]:
    for each in (input_scale, input_zero_point):
        if each is not None:
            scalar(each)
    for each in (weight_scale, weight_zero_point):
        if each is not None:
            broadcast_to(each, tensor_of(weight.shape[1:]).called("a row of weight"))
    shared = past_present_share_buffer
    return projected_attention(
        input, weight, bias, mask_index, past, None,
        num_heads=num_heads, past_present_share_buffer=shared,
    )  # fmt: skip


@rule("MultiHeadAttention", domain=_DOMAIN)
def multi_head_attention(
    query: TensorType,
    key: TensorType | None,
    value: TensorType | None,
    bias: Rank1 | None,
    key_padding_mask: TensorType | None,
    attention_bias: Rank4 | None,
    past_key: Rank4 | None,
    past_value: Rank4 | None,
    past_sequence_length: TensorType | None,
    *,
    num_heads: Size,
) -> list[TensorType]:
    if key is None:
        q = k = v = _packed(query, 3, num_heads)
    else:
        require_rank(query, 3, 3)
        q = as_heads(query, num_heads, "num_heads")
        if value is None:
            k = v = _packed(key, 2, num_heads)
        else:
            require_rank(value, key.rank, key.rank)
            k, v = (as_heads(each, num_heads, "num_heads") for each in (key, value))
    batch, _ = attend(q, k, v)
    if bias is not None:
        require_size(bias, 0, 2 * q.hidden + v.hidden, "for the query, the key and the value")
    require_both(past_key, past_value, "past_key and past_value")
    keys, values = cached(k, past_key), cached(v, past_value)
    seen = keys.length
    if past_key is not None and past_value is not None:
        stored = same_dim(past_key, 2, past_value, 2)
        if past_sequence_length is not None:
            keys, values = keys._replace(length=stored), values._replace(length=stored)
            seen = Dim(UNKNOWN)
    scores = tensor_of((batch, num_heads, q.length, seen))
    if key_padding_mask is not None:
        _check_padding(key_padding_mask, scores, (batch.size,))
    _check_bias(attention_bias, scores)
    return [tensor_of((batch, q.length, v.hidden)), keys.unpacked(), values.unpacked(), scores]


def _packed(x: TensorType, parts: int, count: Size) -> Heads:
    """One of the parts of a tensor that is (batch, length, heads, parts, width)."""
    require_rank(x, 5, 5)
    require_size(x, 3, parts, "for its packed parts")
    heads = require_size(x, 2, count, "to match num_heads")
    part = x.with_dims((x.dims[0], heads, x.dims[1], x.dims[4]))._replace(name=x.name)
    return Heads(part, *part.dims)


def _check_padding(
    mask: TensorType, scores: TensorType, lengths: tuple[Size, ...], stretches: bool = False
) -> None:
    """A mask of the keys, or a list of where they start and end."""
    require_rank(mask, 1, 3)
    batch, _, length, seen = scores.shape
    if mask.rank == 1:
        lengths += (3 * batch + 2,)
        if all(equal(mask.shape[0], size) is False for size in lengths):
            allowed = " or ".join(map(size_text, lengths))
            raise ShapeError(
                f"{mask} must have {allowed} elements for a batch of {size_text(batch)}"
            )
    elif mask.rank == 3:
        require_shape(mask, (batch, length, seen), "for the queries and the keys")
    elif stretches and equal(mask.shape[1], 1) is not False:
        broadcast_to(mask, tensor_of((batch, seen)).called("the keys"))
    else:
        require_shape(mask, (batch, seen), "for the keys")


def _check_bias(bias: TensorType | None, scores: TensorType) -> None:
    if bias is not None:
        broadcast_to(bias, scores.called("the score matrix"))
        for axis in (2, 3):
            require_size(bias, axis, scores.shape[axis], "for the queries and the keys")


@rule("RotaryEmbedding", domain=_DOMAIN)
def fused_rotary_embedding(
    input: TensorType,
    position_ids: TensorType,
    cos_cache: Rank2,
    sin_cache: Rank2,
    *,
    num_heads: Size | None,
    rotary_embedding_dim: Size | None,
) -> TensorType:
    require_rank(input, 3, 4)
    require_shape(sin_cache, cos_cache.shape, f"to match {cos_cache}")
    if position_ids.rank == 2:
        same_dim(input, 0, position_ids, 0)
        same_dim(input, input.rank - 2, position_ids, 1)
    else:
        scalar(position_ids)
    counted = num_heads not in (None, 0)
    partial = rotary_embedding_dim not in (None, 0)
    if input.rank == 3 and not counted:
        if isinstance(rotary_embedding_dim, int) and partial:
            raise ShapeError("rotary_embedding_dim needs num_heads")
        width = 2 * cos_cache.shape[1]
        require_divisible(input.shape[2], width, f"for {cos_cache}, axis 2 of {input}")
        return input
    width = as_heads(input, num_heads if input.rank == 3 else None, "num_heads").width.size
    rotated = width
    if partial and rotary_embedding_dim is not None:
        rotated = rotary_embedding_dim
        require_at_least(f"for rotary_embedding_dim, the head size of {input}", width, rotated)
    if equal(cos_cache.shape[1], width // 2) is False:
        require_size(cos_cache, 1, rotated // 2, "for half the rotated part of each head")
    return input
