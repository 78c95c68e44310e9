"""Operators on text."""

from itertools import pairwise

from shapeful.algebra.size import UNKNOWN, Expr, Size, total
from shapeful.algebra.types import TensorType, tensor_of
from shapeful.errors import ShapeError
from shapeful.rules.guards import require_rank, require_size, with_size
from shapeful.rules.registry import rule


@rule("RegexFullMatch")
def regex_full_match(X: TensorType) -> TensorType:
    return X


@rule("StringNormalizer")
def string_normalizer(X: TensorType, *, stopwords: tuple[str, ...] | Expr | None) -> TensorType:
    require_rank(X, 1, 2)
    if X.rank == 2:
        X = with_size(X, 0, require_size(X, 0, 1, "as it is one row of words"))
    # With no word left, the result holds one empty string.
    return X if stopwords in (None, ()) and X.shape[-1] != 0 else with_size(X, -1, UNKNOWN)


@rule("StringSplit")
def string_split(X: TensorType) -> list[TensorType]:
    return [X.with_dims([*X.dims, UNKNOWN]), tensor_of(X.dims)]


@rule("TfIdfVectorizer")
def tf_idf_vectorizer(
    X: TensorType,
    *,
    ngram_indexes: tuple[Size, ...] | Expr,
    ngram_counts: tuple[Size, ...] | Expr,
    pool_int64s: tuple[Size, ...] | Expr | None,
    pool_strings: tuple[str, ...] | Expr | None,
) -> TensorType:
    require_rank(X, 1, 2)
    if isinstance(ngram_indexes, Expr) or any(isinstance(each, Expr) for each in ngram_indexes):
        return tensor_of([*X.dims[:-1], UNKNOWN])
    indexes = [each for each in ngram_indexes if isinstance(each, int)]
    if min(indexes, default=-1) < 0:
        raise ShapeError("ngram_indexes must hold at least one index, and none below 0")
    pool = pool_strings if pool_int64s in (None, ()) else pool_int64s
    if isinstance(pool, tuple) and isinstance(ngram_counts, tuple):
        spans = enumerate(pairwise((*ngram_counts, len(pool))), 1)
        count = total([(end - start) // length for length, (start, end) in spans])
        if isinstance(count, int) and len(indexes) < count:
            raise ShapeError(
                f"ngram_indexes has {len(indexes)} entries for a pool of {count} n-grams"
            )
    return tensor_of([*X.dims[:-1], max(indexes) + 1])
