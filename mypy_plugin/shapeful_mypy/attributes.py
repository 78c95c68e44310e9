"""Reading a field or property that has shapes in its type."""

from typing import Final

from mypy import nodes
from mypy.maptype import map_instance_to_supertype
from mypy.plugin import AttributeContext
from mypy.types import (
    CallableType,
    Instance,
    ProperType,
    TupleType,
    Type,
    TypeVarLikeType,
    TypeVarType,
    get_proper_type,
)

from shapeful.algebra.binding import Binding
from shapeful.algebra.size import Size, Variadic
from shapeful_mypy.annotations import is_array_variable
from shapeful_mypy.calls import class_sizes, with_kind
from shapeful_mypy.encoding import is_array, is_shaped, owner_of
from shapeful_mypy.flow import Flow
from shapeful_mypy.mutation import without_sizes
from shapeful_mypy.nested import rewrite
from shapeful_mypy.scope import Scope

_METADATA: Final = "shapeful"


def note_changing_attributes(info: nodes.TypeInfo, flow: Flow) -> None:
    """mypy infers an attribute's type from its first assignment, whose shape may not last.

    The record is in the class's metadata so that mypy's cache keeps it for other modules.
    """
    info.metadata[_METADATA] = {
        "changing": sorted(flow.changing_attributes),
        "refilled": sorted(flow.refilled_attributes),
    }


def field(info: nodes.TypeInfo, variable: nodes.Var, scope: Scope, ctx: AttributeContext) -> Type:
    found, owner = ctx.default_attr_type, get_proper_type(ctx.type)
    codec = scope.codec
    if variable.is_inferred and not variable.is_property and not variable.is_final:
        record = info.metadata.get(_METADATA)
        if ctx.is_lvalue or record is None or variable.name in record["changing"]:
            return without_sizes(scope, found)
        if variable.name in record["refilled"] and not is_array(get_proper_type(found)):
            return without_sizes(scope, found)
    fields = info.metadata.get("namedtuple", {}).get("fields", ())
    if isinstance(owner, TupleType) and variable.name in fields and len(fields) == len(owner.items):
        found, owner = owner.items[fields.index(variable.name)], owner.partial_fallback
    if not isinstance(owner, Instance) or not owner.type.has_base(info.fullname):
        return found
    args = map_instance_to_supertype(owner, info).args
    for parameter, argument in zip(info.defn.type_vars, map(get_proper_type, args), strict=False):
        if is_array_variable(parameter) and is_array(argument):
            found = with_kind(scope, found, argument.type.fullname)
    binding = Binding(class_sizes(scope, owner, info))

    def resolve(size: Size, variable: TypeVarLikeType) -> Size:
        if codec.owns(variable) or isinstance(size, Variadic):
            return codec.resolve_here(size, variable)
        return binding.size(size)

    def replace(part: ProperType) -> Type | None:
        tensor = codec.read_with(part, resolve) if is_shaped(part) else None
        if tensor is not None and is_array(part):
            return codec.write(tensor, part.type.fullname)
        if isinstance(part, TypeVarType) and owner_of(part) is not None:
            return codec.write_size(codec.read_size(part, resolve))
        return part if isinstance(part, CallableType) else None

    return rewrite(found, replace)
