"""What mypy found in one open file."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from mypy import errorcodes, nodes
from mypy.build import State
from mypy.checker import TypeChecker
from mypy.errors import ErrorInfo
from mypy.server.subexpr import get_subexpressions
from mypy.types import Type

from shapeful_mypy import codes
from shapeful_mypy.flow import Flow
from shapeful_mypy.lsp.syntax import Enclosing
from shapeful_mypy.lsp.text import Span, Text
from shapeful_mypy.scope import Scope

_REVEAL: Final = "shapeful.runtime.expect.reveal_shape"
_NEEDED: Final = ("shapeful", "jaxtyping")


class Problem(NamedTuple):
    span: Span
    message: str
    code: str | None
    is_note: bool = False
    about_tensors: bool = False


def problem_of(info: ErrorInfo, text: Text) -> Problem:
    span = Span((info.line, info.column), (info.end_line, info.end_column))
    if info.line < 1 or info.column < 0 or span.end <= span.start:
        span = text.whole_line(max(info.line, 1))
    is_note = info.severity == "note"
    code = None if is_note or info.code is None else info.code.code
    return Problem(span, info.message, code, is_note, code in codes.BY_NAME)


@dataclass
class Module:
    state: State
    text: Text
    """The last that could be checked, which all positions here refer to."""
    types: dict[nodes.Expression, Type]
    imports: frozenset[str]
    """The paths of all that it imports, even through others."""
    problems: list[Problem] = field(default_factory=list)
    patches: dict[nodes.FuncDef, list[nodes.Expression]] = field(default_factory=dict)
    """The functions that were checked again on their own, and the keys that each put in `types`."""

    @property
    def tree(self) -> nodes.MypyFile:
        assert self.state.tree is not None
        return self.state.tree

    def add_problems(self, infos: Iterable[ErrorInfo]) -> None:
        found = [*self.problems, *map(self._problem, infos)]
        self.problems = sorted(dict.fromkeys(found), key=lambda each: each.span.start)

    def _problem(self, info: ErrorInfo) -> Problem:
        problem = problem_of(info, self.text)
        if problem.is_note:
            ours = info.message.startswith("shapeful ") or any(
                isinstance(call, nodes.CallExpr)
                and Span.of(call) == problem.span
                and getattr(call.callee, "fullname", "") == _REVEAL
                for call in get_subexpressions(self.tree)
            )
            return problem._replace(about_tensors=ours)
        for name in _NEEDED if info.code is errorcodes.IMPORT_NOT_FOUND else ():
            if f'"{name}"' in info.message:
                python = self.state.options.python_executable
                message = f"{name} is not installed for {python}, so no shape can be followed"
                return Problem(self.text.whole_line(info.line), message, problem.code, False, True)
        return problem


class Scopes:
    """The plugin's own view from inside each function, through which types are read."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._flow = Flow(module.tree)
        self._found: dict[Enclosing, Scope] = {}
        state, manager = module.state, module.state.manager
        self._checker = TypeChecker(
            manager.errors, manager.modules, state.options, module.tree, state.xpath,
            manager.plugin, {},
        )  # fmt: skip
        self._checker._type_maps[0] = module.types

    def inside(self, around: Enclosing) -> Scope:
        if around not in self._found:
            checker = self._checker
            with ExitStack() as stack:
                stack.enter_context(checker.tscope.module_scope(self._module.state.id))
                for each in around:
                    if isinstance(each, nodes.FuncDef):
                        stack.enter_context(checker.tscope.function_scope(each))
                        stack.enter_context(checker.scope.push_function(each))
                    elif each.info:
                        stack.enter_context(checker.tscope.class_scope(each.info))
                        stack.enter_context(checker.scope.push_class(each.info))
                self._found[around] = Scope(checker, self._flow)
        return self._found[around]
