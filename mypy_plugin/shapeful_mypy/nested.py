"""Finding and replacing the types that are nested in a mypy type."""

from collections.abc import Callable, Iterator, Sequence
from typing import Final

from mypy.types import (
    CallableType,
    Instance,
    Overloaded,
    ProperType,
    TupleType,
    Type,
    TypeAliasType,
    TypedDictType,
    TypeType,
    UnionType,
    UnpackType,
    flatten_nested_unions,
    get_proper_type,
)

TENSOR: Final = "shapeful.runtime.tensor.Tensor"
NDARRAY: Final = "numpy.ndarray"
ARRAYS: Final = (TENSOR, NDARRAY)


def _children(typ: ProperType) -> Sequence[Type]:
    if isinstance(typ, Instance):
        return typ.args
    if isinstance(typ, TupleType):
        return (
            [*typ.items, typ.partial_fallback]
            if typ.partial_fallback.type.is_named_tuple
            else typ.items
        )
    if isinstance(typ, UnionType | Overloaded):
        return typ.items
    if isinstance(typ, CallableType):
        return [*typ.arg_types, typ.ret_type]
    if isinstance(typ, TypedDictType):
        return list(typ.items.values())
    if isinstance(typ, UnpackType):
        return [typ.type]
    return [typ.item] if isinstance(typ, TypeType) else ()


def _with_children(typ: ProperType, children: list[Type]) -> Type:
    if isinstance(typ, Instance):
        return typ.copy_modified(args=children)
    if isinstance(typ, TupleType):
        fallback = get_proper_type(children.pop()) if len(children) > len(typ.items) else None
        if isinstance(fallback, Instance):
            return typ.copy_modified(items=children, fallback=fallback)
        return typ.copy_modified(items=children)
    if isinstance(typ, UnionType):
        return UnionType.make_union(children)
    if isinstance(typ, Overloaded):
        items = map(get_proper_type, children)
        return Overloaded([item for item in items if isinstance(item, CallableType)])
    if isinstance(typ, CallableType):
        return typ.copy_modified(arg_types=children[:-1], ret_type=children[-1])
    if isinstance(typ, TypedDictType):
        return typ.copy_modified(item_types=children)
    if isinstance(typ, UnpackType):
        return UnpackType(children[0])
    return TypeType.make_normalized(children[0])


def _opened(typ: Type) -> ProperType | None:
    """None for an alias that has no end."""
    if isinstance(typ, TypeAliasType) and (typ.alias is None or typ.is_recursive):
        return None
    return get_proper_type(typ)


def within(typ: Type, *, callables: bool = True) -> Iterator[ProperType]:
    """The type and all that is nested in it, short of what is in an array's own type."""
    pending = [typ]
    while pending:
        each = _opened(pending.pop())
        if each is not None and (callables or not isinstance(each, CallableType)):
            yield each
            if type(each) is not Instance or (each.args and each.type.fullname not in ARRAYS):
                pending += reversed(_children(each))


def rewrite(typ: Type, replace: Callable[[ProperType], Type | None]) -> Type:
    """Replace the outermost parts for which `replace` gives a type. What is unchanged is shared."""
    proper = _opened(typ)
    if proper is None:
        return typ
    if (new := replace(proper)) is not None:
        return typ if new is proper else new
    old = _children(proper)
    children = [rewrite(child, replace) for child in old]
    if all(a is b for a, b in zip(old, children, strict=True)):
        return typ
    return _with_children(proper, children)


def alternatives(typ: Type) -> list[ProperType]:
    """The items of a union, or the one type."""
    proper = get_proper_type(typ)
    if not isinstance(proper, UnionType):
        return [proper]
    return [get_proper_type(item) for item in flatten_nested_unions(proper.items)]


def record_name(typ: ProperType) -> str | None:
    """The class, if it is a NamedTuple or a TypedDict."""
    if isinstance(typ, TupleType) and typ.partial_fallback.type.is_named_tuple:
        return typ.partial_fallback.type.fullname
    return typ.fallback.type.fullname if isinstance(typ, TypedDictType) else None


def is_record(typ: ProperType) -> bool:
    return record_name(typ) is not None
