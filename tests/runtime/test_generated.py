import inspect

from shapeful import op
from shapeful.rules.schema import find_schema
from shapeful.runtime.arguments.attributes import is_default
from tools import generate_operator_table, generate_operators


def test_the_operators_are_current():
    files = {path.name: path.read_text("utf-8") for path in generate_operators.TARGET.glob("*.py")}
    assert files == generate_operators.render()


def test_the_table_is_current():
    assert generate_operator_table.TARGET.read_text("utf-8") == generate_operator_table.render()


def test_every_operator_is_there():
    assert len(generate_operators.current_schemas("")) == 201
    assert len(generate_operators.current_schemas("ai.onnx.ml")) == 17
    assert len(op.__all__) == 201 + len(["Inverse", "ml"])


def test_signatures_have_the_names_and_defaults_of_the_spec():
    for schema in generate_operators.main_schemas():
        parameters = inspect.signature(getattr(op, schema.name)).parameters
        assert list(parameters)[: len(schema.inputs)] == [each.name for each in schema.inputs]
        for name, attribute in schema.attributes.items():
            assert parameters[name].kind is inspect.Parameter.KEYWORD_ONLY
            assert attribute.default is None or is_default(attribute, parameters[name].default)
    assert find_schema("Conv").inputs[1].name + ": The weight tensor" in op.Conv.__doc__
