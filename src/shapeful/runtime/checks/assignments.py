"""The annotations that a method puts on its instance's attributes.

    def __init__(self, weight, width: int):
        self.weight: Float32[Tensor, "{width} {width}"] = weight

Python keeps no trace of these, so they are read from the method's source. When the method returns,
each attribute that it has set is held against its annotation, with the names of that call.
"""

import ast
import inspect
from collections.abc import Iterator
from dis import opmap
from typing import Any, Final, NamedTuple

from shapeful.runtime.checks.names import Unresolved
from shapeful.runtime.checks.paths import Path
from shapeful.runtime.checks.reader import Reader
from shapeful.runtime.checks.specs import ANYTHING, OneOf, Spec

ABSENT: Final = object()
_SCOPES: Final = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class Assignments(NamedTuple):
    hints: dict[str, list[str]]
    """The source of each attribute's annotations. Branches may give it several."""
    variables: frozenset[str] = frozenset()
    """The names that the body assigns to. What they hold is gone once it returns."""


class Attribute(NamedTuple):
    name: str
    spec: Spec
    paths: list[Path]
    """Each `{argument}` in the annotation."""


def annotated_assignments(function: Any) -> Assignments:
    """None are found if Python cannot show the source, as for a function made by `exec`."""
    code = getattr(function, "__code__", None)
    if not code or not code.co_argcount or opmap["STORE_ATTR"] not in code.co_code[::2]:
        return Assignments({})
    owner = code.co_qualname.rpartition(".")[0].rpartition(".")[2]
    try:
        source = inspect.getsource(code) if owner.isidentifier() else ""
        tree = ast.parse(f"if True:\n{source}")
    except (OSError, SyntaxError):
        return Assignments({})
    method = next((each for each in ast.walk(tree) if isinstance(each, _SCOPES)), None)
    hints: dict[str, list[str]] = {}
    variables = set()
    for node in _own_nodes(method) if method and method.name == code.co_name else ():
        match node:
            case ast.Name(name, ast.Store()):
                variables.add(name)
            case ast.AnnAssign(ast.Attribute(ast.Name(name), field), hint) if (
                name == code.co_varnames[0]
            ):
                is_private = field.startswith("__") and not field.endswith("__")
                field = f"_{owner.lstrip('_')}{field}" if is_private else field
                hints.setdefault(field, []).append(ast.unparse(hint))
    return Assignments(hints, frozenset(variables))


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, _SCOPES):
            yield node
            yield from _own_nodes(node)


def read_attributes(assignments: Assignments, reader: Reader, known: set[str]) -> list[Attribute]:
    """A `{name}` is unknown unless it is among `known`, and the body leaves it alone."""
    readable = known - assignments.variables
    attributes = []
    for name, hints in assignments.hints.items():
        trial = reader.without(())
        try:
            for hint in hints:
                trial.read(hint)
        except Unresolved:  # Python never runs these annotations, so they may name anything.
            continue
        own = reader.without(p for p in trial.mentions.paths if Path(p).root not in readable)
        parts = [own.read(hint) for hint in hints]
        if ANYTHING not in parts and not own.mentions.arguments:
            spec = parts[0] if len(parts) == 1 else OneOf(*parts)
            attributes.append(Attribute(name, spec, [*map(Path, sorted(own.mentions.paths))]))
    return attributes
