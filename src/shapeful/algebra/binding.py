"""Matching tensors against annotations, with one value for each name across all of them.

>>> from shapeful.algebra.parser import parse_shape
>>> binding = Binding().match([("x", parse_shape("n 2*k"), parse_shape("5 8"))])
>>> binding.apply(parse_shape("n k")).shape
(5, 4)
"""

from collections.abc import Iterable, Mapping
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.equations import Row, eliminated, pivots_of, row_for
from shapeful.algebra.facts import at_least, current_facts, equal, unify
from shapeful.algebra.size import (
    ANY_AXES,
    UNKNOWN,
    Size,
    Variadic,
    divisions_in,
    floor_divide,
    is_vague,
    rank_of,
    stretched,
    substitute,
    symbol,
    symbols_of,
    terms_of,
)
from shapeful.algebra.types import Dim, TensorType, size_text, tensor_of
from shapeful.errors import DenotationError, DTypeError, ShapeError

_RAW_SAMPLES: Final = dtypes.UINT8 | dtypes.BY_NAME["int16"]
_CHANNELS: Final = (1, 3, 4)


class _Equation:
    """One declared axis against the axis that was given."""

    __slots__ = ("actual", "axis", "declared", "given", "name", "wanted")

    def __init__(
        self, name: str, declared: TensorType, actual: TensorType, axis: int, wanted: Size
    ) -> None:
        self.name, self.declared, self.actual, self.axis = name, declared, actual, axis
        self.wanted, self.given = wanted, actual.shape[axis]


