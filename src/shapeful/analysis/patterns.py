"""`match`."""

import ast
from functools import partial
from typing import Final

from shapeful.analysis import containers, iteration, names, numbers, operators, paths
from shapeful.analysis.conditions import split, split_on
from shapeful.analysis.heap import Version
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    CLASS_OF,
    DICT,
    MISSING,
    STR,
    Either,
    Obj,
    Unknown,
    Value,
    class_of,
)

_SEQUENCE: Final = "collections.abc.Sequence"


def match_statement(run: Run, node: ast.Match) -> None:
    subject = run.evaluate(node.subject)
    with paths.converging(run):
        _cases(run, subject, node.cases)


def _cases(run: Run, subject: Value, cases: list[ast.match_case]) -> None:
    if not cases:
        return
    case, failed = cases[0], list[Version]()

    def attempt() -> None:
        _match(run, case.pattern, subject, failed)
        if case.guard is not None:
            _go_on(run, split(run, case.guard), failed)
        run.execute(case.body)

    def others() -> None:
        paths.merge(run, failed)
        _cases(run, subject, cases[1:])

    start = paths.save(run)
    paths.outcomes(run, [(start, attempt), (start, others)])


def _go_on(run: Run, states: tuple[Version | None, Version | None], failed: list[Version]) -> None:
    yes, no = states
    failed += [] if no is None else [no]
    paths.merge(run, [] if yes is None else [yes])


def _require(run: Run, condition: Value, failed: list[Version]) -> None:
    _go_on(run, split_on(run, condition), failed)


def _match(run: Run, pattern: ast.pattern, value: Value, failed: list[Version]) -> None:
    """Go on where the value matches. The states where it does not are added to `failed`."""
    if type(value) is Either:
        paths.for_each_option(run, value, lambda each: _match(run, pattern, each, failed))
        return
    match pattern:
        case ast.MatchValue(wanted):
            _require(run, operators.compare(run, "eq", value, run.evaluate(wanted)), failed)
        case ast.MatchSingleton(constant):
            _require(run, operators.identical(value, constant), failed)
        case ast.MatchAs(inner, name):
            if inner is not None:
                _match(run, inner, value, failed)
            if name is not None:
                names.store(run, name, value)
        case ast.MatchStar(name) if name is not None:
            names.store(run, name, value)
        case ast.MatchOr(options):
            _any_of(run, options, value, failed)
        case ast.MatchSequence(parts):
            _sequence(run, parts, value, failed)
        case ast.MatchMapping(keys, parts, rest):
            _require(run, _is_instance(run, value, run.named("collections.abc.Mapping")), failed)
            taken = [run.evaluate(each) for each in keys]
            for key, part in zip(taken, parts, strict=True):
                _require(run, operators.contains(run, value, key), failed)
                _match(run, part, operators.subscript(run, value, key), failed)
            if rest is not None:
                names.store(run, rest, others := run.call(DICT, [value], {}))
                for key in taken:
                    containers.set_entry(run, others, key, MISSING)
        case ast.MatchClass():
            _instance(run, pattern, value, failed)


def _is_instance(run: Run, value: Value, cls: Value) -> Value:
    return run.call(run.named("builtins.isinstance"), [value, cls], {})


def _any_of(run: Run, options: list[ast.pattern], value: Value, failed: list[Version]) -> None:
    missed: list[Version] = []

    def others() -> None:
        paths.merge(run, missed)
        _any_of(run, options[1:], value, failed)

    if not options:
        paths.leave(run, failed)
    start = paths.save(run)
    paths.outcomes(run, [(start, partial(_match, run, options[0], value, missed)), (start, others)])


def _sequence(run: Run, parts: list[ast.pattern], value: Value, failed: list[Version]) -> None:
    star = next((at for at, each in enumerate(parts) if type(each) is ast.MatchStar), None)
    if isinstance(value, Unknown) or not (cls := class_of(value)):
        _require(run, operators.undecided(value), failed)
    else:
        text = STR in cls.mro or cls is CLASS_OF[bytes]
        _require(run, not text and _is_instance(run, value, run.named(_SEQUENCE)), failed)
        count = containers.length(iteration.items_of(run, value))
        wanted = ("eq", len(parts)) if star is None else ("ge", len(parts) - 1)
        _require(run, numbers.compare(wanted[0], count, wanted[1]), failed)
    for part, item in zip(parts, iteration.unpack(run, value, len(parts), star), strict=True):
        _match(run, part, item, failed)


def _instance(run: Run, pattern: ast.MatchClass, value: Value, failed: list[Version]) -> None:
    cls = run.evaluate(pattern.cls)
    _require(run, _is_instance(run, value, cls), failed)
    for at, part in enumerate(pattern.patterns):
        item = value
        if type(value) is Obj and getattr(cls, "node", None):
            name = operators.subscript(run, run.attribute(cls, "__match_args__"), at)
            item = run.attribute(value, name) if type(name) is str else Unknown("lost")
        _match(run, part, item, failed)
    for name, part in zip(pattern.kwd_attrs, pattern.kwd_patterns, strict=True):
        _match(run, part, run.attribute(value, name), failed)
