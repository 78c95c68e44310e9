"""Reviewing the errors that mypy itself finds between two types with shapes.

mypy compares the spelling of sizes at a `return` or an assignment, and has no hook there.
Each such error is looked at again with the rules' knowledge: it is dropped if the shapes do fit,
given the asserts and what is unknown, and is otherwise reworded to name the axis.
"""

from collections.abc import Iterator
from typing import Final, NamedTuple

from mypy import errorcodes, nodes
from mypy.argmap import map_actuals_to_formals
from mypy.checker import TypeChecker
from mypy.checker_state import checker_state
from mypy.errors import ErrorInfo, Errors, ErrorWatcher
from mypy.nodes import Expression
from mypy.server.subexpr import get_subexpressions
from mypy.subtypes import is_subtype
from mypy.types import (
    CallableType,
    Instance,
    ProperType,
    Type,
    TypedDictType,
    TypeVarType,
    get_proper_type,
)

from shapeful.algebra.size import ANY_AXES, UNKNOWN, Variadic, symbol, variadic
from shapeful.algebra.types import Dim, TensorType
from shapeful.analysis.plain import OPAQUE, Value
from shapeful.errors import ShapeError, TensorTypeError
from shapeful_mypy import codes, records
from shapeful_mypy.encoding import (
    ANY,
    erase_shapes,
    has_shapes,
    is_array,
    is_shaped,
    owner_of,
    size_places,
)
from shapeful_mypy.flow import start_of
from shapeful_mypy.matching import Match
from shapeful_mypy.mutation import inferred_variable, retype, without_sizes
from shapeful_mypy.nested import rewrite
from shapeful_mypy.numpy_stubs import FROM_SHARPER_TYPES, refuse_only_our_types
from shapeful_mypy.overrides import is_needless
from shapeful_mypy.parameters import shape_call_result
from shapeful_mypy.redefinition import FROM_NARROWING, comes_of_redefinition, keep_ignores
from shapeful_mypy.scope import Scope, Scopes

_REVIEWED: Final = frozenset(
    (
        errorcodes.RETURN_VALUE, errorcodes.ASSIGNMENT, errorcodes.ARG_TYPE, errorcodes.LIST_ITEM,
        errorcodes.DICT_ITEM, errorcodes.TYPEDDICT_ITEM, errorcodes.MISC, errorcodes.OVERRIDE,
        errorcodes.OPERATOR,
    )
)  # fmt: skip
_WATCHED: Final = _REVIEWED | FROM_NARROWING | FROM_SHARPER_TYPES


class _Site(NamedTuple):
    """A value, and the type that its place declares."""

    name: str
    declared: Type
    source: Expression
    target: Expression | None = None
    actual: Type | None = None


