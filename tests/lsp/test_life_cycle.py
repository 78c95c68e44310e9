"""Starting, ending, and messages that are wrong."""

import io
import json
import subprocess
import sys

import pytest

from benchmarks.editor_client import SHAPEFUL
from shapeful.lsp import wire
from shapeful.lsp.wire import Code

START = {"id": 0, "method": "initialize", "params": {"capabilities": {}}}
STOP, EXIT = {"id": 9, "method": "shutdown"}, {"method": "exit"}
ABOUT = {"uri": "untitled:1", "version": 1, "text": "import numpy as np\n'é😀'; x = np.ones(2)"}
OPEN = {"method": "textDocument/didOpen", "params": {"textDocument": ABOUT}}
LINES = {"start": {"line": 0}, "end": {"line": 9}}
HINTS = {
    "id": 1,
    "method": "textDocument/inlayHint",
    "params": {"textDocument": {"uri": ABOUT["uri"]}, "range": LINES},
}


def framed(*messages):
    bodies = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages]
    return b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(body), body) for body in bodies)


def talk(data):
    """The exit status, and each response's id with its error code or its result."""
    done = subprocess.run(SHAPEFUL, input=data, capture_output=True, timeout=60, check=False)
    assert done.stderr == b""
    said = map(json.loads, wire.bodies(io.BytesIO(done.stdout)))
    return done.returncode, [
        (each["id"], each["error"]["code"] if "error" in each else each["result"])
        for each in said
        if "method" not in each
    ]


@pytest.mark.parametrize(
    ("messages", "status"), [([START, STOP, EXIT], 0), ([START, EXIT], 1), ([EXIT], 1)]
)
def test_exit_ends_the_process_and_tells_whether_it_was_shut_down(messages, status):
    with subprocess.Popen(SHAPEFUL, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(framed(*messages))
        server.stdin.flush()
        assert server.wait(60) == status


def test_requests_out_of_turn_or_malformed_are_refused():
    wrong = [b"{", b"[]", {"id": 2, "method": "no/such"}, {**HINTS, "id": 3, "params": {}}]
    early = [{**HINTS, "id": 4}, OPEN]
    late = [{**START, "id": 5}, HINTS, STOP, {**HINTS, "id": 6}, EXIT]
    status, responses = talk(framed(*early, START, *wrong, {"method": "no/such"}, *late))
    assert "capabilities" in responses.pop(1)[1]
    assert (status, responses) == (
        0,
        [
            (4, Code.NOT_INITIALIZED),
            (None, Code.PARSE_ERROR),
            (None, Code.INVALID_REQUEST),
            (2, Code.METHOD_NOT_FOUND),
            (3, Code.INVALID_PARAMS),
            (5, Code.INVALID_REQUEST),
            (1, []),
            (9, None),
            (6, Code.INVALID_REQUEST),
        ],
    )


@pytest.mark.parametrize("rest", [b"", b"Content-Length: many\r\n\r\n", b"Content-Length: 9\r\n"])
def test_the_server_ends_with_its_input(rest):
    status, responses = talk(framed(START) + rest)
    assert (status, len(responses)) == (1, 1)


def test_the_server_ends_with_the_editor():
    editor = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    with subprocess.Popen(SHAPEFUL, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(framed({**START, "params": {"processId": editor.pid}}))
        server.stdin.flush()
        next(wire.bodies(server.stdout))
        editor.communicate(b"\n")
        assert server.wait(60) == 1


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 24), ("utf-16", 21), ("utf-32", 20)])
def test_columns_are_counted_as_the_editor_asks(encoding, column):
    capabilities = {"general": {"positionEncodings": ["ebcdic", encoding]}}
    start = {**START, "params": {"capabilities": capabilities}}
    _, ((_, started), (_, (hint,)), _) = talk(framed(start, OPEN, HINTS, STOP, EXIT))
    assert started["capabilities"]["positionEncoding"] == encoding
    assert hint["position"] == {"line": 1, "character": column}
