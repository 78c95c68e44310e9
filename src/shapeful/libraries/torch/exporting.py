"""`torch.onnx.export` and `torch.export.export`: the model must hold for every dynamic size.

    torch.onnx.export(net, (torch.zeros(1, 3),), input_names=["x"], dynamic_axes={"x": {0: "n"}})

calls `net` on a tensor of shape "n 3", so a line that needs a batch of 1 is an error.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Final

from shapeful.algebra.size import CannotTell, Expr, Size, symbol
from shapeful.analysis import containers, iteration
from shapeful.analysis.run import Run
from shapeful.analysis.syntax import parameters
from shapeful.analysis.values import (
    DICT,
    ITEMS,
    LIST,
    MISSING,
    Array,
    Bound,
    Class,
    Entries,
    Function,
    Obj,
    Unknown,
    Value,
)
from shapeful.libraries.torch.registry import LIBRARY

_DIM: Final = LIBRARY.define("torch.export.Dim")
_HINT: Final = LIBRARY.define("torch.export.DimHint", complete=True)
_DYNAMIC, _AUTO = Obj(_HINT, {}), Obj(_HINT, {})
_DIM.slots.update(DYNAMIC=_DYNAMIC, AUTO=_AUTO, STATIC=None)
LIBRARY.values["torch.export.dynamic_shapes.Dim"] = _DIM
LIBRARY.methods(_HINT, "__call__")(lambda run, hint, *_, **__: hint)


def _named(run: Run, name: Value) -> Size:
    """A name such as "past + new" is a note to the reader, so that axis has some size."""
    return symbol(name) if type(name) is str and name.isidentifier() else run.found()


@LIBRARY.methods(_DIM, "__new__")
def _dim(run: Run, cls: Class, name: Value, **bounds: Value) -> Size:
    """It is the size itself, so `2 * Dim("n")` works."""
    return _named(run, name)


LIBRARY.function("torch.export.dims")(lambda run, *names, **_: tuple(_named(run, e) for e in names))


def _contents(value: Value) -> Value:
    """A tuple for a tuple or list, and a dict for a dict, if all of it is known."""
    items = value.slots.get(ITEMS) if type(value) is Obj else value
    if type(items) is Entries:
        return dict(items.known) if items.rest is MISSING else None
    return items if type(items) is tuple else None


@dataclass
class _Declarer:
    """Makes the example inputs dynamic."""

    run: Run
    unnamed: dict[Size, Size] = field(default_factory=dict)
    """Axes with no name may have to match, so those whose examples do share one."""

    def size(self, example: Size, spec: Value) -> Size:
        if spec is _DYNAMIC:
            return self.unnamed.setdefault(example, symbol(f"dynamic{len(self.unnamed)}"))
        if spec is None or type(spec) is int:
            return example
        return spec if type(spec) is Expr else _named(self.run, spec)

    def tensor(self, example: Array, axes: Mapping[Value, Value]) -> Array:
        shape = list(example.type.shape)
        if example.type.variadic_at is None:
            for axis, spec in axes.items():
                if type(axis) is int and -len(shape) <= axis < len(shape):
                    shape[axis] = self.size(shape[axis], spec)
        return Array(example.cls, example.type._replace(shape=tuple(shape)), example.loss)

    def by_structure(self, example: Value, spec: Value) -> Value:
        """`dynamic_shapes` is nested as the inputs are."""
        if spec is None:
            return example
        if (given := _contents(spec)) is None:
            raise CannotTell
        keyed = given if type(given) is dict else dict(enumerate(given))
        if type(example) is Array:
            return self.tensor(example, keyed)
        return self.rebuilt(example, lambda key, each: self.by_structure(each, keyed.get(key)))

    def by_name(self, example: Value, names: Iterator[Value], axes: Mapping[Value, Value]) -> Value:
        """`input_names` name the tensors in order, however they are nested."""
        if isinstance(example, Unknown):
            raise CannotTell
        if type(example) is not Array:
            return self.rebuilt(example, lambda _, each: self.by_name(each, names, axes))
        given = _contents(axes.get(next(names, None), ()))
        if given is None:
            raise CannotTell
        return self.tensor(
            example, given if type(given) is dict else dict.fromkeys(given, _DYNAMIC)
        )

    def rebuilt(self, value: Value, change: Value) -> Value:
        items = _contents(value)
        if type(items) is dict and value.cls is DICT:
            return self.run.new(DICT, Entries({key: change(key, e) for key, e in items.items()}))
        if type(items) is tuple and (type(value) is tuple or value.cls is LIST):
            changed = tuple(change(at, each) for at, each in enumerate(items))
            return changed if type(value) is tuple else self.run.list_of(changed)
        return value


def _parameter_names(run: Run, model: Value) -> list[str]:
    forward = run.optional_attribute(model, "forward")
    if type(forward) is not Bound or type(forward.function) is not Function:
        raise CannotTell
    return [each.arg for each in parameters(forward.function.node)][1:]


@LIBRARY.function("torch._dynamic_inputs")
def _dynamic_inputs(
    run: Run, model: Value, args: Value, kwargs: Value, names: Value, axes: Value, shapes: Value
) -> Value:
    """The positional and the keyword inputs, with a declared size on each dynamic axis."""
    declarer, keywords = _Declarer(run), _contents(kwargs)
    if type(args) is not tuple or type(keywords) is not dict:
        raise CannotTell
    if shapes is None:
        listed, by_name = (
            iteration.items_of(run, names or ()),
            {} if axes is None else _contents(axes),
        )
        if type(listed) is not tuple or type(by_name) is not dict:
            raise CannotTell
        return declarer.by_name((args, kwargs), iter(map(containers.key_of, listed)), by_name)
    specs = _contents(shapes)
    order = [*_parameter_names(run, model)[: len(args)], *keywords]
    if specs is None or len(order) != len(args) + len(keywords):
        raise CannotTell
    specs = specs if type(specs) is dict else dict(zip(order, specs, strict=False))
    values = [*args, *keywords.values()]
    inputs = [
        declarer.by_structure(e, specs.get(name)) for name, e in zip(order, values, strict=True)
    ]
    return tuple(inputs[: len(args)]), run.new(
        DICT, Entries(dict(zip(keywords, inputs[len(args) :], strict=True)))
    )
