"""The one interface to the engines that run ONNX models. Nothing else imports an engine.

An engine is a module of this package with `compile_model(source, settings)` and
`portable(session_options)`.
"""

from collections.abc import Mapping, Sequence
from importlib import import_module
from os import PathLike, fspath, stat
from os.path import isfile
from types import ModuleType
from typing import Any, Final, NamedTuple, Protocol

from shapeful.ndarrays import Array

ENGINES: Final = ("onnxruntime", "openvino")
RANDOM_OPERATORS: Final = frozenset((
    "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli",
    "Multinomial", "Dropout",
))  # fmt: skip


class Program(Protocol):
    """A compiled model. It may be run from many threads at once, and after a fork.

    A value is an array that `arrays.clean` has passed, a list for a sequence, a dict for a map, or
    None for an empty optional. Every failure is an `EngineError`.
    """

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        """All the graph's outputs, in its order."""
        ...

    def run_into(self, feeds: Mapping[str, Array], outputs: Sequence[Array]) -> None:
        """Write the outputs into contiguous arrays, so that the engine keeps no memory for them.

        All the dtypes are numeric, and NumPy's own.
        """
        ...


class Settings(NamedTuple):
    providers: Sequence[Any] | None = None
    session_options: Any = None
    """The engine's own kind of options."""
    one_of_many: bool = False
    """A single operator among hundreds: compile it fast, hold no memory, and barely spin."""
    threaded: bool = True
    draws: bool = False
    """It has one of the `RANDOM_OPERATORS`, whose numbers no copy or fork may repeat."""
    session: Any = None
    """An `InferenceSession` to use in this process, in place of a new one."""


def load(engine: str) -> ModuleType:
    """Raises `ValueError` for an unknown name, and `ImportError` if its package is missing."""
    if engine not in ENGINES:
        raise ValueError(f"engine must be {' or '.join(map(repr, ENGINES))}, not {engine!r}")
    return import_module(f"{__name__}.{engine}")


def compile_model(
    source: bytes | str | PathLike[str],
    *,
    engine: str = "onnxruntime",
    providers: Sequence[Any] | None = None,
    session_options: Any = None,
    one_of_many: bool = False,
    threaded: bool = True,
    draws: bool = False,
    session: Any = None,
) -> Program:
    """Compile a model's bytes or file. Raises `EngineError` if the engine refuses it."""
    program: Program = load(engine).compile_model(
        source if isinstance(source, bytes) else fspath(source),
        Settings(providers, session_options, one_of_many, threaded, draws, session),
    )
    return program


def file_stamp(source: bytes | str) -> tuple[int, int] | None:
    """A model file's size and time, which tell whether it is still the one that was loaded."""
    if isinstance(source, bytes) or not isfile(source):
        return None
    status = stat(source)
    return status.st_size, status.st_mtime_ns


def portable(engine: str, session_options: Any) -> Any:
    """What to pickle in place of an engine's options. It unpickles as the options themselves."""
    return session_options and load(engine).portable(session_options)
