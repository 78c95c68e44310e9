"""Calls of `op.Conv` and the rest, and of `sf.call_op`."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import compress
from operator import not_
from typing import Final

from mypy.nodes import ARG_POS, CallExpr, Context
from mypy.plugin import FunctionContext
from mypy.types import (
    CallableType,
    Instance,
    NoneType,
    TupleType,
    Type,
    UnionType,
    UnpackType,
    get_proper_type,
)

from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import UNKNOWN, Size
from shapeful.algebra.types import OptionalType, SequenceType, TensorType, ValueType, join
from shapeful.analysis.plain import OPAQUE, Many, Value
from shapeful.errors import TensorTypeError
from shapeful.rules import Operator, UnknownOperator, find_operator
from shapeful.rules.families.elementwise import broadcasting, unchanged
from shapeful_mypy import codes
from shapeful_mypy.arguments import Arguments, read_arguments, with_plain_floats
from shapeful_mypy.conditions import FunctionFacts
from shapeful_mypy.encoding import ANY, TENSOR
from shapeful_mypy.inputs import as_attribute, as_input
from shapeful_mypy.nested import alternatives
from shapeful_mypy.python_values import is_sequence
from shapeful_mypy.results import (
    check_broadcast,
    check_lost,
    check_reshape,
    is_lost,
    simplified,
    with_batch_sizes,
)
from shapeful_mypy.scope import Scope

_MAX_REMEMBERED: Final = 20_000
_Outcome = tuple[tuple[ValueType, ...] | TensorTypeError, FunctionFacts | None]
_outcomes: Final[dict[object, _Outcome]] = {}


def operator_call(name: str, domain: str, scope: Scope, ctx: FunctionContext) -> Type:
    operator = find_operator(name, domain)
    if operator.rule is unchanged and (same := _passed_through(operator, scope, ctx)):
        return same
    arguments = read_arguments(scope, ctx)
    if arguments is None:
        return ctx.default_return_type
    return _typed_call(operator, scope, ctx, arguments)


def _passed_through(operator: Operator, scope: Scope, ctx: FunctionContext) -> Type | None:
    """Nearly half of all calls are such as `Relu(x)`, where only the dtype can be wrong."""
    call = ctx.context
    if type(call) is not CallExpr or call.arg_kinds != [ARG_POS]:
        return None
    given = scope.evaluator.type_of(call.args[0])
    if type(given) is not Instance or given.type.fullname != TENSOR:
        return None
    x = scope.codec.read(given)
    if x is None or x.value is not None or is_lost(x) or not _keeps(operator, x.dtype):
        return None
    return given


@cache
def _keeps(operator: Operator, dtype: DType) -> bool:
    probe = TensorType(dtype, ())
    try:
        return operator.infer([probe], {}) == (probe,)
    except TensorTypeError:
        return False


def call_op(scope: Scope, ctx: FunctionContext) -> Type:
    arguments = read_arguments(scope, ctx)
    if arguments is None or not arguments.positional:
        return ctx.default_return_type
    name, *inputs = arguments.positional
    opset, domain = arguments.keywords.pop("opset", None), arguments.keywords.pop("domain", "")
    if not (isinstance(name, str) and isinstance(domain, str) and isinstance(opset, int | None)):
        return ctx.default_return_type
    try:
        operator = find_operator(name, domain, opset)
    except UnknownOperator:
        return ctx.default_return_type
    return _typed_call(operator, scope, ctx, arguments._replace(positional=inputs))


def _typed_call(
    operator: Operator, scope: Scope, ctx: FunctionContext, arguments: Arguments
) -> Type:
    schema, default = operator.schema, ctx.default_return_type
    keywords = arguments.keywords
    count = keywords.pop("outputs", None)
    # An empty list is a sequence there, but would be read as a tensor.
    if (
        count is None
        and operator.runs_graph
        and not any(x in ([], ()) for x in arguments.positional)
    ):
        count = _outputs_of_body(schema.name, ctx)
    values = list(with_plain_floats(scope, arguments).positional)
    attributes = {}
    for name, value in keywords.items():
        if name in schema.attributes:
            attributes[name] = as_attribute(value, schema.attributes[name])
            continue
        index = next((i for i, each in enumerate(schema.inputs) if each.name == name), None)
        if index is None:
            return default
        values += [None] * (index + 1 - len(values))
        values[index] = value
    while values and values[-1] is None:
        values.pop()
    variadic = bool(schema.inputs) and schema.inputs[-1].option == "variadic"
    if (
        not arguments.complete
        or not isinstance(count, int | None)
        or (arguments.rest and not variadic)
        or (type(default) is UnionType and _may_be_none(default, ctx))
        or (variadic and None in values[len(schema.inputs) - 1 :])
        or _lacks_an_argument(operator, ctx)
    ):
        return default
    if arguments.rest is None:
        results = apply_operator(scope, ctx.context, operator, values, attributes, count)
    else:
        # Whatever is the same for one item and for two holds for any number.
        tries = [[*values, *[arguments.rest.item] * times] for times in (1, 2)]
        results = apply_operator(scope, ctx.context, operator, tries[1], attributes, count)
        others = results and apply_operator(
            scope, ctx.context, operator, tries[0], attributes, count
        )
        times = arguments.rest.count if schema.name == "Concat" else UNKNOWN
        results = [_either(*pair, times) for pair in zip(results, others, strict=False)]
    if not results:
        return default
    tensors = [each for each in results if isinstance(each, TensorType)]
    check_lost(scope, ctx.context, schema.name, arguments.expressions, tensors)
    if isinstance(results[0], SequenceType) and isinstance(results[0].element, TensorType):
        _, length, items = results[0]
        listed = Many(results[0].element, length) if items is None else list(items)
        scope.evaluator.sequences[ctx.context] = listed
    types = [_written(scope, each) for each in results]
    bare = len(types) == 1 and schema.name != "Split"
    return types[0] if bare else scope.codec.tuple_of(types)


def _outputs_of_body(name: str, ctx: FunctionContext) -> int | None:
    """How many outputs follow from what a Python function for the body returns."""
    bodies = dict(zip(ctx.callee_arg_names, ctx.arg_types, strict=True)).get("body")
    if not bodies or not isinstance(body := get_proper_type(bodies[0]), CallableType):
        return None
    returned = get_proper_type(body.ret_type)
    if isinstance(returned, TupleType) and UnpackType not in map(type, returned.items):
        return len(returned.items) - (name == "Loop") or None
    is_tensor = isinstance(returned, Instance) and returned.type.fullname == TENSOR
    return 1 if is_tensor and name != "Loop" else None


def _may_be_none(default: Type, ctx: FunctionContext) -> bool:
    given = [item for types in ctx.arg_types for each in types for item in alternatives(each)]
    return NoneType() in alternatives(default) and NoneType() in given


def _lacks_an_argument(operator: Operator, ctx: FunctionContext) -> bool:
    """mypy has said so already."""
    return not operator.required.isdisjoint(compress(ctx.callee_arg_names, map(not_, ctx.args)))


def _either(two: ValueType, one: ValueType, times: Size) -> ValueType:
    """A size that grows with each item is known if the number of items is."""
    if isinstance(two, TensorType) and isinstance(one, TensorType):
        both = join([two, one])
        if times is UNKNOWN or not two.rank == one.rank == both.rank:
            return both
        pairs = zip(one.shape, two.shape, strict=True)
        return both._replace(
            shape=tuple(a if a == b else a + (b - a) * (times - 1) for a, b in pairs)
        )
    return SequenceType(two.element) if isinstance(two, SequenceType) else two


def _written(scope: Scope, result: ValueType) -> Type:
    if isinstance(result, TensorType):
        return scope.codec.write(result, TENSOR)
    element = _written(scope, result.element)
    if isinstance(result, SequenceType):
        return scope.codec.instance("builtins.list", element)
    if isinstance(result, OptionalType):
        return UnionType([element, NoneType()])
    return scope.codec.instance("builtins.dict", ANY, scope.codec.instance("builtins.float"))


def apply_operator(
    scope: Scope,
    node: Context,
    operator: Operator,
    values: Sequence[Value],
    attributes: Mapping[str, object],
    count: int | None = None,
) -> Sequence[ValueType]:
    """The outputs' types, or none once a fault has been reported."""
    schema = operator.schema
    results: Sequence[ValueType] = ()

    def apply(values: Sequence[Value]) -> Value:
        nonlocal results
        inputs = tuple(
            each
            if type(each) is TensorType
            else as_input(each, schema.input_at(index) if schema.inputs else None)
            for index, each in enumerate(values)
        )
        results = _infer(scope, node, operator, inputs, attributes, count)
        return results[0] if len(results) == 1 and isinstance(results[0], TensorType) else OPAQUE

    try:
        lone = with_batch_sizes(apply, values) if any(map(is_sequence, values)) else apply(values)
    except TensorTypeError as error:
        scope.report(node, str(error), codes.BY_NAME[error.code])
        return ()
    scope.passed(node)
    if isinstance(lone, TensorType):
        results = [lone]
        if schema.name == "Reshape":
            check_reshape(scope, node, "Reshape", values[0], lone)
        elif operator.rule is broadcasting and check_broadcast(scope, node, schema.name, values):
            return ()
    return [simplified(scope, node, r) if isinstance(r, TensorType) else r for r in results]


def _infer(
    scope: Scope,
    node: Context,
    operator: Operator,
    inputs: tuple[ValueType | None, ...],
    attributes: Mapping[str, object],
    count: int | None,
) -> tuple[ValueType, ...]:
    before = scope.facts_at(node)
    known = before.key()
    key = (operator, inputs, *attributes.items(), count, known)
    outcome = _outcomes.get(key)
    if outcome is None:
        facts = before.copy()
        try:
            with facts.in_force():
                found = operator.infer(inputs, attributes, count)
            outcome = (found, None if facts.key() == known else facts)
        except TensorTypeError as error:
            outcome = (error, None)
        if len(_outcomes) > _MAX_REMEMBERED:
            _outcomes.clear()
        if outcome[1] is None:
            _outcomes[key] = outcome
    results, learnt = outcome
    if isinstance(results, TensorTypeError):
        raise results.with_traceback(None)
    if learnt is not None:
        scope.establish(node, learnt)
    return results
