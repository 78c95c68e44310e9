"""One function for each kind of statement.

`execute` picks the function by the node's class. One that ends its path, as `return` and `raise`
do, saves its state for whoever waits for it and raises `Dead`. See `paths`.
"""

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Final

from shapeful.algebra.size import UNKNOWN
from shapeful.analysis import (
    annotations,
    calls,
    classes,
    contents,
    findings,
    handlers,
    imports,
    iteration,
    loops,
    names,
    operators,
    paths,
    patterns,
)
from shapeful.analysis.conditions import split
from shapeful.analysis.expressions import OPERATORS, define_function, evaluate
from shapeful.analysis.heap import Version
from shapeful.analysis.run import Dead, Doubt, Run
from shapeful.analysis.syntax import is_main_guard, is_overload, only_counts
from shapeful.analysis.values import (
    MISSING,
    OPEN,
    RESULT,
    Annotation,
    Class,
    Function,
    Lazy,
    Obj,
    Range,
    Scope,
    Unknown,
    Value,
)

_MAX_QUOTED: Final = 80
_LONG_LOOP: Final = 3000
"""In statements."""


def execute(run: Run, body: Sequence[ast.stmt]) -> None:
    frame = run.frame
    lazy = frame.source.lazy and frame.scope.parent is None
    for node in body:
        run.steps += 1
        frame.node = node
        if lazy and (name := _deferrable(node)):
            names.store(run, name, imports.deferred(run, node, name))
        elif handler := _HANDLERS.get(type(node)):
            handler(run, node)


def _deferrable(node: ast.stmt) -> str | None:
    """The one name that a statement binds, if it may take work."""
    match node:
        case ast.ClassDef(name) | ast.FunctionDef(name):
            return name
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
            return name if value and not isinstance(value, ast.Constant) else None
    return None


def _assign(run: Run, node: ast.Assign) -> None:
    value = evaluate(run, node.value)
    for target in node.targets:
        run.frame.node = node
        names.assign(run, target, value, node.lineno)


def _annotated(run: Run, node: ast.AnnAssign) -> None:
    frame, target = run.frame, node.target
    scope, annotation = frame.scope, Annotation(node.annotation, frame.scope)
    if frame.is_root and not frame.source.installed and frame.source.mentions_shapes:
        run.log.annotations.append(annotation)
    if type(target) is ast.Name:
        scope.declared = scope.declared if scope.declared is not None else {}
        scope.declared[target.id] = annotation
    if node.value is None:
        return
    value = evaluate(run, node.value)
    frame.node = node
    if scope.is_class and type(target) is ast.Name:
        names.store(run, target.id, value)
        return
    if type(target) is ast.Attribute:
        value = names.conformed(run, annotation, target.attr, value, frame.binding)
    names.assign(run, target, value, node.lineno)


def _augmented(run: Run, node: ast.AugAssign) -> None:
    def changed(old: Value) -> Value:
        operand = evaluate(run, node.value)
        run.frame.node = node
        return operators.binary(run, OPERATORS[type(node.op)], old, operand, in_place=True)

    target = node.target
    if isinstance(target, ast.Name):
        names.assign(run, target, changed(names.load(run, target.id)), node.lineno)
    elif isinstance(target, ast.Attribute):
        owner = evaluate(run, target.value)
        value = changed(run.attribute(owner, names.mangled(run, target.attr)))
        names.set_attribute(run, owner, target, value, node.lineno)
    else:
        owner, index = evaluate(run, target.value), evaluate(run, target.slice)
        operators.set_item(run, owner, index, changed(operators.subscript(run, owner, index)))


def _delete(run: Run, node: ast.Delete | ast.Tuple) -> None:
    for target in node.targets if isinstance(node, ast.Delete) else node.elts:
        if isinstance(target, ast.Tuple):
            _delete(run, target)
        elif isinstance(target, ast.Name) and run.frame.scope.parent is not None:
            names.store(run, target.id, MISSING)
        elif isinstance(target, ast.Subscript):
            operators.set_item(
                run, evaluate(run, target.value), evaluate(run, target.slice), MISSING
            )
        elif isinstance(target, ast.Attribute):
            run.call(run.named("builtins.delattr"), [evaluate(run, target.value), target.attr], {})


def _return(run: Run, node: ast.Return) -> None:
    frame = run.frame
    value = written = evaluate(run, node.value) if node.value else None
    frame.node = node
    if frame.promise is not None and not frame.is_generator:
        value = calls.kept_promise(run, value, frame.promise, "the result")
    findings.record(run, node, node.lineno, "return", value)
    # If it breaks the annotation, the editor offers to mend that.
    contents.note(run, node, "return", written if isinstance(value, Unknown) else value)
    run.heap.write(frame.locals, RESULT, value)
    paths.leave(run, frame.returns)


