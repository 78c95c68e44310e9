"""Pure functions of constants, which are simply run: those of strings, `re`, `math` and paths.

"layer.{}".format(3)          "layer.3"
name.split(".")               unknown, if `name` is
"""

import math
import os.path
import re
import string
import sys
from collections.abc import Callable, Sized
from functools import partial
from pathlib import PurePath
from typing import Final

from shapeful.analysis import containers, iteration, paths
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    BOOL,
    CLASS_OF,
    DICT,
    ITEMS,
    ITERATOR,
    LIST,
    MISSING,
    PRIMITIVE,
    STR,
    TUPLE,
    Array,
    Builtin,
    Class,
    Entries,
    External,
    Live,
    Obj,
    Unknown,
    Value,
    primitive,
)
from shapeful.libraries.python.registry import LIBRARY

MAX_TEXT: Final = 1 << 20
_MAX_WORK: Final = 10**8
_SEARCHES: Final = ("match", "fullmatch", "search", "findall", "finditer", "split", "sub", "subn")
PATH: Final = LIBRARY.define("pathlib.Path")
_PATH_TYPE: Final = type(PurePath())
CLASS_OF[_PATH_TYPE] = PATH
CLASS_OF[re.Pattern] = LIBRARY.define("re.Pattern")
CLASS_OF[re.Match] = LIBRARY.define("re.Match", complete=True)
CLASS_OF[re.RegexFlag] = CLASS_OF[int]

_SCALARS: Final = (str, bytes, int, float, complex, type(None), PurePath, re.Pattern, re.Match)
_PREDICATES: Final = ("is", "startswith", "endswith", "__contains__")
_TEXTS: Final = (
    "lower", "upper", "strip", "lstrip", "rstrip", "replace", "format", "join", "title", "__add__",
    "capitalize", "removeprefix", "removesuffix", "__mod__", "__getitem__", "__mul__", "zfill",
)  # fmt: skip
_MODULES: Final[dict[str, object]] = {
    "builtins.str": str, "builtins.bytes": bytes, "builtins.int": int, "builtins.float": float,
    "re.Pattern": re.Pattern, "re.Match": re.Match, "pathlib.Path": _PATH_TYPE, "math": math,
    "string": string,
}  # fmt: skip
_LISTED: Final[dict[str, tuple[object, str]]] = {
    "re": (re, "compile match fullmatch search findall split sub escape "
               "I IGNORECASE M MULTILINE S DOTALL X VERBOSE"),
    "os.path": (os.path, "join dirname basename split splitext normpath isabs sep pardir curdir"),
    "os": (os, "fspath sep pardir curdir"),
    "sys": (sys, "maxsize platform"),
}  # fmt: skip
_BUILT_ELSEWHERE: Final = frozenset(
    (
        "__new__",
        "__init__",
        "__iter__",
        "__setattr__",
        "__getattribute__",
        "__init_subclass__",
        "__class__",
        "__hash__",
    )
)


class _NotConstant(Exception):
    def __init__(self, cause: Value) -> None:
        self.cause = cause


def to_host(run: Run, value: Value, depth: int = 0) -> object:
    value = primitive(value)
    if isinstance(value, _SCALARS) and value == value:
        return value
    if type(value) is Class and value.node and value.cls.node is None:
        return type(value.name, (), {"__module__": str(value.slots.get("__module__"))})
    if type(value) is slice:
        return slice(*(to_host(run, each) for each in (value.start, value.stop, value.step)))
    items = value.slots.get(ITEMS) if type(value) is Obj and depth < 16 and run.step() else value
    if type(value) is Obj and (value.cls is ITERATOR or type(items) is Live):
        items = iteration.items_of(run, value)
    if type(items) is Entries and items.rest is MISSING and items.ordered:
        found = {k: to_host(run, each, depth + 1) for k, each in items.known.items()}
        return found if DICT in value.cls.mro else list(found)
    if type(items) is tuple:
        converted = [to_host(run, each, depth + 1) for each in items]
        return converted if type(value) is Obj and value.cls is LIST else tuple(converted)
    raise _NotConstant(value)


