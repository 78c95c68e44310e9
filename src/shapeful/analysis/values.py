"""What the interpreter computes with.

A value that cannot change stands for itself: None, a number, a string, a slice or a tuple. An int
that is not known is a size such as `n+1`, such a float is NaN, and a tuple of unknown length is
`Many`. All that can change is an `Obj`, whose slots are written through the heap.

    x = 3 if flag else 4          # the size `_`
    y = None if flag else [x]     # Either(None, Obj(list))
    z = compiled_function(y)      # Unknown
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, Final, Literal, TypeAlias

from shapeful.algebra.size import Expr, Size, Variadic
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import Many, Ratio
from shapeful.analysis.report import Loss

if TYPE_CHECKING:
    from shapeful.analysis.sources import Source

Value: TypeAlias = Any
Origin: TypeAlias = Literal["given", "outside", "lost"]
Fact: TypeAlias = tuple[Literal["==", "!=", ">="], Size, Size]


class Key:
    """A slot that is not an attribute."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


MISSING: Final = Key("missing")
"""What an empty slot reads as."""
ALIVE: Final = Key("alive")
"""Written when an object is made, so that a join can tell that one path alone has it."""
ITEMS: Final = Key("items")
"""A tuple or `Many` for a list, and `Entries` for a dict or a set. See also `iteration`."""
POSITION: Final = Key("position")
"""How many items an iterator has given, or None once it has ended."""
EXPOSED: Final = Key("exposed")
"""An unknown value may be this object, or hold it."""
TYPE: Final = Key("type")
"""An array's `TensorType`."""
OPEN: Final = Key("open")
"""Code that was not followed may have added attributes."""
PRIMITIVE: Final = Key("primitive")
"""The int or string that an instance of a subclass, such as an IntEnum, is."""
RESULT: Final = Key("result")
SIZES: Final = Key("sizes")
"""What an instance's size parameters stand for."""
ELEMENT: Final = Key("element")
"""Of a list with an annotation: what each item must be, and the binding of the names in that."""
CLASS: Final = Key("class")
"""In the scope of a class's body, the class that it became."""
FROZEN: Final = Key("frozen")
"""The instance's attributes cannot be set, as those of a frozen dataclass."""
INEXACT: Final = Key("inexact")
"""The instance was made from an annotation, so its real class may be a subclass."""


class Unknown:
    """A value of which at most the class is known.

    It is `given` if it comes from the parameters of the function being checked, `outside` if from
    the world, and `lost` if it is a function of known values that the analysis could not work out.
    """

    __slots__ = ("cls", "loss", "origin")

    def __init__(
        self, origin: Origin = "outside", loss: Loss | None = None, cls: Class | None = None
    ) -> None:
        self.origin, self.loss, self.cls = origin, loss, cls

    def derived(self, cls: Class | None = None) -> Unknown:
        """Something that is computed from this."""
        if type(self) is Unknown and self.cls is cls:
            return self
        return Unknown(self.origin, self.loss, cls)


class External(Unknown):
    """A name in a package whose source is not followed, such as `os.getpid`."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name


class Test(Unknown):
    """A bool that depends on sizes or on data, with what holds if it is true and if it is false."""

    __slots__ = ("no", "yes")

    def __init__(self, yes: tuple[Fact, ...] = (), no: tuple[Fact, ...] = ()) -> None:
        super().__init__("given", None, BOOL)
        self.yes, self.no = yes, no


@dataclass(frozen=True, slots=True, eq=False)
class Either:
    """One of a few values that have no common description."""

    options: tuple[Value, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Entries:
    """A dict's contents. An entry that only some paths have is `Either` its value or `MISSING`."""

    known: Mapping[Value, Value]
    rest: Value = MISSING
    """The value under any other key, if there may be others."""
    ordered: bool = True
    """False if paths have added the keys in different orders."""


@dataclass(frozen=True, slots=True)
class Range:
    start: Size
    stop: Size
    step: Size


@dataclass(frozen=True, slots=True)
class Pending:
    """The contents of a generator that has not started. `run` calls its argument for each item."""

    run: Callable[[Callable[[Value], None]], None]
    holds: tuple[Value, ...] = ()
    """Its function and its arguments: what it can change or yield."""


@dataclass(frozen=True, slots=True)
class Live:
    """Contents that follow a list or a dict as it changes. `read` gives a tuple or `Many`."""

    read: Callable[[], Value]


@dataclass(frozen=True, slots=True)
class Spread:
    """`*items` among a call's arguments, where their number is not known."""

    items: Many
    counting: Range | None = None
    """If they are those of a range."""


