"""Applying an operator to types: the schema's checks, then the rule."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, Final, NamedTuple

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.size import UNKNOWN, CannotTell, Expr, product
from shapeful.algebra.types import (
    MAX_VALUES,
    Dim,
    TensorType,
    ValueType,
    default_dtype,
    join,
    literal_type,
)
from shapeful.errors import ShapeError, TensorTypeError
from shapeful.rules.ranks import Inputs, has_variadic, over_ranks
from shapeful.rules.registry import FOLDS, Fold, Rule, find_rule, on_new_rule
from shapeful.rules.rule_signature import Input, read_signature
from shapeful.rules.schema import Parameter, Schema, UnknownOperator, find_schema
from shapeful.rules.type_constraints import (
    KIND_NAMES,
    bind_dtype,
    check_container,
    check_flags,
    dtype_of_literal,
    finish,
    unknown_value,
)

_ALL_OUTPUTS: Final = ("RNN", "GRU", "LSTM")
_UNREAD: Final = Input("", None, False)


class Settled(NamedTuple):
    """A call's inputs, once Python numbers have their dtype and rank."""

    inputs: list[ValueType | None]
    variables: dict[str, DType]


class Operator:
    """One version of an operator, with its rule."""

    def __init__(self, schema: Schema, function: Rule | None) -> None:
        self.schema: Final = schema
        self.rule: Final = function
        self._signature = signature = read_signature(function or _no_rule)
        slots = {each.name.lower(): slot for slot, each in enumerate(signature.inputs)}
        names = [each.name.lower() for each in schema.inputs]
        by_name = all(name in slots for name in names)
        self._slots = [slots[name] for name in names] if by_name else None
        self._attribute_slots = {
            name: slots[name.lower()]
            for name in schema.attributes
            if name.lower() in slots and name not in signature.attributes
        }
        self._defaults = {
            name: each.default
            for name, each in schema.attributes.items()
            if each.default is not None
        }
        self._keywords = signature.defaults | {
            name: value
            for name, value in (self._defaults | {"version": schema.version}).items()
            if name in signature.attributes
        }
        self._required = [name for name, each in schema.attributes.items() if each.required]
        self.required: Final = frozenset(self._required).union(
            each.name for each in schema.inputs if each.option == "single"
        )
        """The names of the inputs and attributes that every call gives."""
        self._fold = FOLDS.get((schema.domain, schema.name))
        self.runs_graph: Final = any(each.kind == "graph" for each in schema.attributes.values())
        self._keeps_values = self.runs_graph or any(
            "tensor" not in each.allowed for each in schema.inputs
        )

    def reads_value(self, index: int) -> bool:
        """Whether the contents of this input, and not only its type, decide the result's type."""
        return self._input(index).reads_value

    def as_list(self, index: int, value: ValueType | None) -> ValueType | None:
        """A scalar tensor as one element, where a list of integers is wanted, as for TopK's K."""
        if type(value) is not TensorType or value.shape or value.literal:
            return value
        wanted = self._input(index)
        return value._replace(shape=(1,)) if wanted.reads_value and wanted.rank == 1 else value

    def default_outputs(self) -> int | None:
        """How many outputs a call gives unless asked. None where only the rule can count them."""
        outputs = self.schema.outputs
        if outputs[-1].option == "variadic":
            return None
        if self.schema.name in _ALL_OUTPUTS:
            return len(outputs)
        return max(1, sum(each.option == "single" for each in outputs))

    def infer(
        self,
        inputs: Inputs,
        attributes: Mapping[str, Any],
        outputs: int | None = None,
        *,
        values: bool = True,
        in_file: bool = False,
    ) -> tuple[ValueType, ...]:
        """The outputs' types. With `values`, the contents of small outputs are followed too.

        Attributes are plain values: tuples for lists, ONNX's number for a dtype, a `TensorType`
        for a tensor, a `Body` for a graph, and `UNKNOWN` for any that is not known. The result is
        empty if the outputs cannot be counted. A node `in_file` runs as it is, without `as_list`.
        """
        if not in_file:
            inputs = [self.as_list(index, each) for index, each in enumerate(inputs)]
        # A second run of a graph would double the work at each level of nesting.
        if not self.runs_graph:
            try:
                return self._infer(inputs, attributes, outputs, values)
            except TensorTypeError:
                pass
        # Naming the inputs costs time, so only a call that has failed pays for it.
        try:
            return self._infer(self._named(inputs), attributes, outputs, values, named=True)
        except TensorTypeError as fault:
            raise type(fault)(f"{self.schema.name}: {fault}") from None

    def shapes(
        self, inputs: Inputs, attributes: Mapping[str, Any], outputs: int | None = None
    ) -> tuple[ValueType, ...]:
        """The rule alone, for callers with their own dtype rules, input names and error prefix."""
        ranked = [self._ranked(index, each) for index, each in enumerate(inputs)]
        count = self.default_outputs() if outputs is None else outputs
        results = self._apply(ranked, attributes, count, named=True)
        if results is None:
            return (TensorType(),) * (count or 0)
        return tuple(r.with_dtype(r.dtype) if isinstance(r, TensorType) else r for r in results)

    def bound(
        self, count: int, attributes: Mapping[str, Any], outputs: int | None
    ) -> Callable[..., ValueType | Sequence[ValueType]]:
        """The bare rule, for `count` settled inputs that differ from checked ones only in size."""
        function = self.rule or _no_rule
        keywords = self._keywords_for(attributes, outputs or self.default_outputs())
        probes = [TensorType(shape=(at,)) for at in range(count)]
        if self._arguments(probes, attributes, False) == probes:
            return partial(function, **keywords)
        return lambda *inputs: function(*self._arguments(inputs, attributes, False), **keywords)

    def settle(self, inputs: Inputs) -> Settled:
        """Check the inputs' kinds, dtypes and fixed ranks."""
        schema = self.schema
        # Loop's schema counts its optional inputs.
        if len(inputs) < schema.min_inputs and schema.name != "Loop":
            raise ShapeError(f"input {schema.input_at(len(inputs)).name} is missing")
        if len(inputs) > len(schema.inputs) and (
            not schema.inputs or schema.inputs[-1].option != "variadic"
        ):
            raise ShapeError(f"takes at most {len(schema.inputs)} inputs, not {len(inputs)}")
        variables: dict[str, DType] = {}
        literals = []
        settled = list(inputs)
        for index, each in enumerate(inputs):
            parameter = schema.input_at(index)
            if each is None:
                if parameter.option != "optional":
                    raise ShapeError(f"input {parameter.name} is missing")
            elif "tensor" not in parameter.allowed and each == TensorType():
                # Where nothing is known of a value, neither is its kind.
                settled[index] = unknown_value(parameter)
            elif type(each) is TensorType:
                settled[index] = self._ranked(index, each)
                if each.literal:
                    literals.append((index, each))
                else:
                    bind_dtype(schema, index, each, inputs, variables)
            else:
                check_container(parameter, each)
        fitting = [bind_dtype(schema, index, each, inputs, variables) for index, each in literals]
        for (index, _), dtype in zip(literals, fitting, strict=True):
            variable = schema.input_at(index).variable
            dtype = variables.get(variable, dtype)
            if not variable or all(
                isinstance(other, TensorType) and other.literal
                for at, other in enumerate(inputs)
                if other is not None and schema.input_at(at).variable == variable
            ):
                # `2 ** x` has the dtype of x, as `2 * x` has.
                follows = schema.name == "Pow" and len(literals) == 1 and index == 0
                shared = dtype & variables[schema.inputs[1].variable] if follows else None
                dtype = shared or dtype_of_literal(dtype, variables)
                if variable:
                    variables[variable] = dtype
            if isinstance(tensor := settled[index], TensorType):
                settled[index] = tensor._replace(dtype=dtype)
        return Settled(settled, variables)

    def _infer(
        self,
        inputs: Inputs,
        attributes: Mapping[str, Any],
        count: int | None,
        values: bool,
        named: bool = False,
    ) -> tuple[ValueType, ...]:
        schema = self.schema
        for name in self._required:
            if attributes.get(name) is None:
                raise ShapeError(f"attribute {name} is missing")
        check_flags(attributes)
        if count is None:
            count = self.default_outputs()
        elif count < 1 or (count > len(schema.outputs) and schema.outputs[-1].option != "variadic"):
            raise ShapeError(f"gives 1 to {len(schema.outputs)} outputs, not {count}")
        settled, variables = self.settle(inputs)
        found = self._apply(settled, attributes, count, named)
        if found is None:
            found = [unknown_value(schema.output_at(index)) for index in range(count or 0)]
        results = [
            finish(schema.output_at(index), each, variables) for index, each in enumerate(found)
        ]
        if values and self._keeps_values:
            results = [
                result._replace(value=each.value)
                if isinstance(each, TensorType) and isinstance(result, TensorType)
                else result
                for result, each in zip(results, found, strict=True)
            ]
        if values and self._fold:
            tensors = [each if isinstance(each, TensorType) else None for each in settled]
            given = self._defaults | {n: each for n, each in attributes.items() if each is not None}
            for index, result in enumerate(results[:MAX_VALUES]):
                if isinstance(result, TensorType):
                    earlier = {"earlier": results[:index]} if index else {}
                    results[index] = _folded(self._fold, result, tensors, given | earlier)
        return tuple(results)

    def _input(self, index: int) -> Input:
        signature = self._signature
        slot = self._slots[index] if self._slots and index < len(self._slots) else index
        return signature.inputs[slot] if slot < len(signature.inputs) else signature.rest or _UNREAD

    def _named(self, inputs: Inputs) -> Inputs:
        def name(index: int) -> str:
            parameter = self.schema.input_at(index)
            if parameter.option != "variadic":
                return parameter.name
            return f"{parameter.name}[{index - len(self.schema.inputs) + 1}]"

        return [
            named_input(each, name(index))
            if isinstance(each, TensorType) and self.schema.inputs
            else each
            for index, each in enumerate(inputs)
        ]

    def _ranked(self, index: int, value: ValueType | None) -> ValueType | None:
        rank = self._input(index).rank
        if rank is None or not isinstance(value, TensorType):
            return value
        at = value.variadic_at
        if at is not None and value.rank - 1 <= rank:
            dims = value.dims
            filled = dims[:at] + (Dim(UNKNOWN),) * (rank - value.rank + 1) + dims[at + 1 :]
            return value.with_dims(filled)._replace(name=value.name)
        if value.rank == rank:
            return value
        if value.literal and (value.rank, rank) == (0, 1):
            return value._replace(shape=(1,))
        raise ShapeError(f"{value} must have {rank} {'axis' if rank == 1 else 'axes'}")

    def _arguments(self, inputs: Inputs, attributes: Mapping[str, Any], named: bool) -> Inputs:
        signature = self._signature
        arguments: list[ValueType | None] = [None] * len(signature.inputs)
        if self._slots is not None and len(inputs) <= len(self._slots):
            for slot, each in zip(self._slots, inputs, strict=False):
                arguments[slot] = each
        else:
            arguments[: len(inputs)] = inputs
            if signature.rest is None:
                del arguments[len(signature.inputs) :]
        for name, slot in self._attribute_slots.items():
            value = attributes.get(name)
            if value is not None or (value := self._defaults.get(name)) is not None:
                arguments[slot] = _as_input(name, value, signature.inputs[slot].rank, named)
        return arguments

    def _keywords_for(self, attributes: Mapping[str, Any], count: int | None) -> dict[str, Any]:
        keywords = dict(self._keywords)
        for name, value in attributes.items():
            if value is not None and name in keywords:
                keywords[name] = value
        if "outputs" in keywords:
            keywords["outputs"] = count
        return keywords

    def _apply(
        self, inputs: Inputs, attributes: Mapping[str, Any], count: int | None, named: bool
    ) -> Sequence[ValueType] | None:
        """None if the rule cannot tell."""
        signature, function = self._signature, self.rule or _no_rule
        arguments = self._arguments(inputs, attributes, named)
        keywords = self._keywords_for(attributes, count)
        open_choices = [
            name
            for name, value in attributes.items()
            if signature.attributes.get(name) is False and _is_symbolic(value)
        ]

        def call(arguments: Inputs) -> Sequence[ValueType]:
            result = function(*arguments, **keywords)
            return [result] if isinstance(result, ValueType) else result[:count]

        def call_for_any_rank() -> Sequence[ValueType]:
            if signature.any_rank or not has_variadic(arguments):
                return call(arguments)
            return over_ranks(call, arguments, _reach(arguments, keywords))

        try:
            if not open_choices:
                return call_for_any_rank()
            if len(open_choices) > 1 or open_choices[0] not in _CHOICES:
                return None
            # Whatever all the possible values of the attribute agree on is still known.
            found: list[Sequence[ValueType]] = []
            if open_choices[0] == "axis" and has_variadic(arguments):
                return None
            for choice in _CHOICES[open_choices[0]]:
                keywords[open_choices[0]] = choice
                try:
                    found.append(call_for_any_rank())
                except TensorTypeError:
                    continue
            columns = [
                [each for each in column if isinstance(each, TensorType)]
                for column in zip(*found, strict=False)
            ]
            return [join(column) for column in columns] if columns and all(columns) else None
        except CannotTell:
            return None


