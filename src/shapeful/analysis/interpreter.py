"""The parts of the interpreter, put together."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Final

from shapeful.analysis import (
    attributes,
    calls,
    containers,
    expressions,
    findings,
    imports,
    paths,
    statements,
)
from shapeful.analysis.run import Dead, Run
from shapeful.analysis.values import MISSING, Either, External, Module, Obj, Value, options_of

_RECURSION: Final = 30_000
"""Each call that is followed takes some dozens of our own."""


class Interpreter(Run):
    raise_faults = False
    """For tests: a fault of the analysis itself is raised, and not turned into a note."""

    evaluate = expressions.evaluate
    execute = statements.execute
    fill_registry = imports.fill_registry

    def call(self, function: Value, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
        return calls.call(self, function, args, kwargs)

    def optional_attribute(self, owner: Value, name: str) -> Value:
        if type(owner) is Either:
            return paths.for_each_option(self, owner, lambda e: self.optional_attribute(e, name))
        if type(owner) is Module:
            return imports.module_attribute(self, owner, name)
        return attributes.get(self, owner, name)

    def attribute(self, owner: Value, name: str) -> Value:
        if type(owner) is Either:
            return paths.for_each_option(self, owner, lambda each: self.attribute(each, name))
        found = self.optional_attribute(owner, name)
        if found is not MISSING and type(found) is not Either:
            return found
        if any(each is MISSING for each in options_of(found)):
            # An object may get attributes in ways that the analysis does not see.
            if not isinstance(owner, Obj) or (found is MISSING and self.expects_errors):
                paths.throw(self, "AttributeError")
            paths.may_raise(self)
        if found is MISSING:
            return self.unknown(f"the attribute `{name}` was not found")
        return containers.present(found)

    def find(self, name: str) -> Value:
        if name not in self.names:
            self.names[name] = MISSING
            self.names[name] = imports.find_in_library(self, name)
        return self.names[name]

    def named(self, name: str) -> Value:
        found = self.find(name)
        if found is not MISSING:
            return found
        if name not in self.externals:
            self.externals[name] = External(name)
            library = self.libraries(name.partition(".")[0])
            if library is not None and library.follows(name):
                self.externals[name] = imports.import_module(self, name)
        return self.externals[name]

    def guarded(self, task: Callable[[], object]) -> bool:
        frame, attempts, muted, limit = (
            self.frame,
            self.attempts,
            self.log.muted,
            sys.getrecursionlimit(),
        )
        scope = frame.scope
        sys.setrecursionlimit(max(limit, _RECURSION))
        try:
            task()
        except Dead:
            return False
        except RecursionError:
            findings.give_up(self, frame, "unknown-shape", "this nests too deeply to be followed")
            return False
        except Exception as error:
            if self.raise_faults:
                raise
            text = f"shapeful could not follow this ({type(error).__name__}: {error})"
            findings.give_up(self, frame, "", text)
            return False
        finally:
            self.frame, self.attempts, self.log.muted, frame.scope = frame, attempts, muted, scope
            sys.setrecursionlimit(limit)
        return True