UNKNOWN_KEYWORDS: Final = "**"
"""Among a call's keywords, the value of those whose names are not known."""


class Obj:
    __slots__ = ("cls", "parts", "slots", "summary", "twins")

    def __init__(self, cls: Class, slots: dict[Any, Value]) -> None:
        self.cls, self.slots = cls, slots
        self.twins: tuple[Obj, ...] = ()
        """Objects that this one may really be, since a join has merged them."""
        self.parts: tuple[Obj, ...] = ()
        """Those of its twins that it was merged from."""
        self.summary = False
        """It stands for several objects at once, such as all the rows of a long list."""


class Array(Obj):
    """An array of any library. Its class says which."""

    __slots__ = ("loss",)

    def __init__(self, cls: Class, type: TensorType, loss: Loss | None = None) -> None:
        self.cls, self.slots, self.twins, self.summary = cls, {TYPE: type}, (), False
        self.parts, self.loss = (), loss
        """Where the unknown part of its type was lost."""

    @property
    def type(self) -> TensorType:
        found: TensorType = self.slots[TYPE]
        return found


class Namespace(Obj):
    """`vars(owner)`: a dict whose entries are the owner's attributes."""

    __slots__ = ("owner",)

    def __init__(self, owner: Obj) -> None:
        super().__init__(DICT, {})
        self.owner = owner


class Scope(Obj):
    """Variables: those of a call, a comprehension, a class body or a module."""

    __slots__ = (
        "captured", "declared", "finished", "is_class", "is_comprehension", "module", "outer",
        "parent",
    )  # fmt: skip

    def __init__(
        self, slots: dict[Any, Value], parent: Scope | None, module: Module, is_class: bool = False
    ) -> None:
        self.cls, self.slots, self.twins, self.summary = OBJECT, slots, (), False
        self.parent, self.module, self.is_class = parent, module, is_class
        self.outer: dict[str, Scope] | None = None
        """Where each `global` and `nonlocal` name lives."""
        self.declared: dict[str, Annotation] | None = None
        self.captured = self.finished = self.is_comprehension = False

    def closure(self) -> Scope:
        """What a function that is defined here sees."""
        scope = self
        while scope.is_class and scope.parent:
            scope = scope.parent
        outer: Scope | None = scope
        while outer and not outer.captured:
            outer.captured, outer = True, outer.parent
        return scope


class Module(Scope):
    __slots__ = ("name", "source", "stars")

    def __init__(self, name: str, source: Source) -> None:
        super().__init__({}, None, self)
        self.cls, self.name, self.source = MODULE, name, source
        self.stars: list[str] = []
        """The modules of its `from ... import *`."""


class Lazy:
    """An import or a definition that is worked out when it is first used."""

    __slots__ = ("compute", "value")

    def __init__(self, compute: Callable[[], Value]) -> None:
        self.compute: Callable[[], Value] | None = compute
        self.value: Value = Unknown()

    def force(self) -> Value:
        compute, self.compute = self.compute, None
        if compute is not None:
            self.value = compute()
        return self.value


@dataclass(slots=True, eq=False)
class Annotation:
    """An annotation as it is written. It is evaluated only if something needs it."""

    node: ast.expr
    scope: Scope
    value: Value = MISSING


class Class(Obj):
    __slots__ = (
        "annotations", "bases", "complete", "display", "installed", "mro", "name", "node",
        "size_names", "subclasses",
    )  # fmt: skip

    def __init__(self, name: str, *bases: Class, complete: bool = True, display: str = "") -> None:
        """Without a `node` it is a library's, and `name` is dotted, as in `numpy.ndarray`."""
        self.slots, self.twins, self.summary = {}, (), False
        self.name, self.bases = name, bases
        self.mro: tuple[Class, ...] = (self, *_linearised(bases))
        self.complete = complete
        """Whether an attribute that the analysis does not know is really absent."""
        self.display = display
        """For a class of arrays, its name in an annotation."""
        self.node: ast.ClassDef | None = None
        self.installed = True
        self.size_names: tuple[str, ...] = ()
        """For each type parameter, its name if shape strings use it, and otherwise ""."""
        self.annotations: dict[str, Annotation] = {}
        self.subclasses: list[Class] = []
        self.cls = bases[0].cls if bases else self


def _linearised(bases: tuple[Class, ...]) -> list[Class]:
    """Python's method resolution order, less the class itself."""
    rows = [list(base.mro) for base in bases] + [list(bases)]
    order: list[Class] = []
    while rows := [row for row in rows if row]:
        free = (row[0] for row in rows if not any(row[0] in other[1:] for other in rows))
        order.append(next(free, rows[0][0]))
        rows = [[each for each in row if each is not order[-1]] for row in rows]
    return order


