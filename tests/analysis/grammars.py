"""What random programs are made of.

`<X>` is drawn from the list X, `<B>` is a block of statements, and all the `$x` of one template
are the same draw from the list x. S is a statement, and P one that shows some state as a shape.
"""

from typing import NamedTuple


class Grammar(NamedTuple):
    array: str
    start: str
    rules: dict[str, list[str]]


_BLOCKS = [
    *["if <C>:\n <B>", "if <C>:\n <B>\nelse:\n <B>"] * 2,
    "if <C>:\n <B>\nelif <C>:\n <B>",
    "if <C>:\n <B>\n <exit>",
    "if <C>:\n <exit>",
    "for _ in range(2):\n <B>",
    "for i in range(<I>):\n <B>",
    "for j in (1, 2):\n <B>",
]

# I is an int, C a condition, L a list of ints, G any iterable of them, D a dict, O a box, F a
# function and N a list of lists. The lists in lower case hold names.
_STATE = {
    "i": ["i", "j"], "l": ["xs", "ys"], "d": ["d", "e"], "o": ["p", "q"], "f": ["f", "g"],
    "K": ["'u'", "'v'", "'w'", "'u'", "'v'", "('u' if <C> else 'w')", "<I>"],
    "X": ["0", "-1", "1", "0", "-1", "<I> % 2"],
    "open": ["n", "k", "h"],
    "I": [
        *["<i>", "1", "2", "3", "5", "len(<L>)", "<L>[<X>]", "<O>.size", "<D>[<K>]"] * 3,
        "<open>", "<open>", "<open>", "(<I> + <I>)", "(<I> - <I>)", "(<I> * 2)", "(<I> // 2)",
        "(<I> // <I>)", "(<I> % 3)", "(<I> % <I>)", "-<I>", "abs(<I>)", "(<I> >> 1)", "(<I> & 3)",
        "min(<I>, <I>)", "max(<I>, <I>)", "int(<I> * 1.5)", "int(<I> / 3)", "int(<I> * 0.7)",
        "round(<I> / 2)", "math.ceil(<I> / 3)", "math.floor(<I> / <I>)", "divmod(<I>, 2)[<X>]",
        "(<I> if <C> else <I>)", "(<I> or <I>)", "(<I> and <I>)", "int(<C>)", "(<C>) + 1",
        "sum(<G>)", "max(<G>, default=0)", "min(<L>)", "len(set(<G>))", "<L>.count(<I>)",
        "<L>.pop()", "<L>.index(<I>)", "next(iter(<G>), 0)", "next(it, 4)", "next(it)",
        "<D>.get(<K>, <I>)", "len(<D>)", "<D>.pop(<K>, 0)", "<D>.setdefault(<K>, <I>)",
        "<O>.area", "len(<O>)", "<O>[<X>]", "<O>.scale", "getattr(<O>, 'tag', <I>)", "<F>(<I>)",
        "half(<I>)", "twice(<I>)", "depth(<I>)", "even(<I>)", "push(<L>, <I>)", "bump(<D>, <K>)",
        "total(<I>, *<G>)", "total(<I>, by=2, **{'z': 1})", "total(*<L>)", "pick(<C>, <I>, <I>)",
        "Config(<I>).padded", "Config(1, extra=<L>).padded", "Point(<I>).x", "Point(1, <I>)[<X>]",
        "dataclasses.replace(Config(<I>), step=<I>).padded", "pick(<C>, *Mode).value",
        "Mode.WIDE * <I>", "(i := <I>)", "len(<N>)", "(maybe or 2)", "hidden(<F>, <I>)", "COUNT",
        "tick()", "same(<I>)", "functools.reduce(operator.add, <G>, 0)", "len(view)",
    ],
    "C": [
        "flag", "not flag", "flag", "<I> % 2 == 0", "<I> > <I>", "<I> <= <I>", "<I> == <I>",
        "<I> != <I>", "1 < <I> < 6", "(<C> and <C>)", "(<C> or <C>)", "not (<C>)", "bool(<L>)",
        "<I> in <L>", "<K> in <D>", "<L> == <L>", "<l> is <l>", "<o> is <o>", "maybe is None",
        "isinstance(<O>, Crate)", "hasattr(<O>, 'tag')", "any(x > 2 for x in <G>)", "all(<G>)",
        "hidden(bool, <C>)", "<D> == <D>", "type(<O>) is Box",
    ],
    "L": [
        *["<l>"] * 12, "[<I>]", "[<I>, <I>]", "[]", "list(<G>)", "sorted(<G>)", "(<L> + <L>)",
        "([<I>] * <I>)", "<L>[1:]", "<L>[:<I>]", "<L>[::-1]", "<L>.copy()", "[*<G>, <I>]",
        "[x + <I> for x in <G>]", "[x for x in <G> if x > <I>]", "[<I> for _ in <G> for _ in <L>]",
        "(<L> if <C> else <L>)", "(<L> or <L>)", "pick(<C>, <L>, <L>)", "<O>.items", "<N>[<X>]",
        "<N>[<X>]", "same(<L>)", "SHARED",
    ],
    "N": [
        *["rows"] * 6, "[<L>, <L>]", "([<L>] * 2)", "[<L> for _ in <G>]", "copy.deepcopy(rows)",
        "(rows + [<L>])", "sorted(rows, key=len)",
    ],
    "G": [
        *["<L>"] * 6, "range(<I>)", "range(<I>, <I>)", "range(<I>, 0, -2)", "(<I>, <I>)", "it",
        "reversed(<L>)", "steps(<I>)", "logged(<l>, <I>)", "guarded(<O>)", "Countdown(<I>)",
        "(x * <I> for x in <G>)", "map(<F>, <G>)", "filter(None, <G>)", "<D>.values()", "view",
        "(x + y for x, y in zip(<G>, <G>))", "(x * y for x, y in enumerate(<G>))", "<O>",
        "itertools.chain(<G>, <G>)", "itertools.islice(<G>, 2)", "itertools.accumulate(<G>)",
        "Point(<I>, <I>)", "iter(<L>)",
    ],
    "D": [
        *["<d>"] * 10, "{<K>: <I>}", "{'v': <I>, 'u': <I>}", "{**<D>, <K>: <I>}", "(<D> | <D>)",
        "dict(<D>, w=<I>)", "{key: x + 1 for key, x in <D>.items()}", "dict(zip('uv', <G>))",
        "(<D> if <C> else <D>)", "<D>.copy()", "same(<D>)",
    ],
    "O": [
        *["<o>"] * 10, "Box(<I>)", "Crate(<I>)", "<O>.of(<I>)", "<O>.grow()", "copy.copy(<O>)",
        "copy.deepcopy(<O>)", "(<O> if <C> else <O>)", "boxes[<X>]",
    ],
    "F": [
        *["<f>"] * 6, "half", "(lambda x: x + <I>)", "(lambda x, y=<I>: x * y)", "counter(<I>)",
        "functools.partial(total, <I>)", "functools.partial(push, <L>)", "<O>", "plus_one(<F>)",
        "(<F> if <C> else <F>)",
    ],
    "error": ["ValueError", "KeyError", "Exception", "(IndexError, ArithmeticError)", "Refused"],
    "exit": ["break", "continue", "return <I>", "raise Refused(<I>)", "raise KeyError", "break"],
    "P": [
        "y = np.empty((i + 99, j + 99))", "y = np.empty(<I> + 99)", "y = np.empty(<I> + 99)",
        "y = np.empty((len(xs), len(ys)))", "y = np.empty((p.size + 99, q.size + 99))",
        "y = np.empty((len(d), d.get('u', 0) + 99))", "y = np.empty(<l>[<X>] + 99)",
        "y = np.empty(len($l)) + np.empty(len(list($l)))", "y = np.empty(<i> + 99) + y[:1]",
        "y = np.empty(<I> + 99) + np.empty(<I> + 99)", "y = np.empty(list(<d>.values())[0] + 99)",
    ],
    "S": [
        *["<P>"] * 10, *["<i> = <I>", "<l> = <L>", "<L>.append(<I>)"] * 3, "<i> += <I>",
        "<i> += 1", "i, j = j, i", "i, *<l> = <G>", "i, j = <G>", "<l> += tuple(<G>)", "<l> *= 2",
        "<L>.extend(list(<G>))", "<L>.insert(<X>, <I>)", "<L>[<X>] = <I>", "<L>[<X>] += 1",
        "del <L>[<X>]", "<L>[1:] = <L>", "<l>.clear()", "<l>.sort()", "<l>.reverse()",
        "<l>.remove(<I>)", "rows = <N>", "rows.append(<L>)", "rows[<X>] = <L>", "<d> = <D>",
        "<D>[<K>] = <I>", "<D>[<K>] = <I>", "del <D>[<K>]", "<D>.update(<D>)", "<d> |= <D>",
        "view = <D>.values()", "<o> = <O>", "<o> = <O>", "<O>.size = <I>", "<O>.area = <I>",
        "<O>.grow(<I>)", "<O>.tag = <I>", "<O>.items = <L>", "setattr(<O>, 'size', <I>)",
        "boxes.append(<O>)", "<f> = <F>", "<F>(<I>)", "it = iter(<G>)", "it = iter(<G>)",
        "maybe = <I> if <C> else None", "hidden(push, <L>, <I>)", "hidden(Box.grow, <O>)",
        "assert <C>", "<i> = <I>", "if maybe is not None:\n <i> = maybe", *_BLOCKS,
        *["for <i> in <G>:\n <B>"] * 3, "for <i> in <G>:\n <B>\nelse:\n <B>",
        "for <l> in <N>:\n <B>", "for <o> in boxes:\n <B>", "for i, j in zip(<G>, <G>):\n <B>",
        "for i, j in enumerate(<G>):\n <B>", "for key, <i> in <D>.items():\n <B>",
        "while $i < <I>:\n $i += 2\n <B>", "while <C>:\n <B>\nelse:\n <B>",
        "while $l:\n <i> = $l.pop()\n <B>", "while True:\n <B>\n if <C>:\n  break",
        *["try:\n <B>\n <risk>\n <B>\nexcept <error>:\n <B>"] * 2,
        "try:\n <risk>\nexcept <error>:\n <B>\nelse:\n <B>\nfinally:\n <B>",
        "try:\n <B>\nfinally:\n <B>",
        "try:\n <B>\n <risk>\nexcept Refused as error:\n <i> = error.amount",
        "try:\n try:\n  <risk>\n except <error>:\n  <B>\n  raise\nexcept Exception:\n <B>",
        "try:\n try:\n  <risk>\n finally:\n  <B>\nexcept Exception:\n <B>",
        "with <manager>:\n <B>", "with <manager>:\n <B>\n <risk>\n <B>",
        "with <manager>, <manager>:\n <B>",
        "match <I>:\n case 1 | 2:\n  <B>\n case <i> if <C>:\n  <B>",
        "match <L>:\n case [i]:\n  <B>\n case [i, j, *<l>]:\n  <B>",
        "match <D>:\n case {'w': <i>}:\n  <B>\n case _:\n  <B>",
        "match <O>:\n case Crate(size=<i>):\n  <B>\n case Box(size=2):\n  <B>",
        "match Point(<I>, <I>):\n case Point(2, <i>):\n  <B>\n case (i, j):\n  <B>",
        *["def $f(x):\n <nonlocal>\n <B>\n return x + <I>\n<i> = $f(<I>)"] * 2,
        "def made():\n <nonlocal>\n <B>\n yield <I>\n <B>\n yield <I>\nit = made()\n<i> = next(it)",
        "def made():\n <nonlocal>\n <B>\n yield <I>\n <B>\nfor <i> in made():\n <B>",
        "class Own(Box):\n scale = <I>\n def grow(self, by=<I>):\n  return <O>\n<o> = Own(<I>)",
    ],
    "nonlocal": ["nonlocal i, j, xs, ys, d, e, p, q, f, g, it, rows, maybe, view, y"],
    "risk": [
        "<i> = even(<I>)", "<i> = <D>[<K>]", "<i> = <L>[<I>]", "<i> = 6 // <I>", "assert <C>",
        "hidden(even, <I>)", "if <C>:\n <exit>", "<l>.pop()", "del <d>[<K>]", "i, j = <G>",
        "<l>.remove(<I>)", "<i> = max(<G>)", "<i> = next(it)", "<i> = <O>.tag",
        "hidden(lambda: even(push(<l>, 1)))", "y = np.empty(<I>) + np.empty(3)",
    ],
    "manager": [
        "<O>", "<O> as <o>", "resized(<O>, <I>) as <i>", "forgiving(<L>)",
        "contextlib.suppress(<error>)", "contextlib.nullcontext(<I>) as <i>",
    ],
}  # fmt: skip
_STATE_START = """\
n, h, w = a.shape
i, j, maybe = 2, 3, None
xs, ys = [1, 2, 3], [4]
rows = [[2], xs]
d, e = {"u": 1, "v": 2}, {"w": 3}
p, q = Box(2), Crate(3)
boxes = [p, Box(5)]
f, g = half, counter(0)
it, view = iter((5, 6, 7)), d.values()
y = np.empty(1)
"""


