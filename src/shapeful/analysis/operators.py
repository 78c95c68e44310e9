"""Python's operators: truth, arithmetic, comparisons, `is`, `in` and subscripts.

Numbers are worked out here. Everything else goes to its class's special methods, as in Python.
"""

import math
from typing import Final

from shapeful.algebra.facts import equal
from shapeful.algebra.size import UNKNOWN, Expr, Variadic
from shapeful.algebra.types import TensorType
from shapeful.analysis import containers, numbers, paths
from shapeful.analysis.attributes import lookup, special
from shapeful.analysis.escapes import escape, unknown_code_runs
from shapeful.analysis.numbers import NUMBERS
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    BOOL,
    INEXACT,
    MISSING,
    NONE,
    UNION,
    Alias,
    Array,
    Class,
    Declared,
    Either,
    External,
    Function,
    Obj,
    Sentinel,
    Test,
    TypeVariable,
    Unknown,
    Value,
    class_of,
    primitive,
)

_MIRRORED: Final = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_DIVISIONS: Final = ("truediv", "floordiv", "mod")
_ANNOTATIONS: Final = (Class, Alias, Declared, TypeVariable)
_TYPING: Final = ("typing.", "collections.abc.", "numpy.typing.")


def undecided(*causes: Value) -> Unknown:
    """A bool that is not known because one of these is not."""
    cause = next((each for each in causes if isinstance(each, Unknown)), None)
    return cause.derived(BOOL) if cause else Unknown("outside", None, BOOL)


def truth(run: Run, value: Value) -> bool | Unknown:
    """`bool(value)`."""
    kind = type(value)
    if kind is bool or kind is Test:
        found: bool | Unknown = value
        return found
    if value is None:
        return False
    if kind in NUMBERS:
        return numbers.compare("ne", value, 0)
    if isinstance(value, Unknown):
        return value.derived(BOOL) if value.cls is not NONE else False
    if kind is Either:
        each = [truth(run, option) for option in value.options]
        return each[0] if all(one is each[0] for one in each) else undecided(*each)
    if kind is Function:
        return True
    for name in ("__bool__", "__len__"):
        if (method := special(run, value, name)) is not MISSING:
            return truth(run, run.call(method, [], {}))
    return True


def binary(run: Run, name: str, a: Value, b: Value, *, in_place: bool = False) -> Value:
    """`a + b` for the name `add`, and so on."""
    a, b = _operand(run, a, name), _operand(run, b, f"r{name}")
    if type(a) in NUMBERS and type(b) in NUMBERS:
        return _arithmetic(run, name, a, b)
    if type(a) is Either:
        return paths.for_each_option(run, a, lambda e: binary(run, name, e, b, in_place=in_place))
    if type(b) is Either:
        return paths.for_each_option(run, b, lambda e: binary(run, name, a, e, in_place=in_place))
    if name == "or" and any(isinstance(each, _ANNOTATIONS) or each is None for each in (a, b)):
        return Alias(UNION, (a, b))
    if name in ("and", "or") and {type(a), type(b)} <= {bool, Test}:
        return (numbers.conjunction if name == "and" else numbers.disjunction)([a, b])
    a, b = (_as_int(each) if type(other) in NUMBERS else each for each, other in ((a, b), (b, a)))
    if type(a) in NUMBERS and type(b) in NUMBERS:
        return _arithmetic(run, name, a, b)
    if in_place and isinstance(a, Unknown) and a.cls is None:
        unknown_code_runs(run)
    tries = [(a, f"__{name}__", b), (b, f"__r{name}__", a)]
    if type(a) is type(b) is Obj and a.cls in b.cls.mro[1:] and f"__r{name}__" in b.cls.slots:
        tries.reverse()
    found = _first_to_answer(run, [(a, f"__i{name}__", b)] * in_place + tries)
    if found is not MISSING:
        return found
    if a is None or b is None:
        paths.throw(run, "TypeError")
    return _unknown_operand(run, a, b)


def _operand(run: Run, value: Value, name: str) -> Value:
    """The int or string that an instance is, unless its class has an operator of its own."""
    plain = primitive(value)
    return plain if plain is value or not lookup(run, value.cls, f"__{name}__")[1].node else value


