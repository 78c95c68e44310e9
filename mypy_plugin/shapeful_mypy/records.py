"""The names in a NamedTuple or TypedDict.

At run time they are bound for each value, apart from any function's. A signature that has the
record once shares them, which gives sharper results, where the code bears that out.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import zip_longest
from typing import Final

from mypy import nodes
from mypy.types import (
    CallableType,
    Instance,
    NoneType,
    ProperType,
    TupleType,
    Type,
    TypedDictType,
    TypeVarLikeType,
    TypeVarTupleType,
    TypeVarType,
    UnpackType,
)

from shapeful.algebra.size import symbols_of
from shapeful_mypy.encoding import (
    ANY,
    NOBODY,
    as_written,
    erase_shapes,
    is_array,
    names_in,
    owner_of,
)
from shapeful_mypy.flow import end_of, start_of
from shapeful_mypy.matching import Given, Match
from shapeful_mypy.nested import is_record, record_name, rewrite, within
from shapeful_mypy.scope import Scope

_MODEL: Final = "shapeful.models.model.Model"


def has_records(typ: Type) -> bool:
    return any(map(is_record, within(typ)))


def without_names(typ: Type, *, shared: bool = False) -> Type:
    """Forget the sizes in each record that the signature does not share, or else all."""

    def is_forgotten(variable: TypeVarLikeType) -> bool:
        owner = owner_of(variable)
        return not variable.name.isdigit() and (owner is not None if shared else owner == NOBODY)

    def forget(carried: dict[str, Type], part: ProperType) -> Type | None:
        if isinstance(part, UnpackType) and isinstance(part.type, TypeVarTupleType):
            return UnpackType(part.type.tuple_fallback) if is_forgotten(part.type) else None
        if isinstance(part, TypeVarType) and is_forgotten(part):
            return carried.get(part.name, ANY)
        return None

    def in_record(part: ProperType) -> Type | None:
        return rewrite(part, partial(forget, _carried_by(part))) if is_record(part) else None

    return rewrite(typ, in_record)


def _carried_by(record: ProperType) -> dict[str, Type]:
    """The sizes that a generic NamedTuple has as type arguments, which outlive any function."""
    if not isinstance(record, TupleType):
        return {}
    made = record.partial_fallback
    return dict(zip(made.type.type_vars, made.args, strict=False))


def hold_each_alone(scope: Scope, given: Iterable[Given]) -> None:
    """Raises a `TensorTypeError` if a name has two values within one record."""

    def only_records(part: ProperType) -> Type | None:
        return part if is_record(part) else erase_shapes(part) if is_array(part) else None

    for name, declared, actual, source in given:
        records = rewrite(declared, only_records)
        Match(scope, [records], lambda _: True).hold([(name, records, actual, source)])


def is_borne_out(
    scope: Scope, signature: CallableType, receiver: Type | None, call: nodes.Context
) -> bool:
    """Whether the callee's body has been seen to give its records the sizes that it shares."""
    if isinstance(receiver, Instance) and receiver.type.has_base(_MODEL):
        return True
    function = signature.definition
    function = function.func if isinstance(function, nodes.Decorator) else function
    if not isinstance(function, nodes.FuncDef) or not isinstance(function.type, CallableType):
        return False
    if function not in scope.flow.functions or start_of(call) < end_of(function.body.body[-1]):
        return False
    promised = {record_name(each): each for each in within(function.type.ret_type)}
    given = {name for each in function.type.arg_types for name in names_in(each)}
    for returned in scope.flow.returns[function]:
        made = list(_records_in(scope, returned))
        if not made and not isinstance(scope.evaluator.type_of(returned), NoneType):
            return False
        for name, fields in made:
            for key, declared in _fields(promised.get(name)).items():
                if key in fields and not _keeps_sizes(scope, declared, fields[key], given):
                    return False
    return True


def _fields(record: ProperType | None) -> dict[object, Type | None]:
    if isinstance(record, TypedDictType):
        return dict(record.items.items())
    return dict(enumerate(record.items)) if isinstance(record, TupleType) else {}


def _records_in(
    scope: Scope, value: nodes.Expression
) -> Iterator[tuple[str | None, dict[object, Type | None]]]:
    """mypy gives a TypedDict's display the class's own sizes, and not those of its items."""
    type_of = scope.evaluator.type_of
    typ = type_of(value)
    written: dict[object, nodes.Expression] = {}
    match value:
        case nodes.DictExpr(items=items):
            written = {getattr(key, "value", None): item for key, item in items}
        case nodes.CallExpr(callee=nodes.RefExpr(node=nodes.TypeInfo())):
            written = dict(zip(value.arg_names, value.args, strict=True))
    if isinstance(typ, TypedDictType) and written and None not in written:
        yield record_name(typ), {key: type_of(item) for key, item in written.items()}
    elif typ is not None:
        yield from ((record_name(each), _fields(each)) for each in within(typ) if is_record(each))


def _keeps_sizes(scope: Scope, declared: Type | None, actual: Type | None, given: set[str]) -> bool:
    """Whether each size that the arguments decide is spelt as it is declared."""
    wanted, found = (
        [scope.codec.read_with(part, as_written) for part in within(each or ANY) if is_array(part)]
        for each in (declared, actual)
    )
    for promise, tensor in zip_longest(wanted, found):
        sizes = promise.shape if promise else ()
        for axis, size in enumerate(sizes):
            decided = any(
                name in given or name[0] == "{" for name in (str(size), *symbols_of(size))
            )
            if decided and not (
                tensor and tensor.rank == len(sizes) and tensor.shape[axis] == size
            ):
                return False
    return True
