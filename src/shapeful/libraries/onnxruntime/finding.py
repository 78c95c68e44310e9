"""Which file a session or a Model is made from.

It is the path that the program computes, if that file is there. Otherwise the user may name it:

    session = ort.InferenceSession(args.model)  # shapeful: model=models/net.onnx

or in `[tool.shapeful.models]`, under the argument as it is written (`"args.model"`), the end of
the computed path (`"net.onnx"`), or the module, class or function (`"app.detect.Detector"`).
"""

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from shapeful.analysis import abandoning, paths
from shapeful.analysis.run import Frame, Run
from shapeful.analysis.values import Unknown, Value, class_of
from shapeful.errors import ModelError
from shapeful.libraries.known_files import Contents, find_file, path_text
from shapeful.libraries.onnxruntime.cache import description_of
from shapeful.signatures.description import Description

_COMMENT: Final = re.compile(r"""#\s*shapeful:\s*model=(?:"([^"]+)"|([^\s#]+))""")
_ADVICE: Final = "Name it on this line with `# shapeful: model=PATH`"


@dataclass(frozen=True, eq=False)
class KnownModel:
    title: str
    description: Description


def model_from(run: Run, source: Value) -> KnownModel | Unknown:
    """`source` is what the constructor is given."""
    paths.may_raise(run)
    text = path_text(source)
    path = source.path if type(source) is Contents else find_file(run, source)
    if path := path or _named_by_user(run, text):
        return _described(run, path)
    problem = f"{text} is not there to be read" if text else "the model's file is not known"
    return Unknown("outside", run.loss(problem, _ADVICE))


def named_at_call(run: Run, unknown: Value) -> KnownModel | Unknown:
    """For a session that comes from elsewhere, the line that runs it may name its file."""
    if path := _in_comment(run, run.frame):
        return _described(run, path)
    if isinstance(unknown, Unknown) and unknown.origin == "outside" and unknown.loss:
        return unknown.derived()
    return Unknown("outside", run.loss("the model's file is not known", _ADVICE))


def _described(run: Run, path: str) -> KnownModel | Unknown:
    try:
        model = KnownModel(os.path.basename(path), description_of(path))
    except ModelError as error:
        return Unknown("outside", run.loss(str(error), ""))
    abandoning.note_progress(run)
    return model


def _named_by_user(run: Run, computed: str | None) -> str | None:
    """From the innermost line outwards, since a helper or a library may make the session."""
    frames = [each for each in run.frame.chain() if not each.source.polyfill]
    for frame in frames:
        if path := _in_comment(run, frame):
            return path
    if not run.models:
        return None
    parts = (computed or "").replace(os.sep, "/").split("/")
    ends = ["/".join(parts[at:]) for at in range(len(parts))]
    keys = [*ends, *(key for frame in frames for key in _keys(frame, frame is frames[0]))]
    return next((find_file(run, run.models[key]) for key in keys if key in run.models), None)


def _in_comment(run: Run, frame: Frame) -> str | None:
    span = frame.span
    for line in frame.source.lines[span.line - 1 : span.end_line]:
        if found := _COMMENT.search(line):
            return find_file(run, found[1] or found[2])
    return None


def _keys(frame: Frame, is_innermost: bool) -> Iterator[str]:
    """What the settings may call this place, from the most exact."""
    if type(frame.node) is ast.Call:
        yield from map(ast.unparse, [*frame.node.args, *(e.value for e in frame.node.keywords)])
    module, function = frame.scope.module.name, frame.function
    cls = class_of(frame.receiver) if function and function.owner else None
    if function:
        yield f"{module}.{cls.name}.{function.name}" if cls else f"{module}.{function.name}"
    if cls:
        yield f"{module}.{cls.name}"
    if is_innermost:
        yield module
