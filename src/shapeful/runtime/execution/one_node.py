"""A checked call as a one-node model, and the kernel that runs it.

`op.Relu(x)` on float32 becomes the graph `output_0 = Relu(input_0)`. It declares the dtype and no
shape, so one kernel serves every float32 `x`.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Final

from shapeful.algebra import dtypes
from shapeful.algebra.types import SequenceType, TensorType, ValueType, has_dtype
from shapeful.engines import compile_model
from shapeful.errors import EngineError
from shapeful.rules.schema import DEFAULT_OPSETS, versions_of
from shapeful.runtime.arguments import calls
from shapeful.runtime.execution.engine_versions import NEWEST, accepted_versions
from shapeful.runtime.execution.kernels import Kernel, Table
from shapeful.runtime.execution.model_bytes import one_node_model

NEWEST_OPSETS: Final = {
    "RandomNormal": 21, "RandomNormalLike": 21, "RandomUniform": 21, "RandomUniformLike": 21,
    "Bernoulli": 21, "Multinomial": 21, "GlobalLpPool": 21, "MaxRoiPool": 21, "RoiAlign": 21,
    "Swish": 24, "QuantizeLinear": 27, "DequantizeLinear": 27, "Optional": 27,
    "OptionalGetElement": 27, "OptionalHasElement": 27,
    "HammingWindow": 29,
}  # fmt: skip
"""The last opset at which onnxruntime runs these. Later ones keep the meaning of a call."""
_IN_OLDER_RELEASES: Final = {"LpNormalization": 21, "Attention": 24}
"""The same, for releases that load a later opset before they have these operators' kernels."""
NEED_SHAPES: Final = ("LinearAttention", "CausalConvWithState")
"""onnxruntime expands these into other operators, for which it must know the inputs' shapes."""

_KERNELS: Final[Table[object, Kernel]] = Table(4096)


def _declared(call: calls.Call, shapes: bool) -> tuple[ValueType | None, ...]:
    """The inputs' types as a model declares them. Without shapes, one session serves them all."""

    def declare(type: ValueType) -> ValueType:
        if isinstance(type, SequenceType):
            return SequenceType(declare(type.element))
        if not isinstance(type, TensorType):
            return type._replace(element=declare(type.element))
        if len(type.dtype) > 1:
            # An empty list or optional has no dtype of its own.
            inserts = call.operator.schema.name == "SequenceInsert"
            return TensorType(call.inputs[1].dtype if inserts else dtypes.FLOAT32)
        return TensorType(type.dtype, type.shape) if shapes else TensorType(type.dtype)

    return tuple([each and declare(each) for each in call.inputs])


def _newest_opset(name: str, attributes: Iterable[Any]) -> int:
    """The last at which the engine runs this operator, and all those in its graphs."""
    nested = (
        _newest_opset(node.op_type, [each.g for each in node.attribute])
        for graph in attributes
        for node in getattr(graph, "node", ())
    )
    return min([NEWEST_OPSETS.get(name, DEFAULT_OPSETS[""]), *nested])


def _opsets(call: calls.Call, newest: Mapping[str, int]) -> dict[str, int]:
    """What the call's model imports, with no opset past the `newest` of its domain."""
    schema = call.operator.schema
    opset = min(call.opset, newest.get(schema.domain, call.opset))
    first = versions_of(schema.name, schema.domain)[0].version
    if schema.name == "HammingWindow":  # Each version has coefficients of its own.
        first = schema.version
    if opset < min(call.opset, first):
        raise EngineError(
            f"it needs opset {first}, and the installed engine stops at {opset}. Upgrade the engine"
        )
    if not schema.domain:
        opset = min(opset, _newest_opset(schema.name, call.attributes.values()))
    if newest != NEWEST.opsets and not schema.domain:
        opset = min(opset, _IN_OLDER_RELEASES.get(schema.name, opset))
    domains = newest if call.operator.runs_graph else [""]
    return {domain: newest[domain] for domain in domains} | {schema.domain: opset}


def model_of(call: calls.Call, engine: str | None = None, *, complete: bool = False) -> bytes:
    """The call's model, in versions that `engine` loads.

    A `complete` one declares every shape and output, as a file should.
    """
    schema, attributes = call.operator.schema, call.attributes
    ir_version, newest = accepted_versions(engine) if engine else NEWEST
    if not complete and "seed" in schema.attributes and "seed" not in attributes:
        # Left to itself, onnxruntime starts every session of a process from the same seed.
        seed = int.from_bytes(os.urandom(3))
        attributes = {**attributes, "seed": seed if schema.name == "Dropout" else float(seed)}
    inputs = _declared(call, complete or schema.name in NEED_SHAPES)
    outputs = [each if complete and has_dtype(each) else None for each in call.results]
    return one_node_model(schema, ir_version, _opsets(call, newest), inputs, attributes, outputs)


def kernel_for(call: calls.Call, engine: str, threaded: bool) -> Kernel:
    attributes = calls.attributes_key(call.attributes)
    inputs = _declared(call, call.operator.schema.name in NEED_SHAPES)
    key = (call.operator, call.opset, attributes, inputs, len(call.results), engine, threaded)
    kernel = _KERNELS.get(key)
    if kernel is None:
        model = partial(model_of, call._replace(inputs=inputs), engine)
        kernel = _KERNELS.put(
            key, Kernel(model, engine, threaded, call.operator.runs_graph), 4 * len(attributes)
        )
    return kernel


def compiles(call: calls.Call, engine: str) -> bool:
    try:
        compile_model(model_of(call, engine), engine=engine, one_of_many=True, threaded=False)
    except EngineError:
        return False
    return True


def running_dtypes(call: calls.Call, at: int, engine: str) -> dtypes.DType:
    """The dtypes that the engine accepts for one input, and for those that must match it."""
    schema = call.operator.schema
    parameter = schema.input_at(at)

    def runs(name: str) -> bool:
        inputs = [
            each._replace(dtype=dtypes.BY_NAME[name])
            if type(each) is TensorType and schema.input_at(other).variable == parameter.variable
            else each
            for other, each in enumerate(call.inputs)
        ]
        return compiles(call._replace(inputs=tuple(inputs)), engine)

    return frozenset(filter(runs, parameter.allowed["tensor"]))


def missing_kernel(call: calls.Call, engine: str) -> str | None:
    """If other dtypes would make the engine accept the call, the words that say so."""
    if compiles(call, engine):
        return None
    for at, each in enumerate(call.inputs[:8]):
        if type(each) is TensorType and (running := running_dtypes(call, at, engine)):
            name = call.operator.schema.input_at(at).name
            return (
                f"{engine} has no kernel for {dtypes.describe(each.dtype)} {name}. It runs "
                f"{dtypes.describe(running)}: convert with op.Cast or .astype"
            )
    return None