def _without(rules, *words):
    return {
        kind: [each for each in choices if not any(word in each for word in words)]
        for kind, choices in rules.items()
    }


# Nearly every condition is open, so that most values have been through a join.
_FORKED = _without(_STATE, "same(", "COUNT", "tick") | {
    "C": ["flag", "not flag", "k > 2", "n % 2", "h > n", "flag and k", "i > k", "<l> is <l>"],
    "P": [
        "y = np.empty((i + 99, j + 99, len(xs), len(ys)))",
        "y = np.empty((p.size + 99, q.size + 99, len(p), len(d), len(e), len(rows), 0))",
        "y = np.empty((<L>[<X>] + 99, <I> + 99, len(rows[<X>]), <d>.get(<K>, 0) + 99, 0))",
        "y = np.empty(<i> + 99) + np.empty(<I> + 99)",
    ],
}
_FORKED["S"] = _FORKED["S"] + 8 * [
    "if <C>:\n <change>\nelse:\n <change>", "for _ in range(<open>):\n <change>\n <change>",
    "<change>", "<change>", "<change>",
]  # fmt: skip
_FORKED["change"] = [
    "<l> = <L>", "<l> = <l>", "<L>.append(<I>)", "<l>[:] = [2, 2]", "<o> = <O>", "<d> = <D>",
    "<o>.size = 2", "<O>.items = <l>", "<d>[<K>] = 2", "<d>.clear()", "rows.append(<L>)",
    "rows = <N>", "<i> = 2", "boxes.append(<O>)", "boxes[<X>].size = <I>", "it = iter(<G>)",
    "<i> = next(it, 2)", "rows[<X>].append(2)",
]  # fmt: skip


