"""Sizes that are kept in objects or worked out by plain functions, such as `CONFIG.head_width`.

Only this module's classes and functions are looked into, since mypy's cache keeps no bodies.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final, TypeAlias

from mypy import nodes
from mypy.nodes import Expression, FuncDef, TypeInfo, Var

from shapeful.analysis.plain import OPAQUE, Value

if TYPE_CHECKING:
    from shapeful_mypy.evaluation import Evaluator


@dataclass(frozen=True)
class Made:
    """An instance of a class, or with no class a dict."""

    info: TypeInfo | None
    arguments: Mapping[str, Known] | None
    """What it was made from. None for `self`, which may be of a subclass too."""


Known: TypeAlias = Value | Made
_GENERATED: Final = ("dataclass", "attrs", "namedtuple")
"""Keys in the metadata of a class whose arguments become its fields."""


class Objects:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._flow = evaluator, evaluator.flow

    def known(self, expression: Expression) -> Known:
        return self._made(expression) or self._evaluator.value(expression)

    def items(self, expression: Expression) -> Mapping[str, Value] | None:
        """Of a dict whose keys are known."""
        made = self._made(expression)
        if made is None or made.info is not None or made.arguments is None:
            return None
        return {key: as_value(item) for key, item in made.arguments.items()}

    def attribute(self, base: Expression, name: str) -> Known:
        if name in self._flow.changing_attributes:
            return OPAQUE
        if isinstance(base, nodes.RefExpr) and isinstance(base.node, TypeInfo):
            return self._of_class(base.node, name)
        made = self._made(base)
        symbol = made.info.get(name) if made and made.info else None
        if made is None or made.info is None or symbol is None:
            return OPAQUE
        if made.arguments is None and self._flow.times_defined[name] != 1:
            return OPAQUE
        if isinstance(symbol.node, nodes.Decorator):
            getter = symbol.node.func
            return self._returned(getter, made, {}) if symbol.node.var.is_property else OPAQUE
        found = self._field(made, made.info, name) if isinstance(symbol.node, Var) else OPAQUE
        # In a base class, these stand for a value that a subclass will give.
        return OPAQUE if made.arguments is None and found in (0, None, (), []) else found

    def result(self, call: nodes.CallExpr) -> Value:
        """Of a function or method whose last statement is its only `return`."""
        callee, receiver = call.callee, None
        function = callee.node if isinstance(callee, nodes.RefExpr) else None
        if function is None and isinstance(callee, nodes.MemberExpr):
            receiver = self._made(callee.expr)
            if receiver and receiver.info and receiver.arguments is not None:
                function = getattr(receiver.info.get(callee.name), "node", None)
        if not isinstance(function, FuncDef) or function not in self._flow.single_returns:
            return OPAQUE
        given = self._arguments(call, function.arg_names[receiver is not None :])
        return OPAQUE if given is None else as_value(self._returned(function, receiver, given))

    def _made(self, expression: Expression) -> Made | None:
        found: Known = None
        with self._evaluator.deeper() as allowed:
            match expression if allowed else None:
                case nodes.NameExpr(node=Var() as variable) as name:
                    found = self._in_variable(name, variable)
                case nodes.MemberExpr(expr=base, name=member, kind=None):
                    found = self.attribute(base, member)
                case nodes.DictExpr(items=items):
                    keyed = {k.value: v for k, v in items if isinstance(k, nodes.StrExpr)}
                    if len(keyed) == len(items):
                        found = Made(None, {key: self.known(item) for key, item in keyed.items()})
                case nodes.CallExpr(callee=nodes.RefExpr(node=TypeInfo() as info)) as call:
                    found = self._constructed(call, info)
        return found if isinstance(found, Made) else None

    def _in_variable(self, name: nodes.NameExpr, variable: Var) -> Known:
        evaluator = self._evaluator
        if evaluator.is_bound(name):
            return evaluator.bound[variable]
        found = self._flow.assignment_to(name)
        if found is None or found.path:
            return OPAQUE
        if isinstance(found.value, Expression):
            made = self._made(found.value)
            return OPAQUE if made and not made.info and self._flow.may_change(variable) else made
        function = found.place.function
        return Made(function.info, None) if variable.is_self and function else OPAQUE

    def _constructed(self, call: nodes.CallExpr, info: TypeInfo) -> Made | None:
        if info.fullname == "builtins.dict":
            given = self._arguments(call, ())
            return None if given is None else Made(None, given)
        if info.module_name != self._flow.tree.fullname:
            return None
        maker = info.get_method("__new__" if info.is_named_tuple else "__init__")
        maker = maker.func if isinstance(maker, nodes.Decorator) else maker
        given = self._arguments(call, maker.arg_names[1:] if isinstance(maker, FuncDef) else ())
        return None if given is None else Made(info, given)

    def _arguments(
        self, call: nodes.CallExpr, names: Sequence[str | None]
    ) -> dict[str, Known] | None:
        given: dict[str, Known] = {}
        for at, (argument, keyword) in enumerate(zip(call.args, call.arg_names, strict=True)):
            name = keyword or (names[at] if at < len(names) else None)
            if name is None or call.arg_kinds[at].is_star():
                return None
            given[name] = self.known(argument)
        return given

    def _field(self, made: Made, info: TypeInfo, name: str) -> Known:
        stores = [
            each
            for each in self._flow.initialisers.get(name, ())
            if each.place.function and each.place.function.info in info.mro
        ]
        if self._flow.sets_attributes_by_name:
            return OPAQUE
        if stores:
            store = stores[0]
            function = store.place.function
            assert isinstance(function, FuncDef)
            surely_run = store.place.block is function.body.body
            if stores[1:] or not surely_run or info.get_method(function.name) is not function:
                return OPAQUE
            given = made.arguments if function.name == "__init__" else None
            with self._evaluator.given(self._parameters(function, made, given), foreign=True):
                if store.path or not isinstance(store.value, Expression):
                    return self._evaluator.follow(store)
                return self.known(store.value)
        if any(key in each.metadata for each in info.mro for key in _GENERATED):
            maker = info.get("__init__")
            if made.arguments is None or not (
                info.is_named_tuple or (maker and maker.plugin_generated)
            ):
                return OPAQUE
            if name in made.arguments:
                return made.arguments[name]
        elif made.arguments and name in made.arguments:
            return OPAQUE
        return self._of_class(info, name)

    def _of_class(self, info: TypeInfo, name: str) -> Known:
        for each in info.mro:
            if each.module_name != self._flow.tree.fullname or _is_plain_enum(each):
                return OPAQUE
            if name in each.names:
                values = [
                    found.value
                    for found in self._flow.global_assignments.get(name, ())
                    if found.place.statement in each.defn.defs.body and not found.path
                ]
                if len(values) != 1 or not isinstance(values[0], Expression):
                    return OPAQUE
                with self._evaluator.given({}, foreign=True):
                    return self.known(_default_in(values[0]))
        return OPAQUE

    def _parameters(
        self, function: FuncDef, receiver: Made | None, given: Mapping[str, Known] | None
    ) -> dict[Var, Known]:
        bound: dict[Var, Known] = {}
        for at, argument in enumerate(function.arguments):
            variable, default = argument.variable, argument.initializer
            if at == 0 and receiver is not None:
                bound[variable] = receiver
            elif given is not None and not argument.kind.is_star():
                if variable.name in given:
                    bound[variable] = given[variable.name]
                elif default is not None:
                    bound[variable] = self.known(default)
        return bound

    def _returned(
        self, function: FuncDef, receiver: Made | None, given: Mapping[str, Known]
    ) -> Known:
        returned = self._flow.single_returns.get(function)
        with self._evaluator.deeper() as allowed:
            if returned is None or not allowed:
                return OPAQUE
            with self._evaluator.given(self._parameters(function, receiver, given), foreign=True):
                return self.known(returned)


def as_value(known: Known) -> Value:
    return OPAQUE if isinstance(known, Made) else known


def _is_plain_enum(info: TypeInfo) -> bool:
    return info.is_enum and not info.has_base("builtins.int")


def _default_in(value: Expression) -> Expression:
    """Of `field(default=8)` too."""
    if isinstance(value, nodes.CallExpr) and "default" in value.arg_names:
        return value.args[value.arg_names.index("default")]
    return value
