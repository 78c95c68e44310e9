import contextlib
import functools
import gc
import inspect
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import cloudpickle
import numpy as np
import pytest
from beartype import beartype
from jaxtyping import AbstractDtype, Float, Float32, Int64, Shaped, jaxtyped

import shapeful as sf
from shapeful import DenotationError, DTypeError, ShapeError, Tensor, checked
from shapeful.algebra.parser import ShapeSyntaxError
from shapeful.algebra.size import symbol
from shapeful.algebra.types import TensorType
from shapeful.runtime.checks import contract
from shapeful.runtime.interning import intern_type
from shapeful.runtime.tensor import with_key
from tests.checked.helpers import array, refused, taking, tensor

WIDTH = 6
both = pytest.mark.parametrize(("kind", "make"), [(Tensor, tensor), (np.ndarray, array)])


@checked
def product(x: Float32[Tensor, "n i"], w: Float32[Tensor, "i o"]) -> Float32[Tensor, "n o"]:
    """Multiply."""
    return sf.tensor(x.numpy() @ w.numpy())


def test_the_error_names_function_argument_axis_and_both_sizes():
    assert product(tensor(2, 3), tensor(3, 4)).shape == (2, 4)
    text = 'product: w "5 4" has 5 on axis 0, but "i o" needs i (i = 3 from x)'
    for _ in range(2):
        with refused(ShapeError, text):
            product(tensor(2, 3), w=tensor(5, 4))
    with refused(DTypeError, 'product: x "2 3" is float64, but must be float32'):
        product(tensor(2, 3, dtype=np.float64), tensor(3, 4))
    with refused(TypeError, 'x is ndarray, but must be Float32[Tensor, "n i"]: convert it with'):
        product(array(2, 3), tensor(3, 4))


@both
def test_a_result_is_checked_at_every_call(kind, make):
    @checked
    def f(x: Float32[kind, "2*k"], result) -> Float32[kind, "k"]:
        return result

    for _ in range(2):
        f(make(8), make(4))
        with refused(ShapeError, 'f: the result "5" has 5 on axis 0, but "k" needs k (k = 4'):
            f(make(8), make(5))
        with refused(ShapeError, "no whole number makes 7"):
            f(make(7), make(3))
        with refused(TypeError, "the result is None"):
            f(make(8), None)


@both
def test_binding_does_not_depend_on_order(kind, make):
    @checked
    def f(mask: Float32[kind, "p+t"], past: Float32[kind, "p"], new: Float32[kind, "t"]): ...

    f(make(7), make(5), make(2))
    with refused(ShapeError, "needs p+t = 8"):
        f(make(7), make(5), make(3))


def test_an_unsolved_sum_is_held_against_the_result():
    @checked
    def split(x: Float32[Tensor, "p+t"], p, t) -> Float32[Tensor, "p t"]:
        return tensor(p, t)

    split(tensor(7), 3, 4)
    with refused(ShapeError):
        split(tensor(7), 3, 5)


@both
def test_arguments_as_sizes(kind, make):
    @checked
    def f(x: Float32[kind, "{heads} {len(names)}"], names, heads=2): ...

    f(make(2, 1), "a")
    f(make(3, 2), "ab", np.int64(3))
    f(make(3, 2), "ab", None)
    with refused(ShapeError, "{heads} = 3"):
        f(make(2, 1), "a", 3)
    with refused(ShapeError, "{len(names)} = 2"):
        f(make(2, 1), "ab")
    with refused(ShapeError, "{heads} is float, but a size must be an int"):
        f(make(2, 1), "a", 2.0)


def test_a_module_constant_as_a_size():
    @checked
    def f(x: Float32[Tensor, "{WIDTH}//2"]): ...

    f(tensor(3))
    with refused(ShapeError):
        f(tensor(4))


def test_an_unknown_name_in_braces_is_an_error():
    with pytest.raises(TypeError, match="f: an annotation mentions heads, which is no parameter"):
        taking(Float32[Tensor, "{heads}"])(tensor(1))


def test_a_malformed_shape_is_refused_at_the_definition_and_never_run():
    with refused(ShapeSyntaxError, "is not a size"):
        taking(Float32[Tensor, "print(1)"])


