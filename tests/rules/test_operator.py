import re
from copy import deepcopy

import pytest

import shapeful as sf
from shapeful.algebra import dtypes
from shapeful.algebra.parser import parse_shape
from shapeful.algebra.size import UNKNOWN, Size, symbol
from shapeful.algebra.types import SequenceType, TensorType, literal_type
from shapeful.errors import DTypeError, ShapeError
from shapeful.rules import UnknownOperator, find_operator, infer, rule
from shapeful.rules.registry import RULES, Rank2


def tensor(dtype, shape="n d"):
    return parse_shape(shape).with_dtype(dtypes.BY_NAME[dtype])


def types(inputs):
    return [tensor(each) if isinstance(each, str) else literal_type(each) for each in inputs]


@pytest.mark.parametrize(
    ("name", "inputs", "settled", "result"),
    [
        ("Add", ["uint8", 255], "uint8 uint8", "uint8"),
        ("Add", [1, "float16"], "float16 float16", "float16"),
        ("Add", [1, 2], "int64 int64", "int64"),
        ("Add", [1, 2.5], "float32 float32", "float32"),
        ("Greater", ["int32", 0], "int32 int32", "bool"),
        ("Pow", ["float32", 2], "float32 int64", "float32"),
        ("Pow", ["float32", 0.1], "float32 float32", "float32"),
        ("Pow", ["float64", 0.1], "float64 float64", "float64"),
        ("Where", ["bool", 1.0, 0.0], "bool float32 float32", "float32"),
        ("Where", ["bool", 1, "float64"], "bool float64 float64", "float64"),
        ("Clip", ["int8", -1, 1], "int8 int8 int8", "int8"),
        ("Sqrt", [4], "float32", "float32"),
        ("QuantizeLinear", ["float32", 0.1, 128], "float32 float32 uint8", "uint8"),
        ("QuantizeLinear", ["float32", 0.1, -1], "float32 float32 int8", "int8"),
    ],
)
def test_python_numbers_take_the_dtype_of_the_tensor(name, inputs, settled, result):
    found = find_operator(name).settle(types(inputs)).inputs
    assert " ".join(dtypes.describe(each.dtype) for each in found) == settled
    assert infer(name, *types(inputs))[0].dtype == {result}


def test_inputs_that_share_no_dtype_settle_each_by_itself():
    found = find_operator("Loop").settle([None, None, tensor("int32"), literal_type(0.0)]).inputs
    assert found[3].dtype == dtypes.FLOAT32


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("Add", ["uint8", 300], 'Add: A "n d" is uint8, which cannot hold B 300. Tensors never'),
        ("Add", ["uint8", -1], 'Add: A "n d" is uint8, which cannot hold B -1'),
        ("Mul", [0.5, "int64"], 'Mul: B "n d" is int64, which cannot hold A 0.5'),
        ("Add", ["float32", "float64"], 'Add: A "n d" is float32, but B "n d" is float64. Tensors'),
        ("Sqrt", ["int64"], 'Sqrt: X "n d" is int64, but must be bfloat16, float16, float32 or'),
        ("Gather", ["float32", 1.0], "Gather: indices 1.0 is float32, but must be int32 or int64"),
        ("SequenceLength", ["int64"], "SequenceLength: input_sequence is a tensor, but must be a"),
    ],
)
def test_wrong_dtypes(name, inputs, message):
    with pytest.raises(DTypeError, match=re.escape(message)):
        infer(name, *types(inputs))


def test_a_family_narrows_to_what_the_other_input_is():
    family = parse_shape("n d").with_dtype(dtypes.FLOAT)
    assert infer("Add", family, tensor("float16"))[0].dtype == {"float16"}
    assert infer("Add", family, literal_type(1))[0].dtype > dtypes.FLOAT32


def test_a_value_of_which_nothing_is_known_may_be_a_sequence():
    assert infer("SequenceLength", TensorType())[0].shape == ()
    with pytest.raises(DTypeError, match="A is a sequence, but must be a tensor"):
        infer("Add", SequenceType(TensorType()), TensorType())


