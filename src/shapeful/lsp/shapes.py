"""The shapes to show: after assignments, and for whatever is under the cursor.

A line can be reached with several shapes. It shows those that follow from its function's own
annotations if they are complete, and otherwise those that the callers give it:

    def flatten(x):
        y = x.reshape(len(x), -1)    # Float32 "n 784" | Float32 "8 12"
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Final, NamedTuple, TypeAlias

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES
from shapeful.algebra.types import join, size_text
from shapeful.analysis.report import Caller, Contents, Held, Other, Seen, Span
from shapeful.lsp.text import Position, Range
from shapeful.lsp.view import View

Spell: TypeAlias = Callable[[Seen], str]
_MOST_ALTERNATIVES: Final = 3
"""In a hint. More than these are joined into what they have in common."""
_MOST_IN_A_HOVER: Final = 12


class Hint(NamedTuple):
    place: Range
    """What it describes. It is shown at the end."""
    lines: list[str]


def hints(
    view: View, from_callers: Iterable[Contents] = (), *, returns: bool = False
) -> list[Hint]:
    """One for each statement that assigns arrays, and with `returns` for each that returns some.

    `from_callers` are this file's contents as the analyses of other files reached them.
    """
    anchors = _anchors(view.text.tree)
    labels: dict[_Anchor, dict[str, list[str]]] = defaultdict(dict)
    named = (each for each in (*view.contents, *from_callers) if each.name)
    for span, name, by_caller in _merged(named):
        around = [x for x in anchors.get(span.line, ()) if x.place.holds((span.line, span.column))]
        if around and (returns or name != "return"):
            label = " | ".join(_alternatives(_chosen(by_caller), _as_hint, _MOST_ALTERNATIVES))
            if label:
                labels[around[-1]].setdefault(label, []).append(name)
    found = []
    for (place, has_several_names), by_label in labels.items():
        each_named = (f"{', '.join(names)}: {label}" for label, names in by_label.items())
        found.append(Hint(place, ["; ".join(each_named if has_several_names else by_label)]))
    return sorted(found, key=lambda hint: hint.place.end)


def hover(view: View, position: Position, from_callers: Iterable[Contents] = ()) -> Hint | None:
    """The innermost array or size at the position. A function's name stands for its call."""
    here = (x for x in (*view.contents, *from_callers) if Range.of(x.span).holds(position))
    found = {Range.of(each.span): each.by_caller for each in _merged(here)}
    for place in _places_meant(view.text.tree, position):
        held = _chosen(found.get(place, {}))
        if lines := _alternatives(held, str, _MOST_IN_A_HOVER) or _sizes(held):
            return Hint(place, lines)
    return None


def describe(held: Sequence[Held], spell: Spell, *, plain: bool = False) -> str | None:
    """A type that is true of all the values, if they are arrays or hold some.

    With `plain`, it may also be one such as `int`, as the other items of a tuple are.
    """
    given = [each for each in held if each.kind != "None"]
    optional = " | None" * (len(given) < len(held))
    if len({each.kind for each in given}) != 1:
        return "None" if plain and held and not given else None
    kind = given[0].kind
    others = [each for each in given if isinstance(each, Other)]
    if not others:
        return spell(Seen(kind, join([x.type for x in given if isinstance(x, Seen)]))) + optional
    if kind not in ("tuple", "list"):
        return kind + optional if plain and kind else None
    if kind == "tuple" and all(each.size == len(others[0].items) for each in others):
        columns = [[*chain(*x)] for x in zip(*(each.items for each in others), strict=True)]
        parts = [describe(column, spell, plain=True) for column in columns]
        if not all(parts) or not any(describe(column, spell) for column in columns):
            return None
        return f"tuple[{', '.join(filter(None, parts))}]{optional}"
    inner = describe([item for each in others for item in chain(*each.items)], spell)
    return inner and f"{kind}[{inner}{', ...' * (kind == 'tuple')}]{optional}"


def _merged(contents: Iterable[Contents]) -> list[Contents]:
    """One for each place, in the order of the text."""
    found: dict[Span, Contents] = {}
    for span, name, by_caller in contents:
        whole = found.setdefault(span, Contents(span, name, {})).by_caller
        whole |= {caller: whole.get(caller, []) + held for caller, held in by_caller.items()}
    return [found[span] for span in sorted(found)]


