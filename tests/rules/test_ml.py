import numpy as np
import pytest

from shapeful.algebra import dtypes
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import UNKNOWN
from shapeful.errors import ShapeError
from shapeful.rules import infer
from tests.rules.oracle import agree, array, assert_both_kinds, int64, sizes, spoil


def ml(name, *inputs, **attributes):
    return agree(name, *inputs, domain="ai.onnx.ml", exact=True, **attributes)


def table(random, features):
    """Examples, now and then with one feature too few, and whether they have them all."""
    width = features - (random.random() < 0.25)
    return array(random.choice([(width,), (random.randint(6, 8), width)])), width == features


def labels(random, count, integers):
    if random.random() < 0.5:
        return {integers: list(range(count))}
    return {"classlabels_strings": list("abcde"[:count])}


def ones(count):
    return [1.0] * count


def linear_classifier(random, features):
    classes = random.randint(2, 4)
    rows = random.choice([1, 2]) if classes == 2 else classes
    weights = {"coefficients": ones(rows * features), "intercepts": ones(rows)}
    return weights | labels(random, classes, "classlabels_ints")


def linear_regressor(random, features):
    targets = random.randint(1, 3)
    return {"coefficients": ones(targets * features), "targets": targets}


def svm_classifier(random, features):
    classes = random.randint(2, 4)
    pairs = classes * (classes - 1) // 2
    common = labels(random, classes, "classlabels_ints") | {"kernel_params": [1.0, 0.0, 1.0]}
    if random.random() < 0.3:
        return common | {"coefficients": ones(classes * features), "rho": ones(1)}
    return (
        common
        | random.choice([{}, {"prob_a": ones(pairs), "prob_b": ones(pairs)}])
        | {"vectors_per_class": [1] * classes, "support_vectors": ones(classes * features)}
        | {"coefficients": ones(classes * (classes - 1)), "rho": ones(pairs)}
    )


def svm_regressor(random, features):
    common = {"rho": [0.0], "kernel_params": [1.0, 0.0, 1.0]}
    supported = {"n_supports": 2, "support_vectors": ones(2 * features), "coefficients": ones(2)}
    return common | random.choice([supported, {"coefficients": ones(features)}])


def stump(features, prefix, last):
    nodes = {
        "treeids": [0, 0, 0],
        "nodeids": [0, 1, 2],
        "featureids": [features - 1, 0, 0],
        "modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "values": ones(3),
        "truenodeids": [1, 0, 0],
        "falsenodeids": [2, 0, 0],
    }
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, last], "weights": ones(2)}
    return {f"nodes_{key}": value for key, value in nodes.items()} | {
        f"{prefix}_{key}": value for key, value in leaves.items()
    }


def tree_classifier(random, features):
    classes = random.randint(2, 4)
    named = labels(random, classes, "classlabels_int64s")
    return stump(features, "class", classes - 1) | named | {"opset": random.choice([1, 3])}


def tree_regressor(random, features):
    targets = random.randint(1, 3)
    return stump(features, "target", targets - 1) | {"n_targets": targets, "opset": 3}


MODELS = {
    "LinearClassifier": linear_classifier,
    "LinearRegressor": linear_regressor,
    "SVMClassifier": svm_classifier,
    "SVMRegressor": svm_regressor,
    "TreeEnsembleClassifier": tree_classifier,
    "TreeEnsembleRegressor": tree_regressor,
    "Scaler": lambda random, features: {"offset": ones(features), "scale": ones(features)},
    "ZipMap": lambda random, features: labels(random, features, "classlabels_int64s"),
}


@pytest.mark.parametrize("name", MODELS)
def test_models(name):
    def draw(random):
        features = random.randint(3, 5)
        x, whole = table(random, features)
        # onnxruntime does not always notice that a feature is missing.
        forbidden = not whole and name.startswith("Linear")
        call = {"numbers": {0: [-1]}, "forbidden": forbidden}
        return ml(name, x, **call, **MODELS[name](random, features))

    assert_both_kinds(draw, 24)


