import functools
from collections.abc import Callable, Iterable
from typing import Any


class partial:
    def __init__(self, func: Callable[..., Any], /, *args: Any, **keywords: Any) -> None:
        self.func, self.args, self.keywords = func, args, keywords

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.func(*self.args, *args, **{**self.keywords, **keywords})


def update_wrapper(wrapper: Any, wrapped: Any, *_: Any, **__: Any) -> Any:
    wrapper.__name__ = wrapper.__qualname__ = getattr(wrapped, "__name__", "")
    wrapper.__module__ = getattr(wrapped, "__module__", "")
    wrapper.__wrapped__ = wrapped
    return wrapper


def wraps(wrapped: Any, *_: Any, **__: Any) -> Any:
    return lambda wrapper: update_wrapper(wrapper, wrapped)


def cache(function: Any) -> Any:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return functools._remembered(function, *args, **kwargs)  # type: ignore[attr-defined]

    return update_wrapper(wrapper, function)


def lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
    return maxsize if callable(maxsize) else cache


class cached_property:
    def __init__(self, func: Callable[[Any], Any]) -> None:
        self.func = func

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return self
        value = instance.__dict__[self.name] = self.func(instance)
        return value


def reduce(function: Callable[[Any, Any], Any], iterable: Iterable[Any], *initial: Any) -> Any:
    items = iter(iterable)
    value = initial[0] if initial else next(items)
    for item in items:
        value = function(value, item)
    return value


class partialmethod(partial):
    def __get__(self, instance: Any, owner: type) -> Any:
        first = () if instance is None else (instance,)
        return partial(self.func, *first, *self.args, **self.keywords)


class singledispatch:
    def __init__(self, func: Any) -> None:
        self.func = func
        self.cases: list[tuple[Any, Any]] = []

    def register(self, cls: Any, func: Any = None) -> Any:
        if func is None:
            cls, func = functools._registration(cls)  # type: ignore[attr-defined]
        if func is None:
            return lambda func: self.register(cls, func)
        self.cases.append((cls, func))
        return func

    def _choose(self, value: Any) -> Any:
        best, chosen = None, self.func
        for cls, func in self.cases:
            if isinstance(value, cls) and (best is None or issubclass(cls, best)):
                best, chosen = cls, func
        return chosen

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._choose(args[0])(*args, **kwargs)


class singledispatchmethod(singledispatch):
    def __get__(self, instance: Any, owner: type) -> Any:
        def method(*args: Any, **kwargs: Any) -> Any:
            chosen = self._choose(args[0])
            if isinstance(chosen, staticmethod):
                return chosen(*args, **kwargs)
            if isinstance(chosen, classmethod):
                return chosen.__func__(owner, *args, **kwargs)
            return chosen(instance, *args, **kwargs)

        return method


def total_ordering(cls: Any) -> Any:
    if "__lt__" in vars(cls):
        cls.__le__ = vars(cls).get("__le__", lambda a, b: a < b or a == b)
    return cls
