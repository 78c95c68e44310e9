from collections.abc import Callable
from typing import Any


def itemgetter(*keys: Any) -> Callable[[Any], Any]:
    return lambda x: x[keys[0]] if len(keys) == 1 else tuple(x[key] for key in keys)


def attrgetter(name: str) -> Callable[[Any], Any]:
    def get(owner: Any) -> Any:
        for part in name.split("."):
            owner = getattr(owner, part)
        return owner

    return get


def methodcaller(name: str, /, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    return lambda owner: getattr(owner, name)(*args, **kwargs)
