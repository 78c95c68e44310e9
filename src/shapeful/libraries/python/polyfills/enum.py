from collections.abc import Iterator
from typing import Any


class auto:
    pass


class EnumType(type):
    def __init__(cls: Any, name: str, bases: Any, namespace: dict[str, Any], **_: Any) -> None:
        cls.__members__, cls._value2member_map_ = {}, {}
        values: list[Any] = []
        for key, value in namespace.items():
            descriptor = isinstance(value, property | classmethod | staticmethod)
            reserved = key.startswith(("__", f"_{name}__")) or key[0] == key[-1] == "_"
            if reserved or descriptor or type(value) is type(_same):
                continue
            if isinstance(value, auto):
                value = cls._generate_next_value_(key, 1, len(values), values)
            values.append(value)
            member = _same(cls, value)
            cls.__members__[key] = member = _member(cls, key, value) if member is None else member
            if isinstance(value, int | str):
                cls._value2member_map_[value] = member
            setattr(cls, key, member)

    def __call__(cls: Any, value: Any, names: Any = None, **_: Any) -> Any:
        if names is not None:
            names = names.replace(",", " ").split() if isinstance(names, str) else names
            pairs = names.items() if isinstance(names, dict) else names
            members = dict((e, auto()) if isinstance(e, str) else e for e in pairs)
            return EnumType(value, (cls,), members)
        member = value if isinstance(value, cls) else _same(cls, value)
        if member is None and (member := cls._missing_(value)) is None:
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
    if isinstance(value, int | str):
        return cls._value2member_map_.get(value)
    if not isinstance(value, tuple | float):
        return None
    return next((each for each in cls.__members__.values() if each.value == value), None)


def _member(cls: Any, name: str, value: Any) -> Any:
    arguments = value if isinstance(value, tuple) else (value,)
    member = cls.__new__(cls, *arguments)
    member.name = member._name_ = name
    member.value = member._value_ = vars(member).get("_value_", value)
    member.__init__(*arguments)
    return member


EnumMeta = EnumType


class Enum(metaclass=EnumType):
    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, values: list[Any]) -> Any:
        return max(values) + 1 if values else start

    @classmethod
    def _missing_(cls, value: Any) -> Any:
        return None


class IntEnum(int, Enum):
    pass


class StrEnum(str, Enum):
    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, values: list[Any]) -> Any:
        return name.lower()


class Flag(Enum):
    value: int

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, values: list[Any]) -> Any:
        return 2 ** max(values).bit_length() if values else start

    @classmethod
    def _missing_(cls: Any, value: Any) -> Any:
        member = cls._value2member_map_[value] = _member(cls, "", value)
        return member

    def __bool__(self) -> bool:
        return self.value != 0

    def __contains__(self, other: Any) -> Any:
        return self.value & other.value == other.value

    def __or__(self: Any, other: Any) -> Any:
        return type(self)(self.value | other.value)

    def __and__(self: Any, other: Any) -> Any:
        return type(self)(self.value & other.value)

    def __xor__(self: Any, other: Any) -> Any:
        return type(self)(self.value ^ other.value)

    def __invert__(self: Any) -> Any:
        return type(self)(sum(each.value for each in type(self) if not each & self))


class IntFlag(int, Flag):
    pass
