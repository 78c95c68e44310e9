"""`onnxruntime.InferenceSession`, for the interpreter."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Final

from shapeful.algebra.size import Expr
from shapeful.algebra.types import TensorType
from shapeful.analysis import instances
from shapeful.analysis.library import Library
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import DICT, STR, Array, Class, Entries, Key, Obj, Unknown, Value
from shapeful.errors import DTypeError
from shapeful.libraries.numpy.library import NDARRAY, SCALAR, as_array
from shapeful.libraries.onnxruntime import feeding
from shapeful.libraries.onnxruntime.finding import KnownModel, model_from, named_at_call
from shapeful.signatures.description import NodeArg

LIBRARY: Final = Library(polyfills=Path(__file__).parent / "polyfills")
SESSION: Final = LIBRARY.define("onnxruntime.InferenceSession")
LIBRARY.values["onnxruntime.capi.onnxruntime_inference_collection.InferenceSession"] = SESSION
_NODE_ARG: Final = LIBRARY.define("onnxruntime.NodeArg", complete=True)
_METADATA: Final = LIBRARY.define("onnxruntime.ModelMetadata", complete=True)
_BINDINGS: Final = LIBRARY.define("onnxruntime._Bindings")

MODEL: Final = Key("model")
"""A `KnownModel`, or the unknown value that says why there is none."""
_OVERRIDDEN: Final = Key("overridden")
"""The session's options may have given numbers to the model's named sizes."""


def model_of(run: Run, session: Value) -> KnownModel | Unknown:
    found = session.slots.get(MODEL) if isinstance(session, Obj) else None
    return found if type(found) is KnownModel else named_at_call(run, found)


@LIBRARY.methods(SESSION, "__new__", spreads=True)
def _new(run: Run, cls: Class, /, *args: Value, **options: Value) -> Value:
    session = run.new(cls)
    # A subclass loads its model when its own `__init__` gets to that.
    if cls.node is None:
        _load(run, session, *args, **options)
    return session


@LIBRARY.methods(SESSION, "__init__", spreads=True)
def _load(run: Run, session: Obj, /, path_or_bytes: Value = None, *_: Value, **__: Value) -> None:
    run.heap.write(session, MODEL, model_from(run, path_or_bytes))
    if any("add_free_dimension_override" in each.source.text for each in run.frame.chain()):
        run.heap.write(session, _OVERRIDDEN, True)


@LIBRARY.methods(SESSION, "run")
def _run(
    run: Run, session: Value, output_names: Value, input_feed: Value, run_options: Value = None
) -> Value:
    model = model_of(run, session)
    if isinstance(model, Unknown):
        return feeding.unchecked(run, model)
    feed = feeding.entries_of(input_feed)
    return run.list_of(feeding.call_model(run, model, feed, _as_fed, output_names))


@LIBRARY.methods(_BINDINGS, "__unsettle__")
def _forget_bindings(run: Run, binding: Obj) -> None:
    unknown = run.unknown("other code may have bound other arrays", "given")
    for name in ("_feed", "_wanted", "_results"):
        instances.forget_contents(run, binding.slots.get(name), unknown)


def _as_fed(run: Run, name: str, declared: TensorType, value: Value) -> TensorType | None:
    """A session takes an ndarray as it is, and turns a list into the declared dtype."""
    if type(value) is Obj and value.cls is run.named("onnxruntime.OrtValue"):
        value = value.slots.get("_array")
    if refusal := _refusal(value):
        raise DTypeError(f"{name} is {refusal[0]}, which onnxruntime does not take: {refusal[1]}")
    if feeding.is_list(value):
        found: TensorType | None = as_array(run, value).type.with_dtype(declared.dtype)
    else:
        found = feeding.array_type(run, value)
    # It cannot tell a declared scalar from a shape that is not declared, and takes any.
    return found.with_dims((1,)) if found and found.shape and not declared.shape else found


def _refusal(value: Value) -> tuple[str, str] | None:
    if type(value) is Array and value.cls is not NDARRAY and value.cls is not SCALAR:
        return f"a {value.cls.display}", "convert it with .numpy()"
    if type(value) is Array and value.cls is SCALAR:
        return "a NumPy scalar", "wrap it in np.array"
    if isinstance(value, int | float | Expr):
        return "a Python number", "wrap it in np.array, with the dtype"
    return ("a tuple", "pass a list or an array") if type(value) in (tuple, Many) else None


def _node_args(side: str, run: Run, session: Value) -> Value:
    model = model_of(run, session)
    if isinstance(model, Unknown):
        return model
    description = model.description
    defaulted = description.signature.defaulted
    chosen: Iterable[NodeArg] = description.outputs
    if side != "outputs":
        chosen = (e for e in description.inputs if (e.name in defaulted) == (side != "inputs"))
    is_overridden = isinstance(session, Obj) and _OVERRIDDEN in session.slots
    return run.list_of(tuple(_node_arg(run, each, is_overridden) for each in chosen))


def _node_arg(run: Run, described: NodeArg, is_overridden: bool) -> Obj:
    name, type_text, shape = described
    unknown = run.unknown("onnxruntime works out this part of the model's shapes itself", "outside")
    sizes = tuple(
        unknown if size is False or (is_overridden and type(size) is not int) else size
        for size in shape or ()
    )
    made = run.new(_NODE_ARG)
    made.slots.update(
        name=name,
        type=type_text or unknown.derived(STR),
        shape=unknown if shape is None else run.list_of(sizes),
    )
    return made


def _metadata(run: Run, session: Value) -> Value:
    model = model_of(run, session)
    if isinstance(model, Unknown):
        return model
    made, metadata = run.new(_METADATA), run.new(DICT, Entries(model.description.metadata))
    made.slots.update(model.description.facts, custom_metadata_map=metadata)
    return made


def add_descriptions(library: Library, cls: Class) -> None:
    """The methods that tell of the model, which `sf.Model` has too."""
    for side in ("inputs", "outputs"):
        library.methods(cls, f"get_{side}")(partial(_node_args, side))
    library.methods(cls, "get_modelmeta")(_metadata)


add_descriptions(LIBRARY, SESSION)
LIBRARY.methods(SESSION, "get_overridable_initializers")(partial(_node_args, "initializers"))
