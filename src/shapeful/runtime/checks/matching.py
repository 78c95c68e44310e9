"""Holding all the arrays of a call against their annotations at once.

`Binding` alone decides. Where shapes keep changing, it is run once on symbols in place of the
sizes, and the comparisons that it makes become a shortcut that accepts later calls.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Final, TypeAlias

from shapeful.algebra.binding import Binding
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import Facts
from shapeful.algebra.size import UNKNOWN, Size, stretched, symbol, symbols_of
from shapeful.algebra.types import TensorType
from shapeful.errors import ShapeError, TensorTypeError

MAX_SIZES: Final = 512
"""A call with more axes than this, over all its distinct arrays, is not remembered."""
_MAX_SHORTCUTS: Final = 2048
_USES_BEFORE_SHORTCUT: Final = 4


class Declared:
    """An annotation's type, which hashes by identity and so at no cost."""

    def __init__(self, declared: TensorType) -> None:
        self.type: Final = declared
        self.broadcasts: Final = "#" in declared.shape_text(exact=True)
        exact = [s for s in declared.shape if stretched(s) == s or not str(s)[1:].isidentifier()]
        self.names: Final = frozenset[str]().union(*map(symbols_of, exact))
        """Those that need a value. A lone `#n` does not."""


Form: TypeAlias = tuple[Declared, DType, int, tuple[str | None, ...], str | None]
"""An annotation, then all of its array's type but the sizes: dtype, rank, labels, denotation."""


class Found:
    """The arrays met in some values. It holds their types, and never the arrays."""

    __slots__ = ("arguments", "broadcasts", "choices", "forms", "known", "names", "sizes")

    def __init__(self, known: dict[str, Size], arguments: Mapping[str, object]) -> None:
        self.known = known
        """The value of each `{argument}`."""
        self.arguments = arguments
        """What shape functions read."""
        self.names: list[str] = []
        self.forms: list[Form] = []
        self.sizes: list[Size] = []
        self.choices: list[list[Found]] = []
        """For each value that may be several members of a union, what it holds as each."""
        self.broadcasts = False

    def add(self, name: str, form: Form, shape: Iterable[Size]) -> None:
        self.names.append(name)
        self.forms.append(form)
        self.sizes += shape
        self.broadcasts |= form[0].broadcasts

    def include(self, other: Found) -> Found:
        self.names += other.names
        self.forms += other.forms
        self.sizes += other.sizes
        self.choices += other.choices
        self.broadcasts |= other.broadcasts
        return self

    def blank(self) -> Found:
        return Found(self.known, self.arguments)

    def verify(self, earlier: Found | None = None) -> None:
        """Raise at a misfit. `earlier` is known to be sound by itself, so it is not blamed."""
        whole = self if earlier is None else self.blank().include(earlier).include(self)
        if not _takes_shortcut(whole):
            _extend(_extend([Binding(self.known)], earlier or self.blank()), self)

    def bindings(self) -> list[Binding]:
        """Each way to read the arrays. There are several only if unions leave it open."""
        return _extend([Binding(self.known)], self)

    def arrays(self, sizes: list[Size]) -> Iterable[tuple[str, TensorType, TensorType]]:
        """What `Binding.match` takes, with these sizes on the axes."""
        start = 0
        for name, (declared, dtype, rank, labels, denotation) in zip(
            self.names, self.forms, strict=True
        ):
            shape = tuple(sizes[start : start + rank])
            yield name, declared.type, TensorType(dtype, shape, labels, denotation)
            start += rank


def _extend(bindings: list[Binding], found: Found) -> list[Binding]:
    def matched(binding: Binding) -> list[Binding]:
        return [binding.copy().match(found.arrays(found.sizes))]

    bindings = _survivors(partial(matched, binding) for binding in bindings)
    for choice in found.choices:
        bindings = _survivors([partial(_extend, bindings, member) for member in choice])
    return bindings


def _survivors(attempts: Iterable[Callable[[], list[Binding]]]) -> list[Binding]:
    kept: dict[Hashable, Binding] = {}
    faults: list[TensorTypeError] = []
    for attempt in attempts:
        try:
            for each in attempt():
                kept[frozenset(each.sizes.items()), frozenset(each.variadics.items())] = each
        except TensorTypeError as fault:
            faults.append(fault)
    if kept:
        return list(kept.values())
    kinds = {type(fault) for fault in faults}
    reasons = list(dict.fromkeys(map(str, faults)))[:4]
    raise (kinds.pop() if len(kinds) == 1 else ShapeError)("; and ".join(reasons))


class _Conditions(Facts):
    """Agrees to whatever is asked, and writes it down as Python."""

    def __init__(self) -> None:
        super().__init__()
        self.tests: dict[str, None] = {"True": None}

    def equal(self, a: Size, b: Size) -> bool:
        return self._note(a, "==", b)

    def at_least(self, a: Size, b: Size) -> bool:
        return self._note(a, ">=", b)

    def _note(self, a: Size, relation: str, b: Size) -> bool:
        if a is not UNKNOWN and b is not UNKNOWN:
            self.tests[f"{a} {relation} {b}"] = None
        return True


_shortcuts: Final[dict[Hashable, int | Callable[..., bool]]] = {}
"""For each set of forms, its shortcut, or how often it has been met without one."""


def _takes_shortcut(found: Found) -> bool:
    """True if the arrays surely fit. False says nothing."""
    sizes = [*found.sizes, *found.known.values()]
    if found.choices or len(sizes) > MAX_SIZES:
        return False
    ones = tuple([size == 1 for size in sizes]) if found.broadcasts else ()
    key = (ones, *found.forms, *found.known)
    shortcut = _shortcuts.get(key, 0)
    if isinstance(shortcut, int):
        if len(_shortcuts) >= _MAX_SHORTCUTS:
            _shortcuts.clear()
        ready = shortcut >= _USES_BEFORE_SHORTCUT
        _shortcuts[key] = _write_shortcut(found, ones) if ready else shortcut + 1
        return False
    try:
        return shortcut(*sizes)
    except (TypeError, ZeroDivisionError):  # The sizes are symbolic, or an expression is void.
        return False


def _write_shortcut(found: Found, ones: tuple[bool, ...]) -> Callable[..., bool]:
    names = [f"s{index}" for index in range(len(found.sizes) + len(found.known))]
    sizes: list[Size] = [symbol(name) for name in names]
    for index in (index for index, one in enumerate(ones) if one):
        sizes[index] = 1
    known = dict(zip(found.known, sizes[len(found.sizes) :], strict=True))
    tests = ["False"]
    with _Conditions().in_force() as conditions, suppress(TensorTypeError):
        binding = Binding(known).match(found.arrays(sizes))
        # Only a value for every name proves a fit. The algebra takes symbols to be at least 1.
        if all(form[0].names <= binding.sizes.keys() for form in found.forms):
            tests = [*(f"{name} > 0" for name in names), *conditions.tests]
    # The source holds only numbers and the names made above.
    shortcut: Callable[..., bool] = eval(f"lambda {', '.join(names)}: {' and '.join(tests)}", {})
    return shortcut
