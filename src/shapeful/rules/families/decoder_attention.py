"""The attention operators of com.microsoft that decode with a cache of keys and values."""

from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least, larger, unify
from shapeful.algebra.size import UNKNOWN, Size, product
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    Choice,
    broadcast_to,
    ints,
    require_at_least,
    require_divisible,
    require_shape,
    require_size,
    same_dim,
    scalar,
    with_size,
)
from shapeful.rules.heads import Heads, as_heads, attend, require_both
from shapeful.rules.registry import Known, Rank1, Rank2, Rank3, Rank4, Rank5, rule

_DOMAIN: Final = "com.microsoft"


def _grouped_queries(
    query: TensorType, key: TensorType | None, value: TensorType | None, heads: Size, kv_heads: Size
) -> Heads:
    """The queries' heads. Without a key and a value, `query` holds theirs too."""
    require_at_least("num_heads", heads, 1)
    require_at_least("kv_num_heads", kv_heads, 1)
    require_divisible(heads, kv_heads, "for kv_num_heads, num_heads")
    require_both(key, value, "key and value")
    if key is None or value is None:
        packed = as_heads(query, heads + 2 * kv_heads, "num_heads + 2*kv_num_heads")
        own = query.with_dims([*query.dims[:2], heads * packed.width.size])
        return packed._replace(tensor=own, heads=Dim(heads))
    q = as_heads(query, heads, "num_heads")
    k, v = (as_heads(each, kv_heads, "kv_num_heads") for each in (key, value))
    same_dim(key, 2, value, 2)
    return q._replace(batch=attend(q, k, v)[0])


def _check_rotary(cos: TensorType | None, sin: TensorType | None, width: Size, used: Size) -> None:
    require_both(cos, sin, "cos_cache and sin_cache")
    if cos is not None and sin is not None:
        same_dim(cos, 1, sin, 1)
        require_at_least(f"for {cos}, the head size", width, 2 * cos.shape[1])
    elif used == 1:
        raise ShapeError("do_rotary needs cos_cache and sin_cache")


def _check_per_head(
    sink: TensorType | None,
    q_norm: TensorType | None,
    k_norm: TensorType | None,
    heads: Size,
    width: Size,
) -> None:
    if sink is not None:
        require_size(sink, 0, heads, "to match num_heads")
    require_both(q_norm, k_norm, "q_norm_weight and k_norm_weight")
    for each in (q_norm, k_norm):
        if each is not None:
            require_size(each, 0, width, "for the head size")


def _check_scale(scale: TensorType | None, kind: Choice, channels: Size) -> None:
    """The scale of a quantised cache."""
    if kind not in ("PER_TENSOR", "PER_CHANNEL"):
        return
    if scale is None:
        raise ShapeError(f"a cache that is quantised {kind} needs its scale")
    count = 1 if kind == "PER_TENSOR" else channels
    if unify(product(scale.shape), count) is None:
        raise ShapeError(f"{scale} must hold {size_text(count)} elements for {kind}")


def _check_scores_bias(bias: TensorType | None, q: Heads) -> None:
    """Its last axis may be as long as the cache, of which only the front is in use."""
    if bias is not None:
        scores = tensor_of((q.batch, q.heads, q.length, bias.shape[3]))
        broadcast_to(bias, scores.called("the score matrix"))
        require_size(bias, 2, q.length.size, "for the queries")


