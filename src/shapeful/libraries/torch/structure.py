"""Reshaping, moving axes, repeating, joining and splitting."""

from collections.abc import Sequence
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least, current_facts, equal
from shapeful.algebra.size import (
    ANY_AXES,
    UNKNOWN,
    CannotTell,
    Size,
    Variadic,
    ceil_divide,
    is_vague,
    product,
)
from shapeful.algebra.types import MAX_VALUES, TensorType, join, size_text
from shapeful.analysis.plain import DTypeOf, Many, Value
from shapeful.errors import ShapeError
from shapeful.libraries.arguments import (
    Arrays,
    apply,
    constant,
    is_sequence,
    is_size,
    listed,
    new_shape,
    one_axis,
    reshaped,
    resized,
    shaped,
    size,
)
from shapeful.libraries.numpy import joining, structure
from shapeful.libraries.torch.pointwise import add_in_place, together
from shapeful.libraries.torch.promotion import as_complex, joined, real_part, then
from shapeful.libraries.torch.table import (
    TABLE,
    dtype_named,
    maps,
    one_dim,
    op,
    some_dims,
    spread,
)
from shapeful.rules import find_operator
from shapeful.rules.guards import broadcast_to, require_rank, require_size

RESHAPING: Final = frozenset(("reshape", "Tensor.reshape", "Tensor.view"))
_MAX_PARTS: Final = 8 * MAX_VALUES


def _is_unshaped(operands: Sequence[TensorType]) -> bool:
    return operands[0].shape == (ANY_AXES,)


def _regrouped(x: TensorType, shape: Value) -> TensorType:
    if is_sequence(shape) and any(type(each) is Variadic for each in shape):
        return shaped(*new_shape([UNKNOWN if each == -1 else each for each in shape]))
    sizes = [size(each) for each in listed(shape)]
    if x.variadic_at is not None:
        x = reshaped(x, [UNKNOWN])
    return apply("Reshape", x, constant("shape", sizes), allowzero=1)


@op("reshape", any_rank=_is_unshaped)
def reshape(input: TensorType, *sizes: Value, shape: Value = None) -> TensorType:
    return _regrouped(input, spread(sizes, shape))


def _bits(dtype: dtypes.DType) -> Size:
    name = min(dtype).partition("_")[0]
    return int("".join(filter(str.isdigit, name)) or 8) if len(dtype) == 1 else UNKNOWN


@maps(methods="view", dtype=None, any_rank=_is_unshaped)
def view(input: TensorType, *sizes: Value, size: Value = None, dtype: Value = None) -> Value:
    wanted = spread(sizes, size) if dtype is None else dtype
    if not isinstance(wanted, DTypeOf):
        try:
            return _regrouped(input, wanted).with_dtype(input.dtype)
        except CannotTell:
            # What is not known may be a dtype.
            return TensorType(input.dtype) if isinstance(wanted, Many) else TensorType()
    if input.rank and input.variadic_at is None:
        last = input.shape[-1] * _bits(input.dtype) // _bits(wanted.dtype)
        input = resized(input, input.rank - 1, last)
    return input.with_dtype(dtype_named(wanted))


@maps(methods="view_as reshape_as")
def reshape_as(input: TensorType, other: TensorType) -> TensorType:
    return _regrouped(input, other.shape)


@maps(methods="resize_ resize", any_rank=True)
def resize(input: TensorType, *sizes: Value, size: Value = None) -> TensorType:
    return shaped(*new_shape(spread(sizes, size)))


@maps(methods="resize_as_", any_rank=True)
def resize_as(input: TensorType, the_template: TensorType) -> TensorType:
    return the_template


@op("as_strided as_strided_", any_rank=True)
def as_strided(input: TensorType, size: Value, stride: Value, storage_offset: Value = 0) -> Value:
    return resize(input, size)


@op("flatten ravel")
def flatten(input: TensorType, start_dim: Value = 0, end_dim: Value = -1) -> TensorType:
    start, end = one_dim(input, start_dim), one_dim(input, end_dim)
    if start > end:
        raise ShapeError(f"start_dim {start_dim} comes after end_dim {end_dim} in {input}")
    merged = current_facts().simplify(product(input.shape[start : end + 1]))
    return shaped(*input.shape[:start], merged, *input.shape[end + 1 :])


@op("unflatten")
def unflatten(input: TensorType, dim: Value, sizes: Value) -> TensorType:
    at = one_axis(input, dim)
    axis = shaped(input.shape[at])._replace(name=f"axis {at} of {input}")
    return resized(input, at, *_regrouped(axis, listed(sizes)).shape)


@op("permute")
def permute(input: TensorType, *axes: Value, dims: Value = None) -> TensorType:
    return structure.transpose(input, listed(spread(axes, dims)))


@op("transpose transpose_ swapdims swapdims_")
def transpose(input: TensorType, dim0: Value, dim1: Value) -> TensorType:
    if not (isinstance(dim0, int) and isinstance(dim1, int)):
        return shaped(*[UNKNOWN] * input.rank)
    first, second = one_dim(input, dim0), one_dim(input, dim1)
    return structure.swapaxes(input, first, second) if input.rank else input


