"""Making arrays: from data, from a shape, from a range, and at random."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import ceil, isfinite
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import UNKNOWN, CannotTell, Size
from shapeful.algebra.types import MAX_RANK, TensorType
from shapeful.analysis.plain import OPAQUE, DTypeOf, Value
from shapeful.libraries.arguments import (
    apply,
    flag,
    is_size,
    listed,
    new_shape,
    number,
    one_axis,
    resized,
    shaped,
    signed,
    size,
)
from shapeful.libraries.numpy.arguments import as_array, dtype_named
from shapeful.libraries.numpy.promotion import NATIVE, floated, promoted, promoting, unknown
from shapeful.libraries.numpy.reductions import flat
from shapeful.libraries.numpy.table import TABLE, entry, maps, store
from shapeful.libraries.table import Handler
from shapeful.rules.guards import broadcast, require_rank


def with_rank(a: TensorType, least: int) -> TensorType:
    """With as many leading axes of size 1 as it takes."""
    return a._replace(shape=(1,) * (least - a.rank) + a.shape)


@maps("array")
def array(object: TensorType, dtype: Value = None, *, ndmin: Value = 0) -> TensorType:
    return with_rank(object, min(number(ndmin), MAX_RANK + 1))


@maps("asarray asanyarray asarray_chkfinite require", any_rank=True)
def asarray(
    a: TensorType, dtype: Value = None, order: Value = None, *, requirements: Value = None
) -> TensorType:
    return a


@maps("ascontiguousarray asfortranarray")
def contiguous(a: TensorType, dtype: Value = None) -> TensorType:
    return with_rank(a, 1)


@maps("copy", methods="copy __copy__ byteswap", any_rank=True)
def copy(a: TensorType, order: Value = None, subok: Value = None) -> TensorType:
    return a


@maps("astype", methods="astype", dtype=dtypes.FLOAT64, scalar=None, any_rank=True)
def astype(x: TensorType, dtype: Value, *_: Value) -> Value:
    return x


def _converted(value: TensorType, /) -> TensorType:
    return value


for _name in NATIVE:
    maps(_name, dtype=dtypes.BY_NAME[_name], scalar=True, any_rank=True)(_converted)


@maps(methods="view")
def view(a: TensorType, dtype: Value = None) -> Value:
    if dtype is None:
        return a
    names = (*a.dtype, *dtype_named(dtype))
    if len(names) != 2 or not set(names) <= set(NATIVE):
        # The argument may also be a subclass of ndarray.
        return resized(a, a.rank - 1, UNKNOWN) if a.rank and isinstance(dtype, DTypeOf) else OPAQUE
    old, new = (int("".join(filter(str.isdigit, name)) or 8) for name in names)
    return resized(a, a.rank - 1, a.shape[-1] * old // new) if a.rank else a


@maps("zeros ones empty", dtype=dtypes.FLOAT64)
def zeros(shape: Value, dtype: Value = None, order: Value = None) -> TensorType:
    return shaped(*new_shape(shape))


def _with_element_axes(entry: Handler, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """The axes of a dtype such as `(np.float32, 2)` go after the array's."""
    given = dict(zip(("shape", "dtype"), args, strict=False)) | dict(kwargs)
    match given:
        case {"shape": shape, "dtype": (DTypeOf() as element, axes)} if (
            dtype_named(element) <= dtypes.NUMBER
        ):
            return entry([(*listed(shape), *listed(axes)), element], {})
    return entry(args, kwargs)


TABLE.update(
    (name, partial(_with_element_axes, TABLE[name])) for name in ("zeros", "ones", "empty")
)


def _filled(fill: TensorType, result: TensorType) -> TensorType:
    if fill.variadic_at is None and result.variadic_at is None:
        store(fill, result.called("the result"))
    return result


@maps("full", any_rank=True)
def full(shape: Value, fill_value: TensorType, dtype: Value = None, order: Value = None) -> Value:
    return _filled(fill_value, shaped(*new_shape(shape)))


@maps("zeros_like ones_like empty_like", any_rank=True)
def zeros_like(
    a: TensorType,
    dtype: Value = None,
    order: Value = None,
    subok: Value = True,
    shape: Value = None,
) -> TensorType:
    return a if shape is None else shaped(*new_shape(shape))


@maps("full_like", any_rank=True)
def full_like(
    a: TensorType,
    fill_value: TensorType,
    dtype: Value = None,
    order: Value = None,
    subok: Value = True,
    shape: Value = None,
) -> TensorType:
    return _filled(fill_value, zeros_like(a, shape=shape))


