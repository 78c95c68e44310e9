"""Holding mypy types against declared ones, wherever arrays are nested in them."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Final, TypeAlias

from mypy import nodes
from mypy.maptype import map_instance_to_supertype
from mypy.subtypes import find_member
from mypy.types import (
    CallableType,
    Instance,
    ProperType,
    TupleType,
    Type,
    TypedDictType,
    TypeVarLikeType,
    TypeVarType,
    UnionType,
    get_proper_type,
)

from shapeful.algebra.binding import Binding
from shapeful.algebra.size import (
    ANY_AXES,
    UNKNOWN,
    Size,
    Variadic,
    substitute,
    symbol,
    symbols_of,
    variadic,
)
from shapeful.algebra.types import Dim, TensorType, join
from shapeful.errors import TensorTypeError
from shapeful_mypy.encoding import (
    ANY,
    NDARRAY,
    NOBODY,
    as_written,
    has_shapes,
    is_array,
    is_shaped,
    names_of,
    owner_of,
    size_of,
    size_places,
    variables_in,
)
from shapeful_mypy.nested import alternatives, rewrite
from shapeful_mypy.python_values import is_size
from shapeful_mypy.scope import Scope

Given: TypeAlias = tuple[str, Type, Type, nodes.Expression | None]
"""A name for messages, the declared type, the actual type, and the expression that has it."""
_Pair: TypeAlias = tuple[str, TensorType, TensorType]
_RENAMED: Final = re.compile(r"(?<=[\w}])'(?![\]\w])")
"""The mark that keeps a caller's name apart from the callee's."""


class Match:
    """One binding of the names in some declared types.

    `is_free` tells which variables are to be bound. The rest are the caller's own sizes, which mypy
    has put into the signature, as for a method of `Linear[n, d]`.
    """

    def __init__(
        self,
        scope: Scope,
        declared: Iterable[Type],
        is_free: Callable[[TypeVarLikeType], bool],
        known: Mapping[str, Size] | None = None,
    ) -> None:
        self._scope, self._is_free = scope, is_free
        self.free_names: Final = {
            name
            for typ in declared
            for v in variables_in(typ)
            if is_free(v)
            for name in names_of(v)
        }
        self.binding = Binding(known)
        self.pairs: Final[list[_Pair]] = []
        self._callbacks: list[tuple[str, CallableType, CallableType]] = []

    def hold(self, given: Iterable[Given]) -> None:
        """Raises a `TensorTypeError` at the first misfit."""
        pairs = [pair for each in given for pair in self._pairs(*each)]
        self.pairs.extend(pairs)
        try:
            self.binding.match(pairs)
        except TensorTypeError as error:
            raise type(error)(_RENAMED.sub("", str(error))) from None
        while self._callbacks:
            self._hold_callback(*self._callbacks.pop())

    def pattern(self, array: ProperType) -> TensorType:
        tensor = self._scope.codec.read_with(array, self._resolve)
        assert tensor is not None
        return tensor

    def applied(self, typ: Type, finish: Callable[[TensorType, str], TensorType]) -> Type:
        """The type with the bound values put in. `finish` sees each array's, and its pattern's."""
        codec = self._scope.codec

        def replace(part: ProperType) -> Type | None:
            if is_array(part):
                if not is_shaped(part):
                    return part
                kind = part.type.fullname
                return codec.write(finish(self.pattern(part), kind), kind)
            if isinstance(part, TypeVarType) and self._is_size_variable(part):
                return codec.write_size(self.binding.size(codec.read_size(part, self._resolve)))
            if isinstance(part, CallableType):
                return self._applied_to_callable(part)
            return None

        return rewrite(typ, replace)

    def _applied_to_callable(self, signature: CallableType) -> Type:
        """Names that are still free are bound when it is called."""
        codec = self._scope.codec
        unbound = codec.for_owner(NOBODY)

        def axis(size: Size) -> Type:
            if isinstance(size, Variadic) or not symbols_of(size) <= self.binding.sizes.keys():
                open_ = not symbols_of(size) & self.binding.sizes.keys()
                return unbound.write_axis(size) if open_ else codec.write_axis(UNKNOWN)
            return codec.write_axis(self.binding.size(size))

        def replace(part: ProperType) -> Type | None:
            if not is_shaped(part):
                return None
            tensor = self.pattern(part)
            if any(str(size) in self.binding.variadics for size in tensor.shape):
                return codec.write(self.binding.apply(tensor), part.type.fullname)
            return codec.write_with(tensor, part.type.fullname, axis)

        return rewrite(signature.copy_modified(variables=[]), replace)

    def _is_size_variable(self, variable: TypeVarType) -> bool:
        return self._is_free(variable) and names_of(variable) <= self.free_names

    def _resolve(self, size: Size, variable: TypeVarLikeType) -> Size:
        if self._is_free(variable):
            return size
        size = self._scope.codec.resolve_here(size, variable)
        if isinstance(size, Variadic):
            if size == ANY_AXES:
                return size
            renamed = variadic(self._apart(size.text)[1:])
            self.binding.variadics[renamed.text] = (Dim(size),)
            return renamed
        names = {name: self._apart(name) for name in symbols_of(size)}
        self.binding.sizes.update({new: symbol(old) for old, new in names.items()})
        return substitute(size, {old: symbol(new) for old, new in names.items()})

    def _apart(self, name: str) -> str:
        return name + "'" if name in self.free_names else name

    def _pairs(
        self, name: str, declared: Type, actual: Type, source: nodes.Expression | None
    ) -> Iterator[_Pair]:
        wanted, given = get_proper_type(declared), get_proper_type(actual)
        evaluator = self._scope.evaluator
        if (displayed := _displayed(name, wanted, source)) is not None:
            # The type of a list or dict has lost what its items differ in.
            for label, part, item in displayed:
                yield from self._pairs(label, part, evaluator.type_of(item) or ANY, item)
            return
        if isinstance(wanted, Instance) and (places := size_places(wanted)):
            yield from self._class_pair(name, wanted, given, places)
        if isinstance(wanted, Instance) and wanted.type.is_protocol and source is not None:
            yield from self._member_pairs(name, wanted, given)
        if isinstance(wanted, UnionType):
            yield from self._best_of(name, alternatives(wanted), given)
        elif is_array(wanted):
            kinds = [each for each in alternatives(given) if _is_kind(each, wanted)]
            tensor = evaluator.of_type(UnionType.make_union(kinds)) if kinds else None
            if isinstance(tensor, TensorType):
                plain = wanted.type.fullname == NDARRAY
                yield name, self.pattern(wanted), tensor._replace(labels=()) if plain else tensor
        elif isinstance(wanted, TypeVarType):
            if self._is_size_variable(wanted):
                size = self._scope.value(source) if source else evaluator.of_type(given)
                if is_size(size):
                    own = self._scope.codec.read_size(wanted, self._resolve)
                    yield name, TensorType(shape=(own,)), TensorType(shape=(size,))
        elif isinstance(given, UnionType):
            # Which of them it is cannot be told, so only one that stands alone says anything.
            items = [each for each in alternatives(given) if has_shapes(each)]
            if len(items) == 1:
                yield from self._pairs(name, wanted, items[0], None)
        elif isinstance(wanted, CallableType):
            if isinstance(given, Instance):
                given = get_proper_type(find_member("__call__", given, given)) or given
            if isinstance(given, CallableType):
                self._callbacks.append((name, wanted, given))
        else:
            for label, part, other in _parts(name, wanted, given):
                yield from self._pairs(label, part, other, None)

    def _class_pair(
        self, name: str, wanted: Instance, given: ProperType, places: list[int]
    ) -> Iterator[_Pair]:
        codec = self._scope.codec
        found = [
            TensorType(shape=tuple(codec.read_size(args[at], codec.resolve_here) for at in places))
            for each in alternatives(given)
            if isinstance(each, Instance) and each.type.has_base(wanted.type.fullname)
            for args in [map_instance_to_supertype(each, wanted.type).args]
        ]
        sizes = tuple(codec.read_size(wanted.args[at], self._resolve) for at in places)
        if not found:
            return
        # As at run time, speak of the fields that have the sizes, where there are such.
        names = [wanted.type.type_vars[at] for at in places]
        sides = [
            Binding(dict(zip(names, each, strict=True))) for each in (sizes, join(found).shape)
        ]
        unseen = set(names)
        for field, tensor in _fields(self._scope, wanted.type):
            if seen := unseen.intersection(map(str, tensor.shape)):
                unseen -= seen
                yield f"{name}.{field}", sides[0].apply(tensor), sides[1].apply(tensor)
        if unseen:
            yield f"{name}: {wanted.type.name}", TensorType(shape=sizes), join(found)

    def _member_pairs(self, name: str, wanted: Instance, given: ProperType) -> Iterator[_Pair]:
        """A protocol's methods are callbacks, which must work for every size that is their own."""
        if isinstance(given, Instance) and given.type.has_base(wanted.type.fullname):
            return
        for member in wanted.type.protocol_members:
            needed = get_proper_type(find_member(member, wanted, wanted))
            found = find_member(member, given, given) if isinstance(given, Instance) else given
            if not isinstance(needed, CallableType) or not has_shapes(needed) or found is None:
                continue
            label = name if member == "__call__" else f"{name}.{member}"
            yield from self._pairs(label, self._with_fixed_names(needed), found, None)

    def _with_fixed_names(self, signature: CallableType) -> Type:
        own = {variable.id for variable in signature.variables if owner_of(variable)}

        def fixed(part: ProperType) -> Type | None:
            if isinstance(part, TypeVarLikeType) and part.id in own:
                return self._scope.codec.write_variable(size_of(part))
            return None

        return rewrite(signature, fixed)

    def _best_of(self, name: str, choices: list[ProperType], given: ProperType) -> Iterator[_Pair]:
        found = [pairs for each in choices if (pairs := list(self._pairs(name, each, given, None)))]
        fitting = []
        for pairs in found if len(found) > 1 else ():
            try:
                self.binding.copy().match(pairs)
            except TensorTypeError:
                continue
            fitting.append(pairs)
        if len(fitting) <= 1 and found:
            yield from (fitting or found)[0]

    def _hold_callback(self, name: str, wanted: CallableType, given: CallableType) -> None:
        own = {variable.id for variable in given.variables}
        codec = self._scope.codec
        inner = Match(self._scope, [given], lambda v: v.id in own or not codec.owns(v))
        passed = [
            self.applied(each, lambda x, _: self.binding.apply(x)) for each in wanted.arg_types
        ]
        try:
            inner.hold(
                (label or "an argument", parameter, argument, None)
                for label, parameter, argument in zip(
                    given.arg_names, given.arg_types, passed, strict=False
                )
            )
        except TensorTypeError as error:
            raise type(error)(f"{name} cannot take what it will be given: {error}") from None
        result = inner.applied(given.ret_type, lambda x, _: inner.binding.apply(x))
        self.hold([(f"the result of {name}", wanted.ret_type, result, None)])


