# ruff: noqa
"""The built-in functions and classes."""

import math

from tests.analysis.program_helpers import Box, sized


def numbers():
    return sized(
        abs(-2), round(2.5), round(3.14, 1), pow(2, 3), *divmod(7, 2), int("12"), float("3")
    )


def more_numbers():
    return sized(int("ff", 16), (5).bit_length(), (2.0).is_integer(), len(bin(5)))


def math_functions():
    return sized(math.sqrt(16), math.ceil(2.1), math.gcd(4, 6), math.prod([2, 3]), math.log2(8))


def extremes_and_sums():
    words = ["ccc", "a", "bb"]
    return sized(min(3, 2), max([], default=4), len(max(words, key=len)), sum([1, 2], 3))


def truths():
    return sized(any([]), all([]), any(x > 1 for x in (1, 2)), bool(""), bool([0]), bool({}))


def strings():
    name = " Layer.3.weight ".strip().lower()
    return sized(name.split(".")[1], name.startswith("layer"), len("-".join("abc")), name.find("w"))


def formatting():
    return sized(
        len("{}x{n}".format(10, n=2)), len(str(1.5)), len(repr("a")), len(str((1, 2))), ord("\t")
    )


def lists():
    items = [3, 1, 2]
    items.append(5)
    items.insert(0, 4)
    items.remove(1)
    items[1:2] = [7, 8]
    del items[-1]
    items += (6,)
    items.reverse()
    return sized(items.pop(1), items.index(7), items.count(8), *items, *items[::-2] * 2)


def sorting():
    pairs = sorted([(2, "b"), (1, "c"), (2, "a")], key=lambda pair: pair[0], reverse=True)
    return sized(*(ord(b) - 96 for _, b in pairs), *sorted({3, 1, 2}), *sorted([[2], [1, 5]])[0])


def tuples_and_slices():
    shape = (1, 2) + (3,) * 2
    return sized(*shape[slice(1, None)], shape.index(3), *slice(None, 9).indices(4), shape[-1])


def ranges():
    numbers = range(2, 20, 3)
    return sized(
        len(numbers),
        numbers[-1],
        8 in numbers,
        *reversed(range(3)),
        *numbers[1:3],
        range(2) == range(2),
    )


def dicts():
    table = dict([("a", 1)], b=2) | {"c": 3}
    table.update(a=4)
    table.setdefault("d", 5)
    del table["b"]
    return sized(table.pop("c"), table.get("z", 6), *table.values(), table.popitem()[1], len(table))


def dict_views_follow_their_dict():
    table = dict.fromkeys("ab", 1)
    keys, values = table.keys(), table.values()
    table["c"] = 2
    return sized(
        len(keys),
        *values,
        "c" in keys,
        len(keys - {"a"}),
        keys == {"a", "b", "c"},
        ("c", 2) in table.items(),
    )


def dict_keys_of_all_kinds():
    box = Box(1)
    table = {1: 2, (1, "a"): 3, None: 4, box: 5, int: 6}
    return sized(table[1.0], table[1, "a"], table[None], table[box], table[int], table[True])


def sets():
    a, b = {1, 2, 3}, frozenset([3, 4])
    a.add(5)
    a.discard(1)
    return sized(len(a | b), len(a & b), len(a - b), len(a ^ b), b <= a, {2} < a, a.isdisjoint([9]))


def sets_in_place():
    a = alias = {1, 2, 3}
    a &= {1, 2, 9}
    a ^= {2, 7, 8}
    a -= {8}
    return sized(len(alias), 7 in alias, {4}.pop())


def iterators():
    numbers = iter(range(5))
    first = next(numbers), next(numbers)
    return sized(
        *first, *numbers, next(numbers, 9), *map(max, (1, 5), (4, 2)), *filter(None, (0, 3))
    )


def zipping():
    (a, b), (c, d) = zip(*[(1, 2), (3, 4)])
    return sized(
        a, b, c, d, *[at * x for at, x in enumerate((5, 6), 1)], len(list(zip("abc", range(2))))
    )


def classes_of_values():
    return sized(
        isinstance(True, int),
        isinstance(1, (str, float)),
        isinstance([], list | tuple),
        type(()) is tuple,
        callable(len),
        callable(3),
        issubclass(KeyError, LookupError),
        isinstance({}.values(), tuple),
    )


def reflection():
    box = Box(2)
    setattr(box, "depth", 3)
    vars(box)["width"] = 4
    delattr(box, "items")
    return sized(box.depth, box.width, getattr(box, "x", 5), hasattr(box, "items"), len(vars(box)))
