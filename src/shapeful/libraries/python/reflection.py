"""What a program can find out about itself: signatures, annotations and installed packages.

Decorators in model libraries lean on these, and each one that is unknown doubles the paths.
"""

import ast
import re
from collections.abc import Sequence
from typing import Final

from shapeful.algebra.size import CannotTell
from shapeful.analysis import annotations, containers, imports, paths
from shapeful.analysis.attributes import forced, lookup
from shapeful.analysis.run import Run
from shapeful.analysis.syntax import own_nodes, parameters
from shapeful.analysis.values import (
    CLASS_OF,
    DICT,
    FUNCTION,
    LIST,
    MISSING,
    NONE,
    OPEN,
    SET,
    TUPLE,
    UNION,
    Alias,
    Bound,
    Builtin,
    Class,
    External,
    Function,
    Module,
    Obj,
    Unknown,
    Value,
    class_of,
    options_of,
)
from shapeful.libraries.python.registry import LIBRARY
from shapeful.libraries.python.typing_forms import unchanged

_CODE: Final = LIBRARY.define("types.CodeType")
_SPEC: Final = LIBRARY.define("importlib.machinery.ModuleSpec")
_ORIGINS: Final = {
    "typing.Union": UNION, "typing.Optional": UNION, "typing.List": LIST, "typing.Dict": DICT,
    "typing.Tuple": TUPLE, "typing.Set": SET,
}  # fmt: skip
CLASS_OF[Alias] = LIBRARY.define("types.GenericAlias", complete=True)


def _unwrapped(run: Run, callee: Value) -> tuple[Function, int]:
    """The function whose parameters a callable shows, and how many of them are already given."""
    if type(callee) is Bound:
        function, given = _unwrapped(run, callee.function)
        return function, given + 1
    if type(callee) is Class or type(callee) is Obj:
        cls, name = (callee, "__init__") if type(callee) is Class else (callee.cls, "__call__")
        return _unwrapped(run, Bound(lookup(run, cls, name)[0], callee))
    if type(callee) is not Function or "__signature__" in callee.slots:
        raise CannotTell
    return (
        _unwrapped(run, callee.slots["__wrapped__"])
        if "__wrapped__" in callee.slots
        else (callee, 0)
    )


@LIBRARY.function("inspect._parameters")
def _parameters(run: Run, callee: Value) -> Value:
    """(name, kind, defaults) for each, for the polyfill of `inspect.signature`."""
    if type(callee) is Obj and "func" in callee.slots:
        raise CannotTell
    function, given = _unwrapped(run, callee)
    written = function.node.args
    groups: tuple[Sequence[ast.arg | None], ...] = (
        written.posonlyargs,
        written.args,
        [written.vararg],
        written.kwonlyargs,
        [written.kwarg],
    )
    listed = [(each.arg, kind) for kind, group in enumerate(groups) for each in group if each]
    kept = [each for at, each in enumerate(listed) if at >= given or each[1] > 1]
    defaults = function.defaults
    return tuple((n, kind, (forced(defaults[n]),) if n in defaults else ()) for n, kind in kept)


@LIBRARY.methods(FUNCTION, "__code__", is_property=True)
def _code(run: Run, function: Function) -> Value:
    node, written = function.node, function.node.args
    named = [each.arg for each in (*written.posonlyargs, *written.args, *written.kwonlyargs)]
    body = [] if isinstance(node, ast.Lambda) else node.body
    stored = [e for e in own_nodes(body) if type(e) is ast.Name and type(e.ctx) is ast.Store]
    stored.sort(key=lambda each: (each.lineno, each.col_offset))
    names = [*named, *(each.arg for each in parameters(node)), *(each.id for each in stored)]
    count = len(written.posonlyargs) + len(written.args)
    return Obj(_CODE, {"co_varnames": tuple(dict.fromkeys(names)), "co_argcount": count})