class SecondOpinion:
    def __init__(self, scopes: Scopes, *, redefines: bool) -> None:
        """`redefines`: the user has asked for `allow_redefinition`, and so for its errors."""
        self._scopes, self._redefines = scopes, redefines
        self._watcher: ErrorWatcher | None = None
        self._settled: object = None

    def watch(self, errors: Errors) -> None:
        """Sit below every watcher of mypy's own, so as to see only errors that are final."""
        if not errors._watchers or errors._watchers[0] is not self._watcher:
            self._watcher = ErrorWatcher(errors, filter_errors=self._drops)
            errors._watchers.insert(0, self._watcher)

    def finish(self, tree: nodes.MypyFile) -> None:
        if self._watcher and not self._redefines:
            keep_ignores(self._scopes, tree, self._watcher.errors)

    def _drops(self, file: str, info: ErrorInfo) -> bool:
        checker = checker_state.type_checker
        if info.severity == "note" and info.code in (codes.SHAPE, codes.DTYPE, codes.DENOTATION):
            # It goes with the words of mypy's that ours have replaced.
            return True
        if not isinstance(checker, TypeChecker) or info.code not in _WATCHED:
            return False
        if file in checker.errors.ignored_files:
            return False
        place = (file, info.line, info.code)
        if info.severity == "note":
            return place == self._settled
        self._settled = None
        scope = self._scopes.current(checker)
        try:
            if refuse_only_our_types(scope, info):
                self._settled = place
                return True
            if info.code in _REVIEWED and self._fits(scope, info, place):
                return True
            if not self._redefines and comes_of_redefinition(scope, info):
                self._settled = place
                return True
        except Exception as error:
            info.message += f" ({codes.OUR_BUG}: {error!r})"
        return False

    def _fits(self, scope: Scope, info: ErrorInfo, place: object) -> bool:
        if (
            scope.has_reported_on(info)
            or _tests_an_annotation(scope, info)
            or is_needless(scope, info)
        ):
            self._settled = place
            return True
        if info.code in (errorcodes.OVERRIDE, errorcodes.OPERATOR):
            return False
        for site in _sites(scope, info):
            actual = site.actual or scope.evaluator.type_of(site.source)
            name = site.source if isinstance(site.source, nodes.NameExpr) else None
            if name and actual and scope.flow.is_rebound_out_of_sight(name):
                self._settled = place if is_subtype(actual, site.declared) else None
            if actual is None or is_subtype(actual, site.declared):
                continue
            if not _is_about_arrays(scope, actual, site.declared):
                return False
            self._settled = place
            # The call hook holds the arguments of a signature with shapes.
            hooked = any(site.source in getattr(call, "args", ()) for call in scope.signatures)
            fault = None if hooked and _is_protocol(site.declared) else _fault(scope, site, actual)
            if fault is not None:
                function = scope.functions[-1] if scope.functions else None
                owner = f"{function.info.name}." if function and function.info else ""
                prefix = (
                    f"{owner}{function.name}: " if function and site.name == "the result" else ""
                )
                info.message, info.code = f"{prefix}{fault}", codes.BY_NAME[fault.code]
                return False
        return self._settled == place


def _tests_an_annotation(scope: Scope, info: ErrorInfo) -> bool:
    """`isinstance(x, Image)` works for an alias of jaxtyping's, though it has a subscript."""
    if not info.message.startswith("Parameterized generics cannot"):
        return False
    statement = scope.flow.place_of(nodes.Context(info.line, info.column)).statement
    targets = [
        get_proper_type(part.node.target)
        for part in get_subexpressions(statement)
        if isinstance(part, nodes.RefExpr)
        and isinstance(part.node, nodes.TypeAlias)
        and (info.line, info.column) <= start_of(part) < (info.end_line, info.end_column)
    ]
    return any(is_shaped(each) or (type(each) is Instance and not each.args) for each in targets)


def _is_protocol(typ: Type) -> bool:
    proper = get_proper_type(typ)
    return isinstance(proper, Instance) and proper.type.is_protocol


def _is_about_arrays(scope: Scope, actual: Type, declared: Type) -> bool:
    if not scope.flow.opted_in and not has_shapes(actual) and not has_shapes(declared):
        return False
    return is_subtype(_plain(actual, ANY), _plain(declared, None))


def _plain(typ: Type, scalar: Type | None) -> Type:
    """Without shapes or sizes. NumPy's stubs mostly call a scalar Any, which passed for a float."""

    def replace(part: ProperType) -> Type | None:
        if isinstance(part, Instance) and part.type.has_base("numpy.generic"):
            return scalar
        if isinstance(part, TypeVarType) and owner_of(part) is not None:
            return ANY
        return erase_shapes(part) if is_array(part) or size_places(part) else None

    return rewrite(typ, replace)


def _fault(scope: Scope, site: _Site, actual: Type) -> TensorTypeError | None:
    facts = scope.facts_at(site.source)
    if facts.impossible:
        return None
    if site.target is not None and inferred_variable(site.target):
        # A global that a function rebinds: mypy will not widen it.
        retype(scope, site.target, without_sizes(scope, site.declared))
        return None
    fault = _misfit(scope, site, records.without_names(site.declared), actual)
    if fault is None or not records.has_records(site.declared):
        return fault
    try:
        records.hold_each_alone(scope, [(site.name, site.declared, actual, site.source)])
    except TensorTypeError as error:
        return error
    return _misfit(scope, site, records.without_names(site.declared, shared=True), actual)


