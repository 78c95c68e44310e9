"""Open files, JSON, and the folders of packages.

with open("config.json") as file:
    width = json.load(file)["width"]       # 224, if that file is there and says so
"""

import json
import os
import re
from functools import partial
from pathlib import PurePath
from typing import Final

from shapeful.analysis import imports, paths
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import CLASS_OF, DICT, STR, Entries, Key, Module, Obj, Unknown, Value
from shapeful.libraries.known_files import Contents, find_file, head_of, unknown_file
from shapeful.libraries.python.constants import PATH, from_host
from shapeful.libraries.python.registry import LIBRARY

MAX_JSON_BYTES: Final = 1 << 20
_MAX_JSON_VALUES: Final = 2048
_MAX_JSON_RECORDS: Final = 128
"""A list or dict with more values, or more lists and dicts, is data and not a setting."""
_MAX_JSON_DEPTH: Final = 32
_YAML_MAPPING: Final = re.compile(rb"(?:\s|#.*\n|---)*+\w+:\s")

FILE: Final = LIBRARY.define("io.IOBase")
CONTENTS: Final = Key("contents")


def contents_of(run: Run, value: Value) -> Value:
    """`Contents`, for an open file that is known."""
    return value.slots.get(CONTENTS) if type(value) is Obj and value.cls is FILE else None


def _contents(run: Run, path: Value, is_binary: bool) -> Unknown:
    paths.may_raise(run)
    found, cls = find_file(run, path), CLASS_OF[bytes] if is_binary else STR
    return Contents(found, cls) if found else unknown_file(run, "file").derived(cls)


@LIBRARY.function("builtins.open io.open codecs.open pathlib.Path.open")
def _open(run: Run, file: Value, mode: Value = "r", *_: Value, **__: Value) -> Value:
    if mode not in ("r", "rt", "rb"):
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


@LIBRARY.function("json.load")
def _load_json(run: Run, file: Value) -> Value:
    return _parse_json(run, contents_of(run, file))


@LIBRARY.function("json.loads")
def _parse_json(run: Run, text: Value) -> Value:
    paths.may_raise(run)
    data = head_of(text.path, MAX_JSON_BYTES + 1) if type(text) is Contents else text
    if not isinstance(data, str | bytes):
        return unknown_file(run, "JSON file")
    if len(data) > MAX_JSON_BYTES:
        return run.unknown(f"the JSON file is over {MAX_JSON_BYTES >> 20} MiB", "outside")
    try:
        return _from_json(run, json.loads(data), 0)
    except (ValueError, RecursionError):
        return run.unknown("the file is not JSON", "outside")


def _from_json(run: Run, data: object, depth: int) -> Value:
    if not isinstance(data, list | dict):
        return from_host(run, data)
    values = data.values() if isinstance(data, dict) else data
    records = sum(isinstance(each, list | dict) for each in values)
    if len(data) > _MAX_JSON_VALUES or records > _MAX_JSON_RECORDS or depth > _MAX_JSON_DEPTH:
        unknown = run.unknown("that part of the JSON file is too large to follow", "outside")
        return run.list_of(Many(unknown, len(data))) if isinstance(data, list) else unknown
    inner = partial(_from_json, run, depth=depth + 1)
    if isinstance(data, list):
        return run.list_of(tuple(map(inner, data)))
    return run.new(DICT, Entries({key: inner(each) for key, each in data.items()}))


@LIBRARY.function("yaml.load yaml.safe_load yaml.full_load")
def _load_yaml(run: Run, stream: Value, *_: Value, **__: Value) -> Value:
    """Its values are not read. But what the program then puts in the dict is followed."""
    paths.may_raise(run)
    text = contents_of(run, stream) or stream
    unknown = run.unknown("what is in a YAML file is not read", "outside")
    is_dict = type(text) is Contents and _YAML_MAPPING.match(head_of(text.path, 4096))
    return run.new(DICT, Entries({}, unknown)) if is_dict else unknown


@LIBRARY.function("importlib.resources.files")
def _package_folder(run: Run, anchor: Value = None, package: Value = None) -> Value:
    given = anchor if package is None else package
    module = imports.import_module(run, given) if type(given) is str and given else given
    module = run.frame.scope.module if given is None else module
    if type(module) is not Module:
        return unknown_file(run, "package")
    return PurePath(os.path.dirname(module.source.path))
