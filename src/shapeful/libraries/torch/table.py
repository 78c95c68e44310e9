"""torch's table, and how it reads arguments. `libraries.table` says how an entry is written."""

from collections.abc import Callable, Mapping, Sequence
from typing import Final, TypeVar

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import Variadic
from shapeful.algebra.types import MAX_RANK, TensorType
from shapeful.analysis.plain import OPAQUE, DTypeOf, Many, Value
from shapeful.libraries.arguments import (
    DTypeRule,
    array_of,
    is_sequence,
    kept,
    listed,
    one_axis,
    shaped,
    some_axes,
)
from shapeful.libraries.table import AnyRank, Table
from shapeful.libraries.torch.promotion import (
    Settings,
    current_settings,
    default_float,
    joined,
    own_dtype,
)

_F = TypeVar("_F", bound=Callable[..., Value])

_NUMPY_KEYWORDS: Final = {"axis": "dim", "keepdims": "keepdim"}


class _TorchTable(Table):
    axis = "dim"
    harmless = frozenset(
        "device requires_grad layout pin_memory memory_format generator non_blocking copy".split()  # noqa: SIM905
    )

    def state(self) -> Settings:
        return current_settings()

    def call(self, name: str, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
        if not kwargs:
            return super().call(name, args, kwargs)
        read = {_NUMPY_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
        # torch resizes `out` to fit, so it gives only its dtype.
        out = read.pop("out", None)
        result = super().call(name, args, read)
        if out is None:
            return result
        return result.with_dtype(as_tensor(out).dtype) if type(result) is TensorType else OPAQUE

    def spoken(self, name: str) -> str:
        return super().spoken(name).removeprefix("nn.functional.").removeprefix("_VF.")

    def finish(self, result: Value, *, scalar: bool) -> Value:
        """A tensor of which nothing is known is still a tensor."""
        if isinstance(result, TensorType):
            return TensorType(result.dtype, result.shape) if result.rank <= MAX_RANK else OPAQUE
        if isinstance(result, Many):
            return Many(self.finish(result.item, scalar=False), result.count)
        if is_sequence(result):
            items = [self.finish(item, scalar=False) for item in result]
            return tuple(items) if type(result) is tuple else items
        return result


def _row(value: Value, depth: int) -> Value:
    """With torch's dtypes for the Python numbers in it, which differ from NumPy's."""
    if isinstance(value, Many) and depth < MAX_RANK:
        return Many(_row(value.item, depth + 1), value.count)
    if is_sequence(value) and depth < MAX_RANK:
        return [_row(each, depth + 1) for each in value] or shaped(0, dtype=default_float())
    if isinstance(value, float | complex):
        return shaped(dtype=own_dtype(array_of(value, joined)))
    return value


def as_tensor(value: Value) -> TensorType:
    """`torch.as_tensor(value)`, but a Python number stays `literal`."""
    nested = is_sequence(value) or isinstance(value, Many)
    return array_of(_row(value, 0) if nested else value, joined)


def dtype_named(value: Value) -> DType:
    return value.dtype if isinstance(value, DTypeOf) else dtypes.ANY


TABLE: Final = _TorchTable("Tensor", as_tensor, dtype_named)
maps: Final = TABLE.maps
entry: Final = TABLE.entry

FIELDS: Final[dict[str, Sequence[str]]] = {}
"""The names of the parts, for each call that may give a named tuple."""


def op(
    names: str = "",
    *,
    functional: str = "",
    dtype: DType | DTypeRule | None = kept,
    any_rank: AnyRank = False,
    fields: str = "",
) -> Callable[[_F], _F]:
    """Make a function the entry of `torch.NAME` and `Tensor.NAME`, and of `nn.functional`'s."""
    functions = [*names.split(), *(f"nn.functional.{name}" for name in functional.split())]
    methods = [name for name in names.split() if "." not in name]
    if fields:
        FIELDS.update(
            dict.fromkeys([*functions, *(f"Tensor.{m}" for m in methods)], fields.split())
        )
    return maps(" ".join(functions), methods=" ".join(methods), dtype=dtype, any_rank=any_rank)


def one_dim(x: TensorType, dim: Value) -> int:
    """torch lets a call name the first or last axis of a tensor that has none."""
    return one_axis(x, dim, max(x.rank, 1))


def some_dims(x: TensorType, dim: Value) -> list[int]:
    """None stands for all."""
    found = some_axes(x, dim, max(x.rank, 1))
    return found if x.rank else []


def spread(values: Sequence[Value], keyword: Value = None) -> Value:
    """The sizes of `view(2, 3)`, `view((2, 3))` and `view(size=(2, 3))` alike."""
    if not values and keyword is not None:
        return keyword
    return values[0] if len(values) == 1 and type(values[0]) is not Variadic else tuple(values)


def each_axis(value: Value, count: int) -> Sequence[Value]:
    """An argument that holds one number for all the spatial axes, or one for each."""
    if value is OPAQUE or isinstance(value, Many | TensorType):
        return [OPAQUE] * count
    items = listed(value)
    return [items[0]] * count if len(items) == 1 else items