@rule("GroupQueryAttention", domain=_DOMAIN)
def group_query_attention(
    query: Rank3,
    key: Rank3 | None,
    value: Rank3 | None,
    past_key: Rank4 | None,
    past_value: Rank4 | None,
    seqlens_k: TensorType,
    total_sequence_length: Known,
    cos_cache: Rank2 | None,
    sin_cache: Rank2 | None,
    position_ids: Rank2 | None,
    attention_bias: Rank4 | None,
    head_sink: Rank1 | None,
    k_scale: TensorType | None,
    v_scale: TensorType | None,
    q_norm_weight: Rank1 | None,
    k_norm_weight: Rank1 | None,
    query_seqlens: Rank1 | None,
    *,
    num_heads: Size,
    kv_num_heads: Size,
    do_rotary: Size = 0,
    k_quant_type: Choice,
    v_quant_type: Choice,
    sliding_window_cache: int,
) -> list[TensorType]:
    q = _grouped_queries(query, key, value, num_heads, kv_num_heads)
    batch, width = q.batch, q.width.size
    require_both(past_key, past_value, "past_key and past_value")
    if key is not None and past_key is not None and at_least(key.shape[1], 1):
        same_dim(query, 1, key, 1)
    if unify(product(seqlens_k.shape), batch.size) is None:
        raise ShapeError(f"{seqlens_k} must have a length for each example of {query}")
    scalar(total_sequence_length)
    (seen,) = ints(total_sequence_length._replace(shape=(1,)))
    _check_rotary(cos_cache, sin_cache, width, do_rotary)
    _check_per_head(head_sink, q_norm_weight, k_norm_weight, num_heads, width)
    _check_scale(k_scale, k_quant_type, kv_num_heads * width)
    _check_scale(v_scale, v_quant_type, kv_num_heads * width)
    _check_scores_bias(attention_bias, q)
    for each in (position_ids, query_seqlens):
        if each is not None:
            same_dim(query, 0, each, 0)
    if position_ids is not None:
        require_at_least(
            f"for {query}, axis 1 of {position_ids}", position_ids.shape[1], q.length.size
        )
    for each, axis in ((cos_cache, 0), (sin_cache, 0), (attention_bias, 3)):
        if each is not None:
            what = f"for total_sequence_length, axis {axis} of {each}"
            require_at_least(what, each.shape[axis], seen)
    plain = k_quant_type == "NONE"
    stored, width = seen, width if plain else UNKNOWN
    if past_key is not None and past_value is not None:
        require_shape(
            past_key, (batch.size, kv_num_heads, past_key.shape[2], width), f"for {query}"
        )
        require_shape(past_value, past_key.shape, f"to match {past_key}")
        # A cache that is already long enough is written in place.
        stored = past_key.shape[2] if sliding_window_cache else larger(past_key.shape[2], seen)
        width = width if plain else past_key.shape[3]
    present = tensor_of((batch, kv_num_heads, stored, width), query.dtype if plain else dtypes.ANY)
    scores = tensor_of((batch, num_heads, q.length, seen))
    return [tensor_of((batch, q.length, q.hidden)), present, present, scores]


@rule("SparseAttention", domain=_DOMAIN)
def sparse_attention(
    query: Rank3,
    key: Rank3 | None,
    value: Rank3 | None,
    past_key: Rank4,
    past_value: Rank4,
    block_row_indices: Rank2,
    block_col_indices: Rank2,
    total_sequence_length: TensorType,
    key_total_sequence_lengths: TensorType,
    cos_cache: Rank2 | None,
    sin_cache: Rank2 | None,
    *,
    num_heads: Size,
    kv_num_heads: Size,
    do_rotary: Size = 0,
) -> list[TensorType]:
    q = _grouped_queries(query, key, value, num_heads, kv_num_heads)
    cache = (q.batch.size, kv_num_heads, past_key.shape[2], q.width.size)
    for each in (past_key, past_value):
        require_shape(each, cache, f"for {query}")
    layouts = same_dim(block_row_indices, 0, block_col_indices, 0).size
    require_divisible(num_heads, layouts, f"for the layouts in {block_row_indices}, num_heads")
    scalar(total_sequence_length)
    _check_rotary(cos_cache, sin_cache, q.width.size, do_rotary)
    return [tensor_of((q.batch, q.length, q.hidden)), past_key, past_value]


@rule("PagedAttention", domain=_DOMAIN)
def paged_attention(
    query: Rank2,
    key: Rank2 | None,
    value: Rank2 | None,
    key_cache: Rank4,
    value_cache: Rank4 | None,
    cumulative_sequence_length: Rank1,
    past_seqlens: Rank1,
    block_table: Rank2,
    cos_cache: Rank2 | None,
    sin_cache: Rank2 | None,
    slot_mapping: Rank1 | None,
    head_sink: Rank1 | None,
    q_norm_weight: Rank1 | None,
    k_norm_weight: Rank1 | None,
    k_scale: TensorType | None,
    v_scale: TensorType | None,
    *,
    num_heads: Size,
    kv_num_heads: Size,
    kv_cache_layout: str,
    v_head_size: Size = 0,
    do_rotary: Size = 0,
    k_quant_type: Choice,
    v_quant_type: Choice,
) -> list[TensorType]:
    """The tokens of all examples share axis 0. A cache is (blocks, block size, heads, width)."""
    require_at_least("kv_num_heads", kv_num_heads, 1)
    require_divisible(num_heads, kv_num_heads, "for kv_num_heads, num_heads")
    # In the latent layout the values are the first channels of the keys.
    if kv_cache_layout != "LATENT":
        require_both(key, value, "key and value")
        require_both(key_cache, value_cache, "key_cache and value_cache")
    heads = num_heads if key is not None else num_heads + 2 * kv_num_heads
    width = require_divisible(query.shape[1], heads, f"for its {heads} heads, axis 1 of {query}")
    for each in (key, value):
        if each is not None:
            require_shape(each, (query.shape[0], kv_num_heads * width), f"for {query}")
    for cache, scale, kind in (
        (key_cache, k_scale, k_quant_type),
        (value_cache, v_scale, v_quant_type),
    ):
        if cache is not None:
            stored = width if kind == "NONE" else cache.shape[3]
            require_shape(cache, (*key_cache.shape[:2], kv_num_heads, stored), f"for {query}")
            _check_scale(scale, kind, kv_num_heads * width)
    batch = same_dim(past_seqlens, 0, block_table, 0).size
    require_size(cumulative_sequence_length, 0, batch + 1, f"for the examples of {block_table}")
    if slot_mapping is not None:
        same_dim(query, 0, slot_mapping, 0)
    _check_rotary(cos_cache, sin_cache, width, do_rotary)
    _check_per_head(head_sink, q_norm_weight, k_norm_weight, num_heads, width)
    hidden = num_heads * (width if v_head_size == 0 else v_head_size)
    return [tensor_of((query.dims[0], hidden)), key_cache, value_cache or key_cache]


