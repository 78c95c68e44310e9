"""The protocol's life cycle, and the loop that gives messages and work their turns.

A thread only reads. Everything else runs on the main thread, and messages come before work, so a
burst of edits is analysed once. A request waits until no message does, and is dropped if it is
cancelled or its file is edited meanwhile. Work that an edit overtakes raises `Abandoned`, and is
begun again afterwards.
"""

import threading
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, BinaryIO, Final, Literal, Protocol, TypeAlias

from shapeful.analysis.report import Abandoned
from shapeful.lsp import wire
from shapeful.lsp.wire import Code, FramingError, Json, RequestError
from shapeful.terminal import printable

Handler: TypeAlias = Callable[[Json], object]

_PAUSE: Final = 1.0
"""In seconds."""
_WARNING: Final = 2
_EDIT: Final = "textDocument/didChange"


class Service(Protocol):
    @property
    def requests(self) -> Mapping[str, Handler]: ...

    @property
    def notifications(self) -> Mapping[str, Handler]: ...

    def work(self) -> bool:
        """Do the most urgent piece of work, and say whether there was any."""

    def rest(self) -> None:
        """Nothing has happened for a while."""


class Connection:
    def __init__(self, source: BinaryIO, sink: BinaryIO) -> None:
        self._source, self._sink = source, sink
        self._inbox: SimpleQueue[Json | Callable[[], object]] = SimpleQueue()
        self._stage: Literal["new", "running", "shut down"] = "new"
        self._has_ended = False
        self._waiting: list[Json] = []
        self._ids = count()
        self._asked: dict[int, Callable[[Any], object]] = {}
        self._warned: set[str] = set()
        self._edits_read = self._edits_received = 0
        """Each is counted by one thread."""

    def serve(self, service: Service) -> int:
        """Until the editor says to exit, or goes away. The status is 0 if it shut us down first."""
        threading.Thread(target=self._read, daemon=True).start()
        is_busy = False
        while not self._has_ended:
            try:
                item = self._inbox.get(timeout=0 if is_busy else _PAUSE)
            except Empty:
                is_busy = self._take_a_turn(service, is_busy)
                continue
            is_busy = True
            self._guarded(partial(self._receive, service, item) if isinstance(item, dict) else item)
        return int(self._stage != "shut down")

    def soon(self, work: Callable[[], object]) -> None:
        """Have the main thread do it. Any thread may call this."""
        self._inbox.put(work)

    def is_overtaken(self) -> bool:
        """Whether an edit is waiting, which makes the current work useless."""
        return self._edits_read > self._edits_received

    def end(self) -> None:
        self._has_ended = True

    def notify(self, method: str, **params: object) -> None:
        if self._stage != "shut down":
            wire.send(self._sink, method=method, params=params)

    def ask(self, method: str, then: Callable[[Any], object] = id, **params: object) -> None:
        """`then` gets the editor's answer, or None if it has none."""
        if self._stage == "running":
            self._asked[number := next(self._ids)] = then
            wire.send(
                self._sink, id=number, method=method, **({"params": params} if params else {})
            )

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.notify("window/showMessage", type=_WARNING, message=f"shapeful: {printable(text)}")

    def drop_requests_about(self, uri: str) -> None:
        """Their positions are in a text that is gone."""
        for request in [*self._waiting]:
            if request["params"].get("textDocument") == {"uri": uri}:
                self._drop(request, RequestError(Code.CONTENT_MODIFIED, "the file has changed"))

    def _read(self) -> None:
        try:
            for body in wire.bodies(self._source):
                try:
                    message = wire.decode(body)
                except RequestError as error:
                    self.soon(partial(self._refuse, None, error))
                else:
                    self._inbox.put(message)
                    self._edits_read += message.get("method") == _EDIT
        except FramingError as error:
            self.soon(partial(self.warn, str(error)))
        finally:
            self.soon(self.end)

    def _take_a_turn(self, service: Service, is_busy: bool) -> bool:
        """Whether there may be more to do."""
        if self._waiting:
            self._answer(service, self._waiting.pop(0))
            return True
        if self._stage != "running":
            return False
        return self._guarded(service.work if is_busy else service.rest) is not False

    def _guarded(self, work: Callable[[], object]) -> object:
        try:
            return work()
        except Abandoned:
            return True
        except BrokenPipeError:
            raise
        except Exception as error:
            traceback.print_exc()
            self.warn(f"failed, which is a bug in it: {error!r}")
            return False

    def _receive(self, service: Service, message: Json) -> None:
        method, params = message.get("method"), message.get("params")
        message["params"] = params = params if isinstance(params, dict) else {}
        self._edits_received += method == _EDIT
        if method is None:
            self._asked.pop(message.get("id", -1), id)(message.get("result"))
        elif "id" in message:
            self._waiting.append(message)
            if method == "shutdown" or self._stage != "running":
                for _ in range(len(self._waiting)):
                    self._answer(service, self._waiting.pop(0))
        elif method == "exit":
            self.end()
        elif method == "$/cancelRequest":
            for request in [each for each in self._waiting if each["id"] == params.get("id")]:
                self._drop(request, RequestError(Code.CANCELLED, "cancelled"))
        elif self._stage == "running" and method in service.notifications:
            service.notifications[method](params)

    def _answer(self, service: Service, request: Json) -> None:
        try:
            result = self._result(service, request["method"], request["params"])
        except RequestError as error:
            self._refuse(request["id"], error)
        except Abandoned:
            self._waiting.append(request)
        except Exception as error:
            traceback.print_exc()
            self._refuse(request["id"], RequestError(Code.INTERNAL_ERROR, repr(error)))
        else:
            wire.send(self._sink, id=request["id"], result=result)

    def _result(self, service: Service, method: str, params: Json) -> object:
        if self._stage == "new" and method != "initialize":
            raise RequestError(Code.NOT_INITIALIZED, "the first request must be initialize")
        if self._stage == "shut down" or (self._stage, method) == ("running", "initialize"):
            raise RequestError(Code.INVALID_REQUEST, f"the server is already {self._stage}")
        if method == "shutdown":
            self._stage = "shut down"
            return None
        if method not in service.requests:
            raise RequestError(Code.METHOD_NOT_FOUND, f"there is no request {method}")
        result = service.requests[method](params)
        self._stage = "running"
        return result

    def _drop(self, request: Json, error: RequestError) -> None:
        self._waiting.remove(request)
        self._refuse(request["id"], error)

    def _refuse(self, number: object, error: RequestError) -> None:
        wire.send(self._sink, id=number, error={"code": error.code, "message": str(error)})
