"""Holding values to annotations that have shapes.

    def halve(x: Float32[Tensor, "n 2*k"]) -> Float32[Tensor, "n k"]: ...

At a call, the arguments give `n` and `k` their values, in a `Binding`. The body's result must then
fit the return annotation, which also fills in whatever the body has lost.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from shapeful.algebra.binding import Binding
from shapeful.algebra.parser import parse_expression
from shapeful.algebra.size import (
    ANY_AXES,
    UNKNOWN,
    Size,
    Variadic,
    is_vague,
    lone_atom,
    symbol,
    symbols_of,
)
from shapeful.algebra.types import Dim, TensorType
from shapeful.analysis import annotations, containers, findings
from shapeful.analysis.annotations import alternatives, declarations
from shapeful.analysis.plain import Many
from shapeful.analysis.report import Loss
from shapeful.analysis.run import Dead, Run
from shapeful.analysis.values import (
    DICT,
    ELEMENT,
    ITEMS,
    MISSING,
    OBJECT,
    SIZES,
    TYPE,
    Alias,
    Array,
    Class,
    Declared,
    Entries,
    Obj,
    Scope,
    TypeVariable,
    Unknown,
    Value,
    is_size,
    options_of,
)
from shapeful.errors import TensorTypeError
from shapeful.rules import shape_functions
from shapeful.rules.suspicions import misplaced_channels

Part: TypeAlias = tuple[str, Declared, Value]
"""What messages call it, its annotation, and an array or an unknown value."""


def parts(run: Run, name: str, hint: Value, value: Value) -> Iterator[Part]:
    """Each place in the value that the annotation gives a shape."""
    shaped = [each for each in alternatives(hint) if annotations.has_shapes(run, each)]
    if len(shaped) != 1:
        return
    (hint,) = shaped
    for each in options_of(value):
        if type(hint) is Declared:
            if type(each) is Array or isinstance(each, Unknown):
                yield name, hint, each
        elif type(hint) is Class:
            for word, declared, inner in _record_parts(run, name, hint, each):
                yield word, replace(declared, record=declared.record or name), inner
        elif type(hint.origin) is Class and annotations.is_record(hint.origin):
            # A generic one shares its names with the signature, as a stub's outputs do.
            yield from _record_parts(run, name, hint.origin, each)
        elif type(hint.origin) is Class or hint.origin == "size":
            yield from _size_parts(name, hint, each)
        elif hint.origin != "callable":
            for key, inner, item in _items(run, hint, each):
                yield from parts(run, f"{name}[{key}]", inner, item)


def _record_parts(run: Run, name: str, cls: Class, value: Value) -> Iterator[Part]:
    for field, inner in annotations.fields(run, cls).items():
        yield from parts(run, f"{name}.{field}", inner, _field(value, field))


def _field(record: Value, name: str) -> Value:
    if type(record) is not Obj:
        return record if isinstance(record, Unknown) else None
    known = containers.entries(record).known if DICT in record.cls.mro else record.slots
    return known.get(name)


def _items(run: Run, hint: Alias, value: Value) -> Iterator[tuple[object, Value, Value]]:
    """(key, annotation, item) for a container."""
    items = value.slots.get(ITEMS) if type(value) is Obj else value
    fixed = hint.origin == "tuple" and hint.args[-1] is not ...
    if type(items) is Entries and hint.origin == "dict":
        yield from ((repr(key), hint.args[-1], item) for key, item in items.known.items())
    elif type(items) is Many and not fixed:
        yield ":", hint.args[0], containers.one_of(items)
    elif type(items) is tuple and (not fixed or len(items) == len(hint.args)):
        yield from ((at, hint.args[at * fixed], item) for at, item in enumerate(items))
    elif isinstance(value, Unknown):
        yield from ((at, each, value) for at, each in enumerate(hint.args))


def size_argument(argument: Value) -> Size:
    """What `D` or `Literal[4]` stands for in `Mlp[...]`."""
    if type(argument) is TypeVariable:
        return symbol(argument.name)
    literal = type(argument) is Alias and argument.origin == "literal"
    return argument.args[0] if literal and type(argument.args[0]) is int else UNKNOWN


def _size_parts(name: str, hint: Alias, value: Value) -> Iterator[Part]:
    """An int, or an instance's size parameters, as if they were the axes of an array."""
    if hint.origin == "size":
        pairs = [(hint.args[0], value)] if is_size(value) else []
    else:
        sizes, names = sizes_of(value), hint.origin.size_names
        pairs = [(a, sizes.get(n, UNKNOWN)) for n, a in zip(names, hint.args, strict=False) if n]
    if pairs:
        wanted = TensorType(shape=tuple(size_argument(argument) for argument, _ in pairs))
        given = TensorType(shape=tuple(size for _, size in pairs))
        yield name, Declared(None, wanted), Array(OBJECT, given)