class Binding:
    """The values that a call gives to the names in its annotations.

    Names are the annotations' own; values are numbers, or sizes in the caller's symbols.
    """

    def __init__(self, known: Mapping[str, Size] | None = None) -> None:
        self.sizes: dict[str, Size] = dict(known or {})
        self.variadics: dict[str, tuple[Dim, ...]] = {}
        self._sources: dict[str, str] = {}
        self._labels: dict[str, str | None] = {}
        self._unsolved: dict[Size, _Equation] = {}

    def copy(self) -> "Binding":
        other = Binding()
        vars(other).update({field: dict(table) for field, table in vars(self).items()})
        return other

    def match(self, arguments: Iterable[tuple[str, TensorType, TensorType]]) -> "Binding":
        """Bind each (name, declared type, actual type), in no order, or raise at a misfit."""
        pending = list(self._unsolved.values())
        for name, declared, actual in arguments:
            _check_whole(name, declared, actual)
            pending += self._pair_axes(name, declared, actual)
        # Plain names first. A vague size may bind a name only after all the exact ones.
        pending.sort(key=lambda e: str(e.wanted) not in symbols_of(e.wanted))
        vague = [equation for equation in pending if is_vague(equation.given)]
        pending = self._solve_all([each for each in pending if not is_vague(each.given)])
        if vague:
            self._solve_all(pending + vague)
        return self

    def size(self, declared: Size) -> Size:
        """A declared size with the bound values put in; unknown if one is missing."""
        if all(name in self.sizes for name in symbols_of(declared)):
            return substitute(declared, self.sizes)
        row, scale = eliminated(row_for(declared, 0, self.sizes), self._pivots())
        return floor_divide(-row.value, scale) if row.free == 0 else UNKNOWN

    def apply(self, declared: TensorType) -> TensorType:
        """A declared type with the bound values put in. Labels follow plain names."""
        dims: list[Dim] = []
        for size, label in declared.dims:
            if isinstance(size, Variadic):
                dims += self.variadics.get(size.text, (Dim(ANY_AXES),))
            else:
                dims.append(Dim(self.size(size), label or self._labels.get(str(size))))
        return declared.with_dims(dims)

    def _pair_axes(self, name: str, declared: TensorType, actual: TensorType) -> list[_Equation]:
        star, actual_star = declared.variadic_at, actual.variadic_at
        fixed = declared.rank - (star is not None)
        actual_fixed = actual.rank - (actual_star is not None)
        if (star is None and actual_fixed > fixed) or (
            actual_star is None and actual_fixed < fixed
        ):
            raise ShapeError(
                f"{actual.called(name)} has {_count(actual_fixed, actual_star)}, but {declared} "
                f"has {_count(fixed, star)}{_rank_hint(declared, actual)}"
            )
        stars = [
            (t.rank, at) for t, at in ((declared, star), (actual, actual_star)) if at is not None
        ]
        head = min((at for _, at in stars), default=fixed)
        tail = min((rank - at - 1 for rank, at in stars), default=0)
        self._check_same_run(name, declared, actual)
        if star is not None and (head, tail) == (star, declared.rank - star - 1):
            run = actual.dims[head : actual.rank - tail]
            self._bind_run(name, declared.shape[star], run, actual)
        equations = []
        for axis in (*range(head), *range(-tail, 0)):
            wanted = declared.shape[axis]
            label = actual.labels[axis] if actual.labels else None
            if declared.labels and label and declared.labels[axis] not in (None, label):
                raise DenotationError(
                    f"{actual.called(name)} has {label} on axis {axis}, but {declared} has "
                    f"{declared.labels[axis]}{_order_hint(declared.labels, actual.labels)}"
                )
            plain = label and str(wanted) in symbols_of(wanted)
            if plain and self._labels.setdefault(str(wanted), label) != label:
                self._labels[str(wanted)] = None
            if wanted is not UNKNOWN:
                equations.append(_Equation(name, declared, actual, axis, wanted))
        return equations

    def _check_same_run(self, name: str, declared: TensorType, actual: TensorType) -> None:
        """`"*b"` is never `"*b d"`."""
        if (at := declared.variadic_at) is None or (own := actual.variadic_at) is None:
            return
        run, star = self.variadics.get(str(declared.shape[at]), ()), actual.shape[own]
        same = star != ANY_AXES and star in (dim.size for dim in run)
        if same and declared.rank - 1 + len(run) != actual.rank:
            raise ShapeError(f"{actual.called(name)} has other axes than {declared}")

    def _bind_run(self, name: str, star: Size, run: tuple[Dim, ...], actual: TensorType) -> None:
        if star == ANY_AXES:
            return
        key = str(star)
        # `*#batch` only has to broadcast with the other uses of its name.
        plain, loose = key.replace("#", ""), "*#" + key.lstrip("*#")
        for other in (plain, loose):
            if other not in self.variadics:
                continue
            merged = _merge_runs(self.variadics[other], run, other == loose, key == loose)
            if merged is None:
                raise ShapeError(
                    f"{actual.called(name)} has {tensor_of(run)} for {key}, but "
                    f"{self._sources.get(other, 'it')} has {tensor_of(self.variadics[other])}"
                )
            if other == key:
                self.variadics[key] = merged
        self.variadics.setdefault(key, run)
        self._sources.setdefault(key, name)

    def _solve(self, equation: _Equation) -> bool:
        """Check the equation, first solving it if one name is free. False if it must wait."""
        wanted, given = stretched(equation.wanted), equation.given
        if wanted != equation.wanted:
            given = stretched(given)
            if given == 1:
                return True
        free = [name for name in symbols_of(wanted) if name not in self.sizes]
        if len(free) > 1:
            return False
        for name in free:
            rest = substitute(wanted, {name: 0})
            factor = substitute(wanted, {name: 1}) - rest
            if factor * symbol(name) + rest != wanted or self.size(factor) == 0:
                return False
            value = floor_divide(given - self.size(rest), self.size(factor))
            if at_least(value, 0) is False:
                raise self._misfit(equation, None)
            self.sizes[name] = value
            if unify(self.size(wanted), given) is None:
                del self.sizes[name]
                raise self._misfit(equation, None)
            self._sources[name] = equation.name
            return True
        expected = self.size(wanted)
        better = unify(expected, given)
        if better is None:
            raise self._misfit(equation, expected)
        if str(wanted) in self._sources:
            self.sizes[str(wanted)] = better
        return True

    def _solve_all(self, pending: list[_Equation]) -> list[_Equation]:
        """Returns the equations that still have names to solve, as a lone `p+t` has."""
        while pending:
            stuck = [equation for equation in pending if not self._solve(equation)]
            if len(stuck) == len(pending) and not self._solve_together(stuck):
                return stuck
            pending = stuck
        return pending

    def _pivots(self) -> list[Row]:
        return pivots_of(row_for(size, e.given, self.sizes) for size, e in self._unsolved.items())

    def _solve_together(self, stuck: list[_Equation]) -> bool:
        """Hold the equations against each other, and say whether that has bound a name."""
        # In an order of their own, so that the arguments' order cannot change the verdict.
        for equation in sorted(stuck, key=lambda e: (str(e.wanted), str(e.given))):
            wanted, given = stretched(equation.wanted), equation.given
            if is_vague(given):
                continue
            own = row_for(wanted, given, self.sizes)
            row, _ = eliminated(own, self._pivots())
            if row.free == 0 and unify(row.value, 0) is None:
                raise self._misfit(equation, self.size(wanted))
            if not (own.may_hold() and row.may_hold()):
                raise self._misfit(equation, None)
            self._unsolved.setdefault(wanted, equation)
        for equation in stuck:
            for name in sorted(symbols_of(equation.wanted) - self.sizes.keys()):
                value = self.size(symbol(name))
                if at_least(value, 0) is False:
                    raise self._misfit(equation, None)
                if value is not UNKNOWN:
                    self.sizes[name] = value
                    return True
        return False

    def _misfit(self, equation: _Equation, expected: Size | None) -> ShapeError:
        wanted, given = equation.wanted, size_text(equation.given)
        written = f'"{equation.declared.shape_text(exact=True)}"'
        text = (
            f"{equation.actual.called(equation.name)} has {given} on axis {equation.axis}, "
            f"but {equation.declared if '?' in written else written} needs {wanted}"
        )
        bound = [each for name in sorted(symbols_of(wanted)) if (each := self._origin(name))]
        if expected is None:
            text += f", which no whole number makes {given}"
        elif str(wanted) not in self.sizes and expected != stretched(wanted):
            text += f" = {size_text(expected)}"
        if bound:
            text += f" ({', '.join(bound)})"
        numbers = [size if isinstance(size, int) else None for size in equation.declared.shape]
        shape = equation.actual.shape
        hint = _image_hint(numbers, shape) or _order_hint(
            self.apply(equation.declared).shape, shape
        )
        return ShapeError(text + (hint or _division_hint(equation.given, expected)))

    def _origin(self, name: str) -> str:
        value, source = self.sizes.get(name), self._sources.get(name)
        if value is None or str(value) == name.rstrip("'"):
            return f"{name} as in {source}" if source else ""
        return f"{name} = {size_text(value)}" + (f" from {source}" if source else "")


