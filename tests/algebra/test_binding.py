from itertools import permutations, product
from random import Random

import numpy as np
import pytest

from shapeful.algebra import dtypes
from shapeful.algebra.binding import Binding
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import stretched, substitute
from shapeful.errors import DenotationError, DTypeError, ShapeError, TensorTypeError


def bind(*pairs):
    """Each pair is "declared: actual", for the arguments x, y, z and w."""
    shapes = [map(parse_shape, pair.split(":")) for pair in pairs]
    return Binding().match((name, *pair) for name, pair in zip("xyzw", shapes, strict=False))


def result(pairs, returned=""):
    """The return shape, or None for a refusal. It must be the same in every order."""
    found = set()
    for order in permutations(pairs):
        try:
            found.add(bind(*order).apply(parse_shape(returned)).shape_text())
        except TensorTypeError:
            found.add(None)
    assert len(found) == 1, (pairs, found)
    return found.pop()


@pytest.mark.parametrize(
    ("pairs", "returned", "expected"),
    [
        (["n d: d n", "d m: n 4"], "n m", "d 4"),
        (["n: a", "n: b"], "n", None),
        (["n: _", "n: 3"], "n", "3"),
        (["n: _", "n: 3", "n: 4"], "n", None),
        (["2*k: 8"], "k", "4"),
        (["2*k: 7"], "k", None),
        (["2*k: 2*d+2"], "k", "d+1"),
        (["2*k: d"], "k", None),
        (["k+3: 2"], "k", None),
        (["p+t: 9", "p: 2"], "t", "7"),
        (["p+t: a+b", "t: b"], "p", "a"),
        (["p+t: 9"], "p 2*p+2*t+1", "_ 19"),
        (["2*p+2*t: 8"], "p+t", "4"),
        (["2*p+2*t: 7"], "", None),
        (["2*p+2*t: 8", "p+t: 5"], "", None),
        (["p+t+5: 3"], "", None),
        (["p+t: 9", "p-t: 1"], "p t", "5 4"),
        (["p+t: 9", "p-t: 2"], "", None),
        (["p+t: a+b", "p+2*t: a+2*b"], "p t", "a b"),
        (["p+t: 3", "2*t: 8", "p: _"], "", None),
        (["h*d: 12", "h: 3"], "d", "4"),
        (["h*d: 12", "h: 5"], "", None),
        (["n: 2", "n*(p+t): 10"], "p+t", "5"),
        (["h//2: 4"], "h h//2+1", "_ 5"),
        (["h//2: 4", "h: 9"], "h", "9"),
        (["h//2: 4", "h: 10"], "", None),
        (["h//2: 4", "h//2: 5"], "", None),
        (["#n: 1", "n: 5"], "n", "5"),
        (["#n: 1", "#n: 5", "#n: 4"], "", None),
        (["#n: 5", "n: 1"], "", None),
        (["#n: 1"], "n", "_"),
        (["n d: 0 3", "n: 0"], "d n", "3 0"),
        (["2*k: 0"], "k+1", "1"),
        (["n: 0", "n*k: 0"], "k", "_"),
        (["n: 0", "n*k: 5"], "", None),
        (["*b d: 2 3 4", "*b: 2 3"], "d *b", "4 2 3"),
        (["*b d: 4", "*b: "], "*b d", "4"),
        (["*b: 2 3", "*b: 3"], "", None),
        (["*b: _ 3", "*b: 2 _"], "*b", "2 3"),
        (["*b d: *x t 8"], "*b 2*d", "*x t 16"),
        (["*b: *x _", "*b: *x 3"], "*b", "*x 3"),
        (["*b: ...", "*b: *x", "*b: *y"], "", None),
        (["*b: ...", "*b: 2 3"], "*b", "2 3"),
        (["*b d: ..."], "*b d", "... _"),
        (["... d: 2 3", "... d: 3"], "... d", "... 3"),
        (["*#b: 2 1", "*#b: 3"], "*#b", "2 3"),
        (["*#b: 1 3", "*b: 4 2 3"], "*b", "4 2 3"),
        (["*#b: 2 3", "*b: 3"], "", None),
        (["*#b: 2", "*#b: 1", "*#b: 3"], "", None),
        (["n d: Batch=2 3"], "d n", "3 Batch=2"),
        (["n: Batch=2", "n: Time=2"], "n", "2"),
        (["_ 3: Batch=2 Channel=3"], "_ 3", "_ 3"),
        (["Batch=n: 2"], "Time=n", "Time=2"),
        (["Batch=n: Time=2"], "", None),
        (["*b: Batch=2", "*b: 2"], "*b", "Batch=2"),
        (["*b: Batch=2", "*b: Time=2"], "", None),
    ],
)
def test_in_every_order(pairs, returned, expected):
    assert result(pairs, returned) == expected


