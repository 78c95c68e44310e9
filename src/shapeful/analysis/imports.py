"""Modules, and the names in them.

An import binds a `Lazy` value, and a module's top level runs when one of its names is first used.
So importing a large package costs nothing, and only the files on the way to a name are parsed.
"""

import ast
import builtins
import os
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Final

from shapeful.analysis import instances, paths
from shapeful.analysis.attributes import forced
from shapeful.analysis.heap import Version, history
from shapeful.analysis.log import Log
from shapeful.analysis.run import Dead, Frame, Run
from shapeful.analysis.sources import Source
from shapeful.analysis.syntax import changes_in, registers
from shapeful.analysis.values import (
    ALIVE,
    ITEMS,
    MISSING,
    Class,
    External,
    Function,
    Lazy,
    Module,
    Namespace,
    Obj,
    Scope,
    Unknown,
    Value,
)

_STAR: Final = re.compile(r"^[ \t]*from[ \t]+(\.*)([\w.]*)[ \t]+import[ \t]+\*", re.MULTILINE)
_MAX_REGISTRARS: Final = 8
_STEPS_OF_AN_IMPORT: Final = 500
"""What parsing a module costs the import that needed it."""
_MANY_STARS: Final = 20


def module_at(run: Run, path: str, name: str, *, polyfill: bool = False) -> Module:
    """The module, whose top level may not have run yet."""
    if path not in run.modules:
        source = run.sources.at(path)
        if polyfill:
            source.polyfill = source.installed = source.lazy = True
        run.modules[path] = Module(name, source)
    module = run.modules[path]
    run.log.imported.add(module)
    return module


def import_module(run: Run, name: str) -> Value:
    """A `Module`, or `External` for one that a library models or that is not there."""
    top = name.partition(".")[0]
    library = run.libraries(top)
    if library is not None and not library.follows(name):
        return run.named(name)
    path = _locate(run, name)
    return run.named(name) if path is None else module_at(run, path, name)


def _locate(run: Run, name: str) -> str | None:
    path, folders = None, run.sources.search_path
    for part in name.split("."):
        if (path := run.sources.find(part, folders, run.log.read)) is None:
            return None
        folders = [os.path.dirname(path)] if path.endswith("__init__.py") else []
    return path


def exists(run: Run, name: str) -> bool:
    top = name.partition(".")[0]
    return run.libraries(top) is not None or _locate(run, top) is not None


def is_installed(run: Run, name: str) -> bool:
    """Whether the environment really has it, and not only the analysis."""
    top = name.partition(".")[0]
    return top in sys.stdlib_module_names or _locate(run, top) is not None


def absolute(module: Module, level: int, name: str | None) -> str:
    """The module that `from ..name import` means there."""
    if not level:
        return name or ""
    parts = module.name.split(".")
    kept = parts[: len(parts) - level + module.source.is_package]
    return ".".join([*kept, *([name] if name else [])])


def load(run: Run, module: Module) -> Log:
    """Run the module's top level, once."""
    if module not in run.logs:
        source = module.source
        log = run.logs[module] = Log("" if source.installed else source.path)
        log.muted = int(source.installed)
        log.read.add(source.path)
        run.steps += _STEPS_OF_AN_IMPORT * run.importing
        package = absolute(module, 1, None)
        module.slots.update(__name__=module.name, __file__=source.path, __package__=package)
        with run.detached(Frame(module, None), log):
            start = run.heap.head
            for statement in source.tree.body:
                _at_top_level(run, statement)
            _finish(run, module)
            if not source.installed and _has_changed_installed_state(run, start):
                run.is_reusable = False
    return run.logs[module]


def _has_changed_installed_state(run: Run, start: Version) -> bool:
    """Whether the top level that has just run did, as `library.LIMIT = 3` does."""
    written = history(start, [run.heap.head])
    return any(
        (type(owner) is Module and owner.source.installed)
        or (type(owner) is Class and owner.installed)
        or (type(owner) is Obj and (owner, ALIVE) not in written)
        for owner, _ in written
    )


def _at_top_level(run: Run, statement: ast.stmt) -> None:
    """A statement that fails costs only itself."""
    run.begin_budget()
    before = paths.save(run)
    if not run.guarded(lambda: run.execute([statement])):
        paths.restore(run, before)


def _finish(run: Run, module: Module) -> None:
    _note_registries(run, module)
    if module.source.installed:
        return
    changes = changes_in(module.source.tree)
    for name, value in list(module.slots.items()):
        if name in changes.rebound:
            run.heap.write(module, name, _changeable(run, name))
        elif type(value) is not Lazy:
            _unsettle(run, module, name, value)
    for name in changes.rebound - module.slots.keys():
        if name not in vars(builtins):
            run.heap.write(module, name, Unknown())


