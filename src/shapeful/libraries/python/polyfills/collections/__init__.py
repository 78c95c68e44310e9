from collections.abc import Iterable, Iterator, MutableMapping
from typing import Any


class defaultdict(dict[Any, Any]):
    def __init__(self, default_factory: Any = None, /, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.default_factory = default_factory

    def __missing__(self, key: Any) -> Any:
        if self.default_factory is None:
            raise KeyError(key)
        value = self[key] = self.default_factory()
        return value


class deque(list[Any]):
    def __init__(self, iterable: Iterable[Any] = (), maxlen: int | None = None) -> None:
        self.maxlen = maxlen
        self.extend(iterable)

    def append(self, item: Any) -> None:
        super().append(item)
        if self.maxlen is not None and len(self) > self.maxlen:
            del self[0]

    def appendleft(self, item: Any) -> None:
        self.insert(0, item)
        if self.maxlen is not None and len(self) > self.maxlen:
            del self[-1]

    def extend(self, items: Iterable[Any]) -> None:
        for item in items:
            self.append(item)

    def extendleft(self, items: Iterable[Any]) -> None:
        for item in items:
            self.appendleft(item)

    def __iadd__(self, items: Any) -> Any:
        self.extend(items)
        return self

    def __add__(self, items: Any) -> Any:
        return deque([*self, *items], self.maxlen)

    def copy(self) -> Any:
        return deque(self, self.maxlen)

    def popleft(self) -> Any:
        return self.pop(0)

    def rotate(self, n: int = 1) -> None:
        if items := list(self):
            self[:] = items[-n % len(items) :] + items[: -n % len(items)]


class OrderedDict_methods:
    def popitem(self: Any, last: bool = True) -> tuple[Any, Any]:
        if not self:
            raise KeyError
        key = list(self)[-1 if last else 0]
        return key, self.pop(key)

    def move_to_end(self: Any, key: Any, last: bool = True) -> None:
        moved = [(key, dict.pop(self, key))]
        others = list(dict.items(self))
        dict.clear(self)
        dict.update(self, others + moved if last else moved + others)


class Counter(dict[Any, Any]):
    def __init__(self, items: Any = (), /, **more: int) -> None:
        self.update(items, **more)

    def __missing__(self, key: Any) -> int:
        return 0

    def _add(self, items: Any, sign: int) -> None:
        pairs = items.items() if hasattr(items, "items") else ((key, 1) for key in items)
        for key, count in pairs:
            self[key] += sign * count

    def update(self, items: Any = (), /, **more: Any) -> None:
        self._add(items, 1)
        self._add(more, 1)

    def subtract(self, items: Any = (), /, **more: Any) -> None:
        self._add(items, -1)
        self._add(more, -1)

    def total(self) -> Any:
        return sum(self.values())

    def most_common(self, n: int | None = None) -> list[tuple[Any, int]]:
        return sorted(self.items(), key=lambda pair: pair[1], reverse=True)[:n]

    def elements(self) -> Iterator[Any]:
        return (key for key, count in self.items() for _ in range(count))

    def _combined(self, other: Any, combine: Any) -> Any:
        counts = {key: combine(self[key], other[key]) for key in {**self, **other}}
        return Counter({key: count for key, count in counts.items() if count > 0})

    def __add__(self, other: Any) -> Any:
        return self._combined(other, lambda a, b: a + b)

    def __sub__(self, other: Any) -> Any:
        return self._combined(other, lambda a, b: a - b)

    def __or__(self, other: Any) -> Any:
        return self._combined(other, max)

    def __and__(self, other: Any) -> Any:
        return self._combined(other, min)


class ChainMap(MutableMapping[Any, Any]):
    def __init__(self, *maps: Any) -> None:
        self.maps = list(maps) or [{}]

    def __getitem__(self, key: Any) -> Any:
        for each in self.maps:
            if key in each:
                return each[key]
        raise KeyError(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.maps[0][key] = value

    def __delitem__(self, key: Any) -> None:
        del self.maps[0][key]

    def __iter__(self) -> Iterator[Any]:
        return iter({key: None for each in reversed(self.maps) for key in each})

    def __len__(self) -> int:
        return len([*self])

    def new_child(self, m: Any = None) -> Any:
        return type(self)({} if m is None else m, *self.maps)

    @property
    def parents(self) -> Any:
        return type(self)(*self.maps[1:])


class UserDict(MutableMapping[Any, Any]):
    def __init__(self, items: Any = None, /, **more: Any) -> None:
        self.data: dict[Any, Any] = {}
        self.update(() if items is None else items, **more)

    def __getitem__(self, key: Any) -> Any:
        if key not in self.data and hasattr(type(self), "__missing__"):
            return self.__missing__(key)  # type: ignore[attr-defined]
        return self.data[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.data[key] = value

    def __delitem__(self, key: Any) -> None:
        del self.data[key]

    def __contains__(self, key: Any) -> bool:
        return key in self.data

    def __iter__(self) -> Iterator[Any]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)