def test_equal_values_of_other_types_are_told_apart():
    for hint, good, bad in [(int, 1, 1.0), (bool, True, 1), (Literal[1], 1, 1.0)]:
        f = taking(hint)
        f(good)
        with refused(TypeError, "f: x is"):
            f(bad)


def test_labels_and_denotations():
    f = taking(Float32[Tensor[Literal["Image"]], "Channel=3 Width=3"])
    f(tensor(3, 3))
    f(tensor(3, 3, axes=("Channel", None), denotation="Image"))
    with refused(DenotationError, "Transpose it with perm=(1, 0)"):
        f(tensor(3, 3, axes=("Width", "Channel")))
    with refused(DenotationError, "denotes Audio, but must denote Image"):
        f(tensor(3, 3, denotation="Audio"))
    with refused(DenotationError):
        taking(Tensor[Literal["Image"]])(tensor(1, denotation="Audio"))
    taking(Float32[np.ndarray, "Channel=3 Width=3"])(array(3, 3))


@both
def test_families_variadics_and_broadcasting(kind, make):
    @checked
    def f(a: Float[kind, "*batch n"], b: Float[kind, "*batch #n"]): ...

    f(make(2, 3, 4), make(2, 3, 1, dtype=np.float64))
    with refused(ShapeError, "for *batch"):
        f(make(2, 3, 4), make(2, 4))
    with refused(DTypeError, "must be any Float"):
        f(make(4), make(4, dtype=np.int32))


def test_dtypes_that_onnx_lacks():
    class Time(AbstractDtype):
        dtypes = ("datetime64", "int64")

    dates = array(2, dtype="datetime64[s]")
    taking(Shaped[np.ndarray, "2"])(dates)
    taking(Time[np.ndarray, "2"])(dates)
    taking(Time[np.ndarray, "2"])(array(2, dtype=np.int64))
    with refused(DTypeError, "is datetime64[s], but must be int64"):
        taking(Int64[np.ndarray, "2"])(dates)
    with refused(DTypeError, "must be datetime64 or int64"):
        taking(Time[np.ndarray, "2"])(array(2))


def test_our_own_markers():
    import ml_dtypes

    words, small = np.array(["a", "b"]), array(2, dtype=ml_dtypes.float8_e8m0fnu)
    for value, hint in [
        (words, sf.String[np.ndarray, "2"]),
        (sf.tensor(words), sf.String[Tensor, "2"]),
        (small, sf.Float8e8m0fnu[np.ndarray, "2"]),
    ]:
        assert isinstance(value, hint)
        assert taking(hint)(value) is value
        assert not isinstance(array(2), hint)
    taking(Float[np.ndarray, "2"])(small)


def test_other_array_types_share_the_names():
    class Foreign:
        def __init__(self, shape, dtype="lib.float32"):
            self.shape, self.dtype = shape, dtype

    @checked
    def f(a: Float[Foreign, "rows=n"], b: Float32[np.ndarray, "n"], c: Shaped[Any, "n"]): ...

    f(Foreign((2,)), array(2), Foreign([2]))
    taking(Float[Foreign, "d d/2"])(Foreign((4, 2)))
    with refused(ShapeError):
        f(Foreign((2,)), array(3), array(2))
    with refused(DTypeError):
        f(Foreign((2,), "lib.int8"), array(2), array(2))
    with refused(TypeError):
        f(array(2), array(2), array(2))


def test_every_kind_of_parameter():
    Row = Float32[Tensor, "n"]
    default = tensor(2)

    @checked
    def f(a: Row, /, b: Row = default, *rest: Row, type: int = 0, c: Row = None, **more: Row):
        return a, b, rest, type, c, more

    x = tensor(2)
    assert f(x)[1] is default
    assert len(f(x, x, x, x, type=3, a=x)[2]) == 2
    for call, name in [
        (lambda: f(tensor(3)), "b"),
        (lambda: f(x, x, x, tensor(3)), "rest[1]"),
        (lambda: f(x, c=tensor(3)), "c"),
        (lambda: f(x, z=tensor(3)), "more['z']"),
    ]:
        with refused(ShapeError, f'f: {name} "'):
            call()
    with refused(TypeError, "f() missing 1 required"):
        f()


