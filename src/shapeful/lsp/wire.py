"""JSON-RPC messages as the Language Server Protocol frames them: a header, then the JSON.

    Content-Length: 33

    {"jsonrpc":"2.0","method":"exit"}

pygls does this too, but importing it takes longer than starting and analysing a file together.
"""

import json
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, BinaryIO, Final, TypeAlias

Json: TypeAlias = dict[str, Any]

MAX_BYTES: Final = 256 << 20


class Code(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    NOT_INITIALIZED = -32002
    CANCELLED = -32800
    CONTENT_MODIFIED = -32801


class RequestError(Exception):
    """Sent to the editor in place of a result."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code: Final = code


class FramingError(Exception):
    """The start of the next message cannot be found, so nothing more can be read."""


def bodies(stream: BinaryIO) -> Iterator[bytes]:
    """Each message's JSON, until the stream ends."""
    length = b""
    while line := stream.readline(1024):
        name, _, value = line.strip().partition(b":")
        if name.lower() == b"content-length":
            length = value.strip()
        elif not name:
            if not length.isdigit() or int(length) > MAX_BYTES:
                raise FramingError(f"a message needs a Content-Length of at most {MAX_BYTES}")
            yield stream.read(int(length))
            length = b""


def decode(body: bytes) -> Json:
    try:
        message = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise RequestError(Code.PARSE_ERROR, f"the message is not JSON: {error}") from None
    if not isinstance(message, dict):
        raise RequestError(Code.INVALID_REQUEST, "the message is not a JSON object")
    return message


def send(stream: BinaryIO, **message: object) -> None:
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    stream.flush()
