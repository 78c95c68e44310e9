"""`try` and `with`.

A `raise` that the analysis sees goes to the handler that matches it. Code that is not followed may
raise anything at any point, so its handlers start from all that held during the body.
"""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Final

from shapeful.analysis import iteration, names, operators, paths
from shapeful.analysis.attributes import special
from shapeful.analysis.conditions import split_on
from shapeful.analysis.escapes import drop, unknown_code_runs
from shapeful.analysis.heap import Version
from shapeful.analysis.run import Attempt, Dead, Doubt, Run
from shapeful.analysis.syntax import own_nodes
from shapeful.analysis.values import (
    MISSING,
    TYPE_CLASS,
    Class,
    Either,
    Key,
    Obj,
    Unknown,
    Value,
    options_of,
)

GENERATOR: Final = Key("generator")
"""Of a context manager that `contextlib.contextmanager` has made."""
_SHAPE_ERRORS: Final = (
    "BaseException", "Exception", "ValueError", "TypeError", "RuntimeError", "IndexError",
    "LookupError", "AssertionError", "AxisError", "LinAlgError", "error", "EinopsError",
    "TensorTypeError", "ShapeError", "DTypeError", "DenotationError", "InvalidArgument", "Fail",
)  # fmt: skip
_EXITS: Final = ("returns", "breaks", "continues")
_SWALLOWING: Final = ("raises", "suppress")


def try_statement(run: Run, node: ast.Try) -> None:
    if node.finalbody:
        _finally(run, partial(_try_except, run, node), partial(run.execute, node.finalbody))
    else:
        _try_except(run, node)


def _try_except(run: Run, node: ast.Try) -> None:
    if not node.handlers:
        run.execute(node.body)
        return
    catches = tuple(word for each in node.handlers for word in _survived(each))
    attempt = Attempt(any(word in _SHAPE_ERRORS for word in catches), catches)
    with paths.converging(run):
        start = paths.save(run)
        end = paths.attempted(run, attempt, partial(run.execute, node.body))
        ways = [(end, partial(run.execute, node.orelse))]
        ways += [(s, partial(_handle, run, node.handlers, raised)) for s, raised in attempt.raised]
        if (state := _after_risks(run, start, attempt)) is not None:
            felt = [each for each in node.handlers if run.attempts or _survived(each)]
            ways += [(state, partial(_enter, run, each, Unknown())) for each in felt]
        paths.outcomes(run, ways)


def _after_risks(run: Run, start: Version, attempt: Attempt) -> Version | None:
    if not attempt.risks:
        return None
    paths.merge_history(run, start, attempt.risks)
    paths.may_raise(run)
    return paths.fork(run, Doubt.DOUBTFUL)


def _survived(handler: ast.ExceptHandler) -> list[str]:
    """The names of its exceptions, unless all it can do is raise."""
    leaves = (isinstance(e, ast.Return | ast.Break | ast.Continue) for e in own_nodes(handler.body))
    if type(handler.body[-1]) is ast.Raise and not any(leaves):
        return []
    listed = handler.type.elts if type(handler.type) is ast.Tuple else [handler.type]
    return [getattr(each, "attr", None) or getattr(each, "id", "Exception") for each in listed]


def is_caught(run: Run, raised: Value) -> bool:
    """Whether some `try` around this place may go on after the exception."""
    words = {word for attempt in run.attempts for word in attempt.catches}
    if type(raised) is not Obj:
        return bool(words) and raised is not None
    return any(each.name.rpartition(".")[2] in words for each in raised.cls.mro)


def _handle(run: Run, handlers: Sequence[ast.ExceptHandler], raised: Value) -> None:
    if not handlers:
        paths.throw(run, raised)
    first, rest = handlers[0], partial(_handle, run, handlers[1:], raised)
    caught: Value = True
    if first.type is not None:
        test = run.call(run.named("builtins.isinstance"), [raised, run.evaluate(first.type)], {})
        caught = operators.truth(run, test)
    if caught is False:
        rest()
    elif caught is True:
        _enter(run, first, raised)
    else:
        state = paths.fork(run, Doubt.DOUBTFUL)
        paths.outcomes(run, [(state, partial(_enter, run, first, raised)), (state, rest)])


def _enter(run: Run, handler: ast.ExceptHandler, raised: Value) -> None:
    if handler.name:
        names.store(run, handler.name, raised)
    outer, run.frame.handling = run.frame.handling, raised
    try:
        run.execute(handler.body)
    finally:
        run.frame.handling = outer


def _captured(
    run: Run, attempt: Attempt, body: Callable[[], None]
) -> tuple[Version | None, list[tuple[str, list[Version]]]]:
    """The state after the body, and those in which it left by `return`, `break` or `continue`."""
    frame = run.frame
    lists = [(kind, getattr(frame, kind)) for kind in _EXITS]
    counts = [len(waiting) for _, waiting in lists]
    end = paths.attempted(run, attempt, body)
    exits = [(kind, waiting[count:]) for (kind, waiting), count in zip(lists, counts, strict=True)]
    for (_, waiting), count in zip(lists, counts, strict=True):
        del waiting[count:]
    return end, [(kind, states) for kind, states in exits if states]