def _if(run: Run, node: ast.If) -> None:
    frame = run.frame
    if frame.scope.parent is None and is_main_guard(node.test):
        run.log.mains.append(node)
        execute(run, node.orelse)
        return
    if frame.source.lazy and frame.scope.parent is None and _only_imports(node, frame.scope):
        # Its names are used only if the test holds, and working that out may take long.
        execute(run, node.body)
        return
    with paths.converging(run):
        yes, no = split(run, node.test)
        if yes is not None and no is not None:
            ways = [
                (yes, partial(execute, run, node.body)),
                (no, partial(execute, run, node.orelse)),
            ]
            paths.outcomes(run, ways)
            return
        paths.merge(run, [each for each in (yes, no) if each is not None])
        taken = node.orelse if yes is None else node.body
        if taken and type(raising := taken[-1]) is ast.Raise and _compares_numbers(node.test):
            # What comes before the `raise` may well return.
            exits = frame.exits
            execute(run, taken[:-1])
            taken, frame.node = taken[-1:], taken[-1]
            if frame.exits == exits:
                verdict = "holds" if yes is not None else "does not hold"
                _refused(run, node.test, verdict, _raised(run, raising))
        execute(run, taken)


def _only_imports(node: ast.If, scope: Scope) -> bool:
    return not node.orelse and all(
        isinstance(each, ast.Import | ast.ImportFrom)
        and all((a.asname or a.name) not in scope.slots for a in each.names)
        for each in node.body
    )


def _compares_numbers(test: ast.expr) -> bool:
    comparisons = [op for e in ast.walk(test) if type(e) is ast.Compare for op in e.ops]
    return any(not isinstance(op, ast.Is | ast.IsNot) for op in comparisons) or any(
        type(each) is ast.Mod for each in ast.walk(test)
    )


def _refused(run: Run, test: ast.expr, verdict: str, raised: Value) -> None:
    """Report a check on shapes that the code makes itself, and that is sure to fail."""
    measured = any(each.measured for each in list(run.frame.chain())[:2])
    if measured and run.doubt is Doubt.CERTAIN and not handlers.is_caught(run, raised):
        visible = findings.visible_frame(run)
        text = ast.unparse(test if visible is run.frame else visible.node)[:_MAX_QUOTED]
        arrays = findings.arrays_in(run, visible)
        findings.fail(run, "shape", f"this raises, since `{text}` {verdict}{arrays}")


def _assert(run: Run, node: ast.Assert) -> None:
    level = run.doubt
    yes, no = split(run, node.test)
    if yes is None:
        run.frame.node = node
        if not isinstance(node.test, ast.Constant):
            _refused(run, node.test, "does not hold", None)
        paths.throw(run, "AssertionError")
    if no is not None and run.attempts:
        paths.restore(run, no)
        paths.may_raise(run)
    paths.restore(run, yes)
    paths.settle(run, level)


def _raised(run: Run, node: ast.Raise) -> Value:
    """Only its class matters, and a message may take long to work out."""
    if node.exc is None or not run.attempts:
        return run.frame.handling or Unknown()
    kind = evaluate(run, node.exc.func if type(node.exc) is ast.Call else node.exc)
    if type(kind) is not Class:
        return kind if type(kind) is Obj and type(node.exc) is not ast.Call else Unknown()
    raised = run.new(kind)
    raised.slots[OPEN] = run.unknown("the attributes of exceptions are not followed", "outside")
    return raised


def _loop(run: Run, node: ast.For | ast.AsyncFor | ast.While, turns: Callable[[], None]) -> None:
    frame = run.frame
    with paths.converging(run):
        outer, frame.breaks = frame.breaks, []
        ends = frame.breaks
        try:
            with suppress(Dead):
                try:
                    turns()
                finally:
                    frame.breaks = outer
                execute(run, node.orelse)
                ends.append(paths.save(run))
        finally:
            frame.breaks = outer
        paths.merge(run, ends)


def _turn(run: Run, body: Sequence[ast.stmt]) -> None:
    frame = run.frame
    with paths.converging(run):
        outer, frame.continues = frame.continues, []
        ends = frame.continues
        frame.turns += 1
        try:
            with suppress(Dead):
                execute(run, body)
                ends.append(paths.save(run))
        finally:
            frame.continues = outer
            frame.turns -= 1
        paths.merge(run, ends)


def _for(run: Run, node: ast.For | ast.AsyncFor) -> None:
    source = evaluate(run, node.iter)

    def turn(item: Value) -> None:
        run.frame.node = node.target
        names.assign(run, node.target, item, node.lineno)
        _turn(run, node.body)

    run.frame.node = node.iter
    counts = type(source) is Range and only_counts(node)
    _loop(run, node, partial(_count if counts else iteration.iterate, run, source, turn))