@op("swapaxes swapaxes_")
def swapaxes(input: TensorType, axis0: Value, axis1: Value) -> TensorType:
    return transpose(input, axis0, axis1)


@op("t t_")
def transposed(input: TensorType) -> TensorType:
    require_rank(input, 0, 2)
    return structure.transpose(input)


@maps(methods="T H")
def reversed_axes(input: TensorType) -> TensorType:
    return structure.transpose(input)


@maps("adjoint", methods="mT mH adjoint")
def matrix_transpose(input: TensorType) -> TensorType:
    return structure.matrix_transpose(input) if input.rank else input


@op("movedim moveaxis")
def movedim(input: TensorType, source: Value, destination: Value) -> TensorType:
    return structure.moveaxis(input, source, destination) if input.rank else input


@op("unsqueeze unsqueeze_")
def unsqueeze(input: TensorType, dim: Value) -> TensorType:
    at = one_axis(input, dim, input.rank + 1)
    return shaped(*input.shape[:at], 1, *input.shape[at:])


@op("squeeze squeeze_")
def squeeze(input: TensorType, *dims: Value, dim: Value = None) -> TensorType:
    """An axis whose size is not 1 stays, so one that may be 1 leaves the rank open."""
    if not dims and dim is None:
        return structure.squeeze(input)
    forms = [input]
    for at in sorted(some_dims(input, spread(dims, dim)), reverse=True):
        length = input.shape[at]
        if equal(length, 1):
            forms = [resized(each, at) for each in forms]
        elif length != 0 and not at_least(length, 2):
            forms += [resized(each, at) for each in forms]
    return join(forms)


@op("expand broadcast_to", any_rank=_is_unshaped)
def expand(input: TensorType, *sizes: Value, size: Value = None) -> TensorType:
    given = spread(sizes, size)
    wanted = list(given if is_sequence(given) else listed(given))
    if input.variadic_at is not None or any(type(each) is Variadic for each in wanted):
        return shaped(*new_shape([UNKNOWN if each == -1 else each for each in wanted]))
    if len(wanted) < input.rank:
        raise ShapeError(f"{input} has {input.rank} axes, but only {len(wanted)} sizes are given")
    for at in range(-input.rank, 0):
        # A size that is not known can only be the axis's own, unless that is 1.
        if wanted[at] == -1 or (not is_size(wanted[at]) and at_least(input.shape[at], 2)):
            wanted[at] = input.shape[at]
    target = shaped(*new_shape(wanted, "size")).called("size")
    broadcast_to(input, target)
    return target


@maps(methods="expand_as", any_rank=_is_unshaped)
def expand_as(input: TensorType, other: TensorType) -> TensorType:
    return expand(input, other.shape)


@maps("broadcast_tensors", dtype=None)
def broadcast_tensors(*tensors: TensorType) -> Value:
    return structure.broadcast_arrays(*tensors)


@maps("broadcast_shapes", dtype=None)
def broadcast_shapes(*shapes: Value) -> Value:
    tensors = [shaped(*map(size, listed(each))) for each in shapes]
    return together(shaped(), *tensors).shape


@op("tile")
def tile(input: TensorType, *sizes: Value, dims: Value = None) -> TensorType:
    return structure.tile(input, spread(sizes, dims))


@maps(methods="repeat")
def repeat(input: TensorType, *sizes: Value, repeats: Value = None) -> TensorType:
    times = listed(spread(sizes, repeats))
    if len(times) < input.rank:
        raise ShapeError(f"{input} has {input.rank} axes, but only {len(times)} repeats are given")
    return structure.tile(input, times)


@op("repeat_interleave")
def repeat_interleave(
    input: TensorType, repeats: Value, dim: Value = None, *, output_size: Value = None
) -> TensorType:
    result = structure.repeat(input, repeats, dim)
    if output_size is None:
        return result
    return resized(result, 0 if dim is None else one_dim(input, dim), size(output_size))


@op("flip")
def flip(input: TensorType, *axes: Value, dims: Value = None) -> TensorType:
    given = spread(axes, dims)
    return structure.flip(input, given) if input.rank else input


@op("roll")
def roll(input: TensorType, shifts: Value, dims: Value = None) -> TensorType:
    return flip(input, dims)


@op("fliplr flipud tril triu", any_rank=True)
def same_shape(input: TensorType, diagonal: Value = 0) -> TensorType:
    return input


add_in_place("tril triu")


@op("rot90")
def rot90(input: TensorType, k: Value = 1, dims: Value = (0, 1)) -> TensorType:
    return structure.rot90(input, k, dims)


@op("diagonal")
def diagonal(input: TensorType, offset: Value = 0, dim1: Value = 0, dim2: Value = 1) -> Value:
    return structure.diagonal(input, offset, dim1, dim2)


@op("linalg.diagonal")
def last_diagonal(A: TensorType, *, offset: Value = 0, dim1: Value = -2, dim2: Value = -1) -> Value:
    return structure.diagonal(A, offset, dim1, dim2)


@op("diag")
def diag(input: TensorType, diagonal: Value = 0) -> TensorType:
    return structure.diag(input, diagonal)


