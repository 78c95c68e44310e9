"""The bounded pool of compiled one-node models, and the bounded caches of eager calls.

kernel.run({"input_0": array})  # Compiles the model first, if the pool does not have it open.
"""

import os
import random
from collections.abc import Callable, Mapping
from threading import RLock
from typing import Any, Final, Generic, TypeVar

from shapeful.engines import RANDOM_OPERATORS, Program, compile_model

MAX_OPEN: Final = {False: 1024, True: 32}
"""How many kernels may be compiled at a time, without threads of their own and with them."""
_MAX_OPEN_BYTES: Final = 64 << 20

_K = TypeVar("_K")
_V = TypeVar("_V")


class Table(dict[_K, _V], Generic[_K, _V]):
    """A cache that is read as a plain dict, with no lock, and starts again when it is full."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self._capacity = self._room = capacity
        _TABLES.append(self)

    def put(self, key: _K, value: _V, size: int = 0) -> _V:
        """`size` is the bytes that an unusually large entry holds."""
        weight = 1 + (size >> 11)
        if self._room < weight or len(self) >= self._capacity:
            self.clear()
            self._room = self._capacity
        self._room -= weight
        self[key] = value
        return value


class Kernel:
    """A one-node model that is compiled on first use, and again after the pool has closed it."""

    __slots__ = ("_has_body", "_model", "_program", "engine", "run", "threaded")

    def __init__(
        self, model: Callable[[], bytes], engine: str, threaded: bool, has_body: bool
    ) -> None:
        self._model: Final = model
        self._has_body: Final = has_body
        self.engine: Final = engine
        self.threaded: Final = threaded
        self.run: Callable[[Mapping[str, Any]], list[Any]]
        self.close()

    def close(self) -> None:
        self._program: Program | None = None
        self.run = self._open_and_run

    def compile(self, model: bytes | None = None) -> Program:
        """A program of its own, outside the pool."""
        model = model or self._model()
        # An operator's own node has a seed, but those in a body may have none.
        draws = self._has_body and any(name.encode() in model for name in RANDOM_OPERATORS)
        return compile_model(
            model, engine=self.engine, one_of_many=True, threaded=self.threaded, draws=draws
        )

    def open(self) -> Program:
        program = self._program
        if program is None:
            model = self._model()
            program = self.compile(model)
            with _pool.lock:
                _pool.admit(self, len(model))
                self._program, self.run = program, program.run
        return program

    def _open_and_run(self, feeds: Mapping[str, Any]) -> list[Any]:
        return self.open().run(feeds)


class _Pool:
    def __init__(self) -> None:
        self.lock = RLock()
        self.kernels: Final[dict[bool, dict[Kernel, int]]] = {False: {}, True: {}}
        self._chance = random.Random(0)

    def admit(self, kernel: Kernel, size: int) -> None:
        kernels = self.kernels[kernel.threaded]
        while kernels and (
            len(kernels) >= MAX_OPEN[kernel.threaded]
            or size + sum(kernels.values()) > _MAX_OPEN_BYTES
        ):
            # Closing the oldest would miss every time in a loop just too long for the pool.
            victim = self._chance.choice(list(kernels))
            del kernels[victim]
            victim.close()
        kernels[kernel] = size


_TABLES: Final[list[Table[Any, Any]]] = []
_pool: Final = _Pool()


def clear_cache() -> None:
    """Forget every checked call and close every one-node session. Calls in progress finish."""
    with _pool.lock:
        for table in _TABLES:
            table.clear()
        for kernels in _pool.kernels.values():
            while kernels:
                kernels.popitem()[0].close()


def _start_again_in_child() -> None:
    # A thread that does not exist here may have held the lock. Closing the kernels also gives
    # random operators new seeds.
    _pool.lock = RLock()
    for kernels in _pool.kernels.values():
        _INHERITED.extend(kernel._program for kernel in kernels)
    clear_cache()


_INHERITED: Final[list[Program | None]] = []
"""Kept so that none is freed before its engine has had its own turn after the fork."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_again_in_child)
