# ruff: noqa
"""Statements, expressions and classes."""

import abc
import asyncio
import contextlib
from typing import Generic, NewType, Protocol, TypeVar

from tests.analysis.program_helpers import Box, Countdown, Crate, Point, counter, logged, sized

T = TypeVar("T")


def unpacking():
    a, (b, *c), *d, e = 1, [2, 3, 4], 5, 6, 7
    [f, g] = h = "xy"
    return sized(a, b, len(c), d[1], e, len(f + g + h))


def arithmetic():
    return sized(7 // 2, -7 % 3, 2**3, 7 / 2, 1 << 3, 13 & 6, 5 ^ 1, ~-4, 7.5 // 2, True + True)


def comparisons():
    return sized(1 < 2 < 2, 1 == 1.0, (1, 2) < (1, 3), "a" in "cab", None is None, [1] != [1])


def short_circuits():
    items = []
    items and items.append(1)
    items or items.append(2)
    return sized(len(items), 0 or 3, 2 and 4, [] or 5, not ())


def formatted_strings():
    width = 4
    return sized(len(f"{3:>{width}}"), len(f"{'a'!r}"), len(f"{width=}"), len("%03d" % 7))


def loops_with_else():
    found = 0
    for each in (1, 2, 3):
        if each == 2:
            continue
        found += each
    else:
        found += 10
    while found > 3:
        found -= 4
        if found == 6:
            break
    else:
        found = 0
    return sized(found, each)


def a_loop_sees_its_list_change():
    items, turns = [1, 2], 0
    for each in items:
        turns += 1
        if each == 1:
            items.append(3)
    for at, (a, b) in enumerate(zip(items, items)):
        if at == 0:
            items[1] = 9
        turns += b
    return sized(turns)


def a_loop_advances_its_own_iterator():
    numbers, pairs = iter([1, 2, 3, 4, 5, 6]), []
    for first in numbers:
        pairs.append(first * next(numbers))
        if first == 3:
            break
    return sized(*pairs, *numbers)


def comprehensions():
    x = 7
    pairs = [(x, y) for x in range(3) for y in range(x) if y != 1]
    return sized(x, len(pairs), len({x % 2 for x in range(5)}), {x: x * x for x in (2, 3)}[3])


def arguments():
    def take(a, /, b=2, *rest, c, d=4, **more):
        return a, b, len(rest), c, d, len(more)

    return sized(*take(1, c=3), *take(*(1, 5, 6), **{"c": 7, "a": 0}))


def mutable_default():
    def add(items=[]):
        items.append(0)
        return len(items)

    return sized(add(), add(), add([]))


def closures():
    late = [lambda: at for at in range(3)]
    early = [lambda at=at: at for at in range(3)]
    first, second = counter(0), counter(5)
    return sized(late[0](), early[0](), first(1), first(2), second(1))


def recursion():
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    return sized(fibonacci(7))


def decorators_apply_from_the_inside():
    def times(k):
        return lambda function: lambda: function() * k + 1

    @times(2)
    @times(3)
    def one():
        return 1

    return sized(one())


def generators_take_turns():
    items, seen = [], []
    for count in logged(items, 3):
        seen.append(count)
        items.append(0)
    return sized(*seen)


def exceptions():
    steps = []
    for thrown in (KeyError, ZeroDivisionError, None):
        try:
            try:
                if thrown:
                    raise thrown("text")
            except LookupError:
                steps.append(1)
            else:
                steps.append(2)
            finally:
                steps.append(3)
        except (TypeError, ArithmeticError):
            steps.append(4)
    return sized(*steps)


def exceptions_from_builtins():
    def fails(action, kind):
        try:
            action()
        except kind:
            return True
        return False

    return sized(
        fails(lambda: [][0], IndexError),
        fails(lambda: {}["a"], KeyError),
        fails(lambda: int("a"), ValueError),
        fails(lambda: 1 // 0, ZeroDivisionError),
        fails(lambda: len(3), TypeError),
        fails(lambda: set().remove(1), KeyError),
        fails(lambda: next(iter(())), StopIteration),
        fails(lambda: None.size, AttributeError),
    )


def finally_on_the_way_out():
    items = []

    def leave():
        for each in range(3):
            try:
                if each:
                    return len(items)
                continue
            finally:
                items.append(each)

    return sized(leave(), len(items))


def context_managers():
    box = Box(3)
    with box as same:
        inside = same.size
        raise ValueError
    return sized(inside, box.size)


def matching():
    def kind(value):
        match value:
            case None | False:
                return 0
            case int(n) if n > 3:
                return n
            case [first, *rest] if not isinstance(value, Point):
                return first + len(rest)
            case {"size": size, **others}:
                return size + len(others)
            case Point(x, y=2):
                return x
            case str() as text:
                return len(text)
        return 9

    cases = None, 5, [1, 2, 3], {"size": 4, "a": 0}, Point(6, 2), "ab", 2
    return sized(*map(kind, cases))


def inheritance():
    class Base:
        def size(self):
            return 1

    class Left(Base):
        def size(self):
            return super().size() * 2

    class Right(Base):
        def size(self):
            return super().size() + 3

    class Both(Left, Right):
        pass

    return sized(Both().size(), len(Both.__mro__), issubclass(Both, Right), Crate(1).grow().size)


def class_attributes_are_shared():
    class Tally:
        count, items = 0, []

        def __init__(self):
            type(self).count += 1
            self.items.append(self)

    Tally(), Tally()
    return sized(Tally.count, len(Tally().items))


def properties_and_descriptors():
    class Doubled:
        def __set_name__(self, owner, name):
            self.name = "_" + name

        def __get__(self, instance, owner):
            return getattr(instance, self.name)

        def __set__(self, instance, value):
            setattr(instance, self.name, 2 * value)

    class Layer(Box):
        width = Doubled()

        @staticmethod
        def fixed():
            return 5

    layer = Layer.of(1)
    layer.width, layer.area = 3, 8
    return sized(layer.width, layer.size, layer.fixed(), type(layer) is Layer)


def attribute_hooks():
    class Record(dict):
        __getattr__ = dict.__getitem__
        __setattr__ = dict.__setitem__

    class Secret:
        __slots__ = ("__size",)

        def __init__(self):
            self.__size = 6

    record = Record(a=1)
    record.b = 2
    return sized(
        record.a, record["b"], Crate(2).abc, hasattr(Crate(1), "a"), Secret()._Secret__size
    )


def operator_methods():
    class Size:
        def __init__(self, n):
            self.n = n

        def __add__(self, other):
            return Size(self.n + other) if isinstance(other, int) else NotImplemented

        def __radd__(self, other):
            return Size(100)

        def __lt__(self, other):
            return self.n < other.n

        def __contains__(self, item):
            return item == self.n

    class Wider(Size):
        def __radd__(self, other):
            return Size(7)

    class Odd(int):
        def __add__(self, other):
            return 11

    size = Size(1)
    size += 2
    return sized(size.n, (1 + size).n, Size(4) > size, 3 in size, (size + Wider(1)).n, Odd(1) + 1)


def iteration_protocols():
    return sized(*Countdown(3), *Box(4), next(Countdown(0), 8), 4 in Box(4), *reversed(Box(5)))


def subclass_hooks_and_metaclasses():
    registry = {}

    class Meta(abc.ABCMeta):
        def __call__(cls, *args):
            made = super().__call__(*args)
            made.extra = 2
            return made

    class Base(metaclass=Meta):
        def __init_subclass__(cls, name):
            registry[name] = cls

    class Child(Base, name="child"):
        size = 3

    made = registry["child"]()
    return sized(made.size, made.extra, type("Made", (), {"size": 4})().size)


def typing_adds_nothing():
    class Sized(Protocol):
        def size(self): ...

    class Holder(Sized, Generic[T]):
        def __init__(self, item: T):
            self.item = item

    return sized(Holder[int](3).item, NewType("Id", int)(4))


def coroutines():
    @contextlib.asynccontextmanager
    async def opened():
        yield 2

    async def numbers():
        yield 3
        yield await asyncio.sleep(0, 4)

    async def double(n):
        return 2 * n

    async def main():
        async with opened() as first:
            rest = [each async for each in numbers()]
        return first, *rest, *await asyncio.gather(double(3), asyncio.to_thread(len, "a"))

    return sized(*asyncio.run(main()))
