"""Products, linear algebra and Fourier transforms."""

from collections.abc import Sequence
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import at_least, larger, smaller
from shapeful.algebra.size import UNKNOWN, CannotTell, Size
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import (
    DTypeRule,
    apply,
    flag,
    is_sequence,
    listed,
    number,
    one_axis,
    reshaped,
    resized,
    shaped,
    signed,
    size,
    some_axes,
)
from shapeful.libraries.numpy.arguments import dtype_named
from shapeful.libraries.numpy.creation import with_rank
from shapeful.libraries.numpy.promotion import as_complex, floated, promoted, promoting, widened
from shapeful.libraries.numpy.reductions import flat, magnitude, reduced
from shapeful.libraries.numpy.structure import diagonal, expand_dims, squeeze
from shapeful.libraries.numpy.table import maps, writes_within_kind
from shapeful.rules.guards import broadcast, require_rank, same_dim

_inexact: Final = promoting(floated)
_spectrum: Final = promoting(lambda name: as_complex(floated(name)))


@maps("matmul linalg.matmul", dtype=promoted, scalar=True)
@writes_within_kind
def matmul(
    x1: TensorType, x2: TensorType, /, out: Value = None, *, dtype: Value = None
) -> TensorType:
    try:
        return apply("MatMul", x1._replace(literal=False), x2._replace(literal=False))
    except ShapeError as error:
        # The rule's hint calls the operands by ONNX's names.
        raise ShapeError(str(error).replace("If B ", f"If {x2.name.partition(' ')[0]} ")) from None


def _contracted(
    a: TensorType, b: TensorType, a_axes: Sequence[int], b_axes: Sequence[int]
) -> TensorType:
    for left, right in zip(a_axes, b_axes, strict=True):
        same_dim(a, left, b, right)
    sides = ((a, a_axes), (b, b_axes))
    return shaped(*(x.shape[at] for x, axes in sides for at in range(x.rank) if at not in axes))


@maps("dot", methods="dot", dtype=promoted, scalar=True)
def dot(a: TensorType, b: TensorType, out: Value = None) -> TensorType:
    if not a.rank or not b.rank:
        return broadcast(a, b)
    return _contracted(a, b, [a.rank - 1], [max(b.rank - 2, 0)])


@maps("inner", dtype=promoted, scalar=True)
def inner(a: TensorType, b: TensorType, /) -> TensorType:
    return _contracted(a, b, [a.rank - 1], [b.rank - 1]) if a.rank and b.rank else broadcast(a, b)


@maps("vdot", dtype=promoted, scalar=True)
def vdot(a: TensorType, b: TensorType, /) -> TensorType:
    return inner(flat(a), flat(b))


@maps("outer", dtype=promoted)
def outer(a: TensorType, b: TensorType, out: Value = None) -> TensorType:
    return _contracted(flat(a), flat(b), [], [])


@maps("vecdot linalg.vecdot", dtype=promoted, scalar=True)
def vecdot(
    x1: TensorType,
    x2: TensorType,
    /,
    out: Value = None,
    *,
    axis: Value = -1,
    keepdims: Value = False,
    dtype: Value = None,
) -> TensorType:
    left, right = one_axis(x1, axis), one_axis(x2, axis)
    same_dim(x1, left, x2, right)
    rest = broadcast(resized(x1, left), resized(x2, right))
    return expand_dims(rest, axis) if flag(keepdims) else rest


@maps("matvec", dtype=promoted)
def matvec(
    x1: TensorType, x2: TensorType, /, out: Value = None, *, dtype: Value = None
) -> TensorType:
    require_rank(x1, 2)
    require_rank(x2, 1)
    return vecdot(x1, resized(x2, x2.rank - 1, 1, x2.shape[-1]))


@maps("vecmat", dtype=promoted)
def vecmat(
    x1: TensorType, x2: TensorType, /, out: Value = None, *, dtype: Value = None
) -> TensorType:
    require_rank(x1, 1)
    require_rank(x2, 2)
    return vecdot(reshaped(x1, (*x1.shape, 1)), x2, axis=-2)


@maps("tensordot", dtype=promoted)
def tensordot(a: TensorType, b: TensorType, axes: Value = 2) -> TensorType:
    if not is_sequence(axes):
        axes = [list(range(-min(number(axes), 65), 0)), list(range(min(number(axes), 65)))]
    if len(axes) != 2:
        raise CannotTell
    left, right = some_axes(a, listed(axes[0])), some_axes(b, listed(axes[1]))
    if len(left) != len(right):
        raise ShapeError(f"axes names {len(left)} axes of {a}, but {len(right)} of {b}")
    return _contracted(a, b, left, right)


