"""`object`, `type`, `super`, `isinstance`, `getattr` and the descriptors."""

from typing import Final

from shapeful.algebra.size import CannotTell
from shapeful.analysis import (
    attributes,
    calls,
    classes,
    containers,
    imports,
    numbers,
    operators,
    paths,
)
from shapeful.analysis.attributes import lookup, special
from shapeful.analysis.escapes import drop, escape, put_at_risk, store, unknown_code_runs
from shapeful.analysis.handlers import GENERATOR
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    BOOL,
    CLASS_OF,
    CLASSMETHOD,
    DICT,
    INEXACT,
    ITEMS,
    METHOD,
    MISSING,
    OBJECT,
    PROPERTY,
    STATICMETHOD,
    TYPE_CLASS,
    Alias,
    Array,
    Bound,
    Builtin,
    Class,
    Either,
    Entries,
    External,
    Function,
    Module,
    Namespace,
    Obj,
    Super,
    Unknown,
    Value,
    class_of,
    options_of,
    primitive,
)
from shapeful.libraries.python.registry import LIBRARY

_BY_METHOD: Final = {
    "Iterable": "__iter__", "Iterator": "__next__", "Sized": "__len__", "Callable": "__call__",
    "Container": "__contains__", "Collection": "__len__",
}  # fmt: skip
_BY_CLASS: Final = {
    "Sequence": "list tuple str range bytes MutableSequence", "MutableSequence": "list",
    "Mapping": "dict MutableMapping UserDict", "MutableMapping": "dict UserDict",
    "Set": "set frozenset", "List": "list", "Tuple": "tuple", "Dict": "dict",
    "Number": "int float complex generic", "Real": "int float generic", "Integral": "int generic",
}  # fmt: skip
_ABSTRACT: Final = ("collections.abc", "typing", "numbers")

LIBRARY.methods(OBJECT, "__new__", whole=True, spreads=True)(
    lambda run, cls, /, *_, **__: run.new(cls)
)
LIBRARY.methods(OBJECT, "__init__ __init_subclass__", whole=True, spreads=True)(
    lambda *_, **__: None
)
LIBRARY.methods(OBJECT, "__setattr__", whole=True)(attributes.plain_assign)


@LIBRARY.methods(OBJECT, "__getattribute__")
def _get_attribute(run: Run, owner: Value, name: Value) -> Value:
    if type(name) is not str or isinstance(owner, Unknown):
        return Unknown("lost")
    found = attributes.plain_get(run, owner, name)
    return paths.throw(run, "AttributeError") if found is MISSING else containers.present(found)


@LIBRARY.function("builtins.delattr")
def _delattr(run: Run, owner: Value, name: Value) -> None:
    hook = special(run, owner, "__delattr__") if type(owner) is Obj else MISSING
    run.call(hook, [name], {}) if type(hook) is Bound else _delete_attribute(run, owner, name)


@LIBRARY.methods(OBJECT, "__delattr__")
def _delete_attribute(run: Run, owner: Value, name: Value) -> None:
    if isinstance(owner, Obj) and type(name) is str and name in owner.slots:
        store(run, owner, name, MISSING)
    else:
        escape(run, [owner])


@LIBRARY.function("builtins.getattr")
def _getattr(run: Run, owner: Value, name: Value, default: Value = MISSING) -> Value:
    if type(name := primitive(name)) is not str:
        if type(owner) is Obj and not run.frame.source.installed:
            # It may be a method, or a list that is then changed.
            put_at_risk(run, owner)
        return name.derived() if isinstance(name, Unknown) else Unknown("lost")
    if default is MISSING:
        return run.attribute(owner, name)
    return containers.present(_probed(run, owner, name), default)


def _probed(run: Run, owner: Value, name: str) -> Value:
    """The attribute, or `MISSING`, also where a property raises AttributeError."""
    return paths.catching(
        run, lambda: run.optional_attribute(owner, name), "AttributeError", lambda: MISSING
    )


