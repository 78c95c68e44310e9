"""Calling a function on stand-ins for its arguments, and keeping the result as a `Blueprint`.

That is the graph, and all that a call of it needs to know. For `def f(x: "2*k") -> tuple`, it says
that `x` feeds the first input, that `k` is half of its axis 0, which guards the sizes must pass,
and how to pack the outputs into a tuple.
"""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shapeful.algebra.size import UNKNOWN, Expr, Size, substitute, symbol, symbols_of
from shapeful.algebra.types import TensorType, ValueType
from shapeful.errors import TraceError
from shapeful.graph.proofs import with_labels
from shapeful.runtime import creation
from shapeful.runtime.checks.contract import CONSTRUCTED, fail
from shapeful.runtime.checks.matching import Found
from shapeful.runtime.tensor import Tensor
from shapeful.signatures.names import identifiers
from shapeful.tracing import trees
from shapeful.tracing.guards import Guard, is_always_checked
from shapeful.tracing.parameters import Fixed, Input, Layout, Target
from shapeful.tracing.python_state import IMMUTABLE
from shapeful.tracing.recording import Graph, Recording
from shapeful.tracing.scope import Source
from shapeful.tracing.traced_ndarrays import TracedArray
from shapeful.tracing.traced_numbers import Number, Real, as_number
from shapeful.tracing.traced_tensors import new_value
from shapeful.tracing.tracer import Trace


class Output(NamedTuple):
    kind: type
    """Tensor, ndarray or np.generic, or the class of the Python number that a scalar stands for."""
    type: ValueType


@dataclass
class Blueprint:
    """It pickles, and holds nothing of the function but the classes of its results."""

    title: str
    recording: Recording
    """Its outputs are the results, and then the `measured` sizes."""
    inputs: list[Input]
    known: dict[str, Size]
    """The names in the inputs' annotations that bound arguments have given values."""
    sources: dict[str, Source]
    """Where a call finds each symbol among the inputs, in an order that can be followed."""
    guards: list[Guard]
    late_guards: list[Guard]
    """Those on sizes that only a run tells."""
    measured: list[str]
    result: Layout
    fingerprint: bytes = b""
    """Equal for traces that compute the same."""

    @property
    def outputs(self) -> list[Output]:
        return [each for each in self.result.leaves if isinstance(each, Output)]

    def sizes(self, types: Sequence[TensorType]) -> dict[str, Size]:
        """The symbols' values, for inputs of these types. That of an int holds its value."""
        return _sizes(self.sources, dict(zip(self.recording.graph.inputs, types, strict=True)))

    def packed(self, values: Sequence[Any]) -> Any:
        """The function's result, from a value for each output."""
        rest = iter(values)
        leaves = (x.value if isinstance(x, Fixed) else next(rest) for x in self.result.leaves)
        return trees.rebuild(self.result.tree, leaves)


def _sizes(sources: Mapping[str, Source], given: Mapping[str, TensorType]) -> dict[str, Size]:
    sizes: dict[str, Any] = {}
    for name, source in sources.items():
        if not isinstance(source, tuple):
            sizes[name] = substitute(source, sizes)
        elif source[1] is None:
            sizes[name] = (given[source[0]].value or (UNKNOWN,))[0]
        else:
            sizes[name] = given[source[0]].shape[source[1]]
    return sizes


