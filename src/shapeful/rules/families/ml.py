"""The operators of ai.onnx.ml, which classical machine learning is exported to."""

from collections.abc import Sequence
from functools import partial
from typing import Final, TypeAlias

from shapeful.algebra import dtypes
from shapeful.algebra.dtypes import DType
from shapeful.algebra.facts import at_least, unify
from shapeful.algebra.size import UNKNOWN, Expr, Size, product, total
from shapeful.algebra.types import Dim, MapType, SequenceType, TensorType, size_text, tensor_of
from shapeful.errors import DTypeError, ShapeError
from shapeful.rules import registry
from shapeful.rules.guards import require_choice, require_rank, require_size, same_dim
from shapeful.rules.registry import Rank2

rule: Final = partial(registry.rule, domain="ai.onnx.ml")

Items: TypeAlias = Sequence[object] | Expr | None
"""A list attribute of which only the length matters."""
Sizes: TypeAlias = Sequence[Size] | Expr | None


def _count(items: Items) -> Size:
    return UNKNOWN if isinstance(items, Expr) else len(items or ())


def _sum(sizes: Sizes) -> Size:
    return UNKNOWN if isinstance(sizes, Expr) else total(list(sizes or ()))


def _one_list(what: str, **lists: Items | TensorType) -> tuple[DType, Size]:
    """The dtype and length of the one list that is given. Each name ends in its element type."""
    given = [(name, each) for name, each in lists.items() if each not in (None, ())]
    if len(given) != 1:
        raise ShapeError(f"give the {what} in exactly one of {', '.join(lists)}")
    name, items = given[0]
    if isinstance(items, TensorType):
        return items.dtype, product(items.shape)
    kinds = {"strings": dtypes.STRING, "floats": dtypes.FLOAT32, "tensor": dtypes.ANY}
    return kinds.get(name.rpartition("_")[2], dtypes.INT64), _count(items)


def _examples(X: TensorType) -> Dim:
    """The axis that counts the examples. A vector is one example."""
    require_rank(X, 1, 2)
    return X.dims[0] if X.rank == 2 else Dim(1)


def _require_features(X: TensorType, name: str, weights: Items, rows: Size) -> None:
    """`weights` holds this many rows, with a number for each feature."""
    if unify(X.shape[-1] * rows, _count(weights)) is None:
        raise ShapeError(
            f"{X} has {size_text(X.shape[-1])} features on axis -1, but {name} holds "
            f"{_count(weights)} numbers for {size_text(rows)} rows of them"
        )


def _require_feature_ids(X: TensorType, name: str, ids: Sizes) -> None:
    known = [] if isinstance(ids, Expr) else [each for each in ids or () if isinstance(each, int)]
    if known and at_least(max(known), X.shape[-1]):
        raise ShapeError(
            f"{X} has {size_text(X.shape[-1])} on axis -1, but {name} asks for index {max(known)}"
        )


def _require_per_feature(X: TensorType, axis: int, name: str, items: Items) -> None:
    if _count(items) not in (0, 1, UNKNOWN):
        require_size(X, axis, _count(items), f"to match {name}")


@rule("Binarizer")
def binarizer(X: TensorType) -> TensorType:
    return X


@rule("Normalizer")
def normalizer(X: TensorType) -> TensorType:
    require_rank(X, 1, 2)
    return X


@rule("Scaler")
def scaler(X: TensorType, *, offset: Items, scale: Items) -> TensorType:
    require_rank(X, 1)
    for name, items in (("offset", offset), ("scale", scale)):
        _require_per_feature(X, min(X.rank - 1, 1), name, items)
    return X


@rule("Imputer")
def imputer(
    X: TensorType, *, imputed_value_floats: Items, imputed_value_int64s: Items
) -> TensorType:
    require_rank(X, 1)
    _require_per_feature(X, -1, "imputed_value_floats", imputed_value_floats)
    _require_per_feature(X, -1, "imputed_value_int64s", imputed_value_int64s)
    return X


