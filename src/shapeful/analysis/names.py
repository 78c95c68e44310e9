"""Reading variables, and assigning to targets."""

import ast

from shapeful.algebra.binding import Binding
from shapeful.analysis import (
    annotations,
    attributes,
    contents,
    contracts,
    findings,
    imports,
    instances,
    iteration,
    operators,
    paths,
)
from shapeful.analysis.run import Run
from shapeful.analysis.values import (
    CLASS,
    ELEMENT,
    MISSING,
    Alias,
    Annotation,
    Lazy,
    Obj,
    Scope,
    Unknown,
    Value,
)


def load(run: Run, name: str) -> Value:
    scope: Scope | None = run.frame.scope
    while scope is not None:
        if name in scope.slots:
            value = scope.slots[name]
            return value.force() if type(value) is Lazy else value
        scope = scope.outer.get(name, scope.parent) if scope.outer else scope.parent
    found = imports.starred(run, run.frame.scope.module, name)
    if found is MISSING:
        found = run.find(f"builtins.{name}")
    if found is not MISSING:
        return found
    paths.may_raise(run)
    return run.unknown(f"`{name}` is not defined")


def store(run: Run, name: str, value: Value, scope: Scope | None = None) -> None:
    scope = scope or run.frame.scope
    run.heap.write(scope.outer.get(name, scope) if scope.outer else scope, name, value)


def assign(run: Run, target: ast.expr, value: Value, line: int) -> None:
    """`line` is the first of the statement."""
    if type(target) is ast.Name:
        scope = run.frame.scope
        if scope.declared and (annotation := scope.declared.get(target.id)):
            value = conformed(run, annotation, target.id, value, run.frame.binding)
        findings.record(run, target, line, target.id, value)
        contents.note(run, target, target.id, value)
        store(run, target.id, value)
    elif isinstance(target, ast.Tuple | ast.List):
        star = next((at for at, e in enumerate(target.elts) if type(e) is ast.Starred), None)
        values = iteration.unpack(run, value, len(target.elts), star)
        for each, item in zip(target.elts, values, strict=True):
            assign(run, each.value if type(each) is ast.Starred else each, item, line)
    elif type(target) is ast.Attribute:
        set_attribute(run, run.evaluate(target.value), target, value, line)
    elif type(target) is ast.Subscript:
        owner, index = run.evaluate(target.value), run.evaluate(target.slice)
        run.frame.node = target
        operators.set_item(run, owner, index, value)


def set_attribute(run: Run, owner: Value, target: ast.Attribute, value: Value, line: int) -> None:
    run.frame.node = target
    name = mangled(run, target.attr)
    if type(owner) is Obj and not owner.cls.installed:
        homes = (cls.annotations for cls in owner.cls.mro if name in cls.annotations)
        if (home := next(homes, None)) is not None:
            binding = Binding(contracts.sizes_of(owner))
            value = conformed(run, home[name], name, value, binding)
    if type(target.value) is ast.Name:
        findings.record(run, target, line, f"{target.value.id}.{name}", value)
        contents.note(run, target, f"{target.value.id}.{name}", value)
    attributes.assign(run, owner, name, value)


def mangled(run: Run, name: str) -> str:
    """`__secret` is another attribute in each class."""
    function = run.frame.function
    if name[:2] != "__" or name[-2:] == "__" or function is None or function.owner is None:
        return name
    cls = function.owner.slots.get(CLASS)
    return name if cls is None or name in cls.slots else f"_{cls.name.lstrip('_')}{name}"


def conformed(
    run: Run, annotation: Annotation, name: str, value: Value, outer: Binding | None
) -> Value:
    """The value of a variable or a field, held to its annotation and completed by it."""
    if not annotations.may_hold_shapes(annotation.scope):
        return value
    hint = annotations.read(run, annotation)
    if not annotations.has_shapes(run, hint):
        return value
    binding = outer.copy() if outer else Binding()
    binding.sizes.update(contracts.braced(run, [hint]) | (outer.sizes if outer else {}))
    found = list(contracts.parts(run, name, hint, value))
    if not contracts.match(run, binding, found, "assignment"):
        return findings.after_error(run)
    contracts.name_the_rest(run, binding, [hint])
    contracts.sharpen(run, binding, found)
    findings.excuse_losses(run)
    if type(value) is Obj and type(hint) is Alias and hint.origin == "list":
        value.slots[ELEMENT] = lambda: (hint.args[0], outer.copy() if outer else Binding())
    return instances.value_of(run, hint, name, binding) if isinstance(value, Unknown) else value
