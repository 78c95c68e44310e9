"""Telling a check from a branch, when Python asks for the truth of a condition on sizes.

In `assert h % 2 == 0` and in `if h % 2: raise ...`, one answer can only end in an exception, so the
trace may take the other. That is read from the bytecode, which is there when the source is not,
and still shows it after pytest has rewritten an assert.
"""

from __future__ import annotations

import dis
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import Final, NamedTuple

_JUMPS: Final = frozenset((*dis.hasjrel, *dis.hasjabs))
_GOTOS: Final = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")
_NO_OPS: Final = ("NOP", "EXTENDED_ARG", "TO_BOOL", "NOT_TAKEN", "PRECALL")
_VARIABLES: Final = ("FAST", "FAST_CHECK", "FAST_BORROW", "NAME", "DEREF")
_EXITS: Final = ("RETURN_", "YIELD_")
_MAX_STATES: Final = 20_000


class Check(NamedTuple):
    answer: bool
    """What the trace takes the condition to be."""
    raises: type[Exception] | None = None
    """What the other answer leads to. None in `assert a or b`, where it passes the check."""
    rest: frozenset[int] = frozenset()
    """Then, the offsets of the code that tests `b`."""


class _State(NamedTuple):
    """A place in the code, with the truth of the values that follow from the condition."""

    at: int
    stack: tuple[bool | None, ...] = ()
    variables: frozenset[tuple[str, bool]] = frozenset()


@lru_cache(maxsize=256)
def _instructions(code: CodeType) -> tuple[list[dis.Instruction], list[int]]:
    found = list(dis.get_instructions(code))
    return found, [each.offset for each in found]


def read_check(frame: FrameType, condition: object, relation: str) -> Check | None:
    """None if the frame, which is asking about the condition, goes on in two different ways."""
    reader = _Reader(frame)
    names = [name for name, value in frame.f_locals.items() if value is condition]
    starts = {answer: reader.start(answer, names, relation) for answer in (False, True)}
    for answer, start in starts.items():
        if raised := reader.raised(start):
            return Check(not answer, raised)
    if reader.asks_directly(relation):
        for answer, start in starts.items():
            if rest := reader.tests_before(start, reader.landing(starts[not answer])):
                return Check(answer, None, rest)
    return None


