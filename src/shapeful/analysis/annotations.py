"""Reading annotations.

An annotation is evaluated like any expression, and then put in one form:

    Optional["Block"]               Alias("union", (Block, None))
    Sequence[Float32[Tensor, "n"]]  Alias("sequence", (Declared(...),))
"""

import ast
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Final

from shapeful.algebra.parser import ShapeSyntaxError, parse_expression
from shapeful.analysis import paths
from shapeful.analysis.run import Dead, Frame, Run
from shapeful.analysis.syntax import is_placeholder
from shapeful.analysis.values import (
    CLASS,
    ITEMS,
    MISSING,
    Alias,
    Annotation,
    Class,
    Declared,
    External,
    Function,
    Obj,
    Scope,
    TypeVariable,
    Unknown,
    Value,
)

_KINDS: Final = {
    **dict.fromkeys(("UnionType", "Union", "Optional"), "union"),
    **dict.fromkeys(("list", "List", "MutableSequence"), "list"),
    **dict.fromkeys(("Sequence", "Collection", "Iterable"), "sequence"),
    **dict.fromkeys(("Iterator", "Generator", "AsyncIterator", "AsyncGenerator"), "iterator"),
    **dict.fromkeys(("tuple", "Tuple"), "tuple"),
    **dict.fromkeys(("dict", "Dict", "Mapping", "MutableMapping"), "dict"),
    "Callable": "callable",
    "Literal": "literal",
}
_WRAPPERS: Final = ("Annotated", "Final", "ClassVar", "Required", "NotRequired", "ReadOnly")
_MAX_DEPTH: Final = 16


@contextmanager
def inside(run: Run, scope: Scope) -> Iterator[None]:
    """Evaluate expressions as if they were written in that scope."""
    outer = run.frame
    run.frame = Frame(scope, outer)
    run.frame.is_root = outer.is_root
    try:
        yield
    finally:
        run.frame = outer


def read(run: Run, annotation: Annotation, *, report: bool = False) -> Value:
    """With `report`, a malformed shape string is an error here."""
    if annotation.value is MISSING or report:
        annotation.value = Unknown("given")
        state, attempts, log, frame = paths.save(run), run.attempts, run.log, run.frame
        run.attempts = []
        log.muted += not report
        with inside(run, annotation.scope), suppress(Dead):
            run.frame.caller = None
            annotation.value = normal(run, run.evaluate(annotation.node), annotation.node)
        log.muted -= not report
        run.attempts, run.frame = attempts, frame
        paths.restore(run, state)
    return annotation.value


def normal(run: Run, hint: Value, place: ast.AST, depth: int = 0) -> Value:
    """A value that is used as an annotation, in the form that the others here expect."""
    if depth > _MAX_DEPTH:
        return Unknown("given")
    if type(hint) is str:
        try:
            node = parse_expression(hint)
        except ShapeSyntaxError:
            return Unknown("given")
        for each in ast.walk(node):
            ast.copy_location(each, place)
        return normal(run, run.evaluate(node), place, depth + 1)
    if type(hint) is Obj and type(hint.slots.get(ITEMS)) is tuple:
        return tuple(normal(run, each, place, depth + 1) for each in hint.slots[ITEMS])
    if type(hint) is not Alias or type(hint.origin) is str:
        return hint
    origin = hint.origin
    ours = type(origin) is Class and origin.node is not None
    name = origin.name.rpartition(".")[2] if isinstance(origin, Class | External) else ""
    if name == "Literal":
        return Alias("literal", hint.args)
    if name in _WRAPPERS and not ours:
        return normal(run, hint.args[0], place, depth + 1)
    args = tuple(normal(run, each, place, depth + 1) for each in hint.args)
    if ours or name not in _KINDS:
        return Alias(origin, args) if ours else origin
    if _KINDS[name] != "union":
        return Alias(_KINDS[name], args)
    options = [option for each in args for option in alternatives(each)]
    return Alias("union", (*options, *[None] * (name == "Optional")))


def alternatives(hint: Value) -> tuple[Value, ...]:
    return hint.args if type(hint) is Alias and hint.origin == "union" else (hint,)


def size_parameters(cls: Class | None) -> set[str]:
    """Its own and its bases'."""
    return {name for each in (cls.mro if cls else ()) for name in each.size_names if name}


def may_hold_shapes(scope: Scope) -> bool:
    """Reading an annotation may import a module, so others' are read only if they can matter."""
    source = scope.module.source
    return not source.polyfill and (not source.installed or source.mentions_shapes)


def fields(run: Run, cls: Class) -> dict[str, Value]:
    """The annotations in a class's body, and in its bases', that hold shapes."""
    written = {n: a for each in cls.mro[::-1] for n, a in each.annotations.items()}
    hints = {n: read(run, a) for n, a in written.items() if may_hold_shapes(a.scope)}
    return {
        name: hint
        for name, hint in hints.items()
        if next(declarations(hint), None) or any(map(_gives_sizes, alternatives(hint)))
    }


def _gives_sizes(hint: Value) -> bool:
    """As `Linear[I, O]` does."""
    return type(hint) is Alias and type(hint.origin) is Class and any(hint.origin.size_names)


def is_record(cls: Class) -> bool:
    """Whether it is a NamedTuple or a TypedDict."""
    return any(each.name in ("typing.NamedTuple", "typing.TypedDict") for each in cls.mro)


def declarations(hint: Value) -> Iterator[Declared]:
    """The annotations with shapes that are part of this one."""
    if type(hint) is Declared:
        yield hint
    elif type(hint) is Alias and hint.origin != "literal":
        yield from declarations(hint.args)
    elif type(hint) is tuple:
        for each in hint:
            yield from declarations(each)


def has_shapes(run: Run, hint: Value) -> bool:
    for each in alternatives(hint):
        cls = each.origin if type(each) is Alias else each
        if cls == "size":
            return True
        if type(cls) is Class and cls.node is not None:
            sized = _gives_sizes(each)
            if sized or (is_record(cls) and fields(run, cls)) or _is_shaped_protocol(run, cls):
                return True
    return next(declarations(hint), None) is not None


def _is_shaped_protocol(run: Run, cls: Class) -> bool:
    method: Value = cls.slots.get("__call__")
    abstract = type(method) is Function and is_placeholder(method.node)
    return abstract and "return" in shape_hints(run, method)


def hint_of(run: Run, function: Function, name: str, *, report: bool = False) -> Value:
    """A parameter's annotation. A size parameter of the class is `Alias("size", ...)`."""
    annotation = function.annotations.get(name)
    hint = read(run, annotation, report=report) if annotation else Unknown()
    owner = function.owner.slots.get(CLASS) if function.owner else None
    sized = type(hint) is TypeVariable and hint.name in size_parameters(owner)
    return Alias("size", (hint,)) if sized else hint


def shape_hints(run: Run, function: Function) -> dict[str, Value]:
    """Its annotations that hold shapes, by parameter and under `return`."""
    if function.hints is None:
        function.hints = {}
        for name, annotation in function.annotations.items():
            wanted = may_hold_shapes(annotation.scope)
            if wanted and has_shapes(run, hint := hint_of(run, function, name)):
                function.hints[name] = hint
    return function.hints
