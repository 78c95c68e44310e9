"""Reading `Float32[Tensor, "n 3"]` where mypy analyses annotations."""

from collections.abc import Mapping
from functools import partial
from typing import Final

from mypy import errorcodes
from mypy.nodes import (
    COVARIANT,
    AssignmentStmt,
    ClassDef,
    Decorator,
    FuncDef,
    FuncItem,
    TypeInfo,
    TypeVarLikeExpr,
)
from mypy.plugin import AnalyzeTypeContext
from mypy.semanal import SemanticAnalyzer
from mypy.semanal_shared import PRIORITY_FALLBACKS
from mypy.typeanal import TypeAnalyser
from mypy.types import (
    CallableType,
    Instance,
    ProperType,
    RawExpressionType,
    TupleType,
    Type,
    TypeVarId,
    TypeVarLikeType,
    TypeVarTupleType,
    TypeVarType,
    UnboundType,
    UnionType,
    get_proper_type,
)

from shapeful.algebra import dtypes
from shapeful.algebra.parser import ShapeSyntaxError, parse_shape
from shapeful.algebra.size import ANY_AXES, Size, Variadic, symbols_of, variadic
from shapeful.algebra.types import TensorType
from shapeful.errors import DTypeError, TensorTypeError
from shapeful.rules import shape_functions
from shapeful_mypy import codes
from shapeful_mypy.constants import check_mentioned, constant, default_marks, with_values
from shapeful_mypy.conversions import KEEPS_DTYPE, keeps_dtype
from shapeful_mypy.encoding import (
    ANY,
    NDARRAY,
    NOBODY,
    SIZES,
    Codec,
    as_written,
    is_array,
    is_shaped,
    names_in,
    names_of,
    only_in_result,
    owner_of,
    size_of,
    variables_in,
)
from shapeful_mypy.nested import alternatives, is_record, record_name, rewrite, within
from shapeful_mypy.swaps import make_all_simultaneous

MARKER_MODULES: Final = ("jaxtyping._indirection", "shapeful.annotations")


def declared_type(marker: str, inner: TensorType | None, text: str, kind: str) -> TensorType:
    """What `marker[array, text]` declares. `inner` is the array's own type, if it has shapes."""
    if marker in shape_functions.NAMES:
        shape_functions.parameters_used(marker, text)
        return TensorType(shape=(variadic(f"{marker}({text})"),))
    declared = parse_shape(text).with_dtype(dtypes.MARKERS.get(marker, dtypes.ANY))
    if inner is not None:
        if not declared.dtype & inner.dtype:
            raise DTypeError(f"{marker} cannot hold {dtypes.describe(inner.dtype)}")
        if inner.shape != (ANY_AXES,):
            declared = parse_shape(f"{text} {inner.shape_text()}").with_dtype(declared.dtype)
        declared = declared._replace(
            dtype=declared.dtype & inner.dtype, denotation=inner.denotation
        )
    return declared._replace(labels=()) if kind == NDARRAY else declared


def shape_call_in(tensor: TensorType) -> tuple[str, str] | None:
    """The name and argument list, if the type is a shape function's."""
    if tensor.rank == 1 and isinstance(size := tensor.shape[0], Variadic) and size.text[-1] == ")":
        name, _, text = size.text[1:-1].partition("(")
        return name, text
    return None


def is_array_variable(typ: ProperType) -> bool:
    """Such as `TypeVar("Array", np.ndarray, Tensor)`."""
    return (
        isinstance(typ, TypeVarType)
        and bool(typ.values)
        and all(is_array(get_proper_type(value)) for value in typ.values)
    )


def analyze_marker(marker: str, ctx: AnalyzeTypeContext) -> Type:
    analyzer, semantic = _analyzers(ctx)
    args = ctx.type.args
    text = _string_in(args[1], semantic) if len(args) == 2 else None
    array = analyzer.anal_type(args[0], nested=False) if args else ANY
    proper = get_proper_type(array)
    if isinstance(proper, TypeVarType) and is_array_variable(proper):
        proper = UnionType(proper.values)
    kinds = alternatives(proper)
    if args and not any(map(is_array, kinds)):
        return array
    try:
        if text is None:
            raise ShapeSyntaxError(f'Write a type and one string, as in {marker}[Tensor, "n 3"]')
        written: list[Type] = []
        for kind in kinds:
            if is_array(kind):
                inner = None
                if is_shaped(kind):
                    inner = _codec(analyzer, semantic, ()).read_with(kind, as_written)
                declared = declared_type(marker, inner, text, kind.type.fullname)
                if inner or "{" in text or marker in shape_functions.NAMES:
                    declared = with_values(declared, partial(constant, semantic))
                    call = shape_call_in(declared)
                    used = shape_functions.parameters_used(*call) if call else ()
                    check_mentioned(semantic, declared, used)
                codec = _codec(analyzer, semantic, declared.shape)
                kind = codec.write(declared, kind.type.fullname)
                kind.set_line(ctx.context)
            written.append(kind)
    except TensorTypeError as error:
        semantic.fail(str(error), ctx.context, code=codes.BY_NAME[error.code])
        return array
    _adopt_later(semantic)
    return UnionType.make_union(written)


