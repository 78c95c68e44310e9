"""Making tensors, and converting them to another dtype or device."""

from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import UNKNOWN, CannotTell
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, DTypeOf, Many, Value
from shapeful.libraries.arguments import is_sequence, is_size, new_shape, resized, shaped, size
from shapeful.libraries.numpy import creation as numpy
from shapeful.libraries.torch.promotion import (
    default_float,
    floated,
    own_dtype,
    promoted,
)
from shapeful.libraries.torch.table import as_tensor, dtype_named, maps, op, spread
from shapeful.rules.guards import broadcast, require_rank

CASTS: Final = {
    "bool": "bool", "byte": "uint8", "char": "int8", "short": "int16", "int": "int32",
    "long": "int64", "half": "float16", "bfloat16": "bfloat16", "float": "float32",
    "double": "float64", "cfloat": "complex64", "cdouble": "complex128",
}  # fmt: skip
"""The dtype that each method, such as `x.long()`, converts to."""
TYPED_CLASSES: Final = {
    f"{method.capitalize().replace('Bf', 'BF')}Tensor": dtypes.BY_NAME[name]
    for method, name in CASTS.items()
    if not name.startswith("complex")
}
"""`FloatTensor` and its like."""


@maps("zeros ones empty rand randn", dtype=default_float)
def zeros(*sizes: Value, size: Value = None, dtype: Value = None) -> TensorType:
    return shaped(*new_shape(spread(sizes, size), "size"))


@maps(methods="new_zeros new_ones new_empty", any_rank=True)
def new_zeros(self: TensorType, *sizes: Value, size: Value = None, dtype: Value = None) -> Value:
    return zeros(*sizes, size=size)


@maps("empty_strided", dtype=default_float)
def empty_strided(size: Value, stride: Value, *, dtype: Value = None) -> TensorType:
    return zeros(size)


def _filling(fill: TensorType) -> DType:
    """A tensor gives only its number."""
    if fill.literal or fill.dtype in (dtypes.ANY, dtypes.BOOL):
        return own_dtype(fill)
    return default_float() if fill.dtype <= dtypes.FLOAT else dtypes.ANY


@maps("full", dtype=_filling, any_rank=True)
def full(size: Value, fill_value: TensorType, *, dtype: Value = None) -> TensorType:
    return zeros(size)


@maps(methods="new_full", any_rank=True)
def new_full(self: TensorType, size: Value, fill_value: Value, *, dtype: Value = None) -> Value:
    return zeros(size)


@maps("zeros_like ones_like empty_like rand_like randn_like", any_rank=True)
@maps("full_like randint_like", any_rank=True)
def like(input: TensorType, *_: Value, dtype: Value = None, **values: Value) -> TensorType:
    return input


@maps("randint", dtype=dtypes.INT64)
def randint(*args: Value, size: Value = None, dtype: Value = None, **bounds: Value) -> Value:
    return zeros(args[-1] if size is None and args else size)


@maps("randperm", dtype=dtypes.INT64)
def randperm(n: Value, *, dtype: Value = None) -> TensorType:
    return zeros([n])


@maps("normal", dtype=lambda *given: floated(promoted(*given)))
def normal(mean: TensorType, std: TensorType, size: Value = None, *, dtype: Value = None) -> Value:
    return broadcast(mean, std) if size is None else zeros(size)


@op("multinomial", dtype=dtypes.INT64)
def multinomial(input: TensorType, num_samples: Value, replacement: Value = False) -> Value:
    require_rank(input, 1, 2)
    return resized(input, input.rank - 1, size(num_samples))


@maps("tensor as_tensor asarray from_numpy", dtype=own_dtype, any_rank=True)
def tensor(data: TensorType, dtype: Value = None, device: Value = None) -> TensorType:
    return data


@maps("scalar_tensor", dtype=default_float)
def scalar_tensor(s: Value, *, dtype: Value = None) -> TensorType:
    return shaped()


@maps(methods="new_tensor", any_rank=True)
def new_tensor(self: TensorType, data: TensorType, dtype: Value = None) -> TensorType:
    return data


def constructed(*args: Value) -> TensorType:
    """`torch.Tensor(2, 3)` takes sizes, and `torch.Tensor([2, 3])` data."""
    if len(args) != 1 or is_size(args[0]):
        return zeros(args or 0)
    # A tuple may be a `torch.Size`, which holds sizes.
    if type(args[0]) is tuple or isinstance(args[0], Many):
        raise CannotTell
    return as_tensor(args[0])