@maps("kron", dtype=promoted, scalar=True)
def kron(a: TensorType, b: TensorType) -> TensorType:
    pairs = zip(with_rank(a, b.rank).shape, with_rank(b, a.rank).shape, strict=True)
    return shaped(*(left * right for left, right in pairs))


@maps("cross linalg.cross", dtype=promoted)
def cross(a: TensorType, b: TensorType, *, axis: Value = None) -> TensorType:
    axis = -1 if axis is None else axis
    left, right = one_axis(a, axis), one_axis(b, axis)
    # Two vectors of length 2 give a number.
    if not (at_least(a.shape[left], 3) or at_least(b.shape[right], 3)):
        raise CannotTell
    rest = broadcast(resized(a, left), resized(b, right))
    at = one_axis(rest, axis, rest.rank + 1)
    return shaped(*rest.shape[:at], 3, *rest.shape[at:])


@maps("einsum", dtype=None, scalar=True)
def einsum(
    subscripts: Value, /, *operands: TensorType, out: Value = None, dtype: Value = None
) -> Value:
    if not isinstance(subscripts, str) or not operands:
        return OPAQUE
    result = apply("Einsum", *operands, equation=subscripts, uneven_ellipses=True)
    return result.with_dtype(promoted(*operands) if dtype is None else dtype_named(dtype))


@maps("trace", methods="trace", dtype=promoting(widened), scalar=True)
def trace(
    a: TensorType,
    offset: Value = 0,
    axis1: Value = 0,
    axis2: Value = 1,
    dtype: Value = None,
    out: Value = None,
) -> TensorType:
    return shaped(*diagonal(a, offset, axis1, axis2).shape[:-1])


def _overlap(a: TensorType, v: TensorType, mode: Value) -> TensorType:
    require_rank(a, 0, 1)
    require_rank(v, 0, 1)
    m, n = flat(a).shape[0], flat(v).shape[0]
    lengths = {"full": m + n - 1, "same": larger(m, n), "valid": larger(m, n) - smaller(m, n) + 1}
    return shaped(lengths.get(mode, UNKNOWN) if isinstance(mode, str) else UNKNOWN)


@maps("convolve", dtype=promoted)
def convolve(a: TensorType, v: TensorType, mode: Value = "full") -> TensorType:
    return _overlap(a, v, mode)


@maps("correlate", dtype=promoted)
def correlate(a: TensorType, v: TensorType, mode: Value = "valid") -> TensorType:
    return _overlap(a, v, mode)


@maps("linalg.norm", dtype=magnitude, scalar=True)
def norm(x: TensorType, ord: Value = None, axis: Value = None, keepdims: Value = False) -> Value:
    return reduced(x, axis, keepdims)


@maps("linalg.vector_norm", dtype=magnitude, scalar=True)
def vector_norm(
    x: TensorType, /, *, axis: Value = None, keepdims: Value = False, ord: Value = 2
) -> TensorType:
    return reduced(x, axis, keepdims)


def _side(a: TensorType) -> Size:
    require_rank(a, 2)
    return same_dim(a, -2, a, -1, "The matrix must be square").size


@maps("linalg.inv linalg.cholesky", dtype=_inexact)
def inverse(a: TensorType, *, upper: Value = False) -> TensorType:
    return shaped(*a.shape[:-2], *[_side(a)] * 2)


@maps("linalg.pinv", dtype=_inexact)
def pinv(a: TensorType, rcond: Value = None, hermitian: Value = False) -> TensorType:
    require_rank(a, 2)
    return shaped(*a.shape[:-2], a.shape[-1], a.shape[-2])


@maps("linalg.det", dtype=_inexact, scalar=True)
def det(a: TensorType) -> TensorType:
    return shaped(*inverse(a).shape[:-2])


@maps("linalg.slogdet", dtype=None, scalar=True)
def slogdet(a: TensorType) -> Value:
    return det(a).with_dtype(_inexact(a)), det(a).with_dtype(magnitude(a))


@maps("linalg.eigvalsh", dtype=magnitude)
def eigenvalues(a: TensorType, UPLO: Value = "L") -> TensorType:
    return shaped(*inverse(a).shape[:-1])


