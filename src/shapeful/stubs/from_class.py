"""What a stub's annotations declare."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Final, NamedTuple, get_args, get_origin

from shapeful.algebra import dtypes
from shapeful.algebra.types import (
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    map_tensors,
)
from shapeful.errors import ModelError, TensorTypeError
from shapeful.runtime.checks.arrays import declared_by, is_jaxtyping
from shapeful.runtime.tensor import Denoting, Tensor
from shapeful.signatures.names import identifiers
from shapeful.signatures.signature import SCALARS, Signature

_MAX_NESTING: Final = 32
_SUBSCRIPT: Final[Any] = getattr(vars(typing.Generic)["__class_getitem__"], "__func__", object())


class Stub(NamedTuple):
    signature: Signature
    parameters: list[str]
    """What `__call__` calls the inputs."""
    result: type[tuple[Any, ...]] | None
    """The named tuple in which it returns several outputs."""


def read_class(kind: type) -> Stub:
    """Read the class that sets `input_names`, so that its subclasses may define any `__call__`."""
    stub: Any = next(each for each in kind.__mro__ if "input_names" in vars(each))
    call = next(iter(typing.get_overloads(stub.__call__)), stub.__call__)
    try:
        hints = typing.get_type_hints(call, include_extras=True)
        returned = hints.get("return", Any)
        result = get_origin(returned) or returned
        if hasattr(result, "_fields"):
            outputs = typing.get_type_hints(result, include_extras=True)
            if getattr(vars(result).get("__class_getitem__"), "__func__", None) is _SUBSCRIPT:
                result.__class_getitem__ = classmethod(_subscript)
        else:
            result, outputs = None, {"": returned}
    except NameError as error:
        raise ModelError(f"the annotations of {stub.__name__} cannot be read: {error}") from None
    parameters = list(inspect.signature(call).parameters.values())[1:]
    inputs = {p.name: hints.get(p.name, Any) for p in parameters if p.kind is not p.VAR_KEYWORD}
    names = stub.input_names, getattr(stub, "output_names", ())
    return Stub(declared_signature(stub.__name__, *names, inputs, outputs), list(inputs), result)


def _subscript(kind: type, parameters: object) -> object:
    """Python 3.11 gives a generic named tuple a method that cloudpickle cannot send. This goes."""
    return _SUBSCRIPT(kind, parameters)


def declared_signature(
    title: str,
    input_names: object,
    output_names: object,
    inputs: Mapping[str, object],
    outputs: Mapping[str, object],
) -> Signature:
    """Pair the file's names with the hints of the parameters and of the results."""
    sides = []
    for side, names, hints in (("input", input_names, inputs), ("output", output_names, outputs)):
        if not isinstance(names, tuple | list) or not all(isinstance(n, str) for n in names):
            raise ModelError(f"{title}.{side}_names must be a tuple of strings")
        if len(names) != len(hints):
            raise ModelError(
                f"{title}.{side}_names lists {len(names)}, but __call__ annotates {len(hints)}"
            )
        usual = identifiers(names, side)
        for at, ours in enumerate(hints):
            if ours in usual and ours != usual[at]:
                raise ModelError(f"{title}.{side}_names must list {ours} where __call__ has it")
        pairs = []
        for name, hint in zip(names, hints.values(), strict=True):
            try:
                pairs.append((name, _value_type(hint, 0)))
            except (TensorTypeError, ModelError) as error:
                raise ModelError(f"{title}: {side} {name!r}: {error}") from None
        sides.append(pairs)
    return Signature(dict(sides[0]), frozenset(), tuple(sides[1]))


def _value_type(hint: Any, depth: int) -> ValueType:
    origin, arguments = get_origin(hint), get_args(hint)
    if depth > _MAX_NESTING:
        raise ModelError(f"its annotation nests more than {_MAX_NESTING} deep")
    if origin in (typing.Union, UnionType):
        given = [each for each in arguments if each is not NoneType]
        # Beside an array, a Python number is only another way to pass it.
        arrays = [each for each in given if not (isinstance(each, type) and each in SCALARS)]
        members = [_value_type(each, depth + 1) for each in arrays or given]
        # An ndarray has no denotation, and so may stand beside a Tensor that has one.
        found = max(members, key=lambda each: bool(getattr(each, "denotation", None)))
        if len({map_tensors(each, lambda x: x._replace(denotation=None)) for each in members}) > 1:
            raise ModelError("a union of different types cannot be held against a file")
        return OptionalType(found) if NoneType in arguments else found
    if origin is typing.Annotated:
        return _value_type(arguments[0], depth + 1)
    if origin in (list, Sequence) and len(arguments) == 1:
        return SequenceType(_value_type(arguments[0], depth + 1))
    if origin in (dict, Mapping) and len(arguments) == 2:
        key = dtypes.STRING if arguments[0] is str else dtypes.INT64
        return MapType(key, _value_type(arguments[1], depth + 1))
    if isinstance(hint, type) and hint in SCALARS:
        return TensorType(SCALARS[hint])
    array = hint.array_type if is_jaxtyping(hint) else hint
    parts = (hint.dim_str, hint.dtypes) if is_jaxtyping(hint) else ("...", None)
    # The labels are for Tensors, whichever array type the annotation is written on.
    return declared_by(array if isinstance(array, Denoting) else Tensor, *parts).type