_CHOICES: Final = {
    "axis": range(-8, 9),
    **dict.fromkeys(("keepdims", "ceil_mode", "transA", "transB", "allowzero"), (0, 1)),
}


def _folded(
    fold: Fold,
    result: TensorType,
    inputs: Sequence[TensorType | None],
    attributes: Mapping[str, Any],
) -> TensorType:
    size = (
        UNKNOWN
        if Expr in map(type, result.shape) or has_variadic([result])
        else product(result.shape)
    )
    if not isinstance(size, int) or size > MAX_VALUES:
        return result
    try:
        value = fold(result, inputs, attributes)
    except CannotTell:
        return result
    return result if value is None or len(value) != size else result._replace(value=tuple(value))


def _no_rule() -> TensorType:
    raise CannotTell


def named_input(tensor: TensorType, name: str) -> TensorType:
    """The tensor as messages mention it: by its shape, or by its contents if it is a literal."""
    if tensor.literal and tensor.value is not None and tensor.rank <= 1 and len(tensor.value) <= 16:
        return tensor._replace(name=f"{name} {tensor.value if tensor.rank else tensor.value[0]}")
    return tensor.called(name)


def _is_symbolic(value: object) -> bool:
    if isinstance(value, tuple) and not isinstance(value, TensorType):
        return any(isinstance(item, Expr) for item in value)
    return isinstance(value, Expr)


