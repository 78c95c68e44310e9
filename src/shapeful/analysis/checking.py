"""Checking a file: its top level, and then every function alone.

A function is called with what its annotations allow. Names in shape strings stand for themselves,
so whatever is proved holds for all their values. Afterwards the heap is put back.
"""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Final

from shapeful.algebra.size import Expr, symbol, symbols_of
from shapeful.analysis import (
    annotations,
    calls,
    contracts,
    findings,
    imports,
    instances,
    paths,
    samples,
)
from shapeful.analysis.attributes import lookup
from shapeful.analysis.classes import class_of_method
from shapeful.analysis.heap import Version
from shapeful.analysis.lasting import Lasting, forget
from shapeful.analysis.log import Log, Sample
from shapeful.analysis.report import Finding, Listener, Report, Site, Span
from shapeful.analysis.run import Dead, Frame, Run
from shapeful.analysis.syntax import changes_in, is_generator, parameters, rebound_names
from shapeful.analysis.values import (
    INEXACT,
    MISSING,
    TYPE_CLASS,
    Array,
    Class,
    Function,
    Lazy,
    Module,
    Obj,
    Scope,
    Unknown,
    Value,
)
from shapeful.analysis.verdicts import settle
from shapeful.errors import TensorTypeError

_MAX_ROUNDS: Final = 4
"""How often a file is checked, while that shows more state that its functions change."""


def check_module(
    run: Run, module: Module, lines: Sequence[int] | None = None, listener: Listener | None = None
) -> Report:
    """With `lines`, only the top level and the functions at those lines, in that order."""
    top = imports.load(run, module)
    for definition in top.deferred:
        definition.force()
    mains, functions = top.mains, sorted(top.definitions, key=lambda each: each.node.lineno)
    if lines is not None:
        mains = [each for each in mains if any(_spans(each, line) for line in lines)]
        functions = [each for line in lines for each in functions if _spans(each.node, line)]
    if listener:
        listener(top.findings.values())
    lasting = Lasting()
    with run.detached(Frame(module, None), top):
        start = paths.save(run)
        try:
            for _ in range(_MAX_ROUNDS):
                log = run.log = Log(module.source.path, stores=[], listener=listener)
                lasting.grew = False
                for annotation in top.annotations:
                    run.guarded(partial(annotations.read, run, annotation, report=True))
                for block in mains:
                    _check_main(run, module, block, lasting)
                run.frame = Frame(module, None)
                forget(run, lasting.stores)
                _check_definitions(run, module, module.source.tree, list(functions), lasting)
                paths.restore(run, start)
                if not lasting.grew:
                    break
            for function, sample in log.samples.items():
                run.guarded(partial(_check_sample, run, function, sample))
        finally:
            paths.restore(run, start)
    for each in (top, log):
        for finding in findings.never_working(each):
            each.findings.setdefault((finding.span.line, finding.code), finding)
    return _report(run, module, [top, log])


def _check_main(run: Run, module: Module, block: ast.If, lasting: Lasting) -> None:
    """It runs before any function, so it finds the module's state as the top level left it."""
    start, grew = paths.save(run), lasting.grew
    frame = run.frame = Frame(module, None)
    run.steps = 0
    run.guarded(partial(run.execute, block.body))
    _check_definitions(run, module, module.source.tree, run.log.definitions)
    run.frame = frame
    lasting.learn(run, start)
    lasting.grew = grew
    paths.restore(run, start)


def _spans(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or line)


def _check_definitions(
    run: Run, scope: Scope, node: Value, functions: list[Function], lasting: Lasting | None = None
) -> None:
    """They may be called at any time, so variables that are assigned again are not known."""
    functions, run.log.definitions = list({each.node: each for each in functions}.values()), []
    if not functions:
        return
    if scope.parent is not None:
        forget(run, [each for each in run.log.stores or () if each.old is not MISSING])
        for value in list(scope.slots.values()):
            instances.forget_contents(run, value, Unknown())
    rebound = rebound_names(node) | (changes_in(node).rebound if scope.parent else set())
    for name in rebound & scope.slots.keys():
        if type(scope.slots[name]) not in (Lazy, Function, Class):
            run.heap.write(
                scope, name, run.unknown(f"`{name}` is assigned more than once", "outside")
            )
    receivers = lasting.receivers if lasting else {}
    start = paths.save(run)
    for function in functions:
        run.frame = Frame(function.scope, None, function)
        run.begin_budget()
        run.guarded(partial(_check_function, run, function, start, receivers))
        if lasting:
            lasting.learn(run, start)
    paths.restore(run, start)


def _check_function(
    run: Run, function: Function, start: Version, receivers: dict[Class, tuple[Version, Value]]
) -> None:
    cls = class_of_method(function) if function.in_class else None
    # Going back to the start would undo a whole constructor, for each method.
    again = cls in receivers and function.name != "__init__" and not _decorators(function)
    paths.restore(run, receivers[cls][0] if cls and again else start)
    own = {name: symbol(name) for name in annotations.size_parameters(cls)} | contracts.sizes_of(
        cls
    )
    receiver = _receiver(run, function, cls, own, receivers) if cls else None
    scope = Scope({}, function.scope, function.scope.module)
    frame = run.frame = Frame(scope, None, function)
    frame.receiver, frame.is_generator = receiver, is_generator(function.node, frame.source)
    _bind_parameters(run, function, own)
    if cls and lookup(run, cls, "__fixes_sizes__")[0] is True:
        run.facts.settable = _inner_names(scope).difference(own)
    run.begin_budget()
    with suppress(Dead):
        calls.run_body(run, frame)
    for annotation in run.log.annotations:
        annotations.read(run, annotation, report=True)
    run.log.annotations = []
    _check_definitions(run, scope, function.node, run.log.definitions)