@LIBRARY.function("builtins.hasattr")
def _hasattr(run: Run, owner: Value, name: Value) -> Value:
    if type(name) is not str or isinstance(owner, Unknown):
        found = (
            run.optional_attribute(owner, name)
            if type(owner) is External and type(name) is str
            else None
        )
        return (found is not None and not isinstance(found, Unknown)) or operators.undecided(
            owner, name
        )
    found = _probed(run, owner, name)
    absent = [each is MISSING for each in options_of(found)]
    guessed = isinstance(found, Unknown) and name not in getattr(owner, "slots", ())
    if guessed or (any(absent) and (not all(absent) or INEXACT in getattr(owner, "slots", ()))):
        return operators.undecided(found)
    return not any(absent)


@LIBRARY.function("builtins.setattr", whole=True)
def _setattr(run: Run, owner: Value, name: Value, value: Value) -> None:
    if type(name) is str:
        attributes.assign(run, owner, name, value)
    else:
        escape(run, [owner, value])


@LIBRARY.function("builtins.vars")
def _vars(run: Run, owner: Value) -> Value:
    return run.attribute(owner, "__dict__")


LIBRARY.function("builtins.globals")(lambda run: Namespace(run.frame.scope.module))


@LIBRARY.function("builtins.locals")
def _locals(run: Run) -> Value:
    return run.new(DICT, containers.entries(Namespace(run.frame.scope)))


@LIBRARY.function("builtins.eval builtins.exec", whole=True, spreads=True)
def _evaluate_text(run: Run, *args: Value) -> Value:
    """The text is not read. It may reach any variable."""
    unknown = run.unknown("`eval` and `exec` are not followed")
    paths.may_raise(run)
    escape(run, [*args, *run.frame.scope.slots.values()], unknown)
    return unknown


@LIBRARY.function("builtins.callable")
def _callable(run: Run, value: Value) -> Value:
    if isinstance(value, Unknown):
        return False if value.cls else operators.undecided(value)
    if isinstance(value, Function | Builtin | Bound | Class | Alias):
        return True
    found = special(run, value, "__call__")
    return (
        found is not MISSING
        if not isinstance(found, Unknown) or type(value) is not Array
        else False
    )


@LIBRARY.function("builtins.super")
def _super(run: Run, cls: Value = MISSING, receiver: Value = MISSING) -> Value:
    if cls is MISSING:
        method = next((e for e in run.frame.chain() if e.function and e.function.in_class), None)
        owner = run.frame.function and run.frame.function.owner
        if method is None or method.function is None or method.function.owner is not owner:
            return Unknown("lost")
        cls, receiver = classes.class_of_method(method.function), method.receiver
    return Super(cls, receiver) if type(cls) is Class else Unknown("lost")


@LIBRARY.methods(TYPE_CLASS, "__new__")
def _type(run: Run, metaclass: Class, first: Value, *rest: Value, **keywords: Value) -> Value:
    if rest:
        bases, namespace = rest if len(rest) == 2 else paths.throw(run, "TypeError")
        if type(first) is not str or type(bases) is not tuple or type(namespace) is not Obj:
            raise CannotTell
        return classes.from_namespace(run, metaclass, first, bases, namespace, keywords)
    cls = class_of(first)
    inexact = isinstance(first, Obj) and INEXACT in first.slots and first.cls.subclasses
    scalar = type(first) is Array and first.type.literal
    return Unknown("lost", None, TYPE_CLASS) if cls is None or inexact or scalar else cls


LIBRARY.methods(TYPE_CLASS, "__init__", whole=True, spreads=True)(lambda *_, **__: None)
LIBRARY.methods(TYPE_CLASS, "__call__", whole=True, spreads=True)(
    lambda run, cls, /, *args, **kwargs: calls.construct(run, cls, args, kwargs)
)
LIBRARY.methods(TYPE_CLASS, "mro")(
    lambda run, cls: run.list_of(cls.mro) if type(cls) is Class else cls.derived()
)
LIBRARY.methods(METHOD, "__new__")(lambda run, cls, function, receiver: Bound(function, receiver))
LIBRARY.values["abc.ABCMeta"] = TYPE_CLASS


