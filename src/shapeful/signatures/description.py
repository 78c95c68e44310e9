"""All that can be known of a model without running it, and its form as JSON."""

from __future__ import annotations

from typing import Any, NamedTuple

from shapeful.algebra import dtypes
from shapeful.algebra.comparison import Comparison
from shapeful.algebra.size import (
    ANY_AXES,
    UNKNOWN,
    Atom,
    Size,
    extreme,
    floor_divide,
    power,
    product,
    symbol,
    total,
)
from shapeful.algebra.types import MapType, OptionalType, SequenceType, TensorType, ValueType
from shapeful.signatures.conditions import Condition
from shapeful.signatures.signature import Signature


class NodeArg(NamedTuple):
    """An input or an output as `InferenceSession.get_inputs` and `get_outputs` give it."""

    name: str
    type: str | None
    """Such as `tensor(float)`. None if that cannot be foreseen."""
    shape: tuple[int | str | bool | None, ...] | None
    """False for an entry that cannot be foreseen, and None if their number cannot."""


class Description(NamedTuple):
    signature: Signature
    """With the graph's conditions, and the outputs that it is proved to give."""
    inputs: tuple[NodeArg, ...]
    """Those that stand for an initializer are among them."""
    outputs: tuple[NodeArg, ...]
    metadata: dict[str, str]
    facts: dict[str, str | int]
    """The other fields of `get_modelmeta()`, such as `producer_name`."""


def to_json(description: Description) -> Any:
    """Lists, dicts, strings and numbers."""
    signature, *rest = description
    conditions = [
        [[[_size(a), relation, _size(b)] for a, relation, b in options], origin, kind]
        for options, origin, kind in signature.conditions
    ]
    inputs, outputs = (
        [[name, _type(value)] for name, value in side]
        for side in (signature.inputs.items(), signature.outputs)
    )
    return [inputs, sorted(signature.defaulted), outputs, conditions, *rest]


def from_json(data: Any) -> Description:
    """Raises `LookupError`, `TypeError` or `ValueError` if `to_json` did not write it."""
    inputs, defaulted, outputs, conditions, *declared, metadata, facts = data
    signature = Signature(
        {name: _read_type(value) for name, value in inputs},
        frozenset(defaulted),
        tuple((name, _read_type(value)) for name, value in outputs),
        tuple(
            Condition(
                tuple(
                    Comparison(_read_size(a), relation, _read_size(b)) for a, relation, b in each
                ),
                origin,
                kind,
            )
            for each, origin, kind in conditions
        ),
    )
    taken, given = (
        tuple(
            NodeArg(name, type, None if shape is None else tuple(shape))
            for name, type, shape in side
        )
        for side in declared
    )
    return Description(signature, taken, given, dict(metadata), dict(facts))


def _type(value: ValueType) -> Any:
    match value:
        case TensorType():
            shape = [*map(_size, value.shape)]
            return ["tensor", _dtype(value.dtype), shape, value.labels, value.denotation]
        case MapType():
            return ["map", _dtype(value.key), _type(value.element)]
    return ["sequence" if isinstance(value, SequenceType) else "optional", _type(value.element)]


def _read_type(data: Any) -> ValueType:
    match data:
        case ["tensor", dtype, shape, labels, denotation]:
            sizes = tuple(map(_read_size, shape))
            return TensorType(_read_dtype(dtype), sizes, tuple(labels), denotation)
        case ["map", key, element]:
            return MapType(_read_dtype(key), _read_type(element))
        case ["sequence", element]:
            return SequenceType(_read_type(element))
    return OptionalType(_read_type(data[1]))


def _dtype(dtype: dtypes.DType) -> list[str]:
    return [] if dtype == dtypes.ANY else sorted(dtype)


def _read_dtype(names: list[str]) -> dtypes.DType:
    return dtypes.BY_NAME[names[0]] if len(names) == 1 else frozenset(names) or dtypes.ANY


def _size(size: Size) -> Any:
    """A list of terms, each a number and its atoms. A size's text would not do: in it, a symbol
    may be such as `inputs[0].shape[2]`, which no shape string has."""
    if isinstance(size, int):
        return size
    if size in (UNKNOWN, ANY_AXES):
        return size.text
    return [[factor, *map(_atom, atoms)] for atoms, factor in size.terms.items()]


def _atom(atom: Atom) -> Any:
    return str(atom) if atom.kind == "symbol" else [atom.kind, *map(_size, atom.args)]


def _read_size(data: Any) -> Size:
    if isinstance(data, int):
        return data
    if isinstance(data, str):
        return ANY_AXES if data == ANY_AXES.text else UNKNOWN
    return total([product([factor, *map(_read_atom, atoms)]) for factor, *atoms in data])


def _read_atom(data: Any) -> Size:
    if isinstance(data, str):
        return symbol(data)
    kind, a, b = data[0], _read_size(data[1]), _read_size(data[2])
    return (
        floor_divide(a, b) if kind == "//" else power(a, b) if kind == "**" else extreme(kind, a, b)
    )
