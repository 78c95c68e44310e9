"""onnxruntime as an engine."""

import ctypes
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from math import prod
from typing import Any, Final
from weakref import WeakSet

import numpy as np

from shapeful.algebra import dtypes
from shapeful.engines import Settings, file_stamp
from shapeful.errors import EngineError
from shapeful.ndarrays import Array, from_numpy_dtype, onnx_number, to_numpy_dtype

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

try:
    import onnxruntime as ort
except ModuleNotFoundError as error:
    raise ImportError(
        "running a model or an operator needs onnxruntime: `pip install onnxruntime`, or "
        "`pip install onnxruntime-gpu` for CUDA. shapeful's extras `cpu` and `gpu` install these"
    ) from error

from shapeful.engines.portable_options import PortableOptions

_FOREIGN: Final = re.compile(r"bfloat16|float[468]|int[24]\)")
"""Matches the types that onnxruntime does not exchange with NumPy."""
_PACKED: Final = re.compile(r"float[46]_|int[24]$")
_CPU_ONLY: Final = ["CPUExecutionProvider"]
_LENDS_ITEMS: Final = tuple(map(int, ort.__version__.split(".")[:2])) < (1, 32)
"""In older releases, the arrays of a sequence output may point into those that were fed."""
_SILENT: Final = 4
_QUIET_RUN: Final = ort.RunOptions()
_QUIET_RUN.log_severity_level = _SILENT
_CPU: Final = ort.OrtDevice.make("cpu", 0)._get_c_device()


class Session:
    """A `Program`. It calls the session's C object, which halves the cost of a small run."""

    def __init__(self, source: bytes | str, settings: Settings) -> None:
        self._source, self._settings = source, settings._replace(session=None)
        self._run: Callable[[list[str], Mapping[str, Any], object], list[Any]]
        self._stamp = file_stamp(source)
        self._use(settings.session or self._new_session())

    @property
    def session(self) -> Any:
        """The `InferenceSession`. A fork gets a new one."""
        if self._session is None:
            self._use(self._new_session())
        return self._whole

    def _new_session(self) -> Any:
        settings = self._settings
        if file_stamp(self._source) != self._stamp:
            raise EngineError(f"{self._source!r} has changed or gone, so a fork cannot load it")
        _require_providers(settings.providers, ort.get_available_providers, "is not installed")
        if settings.draws:
            # Every session starts from the process's one seed, which a fork inherits.
            ort.set_seed(int.from_bytes(os.urandom(4)) >> 1)
        try:
            session = ort.InferenceSession(
                self._source,
                settings.session_options or _options(settings),
                # Options may bring providers of their own, which a list here would replace.
                settings.providers or (None if settings.session_options else _CPU_ONLY),
                enable_fallback=False,
            )
        except Exception as error:
            raise _refusal(error) from None
        _require_providers(settings.providers, session.get_providers, "could not be started")
        return session

    def _use(self, session: Any) -> None:
        inputs = [*session.get_inputs(), *session.get_overridable_initializers()]
        self._names = [each.name for each in session.get_outputs()]
        self._foreign_inputs = {each.name for each in inputs if _FOREIGN.search(each.type)}
        self._foreign_outputs = any(_FOREIGN.search(each.type) for each in session.get_outputs())
        self._whole, self._session = session, session._sess
        foreign = self._foreign_inputs or self._foreign_outputs
        # Not a method of `self`: a cycle would keep a dropped session's threads alive.
        self._run = (
            _foreign_runner(self._session, self._foreign_inputs, self._foreign_outputs)
            if foreign
            else self._session.run
        )
        if _LENDS_ITEMS and any("seq(tensor" in each.type for each in session.get_outputs()):
            self._run = partial(_run_copying_items, self._run)
        _SESSIONS.add(self)

    def abandon(self) -> None:
        """In a forked child the session's threads are gone, so it can neither run nor be freed."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session, self._run = None, self._reopen_and_run

    def _reopen_and_run(
        self, names: list[str], feeds: Mapping[str, Any], options: object
    ) -> list[Any]:
        self._use(self._new_session())
        return self._run(names, feeds, options)

    def run_named(self, names: list[str], options: Any, feeds: Mapping[str, Any]) -> list[Any]:
        """As `run`, under the caller's `RunOptions`, and with None for the other outputs."""
        try:
            found = dict(zip(names, self._run(names, feeds, options or _QUIET_RUN), strict=True))
        except Exception as error:
            raise _refusal(error) from None
        return list(map(found.get, self._names))

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        try:
            return self._run(self._names, feeds, _QUIET_RUN)
        except Exception as error:
            raise _refusal(error) from None

    def run_into(self, feeds: Mapping[str, Array], outputs: Sequence[Array]) -> None:
        if self._session is None:
            self._use(self._new_session())
        try:
            binding = ort.capi._pybind_state.SessionIOBinding(self._session)
            for name, array in feeds.items():
                binding.bind_input(name, array)
            for name, array in zip(self._names, outputs, strict=True):
                binding.bind_output(name, _CPU, array.dtype, array.shape, array.ctypes.data)
            self._session.run_with_iobinding(binding, _QUIET_RUN)
        except Exception as error:
            raise _refusal(error) from None