def _fields(scope: Scope, info: nodes.TypeInfo) -> Iterator[tuple[str, TensorType]]:
    for name, member in info.names.items():
        if isinstance(member.node, nodes.Var) and member.type and not member.node.is_inferred:
            tensor = scope.codec.read_with(get_proper_type(member.type), as_written)
            if tensor is not None:
                yield name, TensorType(shape=tensor.shape)


def _is_kind(typ: ProperType, array: Instance) -> bool:
    return isinstance(typ, Instance) and typ.type is array.type


def _displayed(
    name: str, wanted: ProperType, source: nodes.Expression | None
) -> list[tuple[str, Type, nodes.Expression]] | None:
    """The items of a display, each with the type that is declared for it."""
    if isinstance(wanted, TypedDictType) and isinstance(source, nodes.CallExpr):
        fields = dict(zip(source.arg_names, source.args, strict=True))
        if isinstance(getattr(source.callee, "node", None), nodes.TypeInfo) and None not in fields:
            return [
                (f"{name}[{k!r}]", t, fields[k]) for k, t in wanted.items.items() if k in fields
            ]
    if isinstance(source, nodes.DictExpr):
        keyed = [(key.value, item) for key, item in source.items if isinstance(key, nodes.StrExpr)]
        if isinstance(wanted, TypedDictType):
            return [(f"{name}[{k!r}]", wanted.items[k], v) for k, v in keyed if k in wanted.items]
        if isinstance(wanted, Instance) and len(wanted.args) == 2 and not size_places(wanted):
            return [(f"{name}[{key!r}]", wanted.args[1], item) for key, item in keyed]
    if isinstance(source, nodes.ListExpr | nodes.TupleExpr):
        parts: Sequence[Type] = ()
        if isinstance(wanted, TupleType):
            parts = wanted.items
        elif isinstance(wanted, Instance) and len(wanted.args) == 1:
            parts = wanted.args * len(source.items)
        if len(parts) == len(source.items) and nodes.StarExpr not in map(type, source.items):
            return [(f"{name}[{at}]", parts[at], item) for at, item in enumerate(source.items)]
    return None


def _parts(name: str, wanted: ProperType, given: ProperType) -> Iterable[tuple[str, Type, Type]]:
    if isinstance(wanted, TypedDictType) and isinstance(given, TypedDictType):
        shared = (key for key in wanted.items if key in given.items)
        return [(f"{name}[{key!r}]", wanted.items[key], given.items[key]) for key in shared]
    if isinstance(given, TupleType):
        labels = [f"{name}[{index}]" for index in range(len(given.items))]
        if isinstance(wanted, TupleType):
            same = len(wanted.items) == len(labels)
            return zip(labels, wanted.items, given.items, strict=True) if same else ()
        if isinstance(wanted, Instance) and len(wanted.args) == 1:
            return zip(labels, [wanted.args[0]] * len(labels), given.items, strict=True)
    if isinstance(wanted, Instance) and isinstance(given, Instance) and wanted.args:
        if not given.type.has_base(wanted.type.fullname):
            return ()
        args = map_instance_to_supertype(given, wanted.type).args
        return [
            (f"an item of {name}", part, other)
            for at, (part, other) in enumerate(zip(wanted.args, args, strict=False))
            if at not in size_places(wanted)
        ]
    return ()
