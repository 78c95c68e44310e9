"""What a rule's Python signature asks for."""

from functools import cache
from inspect import Parameter, signature
from typing import Annotated, NamedTuple, get_args, get_origin

from shapeful.algebra.size import Expr
from shapeful.rules.registry import ANY_RANK, READS_VALUE, Rule


class Input(NamedTuple):
    name: str
    rank: int | None
    reads_value: bool


class RuleSignature(NamedTuple):
    inputs: tuple[Input, ...]
    rest: Input | None
    """The `*inputs` parameter."""
    attributes: dict[str, bool]
    """For each keyword, whether it takes symbolic sizes."""
    defaults: dict[str, object]
    any_rank: bool


def _parts(hint: object) -> list[object]:
    """The hint and all that is nested in it, the metadata of `Annotated` included."""
    nested = get_args(hint)
    if get_origin(hint) is Annotated:
        return list(nested)
    return [hint, *(part for argument in nested for part in _parts(argument))]


@cache
def read_signature(function: Rule) -> RuleSignature:
    inputs, rest, attributes, defaults = [], None, {}, {}
    any_rank = False
    for name, parameter in signature(function, eval_str=True).parameters.items():
        parts = _parts(parameter.annotation)
        if parameter.kind is Parameter.KEYWORD_ONLY:
            attributes[name] = Expr in parts
            defaults[name] = None if parameter.default is Parameter.empty else parameter.default
            continue
        any_rank = any_rank or ANY_RANK in parts
        rank = next((part for part in parts if isinstance(part, int)), None)
        found = Input(name, rank, READS_VALUE in parts)
        if parameter.kind is Parameter.VAR_POSITIONAL:
            rest = found
        else:
            inputs.append(found)
    return RuleSignature(tuple(inputs), rest, attributes, defaults, any_rank)