def sizes_of(receiver: Value) -> dict[str, Size]:
    """The size parameters that an instance, or its class, has fixed."""
    if type(receiver) not in (Obj, Class):
        return {}
    cls = receiver.cls if type(receiver) is Obj else receiver
    owners = [*cls.mro[::-1], receiver]
    found = (owner.slots.get(SIZES) for owner in owners)
    return {n: size for each in found if type(each) is Entries for n, size in each.known.items()}


def names_in(run: Run, hints: Iterable[Value], *, callbacks: bool = True) -> list[str]:
    """The names of sizes, those in braces included."""
    names: set[str] = set()
    for hint in (option for each in hints for option in alternatives(each)):
        if type(hint) is Alias and (type(hint.origin) is Class or hint.origin == "size"):
            names.update(each.name for each in hint.args if type(each) is TypeVariable)
            if hint.origin != "size" and annotations.is_record(hint.origin):
                names.update(names_in(run, annotations.fields(run, hint.origin).values()))
        elif callbacks or type(hint) is not Alias or hint.origin != "callable":
            for each in declarations(hint):
                names.update(name for size in each.type.shape for name in symbols_of(size))
    return sorted(names)


def braced(run: Run, hints: Iterable[Value], *, declaring: bool = False) -> dict[str, Size]:
    """The value of each `{name}` in the current scope.

    When `declaring`, a found size that is mentioned becomes declared: it holds for all values.
    """
    values: dict[str, Size] = {}
    for name in names_in(run, hints):
        if name[0] == "{":
            value = quietly(run, name[1:-1])
            atom = lone_atom(value) if is_size(value) else None
            if declaring and atom is not None and atom.kind == "symbol" and atom.vague:
                run.facts.assume_equal(value, symbol(name))
                value = symbol(name)
            values[name] = value if is_size(value) else UNKNOWN
    return values


def quietly(run: Run, text: str) -> Value:
    """An expression from a shape string."""
    node, place = parse_expression(text), run.frame.node
    for each in ast.walk(node):
        ast.copy_location(each, place)
    run.log.muted += 1
    try:
        with suppress(Dead):
            return run.evaluate(node)
        return Unknown("lost")
    finally:
        run.log.muted -= 1
        run.frame.node = place


def declared_type(run: Run, hint: Declared) -> TensorType:
    """A shape function is worked out on the variables of the current scope."""
    if hint.computed is None:
        return hint.type

    def plain(value: Value) -> object:
        items = value.slots.get(ITEMS) if type(value) is Obj else value
        if type(items) is tuple:
            return tuple(map(plain, items))
        if type(value) is Array:
            return value.type._replace(literal=False)
        known = value is None or isinstance(value, int | str) or is_size(value)
        return value if known or (type(value) is float and value == value) else UNKNOWN

    used = shape_functions.paths_used(*hint.computed)
    return shape_functions.evaluate(*hint.computed, {p: plain(quietly(run, p)) for p in used})


def match(run: Run, binding: Binding, found: list[Part], subject: str) -> bool:
    """Bind the names, or report why the values do not fit."""
    arrays = [(name, hint, value.type) for name, hint, value in found if type(value) is Array]
    groups: dict[str | bool, list[tuple[str, TensorType, TensorType]]] = {}
    for name, hint, actual in arrays:
        key = hint.record or hint.settled
        groups.setdefault(key, []).append((name, hint.type, actual._replace(literal=False)))
    try:
        for key, group in groups.items():
            own = identity(wanted for _, wanted, _ in group) if key is True else Binding()
            (own if key else binding).match(group)
    except TensorTypeError as error:
        findings.fail(run, error.code, f"{subject}: {error}")
        return False
    for name, hint, actual in arrays:
        if text := misplaced_channels(actual.called(name), hint.type):
            findings.suspect(run, "layout", f"{subject}: {text}")
    return True