def _finally(
    run: Run,
    body: Callable[[], None],
    cleanup: Callable[[], object],
    swallows: Callable[[Value], Value] | None = None,
    forgives: bool = False,
) -> None:
    """Run the cleanup on each way out. On an exception, `swallows` is run in its place."""
    attempt, start = Attempt(forgives), paths.save(run)
    end, exits = _captured(run, attempt, body)

    def leaving(kind: str, states: list[Version]) -> None:
        paths.merge(run, states)
        cleanup()
        paths.leave(run, getattr(run.frame, kind))

    def raising(raised: Value, seen: bool) -> None:
        no: Version | None
        if swallows is None:
            cleanup()
            yes, no = None, paths.save(run)
        else:
            yes, no = split_on(run, swallows(raised))
        if no is not None:
            paths.restore(run, no)
            with suppress(Dead):
                paths.throw(run, raised) if seen else paths.may_raise(run)
        paths.merge(run, [] if yes is None else [yes])

    ways = [(end, cleanup)]
    ways += [(states[-1], partial(leaving, kind, states)) for kind, states in exits]
    ways += [(state, partial(raising, raised, True)) for state, raised in attempt.raised]
    if (run.attempts or forgives) and attempt.risks:
        paths.merge_history(run, start, attempt.risks)
        ways.append((paths.fork(run, Doubt.DOUBTFUL), partial(raising, Unknown(), False)))
    paths.outcomes(run, ways)


def with_statement(run: Run, node: ast.With | ast.AsyncWith, at: int = 0) -> None:
    if at == len(node.items):
        run.execute(node.body)
        return
    item = node.items[at]
    manager = run.evaluate(item.context_expr)

    def body(entered: Value) -> None:
        if item.optional_vars is not None:
            names.assign(run, item.optional_vars, entered, node.lineno)
        with_statement(run, node, at + 1)

    run.frame.node = item.context_expr
    with paths.converging(run):
        if type(manager) is Obj and GENERATOR in manager.slots:
            _around_yield(run, manager.slots[GENERATOR], body)
            return
        a = "a" * (type(node) is ast.AsyncWith)
        leave = special(run, manager, f"__{a}exit__") if type(manager) is Obj else MISSING
        if leave is MISSING or isinstance(leave, Unknown):
            _unknown_manager(run, item.context_expr, manager, body)
            return
        _finally(
            run,
            partial(body, run.method(manager, f"__{a}enter__")),
            lambda: run.call(leave, [None, None, None], {}),
            lambda e: run.call(leave, [_class_or_unknown(e), e, Unknown()], {}),
            _may_swallow(leave),
        )


def _class_or_unknown(raised: Value) -> Class | Unknown:
    return raised.cls if type(raised) is Obj else Unknown(cls=TYPE_CLASS)


def _may_swallow(leave: Value) -> bool:
    node = getattr(getattr(leave, "function", None), "node", None)
    returned = [each.value for each in ast.walk(node) if type(each) is ast.Return] if node else []
    return any(e and not (type(e) is ast.Constant and not e.value) for e in returned)


def _unknown_manager(
    run: Run, written: ast.expr, manager: Value, body: Callable[[Value], None]
) -> None:
    """It is taken to let errors through, unless it is called like `pytest.raises`."""
    entered = manager.derived() if isinstance(manager, Unknown) else Unknown("lost")
    if type(manager) in (Obj, Either):
        drop(run, [manager])
        body = partial(_until_unknown_exit, run, body)
    called = ast.unparse(written.func).lower() if type(written) is ast.Call else ""
    exits = [special(run, each, "__exit__") for each in options_of(manager) if type(each) is Obj]
    if any(word in called for word in _SWALLOWING) or any(map(_may_swallow, exits)):
        _finally(run, partial(body, entered), lambda: None, lambda _: True, forgives=True)
    else:
        body(entered)


def _until_unknown_exit(run: Run, body: Callable[[Value], None], entered: Value) -> None:
    _finally(run, partial(body, entered), partial(unknown_code_runs, run))


def _around_yield(run: Run, generator: Value, body: Callable[[Value], None]) -> None:
    """The body runs at the generator's `yield`, inside its `try`. Its exits wait for the rest."""
    left: list[str] = []
    ended: list[bool] = []
    depth = len(run.attempts)

    def at_yield(entered: Value) -> None:
        attempt = Attempt(False)
        run.attempts = run.at_yield
        handled = any(each.catches for each in run.attempts[depth:])
        end, exits = _captured(run, attempt, partial(body, entered))
        if run.attempts:
            run.attempts[-1].raised += attempt.raised
            run.attempts[-1].risks += attempt.risks
        left.extend(kind for kind, _ in exits)
        ended.append(end is not None or (handled and bool(attempt.raised or attempt.risks)))
        paths.merge(run, [s for _, states in exits for s in states] + ([end] if end else []))

    iteration.iterate(run, generator, at_yield)
    state = paths.save(run)
    for kind in dict.fromkeys(left):
        getattr(run.frame, kind).append(state)
    if ended and not any(ended):
        raise Dead