def _as_int(value: Value) -> Value:
    return UNKNOWN if isinstance(value, Unknown) and value.cls is BOOL else value


def _arithmetic(run: Run, name: str, a: Value, b: Value) -> Value:
    if run.attempts and name in _DIVISIONS and numbers.compare("ne", b, 0) is not True:
        paths.may_raise(run)
    try:
        return numbers.arithmetic(name, a, b)
    except ZeroDivisionError:
        paths.throw(run, "ZeroDivisionError")
    except (ArithmeticError, TypeError, ValueError):
        return Unknown("lost")


def _first_to_answer(run: Run, tries: list[tuple[Value, str, Value]]) -> Value:
    for owner, name, other in tries:
        if isinstance(owner, Unknown) and owner.cls is None:
            # It may be anything, but no array's shape depends on whose operator runs.
            if type(other) is not Array:
                return MISSING
        elif type(owner) not in NUMBERS and (method := special(run, owner, name)) is not MISSING:
            result = run.call(method, [other], {})
            if result is not Sentinel.NOT_IMPLEMENTED:
                return result
    return MISSING


def _unknown_operand(run: Run, *operands: Value) -> Unknown:
    paths.may_raise(run)
    cause = next((each for each in operands if isinstance(each, Unknown)), None)
    escape(run, [each for each in operands if type(each) is Obj and each.cls.node is None], cause)
    return cause.derived() if cause else run.unknown("the operator is not followed")


def unary(run: Run, name: str, value: Value) -> Value:
    """`-value`, `+value`, `~value` or `abs(value)`."""
    value = primitive(value)
    if type(value) is Either:
        return paths.for_each_option(run, value, lambda each: unary(run, name, each))
    if type(value) not in NUMBERS:
        method = MISSING if isinstance(value, Unknown) else special(run, value, f"__{name}__")
        return _unknown_operand(run, value) if method is MISSING else run.call(method, [], {})
    if name == "abs":
        if type(value) in (bool, int, float, complex):
            return abs(value)
        sign = numbers.compare("ge", value, 0)
        if isinstance(sign, Unknown):
            return run.found() if type(value) is Expr else math.nan
        name = "pos" if sign else "neg"
    if name == "pos":
        return value + 0 if type(value) is bool else value
    return numbers.negated(value) if name == "neg" else _arithmetic(run, "sub", -1, value)


def compare(run: Run, name: str, a: Value, b: Value) -> Value:
    """`a < b` for the name `lt`, and so on."""
    a, b = _operand(run, a, name), _operand(run, b, _MIRRORED[name])
    kinds = type(a), type(b)
    if kinds[0] in NUMBERS and kinds[1] in NUMBERS:
        return numbers.compare(name, a, b)
    if kinds == (str, str):
        return numbers.host_operator(name)(a, b)
    if kinds[0] is Either:
        return paths.for_each_option(run, a, lambda each: compare(run, name, each, b))
    if kinds[1] is Either:
        return paths.for_each_option(run, b, lambda each: compare(run, name, a, each))
    if Variadic in kinds:
        return (name == "eq") if a == b and a.text != "..." else Test()
    if Array not in kinds and any(isinstance(each, Unknown) for each in (a, b)):
        if name in ("eq", "ne") and isinstance(same := _surely_equal(a, b), bool):
            return same == (name == "eq")
        vague = next(each for each in (a, b) if isinstance(each, Unknown))
        return vague.derived(BOOL if vague.cls else None)
    found = _first_to_answer(run, [(a, f"__{name}__", b), (b, f"__{_MIRRORED[name]}__", a)])
    if found is not MISSING:
        return found
    if name == "ne":
        return numbers.negation(truth(run, compare(run, "eq", a, b)))
    return identical(a, b) if name == "eq" else Unknown("lost", None, BOOL)


def _surely_equal(a: Value, b: Value) -> bool | None:
    if a is None or b is None or type(a) is type(b) is External:
        same = identical(a, b)
        return same if isinstance(same, bool) else None
    return None