def _chosen(by_caller: Mapping[Caller, list[Held]]) -> list[Held]:
    """A caller that knows little of its own arguments gives way to those that know all."""
    alone = by_caller.get(None, [])
    if alone and all(map(_is_complete, alone)):
        return alone
    called = [held for caller, held in by_caller.items() if caller]
    complete = [held for held in called if all(map(_is_complete, held))]
    telling = [held for held in called if any(map(says_something, held))]
    given = [*chain(*(complete or telling))]
    return given if complete or (given and _known_axes(given) >= _known_axes(alone)) else alone


def _known_axes(held: list[Held]) -> int:
    """How many all the arrays agree on."""
    arrays = [each.type for each in held if isinstance(each, Seen) and says_something(each)]
    return sum(size_text(x) not in ("_", "...") for x in join(arrays).shape) if arrays else 0


def _is_complete(held: Held) -> bool:
    if isinstance(held, Seen):
        return not {"_", "..."} & set(map(size_text, held.type.shape))
    is_known = held.kind != "" and (held.kind != "int" or size_text(held.size) != "_")
    return is_known and all(map(_is_complete, chain(*held.items)))


def says_something(held: Held) -> bool:
    if isinstance(held, Seen):
        return held.type.shape != (ANY_AXES,) or held.type.dtype != dtypes.ANY
    is_size = held.kind == "int" and _is_complete(held)
    return is_size or any(map(says_something, chain(*held.items)))


def _alternatives(held: Sequence[Held], spell: Spell, most: int) -> list[str]:
    """Each distinct type, or what they have in common if they are many or partly unknown."""
    telling = [each for each in held if says_something(each)]
    labels = [*dict.fromkeys(filter(None, (describe([each], spell) for each in telling)))]
    if len(labels) > most or not all(map(_is_complete, telling)):
        common = describe(telling, spell)
        labels = [common] if common else labels[:most] + ["..."] * (len(labels) > most)
    rest = {"None" if x.kind == "None" else "..." for x in held if not says_something(x)}
    return labels and labels + sorted(rest - set(labels), reverse=True)


def _as_hint(seen: Seen) -> str:
    tensor = seen.type
    words = (dtypes.marker_of(tensor.dtype), tensor.denotation, f'"{tensor.shape_text()}"')
    return " ".join(filter(None, words))


def _sizes(held: Sequence[Held]) -> list[str]:
    """For an int, or a tuple of ints such as `x.shape`."""
    lines = []
    for value in filter(says_something, held):
        if isinstance(value, Other) and value.kind == "int":
            lines.append(f'size "{size_text(value.size)}"')
        elif isinstance(value, Other) and value.kind == "tuple":
            items = chain(*value.items)
            sizes = [size_text(x.size) for x in items if isinstance(x, Other) and x.kind == "int"]
            if value.size == len(sizes) == len(value.items):
                lines.append(f'sizes "{" ".join(sizes)}"')
    return [*dict.fromkeys(lines)][:_MOST_IN_A_HOVER]


class _Anchor(NamedTuple):
    """A piece of text that assigns names, and that their hint follows."""

    place: Range
    has_several_names: bool


def _anchors(tree: ast.Module | None) -> dict[int, list[_Anchor]]:
    """Those that touch each line, outermost first."""
    found = defaultdict(list)
    for node in ast.walk(tree) if tree else ():
        match node:
            case ast.Assign(targets=targets):
                place = Range.of(node)
            case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr() | ast.Return():
                place, targets = Range.of(node), []
            case (
                ast.For(target=target)
                | ast.AsyncFor(target=target)
                | ast.withitem(optional_vars=ast.expr() as target)
            ):
                place, targets = Range.of(target), [target]
            case _:
                continue
        unpacks = any(isinstance(each, ast.Tuple | ast.List) for each in targets)
        for line in range(place.start[0], place.end[0] + 1):
            found[line].append(_Anchor(place, unpacks or len(targets) > 1))
    return found


def _places_meant(tree: ast.Module | None, position: Position) -> Iterator[Range]:
    """The innermost expression or parameter at the position, then the call that it names."""
    here = [
        node
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, ast.expr | ast.arg) and Range.of(node).holds(position)
    ]
    parameters = [node for node in here if isinstance(node, ast.arg)]
    node = (parameters or here or [None])[-1]
    if node is None or isinstance(node, ast.Constant):
        return
    yield Range.of(node)
    for call in reversed(here):
        if isinstance(call, ast.Call) and node in (call.func, getattr(call.func, "value", None)):
            yield Range.of(call)