def _check_whole(name: str, declared: TensorType, actual: TensorType) -> None:
    if not declared.dtype & actual.dtype:
        text = (
            f"{actual.called(name)} is {dtypes.describe(actual.dtype)}, but must be "
            f"{dtypes.describe(declared.dtype)}"
        )
        raise DTypeError(text + _dtype_hint(actual.dtype, declared.dtype))
    if actual.denotation and declared.denotation not in (None, actual.denotation):
        raise DenotationError(
            f"{actual.called(name)} denotes {actual.denotation}, but must denote "
            f"{declared.denotation}"
        )


def _merge_runs(
    a: tuple[Dim, ...], b: tuple[Dim, ...], a_stretches: bool, b_stretches: bool
) -> tuple[Dim, ...] | None:
    """The axes that a variadic name stands for, given two of its uses; None if they clash."""
    a_star, b_star = (tensor_of(run).variadic_at for run in (a, b))
    if a_star is not None or b_star is not None:
        stars = [run[at].size for run, at in ((a, a_star), (b, b_star)) if at is not None]
        if a_stretches or b_stretches:
            return a if a == b else (Dim(ANY_AXES),)
        if len(stars) == 1 or ANY_AXES in stars:
            # Keep the better known of the two.
            return a if a_star is None or (b_star is not None and stars[0] != ANY_AXES) else b
        if a_star != b_star or not equal(rank_of(stars[0]), rank_of(stars[1])):
            return None
    if a_stretches:
        a = (Dim(1),) * (len(b) - len(a)) + a
    if b_stretches:
        b = (Dim(1),) * (len(a) - len(b)) + b
    if len(a) != len(b):
        return None
    merged = []
    for left, right in zip(a, b, strict=True):
        if a_stretches and left.size == 1:
            size: Size | None = right.size
        elif b_stretches and right.size == 1:
            size = left.size
        else:
            size = unify(left.size, right.size)
        if size is None:
            return None
        if left.label and right.label and left.label != right.label:
            raise DenotationError(f"{tensor_of(a)} and {tensor_of(b)} stand for the same axes")
        merged.append(Dim(size, left.label or right.label))
    return tuple(merged)


