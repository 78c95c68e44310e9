"""Where in the user's code a trace is, for error messages and for the names of nodes."""

import ast
import inspect
import linecache
import os
import re
import sys
from collections.abc import Hashable, Mapping
from functools import lru_cache
from types import FrameType
from typing import Final, NoReturn

from shapeful.errors import TraceError

NO_VALUE: Final = "has no value while the function is traced"
_LIBRARIES: Final = (
    "shapeful",
    "numpy",
    "einops",
    "beartype",
    "jaxtyping",
    "contextlib",
    "functools",
)
_STRING: Final = re.compile(r"""(["']).*?(\1|$)""")


def users_frame() -> FrameType:
    """The innermost frame that is not ours."""
    frame = sys._getframe()
    while frame.f_back and (
        str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES
        or frame.f_code.co_filename.startswith("<checked ")
    ):
        frame = frame.f_back
    return frame


def place() -> str:
    """The user's line that is running: `net.py, line 12: y = x @ w`."""
    frame = users_frame()
    file, number = frame.f_code.co_filename, frame.f_lineno
    text = linecache.getline(file, number, frame.f_globals).strip()
    return f"{os.path.basename(file)}, line {number}" + f": {text:.120}" * bool(text)


def source_line() -> str:
    """As `place`, for a file that may be published. It is empty outside the traced function."""
    frame = users_frame()
    while frame.f_back and frame.f_code.co_name != "trace_function":
        frame = frame.f_back
    if not frame.f_back:
        return ""
    # A string with a slash may name a folder.
    return _STRING.sub(lambda text: '"..."' if {*"/\\"} & {*text[0]} else text[0], place())


def is_at_a_call() -> bool:
    """Whether the source shows that the user's code is running `f(a, b)`, and not `a + b`."""
    frame = users_frame()
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    return inspect.getframeinfo(frame, context=0).positions in _calls_in(source)


@lru_cache(maxsize=16)
def _calls_in(source: str) -> frozenset[tuple[int | None, ...]]:
    try:
        calls = [each for each in ast.walk(ast.parse(source)) if type(each) is ast.Call]
    except SyntaxError:  # The file has changed since it was imported.
        calls = []
    return frozenset((e.lineno, e.end_lineno, e.col_offset, e.end_col_offset) for e in calls)


def refuse(text: str) -> NoReturn:
    raise TraceError(f"{text} ({place()})")


def owner_among(paths: Mapping[Hashable, str]) -> str:
    """The path of the innermost object whose method is running. `paths` has them by their ids."""
    frame = users_frame() if paths else None
    while frame and frame.f_globals.get("__package__") != __package__:
        code = frame.f_code
        if code.co_argcount and code.co_varnames[0] == "self":
            path = paths.get(id(frame.f_locals.get("self")))
            if path is not None:
                return dotted(path)
        frame = frame.f_back
    return ""


def dotted(path: str) -> str:
    """`self.layers[0].norm['bias']` as `layers.0.norm.bias`."""
    return re.sub(r"\[['\"]?(.*?)['\"]?\]", r".\1", path.replace(".__self__", "")).removeprefix(
        "self."
    )
