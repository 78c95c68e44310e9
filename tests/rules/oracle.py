"""The harness of the rules' property tests: each call is held against bare onnxruntime.

def test_gemm():
    def draw(random):
        m, k, n = sizes(random, 3)
        return agree("Gemm", array((m, k)), array(spoil(random, (k, n))), transA=0)

    assert_both_kinds(draw)
"""

from collections import Counter
from functools import lru_cache
from random import Random

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as state

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Expr, stretched, substitute, symbol, variadic
from shapeful.algebra.types import MAX_VALUES, MapType, OptionalType, SequenceType, TensorType, join
from shapeful.errors import TensorTypeError
from shapeful.rules import find_operator
from shapeful.rules.schema import DEFAULT_OPSETS, versions_of

_REFUSALS = (state.Fail, state.InvalidArgument, state.InvalidGraph, state.RuntimeException)


def sizes(random, count, least=1, most=5):
    return tuple(random.randint(least, most) for _ in range(count))


def array(shape, dtype="float32", fill=1):
    return np.full(shape, fill, dtype)


def int64(*values):
    """A small input with one axis, such as `axes`."""
    return np.array(values, np.int64)


def spoil(random, shape, chance=0.25):
    """The shape, or now and then one with another size or one axis more or less."""
    shape = list(shape)
    if random.random() < chance:
        at, how = random.randrange(len(shape) or 1), random.random()
        if not shape or how < 0.2:
            shape.insert(at, random.randint(1, 3))
        elif how < 0.4:
            del shape[at]
        else:
            shape[at] += random.randint(1, 2)
    return tuple(shape)


def assert_both_kinds(draw, count=60, *, valid=0.2, invalid=0.05, seed=0):
    """Call `draw(random)`, which returns what `agree` did. Each kind must reach its share."""
    random = Random(seed)
    verdicts = Counter(draw(random) for _ in range(count))
    assert verdicts[True] >= valid * count and verdicts[False] >= invalid * count, verdicts


def agree(
    name,
    /,
    *inputs,
    opset=None,
    domain="",
    outputs=None,
    forbidden=False,
    reference=False,
    declared=False,
    data_dependent=False,
    exact=False,
    numbers=None,
    **attributes,
):
    """Assert that the rule and the engine agree on a call, and return whether it is valid.

    Inputs are ndarrays, lists of them for sequences, or None. Attributes are as `make_node` takes
    them, with ndarrays for tensors. A graph is given as a pair: (GraphProto, `registry.Body`).

    opset: by default the newest at which onnxruntime has a kernel.
    forbidden: the spec forbids the call, whatever onnxruntime does. The rule must refuse it, and
        nothing is run, so this also serves for calls that would kill the process.
    reference: ask onnx.reference, where onnxruntime has no kernel or is known to differ.
    declared: declare the inputs' shapes in the model, which costs a session for each call.
    data_dependent: the rule on numbers may leave sizes unknown.
    exact: the rule on symbols must pass and know every size. By default it need only not be wrong.
    numbers: {input's index: axes} that stay numbers, such as a kernel's; `...` for all its axes.
        Their sizes stay numbers in the other inputs too. So do 0 and 1.
    """
    graphs = {key: value for key, value in attributes.items() if _is_graph(value)}
    for_node = attributes | {key: proto for key, (proto, _) in graphs.items()}
    for_rule = {key: _plain(value) for key, value in attributes.items()}
    for_rule |= {key: body for key, (_, body) in graphs.items()}
    count = outputs or find_operator(name, domain, opset).default_outputs() or 1
    actual = None
    if not forbidden:
        opset, actual = _run(name, domain, opset, inputs, for_node, count, reference, declared)
    operator = find_operator(name, domain, opset)

    def infer(types):
        try:
            return operator.infer(types, for_rule, count)
        except TensorTypeError as error:
            return error

    def fail(types, found):
        shown = [_show(each) for each in types]
        engine = actual if isinstance(actual, Exception | None) else _show(type_of(list(actual)))
        return f"{name}@{opset} {shown} {for_rule}\nrule: {_show(found)}\nengine: {engine}"

    def check(types, values, *, passes, knows):
        found = infer(types)
        if isinstance(found, TensorTypeError):
            assert not passes, fail(types, found)
            return
        assert len(found) == count, fail(types, found)
        for each, result in zip(found, actual, strict=True):
            assert describes(each, result, values, exactly=knows), fail(types, found)

    plain = [type_of(each, operator.reads_value(at)) for at, each in enumerate(inputs)]
    if forbidden or isinstance(actual, Exception):
        assert isinstance(found := infer(plain), TensorTypeError), fail(plain, found)
        return False
    check(plain, {}, passes=True, knows=not data_dependent)
    check([type_of(each, True) for each in inputs], {}, passes=True, knows=not data_dependent)
    kept = {0, 1}
    for at, axes in (numbers or {}).items():
        if at < len(inputs) and inputs[at] is not None:
            shape = inputs[at].shape
            kept.update(shape if axes is ... else (shape[a] for a in axes if a < len(shape)))
    for in_values in (False, True):
        values = {}
        types = [_symbolic(each, kept, values, in_values) for each in plain]
        strict = exact and not in_values
        check(types, values, passes=strict, knows=strict and not data_dependent)
    for types, values in _hidden(plain):
        check(types, values, passes=True, knows=False)
    return True