@rule("DecoderMaskedMultiHeadAttention", domain=_DOMAIN)
def decoder_masked_multi_head_attention(
    query: Rank3,
    key: TensorType | None,
    value: TensorType | None,
    mask_index: Rank2 | None,
    attention_bias: Rank4 | None,
    past_key: Rank4 | None,
    past_value: Rank4 | None,
    past_sequence_length: TensorType | None,
    beam_width: TensorType | None,
    cache_indirection: Rank3 | None,
    bias: Rank1 | None,
    *,
    num_heads: Size,
) -> list[TensorType]:
    """One new token attends to a cache that is written in place, or to an encoder's output."""
    require_size(query, 1, 1, "as one token is decoded at a time")
    require_both(key, value, "key and value")
    require_both(past_key, past_value, "past_key and past_value")
    seen: Size = UNKNOWN
    if key is None or value is None:
        q = _grouped_queries(query, None, None, num_heads, num_heads)
    else:
        q, k, v = (as_heads(each, num_heads, "num_heads") for each in (query, key, value))
        attend(q, k, v)
        if unify(q.hidden, v.hidden) is None:
            raise ShapeError(f"{value} must have heads as wide as those of {query}")
        seen = k.length.size if past_key is None else UNKNOWN
    if bias is not None:
        require_size(bias, 0, 3 * q.hidden, "for the query, the key and the value")
    if mask_index is not None:
        same_dim(query, 0, mask_index, 0)
    _check_scores_bias(attention_bias, q)
    present = tensor_of((q.batch, num_heads, UNKNOWN, q.width))
    if past_key is not None and past_value is not None:
        present = with_size(present, 2, past_key.shape[2])
        for each in (past_key, past_value):
            require_shape(each, present.shape, f"for {query}")
    scores = tensor_of((q.batch, num_heads, q.length, seen))
    return [tensor_of((q.batch, q.length, q.hidden)), present, present, scores]


@rule("DecoderMaskedSelfAttention", domain=_DOMAIN)
def decoder_masked_self_attention(
    input: Rank3,
    weights: Rank2,
    bias: Rank1,
    mask_index: Rank2 | None,
    past: Rank5,
    attention_bias: Rank4 | None,
    *,
    num_heads: Size,
) -> list[TensorType]:
    require_size(input, 1, 1, "as one token is decoded at a time")
    same_dim(input, 2, weights, 0)
    projected = input.with_dims([*input.dims[:2], same_dim(weights, 1, bias, 0)])
    q = _grouped_queries(projected.called("the projection"), None, None, num_heads, num_heads)
    require_shape(past, (2, q.batch.size, num_heads, past.shape[3], q.width.size), f"for {input}")
    if mask_index is not None:
        same_dim(input, 0, mask_index, 0)
    _check_scores_bias(attention_bias, q)
    return [tensor_of((q.batch, q.length, q.hidden)), past]


@rule("DecoderAttention", domain=_DOMAIN)
def decoder_attention(
    query: Rank3,
    key: Rank3,
    q_weight: Rank2,
    kv_weight: Rank2,
    bias: Rank1,
    key_padding_mask: Rank2 | None,
    key_cache: Rank4 | None,
    value_cache: Rank4 | None,
    *,
    num_heads: Size,
) -> list[TensorType]:
    """The query and the key are (length, batch, hidden). Inputs' values decide the new length."""
    batch, hidden = same_dim(query, 1, key, 1), same_dim(query, 2, key, 2).size
    width = as_heads(query, num_heads, "num_heads").width.size
    require_shape(q_weight, (hidden, hidden), f"for {query}")
    require_shape(kv_weight, (hidden, 2 * hidden), f"for {key}")
    require_size(bias, 0, 3 * hidden, "for the query, the key and the value")
    if key_padding_mask is not None:
        same_dim(query, 1, key_padding_mask, 0)
    for each in (key_cache, value_cache):
        if each is not None:
            require_shape(each, (batch.size, num_heads, each.shape[2], width), f"for {query}")
    cache = tensor_of((batch, num_heads, UNKNOWN, width))
    return [query, cache, cache]
