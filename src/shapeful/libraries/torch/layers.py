"""What the layers of `torch.nn` compute with: linear maps, norms, attention and recurrence."""

from collections.abc import Sequence

from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import equal, unify
from shapeful.algebra.size import ANY_AXES, UNKNOWN, CannotTell, Size, Variadic, product
from shapeful.algebra.types import TensorType, size_text
from shapeful.analysis.plain import OPAQUE, Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import (
    flag,
    is_sequence,
    kept,
    one_axis,
    reshaped,
    resized,
    shaped,
    size,
)
from shapeful.libraries.torch.promotion import INDEX, castable, multiplied, require_dtype, weighted
from shapeful.libraries.torch.table import TABLE, maps, op
from shapeful.rules.guards import (
    broadcast,
    broadcast_to,
    require_divisible,
    require_rank,
    require_shape,
    same_dim,
    shared_dims,
)


def _ends_known(operands: Sequence[TensorType]) -> bool:
    """Whether the input's last axis is known, or nothing of it is, and the others have a rank."""
    x, *others = operands
    plain = type(x.shape[-1]) is not Variadic if x.rank else True
    return (plain or x.shape == (ANY_AXES,)) and all(each.variadic_at is None for each in others)


def _require_features(x: TensorType, weight: TensorType, axis: int = -1) -> None:
    require_rank(x, 1)
    if x.shape != (ANY_AXES,) and unify(x.shape[-1], weight.shape[axis]) is None:
        raise ShapeError(
            f"{x} has {size_text(x.shape[-1])} features, but {weight} takes "
            f"{size_text(weight.shape[axis])}"
        )


@op(functional="linear", dtype=weighted, any_rank=_ends_known)
def linear(input: TensorType, weight: TensorType, bias: TensorType | None = None) -> TensorType:
    require_rank(weight, 1, 2)
    _require_features(input, weight)
    batch = input.shape if input.shape == (ANY_AXES,) else input.shape[:-1]
    if bias is not None and bias.rank == 1 and weight.rank == 2 and not equal(bias.shape[0], 1):
        same_dim(weight, 0, bias, 0)
    return shaped(*batch, *weight.shape[:-1])


@op("bilinear", functional="bilinear", dtype=multiplied)
def bilinear(
    input1: TensorType, input2: TensorType, weight: TensorType, bias: TensorType | None = None
) -> TensorType:
    require_rank(weight, 3, 3)
    _require_features(input1, weight, 1)
    _require_features(input2, weight, 2)
    shared_dims([input1, input2], apart=input1.rank - 1)
    return shaped(*input1.shape[:-1], weight.shape[0])


def _looked_up(input: TensorType, weight: TensorType, *_: TensorType) -> DType:
    require_dtype(input, INDEX)
    return weight.dtype


@op(functional="embedding", dtype=_looked_up, any_rank=lambda given: given[1].variadic_at is None)
def embedding(input: TensorType, weight: TensorType, *_: Value, **options: Value) -> TensorType:
    require_rank(weight, 2, 2)
    return shaped(*input.shape, weight.shape[1])


@op(functional="embedding_bag", dtype=lambda _, weight, *rest: weight.dtype)
def embedding_bag(
    input: TensorType,
    weight: TensorType,
    offsets: TensorType | None = None,
    max_norm: Value = None,
    norm_type: Value = 2,
    scale_grad_by_freq: Value = False,
    mode: Value = "mean",
    sparse: Value = False,
    per_sample_weights: Value = None,
    include_last_offset: Value = False,
    padding_idx: Value = None,
) -> TensorType:
    require_rank(weight, 2, 2)
    require_rank(input, 1, 2)
    if offsets is None or input.rank == 2:
        return shaped(input.shape[0], weight.shape[1])
    require_rank(offsets, 1, 1)
    return shaped(offsets.shape[0] - flag(include_last_offset), weight.shape[1])


def _is_unranked(operands: Sequence[TensorType]) -> bool:
    """With no rank, nothing says which axis holds the channels."""
    return operands[0].variadic_at in (0, 1)


def _per_channel(x: TensorType, **vectors: Value) -> TensorType:
    if _is_unranked([x]):
        return x
    require_rank(x, 2)
    for name, vector in vectors.items():
        if not isinstance(vector, TensorType) or vector.variadic_at is not None:
            continue
        if unify(x.shape[1], count := product(vector.shape)) is None:
            raise ShapeError(
                f"{x} has {size_text(x.shape[1])} channels, but {name} has {size_text(count)}"
            )
    return x


@op(functional="batch_norm instance_norm", any_rank=True)
def batch_norm(
    input: TensorType,
    running_mean: Value = None,
    running_var: Value = None,
    weight: Value = None,
    bias: Value = None,
    *_: Value,
    **options: Value,
) -> TensorType:
    if 0 in input.shape:
        return input
    return _per_channel(
        input, weight=weight, bias=bias, running_mean=running_mean, running_var=running_var
    )


@op("group_norm", functional="group_norm", dtype=castable(kept), any_rank=True)
def group_norm(
    input: TensorType, num_groups: Value, weight: Value = None, bias: Value = None, eps: Value = 0
) -> TensorType:
    _per_channel(input, weight=weight, bias=bias)
    if not _is_unranked([input]):
        require_divisible(input.shape[1], size(num_groups), f"axis 1 of {input}")
    return input