class Function(Obj):
    __slots__ = (
        "annotations",
        "defaults",
        "hints",
        "in_class",
        "node",
        "overloads",
        "owner",
        "scope",
    )

    def __init__(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda, scope: Scope
    ) -> None:
        super().__init__(FUNCTION, {})
        self.node, self.scope = node, scope
        self.defaults: dict[str, Value] = {}
        self.annotations: dict[str, Annotation] = {}
        self.hints: dict[str, Value] | None = None
        """The annotations that hold shapes, once they have been read."""
        self.overloads: tuple[Function, ...] = ()
        """The `@overload`s that came before it."""
        self.in_class = False
        self.owner: Scope | None = None
        """The body of the class that it was defined in."""

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")


@dataclass(frozen=True, slots=True, eq=False)
class Builtin:
    """A library's function, as `handler(run, *args, **kwargs)`."""

    name: str
    handler: Callable[..., Value]
    whole: bool = False
    """It takes `Either` as it is, and is not called once for each option."""
    spreads: bool = False
    """It takes `Spread` and `UNKNOWN_KEYWORDS`."""
    is_property: bool = False


@dataclass(frozen=True, slots=True)
class Bound:
    function: Value
    receiver: Value


@dataclass(frozen=True, slots=True)
class Super:
    after: Class
    receiver: Value


@dataclass(frozen=True, slots=True)
class Alias:
    """A subscripted or united annotation: `list[int]`, `Linear[I, O]`, `X | None`."""

    origin: Value
    args: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class TypeVariable:
    name: str
    bounds: tuple[Value, ...] = ()


@dataclass(frozen=True, slots=True)
class Declared:
    """An annotation with a shape, such as `Float32[Tensor, "n 3"]`."""

    array: Class | None
    """None if it may be any kind of array."""
    type: TensorType
    computed: tuple[str, str] | None = None
    """The name and the string of a shape function."""
    settled: bool = False
    """Its sizes are the caller's own, as those that a shape function gives."""
    record: str | None = None
    """The NamedTuple or TypedDict value that it is a field of, whose names are its own."""


OBJECT: Final = Class("builtins.object")
TYPE_CLASS: Final = Class("builtins.type", OBJECT)
OBJECT.cls = TYPE_CLASS.cls = TYPE_CLASS
CLASSES: Final[dict[str, Class]] = {"builtins.object": OBJECT, "builtins.type": TYPE_CLASS}
"""The classes that the language itself needs."""


def _builtin(name: str, base: Class = OBJECT) -> Class:
    name = name if "." in name else f"builtins.{name}"
    return CLASSES.setdefault(name, Class(name, base))


INT, FLOAT, STR, TUPLE, LIST = map(_builtin, ("int", "float", "str", "tuple", "list"))
DICT, SET, FROZENSET, RANGE = map(_builtin, ("dict", "set", "frozenset", "range"))
PROPERTY, CLASSMETHOD, STATICMETHOD = map(_builtin, ("property", "classmethod", "staticmethod"))
BOOL: Final = _builtin("bool", INT)
NONE: Final = _builtin("types.NoneType")
FUNCTION: Final = _builtin("types.FunctionType")
METHOD: Final = _builtin("types.MethodType")
MODULE: Final = _builtin("types.ModuleType")
ITERATOR: Final = _builtin("types.GeneratorType")
UNION: Final = _builtin("types.UnionType")

CLASS_OF: Final[dict[type, Class]] = {
    bool: BOOL, int: INT, Expr: INT, Variadic: INT, float: FLOAT, Ratio: FLOAT, str: STR,
    tuple: TUPLE, Many: TUPLE, Range: RANGE, type(None): NONE, Builtin: FUNCTION, Bound: METHOD,
    complex: _builtin("complex"), bytes: _builtin("bytes"), slice: _builtin("slice"),
    type(...): _builtin("types.EllipsisType"),
}  # fmt: skip
"""The class of each kind of value that is not an `Obj`. A library may add its own."""


class Sentinel(Enum):
    NOT_IMPLEMENTED = "NotImplemented"


def class_of(value: Value) -> Class | None:
    return value.cls if isinstance(value, Obj | Unknown) else CLASS_OF.get(type(value))


def options_of(value: Value) -> tuple[Value, ...]:
    return value.options if type(value) is Either else (value,)


def primitive(value: Value) -> Value:
    """The int or string that an enum's member also is, or else the value."""
    return value.slots.get(PRIMITIVE, value) if type(value) is Obj else value


def is_size(value: Value) -> bool:
    return type(value) in (int, Expr)
