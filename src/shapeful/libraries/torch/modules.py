"""The busiest parts of `torch.nn.Module`. The rest of it is Python, in `polyfills/torch.py`.

Layers, parameters and buffers are plain attributes. `_modules` lists the layers again, in order,
and a write to it sets the attribute too.
"""

import ast
from collections.abc import Callable, Iterator
from functools import partial
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.types import TensorType
from shapeful.analysis import containers, iteration, paths
from shapeful.analysis.attributes import lookup, plain_assign
from shapeful.analysis.escapes import store
from shapeful.analysis.run import Doubt, Run
from shapeful.analysis.values import (
    DICT,
    MISSING,
    OPEN,
    TYPE,
    Array,
    Class,
    Entries,
    Obj,
    Pending,
    Test,
    Unknown,
    Value,
    options_of,
    primitive,
)
from shapeful.libraries import bridge
from shapeful.libraries.torch import contents
from shapeful.libraries.torch.creation import target_dtype
from shapeful.libraries.torch.registry import LIBRARY, PARAMETER, TENSOR
from shapeful.libraries.torch.tensors import as_place

BASE: Final = LIBRARY.define("torch._ModuleBase", complete=True)
_MEMBERS: Final = LIBRARY.define("torch._Members", DICT, complete=True)
_BUFFER: Final = LIBRARY.define("torch.nn.Buffer", TENSOR, display=TENSOR.display)
_LAZY: Final = LIBRARY.define("torch.nn.UninitializedParameter", PARAMETER, display=TENSOR.display)
_LAZY_BUFFER: Final = LIBRARY.define(
    "torch.nn.UninitializedBuffer", _BUFFER, display=TENSOR.display
)
# In a method's annotations, a name such as `features` may stand for a size of the layer.
LIBRARY.values[f"{BASE.name}.__fixes_sizes__"] = True
_CONTAINERS: Final = ("Sequential", "ModuleList", "ModuleDict")


def _is_module(value: Value) -> bool:
    return type(value) is Obj and BASE in value.cls.mro


def _members(run: Run, owner: Obj, known: dict[str, Value]) -> Obj:
    made = run.new(_MEMBERS, Entries(known))
    made.slots["owner"] = owner
    return made


@LIBRARY.methods(BASE, "__new__", whole=True, spreads=True)
def _new(run: Run, cls: Class, /, *_: Value, **__: Value) -> Obj:
    made = run.new(cls)
    made.slots.update(training=True, _modules=_members(run, made, {}))
    return made


def _children(module: Obj) -> Obj | None:
    """Its `_modules`, unless that is lost."""
    found = module.slots.get("_modules")
    return found if type(found) is Obj and DICT in found.cls.mro else None


def _is_container(module: Obj) -> bool:
    return any(each.installed and each.name in _CONTAINERS for each in module.cls.mro)


def _calls_attribute(cls: Class, name: str) -> bool:
    """Whether any of its methods has `self.name(...)`."""
    nodes = (node for each in cls.mro if each.node for node in ast.walk(each.node))
    return any(type(e) is ast.Call and getattr(e.func, "attr", None) == name for e in nodes)


@LIBRARY.methods(BASE, "__setattr__", whole=True)
def _set_attribute(run: Run, module: Obj, name: Value, value: Value) -> None:
    if (children := _children(module)) is not None and type(name) is str:
        listed = name in containers.entries(children).known
        if listed or any(map(_is_module, options_of(value))):
            containers.set_entry(run, children, name, value)
            store(run, module, name, value)
            return
        lost = type(value) is Unknown and value.cls is None and value.origin == "lost"
        if lost and (_is_container(module) or _calls_attribute(module.cls, name)):
            # It may be a layer, which `children()` must not leave out.
            containers.set_entry(run, children, name, value)
    if type(value) is Array and _BUFFER in value.cls.mro:
        store(run, module, ("buffer", name), True)
    plain_assign(run, module, name, value)


@LIBRARY.methods(BASE, "__delattr__")
def _delete_attribute(run: Run, module: Obj, name: Value) -> None:
    if (children := _children(module)) is not None:
        containers.set_entry(run, children, name, MISSING)
    _set(run, module, name, MISSING)


def _set(run: Run, module: Obj, name: Value, value: Value) -> None:
    # Loading a checkpoint may replace the elements.
    contents.forget(run, value)
    if type(name := primitive(name)) is str:
        store(run, module, name, value)
    elif not _is_container(module):
        store(run, module, OPEN, run.unknown("its name is not known"))


