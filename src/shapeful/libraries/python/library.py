"""Python itself, for the interpreter. Importing each module here adds its names."""

import builtins
from typing import Final

from shapeful.analysis.values import MISSING, Class, External, Sentinel, Value
from shapeful.libraries.python import (  # noqa: F401
    arithmetic,
    constants,
    files,
    iterators,
    mappings,
    objects,
    records,
    reflection,
    sequences,
    settings,
    typing_forms,
    validated,
)
from shapeful.libraries.python.registry import LIBRARY

__all__ = ["LIBRARY"]

_UNCHANGING: Final = frozenset(dir(object))

LIBRARY.values |= {"builtins.NotImplemented": Sentinel.NOT_IMPLEMENTED, "builtins.Ellipsis": ...}
LIBRARY.values["builtins.__debug__"] = True


@LIBRARY.resolver
def _exception(name: str) -> Value:
    host = getattr(builtins, name.removeprefix("builtins."), None)
    if not (isinstance(host, type) and issubclass(host, BaseException)):
        return MISSING
    if host.__name__ != name.removeprefix("builtins."):
        return LIBRARY.find(f"builtins.{host.__name__}")
    return Class(name, *(LIBRARY.find(f"builtins.{base.__name__}") for base in host.__bases__))


@LIBRARY.fallback
def _without_a_rule(name: str) -> Value:
    """A builtin, or a builtin class's method, that exists although nothing here models it."""
    first, *path = name.split(".")
    if first != "builtins" or not 0 < len(path) <= 2 or not hasattr(builtins, path[0]):
        return MISSING
    if len(path) == 2 and (
        path[1] in _UNCHANGING or path[1] not in getattr(getattr(builtins, path[0]), "__dict__", ())
    ):
        return MISSING
    return (
        MISSING if path[-1] == "__class_getitem__" or path[1:] == ["__call__"] else External(name)
    )
