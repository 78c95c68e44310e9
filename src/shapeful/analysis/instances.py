"""Making a value of which only its annotation is known.

cfg: Config          an instance that `__init__` makes from unknown arguments
heads: int           a found size
mask: Tensor | None  either of the two
"""

import math
from collections.abc import Container
from contextlib import suppress
from typing import Final

from shapeful.algebra.binding import Binding
from shapeful.algebra.size import SIGNED, UNKNOWN, symbol
from shapeful.algebra.types import TensorType
from shapeful.analysis import annotations, containers, contracts, findings, paths
from shapeful.analysis.attributes import descendants, lookup
from shapeful.analysis.escapes import escape
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Dead, Run
from shapeful.analysis.syntax import Changes, changes_in, parameters
from shapeful.analysis.values import (
    BOOL,
    DICT,
    FLOAT,
    INEXACT,
    INT,
    ITEMS,
    MISSING,
    PRIMITIVE,
    SIZES,
    STR,
    UNKNOWN_KEYWORDS,
    Alias,
    Array,
    Builtin,
    Class,
    Declared,
    Either,
    Entries,
    Function,
    Obj,
    Spread,
    Unknown,
    Value,
    is_size,
    options_of,
)

_MAX_NESTING: Final = 3
"""Of instances that are made as the arguments of other instances' constructors."""
_ANNOTATE_IT: Final = "Annotate it, or check this together with code that calls it"


def value_of(run: Run, hint: Value, name: str, binding: Binding, depth: int = 0) -> Value:
    """`name` is how the value is reached, as in `config.width`."""
    given = Unknown("given", run.loss(f"`{name}` has no annotation with a shape", _ANNOTATE_IT))

    def inner(part: Value, suffix: str) -> Value:
        return value_of(run, part, name + suffix, binding, depth)

    match hint:
        case None:
            return None
        case Declared(array, declared, None):
            # An array TypeVar is the kind of array that the function was given.
            kinds = (each.cls for each in run.frame.locals.slots.values() if type(each) is Array)
            if kind := array or next(kinds, None):
                return Array(kind, binding.apply(declared))
        case Alias("size", (variable,)):
            return binding.size(symbol(variable.name))
        case Alias("union", options):
            return _either(run, [inner(each, "") for each in options], given)
        case Alias("literal", options):
            return _either(run, list(options), given)
        case Alias("tuple", (item, rest)) if rest is ...:
            return _many(run, inner(item, "[:]"))
        case Alias("tuple", items):
            return tuple(inner(each, f"[{at}]") for at, each in enumerate(items))
        case Alias("list", (item,)):
            return run.list_of(_many(run, inner(item, "[:]")))
        case Alias("sequence" | "iterator", (item, *_)) if annotations.has_shapes(run, item):
            return _many(run, inner(item, "[:]"))
        case Alias("dict", (_, item)):
            return run.new(DICT, Entries({}, _many(run, inner(item, "[:]")).item))
        case Alias("callable", (tuple(takes), gives)) if annotations.has_shapes(run, hint):
            return _callback(name, takes, gives, binding)
        case Alias(Class() as cls, arguments):
            sizes = (binding.size(contracts.size_argument(each)) for each in arguments)
            known = {name: size for name, size in zip(cls.size_names, sizes, strict=False) if name}
            if annotations.is_record(cls):
                return _record(run, cls, name, binding.copy(), depth)
            return instance_of(run, cls, name, known, depth)
        case Class() as cls:
            return _of_class(run, cls, name, binding, depth, given)
    return given


def _of_class(
    run: Run, cls: Class, name: str, binding: Binding, depth: int, given: Unknown
) -> Value:
    if cls is INT:
        # The name is for display. Two values never share one.
        return symbol(f"{run.found(signed=True)}{{{name}}}")
    if cls is FLOAT:
        return math.nan
    if cls in (BOOL, STR):
        return Unknown("given", None, cls)
    if cls.node is None and (make := run.find(f"{cls.name}.__any__")) is not MISSING:
        return run.call(make, [cls], {})
    if cls.display:
        return Array(
            cls, TensorType(), run.loss(f"the annotation of `{name}` has no shape", _ANNOTATE_IT)
        )
    if cls.node is None:
        return given
    return instance_of(run, cls, name, {}, depth)


def _either(run: Run, options: list[Value], given: Unknown) -> Value:
    vague = any(type(each) is Unknown and each.cls is None for each in options)
    return given if vague else containers.joined(run, options)


