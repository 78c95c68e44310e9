"""Matrix products, Einsum and operators on square matrices."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Final

from shapeful.algebra.facts import equal
from shapeful.algebra.types import Dim, TensorType, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import (
    broadcast,
    broadcast_sizes,
    broadcast_to,
    require_rank,
    require_shape,
    require_size,
    same_dim,
    same_label,
)
from shapeful.rules.registry import Rank2, Rank3, rule

_TERM: Final = re.compile(r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?")


def _contract(a: TensorType, a_axis: int, b: TensorType, b_axis: int, fix: str) -> None:
    """The axes that a product sums over. `fix` is offered if b's other matrix axis would fit."""
    size = a.shape[a_axis]
    other = -2 if b_axis in (-1, b.rank - 1) else -1
    swapped = b.rank > 1 and size != b.shape[b_axis] and equal(size, b.shape[other])
    same_dim(a, a_axis, b, b_axis, fix if swapped else "")


@rule("MatMul")
def matmul(A: TensorType, B: TensorType) -> TensorType:
    require_rank(A, 1)
    require_rank(B, 1)
    _contract(A, -1, B, -min(B.rank, 2), "If B is transposed, swap its last two axes")
    # What the factors denote says nothing of their product, and they need not agree.
    batch = broadcast(A._replace(denotation=None), B._replace(denotation=None), skip=2).dims
    columns = B.dims[-1:] if B.rank > 1 else ()
    return tensor_of([*batch, *A.dims[-2:-1], *columns], A.dtype)


@rule("Gemm")
def gemm(
    A: TensorType, B: Rank2, C: TensorType | None, *, transA: int, transB: int, version: int
) -> TensorType:
    require_rank(A, *((1, None) if version >= 29 else (2, 2)))
    inner, columns = A.rank - (2 if transA and A.rank > 1 else 1), (0 if transB else 1)
    _contract(A, inner, B, 1 - columns, f"It would fit with transB={not transB}")
    result = tensor_of([*A.dims[:inner], *A.dims[inner + 1 :], B.dims[columns]], A.dtype)
    if C is not None:
        broadcast_to(C, result.called("the product") if C.name else result)
    return result


@rule("GroupedMatMul")
def grouped_matmul(
    x: Rank2, weights: Rank3, group_indices: Rank2, bias: Rank2 | None, *, transB: int
) -> TensorType:
    columns = 1 if transB else 2
    _contract(x, 1, weights, 3 - columns, f"It would fit with transB={not transB}")
    rows = same_dim(x, 0, group_indices, 0)
    if bias is not None:
        require_shape(bias, (weights.shape[0], weights.shape[columns]), f"to match {weights}")
    return tensor_of([rows, group_indices.dims[1], weights.dims[columns]], x.dtype)


@rule("Inverse", domain="com.microsoft")
def inverse(X: TensorType) -> TensorType:
    require_rank(X, 2)
    side = require_size(X, -1, X.shape[-2], "to be square")
    # Rows and columns may be labelled differently, and the inverse maps them back.
    *batch, rows, columns = X.dims
    return X.with_dims([*batch, Dim(side, columns.label), Dim(side, rows.label)])


@rule("Det")
def determinant(X: TensorType) -> TensorType:
    return tensor_of(inverse(X).dims[:-2], X.dtype)


@lru_cache(maxsize=1024)
def parse_equation(equation: str) -> tuple[list[str], str]:
    """The inputs' terms and the output's, with `.` for an ellipsis."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    for term in (*left.split(","), right):
        if not _TERM.fullmatch(term):
            raise ShapeError(
                f"{term!r} in the equation {equation!r} must be letters, with at most one '...'"
            )
    terms, output = left.replace("...", ".").split(","), right.replace("...", ".")
    uses = Counter("".join(terms))
    if not arrow:
        return terms, "." + "".join(
            sorted(each for each in uses if uses[each] == 1 and each != ".")
        )
    for letter in output.replace(".", ""):
        if letter not in uses or output.count(letter) > 1:
            fault = "twice" if letter in uses else "but no input has it"
            raise ShapeError(f"the output of {equation!r} has {letter!r} {fault}")
    return terms, output


def _lettered(x: TensorType, term: str) -> tuple[list[tuple[str, int]], TensorType]:
    """Each letter's axis, and the axes under the ellipsis."""
    head, dots, tail = term.partition(".")
    count = len(head) + len(tail)
    if x.rank < count or (x.rank > count and not dots):
        raise ShapeError(
            f"{x} has {x.rank} {'axis' if x.rank == 1 else 'axes'}, but its term "
            f"{term.replace('.', '...')!r} names {count}"
        )
    end = x.rank - len(tail)
    axes = [*zip(head, range(len(head)), strict=True), *zip(tail, range(end, x.rank), strict=True)]
    rest = tensor_of(x.dims[len(head) : end])
    return axes, rest.called(f"the '...' of {x.name.partition(' ')[0]}") if x.name else rest


def _letter_dim(letter: str, places: Sequence[tuple[TensorType, int]]) -> Dim:
    """What the axes of different inputs that share a letter broadcast to."""
    sized = labelled = places[0]
    size, label = sized[0].dims[sized[1]]
    for x, axis in places[1:]:
        if x.labels and x.labels[axis]:
            label, labelled = same_label(*labelled, x, axis), (x, axis)
        merged = broadcast_sizes(size, x.shape[axis])
        if merged is None:
            merged = same_dim(*sized, x, axis, f"Both are {letter!r} in the equation").size
        if merged != size:
            size, sized = merged, (x, axis)
    return Dim(size, label)


@rule("Einsum")
def einsum(*inputs: TensorType, equation: str, uneven_ellipses: bool = False) -> TensorType:
    """NumPy lets each `...` stand for another number of axes, and ONNX does not."""
    terms, output = parse_equation(equation)
    if len(terms) != len(inputs):
        raise ShapeError(f"{equation!r} is for {len(terms)} inputs, not {len(inputs)}")
    places: dict[str, list[tuple[TensorType, int]]] = {}
    rests = []
    for x, term in zip(inputs, terms, strict=True):
        axes, rest = _lettered(x, term)
        rests.append(rest)
        first_axes: dict[str, int] = {}
        for letter, axis in axes:
            first = first_axes.setdefault(letter, axis)
            if first == axis:
                places.setdefault(letter, []).append((x, axis))
            else:
                require_size(x, axis, x.shape[first], f"for the diagonal {letter * 2!r}")
    dims = {letter: (_letter_dim(letter, found),) for letter, found in places.items()}
    filled = [rest for rest in rests if rest.rank]
    for other in filled:
        if other.rank != filled[0].rank and not uneven_ellipses:
            raise ShapeError(f"{filled[0]} and {other} must have the same number of axes")
    batch = broadcast(*rests).dims
    if batch and "." not in output:
        raise ShapeError(f"the output of {equation!r} needs a '...' for the inputs' other axes")
    return tensor_of(
        [dim for letter in output for dim in (batch if letter == "." else dims[letter])],
        inputs[0].dtype,
    )
