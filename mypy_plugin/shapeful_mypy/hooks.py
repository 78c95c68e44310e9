"""Which hook each name gets."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final, TypeAlias

from mypy import nodes
from mypy.checker import TypeChecker
from mypy.checker_state import checker_state
from mypy.options import Options
from mypy.plugin import AnalyzeTypeContext, AttributeContext, Plugin, ReportConfigContext
from mypy.types import Type

from shapeful_mypy import calls, codes, environment, operators, tensor_methods
from shapeful_mypy.annotations import MARKER_MODULES, analyze_marker, analyze_named
from shapeful_mypy.attributes import field, note_changing_attributes
from shapeful_mypy.encoding import NDARRAY, TENSOR, has_shapes, variables_in
from shapeful_mypy.flow import Flow, opts_in
from shapeful_mypy.mutation import MUTATORS, widen_container
from shapeful_mypy.numpy_hooks import numpy_call, power
from shapeful_mypy.results import EXPECT, forget_expected_shape
from shapeful_mypy.scope import Scope, Scopes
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
    f"{TENSOR}.shape": shape_attribute,
    f"{NDARRAY}.shape": shape_attribute,
    "shapeful.runtime.eager.call_op": operators.call_op,
    EXPECT: tensor_methods.expect,
    "shapeful.runtime.expect.reveal_shape": tensor_methods.reveal_shape,
    "builtins.float.__pow__": power,
    "builtins.float.__rpow__": power,
    "builtins.abs": tensor_methods.builtin_abs,
}
_DOMAINS: Final = {"ml": "ai.onnx.ml", "Inverse": "com.microsoft"}
_WITHOUT_ANNOTATIONS: Final = (
    "builtins.", "typing.", "_typeshed.", "numpy.", "onnx.", "shapeful.op.", "shapeful.runtime.",
)  # fmt: skip
"""Looking these names up would only cost time."""


class ShapefulPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        environment.prepare(options)
        self._scopes = Scopes()
        self._second_opinion = SecondOpinion(self._scopes.current)
        self._calls: dict[str, Hook | None] = {}
        self._signatures: dict[str, Hook | None] = {}
        self._analysing: str | None = None
        self._noted: Flow | None = None

    def report_config_data(self, ctx: ReportConfigContext) -> str:
        return environment.digest()

    def get_type_analyze_hook(self, fullname: str) -> Hook | None:
        if self._calls or self._signatures:
            # mypy is analysing new or changed code, so what was looked up may be stale.
            self._calls, self._signatures = {}, {}
            self._scopes.forget()
        if fullname.startswith(_WITHOUT_ANNOTATIONS):
            return None
        if fullname.startswith(MARKER_MODULES):
            marker = fullname.rpartition(".")[2]
            return None if marker[0] == "_" else partial(self._analyze, analyze_marker, marker)
        if fullname == self._analysing:
            self._analysing = None
            return None
        node = self._find(fullname) if self._is_active() else None
        target = None
        if isinstance(node, nodes.TypeAlias):
            target = node.target
        elif isinstance(node, nodes.TypeInfo):
            target = node.tuple_type or node.typeddict_type
        return partial(self._analyze_named, fullname) if target and variables_in(target) else None

    def get_customize_class_mro_hook(self, fullname: str) -> None:
        """Claims nothing: it is only the one call that mypy makes for every class."""
        info = self._find(fullname) if self._is_active() else None
        tree = (
            (self._modules or {}).get(info.module_name)
            if isinstance(info, nodes.TypeInfo)
            else None
        )
        if isinstance(info, nodes.TypeInfo) and tree is not None and opts_in(tree):
            if self._noted is None or self._noted.tree is not tree:
                self._noted = Flow(tree)
            note_changing_attributes(info, self._noted)

    def get_function_hook(self, fullname: str) -> Hook | None:
        if fullname not in self._calls:
            handler = self._call_handler(fullname) if self._is_active() else None
            self._calls[fullname] = handler and partial(self._run, handler)
        return self._calls[fullname]

    get_method_hook = get_function_hook

    def get_function_signature_hook(self, fullname: str) -> Hook | None:
        if fullname == EXPECT or fullname.startswith("numpy."):
            # A signature hook would be called for each of NumPy's many overloads.
            checker = checker_state.type_checker
            if self._is_active() and isinstance(checker, TypeChecker):
                forget_expected_shape(checker)
        elif fullname not in self._signatures:
            handler: Handler | None = None
            if self._is_active():
                if fullname in MUTATORS:
                    handler = widen_container
                elif self._may_have_shapes(fullname):
                    handler = calls.hide_shapes
            self._signatures[fullname] = handler and partial(self._run, handler)
        return self._signatures.get(fullname)

    get_method_signature_hook = get_function_signature_hook

    def get_attribute_hook(self, fullname: str) -> Hook | None:
        if not self._is_active():
            return None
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
        return None

    def _is_active(self) -> bool:
        """Code that imports neither us nor jaxtyping, even through others, has no shapes."""
        return self._modules is not None and "jaxtyping" in self._modules

    def _call_handler(self, fullname: str) -> Handler | None:
        if fullname in _FUNCTIONS:
            return _FUNCTIONS[fullname]
        if fullname.startswith("shapeful.op."):
            *_, module, name = fullname.split(".")
            domain = _DOMAINS.get(module) or _DOMAINS.get(name, "")
            return partial(operators.operator_call, name, domain) if name[0].isupper() else None
        # Where an operand is a union, mypy knows the method only as "__radd__ of Tensor".
        method, _, owner = fullname.partition(" of ")
        if owner == "Tensor" and method.startswith("__"):
            return _FUNCTIONS.get(f"{TENSOR}.{method}")
        if owner == "ndarray":
            return partial(numpy_call, f"{NDARRAY}.{method}")
        if fullname.startswith("numpy."):
            return partial(numpy_call, fullname)
        return partial(calls.bind_call, fullname) if self._may_have_shapes(fullname) else None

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
            return has_shapes(node.func.type) or has_shapes(node.var.type)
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
        found = self.lookup_fully_qualified(fullname)
        if found is None:
            owner, _, member = fullname.rpartition(".")
            holder = self.lookup_fully_qualified(owner) if "." in owner else None
            if holder and isinstance(holder.node, nodes.TypeInfo):
                found = holder.node.get(member)
        return found.node if found else None

    def _analyze(
        self, analyze: Callable[[str, AnalyzeTypeContext], Type], name: str, ctx: AnalyzeTypeContext
    ) -> Type:
        self._second_opinion.watch(ctx.api.api.errors)  # type: ignore[attr-defined]
        return analyze(name, ctx)

    def _analyze_named(self, fullname: str, ctx: AnalyzeTypeContext) -> Type:
        self._analysing = fullname
        return self._analyze(lambda _, ctx: analyze_named(ctx), fullname, ctx)

    def _run(self, handler: Handler, ctx: Any) -> Type:
        checker: TypeChecker = ctx.api
        self._second_opinion.watch(checker.errors)
        scope = self._scopes.current(checker)
        try:
            return handler(scope, ctx)
        except Exception as error:
            text = f"shapeful could not follow this, which is a bug in it: {error!r}"
            scope.report(ctx.context, text, codes.SHAPE, note=True)
        if isinstance(ctx, AttributeContext):
            return ctx.default_attr_type
        fallback: Type = getattr(ctx, "default_signature", None) or ctx.default_return_type
        return fallback
