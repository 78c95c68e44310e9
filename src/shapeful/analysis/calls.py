"""Calling anything: a Python function, a library's, a class, or something unknown.

    helper(x)        # its body runs in a new Frame, between the checks of its annotations
    np.exp(x)        # the library's handler gives the result, or raises a ShapeError
    Block(64)        # `__new__`, then `__init__`
    compiled(rows)   # not followed: the result is Unknown, and `rows` escapes

`budgets` has the bounds past which a Python function is not followed either.
"""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Final

from shapeful.algebra.binding import Binding
from shapeful.algebra.size import UNKNOWN, CannotTell, Expr, Variadic
from shapeful.analysis import (
    abandoning,
    annotations,
    budgets,
    callbacks,
    containers,
    contents,
    contracts,
    findings,
    instances,
    loops,
    paths,
    repeats,
    samples,
)
from shapeful.analysis.attributes import forced, lookup, special
from shapeful.analysis.escapes import escape, parts_of, unknown_code_runs
from shapeful.analysis.iteration import iterator
from shapeful.analysis.plain import Many
from shapeful.analysis.run import Dead, Doubt, Frame, Run
from shapeful.analysis.syntax import (
    CONSTRUCTORS,
    is_generator,
    is_placeholder,
    only_documents,
    parameters,
)
from shapeful.analysis.values import (
    DICT,
    EXPOSED,
    MISSING,
    OBJECT,
    RESULT,
    TYPE_CLASS,
    UNKNOWN_KEYWORDS,
    Alias,
    Array,
    Bound,
    Builtin,
    Class,
    Declared,
    Either,
    Entries,
    External,
    Function,
    Obj,
    Pending,
    Scope,
    Spread,
    Unknown,
    Value,
    class_of,
    options_of,
)
from shapeful.errors import TensorTypeError

_WRITES_FILES: Final = re.compile(r"\.(save|export|quantize|dump|write|copy|move|rename)\w*$")
_INSTALL_IT: Final = "Install its package, or state the shape with an annotation or `sf.expect`"

Args = Sequence[Value]
Keywords = Mapping[str, Value]


def call(run: Run, callee: Value, args: Args, kwargs: Keywords) -> Value:
    kind = type(callee)
    if kind is Bound:
        return call(run, callee.function, (callee.receiver, *args), kwargs)
    if kind is Function:
        return _function(run, callee, args, kwargs)
    if kind is Builtin:
        return _builtin(run, callee, args, kwargs)
    if kind is Either:
        return paths.for_each_option(run, callee, lambda each: call(run, each, args, kwargs))
    if kind is Alias:
        return call(run, callee.origin, args, kwargs)
    if kind is Class and lookup(run, callee.cls, "__call__")[1].node is None:
        return construct(run, callee, args, kwargs)
    if isinstance(callee, Unknown):
        return unfollowed(run, callee, [*args, *kwargs.values()])
    method = special(run, callee, "__call__")
    if method is MISSING and class_of(callee):
        paths.throw(run, "TypeError")
    if method is MISSING or isinstance(method, Unknown):
        return unfollowed(run, Unknown("lost"), [callee, *args, *kwargs.values()])
    return call(run, method, args, kwargs)


def unfollowed(run: Run, callee: Unknown, values: Args, reason: str = "") -> Unknown:
    """The result of a call that is not followed. What it could change becomes unknown."""
    flat = [part for each in values for part in (each, *parts_of(each))]
    vague = [each for each in (callee, *flat) if isinstance(each, Unknown)]
    informed = any(type(each) in (Array, Expr) for each in flat)
    origins = {each.origin for each in vague}
    origin = (
        "lost" if informed or "lost" in origins else "given" if "given" in origins else "outside"
    )
    harmless = False
    remedy: tuple[str, ...] = ()
    if type(callee) is External:
        library = run.libraries(callee.name.partition(".")[0])
        harmless = library is not None and not library.changes(callee.name)
        if _WRITES_FILES.search(callee.name):
            run.may_write(values)
        if not reason and not library:
            reason, remedy = f"`{callee.name}` was not found, or is compiled code", (_INSTALL_IT,)
        reason = reason or f"`{callee.name}` has no rule"
    loss = (
        run.loss(reason, *remedy) if reason else callee.loss or run.loss("the callee is not known")
    )
    result = Unknown(origin, loss)  # type: ignore[arg-type]
    escape(run, [e for e in values if not harmless or type(e) in (Function, Bound)], result)
    # A class, going by its name, holds on even to an instance that is still being made.
    if not harmless and type(callee) is External and callee.name.rpartition(".")[2][0].isupper():
        for each in values:
            if type(each) is Obj:
                run.heap.write(each, EXPOSED, True)
    if not harmless:
        unknown_code_runs(run)
    paths.may_raise(run)
    return result


