"""OpenVINO as an engine."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Hashable, Mapping, Sequence
from threading import RLock
from typing import TYPE_CHECKING, Any, Final
from weakref import WeakSet

import numpy as np

from shapeful.algebra import dtypes
from shapeful.algebra.types import TensorType, ValueType
from shapeful.engines import Settings, file_stamp
from shapeful.engines.openvino_gaps import nodes_in, refuse_gaps, repair
from shapeful.engines.openvino_guards import NOT_FINITE, SATURATED, TRAP, add_checks
from shapeful.engines.openvino_import import ov
from shapeful.engines.openvino_nan import loses_nan
from shapeful.engines.openvino_quantising import exact_reader, spell_out_fake_quantize
from shapeful.errors import EngineError
from shapeful.ndarrays import NUMPY_OWN, Array
from shapeful.onnx_files import protos
from shapeful.onnx_files.loading import external_files, read_model, read_outline
from shapeful.signatures.signature import type_text

if TYPE_CHECKING:
    import onnx

_EXACT: Final = {
    "EXECUTION_MODE_HINT": "ACCURACY",
    "INFERENCE_PRECISION_HINT": "f32",
}
"""By default it picks bfloat16 or float16 where the processor has them."""
_ON_CPU: Final = {
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
    "KV_CACHE_PRECISION": "f32",
    "ENABLE_CPU_PINNING": False,
    # Its generated kernels overwrite a value that two operators share, such as IsNaN and Exp.
    "SNIPPETS_MODE": "DISABLE",
}
_IN_CALLING_THREAD: Final = {"NUM_STREAMS": "0"}
_NARROWED: Final = frozenset(map(np.dtype, ("int64", "uint64", "uint32")))
_UNKNOWN: Final = re.compile(r"No conversion rule found for operations: (.*)")
_MAX_VARIANTS: Final = 8
_SMALL_INPUT: Final = 32


class _Process:
    """What all programs share."""

    core: Final = ov.Core()
    """One for good: a second, made after a fork, crashes."""
    exact_reader: Final = exact_reader()
    compiling: Final = RLock()
    compiled: Final[WeakSet[_Compiled]] = WeakSet()
    forked = False


class Network:
    """A `Program`.

    OpenVINO needs every rank. A model that leaves one open is compiled for the shapes of each
    call, and if a rank depends on a small input such as `axes`, for that input's values too. So is
    any model for a call that replaces an initializer, has an empty input, or meets NaN or infinity.
    """

    def __init__(self, source: bytes | str, settings: Settings) -> None:
        self._source, self._settings, self._stamp = source, settings, file_stamp(source)
        _config(settings)
        model = read_outline(source)
        inputs = protos.required_inputs(model.graph)
        for name, type in inputs.items():
            _check_exchanged(name, type)
        self._required: Final = len(inputs)
        self._variants: Final[dict[Hashable, _Compiled]] = {}
        self._needs_values = False
        ranked = all(getattr(each, "variadic_at", 0) is None for each in inputs.values())
        refuse_gaps(model)
        try:
            self._general = self._compiled(model, source) if ranked else None
        except RuntimeError as error:
            raise _refusal(error) from None
        if not ranked:
            _refuse_unknown_operators(source)

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        try:
            try:
                general = self._general
                ordinary = len(feeds) == self._required and all(x.size for x in feeds.values())
                if general is not None and ordinary:
                    return general.run(feeds)
                return self._variant(feeds, thorough=False).run(feeds)
            except RuntimeError as error:
                if NOT_FINITE not in str(error) and TRAP not in str(error):
                    raise
            return self._variant(feeds, thorough=True).run(feeds)
        except RuntimeError as error:
            raise _refusal(error) from None

    def run_into(self, feeds: Mapping[str, Array], outputs: Sequence[Array]) -> None:
        for target, found in zip(outputs, self.run(feeds), strict=True):
            if (found.dtype, found.shape) != (target.dtype, target.shape):
                raise EngineError(
                    f"it gives {found.dtype} {found.shape}, not {target.dtype} {target.shape}"
                )
            target[...] = found

    def _variant(self, feeds: Mapping[str, Array], *, thorough: bool) -> _Compiled:
        if not self._needs_values:
            try:
                return self._specialised(feeds, {}, thorough)
            except RuntimeError as error:
                # Our own refusals stand: constants would be folded out of the checks' sight.
                if isinstance(error, EngineError) or not _small(feeds):
                    raise
        compiled = self._specialised(feeds, _small(feeds), thorough)
        self._needs_values = True
        return compiled

    def _specialised(
        self, feeds: Mapping[str, Array], fixed: Mapping[str, Array], thorough: bool
    ) -> _Compiled:
        key = thorough, *[(n, x.shape, n in fixed and x.tobytes()) for n, x in feeds.items()]
        compiled = self._variants.get(key)
        if compiled is None:
            if file_stamp(self._source) != self._stamp:
                raise EngineError(f"{self._source!r} has changed or gone since it was loaded")
            model = read_model(self._source)
            if not external_files(model):
                _set_inputs(model, feeds, fixed)
                compiled = self._compiled(model, model.SerializeToString(), thorough)
            elif len(feeds) == self._required:
                compiled = self._compiled(model, self._source, thorough, feeds)
            else:
                raise EngineError("it cannot replace an initializer of a model with external data")
            with _Process.compiling:
                if len(self._variants) >= _MAX_VARIANTS:
                    del self._variants[next(iter(self._variants))]
                self._variants[key] = compiled
        return compiled

    def _compiled(
        self,
        model: onnx.ModelProto,
        source: bytes | str,
        thorough: bool = False,
        like: Mapping[str, Array] | None = None,
    ) -> _Compiled:
        inputs = list(protos.required_inputs(model.graph))
        exact = _config(self._settings)[1]["EXECUTION_MODE_HINT"] == "ACCURACY"
        graph = (_Process.exact_reader if exact else _Process.core).read_model(source)
        if like:
            graph.reshape({at: ov.PartialShape(like[n].shape) for at, n in enumerate(inputs)})
        repair(graph, model)
        if exact:
            spell_out_fake_quantize(graph)
        if (len(graph.inputs), len(graph.outputs)) != (len(inputs), len(model.graph.output)):
            raise EngineError("it leaves out some of the inputs or outputs")
        return _Compiled(graph, inputs, self._settings, thorough)


class _Compiled:
    def __init__(
        self, graph: Any, inputs: Sequence[str], settings: Settings, thorough: bool
    ) -> None:
        for port in graph.outputs:
            if port.element_type not in _EXCHANGED:
                raise EngineError(f"it cannot give {port.element_type.to_string()}")
        # Not the graph's own names: an input that reaches an output unchanged takes that one's.
        self._names: Final = inputs
        self._wants_finite: Final = not thorough and any(map(loses_nan, nodes_in(graph)))
        self._faults: Final = add_checks(
            graph, "losses" if thorough else "origins" if self._wants_finite else None
        )
        with _Process.compiling:
            self._model: Final = _Process.core.compile_model(graph, *_config(settings))
            _Process.compiled.add(self)
        self._idle: Final[list[Any]] = []
        """Requests that no thread is using."""

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        for name in self._names if self._wants_finite else ():
            if feeds[name].dtype.kind == "f" and not np.isfinite(feeds[name]).all():
                raise EngineError(NOT_FINITE)
        try:
            request = self._idle.pop()
        except IndexError:
            request = self._model.create_infer_request()
        arrays = {at: _taken(feeds[name]) for at, name in enumerate(self._names)}
        # The outputs are copies. After a failure the request is dropped.
        outputs = list(request.infer(arrays).to_tuple())
        self._idle.append(request)
        if self._faults and not (passed := outputs.pop()).all():
            raise EngineError(self._faults[passed.argmin()])
        for each in outputs:
            if each.dtype in _NARROWED and _saturates(each):
                raise EngineError(f"it holds {each.dtype} in 32 bits, which a result does not fit")
        return outputs


compile_model: Final = Network
portable: Final = dict
_EXCHANGED: Final = [ov.Type(np.dtype(name)) for name in NUMPY_OWN]


def _config(settings: Settings) -> tuple[str, dict[str, Any]]:
    """The device, and the properties to compile with."""
    devices, options = settings.providers or ["CPU"], settings.session_options or {}
    if len(devices) != 1 or not isinstance(device := devices[0], str):
        raise TypeError(f"for openvino, providers names one device, as ['GPU'], not {devices!r}")
    if not isinstance(options, Mapping):
        raise TypeError(
            f"for openvino, session_options is a dict of properties, not {type(options).__name__}"
        )
    if device != "CPU":
        return device, {**_EXACT, **options}
    # A forked child would wait for ever on threads that only its parent has.
    alone = _Process.forked or not settings.threaded
    return device, {**_EXACT, **_ON_CPU, **options, **(_IN_CALLING_THREAD if alone else {})}


def _check_exchanged(name: str, type: ValueType) -> None:
    if not isinstance(type, TensorType) or not type.dtype <= NUMPY_OWN:
        raise EngineError(f"it cannot take {name!r}, which is {type_text(type)}")
    if type.dtype == dtypes.FLOAT64:
        raise EngineError(f"{name!r} is float64, which it computes in 32 bits")


def _refuse_unknown_operators(source: bytes | str) -> None:
    """Any other failure to convert may pass once the shapes are known."""
    try:
        _Process.core.read_model(source)
    except RuntimeError as error:
        if _UNKNOWN.search(str(error)):
            raise _refusal(error) from None


def _small(feeds: Mapping[str, Array]) -> dict[str, Array]:
    """The inputs that may be settings rather than data."""
    return {n: x for n, x in feeds.items() if x.ndim <= 1 and x.size <= _SMALL_INPUT}


def _set_inputs(
    model: onnx.ModelProto, feeds: Mapping[str, Array], fixed: Mapping[str, Array]
) -> None:
    """Declare these inputs' shapes, and make the fixed ones constants."""
    import onnx

    graph = model.graph
    for at in reversed(range(len(graph.initializer))):
        if graph.initializer[at].name in feeds:
            del graph.initializer[at]
    del graph.input[:]
    for name, array in feeds.items():
        if name in fixed:
            graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        else:
            dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, array.shape))


