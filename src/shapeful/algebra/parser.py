"""Shape strings, as jaxtyping writes them. Expressions are read with `ast` and never run."""

import ast
import keyword
import operator
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Final, Literal

from shapeful.algebra.size import (
    ANY_AXES,
    MAX_NUMBER,
    MAX_TEXT,
    UNKNOWN,
    Size,
    Variadic,
    extreme,
    floor_divide,
    or_one,
    power,
    symbol,
    terms_of,
    variadic,
)
from shapeful.algebra.types import MAX_RANK, Dim, TensorType, tensor_of
from shapeful.errors import ShapeError

MAX_DEPTH: Final = 100
"""How deeply the operators of one size may nest."""
_WARNED_OF: Final = re.compile(r"\\|\b\d[\w.]*(and|else|for|if|in|is|not|or)")
"""Escapes and the like of `2in`, about which Python's parser would print a warning."""


class ShapeSyntaxError(ShapeError):
    """A shape string, or one size in it, is malformed."""


ARITHMETIC: Final[dict[str, Callable[[Size, Size], Size]]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": floor_divide,
    "%": lambda top, bottom: top - bottom * floor_divide(top, bottom),
    "**": power,
}
"""The operators that sizes may be written with. None of them raises."""
_SIGNS: Final = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
}  # fmt: skip


@lru_cache(maxsize=4096)
def parse_shape(text: str) -> TensorType:
    """The axes that a shape string declares, on a tensor of any dtype.

    `{name}` becomes a symbol whose name keeps the braces, apart from an axis called `name`.
    """
    tokens = text.split(maxsplit=MAX_RANK)
    try:
        if len(tokens) > MAX_RANK:
            raise ShapeSyntaxError(f"it has more than {MAX_RANK} axes")
        dims = [_parse_axis(token) for token in tokens]
        if sum(type(dim.size) is Variadic for dim in dims) > 1:
            raise ShapeSyntaxError("write at most one of `*name` and `...`")
    except ShapeSyntaxError as error:
        raise ShapeSyntaxError(f"Malformed shape {_quoted(text)}: {error}") from None
    return tensor_of(dims)


def _quoted(text: str) -> str:
    return '"' + repr(text if len(text) <= 80 else text[:77] + "...")[1:-1] + '"'


@lru_cache(maxsize=4096)
def _parse_axis(token: str) -> Dim:
    if len(token) > MAX_TEXT:
        raise ShapeSyntaxError(f"an axis is longer than {MAX_TEXT} characters")
    if token in ("...", "_*"):
        return Dim(ANY_AXES)
    if "," in token and "(" not in token:
        raise ShapeSyntaxError("separate axes with spaces, not commas")
    if "..." in token:
        raise ShapeSyntaxError("write `...` on its own, with spaces around it")
    if token[-1] in "+-*/%(," or token[0] in "+/%)":
        raise ShapeSyntaxError("write each size with no spaces inside it, such as `2*h+1`")
    found = re.fullmatch(r"([#*]*)(?:([^#*=][^=]*)=)?((?:_(?=[#*]))?[#*]*)([^=]+)", token)
    if not found:
        raise ShapeSyntaxError(f"write {_quoted(token)} as `Label=size`, such as `Channel=3`")
    marks, body = found[1] + found[3], found[4]
    # jaxtyping allows any comment before `=`. Only a name is a label.
    label = found[2] if found[2] and found[2].isidentifier() else None
    if len(marks) != len(set(marks)):
        raise ShapeSyntaxError(f"write `*` and `#` at most once in {_quoted(token)}")
    if "#" in body:
        raise ShapeSyntaxError("write `#` before the size, such as `#n`")
    anonymous = "_" in marks or (body[0] == "_" and body.isidentifier())
    if "*" in marks:
        if not body.isidentifier():
            raise ShapeSyntaxError("write a name after `*`, such as `*batch`")
        return Dim(ANY_AXES if anonymous else variadic("#" * ("#" in marks) + body), label)
    size = UNKNOWN if anonymous else parse_size(body)
    if isinstance(size, int) and size < 0:
        raise ShapeSyntaxError(f"a size cannot be {size}; write `_` for one that is not known")
    return Dim(or_one(size) if marks else size, label)