def analyze_named(ctx: AnalyzeTypeContext) -> Type:
    """A use of an alias, a NamedTuple or a TypedDict that has shapes in it."""
    analyzer, semantic = _analyzers(ctx)
    found = analyzer.visit_unbound_type_nonoptional(ctx.type, False)
    _adopt_later(semantic)
    sizes = tuple(map(size_of, variables_in(found)))
    codec = _codec(analyzer, semantic, sizes)
    return found if codec.owner == NOBODY else _reowned(found, codec, records=False)


def _analyzers(ctx: AnalyzeTypeContext) -> tuple[TypeAnalyser, SemanticAnalyzer]:
    assert isinstance(ctx.api, TypeAnalyser) and isinstance(ctx.api.api, SemanticAnalyzer)
    return ctx.api, ctx.api.api


def _string_in(argument: Type, semantic: SemanticAnalyzer) -> str | None:
    if isinstance(argument, RawExpressionType):
        return argument.literal_value if isinstance(argument.literal_value, str) else None
    if not isinstance(argument, UnboundType | UnionType) or argument.original_str_expr is None:
        return None
    # mypy has taken a lone name for a forward reference, and has already failed to find it.
    text = argument.original_str_expr
    logged = semantic.errors.error_info_map.get(semantic.errors.file, [])
    logged[:] = [
        info
        for info in logged
        if info.code != errorcodes.NAME_DEFINED
        or info.line != argument.line
        or (info.severity == "error" and f'Name "{text.strip()}"' not in info.message)
    ]
    if not logged:
        semantic.errors.error_info_map.pop(semantic.errors.file, None)
    return text


def _codec(analyzer: TypeAnalyser, semantic: SemanticAnalyzer, sizes: tuple[Size, ...]) -> Codec:
    declared = {}
    for size in sizes:
        name = "" if isinstance(size, int) else size.text.removeprefix("*")
        found = name.isidentifier() and semantic.lookup(name, semantic.cur_mod_node, True)
        if found and isinstance(found.node, TypeVarLikeExpr):
            binding = analyzer.tvar_scope.get_binding(found)
            if binding is not None:
                declared[name] = binding
    if semantic.type is not None:
        _note_class_sizes(semantic.type, sizes)
    statement = semantic.statement
    # The fields of a NamedTuple or TypedDict are analysed outside the class's scope.
    in_class = isinstance(statement, ClassDef) or (
        semantic.is_class_scope() and isinstance(statement, AssignmentStmt)
    )
    owner = NOBODY if analyzer.defining_alias or in_class else semantic.scope.current_full_target()
    return Codec(semantic.modules, owner, declared)


def _note_class_sizes(info: TypeInfo, sizes: tuple[Size, ...]) -> None:
    """Sizes become covariant, so that a list of layers that differ is still a list of layers."""
    names = {name for size in sizes for name in symbols_of(size)}
    for at, variable in enumerate(info.defn.type_vars):
        if isinstance(variable, TypeVarType) and variable.name in names and not variable.values:
            info.metadata.setdefault(SIZES, {})[variable.name] = True
            if not info.is_protocol:
                info.defn.type_vars[at] = variable = variable.copy_modified()
                variable.variance = COVARIANT


def _reowned(typ: Type, codec: Codec, *, records: bool) -> Type:
    """The type with its unbound names given to the codec's owner."""

    def replace(part: ProperType) -> Type | None:
        if is_shaped(part) and any(owner_of(each) == NOBODY for each in variables_in(part)):
            tensor = codec.read_with(part, as_written)
            assert tensor is not None
            return codec.write(tensor, part.type.fullname)
        return part if is_array(part) or (is_record(part) and not records) else None

    return rewrite(typ, replace)


