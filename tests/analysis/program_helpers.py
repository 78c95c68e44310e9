"""What the random programs call. The analysis follows all of it but `hidden`."""

import contextlib
import enum
import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

import shapeful as sf
from shapeful import Float32, Reverse, Tensor, op

hidden = eval("lambda function, *args: function(*args)")
same = eval("lambda value: value")


@dataclass
class Config:
    width: int
    step: int = 2
    extra: list = field(default_factory=list)

    @property
    def padded(self):
        return self.width + self.step + len(self.extra)


class Point(NamedTuple):
    x: int
    y: int = 1


class Mode(enum.IntEnum):
    NARROW = 1
    WIDE = 3


class Refused(ValueError):
    amount = 1

    def __init__(self, amount):
        self.amount = amount


class Box:
    scale = 2

    def __init__(self, size):
        self.size, self.items = size, [size]

    @property
    def area(self):
        return self.size * self.scale

    @area.setter
    def area(self, value):
        self.size = value // self.scale

    @classmethod
    def of(cls, size):
        return cls(size + 1)

    def grow(self, by=1):
        self.size += by
        self.items.append(by)
        return self

    def __len__(self):
        return len(self.items)

    def __getitem__(self, at):
        return self.items[at]

    def __call__(self, size):
        return self.size + size

    def __enter__(self):
        self.size += 1
        return self

    def __exit__(self, kind, *_):
        self.size -= 2
        return kind is not None and self.size % 2 == 0


class Crate(Box):
    scale = 3

    def grow(self, by=2):
        return super().grow(by + 1)

    def __getattr__(self, name):
        if self.size % 2:
            raise AttributeError(name)
        return len(name)


class Countdown:
    def __init__(self, start):
        self.left = start

    def __iter__(self):
        return self

    def __next__(self):
        if self.left <= 0:
            raise StopIteration
        self.left -= 1
        return self.left


def half(size):
    return (size + 1) // 2


def push(items, item):
    items.append(item)
    return len(items)


def bump(table, key):
    table[key] = table.get(key, 0) + 1
    return table[key]


def even(size):
    if size % 2:
        raise Refused(size)
    return size


def pick(condition, first, second):
    if condition:
        return first
    return second


def total(first, *rest, by=1, **named):
    return (first + sum(rest)) * by + len(named)


def depth(size):
    return 0 if size <= 0 else 1 + depth(size // 2)


def plus_one(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) + 1

    return wrapper


@plus_one
def twice(size):
    return 2 * size


def counter(count):
    def advance(by):
        nonlocal count
        count += by
        return count

    return advance


def steps(count):
    yield 1
    yield from range(count)


def logged(items, count):
    for at in range(count):
        items.append(at)
        yield len(items)


def guarded(box):
    yield box.size
    box.size += 1
    yield box.size
    box.size = 7


@contextlib.contextmanager
def resized(box, size):
    old, box.size = box.size, size
    try:
        yield old
    finally:
        box.size = old + 1


@contextlib.contextmanager
def forgiving(items):
    try:
        yield
    except (ValueError, KeyError):
        items.append(9)


def odd_rows(x: Float32[Tensor, "r *rest"]) -> Float32[Tensor, "r//2 *rest"]:
    return x[1::2]


@sf.checked
def first_half(x: Float32[Tensor, "*lead 2*m"]) -> Float32[Tensor, "*lead m"]:
    return x[..., : x.shape[-1] // 2]


def widen(x: Float32[Tensor, "*lead m"], by: int = 1) -> Float32[Tensor, "*lead m+{by}"]:
    return op.Pad(x, (0, by), axes=(-1,))


def flip(x: Tensor) -> Reverse[Tensor, "x"]:
    return x.T


def sized(*sizes):
    """An empty array with an axis for each of the numbers or bools."""
    return np.empty((0, *(int(size) for size in sizes)))
