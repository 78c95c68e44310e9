# ruff: noqa
"""The modules of the standard library that are modelled."""

import bisect
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import itertools
import operator
import os.path
import random
import re
import sys
import types
from collections.abc import Iterator, Mapping, MutableSequence, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TypedDict

from tests.analysis.program_helpers import Box, Config, Mode, Point, resized, sized


def ordered_dict():
    table = collections.OrderedDict(a=1, b=2, c=3, d=4)
    table.move_to_end("a")
    table.move_to_end("d", last=False)
    return sized(*table.values(), table.popitem()[1], table.popitem(last=False)[1], len(table))


def default_dict():
    groups = collections.defaultdict(list)
    for word in ("ab", "ac", "b"):
        groups[word[0]].append(word)
    return sized(len(groups["a"]), len(groups["z"]), len(groups))


def counter():
    counts = collections.Counter("abca")
    counts.update(["b", "b"])
    less = counts - collections.Counter(a=5)
    return sized(counts["a"], counts["z"], counts.total(), counts.most_common(1)[0][1], len(less))


def deque():
    window = collections.deque([1, 2], maxlen=3)
    window += [3, 4]
    window.appendleft(5)
    window.rotate()
    return sized(window.popleft(), *window)


def chain_map():
    defaults = {"a": 1, "b": 2}
    settings = collections.ChainMap({"a": 3}, defaults).new_child()
    settings["b"] = 4
    return sized(settings["a"], settings["b"], defaults["b"], len(settings), settings.get("c", 5))


def user_dict():
    class Doubling(collections.UserDict):
        def __setitem__(self, key, value):
            super().__setitem__(key, 2 * value)

    table = Doubling({"a": 1}, b=2)
    return sized(
        *table.values(),
        table.pop("a"),
        len(table),
        "b" in table,
        dict(**table)["b"],
        isinstance(table, Mapping),
    )


def abstract_mixins():
    class Squares(Sequence):
        def __len__(self):
            return 3

        def __getitem__(self, at):
            return [0, 1, 4][at]

    class Stack(MutableSequence, Box):
        __getitem__, __len__ = Box.__getitem__, Box.__len__
        __init__ = Box.__init__
        __setitem__ = __delitem__ = None

        def insert(self, at, value):
            self.items.insert(at, value)

    class Once(Iterator):
        done = False

        def __next__(self):
            if self.done:
                raise StopIteration
            self.done = True
            return 7

    stack = Stack(1)
    stack.extend([2, 3])
    return sized(*reversed(Squares()), Squares().index(4), *stack, *Once())


def named_tuples():
    Pair = collections.namedtuple("Pair", "a b", defaults=[2])
    point = Point(3)._replace(y=4)
    return sized(*Pair(1), Pair._make([5, 6]).b, point.y, point._asdict()["x"], point == (3, 4))


def data_classes():
    @dataclasses.dataclass(frozen=True, order=True)
    class Size:
        h: int
        w: int = dataclasses.field(default=2, compare=False)

    @dataclasses.dataclass
    class Wide(Config):
        scale: dataclasses.InitVar[int] = 1

        def __post_init__(self, scale):
            self.width *= scale

    wide = Wide(2, scale=3)
    return sized(
        wide.padded,
        dataclasses.replace(Size(1), w=5).w,
        dataclasses.asdict(wide)["width"],
        *dataclasses.astuple(Size(4)),
        Size(1, 2) == Size(1, 3),
        Size(1) < Size(2),
        len(dataclasses.fields(wide)),
    )


def typed_dicts_and_namespaces():
    class Options(TypedDict):
        size: int

    return sized(Options(size=2)["size"], types.SimpleNamespace(size=3).size)


def enums():
    class Kind(enum.Enum):
        A = enum.auto()
        B = enum.auto()
        ALSO_A = 1

    class Layout(enum.StrEnum):
        NCHW = enum.auto()

    Made = enum.Enum("Made", "X Y Z")
    return sized(
        Kind(2) is Kind.B,
        Kind["ALSO_A"] is Kind.A,
        len(Kind),
        Mode.WIDE + 1,
        Layout.NCHW == "nchw",
        Made.Z.value,
        len(f"{Layout.NCHW}"),
    )


def enums_with_tuples():
    class Preset(enum.Enum):
        SMALL = (2, 3)
        LARGE = (4, 5)

        def __init__(self, h, w):
            self.area = h * w

    return sized(Preset.LARGE.area, *Preset((2, 3)).value)


def flags():
    class Uses(enum.Flag):
        A = enum.auto()
        B = enum.auto()
        C = enum.auto()

    both = Uses.A | Uses.C
    return sized(both.value, Uses.B in both, bool(both & Uses.C), (~both).value, both == Uses(5))


