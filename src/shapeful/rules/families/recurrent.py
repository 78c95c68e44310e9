"""RNN, GRU and LSTM."""

from collections.abc import Sequence
from functools import partial
from typing import Final

from shapeful.algebra.size import UNKNOWN, Expr, Size
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import DenotationError, ShapeError
from shapeful.rules.guards import (
    Choice,
    require_at_least,
    require_choice,
    require_flag,
    require_rank,
    require_shape,
    require_size,
    same_dim,
)
from shapeful.rules.registry import Rank1, Rank2, Rank3, rule

_DIRECTIONS: Final = {"forward": 1, "reverse": 1, "bidirectional": 2}
_ACTIVATIONS_FOR_GATES: Final = {1: 1, 3: 2, 4: 3}
_ACTIVATIONS: Final = (
    "Relu", "Tanh", "Sigmoid", "Affine", "LeakyRelu", "ThresholdedRelu", "ScaledTanh",
    "HardSigmoid", "Elu", "Softsign", "Softplus",
)  # fmt: skip
_SPELLED: Final = {name.lower(): name for name in _ACTIVATIONS}


def recurrent(
    X: Rank3,
    W: Rank3,
    R: Rank3,
    B: Rank2 | None,
    sequence_lens: Rank1 | None,
    initial_h: Rank3 | None,
    initial_c: Rank3 | None,
    P: Rank2 | None,
    *quantisation: TensorType,
    hidden_size: Size | None,
    direction: Choice,
    activations: Sequence[str] | Expr | None,
    layout: int = 0,
    gates: int,
    gates_last: bool = False,
) -> list[TensorType]:
    require_choice("direction", direction, tuple(_DIRECTIONS))
    require_flag("layout", layout)
    time_axis, batch_axis = layout, 1 - layout
    if X.labels and X.labels[time_axis] == "Batch" != X.labels[batch_axis]:
        raise DenotationError(
            f"{X} has Batch on axis {time_axis}, but with layout={layout} it belongs on axis "
            f"{batch_axis}. Transpose it with perm=(1, 0, 2)"
        )
    directions = UNKNOWN if isinstance(direction, Expr) else _DIRECTIONS[direction]
    directions = require_size(W, 0, directions, f"for direction={direction!r}")
    if not isinstance(activations, Expr) and activations:
        _check_activations(activations, directions, gates)
    gate_axis, input_axis = (2, 1) if gates_last else (1, 2)
    hidden = R.shape[input_axis]
    if hidden_size is not None:
        require_at_least("hidden_size", hidden_size, 1)
        hidden = require_size(R, input_axis, hidden_size, "to match hidden_size")
    why = f"for {gates} {'gate' if gates == 1 else 'gates'} of hidden size {size_text(hidden)}"
    for each in (W, R):
        require_size(each, gate_axis, gates * hidden, why)
    same_dim(W, 0, R, 0)
    same_dim(X, 2, W, input_axis)
    if B is not None:
        require_shape(B, (directions, 2 * gates * hidden), f"{why}, with two biases each")
    if P is not None:
        require_shape(P, (directions, 3 * hidden), "for 3 peepholes")
    for each in quantisation:
        require_rank(each, 1, 2)
        require_shape(each, (directions, gates * hidden)[: each.rank], f"to match {W}")
    batch = X.dims[batch_axis]
    if sequence_lens is not None:
        batch = same_dim(X, batch_axis, sequence_lens, 0)
    for state in (initial_h, initial_c):
        if state is not None:
            batch = same_dim(X, batch_axis, state, batch_axis)
            require_size(state, time_axis, directions, f"for direction={direction!r}")
            require_size(state, 2, hidden, "to match the hidden size")
    time = X.dims[time_axis]
    steps: list[Dim | Size] = [batch, time, directions] if layout else [time, directions, batch]
    last = tensor_of([*(dim for at, dim in enumerate(steps) if at != time_axis), hidden])
    return [tensor_of([*steps, hidden]), last, last]


def _check_activations(activations: Sequence[str], directions: Size, gates: int) -> None:
    for name in activations:
        require_choice("each of activations", _SPELLED.get(name.lower(), name), _ACTIVATIONS)
    needed = directions * _ACTIVATIONS_FOR_GATES[gates]
    # RNN's own default has two, whatever the direction.
    if isinstance(needed, int) and len(activations) not in (needed, 2 if gates == 1 else needed):
        raise ShapeError(f"activations has {len(activations)} names, but needs {needed}")


rule("RNN")(partial(recurrent, gates=1))
rule("GRU")(partial(recurrent, gates=3))
rule("LSTM")(partial(recurrent, gates=4))
rule("DynamicQuantizeLSTM", domain="com.microsoft")(partial(recurrent, gates=4, gates_last=True))