def _saturates(array: Array) -> bool:
    return bool(array.size) and (int(array.max()) >= SATURATED or int(array.min()) <= -SATURATED)


def _taken(array: Array) -> Array:
    if array.dtype in _NARROWED and _saturates(array):
        return np.asarray(array.clip(max(-SATURATED, np.iinfo(array.dtype).min), SATURATED))
    return array


def _refusal(error: RuntimeError) -> EngineError:
    """OpenVINO's message, without the places in its own source."""
    text = str(error)
    if TRAP in text:
        text = "a Loop, Scan or If has NaN, an index out of range, or an integer that is not exact"
    elif lacking := _UNKNOWN.search(text):
        text = f"it lacks the operator {lacking[1]}"
    elif failed := re.search(r"(?s)-- (\S+) with a message:(.*?)Summary:", text):
        text = f"it cannot convert this {failed[1]}: {failed[2].strip().splitlines()[-1]}"
    text = re.sub(r"(?:Exception from|Check '.*' failed at) \S+:\d+:", "", text)
    return EngineError(" ".join(text.split()))


def _after_fork_in_child() -> None:
    # Freeing what owns threads would wait for them, and they are gone.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object([*vars(_Process).values(), *_Process.compiled]))
    _Process.forked = True
    _Process.compiling.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_Process.compiling.acquire,
        after_in_parent=_Process.compiling.release,
        after_in_child=_after_fork_in_child,
    )
