"""dtypes, for every combination that NumPy has."""

from itertools import combinations_with_replacement, product

import numpy as np
import pytest

from shapeful.algebra import dtypes
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE
from shapeful.errors import DTypeError
from shapeful.libraries.numpy import NAMES, call
from shapeful.libraries.numpy.promotion import NATIVE, casts_safely, casts_within_kind, common
from tests.numpy_calls.test_against_numpy import View, run

ARRAYS = [np.ones(1, name) for name in NATIVE]
SCALARS = [True, 2, -1, 300, 0.5, 1j]
UFUNCS = {name: getattr(np, name) for name in dir(np) if isinstance(getattr(np, name), np.ufunc)}


def test_every_ufunc_on_numbers_is_mapped():
    assert UFUNCS.keys() - NAMES == {"isnat"}


def test_common_dtype_is_result_type():
    for names in combinations_with_replacement(NATIVE, 3):
        assert common(names) == np.result_type(*names).name, names


def test_casting():
    for source, target in product(NATIVE, repeat=2):
        assert casts_safely(source, target) == np.can_cast(source, target)
        assert casts_within_kind(source, target) == np.can_cast(source, target, "same_kind")


def check(name, operands, *, refusals):
    real = run(name, operands, {})
    try:
        inferred = call(name, [View()(each) for each in operands], {})
    except DTypeError:
        assert isinstance(real, TypeError | OverflowError), (name, operands)
        return
    if isinstance(real, Exception):
        assert not (refusals and isinstance(real, TypeError)), (name, operands)
    else:
        pairs = zip(inferred, real, strict=True) if type(real) is tuple else [(inferred, real)]
        assert all(ours.dtype == {its.dtype.name} for ours, its in pairs), (name, operands)


@pytest.mark.parametrize("name", sorted({each.__name__ for each in UFUNCS.values()} & NAMES))
def test_ufunc_dtypes(name):
    ufunc = UFUNCS[name]
    for operands in product(ARRAYS if ufunc.signature else ARRAYS + SCALARS, repeat=ufunc.nin):
        if ufunc.signature:
            operands = [each.reshape(1, 1) for each in operands]
        if name != "ldexp" or isinstance(operands[0], np.ndarray):
            lenient = name in ("ldexp", "signbit", "bitwise_count", "positive")
            check(name, operands, refusals=not lenient)


@pytest.mark.parametrize("method", ["iadd", "itruediv", "ior", "pow", "rpow", "rsub"])
def test_operator_dtypes(method):
    for operands in product(ARRAYS, ARRAYS + SCALARS):
        check(f"ndarray.__{method}__", operands, refusals=True)


def of(marker):
    return TensorType(dtypes.MARKERS[marker], (3,))


@pytest.mark.parametrize(
    ("name", "args", "marker"),
    [
        ("multiply", [of("Float"), 0.5], "Float"),
        ("add", [of("Float"), of("Float")], "Float"),
        ("exp", [of("Float")], "Float"),
        ("divide", [of("Integer"), 255], "Float64"),
        ("sum", [of("Int")], "Int64"),
        ("mean", [of("UInt")], "Float64"),
        ("add", [of("Shaped"), of("Float64")], "Shaped"),
        ("add", [of("BFloat16"), 1], "Shaped"),
        ("less", [of("Shaped"), OPAQUE], "Bool"),
        ("argmax", [OPAQUE], "Int64"),
    ],
)
def test_families(name, args, marker):
    assert call(name, args, {}).dtype == dtypes.MARKERS[marker]