def _inner_names(scope: Scope) -> frozenset[str]:
    """The declared names that a layer may fix. A first axis is the batch, which none does."""
    shapes = [each.type.shape for each in scope.slots.values() if type(each) is Array]
    batches = (symbols_of(shape[0]) for shape in shapes if len(shape) > 1)
    names = frozenset().union(*(symbols_of(size) for shape in shapes for size in shape))
    return names.difference(*batches)


def _check_sample(run: Run, function: Function, sample: Sample) -> None:
    """Alone once more, but on the instances of a real call. Only its errors are kept."""
    paths.restore(run, sample.state)
    if (sizes := samples.kept_sizes(sample)) is None:
        return
    scope = Scope(dict(sample.instances), function.scope, function.scope.module)
    frame = run.frame = Frame(scope, None, function)
    frame.is_generator = is_generator(function.node, frame.source)
    if function.owner:
        frame.receiver = sample.instances.get(parameters(function.node)[0].arg)
    log, run.log = run.log, Log(run.log.file)
    run.begin_budget()
    try:
        with suppress(Dead):
            for each in sample.instances.values():
                instances.unsettle(run, each, None, Unknown("given"))
            _bind_parameters(run, function, sizes)
            calls.run_body(run, frame)
    finally:
        found, run.log = run.log.findings, log
    for finding in found.values():
        findings.add(run, finding)


def _bind_parameters(run: Run, function: Function, class_sizes: dict[str, Value]) -> None:
    for name in function.annotations:
        annotations.hint_of(run, function, name, report=True)
    frame, hints = run.frame, annotations.shape_hints(run, function)
    variables = frame.scope.slots
    takes = [hint for name, hint in hints.items() if name != "return"]
    direct = [hint for hint in takes if getattr(hint, "origin", None) != "callable"]
    binding = contracts.identity(each.type for each in annotations.declarations(tuple(direct)))
    binding.sizes |= {name: symbol(name) for name in contracts.names_in(run, direct)} | class_sizes
    frame.binding = binding
    # A shape may name a parameter, so those without shapes are made first.
    variables |= instances.arguments_for(run, function, "", binding, 0, skip={*hints, *variables})
    first = parameters(function.node)[:1]
    if frame.receiver is not None and first and first[0] is not function.node.args.vararg:
        variables[first[0].arg] = frame.receiver
    binding.sizes |= (braced := contracts.braced(run, hints.values(), declaring=True))
    variables |= {n: braced.get(f"{{{n}}}", v) for n, v in variables.items() if type(v) is Expr}
    skip = set(variables)
    variables |= instances.arguments_for(run, function, "", binding, 0, skip=skip)
    for name in contracts.undefined_names(run, hints.values()):
        findings.fail(run, "shape", f"a shape mentions {name}, which is not defined")
    with suppress(TensorTypeError):
        calls.fix_result(run, frame, hints)


def _decorators(function: Function) -> set[str]:
    return {getattr(each, "id", "") for each in getattr(function.node, "decorator_list", ())}


def _receiver(
    run: Run,
    function: Function,
    cls: Class,
    sizes: dict[str, Value],
    made: dict[Class, tuple[Version, Value]],
) -> Value:
    """What a method's first parameter is, or None if it is an ordinary one."""
    written = _decorators(function)
    if "staticmethod" in written or TYPE_CLASS in cls.mro:
        return None
    if "classmethod" in written or function.name in ("__new__", "__init_subclass__"):
        return Unknown("given") if cls.subclasses else cls
    if function.name == "__init__":
        blank = (
            calls.call(run, run.attribute(cls, "__new__"), [cls], {})
            if any(e.node is None for e in cls.mro[:-1])
            else run.new(cls)
        )
        if type(blank) is Obj:
            run.heap.write(blank, INEXACT, True)
        return blank
    if cls not in made:
        instance = instances.instance_of(run, cls, "self", sizes)
        made[cls] = paths.save(run), instance
    paths.restore(run, made[cls][0])
    return made[cls][1]


def _report(run: Run, module: Module, logs: list[Log]) -> Report:
    report, found = Report(), dict[tuple[int, str], Finding]()
    for log in logs:
        found = log.findings | found
        for span, seen in log.revealed.items():
            found[span.line, f"note {span.column}"] = Finding(
                span, "", findings.revealed(seen), "note"
            )
        report.contents += log.contents.values()
        report.visits += log.visits.values()
        report.called |= log.called
    for finding in _unknown_shapes(logs, report):
        found.setdefault((finding.span.line, finding.code), finding)
    if error := module.source.error:
        line, column = error.lineno or 1, max((error.offset or 1) - 1, 0)
        span = Span(module.source.path, line, column, line, column)
        found[line, "syntax"] = Finding(span, "syntax", error.msg)
    report.findings = sorted(found.values())
    report.values = _sites([log.values for log in logs])
    for log in run.with_imported(logs):
        report.read |= log.read
    return report


def _unknown_shapes(logs: list[Log], report: Report) -> Iterator[Finding]:
    """What a helper loses only for want of arguments is no loss, if this file gives it some."""
    counted = set(settle(report.visits, report.called).values())
    for log in logs:
        for loss, (entry, finding) in log.losses.items():
            is_lost = loss in counted or entry not in report.called
            if is_lost and finding.span.line not in log.excused:
                yield finding


def _sites(tables: list[dict[ast.AST, Site]]) -> list[Site]:
    """Those that have held an array, or should have. The top level's stay as they are."""
    merged = {node: replace(site, types=list(site.types)) for node, site in tables[0].items()}
    for node, site in tables[1].items():
        if (old := merged.setdefault(node, site)) is not site:
            old.types += [each for each in site.types if each not in old.types]
            old.also_unknown |= site.also_unknown
    return list(merged.values())