def is_subclass(run: Run, cls: Class, target: Value) -> bool | Unknown:
    if type(target) is tuple or type(target) is Alias:
        options: Value = getattr(target, "args", target)
        return numbers.disjunction([is_subclass(run, cls, each) for each in options])
    if target is None:
        return cls is CLASS_OF[type(None)]
    opaque = [
        each
        for each in cls.mro
        if each.node is None and each.name not in run.names and not (each.complete or each.display)
    ]
    if type(target) is Class:
        return target in cls.mro or (
            operators.undecided()
            if opaque and target.installed and target.name.partition(".")[0] != "builtins"
            else False
        )
    if type(target) is not External:
        return operators.undecided(target)
    module, _, name = target.name.rpartition(".")
    names = {each.name.rpartition(".")[2] for each in cls.mro if each.installed}
    if any(each.name == target.name for each in cls.mro):
        return True
    if module in _ABSTRACT and name in _BY_METHOD:
        found = lookup(run, cls, _BY_METHOD[name])[0]
        if type(found) is External and found.name.partition(".")[0] != "builtins":
            return False if cls.display else operators.undecided()
        callable_kind = name == "Callable" and cls in (CLASS_OF[Builtin], METHOD, TYPE_CLASS)
        return callable_kind or (found is not MISSING and found is not None)
    if module in _ABSTRACT and name in _BY_CLASS:
        return not names.isdisjoint([name, *_BY_CLASS[name].split()])
    if module == "typing":
        return False
    # A class that we know derives from no class of another package's that we do not.
    package = target.name.partition(".")[0]
    related = any(each.name.partition(".")[0] == package for each in cls.mro if each.node is None)
    return (
        operators.undecided()
        if opaque or module in _ABSTRACT or (related and not cls.display)
        else False
    )


@LIBRARY.function("builtins.isinstance")
def is_instance(run: Run, value: Value, target: Value) -> Value:
    cls = class_of(value)
    if cls is None:
        return operators.undecided(value) if isinstance(value, Unknown) else False
    if type(target) is tuple:
        return numbers.disjunction([is_instance(run, value, each) for each in target])
    hook = run.find(f"{cls.name}.__isinstance__") if type(value) is Array else MISSING
    asked = hook is not MISSING and type(target) is Class
    if asked and (found := run.call(hook, [value, target], {})) is not MISSING:
        return found
    if type(target) is Class and target.cls.node and "__instancecheck__" in target.cls.slots:
        return run.call(target.cls.slots["__instancecheck__"], [target, value], {})
    found = is_subclass(run, cls, target)
    below = type(target) is Class and cls in target.mro
    if found is False and below and isinstance(value, Obj) and INEXACT in value.slots:
        return Unknown("given", None, BOOL)
    return found


@LIBRARY.function("builtins.issubclass")
def _issubclass(run: Run, cls: Value, target: Value) -> Value:
    return is_subclass(run, cls, target) if type(cls) is Class else operators.undecided(cls)


@LIBRARY.function("builtins.staticmethod.__new__ builtins.classmethod.__new__", whole=True)
def _wrap_method(run: Run, cls: Class, function: Value) -> Value:
    return Obj(cls if cls in (STATICMETHOD, CLASSMETHOD) else STATICMETHOD, {"__func__": function})


@LIBRARY.methods(PROPERTY, "__new__", whole=True)
def _property(
    run: Run, cls: Class, fget: Value = None, fset: Value = None, *_: Value, **__: Value
) -> Value:
    return Obj(PROPERTY, {"fget": fget, "fset": fset})


