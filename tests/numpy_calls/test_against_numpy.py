"""Every name in the table, against what NumPy really returns."""

import copy
import math
import os
import warnings
from pathlib import Path
from random import Random

import numpy as np
import pytest

from shapeful.algebra import dtypes
from shapeful.algebra.size import ANY_AXES, SIGNED, UNKNOWN, Variadic, substitute, symbol, variadic
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, DTypeOf, Many
from shapeful.errors import TensorTypeError
from shapeful.libraries.numpy import NAMES, call
from tests.numpy_calls.draws import Length, draw_call, resolve

VALID_DRAWS = int(os.environ.get("SHAPEFUL_DRAWS", "8"))

BY_CONTENTS = """
    argwhere bincount compress extract flatnonzero frombuffer fromfile fromiter histogram ix_
    intersect1d nonzero setdiff1d setxor1d union1d unique tril_indices triu_indices
    unique_values tril_indices_from triu_indices_from lstsq histogram_bin_edges
""".split()  # noqa: SIM905
"""Calls whose result's shape depends on the contents of an array."""
OPEN_DTYPE = (
    "percentile",
    "quantile",
    "logspace",
    "geomspace",
    "irfft",
    "hfft",
    "ldexp",
    "indices",
    "trapezoid",
    "poly",
    "matrix_power",
    "eig",
)
"""Calls with forms whose dtype is left as a choice, or as unknown."""
BY_COUNT = ("reshape", "vdot", "cross", "pad", "repeat", "__setitem__")
"""Calls that may be valid only because of the numbers that their symbols stand for."""


class View:
    """Turns real arguments into what is known of them: here, all but the arrays' contents."""

    def __init__(self, seed=0):
        self.random = Random(seed)
        self.numbers = {}
        self.runs = {}

    def size(self, size):
        return int(size)

    def array(self, array):
        shape = tuple(map(self.size, array.shape))
        dtype = dtypes.BY_NAME.get(array.dtype.name, dtypes.ANY)
        return TensorType(dtype, shape, literal=isinstance(array, np.generic))

    def __call__(self, value):
        if isinstance(value, np.ndarray | np.generic):
            return self.array(value)
        if isinstance(value, type | np.dtype):
            return DTypeOf(dtypes.BY_NAME[np.dtype(value).name])
        if isinstance(value, tuple | list):
            return type(value)(map(self, value))
        if isinstance(value, slice):
            return slice(self(value.start), self(value.stop), self(value.step))
        if isinstance(value, bytes | range | Path):
            return OPAQUE
        return self.size(value) if isinstance(value, Length) else value


class Symbolic(View):
    def size(self, size):
        if size < 2:
            return int(size)
        self.numbers[f"s{size}"] = int(size)
        return symbol(f"s{size}")


class Hidden(View):
    def size(self, size):
        return UNKNOWN if self.random.random() < 0.2 else int(size)

    def array(self, array):
        known, chance = super().array(array), self.random.random
        if chance() < 0.3:
            families = [each for each in dtypes.MARKERS.values() if known.dtype <= each]
            known = known._replace(dtype=self.random.choice(families))
        if chance() < 0.35 and not known.literal:
            start, end = sorted(self.random.randint(0, known.rank) for _ in range(2))
            run = self.random.choice((ANY_AXES, variadic(f"b{array.shape[start:end]}")))
            self.runs[run] = array.shape[start:end]
            known = known._replace(shape=(*known.shape[:start], run, *known.shape[end:]))
        return known

    def __call__(self, value):
        chance = self.random.random()
        if chance < 0.08:
            return OPAQUE
        if chance < 0.25 and type(value) in (int, Length):
            sign = SIGNED if value < 0 or chance < 0.16 else "?"
            name = f"{sign}k{len(self.numbers)}"
            self.numbers[name] = int(value)
            return symbol(name)
        if chance < 0.5 and type(value) is float:
            return math.nan
        known = super().__call__(value)
        if chance < 0.3 and type(known) in (tuple, list) and len(set(map(repr, known))) == 1:
            return Many(known[0])
        return known


