"""Resize and the operators on grids and boxes, held against onnxruntime."""

import numpy as np
import pytest

from shapeful.rules.engine_differences import engine_may_differ
from tests.rules.oracle import agree, array, assert_both_kinds, int64, sizes, spoil, type_of

EXACT_SCALES = (0.5, 0.75, 1.0, 1.5, 2.0, 3.0)


def floats(values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("opset", [10, 11, 13, 18, 19])
def test_resize_by_scales(opset):
    def draw(random):
        x = array(sizes(random, random.randint(1, 4), 2, 12))
        choices = random.choice((EXACT_SCALES, (0.0, 0.6, 0.7, 0.9, 1.1, 1.3, 2.3)))
        scales = floats(random.choices(choices, k=x.ndim + (random.random() < 0.15)))
        inputs = [x, scales] if opset == 10 else [x, floats([]), scales]
        if engine_may_differ("Resize", [type_of(each, True) for each in inputs], {}):
            return None
        return agree("Resize", *inputs, opset=opset, exact=choices is EXACT_SCALES)

    assert_both_kinds(draw, 30)


def test_resize_by_sizes():
    def draw(random):
        x = array(sizes(random, random.randint(2, 4), 2, 9))
        axes = random.choice((None, (-1,), (1, 0), (-2, -1), (0, 4)))
        wanted = int64(*sizes(random, len(axes or x.shape) + (random.random() < 0.1), 1, 9))
        policy = random.choice(("stretch", "stretch", "not_larger", "not_smaller", "fit"))
        inputs = x, None, random.choice((None, floats([]))), wanted
        attributes = {"axes": axes, "keep_aspect_ratio_policy": policy}
        if engine_may_differ("Resize", [type_of(each, True) for each in inputs], attributes):
            return None
        return agree("Resize", *inputs, exact=policy == "stretch", **attributes)

    assert_both_kinds(draw)


def test_resize_needs_exactly_one_of_scales_and_sizes():
    assert not agree("Resize", array((2, 2)), None, floats([2, 2]), int64(4, 4))
    assert not agree("Resize", array((2, 2)))


def test_cropping_does_not_change_the_size():
    mode = {"coordinate_transformation_mode": "tf_crop_and_resize"}
    roi, scales = floats([0, 0.25, 1, 0.75]), floats([1, 2])
    assert agree("Resize", array((4, 8)), roi, scales, **mode)
    assert agree("Resize", array((4, 8)), roi, scales, reference=True, **mode)
    assert not agree("Resize", array((4, 8)), roi[:2], scales, forbidden=True, **mode)


@pytest.mark.parametrize("opset", [7, 9])
def test_upsample(opset):
    def draw(random):
        x = array(sizes(random, 3))
        scales = random.choices(EXACT_SCALES[1:], k=random.choice((3, 3, 3, 4)))
        if opset == 7:
            return agree("Upsample", x, opset=7, scales=scales, exact=True)
        return agree("Upsample", x, floats(scales), opset=9, exact=True)

    assert_both_kinds(draw, 20)


@pytest.mark.parametrize(("domain", "opset"), [("", None), ("", 16), ("com.microsoft", 1)])
def test_grid_sample(domain, opset):
    def draw(random):
        count = 2 if opset else random.randint(2, 3)
        x = sizes(random, count + 2)
        grid = array(spoil(random, (x[0], *sizes(random, count), count), 0.4))
        return agree(
            "GridSample", array(x), grid, domain=domain, opset=opset, exact=True, numbers={1: [-1]}
        )

    assert_both_kinds(draw, 20)


def test_affine_grid():
    def draw(random):
        count = random.randint(2, 3)
        size = sizes(random, count + 2, 2)
        wanted = (size[0], count, count + 1)
        theta = spoil(random, wanted)
        return agree("AffineGrid", array(theta), int64(*size), forbidden=theta != wanted)

    assert_both_kinds(draw, 20)


def test_roi_align():
    def draw(random):
        regions, height, width = sizes(random, 3)
        rois, indices = array(spoil(random, (regions, 4))), spoil(random, (regions,))
        return agree(
            "RoiAlign",
            *(array(sizes(random, 4)), rois, array(indices, "int64", 0)),
            forbidden=(rois.ndim, len(indices)) != (2, 1),
            output_height=height,
            output_width=width,
        )

    assert_both_kinds(draw, 20)


def test_max_roi_pool():
    def draw(random):
        rois = array(spoil(random, (3, 5), 0.4), fill=0)
        x, pooled = array(sizes(random, 4)), sizes(random, 2)
        return agree("MaxRoiPool", x, rois, pooled_shape=pooled, forbidden=rois.ndim != 2)

    assert_both_kinds(draw, 20)


def test_non_max_suppression():
    def draw(random):
        n, boxes, classes = sizes(random, 3)
        shapes = spoil(random, (n, boxes, 4)), spoil(random, (n, classes, boxes))
        return agree("NonMaxSuppression", *map(array, shapes), int64(2), data_dependent=True)

    assert_both_kinds(draw, 20)