@maps("eye tri", dtype=dtypes.FLOAT64)
def eye(N: Value, M: Value = None, k: Value = 0, dtype: Value = None, order: Value = None) -> Value:
    if M is OPAQUE:
        return shaped(size(N), UNKNOWN)
    return shaped(*new_shape((N, N if M is None else M), "(N, M) ="))


@maps("identity", dtype=dtypes.FLOAT64)
def identity(n: Value, dtype: Value = None) -> Value:
    return eye(n)


@maps("arange", dtype=None)
def arange(start: Value = 0, stop: Value = None, step: Value = None, dtype: Value = None) -> Value:
    bounds = [*((0, start) if stop is None else (start, stop)), 1 if step is None else step]
    numbers = [each for each in bounds if isinstance(each, int | float) and abs(each) < 2**63]
    length: Size = UNKNOWN
    if all(map(is_size, bounds)) and step != 0:
        ends = [TensorType(dtypes.INT64, (), value=(signed(each),)) for each in bounds]
        length = apply("Range", *ends).shape[0]
    elif len(numbers) == 3 and step != 0:
        # ONNX's rule would round as float32 does.
        steps = (numbers[1] - numbers[0]) / numbers[2]
        length = max(ceil(steps), 0) if isfinite(steps) else UNKNOWN
    found = promoted(*map(as_array, (0, *bounds))) if dtype is None else dtype_named(dtype)
    return shaped(length, dtype=found)


def _spaced(start: TensorType, stop: TensorType, num: Value, axis: Value) -> TensorType:
    ends = broadcast(start, stop)
    at = one_axis(ends, axis, ends.rank + 1)
    return shaped(*ends.shape[:at], *new_shape([num], "num"), *ends.shape[at:])


@maps("linspace", dtype=None)
def linspace(
    start: TensorType,
    stop: TensorType,
    num: Value = 50,
    endpoint: Value = True,
    retstep: Value = False,
    dtype: Value = None,
    axis: Value = 0,
) -> Value:
    found = promoting(floated, weak=True)(start, stop) if dtype is None else dtype_named(dtype)
    return OPAQUE if flag(retstep) else _spaced(start, stop, num, axis).with_dtype(found)


def _powers(*ends: TensorType) -> DType:
    return promoting(floated)(*ends) if all(each.literal for each in ends) else dtypes.ANY


@maps("logspace", dtype=_powers)
def logspace(
    start: TensorType,
    stop: TensorType,
    num: Value = 50,
    endpoint: Value = True,
    base: TensorType | None = None,
    dtype: Value = None,
    axis: Value = 0,
) -> TensorType:
    return _spaced(start, stop if base is None else broadcast(stop, base), num, axis)


@maps("geomspace", dtype=_powers)
def geomspace(
    start: TensorType,
    stop: TensorType,
    num: Value = 50,
    endpoint: Value = True,
    dtype: Value = None,
    axis: Value = 0,
) -> TensorType:
    return _spaced(start, stop, num, axis)


@maps("hanning hamming blackman bartlett", dtype=dtypes.FLOAT64)
def window(M: Value) -> TensorType:
    return shaped(max(M, 0) if isinstance(M, int) else signed(M))


@maps("meshgrid", dtype=None)
def meshgrid(*xi: TensorType, sparse: Value = False, indexing: Value = "xy") -> Value:
    if not isinstance(indexing, str):
        raise CannotTell
    lengths = [flat(each).shape[0] for each in xi]
    order = list(range(len(xi)))
    if indexing == "xy":
        order[:2] = order[:2][::-1]
    return tuple(
        shaped(*(1 if flag(sparse) and at != own else lengths[at] for at in order), dtype=x.dtype)
        for own, x in enumerate(xi)
    )


@maps("indices", dtype=None)
def indices(dimensions: Value, dtype: Value = "int", sparse: Value = False) -> Value:
    shape = new_shape(listed(dimensions), "dimensions")
    found = dtype_named(dtype)
    if flag(sparse):
        return meshgrid(*(shaped(n, dtype=found) for n in shape), sparse=True, indexing="ij")
    return shaped(len(shape), *shape, dtype=found)


@maps("frombuffer fromfile", dtype=dtypes.FLOAT64)
def frombuffer(
    buffer: Value, dtype: Value = None, count: Value = -1, *_: Value, offset: Value = 0
) -> Value:
    # A dtype that is not known may have axes of its own.
    return OPAQUE if dtype is not None and dtype_named(dtype) == dtypes.ANY else shaped(UNKNOWN)


