"""The language server: what each message from the editor means."""

import os
import threading
import zlib
from collections.abc import Iterable
from functools import partial, reduce
from pathlib import Path
from typing import Any, Final, NamedTuple
from urllib.parse import unquote, urlsplit

from shapeful import __version__
from shapeful.analysis.report import Contents
from shapeful.lsp.answers import Answers
from shapeful.lsp.connection import Connection, Handler
from shapeful.lsp.mypy_errors import MypyError, mypy_errors
from shapeful.lsp.text import ENCODINGS, Text
from shapeful.lsp.view import Problem, combined, moved
from shapeful.lsp.wire import Code, Json, RequestError
from shapeful.lsp.workspace import Document, Workspace, is_library
from shapeful.workspace.settings import SettingsError

_WHOLE_TEXT: Final = 1


class _Sent(NamedTuple):
    """Diagnostics or hints that the editor has."""

    text: Text
    items: list[Json]


class Server:
    def __init__(self, connection: Connection, python: str | None, with_mypy: bool) -> None:
        self._connection, self._with_mypy = connection, with_mypy
        self._workspace = Workspace(connection.is_overtaken, self._publish)
        self._workspace.python = python
        self._client: Json = {}
        """The editor's capabilities."""
        self._encoding = "utf-16"
        self._parent: int | None = None
        self._diagnostics: dict[Document, _Sent] = {}
        self._hints: dict[Document, _Sent] = {}
        self._hints_are_suspect = False
        self._from_mypy: dict[Document, tuple[Text, list[Problem]]] = {}
        self._due_for_mypy: dict[Document, None] = {}
        self._mypy = threading.Thread()
        self.requests: Final[dict[str, Handler]] = {
            "initialize": self._initialize,
            "textDocument/inlayHint": self._inlay_hints,
            "textDocument/hover": self._hover,
            "textDocument/codeAction": self._fixes,
        }
        self.notifications: Final[dict[str, Handler]] = {
            "initialized": self._ask_for_environments,
            "textDocument/didOpen": self._edited,
            "textDocument/didChange": self._edited,
            "textDocument/didClose": self._closed,
            "textDocument/didSave": self._disk_changed,
            "workspace/didChangeWatchedFiles": self._disk_changed,
            "workspace/didChangeWorkspaceFolders": self._folders_changed,
            "workspace/didChangeConfiguration": self._ask_for_environments,
        }

    def work(self) -> bool:
        if document := self._workspace.next_stale():
            self._analyse(document)
        elif self._hints_are_suspect:
            self._hints_are_suspect = False
            self._refresh_hints()
        return document is not None

    def rest(self) -> None:
        if self._parent and not _is_alive(self._parent):
            self._connection.end()
        self._workspace.look_at_disk()
        if self._due_for_mypy and not self._mypy.is_alive():
            document, _ = self._due_for_mypy.popitem()
            python = self._workspace.python_for(document.root)
            run = partial(self._run_mypy, document, document.text, python)
            self._mypy = threading.Thread(target=run, daemon=True)
            self._mypy.start()

    def _initialize(self, params: Json) -> Json:
        self._client = params.get("capabilities") or {}
        options = params.get("initializationOptions")
        self._with_mypy |= _part(options, "diagnostics") == "all"
        self._workspace.python = _python_in(options) or self._workspace.python
        folders = params.get("workspaceFolders") or [{"uri": params.get("rootUri") or ""}]
        self._workspace.folders = dict.fromkeys(_paths_of(folders))
        offered = _part(self._client, "general.positionEncodings") or ()
        self._encoding = next((each for each in offered if each in ENCODINGS), "utf-16")
        # From inside a container, the editor's process cannot be seen at all.
        if isinstance(parent := params.get("processId"), int) and _is_alive(parent):
            self._parent = parent
        capabilities = {
            "positionEncoding": self._encoding,
            "textDocumentSync": {"openClose": True, "change": _WHOLE_TEXT, "save": True},
            "inlayHintProvider": True,
            "hoverProvider": True,
            "codeActionProvider": {"codeActionKinds": ["quickfix"]},
            "workspace": {"workspaceFolders": {"supported": True, "changeNotifications": True}},
        }
        about = {"name": "shapeful", "version": __version__}
        return {"capabilities": capabilities, "serverInfo": about}

    def _folders_changed(self, params: Json) -> None:
        folders = self._workspace.folders
        for folder in _paths_of(params["event"]["removed"]):
            folders.pop(folder, None)
        for folder in _paths_of(params["event"]["added"]):
            folders.setdefault(folder)
        self._workspace.restart()
        self._ask_for_environments(params)

    def _ask_for_environments(self, _: Json) -> None:
        """The setting `shapeful.python` may differ from folder to folder."""
        known = self._workspace.folders
        asked = list(known)

        def adopt(answers: list[object] | None) -> None:
            for folder, answer in zip(asked, answers or (), strict=False):
                named = _python_in(answer)
                python = str(folder / named) if named and (folder / named).exists() else named
                if known.get(folder, python) != python:
                    known[folder] = python
                    self._workspace.restart()

        if asked and _part(self._client, "workspace.configuration"):
            items = [{"scopeUri": folder.as_uri(), "section": "shapeful"} for folder in asked]
            self._connection.ask("workspace/configuration", adopt, items=items)

    def _edited(self, params: Json) -> None:
        about = params["textDocument"]
        changes = params.get("contentChanges", [about])
        if changes and (path := self._path(about["uri"])):
            self._connection.drop_requests_about(about["uri"])
            self._workspace.edit(path, about["uri"], changes[-1]["text"], about.get("version"))

    def _closed(self, params: Json) -> None:
        if document := self._document(params):
            self._workspace.close(document.path)
            for table in (self._diagnostics, self._hints, self._from_mypy, self._due_for_mypy):
                table.pop(document, None)
            self._hints_are_suspect = True
            method = "textDocument/publishDiagnostics"
            self._connection.notify(method, uri=document.uri, diagnostics=[])

    def _disk_changed(self, _: Json) -> None:
        self._workspace.look_at_disk()
        if self._with_mypy:
            self._due_for_mypy |= dict.fromkeys(self._workspace.documents.values())

    def _inlay_hints(self, params: Json) -> list[Json]:
        first, last = (_needed(params, f"range.{end}.line", int) for end in ("start", "end"))
        if not (document := self._document(params)):
            return []
        hints = self._hints_for(document)
        self._hints[document] = _Sent(document.text, hints)
        return [hint for hint in hints if first <= hint["position"]["line"] <= last]

    def _hover(self, params: Json) -> Json | None:
        at = {key: _needed(params, f"position.{key}", int) for key in ("line", "character")}
        if not (document := self._document(params)):
            return None
        markdown = "markdown" in (_part(self._client, "textDocument.hover.contentFormat") or ())
        given = self._from_callers(document)
        return self._answers(document).hover(at, given, markdown)

    def _fixes(self, params: Json) -> list[Json]:
        line, document = _needed(params, "range.start.line", int), self._document(params)
        return self._answers(document).fixes(line) if document else []

    def _path(self, uri: str) -> str | None:
        if uri.startswith("untitled:"):
            folder = next(iter(self._workspace.folders), Path.cwd())
            return str(folder / f"untitled_{zlib.crc32(uri.encode())}.py")
        path = _path_of(uri)
        return path if path and not is_library(path) else None

    def _document(self, params: Json) -> Document | None:
        path = self._path(_needed(params, "textDocument.uri", str))
        return self._workspace.documents.get(path or "")

    def _answers(self, document: Document) -> Answers:
        if document.is_stale:
            self._analyse(document)
        return Answers(document, self._encoding)

    def _from_callers(self, document: Document) -> list[Contents]:
        for each in (document, *self._workspace.callers_of(document)):
            if each.is_stale:
                self._analyse(each)
        return self._workspace.from_callers(document)

    def _hints_for(self, document: Document) -> list[Json]:
        given = self._from_callers(document)
        return self._answers(document).hints(given)

    def _refresh_hints(self) -> None:
        """An editor asks for hints by itself only after an edit to the file that they are in."""
        if _part(self._client, "workspace.inlayHint.refreshSupport") and any(
            sent.text is document.text and sent.items != self._hints_for(document)
            for document, sent in self._hints.items()
        ):
            self._hints.clear()
            self._connection.ask("workspace/inlayHint/refresh")

    def _analyse(self, document: Document) -> None:
        self._hints_are_suspect = True
        if self._with_mypy:
            self._due_for_mypy[document] = None
        try:
            self._workspace.analyse(document)
        except SettingsError as error:
            self._connection.warn(str(error))
        finally:
            if not document.is_stale:
                self._publish(document, document.problems())

    def _publish(self, document: Document, problems: list[Problem]) -> None:
        if document in self._from_mypy:
            checked, found = self._from_mypy[document]
            problems = combined(problems, moved(found, checked, document.text))
        answers = Answers(document, self._encoding)
        sent = _Sent(document.text, list(map(answers.diagnostic, problems)))
        if self._diagnostics.get(document) != sent:
            self._diagnostics[document] = sent
            self._connection.notify(
                "textDocument/publishDiagnostics",
                uri=document.uri,
                version=document.version,
                diagnostics=sent.items,
            )

    def _run_mypy(self, document: Document, text: Text, python: str | None) -> None:
        """On a thread of its own, since it takes seconds."""

        def adopt(found: list[Problem]) -> None:
            if self._workspace.documents.get(document.path) is document:
                self._from_mypy[document] = text, found
                self._publish(document, document.problems())

        try:
            found = mypy_errors(document.path, text, document.root, python)
        except MypyError as error:
            self._connection.soon(partial(self._connection.warn, str(error)))
        else:
            self._connection.soon(partial(adopt, found))


def _part(whole: object, keys: str) -> Any:
    """`whole["a"]["b"]` for `"a.b"`, or None if that is not there."""
    return reduce(lambda at, key: at.get(key) if type(at) is dict else None, keys.split("."), whole)


def _needed(params: Json, keys: str, kind: type) -> Any:
    if not isinstance(found := _part(params, keys), kind):
        raise RequestError(Code.INVALID_PARAMS, f"{keys} must be of type {kind.__name__}")
    return found


def _python_in(settings: object) -> str | None:
    python = _part(settings, "python")
    return python if python and isinstance(python, str) else None


def _path_of(uri: str) -> str | None:
    scheme, host, path, *_ = urlsplit(uri)
    path = unquote(path, errors="surrogateescape")
    if os.name == "nt":
        path = f"//{host}{path}" if host else path[1:2].upper() + path[2:]
    return os.path.abspath(path) if scheme == "file" else None


def _paths_of(folders: Iterable[Json]) -> list[Path]:
    return [Path(path) for folder in folders if (path := _path_of(folder["uri"]))]


def _is_alive(process: int) -> bool:
    """On Windows, where no signal is harmless, the end of the input tells of the editor's end."""
    try:
        if os.name == "posix" and process > 0:
            os.kill(process, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True
