"""Products, linear algebra and Fourier transforms."""

from collections.abc import Mapping, Sequence
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.facts import equal, smaller
from shapeful.algebra.size import UNKNOWN, CannotTell, Size
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import (
    Arrays,
    DTypeRule,
    apply,
    flag,
    is_sequence,
    shaped,
    size,
)
from shapeful.libraries.numpy import linear as numpy
from shapeful.libraries.torch.pointwise import add_in_place, together
from shapeful.libraries.torch.promotion import (
    as_complex,
    castable,
    default_float,
    floated,
    joined,
    mixed,
    multiplied,
    promoted,
    real_part,
    same,
    summed,
    then,
)
from shapeful.libraries.torch.reductions import reduced
from shapeful.libraries.torch.table import TABLE, entry, maps, op
from shapeful.rules.families.linear_algebra import parse_equation
from shapeful.rules.guards import broadcast, broadcast_to, require_rank, same_dim

_real: Final = then(real_part)


@op("matmul linalg.matmul", dtype=multiplied)
def matmul(input: TensorType, other: TensorType) -> TensorType:
    return numpy.matmul(input, other)


def _product(a: TensorType, b: TensorType, ranks: tuple[int, int]) -> TensorType:
    """A product that broadcasts nothing."""
    for each, rank in zip((a, b), ranks, strict=True):
        require_rank(each, rank, rank)
    if a.rank == 3:
        same_dim(a, 0, b, 0)
    return matmul(a, b)


@op("mm", dtype=multiplied)
def mm(input: TensorType, mat2: TensorType) -> TensorType:
    return _product(input, mat2, (2, 2))


@op("bmm", dtype=multiplied)
def bmm(input: TensorType, mat2: TensorType) -> TensorType:
    return _product(input, mat2, (3, 3))


@op("mv", dtype=multiplied)
def mv(input: TensorType, vec: TensorType) -> TensorType:
    return _product(input, vec, (2, 1))


@op("dot vdot", dtype=multiplied)
def dot(input: TensorType, tensor: TensorType) -> TensorType:
    return _product(input, tensor, (1, 1))


def _added(input: TensorType, result: TensorType) -> TensorType:
    broadcast_to(input, result.called("the product"))
    return result


@op("addmm", dtype=multiplied)
def addmm(input: TensorType, mat1: TensorType, mat2: TensorType, **scales: Value) -> TensorType:
    return _added(input, mm(mat1, mat2))


@op("addmv", dtype=multiplied)
def addmv(input: TensorType, mat: TensorType, vec: TensorType, **scales: Value) -> TensorType:
    return _added(input, mv(mat, vec))


@op("baddbmm", dtype=lambda _, *factors: multiplied(*factors))
def baddbmm(input: TensorType, batch1: TensorType, batch2: TensorType, **scales: Value) -> Value:
    return _added(input, bmm(batch1, batch2))


add_in_place("addmm addmv baddbmm")


@op("outer ger", dtype=promoted)
def outer(input: TensorType, vec2: TensorType) -> TensorType:
    require_rank(input, 1, 1)
    require_rank(vec2, 1, 1)
    return numpy.outer(input, vec2)


@op("inner", dtype=castable(promoted))
def inner(input: TensorType, other: TensorType) -> TensorType:
    return numpy.inner(input, other)


@op("kron", dtype=joined)
def kron(input: TensorType, other: TensorType) -> TensorType:
    return numpy.kron(input, other)


@maps("tensordot", dtype=multiplied)
def tensordot(a: TensorType, b: TensorType, dims: Value = 2) -> TensorType:
    # An axis of size 1 is summed over, whatever it meets.
    if any(equal(each, 1) for each in (*a.shape, *b.shape)):
        try:
            return numpy.tensordot(a, b, dims)
        except ShapeError:
            raise CannotTell from None
    return numpy.tensordot(a, b, dims)


@op("linalg.vecdot", dtype=multiplied)
def vecdot(x: TensorType, y: TensorType, *, dim: Value = -1) -> TensorType:
    return reduced(broadcast(x, y), dim, False)


@op("cross linalg.cross", dtype=same)
def cross(input: TensorType, other: TensorType, dim: Value = None) -> TensorType:
    return broadcast(input, other)


