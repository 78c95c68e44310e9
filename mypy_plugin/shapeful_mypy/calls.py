"""Calls of the user's own annotated functions, methods and classes.

The signature hook hides the parameters' shapes from mypy. The call hook then binds the names, in
any order and with solving, reports a misfit and works out the result.
"""

from collections.abc import Callable, Iterator
from typing import Final

from mypy import nodes
from mypy.maptype import map_instance_to_supertype
from mypy.plugin import FunctionContext, FunctionSigContext, MethodContext, MethodSigContext
from mypy.types import (
    CallableType,
    Instance,
    ProperType,
    Type,
    TypeVarLikeType,
    TypeVarTupleType,
    TypeVarType,
    UnionType,
    UnpackType,
    get_proper_type,
)

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Size
from shapeful.algebra.types import TensorType
from shapeful.errors import TensorTypeError
from shapeful_mypy import codes, records
from shapeful_mypy.annotations import is_array_variable
from shapeful_mypy.conversions import KEEPS_DTYPE
from shapeful_mypy.encoding import (
    ANY,
    NDARRAY,
    TENSOR,
    erase_shapes,
    has_shapes,
    is_array,
    is_shaped,
    owner_of,
    size_places,
    variables_in,
)
from shapeful_mypy.matching import Given, Match
from shapeful_mypy.nested import alternatives, rewrite
from shapeful_mypy.parameters import Parameters, shape_call_result
from shapeful_mypy.results import check_lost, simplified
from shapeful_mypy.scope import Scope

_TAG: Final = "__overload_"


def hide_shapes(scope: Scope, ctx: FunctionSigContext | MethodSigContext) -> CallableType:
    signature = ctx.default_signature
    if not has_shapes(signature):
        return signature
    sizes = {variable.id for variable in variables_in(signature)}
    sizes &= {variable.id for variable in signature.variables}

    def hide(part: ProperType) -> Type | None:
        if is_shaped(part) or size_places(part):
            return erase_shapes(part)
        if isinstance(part, UnpackType) and isinstance(part.type, TypeVarTupleType):
            return UnpackType(part.type.tuple_fallback) if part.type.id in sizes else None
        return ANY if isinstance(part, TypeVarType) and part.id in sizes else None

    hidden = signature.copy_modified(
        arg_types=[rewrite(each, hide) for each in signature.arg_types],
        variables=[
            variable
            for variable in signature.variables
            if owner_of(variable) is None
            and variable.id not in sizes
            and not _only_in_annotations(variable, signature)
        ],
    )
    seen = scope.signatures.setdefault(ctx.context, [])
    # A method's type variables are made afresh each time that mypy looks at the call.
    same = (i for i, each in enumerate(seen) if each == signature or str(each) == str(signature))
    number = next(same, len(seen))
    seen[number : number + 1] = [signature]
    if not number:
        return hidden
    # The call hook is not told which overload it is called for.
    at = len(hidden.arg_kinds) - hidden.is_kw_arg
    return hidden.copy_modified(
        arg_types=[*hidden.arg_types[:at], ANY, *hidden.arg_types[at:]],
        arg_kinds=[*hidden.arg_kinds[:at], nodes.ARG_NAMED_OPT, *hidden.arg_kinds[at:]],
        arg_names=[*hidden.arg_names[:at], f"{_TAG}{number}", *hidden.arg_names[at:]],
    )


def _only_in_annotations(variable: TypeVarLikeType, signature: CallableType) -> bool:
    """`Array` in `Float32[Array, "n"]` has become a union, and `_same_kind` takes its place."""
    return is_array_variable(variable) and not any(
        get_proper_type(each) == variable for each in signature.arg_types
    )


def bind_call(name: str, scope: Scope, ctx: FunctionContext | MethodContext) -> Type:
    seen = scope.signatures.get(ctx.context)
    tags = [each for each in ctx.callee_arg_names if each and each.startswith(_TAG)]
    signature = seen[int(tags[0].removeprefix(_TAG)) if tags else 0] if seen else None
    names = [each for each in ctx.callee_arg_names if each not in tags]
    if signature is None or seen is None or names != signature.arg_names:
        return ctx.default_return_type
    call = _Call(name, scope, ctx, signature)
    try:
        before = scope.facts_at(ctx.context)
        with before.copy().in_force():
            result = call.result()
    except TensorTypeError as error:
        text, code = f"{call.name}: {error}", codes.BY_NAME[error.code]
        if len(seen) > 1 and not isinstance(call.receiver_type(), UnionType):
            # Through mypy, so that it tries the other overloads.
            ctx.api.fail(text, ctx.context, code=code)
        elif len(seen) == 1:
            scope.report(ctx.context, text, code)
        return call.unknown_result()
    scope.passed(ctx.context)
    if len(seen) > 1 and any(ANY_AXES in given.shape for _, _, given in call.match.pairs):
        return call.unknown_result()
    if not any(size in (UNKNOWN, ANY_AXES) for each in call.declared for size in each.shape):
        expressions = [each for group in ctx.args for each in group]
        check_lost(scope, ctx.context, call.name, expressions, scope.evaluator.of_type(result))
    return result


