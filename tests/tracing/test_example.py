"""`example=` settles what annotations leave open, and exports name things as the code does."""

import pickle
import pickletools
import sys
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from jaxtyping import Float, Float32

import shapeful as sf
from shapeful import Tensor, op
from tests.tracing.helpers import assert_same, leaves, rand

Cache = Float32[Tensor, "n p width"]


class Layer:
    def __init__(self, seed):
        self.weights = {"key": rand(4, 6, seed=seed), "out": rand(6, 4, seed=seed).numpy()}

    def __call__(self, x, past):
        keys = x @ self.weights["key"] / 9
        keys = keys if past is None else op.Concat(past, keys, axis=1)
        return x + keys.mean(1, keepdims=True) @ self.weights["out"], keys


class Decoder:
    def __init__(self):
        self.layers = [Layer(0), Layer(1)]

    def __call__(
        self, x: Float32[Tensor, "n t d"], caches: list[Cache] | None = None
    ) -> tuple[Float32[Tensor, "n t d"], list[Tensor]]:
        new = []
        for at, layer in enumerate(self.layers):
            x, keys = layer(x, caches[at] if caches else None)
            new.append(keys)
        return x, new


EXAMPLE = rand(1, 1, 4), [rand(1, 3, 6), rand(1, 3, 6, seed=1)]


def export(function, tmp_path, example):
    sf.export(function, path := tmp_path / "model.onnx", example=example)
    onnx.checker.check_model(path, full_check=True)
    return onnx.load(path)


def shapes(values):
    return {
        x.name: [d.dim_param or d.dim_value for d in x.type.tensor_type.shape.dim] for x in values
    }


def test_a_list_of_caches_exports_as_it_is_written(tmp_path):
    decoder = Decoder()
    model = export(decoder, tmp_path, EXAMPLE)
    inputs = {"x": ["n", "t", 4], "caches_0": ["n", "p", 6], "caches_1": ["n", "p", 6]}
    assert shapes(model.graph.input) == inputs
    assert list(shapes(model.graph.output).values()) == [["n", "t", 4], *[["n", "p+t", 6]] * 2]
    for past in (0, 5):
        call = rand(2, 3, 4), [rand(2, past, 6)] * 2
        assert_same(sf.Model(model)(*leaves(call)), decoder(*call))


def test_a_fused_function_follows_other_lengths_and_optionals():
    decoder = Decoder()
    fused = sf.fuse(decoder, example=EXAMPLE)
    for each in (fused, pickle.loads(pickle.dumps(fused))):
        for caches in ([rand(2, 5, 6)] * 2, [rand(2, 0, 6)] * 3, [], None):
            assert_same(each(rand(2, 3, 4), caches), decoder(rand(2, 3, 4), caches))
        assert_same(each(rand(2, 3, 4)), decoder(rand(2, 3, 4)))
    with pytest.raises(sf.ShapeError, match=r"Decoder: MatMul: .* has 5"):
        fused(rand(1, 1, 5), EXAMPLE[1])
    with pytest.raises(sf.ShapeError, match=r"caches\[1\]"):
        fused(EXAMPLE[0], [rand(1, 3, 6), rand(1, 2, 6)])


def test_it_settles_dtypes_ranks_and_what_has_no_annotation(tmp_path):
    @dataclass
    class Batch:
        mask: Tensor
        length: int
        name: str

    def f(x: Float[Tensor, "*batch d"], batch: Batch, negate: bool, extra, *rest: Tensor):
        y = x * batch.mask + extra["bias"] + rest[0] + batch.length + len(batch.name)
        return -y if negate else y

    def call(n, negate, name):
        x, mask, bias = (rand(*s, dtype=np.float64) for s in ((n, 2, 3), (n, 1, 3), (3,)))
        return x, Batch(mask, n, name), negate, {"bias": bias.numpy()}, x

    fused = sf.fuse(f, example=call(5, True, "a"))
    for arguments in (call(4, True, "a"), call(2, False, "a"), call(2, False, "abc")):
        assert_same(fused(*arguments), f(*arguments))
    inputs = shapes(export(fused, tmp_path, call(3, False, "b")).graph.input)
    assert list(inputs) == ["x", "batch_mask", "batch_length", "extra_bias", "rest_0"]
    assert (inputs["x"], inputs["batch_mask"][1]) == (["batch_1", "batch", "d"], 1)