LIBRARY.methods(PROPERTY, "setter")(
    lambda run, old, fset: Obj(PROPERTY, old.slots | {"fset": fset})
)
LIBRARY.methods(PROPERTY, "deleter")(lambda run, old, _: old)
LIBRARY.methods(STATICMETHOD, "__call__", whole=True, spreads=True)(
    lambda run, method, /, *args, **kwargs: run.call(method.slots["__func__"], args, kwargs)
)

_MANAGER: Final = LIBRARY.define("contextlib._GeneratorContextManager", complete=True)


@LIBRARY.function("contextlib.contextmanager contextlib.asynccontextmanager")
def _context_manager(run: Run, function: Value) -> Value:
    """`with` runs the generator itself. See `analysis/handlers.py`."""
    wrapper = run.named("contextlib._managed")
    return run.call(wrapper, [function, Builtin("contextlib.manager", _manager)], {})


def _manager(run: Run, generator: Value) -> Value:
    made = run.new(_MANAGER)
    made.slots[GENERATOR] = generator
    return made


@LIBRARY.methods(_MANAGER, "__enter__ __exit__")
def _by_hand(run: Run, manager: Obj, *_: Value) -> Value:
    """Outside `with`, its two halves cannot be run apart."""
    drop(run, [manager.slots[GENERATOR]])
    unknown_code_runs(run)
    return run.unknown("a context manager is followed only in `with`")


@LIBRARY.function("importlib.import_module")
def _import_module(run: Run, name: Value, package: Value = None) -> Value:
    if type(name) is not str or (name.startswith(".") and type(package) is not str):
        raise CannotTell
    level = len(name) - len(name.lstrip("."))
    parts = package.split(".")[: package.count(".") + 2 - level] if level else []
    return imports.import_module(run, ".".join(filter(None, [*parts, name.lstrip(".")])))


LIBRARY.function("sys.modules.__getitem__ sys.modules.get")(
    lambda run, name, *_: _import_module(run, name)
)


@LIBRARY.function("copy.copy")
def _copy(run: Run, value: Value) -> Value:
    return _copied(run, value, None)


@LIBRARY.function("copy.deepcopy")
def _deep_copy(run: Run, value: Value, memo: Value = None) -> Value:
    return _copied(run, value, {})


def _own_copier(run: Run, value: Obj, deep: bool) -> Value:
    """Installed classes are taken to copy faithfully."""
    hook, home = lookup(run, value.cls, "__deepcopy__" if deep else "__copy__")
    return None if home.installed else hook


def _copied(run: Run, value: Value, copies: dict[Obj, Obj] | None) -> Value:
    """Deeply, if `copies` is given."""

    def inner(each: Value) -> Value:
        return each if copies is None else _copied(run, each, copies)

    match value:
        case Array():
            return Array(value.cls, value.type, value.loss)
        case Namespace():
            return run.new(DICT, inner(containers.entries(value)))
        case Module() | Function() | Class():
            return value
        case Obj() if any(each.name == "Enum" for each in value.cls.mro):
            return value
        case Obj() if copies is not None and value in copies:
            return copies[value]
        case Obj() if (hook := _own_copier(run, value, copies is not None)) is not None:
            return run.call(
                hook, [value] if copies is None else [value, run.call(DICT, [], {})], {}
            )
        case Obj():
            made = run.new(value.cls)
            (copies if copies is not None else {})[value] = made
            shallow = {k: v for k, v in value.slots.items() if k not in made.slots}
            made.slots.update(
                {k: inner(v) if type(k) is str or k is ITEMS else v for k, v in shallow.items()}
            )
            return made
        case Entries(known, rest, ordered):
            return Entries({key: inner(each) for key, each in known.items()}, inner(rest), ordered)
        case Bound(function, receiver):
            return Bound(function, inner(receiver))
        case Many(item, count):
            return Many(inner(item), count)
        case Either(options):
            return Either(tuple(map(inner, options)))
    return tuple(map(inner, value)) if type(value) is tuple else value
