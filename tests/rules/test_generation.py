"""The operators of language models: searches, attention with a cache, and mixtures of experts."""

from functools import partial

import numpy as np
import onnx.parser
import onnxruntime as ort
import pytest

from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import UNKNOWN
from shapeful.errors import ShapeError
from shapeful.rules import infer
from tests.check.graphs import model_of
from tests.rules.oracle import agree, array, assert_both_kinds, sizes, type_of

microsoft = partial(agree, domain="com.microsoft")
WORDS = 7
DECODER = """decoder (
    int32[b, s] input_ids, int32[b, s] position_ids, int32[b, t] attention_mask,
    float[2, b, 1, p, 7] past_0
) => (float[b, s, 7] logits, float[2, b, 1, t, 7] present_0)
<float[7] row = {0, 1, 2, 3, 4, 5, 6}, int64[1] last = {2}, int64[2] new = {0, 2}> {
    numbers = Cast <to = 1> (input_ids)
    column = Unsqueeze(numbers, last)
    logits = Mul(column, row)
    key = Unsqueeze(logits, new)
    pair = Concat <axis = 0> (key, key)
    present_0 = Concat <axis = 3> (past_0, pair)
}"""


def int32(*values):
    return np.array(values, np.int32)


def one_spoiled(random, shapes, chance=0.5):
    """The named shapes, now and then with a wrong size in one of them."""
    shapes = dict(shapes)
    if random.random() < chance:
        name = random.choice([name for name, shape in shapes.items() if shape])
        shape = list(shapes[name])
        shape[random.randrange(len(shape))] += 1
        shapes[name] = tuple(shape)
    return shapes


def arrays(shapes, dtype="float32"):
    return [shape and array(shape, dtype) for shape in shapes.values()]


@pytest.mark.parametrize("name", ["GreedySearch", "Sampling", "BeamSearch"])
def test_searches(name):
    def draw(random):
        batch, length = sizes(random, 2, 2, 4)
        masks = {"words": (WORDS,), "first words": (batch, WORDS), "tokens": (batch, length)}
        masks = arrays(one_spoiled(random, masks, 0.3), "int32")
        inputs = [array((batch, length), "int32"), int32(length + random.randint(0, 5)), int32(1)]
        if name == "BeamSearch":
            inputs += [int32(random.randint(2, 3)), int32(random.randint(1, 3)), array((1,))]
        return microsoft(
            name, *inputs, None, *masks,
            outputs=3 if name == "BeamSearch" else 1, numbers={0: ...}, data_dependent=True,
            decoder=(onnx.parser.parse_graph(DECODER), UNKNOWN),
            vocab_size=WORDS, eos_token_id=0, pad_token_id=0,
        )  # fmt: skip

    assert_both_kinds(draw, 30)


WHISPER_STEP = """
<float[7] row = {0, 1, 2, 3, 4, 5, 6}, int64[1] last = {2}, int64[1] heads = {1}> {
    numbers = Cast <to = 1> (IDS)
    column = Unsqueeze(numbers, last)
    logits = Mul(column, row)
    key = Unsqueeze(logits, heads)
"""
PRESENT = "float[b, 1, t, 7] present_key_self_0, float[b, 1, t, 7] present_value_self_0"
WHISPER_ENCODER = f"""encoder (float[b, 4, 7] encoder_input_ids, int32[b, s] decoder_input_ids)
=> (float[b, s, 7] logits, float[b, 4, 7] encoder_hidden_states, {PRESENT},
    float[b, 1, 4, 7] present_key_cross_0, float[b, 1, 4, 7] present_value_cross_0)
{WHISPER_STEP.replace("IDS", "decoder_input_ids")}
    encoder_hidden_states = Identity(encoder_input_ids)
    present_key_self_0 = Identity(key)
    present_value_self_0 = Identity(key)
    present_key_cross_0 = Unsqueeze(encoder_input_ids, heads)
    present_value_cross_0 = Unsqueeze(encoder_input_ids, heads)
}}"""
WHISPER_DECODER = f"""decoder (
    int32[b, 1] input_ids, float[b, 1, p, 7] past_key_self_0, float[b, 1, p, 7] past_value_self_0,
    float[b, 1, 4, 7] past_key_cross_0, float[b, 1, 4, 7] past_value_cross_0
) => (float[b, 1, 7] logits, {PRESENT})
{WHISPER_STEP.replace("IDS", "input_ids")}
    present_key_self_0 = Concat <axis = 2> (past_key_self_0, key)
    present_value_self_0 = Concat <axis = 2> (past_value_self_0, key)
}}"""


