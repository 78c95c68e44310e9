"""Calling a plain Model."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import shapeful as sf
from tests.models import samples
from tests.models.samples import INT64, STRING, build, node, ones, value


def load(model):
    return sf.Model(model.SerializeToString())


def test_inputs_go_by_position_or_by_name():
    model = load(samples.add())
    a, b = ones(2, 3), ones(2, 3) * 2
    for result in (model(a, b), model(a, b=b), model(b=b, a=a), model(a, b)):
        assert type(result) is np.ndarray and result.tolist() == [[3] * 3] * 2


def test_tensors_give_tensors_and_several_outputs_are_named():
    model = load(samples.linear())
    for _ in range(2):
        logits, best = result = model(sf.ones((3, 4)))
        assert result._fields == ("logits", "best")
        assert isinstance(logits, sf.Tensor) and logits.tolist() == [[12, 16]] * 3
        assert best.dtype == np.int64 and best.shape == (3,)
    assert pickle.loads(pickle.dumps(model(ones(1, 4)))).best.tolist() == [1]


@pytest.mark.parametrize(
    ("inputs", "named", "error", "text"),
    [
        ((ones(4, 3), ones(1, 3)), {}, sf.ShapeError, r'b "1 3" has 1 on axis 0.*n = 4 from a'),
        ((ones(2, 3), ones(2, 4)), {}, sf.ShapeError, r'b "2 4" has 4 on axis 1'),
        ((ones(3), ones(1, 3)), {}, sf.ShapeError, "batch axis is missing"),
        (
            (np.ones((2, 3)), ones(2, 3)),
            {},
            sf.DTypeError,
            r'a "2 3" is float64, but must be float32',
        ),
        ((), {"a": ones(2, 3), "z": 1}, TypeError, "missing 'b'; unexpected 'z'. Its inputs are"),
        ((ones(2, 3), None), {}, TypeError, "missing 'b'"),
        ((ones(2, 3),), {"a": ones(2, 3)}, TypeError, "'a' is given twice"),
        ((1, 2, 3), {}, TypeError, "3 inputs are given"),
        (({"a": 1, "b": 2},), {}, TypeError, r"model\(\*\*feed\)"),
        ((object(), ones(2, 3)), {}, sf.DTypeError, "a: object is not a tensor"),
        (([[1, 2, 3], [1]], ones(2, 3)), {}, sf.ShapeError, "a: the nested lists"),
    ],
)
def test_a_bad_call_is_refused_every_time(inputs, named, error, text):
    model = load(samples.add())
    for size in range(1, 9):
        model(ones(size, 3), ones(size, 3))
    for _ in range(2):
        with pytest.raises(error, match=text):
            model(*inputs, **named)


def test_expressions_bind_across_inputs():
    inputs = [
        value("mask", ["past + sequence"]),
        value("old", ["past"]),
        value("new", ["sequence"]),
    ]
    nodes = [node("Concat", ["old", "new"], ["all"], axis=0), node("Mul", ["all", "mask"], ["y"])]
    model = load(build(nodes, inputs, [value("y", None)]))
    for past in range(9):
        assert model(ones(past + 2), ones(past), ones(2)).shape == (past + 2,)
    with pytest.raises(sf.ShapeError, match=r"needs past\+sequence = 7"):
        model(ones(1), ones(5), ones(2))


@pytest.mark.parametrize(
    "size", [None, -1, "None", "?", "unk__12", "", "-1", "dynamic", "past_sequence_length + 1"]
)
def test_placeholders_do_not_tie_axes(size):
    model = load(samples.add([size, size], [size, size], [size, size]))
    assert model(ones(4, 1), ones(1, 5)).shape == (4, 5)


@pytest.mark.parametrize("size", ["batch size", "gpu_0/x:0_dim", "n/2", "{x}", "_n", "in", "a\nb"])
def test_any_other_text_is_a_name(size):
    model = load(samples.add([size], [size], [size]))
    assert model(ones(4), ones(4)).shape == (4,)
    with pytest.raises(sf.ShapeError):
        model(ones(4), ones(1))


def test_undeclared_shapes_and_wrong_output_shapes_pass():
    assert load(samples.add(None, None, None))(ones(2, 1), ones(3)).shape == (2, 3)
    twice = [node("Concat", ["x", "x"], ["y"], axis=0)]
    for declared in (["n"], [1], ["n", "n"]):
        model = load(build(twice, [value("x", ["n"])], [value("y", declared)]))
        assert model(ones(3)).shape == model(sf.ones(3)).shape == (6,)


def test_a_scalar_takes_one_element():
    model = load(samples.identity(INT64, []))
    assert [model(x).tolist() for x in (7, np.int64(7), np.array([7]))] == [7, 7, [7]]
    with pytest.raises(sf.ShapeError):
        model(np.array([7, 8]))


def test_an_initializer_listed_as_an_input_is_optional():
    model = load(samples.with_default())
    assert list(model.inputs) == ["a"]
    assert model(ones(1, 3)).tolist() == model(ones(1, 3), b=None).tolist() == [[6] * 3]
    assert (
        model(ones(1, 3), ones(3)).tolist() == model(a=ones(1, 3), b=ones(3)).tolist() == [[2] * 3]
    )


def test_any_names_work():
    outputs = ["gpu_0/y:0", "class", "_hidden", "a.b", "a_b", "a/b", "123", "ﬁ", "fi", "count", "/"]
    model = load(samples.with_names(["gpu_0/data_0:0", "self"], outputs))
    result = model(**{"gpu_0/data_0:0": ones(1), "self": ones(1)})
    assert result._fields == (
        *("gpu_0_y_0", "class_", "hidden", "a_b_2", "a_b", "a_b_3", "output_123", "fi_2", "fi"),
        *("count", "output"),
    )
    assert [each.item() for each in result] == list(range(2, 13))
    assert model(gpu_0_data_0_0=ones(1), self=ones(1)).count.item() == 11


def test_an_output_may_be_listed_twice():
    model = samples.identity()
    model.graph.output.append(model.graph.output[0])
    assert load(model)(ones(2))._fields == ("y", "y_2")


@pytest.mark.parametrize(
    "array",
    [
        np.arange(4, dtype=">f4"),
        np.arange(8, dtype=np.float32)[::-2],
        np.broadcast_to(np.float32(3), (4,)),
        np.frombuffer(b"\0" + np.arange(4, dtype=np.float32).tobytes(), np.float32, offset=1),
        np.ma.array(np.arange(4, dtype=np.float32)),
    ],
)
def test_unusual_arrays_keep_their_values(array):
    model = load(samples.identity())
    model(ones(4))
    assert model(array).tolist() == model(array).tolist() == array.tolist()


def test_strings_keep_their_values():
    model = load(samples.identity(STRING))
    for _ in range(2):
        assert model(np.array([b"ab", b"c"])).tolist() == ["ab", "c"]
        assert model(np.array(["a\0b", "é"])).tolist() == ["a\0b", "é"]
        assert model(np.array([b"a", "b"], object)).tolist() == ["a", "b"]
        assert (
            model(["a\0", "b"]).tolist() == model(sf.tensor(["a\0", "b"])).tolist() == ["a\0", "b"]
        )
    with pytest.raises(sf.DTypeError, match="must hold strings"):
        model(np.array([1, 2], object))


def test_python_data_takes_the_declared_dtype_only_if_it_fits():
    whole, double = (
        load(samples.identity(TensorProto.INT32)),
        load(samples.identity(TensorProto.DOUBLE)),
    )
    assert whole([1, 2]).dtype == whole([]).dtype == np.int32
    assert load(samples.identity(TensorProto.UINT64))([2**63 + 1, 1]).tolist() == [2**63 + 1, 1]
    assert double([0.1, 2]).tolist() == [0.1, 2]
    for data in ([1.5, 2], [2**40], ["1"], [2**70]):
        with pytest.raises(sf.DTypeError, match="x"):
            whole(data)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "int4"])
def test_small_dtypes_go_in_and_come_out(name):
    array = np.array([1, -2, 3], getattr(ml_dtypes, name))
    number = helper.np_dtype_to_tensor_dtype(array.dtype)
    cast = [node("Cast", ["x"], ["wide"], to=1), node("Cast", ["wide"], ["y"], to=number)]
    model = build(cast, [value("x", [3], number)], [value("wide", [3]), value("y", [3], number)])
    model.opset_import[0].version = 24
    model = load(model)
    for _ in range(2):
        wide, y = model(array)
        assert wide.tolist() == y.tolist() == [1, -2, 3] and y.dtype == array.dtype


def test_sequences_maps_and_optionals():
    _, scores = load(samples.classifier())(sf.tensor([[0.25, 0.75]]))
    assert scores == [{10: 0.25, 20: 0.75}]
    append = load(samples.sequences())
    swapped = np.arange(4, dtype=">f4")[::2]
    assert [x.tolist() for x in append([swapped], ones(1))] == [[0, 2], [1]]
    assert [x.tolist() for x in append([np.arange(4, dtype="f4")[::-2]], ones(1))] == [[3, 1], [1]]
    assert [type(x) for x in append((sf.ones(2),), ones(1))] == [sf.Tensor] * 2
    assert len(append([], ones(1))) == 1
    with pytest.raises(sf.DTypeError, match=r"items\[1\]"):
        append([ones(2), np.ones(2)], ones(1))
    with pytest.raises(TypeError, match="must be a list"):
        append(ones(2), ones(1))
    given = load(samples.with_optional())
    assert [bool(x) for x in (given(), given(None), given(ones(2)))] == [False, False, True]
    vectorize = load(samples.with_map())
    assert vectorize({"b": 3}).tolist() == [[0, 3]]
    with pytest.raises(sf.DTypeError, match="the values of counts are string"):
        vectorize({"b": "3"})


def test_denotations_are_read_enforced_and_given():
    model = samples.identity(shape=[2, 2])
    for each in (*model.graph.input, *model.graph.output):
        each.type.denotation = "IMAGE"
        for dim, label in zip(each.type.tensor_type.shape.dim, ("DATA_BATCH", "Word"), strict=True):
            dim.denotation = label
    model = load(model)
    result = model(sf.ones((2, 2)))
    assert (result.axes, result.denotation) == (("Batch", "Word"), "Image")
    assert model.inputs["x"].axes == ("Batch", "Word")
    for wrong in (result.T, sf.ones((2, 2), denotation="Audio")):
        with pytest.raises(sf.DenotationError):
            model(wrong)


def test_a_proto_with_the_opset_that_onnx_writes_by_default():
    model = sf.Model(helper.make_model(samples.add().graph))
    assert model(ones(1, 3), ones(1, 3)).tolist() == [[2, 2, 2]]
    assert model.opsets == {"": 29}
    changed = build([node("Log1p", ["x"], ["y"])], [value("x", [1])], [value("y", [1])])
    with pytest.raises(sf.EngineError, match="29"):
        sf.Model(helper.make_model(changed.graph))
