"""`Float32[Tensor, "n 3"]` as a value, and `sf.expect`, which takes one."""

from shapeful.algebra import dtypes
from shapeful.algebra.binding import Binding
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import (
    ANY_AXES,
    UNKNOWN,
    CannotTell,
    Variadic,
    is_vague,
    symbol,
    symbols_of,
)
from shapeful.algebra.types import TensorType
from shapeful.analysis import annotations, contracts, findings
from shapeful.analysis.run import Run
from shapeful.analysis.values import Alias, Array, Class, Declared, TypeVariable, Unknown, Value
from shapeful.errors import ShapeError, TensorTypeError
from shapeful.libraries.bridge import type_of
from shapeful.rules import shape_functions


def subscripted(marker: str, run: Run, index: Value) -> Value:
    if type(index) is not tuple or len(index) != 2:
        raise ShapeError(f'write {marker}[Tensor, "n d"], with a type and one string')
    inner, text = _inner(run, index[0]), index[1]
    if inner is None:
        return Unknown("given")
    if marker in shape_functions.NAMES:
        if type(text) is not str:
            raise CannotTell
        shape_functions.paths_used(marker, text)
        return Declared(inner.array, TensorType(), (marker, text))
    declared = parse_shape(text if type(text) is str else "...")
    dims = declared.dims + (inner.type.dims if inner.type.shape != (ANY_AXES,) else ())
    if sum(type(dim.size) is Variadic for dim in dims) > 1:
        raise ShapeError("write at most one of `*name` and `...` in nested annotations")
    if inner.array is not None and inner.array.display == "np.ndarray":
        # An ndarray has no place for labels, so jaxtyping's `rows=3` is only a comment there.
        dims = tuple(dim._replace(label=None) for dim in dims)
    dtype = dtypes.MARKERS[marker] & inner.type.dtype or dtypes.MARKERS[marker]
    return Declared(
        inner.array, TensorType(dtype, denotation=inner.type.denotation).with_dims(dims)
    )


def _inner(run: Run, array: Value) -> Declared | None:
    """What the annotation's first argument says. None if that is no array that we follow."""
    array = annotations.normal(run, array, run.frame.node)
    if type(array) is Declared:
        return array
    options = array.bounds if type(array) is TypeVariable else annotations.alternatives(array)
    classes = [each.origin if type(each) is Alias else each for each in options]
    kinds = [each for each in classes if type(each) is Class and each.display]
    if not kinds and (classes or type(array) is not TypeVariable):
        return None
    return Declared(kinds[0] if len(classes) == 1 else None, TensorType())


def _numbers_only(x: TensorType) -> TensorType:
    shape = (
        e if isinstance(e, int) else ANY_AXES if type(e) is Variadic else UNKNOWN for e in x.shape
    )
    return x._replace(shape=tuple(shape))


def expect(run: Run, value: Value, annotation: Value) -> Value:
    """It is there to relate names that the analysis cannot, so only numbers can be wrong."""
    if type(annotation) is Array:
        raise ShapeError("expect: the value goes first, and the annotation second")
    if type(annotation) is not Declared:
        return value
    declared = _in_this_call(run, annotation)
    findings.excuse_losses(run)
    if type(value) is not Array:
        known = isinstance(value, Unknown) and annotation.array is not None
        return Array(annotation.array, declared) if known and annotation.array else value
    given = type_of(run, value)
    try:
        Binding().match([("the value", _numbers_only(declared), _numbers_only(given))])
    except TensorTypeError:
        try:
            Binding().match([("the value", annotation.type, given)])
        except TensorTypeError as error:
            raise type(error)(f"expect: {error}") from None
    if (declared.rank, declared.variadic_at) == (given.rank, given.variadic_at):
        for new, old in zip(declared.shape, given.shape, strict=True):
            if not is_vague(new) and type(old) is not Variadic and symbols_of(old):
                run.facts.assume_equal(new, old)
    return Array(
        value.cls, contracts.sharpened(declared, given)._replace(dtype=declared.dtype & given.dtype)
    )


def _in_this_call(run: Run, annotation: Declared) -> TensorType:
    """With the names that the function's signature has bound, and new ones for the rest."""
    frame = run.frame
    binding = frame.binding.copy() if frame.binding else Binding()
    binding.sizes |= contracts.braced(run, [annotation])
    # A name that is stated on each turn of a loop, or in each call, is another size each time.
    once = frame.caller is None and not frame.turns
    for name in contracts.names_in(run, [annotation]):
        if name not in binding.sizes:
            binding.sizes[name] = symbol(name) if once else run.found()
    return binding.apply(annotation.type)
