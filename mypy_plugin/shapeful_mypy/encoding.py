"""Tensor types as mypy types, and back.

    Tensor[denotation, shape, dtype, labels, contents]      ndarray[shape, dtype[scalar]]

A shape is a tuple type. A number is `Literal[3]`, an unknown size is `Any`, and any other size is a
type variable named by its text (`*batch` is a TypeVarTuple). The variable's `fullname` holds its
owner: the function in which its symbols mean something. Anywhere else it reads as unknown, so a
name that leaks out of a function can never give a wrong shape.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Final, TypeAlias, TypeGuard

from mypy.maptype import map_instance_to_supertype
from mypy.nodes import MypyFile, TypeInfo
from mypy.nodes import TypeAlias as AliasNode
from mypy.types import (
    AnyType,
    Instance,
    LiteralType,
    ProperType,
    TupleType,
    Type,
    TypeOfAny,
    TypeVarId,
    TypeVarLikeType,
    TypeVarTupleType,
    TypeVarType,
    UnionType,
    UnpackType,
    get_proper_type,
)

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.parser import ShapeSyntaxError, parse_size
from shapeful.algebra.size import (
    ANY_AXES,
    UNKNOWN,
    Expr,
    Size,
    Variadic,
    or_one,
    symbol,
    symbols_of,
    variadic,
)
from shapeful.algebra.types import TensorType
from shapeful_mypy.nested import ARRAYS as ARRAYS
from shapeful_mypy.nested import NDARRAY as NDARRAY
from shapeful_mypy.nested import TENSOR as TENSOR
from shapeful_mypy.nested import alternatives, rewrite, within

NUMBERS: Final = "jaxtyping._indirection"
"""The module whose stand-in has the classes of `Codec.write_number`."""
NOBODY: Final = ""
"""The owner of names in an alias or a class's field, which mean something only once bound."""
ANY: Final = AnyType(TypeOfAny.special_form)

SIZES: Final = "shapeful.sizes"
"""In a class's metadata: those of its type variables that its shape strings use."""

_OURS: Final = "shapeful:"
_NUMPY_FAMILIES: Final = {
    "signedinteger": dtypes.INT, "unsignedinteger": dtypes.UINT, "floating": dtypes.FLOAT,
    "complexfloating": dtypes.COMPLEX, "integer": dtypes.INTEGER,
    "inexact": dtypes.FLOAT | dtypes.COMPLEX, "number": dtypes.NUMBER,
}  # fmt: skip
_sizes_by_text: Final[dict[str, Size]] = {}

Resolve: TypeAlias = Callable[[Size, TypeVarLikeType], Size]
"""Says what a variable, which spells the given size, stands for in the place where it is read."""


def is_array(typ: ProperType | None) -> TypeGuard[Instance]:
    return type(typ) is Instance and typ.type.fullname in ARRAYS


def is_shaped(typ: ProperType) -> TypeGuard[Instance]:
    """Whether it is an array that says more than NumPy's own stubs would."""
    if not is_array(typ):
        return False
    if typ.type.fullname == TENSOR:
        return any(type(get_proper_type(arg)) is not AnyType for arg in typ.args)
    shape = get_proper_type(shape_of(typ))
    return type(shape) is TupleType and not (
        shape.items and all(type(get_proper_type(item)) is Instance for item in shape.items)
    )


def size_places(typ: ProperType) -> list[int]:
    """Which type arguments are sizes, for an instance of a class such as `Linear[I, O]`."""
    if type(typ) is not Instance or not typ.args:
        return []
    names = {name for info in typ.type.mro for name in info.metadata.get(SIZES, ())}
    return [at for at, name in enumerate(typ.type.type_vars[: len(typ.args)]) if name in names]


def has_shapes(typ: Type | None) -> bool:
    for part in within(typ) if typ is not None else ():
        if type(part) is Instance and part.args and (is_shaped(part) or size_places(part)):
            return True
    return False


def owner_of(variable: TypeVarLikeType) -> str | None:
    """None for a type variable that the user declared."""
    return variable.fullname[len(_OURS) :] if variable.fullname.startswith(_OURS) else None


def only_in_result(variable: TypeVarType) -> TypeVarType:
    """A `return` must still match it, but elsewhere it fits anything, and is nobody's own."""
    return TypeVarType(variable.name, variable.fullname + "->", variable.id, [], ANY, ANY)


def size_of(variable: TypeVarLikeType) -> Size:
    """The size that a variable spells."""
    text = variable.name
    if isinstance(variable, TypeVarTupleType):
        return variadic(text)
    if owner_of(variable) is None:
        return symbol(text.rpartition(".")[2])
    if text not in _sizes_by_text:
        try:
            size = parse_size(text.removeprefix("#"))
        except ShapeSyntaxError:
            size = UNKNOWN
        _sizes_by_text[text] = or_one(size) if text[0] == "#" else size
    return _sizes_by_text[text]


