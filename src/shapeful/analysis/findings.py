"""Recording errors, and the types that lines were reached with.

An error is placed at the deepest line of the call chain that lies in the file being checked:

    def project(x): return x @ weight     # reported here, with "called from line 2"
    project(np.zeros(3))
"""

import ast
import os
import re
from collections.abc import Iterator
from typing import Final

from shapeful.algebra import dtypes
from shapeful.algebra.size import (
    ANY_AXES,
    UNKNOWN,
    Expr,
    Variadic,
    substitute,
    symbol,
    symbols_of,
)
from shapeful.algebra.types import TensorType, join
from shapeful.analysis.log import Log
from shapeful.analysis.report import Finding, Loss, Seen, Site
from shapeful.analysis.run import FAILURE, Doubt, Frame, Run
from shapeful.analysis.values import Array, Either, Test, Unknown, Value, is_size, options_of
from shapeful.analysis.verdicts import Subject, Visit
from shapeful.errors import TensorTypeError

_HAS_AN_ERROR: Final = "it has an error"
_NOT_STATED: Final = "a size is left open by an annotation, or differs from path to path"
_OPEN: Final = frozenset((UNKNOWN.text, ANY_AXES.text))
_MAX_TYPES: Final = 256
_MAX_CALLS_NAMED: Final = 3


def fail(run: Run, code: str, message: str) -> None:
    """Report an error here, unless the program may expect it or never come this way."""
    run.heap.effects += 1  # so that each call that leads here is followed
    if any(attempt.forgives for attempt in run.attempts) or run.log.muted:
        return
    if finding := _placed(run, code, message):
        if run.doubt < Doubt.DOUBTFUL:
            add(run, finding)
        elif FAILURE not in run.path.slots:
            run.heap.write(run.path, FAILURE, finding)


def note_use(run: Run, model: str, error: TensorTypeError | None = None) -> None:
    """A call of a model, for `never_working`."""
    run.heap.effects += 1
    key = run.frame.entry, model, visible_frame(run).span
    if error is None:
        run.log.doubted[key] = None
    elif run.doubt is Doubt.DOUBTFUL and not any(each.forgives for each in run.attempts):
        finding = None if run.log.muted else _placed(run, error.code, str(error))
        run.log.doubted.setdefault(key, finding)


def never_working(log: Log) -> Iterator[Finding]:
    """The errors of models whose every call fails, although each call is on a doubtful path.

    A model is loaded in order to be run, so one of those paths is real. A place where another
    model works is left out, since the doubt may be about which model it is.
    """
    passed = [key for key, finding in log.doubted.items() if finding is None]
    for (entry, model, place), finding in log.doubted.items():
        if finding and not any(e == entry and (m == model or p == place) for e, m, p in passed):
            yield finding


def suspect(run: Run, code: str, message: str) -> None:
    """Report legal code that is almost surely wrong, in a module that has asked for it."""
    frame = visible_frame(run)
    library = run.libraries(frame.scope.module.name.partition(".")[0])
    if code == "outer-broadcast" and library is not None and frame.caller is not None:
        # A library's own Python, such as a loss layer, only passes on what it was given.
        frame = frame.caller
    if frame.source.path == run.log.file and frame.source.mentions_shapes:
        fail(run, code, message)


def add(run: Run, finding: Finding) -> None:
    run.log.findings.setdefault((finding.span.line, finding.code), finding)


def give_up(run: Run, frame: Frame, code: str, message: str) -> None:
    """The frame's function or statement is left half way, so its lines may have other types too."""
    span = frame.span
    add(run, Finding(span, code, message, "error" if code else "note"))
    for site in run.log.values.values():
        site.also_unknown |= site.span.file == span.file and span.line <= site.line <= span.end_line


def visible_frame(run: Run) -> Frame:
    return next((each for each in run.frame.chain() if not each.source.polyfill), run.frame)


def _placed(run: Run, code: str, message: str) -> Finding | None:
    frames = [each for each in run.frame.chain() if not each.source.polyfill]
    own = [each for each in frames if each.source.path == run.log.file]
    if not own:
        return None
    context = []
    if inner := frames[: frames.index(own[0])]:
        places = [f"{os.path.basename(e.source.path)}:{e.span.line}" for e in inner]
        more = ", ..." * (len(places) > _MAX_CALLS_NAMED + 1)
        through = ", ".join(places[1 : _MAX_CALLS_NAMED + 1]) + more
        context.append(f"at {places[0]}" + (f", through {through}" if through else ""))
    if lines := list(dict.fromkeys(str(each.span.line) for each in own[1:])):
        context.append(f"called from line {', then '.join(lines[::-1][:_MAX_CALLS_NAMED])}")
    return Finding(own[0].span, code, message + (f" ({'; '.join(context)})" if context else ""))


def after_error(run: Run) -> Unknown:
    """The result of something that has an error, so that one mistake gives one error."""
    return Unknown("lost", run.loss(_HAS_AN_ERROR, ""))


def prove(run: Run, name: str, loss: Loss | None) -> None:
    """Count a model call or a return annotation, for `--coverage`."""
    if not run.log.muted:
        span = visible_frame(run).span
        _visit(run, Subject(span.file, span.line, name), loss)


