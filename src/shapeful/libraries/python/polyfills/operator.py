from collections.abc import Callable
from typing import Any


def itemgetter(*keys: Any) -> Callable[[Any], Any]:
    return lambda x: x[keys[0]] if len(keys) == 1 else tuple(x[key] for key in keys)


def attrgetter(*names: str) -> Callable[[Any], Any]:
    def get(owner: Any, name: str) -> Any:
        for part in name.split("."):
            owner = getattr(owner, part)
        return owner

    return lambda x: get(x, names[0]) if len(names) == 1 else tuple(get(x, e) for e in names)


def methodcaller(name: str, /, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    return lambda owner: getattr(owner, name)(*args, **kwargs)


def not_(value: Any) -> bool:
    return not value


def contains(container: Any, item: Any) -> bool:
    return item in container


def iadd(a: Any, b: Any) -> Any:
    a += b
    return a