def trace_function(
    target: Target,
    layouts: Mapping[str, Layout],
    types: Sequence[TensorType],
    example: Sequence[TensorType],
    trace: Trace,
) -> Blueprint:
    """`layouts` has the parameters that do not take their defaults, and `types` their inputs'.

    `example` has the inputs' types in a real call, if there is one.
    """
    inputs = [x for each in layouts.values() for x in each.leaves if isinstance(x, Input)]
    names = identifiers([each.path for each in inputs], "input")
    known = _known_sizes(target, layouts)
    contract, scope = target.contract, trace.main
    if example:
        types = list(map(_with_named_axes, types, names))
    with trace.running(scope):
        stand_ins = iter(_stand_ins(trace, inputs, names, types, known))
        sources = dict(scope.sources)
        if example:
            scope.facts.example = _sizes(sources, dict(zip(names, example, strict=True)))
        arguments = {
            name: trees.rebuild(
                tree, (x.value if isinstance(x, Fixed) else next(stand_ins) for x in leaves)
            )
            for name, (tree, leaves) in layouts.items()
        }
        bound = inspect.BoundArguments(target.signature, arguments)
        bound.apply_defaults()
        values = target.values(bound)
        call = contract.admit(None, *values)
        before = _parts(arguments)
        result = target.function(*bound.args, **bound.kwargs)
        after = _parts(arguments)
        for path in before | after:
            if before.get(path, before) is not after.get(path, after):
                raise TraceError(
                    f"{target.title} changes {path}, but a graph cannot change its arguments. "
                    "Return the new value instead"
                )
        contract.finish(call, None, result, *values)
        promised = Found(call.found.known, call.found.arguments)
        if result is not NotImplemented:
            contract.result.collect(result, "", promised)
        declared = {n: form[0].type for n, form in zip(promised.names, promised.forms, strict=True)}
        layout, outputs = _outputs(trace, target.title, result, declared)
        late = [x for x in trace.guards if is_always_checked(x) and not x.symbols <= sources.keys()]
        guards = [
            x for x in trace.guards if not is_always_checked(x) or x.symbols <= sources.keys()
        ]
        measured = sorted({name for each in late for name in each.symbols} - sources.keys())
        outputs += [trace.name_of(creation.tensor(symbol(name))) for name in measured]
    paths = zip(trees.paths(layout.tree, ""), layout.leaves, strict=True)
    labels = [path for path, leaf in paths if isinstance(leaf, Output)] + measured
    wanted = identifiers([*names, *labels], "output")[len(names) :]
    graph = Graph(names, scope.graph.nodes, outputs)
    fingerprint = trace.recording.with_graph(graph).fingerprint(trace.known_values)
    fingerprint += repr([x.value for x in layout.leaves if isinstance(x, Fixed)]).encode()
    recording = _named(trace, graph, wanted)
    trace.recording.release()
    return Blueprint(
        target.title, recording, inputs, known, sources, guards, late, measured, layout, fingerprint
    )


