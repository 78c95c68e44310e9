import copy
import dataclasses
from typing import Any


def fields(instance: Any) -> tuple[Any, ...]:
    return tuple(instance.__dataclass_fields__.values())


def is_dataclass(value: Any) -> bool:
    return hasattr(value, "__dataclass_fields__")


def replace(instance: Any, /, **changes: Any) -> Any:
    kept = {each.name: getattr(instance, each.name) for each in fields(instance) if each.init}
    return type(instance)(**{**kept, **changes})


def _plain(value: Any) -> Any:
    if dataclasses._class(value) is None:  # type: ignore[attr-defined]
        return copy.deepcopy(value)
    if is_dataclass(value):
        return asdict(value)
    if type(value) in (list, tuple):
        return type(value)(_plain(each) for each in value)
    if type(value) is dict:
        return {key: _plain(each) for key, each in value.items()}
    return copy.deepcopy(value)


def asdict(instance: Any) -> dict[str, Any]:
    return {each.name: _plain(getattr(instance, each.name)) for each in fields(instance)}


def astuple(instance: Any) -> tuple[Any, ...]:
    values = (getattr(instance, each.name) for each in fields(instance))
    return tuple(astuple(each) if is_dataclass(each) else _plain(each) for each in values)