def _misfit(scope: Scope, site: _Site, declared: Type, actual: Type) -> TensorTypeError | None:
    known = {name: symbol(name) for name in scope.bound | scope.mentioned if _is_given(scope, name)}
    facts = scope.facts_at(site.source).copy()
    try:
        with facts.in_force():
            declared = rewrite(declared, lambda part: _declared_here(scope, part, site))
            match = Match(scope, [declared], lambda variable: True, known)
            for name in scope.bound:
                if name[0] == "*":
                    match.binding.variadics[name] = (Dim(variadic(name[1:])),)
            match.hold([(site.name, declared, actual, site.source)])
            for name, wanted, given in () if facts.rank_tested else match.pairs:
                _check_variadics(scope, name, wanted, given)
    except TensorTypeError as error:
        return error
    if site.target is not None:
        # `y: Float32[Tensor, "k 4"] = x` gives the new name k its value.
        for name in match.binding.sizes.keys() - known.keys():
            facts.assume_equal(symbol(name), match.binding.sizes[name])
        scope.establish(site.source, facts)
    return None


def _is_given(scope: Scope, name: str) -> bool:
    """Any other name, such as one that only the result has, stands for whatever it meets."""
    return name[0] == "{" or (name in scope.bound and name[0] != "*")


def _declared_here(scope: Scope, part: ProperType, site: _Site) -> Type | None:
    if isinstance(part, CallableType) or (
        isinstance(part, TypeVarType) and site.name != "the result"
    ):
        return part
    if not is_shaped(part):
        return None
    codec = scope.codec
    own = site.name == "the result"
    tensor = codec.read_with(part, (lambda size, _: size) if own else codec.resolve_here)
    assert tensor is not None
    tensor = shape_call_result(tensor, lambda path: _own_parameter(scope, path)) or tensor
    return codec.write(tensor, part.type.fullname)


def _own_parameter(scope: Scope, name: str) -> Value:
    function = scope.functions[-1] if scope.functions else None
    if function is None or not isinstance(function.type, CallableType):
        return OPAQUE
    for argument, typ in zip(function.arguments, function.type.arg_types, strict=False):
        if argument.variable.name == name and not argument.kind.is_star():
            return scope.evaluator.of_parameter(name, typ)
    return OPAQUE


def _check_variadics(scope: Scope, name: str, wanted: TensorType, given: TensorType) -> None:
    """At a call `*batch` may be any axes; a result must be right for all of them."""
    stars = [[s for s in each.shape if isinstance(s, Variadic)] for each in (wanted, given)]
    if any(size == ANY_AXES or str(size) not in scope.bound for run in stars for size in run):
        return
    if any("#" in str(size) for run in stars for size in run):
        return
    if not stars[1] and UNKNOWN in given.shape:
        return
    if (stars[0] or stars[1]) and (stars[0] != stars[1] or wanted.rank != given.rank):
        raise ShapeError(f"{given.called(name)} does not have the axes of {wanted}")


def _sites(scope: Scope, info: ErrorInfo) -> Iterator[_Site]:
    here = nodes.Context(info.line, info.column)
    statement = scope.flow.place_of(here).statement
    checker, type_of = scope.checker, scope.evaluator.type_of
    function = scope.functions[-1] if scope.functions else None
    whole = returned = checker.return_types[-1] if checker.return_types else ANY
    if function and function.is_generator:
        returned = checker.get_generator_return_type(whole, function.is_coroutine)
    elif function and function.is_coroutine:
        returned = checker.get_coroutine_return_type(whole)

    def is_here(*candidates: nodes.Context | None) -> bool:
        return any(each is not None and start_of(each) == start_of(here) for each in candidates)

    if info.code == errorcodes.RETURN_VALUE:
        if isinstance(statement, nodes.ReturnStmt) and statement.expr and function:
            yield _Site("the result", returned, statement.expr)
        return
    if info.code == errorcodes.ASSIGNMENT:
        yield from _assignment_sites(scope, statement)
        return
    if isinstance(statement, nodes.ReturnStmt) and statement.expr and not type_of(statement.expr):
        # mypy hands on the errors within a returned expression before it keeps the types.
        with checker.msg.filter_errors():
            checker.expr_checker.accept(statement.expr, returned, allow_none_return=True)
    for part in get_subexpressions(statement):
        container = type_of(part)
        if isinstance(part, nodes.YieldExpr) and part.expr and function and is_here(part):
            declared = checker.get_generator_yield_type(whole, function.is_coroutine)
            yield _Site("the result", declared, part.expr)
        elif isinstance(part, nodes.CallExpr) and is_here(*part.args):
            yield from (site for site in _argument_sites(scope, part) if is_here(site.source))
        elif isinstance(part, nodes.DictExpr):
            for key, item in part.items:
                if isinstance(container, TypedDictType) and isinstance(key, nodes.StrExpr):
                    if is_here(item) and key.value in container.items:
                        yield _Site(key.value, container.items[key.value], item)
                elif isinstance(container, Instance) and key and is_here(key, item):
                    yield _Site("an item", container.args[-1], item)
        elif isinstance(container, Instance) and container.args:
            for item in _items_of(part):
                if is_here(item):
                    yield _Site("an item", container.args[0], item)