def _builtin(run: Run, callee: Builtin, args: Args, kwargs: Keywords) -> Value:
    kinds = {*map(type, args), *map(type, kwargs.values())}
    if Either in kinds and not callee.whole:
        return _for_each_argument(run, callee, args, kwargs)
    if (Spread in kinds or UNKNOWN_KEYWORDS in kwargs) and not callee.spreads:
        reason = f"the arguments of `{callee.name}` are not known"
        return unfollowed(run, External(callee.name), [*args, *kwargs.values()], reason)
    if args and isinstance(args[0], Unknown) and not args[0].cls and _is_method(run, callee):
        return unfollowed(run, args[0].derived(), [*args[1:], *kwargs.values()])
    try:
        return callee.handler(run, *args, **kwargs)
    except TensorTypeError as error:
        paths.may_raise(run)
        findings.fail(run, error.code, str(error))
        return findings.after_error(run)
    except CannotTell:
        pass
    except TypeError as error:
        # Only if the arguments do not fit the handler's own parameters.
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
    reason = f"this use of `{callee.name}` has no rule"
    return unfollowed(run, External(callee.name), [*args, *kwargs.values()], reason)


def _is_method(run: Run, callee: Builtin) -> bool:
    """`tuple.__getitem__(x, 0)` needs `x` to be a tuple, unlike `dict.fromkeys(x)`."""
    owner, _, name = callee.name.rpartition(".")
    return not name.startswith("from") and type(run.find(owner)) is Class


def _for_each_argument(run: Run, callee: Builtin, args: Args, kwargs: Keywords) -> Value:
    for at, value in enumerate(args):
        if type(value) is Either:
            return paths.for_each_option(
                run, value, partial(_with_argument, run, callee, args, kwargs, at)
            )
    name = next(name for name, value in kwargs.items() if type(value) is Either)
    return paths.for_each_option(
        run, kwargs[name], lambda each: _builtin(run, callee, args, {**kwargs, name: each})
    )


def construct(run: Run, cls: Class, args: Args, kwargs: Keywords) -> Value:
    """`type.__call__`."""
    new, home = lookup(run, cls, "__new__")
    if home is OBJECT and not cls.complete:
        return unfollowed(run, External(cls.name), [*args, *kwargs.values()])
    made = run.new(cls) if home is OBJECT else call(run, _unwrapped(new), (cls, *args), kwargs)
    if isinstance(made, Obj) and cls in made.cls.mro and cls is not TYPE_CLASS:
        init, home = lookup(run, made.cls, "__init__")
        if home is not OBJECT and (made.cls.node is not None or home.complete):
            call(run, init, (made, *args), kwargs)
    return made


def _unwrapped(method: Value) -> Value:
    return method.slots.get("__func__", method) if type(method) is Obj else method


def _function(run: Run, function: Function, args: Args, kwargs: Keywords) -> Value:
    values, source = [*args, *kwargs.values()], function.scope.module.source
    # Writing a docstring often takes more steps than running the model.
    if args and type(args[0]) in (Function, Class) and only_documents(function.node, source):
        return args[0]
    for at, value in enumerate(args):
        # Each of a few layers is followed by itself, or every use of it would be a join.
        if type(value) is Either and all(type(e) is Obj and e.cls.node for e in value.options):
            return paths.for_each_option(
                run, value, partial(_with_argument, run, function, args, kwargs, at)
            )
    variables = bind(run, function, args, kwargs)
    if variables is None:
        paths.may_raise(run)
        return unfollowed(run, Unknown("lost"), values, f"`{function.name}` takes other arguments")
    scope = Scope(variables, function.scope, function.scope.module)
    frame = Frame(scope, run.frame, function)
    frame.receiver = args[0] if args else None
    frame.instances = [
        o for each in values for o in options_of(each) if type(o) is Obj and o.cls.node
    ]
    hints = annotations.shape_hints(run, function) if function.annotations else {}
    if hints and not _enter_contract(run, frame, hints):
        return findings.after_error(run)
    if function.overloads and not _fits_an_overload(run, function, args, kwargs):
        return findings.after_error(run)
    reason = budgets.refusal(run, frame, values)
    if not reason and not ("return" in hints and is_placeholder(function.node)):
        if is_generator(function.node, frame.source):
            return iterator(run, Pending(partial(_generate, run, frame), (function, *values)))
        result = abandoning.result_of(run, frame, lambda: repeats.follow(run, frame, run_body))
        if result is not MISSING:
            return result
        reason = f"`{function.name}` is not followed: {abandoning.REASON}"
    result = unfollowed(run, Unknown("lost"), [function, *values] if reason else [], reason)
    return _declared_result(run, frame, result) if "return" in hints else result


