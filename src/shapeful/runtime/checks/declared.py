"""The tensor types that hints declare, for code that builds on annotations."""

from collections.abc import Callable
from functools import partial
from inspect import ismethod, isroutine
from typing import NamedTuple, TypeAlias

import numpy as np

from shapeful.runtime.checks.arrays import ArrayHint, ArraySpec, declared_by
from shapeful.runtime.checks.contract import Contract
from shapeful.runtime.checks.reader import Reader
from shapeful.runtime.checks.specs import Instance, Row, Spec

Declared: TypeAlias = "ArrayHint | tuple[Declared, ...] | None"
"""An array, a tuple of fixed length, or None for any other hint."""


class DeclaredTypes(NamedTuple):
    parameters: dict[str, Declared]
    result: Declared


def read_array_hint(hint: object) -> ArrayHint | None:
    """The array class and the type in `Float32[Tensor, "n 3"]`, an alias of it, or `Tensor`."""
    found = _declared(Reader({}).read(hint))
    return found if isinstance(found, ArrayHint) else None


def declared_types(function: Callable[..., object]) -> DeclaredTypes:
    """What any callable, checked or not, declares. A shape function gives an unknown shape."""
    if not (
        isroutine(function) or isinstance(function, partial) or hasattr(function, "__wrapped__")
    ):
        function = getattr(function, "__call__", function)  # noqa: B004
    contract = Contract(getattr(function, "__func__", function))
    contract.read(getattr(function, "__self__", None))
    specs = list(contract.parameters.items())[ismethod(function) :]
    parameters = {name: _declared(spec) for name, spec in specs}
    return DeclaredTypes(parameters, _declared(contract.result))


def _declared(spec: Spec) -> Declared:
    if isinstance(spec, ArraySpec):
        return spec.hint
    if isinstance(spec, Instance) and spec.hint is np.ndarray:
        return declared_by(np.ndarray)
    if isinstance(spec, Row) and spec.star is None:
        return tuple(map(_declared, spec.parts))
    return None
