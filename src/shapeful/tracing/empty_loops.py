"""The results of an eager Loop, Scan or SequenceMap whose body never runs.

    op.Loop(0, True, body=lambda turn, going: (going, sf.ones(3)))  # Has the shape (0, 3).

Only the body knows about the 3, so it is traced to find out.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES
from shapeful.algebra.types import SequenceType, TensorType
from shapeful.rules import Operator
from shapeful.runtime import creation
from shapeful.runtime.arguments import calls
from shapeful.runtime.tensor import wrap
from shapeful.tracing import control_flow
from shapeful.tracing.traced_tensors import new_value
from shapeful.tracing.tracer import Trace


def results_of_no_turns(
    operator: Operator, opset: int, operands: Sequence[calls.Operand], attributes: Mapping[str, Any]
) -> list[Any]:
    name, trace = operator.schema.name, Trace()
    if name == "SequenceMap":
        # An empty list has no dtype. Any will do to count the results.
        empty = SequenceType(TensorType(dtypes.FLOAT32))
        operands = [
            new_value(trace.main, "items", empty) if isinstance(x, list) else x for x in operands
        ]
    with trace.running(trace.main):
        found = control_flow.record(trace, operator, opset, operands, attributes, None)
    results = found if isinstance(found, tuple) else (found,)
    if name == "SequenceMap":
        return [[] for _ in results]
    given = operands[2:] if name == "Loop" else operands[: -attributes["num_scan_inputs"]]
    kept = [each if isinstance(each, list) else creation.tensor(each) for each in given]
    for x in results[len(kept) :]:
        type = x._type.type
        shape = [size if isinstance(size, int) else 0 for size in type.shape if size != ANY_AXES]
        kept.append(wrap(np.empty(shape, x.dtype), type))
    return kept
