import pickle
from random import Random

import pytest

from shapeful.algebra.facts import Facts, at_least, equal, larger, smaller
from shapeful.algebra.parser import parse_size
from shapeful.algebra.size import UNKNOWN, substitute, symbol

h, w, d, k = map(symbol, "hwdk")


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("(h+2-3)//2+1", "(h+1)//2"),
        ("h//2//2", "h//4"),
        ("(2*h+1)//2", "h"),
        ("-(-h//2)", "(h+1)//2"),
        ("a*b//b", "a"),
        ("h//2+(h+1)//2", "h"),
        ("((h+1)//2+1)//2", "(h+3)//4"),
        ("h//3+(h+1)//3+(h+2)//3", "h"),
        ("h-h//2", "(h+1)//2"),
        ("(h-3)//2+1", "(h-1)//2"),
        ("h-4*(h//4)", "h%4"),
        ("d%k", "d%k"),
        ("n*(p+t)//(p+t)", "n"),
        ("n*t*d//(n*t*k)", "d//k"),
        ("(a+b)*(a-b)//(a+b)", "a-b"),
        ("7*h//10", "(7*h)//10"),
        ("h//2+h//3", "h//2+h//3"),
        ("5-h", "5-h"),
        ("0-h//2", "-(h//2)"),
        ("min(t,1024)", "min(t,1024)"),
    ],
)
def test_canonical_text(written, canonical):
    assert str(parse_size(written)) == canonical
    assert parse_size(canonical) == parse_size(written)


def expression(random, depth, names):
    """Source text, which Python itself evaluates as the reference."""
    if depth == 0 or random.random() < 0.15:
        return random.choice([*names, *names, str(random.randint(0, 7))])
    left = expression(random, depth - 1, names)
    sign = random.choice(["+", "-", "*", "//", "//", "%", "min", "max"][: 6 + 2 * (depth == 2)])
    if sign in ("//", "%"):
        return f"({left}{sign}{random.choice(['2', '2', '3', '4', '-2', 'b', '(a+b)', '(2*a)'])})"
    right = expression(random, depth - 1, names)
    return f"{sign}({left},{right})" if sign.isalpha() else f"({left}{sign}{right})"


def points(random):
    return [{n: random.randint(1, limit) for n in "ab"} for limit in (1, 3, 3, 9, 9, 50, 999)]


@pytest.mark.parametrize("names", ["a", "ab"])
def test_forms_and_their_text_keep_the_value(names):
    random = Random(0)
    for _ in range(1200):
        text = expression(random, 4, names)
        size = parse_size(text)
        for point in points(random):
            wanted = eval(text, dict(point))
            assert substitute(size, point) == wanted, (text, size, point)
            assert eval(str(size), dict(point)) == wanted, (text, size, point)


def test_no_false_proof_with_or_without_facts():
    random = Random(1)
    claims = ["a%2==0", "a%3==1", "a%b==0", "(a+1)%4==0", "a==2*b", "a>=5", "9>=b", "a>=b", "1==1"]
    decided = 0
    for _ in range(1200):
        facts, chosen = Facts(), random.sample(claims, 2)
        for claim in chosen:
            learn = facts.assume_equal if "==" in claim else facts.assume_at_least
            learn(*map(parse_size, claim.replace(">=", "==").split("==")))
        left, right = expression(random, 3, "ab"), expression(random, 2, "ab")
        a, b = parse_size(left), parse_size(right)
        same, bigger, short = facts.equal(a, b), facts.at_least(a, b), facts.simplify(a)
        decided += bigger is not None
        for _ in range(6):
            for point in points(random):
                if all(eval(claim, dict(point)) for claim in chosen):
                    x, y = eval(left, dict(point)), eval(right, dict(point))
                    assert not same or x == y, (left, right, chosen)
                    assert bigger in (None, x >= y), (left, right, chosen, point)
                    assert substitute(short, point) == x, (left, short, chosen)
    assert decided > 300


def test_three_outcomes():
    assert equal(h, h) is True
    assert equal(h, w) is False
    assert equal(h // 2 * 2, h) is False
    assert equal(UNKNOWN, UNKNOWN) is None
    assert equal(smaller(h, 1024), 7) is None
    # True, though the canonical form does not show it: never an error.
    assert equal((h + w) // 2 + (h + w + 1) // 2, h + w) is not False


def test_bounds():
    assert at_least(h, 1) is True
    assert at_least(h, 2) is None
    assert at_least(h, h + 1) is False
    assert smaller(h // 2, h) == h // 2
    assert larger(smaller(h, 512), h) == h
    assert at_least(h * w, h) is True
    assert at_least(d, d // k) is True


def test_facts():
    facts = Facts()
    facts.assume_equal(h % 16, 0)
    facts.assume_equal(d % k, 0)
    facts.assume_at_least(1024, w)
    with facts.in_force():
        assert facts.simplify(h // 2 * 2) == h
        assert facts.simplify(h // 16 * 2) == h // 8
        assert facts.simplify(d // k * k * w) == d * w
        assert equal(h // 32 * 32, h) is False
        assert smaller(w, 1024) == w


def test_a_reshape_establishes_divisibility():
    facts = Facts()
    assert facts.assume_exact([w, k, d // k], w * d, w * k * (d // k))
    assert facts.equal(d % k, 0)
    assert not Facts().assume_exact([d // k], d, 2 * k * (d // k))


def test_deep_networks_stay_small():
    size = h
    for layer in range(200):
        size = (size + 2 - 3) // (2 if layer % 4 == 0 else 1) + 1
    assert size == (h + 2**50 - 1) // 2**50


def test_pickle():
    assert pickle.loads(pickle.dumps(h // 2 + w)) * 2 == 2 * (h // 2) + 2 * w
    assert pickle.loads(pickle.dumps(UNKNOWN)) is UNKNOWN