def _count(fixed: int, star: int | None) -> str:
    return f"{'' if star is None else 'at least '}{fixed} {'axis' if fixed == 1 else 'axes'}"


def _dtype_hint(given: dtypes.DType, wanted: dtypes.DType) -> str:
    """A cast is advised by itself only where it keeps the meaning of the numbers."""
    if len(wanted) != 1 or dtypes.STRING in (given, wanted):
        return ""
    cast = f".astype(np.{dtypes.describe(wanted)})"
    if (given, wanted) == (dtypes.FLOAT64, dtypes.FLOAT32):
        return (
            ". NumPy gives float64 when integers are divided, or when one operand, such as a "
            f"mean made from Python floats, is float64: convert it with {cast}"
        )
    if given <= _RAW_SAMPLES and wanted <= dtypes.FLOAT:
        return f". Pixels and samples usually need scaling too, as in {cast} / {_peak(given)}"
    if given <= dtypes.FLOAT | dtypes.COMPLEX and wanted <= dtypes.INTEGER | dtypes.BOOL:
        return ". A cast would drop fractions: see where it became a float"
    if given <= dtypes.COMPLEX and not wanted <= dtypes.COMPLEX:
        return ". A cast would drop the imaginary part"
    return f": convert it with {cast}"


def _peak(raw: dtypes.DType) -> int:
    return 255 if raw == dtypes.UINT8 else 32768


def _rank_hint(declared: TensorType, actual: TensorType) -> str:
    missing_first = declared.rank == actual.rank + 1 and not any(
        isinstance(wanted, int) and equal(wanted, given) is False
        for wanted, given in zip(declared.shape[1:], actual.shape, strict=True)
    )
    return ". If the batch axis is missing, add it with [None]" if missing_first else ""


def _order_hint(wanted: tuple[object, ...], given: tuple[object, ...]) -> str:
    if len(wanted) == len(given) == len(set(given)) and set(wanted) == set(given):
        perm = tuple(map(given.index, wanted))
        # Numbers may match by chance, as after a reshape with its sizes the wrong way round.
        if all(isinstance(size, int) for size in given):
            return (
                ". See that it was not made with its sizes swapped, "
                f"before you transpose it with perm={perm}"
            )
        return f". Transpose it with perm={perm}"
    return ""


def _division_hint(given: Size, expected: Size | None) -> str:
    if expected is None:
        return ""
    for top, bottom in (*divisions_in(given), *divisions_in(expected)):
        # `(h+1)//2` is exact, in the sense that matters, where h is even.
        top -= terms_of(top).get((), 0)
        facts = current_facts().copy()
        facts.assume_equal(top % bottom, 0)
        if facts.equal(given, expected):
            return f". They agree if {top} is a multiple of {bottom}: assert that it is"
    return ""


def _image_hint(numbers: list[int | None], shape: tuple[Size, ...]) -> str:
    """A transpose mends the layout. Where height and width are swapped, it would turn the image."""
    rank = len(shape)
    if len(numbers) != rank or rank not in (3, 4):
        return ""
    batch, first = tuple(range(rank - 3)), rank - 3

    def fits(axes: Iterable[int]) -> bool:
        return all(number in (None, shape[at]) for number, at in zip(numbers, axes, strict=True))

    for layout, channels, perm in (
        ("channels-last", first, (*batch, first + 2, first, first + 1)),
        ("channels-first", rank - 1, (*batch, first + 1, first + 2, first)),
        ("", first, tuple(range(rank))),
        ("", rank - 1, tuple(range(rank))),
    ):
        if numbers[channels] not in _CHANNELS:
            continue
        hint = layout and f". It looks {layout}: transpose it with perm={perm}"
        if hint and fits(perm):
            return hint
        h, w = (axis for axis in range(first, rank) if axis != channels)
        swapped = [perm[{h: w, w: h}.get(axis, axis)] for axis in range(rank)]
        if fits(swapped) and not fits(perm):
            return (
                f"{hint}. Its height and width look swapped: mend the resize or the crop that made "
                "it. OpenCV and Pillow take sizes as (width, height)"
            )
    return ""
