"""Open files, whether a path exists, and how packages find the files that they bring.

Their text is not read here. It is `Contents`, which names the file for whoever parses it.
"""

import ast
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Final

from shapeful.analysis import imports, paths
from shapeful.analysis.escapes import escape
from shapeful.analysis.run import Doubt, Frame, Run
from shapeful.analysis.values import BOOL, CLASS_OF, EXPOSED, STR, Key, Module, Obj, Unknown, Value
from shapeful.libraries.known_files import Contents, find_file, path_text, places_of, unknown_file
from shapeful.libraries.python.constants import PATH
from shapeful.libraries.python.registry import LIBRARY

FILE: Final = LIBRARY.define("io.IOBase")
CONTENTS: Final = Key("contents")
_NAMES_A_FILE: Final = re.compile(r"_(MODELS?|ONNX|WEIGHTS|PATH|FILE|DIR|HOME)$")
_OWN_FILE: Final = re.compile(r"\b(__file__\b|files\()")


def contents_of(run: Run, value: Value) -> Value:
    """`Contents`, for an open file that is known."""
    return value.slots.get(CONTENTS) if type(value) is Obj and value.cls is FILE else None


def _contents(run: Run, path: Value, is_binary: bool) -> Unknown:
    paths.may_raise(run)
    found, cls = find_file(run, path), CLASS_OF[bytes] if is_binary else STR
    return Contents(found, cls) if found else unknown_file(run, "file").derived(cls)


@LIBRARY.function("builtins.open io.open codecs.open pathlib.Path.open")
def _open(run: Run, file: Value, mode: Value = "r", *_: Value, **__: Value) -> Value:
    # Such a helper downloads the file that is there, if it doubts that copy.
    refetches = mode == "wb" and run.doubt is Doubt.DOUBTFUL and _is_elsewhere(run)
    if mode not in ("r", "rt", "rb") and not refetches:
        run.may_write([file])
    contents = _contents(run, file, mode == "rb")
    if type(contents) is not Contents:
        return contents.derived()
    opened = run.new(FILE)
    opened.slots[CONTENTS] = contents
    return opened


LIBRARY.methods(FILE, "__enter__")(lambda run, file: file)
LIBRARY.methods(FILE, "__exit__ close")(lambda run, *_: None)
LIBRARY.methods(FILE, "read")(lambda run, file: contents_of(run, file) or Unknown())
LIBRARY.methods(PATH, "read_text")(lambda run, path, *_, **__: _contents(run, path, False))
LIBRARY.methods(PATH, "read_bytes")(lambda run, path: _contents(run, path, True))
LIBRARY.methods(PATH, "write_text write_bytes")(lambda run, path, *_, **__: run.may_write([path]))


_PROTO: Final = LIBRARY.define("onnx.ModelProto")


@LIBRARY.function("onnx.load onnx.load_model")
def _load_proto(run: Run, f: Value, **_: Value) -> Value:
    proto = run.new(_PROTO)
    run.heap.write(proto, CONTENTS, contents_of(run, f) or _contents(run, f, True))
    return proto


@LIBRARY.methods(_PROTO, "SerializeToString")
def _serialised(run: Run, proto: Obj) -> Value:
    """It is the file's model, unless the program has had a chance to edit it."""
    is_intact = EXPOSED not in proto.slots and CONTENTS in proto.slots
    return proto.slots[CONTENTS] if is_intact else run.unknown("the model may have been edited")


@LIBRARY.methods(
    _PROTO,
    "graph functions opset_import metadata_props Clear ClearField CopyFrom MergeFrom "
    "MergeFromString ParseFromString",
    is_property=True,
)
def _editable_part(run: Run, proto: Obj) -> Value:
    escape(run, [proto])
    return Unknown()


def _exists(is_there: Callable[[str], bool], run: Run, path: Value) -> bool | Unknown:
    """Other files' tests are answered from the disk. The file being checked takes both branches.

    An absolute path that is missing may be a cache that is about to be filled. A relative one is
    more often no path at all, as in `if os.path.isdir(name_or_path)`.
    """
    paths.may_raise(run)
    places = places_of(run, path)
    if places and _is_elsewhere(run):
        run.log.read.update(places)
        if any(map(is_there, places)):
            return True
        if not os.path.isabs(path_text(path) or "") and not _guards_a_raise(run.frame):
            return False
    return run.unknown("it depends on which files exist", "outside", BOOL)


def _is_elsewhere(run: Run) -> bool:
    """Whether the code that is running is outside the file being checked."""
    return run.frame.source.path != run.log.file


def _guards_a_raise(frame: Frame) -> bool:
    """Then the file must be there in production, and what follows is still worth checking."""
    for node in ast.walk(frame.function.node if frame.function else frame.source.tree):
        if type(node) is ast.Assert and frame.node in ast.walk(node.test):
            return True
        if type(node) is ast.If and frame.node in ast.walk(node.test):
            return any(type(each) is ast.Raise for each in (node.body[-1], *node.orelse[-1:]))
    return False


for _test, _method in (
    (os.path.exists, "exists"),
    (os.path.isfile, "is_file"),
    (os.path.isdir, "is_dir"),
):
    LIBRARY.function(f"os.path.{_method.replace('_', '')} {PATH.name}.{_method}")(
        partial(_exists, _test)
    )


@LIBRARY.function("os.environ.get os.getenv", whole=True)
def _from_environment(run: Run, key: Value = None, default: Value = None) -> Value:
    """Its default is no more likely than any other text, unless that is a package's own file."""
    paths.may_raise(run)
    if type(key) is str and _NAMES_A_FILE.search(key) and _is_elsewhere(run):
        function, source = run.frame.function, run.frame.source
        text = source.segment(function.node) if function else ""
        is_set = key in os.environ or key in (run.frame.outermost or run.frame).source.text
        if _OWN_FILE.search(text) and "raise " not in text and not is_set:
            return default
    return run.unknown("it comes from the environment", "outside")


LIBRARY.function("os.environ.__getitem__", whole=True)(lambda run, key: _from_environment(run))


@LIBRARY.function("importlib.resources.files")
def _package_folder(run: Run, anchor: Value = None, package: Value = None) -> Value:
    given = anchor if package is None else package
    module = imports.import_module(run, given) if type(given) is str and given else given
    module = run.frame.scope.module if given is None else module
    if type(module) is Module:
        return PurePath(os.path.dirname(module.source.path))
    # A folder of data often has no `__init__.py`.
    parent, _, last = given.rpartition(".") if type(given) is str else ("", "", "")
    outer = _package_folder(run, parent) if parent else None
    return outer / last if isinstance(outer, PurePath) else unknown_file(run, "package")


LIBRARY.aliases |= {
    f"importlib_resources.{name}": f"importlib.resources.{name}"
    for name in ("files", "as_file", "path", "read_binary", "read_text")
}