def _items_of(display: Expression) -> list[Expression]:
    if isinstance(display, nodes.ListComprehension):
        return [display.generator.left_expr]
    if isinstance(display, nodes.GeneratorExpr):
        return [display.left_expr]
    return display.items if isinstance(display, nodes.ListExpr) else []


def _assignment_sites(scope: Scope, statement: nodes.Statement) -> Iterator[_Site]:
    if isinstance(statement, nodes.OperatorAssignmentStmt):
        # mypy checks `x += y` as an expression of its own making, whose type is not kept.
        targets, source = [statement.lvalue], None
    elif isinstance(statement, nodes.AssignmentStmt):
        targets, source = statement.lvalues, statement.rvalue
    else:
        return
    if source is None:
        source = scope.last_operation
        if source is None or start_of(source) != start_of(statement):
            return
    for target in targets:
        yield from _target_sites(scope, target, source, scope.evaluator.type_of(source))


def _target_sites(
    scope: Scope, target: Expression, source: Expression, actual: ProperType | None
) -> Iterator[_Site]:
    if isinstance(target, nodes.TupleExpr | nodes.ListExpr):
        items = getattr(actual, "items", None)
        for index, item in enumerate(target.items):
            value = source.items[index] if isinstance(source, nodes.TupleExpr) else None
            if value is not None and len(getattr(source, "items", ())) == len(target.items):
                yield from _target_sites(scope, item, value, scope.evaluator.type_of(value))
            elif isinstance(items, list) and len(items) == len(target.items):
                yield from _target_sites(scope, item, source, get_proper_type(items[index]))
        return
    declared: Type | None = None
    name = "the item"
    if isinstance(target, nodes.NameExpr | nodes.MemberExpr):
        name = target.name
        variable = target.node if isinstance(target, nodes.NameExpr) else None
        declared = variable.type if isinstance(variable, nodes.Var) else None
        declared = declared or scope.evaluator.type_of(target)
    elif isinstance(target, nodes.IndexExpr):
        method = get_proper_type(target.method_type)
        signatures = getattr(method, "items", [method])
        if signatures and isinstance(signatures[0], CallableType):
            declared = signatures[0].arg_types[-1]
    if declared is not None:
        yield _Site(name, declared, source, target, actual)


def _argument_sites(scope: Scope, call: nodes.CallExpr) -> Iterator[_Site]:
    type_of = scope.evaluator.type_of
    made, callee = type_of(call), type_of(call.callee)
    if isinstance(made, TypedDictType) and isinstance(call.callee, nodes.RefExpr):
        for name, argument in zip(call.arg_names, call.args, strict=True):
            if name in made.items:
                yield _Site(name, made.items[name], argument)
    elif isinstance(callee, CallableType):
        mapping = map_actuals_to_formals(
            call.arg_kinds,
            call.arg_names,
            callee.arg_kinds,
            callee.arg_names,
            lambda index: type_of(call.args[index]) or ANY,
        )
        for name, declared, actuals in zip(
            callee.arg_names, callee.arg_types, mapping, strict=True
        ):
            for index in actuals:
                if not call.arg_kinds[index].is_star():
                    yield _Site(name or f"argument {index + 1}", declared, call.args[index])