@lru_cache(maxsize=4096)
def parse_size(text: str) -> Size:
    """One size, such as `(h+1)//2`. Spaces are allowed."""
    if text.isidentifier():
        # Python's parser does the same to the names in an expression.
        return UNKNOWN if text == "_" else symbol(unicodedata.normalize("NFKC", text))
    if text.isdecimal() and len(text) < 20:
        return int(text)
    # A keyword, such as `in`, is a fine name for an axis.
    source = re.sub(r"\b[a-z]+\b", lambda m: m[0] + "__kw" * keyword.iskeyword(m[0]), text)
    return _size_of(parse_expression(source))


def parse_expression(text: str) -> ast.expr:
    """Python's syntax tree for the text, within the limits on length and nesting."""
    if len(text) > MAX_TEXT:
        raise ShapeSyntaxError(f"an expression is longer than {MAX_TEXT} characters")
    try:
        if _WARNED_OF.search(text):
            raise SyntaxError
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ShapeSyntaxError(f"{_quoted(text)} is not an expression such as `2*h+1`") from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree
    raise ShapeSyntaxError(f"an expression nests more than {MAX_DEPTH} deep")


def _axis_name(node: ast.expr) -> Size | None:
    match node:
        case ast.Name(id=name):
            bare = name.removesuffix("__kw")
            return UNKNOWN if name == "_" else symbol(bare if keyword.iskeyword(bare) else name)
        case ast.Set(elts=[inner]):
            return evaluate_size(inner, _argument_name)
    return None


def _argument_name(node: ast.expr) -> Size | None:
    """`{heads}`, `{self.width}`, `{x.shape[0]}` or `{len(names)}`."""
    text = ast.unparse(node)
    path = r"[^\W\d]\w*(\.[^\W\d]\w*|\[-?\d+\])*"
    return symbol("{" + text + "}") if re.fullmatch(rf"{path}|len\({path}\)", text) else None


def _size_of(node: ast.expr) -> Size:
    return evaluate_size(node, _axis_name)


def _within_limit(size: Size) -> Size:
    if any(abs(number) > MAX_NUMBER for number in terms_of(size).values()):
        raise ShapeSyntaxError("a number is too large for a size")
    return size


def evaluate_size(node: ast.expr, leaf: Callable[[ast.expr], Size | None]) -> Size:
    """Work out an arithmetic expression; `leaf` gives the value of each name in it."""
    match node:
        case ast.Constant(value=int(number)) if not isinstance(number, bool):
            return _within_limit(number)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -evaluate_size(operand, leaf)
        case ast.BinOp(op=ast.Div()):
            raise ShapeSyntaxError("write `//` for division, since sizes are whole numbers")
        case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _SIGNS:
            a, b = evaluate_size(left, leaf), evaluate_size(right, leaf)
            if b == 0 and isinstance(sign, ast.FloorDiv | ast.Mod):
                raise ShapeSyntaxError("a size is divided by 0")
            return _within_limit(ARITHMETIC[_SIGNS[type(sign)]](a, b))
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=[_, _, *_], keywords=[]):
            kind: Literal["min", "max"] = "min" if name == "min" else "max"
            sizes = [evaluate_size(arg, leaf) for arg in node.args]
            return reduce(lambda a, b: extreme(kind, a, b), sizes)
    size = leaf(node)
    if size is None:
        raise ShapeSyntaxError(
            f"{_quoted(ast.unparse(node))} is not a size: use names, whole numbers, "
            "`{argument}`, `+ - * // %`, `min` and `max`"
        )
    return size
