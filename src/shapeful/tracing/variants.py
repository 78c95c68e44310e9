"""Which graph a call needs.

    def f(x: Float[Tensor, "*batch 3"], axis: int = -1): ...

One graph is traced at once, here for a float32 `x` with two axes and the default `axis`. A call
with float64, with three axes or with `axis=0` needs a *variant*, which is traced when it is made.
"""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Final, NamedTuple

import numpy as np

from shapeful.algebra.binding import Binding
from shapeful.algebra.types import TensorType
from shapeful.errors import TensorTypeError, TraceError
from shapeful.ndarrays import array_type
from shapeful.runtime.checks.contract import fail
from shapeful.runtime.checks.specs import WrongType
from shapeful.runtime.tensor import Tensor
from shapeful.tracing import trees
from shapeful.tracing.blueprint import Blueprint, trace_function
from shapeful.tracing.parameters import Fixed, Input, Layout, Setting, Target
from shapeful.tracing.python_state import Snapshot
from shapeful.tracing.repeating import traced_without_state
from shapeful.tracing.settings import SettingKeys, holds_arrays, is_portable
from shapeful.tracing.traced_ndarrays import unwrapped
from shapeful.tracing.traced_numbers import size_of


class Choice(NamedTuple):
    """A call's arguments, read."""

    key: Hashable
    """Equal for calls that one graph serves."""
    layouts: dict[str, Layout]
    narrowed: list[TensorType]
    inputs: list[tuple[str, int, TensorType]]
    """For each input: its parameter, its place among that one's leaves, and its type."""


class Variants:
    def __init__(self, function: Callable[..., Any], example: Sequence[Any] | None) -> None:
        if example is not None and type(example) is not tuple:
            raise TypeError(
                f"example is a tuple of arguments, such as (x,), not {type(example).__name__}"
            )
        target = Target(function)
        self.title: Final = target.title
        parameters = target.signature.parameters
        self.signature: Final = inspect.Signature(
            [each.replace(annotation=each.empty) for each in parameters.values()]
        )
        self.keys = SettingKeys()
        self._target: Target | bytes | None = target
        self._by_example = example is not None
        """Then an argument that fits no layout so far gives a new one."""
        self._layouts = {name: target.layouts(name, self._by_example) for name in parameters}
        self._required = [
            name
            for name, each in parameters.items()
            if each.default is each.empty and each.kind is not each.VAR_KEYWORD
        ]
        self._defaults = {
            name: self.keys.of_argument(each.default)
            for name, each in parameters.items()
            if each.default is not each.empty
        }
        """Their keys, as they were at first."""
        self.first: Final = (
            self._by_annotations() if example is None else self.choose(example, {})[0]
        )
        self._fingerprint = b""
        """That of the first graph, if there is one to compare with."""

    def _by_annotations(self) -> Choice:
        layouts = {name: self._layouts[name][0] for name in self._required}
        narrowed = [each.narrowed() for layout in layouts.values() for each in _inputs(layout)]
        return Choice((*[(name, 0) for name in layouts], *narrowed), layouts, narrowed, [])

    @property
    def by_sizes(self) -> bool:
        """Whether two calls of the same dtypes and ranks may need different graphs."""
        return any(map(_differ_by_sizes, self._layouts.values()))

    def trace_first(self) -> Blueprint:
        blueprint = self._trace(self.first)
        self._fingerprint = blueprint.fingerprint
        return blueprint

    def trace_another(self, choice: Choice) -> Blueprint:
        """The function must still give the first graph, or the two would have different weights."""
        if self._fingerprint and self._trace(self.first).fingerprint != self._fingerprint:
            raise self._cannot_trace("something that it uses has changed since it was fused")
        return self._trace(choice)

    def _cannot_trace(self, why: str) -> TraceError:
        return TraceError(
            f"{self.title}: this call has other dtypes, ranks or settings than those so far, so it "
            f"needs a graph of its own, but {why}. Fuse the function again"
        )

    def _function(self) -> Target:
        if isinstance(self._target, bytes):
            self._target = Target(pickle.loads(self._target))
        if self._target is None:
            raise self._cannot_trace("this is a copy, and pickle could not take the function along")
        return self._target

    def _trace(self, choice: Choice) -> Blueprint:
        target = self._function()
        example = [type for *_, type in choice.inputs if self._by_example]
        settings = {
            path: leaf.value
            for name, (tree, leaves) in choice.layouts.items()
            for path, leaf in zip(trees.paths(tree, name), leaves, strict=True)
            if isinstance(leaf, Fixed)
        }
        run = partial(trace_function, target, choice.layouts, choice.narrowed, example)
        try:
            return traced_without_state(run, {"": target.function, **settings})
        except Exception as error:
            error.add_note(f"This is from tracing {self.title}, on symbols for its arguments.")
            raise

    def state(self) -> dict[str, Any]:
        """What a pickle keeps. The function goes along only if a call may need it."""
        target = self._target
        if isinstance(target, Target):
            function, target = target.function, None
            if self._is_open():
                with suppress(pickle.PicklingError, AttributeError, TypeError):
                    target = pickle.dumps(function)
        defaults = {name: key for name, key in self._defaults.items() if is_portable(key)}
        first = self.first if is_portable(self.first.key) else self.first._replace(key="first")
        return {
            "title": self.title, "signature": self.signature, "first": first, "_target": target,
            "_by_example": self._by_example, "_layouts": self._layouts, "_defaults": defaults,
            "_required": self._required, "_fingerprint": self._fingerprint,
        }  # fmt: skip

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update({"keys": SettingKeys(), "_by_example": False, "_fingerprint": b""})
        parameters = state["signature"].parameters.items()
        self._defaults = {name: self.keys.of_argument(each.default) for name, each in parameters}
        vars(self).update(state)

    def _is_open(self) -> bool:
        return (
            self._by_example
            or len(self._required) < len(self._layouts)
            or any(len(each) > 1 for each in self._layouts.values())
            or any(x.is_open for layout in self.first.layouts.values() for x in _inputs(layout))
        )

    def choose(
        self, given: Sequence[Any], named: Mapping[str, Any]
    ) -> tuple[Choice, dict[str, Any]]:
        """The call's choice, and the arguments that it gives, by their parameters' names."""
        choice = Choice((), {}, [], [])
        try:
            arguments = self.signature.bind(*given, **named).arguments
            key = [self._read(name, value, choice) for name, value in arguments.items()]
        except TypeError as error:
            fail(self.title, error)
        return choice._replace(key=(*filter(None, key), *choice.narrowed)), arguments

    def _read(self, name: str, value: Any, choice: Choice) -> Hashable:
        """Add an argument to the choice, and give its part of the key. A default has none."""
        layouts, faults = self._layouts[name], list[TypeError]()
        leaves: list[Any] = []
        tree = trees.flatten(value, leaves)
        for number, layout in enumerate(layouts):
            try:
                placed = _placed(name, layout, tree, leaves, self._by_example or len(layouts) > 1)
            except TypeError as fault:
                faults.append(fault)
                continue
            key, fixed = [name, number], []
            for leaf, at in placed:
                if isinstance(leaf, Input):
                    type = type_of(leaf, leaves[at])
                    choice.inputs.append((name, at, type))
                    choice.narrowed.append(leaf.narrowed(type if leaf.is_open else None))
                elif isinstance(leaf, Setting):
                    key.append(self._key_of(leaf.path, leaves[at]))
                fixed.append(leaf if isinstance(leaf, Input) else Fixed(leaves[at]))
            choice.layouts[name] = Layout(layout.tree, tuple(fixed))
            return tuple(key)
        is_setting = name not in self._required and not holds_arrays(value)
        if self._by_example and not is_setting:
            layout = self._function().layout_of(name, value)
            if layout not in layouts:
                layouts.append(layout)
                return self._read(name, value, choice)
        if faults and not is_setting:
            raise faults[0]
        setting = self._key_of(name, value)
        if setting == self._defaults.get(name):
            return None
        choice.layouts[name] = Layout(None, (Fixed(value),))
        return name, setting

    def _key_of(self, path: str, value: Any) -> Hashable:
        key = self.keys.of_argument(value)
        if key is None:
            raise TraceError(
                f"{path} is no input of the graph, so each value needs a graph of its own, and "
                f"must be a hashable constant. This {type(value).__name__} is not"
            )
        return key


