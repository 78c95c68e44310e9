from typing import Any

_NONE = object()


class Mapping_methods:
    def get(self: Any, key: Any, default: Any = None) -> Any:
        try:
            return self[key]
        except KeyError:
            return default

    def __contains__(self: Any, key: Any) -> bool:
        return Mapping_methods.get(self, key, _NONE) is not _NONE

    def keys(self: Any) -> Any:
        return dict.fromkeys(self).keys()

    def values(self: Any) -> Any:
        return tuple(self[key] for key in self)

    def items(self: Any) -> Any:
        return tuple((key, self[key]) for key in self)

    def __init__(self) -> None:
        pass

    def __bool__(self: Any) -> bool:
        return len(self) > 0


class MutableMapping_methods(Mapping_methods):
    def update(self: Any, other: Any = (), /, **more: Any) -> None:
        for key, value in dict(other, **more).items():
            self[key] = value

    def setdefault(self: Any, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self: Any, key: Any, *default: Any) -> Any:
        if default and key not in self:
            return default[0]
        value = self[key]
        del self[key]
        return value

    def clear(self: Any) -> None:
        for key in list(self):
            del self[key]


class Sequence_methods:
    def __init__(self) -> None:
        pass

    def __bool__(self: Any) -> bool:
        return len(self) > 0

    def __iter__(self: Any) -> Any:
        return (self[at] for at in range(len(self)))

    def __contains__(self: Any, value: Any) -> bool:
        return value in list(self)

    def index(self: Any, value: Any) -> int:
        return list(self).index(value)

    def count(self: Any, value: Any) -> int:
        return list(self).count(value)

    def __reversed__(self: Any) -> Any:
        return reversed(list(self))


class MutableSequence_methods(Sequence_methods):
    def append(self: Any, value: Any) -> None:
        self.insert(len(self), value)

    def extend(self: Any, values: Any) -> None:
        for value in list(values):
            self.append(value)

    def pop(self: Any, index: int = -1) -> Any:
        value = self[index]
        del self[index]
        return value


class Iterable_methods:
    def __init__(self) -> None:
        pass


class Iterator_methods(Iterable_methods):
    def __iter__(self) -> Any:
        return self