PATTERNS = ["p", "t", "#p", "#t", "2*p", "t+1", "3*t-2", "p+t", "p+2*t", "2*p+2*t", "p-t", "3"]


def test_accepts_exactly_when_some_numbers_fit():
    random, verdicts = Random(0), []
    points = [{"p": p, "t": t} for p, t in product(range(20), repeat=2)]
    table = {
        text: np.array([substitute(stretched(parse_shape(text).shape[0]), at) for at in points])
        for text in [*PATTERNS, "3*p+t"]
    }
    for _ in range(600):
        truth = 20 * random.randint(0, 3) + random.randint(0, 3)
        axes = [
            (text, max(0, int(table[text][truth]) + random.choice([0, 0, 0, 1, -1])))
            for text in random.choices(PATTERNS, k=random.randint(1, 3))
        ]
        fits = np.all([(table[t] == size) | (t[0] == "#" and size == 1) for t, size in axes], 0)
        found = result([f"{text}: {size}" for text, size in axes], "p t 3*p+t")
        assert (found is not None) == fits.any(), axes
        for text, size in zip(("p", "t", "3*p+t"), (found or "").split(), strict=False):
            assert size == "_" or set(table[text][fits]) == {int(size)}, (axes, found)
        verdicts.append(fits.any())
    assert 100 < sum(verdicts) < 500


def test_order_never_matters():
    random = Random(1)
    patterns = [*PATTERNS, "p*t", "p//2", "p+q", "t+q", "q", "_", "min(p,4)"]
    sizes = ["0", "1", "2", "4", "6", "_", "a", "2*a", "a+b"]
    verdicts = []
    for _ in range(400):
        pairs = [f"{random.choice(patterns)}: {random.choice(sizes)}" for _ in range(3)]
        verdicts.append(result(pairs))
    assert 50 < verdicts.count(None) < 350


def test_variadics_broadcast_as_in_numpy():
    random = Random(2)
    for _ in range(200):
        shapes = [random.choices([1, 1, 2, 3], k=random.randint(0, 2)) for _ in range(3)]
        try:
            expected = " ".join(map(str, np.broadcast_shapes(*shapes)))
        except ValueError:
            expected = None
        assert result([f"*#b: {' '.join(map(str, each))}" for each in shapes], "*#b") == expected


def test_a_copy_is_independent():
    first = bind("p+t: 9")
    second = first.copy().match([("y", parse_shape("p"), parse_shape("2"))])
    assert [each.apply(parse_shape("p t")).shape_text() for each in (first, second)] == [
        "_ _",
        "2 7",
    ]
    with pytest.raises(ShapeError):
        first.copy().match([("y", parse_shape("p t"), parse_shape("2 6"))])


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (["n d: 2 4", "d m: 5 8"], 'y "5 8" has 5 on axis 0, but "d m" needs d (d = 4 from x)'),
        (
            ["n 2*k: 2 7"],
            'x "2 7" has 7 on axis 1, but "n 2*k" needs 2*k, which no whole number makes 7',
        ),
        (
            ["p t: 2 3", "p+t: 6"],
            'y "6" has 6 on axis 0, but "p+t" needs p+t = 5 (p = 2 from x, t = 3 from x)',
        ),
        (["*b d: 2 4", "*b: 3"], 'y "3" has "3" for *b, but x has "2"'),
        (
            ["n 3 h w: 3 8 8"],
            'x "3 8 8" has 3 axes, but "n 3 h w" has 4 axes. If the batch axis is missing, '
            "add it with [None]",
        ),
        (
            ["n 3 h w: 1 8 8 3"],
            'x "1 8 8 3" has 8 on axis 1, but "n 3 h w" needs 3. It looks channels-last: '
            "transpose it with perm=(0, 3, 1, 2)",
        ),
        (
            ["Row=a Column=b: Column=2 Row=2"],
            'x "Column=2 Row=2" has Column on axis 0, but "Row=a Column=b" has Row. Transpose'
            " it with perm=(1, 0)",
        ),
    ],
)
def test_wording(pairs, message):
    with pytest.raises(TensorTypeError) as caught:
        bind(*pairs)
    assert str(caught.value) == message


def test_dtypes_and_denotations():
    x = parse_shape("n")
    Binding().match([("x", x.with_dtype(dtypes.FLOAT), x.with_dtype(dtypes.FLOAT32))])
    with pytest.raises(
        DTypeError, match=r"is int64, but must be float32: .* \.astype\(np.float32\)"
    ):
        Binding().match([("x", x.with_dtype(dtypes.FLOAT32), x.with_dtype(dtypes.INT64))])
    image = x._replace(denotation="Image")
    Binding().match([("x", image, x), ("y", x, image)])
    with pytest.raises(DenotationError, match='x "n" denotes Audio, but must denote Image'):
        Binding().match([("x", image, x._replace(denotation="Audio"))])