def _as_input(name: str, value: object, rank: int | None, named: bool) -> TensorType:
    """An attribute of an old version, which later became an input."""
    if isinstance(value, TensorType):
        return value
    if value is UNKNOWN:
        return TensorType(shape=(UNKNOWN,)) if rank == 1 else TensorType()
    tensor = literal_type((value,) if rank == 1 and not isinstance(value, tuple | list) else value)
    tensor = tensor._replace(dtype=default_dtype(tensor.dtype))
    return named_input(tensor, name) if named else tensor


def _reach(arguments: Inputs, keywords: Mapping[str, Any]) -> int:
    """How many axes the call's small inputs and attributes may refer to."""
    lists = [each.value for each in arguments if isinstance(each, TensorType) and each.value]
    lists += [value for value in keywords.values() if type(value) is tuple]
    reach = max((len(each) for each in lists if len(each) <= 12), default=0)
    lists += [(value,) for name, value in keywords.items() if "axis" in name or "dims" in name]
    # Small inputs and GatherND's indices hold an entry for each axis, and Einsum's terms a letter.
    lists += [
        each.shape[-1:]
        for each in arguments
        if isinstance(each, TensorType) and each.dtype <= dtypes.INTEGER
    ]
    if isinstance(equation := keywords.get("equation"), str):
        terms = equation.partition("->")[0].split(",")
        reach = max(reach, *(sum(map(str.isalpha, term)) for term in terms))
    axes = [abs(item) for each in lists for item in each if type(item) is int and abs(item) <= 8]
    return max([reach, *axes])


