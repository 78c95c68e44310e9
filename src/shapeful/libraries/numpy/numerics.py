"""Numerical routines: integrals, phases, polynomials, and factorisations."""

from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import larger, smaller
from shapeful.algebra.size import UNKNOWN, CannotTell
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, Value
from shapeful.libraries.arguments import Arrays, flag, one_axis, resized, shaped, signed, size
from shapeful.libraries.numpy.arguments import as_array
from shapeful.libraries.numpy.linear import eigenvalues, inverse, matmul, svd
from shapeful.libraries.numpy.promotion import (
    INEXACT,
    INTEGERS,
    floated,
    promoted,
    promoted_weakly,
    promoting,
    unknown,
)
from shapeful.libraries.numpy.reductions import flat, magnitude
from shapeful.libraries.numpy.table import maps
from shapeful.rules.guards import require_rank, same_dim

_inexact: Final = promoting(floated)


def _if_inexact(a: TensorType, *others: TensorType) -> DType:
    """For calls whose dtype is irregular on integers, or with a second array."""
    return a.dtype if a.dtype <= set(INEXACT) and not others else dtypes.ANY


@maps("sinc", dtype=_inexact, scalar=True, any_rank=True)
@maps("i0", dtype=_inexact, any_rank=True)
def special_function(x: TensorType) -> TensorType:
    return x


def _unwrapped(p: TensorType, *period: TensorType) -> DType:
    return promoted_weakly(p._replace(literal=False), *period or [as_array(0.0)])


@maps("unwrap", dtype=_unwrapped)
def unwrap(
    p: TensorType, discont: Value = None, axis: Value = -1, *, period: TensorType | None = None
) -> TensorType:
    one_axis(p, axis)
    return p


@maps("trapezoid", dtype=_if_inexact, scalar=True)
def trapezoid(
    y: TensorType, x: TensorType | None = None, dx: TensorType | None = None, axis: Value = -1
) -> TensorType:
    if any(each is not None and each.rank > most for each, most in ((x, 1), (dx, 0))):
        raise CannotTell
    return resized(y, one_axis(y, axis))


@maps("ediff1d")
def differences(ary: TensorType) -> TensorType:
    return shaped(larger(flat(ary).shape[0] - 1, 0))


def _sorted_as(name: str) -> str:
    return "complex64" if name in (*INTEGERS[:4], "complex64") else "complex128"


@maps("sort_complex", dtype=promoting(_sorted_as))
def sort_complex(a: TensorType) -> TensorType:
    return a


@maps("kaiser", dtype=dtypes.FLOAT64)
def kaiser(M: Value, beta: Value) -> TensorType:
    return shaped(larger(signed(M), 0))


@maps("vander", dtype=lambda x: promoted(x, shaped(dtype=dtypes.INT64)))
def vander(x: TensorType, N: Value = None, increasing: Value = False) -> TensorType:
    require_rank(x, 1, 1)
    return shaped(x.shape[0], x.shape[0] if N is None else UNKNOWN if N is OPAQUE else size(N))


@maps("polyval", dtype=unknown, scalar=True)
def polyval(p: TensorType, x: TensorType) -> TensorType:
    if p.rank != 1:
        raise CannotTell
    return x


@maps("polyfit", dtype=None)
def polyfit(
    x: TensorType, y: TensorType, deg: Value, rcond: Value = None, *, w: Value = None
) -> TensorType:
    require_rank(x, 1, 1)
    require_rank(y, 1, 2)
    same_dim(x, 0, y, 0)
    return shaped(size(deg) + 1, *y.shape[1:], dtype=frozenset(INEXACT))


@maps("linalg.matrix_power", dtype=_if_inexact)
def matrix_power(a: TensorType, n: Value) -> TensorType:
    return inverse(a)


@maps("linalg.multi_dot", dtype=promoted)
def multi_dot(arrays: Arrays) -> TensorType:
    if arrays.times != 1 or not arrays.items or any(each.rank != 2 for each in arrays.items):
        raise CannotTell
    result = arrays.items[0]
    for each in arrays.items[1:]:
        result = matmul(result, each)
    return result


def _real_or_complex(a: TensorType) -> DType:
    return _inexact(a) | dtypes.COMPLEX


@maps("linalg.eigvals", dtype=_real_or_complex)
def eigvals(a: TensorType) -> TensorType:
    return eigenvalues(a)


@maps("linalg.eig", dtype=None)
def eig(a: TensorType) -> Value:
    return tuple(each.with_dtype(_real_or_complex(a)) for each in (eigenvalues(a), inverse(a)))


@maps("linalg.svdvals", dtype=None)
def svdvals(x: TensorType, /) -> Value:
    return svd(x, compute_uv=False)


@maps("linalg.qr", dtype=None)
def qr(a: TensorType, mode: Value = "reduced") -> Value:
    require_rank(a, 2)
    if mode not in ("reduced", "complete", "r"):
        raise CannotTell
    *batch, m, n = a.shape
    k = m if mode == "complete" else smaller(m, n)
    q, r = shaped(*batch, m, k, dtype=_inexact(a)), shaped(*batch, k, n, dtype=_inexact(a))
    return r if mode == "r" else (q, r)


@maps("linalg.lstsq", dtype=None, scalar=True)
def lstsq(a: TensorType, b: TensorType, rcond: Value = None) -> Value:
    require_rank(a, 2, 2)
    require_rank(b, 1, 2)
    same_dim(a, 0, b, 0)
    dtype = promoted(*(each.with_dtype(_inexact(each)) for each in (a, b)))
    real = magnitude(shaped(dtype=dtype))
    solution = shaped(a.shape[1], *b.shape[1:], dtype=dtype)
    rank = shaped(dtype=dtypes.INT32 | dtypes.INT64)
    return solution, shaped(UNKNOWN, dtype=real), rank, shaped(smaller(*a.shape), dtype=real)


@maps("linalg.matrix_norm", dtype=magnitude, scalar=True)
def matrix_norm(x: TensorType, /, *, keepdims: Value = False, ord: Value = "fro") -> TensorType:
    require_rank(x, 2)
    return shaped(*x.shape[:-2], *[1, 1] * flag(keepdims))


@maps("histogram_bin_edges", dtype=unknown, any_rank=True)
def bin_edges(a: TensorType, bins: Value = 10, range: Value = None, weights: Value = None) -> Value:
    return shaped(size(bins) + 1)
