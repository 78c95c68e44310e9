"""Which graph a call needs.

One is traced at once. Where the annotations leave a dtype or a rank open, or a call overrides a
default, another is traced when a call first needs it.
"""

from __future__ import annotations

import inspect
import pickle
import weakref
import zlib
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any, Final, NamedTuple

import numpy as np

from shapeful.algebra.binding import Binding
from shapeful.algebra.types import TensorType
from shapeful.errors import TensorTypeError, TraceError
from shapeful.ndarrays import Array, array_type
from shapeful.runtime.checks.specs import WrongType
from shapeful.runtime.stand_ins import StandIn
from shapeful.runtime.tensor import Tensor
from shapeful.tracing import trees
from shapeful.tracing.blueprint import Blueprint, trace_function
from shapeful.tracing.parameters import Fixed, Input, Layout, Target
from shapeful.tracing.traced_numbers import size_of
from shapeful.tracing.tracer import Trace


class Choice(NamedTuple):
    """A call's arguments, read."""

    key: Hashable
    """Equal for calls that one graph serves."""
    layouts: dict[str, Layout]
    narrowed: list[TensorType]
    inputs: list[tuple[str, int, TensorType]]
    """For each input: its parameter, its place among that one's leaves, and its type."""


class Variants:
    def __init__(self, function: Callable[..., Any]) -> None:
        target = Target(function)
        self.title: Final = target.title
        parameters = target.signature.parameters
        self.signature: Final = inspect.Signature(
            [each.replace(annotation=each.empty) for each in parameters.values()]
        )
        self._layouts = {name: target.layouts(name) for name in parameters}
        self._required = [
            name
            for name, each in parameters.items()
            if each.default is each.empty and each.kind is not each.VAR_KEYWORD
        ]
        self._target: Target | bytes | None = target
        self._captured: list[tuple[weakref.ref[Array], int]] = []
        layouts = {name: self._layouts[name][0] for name in self._required}
        inputs = [x for each in layouts.values() for x in each.leaves if isinstance(x, Input)]
        self._is_open = len(layouts) < len(parameters) or any(x.is_open for x in inputs)
        self._is_open |= any(len(each) > 1 for each in self._layouts.values())
        self.by_sizes: Final = any(map(_differ_by_sizes, self._layouts.values()))
        """Whether two calls of the same dtypes and ranks may need different graphs."""
        narrowed = [each.narrowed() for each in inputs]
        key = (*[(name, 0) for name in layouts], *narrowed)
        self.first: Final = Choice(key, layouts, narrowed, [])

    def trace(self, choice: Choice) -> Blueprint:
        if isinstance(self._target, bytes):
            self._target = Target(pickle.loads(self._target))
        if self._target is None or self._has_changed():
            why = "an array that it uses has changed since it was fused"
            if self._target is None:
                why = "this is a copy, and pickle could not take the function along as it was"
            raise TraceError(
                f"{self.title}: this call has other dtypes, ranks or settings than those so far, "
                f"so it needs a graph of its own, but {why}. Fuse the function again"
            )
        trace = Trace()
        try:
            blueprint = trace_function(self._target, choice.layouts, choice.narrowed, trace)
        except Exception as error:
            error.add_note(f"This is from tracing {self.title}, on symbols for its arguments.")
            raise
        if self._is_open:
            self._captured += [
                (ref, _digest(x)) for ref in trace.captured.values() if (x := ref()) is not None
            ]
        return blueprint

    def _has_changed(self) -> bool:
        return any((x := ref()) is not None and _digest(x) != old for ref, old in self._captured)

    def __getstate__(self) -> dict[str, Any]:
        target = self._target
        if isinstance(target, Target):
            function, target = target.function, None
            if self._is_open and not self._has_changed():
                with suppress(pickle.PicklingError, AttributeError, TypeError):
                    target = pickle.dumps(function)
        return vars(self) | {"_target": target, "_captured": []}

    def choose(self, arguments: Mapping[str, Any]) -> Choice:
        """`arguments` are those that the call gives, by their parameters' names."""
        choice = Choice((), {}, [], [])
        key: list[Hashable] = []
        for name, value in arguments.items():
            leaves: list[Any] = []
            tree = trees.flatten(value, leaves)
            faults: list[TypeError] = []
            for number, layout in enumerate(self._layouts[name]):
                try:
                    found = _fitted(name, layout, tree, leaves, len(self._layouts[name]) > 1)
                except TypeError as fault:
                    faults.append(fault)
                    continue
                choice.layouts[name] = layout
                choice.narrowed.extend(narrowed for _, _, narrowed in found)
                choice.inputs.extend((name, at, type) for at, type, _ in found)
                key.append((name, number))
                break
            else:
                if setting := self._setting(name, value, faults):
                    choice.layouts[name] = Layout(None, (Fixed(value),))
                    key.append((name, setting))
        return choice._replace(key=(*key, *choice.narrowed))

    def _setting(self, name: str, value: Any, faults: list[TypeError]) -> Hashable:
        """The key of a value that the graph is to be traced for. None for the default."""
        default = self.signature.parameters[name].default
        key = _constant_key(value)
        # A key cannot tell an array from the default one, so only a constant counts as that.
        is_default = key == _constant_key(default) if key else value is default
        if name not in self._required and is_default and not _holds_arrays(value):
            return None
        if name in self._required or (faults and not key):
            raise faults[0]
        if not key:
            raise TraceError(
                f"{name} has a default, so each value needs a graph of its own, and must be a "
                f"hashable constant. This {type(value).__name__} is not"
            )
        return key


