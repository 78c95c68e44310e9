"""The one change to mypy's types: a class's size parameters never need an annotation.

    class Linear(Generic[I, O]):
        weight: Float32[Tensor, "I O"]

    layer = Linear(weight)

To mypy, "I O" is only a string. It cannot infer I and O, and would ask for `layer`'s type. So they
get the default `Any`. The analysis works out their values for itself.
"""

import linecache
import re
from collections.abc import Callable
from typing import Final

from mypy.checker import SetNothingToAny
from mypy.nodes import Import, ImportAll, ImportFrom, MypyFile, TypeInfo
from mypy.plugin import ClassDefContext, FunctionContext, MethodContext, Plugin
from mypy.types import (
    AnyType,
    CallableType,
    Instance,
    TupleType,
    Type,
    TypeAliasType,
    TypeOfAny,
    TypeVarType,
    UnionType,
    get_proper_type,
)

_MARK: Final = "shapeful-sizes"
"""In the metadata of a class that has size parameters."""
_SHAPE_STRING: Final = re.compile(r""",\s*["']([^"']*)["'],?\s*\]""")


class SizeParameterPlugin(Plugin):
    def get_customize_class_mro_hook(self, fullname: str) -> None:
        """Called for each class. It claims none, so that other plugins still see them."""
        if self._modules and "jaxtyping" in self._modules:
            symbol = self.lookup_fully_qualified(fullname)
            if symbol and isinstance(symbol.node, TypeInfo):
                self._give_defaults(symbol.node)

    def get_base_class_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        is_named_tuple = fullname in ("typing.NamedTuple", "typing_extensions.NamedTuple")
        return (lambda ctx: self._give_defaults(ctx.cls.info)) if is_named_tuple else None

    def get_function_hook(
        self, fullname: str
    ) -> Callable[[FunctionContext | MethodContext], Type] | None:
        """For `def load(weight: Float32[Tensor, "I O"]) -> Linear[I, O]`."""
        if not self._modules or "jaxtyping" not in self._modules:
            return None
        symbol = self.lookup_fully_qualified(fullname)
        signature = get_proper_type(symbol.type) if symbol else None
        if not isinstance(signature, CallableType) or not signature.variables:
            return None
        return _with_any_for_unsolved if _has_sizes(signature.ret_type) else None

    get_method_hook = get_function_hook

    def _give_defaults(self, info: TypeInfo) -> None:
        module = (self._modules or {}).get(info.module_name)
        if not info.defn.type_vars or not module or not _uses_shapes(module):
            return
        linecache.checkcache(module.path)
        lines = linecache.getlines(module.path)[info.defn.line - 1 : info.defn.end_line]
        names = re.findall(r"\w+", " ".join(_SHAPE_STRING.findall("".join(lines))))
        for variable in info.defn.type_vars:
            if isinstance(variable, TypeVarType) and not variable.values:
                bound = get_proper_type(variable.upper_bound)
                kind = bound.type.fullname if isinstance(bound, Instance) else None
                if kind == "builtins.int" or (kind == "builtins.object" and variable.name in names):
                    info.metadata[_MARK] = {}
                    if not variable.has_default():
                        variable.default = AnyType(TypeOfAny.special_form)


def _uses_shapes(module: MypyFile) -> bool:
    names = [each.id for each in module.imports if isinstance(each, ImportFrom | ImportAll)]
    names += [name for each in module.imports if isinstance(each, Import) for name, _ in each.ids]
    is_ours = module.fullname.partition(".")[0] in ("jaxtyping", "shapeful")
    return not is_ours and any(x.partition(".")[0] in ("jaxtyping", "shapeful") for x in names)


def _with_any_for_unsolved(ctx: FunctionContext | MethodContext) -> Type:
    return ctx.default_return_type.accept(SetNothingToAny())


def _has_sizes(typ: Type) -> bool:
    if isinstance(typ, TypeAliasType) and typ.is_recursive:
        return False
    match get_proper_type(typ):
        case Instance() as instance:
            return _MARK in instance.type.metadata or any(map(_has_sizes, instance.args))
        case TupleType() as row:
            return any(map(_has_sizes, [row.partial_fallback, *row.items]))
        case UnionType() as union:
            return any(map(_has_sizes, union.items))
    return False