def test_whisper_beam_search():
    graphs = {"encoder": WHISPER_ENCODER, "decoder": WHISPER_DECODER}
    graphs = {name: (onnx.parser.parse_graph(text), UNKNOWN) for name, text in graphs.items()}

    def draw(random):
        batch, beams, returned = sizes(random, 3, 2, 3)
        masks = one_spoiled(random, {"words": (WORDS,), "first words": (batch, WORDS)}, 0.3)
        inputs = [array((batch, 4, 7)), int32(random.randint(5, 9)), int32(1), int32(beams)]
        inputs += [int32(returned), array((1,)), None, *arrays(masks, "int32"), None]
        return microsoft(
            "WhisperBeamSearch", *inputs, array((batch, 2), "int32"),
            outputs=3, data_dependent=True, **graphs,
            vocab_size=WORDS, eos_token_id=0, pad_token_id=0, decoder_start_token_id=1,
        )  # fmt: skip

    assert_both_kinds(draw, 20)


def test_helpers_of_searches():
    def draw(random):
        shape = sizes(random, random.randint(1, 3))
        window = {"dim": random.randint(-2, 2), "size": random.randint(1, 4), "step": 2}
        return microsoft("UnfoldTensor", array(shape), **window)

    assert_both_kinds(draw, 30)
    assert microsoft("DynamicTimeWarping", array((1, 3, 4)), data_dependent=True)
    assert not microsoft("DynamicTimeWarping", array((2, 3, 4)))
    ids = array((2, 3), "int64")
    assert microsoft("NGramRepeatBlock", ids, array((2, 7)), ngram_size=2, exact=True)
    assert not microsoft("NGramRepeatBlock", ids, array((3, 7)), ngram_size=2)


@pytest.mark.parametrize("gated", [False, True])
def test_mixture_of_experts(gated):
    def draw(random):
        *tokens, experts = sizes(random, random.randint(2, 3), 2, 3)
        hidden, inner, step = 8, random.choice([8, 12]), random.choice([1, 1, -1])
        rows = inner * (1 + gated)
        shapes = {
            "input": (*tokens, hidden),
            "router": (int(np.prod(tokens)), experts),
            "fc1": (experts, *(rows, hidden)[::step]),
            "fc1 bias": random.choice([None, (experts, rows)]),
            "fc2": (experts, *(hidden, inner)[::step]),
            "fc2 bias": random.choice([None, (experts, hidden)]),
        }
        kind = {"activation_type": "swiglu", "swiglu_fusion": 1} if gated else {}
        return microsoft("MoE", *arrays(one_spoiled(random, shapes)), k=2, **kind)

    assert_both_kinds(draw, 40)


def test_quantised_mixture_of_experts():
    def draw(random):
        tokens, experts = sizes(random, 2, 2, 4)
        shapes = {
            "input": (tokens, 16),
            "router": (tokens, experts),
            "fc1 scales": (experts, 64),
            "fc1 bias": (experts, 64),
            "fc2 scales": (experts, 16),
            "fc2 bias": (experts, 16),
        }
        x, router, *rest = arrays(one_spoiled(random, shapes))
        fc1, fc2 = array((experts, 64, 8), "uint8"), array((experts, 16, 16), "uint8")
        inputs = (x, router, fc1, *rest[:2], fc2, *rest[2:])
        return microsoft("QMoE", *inputs, k=2, activation_type="swiglu", swiglu_fusion=1)

    assert_both_kinds(draw, 30)


def test_the_later_inputs_of_group_query_attention():
    def draw(random):
        batch, length = sizes(random, 2, 2, 3)
        shapes = {
            "cos": (length + random.choice([0, 0, 0, 5, -1]), 8),
            "positions": (batch, length - (random.random() < 0.1)),
            "bias": (random.choice([1, batch]), random.choice([1, 4]), length, length),
            "sink": (4,),
        }
        cos, positions, bias, sink = arrays(one_spoiled(random, shapes, 0.4))
        lengths = array((batch,), "int32", length - 1)
        inputs = [array((batch, length, 128)), None, None, None, None, lengths, int32(length)]
        inputs += [cos, cos, 0 * positions.astype("int64"), bias, sink]
        call = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "outputs": 3}
        return microsoft("GroupQueryAttention", *inputs, **call)

    assert_both_kinds(draw, 60)


@pytest.mark.parametrize("kind", ["PER_TENSOR", "PER_CHANNEL"])
def test_group_query_attention_with_a_quantised_cache(kind):
    def call(scale):
        new, past = array((1, 1, 32)), array((1, 2, 3, 16), "int8")
        inputs = [array((1, 1, 64)), new, new, past, past, int32(3), int32(4), *[None] * 5]
        return microsoft(
            "GroupQueryAttention", *inputs, scale, scale, num_heads=4, kv_num_heads=2, outputs=3,
            k_quant_type=kind, v_quant_type=kind, kv_cache_bit_width=8,
        )  # fmt: skip

    assert call(array((1,) if kind == "PER_TENSOR" else (1, 2, 1, 16)))
    assert not call(array((3,)))
    assert not call(None)


