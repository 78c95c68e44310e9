"""Questions that the syntax tree answers without running anything."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Final, TypeAlias
from weakref import WeakKeyDictionary

from shapeful.analysis.sources import Source

Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
CONSTRUCTORS: Final = ("__init__", "__post_init__", "__new__")
_MUTATORS: Final = frozenset(
    "append appendleft extend insert pop popleft popitem remove clear sort reverse update "  # noqa: SIM905
    "setdefault add discard".split()
)
_NO_CODE: Final = frozenset(
    "annotation returns ctx op ops id attr arg kind type_comment".split()  # noqa: SIM905
)
_generators: Final[WeakKeyDictionary[Definition, bool]] = WeakKeyDictionary()
_documenters: Final[WeakKeyDictionary[Definition, bool]] = WeakKeyDictionary()
_changes: Final[WeakKeyDictionary[ast.AST, "Changes"]] = WeakKeyDictionary()


@cache
def _with_code(fields: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(each for each in fields if each not in _NO_CODE)


def children(node: ast.AST) -> list[ast.AST]:
    """Several times as fast as `ast.iter_child_nodes`. It leaves out annotations and operators."""
    found: list[ast.AST] = []
    for name in _with_code(node._fields):
        value = getattr(node, name, None)
        if type(value) is list:
            found += [each for each in value if isinstance(each, ast.AST)]
        elif isinstance(value, ast.AST):
            found.append(value)
    return found


def own_nodes(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All nodes, but for those inside nested functions and classes."""
    stack = list(body)
    while stack:
        yield (node := stack.pop())
        if not isinstance(node, Definition | ast.ClassDef):
            stack.extend(children(node))


def is_generator(node: Definition, source: Source) -> bool:
    if node not in _generators:
        _generators[node] = (
            not isinstance(node, ast.Lambda)
            and "yield" in source.segment(node)
            and any(isinstance(each, ast.Yield | ast.YieldFrom) for each in own_nodes(node.body))
        )
    return _generators[node]