@op("diagflat")
def diagflat(input: TensorType, offset: Value = 0) -> TensorType:
    return structure.diagflat(input, offset)


@op("diag_embed")
def diag_embed(input: TensorType, offset: Value = 0, dim1: Value = -2, dim2: Value = -1) -> Value:
    require_rank(input, 1)
    square = structure.diagflat(shaped(input.shape[-1]), offset)
    return structure.moveaxis(shaped(*input.shape[:-1], *square.shape), [-2, -1], [dim1, dim2])


@maps(methods="unfold")
def unfold(input: TensorType, dimension: Value, size: Value, step: Value) -> TensorType:
    if not input.rank:
        raise CannotTell
    at = one_axis(input, dimension)
    slid = structure.windows(input, [size], [at])
    return resized(slid, at, ceil_divide(slid.shape[at], new_shape([step], "step")[0]))


@maps("view_as_real", dtype=then(real_part), any_rank=True)
def view_as_real(input: TensorType) -> TensorType:
    return shaped(*input.shape, 2)


@maps("view_as_complex", dtype=then(as_complex))
def view_as_complex(input: TensorType) -> TensorType:
    require_rank(input, 1)
    require_size(input, -1, 2, "for the real and the imaginary part")
    return shaped(*input.shape[:-1])


for _name in ("atleast_1d", "atleast_2d", "atleast_3d"):
    maps(_name, dtype=None)(getattr(structure, _name))


@maps("cat concat concatenate", dtype=joined)
def cat(tensors: Arrays, dim: Value = 0) -> TensorType:
    """torch passes over an empty tensor with one axis, whatever the others' shape."""
    rank = max((each.rank for each in tensors.items), default=0)
    filled = [
        each
        for each in tensors.items
        if each.rank != 1 or at_least(each.shape[0], 1) or (rank == 1 and each.shape != (0,))
    ]
    if tensors.items and not filled:
        return tensors.items[0]
    return joining.joined_along(Arrays(filled, tensors.times), dim)


@maps("stack", dtype=joined)
def stack(tensors: Arrays, dim: Value = 0) -> TensorType:
    return joining.stack(tensors, dim)


for _name in ("vstack", "hstack", "dstack", "column_stack"):
    maps(_name, dtype=joined)(getattr(joining, _name))
TABLE["row_stack"] = TABLE["vstack"]


@op("unbind", dtype=None)
def unbind(input: TensorType, dim: Value = 0) -> Value:
    at = one_axis(input, dim)
    count, item = input.shape[at], resized(input, at)
    return (item,) * count if isinstance(count, int) and count <= _MAX_PARTS else Many(item, count)


def _parts(x: TensorType, at: int, part: Size, count: Size) -> Value:
    """`count` parts of this size, but for the last, which takes what is left."""
    length, simplify = x.shape[at], current_facts().simplify
    if not isinstance(count, int) or count > _MAX_PARTS:
        return Many(resized(x, at, part if equal(length % part, 0) else UNKNOWN), count)
    sizes = [*[part] * (count - 1), length - part * (count - 1)]
    return tuple(resized(x, at, simplify(each)) for each in sizes)


@op("split split_with_sizes", dtype=None)
def split(
    tensor: TensorType,
    split_size_or_sections: Value = None,
    dim: Value = 0,
    *,
    split_size: Value = None,
) -> Value:
    require_rank(tensor, 1)
    at = one_axis(tensor, dim)
    given = split_size if split_size_or_sections is None else split_size_or_sections
    if is_sequence(given):
        sizes = constant("the split", [size(each) for each in listed(given)])
        parts = find_operator("Split").shapes([tensor, sizes], {"axis": at}, len(given))
        return tuple(each.with_dtype(tensor.dtype) for each in parts if type(each) is TensorType)
    if not is_size(given) or given == 0:
        return Many(resized(tensor, at, UNKNOWN))
    length = tensor.shape[at]
    whole = current_facts().simplify(length // given)
    count = whole if equal(length % given, 0) else ceil_divide(length, given)
    return _parts(tensor, at, given, 1 if length == 0 else count)


@op("chunk", dtype=None)
def chunk(input: TensorType, chunks: Value, dim: Value = 0) -> Value:
    require_rank(input, 1)
    at = one_axis(input, dim)
    length, count = input.shape[at], size(chunks)
    if at_least(0, count):
        raise ShapeError(f"chunks is {size_text(count)}, but must be at least 1")
    if length == 0 or equal(length % count, 0):
        return _parts(input, at, length // count, count)
    if isinstance(length, int) and isinstance(count, int):
        return split(input, ceil_divide(length, count), at)
    # A short axis gives fewer parts than were asked for. With two, that takes a length of 1.
    halves = count == 2 and not is_vague(length)
    return _parts(input, at, ceil_divide(length, count), count if halves else UNKNOWN)


@op("tensor_split", dtype=None)
def tensor_split(input: TensorType, indices_or_sections: Value, dim: Value = 0) -> Value:
    parts = joining.array_split(input, indices_or_sections, dim)
    return tuple(parts) if is_sequence(parts) else parts