def _visit(run: Run, subject: Subject, loss: Loss | None, is_counted: bool = True) -> None:
    """Of an entry's visits, the first that lost something is kept."""
    entry = run.frame.entry
    old = run.log.visits.get((subject, entry))
    if old is None or (loss and not old.loss) or is_counted > old.is_counted:
        if old:
            loss, is_counted = old.loss or loss, old.is_counted or is_counted
        run.log.visits[subject, entry] = Visit(subject, entry, loss, is_counted)


def is_known(tensor: TensorType) -> bool:
    """Whether every axis has a size that users can be told, and the dtype is not wholly open."""
    texts = [each.text for each in tensor.shape if isinstance(each, Expr)]
    return tensor.dtype != dtypes.ANY and _OPEN.isdisjoint(texts) and "?" not in "".join(texts)


def seen(run: Run, array: Array) -> Seen:
    tensor = array.type
    shape = tensor.shape
    if run.facts.has_equations and Expr in map(type, shape):
        shape = tuple(e if type(e) is Variadic else run.facts.simplify(e) for e in shape)
    return Seen(
        array.cls.display, TensorType(tensor.dtype, shape, tensor.labels, tensor.denotation)
    )


def record(run: Run, node: ast.AST, line: int, name: str, value: Value) -> None:
    """Note the type with which a name or a `return` was reached."""
    source, sites = run.frame.source, run.log.values
    if run.log.muted or source.polyfill or type(value) not in (Array, Either, Unknown):
        return
    for each in options_of(value):
        vague = isinstance(each, Unknown) and type(each) is not Test and each.cls is None
        if not (vague or (type(each) is Array and each.cls.display)):
            continue
        site = sites.get(node) or sites.setdefault(node, Site(source.span(node), line, name))
        if vague:
            site.also_unknown = True
            loss = each.loss or run.loss("its value is not known")
            if each.origin == "lost" and each.loss and loss.reason != _HAS_AN_ERROR:
                lose(run, loss, f"`{name}` is not known")
        else:
            found = seen(run, each)
            if found not in site.types[-_MAX_TYPES:]:
                site.types.append(found)
            loss = None if is_known(found.type) else each.loss or run.loss(_NOT_STATED)
        if not source.installed and not (loss and _has_been_checked_alone(run.frame)):
            _visit(run, Subject(source.path, line, ""), loss, not vague or each.origin == "lost")


def _has_been_checked_alone(frame: Frame) -> bool:
    """Whether the way here leads through a function with shapes, which is judged by those."""
    return any(each.binding and each.caller and not each.source.installed for each in frame.chain())


def arrays_in(run: Run, frame: Frame) -> str:
    """For a message: the shapes of the arrays among a frame's variables."""
    arrays = [(k, v) for k, v in frame.locals.slots.items() if type(k) is str and type(v) is Array]
    listed = ", ".join(f"{name} is {seen(run, each).type}" for name, each in arrays[:3])
    return f", where {listed}" if listed else ""


def lose(run: Run, loss: Loss, what: str) -> None:
    """Note an `unknown-shape`, once for each place where something was lost."""
    if run.frame.caller is None and not run.log.muted and loss not in run.log.losses:
        here, there = run.frame.span, loss.span
        place = "" if here[:2] == there[:2] else f" ({os.path.basename(there.file)}:{there.line})"
        text = f"{what}: {loss._replace(reason=loss.reason + place)}"
        run.log.losses[loss] = run.frame.entry, Finding(here, "unknown-shape", text)


def excuse_losses(run: Run) -> None:
    """The current line states the shape that was lost on it."""
    if run.frame.caller is None:
        run.log.excused.add(run.frame.span.line)


def reveal(run: Run, value: Value) -> None:
    """`reveal_shape`. A function shows what it has when checked alone, if it was called too."""
    frame = run.frame
    if frame.source.path == run.log.file and not run.log.muted and frame.is_root:
        shown = run.log.revealed.setdefault(frame.span, [])
        for each in options_of(value):
            sized = is_size(each) or (type(each) is tuple and all(map(is_size, each)))
            if type(each) is Array:
                shown.append(seen(run, each))
            elif each is not None or type(value) is not Either:
                shown.append(_plainly(str(each)) if sized else "Its shape is not known")


def revealed(values: list[Seen | str]) -> str:
    """What holds for all the values with which a line was reached."""
    arrays = [each for each in values if isinstance(each, Seen)]
    if len(arrays) < len(values):
        return str(values[0]) if len(set(values)) == 1 else "Its shape is not known"
    both = join([each.type for each in arrays])
    return str(Seen(arrays[0].kind, named_by_parameters(both)))


def named_by_parameters(tensor: TensorType) -> TensorType:
    """With `{heads}` for the found size of the int parameter `heads`."""
    names = {n: symbol(_plainly(n)) for size in tensor.shape for n in symbols_of(size) if "{" in n}
    shape = (each if type(each) is Variadic else substitute(each, names) for each in tensor.shape)
    return tensor._replace(shape=tuple(shape))


def _plainly(text: str) -> str:
    return re.sub(r"\?~?\d+(\{.*?\})?", lambda found: found[1] or "_", text)