def _differ_by_sizes(layouts: list[Layout]) -> bool:
    inputs = [[x for x in each.leaves if isinstance(x, Input)] for each in layouts]
    texts = (x.declared.shape_text(exact=True) for each in inputs for x in each)
    return sum(map(bool, inputs)) > 1 or any("#" in text for text in texts)


def _digest(array: Array) -> int:
    return zlib.crc32(array.tobytes())


def _holds_arrays(value: Any) -> bool:
    trees.flatten(value, leaves := list[Any]())
    return any(isinstance(each, Tensor | np.ndarray | StandIn) for each in leaves)


def _constant_key(value: Any) -> Hashable:
    tree = trees.flatten(value, leaves := list[Any]())
    if _holds_arrays(value):
        return None
    try:
        hash(key := (tree, *(Fixed(each).key for each in leaves)))
    except TypeError:
        return None
    return key


def _fitted(
    name: str, layout: Layout, tree: trees.Tree | None, leaves: list[Any], strictly: bool
) -> list[tuple[int, TensorType, TensorType]]:
    """Each input's place among the leaves, its type, and the type to trace it with."""
    places = dict(zip(trees.paths(tree, name), range(len(leaves)), strict=True))
    wanted = list(trees.paths(layout.tree, name))
    if layout.tree and layout.tree.kind is tuple and tree and issubclass(tree.kind, tuple):
        places = dict(
            zip(
                trees.paths(tree._replace(kind=tuple, keys=tuple(range(len(tree.keys)))), name),
                range(len(leaves)),
                strict=True,
            )
        )
    if tree and not layout.tree:
        raise TensorTypeError(
            f"{name} is {tree.kind.__name__}, but must be {_text(layout.leaves[0])}"
        )
    if places.keys() != set(wanted):
        raise TensorTypeError(f"{name} must hold {', '.join(wanted)}, not {', '.join(places)}")
    found = []
    for path, leaf in zip(wanted, layout.leaves, strict=True):
        value = leaves[places[path]]
        if isinstance(leaf, Fixed):
            if value is not leaf.value:
                raise WrongType(path, value, _text(leaf))
            continue
        type_ = type_of(leaf, value)
        if strictly or leaf.is_open:
            Binding().match([(path, leaf.declared, type_)])
        found.append((places[path], type_, leaf.narrowed(type_ if leaf.is_open else None)))
    return found


def _text(leaf: Input | Fixed) -> str:
    if isinstance(leaf, Fixed):
        return repr(leaf.value)
    array = {Tensor: "Tensor", np.ndarray: "np.ndarray"}.get(leaf.kind)
    return leaf.declared.annotation(array) if array else leaf.kind.__name__


def type_of(leaf: Input, value: Any) -> TensorType:
    """That of an int holds its value."""
    numbers = (int, np.integer) if leaf.kind is int else (int, float, np.integer, np.floating)
    kinds: Any = numbers if leaf.kind in (int, float) else leaf.kind
    if not isinstance(value, kinds):
        advice = ": convert it with shapeful.tensor(...)" * isinstance(value, np.ndarray)
        raise WrongType(leaf.path, value, _text(leaf) + advice * (leaf.kind is Tensor))
    if leaf.kind is float:
        return leaf.declared
    if leaf.kind is int:
        size = size_of(value)
        return leaf.declared._replace(value=(size,))
    value = value.plain() if isinstance(value, StandIn) else value
    return value._type.type if isinstance(value, Tensor) else array_type(value)