def _many(run: Run, item: Value) -> Many:
    """What is found for one item does not hold for the next."""
    item = _shared(run, item)
    return Many(item, run.found())


def _shared(run: Run, item: Value) -> Value:
    if type(item) is tuple:
        return tuple(_shared(run, each) for each in item)
    if type(item) is Obj:
        item.summary, item.twins = True, (item,)
    found = is_size(item) and str(item).startswith(SIGNED)
    return UNKNOWN if found else item


def _callback(name: str, takes: tuple[Value, ...], gives: Value, outer: Binding) -> Builtin:
    def called(run: Run, *args: Value, **_: Value) -> Value:
        binding = outer.copy()
        pairs = enumerate(zip(takes, args, strict=False))
        found = [p for at, pair in pairs for p in contracts.parts(run, f"argument {at + 1}", *pair)]
        if not contracts.match(run, binding, found, name):
            return Unknown("lost")
        return value_of(run, gives, f"{name}()", binding)

    return Builtin(name, called)


def arguments_for(
    run: Run,
    function: Function,
    prefix: str,
    binding: Binding,
    depth: int,
    *,
    skip: Container[str] = (),
) -> dict[str, Value]:
    """A value for each parameter, from its annotation alone."""
    found, written = {}, function.node.args
    for parameter in [each for each in parameters(function.node) if each.arg not in skip]:
        name = parameter.arg
        hint = annotations.hint_of(run, function, name)
        if parameter is written.vararg:
            hint = Alias("tuple", (hint, ...))
        elif parameter is written.kwarg:
            hint = Alias("dict", (STR, hint))
        found[name] = value_of(run, hint, prefix + name, binding, depth)
        if function.defaults.get(name, MISSING) is None:
            found[name] = _either(run, [found[name], None], found[name])
    return found


def instance_of(
    run: Run, cls: Class, name: str, sizes: dict[str, Value], depth: int = 0
) -> Obj | Unknown:
    """An instance as any method may find it. `sizes` are those of its size parameters."""
    given = Unknown("given", run.loss(f"`{name}` may be any {cls.name}"))
    if depth >= _MAX_NESTING or run.spent or cls.cls.node is not None:
        return given
    if annotations.is_record(cls) and cls.annotations:
        return _record(run, cls, name, Binding(sizes), depth)
    state, attempts, made = paths.save(run), run.attempts, None
    run.attempts = []
    run.log.muted += 1
    with suppress(Dead):
        made = _constructed(run, cls, name, sizes, depth)
    run.log.muted -= 1
    run.attempts = attempts
    if type(made) is not Obj or PRIMITIVE in made.slots:
        paths.restore(run, state)
        return given
    unsettle(run, made, None, given)
    run.heap.write(made, INEXACT, True)
    binding = Binding(contracts.sizes_of(made))
    for field, hint in annotations.fields(run, cls).items():
        held = made.slots.get(field, given)
        # The constructor ran before the size parameters had names, so a field may lack them.
        is_stale = sizes and annotations.has_shapes(run, hint) and not _is_known_array(held)
        if is_stale or isinstance(held, Unknown):
            with annotations.inside(run, _scope_of(cls, field)):
                binding.sizes.update(contracts.braced(run, [hint]))
            run.heap.write(made, field, value_of(run, hint, f"{name}.{field}", binding, depth + 1))
    return made


def _is_known_array(value: Value) -> bool:
    return type(value) is Array and findings.is_known(value.type)


def _scope_of(cls: Class, field: str) -> Value:
    return next(each.annotations[field].scope for each in cls.mro if field in each.annotations)


def _record(run: Run, cls: Class, name: str, binding: Binding, depth: int) -> Obj | Unknown:
    """A NamedTuple or a TypedDict."""
    if depth >= _MAX_NESTING:
        return Unknown("given")
    written = {n: a for each in cls.mro[::-1] for n, a in each.annotations.items()}
    hints = {field: annotations.read(run, each) for field, each in written.items()}
    with annotations.inside(
        run, next(iter(written.values())).scope if written else run.frame.scope
    ):
        binding.sizes |= contracts.braced(run, hints.values())
    contracts.name_the_rest(run, binding, hints.values())
    values = {f: value_of(run, h, f"{name}.{f}", binding, depth + 1) for f, h in hints.items()}
    if DICT in cls.mro:
        # Any key may be optional, and a TypedDict may have more.
        known = {key: Either((*options_of(each), MISSING)) for key, each in values.items()}
        return run.new(DICT, Entries(known, Unknown("given")))
    made = run.new(cls, tuple(values.values()))
    made.slots.update(values)
    return made