def check_item(run: Run, owner: Obj, item: Value) -> None:
    """Hold what is put into a list to the list's annotation."""
    if (declared := owner.slots.get(ELEMENT)) is not None:
        hint, binding = declared()
        match(run, binding, list(parts(run, "the item", hint, item)), "assignment")


def undefined_names(run: Run, hints: Iterable[Value]) -> list[str]:
    """The variables that shape strings mention, and that the current scope does not have."""
    used = [name[1:-1] for name in names_in(run, hints) if name[0] == "{"]
    for hint in hints:
        used += (
            shape_functions.paths_used(*hint.computed) if getattr(hint, "computed", None) else ()
        )
    roots = {re.findall(r"\w+", each.removeprefix("len("))[0] for each in used}
    return sorted(name for name in roots if not _is_defined(run.frame.scope, name))


def _is_defined(scope: Scope | None, name: str) -> bool:
    if scope is None:
        return False
    return name in scope.slots or bool(scope.module.stars) or _is_defined(scope.parent, name)


def loss_in(run: Run, found: list[Part]) -> Loss | None:
    """Why the values are not proved to fit, if they are not."""
    for _, hint, value in found:
        if isinstance(value, Unknown):
            return value.loss or run.loss("its value is not known")
        wanted, actual = hint.type, value.type
        open_axes = ANY_AXES in actual.shape and ANY_AXES not in wanted.shape
        pairs = zip(wanted.shape[::-1], actual.shape[::-1], strict=False)
        unproved = (a is not UNKNOWN and type(b) is not Variadic and _is_lost(b) for a, b in pairs)
        if open_axes or any(unproved) or not actual.dtype <= wanted.dtype:
            return value.loss or run.loss("part of its type is not known")
    return None


def _is_lost(size: Size) -> bool:
    return size is UNKNOWN or any(name[0] == "?" for name in symbols_of(size))


def name_the_rest(run: Run, binding: Binding, hints: Iterable[Value]) -> None:
    """Give a found size to each name that the values left open."""
    for name in names_in(run, hints, callbacks=False):
        if name[0] != "{" and binding.sizes.get(name, UNKNOWN) is UNKNOWN:
            binding.sizes[name] = run.found()


def sharpen(run: Run, binding: Binding, found: list[Part]) -> None:
    """Fill in, from their annotations, what is not known of the arrays."""
    for _, hint, value in found:
        if type(value) is Array and not (value.summary or hint.record or hint.settled):
            better = sharpened(value.type, binding.apply(hint.type))
            if better != value.type:
                run.heap.write(value, TYPE, better)


def sharpened(actual: TensorType, declared: TensorType) -> TensorType:
    dims = actual.dims
    if (actual.rank, actual.variadic_at) == (declared.rank, declared.variadic_at):
        dims = tuple(
            Dim(new.size if _is_vaguer(old.size, new.size) else old.size, old.label or new.label)
            for old, new in zip(dims, declared.dims, strict=True)
        )
    elif ANY_AXES in actual.shape and (declared.variadic_at is None or actual.rank == 1):
        dims = declared.dims
    whole = TensorType(
        actual.dtype & declared.dtype or actual.dtype,
        denotation=actual.denotation or declared.denotation,
    )
    return whole.with_dims(dims)._replace(value=actual.value, literal=actual.literal)


def _is_vaguer(old: Size, new: Size) -> bool:
    return old in (UNKNOWN, ANY_AXES) or (_is_lost(old) and not is_vague(new))


def remember_sizes(run: Run, receiver: Value, binding: Binding) -> None:
    """A constructor's arguments fix its instance's size parameters."""
    if type(receiver) is Obj:
        names = annotations.size_parameters(receiver.cls)
        sizes: Mapping[str, Size] = {n: binding.sizes[n] for n in names if n in binding.sizes}
        if sizes and receiver.slots.get(SIZES, MISSING) is MISSING:
            run.heap.write(receiver, SIZES, Entries(sizes))


def identity(types: Iterable[TensorType]) -> Binding:
    """The binding in which every name stands for itself."""
    shapes = [size for each in types for size in each.shape]
    binding = Binding({name: symbol(name) for size in shapes for name in symbols_of(size)})
    for size in shapes:
        if type(size) is Variadic and size != ANY_AXES:
            binding.variadics[size.text] = (Dim(size),)
    return binding