def from_host(run: Run, value: object) -> Value:
    """A constant, or lists and dicts of them, as JSON gives."""
    if isinstance(value, list | tuple):
        items = containers.concatenated(run, [tuple(from_host(run, each) for each in value)])
        return run.list_of(items) if isinstance(value, list) else items
    if isinstance(value, dict):
        return run.new(DICT, Entries({key: from_host(run, each) for key, each in value.items()}))
    if isinstance(value, str | bytes) and len(value) > MAX_TEXT:
        return Unknown("lost", None, CLASS_OF[type(value)])
    return (
        int(value)
        if isinstance(value, re.RegexFlag)
        else value
        if isinstance(value, _SCALARS)
        else Unknown("lost")
    )


def run_on_host(
    function: Callable[..., object], gives: Class | None, run: Run, /, *args: Value, **kwargs: Value
) -> Value:
    try:
        given = [to_host(run, each) for each in args]
        keywords = {name: to_host(run, each) for name, each in kwargs.items()}
    except _NotConstant as error:
        paths.may_raise(run)
        cause = error.cause if isinstance(error.cause, Unknown) else Unknown("lost")
        return math.nan if gives is CLASS_OF[float] else cause.derived(gives)
    if _may_be_huge(function, [*given, *keywords.values()]):
        return Unknown("lost", None, gives)
    try:
        result = function(*given, **keywords)
    except Exception as error:
        builtin = next(each for each in type(error).__mro__ if each.__module__ == "builtins")
        paths.throw(run, builtin.__name__)
    return (
        LIBRARY.values["builtins.NotImplemented"]
        if result is NotImplemented
        else from_host(run, result)
    )


def _may_be_huge(function: Callable[..., object], args: list[object]) -> bool:
    """Whether the call could take long, or give a huge result."""
    name = getattr(function, "__name__", "")
    texts = [each for each in args if isinstance(each, str | bytes)]
    if name in _SEARCHES and isinstance(args[0] if args else None, str | bytes | re.Pattern):
        is_regex = isinstance(args[0], re.Pattern) or getattr(function, "__module__", "") == "re"
        if is_regex and _backtracking(args[0], max(map(len, texts[-2:]), default=0)) > _MAX_WORK:
            return True
    if name in ("replace", "sub", "join", "translate"):
        sizes = sorted(len(each) for each in args if isinstance(each, Sized))
        return math.prod(sizes[-2:]) > _MAX_WORK
    if name in ("format", "__mod__", "__format__"):
        return any(re.search(r"\d{7}|\*|\{[^}]*[{.\[]\D", str(each)) for each in texts[:2])
    grows = ("mul", "just", "center", "zfill", "tabs", "factorial", "comb", "perm", "to_bytes")
    numbers = [abs(each) for each in args if type(each) is int]
    return any(word in name for word in (*grows, "round", "pow", "shift")) and (
        max(numbers, default=0) * max(map(len, texts), default=100) > MAX_TEXT
    )


def _backtracking(pattern: object, length: int) -> float:
    """A bound on the ways in which a regular expression can try a text of that length."""
    text = re.sub(r"\\.|\[[^]]*\]|\(\?", "(", str(getattr(pattern, "pattern", pattern)))
    repeats = len(re.findall(r"[*+{]", text))
    choices = text.count("?") + min(text.count("|"), text.count(")"))
    if re.search(r"\{\d{4}", text) or repeats + choices > 64:
        return math.inf
    if re.search(r"\)[*+{]", text):
        return float(repeats + choices + 1) ** min(length, 64)
    return float(math.comb(length + repeats + 1, repeats + 1) * 2**choices)


@LIBRARY.resolver
def _resolve(name: str) -> Value:
    module, _, last = name.rpartition(".")
    host, listed = _LISTED.get(module, (_MODULES.get(module), last))
    found = getattr(host, last, None) if last in listed.split() else None
    if isinstance(host, type) and not any(last in vars(each) for each in host.__mro__):
        return MISSING
    if host is None or found is None or last in _BUILT_ELSEWHERE:
        return MISSING
    if isinstance(found, _SCALARS):
        return int(found) if isinstance(found, re.RegexFlag) else found
    if not isinstance(host, type):
        gives = CLASS_OF[float] if host is math and not last.startswith("is") else None
        return (
            Builtin(name, partial(run_on_host, found, gives))
            if not isinstance(found, type)
            else MISSING
        )
    if not callable(found):
        return Builtin(
            name, partial(run_on_host, lambda x: getattr(x, last), None), is_property=True
        )
    gives = (
        BOOL if last.startswith(_PREDICATES) else STR if host is str and last in _TEXTS else None
    )
    return Builtin(name, partial(run_on_host, found, gives))