def is_placeholder(node: Definition) -> bool:
    """Whether the body is only a docstring, `...`, `pass` or a `raise`."""
    return not isinstance(node, ast.Lambda) and all(
        isinstance(each, ast.Pass | ast.Raise)
        or (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
        for each in node.body
    )


def only_documents(node: Definition, source: Source) -> bool:
    """Whether it gives back its first argument, having set its `__doc__` and no other attribute."""
    if node not in _documenters:
        found = not isinstance(node, ast.Lambda) and "__doc__ =" in source.segment(node)
        _documenters[node] = found and _only_sets_doc(node)
    return _documenters[node]


def _only_sets_doc(node: Definition) -> bool:
    first, changes = [each.arg for each in parameters(node)[:1]], changes_in(node)
    nodes = list(own_nodes(children(node)))
    returned = [getattr(each.value, "id", None) for each in nodes if type(each) is ast.Return]
    stored = {each.id for each in nodes if type(each) is ast.Name and type(each.ctx) is ast.Store}
    pure = changes.attributes == {"__doc__"} and not (changes.rebound or "setattr" in changes.used)
    return pure and list(set(returned)) == first and stored.isdisjoint(first)


def is_overload(node: Definition) -> bool:
    written = getattr(node, "decorator_list", ())
    return any(ast.unparse(each).endswith("overload") for each in written)


def parameters(node: Definition) -> list[ast.arg]:
    args = node.args
    found = (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg)
    return [each for each in found if each is not None]


def is_filled_by_key(source: Source, line: int) -> bool:
    """Whether the name that this line assigns is also written to as `name[key] = ...`."""
    named = re.match(r"[\s\w.]*?(\w+)\s*[:=]", "".join(source.lines[line - 1 : line]))
    return bool(named and re.search(rf"\b{named[1]}\[.*\](\s*=[^=]|\.a)", source.text))


def only_counts(loop: ast.For | ast.AsyncFor) -> bool:
    """Whether the loop's variable picks no item and no attribute."""
    name = getattr(loop.target, "id", None)
    for node in own_nodes(loop.body):
        called = type(node) is ast.Call and getattr(node.func, "id", "") in ("getattr", "setattr")
        picker = node if called else node.slice if type(node) is ast.Subscript else None
        if picker and any(getattr(each, "id", "") == name for each in ast.walk(picker)):
            return False
    return name is not None


def is_main_guard(test: ast.expr) -> bool:
    match test:
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return True
    return False


def rebound_names(node: ast.Module | Definition) -> set[str]:
    """The variables of a module or a function that do not keep their first value."""
    if isinstance(node, ast.Lambda):
        return set()
    counts = Counter(() if isinstance(node, ast.Module) else (p.arg for p in parameters(node)))
    for each in own_nodes(node.body):
        # What a loop assigns, it assigns again.
        for part in own_nodes([each]) if isinstance(each, ast.For | ast.While) else [each]:
            if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
                counts[part.id] += 1
    return {name for name, count in counts.items() if count > 1}


@dataclass
class Changes:
    """What the functions in a piece of code may change, once constructors have run."""

    rebound: set[str] = field(default_factory=set)
    """Names that are declared `global` or `nonlocal`."""
    mutated: set[str] = field(default_factory=set)
    """Names of lists and dicts, as in `CACHE[key] = x`."""
    attributes: set[str] = field(default_factory=set)
    """As in `self.state = x`."""
    class_attributes: set[str] = field(default_factory=set)
    """Those among them that are set on a class, as in `Config.width = 3` or `cls.width = 3`."""
    mutated_attributes: set[str] = field(default_factory=set)
    """As in `self.rows.append(x)`."""
    initialised: set[str] = field(default_factory=set)
    """The attributes that constructors give `self`."""
    used: set[str] = field(default_factory=set)
    """Every name that is read."""


def changes_in(node: ast.Module | ast.ClassDef | Definition) -> Changes:
    if node not in _changes:
        found = _changes[node] = Changes()
        stack: list[tuple[ast.AST, bool]] = [(node, False)]
        while stack:
            each, in_class = stack.pop()
            if isinstance(each, Definition):
                _add_changes(each, found, own_instance=in_class and type(node) is ast.Module)
            else:
                stack += [(e, in_class or type(each) is ast.ClassDef) for e in children(each)]
    return _changes[node]


def _add_changes(function: Definition, found: Changes, *, own_instance: bool) -> None:
    """With `own_instance`, writes to `self` are left out: they reach only that class's objects."""
    constructs = own_instance or getattr(function, "name", "") in CONSTRUCTORS
    own = {each.arg for each in parameters(function)}
    mutated: list[ast.expr] = []
    nodes = children(function)
    for node in nodes:
        if type(node) is ast.Name:
            (found.used if type(node.ctx) is ast.Load else own).add(node.id)
            continue
        if type(node) is not ast.Constant:
            nodes += children(node)
        if type(node) is ast.Attribute:
            if node.attr in _MUTATORS:
                mutated.append(node.value)
            elif type(node.ctx) is not ast.Load:
                first = constructs and _is_self(node.value)
                (found.initialised if first else found.attributes).add(node.attr)
                # The hook runs as a class is made, by a call that is seen.
                if _is_class(node.value) and getattr(function, "name", "") != "__init_subclass__":
                    found.class_attributes.add(node.attr)
        elif type(node) is ast.Subscript and type(node.ctx) is not ast.Load:
            mutated.append(node.value)
        elif isinstance(node, ast.Global | ast.Nonlocal):
            found.rebound.update(node.names)
    for target in mutated:
        while isinstance(target, ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name) and target.id not in own:
            found.mutated.add(target.id)
        elif isinstance(target, ast.Attribute) and not (constructs and _is_self(target.value)):
            found.mutated_attributes.add(target.attr)


def registers(node: ast.stmt) -> bool:
    """Whether it is a decorator that files its argument in a global table, and gives it back."""
    match node:
        case ast.FunctionDef(
            args=ast.arguments(args=[only]), body=[*_, ast.Return(ast.Name(name))]
        ):
            stores = (each for each in ast.walk(node) if type(each) is ast.Assign)
            return name == only.arg and any(
                type(each.targets[0]) is ast.Subscript
                and getattr(each.targets[0].value, "id", None) in changes_in(node).mutated
                and getattr(each.value, "id", None) == name
                for each in stores
            )
    return False


def _is_class(node: ast.expr) -> bool:
    """By the way that classes are usually named."""
    word = getattr(node, "id", None) or getattr(node, "attr", "")
    return (
        type(node) is ast.Call
        or word.lstrip("_")[:1].isupper()
        or word.endswith(("cls", "class", "class__"))
    )


def _is_self(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id == "self"