def _constructed(run: Run, cls: Class, name: str, sizes: dict[str, Value], depth: int) -> Value:
    found = (lookup(run, cls, each)[0] for each in ("__init__", "__new__"))
    constructor = next((each for each in found if type(each) is Function), None)
    if constructor is None:
        unknown = Unknown("given")
        return run.call(cls, [Spread(Many(unknown))], {UNKNOWN_KEYWORDS: unknown})
    while type(wrapped := constructor.slots.get("__wrapped__")) is Function:
        constructor = wrapped
    binding = Binding(contracts.sizes_of(cls) | sizes)
    hints = annotations.shape_hints(run, constructor).values()
    with annotations.inside(run, constructor.scope):
        constants = contracts.braced(run, hints)
    binding.sizes.update({n: size for n, size in constants.items() if isinstance(size, int)})
    contracts.name_the_rest(run, binding, hints)
    values = arguments_for(run, constructor, f"{name}.", binding, depth + 1)
    written = constructor.node.args
    args = [values[each.arg] for each in (*written.posonlyargs, *written.args)][1:]
    kwargs = {each.arg: values[each.arg] for each in written.kwonlyargs}
    if written.vararg:
        args.append(Spread(values[written.vararg.arg]))
    if written.kwarg:
        kwargs[UNKNOWN_KEYWORDS] = Unknown("given")
    made = run.call(cls, args, kwargs)
    if type(made) is Obj and sizes:
        run.heap.write(made, SIZES, Entries(sizes))
    return made


def unsettle(run: Run, start: Value, outside: Changes | None, unknown: Unknown) -> None:
    """Forget the attributes that methods, or the `outside` code, may have changed by now."""
    stack, seen = [start], set()
    while stack:
        for owner in options_of(stack.pop()):
            if type(owner) in (tuple, Many, Entries):
                stack += _contents(owner)
            elif type(owner) is Array:
                _tell_library(run, owner)
            elif type(owner) in (Obj, Class) and owner not in seen:
                seen.add(owner)
                cls = owner if type(owner) is Class else owner.cls
                if cls.node is not None and not (cls is owner and cls is not start):
                    _forget_attributes(run, owner, _changes_to(cls, owner, outside), unknown)
                    _tell_library(run, owner)
                stack += [v for key, v in owner.slots.items() if type(key) is str or key is ITEMS]


def _tell_library(run: Run, owner: Obj) -> None:
    """A library's class knows what else other code does to its instances."""
    if type(hook := lookup(run, owner.cls, "__unsettle__")[0]) is Builtin:
        hook.handler(run, owner)


def _contents(value: Value) -> list[Value]:
    if type(value) is Entries:
        return list(value.known.values())
    return [value.item] if type(value) is Many else list(value)


def _changes_to(cls: Class, owner: Obj, outside: Changes | None) -> list[Changes]:
    """An installed class's own changes, such as `train()`, are made only by calls that are seen."""
    related = [*cls.mro, *descendants(cls)]
    bodies = [e.node for e in related if e.node and not e.installed]
    found = [changes_in(each) for each in bodies] if owner is not cls else []
    for child in descendants(cls) if owner is not cls and outside is None else ():
        found.append(
            Changes(attributes=changes_in(child.node).initialised if child.node else set())
        )
    return found + ([outside] if outside else [])


def _forget_attributes(run: Run, owner: Obj, changes: list[Changes], unknown: Unknown) -> None:
    for each in changes:
        for name in each.mutated_attributes & owner.slots.keys():
            forget_contents(run, owner.slots[name], unknown)
        for name in each.attributes if type(owner) is Obj else each.class_attributes:
            held = owner.slots.get(name, MISSING)
            if type(held) is not Function and (held is not MISSING or type(owner) is Obj):
                run.heap.write(owner, name, unknown)


def forget_contents(run: Run, container: Value, unknown: Unknown) -> None:
    """Of a list or dict that functions change. What is registered in a dict stays registered."""
    if type(container) is not Obj or ITEMS not in container.slots:
        return
    items = container.slots[ITEMS]
    if run.importing and type(items) is Entries and not items.known:
        # A large package's caches and overrides start empty, as an installed one's do.
        return
    escape(run, [container], unknown)
    if type(items) is Entries:
        kept = {k: v for k, v in items.known.items() if type(v) in (Class, Function)}
        run.heap.write(container, ITEMS, Entries(kept, unknown))
