"""Making a class from its `class` statement."""

import ast
import re
from collections.abc import Mapping, Sequence

from shapeful.algebra.size import UNKNOWN
from shapeful.analysis import annotations, containers, contracts
from shapeful.analysis.attributes import lookup, special
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    CLASS,
    CLASSMETHOD,
    DICT,
    INT,
    MISSING,
    OBJECT,
    SIZES,
    TYPE_CLASS,
    Alias,
    Class,
    Entries,
    External,
    Function,
    Key,
    Obj,
    Scope,
    TypeVariable,
    Unknown,
    Value,
)

BODY = Key("body")
"""In the namespace that a metaclass is given, the statement and the scope that it came from."""
_MARKERS = ("typing.Generic", "typing.Protocol", "abc.ABC")
"""Bases that add nothing at run time."""


def define(run: Run, node: ast.ClassDef) -> Value:
    frame, outer = run.frame, run.frame.scope
    variables = {each.name: TypeVariable(each.name) for each in getattr(node, "type_params", ())}
    around = Scope(dict(variables), outer, outer.module) if variables else outer
    body = Scope(
        {"__module__": outer.module.name, "__qualname__": node.name},
        around,
        outer.module,
        is_class=True,
    )
    body.declared = {}
    try:
        frame.scope = around
        written = [_base(run, each) for each in node.bases]
        keywords = {each.arg: run.evaluate(each.value) for each in node.keywords if each.arg}
        frame.scope = body
        run.born(body)
        run.execute(node.body)
    finally:
        frame.scope, frame.node = outer, node
    members = {name: value for name, value in body.slots.items() if type(name) is str}
    members["__parameters__"] = tuple(variables.values()) or _type_variables(written)
    if sizes := _fixed_sizes(run, written, node):
        members[SIZES] = Entries(sizes)  # type: ignore[index]
    bases = tuple(base for each in written if (base := _class_of_base(each)))
    metaclass = _metaclass(keywords.pop("metaclass", None), bases)
    if metaclass.node is None:
        return create(run, metaclass, node.name, bases, members, keywords, (node, body))
    namespace = run.new(DICT, Entries(members))
    namespace.slots[BODY] = (node, body)
    return run.call(metaclass, [node.name, bases, namespace], keywords)


def _base(run: Run, node: ast.expr) -> Value:
    return Unknown("lost") if type(node) is ast.Starred else run.evaluate(node)


def _class_of_base(base: Value) -> Class | None:
    base = base.origin if type(base) is Alias else base
    if type(base) is Class:
        return base
    if type(base) is External and base.name in _MARKERS:
        return None
    return Class(base.name if type(base) is External else "a base class", OBJECT, complete=False)


def _type_variables(bases: Sequence[Value]) -> tuple[TypeVariable, ...]:
    aliases = [each for each in bases if type(each) is Alias]
    listed = [each for each in aliases if type(each.origin) is External] or aliases
    return tuple(dict.fromkeys(a for each in listed for a in each.args if type(a) is TypeVariable))


def _fixed_sizes(run: Run, bases: Sequence[Value], node: ast.ClassDef) -> dict[str, Value]:
    """As in `class Head(Linear[Literal[4], Literal[10]])`."""
    sizes = {}
    for base in bases:
        if type(base) is Alias and type(base.origin) is Class and base.origin.node:
            names = base.origin.size_names
            for name, argument in zip(names, base.args, strict=False):
                literal = type(argument) is Alias
                size = (
                    contracts.size_argument(annotations.normal(run, argument, node))
                    if literal
                    else UNKNOWN
                )
                if isinstance(size, int):
                    sizes[name] = size
    return sizes


def _metaclass(written: Value, bases: Sequence[Class]) -> Class:
    found = [each for each in (written, *(base.cls for base in bases)) if type(each) is Class]
    return max(
        (each for each in found if TYPE_CLASS in each.mro),
        key=lambda each: len(each.mro),
        default=TYPE_CLASS,
    )


def from_namespace(
    run: Run,
    metaclass: Class,
    name: str,
    bases: Value,
    namespace: Obj,
    keywords: Mapping[str, Value],
) -> Class:
    """`type.__new__`."""
    known = tuple(base for each in bases if (base := _class_of_base(each)))
    empty = ast.ClassDef(name, [], [], [], [])  # type: ignore[call-overload, unused-ignore]
    origin = namespace.slots.get(BODY) or (empty, Scope({}, None, run.frame.scope.module))
    members = dict(containers.entries(namespace).known)
    return create(run, metaclass, name, known, members, keywords, origin)


def create(
    run: Run,
    metaclass: Class,
    name: str,
    bases: tuple[Class, ...],
    members: Mapping[str, Value],
    keywords: Mapping[str, Value],
    origin: tuple[ast.ClassDef, Scope],
) -> Class:
    cls = Class(name, *bases or (OBJECT,))
    cls.node, body = origin
    cls.cls, cls.annotations = metaclass, body.declared or {}
    cls.installed = body.module.source.installed
    cls.slots.update(members)
    run.born(cls)
    cls.size_names = _size_names(cls.node, body, members.get("__parameters__", ()))
    body.slots[CLASS] = cls
    for base in bases:
        if not base.installed:
            base.subclasses.append(cls)
    for key, member in members.items():
        interpreted = type(member) is Obj and member.cls.node is not None
        if interpreted and (hook := special(run, member, "__set_name__")) is not MISSING:
            run.call(hook, [cls, key], {})
    hook, home = lookup(run, cls, "__init_subclass__", after=cls)
    if home is not OBJECT:
        wrapped = type(hook) is Obj and hook.cls is CLASSMETHOD
        run.call(hook.slots["__func__"] if wrapped else hook, [cls], keywords)
    return cls


def _size_names(
    node: ast.ClassDef, body: Scope, variables: Sequence[TypeVariable]
) -> tuple[str, ...]:
    if not variables or not body.module.source.mentions_shapes:
        return ()
    subscripts = (e.slice for e in ast.walk(node) if type(e) is ast.Subscript)
    strings = (e.elts[-1] for e in subscripts if type(e) is ast.Tuple and len(e.elts) == 2)
    words = {
        w for e in strings if type(e) is ast.Constant for w in re.findall(r"\w+", str(e.value))
    }
    return tuple(e.name if e.name in words or e.bounds == (INT,) else "" for e in variables)


def class_of_method(function: Function) -> Class | None:
    found: Class | None = function.owner.slots.get(CLASS) if function.owner else None
    return found