def partial_functions():
    class Scaled(Box):
        triple = functools.partialmethod(Box.grow, by=3)

    return sized(
        functools.partial(pow, 2)(3),
        Scaled(1).triple().size,
        functools.reduce(operator.mul, (2, 3), 2),
    )


def dispatch_by_class():
    @functools.singledispatch
    def size(value):
        return 1

    @size.register
    def _(value: int):
        return 2

    size.register(bool, lambda value: 3)
    size.register(Sequence)(len)

    class Meter:
        @functools.singledispatchmethod
        def size(self, value):
            return 5

        @size.register
        def _(self, value: str):
            return 6

    return sized(size(None), size(0), size(True), size("abcd"), Meter().size(0), Meter().size(""))


def caches():
    class Lazy(Box):
        @functools.cached_property
        def first(self):
            return self.size

    @functools.lru_cache(maxsize=None)
    def double(n):
        return 2 * n

    box = Lazy(1)
    return sized(box.first, box.grow().first, double(2))


def total_ordering():
    @functools.total_ordering
    class Rank(Box):
        def __lt__(self, other):
            return self.size < other.size

    return sized(Rank(1) <= Rank(2), Rank(1) >= Rank(2))


def chained_iterators():
    return sized(
        *itertools.chain([1], (2,)),
        *itertools.chain.from_iterable([[3], [4]]),
        *itertools.accumulate([1, 2]),
        *itertools.starmap(pow, [(2, 2)]),
    )


def endless_iterators():
    counted = [a * b for a, b in zip(itertools.count(1), (3, 4))]
    return sized(
        *counted,
        *itertools.islice(itertools.count(5), 2),
        *itertools.repeat(2, 2),
        *itertools.islice(itertools.cycle([7]), 2),
    )


def filtering_iterators():
    small = lambda x: x < 3
    numbers = 1, 4, 2
    return sized(
        *itertools.takewhile(small, numbers),
        *itertools.dropwhile(small, numbers),
        *itertools.filterfalse(small, numbers),
        *itertools.compress(numbers, (0, 0, 1)),
    )


def grouping_iterators():
    groups = [len(list(group)) for _, group in itertools.groupby("aabccc")]
    longest = list(itertools.zip_longest([1], [2, 3], fillvalue=9))
    return sized(
        *groups,
        *longest[1],
        *[b - a for a, b in itertools.pairwise((1, 3, 6))],
        *itertools.tee([8])[1],
    )


def combinations():
    return sized(
        len(list(itertools.product("ab", repeat=3))), *list(itertools.combinations((1, 2, 3), 2))[1]
    )


def getters():
    return sized(
        *operator.itemgetter(0, 2)([1, 2, 3]),
        *operator.attrgetter("size", "area")(Box(2)),
        operator.methodcaller("grow", 4)(Box(1)).size,
    )


def suppressed():
    size = 1
    with contextlib.suppress(KeyError):
        size = 2
        size = {}["a"]
    return sized(size)


def exit_stack():
    box, items = Box(5), []
    with contextlib.ExitStack() as stack:
        inside = stack.enter_context(box).size
        stack.callback(items.append, 1)
        before = len(items)
    return sized(inside, before, box.size, len(items))


def generator_as_a_manager_and_a_decorator():
    box = Box(1)
    with resized(box, 5) as old:
        inside = box.size
    return sized(old, inside, box.size, resized(box, 7)(lambda: box.size)())


def copies():
    box = Box(1)
    shallow, deep = copy.copy(box), copy.deepcopy(box)
    box.grow()
    return sized(shallow.size, len(shallow), len(deep))


def copy_hooks():
    class Shared(Box):
        def __deepcopy__(self, memo):
            return self

        def __copy__(self):
            return Box(9)

    box = Shared(1)
    return sized(copy.deepcopy([box])[0].grow().size, box.size, copy.copy(box).size)


def patterns_and_paths():
    path = Path("a") / "net_224.onnx"
    return sized(
        re.search(r"_(\d+)", path.stem)[1],
        len(re.split("[,;]", "a,b;c")),
        len(os.path.basename("a/bc")),
    )


def python_version():
    return sized(sys.version_info.major, sys.version_info >= (3, 8), sys.version_info[:1] == (3,))


def bisection():
    return sized(bisect.bisect([1, 3, 3, 5], 3), bisect.bisect_left([1, 3, 3, 5], 3))


def shuffling_keeps_the_length():
    items = [2, 2, 2]
    random.shuffle(items)
    return sized(len(items), random.choice(items))


def executors():
    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(len, "abc"), pool.submit(max, 1, 3)]
        results = [each.result() for each in as_completed(futures)]
        mapped = list(pool.map(abs, (-1, -2)))
    return sized(*results, *mapped)