@rule("ArrayFeatureExtractor")
def array_feature_extractor(X: TensorType, Y: registry.Known) -> TensorType:
    require_rank(X, 1)
    _require_feature_ids(X, str(Y), [each for each in Y.value or () if isinstance(each, int)])
    # onnxruntime gives a vector's result a leading axis, and exporters count on that.
    return X.with_dims([*(X.dims[:-1] or [1]), Dim(product(Y.shape), X.dims[-1].label)])


@rule("OneHotEncoder")
def one_hot_encoder(X: TensorType, *, cats_int64s: Items, cats_strings: Items) -> TensorType:
    _, count = _one_list("categories", cats_int64s=cats_int64s, cats_strings=cats_strings)
    return tensor_of([*X.dims, count])


@rule("CategoryMapper")
@rule("LabelEncoder", until=1)
def category_mapper(X: TensorType) -> TensorType:
    """Strings become integers, and integers strings."""
    if X.dtype >= dtypes.STRING | dtypes.INT64:
        return X
    return X.with_dtype(dtypes.INT64 if X.dtype & dtypes.STRING else dtypes.STRING)


@rule("LabelEncoder")
def label_encoder(
    X: TensorType,
    *,
    keys_floats: Items,
    keys_int64s: Items,
    keys_strings: Items,
    keys_tensor: TensorType | Expr | None,
    values_floats: Items,
    values_int64s: Items,
    values_strings: Items,
    values_tensor: TensorType | Expr | None,
) -> TensorType:
    key, keys = _one_list(
        "keys",
        keys_floats=keys_floats,
        keys_int64s=keys_int64s,
        keys_strings=keys_strings,
        keys_tensor=keys_tensor,
    )
    dtype, values = _one_list(
        "values",
        values_floats=values_floats,
        values_int64s=values_int64s,
        values_strings=values_strings,
        values_tensor=values_tensor,
    )
    if not key & X.dtype:
        raise DTypeError(
            f"{X} is {dtypes.describe(X.dtype)}, but the keys are {dtypes.describe(key)}"
        )
    if unify(keys, values) is None:
        raise ShapeError(f"there are {keys} keys, but {values} values")
    return X.with_dtype(dtype)


@rule("CastMap")
def cast_map(*, cast_to: str, map_form: str | Expr, max_map: Size) -> TensorType:
    casts = {"TO_FLOAT": dtypes.FLOAT32, "TO_STRING": dtypes.STRING, "TO_INT64": dtypes.INT64}
    require_choice("cast_to", cast_to, list(casts))
    return tensor_of([1, max_map if map_form == "SPARSE" else UNKNOWN], casts[cast_to])


@rule("DictVectorizer")
def dict_vectorizer(X: MapType, *, int64_vocabulary: Items, string_vocabulary: Items) -> TensorType:
    _, count = _one_list(
        "vocabulary", int64_vocabulary=int64_vocabulary, string_vocabulary=string_vocabulary
    )
    dtype = X.element.dtype if isinstance(X.element, TensorType) else dtypes.ANY
    return tensor_of([1, count], dtype)


@rule("FeatureVectorizer")
def feature_vectorizer(*X: TensorType, inputdimensions: Sizes) -> TensorType:
    if unify(_count(inputdimensions), len(X)) is None:
        raise ShapeError(f"inputdimensions must hold a size for each of the {len(X)} inputs")
    rows = []
    for each in X:
        require_rank(each, 1)
        rows.append(each if each.rank > 1 else tensor_of([1])._replace(name=str(each)))
        examples = same_dim(rows[0], 0, rows[-1], 0)
    return tensor_of([examples, _sum(inputdimensions)])


@rule("ZipMap")
def zip_map(
    X: TensorType, *, classlabels_int64s: Items, classlabels_strings: Items
) -> SequenceType:
    key, count = _one_list(
        "labels", classlabels_int64s=classlabels_int64s, classlabels_strings=classlabels_strings
    )
    examples = _examples(X)
    require_size(X, -1, count, "to match the labels")
    return SequenceType(MapType(key, TensorType(dtypes.FLOAT32, ())), examples.size)


