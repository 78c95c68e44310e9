"""pydantic's models, for the sake of their fields.

    class Settings(BaseModel):
        size: tuple[int, int] = (224, 224)

    Settings(size=[8, 4]).size       # (8, 4)

A value is kept where it is plain what pydantic makes of it. Otherwise, as with a validator or an
alias, the field is known only by its annotation.
"""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import Final, cast

from shapeful.algebra.binding import Binding
from shapeful.algebra.size import UNKNOWN
from shapeful.analysis import annotations, containers, instances, iteration, paths
from shapeful.analysis.attributes import lookup
from shapeful.analysis.escapes import escape
from shapeful.analysis.run import Dead, Run
from shapeful.analysis.values import (
    DICT,
    FLOAT,
    INT,
    LIST,
    MISSING,
    UNKNOWN_KEYWORDS,
    Alias,
    Annotation,
    Class,
    Declared,
    Function,
    Obj,
    Unknown,
    Value,
    class_of,
)
from shapeful.libraries.python.constants import PATH
from shapeful.libraries.python.records import FIELD
from shapeful.libraries.python.registry import LIBRARY

_MODEL: Final = LIBRARY.define("pydantic.BaseModel")
_FROM_ENVIRONMENT: Final = LIBRARY.define("pydantic_settings.BaseSettings", _MODEL)
_REWRITES: Final = re.compile(r"validator|alias|str_to_|str_strip|use_enum|validate_", re.I)


@LIBRARY.function("pydantic.Field pydantic.PrivateAttr", whole=True)
def _field(run: Run, default: Value = ..., **options: Value) -> Obj:
    return Obj(FIELD, {"default": default, **options})


@LIBRARY.methods(_MODEL, "__init__", whole=True, spreads=True)
def _init(run: Run, model: Obj, /, *_: Value, **given: Value) -> None:
    paths.may_raise(run)
    cls = model.cls
    is_plain = not any(e.node and _REWRITES.search(ast.unparse(e.node)) for e in cls.mro)
    is_plain = is_plain and _FROM_ENVIRONMENT not in cls.mro and UNKNOWN_KEYWORDS not in given
    for name, written in {n: a for e in cls.mro[::-1] for n, a in e.annotations.items()}.items():
        text = ast.unparse(written.node)
        if "ClassVar" in text:
            continue
        hint, value = annotations.read(run, written), MISSING
        if is_plain and not _has_validator(run, written):
            value = (
                _converted(run, hint, given[name]) if name in given else _default(run, cls, name)
            )
        if value is MISSING:
            escape(run, [given.get(name)])
            value = _by_annotation(run, hint, f"{cls.name}.{name}")
        run.heap.write(model, name, value)
    if type(hook := lookup(run, cls, "model_post_init")[0]) is Function:
        run.call(hook, [model, None], {})


def _has_validator(run: Run, written: Annotation) -> bool:
    """As in `Annotated[int, AfterValidator(f)]`, which may have a name of its own."""

    def within(hint: Value) -> bool:
        if type(hint) is not Alias:
            return False
        is_annotated = getattr(hint.origin, "name", "").endswith("Annotated")
        extras = hint.args[1:] if is_annotated else ()
        return any(class_of(each) is not FIELD for each in extras) or any(map(within, hint.args))

    names = (each for each in ast.walk(written.node) if type(each) in (ast.Name, ast.Attribute))
    with annotations.inside(run, written.scope), suppress(Dead):
        return any(within(run.evaluate(cast("ast.expr", each))) for each in names)
    return True


def _by_annotation(run: Run, hint: Value, name: str) -> Value:
    """An int has one value, which was lost, so it is not the found size that a parameter is."""
    if annotations.has_shapes(run, hint):
        return instances.value_of(run, hint, name, Binding())
    unknown = run.unknown(f"pydantic works out `{name}` as it runs")
    return UNKNOWN if hint is INT else unknown


def _default(run: Run, cls: Class, name: str) -> Value:
    """pydantic copies a default for each instance, and does not convert it."""
    value = next((each.slots[name] for each in cls.mro if name in each.slots), MISSING)
    if type(value) is Obj and value.cls is FIELD:
        if "default_factory" in value.slots:
            return run.call(value.slots["default_factory"], [], {})
        value = value.slots["default"]
    if value is ... or value is MISSING:
        return MISSING
    return run.call(run.named("copy.deepcopy"), [value], {}) if type(value) is Obj else value


def _converted(run: Run, hint: Value, value: Value) -> Value:
    """What a field with this annotation makes of the value, or `MISSING` if that is not plain."""
    cls = class_of(value)
    match hint:
        case Declared() | Alias("literal", _):
            return value
        case Alias("union", (only, None) | (None, only)):
            return None if value is None else _converted(run, only, value)
        case Alias("list" | "tuple" as kind, parts) if type(value) is tuple or cls is LIST:
            items = iteration.items_of(run, value)
            if type(items) is not tuple:
                return MISSING
            hints = parts[:1] * len(items) if kind == "list" or parts[-1:] == (...,) else parts
            made = tuple(map(partial(_converted, run), hints, items))
            if len(hints) == len(items) and not any(each is MISSING for each in made):
                return run.list_of(made) if kind == "list" else made
        case Class() if hint is FLOAT and type(value) is int:
            return float(value) if abs(value) < 2**63 else MISSING
        case Class() if hint is PATH and type(value) is str:
            return PurePath(value)
        case Class() if _MODEL in hint.mro and cls is DICT:
            return _from_dict(run, hint, value)
        case Class() if cls and hint in cls.mro and cls not in (LIST, DICT):
            return value
    return MISSING


@LIBRARY.methods(_MODEL, "__init_subclass__", spreads=True)
def _add_class_methods(run: Run, cls: Class, **_: Value) -> None:
    for name in ("model_validate", "parse_obj", "model_validate_json"):
        if not any(type(each.slots.get(name)) is Obj for each in cls.mro):
            method = LIBRARY.values[f"pydantic._{name}"]
            cls.slots[name] = run.call(run.named("builtins.classmethod"), [method], {})


@LIBRARY.function("pydantic._model_validate pydantic._parse_obj")
def _from_dict(run: Run, cls: Class, data: Value) -> Value:
    given: Mapping[str, Value] = {UNKNOWN_KEYWORDS: Unknown("lost")}
    if (
        type(data) is Obj
        and data.cls is DICT
        and (found := containers.entries(data)).rest is MISSING
    ):
        given = {key: each for key, each in found.known.items() if type(key) is str}
    return run.call(cls, [], given)


@LIBRARY.function("pydantic._model_validate_json")
def _from_json(run: Run, cls: Class, text: Value) -> Value:
    return _from_dict(run, cls, run.call(run.named("json.loads"), [text], {}))
