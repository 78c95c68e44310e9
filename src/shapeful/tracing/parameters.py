"""What a function's annotations say that its graph takes.

    def f(pair: tuple[Float32[Tensor, "n"], int]): ...

The `Layout` of `pair` is a tuple of two leaves, the `Input`s `pair[0]` and `pair[1]`. Where an
annotation gives no layout, as `list[...]` does not, it is taken from an example argument.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any, Final, NamedTuple

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.size import (
    ANY_AXES,
    UNKNOWN,
    Size,
    Variadic,
    stretched,
    substitute,
    symbol,
    symbols_of,
)
from shapeful.algebra.types import Dim, TensorType, default_dtype
from shapeful.errors import TraceError
from shapeful.runtime.checks import specs
from shapeful.runtime.checks.arrays import ArraySpec
from shapeful.runtime.checks.contract import Contract
from shapeful.runtime.checks.matching import Found
from shapeful.runtime.checks.names import signature_of
from shapeful.runtime.checks.reader import Reader
from shapeful.runtime.tensor import Tensor
from shapeful.tracing.trees import MAX_DEPTH, Tree, flatten

_SCALARS: Final = {int: dtypes.INT64, float: dtypes.FLOAT64}
_BIND_IT: Final = "Give it a default, bind it with functools.partial, or pass example="


class Input(NamedTuple):
    """A part of an argument that becomes an input of the graph."""

    path: str
    kind: type
    """Tensor, ndarray, int or float."""
    declared: TensorType

    def narrowed(self, given: TensorType | None = None) -> TensorType:
        """With one dtype and one rank: those given, or else float32 and one axis for `*batch`."""
        declared = self.declared
        usual = declared.dtype & dtypes.FLOAT32 or default_dtype(declared.dtype)
        extra = 1 if given is None else given.rank - declared.rank + 1
        dims: list[tuple[Dim, bool]] = []
        for size, label in declared.dims:
            if not isinstance(size, Variadic):
                dims.append((Dim(stretched(size), label), stretched(size) != size))
                continue
            # Counted from the back, as broadcasting does.
            names = [size.text.lstrip("*#") + f"_{at}" * bool(at) for at in range(extra)][::-1]
            run = [UNKNOWN if size == ANY_AXES else symbol(name) for name in names]
            dims += [(Dim(each), "#" in size.text) for each in run]
        sizes = (0,) * len(dims) if given is None else given.shape
        chosen = zip(dims, sizes, strict=False)
        found = declared.with_dims(
            Dim(1, dim.label) if stretches and size == 1 else dim
            for (dim, stretches), size in chosen
        )
        return found.with_dtype(usual if given is None else given.dtype)

    @property
    def is_open(self) -> bool:
        """Whether calls may differ in more than sizes."""
        text = self.declared.shape_text(exact=True)
        return len(self.declared.dtype) > 1 or self.declared.variadic_at is not None or "#" in text


class Fixed(NamedTuple):
    """A value that the graph is traced for."""

    value: Any


class Setting(NamedTuple):
    """A place for any value that is no array. Each such value needs a graph of its own."""

    path: str


class Layout(NamedTuple):
    """An argument or a result, as its structure and its leaves."""

    tree: Tree | None
    leaves: tuple[Any, ...]


class Target:
    """Any callable, with the function and the annotations behind it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function: Final = function
        inner, self._first, self._named = _peeled(function)
        self.signature: Final = signature_of(function)
        self.contract: Final = Contract(inner)
        self.contract.read(*self._first[:1])
        self.title: Final = self.contract.title.removesuffix(".__call__")

    def values(self, bound: inspect.BoundArguments) -> list[Any]:
        """What each of the inner function's parameters gets from these arguments."""
        inner = self.contract.signature.bind(
            *self._first, *bound.args, **(self._named | bound.kwargs)
        )
        inner.apply_defaults()
        return list(inner.arguments.values())

    def layouts(self, name: str, has_example: bool) -> list[Layout]:
        """The forms that the annotation allows. Raises if nothing else can give one."""
        parameter = self.signature.parameters[name]
        optional = (
            parameter.default is not parameter.empty or parameter.kind is parameter.VAR_KEYWORD
        )
        found, faults = [], []
        for spec in _members(self.contract.parameters.get(name, specs.ANYTHING)):
            leaves: list[Input | Fixed] = []
            try:
                tree = _read(spec, name, leaves, 0)
            except TraceError as fault:
                faults.append(fault)
                continue
            arrays = any(getattr(each, "kind", int) not in _SCALARS for each in leaves)
            if arrays or not optional:
                found.append(Layout(tree, tuple(leaves)))
        lacking = not found or (faults and found[0].leaves == (Fixed(None),))
        if lacking and not (optional or has_example):
            raise TraceError(f"{self.title}: {faults[0]}")
        return found

    def layout_of(self, name: str, value: Any) -> Layout:
        """The form of this very argument, with whatever the annotation says of its leaves."""
        spec = self.contract.parameters.get(name, specs.ANYTHING)
        tree = flatten(value, [])
        _verify(spec, value, name)
        return Layout(tree, tuple(_leaves_of(spec, value, tree, name)))