def _with_argument(
    run: Run, callee: Value, args: Args, kwargs: Keywords, at: int, value: Value
) -> Value:
    return call(run, callee, (*args[:at], value, *args[at + 1 :]), kwargs)


def _fits_an_overload(run: Run, function: Function, args: Args, kwargs: Keywords) -> bool:
    state = paths.save(run)
    run.log.muted += 1
    fits = []
    for each in function.overloads:
        if (variables := bind(run, each, args, kwargs)) is not None:
            frame = Frame(Scope(variables, each.scope, each.scope.module), run.frame, each)
            fits.append(_enter_contract(run, frame, annotations.shape_hints(run, each)))
            paths.restore(run, state)
    run.log.muted -= 1
    if fits and not any(fits):
        arrays = ", ".join(str(each.type) for each in args if type(each) is Array)
        findings.fail(run, "shape", f"{function.name}: no overload takes {arrays}")
    return not fits or any(fits)


def bind(run: Run, function: Function, args: Args, kwargs: Keywords) -> dict[str, Value] | None:
    """Each parameter's value, or None if the call does not fit."""

    def default(name: str) -> Value:
        return forced(function.defaults.get(name, MISSING))

    written = function.node.args
    names = [each.arg for each in (*written.posonlyargs, *written.args)]
    cut = next((at for at, e in enumerate(args) if type(e) in (Spread, Variadic)), len(args))
    variables = dict(zip(names, args[:cut], strict=False))
    extra = args[len(variables) :]
    rest: Value = tuple(extra)
    if Spread in map(type, extra):
        rest = containers.concatenated(run, [e.items if type(e) is Spread else (e,) for e in extra])
    elif cut == len(args) and extra and not written.vararg:
        return None
    loose: Value = MISSING
    if cut < len(args) and len(variables) < len(names):
        loose = containers.summarised(run, rest).item
        rest = Many(loose)
    keywords = {*names[len(written.posonlyargs) :], *(each.arg for each in written.kwonlyargs)}
    others, unnamed = {}, kwargs.get(UNKNOWN_KEYWORDS, MISSING)
    for name, value in kwargs.items():
        if name in keywords and name not in variables:
            several = type(value) is Either
            variables[name] = containers.present(value, default(name)) if several else value
        elif name in keywords or (name != UNKNOWN_KEYWORDS and not written.kwarg):
            if type(value) is not Either:
                return None
        elif name != UNKNOWN_KEYWORDS:
            others[name] = value
    for name in (*names, *(each.arg for each in written.kwonlyargs)):
        if name not in variables:
            found = (loose if name in names else MISSING, unnamed, default(name))
            if not (possible := [each for each in found if each is not MISSING]):
                return None
            variables[name] = containers.joined(run, possible)
    if written.vararg:
        variables[written.vararg.arg] = rest
    if written.kwarg:
        variables[written.kwarg.arg] = run.new(DICT, Entries(others, unnamed))
    return variables


def qualified_name(frame: Frame) -> str:
    assert frame.function is not None
    name = frame.function.name
    cls = frame.receiver if type(frame.receiver) is Class else class_of(frame.receiver)
    if frame.function.owner is None or cls is None or cls.node is None:
        return name
    return cls.name if name in CONSTRUCTORS else f"{cls.name}.{name}"


def _enter_contract(run: Run, frame: Frame, hints: dict[str, Value]) -> bool:
    """Hold the arguments to their annotations. False if they do not fit."""
    function, variables = frame.function, frame.scope.slots
    assert function is not None
    written = function.node.args
    takes = {name: hint for name, hint in hints.items() if name != "return"}
    for each, kind in ((written.vararg, "sequence"), (written.kwarg, "dict")):
        if each and each.arg in takes:
            takes[each.arg] = Alias(kind, (takes[each.arg],))
    binding = Binding(contracts.sizes_of(frame.receiver) if function.owner else {})
    with annotations.inside(run, frame.scope):
        binding.sizes.update(contracts.braced(run, hints.values()))
    found = [
        p for name, hint in takes.items() for p in contracts.parts(run, name, hint, variables[name])
    ]
    if not contracts.match(run, binding, found, qualified_name(frame)):
        return False
    given = [callbacks.results(run, n, hint, variables[n], binding) for n, hint in takes.items()]
    if not contracts.match(run, binding, [*chain(*given)], qualified_name(frame)):
        return False
    contracts.name_the_rest(run, binding, takes.values())
    contracts.sharpen(run, binding, found)
    for name, hint in takes.items():
        if isinstance(variables[name], Unknown):
            variables[name] = instances.value_of(run, hint, name, binding)
    if function.name == "__init__":
        contracts.remember_sizes(run, frame.receiver, binding)
    frame.binding = binding
    samples.note_call(run, frame)
    try:
        fix_result(run, frame, hints)
    except TensorTypeError as error:
        findings.fail(run, error.code, f"{qualified_name(frame)}: {error}")
        return False
    return True