def equals(run: Run, a: Value, b: Value) -> bool | Unknown:
    """As containers compare their items."""
    if type(a) is Obj and not run.step():
        return Unknown("lost", None, BOOL)
    return True if a is b and isinstance(a, Obj) else truth(run, compare(run, "eq", a, b))


def identical(a: Value, b: Value) -> bool | Unknown:
    """`a is b`."""
    if type(a) is Either or type(b) is Either:
        one, other = (a, b) if type(a) is Either else (b, a)
        each = [identical(option, other) for option in one.options]
        return each[0] if all(found is each[0] for found in each) else undecided(*each)
    if isinstance(a, Unknown) or isinstance(b, Unknown):
        if type(a) is type(b) is External and a.name == b.name:
            return True
        vague, other = (a, b) if isinstance(a, Unknown) else (b, a)
        special_form = type(vague) is External and vague.name.startswith("typing.")
        if (type(vague) is External and other is None) or (
            special_form and type(other) is not Unknown
        ):
            return False
        known = class_of(other)
        if vague.cls and known and vague.cls not in known.mro and known not in vague.cls.mro:
            return False
        return vague if type(vague) is Test and other is True else undecided(vague)
    if isinstance(a, Obj) and isinstance(b, Obj):
        if a is b:
            return undecided() if a.summary else True
        # An operation may give back the very array that it was given.
        arrays = type(a) is Array and type(b) is Array and _may_be_alike(a.type, b.type)
        unsure = arrays or (a.twins and b.twins) or INEXACT in a.slots or INEXACT in b.slots
        return undecided() if unsure and a.cls is b.cls else False
    if class_of(a) is not class_of(b):
        return False
    if type(a) in (Expr, float, Many, tuple) or type(b) in (Expr, float, Many):
        return undecided()
    return bool(a == b)


def _may_be_alike(a: TensorType, b: TensorType) -> bool:
    if a.variadic_at is not None or b.variadic_at is not None:
        return True
    return a.rank == b.rank and False not in map(equal, a.shape, b.shape)


def contains(run: Run, container: Value, item: Value) -> Value:
    if type(container) is Either:
        return paths.for_each_option(run, container, lambda each: contains(run, each, item))
    if isinstance(container, Unknown):
        return container.derived(BOOL)
    method = special(run, container, "__contains__")
    if method is MISSING:
        method = special(
            run, run.call(run.named("builtins.tuple"), [container], {}), "__contains__"
        )
    return truth(run, run.call(method, [item], {}))


def subscript(run: Run, owner: Value, index: Value) -> Value:
    kind = type(owner)
    if kind is Either:
        return paths.for_each_option(run, owner, lambda each: subscript(run, each, index))
    arguments = index if type(index) is tuple else (index,)
    if kind is External:
        if (method := run.find(f"{owner.name}.__getitem__")) is not MISSING:
            return run.call(method, [index], {})
        if owner.name.startswith(_TYPING):
            return Alias(owner, arguments)
    if isinstance(owner, Unknown) and owner.cls is None:
        paths.may_raise(run)
        return owner.derived()
    if (method := special(run, owner, "__getitem__")) is not MISSING:
        return run.call(method, [index], {})
    if kind is Class:
        hook, _ = lookup(run, owner, "__class_getitem__")
        hook = hook.slots["__func__"] if type(hook) is Obj else hook
        return Alias(owner, arguments) if hook is MISSING else run.call(hook, [owner, index], {})
    if owner is None or kind in NUMBERS:
        paths.throw(run, "TypeError")
    return owner if kind in _ANNOTATIONS else Unknown("lost")


def set_item(run: Run, owner: Value, index: Value, value: Value) -> None:
    """`owner[index] = value`, or `del owner[index]` if the value is `MISSING`."""
    if type(owner) is Either:
        paths.for_each_option(run, owner, lambda each: set_item(run, each, index, value))
        return
    name, arguments = ("__delitem__", []) if value is MISSING else ("__setitem__", [value])
    method = MISSING if isinstance(owner, Unknown) else special(run, owner, name)
    if method is MISSING or isinstance(method, Unknown):
        escape(run, [owner, containers.present(value, None)])
        unknown_code_runs(run)
        paths.may_raise(run)
    else:
        run.call(method, [index, *arguments], {})
