"""One call of a model: its feed held against the signature, and the outputs that it gives."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from shapeful.algebra.size import UNKNOWN
from shapeful.algebra.types import OptionalType, SequenceType, TensorType, ValueType
from shapeful.analysis import containers, contracts, findings, iteration, paths
from shapeful.analysis.plain import Many
from shapeful.analysis.report import Loss
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    DICT,
    LIST,
    MISSING,
    Array,
    Class,
    Declared,
    Entries,
    Obj,
    Unknown,
    Value,
    options_of,
    primitive,
)
from shapeful.errors import TensorTypeError
from shapeful.libraries import arrays, bridge
from shapeful.libraries.numpy.empty_lists import if_filled
from shapeful.libraries.numpy.library import NDARRAY
from shapeful.libraries.onnxruntime.finding import KnownModel
from shapeful.rules.suspicions import misplaced_channels
from shapeful.signatures.names import label

Reader: TypeAlias = Callable[[Run, str, TensorType, Value], TensorType | None]
"""(name, declared type, value) -> the tensor that the callee makes of a value, if that is known."""


def entries_of(feed: Value) -> Entries:
    if isinstance(feed, Obj) and DICT in feed.cls.mro:
        return containers.entries(feed)
    return Entries({}, feed if isinstance(feed, Unknown) else Unknown("lost"))


def array_type(run: Run, value: Value) -> TensorType | None:
    """Of an array, or of several that a value may be."""
    if type(value := if_filled(value)) is Array:
        # Its unknown axes get names, so that the outputs can share them.
        arrays.shape_of(run, value)
    found = bridge.plain(run, value)
    return found._replace(literal=False) if type(found) is TensorType else None


def is_list(value: Value) -> bool:
    return type(value) is Obj and LIST in value.cls.mro


def unchecked(run: Run, unknown: Unknown) -> Unknown:
    """The result of a call of a model that is not known."""
    paths.may_raise(run)
    findings.note_use(run, "")
    loss = unknown.loss or run.loss("the model's file is not known")
    findings.prove(run, "the call of a model", loss)
    findings.lose(run, loss, "the call of a model is not checked")
    return unknown


def call_model(
    run: Run,
    model: KnownModel,
    feed: Entries,
    read: Reader,
    wanted: Value = None,
    cls: Class = NDARRAY,
) -> Value:
    """The `wanted` outputs, or all of them, as a tuple or `Many`. Arrays are of the class `cls`."""
    paths.may_raise(run)
    signature = model.description.signature
    try:
        _check_names(model, feed)
        positions = _positions(run, model, wanted)
        types, loss = _types(run, model, feed, read)
        outputs = signature.outputs_for(types)
    except TensorTypeError as error:
        titled = type(error)(f"{model.title}: {error}")
        findings.note_use(run, model.title, titled)
        raise titled from None
    findings.note_use(run, model.title)
    for name, x in types.items():
        declared = signature.inputs[name]
        if type(declared) is TensorType and (text := misplaced_channels(x.called(name), declared)):
            findings.suspect(run, "layout", f"{model.title}: {text}")
    findings.prove(run, f"the call of {model.title}", loss)
    if loss:
        findings.lose(run, loss, f"the call of {model.title} is not checked in full")
    if positions is None:
        return Many(run.unknown("the names of the outputs are not known"))
    return tuple(_output(run, outputs[at], cls, loss) for at in positions)


def _check_names(model: KnownModel, feed: Entries) -> None:
    signature = model.description.signature

    def counts(name: str, value: Value) -> bool:
        if name in signature.inputs:
            return value is not MISSING
        # A name that the model lacks does no harm where its value is None.
        return not any(
            e is MISSING or e is None or isinstance(e, Unknown) for e in options_of(value)
        )

    given = [
        name for name, value in feed.known.items() if type(name) is str and counts(name, value)
    ]
    signature.check_names(given, complete=feed.rest is MISSING)


def _positions(run: Run, model: KnownModel, wanted: Value) -> Sequence[int] | None:
    signature = model.description.signature
    if isinstance(wanted, Unknown):
        return None
    names = () if wanted is None else iteration.items_of(run, wanted)
    if type(names) is not tuple:
        return None
    known = [name for each in names if type(name := primitive(each)) is str]
    positions = signature.positions_of(known)
    return None if len(known) < len(names) else positions or range(len(signature.outputs))


def _types(
    run: Run, model: KnownModel, feed: Entries, read: Reader
) -> tuple[Mapping[str, TensorType], Loss | None]:
    """The type of each tensor that is fed, and the reason why the first is not known in full."""
    signature = model.description.signature
    types: dict[str, TensorType] = {}
    parts: list[contracts.Part] = []
    for name, port in signature.inputs.items():
        declared = port.element if isinstance(port, OptionalType) else port
        value = containers.present(feed.known.get(name, feed.rest))
        unseen = name not in feed.known and name in signature.defaulted
        if value is MISSING or value is None or unseen or not isinstance(declared, TensorType):
            continue
        if found := read(run, label(name), declared, value):
            loss = bridge.inherited_loss(options_of(value))
            types[name], value = found, Array(NDARRAY, found, loss)
        else:
            types[name] = TensorType()
            value = value if isinstance(value, Unknown) else run.unknown(f"{name} is no array")
        parts.append((name, Declared(None, declared), value))
    return types, contracts.loss_in(run, parts)


def _output(run: Run, value: ValueType, cls: Class, loss: Loss | None) -> Value:
    if isinstance(value, SequenceType):
        return run.list_of(Many(_output(run, value.element, cls, loss), run.found()))
    if not isinstance(value, TensorType) or value == TensorType():
        return run.unknown("the model's output is no tensor", "outside")
    # Sizes that are too small for the graph's windows would give a negative one.
    shape = tuple(UNKNOWN if isinstance(size, int) and size < 0 else size for size in value.shape)
    x = TensorType(value.dtype, shape) if cls is NDARRAY else value._replace(shape=shape)
    if findings.is_known(x):
        return Array(cls, x)
    return Array(cls, x, loss or run.loss("the model's graph does not prove this output's shape"))