def _changeable(run: Run, name: str) -> Unknown:
    return run.unknown(f"functions may change the global `{name}`", "outside")


def _unsettle(run: Run, module: Module, name: str, value: Value) -> None:
    """Forget what the module's functions may change in one of its globals."""
    if module.source.installed or (type(value) is Class and value.installed):
        return
    changes = changes_in(module.source.tree)
    if name in changes.mutated and type(value) is Obj:
        # Decorators fill a registry's tables while modules are imported, by calls that are seen.
        if not any(map(registers, module.source.tree.body)):
            instances.forget_contents(run, value, _changeable(run, name))
    elif type(value) is not Function:
        instances.unsettle(run, value, changes, _changeable(run, name))


def _note_registries(run: Run, module: Module) -> None:
    for each in run.log.dicts:
        run.registries[each] = module
    run.log.dicts.clear()


def deferred(run: Run, statement: ast.stmt, name: str) -> Lazy:
    """A definition at the top level of a lazy module, to be run if it is used."""
    module = run.frame.scope.module
    scope = Scope(dict(module.slots), module, module, is_class=True)

    def compute() -> Value:
        with run.detached(Frame(scope, None), run.logs[module]):
            done = run.guarded(lambda: run.execute([statement]))
            _note_registries(run, module)
            value = scope.slots.get(name, Unknown("lost")) if done else Unknown("lost")
            _unsettle(run, module, name, value)
        return value

    run.log.deferred.append(lazy := Lazy(compute))
    return lazy


def deferred_expression(run: Run, node: ast.expr) -> Lazy:
    scope = run.frame.scope

    def compute() -> Value:
        with run.detached(Frame(scope, None), run.logs[scope.module]), suppress(Dead):
            return run.evaluate(node)
        return Unknown("lost")

    return Lazy(compute)


def lazy_import(run: Run, name: str, member: str | None = None) -> Lazy:
    home = run.frame.scope.module

    def compute() -> Value:
        with run.detached(Frame(home, None), run.logs[home]), suppress(Dead):
            module = import_module(run, name)
            if member is None:
                return module
            if module is home and (child := _submodule(run, home, member)) is not MISSING:
                return child
            return run.attribute(module, member)
        return Unknown("lost")

    return Lazy(compute)


def module_attribute(run: Run, module: Module, name: str) -> Value:
    """`module.name`, or `MISSING`."""
    if not module.source.polyfill and (found := run.find(f"{module.name}.{name}")) is not MISSING:
        return found
    child = MISSING if module in run.logs else _submodule(run, module, name)
    if child is not MISSING and not _binds(module.source.text, name):
        return child
    load(run, module)
    if name in module.slots:
        value = forced(module.slots[name])
        # A package's import of its own submodule comes back here before it has a value.
        if type(value) is not Unknown or (child := _submodule(run, module, name)) is MISSING:
            return value
        return child
    if name == "__path__" and module.source.is_package:
        return run.list_of((os.path.dirname(module.source.path),))
    if name == "__dict__":
        return Namespace(module)
    # `from .net import *` may bind `net` again, to a function of that name.
    found = starred(run, module, name) if f"{module.name}.{name}" in module.stars else MISSING
    if found is MISSING and (found := _submodule(run, module, name)) is MISSING:
        found = starred(run, module, name)
    if found is MISSING and "__getattr__" in module.slots:
        hook = forced(module.slots["__getattr__"])
        return paths.catching(
            run, partial(run.call, hook, [name], {}), "AttributeError", lambda: MISSING
        )
    return found


def _submodule(run: Run, module: Module, name: str) -> Value:
    if not module.source.is_package:
        return MISSING
    folder = os.path.dirname(module.source.path)
    if (path := run.sources.find(name, [folder], run.log.read)) is None:
        return MISSING
    full = f"{module.name}.{name}"
    library = run.libraries(full.partition(".")[0])
    return run.named(full) if library and not library.follows(full) else module_at(run, path, full)


def starred(run: Run, module: Module, name: str) -> Value:
    """What the module's `from ... import *` give it under this name, or `MISSING`."""
    if not module.stars or name.startswith("__"):
        return MISSING
    if (module, name) not in run.starred:
        run.starred[module, name] = MISSING
        stars = _likely_first(module.stars[::-1], name)
        with run.detached(Frame(module, None), run.logs[module]):
            found = (_exported(run, import_module(run, each), name) for each in stars)
            run.starred[module, name] = next((e for e in found if e is not MISSING), MISSING)
    return run.starred[module, name]