def _classified(X: TensorType, label: DType, scores: Size) -> list[TensorType]:
    return [tensor_of([_examples(X)], label), tensor_of([_examples(X), scores])]


@rule("LinearClassifier")
def linear_classifier(
    X: TensorType,
    *,
    classlabels_ints: Items,
    classlabels_strings: Items,
    coefficients: Items,
    intercepts: Items,
) -> list[TensorType]:
    label, classes = _one_list(
        "labels", classlabels_ints=classlabels_ints, classlabels_strings=classlabels_strings
    )
    rows = UNKNOWN if _count(intercepts) == 0 else _count(intercepts)
    # One row of weights separates two classes, and both get a score.
    binary = rows is UNKNOWN or (rows == 1 and classes in (2, UNKNOWN))
    results = _classified(X, label, classes if binary else rows)
    _require_features(X, "coefficients", coefficients, rows)
    return results


@rule("LinearRegressor")
def linear_regressor(X: TensorType, *, coefficients: Items, targets: Size) -> TensorType:
    examples = _examples(X)
    _require_features(X, "coefficients", coefficients, targets)
    return tensor_of([examples, targets])


@rule("SVMClassifier")
def svm_classifier(
    X: TensorType,
    *,
    classlabels_ints: Items,
    classlabels_strings: Items,
    coefficients: Items,
    prob_a: Items,
    support_vectors: Items,
    vectors_per_class: Sizes,
) -> list[TensorType]:
    label, classes = _one_list(
        "labels", classlabels_ints=classlabels_ints, classlabels_strings=classlabels_strings
    )
    require_rank(X, 1, 2)
    vectors = _sum(vectors_per_class)
    if vectors == 0:
        _require_features(X, "coefficients", coefficients, classes)
    else:
        _require_features(X, "support_vectors", support_vectors, vectors)
    if vectors == 0 or at_least(_count(prob_a), 1):
        return _classified(X, label, classes)
    if isinstance(classes, Expr) or isinstance(vectors, Expr) or isinstance(prob_a, Expr):
        return _classified(X, label, UNKNOWN)
    # Without probabilities there is a score for each pair of classes.
    return _classified(X, label, max(2, classes * (classes - 1) // 2))


@rule("SVMRegressor")
def svm_regressor(
    X: TensorType, *, coefficients: Items, n_supports: Size, support_vectors: Items
) -> TensorType:
    examples = _examples(X)
    if n_supports == 0:
        _require_features(X, "coefficients", coefficients, 1)
    else:
        _require_features(X, "support_vectors", support_vectors, n_supports)
    return tensor_of([examples, 1])


def _require_splits(X: TensorType, features: Sizes, modes: Items) -> None:
    """A tree's branches must ask for features that X has. What its leaves name is not read."""
    if isinstance(features, Sequence) and isinstance(modes, Sequence):
        asked = [each for each, mode in zip(features, modes, strict=False) if mode != "LEAF"]
        _require_feature_ids(X, "nodes_featureids", asked)


@rule("TreeEnsembleClassifier")
def tree_ensemble_classifier(
    X: Rank2,
    *,
    classlabels_int64s: Items,
    classlabels_strings: Items,
    nodes_featureids: Sizes,
    nodes_modes: Items,
) -> list[TensorType]:
    label, classes = _one_list(
        "labels", classlabels_int64s=classlabels_int64s, classlabels_strings=classlabels_strings
    )
    _require_splits(X, nodes_featureids, nodes_modes)
    return _classified(X, label, classes)


@rule("TreeEnsembleRegressor")
def tree_ensemble_regressor(
    X: Rank2, *, n_targets: Size = UNKNOWN, nodes_featureids: Sizes, nodes_modes: Items
) -> TensorType:
    _require_splits(X, nodes_featureids, nodes_modes)
    return tensor_of([X.dims[0], n_targets])


@rule("TreeEnsemble")
def tree_ensemble(X: Rank2, *, n_targets: Size = UNKNOWN, nodes_featureids: Sizes) -> TensorType:
    _require_feature_ids(X, "nodes_featureids", nodes_featureids)
    return tensor_of([X.dims[0], n_targets])
