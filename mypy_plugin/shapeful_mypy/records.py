"""The names in a NamedTuple or TypedDict.

At run time they are bound for each value, apart from any function's. A signature that has the
record once shares them, which gives sharper results, for as long as the code bears that out.
"""

from collections.abc import Iterable
from typing import Final

from mypy import nodes
from mypy.types import (
    CallableType,
    Instance,
    ProperType,
    Type,
    TypeVarLikeType,
    TypeVarTupleType,
    TypeVarType,
    UnpackType,
)

from shapeful.algebra.size import symbols_of
from shapeful_mypy.encoding import (
    ANY,
    NOBODY,
    erase_shapes,
    is_array,
    owner_of,
    variables_in,
)
from shapeful_mypy.flow import start_of
from shapeful_mypy.matching import Given, Match
from shapeful_mypy.nested import is_record, record_name, rewrite, within
from shapeful_mypy.scope import Scope

_MODEL: Final = "shapeful.graph.model.Model"
_apart: Final[set[str]] = set()
"""The functions whose bodies do not bear out the names of the records that they return."""


def has_records(typ: Type) -> bool:
    return any(map(is_record, within(typ)))


def without_names(typ: Type, *, shared: bool = False) -> Type:
    """Forget the sizes in each record that the signature does not share, or else all."""

    def is_forgotten(variable: TypeVarLikeType) -> bool:
        owner = owner_of(variable)
        return not variable.name.isdigit() and (owner is not None if shared else owner == NOBODY)

    def forget(part: ProperType) -> Type | None:
        if isinstance(part, UnpackType) and isinstance(part.type, TypeVarTupleType):
            return UnpackType(part.type.tuple_fallback) if is_forgotten(part.type) else None
        return ANY if isinstance(part, TypeVarType) and is_forgotten(part) else None

    return rewrite(typ, lambda part: rewrite(part, forget) if is_record(part) else None)


def hold_each_alone(scope: Scope, given: Iterable[Given]) -> None:
    """Raises a `TensorTypeError` if a name has two values within one record."""

    def only_records(part: ProperType) -> Type | None:
        return part if is_record(part) else erase_shapes(part) if is_array(part) else None

    for name, declared, actual, source in given:
        records = rewrite(declared, only_records)
        Match(scope, [records], lambda _: True).hold([(name, records, actual, source)])


def set_apart(scope: Scope) -> None:
    _apart.add(scope.functions[-1].fullname)


def note_made(scope: Scope, made: Type) -> None:
    """A record whose sizes are lost or other may be the one that this function returns."""
    signature = scope.functions[-1].type if scope.functions else None
    if not isinstance(signature, CallableType):
        return
    promised = {record_name(each): each for each in within(signature.ret_type) if is_record(each)}
    facts = scope.facts_at(scope.functions[-1].body.body[-1])
    for record in within(made):
        if (declared := promised.get(record_name(record))) is None:
            continue
        match = Match(scope, [declared], lambda _: True)
        for _, wanted, given in match.pairs_of(("", declared, record, None)):
            if not any(symbols_of(size) or str(size) in scope.bound for size in wanted.shape):
                continue
            if wanted.rank != given.rank or not all(
                a == b or not symbols_of(a) & scope.bound or facts.equal(a, b)
                for a, b in zip(wanted.shape, given.shape, strict=True)
            ):
                set_apart(scope)


def is_borne_out(
    scope: Scope, signature: CallableType, receiver: Type | None, call: nodes.Context
) -> bool:
    """Whether the callee's body has been seen to give its records the sizes that it shares."""
    if isinstance(receiver, Instance) and receiver.type.has_base(_MODEL):
        return True
    function = signature.definition
    function = function.func if isinstance(function, nodes.Decorator) else function
    if not isinstance(function, nodes.FuncDef) or function.fullname in _apart:
        return not any(owner_of(each) for each in variables_in(signature.ret_type))
    return function in scope.flow.functions and start_of(function) < start_of(call)
