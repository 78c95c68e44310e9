"""The language server.

mypy runs on one thread of its own. Edits that arrive meanwhile only replace the text, so that a
burst of them is checked once.
"""

import asyncio
import logging
import os
import sys
import threading
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Final, NamedTuple, TypeVar

from lsprotocol import types
from pygls.capabilities import get_capability  # type: ignore[attr-defined]
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from shapeful import __version__
from shapeful.terminal import printable
from shapeful_mypy.lsp.build import is_library
from shapeful_mypy.lsp.project import UnusableError, Warnings, log
from shapeful_mypy.lsp.protocol import Answers
from shapeful_mypy.lsp.workspace import Workspace, key_for

_PAUSE: Final = 1.0
"""Seconds without an edit, after which the disk is looked at."""
_STACK_BYTES: Final = 64 << 20
T = TypeVar("T")


class _Document(NamedTuple):
    uri: str
    version: int | None
    text: str


class Server(LanguageServer):
    def __init__(self, python: str | None, everything: bool) -> None:
        # pygls would apply a partial change wrongly after a form feed or U+2028.
        super().__init__("shapeful", __version__, types.TextDocumentSyncKind.Full)
        self._python, self._everything = python, everything
        self._checker = Workspace()
        self._mypy = ThreadPoolExecutor(1)
        self._documents: dict[str, _Document] = {}
        """By path, the one that was edited last at the end."""
        self._published: dict[str, tuple[_Document, list[types.Diagnostic]]] = {}
        self._folders: list[str] = []
        self._warned: set[str] = set()
        self._changed = asyncio.Event()
        self._saved = False
        self._hints_of: dict[str, tuple[_Document, list[types.InlayHint]]] = {}
        self._task: asyncio.Task[None] | None = None
        handlers: dict[str, Callable[[Any], object]] = {
            types.INITIALIZE: self._initialize,
            types.TEXT_DOCUMENT_DID_OPEN: self._edited,
            types.TEXT_DOCUMENT_DID_CHANGE: self._edited,
            types.TEXT_DOCUMENT_DID_CLOSE: self._closed,
            types.TEXT_DOCUMENT_DID_SAVE: self._disk_changed,
            types.WORKSPACE_DID_CHANGE_WATCHED_FILES: self._disk_changed,
            types.TEXT_DOCUMENT_INLAY_HINT: self._hints,
            types.TEXT_DOCUMENT_HOVER: self._hover,
            types.TEXT_DOCUMENT_CODE_ACTION: self._fixes,
        }
        for method, handler in handlers.items():
            # pygls marks the function that it is given, which a bound method does not allow.
            self.feature(method)(partial(handler))

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            message = f"shapeful: {printable(text)}"
            self.window_show_message(types.ShowMessageParams(types.MessageType.Warning, message))

    def _initialize(self, params: types.InitializeParams) -> None:
        given = params.initialization_options
        settings = given if isinstance(given, dict) else {}
        self._everything |= settings.get("diagnostics") == "all"
        python = settings.get("python")
        uris = [each.uri for each in params.workspace_folders or ()] or [params.root_uri or ""]
        self._folders = [os.path.realpath(path) for path in map(to_fs_path, uris) if path]
        named = python if python and isinstance(python, str) else self._python
        self._checker = Workspace(named, self._folders)
        loop = asyncio.get_running_loop()
        log.addHandler(Warnings(lambda text: loop.call_soon_threadsafe(self.warn, text)))
        self._task = loop.create_task(self._keep_current())

    def _path(self, uri: str) -> str | None:
        if uri.startswith("untitled:") and self._folders:
            return os.path.join(self._folders[0], f"untitled_{zlib.crc32(uri.encode())}.py")
        path = to_fs_path(uri) if uri.startswith("file:") else None
        return None if path is None or is_library(path) else key_for(path)

    def _edited(
        self, params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams
    ) -> None:
        uri = params.text_document.uri
        if path := self._path(uri):
            document = self.workspace.get_text_document(uri)
            self._documents.pop(path, None)
            self._documents[path] = _Document(uri, document.version, document.source)
            self._changed.set()

    def _closed(self, params: types.DidCloseTextDocumentParams) -> None:
        uri = params.text_document.uri
        if self._documents.pop(path := self._path(uri) or "", None):
            self._published.pop(path, None)
            self._hints_of.pop(path, None)
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
            self._changed.set()

    def _disk_changed(
        self, params: types.DidSaveTextDocumentParams | types.DidChangeWatchedFilesParams
    ) -> None:
        self._saved = True
        self._changed.set()

    async def _hints(self, params: types.InlayHintParams) -> list[types.InlayHint]:
        path = self._path(params.text_document.uri) or ""
        document = self._documents.get(path)
        hinted, hints = self._hints_of.get(path, (None, []))
        if document and hinted is not document:
            hints = await self._ask(params.text_document, Answers.hints) or []
            self._hints_of[path] = document, hints
        first, last = params.range.start.line, params.range.end.line
        return [hint for hint in hints if first <= hint.position.line <= last]

    async def _hover(self, params: types.HoverParams) -> types.Hover | None:
        formats = get_capability(self.client_capabilities, "text_document.hover.content_format")
        markdown = types.MarkupKind.Markdown in (formats or ())
        return await self._ask(params.text_document, lambda it: it.hover(params.position, markdown))

    async def _fixes(self, params: types.CodeActionParams) -> list[types.CodeAction] | None:
        document = params.text_document
        return await self._ask(document, lambda answers: answers.fixes(document.uri, params.range))

    async def _ask(
        self, document: types.TextDocumentIdentifier, question: Callable[[Answers], T]
    ) -> T | None:
        path = self._path(document.uri)
        if path is None or path not in self._documents:
            return None

        def answer(documents: dict[str, _Document]) -> T | None:
            answers = self._answers(path) if path in documents else None
            return question(answers) if answers else None

        return await self._with_mypy(answer)

    async def _with_mypy(self, work: Callable[[dict[str, _Document]], T]) -> T:
        """The work gets the documents as they are when its turn comes."""

        def run() -> T:
            documents = self._documents.copy()
            self._checker.hold({path: each.text for path, each in documents.items()})
            return work(documents)

        return await asyncio.get_running_loop().run_in_executor(self._mypy, run)

    def _answers(self, path: str) -> Answers | None:
        try:
            return Answers(self._checker.view(path), self.workspace.position_encoding or "utf-16")
        except UnusableError as error:
            log.warning("%s cannot be checked: %s", os.path.basename(path), error)
            return None

    async def _keep_current(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PAUSE):
                    await self._changed.wait()
            paused, saved, self._saved = not self._changed.is_set(), self._saved, False
            self._changed.clear()
            try:
                await self._catch_up(paused, saved)
            except Exception as error:
                log.warning("failed, which is a bug in it: %r", error, exc_info=True)

    async def _catch_up(self, paused: bool, saved: bool) -> None:
        if saved:
            await self._with_mypy(lambda _: self._checker.retry())
        if paused or saved:
            await self._with_mypy(lambda _: self._checker.rest())
        while found := await self._with_mypy(self._next_diagnostics):
            self._publish(*found)

    def _next_diagnostics(
        self, documents: dict[str, _Document]
    ) -> tuple[str, _Document, list[types.Diagnostic]] | None:
        for path, document in reversed(documents.items()):
            last, _ = self._published.get(path, (None, None))
            if self._checker.take_outdated(path) or last is not document:
                answers = self._answers(path)
                return path, document, answers.diagnostics(self._everything) if answers else []
        return None

    def _publish(self, path: str, document: _Document, diagnostics: list[types.Diagnostic]) -> None:
        if self._documents.get(path) is not document:
            return
        last, shown = self._published.get(path, (None, None))
        self._published[path] = document, diagnostics
        if last is not document or shown != diagnostics:
            self.text_document_publish_diagnostics(
                types.PublishDiagnosticsParams(document.uri, diagnostics, document.version)
            )
        # An editor asks for hints by itself only after an edit to the file that they are in.
        refreshes = get_capability(self.client_capabilities, "workspace.inlay_hint.refresh_support")
        if last is document and self._hints_of.pop(path, None) is not None and refreshes:
            self.workspace_inlay_hint_refresh(None)


def serve(python: str | None, everything: bool) -> None:
    """Over standard input and output, until the editor says to stop or goes away."""
    threading.stack_size(_STACK_BYTES)
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    # mypy and its plugins may print, which must not land among the messages.
    output, sys.stdout = sys.stdout.buffer, sys.stderr
    Server(python, everything).start_io(sys.stdin.buffer, output)