@maps("linalg.solve", dtype=lambda *arrays: promoted(*(x.with_dtype(_inexact(x)) for x in arrays)))
def solve(a: TensorType, b: TensorType) -> TensorType:
    return matmul(reshaped(a, inverse(a).shape), b)


@maps("linalg.svd", dtype=None)
def svd(
    a: TensorType, full_matrices: Value = True, compute_uv: Value = True, hermitian: Value = False
) -> Value:
    require_rank(a, 2)
    *batch, m, n = a.shape
    k = smaller(m, n)
    values = shaped(*batch, k, dtype=magnitude(a))
    if not flag(compute_uv):
        return values
    left, right = (m, n) if flag(full_matrices) else (k, k)
    dtype = _inexact(a)
    return shaped(*batch, m, left, dtype=dtype), values, shaped(*batch, right, n, dtype=dtype)


@maps("linalg.eigh", dtype=None)
def eigh(a: TensorType, UPLO: Value = "L") -> Value:
    return eigenvalues(a).with_dtype(magnitude(a)), inverse(a).with_dtype(_inexact(a))


def transformed(a: TensorType, lengths: Value, axes: Value, last: str) -> Value:
    """`last` is what the last of the axes holds: "whole", a "half" spectrum, or a "signal"."""
    if axes is None:
        axes = list(range(-(a.rank if lengths is None else len(listed(lengths))), 0))
    chosen = [one_axis(a, each) for each in listed(axes)]
    given = [None] * len(chosen) if lengths is None else listed(lengths)
    if not chosen:
        return OPAQUE
    if len(given) != len(chosen) or len(set(chosen)) != len(chosen):
        raise CannotTell
    for at, length in zip(chosen, given, strict=True):
        form = last if at == chosen[-1] else "whole"
        default = 2 * (a.shape[at] - 1) if form == "signal" else a.shape[at]
        n = default if length is None else UNKNOWN if length == -1 else signed(length)
        a = resized(a, at, n // 2 + 1 if form == "half" else n)
    return a


def _add_transforms(names: Sequence[str], last: str, rule: DTypeRule) -> None:
    @maps(" ".join(f"fft.{name}" for name in names), dtype=rule)
    def line(
        a: TensorType, n: Value = None, axis: Value = -1, norm: Value = None, out: Value = None
    ) -> Value:
        return transformed(a, [n], [axis], last)

    @maps(" ".join(f"fft.{name}2" for name in names if "h" not in name), dtype=rule)
    def plane(
        a: TensorType,
        s: Value = None,
        axes: Value = (-2, -1),
        norm: Value = None,
        out: Value = None,
    ) -> Value:
        return transformed(a, s, axes, last)

    @maps(" ".join(f"fft.{name}n" for name in names if "h" not in name), dtype=rule)
    def space(
        a: TensorType, s: Value = None, axes: Value = None, norm: Value = None, out: Value = None
    ) -> Value:
        return transformed(a, s, axes, last)


def _signal(a: TensorType) -> DType:
    # float16 stays as it is only through a transform along one axis.
    return magnitude(a) | (dtypes.FLOAT32 if "float16" in a.dtype else frozenset())


_add_transforms(("fft", "ifft"), "whole", _spectrum)
_add_transforms(("rfft", "ihfft"), "half", _spectrum)
_add_transforms(("irfft", "hfft"), "signal", _signal)


@maps("fft.fftfreq", dtype=dtypes.FLOAT64)
def fftfreq(n: Value, d: Value = 1.0) -> TensorType:
    return shaped(size(n))


@maps("fft.rfftfreq", dtype=dtypes.FLOAT64)
def rfftfreq(n: Value, d: Value = 1.0) -> TensorType:
    return shaped(size(n) // 2 + 1)


def _in_double(*arrays: TensorType) -> DType:
    return promoted(*arrays, shaped(dtype=dtypes.FLOAT64))


@maps("cov", dtype=_in_double)
@maps("corrcoef", dtype=_in_double, scalar=True)
def covariance(
    m: TensorType,
    y: TensorType | None = None,
    rowvar: Value = True,
    bias: Value = False,
    ddof: Value = None,
    *,
    dtype: Value = None,
) -> TensorType:
    require_rank(m, 0, 2)
    if y is not None or 0 in m.shape:
        raise CannotTell
    count = m.shape[not flag(rowvar)] if m.rank == 2 else 1
    if not flag(rowvar) and m.shape[:1] == (1,):
        # What a single row means has changed within NumPy 2.
        raise CannotTell
    # NumPy drops both axes where there is one variable.
    return squeeze(shaped(count, count))
