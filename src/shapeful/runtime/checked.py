"""`@checked`: a function's or a class's annotations, enforced at run time."""

import inspect
import os
from contextlib import suppress
from functools import cached_property, wraps
from types import MethodType
from typing import Any, Final, TypeVar

from typing_extensions import is_typeddict

from shapeful.runtime.checks.assignments import annotated_assignments
from shapeful.runtime.checks.contract import Contract
from shapeful.runtime.checks.names import Unresolved, annotations_of
from shapeful.runtime.checks.wrapper import wrap

T = TypeVar("T")

_MARK: Final = "__checks__"
"""On a wrapper, the function that it checks."""
_KINDS: Final = (
    inspect.isgeneratorfunction,
    inspect.iscoroutinefunction,
    inspect.isasyncgenfunction,
)


def checked(target: T) -> T:
    """Enforce the annotations of a function, a method, or every method and field of a class.

    >>> @checked
    ... def linear(x: Float32[Tensor, "n i"], w: Float32[Tensor, "i o"]) -> Float32[Tensor, "n o"]:
    ...     return x @ w

    A name has one value across all the arguments and the result. With `SHAPEFUL_CHECKS=0` in the
    environment, the target comes back untouched.
    """
    if os.environ.get("SHAPEFUL_CHECKS") == "0":
        return target
    result: T = _checked(target)
    return result


def _checked(target: Any) -> Any:
    if isinstance(target, type):
        return _checked_class(target)
    if isinstance(target, classmethod | staticmethod):
        return type(target)(_checked(target.__func__))
    if isinstance(target, MethodType):
        return MethodType(_checked(target.__func__), target.__self__)
    if isinstance(target, cached_property):
        target.func = _checked(target.func)
        return target
    if isinstance(target, property):
        for part, replace in (("fget", "getter"), ("fset", "setter"), ("fdel", "deleter")):
            if function := getattr(target, part):
                target = getattr(target, replace)(_checked(function))
        return target
    if not callable(target):
        raise TypeError(f"checked takes a function or a class, not {type(target).__name__}")
    if _changes_kind(target):
        raise TypeError(
            f"{target.__name__}: another decorator has changed what it returns, so put @checked "
            "below that one"
        )
    return _checked_function(target)


def _changes_kind(function: Any) -> bool:
    """As `contextmanager` does. The annotations then describe only the function inside."""
    inner = inspect.unwrap(function)
    return any(is_kind(inner) != is_kind(function) for is_kind in _KINDS)


def _checked_function(function: Any, record: type | None = None) -> Any:
    # `functools.wraps` copies the mark, but then `__wrapped__` differs.
    if getattr(function, _MARK, None) is getattr(function, "__wrapped__", function):
        return function
    contract = Contract(function, record)
    with suppress(Unresolved):  # The first call tries again.
        contract.read()
    wrapper = wrap(contract)
    setattr(wrapper, _MARK, function)
    return wrapper


def _checked_class(kind: Any) -> Any:
    if is_typeddict(kind):
        raise TypeError(
            f"{kind.__name__}: a TypedDict builds a plain dict, so it is checked where a checked "
            "function takes or returns it. Remove @checked from the class"
        )
    own = dict(vars(kind))
    is_tuple = issubclass(kind, tuple) and "_fields" in own
    for name, member in own.items():
        if _is_generated(member, is_tuple and name == "__new__"):
            continue
        if isinstance(member, type):
            if member.__qualname__ == f"{kind.__qualname__}.{name}" and not is_typeddict(member):
                _checked_class(member)
        elif _is_annotated(member):
            setattr(kind, name, _checked_member(member))
    if is_tuple:
        kind.__new__ = staticmethod(_checked_function(kind.__new__, kind))
        kind._make = classmethod(_checked_function(kind._make.__func__, kind))
    elif "__init__" in own and ("__dataclass_fields__" in own or annotations_of(kind)):
        kind.__init__ = _checked_function(_passed_on(kind.__init__), kind)
    elif annotations_of(kind):
        _await_dataclass(kind)
    return kind


def _passed_on(function: Any) -> Any:
    """An `__init__` that is written by hand is checked already, but not for the fields."""
    if not hasattr(function, _MARK):
        return function
    return wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


def _is_generated(member: object, is_tuple_constructor: bool) -> bool:
    """dataclass and NamedTuple write constructors, whose hints are those of the fields."""
    code = getattr(member, "__code__", None)
    return is_tuple_constructor or (
        code is not None and code.co_qualname.startswith("__create_fn__")
    )


def _is_annotated(member: Any) -> bool:
    if isinstance(member, property | cached_property):
        return True
    function = member.__func__ if isinstance(member, classmethod | staticmethod) else member
    return inspect.isfunction(function) and bool(
        annotations_of(function) or annotated_assignments(inspect.unwrap(function)).hints
    )


def _checked_member(member: Any) -> Any:
    function = getattr(member, "__func__", member)
    return member if inspect.isfunction(function) and _changes_kind(function) else _checked(member)


def _await_dataclass(kind: Any) -> None:
    """`@dataclass` may stand above `@checked`, and then its `__init__` will call this."""
    earlier = getattr(kind, "__post_init__", None)

    def fields(self: object) -> object:
        return self

    check = _checked_function(fields, kind)

    def __post_init__(self: object, *values: object) -> None:
        if earlier:
            earlier(self, *values)
        check(self)

    kind.__post_init__ = __post_init__
