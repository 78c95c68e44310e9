"""An editor's side of the Language Server Protocol: pygls's client, called without `await`."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Final, TypeVar

from lsprotocol import types
from pygls.lsp.client import LanguageClient
from pygls.protocol import default_converter

SHAPEFUL: Final = (sys.executable, "-m", "shapeful", "lsp")
_PATIENCE: Final = 60
T = TypeVar("T")


class Editor:
    """Files are named relative to the folder."""

    def __init__(
        self,
        folder: Path,
        command: Sequence[str] = SHAPEFUL,
        settings: object = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.folder: Final = folder
        self.published: Final[list[types.PublishDiagnosticsParams]] = []
        self.messages: Final[list[str]] = []
        self.refreshes: Final[list[None]] = []
        self.folder_settings: Final[dict[str, object]] = {}
        """What the server gets when it asks for a folder's settings, by the folder's URI."""
        self._versions: dict[str, int] = {}
        self._loop = asyncio.new_event_loop()
        self._news = asyncio.Event()
        converter = default_converter()  # type: ignore[no-untyped-call]
        # lsprotocol cannot read what Pyrefly says of notebooks.
        converter.register_structure_hook(types.NotebookDocumentSyncOptions, lambda *_: None)
        self.client: Final = LanguageClient("editor", "1", converter_factory=lambda: converter)
        self._on(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, self.published.append)
        self._on(types.WINDOW_SHOW_MESSAGE, lambda params: self.messages.append(params.message))
        self._on(types.WORKSPACE_INLAY_HINT_REFRESH, self.refreshes.append)

        @self.client.feature(types.WORKSPACE_CONFIGURATION)
        def configure(params: types.ConfigurationParams) -> list[object]:
            return [self.folder_settings.get(item.scope_uri or "") for item in params.items]

        variables = {**os.environ, **(environment or {})}
        self.run(self.client.start_io(*command, cwd=folder, env=variables))
        server = self.client._server
        assert server is not None and server.stderr is not None
        self._pid = server.pid
        # A server would stop once the pipe was full.
        self._log = self._loop.create_task(server.stderr.read())
        capabilities = types.ClientCapabilities(
            types.WorkspaceClientCapabilities(
                inlay_hint=types.InlayHintWorkspaceClientCapabilities(refresh_support=True),
                configuration=command == SHAPEFUL,
            ),
            types.TextDocumentClientCapabilities(
                hover=types.HoverClientCapabilities(content_format=[types.MarkupKind.Markdown]),
                publish_diagnostics=types.PublishDiagnosticsClientCapabilities(
                    version_support=True
                ),
            ),
        )
        start = types.InitializeParams(
            capabilities,
            initialization_options=settings,
            workspace_folders=[types.WorkspaceFolder(folder.as_uri(), folder.name)],
        )

        async def initialize() -> None:
            await self.client.initialize_async(start)

        self.run(initialize())
        self.client.initialized(types.InitializedParams())

    def __enter__(self) -> "Editor":
        return self

    def __exit__(self, *_: object) -> None:
        async def stop() -> None:
            await self.client.shutdown_async(None)
            self.client.exit(None)
            await self.client.stop()  # type: ignore[no-untyped-call]
            await self._log

        self.run(stop())
        self._loop.close()

    def run(self, work: Awaitable[T]) -> T:
        return self._loop.run_until_complete(asyncio.wait_for(work, _PATIENCE))

    def uri(self, name: str) -> str:
        return name if name.startswith("untitled:") else (self.folder / name).as_uri()

    def send(self, name: str, text: str) -> None:
        """Open the file with this text, or change it to that."""
        uri = self.uri(name)
        version = self._versions[name] = self._versions.get(name, 0) + 1

        async def notify() -> None:
            if version == 1:
                item = types.TextDocumentItem(uri, "python", version, text)
                self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
            else:
                self.client.text_document_did_change(
                    types.DidChangeTextDocumentParams(
                        types.VersionedTextDocumentIdentifier(version, uri),
                        [types.TextDocumentContentChangeWholeDocument(text)],
                    )
                )

        self.run(notify())

    def diagnostics(
        self, name: str, until: Callable[[Sequence[types.Diagnostic]], object] = lambda _: True
    ) -> Sequence[types.Diagnostic]:
        """Wait for those of the file's newest text."""
        uri, version = self.uri(name), self._versions[name]

        def newest() -> types.PublishDiagnosticsParams | None:
            last = next((each for each in reversed(self.published) if each.uri == uri), None)
            return last if last and last.version == version and until(last.diagnostics) else None

        return self.wait_until(newest).diagnostics

    def wait_until(self, look: Callable[[], T | None]) -> T:
        """It is called again after each message, until it gives something."""

        async def wait() -> T:
            while not (found := look()):
                self._news.clear()
                await self._news.wait()
            return found

        return self.run(wait())

    def edit(self, name: str, text: str) -> Sequence[types.Diagnostic]:
        self.send(name, text)
        return self.diagnostics(name)

    def inlay_hints(self, name: str, lines: int) -> Sequence[types.InlayHint]:
        """Those in the file's first lines."""
        span = types.Range(types.Position(0, 0), types.Position(lines, 0))
        params = types.InlayHintParams(types.TextDocumentIdentifier(self.uri(name)), span)

        async def ask() -> Sequence[types.InlayHint] | None:
            return await self.client.text_document_inlay_hint_async(params)

        return self.run(ask()) or ()

    def close(self, *names: str) -> None:
        """All files, unless some are named."""

        async def notify(uri: str) -> None:
            document = types.TextDocumentIdentifier(uri)
            self.client.text_document_did_close(types.DidCloseTextDocumentParams(document))
            self.published[:] = [each for each in self.published if each.uri != uri]

        for name in names or list(self._versions):
            del self._versions[name]
            self.run(notify(self.uri(name)))

    def resident_bytes(self) -> int:
        """The server's memory, on Linux."""
        pages = Path(f"/proc/{self._pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def _on(self, method: str, keep: Callable[..., None]) -> None:
        @self.client.feature(method)
        def receive(params: Any) -> None:
            keep(params)
            self._news.set()
