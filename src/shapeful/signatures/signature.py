"""What a model takes and gives, as plain data. Run-time calls and the static analysis share it.

>>> from shapeful.algebra.comparison import Comparison
>>> from shapeful.algebra.parser import parse_shape
>>> from shapeful.algebra.size import symbol
>>> image, scores = parse_shape("n 3 h w"), parse_shape("n h//2")
>>> even = Condition((Comparison(symbol("h") % 2, "==", 0),), "node 'skip'")
>>> signature = Signature({"image": image}, frozenset(), (("scores", scores),), (even,))
>>> str(signature.outputs_for({"image": parse_shape("b 3 64 64")})[0])
'"b 32"'

With a height of 63, that call raises "h must be a multiple of 2, but h = 63 (axis 2 of image)".
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Final, NamedTuple

from shapeful.algebra import dtypes
from shapeful.algebra.binding import Binding
from shapeful.algebra.comparison import Sizes, put_in
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Expr, Size, product, symbols_of
from shapeful.algebra.types import (
    MapType,
    OptionalType,
    SequenceType,
    TensorType,
    ValueType,
    map_sizes,
    map_tensors,
    size_text,
    tensor_in,
)
from shapeful.errors import FeedError, ShapeError
from shapeful.signatures.conditions import Condition, axis_name, value_name
from shapeful.signatures.names import label, listed
from shapeful.signatures.wording import sentences, shown

SCALARS: Final = {int: dtypes.INTEGER, float: dtypes.FLOAT, str: dtypes.STRING, bool: dtypes.BOOL}
"""The Python classes that stand for dtypes in a map."""


class Signature(NamedTuple):
    """As a file or a stub declares it, or as the graph proves it. Names are the file's own."""

    inputs: dict[str, ValueType]
    """All that a call may feed, in the order in which it may pass them."""
    defaulted: frozenset[str]
    """The inputs that stand for an initializer when they are left out."""
    outputs: tuple[tuple[str, ValueType], ...]
    """A graph may give one name twice."""
    conditions: tuple[Condition, ...] = ()

    @property
    def required(self) -> list[str]:
        return [
            name
            for name, value in self.inputs.items()
            if name not in self.defaulted and not isinstance(value, OptionalType)
        ]

    @property
    def symbols(self) -> frozenset[str]:
        """The names that a call's inputs bind."""
        return names_in(self.inputs.values())

    def outputs_for(self, feed: Mapping[str, TensorType]) -> list[ValueType]:
        """Check the types of some inputs, whose sizes may be symbols, and give the outputs'."""
        Binding().match(self._pairs(feed))
        sizes = self.sizes_for(feed)
        if broken := self.broken_condition(feed, sizes):
            raise self.refusal(broken, sizes)
        outputs = [value for _, value in self.outputs]
        if not self._is_ordinary(feed, may_be_empty=True):
            return [map_tensors(value, shapeless) for value in outputs]
        if any(0 in x.shape for x in feed.values()):
            # Sizes are proved for inputs of at least 1, but a plain name or a sum holds for 0 too.
            outputs = [map_sizes(value, _if_linear) for value in outputs]
        return [map_sizes(value, lambda size: put_in(size, sizes)) for value in outputs]

    def check_names(self, given: Collection[str], *, complete: bool = True) -> None:
        """Without `complete`, the call may have other inputs, which are not known."""
        missing = [name for name in self.required if name not in given and complete]
        extra = [name for name in given if name not in self.inputs]
        if missing or extra:
            parts = [f"missing {listed(missing)}"] * bool(missing)
            parts += [f"unexpected {listed(extra)}"] * bool(extra)
            raise FeedError(f"{'; '.join(parts)}. Its inputs are {listed(self.inputs)}")

    def positions_of(self, wanted: Iterable[str]) -> list[int]:
        """Where these outputs are."""
        names = [name for name, _ in self.outputs]
        if unknown := [name for name in wanted if name not in names]:
            raise FeedError(
                f"there is no output {listed(unknown)}. Its outputs are {listed(names)}"
            )
        return list(map(names.index, wanted))

    def sizes_for(self, feed: Mapping[str, TensorType]) -> dict[str, Size]:
        """The value of each symbol that conditions and outputs may use, for a feed that fits."""
        sizes: dict[str, Size] = {}
        needs_solving = False
        for position, (name, value) in enumerate(self.inputs.items()):
            x, declared = feed.get(name), tensor_in(value)
            if x is None or x.variadic_at is not None:
                continue
            if x.value and len(x.value) == 1 and isinstance(x.value[0], int | Expr):
                sizes[value_name(name)] = x.value[0]
            pairs = (
                zip(declared.shape, x.shape, strict=False) if declared.variadic_at is None else ()
            )
            for axis, (wanted, size) in enumerate(pairs):
                if wanted is UNKNOWN:
                    sizes[axis_name(position, name, axis)] = size
                elif isinstance(wanted, Expr) and wanted.text not in wanted.symbols:
                    needs_solving = True
                elif isinstance(wanted, Expr) and _is_better(size, sizes.get(wanted.text, UNKNOWN)):
                    sizes[wanted.text] = size
        return Binding().match(self._pairs(feed)).sizes | sizes if needs_solving else sizes

    def broken_condition(self, feed: Mapping[str, TensorType], sizes: Sizes) -> Condition | None:
        kinds = ("stated", "node") if self._is_ordinary(feed) else ("stated",)
        broken = [
            each for each in self.conditions if each.kind in kinds and each.is_broken_by(sizes)
        ]
        return min(broken, key=lambda each: kinds.index(each.kind), default=None)

    def refusal(self, broken: Condition, sizes: Sizes) -> ShapeError:
        text = next(each.text for each in sentences(self.conditions) if broken in each.conditions)
        axes = axes_of(self.inputs)
        values = [
            f"{shown(name)} = {size_text(sizes[name])}"
            + (f" (axis {axes[name][1]} of {label(axes[name][0])})" if name in axes else "")
            for name in sorted(broken.symbols & sizes.keys())
        ]
        return ShapeError(f"{text}, but {' and '.join(values)}. This is needed by {broken.origin}")

    def _pairs(
        self, feed: Mapping[str, TensorType]
    ) -> Iterator[tuple[str, TensorType, TensorType]]:
        for name, x in feed.items():
            declared = tensor_in(self.inputs[name])
            yield label(name), declared, x.with_dims(()) if stands_for_scalar(declared, x) else x

    def _is_ordinary(self, feed: Mapping[str, TensorType], *, may_be_empty: bool = False) -> bool:
        """Whether the feed is of the kind for which the graph was analysed."""
        return all(
            name not in self.defaulted
            and (may_be_empty or 0 not in x.shape)
            and not (x.shape and x.variadic_at is None and not tensor_in(self.inputs[name]).shape)
            for name, x in feed.items()
        )


