from tests.rules.oracle import agree, array, assert_both_kinds, sizes, spoil


def words(shape):
    return array(shape, object, "a b")


def test_string_normalizer():
    def draw(random):
        x = words(spoil(random, random.choice([(3,), (1, 4)]), 0.5))
        stop = random.choice([None, ["a b"], ["c"]])
        call = {"stopwords": stop, "is_case_sensitive": 1, "locale": "C"}
        return agree("StringNormalizer", x, data_dependent=bool(stop), exact=True, **call)

    assert_both_kinds(draw, 40)


def test_string_split_and_regex_full_match():
    for shape in [(), (0,), (3,), (2, 4)]:
        assert agree("StringSplit", words(shape), data_dependent=True, exact=True)
        assert agree("RegexFullMatch", words(shape), pattern="a.*", exact=True)
    assert not agree("RegexFullMatch", array((2,)), pattern="a.*")


def test_tf_idf_vectorizer():
    def draw(random):
        return agree(
            "TfIdfVectorizer",
            array(sizes(random, random.randint(1, 3)), "int64"),
            mode="TF",
            min_gram_length=1,
            max_gram_length=1,
            max_skip_count=0,
            ngram_counts=[0],
            pool_int64s=[1, 2, 3],
            ngram_indexes=random.sample(range(-1, 12), 3),
            exact=True,
        )

    assert_both_kinds(draw, 30)