def test_the_function_keeps_its_face_and_pickles():
    assert (product.__name__, product.__doc__) == ("product", "Multiply.")
    assert inspect.signature(product) == inspect.signature(product.__wrapped__)
    assert pickle.loads(pickle.dumps(product)) is product
    assert checked(product) is product


def test_a_function_pickled_by_value_still_checks():
    @checked
    def f(x: "Float32[Tensor, 'n']", ys: list[Float32[np.ndarray, "n"]]) -> int:
        return len(ys)

    for _ in ("before the first call", "after it"):
        copy = pickle.loads(cloudpickle.dumps(f))
        assert copy(tensor(2), [array(2)]) == f(tensor(2), [array(2)]) == 1
        with refused(ShapeError):
            copy(tensor(2), [array(3)])


def test_other_decorators():
    @checked
    @functools.cache
    def cached(n: int) -> Float32[Tensor, "{n}"]:
        return tensor(2)

    assert cached(2) is cached(2)
    with refused(ShapeError):
        cached(3)
    with refused(TypeError, "put @checked below"):

        @checked
        @contextlib.contextmanager
        def opened(n: int):
            yield n


def test_recursion_binds_each_call_apart():
    @checked
    def shrink(x: Float32[np.ndarray, "n"]) -> Float32[np.ndarray, "n"]:
        if len(x):
            shrink(x[1:])
        return x

    assert shrink(array(5)).shape == (5,)


def test_threads_from_the_very_first_call():
    @checked
    def f(x: Float32[np.ndarray, "n"], extra: int) -> Float32[np.ndarray, "n"]:
        return array(len(x) + extra)

    def passes(n):
        try:
            return f(array(n), n % 2).shape == (n,)
        except ShapeError:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(passes, range(2000))) == [True, False] * 1000


def test_a_repeat_is_a_look_up_and_memory_is_bounded(monkeypatch):
    admitted = []
    admit = contract.Contract.admit
    monkeypatch.setattr(
        contract.Contract, "admit", lambda *args: admitted.append(args[0]) or admit(*args)
    )
    f = taking(Float32[np.ndarray, "n"])
    x = array(3)
    alive = weakref.ref(x)
    f(x), f(x), f(array(3))
    assert len(admitted) == 1
    del x
    gc.collect()
    assert alive() is None
    for n in range(2 * contract.MAX_CALLS):
        f(array(n))
    assert len(admitted[0].calls) <= contract.MAX_CALLS


def test_symbolic_sizes_pass_through():
    def traced(*shape):
        return with_key(array(), intern_type(TensorType(frozenset({"float32"}), shape)))

    @checked
    def f(x: Float32[Tensor, "a 2*b"], k: int, y) -> Float32[Tensor, "b {k}"]:
        return sf.expect(y, Float32[Tensor, "b _"])

    @checked
    def flip(x: Tensor, y) -> sf.Reverse[Tensor, "x"]:
        return y

    a, b = symbol("a"), symbol("b")
    for _ in range(8):
        f(traced(b, 2 * a), b + 1, traced(a, b + 1))
        with refused(ShapeError):
            f(traced(b, 2 * a), b + 1, traced(a, b))
    flip(traced(a, b), traced(b, a))
    with refused(ShapeError):
        flip(traced(a, b), traced(a, b))


def test_the_switch(monkeypatch):
    def f(x: int): ...

    monkeypatch.setenv("SHAPEFUL_CHECKS", "0")
    assert checked(f) is f


def test_the_markers_load_lazily():
    code = "import sys, shapeful; a = 'jaxtyping' in sys.modules; print(a, shapeful.Float32.dtypes)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == "False ('float32',)\n"


def test_plain_beartype_and_jaxtyped_work_on_tensors():
    @jaxtyped(typechecker=beartype)
    def f(x: Float32[Tensor, "n"], y: Float32[Tensor, "n"]) -> sf.Reverse[Tensor, "x"]:
        return x

    assert f(tensor(2), tensor(2)).shape == (2,)
    with pytest.raises(TypeError):
        f(tensor(2), tensor(3))


def test_bound_methods_and_callable_objects():
    class Layer:
        width = 2

        def __call__(self, x: Float32[Tensor, "{self.width}"]): ...

    with refused(ShapeError, "{self.width} = 2"):
        checked(Layer().__call__)(tensor(3))
