"""What a schema allows of each input and output: the kind of value, and its dtypes."""

from collections.abc import Mapping
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.types import (
    MAX_RANK,
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    default_dtype,
    map_tensors,
    tensor_in,
)
from shapeful.errors import DTypeError, ShapeError
from shapeful.rules.ranks import Inputs
from shapeful.rules.schema import Parameter, Schema

_KINDS: Final = {
    TensorType: "tensor",
    SequenceType: "seq",
    OptionalType: "optional",
    MapType: "map",
}
KIND_NAMES: Final = {
    "tensor": "a tensor", "seq": "a sequence", "optional": "an optional", "map": "a map",
}  # fmt: skip
_FLAGS: Final = frozenset((
    "keepdims", "noop_with_empty_axes", "select_last_index", "training_mode", "ceil_mode",
    "count_include_pad", "allowzero", "new_axis", "largest", "sorted", "exclusive", "reverse",
    "upper", "fmod", "onesided", "inverse", "periodic", "is_causal", "layout", "align_corners",
))  # fmt: skip
"""Only 0 and 1 have a meaning. Kernels take any other number for the one or for the other."""


def check_flags(attributes: Mapping[str, object]) -> None:
    for name in _FLAGS.intersection(attributes):
        if isinstance(value := attributes[name], int) and value not in (0, 1):
            raise ShapeError(f"{name} must be 0 or 1, not {value}")


def bind_dtype(
    schema: Schema, index: int, tensor: TensorType, inputs: Inputs, variables: dict[str, DType]
) -> DType:
    """The dtypes left to an input, which its type variable is then narrowed to."""
    parameter = schema.input_at(index)
    allowed = _allowed_for(parameter, "tensor")
    dtype = tensor.dtype if tensor.dtype <= allowed else tensor.dtype & allowed
    if not dtype:
        raise DTypeError(f"{_with_dtype(tensor)}, but must be {dtypes.describe(allowed)}")
    bound = variables.get(parameter.variable)
    if bound is not None and bound != dtype:
        dtype &= bound
        if not dtype:
            other = next(
                each
                for at, each in enumerate(inputs)
                if isinstance(each, TensorType)
                and at != index
                and schema.input_at(at).variable == parameter.variable
                and bound <= each.dtype
            )
            if tensor.literal and not other.literal:
                raise DTypeError(
                    f"{_with_dtype(other)}, which cannot hold {tensor}. Tensors never "
                    "promote: convert it with op.Cast or .astype"
                )
            raise DTypeError(
                f"{_with_dtype(other)}, but {_with_dtype(tensor)}. Tensors never promote: "
                "convert one with op.Cast or .astype"
            )
    if parameter.variable:
        variables[parameter.variable] = dtype
    return dtype


def dtype_of_literal(choices: DType, variables: Mapping[str, DType]) -> DType:
    """A float beside float64 tensors, such as Pow's exponent, keeps all its digits."""
    dtype, wide = default_dtype(choices), dtypes.FLOAT64
    widens = dtype == dtypes.FLOAT32 and wide <= choices and wide in variables.values()
    return wide if widens else dtype


def _with_dtype(tensor: TensorType) -> str:
    if tensor.literal:
        return f"{tensor} is {dtypes.describe(default_dtype(tensor.dtype))}"
    return f"{tensor} is {dtypes.describe(tensor.dtype)}"


def _allowed_for(parameter: Parameter, kind: str) -> DType:
    allowed = parameter.allowed.get(kind)
    if allowed is None:
        wanted = " or ".join(KIND_NAMES[each] for each in sorted(parameter.allowed))
        raise DTypeError(f"{parameter.name} is {KIND_NAMES[kind]}, but must be {wanted}")
    return allowed


def check_container(parameter: Parameter, value: ValueType) -> None:
    allowed = _allowed_for(parameter, _KINDS[type(value)])
    dtype = tensor_in(value).dtype
    if not dtype & allowed:
        raise DTypeError(
            f"{parameter.name} holds {dtypes.describe(dtype)}, but must hold "
            f"{dtypes.describe(allowed)}"
        )


def unknown_value(parameter: Parameter) -> ValueType:
    if "tensor" in parameter.allowed:
        return TensorType()
    if "map" in parameter.allowed:
        return MapType(dtypes.ANY, TensorType())
    return SequenceType(TensorType()) if "seq" in parameter.allowed else OptionalType(TensorType())


def finish(parameter: Parameter, result: ValueType, variables: Mapping[str, DType]) -> ValueType:
    """Give a rule's result its dtype, and drop what it kept from an input."""
    if not isinstance(result, TensorType):
        return map_tensors(result, lambda tensor: tensor.with_dtype(tensor.dtype))
    if len(result.shape) > MAX_RANK:
        raise ShapeError(f"the result would have more than {MAX_RANK} axes")
    dtype = variables.get(parameter.variable)
    if dtype is None:
        allowed = parameter.allowed.get("tensor", dtypes.ANY)
        dtype = allowed if len(allowed) == 1 else result.dtype & allowed
        if not dtype:
            raise DTypeError(
                f"{parameter.name} would be {dtypes.describe(result.dtype)}, but must be "
                f"{dtypes.describe(allowed)}"
            )
    return TensorType(dtype, result.shape, result.labels, result.denotation)