def agrees(inferred, real, view, exact):
    if inferred is OPAQUE:
        return not exact or not np.ndim(
            real[0] if isinstance(real, tuple | list) and real else real
        )
    if isinstance(inferred, Many):
        return not exact and all(agrees(inferred.item, each, view, exact) for each in real)
    if not isinstance(inferred, TensorType):
        return (
            isinstance(real, type(inferred))
            and len(real) == len(inferred)
            and all(agrees(*pair, view, exact) for pair in zip(inferred, real, strict=True))
        )
    if not isinstance(real, np.ndarray | np.generic):
        return False
    if real.dtype.name not in inferred.dtype and inferred.dtype != dtypes.ANY:
        return False
    sizes = []
    for size in inferred.shape:
        if size == ANY_AXES:
            sizes += [UNKNOWN] * (real.ndim - inferred.rank + 1)
        else:
            sizes += view.runs[size] if type(size) is Variadic else [substitute(size, view.numbers)]
    if exact:
        return (
            (len(inferred.dtype) == 1 or exact == "shape")
            and tuple(sizes) == real.shape
            and inferred.literal == isinstance(real, np.generic)
        )
    return len(sizes) == real.ndim and all(
        size is UNKNOWN or size == length for size, length in zip(sizes, real.shape, strict=True)
    )


def run(name, args, kwargs):
    """NumPy's result, or the exception."""
    # A subclass of int is not weakly typed.
    args = [int(each) if type(each) is Length else each for each in args]
    kwargs = {key: int(each) if type(each) is Length else each for key, each in kwargs.items()}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            if name.startswith("ndarray.") and isinstance(args[0], np.generic):
                member = getattr(args[0], name.removeprefix("ndarray."))
                return member(*args[1:], **kwargs) if callable(member) else member
            return resolve(name)(*copy.deepcopy(args), **kwargs)
        except Exception as error:
            return error


def exactness(name, arguments):
    """What must be known of a call whose arguments' types all are: "all", "shape" or nothing."""
    reads_arrays = name in ("arange", "repeat", "insert", "delete")
    index = [part for each in arguments[1:] for part in (each if type(each) is tuple else [each])]
    if name == "__getitem__":
        by_contents = any(np.asarray(part).dtype == bool for part in index)
    else:
        others = arguments if name == "arange" else index
        by_contents = reads_arrays and not all(isinstance(each, int | float) for each in others)
    if by_contents or name in BY_CONTENTS or (name == "where" and len(arguments) == 1):
        return ""
    if name == "outer" and any(isinstance(each, int | float | complex) for each in arguments):
        return "shape"
    return "shape" if name.removeprefix("nan").startswith(OPEN_DTYPE) else "all"


def faults(name):
    valid, short = 0, name.rpartition(".")[2]
    for seed in range(VALID_DRAWS * 60):
        args, kwargs = draw_call(name, seed)
        real = run(name, args, kwargs)
        refused = isinstance(real, Exception) or real is NotImplemented
        if refused and seed > 2 * VALID_DRAWS:
            continue
        for view in (View(), Symbolic(), Hidden(seed), Hidden(-seed - 1)):
            given = [view(each) for each in args], {k: view(v) for k, v in kwargs.items()}
            try:
                inferred = call(name, *given)
            except TensorTypeError as error:
                # A list has a length of its own, which a symbol does not equal.
                names_meet = type(view) is Symbolic and (
                    short in BY_COUNT
                    or "but out" in str(error)
                    or any(isinstance(each, list | tuple) for each in (*args, *kwargs.values()))
                )
                # So may two axes of one `*batch`.
                if not refused and not names_meet and ")[-" not in str(error):
                    yield f"false error {error} for {given}"
                continue
            exact = type(view) is View and exactness(short, [*args, *kwargs.values()])
            if not refused and not agrees(inferred, real, view, exact):
                yield f"{inferred} for {given}, but NumPy gives {View()(real)!r}"
        valid += not refused
        if valid == VALID_DRAWS:
            return
    if not valid:
        yield f"no valid draw: {real}"


@pytest.mark.parametrize("name", sorted(NAMES))
def test_call_agrees_with_numpy(name):
    assert list(faults(name)) == []