def _verify(spec: specs.Spec, value: Any, path: str) -> None:
    spec.collect(value, path, found := Found({}, {}))
    found.verify()


def _fits(spec: specs.Spec, value: Any) -> bool:
    try:
        _verify(spec, value, "")
    except TypeError:
        return False
    return True


def _leaves_of(spec: specs.Spec, value: Any, tree: Tree | None, path: str) -> Iterator[Any]:
    if isinstance(spec, specs.Later):
        yield from _leaves_of(spec.target, value, tree, path)
    elif isinstance(spec, specs.AllOf):
        part = next((each for each in spec.parts if _fits(each, value)), specs.ANYTHING)
        yield from _leaves_of(part, value, tree, path)
    elif isinstance(spec, specs.Apart):
        yield from (_apart(each, path) for each in _leaves_of(spec.record, value, tree, path))
    elif tree and tree.is_record and not isinstance(spec, specs.Fields | specs.Row):
        yield from _leaves_of(Reader({}).fields_of(tree.kind), value, tree, path)
    elif tree is not None:
        for key, child in zip(tree.keys, tree.children, strict=True):
            item = getattr(value, key) if tree.is_record else value[key]
            yield from _leaves_of(spec.part(value, key), item, child, tree.path(path, key))
    elif isinstance(value, Tensor | np.ndarray):
        declared = spec.hint.type if isinstance(spec, ArraySpec) else TensorType()
        yield Input(path, Tensor if isinstance(value, Tensor) else np.ndarray, declared)
    elif isinstance(spec, specs.Instance) and spec.hint in _SCALARS:
        yield _leaf(spec, path)
    else:
        yield Setting(path)