@pytest.mark.parametrize("cross", [False, True])
def test_decoder_masked_multi_head_attention(cross):
    def draw(random):
        batch, room = sizes(random, 2, 2, 4)
        new, cache = (batch, 1, 64), (batch, 2, room, 32)
        shapes = {"query": new, "key": cache if cross else new, "value": cache if cross else new}
        if not cross:
            shapes |= {"mask": None, "bias": None, "past key": cache, "past value": cache}
        inputs = arrays(one_spoiled(random, shapes)) + [int32(1)] * (not cross)
        return microsoft(
            "DecoderMaskedMultiHeadAttention", *inputs, num_heads=2,
            past_present_share_buffer=int(not cross), outputs=1 if cross else 3,
        )  # fmt: skip

    assert_both_kinds(draw, 40)


PAGED = "t 64, t 32, t 32, pages 256 2 16, pages 256 2 16, b+1, b, b most"
PAGED_TOGETHER = PAGED.replace("64, t 32, t 32", "128, -, -")
GROUPS = {"num_heads": 4, "kv_num_heads": 2}
BLOCKS = GROUPS | {"sparse_block_size": 16}
SPARSE = "b t 128, -, -, b 2 room 16, b 2 room 16, 2 rows, 2 columns, 1, b"
DECODING = "t b 64, s b 64, 64 64, 64 128, 192, b s, b 4 p 16, b 4 p 16, 1, 1, 1, 1"
MASKED = "b 1 d, d 192, 192, b t, 2 b 4 room 16, -, 1"
NORMED = "b t 128, -, -, -, -, b, 1, -, -, -, -, -, -, -, 16, 16, b"
PACKED = {"gate_type": 2, "down_type": 2}
WHISPER = {"decoder": UNKNOWN, "eos_token_id": 0, "pad_token_id": 0}


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "expected", "mistake"),
    [
        ("PagedAttention", PAGED, GROUPS, "t 64", ("b+1", "b")),
        ("PagedAttention", PAGED, GROUPS, "t 64", ("2 16, b+1", "2 32, b+1")),
        ("PagedAttention", PAGED_TOGETHER, GROUPS, "t 64", ("128", "64")),
        ("SparseAttention", SPARSE, BLOCKS, "b t 64", ("2 rows", "3 rows")),
        ("DecoderAttention", DECODING, {"num_heads": 4}, "t b 64", ("64 128", "64 64")),
        ("DecoderMaskedSelfAttention", MASKED, {"num_heads": 4}, "b 1 64", ("room 16", "room 8")),
        ("GroupQueryAttention", NORMED, GROUPS, "b t 64", ("16, 16", "16, 64")),
        ("GroupQueryAttention", NORMED, GROUPS, "b t 64", ("16, b", "16, t")),
        ("MoEPacked", "n t 32, n*t 4, 4 64 18, 4 64 18, 4 32 36", PACKED, "n t 32", ("n*t", "n")),
        ("WhisperBeamSearch", "b 80 3000, 1, -, 1, 1", WHISPER, "b _ _", ("80 3000", "80")),
    ],
)  # fmt: skip
def test_on_symbols(name, inputs, attributes, expected, mistake):
    """The CPU provider runs few of these, so they are held to their schemas' descriptions."""

    def call(text):
        types = [None if each == "-" else parse_shape(each) for each in text.split(", ")]
        return infer(name, *types, domain="com.microsoft", **attributes)[0].shape_text()

    assert call(inputs) == expected
    with pytest.raises(ShapeError):
        call(inputs.replace(*mistake))


def test_sparse_attention():
    """Its kernel needs each cache bound as both an input and an output."""
    model = model_of("""g (float[] q, float[] k, float[] v, int32[] rows, int32[] columns,
        int32[] total, int32[] lengths) => (y, k2, v2) {
        y, k2, v2 = com.microsoft.SparseAttention
            <num_heads = 4, kv_num_heads = 2, sparse_block_size = 16>
            (q, "", "", k, v, rows, columns, total, lengths) }""")
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = ort.InferenceSession(model.SerializeToString(), options)

    def draw(random):
        batch, length = sizes(random, 2, 2, 4)
        cache = (batch, 2, 16, 16)
        given = arrays(one_spoiled(random, {"q": (batch, length, 128), "k": cache, "v": cache}))
        given += [np.int32([[0, 1]]), np.int32([[0]]), int32(length), int32(*[length] * batch)]
        values, binding = list(map(ort.OrtValue.ortvalue_from_numpy, given)), session.io_binding()
        for each, value in zip(model.graph.input, values, strict=True):
            binding.bind_ortvalue_input(each.name, value)
        binding.bind_output("y")
        binding.bind_ortvalue_output("k2", values[1])
        binding.bind_ortvalue_output("v2", values[2])
        q, *rest = map(type_of, given)
        try:
            found = infer("SparseAttention", q, None, None, *rest, domain="com.microsoft", **BLOCKS)
        except ShapeError:
            with pytest.raises(RuntimeError):
                session.run_with_iobinding(binding)
            return False
        session.run_with_iobinding(binding)
        assert [x.shape for x in found] == [x.shape for x in binding.copy_outputs_to_cpu()]
        return True

    assert_both_kinds(draw, 30)
