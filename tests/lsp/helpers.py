"""Questions to the server, with answers in plain text."""

from lsprotocol import types

from benchmarks.editor_client import Editor

HEAD = """import numpy as np
from jaxtyping import Float32

import shapeful as sf
from shapeful import Tensor, op
"""
MODEL = "model.py"


def offset_of(text, position):
    """In the UTF-16 bytes of the text."""
    lines = text.split("\n")
    before = "".join(line + "\n" for line in lines[: position.line])
    return len(before.encode("utf-16-le")) + 2 * position.character


def covered(text, span):
    data = text.encode("utf-16-le")
    return data[offset_of(text, span.start) : offset_of(text, span.end)].decode("utf-16-le")


def position_of(text, part):
    before = text[: text.index(part)]
    column = len(before.rpartition("\n")[2].encode("utf-16-le")) // 2
    return types.Position(before.count("\n"), column)


class Session(Editor):
    def problems(self, text, name=MODEL):
        """Each as its code and the text that it covers."""
        return [(each.code, covered(text, each.range)) for each in self.edit(name, text)]

    def hints(self, text, name=MODEL):
        """Each label, by what stands before it on its line."""
        self.send(name, text)
        return self.hints_now(text, name)

    def hints_now(self, text, name=MODEL):
        found = self.inlay_hints(name, text.count("\n") + 1)
        starts = [types.Range(types.Position(h.position.line, 0), h.position) for h in found]
        return {covered(text, at).strip(): h.label for at, h in zip(starts, found, strict=True)}

    def hover(self, text, part):
        params = types.HoverParams(self._document(MODEL), position_of(text, part))
        found = self._request(self.client.text_document_hover_async, params)
        if found is None:
            return None
        _, *lines, fence = found.contents.value.split("\n")
        shown = "\n".join(lines)
        assert fence not in shown
        return covered(text, found.range), shown

    def fixed(self, text, part):
        """The text after the quick fix that is offered at the part, or None."""
        self.send(MODEL, text)
        at = position_of(text, part)
        context = types.CodeActionContext([])
        params = types.CodeActionParams(self._document(MODEL), types.Range(at, at), context)
        actions = self._request(self.client.text_document_code_action_async, params)
        if not actions:
            return None
        data = text.encode("utf-16-le")
        for edit in reversed(actions[0].edit.changes[self.uri(MODEL)]):
            start, end = offset_of(text, edit.range.start), offset_of(text, edit.range.end)
            data = data[:start] + edit.new_text.encode("utf-16-le") + data[end:]
        return data.decode("utf-16-le")

    def tell_of_disk(self):
        params = types.DidChangeWatchedFilesParams([])
        self._notify(self.client.workspace_did_change_watched_files, params)

    def change_folders(self, added=(), removed=()):
        event = types.WorkspaceFoldersChangeEvent(
            *([types.WorkspaceFolder(x.as_uri(), x.name) for x in xs] for xs in (added, removed))
        )
        params = types.DidChangeWorkspaceFoldersParams(event)
        self._notify(self.client.workspace_did_change_workspace_folders, params)

    def _notify(self, method, params):
        async def notify():
            method(params)

        self.run(notify())

    def _document(self, name):
        return types.TextDocumentIdentifier(self.uri(name))

    def _request(self, method, params):
        async def ask():
            return await method(params)

        return self.run(ask())
