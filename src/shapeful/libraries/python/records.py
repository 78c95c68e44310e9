"""Dataclasses, named tuples and TypedDicts.

As in Python, their constructors are written out as source and then run. So they bind arguments and
hold them to their annotations as any other function does.
"""

import ast
import keyword
from collections.abc import Sequence
from typing import Final, NamedTuple

from shapeful.algebra.binding import Binding
from shapeful.algebra.size import CannotTell
from shapeful.analysis import annotations, classes, containers, contracts, iteration
from shapeful.analysis.attributes import lookup
from shapeful.analysis.run import Run
from shapeful.analysis.sources import Source
from shapeful.analysis.values import (
    CLASS,
    CLASS_OF,
    DICT,
    FROZEN,
    ITEMS,
    MISSING,
    TUPLE,
    TYPE_CLASS,
    Annotation,
    Builtin,
    Class,
    Entries,
    Function,
    Key,
    Module,
    Obj,
    Scope,
    Value,
)
from shapeful.libraries.python.registry import LIBRARY

FIELD: Final = LIBRARY.define("dataclasses.Field", complete=True)
NAMED_TUPLE: Final = LIBRARY.define("typing.NamedTuple", TUPLE, complete=True)
TYPED_DICT: Final = LIBRARY.define("typing.TypedDict", DICT, complete=True)
_FIELDS: Final = Key("fields")
_ORDER: Final = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_NO_VALUE: Final = Obj(LIBRARY.define("dataclasses._MISSING_TYPE", complete=True), {})
LIBRARY.values["dataclasses.MISSING"] = _NO_VALUE

_SOURCE: Final = Source("<generated>", "", installed=True)
_SOURCE.polyfill = True
_GENERATED: Final = Module("<generated>", _SOURCE)


class _Field(NamedTuple):
    name: str
    annotation: Annotation | None
    default: Value = _NO_VALUE
    default_factory: Value = _NO_VALUE
    init: bool = True
    kw_only: bool = False
    metadata: Value = None
    stored: bool = True
    """False for an InitVar."""
    compare: bool = True


def _method(
    cls: Class, header: str, body: Sequence[str], fields: Sequence[_Field] = (), **closure: Value
) -> Function:
    """Field names are identifiers, so they are safe in source."""
    (node,) = ast.parse(
        f"def {header}:\n" + "".join(f"    {line}\n" for line in body or ["pass"])
    ).body
    assert isinstance(node, ast.FunctionDef)
    function = Function(node, Scope(closure, _GENERATED, _GENERATED))
    function.owner, function.in_class = Scope({CLASS: cls}, None, _GENERATED), True
    for each in fields:
        if each.default is not _NO_VALUE or each.default_factory is not _NO_VALUE:
            function.defaults[each.name] = each.default
        if each.annotation:
            function.annotations[each.name] = each.annotation
    return function


@LIBRARY.function("dataclasses._class omegaconf._class")
def _known_class(run: Run, value: Value) -> Class | None:
    """For polyfills that recurse. On an unknown value, `isinstance` would branch without end."""
    return value.cls if isinstance(value, Obj) else CLASS_OF.get(type(value))


@LIBRARY.function("dataclasses.field", whole=True)
def _field(run: Run, **options: Value) -> Value:
    return Obj(FIELD, dict(options))


def _own_fields(cls: Class, kw_only: bool) -> dict[str, _Field]:
    found = {}
    for name, annotation in cls.annotations.items():
        written = ast.unparse(annotation.node)
        kw_only = kw_only or written.endswith("KW_ONLY")
        if "ClassVar" in written or written.endswith("KW_ONLY"):
            continue
        value = next((each.slots[name] for each in cls.mro if name in each.slots), _NO_VALUE)
        options: Value = (
            value.slots if type(value) is Obj and value.cls is FIELD else {"default": value}
        )
        field = _Field(name, annotation, kw_only=kw_only, stored="InitVar" not in written)
        found[name] = field._replace(**{k: v for k, v in options.items() if k in _Field._fields})
        if name in cls.slots and found[name].default is _NO_VALUE:
            del cls.slots[name]
        elif name in cls.slots:
            cls.slots[name] = found[name].default
    return found


@LIBRARY.function("dataclasses.dataclass")
def dataclass(run: Run, cls: Value = None, /, **options: Value) -> Value:
    if cls is None:
        return Builtin("dataclasses.dataclass", lambda run, cls: dataclass(run, cls, **options))
    if type(cls) is not Class:
        return cls
    inherited = {n: f for base in cls.mro[:0:-1] for n, f in base.slots.get(_FIELDS, {}).items()}
    fields = cls.slots[_FIELDS] = inherited | _own_fields(cls, options.get("kw_only") is True)
    stored = [each.name for each in fields.values() if each.stored]
    described = {
        n: Obj(FIELD, {**fields[n]._asdict(), "metadata": _metadata(fields[n])}) for n in stored
    }
    cls.slots["__dataclass_fields__"] = Obj(DICT, {ITEMS: Entries(described)})
    usual = dict.fromkeys(("init", "repr", "eq"), True) | dict.fromkeys(("frozen", "order"), False)
    cls.slots["__dataclass_params__"] = Obj(FIELD, usual | options)
    cls.slots.setdefault("__match_args__", tuple(stored))
    if options.get("init", True) is True and "__init__" not in cls.slots:
        cls.slots["__init__"] = _dataclass_init(
            run, cls, list(fields.values()), options.get("frozen") is True
        )
    compared = [name for name in stored if fields[name].compare]
    a, b = ("(" + "".join(f"{who}.{name}, " for name in compared) + ")" for who in "ab")
    signs = {"eq": "=="} if options.get("eq", True) is True else {}
    signs |= _ORDER if options.get("order") is True else {}
    for word, sign in signs.items():
        if f"__{word}__" not in cls.slots:
            body = [f"return type(a) is type(b) and {a} {sign} {b}"]
            cls.slots[f"__{word}__"] = _method(cls, f"__{word}__(a, b)", body)
    return cls