@op("prelu", functional="prelu", any_rank=True)
def prelu(input: TensorType, weight: TensorType) -> TensorType:
    shared = not weight.rank or equal(weight.shape[0], 1) is not False
    return input if shared else _per_channel(input, weight=weight)


@op(functional="local_response_norm", any_rank=True)
def local_response_norm(input: TensorType, *_: Value, **options: Value) -> TensorType:
    return input


@op("layer_norm rms_norm", functional="layer_norm rms_norm", dtype=castable(kept), any_rank=True)
def layer_norm(input: TensorType, normalized_shape: Value, *_: Value, **options: Value) -> Value:
    if not is_sequence(normalized_shape) or Variadic in map(type, normalized_shape):
        return input
    wanted = [size(each) for each in normalized_shape]
    last = input.shape[-len(wanted) :]
    if Variadic in map(type, last):
        return input
    if len(last) < len(wanted) or any(
        unify(*pair) is None for pair in zip(last, wanted, strict=False)
    ):
        raise ShapeError(f"{input} must end with the normalized_shape, {shaped(*wanted)}")
    return input


@op(functional="glu")
def glu(input: TensorType, dim: Value = -1) -> TensorType:
    at = one_axis(input, dim)
    return resized(input, at, require_divisible(input.shape[at], 2, f"axis {at} of {input}"))


@op(functional="scaled_dot_product_attention", dtype=lambda q, k, v, *_: multiplied(q, k, v))
def attention(
    query: TensorType,
    key: TensorType,
    value: TensorType,
    attn_mask: Value = None,
    dropout_p: Value = 0,
    is_causal: Value = False,
    *,
    scale: Value = None,
    enable_gqa: Value = False,
) -> TensorType:
    for each in (query, key, value):
        require_rank(each, 2)
    same_dim(query, -1, key, -1)
    same_dim(key, -2, value, -2)
    if enable_gqa is not False and min(query.rank, key.rank, value.rank) > 2:
        # Several heads of the query share one of the key and of the value.
        if enable_gqa is True:
            require_divisible(query.shape[-3], key.shape[-3], f"axis -3 of {query}")
        key, value = (resized(each, each.rank - 3, 1) for each in (key, value))
    batch = broadcast(query, key, value, skip=2).shape
    if isinstance(attn_mask, TensorType) and attn_mask.variadic_at is None:
        scores = shaped(*batch, query.shape[-2], key.shape[-2])
        broadcast_to(attn_mask.called("attn_mask"), scores.called("the scores"))
    return shaped(*batch, query.shape[-2], value.shape[-1])


def _state(hx: Value, name: str, shape: Sequence[Size], dtype: DType) -> TensorType:
    """A recurrent state, which is as wide as the one that was given."""
    given = TABLE.as_array(hx).called(name)
    if given.variadic_at is not None:
        return shaped(*shape, UNKNOWN, dtype=dtype)
    require_rank(given, len(shape) + 1, len(shape) + 1)
    require_shape(given, (*shape, given.shape[-1]), "to match the input")
    return shaped(*shape, given.shape[-1], dtype=dtype)


def _states(hx: Value, shape: Sequence[Size], dtype: DType, *, pair: bool) -> list[TensorType]:
    if not pair:
        return [_state(hx, "hx", shape, dtype)]
    given = hx if is_sequence(hx) else [OPAQUE] * 2
    return [_state(each, f"hx[{at}]", shape, dtype) for at, each in enumerate(given)]


def _add_recurrence(names: str, *, pair: bool) -> None:
    @maps(" ".join(f"{name} _VF.{name}" for name in names.split()), dtype=None)
    def layers(
        input: TensorType,
        hx: Value,
        params: Value,
        has_biases: Value,
        num_layers: Value,
        dropout: Value,
        train: Value,
        bidirectional: Value,
        batch_first: Value,
    ) -> Value:
        if input.rank != 3:
            # A packed sequence, whose other arguments come one place later.
            raise CannotTell
        dtype = input.dtype
        if is_sequence(params) and params:
            weight = TABLE.named(params[0], "weight_ih_l0")
            dtype = multiplied(input, weight)
            if weight.variadic_at is None:
                _require_features(input, weight)
        ways = 1 + flag(bidirectional)
        batch = input.shape[not flag(batch_first)]
        states = _states(hx, (size(num_layers) * ways, batch), dtype, pair=pair)
        return shaped(*input.shape[:2], ways * states[0].shape[-1], dtype=dtype), *states

    @maps(" ".join(f"{name}_cell _VF.{name}_cell" for name in names.split()), dtype=None)
    def cell(input: TensorType, hx: Value, w_ih: TensorType, w_hh: TensorType, *_: Value) -> Value:
        for each in (input, w_ih, w_hh):
            require_rank(each, 2, 2)
        _require_features(input, w_ih)
        states = _states(hx, input.shape[:1], multiplied(input, w_ih), pair=pair)
        for state in states:
            _require_features(state.called("hx"), w_hh)
        state = reshaped(states[0], (input.shape[0], w_hh.shape[1]))
        return (state, state) if pair else state


_add_recurrence("lstm", pair=True)
_add_recurrence("gru rnn_tanh rnn_relu", pair=False)