def _is_better(size: Size, other: Size) -> bool:
    return other is UNKNOWN or (isinstance(size, int) and not isinstance(other, int))


def _if_linear(size: Expr) -> Size:
    plain = all(len(term) == 1 and term[0].kind == "symbol" for term in size.terms)
    return size if plain and min(size.terms.values(), default=0) > 0 else UNKNOWN


def stands_for_scalar(declared: TensorType, x: TensorType) -> bool:
    """Exporters declare a scalar where they feed one element, and engines let it pass."""
    count = product(x.shape) if not declared.shape and x.variadic_at is None else 0
    return count == 1 or isinstance(count, Expr)


def axes_of(inputs: Mapping[str, ValueType]) -> dict[str, tuple[str, int]]:
    """The first input and axis in which each symbol stands."""
    found: dict[str, tuple[str, int]] = {}
    for name, value in inputs.items():
        for axis, size in enumerate(value.shape if isinstance(value, TensorType) else ()):
            for each in symbols_of(size):
                found.setdefault(each, (name, axis))
    return found


def shapeless(x: TensorType) -> TensorType:
    return x.with_dims([ANY_AXES])


def names_in(values: Iterable[ValueType]) -> frozenset[str]:
    return frozenset(n for v in values for size in tensor_in(v).shape for n in symbols_of(size))


def nesting(value: ValueType) -> Iterator[str]:
    """In words, what stands around the tensor type."""
    if isinstance(value, MapType):
        yield f"map from {dtypes.describe(value.key)} to"
    elif not isinstance(value, TensorType):
        yield "sequence of" if isinstance(value, SequenceType) else "optional"
    if not isinstance(value, TensorType):
        yield from nesting(value.element)


def type_text(value: ValueType) -> str:
    """For people: `float32 "n 3"`, or `sequence of map from int64 to float32`."""
    x, around = tensor_in(value), list(nesting(value))
    words = [*around, dtypes.describe(x.dtype)]
    if not around or x.shape != (ANY_AXES,):
        words.append(str(x))
    return " ".join(words + [f"denoting {x.denotation}"] * bool(x.denotation))
