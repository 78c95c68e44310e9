"""What a model needs of its inputs' sizes, beyond the shapes that it declares.

A U-Net that halves an image and doubles it again declares `"n 3 h w"`, but runs only if `h` is
even. That is the condition `h%2 == 0`. Its symbols are the inputs' own names for their axes,
`x.shape[2]` for an axis that has no name, and `{k}` for the value of the integer input `k`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Final, Literal, NamedTuple

from shapeful.algebra.comparison import Comparison, Sizes, put_in
from shapeful.algebra.facts import current_facts
from shapeful.algebra.parser import ShapeSyntaxError, parse_size
from shapeful.algebra.size import UNKNOWN, Size, symbol, symbols_of
from shapeful.algebra.types import TensorType, ValueType
from shapeful.signatures.names import identifiers

MAX_CONDITIONS: Final = 256
"""The engine still refuses what breaks a further one, and the refusal is explained."""

_COMPARISON: Final = re.compile(r"([^=!<>]+)(==|!=|<=|>=|<|>)([^=!<>]+)")


class Condition(NamedTuple):
    options: tuple[Comparison, ...]
    """One must hold. For a node, the first is what is meant, and the rest allow a broadcast."""
    origin: str
    """What needs it, in words."""
    kind: Literal["node", "subgraph", "stated"] = "node"
    """A `node` cannot run without it, unless a tensor is empty. In a `subgraph`, the node may never
    be reached. A `stated` one always holds, even where an engine would give some result."""

    @property
    def symbols(self) -> frozenset[str]:
        return frozenset[str]().union(*(each.symbols for each in self.options))

    def is_broken_by(self, sizes: Sizes) -> bool:
        """Sizes that are symbols break it only if none of their values fits."""
        facts = current_facts()
        return all(each.given(sizes).decided_by(facts) is False for each in self.options)


def axis_name(position: int, input_name: str, axis: int) -> str:
    """The symbol for an axis of the input at this position."""
    plain = input_name.isidentifier() and input_name.isprintable()
    return f"{input_name if plain else f'inputs[{position}]'}.shape[{axis}]"


def value_name(input_name: str) -> str:
    """The symbol for the value of an input that is one integer."""
    return "{" + identifiers([input_name], "input")[0] + "}"


def required_by_export(requires: str, inputs: Mapping[str, ValueType]) -> Iterator[Condition]:
    """Read the `requires` that `sf.export` puts in the metadata, such as `n == m; {k} >= 0`.

    Another tool may use that key, so a clause that is not about these inputs is passed over.
    """
    spellings = _spellings(inputs)
    for clause in requires.split(";"):
        with suppress(ShapeSyntaxError):
            options = tuple(_comparison(each, spellings) for each in clause.split(" or "))
            yield Condition(options, "the exported function", "stated")


def _spellings(inputs: Mapping[str, ValueType]) -> dict[str, Size]:
    found: dict[str, Size] = {}
    for position, (name, x) in enumerate(inputs.items()):
        if not isinstance(x, TensorType) or x.variadic_at is not None:
            continue
        if not x.shape:
            found[value_name(name)] = symbol(value_name(name))
        for axis, size in enumerate(x.shape):
            own = axis_name(position, name, axis)
            found["{" + own + "}"] = symbol(own) if size is UNKNOWN else size
            found |= {each: symbol(each) for each in symbols_of(size)}
    return found


def _comparison(text: str, spellings: Sizes) -> Comparison:
    # The parser takes `x.shape[0]` only in braces, and a record's `?a.n` is declared as `a_n`.
    text = re.sub(r"(?<![{\w])(\w+(\[\d+\])?\.shape\[\d+\])", r"{\1}", text)
    text = re.sub(r"\?[^\W\d][\w.]*", lambda found: identifiers([found[0]], "size")[0], text)
    text = re.sub(r"\{([\w.]+)\}", lambda found: value_name(found[1]), text)
    if parts := _COMPARISON.fullmatch(text):
        left, right = (put_in(parse_size(side.strip()), spellings) for side in parts.group(1, 3))
        if UNKNOWN not in (left, right):
            return Comparison(left, parts[2], right)
    raise ShapeSyntaxError(f"{text!r} is not a comparison of the inputs' sizes")
