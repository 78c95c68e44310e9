"""Each rule of the table, on numbers, on symbols and with `*batch`, against real torch."""

import os
import subprocess
import sys
from contextlib import suppress
from functools import reduce

import pytest
import torch

from shapeful.algebra.facts import Facts
from shapeful.algebra.size import ANY_AXES, UNKNOWN, Expr, substitute, symbol, variadic
from shapeful.algebra.types import TensorType
from shapeful.analysis.plain import OPAQUE, DTypeOf, Many
from shapeful.errors import TensorTypeError
from shapeful.libraries.torch.calls import TABLE
from tests.torch_calls.draws import CALLS, Draw

pytestmark = pytest.mark.filterwarnings("ignore")
ROUNDS = int(os.environ.get("SHAPEFUL_ROUNDS", 12))
REFUSALS = (RuntimeError, TypeError, IndexError, ValueError, AssertionError, AttributeError)
SIZES = {f"s{size}": size for size in range(2, 200)}
DATA_DEPENDENT = ("nonzero", "argwhere", "where", "unique", "masked_select", "one_hot", "__getitem")
INEXACT = (*DATA_DEPENDENT, "tril_indices", "binary_cross_entropy_with", "full", "multilabel")


def dtype_of(dtype):
    return frozenset([str(dtype).removeprefix("torch.")])


def plain(value, change=tuple):
    if isinstance(value, torch.Tensor):
        return TensorType(dtype_of(value.dtype), change(tuple(value.shape)))
    if isinstance(value, torch.dtype):
        return DTypeOf(dtype_of(value))
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(plain(each, change) for each in value)
    return {k: plain(v, change) for k, v in value.items()} if isinstance(value, dict) else value


def run(name, args, kwargs):
    function = reduce(getattr, name.split("."), torch)
    if not callable(function):
        return getattr(args[0], name.partition(".")[2])
    result = function(*args, **kwargs)
    if result is NotImplemented:
        raise TypeError
    return result


def fits(said, real):
    """Whether nothing that was said is wrong."""
    if said is OPAQUE:
        return True
    if isinstance(said, Many):
        return all(fits(said.item, each) for each in real)
    if isinstance(said, TensorType):
        if not isinstance(real, TensorType) or not (
            real.dtype <= said.dtype or len(said.dtype) > 20
        ):
            return False
        if (at := said.variadic_at) is None:
            return fits(said.shape, real.shape)
        end = real.rank - (said.rank - at - 1)
        return end >= at and fits(
            said.shape[:at] + said.shape[at + 1 :], real.shape[:at] + real.shape[end:]
        )
    if isinstance(said, tuple | list):
        return len(said) == len(real) and all(map(fits, said, real))
    return said is UNKNOWN or (substitute(said, SIZES) if isinstance(said, Expr) else said) == real


def named(shape):
    return tuple(symbol(f"s{size}") if size > 1 else size for size in shape)


VIEWS = {
    "symbols": named,
    "unknown sizes": lambda shape: (UNKNOWN,) * len(shape),
    "a batch": lambda shape: (variadic(f"b{shape[:-1]}"), *shape[-1:]),
    "no rank": lambda shape: (ANY_AXES,),
}


def drawn(name, rounds=ROUNDS):
    torch.manual_seed(0)
    draw = Draw(name)
    for make in CALLS[name] * rounds:
        args = list(make(draw))
        yield args, args.pop() if args and isinstance(args[-1], dict) else {}


@pytest.mark.parametrize("name", CALLS)
def test_rule(name):
    valid = 0
    for turn, (args, kwargs) in enumerate(drawn(name)):
        view = list(VIEWS)[turn % len(VIEWS)]
        numbers, vaguer = (plain([args, kwargs], each) for each in (tuple, VIEWS[view]))
        try:
            real = plain(run(name, args, kwargs))
        except REFUSALS:
            with suppress(TensorTypeError):
                TABLE.call(name, *numbers)
            continue
        valid += 1
        said = TABLE.call(name, *numbers)
        assert fits(said, real), numbers
        exotic = "complex" in str(numbers) or "float16" in str(numbers)
        exotic |= name.endswith(("_loss", "_div", "_triangular")) and "float64" in str(numbers)
        assert said == real or exotic or any(part in name for part in INEXACT), numbers
        try:
            with Facts().in_force():
                said = TABLE.call(name, *vaguer)
        except TensorTypeError:
            # A name may not be taken for the number that it happened to be.
            assert view in ("symbols", "a batch"), vaguer
        else:
            assert fits(said, real), (vaguer, said, real)
    assert valid or ROUNDS < 100


MISTAKES = (
    "nn.functional.conv2d nn.functional.linear nn.functional.layer_norm nn.functional.group_norm "
    "nn.functional.embedding nn.functional.nll_loss nn.functional.scaled_dot_product_attention "
    "nn.functional.fold nn.functional.grid_sample reshape Tensor.permute Tensor.expand "
    "Tensor.__getitem__ Tensor.masked_fill Tensor.unsqueeze Tensor.repeat stack bmm"
)


@pytest.mark.parametrize("name", MISTAKES.split())
def test_what_torch_refuses_is_found(name):
    refused = found = 0
    for args, kwargs in drawn(name, 100 // len(CALLS[name])):
        numbers = plain([args, kwargs])
        try:
            run(name, args, kwargs)
        except REFUSALS:
            refused += 1
            try:
                TABLE.call(name, *numbers)
            except TensorTypeError:
                found += 1
    assert found >= 0.7 * refused > 0


def test_the_table_does_not_import_torch():
    imports = "import sys, shapeful.libraries.torch.calls; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", imports]).returncode == 0