def _adopt_later(semantic: SemanticAnalyzer) -> None:
    statement = semantic.statement
    function = statement.func if isinstance(statement, Decorator) else statement
    if not isinstance(function, FuncDef) or not semantic.scope.function:
        return
    owner, modules = semantic.scope.current_full_target(), semantic.modules
    enclosing = [each for each in semantic.function_stack if each is not function]
    if not semantic.patches or getattr(semantic.patches[-1][1], "function", None) is not function:
        patch = _Adoption(function, enclosing, Codec(modules, owner))
        semantic.schedule_patch(PRIORITY_FALLBACKS, patch)


class _Adoption:
    """Makes a function generic in its sizes, so that mypy can pass it around and override it."""

    def __init__(self, function: FuncDef, enclosing: list[FuncItem], codec: Codec) -> None:
        self.function, self._enclosing, self._codec = function, enclosing, codec

    def __call__(self) -> None:
        signature = self.function.type
        if not isinstance(signature, CallableType) or any(
            owner_of(each) is not None for each in signature.variables
        ):
            return
        make_all_simultaneous(self.function.body)
        parts = [*signature.arg_types, signature.ret_type]
        if not all(is_array(get_proper_type(part)) for part in parts):
            parts = self._free_callbacks(self._share_records(parts))
        given = {variable.id: variable for part in parts[:-1] for variable in variables_in(part)}
        signature.arg_types, signature.ret_type = parts[:-1], self._result(parts[-1], given)
        given |= {v.id: v for v in variables_in(parts[-1]) if isinstance(v, TypeVarTupleType)}
        own = [each for each in given.values() if owner_of(each) == self._codec.owner]
        if keeps_dtype(self.function, self._codec):
            marker = self._codec.write_size(KEEPS_DTYPE)
            assert isinstance(marker, TypeVarType)
            own.append(marker)
        own += default_marks(self.function, self._codec)
        signature.variables = (*signature.variables, *own)

    def _result(self, result: Type, given: Mapping[TypeVarId, TypeVarLikeType]) -> Type:
        """mypy cannot pass on a variable that only the result has, as a decorator must."""
        if all(variable.id in given for variable in variables_in(result)):
            return result
        codec = self._codec
        names = {name for variable in given.values() for name in names_of(variable)}
        outer = {name for each in self._enclosing if each.type for name in names_in(each.type)}
        info = self.function.info
        outer |= set(info.type_vars if info else ())

        def replace(part: ProperType) -> Type | None:
            if not isinstance(part, TypeVarType) or owner_of(part) != codec.owner:
                return None
            mentioned = names_of(part)
            if part.id in given or (self._enclosing and mentioned <= outer - names):
                return part
            alone = sum(part.name in names_of(each) for each in variables_in(result)) == 1
            if mentioned.isdisjoint(names | outer) and part.name.isidentifier() and alone:
                return codec.for_owner(NOBODY).write_variable(size_of(part))
            return only_in_result(part)

        return rewrite(result, replace)

    def _share_records(self, parts: list[Type]) -> list[Type]:
        """A NamedTuple or TypedDict that the signature has once shares its names, like an alias."""
        names = [record_name(each) for part in parts for each in within(part)]
        codec = self._codec

        def replace(typ: ProperType) -> Type | None:
            if (name := record_name(typ)) is not None:
                return _reowned(typ, codec, records=True) if names.count(name) == 1 else typ
            waited = isinstance(typ, Instance) and typ.type.fullname == "typing.Coroutine"
            return None if waited or isinstance(typ, UnionType | TupleType) else typ

        return [rewrite(part, replace) for part in parts]

    def _free_callbacks(self, parts: list[Type]) -> list[Type]:
        """A name that only a `Callable` mentions is bound afresh at each call of it."""
        outer = [each.type for each in self._enclosing if isinstance(each.type, CallableType)]
        direct = [*parts, *(arg for each in outer for arg in each.arg_types)]
        fixed = {
            name
            for part in direct
            for variable in variables_in(part, callables=False)
            for name in names_of(variable)
        }
        unbound = self._codec.for_owner(NOBODY)

        def replace(part: ProperType) -> Type | None:
            if isinstance(part, TypeVarLikeType) and owner_of(part) == self._codec.owner:
                return part if names_of(part) <= fixed else unbound.write_variable(size_of(part))
            return None

        return [rewrite(part, replace) for part in parts]