def _likely_first(modules: list[str], name: str) -> list[str]:
    """Among hundreds of star imports, `PianoRoll` is looked for in `piano` first."""

    def likeness(module: str) -> int:
        last = module.rpartition(".")[2].replace("_", "")
        return len(last) * name.lower().replace("_", "").startswith(last)

    return sorted(modules, key=likeness, reverse=True) if len(modules) > _MANY_STARS else modules


def _exported(run: Run, module: Value, name: str) -> Value:
    if type(module) is External:
        return run.find(f"{module.name}.{name}")
    if type(module) is not Module or not _may_define(run, module, name, set()):
        return MISSING
    load(run, module)
    listed = forced(module.slots.get("__all__"))
    names = listed.slots.get(ITEMS) if type(listed) is Obj else listed
    if type(names) is tuple and name not in [each for each in names if type(each) is str]:
        return MISSING
    return forced(module.slots[name]) if name in module.slots else starred(run, module, name)


def _may_define(run: Run, module: Module, name: str, seen: set[Module]) -> bool:
    """By a look at the text, which costs far less than parsing it."""
    seen.add(module)
    run.log.read.add(module.source.path)
    text = module.source.text
    if name in text and _binds(text, name):
        return True
    stars = _STAR.findall(text) if "import *" in text else []
    for each in _likely_first([absolute(module, len(dots), to) for dots, to in stars], name):
        other = import_module(run, each)
        if type(other) is not Module:
            if run.find(f"{getattr(other, 'name', '')}.{name}") is not MISSING:
                return True
        elif other not in seen and _may_define(run, other, name, seen):
            return True
    return False


def _binds(text: str, name: str) -> bool:
    for found in re.finditer(rf"{name}\b", text):
        before = text[text.rfind("\n", 0, found.start()) + 1 : found.start()]
        if re.fullmatch(r"\s*((async )?def |class |type |(from|import) .*\W|[\w, (]*\W)?", before):
            return True
    return False


def fill_registry(run: Run, registry: Obj, key: str) -> None:
    """Run the definitions in the registry's package that are named, or decorated, with the key."""
    home = run.registries[registry]
    if (home, key) in run.starred or not re.fullmatch(r"[\w.-]{2,100}", key):
        return
    run.starred[home, key] = run.starred.get((home, key), MISSING)
    depth = home.name.count(".") + home.source.is_package
    top = os.path.dirname(home.source.path)
    for _ in range(depth - 1):
        top = os.path.dirname(top)
    word = re.escape(key)
    pattern = re.compile(rf"^@.*\n(?:(?:def|class) {word}\b)|^@.*[\"']{word}[\"']", re.MULTILINE)
    found = (each for each in run.sources.below(top) if key in each.registered_names)
    for source in list(found)[:_MAX_REGISTRARS]:
        parts = os.path.relpath(source.path[:-3], os.path.dirname(top) if depth else top)
        name = parts.replace(os.sep, ".").removesuffix(".__init__")
        _run_mentions(run, module_at(run, source.path, name), source, pattern)


def _run_mentions(run: Run, module: Module, source: Source, pattern: re.Pattern[str]) -> None:
    load(run, module)
    for node in source.tree.body:
        named = isinstance(node, ast.FunctionDef | ast.ClassDef)
        if named and pattern.search(source.segment(node)):
            forced(module.slots.get(getattr(node, "name", "")))


def find_in_library(run: Run, name: str) -> Value:
    library = run.libraries(name.partition(".")[0])
    if library is None:
        return MISSING
    if name in library.aliases:
        return run.find(library.aliases[name])
    found = library.find(name)
    if found is MISSING and library.polyfills is not None:
        found = _polyfill(run, library.polyfills, name)
    return library.last_resort(name) if found is MISSING else found


def _polyfill(run: Run, folder: Path, name: str) -> Value:
    parts = name.split(".")
    for cut in range(len(parts) - 1, max(len(parts) - 3, 0), -1):
        stem = os.path.join(folder, *parts[:cut])
        path = os.path.join(stem, "__init__.py") if os.path.isdir(stem) else f"{stem}.py"
        if os.path.isfile(path):
            module = module_at(run, path, ".".join(parts[:cut]), polyfill=True)
            wanted = parts[cut] + "_methods" * (cut < len(parts) - 1)
            if not re.search(rf"^(def |class )?{wanted}\b", module.source.text, re.MULTILINE):
                return MISSING
            load(run, module)
            found = forced(module.slots.get(wanted, MISSING))
            if wanted == parts[cut]:
                return found
            return next((c.slots[parts[-1]] for c in found.mro if parts[-1] in c.slots), MISSING)
    return MISSING
