"""Having a graph check a requirement itself, where nothing can check it before the run.

    assert x[x > 0].shape[0] == 2

ONNX has no assert, but every engine refuses an index that is out of range. So the requirement
becomes `Gather([0], is_broken)`, whose name says what was needed, and the results wait for that 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import and_
from typing import Any

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.comparison import Sizes
from shapeful.algebra.size import symbol
from shapeful.algebra.types import TensorType
from shapeful.errors import FAILED_CHECK
from shapeful.rules.schema import DEFAULT_OPSETS
from shapeful.runtime import creation
from shapeful.runtime.eager import call_op
from shapeful.runtime.tensor import Tensor
from shapeful.tracing.guards import Requirement
from shapeful.tracing.recording import Node, Recording
from shapeful.tracing.scope import TraceState
from shapeful.tracing.traced_numbers import Condition
from shapeful.tracing.traced_tensors import Container, new_value


def after_checks(
    trace: TraceState,
    needs: Sequence[Requirement],
    values: Sequence[Any],
    names: Sizes | None = None,
) -> list[Any]:
    """The same values, whose tensors can be had only if the requirements hold."""
    zero = creation.tensor(0)
    for need in needs:
        broken = reduce(and_, (Condition(trace, each.opposite()).plain() for each in need.options))
        inputs = trace.name_of(zero.reshape(1)), trace.name_of(broken.astype(np.int64))
        name = trace.recording.new_name(FAILED_CHECK + worded(need, trace.recording, names or {}))
        trace.scope.add(Node("Gather", inputs, (name,), {}, DEFAULT_OPSETS[""]))
        zero = new_value(trace.scope, name, TensorType(dtypes.INT64, ()))
    return [
        call_op("Gather", call_op("Unsqueeze", x, (0,)), zero)
        if needs and isinstance(x, Tensor) and not isinstance(x, Container)
        else x
        for x in values
    ]


def worded(need: Requirement, recording: Recording, names: Sizes) -> str:
    """A size that has no name is called after the operator that made it: `Resize.shape[2]`."""
    spelt = {name: names.get(name, symbol(name)) for name in need.symbols}
    for name in (name for name, size in spelt.items() if str(size).startswith("?")):
        axes = (
            f"{value.partition('.')[0]}.shape[{x.shape.index(symbol(name))}]"
            for value, x in recording.types.items()
            if isinstance(x, TensorType) and symbol(name) in x.shape
        )
        spelt[name] = symbol(next(axes, f"size_{name[1:]}"))
    return str(need.given(spelt))
