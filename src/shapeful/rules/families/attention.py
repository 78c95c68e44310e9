"""Attention, and the rotary embedding of its positions."""

from shapeful.algebra.facts import at_least, equal, unify
from shapeful.algebra.size import Size
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    Choice,
    broadcast_to,
    require_at_least,
    require_choice,
    require_divisible,
    require_rank,
    require_shape,
    require_size,
    same_dim,
)
from shapeful.rules.heads import as_heads, attend, cached, require_both, same_width
from shapeful.rules.registry import Rank1, Rank2, Rank3, Rank4, rule


@rule("Attention")
def attention(
    Q: TensorType,
    K: TensorType,
    V: TensorType,
    attn_mask: TensorType | None,
    past_key: Rank4 | None,
    past_value: Rank4 | None,
    nonpad_kv_seqlen: Rank1 | None,
    *,
    q_num_heads: Size | None,
    kv_num_heads: Size | None,
    qk_matmul_output_mode: Size,
    left_window_size: Size = -1,
    right_window_size: Size = -1,
    version: int,
) -> list[TensorType]:
    if isinstance(qk_matmul_output_mode, int) and not 0 <= qk_matmul_output_mode <= 3:
        raise ShapeError(f"qk_matmul_output_mode must be 0 to 3, not {qk_matmul_output_mode}")
    require_at_least("left_window_size", left_window_size, -1)
    require_at_least("right_window_size", right_window_size, -1)
    if Q.rank == 4:
        if version >= 25 and (q_num_heads, kv_num_heads) != (None, None):
            raise ShapeError(f"{Q} has an axis of heads, so leave out q_num_heads and kv_num_heads")
        q_num_heads = kv_num_heads = None
    query = as_heads(Q, q_num_heads, "q_num_heads")
    for each in (K, V):
        require_rank(each, Q.rank, Q.rank)
    key, value = (as_heads(each, kv_num_heads, "kv_num_heads") for each in (K, V))
    batch, sharing = attend(query, key, value)
    require_both(past_key, past_value, "past_key and past_value")
    if past_key is not None and past_value is not None:
        same_dim(past_key, 2, past_value, 2)
    if nonpad_kv_seqlen is not None:
        if past_key is not None:
            raise ShapeError("give nonpad_kv_seqlen or past_key and past_value, not both")
        same_dim(Q, 0, nonpad_kv_seqlen, 0)
    keys, values = cached(key, past_key), cached(value, past_value)
    scores = tensor_of((batch, query.heads, query.length, keys.length))
    if attn_mask is not None:
        _check_mask(attn_mask, scores, may_be_short=version >= 24)
    if Q.rank == 3:
        y = tensor_of((batch, query.length, Dim(value.hidden * sharing, V.dims[2].label)))
    else:
        y = tensor_of((batch, query.heads, query.length, value.width))
    return [y, keys.unpacked(), values.unpacked(), scores]


def _check_mask(mask: TensorType, scores: TensorType, may_be_short: bool) -> None:
    if may_be_short and mask.rank and at_least(scores.shape[3], mask.shape[-1]) is not False:
        mask = mask._replace(shape=(*mask.shape[:-1], 1))
    broadcast_to(mask, scores.called("the score matrix") if mask.name else scores)


@rule("RotaryEmbedding")
def rotary_embedding(
    X: TensorType,
    cos_cache: TensorType,
    sin_cache: TensorType,
    position_ids: Rank2 | None,
    *,
    num_heads: Size | None,
    rotary_embedding_dim: Size,
) -> TensorType:
    x = as_heads(X, num_heads if X.rank == 3 else None, "num_heads")
    require_at_least("rotary_embedding_dim", rotary_embedding_dim, 0)
    rotated = x.width.size if rotary_embedding_dim == 0 else rotary_embedding_dim
    require_at_least(f"for rotary_embedding_dim, the head size of {X}", x.width.size, rotated)
    pairs = require_divisible(rotated, 2, f"the rotated part of each head of {X}")
    rank = 3 if position_ids is None else 2
    if cos_cache.rank != rank:
        given = "without" if position_ids is None else "with"
        raise ShapeError(f"{cos_cache} must have {rank} axes {given} position_ids")
    places = cos_cache if position_ids is None else position_ids
    same_dim(X, 0, places, 0)
    same_dim(X, x.length_axis, places, 1)
    require_size(cos_cache, rank - 1, pairs, f"for half the rotated part of each head of {X}")
    require_shape(sin_cache, cos_cache.shape, f"to match {cos_cache}")
    return X


@rule("LinearAttention")
def linear_attention(
    query: Rank3,
    key: Rank3,
    value: Rank3,
    past_state: Rank4 | None,
    decay: Rank3 | None,
    beta: Rank3 | None,
    *,
    q_num_heads: Size,
    kv_num_heads: Size,
    v_num_heads: Size = 0,
    update_rule: Choice,
) -> list[TensorType]:
    require_choice("update_rule", update_rule, ("linear", "gated", "delta", "gated_delta"))
    for name, part, each in (("decay", "gated", decay), ("beta", "delta", beta)):
        if isinstance(update_rule, str) and (part in update_rule) == (each is None):
            verb = "needs" if each is None else "takes no"
            raise ShapeError(f"update_rule={update_rule!r} {verb} {name}")
    batch, time = query.dims[:2]
    for each in (key, value, decay, beta):
        if each is not None:
            batch, time = (same_dim(query, axis, each, axis) for axis in (0, 1))
    q = as_heads(query, q_num_heads, "q_num_heads")
    k = as_heads(key, kv_num_heads, "kv_num_heads")
    same_width(q, k)
    sharing = require_divisible(q_num_heads, kv_num_heads, "for kv_num_heads, q_num_heads")
    if v_num_heads == 0:
        v = as_heads(value, kv_num_heads, "kv_num_heads")
    else:
        v = as_heads(value, v_num_heads, "v_num_heads")
        require_divisible(v_num_heads, kv_num_heads, "for kv_num_heads, v_num_heads")
        if at_least(v_num_heads, 1) and unify(q_num_heads, kv_num_heads) is None:
            raise ShapeError("with v_num_heads, q_num_heads and kv_num_heads must be equal")
    heads = v.heads.size
    for each, other, why in ((decay, heads * k.width.size, "key element"), (beta, 1, "token")):
        if each is not None and all(equal(each.shape[2], size) is False for size in (heads, other)):
            raise ShapeError(
                f"{each} has {size_text(each.shape[2])} on axis 2, but needs {size_text(heads)} "
                f"(one for each head) or {size_text(other)} (one for each {why})"
            )
    state = [v.heads, k.width, v.width]
    dtype = query.dtype if past_state is None else past_state.dtype
    present = tensor_of([batch, *state], dtype)
    if past_state is not None:
        require_shape(past_state, present.shape, f"for {key} and {value}")
    output = tensor_of((batch, time, Dim(v.hidden * sharing, value.dims[2].label)))
    return [output, present, tensor_of([batch, time, *state], dtype)]