@LIBRARY.methods(_MEMBERS, "__setitem__ __delitem__", whole=True)
def _set_member(run: Run, members: Obj, name: Value, value: Value = MISSING) -> None:
    containers.set_entry(run, members, name, value)
    if type(owner := members.slots["owner"]) is Obj:
        _set(run, owner, name, value)


@LIBRARY.methods(BASE, "add_module register_module", whole=True)
def _add_module(run: Run, self: Obj, name: Value, module: Value) -> None:
    if (children := _children(self)) is not None:
        containers.set_entry(run, children, name, module)
    _set(run, self, name, module)


@LIBRARY.methods(BASE, "register_parameter", whole=True)
def _register_parameter(run: Run, self: Obj, name: Value, param: Value) -> None:
    _set(run, self, name, param)


@LIBRARY.methods(BASE, "register_buffer", whole=True)
def _register_buffer(
    run: Run, self: Obj, name: Value, tensor: Value, persistent: Value = True
) -> None:
    _set(run, self, name, tensor)
    if type(name) is str:
        store(run, self, ("buffer", name), True)


def _parameters(module: Obj) -> dict[str, Value]:
    return {
        name: containers.present(value)
        for name, value in module.slots.items()
        if type(name) is str
        and any(type(e) is Array and PARAMETER in e.cls.mro for e in options_of(value))
    }


def _buffers(module: Obj) -> dict[str, Value]:
    names = [key[1] for key in module.slots if type(key) is tuple and key[1] in module.slots]
    return {name: containers.present(module.slots[name]) for name in names}


LIBRARY.methods(BASE, "_parameters", is_property=True)(
    lambda run, module: _members(run, module, _parameters(module))
)
LIBRARY.methods(BASE, "_buffers", is_property=True)(
    lambda run, module: _members(run, module, _buffers(module))
)


def _layers(module: Obj) -> Iterator[tuple[Value, Value]]:
    """(name, layer) for each layer that it may have directly."""
    if (children := _children(module)) is None:
        yield Unknown("lost"), Unknown("lost")
        return
    found = containers.entries(children)
    for name, value in (*found.known.items(), (Unknown("lost"), found.rest)):
        if value is not MISSING and value is not None:
            yield name, value


def _tree(module: Value, prefix: Value, seen: set[Obj]) -> Iterator[tuple[Value, Value]]:
    """(dotted name, layer) for a module and all that it may hold, each once."""
    for each in options_of(module):
        if isinstance(each, Unknown):
            yield prefix, each
        elif _is_module(each) and each not in seen:
            seen.add(each)
            yield prefix, each
            for name, layer in _layers(each):
                yield from _tree(layer, _dotted(prefix, name), seen)


def _dotted(prefix: Value, name: Value) -> Value:
    known = type(prefix) is type(name) is str
    return (f"{prefix}.{name}" if prefix else name) if known else Unknown("lost")


def _known(module: Value) -> Iterator[Obj]:
    return (each for _, each in _tree(module, "", set()) if type(each) is Obj)


@LIBRARY.methods(BASE, "named_children")
def _named_children(run: Run, module: Obj) -> Obj:
    """Each layer once. One that may be absent, or no layer at all, gets a path of its own."""
    pairs: dict[int, tuple[Value, Value]] = {}
    for name, layer in _layers(module):
        pairs.setdefault(id(layer), (name, layer))

    if all(_is_module(each) for _, layer in pairs.values() for each in options_of(layer)):
        # Unlike a generator, this can be joined with the children of another module.
        return iteration.iterator(run, tuple(pairs.values()))

    def produce(consumer: Callable[[Value], None]) -> None:
        for name, layer in pairs.values():
            options = [e for e in options_of(layer) if e is not None and e is not MISSING]
            take = partial(consumer, (name, containers.joined(run, options)))
            if all(map(_is_module, options_of(layer))):
                take()
                continue
            with paths.converging(run):
                start = paths.fork(run, Doubt.DOUBTFUL)
                paths.outcomes(run, [(start, take), (start, lambda: None)])

    return iteration.iterator(run, Pending(produce, (module,)))


@LIBRARY.methods(BASE, "named_modules")
def _named_modules(
    run: Run, module: Obj, memo: Value = None, prefix: Value = "", **_: Value
) -> Obj:
    return iteration.iterator(run, tuple(_tree(module, prefix, set())))


LIBRARY.methods(BASE, "modules")(
    lambda run, module, **_: iteration.iterator(run, tuple(e for _, e in _tree(module, "", set())))
)


