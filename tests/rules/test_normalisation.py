"""Normalisations and losses, held against onnxruntime."""

import pytest

from tests.rules.oracle import agree, array, assert_both_kinds, sizes, spoil

MICROSOFT = "com.microsoft"


def spoiled(random, *shapes, chance=0.08, dtype="float32"):
    return [array(spoil(random, shape, chance), dtype) for shape in shapes]


@pytest.mark.parametrize("opset", [7, 9, 15])
def test_batch_normalization(opset):
    def draw(random):
        x = sizes(random, random.randint(1, 5))
        attributes, each = {}, x[1:2] or (1,)
        if opset == 7 and len(x) > 1 and random.random() < 0.5:
            attributes, each = {"spatial": 0}, x[1:]
        if opset == 15 and random.random() < 0.5:
            attributes = {"training_mode": 1, "outputs": 3}
        inputs = array(x), *spoiled(random, *[each] * 4)
        return agree("BatchNormalization", *inputs, opset=opset, exact=True, **attributes)

    assert_both_kinds(draw, 25)


def test_instance_normalization():
    def draw(random):
        x = sizes(random, random.randint(2, 5))
        return agree(
            "InstanceNormalization", array(x), *spoiled(random, x[1:2], x[1:2]), exact=True
        )

    assert_both_kinds(draw, 25)


def test_group_normalization():
    def draw(random):
        x, groups = sizes(random, random.randint(3, 4), 2, 6), random.randint(1, 3)
        inputs = array(x), array(x[1:2]), array(x[1:2])
        bad = x[1] % groups != 0
        return agree("GroupNormalization", *inputs, num_groups=groups, forbidden=bad, declared=True)

    assert_both_kinds(draw, 12)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("LayerNormalization", 2, 3),
        ("RMSNormalization", 1, 1),
        ("SimplifiedLayerNormalization", 1, 2),
    ],
)
def test_layer_normalization(name, inputs, outputs):
    def draw(random):
        x = sizes(random, random.randint(1, 4))
        axis = random.randint(-len(x), len(x) - 1)
        shape = [random.choice((size, size, 1)) for size in x[random.choice((axis, axis, 0)) :]]
        weights = spoiled(random, *[shape] * inputs, chance=0.2)
        return agree(name, array(x), *weights, axis=axis, outputs=outputs, exact=True)

    assert_both_kinds(draw, 30)


def test_lp_normalization():
    def draw(random):
        attributes = {"axis": random.randint(-3, 3), "p": random.randint(1, 3)}
        return agree("LpNormalization", array(sizes(random, 3)), exact=True, **attributes)

    assert_both_kinds(draw, 20)


def test_mean_variance_normalization():
    assert agree("MeanVarianceNormalization", array((2, 3, 4, 5)), exact=True)
    assert agree("MeanVarianceNormalization", array((2, 3)), axes=(1,), exact=True)
    assert not agree("MeanVarianceNormalization", array((2, 3)), forbidden=True)


def test_lrn():
    assert agree("LRN", array((2, 3, 4, 5)), size=3, exact=True)
    assert not agree("LRN", array((2, 3, 4, 5)), size=0)
    assert not agree("LRN", array((2, 3)), size=3)


@pytest.mark.parametrize(
    ("name", "vectors"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)]
)
def test_skip_layer_normalization(name, vectors):
    def draw(random):
        x = sizes(random, random.randint(2, 3))
        skip = random.choice((x, x[-2:], (1, *x[-2:])))
        inputs = spoiled(random, x, skip, *[x[-1:]] * vectors)
        # onnxruntime does not look at the batch of skip.
        x, skip = inputs[:2]
        forbidden = skip.ndim == x.ndim == 3 and len(skip) not in (1, len(x))
        return agree(name, *inputs, domain=MICROSOFT, outputs=4, exact=True, forbidden=forbidden)

    assert_both_kinds(draw, 30)


@pytest.mark.parametrize("quantised", [False, True])
def test_embed_layer_normalization(quantised):
    def draw(random):
        n, t, d = sizes(random, 3)
        ids, segments, mask = spoiled(random, *[(n, t)] * 3, dtype="int32")
        dtype = "uint8" if quantised else "float32"
        tables = spoiled(random, (9, d), (random.randint(3, 8), d), (2, d), (d,), (d,), dtype=dtype)
        rest = [array(())] * 5 + [array((), dtype)] * 5 if quantised else []
        name, outputs = ("Q" * quantised + "EmbedLayerNormalization", 3 - quantised)
        return agree(name, ids, segments, *tables, mask, *rest, domain=MICROSOFT, outputs=outputs)

    assert_both_kinds(draw, 30)


@pytest.mark.parametrize("name", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_losses(name):
    def draw(random):
        scores = sizes(random, random.randint(2, 4), 2)
        wanted = [scores[:1] + scores[2:], scores[1:2]]
        target, weight = (spoil(random, shape, 0.2) for shape in wanted)
        return agree(
            name,
            *(array(scores), array(target, "int64"), array(weight)),
            reduction=random.choice(("none", "sum", "mean")),
            outputs=2 if "Softmax" in name else 1,
            forbidden=[target, weight] != wanted,
            declared=True,
            exact=True,
        )

    assert_both_kinds(draw, 15)