def test_a_mistake_is_still_a_mistake():
    def changes(caches: list[Cache]):
        caches.append(caches[0])
        return caches

    def opaque(x: Tensor, layer):
        return layer(x, None)

    for function, example, kind, words in [
        (Decoder(), (rand(1, 1, 5),), sf.ShapeError, "MatMul"),
        (Decoder(), (rand(1, 4),), sf.ShapeError, "x .* 2 axes"),
        (Decoder(), (rand(1, 1, 4), [rand(3)]), sf.ShapeError, r"caches\[0\]"),
        (Decoder(), (), TypeError, "missing a required argument"),
        (Decoder(), rand(1, 1, 4), TypeError, "example is a tuple"),
        (changes, (EXAMPLE[1],), sf.TraceError, r"changes caches\[2\]"),
        (opaque, (rand(1, 1, 4), Layer(0)), sf.TraceError, "make it a dataclass"),
    ]:
        with pytest.raises(kind, match=words):
            sf.fuse(function, example=example)


def test_weights_and_nodes_are_named_by_their_paths_and_carry_their_lines(tmp_path):
    graph = export(Decoder(), tmp_path, EXAMPLE).graph
    weights = [each.name for each in graph.initializer if len(each.dims) == 2]
    assert weights == [f"layers.{at}.weights.{name}" for at in (0, 1) for name in ("key", "out")]
    first, *_, last = (node for node in graph.node if node.op_type == "MatMul")
    assert first.name.startswith("layers.0/MatMul") and last.name.startswith("layers.1/MatMul")
    line = Layer.__call__.__code__.co_firstlineno + 1
    assert first.doc_string == f'test_example.py, line {line}: keys = x @ self.weights["key"] / 9'


def test_no_path_of_this_machine_is_written(tmp_path):
    def f(x: Float32[Tensor, "n"]):
        return x, x.shape[0], x * len("/home/someone/weights.npy")

    written = export(f, tmp_path, None).SerializeToString()
    assert b'len("...")' in written
    assert b"/home" not in written and b"tests" not in written and b"export(" not in written


def test_a_pickle_names_only_public_entry_points_and_has_a_version():
    fused = sf.fuse(Decoder(), example=EXAMPLE)
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(fused)) if type(text) is str]
    assert {text for text in texts if "shapeful" in text} == {"shapeful"}
    with pytest.raises(sf.ModelError, match="too new"):
        object.__new__(sf.Fused).__setstate__(fused.__getstate__() | {"version": 99})


@pytest.mark.parametrize("quote", ['"', ""] if sys.version_info >= (3, 14) else ['"'])
def test_an_annotation_may_name_what_is_defined_later(quote):
    table = {"sf": sf, "dataclass": dataclass, "Row": Float32[Tensor, "n"]}
    lines = [
        f"@sf.fuse\ndef total(pair: {quote}Pair{quote}) -> {quote}Pair{quote}:",
        "    return Pair(pair.a + pair.b, pair.b)",
        f"@sf.fuse\ndef typo(pair: {quote}Pear{quote}): ...",
        "@dataclass\nclass Pair:\n    a: Row\n    b: Row",
    ]
    exec("\n".join(lines), table)
    pair = table["Pair"](sf.ones(2), sf.ones(2))
    assert table["total"](pair).a.tolist() == [2, 2]
    with pytest.raises(TypeError, match="Pear"):
        table["typo"](pair)
