"""Checking again only the function whose body was edited.

mypy's own smallest update is a whole module. Here the new body is grafted onto the old tree, and
what stands below it is moved by the lines that it gained. The few ways in which a body affects
other functions are left to the check of the whole module that follows a pause in typing.
"""

from typing import Final

from mypy import nodes
from mypy.checker import FineGrainedDeferredNode
from mypy.semanal_main import semantic_analysis_for_targets
from mypy.server.aststrip import strip_target
from mypy.server.subexpr import get_subexpressions
from mypy.server.update import FineGrainedBuildManager

from shapeful_mypy.lsp.module import Module
from shapeful_mypy.lsp.syntax import children, parsed, statements, with_parser_for
from shapeful_mypy.lsp.text import Span, Text, common_ends

_REACH_OUTSIDE: Final = (nodes.ImportBase, nodes.GlobalDecl, nodes.ClassDef)


def patch(fine: FineGrainedBuildManager, module: Module, text: Text) -> bool:
    """False if the whole module has to be checked instead."""
    old, new = module.text.lines, text.lines
    head, tail = common_ends(old, new)
    function = _function_before(module.tree.defs, head + 1)
    if (
        function is None
        or function.def_or_infer_vars
        or not module.state.options.allow_redefinition
    ):
        return False
    last = function.end_line or function.line
    while last < len(old) and old[last].lstrip()[:1] in ("", "#"):
        last += 1
    gained = len(new) - len(old)
    changed = old[head : len(old) - tail] + new[head : len(new) - tail]
    if len(old) - tail > last or any("mypy:" in line for line in changed):
        return False
    found = _reparsed(module, function, new[function.line - 1 : last + gained])
    if found is None:
        return False
    edited, ignored = found
    if (
        not any(_starts_by(each, head + 1, t) for each, t in ((function, old), (edited, new)))
        or (edited.is_generator, edited.is_dynamic())
        != (function.is_generator, function.is_dynamic())
        or any(isinstance(each, _REACH_OUTSIDE) for each, _ in statements([function, edited]))
    ):
        return False
    _make_room(module, function, last, gained)
    module.tree.ignored_lines |= ignored
    module.text = text
    return _check(fine, module, function, edited)


def _function_before(body: list[nodes.Statement], line: int) -> nodes.FuncDef | None:
    """The function or method that starts last above the line."""
    above = [each for each in body if each.end_line and each.line < line]
    found = max(above, key=lambda each: each.line, default=None)
    if isinstance(found, nodes.ClassDef | nodes.Decorator):
        return _function_before(children(found), line)
    return found if isinstance(found, nodes.FuncDef) and found.fullname else None


def _reparsed(
    module: Module, function: nodes.FuncDef, lines: list[str]
) -> tuple[nodes.FuncDef, dict[int, list[str]]] | None:
    """The function and its `type: ignore` comments, if the lines hold nothing else."""
    opening = ["class _:"] if function.info else []
    source = "\n".join([*[""] * (function.line - 1 - len(opening)), *opening, *lines, ""])
    state = module.state
    tree, faults = parsed(source, state.xpath, state.id, with_parser_for(source, state.options))
    body = tree.defs
    if opening and len(body) == 1:
        body = children(body[0])
    if faults or len(body) != 1 or not isinstance(body[0], nodes.FuncDef):
        return None
    return body[0], tree.ignored_lines


def _starts_by(function: nodes.FuncDef, line: int, lines: list[str]) -> bool:
    """Whether the signature ends above the line."""
    first = function.body.body[0] if function.body.body else None
    return bool(first and first.line <= line and lines[first.line - 1][: first.column].isspace())


def _make_room(module: Module, function: nodes.FuncDef, last: int, gained: int) -> None:
    """Drop what was found in the function's lines, and move all that is below them."""

    def moved(line: int) -> int:
        return line + gained if line > last else line

    def is_kept(line: int) -> bool:
        return not function.line <= line <= last

    tree = module.tree
    tree.ignored_lines = {moved(n): each for n, each in tree.ignored_lines.items() if is_kept(n)}
    module.problems = [
        each._replace(span=Span(*((moved(line), column) for line, column in each.span)))
        for each in module.problems
        if is_kept(each.span.start[0])
    ]
    if gained:
        below: set[nodes.Context] = set(get_subexpressions(tree))
        for statement, _ in statements(tree.defs):
            below.update([statement], getattr(statement, "arguments", ()))
        for node in below:
            node.line = moved(node.line)
            node.end_line = node.end_line and moved(node.end_line)


def _check(
    fine: FineGrainedBuildManager, module: Module, function: nodes.FuncDef, edited: nodes.FuncDef
) -> bool:
    state, errors = module.state, fine.manager.errors
    for expression in module.patches.get(function, ()):
        module.types.pop(expression, None)
    function.body = edited.body
    function.end_line, function.end_column = edited.end_line, edited.end_column
    targets = [FineGrainedDeferredNode(function, function.info or None)]
    errors.reset()
    state.setup_errors()
    strip_target(function)
    semantic_analysis_for_targets(state, targets, fine.graph)
    if errors.is_blockers() or function.def_or_infer_vars:
        return False
    checker = state.type_checker()
    # A size may be followed back to an expression outside the function.
    checker._type_maps[0], known = module.types, len(module.types)
    checker.check_second_pass(targets, allow_constructor_cache=False)
    while checker.check_second_pass(allow_constructor_cache=False):
        pass
    checker._type_maps[0] = {}
    state.free_state()
    module.patches[function] = list(module.types)[known:]
    module.add_problems(errors.error_info_map.get(state.xpath, ()))
    return True