def _parts(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The leaves by their paths."""
    leaves: list[Any] = []
    paths = [
        p for name, x in arguments.items() for p in trees.paths(trees.flatten(x, leaves), name)
    ]
    return dict(zip(paths, leaves, strict=True))


def _with_named_axes(x: TensorType, name: str) -> TensorType:
    """The example can settle only a size that has a name."""
    shape = (symbol(f"{name}_{at}") if size is UNKNOWN else size for at, size in enumerate(x.shape))
    return x._replace(shape=tuple(shape))


def _known_sizes(target: Target, layouts: Mapping[str, Layout]) -> dict[str, Size]:
    """What the instance, the partial's arguments and the defaults say of the annotations' names."""
    contract = target.contract
    given = {name: trees.rebuild(x.tree, map(_value, x.leaves)) for name, x in layouts.items()}
    bound = inspect.BoundArguments(target.signature, given)
    bound.apply_defaults()
    values = dict(zip(contract.parameters, target.values(bound), strict=True))
    traced = {n for n, x in layouts.items() if any(isinstance(leaf, Input) for leaf in x.leaves)}
    found = Found({}, {})
    try:
        for name, value in values.items():
            if name not in traced:
                contract.parameters[name].collect(value, name, found)
        for path in contract.early:
            if path.root not in traced:
                found.known[path.text] = path.size((contract.constants | values)[path.root])
        if contract.generic:
            built = CONSTRUCTED.get(id(next(iter(values.values()))), ())
            found.known.update((n, size) for owner, n, size in built if owner is contract.generic)
        sizes = found.bindings()[0].sizes
    except TypeError as error:
        fail(target.title, error)
    return {name: size for name, size in sizes.items() if isinstance(size, int)}


def _value(leaf: Input | Fixed) -> Any:
    return leaf.value if isinstance(leaf, Fixed) else leaf


def _stand_ins(
    trace: Trace,
    inputs: Sequence[Input],
    names: Sequence[str],
    types: Sequence[TensorType],
    known: Mapping[str, Size],
) -> list[Any]:
    scope = trace.main
    scope.sources.update(
        (f"{{{x.path}}}", (name, None))
        for x, name in zip(inputs, names, strict=True)
        if x.kind is int
    )
    shapes = [[substitute(size, known) for size in type.shape] for type in types]
    axes = [
        (size, (name, axis))
        for name, shape in zip(names, shapes, strict=True)
        for axis, size in enumerate(shape)
        if isinstance(size, Expr) and size is not UNKNOWN
    ]
    for size, source in axes:
        if size.symbols == {size.text}:
            scope.sources.setdefault(size.text, source)
    for _ in range(len({name for size, _ in axes for name in size.symbols} - scope.sources.keys())):
        for size, source in axes:
            _solve(trace, size, source)
    # What is left, such as a lone `p+t`, is a size of its own.
    unsolved = {
        size: scope.new_symbol(source)
        for size, source in dict(axes[::-1]).items()
        if not size.symbols <= scope.sources.keys()
    }
    found = []
    for each, name, type, shape in zip(inputs, names, types, shapes, strict=True):
        sizes = tuple(
            unsolved.get(size, size) if isinstance(size, Expr) else size for size in shape
        )
        x = new_value(scope, name, type._replace(shape=sizes))
        if each.kind is int:
            found.append(as_number(trace, symbol(f"{{{each.path}}}")))
        else:
            found.append(Real(trace, x) if each.kind is float else of_kind(x, each.kind))
    return found


def of_kind(x: Tensor, kind: type) -> Any:
    return TracedArray(x, is_scalar=kind is np.generic) if kind in (np.ndarray, np.generic) else x


def _solve(trace: Trace, size: Expr, source: tuple[str, int]) -> None:
    """If the axis is linear in its one name without a source, as `2*k` is, give that name one."""
    scope = trace.main
    free = size.symbols - scope.sources.keys()
    if len(free) == 1:
        (name,) = free
        rest = substitute(size, {name: 0})
        factor = substitute(size, {name: 1}) - rest
        if factor * symbol(name) + rest == size and name not in symbols_of(factor):
            scope.sources[name] = (scope.new_symbol(source) - rest) // factor


def _outputs(
    trace: Trace, title: str, result: Any, declared: Mapping[str, TensorType]
) -> tuple[Layout, list[str]]:
    values: list[Any] = []
    tree = trees.flatten(result, values)
    leaves: list[Output | Fixed] = []
    names = []
    for path, value in zip(trees.paths(tree, ""), values, strict=True):
        if not isinstance(value, Tensor | np.ndarray | Number):
            if not isinstance(value, IMMUTABLE):
                raise TraceError(
                    f"{title}: the result{path} is {type(value).__name__}, but a graph gives only "
                    "tensors and numbers, in tuples, lists, dicts and dataclasses"
                )
            leaves.append(Fixed(value))
            continue
        x = creation.tensor(value, np.float64 if isinstance(value, Real) else None)
        type_ = x._type.type
        if isinstance(type_, TensorType):
            promise = declared.get(path, declared.get(path.removeprefix("."), type_))
            if type_.variadic_at is not None:
                type_ = type_.with_dims(UNKNOWN if type(s) is Expr else s for s in promise.shape)
            sizes = tuple(map(trace.scope.facts.number_or_same, type_.shape))
            type_ = with_labels(type_._replace(shape=sizes), promise)
        kind = np.generic if getattr(value, "is_scalar", False) else value.__class__
        leaves.append(Output(Tensor if isinstance(value, Tensor) else kind, type_))
        names.append(trace.name_of(x))
    if not names:
        raise TraceError(f"{title} returns no tensor, so its graph would compute nothing")
    return Layout(tree, tuple(leaves)), names


def _named(trace: Trace, graph: Graph, wanted: Sequence[str]) -> Recording:
    """With outputs of these names. Each must be made by a node, and by one of its own."""
    made = {name for node in graph.nodes for name in node.outputs}
    types, renames = trace.recording.types, dict[str, str]()
    for old, new in zip(graph.outputs, wanted, strict=True):
        if old not in made or old in renames:
            old = trace.main.emit("Identity", (old,), types[old])
        renames[old], types[new] = new, types[old]
    graph = Graph(graph.inputs, trace.main.graph.nodes, list(renames))
    return trace.recording.with_graph(graph.renamed(lambda name: renames.get(name, name)))