class _Call:
    def __init__(
        self, name: str, scope: Scope, ctx: FunctionContext | MethodContext, signature: CallableType
    ) -> None:
        self._scope, self._ctx, self._signature = scope, ctx, signature
        self.name: Final = _spoken(name, signature)
        self._member = name.rpartition(".")[2]
        own = {variable.id for variable in signature.variables}
        codec = scope.codec
        self._is_free: Callable[[TypeVarLikeType], bool] = lambda v: (
            v.id in own or not codec.owns(v)
        )
        self._parameters = Parameters(scope, ctx, signature)
        self.match = Match(scope, [signature], self._is_free)
        self.declared: Final[list[TensorType]] = []

    def receiver_type(self) -> ProperType | None:
        node = self._ctx.context
        if not isinstance(self._ctx, MethodContext) or not isinstance(node, nodes.CallExpr):
            return None
        callee = node.callee
        named = isinstance(callee, nodes.MemberExpr) and callee.name == self._member
        source = callee.expr if named and isinstance(callee, nodes.MemberExpr) else callee
        return self._scope.evaluator.type_of(source)

    def result(self) -> Type:
        named = self._class_sizes()
        for name in self.match.free_names:
            if name[0] == "{":
                named[name] = self._parameters.size(name[1:-1])
        self.match.binding.sizes.update(named)
        given = list(self._given())
        try:
            self.match.hold(given)
        except TensorTypeError:
            if not any(records.has_records(declared) for _, declared, _, _ in given):
                raise
            records.hold_each_alone(self._scope, given)
            self.match = Match(self._scope, [self._signature], self._is_free, named)
            self.match.hold(
                (name, records.without_names(declared, shared=True), actual, source)
                for name, declared, actual, source in given
            )
        returned = self._ctx.default_return_type
        if records.has_records(returned) and not self._signature.is_type_obj():
            receiver = self._ctx.type if isinstance(self._ctx, MethodContext) else None
            sure = records.is_borne_out(self._scope, self._signature, receiver, self._ctx.context)
            returned = records.without_names(returned, shared=not sure)
        return self._same_kind(self.match.applied(returned, self._finish))

    def unknown_result(self) -> Type:
        nothing = Match(self._scope, [self._signature], self._is_free)
        returned = self._ctx.default_return_type
        return self._same_kind(nothing.applied(returned, lambda x, _: TensorType(x.dtype)))

    def _class_sizes(self) -> dict[str, Size]:
        """mypy puts the instance's sizes in for `D`, but not inside `4*D`."""
        receiver = self._ctx.type if isinstance(self._ctx, MethodContext) else None
        found = receiver.type.get(self._member) if isinstance(receiver, Instance) else None
        info = getattr(found and found.node, "info", None)
        if not isinstance(receiver, Instance) or not isinstance(info, nodes.TypeInfo) or not info:
            return {}
        return class_sizes(self._scope, receiver, info)

    def _given(self) -> Iterator[Given]:
        for name, declared, passed in self._parameters.each():
            declared = records.without_names(declared)
            for index, (typ, expression) in enumerate(passed):
                yield (f"{name}[{index}]" if len(passed) > 1 else name), declared, typ, expression

    def _finish(self, declared: TensorType, kind: str) -> TensorType:
        self.declared.append(declared)
        tensor = shape_call_result(declared, self._parameters.value)
        if tensor is None:
            tensor = self.match.binding.apply(declared)
            keeps = any(each.name == KEEPS_DTYPE.text for each in self._signature.variables)
            if len(tensor.dtype) > 1 and keeps:
                tensor = tensor._replace(dtype=self._kept_dtype(declared.dtype))
        tensor = simplified(self._scope, self._ctx.context, tensor)
        return TensorType(tensor.dtype, tensor.shape) if kind == NDARRAY else tensor

    def _kept_dtype(self, family: dtypes.DType) -> dtypes.DType:
        """`Float` in gives the caller's own dtype out, if every float that goes in has it."""
        pairs = self.match.pairs
        arrays = [
            (want.dtype, got.dtype) for _, want, got in pairs if want.dtype & got.dtype & family
        ]
        given = {got & family for _, got in arrays}
        if (
            self._parameters.has_opaque_array()
            or len(given) != 1
            or all(want != family for want, _ in arrays)
        ):
            return family
        return given.pop()

    def _same_kind(self, result: Type) -> Type:
        """With `Float32[Array, ...]`, ndarrays in give ndarrays out, and Tensors give Tensors."""
        if not any(map(is_array_variable, self._signature.variables)):
            return result
        kinds = {
            item.type.fullname
            for _, _, passed in self._parameters.each()
            for typ, _ in passed
            for item in alternatives(typ)
            if is_array(item)
        }
        return with_kind(
            self._scope, result, TENSOR if TENSOR in kinds else NDARRAY if kinds else None
        )


def with_kind(scope: Scope, typ: Type, kind: str | None) -> Type:
    """Narrow each "ndarray or Tensor" to the one kind, or to Any if that is not known."""

    def replace(part: ProperType) -> Type | None:
        if isinstance(part, TypeVarType) and is_array_variable(part):
            return ANY if kind is None else scope.codec.write(TensorType(), kind)
        items = alternatives(part)
        if {item.type.fullname for item in items if is_array(item)} != {TENSOR, NDARRAY}:
            return None
        kept = [item for item in items if not is_array(item) or item.type.fullname == kind]
        return UnionType.make_union(kept) if kind else ANY

    return rewrite(typ, replace)


def class_sizes(scope: Scope, instance: Instance, info: nodes.TypeInfo) -> dict[str, Size]:
    """The instance's value for each of the class's type variables."""
    args = map_instance_to_supertype(instance, info).args
    codec = scope.codec
    return {
        variable.name: codec.read_size(argument, codec.resolve_here)
        for variable, argument in zip(info.defn.type_vars, args, strict=False)
        if isinstance(variable, TypeVarType)
    }


def _spoken(fullname: str, signature: CallableType) -> str:
    """As `__qualname__` has it, which is how the run-time checks name a function."""
    if not signature.name:
        return fullname.rpartition(".")[2]
    return ".".join(reversed(signature.name.split(" of ")))