def _peeled(function: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The plain function, and the arguments that partials and instances give it."""
    first: tuple[Any, ...] = ()
    named: dict[str, Any] = {}
    while not inspect.isfunction(function):
        if isinstance(function, partial):
            function, first, named = function.func, function.args + first, function.keywords | named
        elif inspect.ismethod(function):
            function, first = function.__func__, (function.__self__, *first)
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif callable(function) and inspect.ismethod(function.__call__):
            function = function.__call__
        else:
            raise TypeError(
                f"only a Python function with annotations can be traced, not {function!r:.80}"
            )
    return function, first, named


def _members(spec: specs.Spec) -> Iterator[specs.Spec]:
    """The members of a union, with None last."""
    if isinstance(spec, specs.OneOf):
        yield from sorted(spec.parts, key=lambda part: part.text == "None")
    else:
        yield spec


def _read(
    spec: specs.Spec, path: str, leaves: list[Input | Fixed], depth: int, whole: bool = False
) -> Tree | None:
    """Add the hint's leaves, and give their structure. A `whole` record lists all its hints."""

    def branch(kind: type, parts: Sequence[tuple[Any, specs.Spec]]) -> Tree:
        tree = Tree(kind, tuple(key for key, _ in parts), ())
        steps = [tree.path(path, key) for key in tree.keys]
        pairs = zip(parts, steps, strict=True)
        return tree._replace(children=tuple(_read(p, s, leaves, depth + 1) for (_, p), s in pairs))

    if depth > MAX_DEPTH:
        raise TraceError(f"the annotation of {path.partition('.')[0]} contains itself")
    if isinstance(spec, specs.Later):
        return _read(spec.target, path, leaves, depth + 1)
    if isinstance(spec, specs.AllOf):
        return _read(
            next(_members(spec)) if isinstance(spec, specs.OneOf) else spec.parts[0],
            path,
            leaves,
            depth,
        )
    if isinstance(spec, specs.Apart):
        start = len(leaves)
        tree = _read(spec.record, path, leaves, depth, whole=True)
        leaves[start:] = [_apart(each, path) for each in leaves[start:]]
        return tree
    if isinstance(spec, specs.Row) and spec.star is None:
        return branch(tuple, list(enumerate(spec.parts)))
    if isinstance(spec, specs.Keys):
        return branch(dict, list(spec.fields.items()))
    kind: Any = spec.kind if isinstance(spec, specs.Fields) else getattr(spec, "hint", None)
    if isinstance(kind, type) and (is_dataclass(kind) or hasattr(kind, "_fields")):
        hints = dict(spec.fields) if isinstance(spec, specs.Fields) else {}
        names = [each.name for each in fields(kind)] if is_dataclass(kind) else kind._fields
        if whole or hints.keys() >= set(names):
            return branch(kind, [(name, hints.get(name, specs.ANYTHING)) for name in names])
        if (record := Reader({}).fields_of(kind)).holds_arrays:
            return _read(record, path, leaves, depth + 1)
    leaves.append(_leaf(spec, path))
    return None


def _apart(leaf: Any, record: str) -> Any:
    """A record's names are its own, so they fit any other size, as in the analysis."""
    if not isinstance(leaf, Input):
        return leaf

    def own(size: Size) -> Size:
        if isinstance(size, Variadic):
            return ANY_AXES
        names = [name for name in symbols_of(size) if name[0] != "?"]
        return substitute(size, {name: symbol(f"?{record}.{name}") for name in names})

    return leaf._replace(
        declared=leaf.declared._replace(shape=tuple(map(own, leaf.declared.shape)))
    )


def _leaf(spec: specs.Spec, path: str) -> Input | Fixed:
    if spec.text == "None":
        return Fixed(None)
    if isinstance(spec, specs.Instance) and spec.hint in _SCALARS:
        return Input(path, spec.hint, TensorType(_SCALARS[spec.hint], ()))
    if isinstance(spec, ArraySpec) and spec.hint.kind in (Tensor, np.ndarray, Any):
        kind, declared = spec.hint
        if declared[:2] != TensorType()[:2]:
            return Input(path, Tensor if kind is Any else kind, declared)
    example = 'such as Float32[Tensor, "n 3"], or a value in example='
    if spec is specs.ANYTHING:
        method = ". To trace a method, pass it bound to its instance" * (path == "self")
        raise TraceError(f"{path} needs an annotation with a dtype and a shape, {example}{method}")
    if isinstance(spec, specs.Items | specs.Row):
        raise TraceError(
            f"{path} is {spec.text}, which does not say how many items there are. Pass "
            "example=, a tuple of arguments, to settle that"
        )
    if spec.holds_arrays or "ndarray" in spec.text.lower():
        raise TraceError(f"{path} is {spec.text}, but needs a dtype and a shape, {example}")
    raise TraceError(f"{path} is {spec.text}, which cannot be an input of a graph. {_BIND_IT}")