compile_model: Final = Session
_SESSIONS: Final[WeakSet[Session]] = WeakSet()


def _abandon_all() -> None:
    for session in _SESSIONS:
        session.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_all)


def _require_providers(
    wanted: Sequence[Any] | None, present: Callable[[], Sequence[str]], fault: str
) -> None:
    """onnxruntime only warns, and runs on the CPU."""
    for each in wanted or ():
        name = each[0] if isinstance(each, tuple | list) and each else each
        if name not in present():
            raise EngineError(
                f"the provider {name!r} {fault}. There is only {', '.join(present())}"
            )


def way_to_load(session: Any) -> tuple[bytes | str, list[Any], Any]:
    """The source, providers and options that make a session like this one."""
    providers = session.get_provider_options()
    source = session._model_bytes or os.fspath(session._model_path)
    return (
        source,
        [(n, providers[n]) for n in session.get_providers()],
        session.get_session_options(),
    )


def _options(settings: Settings) -> Any:
    options = ort.SessionOptions()
    if not settings.threaded:
        options.intra_op_num_threads = 1
    if settings.one_of_many:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = _SILENT
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        # Long enough to meet the next call in a loop, too short to slow another session's.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "20")
    return options


portable: Final = PortableOptions


def replaced_weights(session: Any, names: Iterable[str]) -> list[str]:
    """Those for which the session's options bring a value of their own.

    The options tell only by refusing a second value. This is tried on a copy of them.
    """
    options, value = session._sess.session_options, ort.OrtValue.ortvalue_from_numpy(np.zeros(1))
    found = []
    for name in names:
        try:
            options.add_initializer(name, value)
            options.add_external_initializers([name], [value])
        except RuntimeError:
            found.append(name)
    return found


def _refusal(error: Exception) -> Exception:
    """onnxruntime's message, without its status codes and the places in its own source."""
    if isinstance(error, EngineError | MemoryError):
        return error
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
    text = re.sub(r"Non-zero status code returned while running (\w+) node\. Name:", r"\1 ", text)
    text = re.sub(r"\w+ '' Status Message: ", "", text).replace("' Status Message:", "':")
    text = re.sub(
        r"\S+\.(?:cc|h|cpp):\d+ (?:[^()]*\(.*?\)(?: const)?(?: \[with .*?\])? )?", "", text, count=1
    )
    text = re.sub(r"\bsto(d|u?ll)$", "a string is not a number of that dtype", text)
    return EngineError(" ".join(text.split()))


def _foreign_runner(
    session: Any, foreign_inputs: set[str], foreign_outputs: bool
) -> Callable[[list[str], Mapping[str, Any], object], list[Any]]:
    def run(names: list[str], feeds: Mapping[str, Any], options: object) -> list[Any]:
        values = {
            name: _to_ort_value(value) if foreign_outputs or name in foreign_inputs else value
            for name, value in feeds.items()
        }
        if not foreign_outputs:
            return list(session.run(names, values, options))
        handles = {name: value._get_c_value() for name, value in values.items()}
        return [_from_ort_value(v) for v in session.run_with_ort_values(handles, names, options)]

    return run


def _run_copying_items(run: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
    return [deepcopy(each) if isinstance(each, list) else each for each in run(*arguments)]


def _to_ort_value(array: object) -> Any:
    if not isinstance(array, np.ndarray) or array.dtype == object:
        raise EngineError(
            "onnxruntime cannot exchange strings, sequences or maps in a call that has bfloat16, "
            "float8 or smaller dtypes"
        )
    data = np.asarray(array, order="C")
    if _PACKED.search(array.dtype.name):
        from onnx.numpy_helper import from_array

        # The shape counts elements, while the bytes at the front hold several each.
        packed = from_array(data).raw_data.ljust(array.size, b"\0")
        data = np.frombuffer(packed, np.uint8).reshape(array.shape)
    number = onnx_number(from_numpy_dtype(array.dtype))
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(data, number)


def _from_ort_value(value: Any) -> Array:
    if not _FOREIGN.search(value.data_type()):
        return np.array(value.numpy())
    name = dtypes.ONNX_NAMES[value.element_type()]
    dtype, bits = to_numpy_dtype(dtypes.BY_NAME[name]), int(re.findall(r"\d+", name)[0])
    size = (prod(value.shape()) * bits + 7) // 8
    raw = bytearray((ctypes.c_char * size).from_address(value.data_ptr())) if size else bytearray()
    if not _PACKED.search(name):
        return np.frombuffer(raw, dtype).reshape(value.shape())
    from onnx import TensorProto, numpy_helper

    array: Array = numpy_helper.to_array(
        TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=bytes(raw))
    )
    if array.dtype != dtype:
        raise EngineError(f"an output of {name} needs onnx 1.19 or later")
    return array