def shape_of(array: Instance) -> Type:
    at = int(array.type.fullname == TENSOR)
    return array.args[at] if at < len(array.args) else ANY


def variables_in(typ: Type, *, callables: bool = True) -> list[TypeVarLikeType]:
    """The variables that stand in the type's shapes."""
    holders: list[Type] = []
    for part in within(typ, callables=callables):
        if is_array(part):
            if type(shape := get_proper_type(shape_of(part))) is TupleType:
                holders += shape.items
        elif isinstance(part, Instance):
            holders += [part.args[at] for at in size_places(part)]
    return [
        part
        for holder in holders
        if type(holder) is not LiteralType
        for part in ((holder,) if type(holder) is TypeVarType else within(holder))
        if isinstance(part, TypeVarLikeType) and not part.name.isdigit()
    ]


def names_of(variable: TypeVarLikeType) -> frozenset[str]:
    size = size_of(variable)
    return frozenset((size.text,)) if isinstance(size, Variadic) else symbols_of(size)


def names_in(typ: Type) -> set[str]:
    """The symbols and `*names` in the type's shapes."""
    return {name for variable in variables_in(typ) for name in names_of(variable)}


def erase_shapes(typ: Type) -> Type:
    """Forget all that we track, dtypes included."""

    def replace(part: ProperType) -> Type | None:
        if is_array(part):
            return part.copy_modified(args=[ANY] * len(part.args))
        if isinstance(part, Instance) and (places := size_places(part)):
            args = [ANY if at in places else erase_shapes(a) for at, a in enumerate(part.args)]
            return part.copy_modified(args=args)
        return None

    return rewrite(typ, replace)


def as_written(size: Size, variable: TypeVarLikeType) -> Size:
    return size


class _Basics:
    """The types that all functions have in common. Made anew for each, they would fill memory."""

    def __init__(self, builtins: MypyFile) -> None:
        self.int: Final = _instance(builtins, "int")
        self.str: Final = _instance(builtins, "str")
        self.any_tuple: Final = _instance(builtins, "tuple", ANY)
        self.numpy_bound: Final = UnionType([self.int, LiteralType(-1, self.int)])
        self.number: Final = lru_cache(4096)(partial(LiteralType, fallback=self.int))
        self.word: Final = lru_cache(4096)(partial(LiteralType, fallback=self.str))


_basics_of: Final = lru_cache(maxsize=1)(_Basics)


def _instance(module: MypyFile, name: str, *args: Type) -> Instance:
    info = module.names[name].node
    assert isinstance(info, TypeInfo)
    return Instance(info, args)


