"""The types of ONNX's values: tensors, and sequences, optionals and maps of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain
from math import inf
from typing import Any, Final, NamedTuple, TypeAlias

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import equal
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Expr, Size, Variadic, stretched
from shapeful.errors import DTypeError, ShapeError

MAX_RANK: Final = 64
"""NumPy's limit too."""
MAX_VALUES: Final = 128
"""The contents of a tensor with more elements than this are not followed."""
_NUMBERS: Final = frozenset((int, float))
_INEXACT: Final = dtypes.FLOAT | dtypes.COMPLEX
_FLOAT16_END, _FLOAT32_END = 2**16 - 2**4, 2**128 - 2**103
"""The least numbers that round to infinity."""
_BEYOND_FLOAT16: Final = dtypes.ANY - {"float16"}
_BEYOND_FLOAT32: Final = _BEYOND_FLOAT16 - {"bfloat16", "float32", "complex64"}

Element: TypeAlias = Size | float | str


class Dim(NamedTuple):
    """One axis."""

    size: Size
    label: str | None = None


class TensorType(NamedTuple):
    """What is known of a tensor. `str()` of it is how messages mention it."""

    dtype: DType = dtypes.ANY
    shape: tuple[Size, ...] = (ANY_AXES,)
    """Holds at most one `Variadic`."""
    labels: tuple[str | None, ...] = ()
    """One for each entry of `shape`, or empty if no axis has a label."""
    denotation: str | None = None
    value: tuple[Element, ...] | None = None
    """The elements in row-major order, where they are known. Single ones may be `UNKNOWN`."""
    literal: bool = False
    """Written as Python numbers, so `dtype` holds all that they fit and the call picks one."""
    name: str = ""
    """Set only while an error is worded."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dims(self) -> tuple[Dim, ...]:
        if self.labels:
            return tuple(map(Dim, self.shape, self.labels))
        return tuple(map(Dim, self.shape))

    @property
    def variadic_at(self) -> int | None:
        """Where `*name` or `...` stands in the shape."""
        for index, size in enumerate(self.shape):
            if type(size) is Variadic:
                return index
        return None

    def with_dims(self, dims: Iterable[Dim | Size]) -> TensorType:
        """The same dtype and denotation on other axes."""
        return tensor_of(dims, self.dtype, self.denotation)

    def with_dtype(self, dtype: DType) -> TensorType:
        return TensorType(dtype, self.shape, self.labels, self.denotation)

    def called(self, name: str) -> TensorType:
        return self._replace(name=f'{name} "{self.shape_text()}"')

    def shape_text(self, *, exact: bool = False) -> str:
        """The shape string. Vague sizes are written `_`, unless `exact`."""
        return " ".join(
            (f"{label}=" if label else "") + (str(size) if exact else size_text(size))
            for size, label in self.dims
        )

    def annotation(self, array: str = "Tensor") -> str:
        """Source text that declares this type."""
        if self.denotation:
            array += f'[Literal["{self.denotation}"]]'
        return f'{dtypes.marker_of(self.dtype)}[{array}, "{self.shape_text()}"]'

    def __str__(self) -> str:
        return self.name or f'"{self.shape_text()}"'


class SequenceType(NamedTuple):
    element: ValueType
    """What all the items have in common."""
    length: Size = UNKNOWN
    items: tuple[TensorType, ...] | None = None
    """Each item's own type, where that is known."""


class OptionalType(NamedTuple):
    element: ValueType


class MapType(NamedTuple):
    key: DType
    element: ValueType


ValueType: TypeAlias = TensorType | SequenceType | OptionalType | MapType


def size_text(size: Size) -> str:
    """A size as users see it."""
    if isinstance(size, Expr) and size.vague and type(size) is not Variadic:
        return size.text if stretched(size) != size and "?" not in size.text else "_"
    return str(size)


def tensor_of(
    dims: Iterable[Dim | Size], dtype: DType = dtypes.ANY, denotation: str | None = None
) -> TensorType:
    """A tensor type from axes, with or without labels."""
    shape, labels = [], []
    for dim in dims:
        size, label = dim if isinstance(dim, Dim) else (dim, None)
        shape.append(size)
        labels.append(label)
    return TensorType(dtype, tuple(shape), tuple(labels) if any(labels) else (), denotation)


def sequence_of(items: Sequence[TensorType]) -> SequenceType:
    """The sequence of these tensors, of which there is at least one."""
    return SequenceType(join(items), len(items), tuple(items))


def tensor_in(value: ValueType) -> TensorType:
    """The tensor type itself, or that at the bottom of a sequence, an optional or a map."""
    return value if isinstance(value, TensorType) else tensor_in(value.element)


def has_dtype(value: ValueType) -> bool:
    """Whether it has just one. ONNX has no way to write a type that has not."""
    return len(tensor_in(value).dtype) == 1