def _schema_from_rule(name: str, domain: str, function: Rule) -> Schema:
    """For an operator of the user's own domain, the rule's signature is all that there is."""
    signature = read_signature(function)
    anything = dict.fromkeys(KIND_NAMES, dtypes.ANY)
    inputs = [Parameter(each.name, "optional", "", anything) for each in signature.inputs]
    if signature.rest:
        inputs.append(Parameter(signature.rest.name, "variadic", "", anything))
    output = Parameter("the output", "variadic", "", anything)
    return Schema(name, domain, 1, False, 0, tuple(inputs), (output,), {})


@lru_cache(maxsize=4096)
def find_operator(name: str, domain: str = "", opset: int | None = None) -> Operator:
    """Raises `UnknownOperator`. One with a schema and no rule gives outputs of unknown shape."""
    domain = "" if domain == "ai.onnx" else domain
    schema = find_schema(name, domain, opset)
    function = find_rule(name, domain, schema.version if schema else opset or 1)
    if schema is None:
        if function is None:
            raise UnknownOperator(f"there is no operator {name!r} in {domain or 'ai.onnx'!r}")
        schema = _schema_from_rule(name, domain, function)
    return Operator(schema, function)


on_new_rule(find_operator.cache_clear)


def shape_by(
    name: str, /, *inputs: TensorType | None, opset: int | None = None, **attributes: Any
) -> TensorType:
    """For a rule that builds on another operator's: that rule's first result."""
    result = find_operator(name, "", opset).shapes(inputs, attributes)[0]
    if not isinstance(result, TensorType) or result.variadic_at is not None:
        raise CannotTell
    return result


def infer(
    name: str,
    /,
    *inputs: ValueType | None,
    opset: int | None = None,
    domain: str = "",
    outputs: int | None = None,
    **attributes: Any,
) -> tuple[ValueType, ...]:
    """The types of an operator's outputs."""
    return find_operator(name, domain, opset).infer(inputs, attributes, outputs)
