import pytest

from tests.rules.oracle import agree, array, assert_both_kinds, int64, sizes, spoil


@pytest.mark.parametrize("name", ["Affine", "ParametricSoftplus", "ScaledTanh"])
def test_activations(name):
    assert agree(name, array((2, 3)), opset=9, alpha=1.0, beta=1.0, exact=True)


def test_scale_and_dynamic_slice():
    assert agree("Scale", array((2, 3)), opset=9, scale=2.0, exact=True)
    assert agree("DynamicSlice", array((2, 5)), int64(1), int64(4), int64(1), opset=9)


def test_image_scaler():
    def draw(random):
        shape = sizes(random, 4, 2, 4)
        bias = random.choice([[0.0] * shape[1]] * 5 + [None])
        return agree("ImageScaler", array(spoil(random, shape, 0.5)[:4]), opset=7, bias=bias)

    assert_both_kinds(draw, 40)


def test_crop():
    def draw(random):
        border = sizes(random, random.choice([4, 4, 4, 4, 2]), 0, 3)
        scale = random.choice([None, sizes(random, 2, 1, 4)])
        x = array(spoil(random, sizes(random, 4, 3, 8)))
        return agree("Crop", x, opset=7, border=border, scale=scale)

    assert_both_kinds(draw)
