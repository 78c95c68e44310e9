"""The types of einops' calls, which are the same for the arrays of every library."""

from collections.abc import Mapping, Sequence
from string import ascii_letters
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import ANY_AXES, UNKNOWN, CannotTell, Size, product, total
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import Many, Value
from shapeful.errors import DTypeError, ShapeError
from shapeful.libraries.arguments import apply, array_of, is_sequence, listed, shaped, signed, size
from shapeful.libraries.einops.patterns import (
    REST,
    matched,
    names_in,
    parse,
    parts_of,
    shape_of,
    sides,
)
from shapeful.libraries.table import Table
from shapeful.rules.guards import require_rank, require_size, shared_dims
from shapeful.rules.ranks import over_ranks


def _common(*arrays: TensorType) -> DType:
    """Libraries differ in how they promote, so only arrays of one dtype give a known one."""
    return arrays[0].dtype if len({each.dtype for each in arrays}) == 1 else dtypes.ANY


TABLE: Final = Table("", lambda value: array_of(value, _common), lambda _: dtypes.ANY)


def _text(pattern: Value) -> str:
    if not isinstance(pattern, str):
        raise CannotTell
    return pattern


def _require_none(parts: Sequence[str | int], where: str, pattern: str) -> None:
    if parts:
        raise ShapeError(f"{parts[0]} is only on the {where} of {pattern!r}")


def _moved(
    x: TensorType, pattern: str, sizes: Mapping[str, Value], *, drops: bool, adds: bool
) -> TensorType:
    left, right = sides(pattern)
    before, after = names_in(left), names_in(right)
    if not drops:
        _require_none([part for part in parts_of(left) if part not in after], "left", pattern)
    new = [part for part in parts_of(right) if part not in before]
    if adds:
        new = [part for part in new if isinstance(part, str) and part not in sizes]
    _require_none(new, "right" + ", with no size," * adds, pattern)
    if unused := [name for name in sizes if name not in before + after]:
        raise ShapeError(f"{unused[0]} is given a size, but is not in {pattern!r}")
    given = {name: size(value) for name, value in sizes.items()}

    def move(arrays: Sequence[object]) -> list[TensorType]:
        assert isinstance(arrays[0], TensorType)
        return [shaped(*shape_of(right, matched(arrays[0], left, given)), dtype=x.dtype)]

    result = over_ranks(move, [x], len(left))[0]
    assert isinstance(result, TensorType)
    return result


@TABLE.maps("rearrange", any_rank=True)
def rearrange(tensor: TensorType, pattern: Value, **sizes: Value) -> TensorType:
    return _moved(tensor, _text(pattern), sizes, drops=False, adds=False)


@TABLE.maps("repeat", any_rank=True)
def repeat(tensor: TensorType, pattern: Value, **sizes: Value) -> TensorType:
    return _moved(tensor, _text(pattern), sizes, drops=False, adds=True)


def _summed(dtype: DType) -> DType:
    """NumPy adds unsigned integers up in uint64, and torch in int64."""
    if dtype.isdisjoint(dtypes.INTEGER | dtypes.BOOL):
        return dtype
    return dtype | dtypes.INT64 | ({"uint64"} if dtype & dtypes.UINT else set())


@TABLE.maps("reduce", dtype=None, any_rank=True)
def reduce(tensor: TensorType, pattern: Value, reduction: Value, **sizes: Value) -> TensorType:
    if reduction in ("rearrange", "repeat"):
        raise CannotTell
    result = _moved(tensor, _text(pattern), sizes, drops=True, adds=False)
    left, right = sides(_text(pattern))
    dropped = set(parts_of(left)).difference(names_in(right))
    # With nothing to reduce, the array is only rearranged.
    dtype, surely = tensor.dtype, bool(dropped - {REST})
    if not dropped or reduction in ("min", "max"):
        return result
    if reduction == "mean":
        if surely and dtype.isdisjoint(dtypes.FLOAT | dtypes.COMPLEX):
            raise DTypeError(f"{tensor} is {dtypes.describe(dtype)}, but a mean needs floats")
        return result
    if reduction in ("any", "all"):
        # torch keeps uint8.
        return result.with_dtype(dtypes.BOOL | (dtype & dtypes.UINT8 if surely else dtype))
    return result.with_dtype(_summed(dtype) if reduction in ("sum", "prod") else dtypes.ANY)


