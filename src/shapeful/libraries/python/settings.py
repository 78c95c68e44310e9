"""Settings in JSON, YAML and TOML.

with open("config.json") as file:
    width = json.load(file)["width"]       # 224, if that file is there and says so
"""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple

from shapeful.analysis import paths
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import DICT, ITEMS, LIST, Entries, External, Obj, Value
from shapeful.libraries.known_files import Contents, head_of, path_text, unknown_file
from shapeful.libraries.python.constants import from_host
from shapeful.libraries.python.files import contents_of
from shapeful.libraries.python.registry import LIBRARY

_MAX_VALUES: Final = 2048
_MAX_RECORDS: Final = 128
"""A list or dict with more values, or more lists and dicts, is data and not a setting."""
_MAX_DEPTH: Final = 32
_YAML_LOADERS: Final = re.compile(r"yaml\.(\w+\.)?C?(Safe|Full|Unsafe)?Loader")
_NOT_AS_WRITTEN: Final = re.compile(r".*\$\{.*|\?\?\?|[-+]?[\d_.]+[eE][-+]?\d+", re.DOTALL)
"""To OmegaConf, these texts are a reference, a missing value and a float."""


class _Format(NamedTuple):
    name: str
    parse: Callable[[str | bytes], object]
    max_kib: int


def _parse_yaml(text: str | bytes) -> object:
    # Few programs need a parser besides JSON's, and each takes time to import.
    from shapeful.libraries.python.bounded_yaml import parse

    return parse(text)


def _parse_toml(text: str | bytes) -> object:
    import tomllib

    return tomllib.loads(text if isinstance(text, str) else text.decode())


_JSON: Final = _Format("JSON", json.loads, 1024)
_YAML: Final = _Format("YAML", _parse_yaml, 128)
_TOML: Final = _Format("TOML", _parse_toml, 128)


def _read(form: _Format, run: Run, source: Value, /) -> Value:
    """`source` is an open file, or a text."""
    paths.may_raise(run)
    text, most = contents_of(run, source) or source, form.max_kib << 10
    data = head_of(text.path, most + 1) if type(text) is Contents else text
    if not isinstance(data, str | bytes):
        return unknown_file(run, f"{form.name} file")
    if len(data) > most:
        return run.unknown(f"the {form.name} file is over {form.max_kib} KiB", "outside")
    try:
        return _value(run, form.parse(data), 0, {})
    except (ValueError, RecursionError):
        return run.unknown(f"the file is not plain {form.name}, or is nested too far", "outside")


def _value(run: Run, data: object, depth: int, made: dict[int, Value]) -> Value:
    """`made` keeps what YAML's aliases share as one object."""
    if not isinstance(data, list | dict):
        return from_host(run, data)
    if id(data) not in made:
        made[id(data)] = _container(run, data, depth, made)
    return made[id(data)]


def _container(
    run: Run, data: list[object] | dict[object, object], depth: int, made: dict[int, Value]
) -> Value:
    values = data.values() if isinstance(data, dict) else data
    records = sum(isinstance(each, list | dict) for each in values)
    if len(data) > _MAX_VALUES or records > _MAX_RECORDS or depth > _MAX_DEPTH:
        unknown = run.unknown("that part of the file is too large to follow", "outside")
        return run.list_of(Many(unknown, len(data))) if isinstance(data, list) else unknown
    inner = partial(_value, run, depth=depth + 1, made=made)
    if isinstance(data, list):
        return run.list_of(tuple(map(inner, data)))
    if not all(isinstance(key, str | int | None) for key in data):
        return run.unknown("its keys are neither texts nor ints", "outside")
    return run.new(DICT, Entries({key: inner(each) for key, each in data.items()}))


def _opened(run: Run, file: Value) -> Value:
    return run.call(run.named("builtins.open"), [file], {}) if path_text(file) else file


LIBRARY.function("json.load json.loads")(partial(_read, _JSON))
LIBRARY.function("yaml.safe_load yaml.full_load yaml.unsafe_load")(partial(_read, _YAML))
LIBRARY.function("tomllib.load tomllib.loads tomli.load tomli.loads toml.loads")(
    partial(_read, _TOML)
)
LIBRARY.function("toml.load")(lambda run, f: _read(_TOML, run, _opened(run, f)))
LIBRARY.function("omegaconf._opened")(_opened)


@LIBRARY.function("yaml.load")
def _load_yaml(run: Run, stream: Value, Loader: Value) -> Value:
    if type(Loader) is External and _YAML_LOADERS.fullmatch(Loader.name):
        return _read(_YAML, run, stream)
    paths.may_raise(run)
    return run.unknown("this loader may read YAML in its own way", "outside")


@LIBRARY.function("omegaconf._node")
def _node(run: Run, value: Value) -> Value:
    """What OmegaConf stores for a value. Containers are copied, and what is unknown stays so."""
    if type(value) is str and _NOT_AS_WRITTEN.fullmatch(value):
        return run.unknown("OmegaConf works this value out as it runs", "outside")
    mapping, sequence = run.named("omegaconf.DictConfig"), run.named("omegaconf.ListConfig")
    if type(value) is Obj and value.cls in (mapping, sequence):
        value = value.slots["_content"]
    if type(value) is Obj and value.cls in (DICT, LIST) and ITEMS in value.slots:
        return run.call(mapping if value.cls is DICT else sequence, [value], {})
    return run.call(sequence, [value], {}) if type(value) is tuple else value