def _count(run: Run, numbers: Range, turn: Callable[[Value], None]) -> None:
    """As over epochs. If the first turn is long and builds nothing, the rest are run as one."""
    count = iteration.range_length(numbers)
    if isinstance(count, int) and count > 2:
        before, steps = paths.save(run), run.steps
        turn(numbers.start)
        numbers = Range(numbers.start + numbers.step, numbers.stop, numbers.step)
        if (run.steps - steps) * count > _LONG_LOOP and loops.builds_nothing(run, before):
            loops.repeat(run, count - 1, lambda _: turn(UNKNOWN), Doubt.POSSIBLE, alike=True)
            return
    iteration.iterate(run, numbers, turn)


def _while(run: Run, node: ast.While) -> None:
    ends: list[Version] = []

    def turn() -> None:
        yes, no = split(run, node.test)
        ends.extend([] if no is None else [no])
        paths.merge(run, [] if yes is None else [yes])
        _turn(run, node.body)

    def turns() -> None:
        steps, exits = run.steps, run.frame.exits
        with suppress(Dead):
            for _ in range(0 if run.spent else loops.MAX_UNROLLED):
                turn()
                if len(ends) + run.frame.exits - exits >= 2 or not loops.may_unroll(run, steps):
                    break
            paths.fork(run, Doubt.POSSIBLE)
            loops.fixed_point(run, turn)
        paths.merge(run, ends)

    _loop(run, node, turns)


def _definition(run: Run, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
    decorators = [evaluate(run, each) for each in node.decorator_list]
    frame = run.frame
    if isinstance(node, ast.ClassDef):
        value = classes.define(run, node)
    else:
        value = define_function(run, node)
        earlier = frame.scope.slots.get(node.name)
        if type(earlier) is Function and is_overload(earlier.node) and frame.source.mentions_shapes:
            value.overloads = (*earlier.overloads, earlier)
        if frame.caller is None and frame.source.path == run.log.file:
            run.log.definitions.append(value)
    for decorator, written in zip(decorators[::-1], node.decorator_list[::-1], strict=True):
        frame.node = written
        value = run.call(decorator, [value], {})
    names.store(run, node.name, value)


def _import(run: Run, node: ast.Import) -> None:
    for alias in node.names:
        _may_be_missing(run, alias.name)
        name = alias.name if alias.asname else alias.name.partition(".")[0]
        names.store(run, alias.asname or name, imports.lazy_import(run, name))


def _import_from(run: Run, node: ast.ImportFrom) -> None:
    home = run.frame.scope.module
    module = imports.absolute(home, node.level, node.module)
    if not node.level:
        _may_be_missing(run, module)
    for alias in node.names:
        if alias.name == "*":
            home.stars.append(module)
        else:
            names.store(
                run, alias.asname or alias.name, imports.lazy_import(run, module, alias.name)
            )


def _may_be_missing(run: Run, module: str) -> None:
    if run.attempts and not imports.exists(run, module):
        # A package does without an extra that is absent. A script is read for both cases.
        optional = any("ImportError" in each.catches for each in run.attempts)
        in_package = "." in run.frame.scope.module.name
        if optional and in_package and not run.sources.mentions(module.partition(".")[0]):
            paths.throw(run, "ModuleNotFoundError")
        paths.may_raise(run)


def _outer(run: Run, node: ast.Global | ast.Nonlocal) -> None:
    scope = run.frame.scope
    for name in node.names if scope.parent else ():
        home = scope.parent if type(node) is ast.Nonlocal else None
        while home and name not in home.slots:
            home = home.parent if home.parent is not scope.module else None
        fallback = scope.parent if type(node) is ast.Nonlocal else None
        scope.outer = {**(scope.outer or {}), name: home or fallback or scope.module}
        # Python lets an import of the name come before the declaration.
        if name in scope.slots:
            names.store(run, name, scope.slots[name])


def _type_alias(run: Run, node: Any) -> None:
    annotation = Annotation(node.value, run.frame.scope)
    names.store(run, node.name.id, Lazy(partial(annotations.read, run, annotation)))


_HANDLERS: Final[dict[type | None, Callable[[Run, Any], object]]] = {
    ast.Expr: lambda run, node: evaluate(run, node.value),
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.Return: _return,
    ast.If: _if,
    ast.Assert: _assert,
    ast.Raise: lambda run, node: paths.throw(run, _raised(run, node)),
    ast.For: _for,
    ast.AsyncFor: _for,
    ast.While: _while,
    ast.Break: lambda run, _: paths.leave(run, run.frame.breaks),
    ast.Continue: lambda run, _: paths.leave(run, run.frame.continues),
    ast.Try: handlers.try_statement,
    ast.TryStar: handlers.try_statement,
    ast.With: handlers.with_statement,
    ast.AsyncWith: handlers.with_statement,
    ast.Match: patterns.match_statement,
    ast.FunctionDef: _definition,
    ast.AsyncFunctionDef: _definition,
    ast.ClassDef: _definition,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.Global: _outer,
    ast.Nonlocal: _outer,
    getattr(ast, "TypeAlias", None): _type_alias,
}
