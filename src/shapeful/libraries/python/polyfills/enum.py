from collections.abc import Iterator
from typing import Any


class auto:
    pass


class EnumType(type):
    def __init__(cls: Any, name: str, bases: Any, namespace: dict[str, Any], **_: Any) -> None:
        cls.__members__, cls._value2member_map_, last = {}, {}, 0
        for key, value in namespace.items():
            descriptor = isinstance(value, property | classmethod | staticmethod)
            if key.startswith("_") or descriptor or type(value) is type(_same):
                continue
            if isinstance(value, auto):
                value = key.lower() if issubclass(cls, str) else last + 1
            last = value if isinstance(value, int) else last
            member = _same(cls, value)
            cls.__members__[key] = member = _member(cls, key, value) if member is None else member
            if isinstance(value, int | str):
                cls._value2member_map_[value] = member
            setattr(cls, key, member)

    def __call__(cls: Any, value: Any) -> Any:
        member = value if isinstance(value, cls) else _same(cls, value)
        if member is None:
            raise ValueError(value)
        return member

    def __iter__(cls: Any) -> Iterator[Any]:
        return iter([each for name, each in cls.__members__.items() if each.name == name])

    def __len__(cls: Any) -> int:
        return len(list(cls))

    def __bool__(cls) -> bool:
        return True

    def __getitem__(cls: Any, name: str) -> Any:
        return cls.__members__[name]

    def __contains__(cls: Any, value: Any) -> bool:
        return isinstance(value, cls) or _same(cls, value) is not None


def _same(cls: Any, value: Any) -> Any:
    return cls._value2member_map_.get(value) if isinstance(value, int | str) else None


def _member(cls: Any, name: str, value: Any) -> Any:
    mixed = issubclass(cls, int | str | float)
    member = cls.__new__(cls, value) if mixed else object.__new__(cls)
    member.name = member._name_ = name
    member.value = member._value_ = value
    member.__init__(*value if isinstance(value, tuple) else (value,))
    return member


EnumMeta = EnumType


class Enum(metaclass=EnumType):
    pass


class IntEnum(int, Enum):
    pass


class StrEnum(str, Enum):
    pass