def test_tree_ensemble():
    tree = {f"nodes_{key}": [1] for key in ("trueleafs", "falseleafs", "falsenodeids")}
    tree |= {"nodes_featureids": [2], "nodes_truenodeids": [0], "tree_roots": [0], "n_targets": 2}
    tree |= {"nodes_modes": array((1,), "uint8", 0), "nodes_splits": array((1,))}
    tree |= {"leaf_targetids": [0, 1], "leaf_weights": array((2,))}
    assert ml("TreeEnsemble", array((5, 3)), **tree)
    assert not ml("TreeEnsemble", array((5, 2)), **tree)


def test_elementwise_preprocessing():
    def draw(random):
        shape = sizes(random, random.randint(1, 3))
        integers, strings = array(shape, "int64"), array(shape, object, "a")
        assert ml("Binarizer", array(shape))
        assert ml("Imputer", array(shape), imputed_value_floats=[0.0])
        assert ml("OneHotEncoder", integers, cats_int64s=[0, 1, 2])
        for x in (integers, strings):
            assert ml("CategoryMapper", x, cats_int64s=[1], cats_strings=["a"])
            assert ml("LabelEncoder", x, classes_strings=["a"], opset=1)
        return ml("Normalizer", integers)

    assert_both_kinds(draw, 10)
    assert not ml("Imputer", array((2, 3)), imputed_value_floats=ones(2), forbidden=True)


def test_label_encoder():
    lists = {"floats": [1.0, 2.0], "int64s": [1, 2], "strings": ["a", "b"]}
    inputs = {"floats": "float32", "int64s": "int64", "strings": object}

    def draw(random):
        keys, values = random.choice(list(lists)), random.choice(list(lists))
        given = random.choice([keys] * 3 + list(lists))
        x = array((2, 3), inputs[given], lists[given][0])
        pairs = {f"keys_{keys}": lists[keys], f"values_{values}": lists[values]}
        return ml("LabelEncoder", x, opset=random.choice([2, 4]), **pairs)

    assert_both_kinds(draw, 30)
    doubles = {"values_tensor": array((2,), "float64"), "default_tensor": array((1,), "float64")}
    assert ml("LabelEncoder", int64(1), keys_tensor=int64(1, 2), **doubles)
    assert not ml("LabelEncoder", int64(1), keys_tensor=int64(1, 2, 3), **doubles)


def test_array_feature_extractor():
    def draw(random):
        indices = array(sizes(random, random.randint(1, 2)), "int64", random.randint(0, 3))
        return ml("ArrayFeatureExtractor", array(sizes(random, random.randint(1, 3))), indices)

    assert_both_kinds(draw, 30)


def test_feature_vectorizer():
    def draw(random):
        rows = random.randint(1, 4)
        parts = [array((rows, width)) for width in sizes(random, random.randint(1, 3))]
        widths = spoil(random, [each.shape[1] for each in parts]) or (1,)
        return ml("FeatureVectorizer", *parts, inputdimensions=widths)

    assert_both_kinds(draw, 40)
    assert not ml(
        "FeatureVectorizer", array((2, 1)), array((3, 1)), inputdimensions=[1, 1], forbidden=True
    )


def test_maps():
    assert ml("DictVectorizer", {"a": np.float32(1)}, string_vocabulary=["a", "b", "c"])
    assert ml("CastMap", {1: 1.0}, map_form="SPARSE", max_map=4, cast_to="TO_INT64")
    assert ml("CastMap", {1: 1.0, 2: 1.0}, data_dependent=True)


def test_weights_that_are_not_known_cost_only_their_axis():
    call = {"domain": "ai.onnx.ml", "coefficients": UNKNOWN, "intercepts": UNKNOWN}
    x = parse_shape("Batch=n 4")
    label, scores = infer("LinearClassifier", x, classlabels_strings=UNKNOWN, **call)
    assert (label.dtype, scores.shape_text()) == (dtypes.STRING, "Batch=n _")
    with pytest.raises(ShapeError, match="exactly one of classlabels_ints, classlabels_strings"):
        infer("LinearClassifier", x, **call)