def map_sizes(
    value: ValueType, change: Callable[[Expr], Size], *, only_vague: bool = False
) -> ValueType:
    """The value with every symbolic size changed, in shapes, contents and lengths."""

    def changed(item: Any) -> Any:
        return change(item) if type(item) is Expr and (item.vague or not only_vague) else item

    def tensor(x: TensorType) -> TensorType:
        shape, items = tuple(map(changed, x.shape)), x.value and tuple(map(changed, x.value))
        return x if (shape, items) == (x.shape, x.value) else x._replace(shape=shape, value=items)

    if isinstance(value, SequenceType):
        value = value._replace(length=changed(value.length))
    return map_tensors(value, tensor)


def map_tensors(value: ValueType, change: Callable[[TensorType], TensorType]) -> ValueType:
    """The value with every tensor in it changed."""
    if isinstance(value, TensorType):
        return change(value)
    if isinstance(value, SequenceType) and value.items is not None:
        value = value._replace(items=tuple(map(change, value.items)))
    return value._replace(element=map_tensors(value.element, change))


def literal_type(data: object) -> TensorType:
    """The type of a Python number or string, or of nested tuples and lists of them."""
    shape: list[int] = []
    level: list[Any] = [data]
    while not (kinds := set(map(type, level))) <= _NUMBERS and any(
        issubclass(kind, tuple | list) for kind in kinds
    ):
        if not all(issubclass(k, tuple | list) for k in kinds) or len(set(map(len, level))) > 1:
            raise ShapeError(f"the rows on axis {len(shape)} of a nested list differ in length")
        if len(shape) == MAX_RANK:
            raise ShapeError(f"a nested list has more than {MAX_RANK} axes")
        shape.append(len(level[0]))
        level = [*chain.from_iterable(level)]
    dtype = dtypes.ANY
    # The two ends of the integers decide for all of them.
    for item in (min(level), max(level)) if kinds == {int} else level:
        if not isinstance(item, int | float | str | Expr):
            raise DTypeError(f"{type(item).__name__} is not a tensor, a number or a string")
        dtype = _narrowed(dtype, _dtypes_for(item))
    if not dtype:
        raise DTypeError("a list mixes numbers, booleans and strings")
    return TensorType(dtype, tuple(shape), (), None, tuple(level), True)


_narrowed: Final = lru_cache(maxsize=256)(frozenset.intersection)
"""It gives the same object each time, which keeps its hash."""


def _dtypes_for(element: Element) -> DType:
    if isinstance(element, bool):
        return dtypes.BOOL
    if isinstance(element, int | float):
        found = dtypes.holding(element) if isinstance(element, int) else _INEXACT
        if -_FLOAT16_END < element < _FLOAT16_END or not abs(element) < inf:
            return found
        return _narrowed(found, _BEYOND_FLOAT16 if abs(element) < _FLOAT32_END else _BEYOND_FLOAT32)
    return dtypes.STRING if isinstance(element, str) else dtypes.NUMBER


def default_dtype(choices: DType) -> DType:
    """The dtype that Python numbers take when nothing else decides."""
    for preferred in ("int64", "int32", "float32", "float64", "uint8", "int8", "uint16", "int16"):
        if preferred in choices:
            return dtypes.BY_NAME[preferred]
    return dtypes.BY_NAME[min(choices)]


def join(types: Sequence[TensorType]) -> TensorType:
    """What is true of all the types: the axes on which they differ become unknown."""
    first = types[0]
    if all(other == first for other in types):
        return first
    dtype = frozenset().union(*(each.dtype for each in types))
    denotation = first.denotation if len({each.denotation for each in types}) == 1 else None
    shapes = [each.dims for each in types]
    if len({(each.rank, each.variadic_at) for each in types}) == 1:
        return tensor_of(map(_join_dims, zip(*shapes, strict=True)), dtype, denotation)
    fixed = min(each.rank - (each.variadic_at is not None) for each in types)
    head = _shared_run(shapes)[:fixed]
    tail = _shared_run([dims[::-1] for dims in shapes])[: fixed - len(head)]
    return tensor_of([*head, ANY_AXES, *tail[::-1]], dtype, denotation)


def _join_dims(dims: tuple[Dim, ...]) -> Dim:
    size, label = dims[0]
    if any(dim.size != size for dim in dims):
        if type(size) is Variadic:
            size = ANY_AXES
        elif not all(equal(dim.size, size) for dim in dims):
            size = UNKNOWN
    return Dim(size, label if all(dim.label == label for dim in dims) else None)


def _shared_run(shapes: list[tuple[Dim, ...]]) -> list[Dim]:
    """The leading axes that all the shapes have, up to the last one that they agree on."""
    run = []
    for dims in zip(*shapes, strict=False):
        if any(type(dim.size) is Variadic for dim in dims):
            break
        run.append(_join_dims(dims))
    while run and run[-1].size is UNKNOWN:
        run.pop()
    return run