class Codec:
    """Converts within one function. `declared` holds the user's own TypeVars there, by name."""

    def __init__(
        self,
        modules: Mapping[str, MypyFile],
        owner: str,
        declared: Mapping[str, TypeVarLikeType] | None = None,
    ) -> None:
        self._modules = modules
        self.owner: Final = owner
        self.declared: Final = declared or {}
        self._basics = basics = _basics_of(modules["builtins"])
        self._int, self._any_tuple = basics.int, basics.any_tuple
        self._items: dict[Size, Type] = {}
        self._written: dict[tuple[TensorType, str], Instance] = {}
        self._read: dict[Type, TensorType | None] = {}

    def instance(self, fullname: str, *args: Type) -> Instance:
        module, _, name = fullname.rpartition(".")
        return _instance(self._modules[module], name, *args)

    def for_owner(self, owner: str) -> "Codec":
        return Codec(self._modules, owner)

    def tuple_of(self, items: list[Type]) -> TupleType:
        return TupleType(items, self._any_tuple)

    def owns(self, variable: TypeVarLikeType) -> bool:
        return owner_of(variable) in (self.owner, None)

    def resolve_here(self, size: Size, variable: TypeVarLikeType) -> Size:
        if self.owns(variable) and not variable.id.is_meta_var():
            return size
        return ANY_AXES if isinstance(size, Variadic) else UNKNOWN

    def write(self, tensor: TensorType, kind: str = TENSOR) -> Instance:
        written = self._written.get((tensor, kind))
        if written is None:
            written = self._written[tensor, kind] = self.write_with(tensor, kind, self.write_axis)
            plain = kind == TENSOR and len(tensor.dtype) == 1 and not any(tensor[4:])
            if plain and self.owner != NOBODY and tensor.value is None:
                self._read[written] = tensor
        return written

    def write_with(self, tensor: TensorType, kind: str, axis: Callable[[Size], Type]) -> Instance:
        item = partial(self._write_numpy_axis, axis) if kind == NDARRAY else axis
        shape: Type = TupleType(list(map(item, tensor.shape)), self._any_tuple)
        rankless = len(tensor.shape) == 1 and tensor.shape[0] == ANY_AXES
        if kind == NDARRAY:
            if rankless:
                shape = self._any_tuple
            scalar = self.write_scalar(tensor.dtype)
            # mypy joins two dtypes as `object`, and `[ids, image]` with them, but not two unions.
            # A union of one item would fail one of its assertions.
            scalar = scalar if scalar is ANY else UnionType([scalar, scalar])
            return self.instance(NDARRAY, shape, self.instance("numpy.dtype", scalar))
        denotation = dtype = labels = contents = nothing = self._word(None)
        if tensor.denotation:
            denotation = self._word(tensor.denotation)
        if len(tensor.dtype) == 1:
            dtype = self._word(*tensor.dtype)
        elif (family := dtypes.MARKERS[dtypes.marker_of(tensor.dtype)]) != dtypes.ANY:
            dtype = UnionType([self._word(name) for name in sorted(family)])
        if tensor.labels:
            labels = self.tuple_of(
                [
                    UnpackType(self._any_tuple) if type(size) is Variadic else self._word(label)
                    for size, label in tensor.dims
                ]
            )
        if tensor.value and tensor.dtype <= dtypes.INTEGER:
            sizes = [item if isinstance(item, int | Expr) else UNKNOWN for item in tensor.value]
            contents = self.tuple_of([axis(size) for size in sizes])
        elif tensor.value and all(type(item) is float for item in tensor.value):
            contents = self._word(" ".join(map(repr, tensor.value)))
        elif not rankless and Variadic in map(type, tensor.shape) and ANY_AXES in tensor.shape:
            # Or mypy would take "... h w" for no more than "h w", and drop it from a union.
            contents = self.instance("builtins.object")
        shape = nothing if rankless else shape
        return self.instance(TENSOR, denotation, shape, dtype, labels, contents)

    def _write_numpy_axis(self, axis: Callable[[Size], Type], size: Size) -> Type:
        """mypy joins `int` with a variable as `object`, which an ndarray's shape cannot hold, so a
        list of ndarrays would become a list of objects. Variables bound to a union join safely.
        """
        bound = self._basics.numpy_bound
        if isinstance(size, int):
            return TypeVarType(str(size), _OURS, TypeVarId(-1, namespace=str(size)), [], bound, ANY)
        item = axis(size)
        return item.copy_modified(upper_bound=bound) if type(item) is TypeVarType else item

    def write_axis(self, size: Size) -> Type:
        item = self._items.get(size)
        if item is None:
            item = self._items[size] = self.write_size(size)
        return item

    def write_size(self, size: Size) -> Type:
        if isinstance(size, int):
            return self._basics.number(int(size))
        if size is UNKNOWN:
            return ANY
        if size.text == ANY_AXES.text:
            return UnpackType(self._any_tuple)
        text = size.text.removeprefix("*")
        name = (text, _OURS + self.owner, TypeVarId(-1, namespace=f"{self.owner}:{size.text}"))
        declared = self.declared.get(text)
        if isinstance(size, Variadic):
            if not isinstance(declared, TypeVarTupleType):
                rest = UnpackType(self._any_tuple)
                # With a bound of Any, mypy would let `*a` pass for `*b`.
                bound = self.instance("builtins.tuple", self._int)
                declared = TypeVarTupleType(*name, bound, self._any_tuple, rest)
            return UnpackType(declared)
        if isinstance(declared, TypeVarType):
            return declared
        _sizes_by_text[text] = size
        if size.vague or self.owner == NOBODY:
            # This fits anything in both directions, as Any does, but keeps the text.
            return UnionType([TypeVarType(*name, [], ANY, ANY), ANY])
        return TypeVarType(*name, [], self._int, ANY)

    def write_variable(self, size: Size) -> Type:
        """What replaces a variable in a type, where any `Unpack` is already around it."""
        written = self.write_size(size)
        return written.type if isinstance(written, UnpackType) else written

    def write_scalar(self, dtype: DType) -> Type:
        """NumPy's scalar type for the dtype."""
        name = _scalar_name(dtype)
        found = self._modules["numpy"].names.get(name)
        node = found.node if found else None
        if isinstance(node, TypeInfo):
            argument = self.instance("builtins.bool") if name == "bool" else ANY
            return Instance(node, [argument] * len(node.type_vars))
        return node.target if isinstance(node, AliasNode) else ANY

    def write_number(self, dtype: DType) -> Type:
        """The type of a NumPy scalar that is a value. It passes for a Python number too."""
        name = _scalar_name(dtype)
        known = name in self._modules[NUMBERS].names
        return self.instance(f"{NUMBERS}.{name}") if known else self.write_scalar(dtype)

    def read(self, typ: Type) -> TensorType | None:
        """The type of an array value here, or None. The items of a union are joined by `Scope`."""
        tensor = self._read.get(typ)
        if tensor is None:
            tensor = self._read[typ] = self.read_with(get_proper_type(typ), self.resolve_here)
        return tensor

    def read_with(self, array: ProperType, resolve: Resolve) -> TensorType | None:
        if not isinstance(array, Instance):
            return None
        base = next((info for info in array.type.mro if info.fullname in ARRAYS), None)
        if base is None:
            return None
        # In an alias that is being defined, mypy has not yet filled in the omitted arguments.
        args = (*map_instance_to_supertype(array, base).args, *[ANY] * 5)[:5]
        if base.fullname == NDARRAY:
            return TensorType(self.read_dtype(args[1]), self._read_sizes(args[0], resolve))
        denotation, shape, dtype, labels, contents = map(get_proper_type, args)
        sizes = self._read_sizes(shape, resolve)
        names = frozenset(map(_read_word, alternatives(dtype)))
        words = tuple(map(_read_word, labels.items)) if isinstance(labels, TupleType) else ()
        value: tuple[Size | float, ...] | None = None
        if isinstance(contents, TupleType):
            value = self._read_sizes(contents, resolve)
        elif numbers := _read_word(contents):
            value = tuple(map(float, numbers.split()))
        return TensorType(
            dtypes.ANY & names if names <= dtypes.ANY else dtypes.ANY,
            sizes,
            words if len(words) == len(sizes) and any(words) else (),
            _read_word(denotation),
            value,
        )

    def read_size(self, typ: Type, resolve: Resolve) -> Size:
        item = get_proper_type(typ)
        if isinstance(item, UnionType) and len(item.items) == 2 and ANY in item.items:
            item = get_proper_type(item.items[item.items[0] == ANY])
            if not isinstance(item, TypeVarType) or item.upper_bound != ANY:
                return UNKNOWN
        if isinstance(item, TypeVarType) and item.name.isdigit():
            return int(item.name)
        if isinstance(item, LiteralType):
            return item.value if type(item.value) is int else UNKNOWN
        if isinstance(item, UnpackType):
            item = get_proper_type(item.type)
            if not isinstance(item, TypeVarTupleType):
                return ANY_AXES
        return resolve(size_of(item), item) if isinstance(item, TypeVarLikeType) else UNKNOWN

    def read_dtype(self, typ: Type) -> DType:
        """Of `np.dtype[...]` or of a NumPy scalar."""
        found: DType = frozenset()
        for item in alternatives(typ):
            if not isinstance(item, Instance):
                return dtypes.ANY
            if item.type.fullname == "numpy.dtype":
                found |= self.read_dtype(item.args[0])
            else:
                found |= _scalar_dtype(item)
        return found or dtypes.ANY

    def _read_sizes(self, typ: Type, resolve: Resolve) -> tuple[Size, ...]:
        shape = get_proper_type(typ)
        if not isinstance(shape, TupleType):
            return (ANY_AXES,)
        return tuple(self.read_size(item, resolve) for item in shape.items)

    def _word(self, text: str | None) -> Type:
        return ANY if text is None else self._basics.word(text)


def _read_word(typ: Type) -> str | None:
    proper = get_proper_type(typ)
    return proper.value if type(proper) is LiteralType and type(proper.value) is str else None


def _scalar_name(dtype: DType) -> str:
    names = [*dtype] if len(dtype) == 1 else [n for n, d in _NUMPY_FAMILIES.items() if dtype <= d]
    return names[0] if names else ""


def _scalar_dtype(scalar: Instance) -> DType:
    """NumPy's stubs spell float32 as `floating[_32Bit]`, and float64 as a class of its own."""
    module, _, name = scalar.type.fullname.rpartition(".")
    if module not in ("numpy", NUMBERS):
        return dtypes.ANY
    family = _NUMPY_FAMILIES.get(name)
    if family is None:
        return dtypes.BY_NAME.get(name, dtypes.ANY)
    width = get_proper_type(scalar.args[0]) if scalar.args else None
    bits = width.type.name.strip("_Bit") if isinstance(width, Instance) else ""
    if not bits.isdigit():
        return family
    stems = {"int": 1, "uint": 1, "float": 1, "complex": 2}
    return family & {f"{stem}{int(bits) * parts}" for stem, parts in stems.items()} or family