@LIBRARY.methods(STR, "join")
def _join(run: Run, separator: Value, texts: Value) -> Value:
    return run_on_host(str.join, STR, run, separator, iteration.items_of(run, texts))


@LIBRARY.methods(STR, "__iter__")
def _characters(run: Run, text: Value) -> Value:
    text = primitive(text)
    return (
        iteration.iterator(run, containers.concatenated(run, [tuple(text)]))
        if type(text) is str
        else text
    )


@LIBRARY.function("pathlib.Path.__new__")
def _path(run: Run, cls: Class, *parts: Value) -> Value:
    return run_on_host(PurePath, None, run, *parts)


LIBRARY.values["pathlib.PurePath"] = LIBRARY.values["os.PathLike"] = PATH


@LIBRARY.function("os.path.abspath os.path.realpath os.path.expanduser")
@LIBRARY.methods(PATH, "resolve absolute expanduser")
def _same_file(run: Run, path: Value, **_: Value) -> Value:
    """A relative path stays relative, since the working folder is not known."""
    if not isinstance(path, str | PurePath):
        return path
    found = os.path.normpath(os.path.expanduser(path))
    return found if isinstance(path, str) else PurePath(found)


LIBRARY.methods(PATH, "parents", is_property=True)(
    lambda run, path: tuple(path.parents) if _is_absolute(path) else Unknown("lost")
)
LIBRARY.function("os.getcwd")(lambda run: os.getcwd())
LIBRARY.methods(PATH, "cwd")(lambda run, *_: PurePath(os.getcwd()))


def _is_absolute(path: Value) -> bool:
    """A relative path may stand for one that was resolved, which has more parents."""
    return isinstance(path, PurePath) and path.is_absolute()


@LIBRARY.function("builtins.format")
def _format(run: Run, value: Value, spec: Value = "") -> Value:
    if type(value) is Obj and ITEMS not in value.slots:
        return _text(run, STR, value) if spec == "" else Unknown("lost", None, STR)
    return (
        run_on_host(format, STR, run, value, spec)
        if type(value) is not Obj
        else Unknown("lost", None, STR)
    )


@LIBRARY.function("builtins.repr")
def _repr(run: Run, value: Value) -> Value:
    return (
        run_on_host(repr, STR, run, value)
        if isinstance(value, str | int | float)
        else Unknown("lost", None, STR)
    )


@LIBRARY.methods(STR, "__new__")
def _text(run: Run, cls: Class, value: Value = "") -> Value:
    text = (
        Unknown("lost", None, STR)
        if type(value) in (Obj, Array)
        else run_on_host(str, STR, run, value)
    )
    if (
        isinstance(value, Obj)
        and type(primitive(value)) is str
        and any(e.name == "StrEnum" for e in value.cls.mro)
    ):
        text = primitive(value)
    return as_instance(run, cls, STR, text)


def as_instance(run: Run, cls: Class, base: Class, value: Value) -> Value:
    """The int or string, as an instance of `cls`, which may be a subclass of its own class."""
    if cls is base:
        return value
    made = run.new(cls)
    made.slots[PRIMITIVE] = value
    return made


LIBRARY.function("builtins.ord")(partial(run_on_host, ord, None))
for _function in (chr, bin, hex):
    LIBRARY.function(f"builtins.{_function.__name__}")(partial(run_on_host, _function, STR))
LIBRARY.function("builtins.slice.indices")(partial(run_on_host, slice.indices, None))
LIBRARY.function("builtins.print warnings.warn", whole=True, spreads=True)(lambda *_, **__: None)
LIBRARY.function("logging.getLogger")(lambda run, *_, **__: External("logging.Logger"))
LIBRARY.function("sys.exit builtins.exit builtins.quit os._exit os.abort", whole=True)(
    lambda run, *_: paths.throw(run, "SystemExit")
)
_VERSION: Final = LIBRARY.define("sys._version_info", TUPLE, complete=True)
_VERSION_FIELDS: Final = dict(zip(("major", "minor", "micro"), sys.version_info, strict=False))
LIBRARY.values["sys.version_info"] = Obj(
    _VERSION, {ITEMS: tuple(sys.version_info), **_VERSION_FIELDS}
)
