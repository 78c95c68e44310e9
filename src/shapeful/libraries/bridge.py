"""Between the interpreter's values and the plain ones that tables work on.

    table_function("numpy.zeros", partial(TABLE.call, "zeros"), kind)

The arguments become plain, the table gives a plain result, and that becomes arrays of the class
that `kind` picks.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Final, TypeAlias

from shapeful.algebra import dtypes
from shapeful.algebra.facts import at_least, equal
from shapeful.algebra.size import (
    ANY_AXES,
    SIGNED,
    UNKNOWN,
    CannotTell,
    Expr,
    Size,
    Variadic,
    rank_of,
    substitute,
    symbols_of,
    variadic,
)
from shapeful.algebra.types import TensorType, ValueType, join
from shapeful.analysis import abandoning, containers, findings, iteration, paths
from shapeful.analysis.plain import OPAQUE, DTypeOf, Many, Ratio
from shapeful.analysis.report import Loss
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    BOOL,
    FLOAT,
    INT,
    ITEMS,
    ITERATOR,
    LIST,
    TUPLE,
    UNKNOWN_KEYWORDS,
    Array,
    Builtin,
    Class,
    Either,
    Key,
    Obj,
    Range,
    Spread,
    Unknown,
    Value,
    is_size,
    primitive,
)
from shapeful.rules.ranks import Inputs, over_ranks
from shapeful.rules.suspicions import misordered_reshape, outer_broadcast

DTYPE: Final = Key("dtype")
"""Of a class that names a dtype, as `np.float32` does."""
AXES: Final = Key("axes")
"""Of an array with `...`: the name that those axes got when its shape was read."""

Rule: TypeAlias = Callable[[Sequence[Value], Mapping[str, Value]], Value]
Kind: TypeAlias = Callable[[TensorType], Class]

_AS_THEY_ARE: Final = frozenset(
    (int, bool, float, complex, str, Expr, Ratio, type(None), type(...))
)
_PYTHON_DTYPES: Final = {FLOAT: dtypes.FLOAT64, INT: dtypes.INT64, BOOL: dtypes.BOOL}
_MAX_DEPTH: Final = 64
_WRITES_AN_AXIS: Final = frozenset(
    ("newaxis", "Unsqueeze", "unsqueeze", "expand_dims", "Reshape", "reshape", "view")
)


def type_of(run: Run, array: Array) -> TensorType:
    """With all that the facts say of its rank and its sizes."""
    tensor = array.type
    if not run.facts.has_equations:
        return tensor
    if (at := tensor.variadic_at) is not None:
        axes = containers.expanded((array.slots.get(AXES, tensor.shape[at]),))
        if Variadic not in map(type, axes):
            tensor = tensor.with_dims([*tensor.dims[:at], *axes, *tensor.dims[at + 1 :]])
    shape = tuple(e if type(e) is not Expr else _simplified(run, e) for e in tensor.shape)
    return tensor if shape == tensor.shape else tensor._replace(shape=shape)


def _simplified(run: Run, size: Expr) -> Size:
    """Anything is better than a found size."""
    return run.facts.resolved(size) if size.vague else run.facts.simplify(size)


def plain(run: Run, value: Value, depth: int = 0) -> Value:
    value = primitive(value)
    kind = type(value)
    if kind is Array:
        return type_of(run, value)
    if kind is Expr and run.facts.has_equations:
        return _simplified(run, value)
    if kind in _AS_THEY_ARE or isinstance(value, DTypeOf):
        return value
    if depth > _MAX_DEPTH or (depth > 1 and kind is Obj and not run.step()):
        return OPAQUE
    if kind is tuple:
        return tuple([plain(run, each, depth + 1) for each in containers.expanded(value)])
    if kind is Variadic:
        return ANY_AXES if value.text.startswith("*?") else value
    if kind is Many:
        return Many(plain(run, value.item, depth + 1), value.count)
    if kind is slice:
        return slice(*(_bound(run, each) for each in (value.start, value.stop, value.step)))
    if kind is Class:
        dtype = value.slots.get(DTYPE) or _PYTHON_DTYPES.get(value)
        return DTypeOf(dtype) if dtype else OPAQUE
    if kind is Either:
        options = [plain(run, each, depth + 1) for each in value.options]
        return join(options) if all(type(each) is TensorType for each in options) else OPAQUE
    if kind is Range or (kind is Obj and LIST in value.cls.mro):
        items = plain(run, iteration.items_of(run, value), depth + 1)
        return list(items) if type(items) is tuple else items
    if kind is Obj and TUPLE in value.cls.mro:
        return plain(run, value.slots[ITEMS], depth + 1)
    if kind is Obj and value.cls is ITERATOR:
        # Few calls take one, and none of them gives the shape that a list would.
        return OPAQUE
    return OPAQUE


def _bound(run: Run, value: Value) -> Value:
    return plain(run, containers.as_index(value) if type(value) is Array else value)


def lifted(run: Run, result: Value, kind: Kind, loss: Callable[[], Loss]) -> Value:
    """A table's result as the interpreter's value."""
    if type(result) is TensorType:
        known = findings.is_known(result)
        if result.shape != (ANY_AXES,):
            abandoning.note_progress(run)
        return Array(
            kind(result),
            result._replace(name="") if result.name else result,
            None if known else loss(),
        )
    if result is OPAQUE:
        return Unknown("lost", loss())
    if type(result) is Many:
        return Many(lifted(run, result.item, kind, loss), result.count)
    if type(result) in (tuple, list):
        items = tuple([lifted(run, each, kind, loss) for each in result])
        return items if type(result) is tuple else run.list_of(items)
    return result


def inherited_loss(values: Sequence[Value], depth: int = 0) -> Loss | None:
    """Where the first argument that is not known in full was lost."""
    for value in values:
        if type(value) is Array or isinstance(value, Unknown):
            if value.loss:
                return value.loss
        elif depth < 2:
            items = value.slots.get(ITEMS) if type(value) is Obj else value
            inner = (items.item,) if type(items) is Many else items
            if type(inner) is tuple and (found := inherited_loss(inner, depth + 1)):
                return found
    return None


def table_function(
    name: str,
    rule: Rule,
    kind: Kind,
    *,
    reshapes: bool = False,
    broadcasts: bool = False,
    is_property: bool = False,
) -> Builtin:
    """`reshapes` and `broadcasts` turn on the suspicions about its first one or two arguments."""

    def handler(run: Run, /, *args: Value, **kwargs: Value) -> Value:
        return apply(run, name, rule, kind, args, kwargs, reshapes=reshapes, broadcasts=broadcasts)

    return Builtin(name, handler, spreads=True, is_property=is_property)


def apply(
    run: Run,
    name: str,
    rule: Rule,
    kind: Kind,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    *,
    reshapes: bool = False,
    broadcasts: bool = False,
) -> Value:
    paths.may_raise(run, understood=True)
    if UNKNOWN_KEYWORDS in kwargs:
        raise CannotTell
    plains = [_spread(run, each) if type(each) is Spread else plain(run, each) for each in args]
    keywords = {key: plain(run, each) for key, each in kwargs.items()}
    result = with_batch_sizes(rule, _without_minus_one(plains) if reshapes else plains, keywords)
    word = name.rpartition(".")[2].strip("_")
    arrays = reshapes and type(result) is type(plains[0]) is TensorType
    if arrays and (text := misordered_reshape(plains[0], result)):
        findings.suspect(run, "reshape-order", f"{word}: {text}")
    if broadcasts:
        _check_broadcast(run, word, plains[:2])
    given = [*args, *kwargs.values()]
    value = lifted(
        run, result, kind, lambda: inherited_loss(given) or run.loss(_reason(word, result))
    )
    if isinstance(value, Unknown) or (type(value) is Array and value.loss):
        paths.may_raise(run)
    if type(value) is Array and value.loss and not _declared_open(given):
        findings.lose(run, value.loss, f"{word} gives {value.type}, which is not known in full")
    return value


def _spread(run: Run, value: Spread) -> Value:
    """Sizes of an unknown number, as in `x.reshape(*shape, 3)`."""
    if value.counting and _stars(value.counting):
        return value.counting
    if not (is_size(value.items.item) or isinstance(value.items.item, Unknown)):
        raise CannotTell
    return ANY_AXES


def _without_minus_one(values: list[Value]) -> list[Value]:
    """An int that may be -1 is not the size that a reshape gives, unless another rules that out."""
    listed = len(values) == 2 and type(values[1]) in (tuple, list)
    sizes = values[1] if listed else values[1:]
    unsure = [e for e in sizes if type(e) is Expr and SIGNED in e.text and not at_least(e, 0)]
    loose = [a for a in unsure if sum(bool(a.symbols & b.symbols) for b in unsure) == 1]
    if not loose or any(type(each) is int and each == -1 for each in sizes):
        return values
    sizes = [(-1 if len(loose) == 1 else UNKNOWN) if each in loose else each for each in sizes]
    return [values[0], *([tuple(sizes)] if listed else sizes)]


def _reason(word: str, result: Value) -> str:
    if result is OPAQUE:
        return f"this use of `{word}` has no rule"
    return f"the result of `{word}` depends on data, or on values that are not known"


def _declared_open(values: Sequence[Value]) -> bool:
    """Whether an argument has an axis that its annotation leaves open, or that a join did."""
    return any(type(e) is Array and not e.loss and not findings.is_known(e.type) for e in values)


def _check_broadcast(run: Run, word: str, operands: Sequence[Value]) -> None:
    tensors = [each for each in operands if type(each) is TensorType and not each.literal]
    if len(tensors) != 2:
        return
    for a, b in (tensors, tensors[::-1]):
        if (text := outer_broadcast(a, b)) and not _writes_an_axis(
            findings.visible_frame(run).node
        ):
            findings.suspect(run, "outer-broadcast", f"{word}: {text}")
    if (at := a.variadic_at) is not None and (other := b.variadic_at) is not None:
        stars = (b.shape[other], a.shape[at])
        named = all(str(each)[1:].isidentifier() for each in stars)
        if named and at - a.rank == other - b.rank and not equal(*map(rank_of, stars)):
            findings.fail(run, "shape", f"{word}: {b} has {stars[0]}, but {a} has {stars[1]}")


def _writes_an_axis(node: ast.AST) -> bool:
    """Then every pair is meant, as in `x[:, None] - x`."""
    return any(
        (type(part) is ast.Constant and part.value is None)
        or getattr(part, "attr", None) in _WRITES_AN_AXIS
        for part in ast.walk(node)
    )


def _stars(value: Value) -> set[Size]:
    """The runs of axes that a value holds, or whose number it mentions."""
    if type(value) in (tuple, list):
        return {star for each in value for star in _stars(each)}
    if type(value) is Range:
        return _stars((value.start, value.stop))
    if type(value) is Expr and "?#*" in value.text:
        return {variadic(name[3:]) for name in symbols_of(value) if name.startswith("?#*")}
    return {value} if type(value) is Variadic else set()


def with_batch_sizes(rule: Rule, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """The rule's result, where `(*x.shape[:-1], 4)` or `x.ndim - 1` may rest on a `*batch`."""
    values = [*args, *kwargs.values()]
    stars = _stars(values)
    if not stars:
        return rule(args, kwargs)
    star = next(iter(stars))

    def run_rule(changed: list[Value], count: int) -> Value:
        return rule(
            changed[: len(changed) - count],
            dict(zip(kwargs, changed[len(changed) - count :], strict=True)),
        )

    def for_rank(inputs: Inputs) -> Sequence[ValueType]:
        *tensors, axes = inputs
        assert isinstance(axes, TensorType)
        mixed = [
            each if tensor is None else tensor for each, tensor in zip(values, tensors, strict=True)
        ]
        result = run_rule(list(_expanded(mixed, star, axes.shape)), len(kwargs))
        if not isinstance(result, TensorType):
            raise CannotTell
        return [result]

    if len(stars) == 1 and star != ANY_AXES and "?" not in str(star):
        tensors = [each if type(each) is TensorType else None for each in values]
        try:
            return over_ranks(for_rank, [*tensors, TensorType(shape=(star,))])[0]
        except CannotTell:
            pass
    args = [ANY_AXES if type(each) is Range else each for each in args]
    if Variadic in map(type, args):
        # `x.reshape(*shape, 3)` is `x.reshape((*shape, 3))`.
        head = [each for each in args[:1] if type(each) is TensorType]
        return rule([*head, tuple(args[len(head) :])], kwargs)
    return rule(args, kwargs)


def _expanded(items: Sequence[Value], star: Size, axes: tuple[Size, ...]) -> list[Value]:
    found: list[Value] = []
    for item in items:
        if type(item) in (tuple, list):
            found.append(type(item)(_expanded(item, star, axes)))
        elif type(item) is Variadic:
            found += axes
        elif type(item) is Range:
            bounds = _expanded((item.start, item.stop, item.step), star, axes)
            if {*map(type, bounds)} != {int}:
                raise CannotTell
            found += range(*bounds)
        else:
            found.append(substitute(item, {f"?#{star}": len(axes)}) if type(item) is Expr else item)
    return found


def unknown_sizes(value: Value) -> Value:
    """For a rule that cannot take a run of axes among a tuple's sizes."""
    starred = type(value) in (tuple, list) and Variadic in map(type, value)
    return Many(UNKNOWN) if starred else value