maps("fromiter", dtype=unknown)(frombuffer)

_LEGACY: Final = ("random.", "random.RandomState.")
_GENERATOR: Final = ("random.Generator.",)
_DISTRIBUTIONS: Final = {
    "random standard_normal standard_exponential standard_cauchy": "",
    "normal laplace logistic gumbel": "loc scale",
    "uniform": "low high",
    "lognormal": "mean sigma",
    "exponential rayleigh": "scale",
    "gamma": "shape scale",
    "beta": "a b",
    "chisquare standard_t": "df",
    "triangular": "left mode right",
    "poisson": "lam",
    "binomial": "n p",
    "geometric": "p",
    "standard_gamma": "shape",
    "pareto power weibull": "a",
}
"""The parameters that come before `size`."""
_COUNTING: Final = ("poisson", "binomial", "geometric", "randint", "integers")


def _broadcast_all(*parameters: TensorType) -> Value:
    return broadcast(*parameters) if parameters else OPAQUE


def _sample(
    name: str, parameters: str, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    names = [*parameters.split(), "size", "dtype", "endpoint" if name == "integers" else "out"]
    given = dict(zip(names, args, strict=False)) | dict(kwargs)
    if len(args) > len(names) or not given.keys() <= {*names, "method"}:
        return OPAQUE
    dtype = dtypes.INT64 if name in _COUNTING else dtypes.FLOAT64
    dtype = dtype_named(given["dtype"]) if given.get("dtype") is not None else dtype
    if given.get("size") is OPAQUE or given.get("out") is not None:
        return OPAQUE
    if given.get("size") is not None:
        return TABLE["zeros"]([given["size"], DTypeOf(dtype)], {})
    arrays = [given[each] for each in parameters.split() if given.get(each) is not None]
    result = entry(_broadcast_all, dtype)(arrays, {})
    # Without `size`, numbers give a Python number.
    fixed = isinstance(result, TensorType) and result.rank > (result.variadic_at is not None)
    return result if fixed else OPAQUE


def _rand(args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    return TABLE["zeros"]([tuple(args)], {}) if args and not kwargs else OPAQUE


def _population(a: TensorType) -> TensorType:
    return a if a.rank else shaped(size(a.value[0]) if a.value else UNKNOWN, dtype=dtypes.INT64)


def _choice(
    a: TensorType,
    size: Value = None,
    replace: Value = True,
    p: Value = None,
    axis: Value = 0,
    shuffle: Value = True,
) -> Value:
    a, axis = _population(a), axis if a.rank else 0
    result = resized(
        a, one_axis(a, axis), *(() if size is None else new_shape(listed(size), "size"))
    )
    return result if result.rank else OPAQUE


def _draws_of(length: Size, size: Value) -> TensorType:
    return shaped(*(() if size is None else new_shape(listed(size), "size")), length)


def _multivariate_normal(mean: TensorType, cov: Value, size: Value = None, **_: Value) -> Value:
    require_rank(mean, 1, 1)
    return _draws_of(mean.shape[0], size)


def _dirichlet(alpha: TensorType, size: Value = None) -> TensorType:
    require_rank(alpha, 1, 1)
    return _draws_of(alpha.shape[0], size)


def _permutation(x: TensorType, axis: Value = 0) -> TensorType:
    return _population(x)


def _in_modules(modules: Sequence[str], names: str) -> str:
    return " ".join(module + name for module in modules for name in names.split())


def _add_samplers(modules: Sequence[str], distributions: Mapping[str, str]) -> None:
    for names, parameters in distributions.items():
        for name in names.split():
            sampler = partial(_sample, name, parameters)
            TABLE.update((module + name, sampler) for module in modules)


_add_samplers((*_LEGACY, *_GENERATOR), _DISTRIBUTIONS)
_add_samplers(_LEGACY, {"randint": "low high", "random_sample": ""})
_add_samplers(_GENERATOR, {"integers": "low high"})
TABLE.update(dict.fromkeys(_in_modules(_LEGACY, "rand randn").split(), _rand))
maps(_in_modules((*_LEGACY, *_GENERATOR), "choice"), dtype=None)(_choice)
maps(_in_modules((*_LEGACY, *_GENERATOR), "permutation"), dtype=None)(_permutation)
maps(_in_modules((*_LEGACY, *_GENERATOR), "dirichlet"), dtype=dtypes.FLOAT64)(_dirichlet)
maps(_in_modules((*_LEGACY, *_GENERATOR), "multivariate_normal"), dtype=dtypes.FLOAT64)(
    _multivariate_normal
)
