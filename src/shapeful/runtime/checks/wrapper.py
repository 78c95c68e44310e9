"""The function that stands in for a checked one.

It has the same parameters, builds one key from its arguments and one from its result, and does
nothing more if it has seen both. Its source is made of parameter and field names alone.
"""

import inspect
import operator
from collections.abc import Callable, Iterable
from functools import update_wrapper
from inspect import Parameter
from threading import RLock
from typing import Any, Final

from shapeful.runtime.checks import streams
from shapeful.runtime.checks.arrays import argument_key
from shapeful.runtime.checks.contract import CONSTRUCTED, Contract
from shapeful.runtime.checks.paths import Path
from shapeful.runtime.checks.specs import ANYTHING, Spec, Stream

CALL_VARIABLE: Final = "_shapeful_call"
"""The local that holds the `Call`, in the frame that runs the checked function's body."""

_ARGUMENTS: Final = """
    try:
        _shapeful_key = ({key},)
        _shapeful_call = {calls}.get(_shapeful_key)
    except {error}:
        _shapeful_key = _shapeful_call = None
    if _shapeful_call is None:
        _shapeful_call = {contract}.admit(_shapeful_key, {values})
"""
_ATTRIBUTES: Final = """
    _shapeful_before = {contract}.held_by({first})
{run}
    {contract}.check_attributes(_shapeful_call, _shapeful_before, {values})
"""
_RESULT: Final = """
    try:
        _shapeful_key = {key}
        if _shapeful_key in _shapeful_call.results:
            return {returned}
    except {error}:
        _shapeful_key = None
    {contract}.finish(_shapeful_call, _shapeful_key, {subject}, {values})
"""
_COMPLETING: Final = RLock()


def wrap(contract: Contract) -> Callable[..., Any]:
    function = contract.function
    wrapper: Callable[..., Any] = update_wrapper(_Writer(contract).wrapper, function)
    if inspect.isgeneratorfunction(function):
        return update_wrapper(streams.as_generator_function(wrapper), function)
    if inspect.isasyncgenfunction(function):
        return update_wrapper(streams.as_async_generator_function(wrapper), function)
    return wrapper


def _constructed(instance: object) -> object:
    return CONSTRUCTED.get(id(instance))


class _Writer:
    """Writes a wrapper that, at its first call, reads the annotations and replaces its own code."""

    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._parameters = parameters = list(contract.signature.parameters.values())
        self._await = "await " * inspect.iscoroutinefunction(contract.function)
        self._constants: list[object] = []
        self._complete = False
        first = parameters[0].name if parameters else ""
        self.wrapper = self._define(
            f"    return {self._await}{self._constant(self.complete)}({first})({self._passed()})"
        )
        defaults = [each for each in parameters if each.default is not Parameter.empty]
        by_name = {p.name: p.default for p in defaults if p.kind is Parameter.KEYWORD_ONLY}
        self.wrapper.__defaults__ = tuple(p.default for p in defaults if p.name not in by_name)
        self.wrapper.__kwdefaults__ = by_name
        self._publish()

    def complete(self, first: object = None) -> Callable[..., Any]:
        with _COMPLETING:
            if not self._complete:
                self._contract.read(first)
                code = self._define(self._body()).__code__
                self._publish()
                self.wrapper.__code__, self._complete = code, True
        return self.wrapper

    def _constant(self, value: object) -> str:
        self._constants.append(value)
        return f"_shapeful_{len(self._constants) - 1}"

    def _publish(self) -> None:
        self.wrapper.__globals__.update(
            (f"_shapeful_{index}", value) for index, value in enumerate(self._constants)
        )

    def _define(self, body: str) -> Callable[..., Any]:
        bare = inspect.Signature([Parameter(each.name, each.kind) for each in self._parameters])
        source = f"{'async ' * bool(self._await)}def checked{bare}:\n{body}"
        table: dict[str, Callable[..., Any]] = {}
        exec(compile(source, f"<checked {self._contract.title}>", "exec"), table)
        return table.pop("checked")

    def _passed(self) -> str:
        forms: dict[object, str] = {
            Parameter.VAR_POSITIONAL: "*{}",
            Parameter.KEYWORD_ONLY: "{0}={0}",
            Parameter.VAR_KEYWORD: "**{}",
        }
        return ", ".join(forms.get(p.kind, "{}").format(p.name) for p in self._parameters)

    def _body(self) -> str:
        contract, function = self._contract, self._contract.function
        names = list(contract.parameters)
        shared = {
            "contract": self._constant(contract),
            "error": self._constant(Exception),
            "values": ", ".join(names),
        }
        key = self._key(contract.parameters.items(), contract.early)
        for path, deep in contract.arguments:
            value = self._root(path)
            value = value if path.is_name else f"{self._constant(path.value)}({value})"
            key.append(f"{self._constant(argument_key)}({value}, {deep})")
        if contract.generic and not contract.initialises:
            key.append(f"{self._constant(_constructed)}({names[0]})")
        calls = self._constant(contract.calls)
        body = _ARGUMENTS.format(key=", ".join(key) or "0", calls=calls, **shared)
        for name, spec in contract.parameters.items():
            if spec.stream and spec.stream.holds_arrays:
                body += f"    {name} = {self._watched(spec.stream, name, name)}\n"
        returned = "_shapeful_result"
        run = f"    {returned} = {self._await}{self._constant(function)}({self._passed()})\n"
        body += (
            _ATTRIBUTES.format(run=run, first=names[0], **shared) if contract.attributes else run
        )
        subject = names[0] if contract.initialises else returned
        if contract.generic and contract.initialises:
            body += f"    {shared['contract']}.remember(_shapeful_call, {subject})\n"
        stream = contract.result.stream
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            returned = self._watched(stream or Stream(Any, object, ()), "the result", returned)
        elif stream and stream.holds_arrays:
            returned = self._watched(stream, "the result", returned)
        if contract.result is not ANYTHING:
            # The brackets make a tuple only of several items, and a lone key is found faster.
            key = self._key([(subject, contract.result)], contract.late)
            body += _RESULT.format(
                key=f"({', '.join(key)})", returned=returned, subject=subject, **shared
            )
        return f"{body}    return {returned}\n"

    def _key(self, specs: Iterable[tuple[str, Spec]], paths: Iterable[Path]) -> list[str]:
        parts = [s.key_source(name, self._constant) for name, s in specs if s is not ANYTHING]
        for path in paths:
            root = self._root(path)
            if path.is_name:
                parts.append(f"({root} is None or ({self._constant(operator.index)}({root}),))")
            else:
                parts.append(f"{self._constant(path.size)}({root})")
        return parts

    def _root(self, path: Path) -> str:
        constants = self._contract.constants
        return self._constant(constants[path.root]) if path.root in constants else path.root

    def _watched(self, stream: Stream, name: str, variable: str) -> str:
        watched, spec = self._constant(streams.watched), self._constant(stream)
        return f"{watched}({CALL_VARIABLE}, {spec}, {name!r}, {variable})"