@pytest.mark.parametrize(
    ("name", "count", "keywords", "message"),
    [
        ("Add", 1, {}, "Add: input B is missing"),
        ("Add", 3, {}, "Add: takes at most 2 inputs, not 3"),
        ("Concat", 2, {}, "Concat: attribute axis is missing"),
        ("Dropout", 1, {"outputs": 3}, "Dropout: gives 1 to 2 outputs, not 3"),
    ],
)
def test_calls_that_do_not_fit_the_schema(name, count, keywords, message):
    with pytest.raises(ShapeError, match=message):
        infer(name, *[tensor("float32")] * count, **keywords)


@pytest.mark.parametrize(
    ("name", "opset", "attributes", "expected"),
    [
        ("Unsqueeze", 11, {"axes": (0, -1)}, "1 n 4 1 1"),
        ("Squeeze", 11, {"axes": (2,)}, "n 4"),
        ("ReduceSum", 11, {"axes": (1,), "keepdims": 0}, "n 1"),
        ("Slice", 9, {"starts": (1,), "ends": (3,), "axes": (1,)}, "n 2 1"),
        ("Pad", 10, {"pads": (1, 0, 0, 1, 0, 2)}, "n+2 4 3"),
        ("TopK", 9, {"k": 2, "axis": 1}, "n 2 1"),
        ("Split", 11, {"split": (1, 3), "axis": 1, "outputs": 2}, "n 1 1"),
        ("Upsample", 7, {"scales": (1.0, 2.0, 3.0)}, "n 8 3"),
        ("DFT", 17, {"onesided": 1, "axis": None}, "n 3 2"),
        ("Flatten", 28, {"axis": None}, "n 4"),
    ],
)
def test_attributes_that_became_inputs(name, opset, attributes, expected):
    found = infer(name, tensor("float32", "n 4 1"), opset=opset, **attributes)[0]
    assert found.shape_text() == expected


def test_an_attribute_that_is_not_known_costs_only_what_it_decides():
    x = tensor("float32", "n t d")
    assert infer("Softmax", x, axis=UNKNOWN) == (x,)
    assert infer("Concat", x, x, axis=symbol("axis"))[0].shape_text() == "_ _ _"
    assert infer("Gemm", *types(["float32"] * 2), transB=UNKNOWN)[0].shape[0] == symbol("n")


def test_unknown_operators():
    with pytest.raises(UnknownOperator, match="there is no operator 'Nothing'"):
        find_operator("Nothing")
    with pytest.raises(UnknownOperator, match="Gelu needs opset 20 or later, not 13"):
        find_operator("Gelu", opset=13)


@pytest.fixture
def scratch_rules():
    find_operator("Add")
    before = deepcopy(RULES)
    yield
    RULES.clear()
    RULES.update(before)
    rule()(lambda: None)  # Registering, even under no name, clears the caches.


def test_a_users_rule_takes_effect_whenever_it_is_registered(scratch_rules):
    x = tensor("float32")
    with pytest.raises(UnknownOperator):
        infer("MyOp", x, domain="my.domain")

    @rule("MyOp", domain="my.domain")
    def first(x: "Rank2", *, times: "Size" = 2):
        return x.with_dims([x.shape[0], x.shape[1] * times])

    assert infer("MyOp", x, domain="my.domain") == (tensor("float32", "n 2*d"),)
    assert infer("MyOp", x, domain="my.domain", times=symbol("k")) == (tensor("float32", "n d*k"),)
    with pytest.raises(ShapeError, match='MyOp: x "n" must have 2 axes'):
        infer("MyOp", tensor("float32", "n"), domain="my.domain")

    rule("MyOp", domain="my.domain")(lambda x: [x, x])
    assert infer("MyOp", x, domain="my.domain") == (x, x)


def test_a_new_rule_reaches_eager_calls(scratch_rules):
    x = sf.ones((2, 3, 4))
    assert sf.op.Relu(x).shape == (2, 3, 4)

    @rule("Relu")
    def only_matrices(x: Rank2):
        return x

    with pytest.raises(ShapeError, match="must have 2 axes"):
        sf.op.Relu(x)


def test_a_users_rule_fills_in_for_an_operator_that_has_none(scratch_rules):
    x = tensor("float32")
    assert infer("Rfft", x, domain="com.microsoft")[0].shape_text() == "..."
    rule("Rfft", domain="com.microsoft")(lambda x: x.with_dims([*x.dims[:-1], UNKNOWN, 2]))
    assert infer("Rfft", x, domain="com.microsoft")[0].shape_text() == "n _ 2"