@LIBRARY.function("builtins.dir")
def _dir(run: Run, value: Value) -> Value:
    """Of a class or an instance, less the special names that every object has."""
    cls = value if type(value) is Class else class_of(value)
    if type(value) is Module:
        return run.call(run.named("builtins._ModuleNames"), [value], {})
    if type(value) not in (Class, Obj) or cls is None or OPEN in value.slots:
        raise CannotTell
    if any(each.node is None for each in cls.mro[:-1]):
        raise CannotTell
    names = {key for each in (value, *cls.mro) for key in each.slots if type(key) is str}
    return run.list_of(tuple(sorted(names)))


for _name, _kinds in (("isclass", (Class,)), ("isfunction", (Function,)), ("ismethod", (Bound,))):
    LIBRARY.function(f"inspect.{_name}")(
        lambda run, x, kinds=_kinds: (
            Unknown() if isinstance(x, Unknown | Builtin) else type(x) in kinds
        )
    )


def _flattened(hint: Value) -> list[Value]:
    if type(hint) is not Alias or _origin(hint) is not UNION:
        return [NONE if hint is None else hint]
    optional = getattr(hint.origin, "name", "") == "typing.Optional"
    return [part for each in (*hint.args, *[None] * optional) for part in _flattened(each)]


def _origin(hint: Alias) -> Value:
    return (
        _ORIGINS.get(hint.origin.name, hint.origin)
        if type(hint.origin) is External
        else hint.origin
    )


@LIBRARY.function("typing.get_origin")
def _get_origin(run: Run, hint: Value) -> Value:
    return (
        _origin(hint)
        if type(hint) is Alias
        else hint.derived()
        if isinstance(hint, Unknown) and type(hint) is not External
        else None
    )


@LIBRARY.function("typing.get_args")
def _get_args(run: Run, hint: Value) -> Value:
    if type(hint) is not Alias:
        return hint.derived() if isinstance(hint, Unknown) and type(hint) is not External else ()
    return tuple(_flattened(hint)) if _origin(hint) is UNION else hint.args


@LIBRARY.function("dataclasses.Field.type", is_property=True)
def _field_type(run: Run, field: Obj) -> Value:
    annotation = field.slots.get("annotation")
    if annotation is None:
        return Unknown()
    if "import annotations" in annotation.scope.module.source.text:
        return ast.unparse(annotation.node)
    with annotations.inside(run, annotation.scope):
        return run.evaluate(annotation.node)


@LIBRARY.function("typing.dataclass_transform warnings.deprecated typing.deprecated", spreads=True)
def _only_marks(run: Run, *_: Value, **__: Value) -> Value:
    return Builtin("typing.marker", unchanged, whole=True)


@LIBRARY.function("importlib.util.find_spec")
def _find_spec(run: Run, name: Value) -> Value:
    if type(name) is not str:
        raise CannotTell
    return Obj(_SPEC, {"name": name}) if imports.is_installed(run, name) else None


@LIBRARY.function("importlib.metadata.version")
def _version(run: Run, name: Value) -> Value:
    if type(name) is not str:
        raise CannotTell
    found = run.sources.version_of(re.sub(r"[-.]", "_", name).lower())
    if found is None:
        paths.throw(run, run.new(run.named("importlib.metadata.PackageNotFoundError")))
    return found


@LIBRARY.function("functools._remembered", whole=True, spreads=True)
def _remembered(run: Run, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    """A cached function of an installed package, such as `is_x_available()`, runs once."""
    key = containers.key_of((function, args, tuple(kwargs.items())))
    installed = type(function) is Function and function.scope.module.source.installed
    if key is not MISSING and type(function) is Function and not installed:
        # What it returns may be changed, so this is part of the state of the path.
        known = function.slots.get(key, MISSING)
        if any(each is MISSING for each in options_of(known)):
            known = containers.present(known, run.call(function, args, kwargs))
            run.heap.write(function, key, known)
        return known
    if (
        key is MISSING
        or not installed
        or any(isinstance(e, Obj) for e in (*args, *kwargs.values()))
    ):
        return run.call(function, args, kwargs)
    if key in run.cached:
        return run.cached[key]
    result = run.call(function, args, kwargs)
    if isinstance(result, Unknown) or (
        containers.key_of(result) is not MISSING and not isinstance(result, Obj | tuple)
    ):
        run.cached[key] = result
    return result
