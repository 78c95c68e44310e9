"""`typing`. Its subscripted forms need nothing here: see `analysis/annotations.py`."""

from shapeful.algebra.binding import Binding
from shapeful.analysis import annotations, contracts, findings, instances
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    MISSING,
    Array,
    Declared,
    External,
    Function,
    TypeVariable,
    Unknown,
    Value,
)
from shapeful.errors import ShapeError
from shapeful.libraries.python.registry import LIBRARY

LIBRARY.values["typing.TYPE_CHECKING"] = True


@LIBRARY.resolver
def _extensions(name: str) -> Value:
    if not name.startswith("typing_extensions."):
        return MISSING
    usual = name.replace("_extensions", "", 1)
    found = LIBRARY.find(usual)
    return External(usual) if found is MISSING and name.count(".") == 1 else found


@LIBRARY.function("typing.TypeVar")
def _type_variable(run: Run, name: Value, *bounds: Value, bound: Value = None, **_: Value) -> Value:
    return TypeVariable(str(name), bounds or (() if bound is None else (bound,)))


@LIBRARY.function(
    "typing.final typing.override typing.runtime_checkable typing.no_type_check", whole=True
)
@LIBRARY.function("typing.overload abc.abstractmethod enum.unique", whole=True)
def unchanged(run: Run, value: Value) -> Value:
    return value


@LIBRARY.function("typing.cast", whole=True)
def _cast(run: Run, hint: Value, value: Value) -> Value:
    """It is believed only where nothing is known."""
    hint = (
        annotations.normal(run, hint, run.frame.node) if run.frame.source.mentions_shapes else None
    )
    if type(hint) is not Declared:
        return value
    binding = run.frame.binding or Binding()
    if type(value) is Array:
        return Array(value.cls, contracts.sharpened(value.type, binding.apply(hint.type)))
    return (
        instances.value_of(run, hint, "the value", binding) if isinstance(value, Unknown) else value
    )


@LIBRARY.function("typing.reveal_type builtins.reveal_type", whole=True)
def _reveal_type(run: Run, value: Value) -> Value:
    if type(value) is Array:
        findings.reveal(run, value)
    return value


@LIBRARY.function("typing.assert_type")
def _assert_type(run: Run, value: Value, hint: Value) -> Value:
    hint = annotations.normal(run, hint, run.frame.node)
    if type(hint) is Declared and run.frame.is_root:
        found = list(contracts.parts(run, "the value", hint, value))
        binding = run.frame.binding.copy() if run.frame.binding else Binding()
        binding.sizes |= contracts.braced(run, [hint])
        if contracts.match(run, binding, found, "assert_type") and contracts.loss_in(run, found):
            known = findings.seen(run, value) if type(value) is Array else "not known"
            raise ShapeError(f"assert_type: the value is {known}, so {hint.type} is not proved")
    return value


@LIBRARY.function("functools._registration")
def _registration(run: Run, given: Value) -> Value:
    """The class that `singledispatch.register` is given, and the function if it is given one."""
    if type(given) is not Function:
        return given, None
    written = next(iter(given.annotations.values()), None)
    hint = annotations.read(run, written) if written else Unknown("lost")
    options = [e.array if type(e) is Declared else e for e in annotations.alternatives(hint)]
    return options[0] if len(options) == 1 else tuple(options), given


LIBRARY.function("typing.NewType")(lambda run, *_: LIBRARY.values["typing.final"])
