"""Splitting a path by a condition into the state where it holds and that where it does not.

if mask is not None and h % 2 == 0:     # here `mask` is an array, and `h` is `2*q`
"""

import ast
from contextlib import suppress
from typing import TypeAlias

from shapeful.analysis import containers, numbers, paths
from shapeful.analysis.heap import Version
from shapeful.analysis.operators import truth
from shapeful.analysis.run import DOUBT, FACTS, Dead, Doubt, Run
from shapeful.analysis.values import MISSING, Either, Obj, Scope, Test, Value

Split: TypeAlias = tuple[Version | None, Version | None]
"""The states for true and for false. One that cannot be is None."""


def split(run: Run, test: ast.expr) -> Split:
    if type(test) is ast.UnaryOp and type(test.op) is ast.Not:
        yes, no = split(run, test.operand)
        return no, yes
    if type(test) is ast.BoolOp:
        return _chain(run, test)
    value = run.evaluate(test)
    yes, no = split_on(run, value)
    if yes is not None and no is not None and (place := _subject(run, test)):
        return _narrowed(run, yes, test, place, True), _narrowed(run, no, test, place, False)
    if yes is not None and no is not None:
        return _with_attribute_found(run, test, yes, no)
    return yes, no


def _with_attribute_found(run: Run, test: ast.expr, yes: Version, no: Version) -> Split:
    """Tell a library's object on which branch `owner.name == constant` holds."""
    match test:
        case ast.Compare(
            ast.Attribute(ast.Name(variable), name),
            [ast.Eq() | ast.NotEq() as op],
            [ast.Constant(value)],
        ):
            owner = home.slots[variable] if (home := _home(run.frame.scope, variable)) else None
        case _:
            return yes, no
    if not isinstance(owner, Obj) or (hook := run.find(f"{owner.cls.name}.__assume__")) is MISSING:
        return yes, no
    paths.restore(run, yes if type(op) is ast.Eq else no)
    run.call(hook, [owner, name, value], {})
    return (paths.save(run), no) if type(op) is ast.Eq else (yes, paths.save(run))


def split_on(run: Run, value: Value) -> Split:
    decided = truth(run, value)
    if isinstance(decided, bool):
        return (paths.save(run), None) if decided else (None, paths.save(run))
    start = paths.fork(run, paths.doubt_of(run, decided))
    if type(decided) is not Test:
        return start, start
    states = []
    for facts in (decided.yes, decided.no):
        paths.restore(run, start)
        for fact in facts:
            numbers.assume(fact)
        states.append(paths.save(run))
    return states[0], states[1]


def _chain(run: Run, test: ast.BoolOp) -> Split:
    is_and = type(test.op) is ast.And
    settled: list[Version] = []
    state: Version | None = paths.save(run)
    for operand in test.values:
        if state is not None:
            paths.restore(run, state)
            state = None
            with suppress(Dead):
                yes, no = split(run, operand)
                state, done = (yes, no) if is_and else (no, yes)
                settled += [done] if done is not None else []
    other = _merged(run, settled)
    if state is None and other is None:
        raise Dead
    return (state, other) if is_and else (other, state)


def _merged(run: Run, states: list[Version]) -> Version | None:
    if len(states) < 2:
        return states[0] if states else None
    paths.restore(run, states[-1])
    facts = run.path.slots.get(FACTS)
    paths.merge(run, states)
    if facts != run.path.slots.get(FACTS) and run.doubt < Doubt.DOUBTFUL:
        # One of several facts holds, as in `n == 1 or m == 1`, which the algebra cannot keep.
        run.heap.write(run.path, DOUBT, Doubt.DOUBTFUL)
    return paths.save(run)


def _subject(run: Run, test: ast.expr) -> tuple[Obj, str] | None:
    """The variable or attribute that a simple test is about, if it has several options."""
    match test:
        case ast.Compare(left, [_], [ast.Constant() | ast.Name() | ast.Tuple()]):
            test = left
        case ast.Call(ast.Name("isinstance" | "callable"), [first, *_]):
            test = first
    match test:
        case ast.Name(name):
            owner: Value = _home(run.frame.scope, name)
        case ast.Attribute(ast.Name(variable), name):
            home = _home(run.frame.scope, variable)
            owner = home and home.slots[variable]
        case _:
            return None
    several = isinstance(owner, Obj) and type(owner.slots.get(name)) is Either
    return (owner, name) if several and not owner.summary else None


def _home(scope: Scope | None, name: str) -> Scope | None:
    while scope and name not in scope.slots:
        scope = scope.parent
    return scope


def _narrowed(
    run: Run, state: Version, test: ast.expr, place: tuple[Obj, str], wanted: bool
) -> Version | None:
    """The state, with only those options that can give the test this outcome."""
    owner, name = place
    paths.restore(run, state)
    kept = []
    for option in owner.slots[name].options:
        run.heap.write(owner, name, option)
        with suppress(Dead):
            if truth(run, run.evaluate(test)) is not (not wanted):
                kept.append(option)
        paths.restore(run, state)
    if not kept:
        return None
    run.heap.write(owner, name, containers.joined(run, kept))
    return paths.save(run)