def fix_result(run: Run, frame: Frame, hints: dict[str, Value]) -> None:
    """Note what the call must return. A shape function reads the arguments as they are now."""
    hint = frame.promise = hints.get("return")
    if type(hint) is Declared and hint.computed:
        with annotations.inside(run, frame.scope):
            frame.promise = Declared(hint.array, contracts.declared_type(run, hint), None, True)


def _declared_result(run: Run, frame: Frame, unknown: Unknown) -> Value:
    binding, hint = (frame.binding or Binding()).copy(), frame.promise
    if type(hint) is Declared and hint.settled:
        return Array(hint.array, hint.type) if hint.array else unknown
    contracts.name_the_rest(run, binding, [hint])
    with annotations.inside(run, frame.locals):
        result = instances.value_of(run, hint, f"{qualified_name(frame)}()", binding)
    return unknown if type(result) is Unknown else result


def kept_promise(run: Run, value: Value, hint: Value, word: str) -> Value:
    """Hold what is returned or yielded to its annotation, which fills in what was lost."""
    frame = run.frame
    binding = (frame.binding or Binding()).copy()
    found = list(contracts.parts(run, word, hint, value))
    subject = qualified_name(frame)
    if frame.caller is None:
        findings.prove(run, f"{word} of {subject}", contracts.loss_in(run, found))
    if not contracts.match(run, binding, found, subject):
        return findings.after_error(run)
    contracts.sharpen(run, binding, found)
    if isinstance(value, Unknown):
        if word == "the result":
            return _declared_result(run, frame, value)
        return instances.value_of(run, hint, word, binding)
    if type(value) is tuple and type(hint) is Alias and len(value) == len(hint.args):
        return tuple(
            instances.value_of(run, part, word, binding)
            if isinstance(each, Unknown) and type(part) is Declared
            else each
            for each, part in zip(value, hint.args, strict=True)
        )
    return value


def run_body(run: Run, frame: Frame) -> Value:
    """Run a function whose parameters are bound, and join what it returns."""
    assert frame.function is not None
    node, outer, level = frame.function.node, run.frame, run.doubt
    if run.log.listener:
        run.log.listener(run.log.findings.values())
    run.steps += 1
    frame.forks, run.frame = run.forks, frame
    run.born(frame.scope)
    if not frame.source.installed and frame.name != frame.entry:
        run.log.called.add(frame.name)
    for each in parameters(node) if run.with_contents else ():
        contents.note(run, each, "", frame.scope.slots.get(each.arg))
    try:
        with suppress(Dead):
            if isinstance(node, ast.Lambda):
                run.heap.write(frame.scope, RESULT, run.evaluate(node.body))
            else:
                run.execute(node.body)
                run.heap.write(frame.scope, RESULT, None)
            frame.returns.append(paths.save(run))
        paths.merge(run, frame.returns, None if frame.scope.captured else frame.scope)
        paths.settle(run, level)
        return frame.scope.slots[RESULT]
    finally:
        run.frame, frame.scope.finished = outer, True


def _generate(run: Run, made: Frame, consumer: Callable[[Value], None]) -> None:
    scope = Scope(dict(made.scope.slots), made.scope.parent, made.scope.module)
    frame = generator_frame(run, made, scope, consumer)
    frame.instances = made.instances
    if reason := budgets.refusal(run, frame, []):
        item = unfollowed(run, Unknown("lost"), [made.function, *scope.slots.values()], reason)
        loops.repeat(run, UNKNOWN, lambda _: consumer(item), Doubt.DOUBTFUL)
    else:
        run_body(run, frame)


def generator_frame(
    run: Run, made: Frame, scope: Scope, consumer: Callable[[Value], None]
) -> Frame:
    """At each `yield` in it, the consumer has its own frame and handlers back."""
    outer, attempts = run.frame, run.attempts
    frame = Frame(scope, outer, made.function)
    frame.receiver, frame.binding, frame.promise = made.receiver, made.binding, made.promise
    frame.instances = made.instances
    frame.is_generator = True

    def on_yield(item: Value) -> None:
        inner = run.at_yield = run.attempts
        run.frame, run.attempts = outer, attempts
        try:
            consumer(item)
        finally:
            run.frame, run.attempts = frame, inner

    frame.on_yield = on_yield
    return frame