def _metadata(field: _Field) -> Value:
    return Obj(DICT, {ITEMS: Entries({})}) if field.metadata is None else field.metadata


def _dataclass_init(run: Run, cls: Class, fields: list[_Field], frozen: bool) -> Function:
    taken = [each for each in fields if each.init]
    names = [e.name for e in taken if not e.kw_only]
    if keywords := [each.name for each in taken if each.kw_only]:
        names += ["*", *keywords]
    closure: dict[str, Value] = {
        "_none": _NO_VALUE,
        "_freeze": Builtin("dataclasses.freeze", _freeze),
    }
    closure["_is_default"] = Builtin("dataclasses.is_default", lambda run, x: x is _NO_VALUE)
    body = []
    for name, _, default, factory, init, _, _, stored, _ in fields:
        closure[f"_default_{name}"], closure[f"_factory_{name}"] = default, factory
        value = name if init else f"_default_{name}"
        if factory is not _NO_VALUE:
            value = f"_factory_{name}() if _is_default({value}) else {value}"
        if stored and (init or default is not _NO_VALUE or factory is not _NO_VALUE):
            setter = "object.__setattr__" if frozen else "setattr"
            body.append(f"{setter}(_self, {name!r}, {value})")
    if lookup(run, cls, "__post_init__")[0] is not MISSING:
        body.append(f"_self.__post_init__({', '.join(e.name for e in fields if not e.stored)})")
    body += ["_freeze(_self)"] * frozen
    return _method(cls, f"__init__(_self, {', '.join(names)})", body, taken, **closure)


def _freeze(run: Run, instance: Obj) -> None:
    run.heap.write(instance, FROZEN, True)


@LIBRARY.methods(NAMED_TUPLE, "__init_subclass__")
def _named_tuple(run: Run, cls: Class, **_: Value) -> None:
    if NAMED_TUPLE in cls.bases:
        fields = [_Field(n, a, cls.slots.get(n, _NO_VALUE)) for n, a in cls.annotations.items()]
        _add_tuple_fields(cls, fields)


def _add_tuple_fields(cls: Class, fields: Sequence[_Field]) -> None:
    listed = "".join(f"{each.name}, " for each in fields)
    body = [
        f"_self = _new(_cls, ({listed}))",
        *(f"_set(_self, {e.name!r}, {e.name})" for e in fields),
        "return _self",
    ]
    closure = {
        "_new": LIBRARY.values["builtins.tuple.__new__"],
        "_set": LIBRARY.values["builtins.object.__setattr__"],
    }
    cls.slots["__new__"] = _method(cls, f"__new__(_cls, {listed})", body, fields, **closure)
    cls.slots["_fields"] = cls.slots["__match_args__"] = tuple(each.name for each in fields)


@LIBRARY.function("collections.namedtuple")
def _namedtuple(run: Run, name: Value, names: Value, *, defaults: Value = None) -> Value:
    listed = (
        tuple(names.replace(",", " ").split())
        if type(names) is str
        else iteration.items_of(run, names)
    )
    given = () if defaults is None else iteration.items_of(run, defaults)
    if type(name) is not str or type(listed) is not tuple or type(given) is not tuple:
        raise CannotTell
    if not all(
        type(each) is str and each.isidentifier() and not keyword.iskeyword(each) for each in listed
    ):
        raise CannotTell
    cls = classes.from_namespace(
        run, TYPE_CLASS, name, (NAMED_TUPLE,), containers.new_dict(run), {}
    )
    padded = [_NO_VALUE] * (len(listed) - len(given)) + list(given)
    _add_tuple_fields(
        cls, [_Field(n, None, default) for n, default in zip(listed, padded, strict=False)]
    )
    return cls


@LIBRARY.methods(TYPED_DICT, "__new__", whole=True, spreads=True)
def _typed_dict(run: Run, cls: Class, /, *args: Value, **kwargs: Value) -> Value:
    made = run.call(DICT, args, kwargs)
    found = list(contracts.parts(run, "", cls, made)) if annotations.has_shapes(run, cls) else []
    contracts.match(run, Binding(), [(name[1:], *rest) for name, *rest in found], cls.name)  # type: ignore[misc]
    return made