def _equation(pattern: str) -> str:
    """The pattern with a letter for each name: its initial where that is free, for the messages."""
    inputs, arrow, output = pattern.partition("->")
    if not arrow:
        raise ShapeError(f"{pattern!r} must have one '->'")
    letters = {REST: REST}
    terms = []
    for side in map(parse, [*inputs.split(","), output]):
        if len(names_in(side)) != len(side) or len(parts_of(side)) != len(side):
            raise ShapeError(f"{pattern!r} may hold only names and '...'")
        for name in names_in(side):
            free = [
                c for c in name + ascii_letters if c in ascii_letters and c not in letters.values()
            ]
            if name not in letters and not free:
                raise CannotTell
            letters[name] = letters.get(name) or free[0]
        terms.append("".join(letters[name] for name in names_in(side)))
    return f"{','.join(terms[:-1])}->{terms[-1]}"


def _contracted(*operands: TensorType, subscripts: Value) -> TensorType:
    return apply("Einsum", *operands, equation=subscripts, uneven_ellipses=True)


def _einsum(args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if len(args) < 2 or kwargs:
        raise CannotTell
    contract = TABLE.entry(_contracted, lambda *arrays: _summed(_common(*arrays)))
    return contract(args[:-1], {"subscripts": _equation(_text(args[-1]))})


TABLE["einsum"] = _einsum


def _around_star(pattern: Value) -> tuple[int, int]:
    """How many axes come before the `*`, and how many after."""
    names = _text(pattern).split()
    if names.count("*") != 1:
        raise ShapeError(f"{pattern!r} must have one '*'")
    return names.index("*"), len(names) - names.index("*") - 1


@TABLE.maps("pack", dtype=None, any_rank=True)
def pack(tensors: Value, pattern: Value) -> Value:
    before, after = _around_star(pattern)
    items, times = ([tensors.item], tensors.count) if isinstance(tensors, Many) else (tensors, 1)
    given = items if is_sequence(items) else []
    arrays = [TABLE.named(each, f"tensors[{at}]") for at, each in enumerate(given)]
    if not arrays or any(each.variadic_at is not None for each in arrays):
        return shaped(*[UNKNOWN] * (before + 1 + after)), Many(Many(UNKNOWN))
    flat, packed = [], []
    for x in arrays:
        require_rank(x, before + after)
        middle = x.shape[before : x.rank - after]
        packed.append(middle)
        flat.append(
            x._replace(shape=(*x.shape[:before], product(middle), *x.shape[x.rank - after :]))
        )
    shape = [dim.size for dim in shared_dims(flat, apart=before)]
    shape[before] = total([product(middle) for middle in packed]) * times
    shapes = packed if times == 1 else Many(packed[0], times)
    return shaped(*shape, dtype=_common(*arrays)), shapes


@TABLE.maps("unpack", dtype=None, any_rank=True)
def unpack(tensor: TensorType, packed_shapes: Value, pattern: Value) -> Value:
    before, after = _around_star(pattern)
    if tensor.variadic_at is not None:
        tensor = tensor._replace(shape=(UNKNOWN,) * (before + 1 + after))
    require_rank(tensor, before + 1 + after, before + 1 + after)

    def part(middle: Sequence[Size]) -> TensorType:
        shape = (*tensor.shape[:before], *middle, *tensor.shape[before + 1 :])
        return shaped(*shape, dtype=tensor.dtype)

    if not is_sequence(packed_shapes):
        return Many(part([ANY_AXES]))
    middles = [[signed(each) for each in listed(shape)] for shape in packed_shapes]
    fixed = total([product(middle) for middle in middles if -1 not in middle])
    open_ones = [middle for middle in middles if -1 in middle]
    if not open_ones and middles:
        require_size(tensor, before, fixed, "for these packed shapes")
    for middle in open_ones:
        middle[middle.index(-1)] = (tensor.shape[before] - fixed) // -product(middle)
    return list(map(part, middles))


def parse_shape(x: TensorType, pattern: str) -> dict[str, Size]:
    """The size of each named axis. Its result is a dict, so it is not in the table."""
    side = parse(pattern)
    if x.variadic_at is not None:
        return dict.fromkeys([name for name in names_in(side) if name not in ("_", REST)], UNKNOWN)
    lengths = matched(x.called("x"), side, {})
    return {name: sizes[0] for name, sizes in lengths.items() if name not in ("_", REST)}
