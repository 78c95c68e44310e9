"""Attention operators, held against onnxruntime."""

import pytest

from tests.rules.oracle import agree, array, assert_both_kinds, sizes, spoil

MICROSOFT = "com.microsoft"


def spoiled(random, *shapes, chance=0.06, dtype="float32"):
    return [None if each is None else array(spoil(random, each, chance), dtype) for each in shapes]


def maybe(random, *shapes):
    return random.choice((None, *shapes))


@pytest.mark.parametrize("opset", [23, 24, 25])
@pytest.mark.parametrize("packed", [False, True])
def test_attention(opset, packed):
    # At 25 onnxruntime runs the operator's expansion, which checks little.
    chance = 0.06 if opset < 25 else 0

    def draw(random):
        n, t, s, past, d, e = sizes(random, 6)
        heads = random.randint(1, 2)
        shared = heads * random.randint(1, 3)
        shapes = [(n, shared, t, d), (n, heads, s, d), (n, heads, s, e)]
        attributes = {}
        if packed:
            shapes = [(n, length, count * width) for _, count, length, width in shapes]
            attributes = {"q_num_heads": shared, "kv_num_heads": heads}
        cache = maybe(random, [(n, heads, past, d), (n, heads, past, e)]) or []
        seen = s + past * bool(cache)
        mask = maybe(random, (t, seen), (n, 1, t, seen), (shared, t, seen))
        inputs = spoiled(random, *shapes, mask, *cache, chance=chance)
        return agree("Attention", *inputs, opset=opset, outputs=4, **attributes)

    assert_both_kinds(draw, 24 if chance else 8, invalid=chance)


def test_rotary_embedding():
    def draw(random):
        n, heads, t, half = sizes(random, 4, 1, 4)
        x = random.choice(((n, heads, t, 2 * half), (n, t, heads * 2 * half)))
        rotated = random.choice((0, 2))
        cache, positions = (n, t, rotated // 2 or half), maybe(random, (n, t))
        cache = (9, cache[2]) if positions else cache
        return agree(
            "RotaryEmbedding",
            *spoiled(random, x, cache, cache, chance=0.1),
            *spoiled(random, positions, dtype="int64"),
            num_heads=heads,
            rotary_embedding_dim=rotated,
        )

    assert_both_kinds(draw, 40)


def test_linear_attention():
    def draw(random):
        n, t, d, e, heads, sharing = sizes(random, 6, 1, 3)
        update = random.choice(("linear", "gated", "delta", "gated_delta"))
        decay = (n, t, heads * random.choice((1, d))) if "gated" in update else None
        beta = (n, t, random.choice((1, heads))) if "delta" in update else None
        shapes = (n, t, sharing * heads * d), (n, t, heads * d), (n, t, heads * e)
        return agree(
            "LinearAttention",
            *spoiled(random, *shapes, (n, heads, d, e), decay, beta),
            q_num_heads=sharing * heads,
            kv_num_heads=heads,
            update_rule=update,
            declared=True,
        )

    assert_both_kinds(draw, 20)


def test_projected_attention():
    def draw(random):
        n, t, d, heads, width, past = sizes(random, 6, 1, 4)
        hidden, cache = heads * width, maybe(random, (2, n, heads, past, width))
        parts = (hidden, hidden, hidden if cache else heads * random.randint(1, 3))
        seen = t + past * bool(cache)
        bias = None if cache else maybe(random, (1, heads, t, seen))
        return agree(
            "Attention",
            *spoiled(random, (n, t, d), (d, sum(parts)), (sum(parts),)),
            *spoiled(random, maybe(random, (n,), (n, seen), (n, t, seen)), dtype="int32"),
            *spoiled(random, cache, bias),
            domain=MICROSOFT,
            outputs=2 if cache else 1,
            num_heads=heads,
            qkv_hidden_sizes=None if cache else parts,
        )

    assert_both_kinds(draw, 40)


def test_quantised_attention():
    def draw(random):
        n, t, d, heads, width = sizes(random, 5, 1, 4)
        merged = (3 * heads * width,)
        inputs = spoiled(random, (n, t, d), (d, *merged), dtype="uint8", chance=0.15)
        inputs += spoiled(random, merged, (), random.choice(((), merged)))
        return agree("QAttention", *inputs, domain=MICROSOFT, num_heads=heads)

    assert_both_kinds(draw, 20)


def test_multi_head_attention():
    def draw(random):
        n, t, s, heads, width, past = sizes(random, 6, 1, 4)
        hidden, cache = heads * width, maybe(random, (n, heads, past, width))
        seen = s + past * bool(cache)
        return agree(
            "MultiHeadAttention",
            *spoiled(random, (n, t, hidden), (n, s, hidden), chance=0.1),
            array((n, s, hidden)),
            *spoiled(random, maybe(random, (3 * hidden,))),
            *spoiled(random, maybe(random, (n,), (n, seen)), dtype="int32"),
            *spoiled(random, maybe(random, (n, 1, t, seen)), cache, cache),
            domain=MICROSOFT,
            outputs=3,
            num_heads=heads,
        )

    assert_both_kinds(draw, 40)


def test_group_query_attention():
    def draw(random):
        n, heads, sharing, past = sizes(random, 4, 1, 3)
        t, before = random.choice(((3, 0), (1, past)))
        shapes = [(n, t, 8 * heads * sharing), (n, t, 8 * heads), (n, t, 8 * heads)]
        if random.random() < 0.3:
            shapes = [(n, t, 8 * heads * (sharing + 2)), None, None]
        cache = (n, heads, random.choice((before, 9)), 8)
        return agree(
            "GroupQueryAttention",
            *spoiled(random, *shapes, cache, cache),
            array((n,), "int32", before + t - 1),
            array((), "int32", before + t),
            domain=MICROSOFT,
            outputs=3,
            num_heads=heads * sharing,
            kv_num_heads=heads,
        )

    assert_both_kinds(draw, 30)


def test_fused_rotary_embedding():
    def draw(random):
        n, heads, t, half = sizes(random, 4, 1, 4)
        x = random.choice(((n, heads, t, 2 * half), (n, t, heads * 2 * half)))
        rotated = random.choice((0, 2))
        cache = (9, rotated // 2 or half)
        return agree(
            "RotaryEmbedding",
            *spoiled(random, x, chance=0.2),
            *spoiled(random, random.choice(((1,), (n, t))), dtype="int64"),
            *spoiled(random, cache, cache),
            domain=MICROSOFT,
            num_heads=heads if rotated else None,
            rotary_embedding_dim=rotated,
        )

    assert_both_kinds(draw, 40)