def type_of(data, with_value=False):
    if data is None:
        return None
    if isinstance(data, list):
        items = tuple(type_of(each) for each in data)
        return SequenceType(_common(items), len(items), items)
    if isinstance(data, dict):
        key = dtypes.STRING if isinstance(next(iter(data)), str) else dtypes.INT64
        return MapType(key, type_of(np.asarray(next(iter(data.values())), np.float32)))
    dtype = dtypes.STRING if data.dtype.kind in "OU" else dtypes.BY_NAME[data.dtype.name]
    known = with_value and data.size <= MAX_VALUES
    return TensorType(dtype, data.shape, value=tuple(data.ravel().tolist()) if known else None)


def describes(found, data, values=None, *, exactly=False):
    """Whether a type is true of the data, once `values` stand for its symbols and variadics."""
    values = values or {}

    def fits(size, number):
        size = substitute(size, values) if isinstance(size, Expr) else size
        if isinstance(size, Expr):
            return not exactly and (stretched(size) == size or number in (1, stretched(size)))
        return size == number or np.isclose(size, number, equal_nan=True)

    if isinstance(found, OptionalType):
        return data is None or describes(found.element, data, values, exactly=exactly)
    if isinstance(found, MapType):
        return isinstance(data, dict) and type_of(data).key <= found.key
    if isinstance(found, SequenceType):
        return (
            isinstance(data, list)
            and fits(found.length, len(data))
            and all(describes(found.element, each, values) for each in data)
            and (found.items is None or len(found.items) == len(data))
            and all(
                describes(item, each, values, exactly=exactly)
                for item, each in zip(found.items or (), data, strict=False)
            )
        )
    if not isinstance(data, np.ndarray):
        return not exactly and found == TensorType()
    dtype, shape = type_of(data).dtype, list(found.shape)
    if (at := found.variadic_at) is not None:
        if exactly:
            return False
        shape[at : at + 1] = values.get(str(shape[at]), [UNKNOWN] * (data.ndim - len(shape) + 1))
    contents = zip(found.value or (), data.ravel().tolist() if found.value else (), strict=True)
    return (
        (dtype == found.dtype if exactly else dtype <= found.dtype)
        and len(shape) == data.ndim
        and all(map(fits, shape, data.shape))
        and all(a is UNKNOWN or a == b or fits(a, b) for a, b in contents)
    )


def _common(items):
    tensors = items and all(isinstance(each, TensorType) for each in items)
    return join(items) if tensors else items[0] if items else TensorType()


def _show(value):
    if isinstance(value, TensorType):
        contents = "" if value.value is None else f"={value.value}"
        return f"{dtypes.describe(value.dtype)}[{value.shape_text(exact=True)}]{contents}"
    if isinstance(value, tuple) and not hasattr(value, "_fields"):
        return [_show(each) for each in value]
    return _show(value.items) if isinstance(value, SequenceType) and value.items else value


def _is_graph(value):
    return isinstance(value, tuple) and bool(value) and isinstance(value[0], onnx.GraphProto)


def _plain(value):
    if isinstance(value, np.ndarray):
        return type_of(value, True)
    return tuple(value) if isinstance(value, list) else value