def _contraction(subscripts: str, operands: Arrays) -> TensorType:
    """Unlike NumPy, torch sums over a `...` that the output lacks."""
    if operands.times != 1:
        raise CannotTell
    output = parse_equation(subscripts)[1]
    if "." in output or "." not in subscripts:
        return apply("Einsum", *operands.items, equation=subscripts, uneven_ellipses=True)
    found = apply("Einsum", *operands.items, equation=f"{subscripts}...", uneven_ellipses=True)
    return shaped(*found.shape[: len(output)])


_CONTRACTION: Final = entry(_contraction, castable(joined))


def _einsum(args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if len(args) < 2 or not isinstance(args[0], str):
        return TensorType()
    return _CONTRACTION([args[0], args[1] if is_sequence(args[1]) else args[1:]], kwargs)


TABLE["einsum"] = _einsum


@op("trace", dtype=then(summed))
def trace(input: TensorType) -> TensorType:
    require_rank(input, 2, 2)
    return shaped()


@maps("cdist", dtype=castable(promoted))
def cdist(x1: TensorType, x2: TensorType, p: Value = 2, compute_mode: Value = None) -> TensorType:
    require_rank(x1, 2)
    require_rank(x2, 2)
    same_dim(x1, -1, x2, -1)
    return shaped(*broadcast(x1, x2, skip=2).shape, x1.shape[-2], x2.shape[-2])


@op("pdist", functional="pdist")
def pdist(input: TensorType, p: Value = 2) -> TensorType:
    require_rank(input, 2, 2)
    return shaped(input.shape[0] * (input.shape[0] - 1) // 2)


@op("cosine_similarity", functional="cosine_similarity", dtype=castable(promoted))
def cosine_similarity(x1: TensorType, x2: TensorType, dim: Value = 1, eps: Value = 0) -> Value:
    return reduced(together(x1, x2), dim, False)


@op("pairwise_distance", functional="pairwise_distance", dtype=castable(then(floated)))
def pairwise_distance(
    x1: TensorType, x2: TensorType, p: Value = 2, eps: Value = 0, keepdim: Value = False
) -> TensorType:
    return reduced(together(x1, x2), -1, keepdim)


@op("inverse cholesky cholesky_inverse matrix_exp matrix_power linalg.inv linalg.cholesky")
@op("linalg.matrix_exp linalg.matrix_power")
def square(A: TensorType, *_: Value, **options: Value) -> TensorType:
    return numpy.inverse(A)


@op("linalg.cholesky_ex", dtype=None, fields="L info")
@op("linalg.inv_ex", dtype=None, fields="inverse info")
def square_with_status(A: TensorType, **options: Value) -> Value:
    return square(A).with_dtype(A.dtype), numpy.det(A).with_dtype(dtypes.INT32)


@op("pinverse linalg.pinv")
def pinv(A: TensorType, *_: Value, **options: Value) -> TensorType:
    return numpy.pinv(A)


@op("det logdet linalg.det")
def det(A: TensorType) -> TensorType:
    return numpy.det(A)


@op("slogdet linalg.slogdet", dtype=None, fields="sign logabsdet")
def slogdet(A: TensorType) -> Value:
    return det(A).with_dtype(A.dtype), det(A).with_dtype(_real(A))


@op("linalg.eigvalsh", dtype=_real)
@op("linalg.eigvals", dtype=then(as_complex))
def eigenvalues(A: TensorType, UPLO: Value = "L") -> TensorType:
    return numpy.eigenvalues(A)


@op("linalg.eigh", dtype=None, fields="eigenvalues eigenvectors")
def eigh(A: TensorType, UPLO: Value = "L") -> Value:
    return eigenvalues(A).with_dtype(_real(A)), square(A).with_dtype(A.dtype)


@op("linalg.eig", dtype=None, fields="eigenvalues eigenvectors")
def eig(A: TensorType) -> Value:
    return tuple(each.with_dtype(as_complex(A.dtype)) for each in (eigenvalues(A), square(A)))


@op("linalg.svd", dtype=None, fields="U S Vh")
def svd(A: TensorType, full_matrices: Value = True, *, driver: Value = None) -> Value:
    parts = numpy.svd(A, full_matrices)
    assert is_sequence(parts)
    kinds = (A.dtype, _real(A), A.dtype)
    return tuple(
        x.with_dtype(d) for x, d in zip(parts, kinds, strict=True) if type(x) is TensorType
    )


@op("svd", dtype=None, fields="U S V")
def old_svd(input: TensorType, some: Value = True) -> Value:
    match svd(input, not flag(some)):
        case left, values, TensorType() as right:
            return left, values, pinv(right).with_dtype(input.dtype)
    return OPAQUE


@op("linalg.svdvals", dtype=_real)
def svdvals(A: TensorType, *, driver: Value = None) -> Value:
    return numpy.svd(A, compute_uv=False)


@op("linalg.qr", dtype=None, fields="Q R")
def qr(A: TensorType, mode: Value = "reduced") -> Value:
    require_rank(A, 2)
    *batch, m, n = A.shape
    if mode not in ("reduced", "complete"):
        raise CannotTell
    k = smaller(m, n) if mode == "reduced" else m
    return shaped(*batch, m, k, dtype=A.dtype), shaped(*batch, k, n, dtype=A.dtype)


@op("linalg.solve_triangular", dtype=mixed)
def solve_triangular(A: TensorType, B: TensorType, *, left: Value = True, **kind: Value) -> Value:
    factor = square(A).called("A")
    return matmul(factor, B) if flag(left) else matmul(B, factor)


@op("linalg.solve", dtype=same)
def solve(A: TensorType, B: TensorType, *, left: Value = True) -> Value:
    if B.rank == A.rank - 1 and B.rank > 1:
        # B is a batch of vectors if it fits as one.
        fits = [equal(*pair) for pair in zip(A.shape, B.shape, strict=False)]
        if all(fits):
            return B
        if None in fits or not all(isinstance(each, int) for each in B.shape):
            raise CannotTell
    return solve_triangular(A, B, left=left)


@op("cholesky_solve", dtype=same)
def cholesky_solve(input: TensorType, input2: TensorType, upper: Value = False) -> Value:
    return solve_triangular(input2, input)


@op("linalg.matrix_rank", dtype=dtypes.INT64)
def matrix_rank(A: TensorType, **options: Value) -> TensorType:
    require_rank(A, 2)
    return shaped(*A.shape[:-2])


def _add_transforms(names: str, last: str, rule: DTypeRule) -> None:
    def with_suffix(suffix: str) -> str:
        return " ".join(f"fft.{name}{suffix}" for name in names.split())

    @maps(with_suffix(""), dtype=rule)
    def line(input: TensorType, n: Value = None, dim: Value = -1, norm: Value = None) -> Value:
        return numpy.transformed(input, [n], [dim], last)

    @maps(with_suffix("2"), dtype=rule)
    def plane(
        input: TensorType, s: Value = None, dim: Value = (-2, -1), norm: Value = None
    ) -> Value:
        return numpy.transformed(input, s, dim, last)

    @maps(with_suffix("n"), dtype=rule)
    def space(input: TensorType, s: Value = None, dim: Value = None, norm: Value = None) -> Value:
        return numpy.transformed(input, s, dim, last)


_add_transforms("fft ifft", "whole", then(as_complex))
_add_transforms("rfft ihfft", "half", then(as_complex))
_add_transforms("irfft hfft", "signal", then(floated, real_part))


@maps("fft.fftshift fft.ifftshift", any_rank=True)
def shifted(input: TensorType, dim: Value = None) -> TensorType:
    return input


@maps("fft.fftfreq", dtype=default_float)
def fftfreq(n: Value, d: Value = 1.0, *, dtype: Value = None) -> TensorType:
    return numpy.fftfreq(n)


@maps("fft.rfftfreq", dtype=default_float)
def rfftfreq(n: Value, d: Value = 1.0, *, dtype: Value = None) -> TensorType:
    return numpy.rfftfreq(n)


@op("stft", dtype=None)
def stft(
    input: TensorType,
    n_fft: Value,
    hop_length: Value = None,
    win_length: Value = None,
    window: Value = None,
    center: Value = True,
    pad_mode: Value = "reflect",
    normalized: Value = False,
    onesided: Value = None,
    return_complex: Value = None,
) -> Value:
    require_rank(input, 1, 2)
    width = size(n_fft)
    hop = width // 4 if hop_length is None else size(hop_length)
    frames = (input.shape[-1] + 2 * (width // 2) * flag(center) - width) // hop + 1
    kinds = [input.dtype, *([] if window is None else [TABLE.as_array(window).dtype])]
    bins: Size = UNKNOWN
    if onesided is not None:
        bins = width // 2 + 1 if flag(onesided) else width
    elif all(each <= dtypes.FLOAT for each in kinds):
        bins = width // 2 + 1
    spectrum = shaped(*input.shape[:-1], bins, frames, dtype=as_complex(input.dtype))
    return spectrum if flag(return_complex) else shaped(*spectrum.shape, 2, dtype=_real(input))
