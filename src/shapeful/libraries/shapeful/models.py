"""`sf.Model` and its stubs, for the interpreter."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.size import Expr
from shapeful.algebra.types import TensorType
from shapeful.analysis.attributes import lookup
from shapeful.analysis.library import Library
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    DICT,
    MISSING,
    UNKNOWN_KEYWORDS,
    Array,
    Class,
    Entries,
    Obj,
    Spread,
    Unknown,
    Value,
    options_of,
)
from shapeful.errors import FeedError
from shapeful.libraries.numpy.library import NDARRAY, as_array
from shapeful.libraries.onnxruntime import feeding
from shapeful.libraries.onnxruntime.finding import KnownModel, model_from
from shapeful.libraries.onnxruntime.library import MODEL, SESSION, add_descriptions, model_of
from shapeful.signatures.names import identifiers, listed

_NUMBERS: Final = (int, float, Expr)


def add_model(library: Library) -> None:
    cls = library.define("shapeful.Model")
    library.methods(cls, "__new__", spreads=True)(_new)
    library.methods(cls, "__init__", spreads=True)(_load)
    library.methods(cls, "__call__", whole=True, spreads=True)(_call)
    library.methods(cls, "forward", whole=True, spreads=True)(_forward)
    library.methods(cls, "run")(_run)
    library.methods(cls, "__enter__")(lambda run, model: model)
    library.methods(cls, "__exit__ close")(lambda run, *_: None)
    library.methods(cls, "session", is_property=True)(_session)
    add_descriptions(library, cls)
    for name, read in _MEMBERS.items():
        library.methods(cls, name, is_property=True)(partial(_member, read))


def _new(run: Run, cls: Class, /, *args: Value, **options: Value) -> Value:
    made = run.new(cls)
    if cls.node is None:
        _load(run, made, *args, **options)
    return made


def _load(run: Run, made: Obj, /, path_or_bytes: Value = None, *_: Value, **__: Value) -> None:
    wraps = type(path_or_bytes) is Obj and SESSION in path_or_bytes.cls.mro
    run.heap.write(made, MODEL, (model_of if wraps else model_from)(run, path_or_bytes))


def _session(run: Run, made: Value) -> Obj:
    session = run.new(SESSION)
    session.slots[MODEL] = model_of(run, made)
    return session


_MEMBERS: Final[dict[str, Callable[[Run, KnownModel], Value]]] = {
    "input_names": lambda run, model: tuple(model.description.signature.inputs),
    "output_names": lambda run, model: tuple(each.name for each in model.description.outputs),
    "metadata": lambda run, model: run.new(DICT, Entries(model.description.metadata)),
}


def _member(read: Callable[[Run, KnownModel], Value], run: Run, made: Value) -> Value:
    model = model_of(run, made)
    return model if isinstance(model, Unknown) else read(run, model)


def _as_fed(run: Run, name: str, declared: TensorType, value: Value) -> TensorType | None:
    """Python's data takes the declared dtype, but floats never become integers."""
    if not (isinstance(value, _NUMBERS) or type(value) in (tuple, Many) or feeding.is_list(value)):
        return feeding.array_type(run, value)
    found = as_array(run, value).type._replace(literal=False)
    is_float = found.dtype <= dtypes.FLOAT and all(type(e) is int and e for e in found.shape)
    if is_float and declared.dtype <= dtypes.INTEGER:
        return found
    return found._replace(dtype=declared.dtype)


def _outputs(run: Run, model: KnownModel, feed: Entries, wanted: Value = None) -> Value:
    tensor = run.named("shapeful.Tensor")
    given = (each for value in feed.known.values() for each in options_of(value))
    has_tensors = any(type(each) is Array and each.cls is tensor for each in given)
    return feeding.call_model(run, model, feed, _as_fed, wanted, tensor if has_tensors else NDARRAY)


def _run(
    run: Run, made: Value, output_names: Value, input_feed: Value, run_options: Value = None
) -> Value:
    model = model_of(run, made)
    if isinstance(model, Unknown):
        return feeding.unchecked(run, model)
    return run.list_of(_outputs(run, model, feeding.entries_of(input_feed), output_names))


def _call(run: Run, made: Value, /, *inputs: Value, **named: Value) -> Value:
    model = model_of(run, made)
    if isinstance(model, Unknown):
        return feeding.unchecked(run, model)
    outputs = _outputs(run, model, _feed(model, inputs, named))
    if len(outputs) == 1:
        return outputs[0]
    fields = tuple(identifiers((each.name for each in model.description.outputs), "output"))
    return run.call(
        run.call(run.named("collections.namedtuple"), ["Outputs", fields], {}), outputs, {}
    )


def _forward(run: Run, made: Value, /, **named: Value) -> Value:
    """A stub's annotations say what it gives. Its file adds the conditions of the graph."""
    if not isinstance(made, Obj) or lookup(run, made.cls, "input_names")[1].node is None:
        return _call(run, made, **named)
    model, names = made.slots.get(MODEL), lookup(run, made.cls, "input_names")[0]
    if type(model) is KnownModel and type(names) is tuple:
        # A parameter that was renamed by hand is left out.
        inputs = model.description.signature.inputs
        pairs = zip(identifiers(inputs, "input"), inputs, strict=True)
        known = {name: named[ours] for ours, name in pairs if ours in named}
        rest = MISSING if len(known) == len(named) else Unknown("given")
        _outputs(run, model, Entries(known, rest))
    return Unknown("given")


def _feed(model: KnownModel, inputs: Sequence[Value], named: Mapping[str, Value]) -> Entries:
    """The arguments under the file's names."""
    order = list(model.description.signature.inputs)
    count = next((at for at, each in enumerate(inputs) if type(each) is Spread), len(inputs))
    if count > len(order):
        raise FeedError(f"{model.title}: {count} inputs are given, for {listed(order)}")
    known = dict(zip(order, inputs[:count], strict=False))
    aliases = dict(zip(identifiers(order, "input"), order, strict=True))
    known |= {aliases.get(name, name): v for name, v in named.items() if name != UNKNOWN_KEYWORDS}
    if count < len(inputs):
        return Entries(known, Unknown("lost"))
    return Entries(known, named.get(UNKNOWN_KEYWORDS, MISSING))
