"""Reading the stubs in a Python file without running it.

Names are looked up only in the few libraries that annotations are made of, and nothing is called.
"""

import ast
import builtins
import os
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Final, Literal

from shapeful.errors import ModelError
from shapeful.signatures.signature import Signature
from shapeful.stubs.from_class import declared_signature

_LIBRARIES: Final = (
    "collections.abc",
    "jaxtyping",
    "numpy",
    "shapeful",
    "typing",
    "typing_extensions",
)
_BUILTINS: Final = ("bool", "dict", "float", "int", "list", "object", "str")
_MAX_STEPS: Final = 100_000
"""Aliases of aliases can double an annotation's size with each line."""


def read_stubs(path: str | os.PathLike[str], only: str | None = None) -> dict[str, Signature]:
    """The signature of each class in the file that sets `input_names`, or of `only` one."""
    name = os.fspath(path)
    try:
        module = _Module(ast.parse(Path(path).read_bytes()))
        stubs = {
            title: module.signature(each)
            for title, each in module.classes.items()
            if "input_names" in _assignments(each.body) and only in (None, title)
        }
    except OSError as error:
        raise ModelError(f"{name} cannot be read: {error.strerror}") from None
    except SyntaxError as error:
        raise ModelError(f"{name}:{error.lineno or 1} is not valid Python: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise ModelError(f"{name} nests too deeply, or has an alias that names itself") from None
    except (ModelError, ValueError) as error:
        raise ModelError(f"{name}: {error}") from None
    if not stubs:
        raise ModelError(f"{name} has no stub" + (f" called {only}" if only else ""))
    return stubs


def _assignments(body: list[ast.stmt]) -> dict[str, ast.expr]:
    found = {}
    for statement in body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                found[name] = value
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                found[name] = value
    return found


class _Module:
    def __init__(self, tree: ast.Module) -> None:
        self.classes = {each.name: each for each in tree.body if isinstance(each, ast.ClassDef)}
        self._aliases = _assignments(tree.body)
        self._imports: dict[str, tuple[str, str | None]] = {}
        self._steps = 0
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                self._imports |= {a.asname or a.name: (a.name, None) for a in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                self._imports |= {a.asname or a.name: (node.module, a.name) for a in node.names}

    def signature(self, stub: ast.ClassDef) -> Signature:
        calls = [f for f in stub.body if isinstance(f, ast.FunctionDef) and f.name == "__call__"]
        if not calls:
            raise ModelError(f"{stub.name} has no __call__")
        call, values = calls[0], _assignments(stub.body)
        parameters = [*call.args.posonlyargs, *call.args.args, *call.args.kwonlyargs][1:]
        inputs = {each.arg: self._hint(each.annotation) for each in parameters}
        outputs = {name: self._hint(node) for name, node in self._results(call.returns).items()}
        names = [
            self._value(values[name]) if name in values else ()
            for name in ("input_names", "output_names")
        ]
        return declared_signature(stub.name, names[0], names[1], inputs, outputs)

    def _results(self, returned: ast.expr | None) -> Mapping[str, ast.expr | None]:
        match _unquoted(returned):
            case ast.Name(id=name) | ast.Subscript(value=ast.Name(id=name)) if name in self.classes:
                fields = (f for f in self.classes[name].body if isinstance(f, ast.AnnAssign))
                return {ast.unparse(field.target): field.annotation for field in fields}
        return {"": returned}

    def _hint(self, node: ast.expr | None) -> object:
        node = _unquoted(node)
        return Any if node is None else self._value(node)

    def _value(self, node: ast.expr) -> Any:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise ModelError(f"its annotations have more than {_MAX_STEPS:,} parts")
        try:
            return self._evaluated(node)
        except (TypeError, AttributeError, LookupError, ValueError) as error:
            raise ModelError(f"line {node.lineno}: {error}") from None

    def _evaluated(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return tuple(map(self._value, items))
            case ast.Name(id=name) if name in self._aliases:
                return self._value(self._aliases[name])
            case ast.Name(id=name) if self._imports.get(name, ("",))[0] in _LIBRARIES:
                library, member = self._imports[name]
                return getattr(import_module(library), member) if member else import_module(library)
            case ast.Name(id=name) if name in _BUILTINS:
                return getattr(builtins, name)
            case ast.Attribute(value=owner, attr=name):
                module = self._value(owner)
                if isinstance(module, ModuleType) and module.__name__ in _LIBRARIES:
                    return getattr(module, name)
            case ast.BinOp(left=left, op=ast.BitOr(), right=right):
                return self._value(left) | self._value(right)
            case ast.Subscript(value=generic, slice=arguments):
                form = self._value(generic)
                if isinstance(form, type) or type(form).__module__ == Literal.__module__:
                    return form[self._value(arguments)]
            case ast.Call(func=ast.Name(id="TypeVar") | ast.Attribute(attr="TypeVar"), args=names):
                # Every choice has the same shapes, so the last, the Tensor, stands for all.
                return self._value(names[-1]) if len(names) > 1 else Any
        raise ValueError(f"cannot tell what {ast.unparse(node)[:80]} is without running the file")


def _unquoted(node: ast.expr | None) -> ast.expr | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return ast.increment_lineno(ast.parse(node.value, mode="eval").body, node.lineno - 1)
    return node
