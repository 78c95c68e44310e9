"""Parsing, and walking over statements."""

import ast
import warnings
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from mypy import nodes
from mypy.errors import ErrorInfo, Errors
from mypy.options import Options
from mypy.parse import parse
from mypy.semanal_pass1 import SemanticAnalyzerPreAnalysis

Definition: TypeAlias = nodes.FuncDef | nodes.ClassDef
Enclosing: TypeAlias = tuple[Definition, ...]
"""The classes and functions around a node, outermost first."""


def with_parser_for(source: str, options: Options) -> Options:
    """mypy's own parser gives wrong columns after a character that is not ASCII. Python's gives
    right ones, but does not know the syntax of later Pythons.
    """
    native = source.isascii()
    if not native:
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(source)
        except (SyntaxError, ValueError):
            native = True
    return options.apply_changes({"native_parser": native, "preserve_asts": True})


def parsed(
    source: str, path: str, module: str, options: Options
) -> tuple[nodes.MypyFile, list[ErrorInfo]]:
    """The tree, and its syntax errors."""
    errors = Errors(options)
    tree = parse(source, path, module, errors, options, eager=True)
    if not options.native_parser:
        tree._fullname = module
        SemanticAnalyzerPreAnalysis().visit_file(tree, path, module, options)
    return tree, [info for info in errors.error_info_map.get(path, ()) if info.blocker]


def statements(
    body: Iterable[nodes.Statement], around: Enclosing = ()
) -> Iterator[tuple[nodes.Statement, Enclosing]]:
    """Every statement at any depth."""
    for statement in body:
        yield statement, around
        inside = (*around, statement) if isinstance(statement, Definition) else around
        yield from statements(children(statement), inside)


def children(statement: nodes.Statement) -> list[nodes.Statement]:
    blocks: list[nodes.Block | None] = []
    match statement:
        case nodes.AssignmentStmt():
            pass
        case nodes.Decorator():
            return [statement.func]
        case nodes.OverloadedFuncDef():
            return list(statement.unanalyzed_items)
        case nodes.FuncDef() | nodes.WithStmt():
            blocks = [statement.body]
        case nodes.ClassDef():
            blocks = [statement.defs]
        case nodes.IfStmt():
            blocks = [*statement.body, statement.else_body]
        case nodes.ForStmt() | nodes.WhileStmt():
            blocks = [statement.body, statement.else_body]
        case nodes.TryStmt():
            blocks = [statement.body, *statement.handlers, statement.else_body]
            blocks.append(statement.finally_body)
        case nodes.MatchStmt():
            blocks = [*statement.bodies]
    return [each for block in blocks if block for each in block.body]