class _Reader:
    def __init__(self, frame: FrameType) -> None:
        self._frame = frame
        self._code, self._offsets = _instructions(frame.f_code)
        self._at = bisect_right(self._offsets, frame.f_lasti) - 1
        self._at += self._code[self._at].opname == "PRECALL"

    def asks_directly(self, relation: str) -> bool:
        """False if C code asks, as in a comparison of tuples or in `all`."""
        now = self._code[self._at]
        if now.opname == "COMPARE_OP":
            # From Python 3.13 it may take the truth itself. Of a tuple's items it asks only `==`.
            return now.argrepr.startswith("bool(") and (relation != "==" or now.argval == "==")
        return now.opname in ("UNARY_NOT", "TO_BOOL") or "JUMP" in now.opname

    def start(self, answer: bool, names: list[str], relation: str) -> _State:
        at, now = self._at, self._code[self._at]
        variables = frozenset((name, answer) for name in names)
        if self.asks_directly(relation) and now.opname != "COMPARE_OP":
            copied = self._code[at - 1].opname == "COPY" and self._code[at - 1].arg == 1
            return _State(at, (answer,) * (1 + copied), variables)
        if self.asks_directly(relation):
            return _State(at + 1, (answer,), variables)
        # What one answer makes of the whole: an unequal item decides a comparison of tuples.
        decided = {
            ("==", False): False, ("!=", False): True, ("all", False): False, ("any", True): True,
            ("in", True): True, ("not in", True): False, ("bool", answer): answer,
        }  # fmt: skip
        return _State(at + 1, (decided.get((self._asker(), answer)),), variables)

    def _asker(self) -> str:
        now = self._code[self._at]
        if now.opname == "CONTAINS_OP":
            return "not in" if now.arg else "in"
        if now.opname != "CALL" or now.positions is None:
            return str(now.argval)
        for each in reversed(self._code[: self._at]):
            named = each.opname in ("LOAD_GLOBAL", "LOAD_NAME")
            if named and each.positions and each.positions[::2] == now.positions[::2]:
                return str(each.argval)
        return ""

    def _followed(self, state: _State) -> _State | None:
        """The next state, if the instruction only moves known truths about or jumps on them."""
        at, stack, variables = state
        now = self._code[at]
        name, (verb, _, kind) = now.opname, now.opname.partition("_")
        top = stack[-1] if stack else None
        if name in _NO_OPS:
            return state._replace(at=at + 1)
        if name in _GOTOS:
            return state._replace(at=self._offsets.index(now.argval))
        if verb == "LOAD" and kind in _VARIABLES and now.argval in dict(variables):
            return _State(at + 1, (*stack, dict(variables)[now.argval]), variables)
        if verb == "STORE" and kind in _VARIABLES and top is not None:
            return _State(at + 1, stack[:-1], _without(variables, now) | {(now.argval, top)})
        if name == "LOAD_CONST" and isinstance(now.argval, bool):
            return _State(at + 1, (*stack, now.argval), variables)
        if name == "SWAP" and now.arg == 2 and stack:
            return _State(at + 1, (*stack[:-2], top, (None, *stack)[-2]), variables)
        if name == "POP_TOP" and stack:
            return _State(at + 1, stack[:-1], variables)
        if top is None:
            return None
        if name == "UNARY_NOT":
            return _State(at + 1, (*stack[:-1], not top), variables)
        if name == "COPY" and now.arg == 1:
            return _State(at + 1, (*stack, top), variables)
        if "IF_TRUE" not in name and "IF_FALSE" not in name:
            return None
        if top != ("IF_TRUE" in name):
            return _State(at + 1, stack[:-1], variables)
        kept = stack if name.endswith("OR_POP") else stack[:-1]
        return _State(self._offsets.index(now.argval), kept, variables)

    def _reachable(self, start: _State, stop: int = -1) -> Iterator[_State]:
        seen, waiting = set(), [start]
        while waiting:
            state = waiting.pop()
            if state in seen or state.at == stop:
                continue
            seen.add(state)
            yield state
            now = self._code[state.at]
            if following := self._followed(state):
                waiting.append(following)
            elif not now.opname.startswith((*_EXITS, "RAISE_", "RERAISE")):
                stores = "STORE_" in now.opname
                variables = _without(state.variables, now) if stores else state.variables
                targets = [self._offsets.index(now.argval)] if now.opcode in _JUMPS else []
                waiting += [_State(at, (), variables) for at in (*targets, state.at + 1)]

    def raised(self, start: _State) -> type[Exception] | None:
        """The class of the exception, if every way on from here raises one."""
        kind: type[Exception] | None = None
        raises = False
        for count, state in enumerate(self._reachable(start)):
            now = self._code[state.at]
            if now.opname.startswith(_EXITS) or count > _MAX_STATES:
                return None
            raises |= now.opname.startswith("RAISE_")
            kind = kind or self._exception_loaded(now)
        return (kind or Exception) if raises else None

    def _exception_loaded(self, now: dis.Instruction) -> type[Exception] | None:
        if "AssertionError" in now.argrepr or now.opname == "LOAD_ASSERTION_ERROR":
            return AssertionError
        if now.opname not in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"):
            return None
        frame = self._frame
        found = {**frame.f_builtins, **frame.f_globals, **frame.f_locals}.get(now.argval)
        return found if isinstance(found, type) and issubclass(found, Exception) else None

    def landing(self, state: _State) -> int:
        """The first instruction from here that does any work."""
        for _ in self._code:
            if self._has_effect(state) or not (following := self._followed(state)):
                break
            state = following
        return state.at

    def _has_effect(self, state: _State) -> bool:
        now = self._code[state.at]
        if now.opname == "POP_TOP":
            return self._code[state.at - 1].opname.startswith("CALL")
        # The variables of a rewritten assert have names that no source can spell.
        stores = now.opname.startswith(("STORE_", "DELETE_")) and "@py_" not in now.argrepr
        return stores or now.opname.startswith(_EXITS)

    def tests_before(self, start: _State, landing: int) -> frozenset[int]:
        """The offsets on the way to `landing`, if the code there does nothing but maybe raise."""
        states = list(self._reachable(start, landing))
        effects = (state for state in states if self._has_effect(state))
        if not any(self._code[state.at].opname.startswith("RAISE_") for state in states):
            return frozenset()
        if not all(self.raised(state) for state in effects):
            return frozenset()
        return frozenset(self._offsets[state.at] for state in states)

    def offset(self) -> int:
        return self._offsets[self._at]


def offset_of(frame: FrameType) -> int:
    """That of the instruction which is running, as `Check.rest` counts."""
    return _Reader(frame).offset()


def _without(
    variables: frozenset[tuple[str, bool]], store: dis.Instruction
) -> frozenset[tuple[str, bool]]:
    names = store.argval if isinstance(store.argval, tuple) else (store.argval,)
    return frozenset(pair for pair in variables if pair[0] not in names)