def _inputs(layout: Layout) -> list[Input]:
    return [each for each in layout.leaves if isinstance(each, Input)]


def _differ_by_sizes(layouts: list[Layout]) -> bool:
    shapes = [each.tree for each in layouts if _inputs(each)]
    texts = (x.declared.shape_text(exact=True) for each in layouts for x in _inputs(each))
    return len(set(shapes)) < len(shapes) or any("#" in text for text in texts)


def _placed(
    name: str, layout: Layout, tree: trees.Tree | None, leaves: list[Any], strictly: bool
) -> list[tuple[Any, int]]:
    """Each of the layout's leaves, with its place among the argument's. Raises if they differ."""
    if layout.tree and layout.tree.kind is tuple and tree and issubclass(tree.kind, tuple):
        tree = tree._replace(kind=tuple, keys=tuple(range(len(tree.keys))))
    places = dict(zip(trees.paths(tree, name), range(len(leaves)), strict=True))
    wanted = list(trees.paths(layout.tree, name))
    if tree and not layout.tree:
        raise TensorTypeError(
            f"{name} is {tree.kind.__name__}, but must be {_text(layout.leaves[0])}"
        )
    if places.keys() != set(wanted):
        raise TensorTypeError(f"{name} must hold {', '.join(wanted)}, not {', '.join(places)}")
    for path, leaf in zip(wanted, layout.leaves, strict=True):
        value = leaves[places[path]]
        if isinstance(leaf, Input):
            type = type_of(leaf, value)
            if strictly or leaf.is_open:
                Binding().match([(path, leaf.declared, type)])
        elif holds_arrays(value) if isinstance(leaf, Setting) else value is not leaf.value:
            raise WrongType(path, value, _text(leaf))
        elif Snapshot({"": value}, every_name=True, large_arrays=False).holds_arrays:
            raise TraceError(
                f"{path} is {value.__class__.__name__}, whose arrays would be constants of the "
                "graph. To have them as inputs, make it a dataclass. For weights, bind it with "
                "functools.partial"
            )
    return [(leaf, places[path]) for path, leaf in zip(wanted, layout.leaves, strict=True)]


def _text(leaf: Input | Fixed | Setting) -> str:
    if not isinstance(leaf, Input):
        return repr(leaf.value) if isinstance(leaf, Fixed) else "a constant"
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
    value = unwrapped(value)
    return value._type.type if isinstance(value, Tensor) else array_type(value)