# T is an array, X an axis and Z a subscript.
_ARRAYS = {
    "I": [
        "i", "j", "k", "i", "j", "1", "2", "3", "len(<v>)", "<v>.shape[<X>]", "(<I> + <I>)",
        "(<I> - 1)", "(<I> * 2)", "(<I> // 2)", "(<I> % 3 + 1)", "half(<I>)", "min(<I>, <I>)",
        "math.ceil(<I> / 3)", "int(<I> * 1.5)", "Config(<I>).padded", "Config(1, <I>).step",
        "len(parts)", "(<I> if flag else <I>)",
    ],
    "X": ["0", "1", "-1", "-2"],
    "Z": [
        ":", "0", "-1", "None", "1:", ":-1", "::2", "1::2", "::-1", ":<I>", "<I>:", "-<I>:",
        "<I>:<I>", "i : i + 1", "i * 2 : i * 2 + 2", "i - 1 : i",
    ],
    "v": ["a", "b", "c"],
    "T": [
        "<v>", "<v>.T", "<v>[<Z>]", "<v>[<Z>, <Z>]", "<v>[..., <Z>]", "(<T> + <T>)", "($v * $v)",
        "(<T> @ <T>)", "($v.T @ $v)", "$v.reshape(len($v), -1)", "$v.reshape(-1, 2)",
        "<T>.reshape(<v>.shape)", "(<T> if flag else <T>)", "parts[0]", "parts[-1]",
        "[<T>, <T>][1]", "pick(<C>, <T>, <T>)",
    ],
    "C": [
        "flag", "not flag", "<I> % 2 == 0", "<I> > <I>", "<I> == <I>", "<v>.ndim == 2",
        "<v>.shape == <v>.shape", "flag and len(<v>) % 2",
    ],
    "exit": ["break", "continue"],
    "P": ["y = <T>", "y = <v>"],
    "S": [
        *["<v> = <T>"] * 12, "<P>", *["i = <I>", "j = <I>", "parts.append(<T>)"] * 2, "j += <I>",
        "i, j = j, i", "*_, j = <v>.shape", "parts = [<T>]", "a, b = b, a", *_BLOCKS,
        "for i in range(len(<v>)):\n <B>", "for c in [<T>, <T>]:\n <B>", "for b in <v>:\n <B>",
    ],
}  # fmt: skip
_ARRAYS_START = "i, j = b.shape\nparts = [a]\n"
_TENSORS = [
    "op.Concat($v, $v, axis=<X>)", "op.Concat(<T>, <T>, axis=<X>)", "op.Flatten(<T>)",
    "op.ReduceSum(<T>, (<X>,), keepdims=False)", "op.ReduceMax(<T>, [<X>])",
    "op.Pad(<T>, (1, <I>), axes=(<X>,))", "op.Split(<T>, axis=<X>, num_outputs=2)[1]",
    "op.MaxPool(<T>, kernel_shape=(2,), strides=(2,))", "sf.zeros((<I>, <I>))", "odd_rows(<T>)",
    "first_half(op.Concat($v, $v, axis=-1))",
    "widen(<T>)", "widen(<T>, <I>)", "flip(<T>)", "op.Concat(*parts, axis=<X>)",
    "op.Concat(*[<v>[<Z>] for i in range(<I>)], axis=<X>)", "op.Concat(*[<v>] * <I>, axis=0)",
    "sf.ones([size // 2 + 1 for size in <v>.shape])", "op.Tile($v, [2] * $v.ndim)",
]  # fmt: skip
_NUMPY = [
    "np.concatenate([$v, $v], <X>)", "np.concatenate((<T>, <T>), axis=<X>)", "<T>.sum(<X>)",
    "<T>.max(<X>, keepdims=True)", "np.pad(<T>, <I>)", "np.split(<T>, 2, <X>)[1]",
    "np.zeros((<I>, <I>))", "np.stack(parts)", "np.concatenate(parts, <X>)", "<T>.ravel()",
    "np.array([<v>[<Z>] for i in range(<I>)])", "np.stack([<v>] * <I>, <X>)", "sum(parts)",
    "np.ones([size // 2 + 1 for size in <v>.shape])", "np.tile($v, [2] * $v.ndim)",
    "np.array([row for row in <v>])", "np.array(<v>.tolist())", "np.zeros(<v>.shape[1:] + (<I>,))",
]  # fmt: skip
_IN_PLACE = ["<v> += <T>", "<v>.shape = -1", "parts[-1].shape = (1, -1)", "<v>[<Z>] = 1"]

GRAMMARS = {
    "known": Grammar(
        "np.ndarray",
        _STATE_START,
        _without(_STATE, "flag", "<open>", "hidden", "same(", "COUNT", "SHARED", "tick"),
    ),
    "open": Grammar("np.ndarray", _STATE_START, _STATE),
    "forked": Grammar("np.ndarray", _STATE_START, _FORKED),
    "numpy": Grammar(
        "np.ndarray",
        _ARRAYS_START,
        _ARRAYS | {"T": _ARRAYS["T"] + _NUMPY, "S": _ARRAYS["S"] + _IN_PLACE},
    ),
    "tensors": Grammar("Tensor", _ARRAYS_START, _ARRAYS | {"T": _ARRAYS["T"] + _TENSORS}),
}