def _symbolic(type_, kept, values, in_values):
    def named(size):
        if type(size) is not int or size in kept or not 0 < size < 1 << 20:
            return size
        values[f"s{size}"] = size
        return symbol(f"s{size}")

    if isinstance(type_, SequenceType) and type_.items:
        items = tuple(_symbolic(each, kept, values, in_values) for each in type_.items)
        return SequenceType(_common(items), len(items), items)
    if not isinstance(type_, TensorType):
        return type_
    if type_.value is None:
        return type_._replace(shape=tuple(map(named, type_.shape)))
    return type_._replace(value=tuple(map(named, type_.value))) if in_values else type_


def _hidden(types):
    """The inputs with less known of them, each time with what the variadics stand for."""
    random = Random(str([_show(each) for each in types]))
    for at, each in enumerate(types):
        variants = []
        if isinstance(each, SequenceType):
            variants += [(each._replace(items=None), {}), (SequenceType(each.element), {})]
            variants.append((SequenceType(TensorType()), {}))
        elif isinstance(each, TensorType):
            bare, shape = each._replace(value=None), each.shape
            start = random.choice((0, random.randint(0, each.rank)))
            end = random.randint(start, each.rank)
            star = random.choice((variadic("batch"), ANY_AXES))
            starred = bare._replace(shape=(*shape[:start], star, *shape[end:]))
            variants.append((starred, {"*batch": shape[start:end]}))
            if shape:
                variants.append((bare._replace(shape=_blank(random, shape)), {}))
            if each.value:
                variants += [(bare, {}), (each._replace(value=_blank(random, each.value)), {})]
        for variant, values in variants:
            yield [*types[:at], variant, *types[at + 1 :]], values
    yield [TensorType() if isinstance(each, TensorType) else each for each in types], {}


def _blank(random, items):
    at = random.randrange(len(items))
    return (*items[:at], UNKNOWN, *items[at + 1 :])


def _run(name, domain, opset, inputs, attributes, count, reference, declared):
    """(the opset used, the outputs or the engine's refusal)"""
    names = ["" if each is None else f"x{at}" for at, each in enumerate(inputs)]
    feeds = {key: each for key, each in zip(names, inputs, strict=True) if key}
    attributes = {
        key: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        for key, value in attributes.items()
    }
    results = [f"y{at}" for at in range(count)]
    node = helper.make_node(name, names, results, domain=domain)
    for key, value in attributes.items():
        empty = isinstance(value, tuple | list) and not value
        if value is not None:
            kind = onnx.AttributeProto.INTS if empty else None
            node.attribute.append(helper.make_attribute(key, value, attr_type=kind))
    graph = helper.make_graph(
        [node],
        name,
        [helper.make_value_info(key, _declare(each, declared)) for key, each in feeds.items()],
        [onnx.ValueInfoProto(name=key) for key in results],
    )
    newest = DEFAULT_OPSETS[domain]
    older = [s.version - 1 for s in versions_of(name, domain)[:0:-1] if 7 < s.version <= newest]
    for version in [opset] if opset else [newest, *older]:
        opsets = [helper.make_opsetid(*each) for each in {"": 21, domain: version}.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=11)
        if reference:
            try:
                found = ReferenceEvaluator(model).run(None, feeds)
            except (ValueError, TypeError, IndexError, RuntimeError, AssertionError) as error:
                return version, error
            return version, [r if isinstance(r, list | None) else np.asarray(r) for r in found]
        try:
            return version, _session(model.SerializeToString()).run(None, feeds)
        except state.NotImplemented as error:
            if "Could not find an implementation" not in str(error):
                return version, error
        except _REFUSALS as error:
            return version, error
    raise AssertionError(f"onnxruntime has no kernel for this {name}: pass reference=True")


def _declare(data, with_shape):
    if isinstance(data, list):
        return helper.make_sequence_type_proto(_declare(data[0] if data else array(()), False))
    if isinstance(data, dict):
        key = dtypes.ONNX_NUMBERS[min(type_of(data).key)]
        return helper.make_map_type_proto(key, _declare(array(()), True))
    dtype = dtypes.ONNX_NUMBERS[min(type_of(data).dtype)]
    return helper.make_tensor_type_proto(dtype, data.shape if with_shape else None)


@lru_cache(maxsize=256)
def _session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(
        model, options, providers=["CPUExecutionProvider"], enable_fallback=False
    )