maps("Tensor", dtype=default_float)(constructed)
for _name, _dtype in TYPED_CLASSES.items():
    maps(f"{_name} cuda.{_name}", dtype=_dtype)(constructed)


@maps(methods="new", any_rank=True)
def new(self: TensorType, *args: Value) -> TensorType:
    return constructed(*args)


@maps("arange", dtype=None)
def arange(start: Value = 0, end: Value = None, step: Value = 1, *, dtype: Value = None) -> Value:
    length = numpy.arange(start, end, step)
    assert isinstance(length, TensorType)
    if dtype is not None:
        # Towards an integer dtype, torch may round the bounds first.
        whole = all(is_size(each) for each in (start, 0 if end is None else end, step))
        exact = whole or dtype_named(dtype) <= dtypes.FLOAT
        return (length if exact else shaped(UNKNOWN)).with_dtype(dtype_named(dtype))
    kinds = [as_tensor(each).dtype for each in (start, end, step) if each is not None]
    found = dtypes.INT64 if all(each & dtypes.INTEGER for each in kinds) else frozenset()
    return length.with_dtype(
        found | default_float() if any(each & dtypes.FLOAT for each in kinds) else dtypes.INT64
    )


@maps("linspace logspace", dtype=None)
def linspace(
    start: Value, end: Value, steps: Value, base: Value = 10, *, dtype: Value = None
) -> Value:
    if complex in (type(start), type(end)):
        return OPAQUE
    return zeros([steps]).with_dtype(default_float() if dtype is None else dtype_named(dtype))


@maps("eye", dtype=default_float)
def eye(n: Value, m: Value = None, *, dtype: Value = None) -> Value:
    return numpy.eye(n, m)


@maps("hann_window hamming_window bartlett_window blackman_window", dtype=default_float)
@maps("kaiser_window", dtype=default_float)
def window(window_length: Value, *_: Value, dtype: Value = None, **options: Value) -> Value:
    return zeros([window_length])


@maps("tril_indices triu_indices", dtype=dtypes.INT64)
def triangle_indices(row: Value, col: Value, offset: Value = 0, *, dtype: Value = None) -> Value:
    return shaped(2, UNKNOWN)


@maps("meshgrid", dtype=None)
def meshgrid(*tensors: Value, indexing: Value = None) -> Value:
    given = tensors if tensors and isinstance(tensors[0], TensorType) else spread(tensors)
    if not is_sequence(given):
        raise CannotTell
    lines = [as_tensor(each) for each in given]
    lines = [x if x.variadic_at is None else shaped(UNKNOWN, dtype=x.dtype) for x in lines]
    for at, line in enumerate(lines):
        require_rank(line.called(f"tensors[{at}]"), 0, 1)
    return numpy.meshgrid(*lines, indexing="ij" if indexing is None else indexing)


@op("clone detach", any_rank=True)
@maps(methods="contiguous cpu cuda xpu pin_memory to_dense data __deepcopy__", any_rank=True)
@maps(methods="resolve_conj resolve_neg coalesce to_sparse", any_rank=True)
def unchanged(input: TensorType, *_: Value, **options: Value) -> TensorType:
    return input


for _name, _cast in CASTS.items():
    maps(methods=_name, dtype=dtypes.BY_NAME[_cast], any_rank=True)(unchanged)


def target_dtype(args: tuple[Value, ...], dtype: Value) -> DType | None:
    """What `to` converts to, or None if it only moves to a device, which is a str here."""
    for each in (dtype, *args[:2]):
        if isinstance(each, TensorType | DTypeOf):
            return each.dtype
    return dtypes.ANY if dtype is not None or OPAQUE in args[:2] else None


@maps(methods="to", dtype=None, any_rank=True)
def to(self: TensorType, *args: Value, dtype: Value = None, other: Value = None) -> Value:
    return self.with_dtype(target_dtype(args or (other,), dtype) or self.dtype)


@maps(methods="type", dtype=None, any_rank=True)
def typed(self: TensorType, dtype: Value = None, non_blocking: Value = False) -> Value:
    if isinstance(dtype, str):
        return self.with_dtype(TYPED_CLASSES.get(dtype.rpartition(".")[2], dtypes.ANY))
    return OPAQUE if dtype is None else self.with_dtype(dtype_named(dtype))


@maps(methods="type_as", dtype=lambda _, other: other.dtype, any_rank=True)
def type_as(self: TensorType, other: TensorType) -> TensorType:
    return self
