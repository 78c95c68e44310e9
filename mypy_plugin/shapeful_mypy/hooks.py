"""Which hook each name gets."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final, TypeAlias

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.checker_state import checker_state
from mypy.lookup import lookup_fully_qualified
from mypy.options import Options
from mypy.plugin import AnalyzeTypeContext, AttributeContext
from mypy.types import Type

from shapeful_mypy import calls, codes, containers, operators, tensor_methods
from shapeful_mypy.annotations import MARKER_MODULES, analyze_marker, analyze_named
from shapeful_mypy.attributes import field, note_changing_attributes
from shapeful_mypy.batch_ranks import for_every_rank
from shapeful_mypy.encoding import ANY, NDARRAY, NUMBERS, SIZES, TENSOR, has_shapes, variables_in
from shapeful_mypy.flow import Flow, opts_in
from shapeful_mypy.mutation import MUTATORS, widen_container
from shapeful_mypy.narrowing import ndim_attribute
from shapeful_mypy.numpy_hooks import int_power, iterating, numpy_call, power, sequence_times
from shapeful_mypy.redefinition import is_placeholder
from shapeful_mypy.results import EXPECT, forget_expected_shape
from shapeful_mypy.scope import Scope, Scopes, is_someone_elses
from shapeful_mypy.second_opinion import SecondOpinion
from shapeful_mypy.shape_attribute import shape_attribute

Hook: TypeAlias = Callable[[Any], Any]
Handler: TypeAlias = Callable[[Scope, Any], Type]

_FUNCTIONS: Final[dict[str, Handler]] = {
    **{
        f"shapeful.runtime.creation.{name}": partial(tensor_methods.tensor_call, name)
        for name in tensor_methods.MAKERS
    },
    **{
        f"{TENSOR}.{name}": partial(tensor_methods.tensor_call, name)
        for name in tensor_methods.METHODS
    },
    f"{TENSOR}.transpose": partial(
        for_every_rank, partial(tensor_methods.tensor_call, "transpose")
    ),
    f"{TENSOR}.shape": shape_attribute,
    f"{TENSOR}.ndim": ndim_attribute,
    f"{NDARRAY}.shape": shape_attribute,
    "shapeful.runtime.eager.call_op": operators.call_op,
    EXPECT: tensor_methods.expect,
    "shapeful.runtime.expect.reveal_shape": tensor_methods.reveal_shape,
    "builtins.int.__pow__": int_power,
    "builtins.float.__pow__": power,
    "builtins.float.__rpow__": power,
    "builtins.list.__mul__": sequence_times,
    "builtins.tuple.__mul__": sequence_times,
    **{f"builtins.{name}": iterating for name in ("enumerate", "zip", "list", "sorted", "iter")},
    "builtins.list.__getitem__": containers.item,
    "builtins.dict.__getitem__": containers.item,
    "functools.reduce": containers.reduce,
    "builtins.abs": tensor_methods.builtin_abs,
}
_DOMAINS: Final = {"ml": "ai.onnx.ml", "Inverse": "com.microsoft"}
_WITHOUT_ANNOTATIONS: Final = (
    "builtins.", "typing.", "_typeshed.", "numpy.", "onnx.", "shapeful.op.", "shapeful.runtime.",
)  # fmt: skip
"""Looking these names up would only cost time."""


class Hooks:
    def __init__(
        self, modules: dict[str, nodes.MypyFile], options: Options, *, redefines: bool
    ) -> None:
        self._modules, self._options = modules, options
        self.plain_types: Final[set[str]] = set()
        """Names that never have shapes, and that mypy asks about a hundred thousand times."""
        self._scopes = Scopes()
        self._second_opinion = SecondOpinion(self._scopes, redefines=redefines)
        self._calls: dict[str, Hook | None] = {}
        self._signatures: dict[str, Hook | None] = {}
        self._analysing: str | None = None
        self._noted: Flow | None = None

    def forget(self) -> None:
        """Code has changed, so what was looked up may be stale."""
        self._calls, self._signatures = {}, {}
        self._scopes.forget()

    def finish(self, tree: nodes.MypyFile) -> None:
        self._second_opinion.finish(tree)

    def for_annotation(self, fullname: str) -> Hook | None:
        if self._calls or self._signatures:
            self.forget()
        if fullname in self.plain_types or fullname.startswith(_WITHOUT_ANNOTATIONS):
            self.plain_types.add(fullname)
            return None
        if fullname.startswith(MARKER_MODULES):
            marker = fullname.rpartition(".")[2]
            return None if marker[0] == "_" else partial(self._analyze, analyze_marker, marker)
        if fullname == self._analysing:
            self._analysing = None
            return None
        node = self._find(fullname)
        target = None
        tree = self._modules.get(fullname.rpartition(".")[0])
        if tree is not None and tree.is_typeshed_file(self._options):
            self.plain_types.add(fullname)
        elif isinstance(node, nodes.TypeAlias):
            target = node.target
        elif isinstance(node, nodes.TypeInfo):
            target = node.tuple_type or node.typeddict_type
        return partial(self._analyze_named, fullname) if target and variables_in(target) else None

    def note_class(self, fullname: str) -> None:
        info = None if fullname.startswith(_WITHOUT_ANNOTATIONS) else self._find(fullname)
        tree = self._modules.get(info.module_name) if isinstance(info, nodes.TypeInfo) else None
        if isinstance(info, nodes.TypeInfo) and tree and not tree.is_stub and opts_in(tree):
            if self._noted is None or self._noted.tree is not tree:
                self._noted = Flow(tree)
            note_changing_attributes(info, self._noted)

    def for_call(self, fullname: str) -> Hook | None:
        if fullname not in self._calls:
            handler = self._call_handler(fullname)
            self._calls[fullname] = handler and partial(self._run, handler)
        return self._calls[fullname]

    def for_signature(self, fullname: str) -> Hook | None:
        if fullname == EXPECT or fullname.startswith("numpy."):
            # A signature hook would be called for each of NumPy's many overloads.
            checker = checker_state.type_checker
            if isinstance(checker, TypeChecker):
                forget_expected_shape(checker)
        elif fullname not in self._signatures:
            handler: Handler | None = None
            if fullname in MUTATORS:
                handler = widen_container
            elif self._may_have_shapes(fullname):
                handler = calls.hide_shapes
            self._signatures[fullname] = handler and partial(self._run, handler)
        return self._signatures.get(fullname)

    def for_attribute(self, fullname: str) -> Hook | None:
        if fullname in _FUNCTIONS:
            return partial(self._run, _FUNCTIONS[fullname])
        if fullname.startswith((f"{NDARRAY}.", "numpy._ArrayOrScalarCommon.")):
            return partial(self._run, partial(numpy_call, fullname))
        node = None if fullname.startswith(_WITHOUT_ANNOTATIONS) else self._find(fullname)
        variable = node.var if isinstance(node, nodes.Decorator) else node
        if isinstance(node, nodes.OverloadedFuncDef) and isinstance(node.items[0], nodes.Decorator):
            variable = node.items[0].var
        if isinstance(variable, nodes.Var) and variable.info and has_shapes(variable.type):
            return partial(self._run, partial(field, variable.info, variable))
        if isinstance(variable, nodes.Var) and is_placeholder(variable):
            return lambda ctx: ANY
        return None

    def _call_handler(self, fullname: str) -> Handler | None:
        if fullname in _FUNCTIONS:
            return _FUNCTIONS[fullname]
        if fullname.startswith("shapeful.op."):
            return _operator(fullname)
        # Where an operand is a union, mypy knows the method only as "__radd__ of Tensor".
        method, _, owner = fullname.partition(" of ")
        if owner == "Tensor" and method.startswith("__"):
            return _FUNCTIONS.get(f"{TENSOR}.{method}")
        if owner == "ndarray":
            return partial(numpy_call, f"{NDARRAY}.{method}")
        if fullname.startswith(("numpy.", f"{NUMBERS}.")):
            return partial(numpy_call, fullname)
        return partial(_users_call, fullname) if self._may_have_shapes(fullname) else None

    def _may_have_shapes(self, fullname: str) -> bool:
        """The first plugin to claim a name shuts out the rest, so claim no more than is needed."""
        if fullname.startswith(_WITHOUT_ANNOTATIONS):
            return False
        node = self._find(fullname)
        if isinstance(node, nodes.TypeInfo):
            node = self._find(f"{fullname}.__init__") if not node.is_named_tuple else None
            node = node or self._find(f"{fullname}.__new__")
        elif node is None:
            # A local variable or function, which only its signature can tell about.
            return fullname.replace(".", "").isidentifier()
        if isinstance(node, nodes.Decorator):
            makes_sized = node.func.is_class and SIZES in node.func.info.metadata
            return makes_sized or has_shapes(node.func.type) or has_shapes(node.var.type)
        if isinstance(node, nodes.OverloadedFuncDef):
            items = [
                each.func if isinstance(each, nodes.Decorator) else each for each in node.items
            ]
            return any(has_shapes(each.type) for each in items)
        if isinstance(node, nodes.Var):
            return node.type is None or has_shapes(node.type)
        return isinstance(node, nodes.FuncDef) and has_shapes(node.type)

    def _find(self, fullname: str) -> nodes.SymbolNode | None:
        """Inherited members too."""
        found = lookup_fully_qualified(fullname, self._modules)
        if found is None:
            owner, _, member = fullname.rpartition(".")
            holder = lookup_fully_qualified(owner, self._modules) if "." in owner else None
            if holder and isinstance(holder.node, nodes.TypeInfo):
                found = holder.node.get(member)
        return found.node if found else None

    def _analyze(
        self, analyze: Callable[[str, AnalyzeTypeContext], Type], name: str, ctx: AnalyzeTypeContext
    ) -> Type:
        self._second_opinion.watch(ctx.api.api.errors)  # type: ignore[attr-defined]
        try:
            return analyze(name, ctx)
        except Exception as error:
            ctx.api.fail(f"{codes.OUR_BUG}: {error!r}", ctx.context, code=codes.SHAPE)
            return ANY

    def _analyze_named(self, fullname: str, ctx: AnalyzeTypeContext) -> Type:
        self._analysing = fullname
        return self._analyze(lambda _, ctx: analyze_named(ctx), fullname, ctx)

    def _run(self, handler: Handler, ctx: Any) -> Type:
        checker: TypeChecker = ctx.api
        self._second_opinion.watch(checker.errors)
        if is_someone_elses(checker):
            return _default(ctx)
        scope = self._scopes.current(checker)
        try:
            return handler(scope, ctx)
        except Exception as error:
            scope.report(ctx.context, f"{codes.OUR_BUG}: {error!r}", codes.SHAPE, note=True)
        return _default(ctx)


def _users_call(name: str, scope: Scope, ctx: Any) -> Type:
    """Or that of an operator under another name, as after `activation = op.Relu`."""
    callee = ctx.context.callee if isinstance(ctx.context, nodes.CallExpr) else None
    found = scope.flow.assignment_to(callee) if isinstance(callee, nodes.NameExpr) else None
    source = found.value if found and not found.path else None
    handler = _operator(source.fullname) if isinstance(source, nodes.RefExpr) else None
    return handler(scope, ctx) if handler else calls.bind_call(name, scope, ctx)


def _operator(fullname: str) -> Handler | None:
    if not fullname.startswith("shapeful.op."):
        return None
    *_, module, name = fullname.split(".")
    domain = _DOMAINS.get(module) or _DOMAINS.get(name, "")
    handler = partial(operators.operator_call, name, domain)
    return partial(for_every_rank, handler) if name[0].isupper() else None


def _default(ctx: Any) -> Type:
    if isinstance(ctx, AttributeContext):
        return ctx.default_attr_type
    found: Type = getattr(ctx, "default_signature", None) or ctx.default_return_type
    return found