@LIBRARY.methods(BASE, "_named_tensors")
def _named_tensors(run: Run, module: Obj, kind: str, prefix: Value, recurse: Value) -> Value:
    read = _parameters if kind == "parameters" else _buffers
    found: list[tuple[Value, Value]] = []
    for path, layer in [(prefix, module)] if recurse is False else _tree(module, prefix, set()):
        own = read(layer) if type(layer) is Obj else {Unknown("lost"): layer}
        found += [(_dotted(path, name), value) for name, value in own.items() if value is not None]
    return tuple(found)


@LIBRARY.methods(BASE, "_tensors")
def _tensors(run: Run, module: Obj, kind: str, recurse: Value) -> Value:
    return containers.column(_named_tensors(run, module, kind, "", recurse), 1)


@LIBRARY.methods(BASE, "_bottom_up")
def _bottom_up(run: Run, module: Value) -> tuple[Obj, ...]:
    """The order of `apply`: each layer after all that it holds."""
    if not _is_module(module):
        return ()
    layers = (each for _, layer in _layers(module) for each in options_of(layer))
    return (*(inner for each in layers for inner in _bottom_up(run, each)), module)


@LIBRARY.methods(BASE, "__call__", whole=True, spreads=True)
def _call(run: Run, module: Obj, /, *args: Value, **kwargs: Value) -> Value:
    name = "_call_with_hooks" if "_hooks" in module.slots else "forward"
    return run.call(run.attribute(module, name), args, kwargs)


@LIBRARY.methods(BASE, "train", whole=True)
def _train(run: Run, module: Obj, mode: Value = True) -> Obj:
    store(run, module, "training", mode)
    for _, layer in _layers(module):
        for each in filter(_is_module, options_of(layer)):
            if lookup(run, each.cls, "train")[1] is BASE:
                _train(run, each, mode)
            else:
                run.method(each, "train", mode)
    return module


def _convert(run: Run, modules: Iterator[Obj], dtype: DType) -> None:
    """Give the floats among their parameters and buffers another dtype."""
    for module in modules:
        for value in (_parameters(module) | _buffers(module)).values():
            for tensor in options_of(value):
                if type(tensor) is Array and (old := tensor.type.dtype) & dtypes.FLOAT:
                    run.heap.write(tensor, TYPE, tensor.type.with_dtype(old - dtypes.FLOAT | dtype))


@LIBRARY.methods(BASE, "to type _convert", whole=True, spreads=True)
def _to(run: Run, module: Obj, /, *args: Value, **kwargs: Value) -> Obj:
    places = [[as_place(option) for option in options_of(each)] for each in args]
    given = [
        "device" if set(map(type, e)) <= {str, int, type(None)} else v
        for e, v in zip(places, args, strict=True)
    ]
    named = kwargs.get("dtype", kwargs.get("**"))
    dtype = target_dtype(bridge.plain(run, tuple(given)), bridge.plain(run, named))
    if dtype is not None:
        _convert(run, _known(module), dtypes.FLOAT if dtype == dtypes.ANY else dtype)
    return module


@LIBRARY.methods(BASE, "__unsettle__")
def _unsettle(run: Run, module: Obj) -> None:
    """Code that is not seen may have called `half()` or `eval()` on it."""
    _convert(run, iter([module]), dtypes.FLOAT)
    # The mode changes no shape in torch's own layers, and each branch on it costs time.
    if module.cls.slots.get("__module__", "").partition(".")[0] != "torch":
        run.heap.write(module, "training", Test())


@LIBRARY.methods(_BUFFER, "__new__")
def _buffer(run: Run, cls: Class, data: Value, *, persistent: Value = True) -> Value:
    contents.forget(run, data)
    return Array(cls, data.type, data.loss) if type(data) is Array else data


@LIBRARY.function(f"{_LAZY.name}.__new__ {_LAZY_BUFFER.name}.__new__")
def _lazy(run: Run, cls: Class, /, *_: Value, dtype: Value = None, **__: Value) -> Value:
    empty = run.call(run.named("torch.empty"), [()], {"dtype": dtype})
    return Array(cls, TensorType(empty.type.dtype), run.loss("the layer is lazy"))


@LIBRARY.function(f"{_LAZY.name}.materialize {_LAZY_BUFFER.name}.materialize")
def _materialize(run: Run, tensor: Array, shape: Value, **_: Value) -> None:
    made = run.call(run.named("torch.empty"), [shape], {})
    if type(made) is Array:
        run.heap.write(tensor, TYPE, made.type.with_dtype(tensor.type.dtype))


for _name in ("Parameter", "Buffer", "UninitializedParameter", "UninitializedBuffer"):
    LIBRARY.values[f"torch.nn.parameter.{_name}"] = LIBRARY.values[f"torch.nn.{_name}"]
