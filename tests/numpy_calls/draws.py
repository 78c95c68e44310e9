"""Random calls of NumPy, made from the parameters of its own signatures. Many are invalid."""

import inspect
from functools import reduce
from pathlib import Path
from random import Random

import numpy as np

from shapeful.libraries.numpy.promotion import NATIVE


class Length(int):
    """An int argument that is a size, for which a symbol may stand."""


def resolve(name):
    for owner, instance in (
        ("random.Generator.", np.random.default_rng),
        ("random.RandomState.", np.random.RandomState),
    ):
        if name.startswith(owner):
            return getattr(instance(0), name.removeprefix(owner))
    found = reduce(getattr, name.split("."), np)
    return found if callable(found) else lambda array: found.__get__(array)


class Draw(Random):
    """The arguments of one call. They mostly share one shape, so that many calls are valid."""

    def __init__(self, seed):
        super().__init__(seed)
        self.shape = self.new_shape()
        if self.random() < 0.25:
            self.shape = (*self.shape[:-2], *[self.choice((2, 3))] * 2)
        self.rank = len(self.shape)
        self.dtype = self.new_dtype()

    def one_of(self, *makers):
        return self.choice(makers)()

    def length(self):
        return Length(self.choice((1, 2, 2, 3, 3, 4, 5, 6) * 4 + (0,)))

    def new_shape(self):
        return tuple(self.length() for _ in range(self.choice((0, 1, 1, 1, 2, 2, 2, 3, 3, 4))))

    def new_dtype(self):
        return self.choice((*NATIVE, "float32", "float32", "float64", "int64", "uint8"))

    def related_shape(self):
        shape = self.shape
        return self.choice(
            [shape] * 4
            + [shape[1:], shape[-1:], shape[::-1], self.new_shape(), (1, *shape)]
            + [tuple(self.choice((1, size, size, self.length())) for size in shape)]
        )

    def filled(self, shape, dtype):
        data = np.random.default_rng(self.getrandbits(32)).integers(dtype != "bool", 4, shape)
        if len(shape) > 1 and shape[-1] == shape[-2]:
            data = data + 20 * np.eye(shape[-1], dtype=int)
        return np.asarray(data).astype(dtype)

    def array(self):
        return self.filled(self.shape, self.dtype)

    def other(self):
        return self.filled(self.related_shape(), self.choice((self.dtype, self.new_dtype())))

    def vector(self):
        return np.arange(self.choice((*self.shape, 3))).astype(self.new_dtype())

    def scalar(self):
        return self.choice((1, 2, 2, 2.0, 0.5, 0.5, True, 1j, 300, -1, np.float32(2), np.int64(1)))

    def operand(self):
        return self.one_of(*[self.other] * 5, self.scalar, self.scalar, self.nested)

    def nested(self):
        return self.one_of(lambda: self.other().tolist(), self.arrays)

    def arrays(self):
        return self.choice((list, tuple))([self.array(), *self.some(self.other, 0, 2)])

    def some(self, maker, least=1, most=3):
        return tuple(maker() for _ in range(self.randint(least, most)))

    def axis(self):
        wild = self.random() < 0.15 or not self.rank
        return self.randint(-self.rank - wild, self.rank - 1 + wild)

    def axes(self):
        return self.one_of(*[self.axis] * 4, lambda: None, lambda: self.some(self.axis, 0, 2))

    def permutation(self):
        return tuple(
            at - self.choice((0, self.rank)) for at in self.sample(range(self.rank), self.rank)
        )

    def sizes(self):
        return self.one_of(self.new_shape, self.related_shape, self.length, lambda: [*self.shape])

    def regrouped(self):
        sizes = self.sample(self.shape, self.rank) + [1] * self.randint(0, 1)
        return self.choice((tuple(sizes), (-1, *sizes[1:]), (*sizes[2:], -1), -1, self.sizes()))

    def positions(self):
        return np.zeros(self.related_shape(), self.choice(("int64", "int32", "uint8")))

    def subscript(self, at):
        def bound():
            return self.choice((None, None, self.randint(-4, 4), self.length()))

        return self.one_of(
            *[lambda: slice(bound(), bound(), self.choice((None, None, 2, -1)))] * 3,
            *[lambda: self.randint(-2, 2)] * 2,
            lambda: self.choice((None, None, ..., ..., True, [0, 0], [[0], [0]], [], np.int64(0))),
            self.positions,
            lambda: self.filled(self.shape[at : at + self.randint(1, 2)], "bool"),
        )

    def key(self):
        items = tuple(self.subscript(at) for at in range(self.randint(0, self.rank + 1)))
        return items[0] if len(items) == 1 else items

    def pad_width(self):
        def pair():
            return self.some(self.length, 2, 2)

        rows = [pair() for _ in range(self.choice((self.rank, self.rank, 1, 2)))]
        return self.choice((self.length(), pair(), rows, rows, [(1,), (2,)], (1,), -1))

    def equation(self):
        letters = "abcd"[: self.rank]
        output = "".join(self.sample(letters, self.randint(0, self.rank)))
        return self.choice(
            (f"{letters},{letters}->{output}", "...i,...i->...", "ij,kj", "...i, i", "ii,j->i")
        )


def _choose(*values):
    return lambda draw: draw.choice(values)


def _either(*makers):
    return lambda draw: draw.choice(makers)(draw)


def _nonempty(draw):
    return draw.filled([size or 1 for size in draw.shape] or [2], draw.dtype)


def _observations(draw):
    shape = [size + 2 for size in draw.shape[:1]] + [size or 1 for size in draw.shape[1:]]
    return [draw.filled(shape, draw.dtype), None, draw.choice((True, False))]


def _span(draw):
    return slice(draw.choice((None, 1, 0.5)), draw.length(), draw.choice((None, None, 2, 0.5, 3j)))


def _grid_key(draw):
    return [draw.choice((_span(draw), draw.some(lambda: _span(draw))))]


def _joined_key(draw):
    return [(draw.array(), *draw.some(lambda: draw.one_of(draw.operand, lambda: _span(draw)), 0))]


_BY_PARAMETER = {
    "self": lambda draw: draw.array()[()] if draw.random() < 0.5 else draw.array(),
    "a x x1 m A arr ary array ar ar1 val z f element keys prototype object": _either(
        *[Draw.array] * 6, Draw.operand
    ),
    "b x2 B y v values ar2 fill_value a_min a_max min max test_elements other prepend append "
    "weights condition": Draw.operand,
    "arrays tup": _either(Draw.arrays, Draw.arrays, Draw.arrays, Draw.array),
    "xi arys args": lambda draw: draw.some(draw.other),
    "axis": Draw.axes,
    "axis1 axis2": Draw.axis,
    "axes source destination": _either(Draw.permutation, Draw.axes, _choose((0, 1), (-1, -2))),
    "dtype": _choose(None, np.float32, float, "int32", "<f4", np.dtype("uint8"), "c8", "d", bool),
    "keepdims return_index return_inverse return_counts sparse full_matrices compute_uv endpoint "
    "density": _choose(True, False),
    "shape new_shape size dimensions reps s window_shape": Draw.sizes,
    "N M n num ndmin": Draw.length,
    "k offset shift decimals kth ddof": _choose(0, 0, 1, -1, 2),
    "start stop": _either(Draw.length, Draw.scalar, Draw.other),
    "repeats": _either(Draw.length, lambda draw: draw.some(draw.length), Draw.positions),
    "indices": _either(Draw.positions, Draw.positions, _choose(0, -1, 4, [0, 0])),
    "indices_or_sections": _either(Draw.length, _choose(2, [1], [1, 3], [-1], [], [3, 1])),
    "obj": _choose(0, 1, -1, [0, 1], [0, 0], [-1, 0], [0], slice(1)),
    "q": _choose(0.5, 1, [0.2, 0.8], np.float64(0.5), np.array([0.5], "float32")),
    "pad_width": Draw.pad_width,
    "xp fp": Draw.vector,
    "bins": _either(Draw.vector, Draw.length, _choose([0, 1, 2])),
    "indexing": _choose("xy", "ij"),
    "ord": _choose(None, 1, 2),
    "loc scale mean sigma df lam": _either(_choose(0.5, 2), Draw.other),
    "low left": _choose(0, 1, [0, 1]),
    "high right": _choose(5, 9, [[7], [8]]),
    "p": _choose(0.5, None),
    "buffer": _choose(bytes(16)),
    "file": _choose(Path(__file__)),
    "dst": Draw.array,
    "src": Draw.operand,
    "iter": _choose(range(3)),
    "like": _choose(None),
    "out": lambda draw: draw.choice((None, draw.array(), draw.other())) if draw.rank else None,
    "include_initial increasing": _choose(True, False),
    "beta deg ndim": _choose(1, 2),
    "alpha": _choose([1, 2], [1.0, 2, 3]),
}
_MAKERS = {name: maker for names, maker in _BY_PARAMETER.items() for name in names.split()}
_SPECIAL_PARAMETERS = {
    "reshape": {"shape": Draw.regrouped},
    "rollaxis": {"start": Draw.axis},
    "tensordot": {"axes": _choose(0, 1, 2, (0, 0), ([0, 1], [0, 1]), ([-1], [0]))},
    "convolve correlate": {"mode": _choose("full", "same", "valid")},
    "triangular": {"mode": _choose(2)},
    "gamma beta": dict.fromkeys(("shape", "a", "b"), _MAKERS["scale"]),
    "choice permutation": dict.fromkeys("ax", _either(Draw.length, Draw.array)),
    "cross": dict.fromkeys(
        ("a", "b", "x1", "x2"), lambda d: d.filled((*d.related_shape(), 3), d.dtype)
    ),
    "compress": {"condition": _choose([True], [False, True])},
    "triu_indices tril_indices": {"m": Draw.length},
    "unpackbits": {"a": lambda d: d.filled(d.shape, "uint8")},
    "linspace logspace geomspace choice unstack": {"axis": Draw.axis},
    "cumulative_sum cumulative_prod": {"axis": Draw.axis},
    "std var nanstd nanvar": {"mean": None},
    # On a list, NumPy takes the first axis's length for that of any axis.
    "split array_split hsplit dsplit": {"ary": Draw.array},
    "unwrap": {"p": Draw.array, "period": _choose(4, 2.5)},
    "polyval": {"p": _choose([1, 2], np.ones(3))},
    "trapezoid": {"x": Draw.vector},
    "matrix_power": {"n": _choose(0, 2, -1)},
    "qr": {"mode": _choose("reduced", "complete", "r")},
    "matrix_norm": {"ord": None},
    "multivariate_normal": {"mean": _choose([0, 1]), "cov": _choose(np.eye(2))},
    "standard_gamma": {"shape": _MAKERS["scale"]},
    "diff": {"n": _choose(1, 1, 2, Length(3))},
    "divmod modf frexp": {"dtype": None, "out": None},
    "random standard_normal standard_exponential standard_gamma": {"out": None},
    "fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn": {
        "a": _nonempty,
        "axes": lambda d: d.permutation()[: d.randint(1, 3)] or None,
        "s": lambda d: d.some(d.length),
    },
    # NumPy's results for these are irregular on arrays with no axes or no elements.
    "median nanmedian percentile nanpercentile quantile nanquantile": {"a": _nonempty},
    "unravel_index": {"indices": Draw.positions},
    "bincount": {"x": _choose([0, 3], np.arange(2)), "weights": _choose(None, [0.5, 1.0])},
}
_SPECIAL_CALLS = {
    "__getitem__": lambda d: [d.array(), d.key()],
    "__setitem__": lambda d: [d.array(), d.key(), d.operand()],
    "einsum": lambda d: [d.equation(), d.array(), d.other()],
    "where": lambda d: [d.array(), *d.choice([(), *[(d.operand(), d.operand())] * 3])],
    "arange": lambda d: d.some(lambda: d.one_of(d.length, d.length, d.scalar, lambda: 0.3)),
    "rand": Draw.new_shape,
    "randn": Draw.new_shape,
    "ndarray.reshape": lambda d: [d.array(), *d.choice(([d.regrouped()], (*d.shape[1:], -1)))],
    "ndarray.transpose": lambda d: [d.array(), *d.choice(([], [d.permutation()], d.permutation()))],
    "ndarray.view": lambda d: [d.array(), np.dtype(d.new_dtype())],
    **dict.fromkeys(NATIVE, lambda d: [d.operand()]),
    "r_.__getitem__": _joined_key,
    "c_.__getitem__": _joined_key,
    "mgrid.__getitem__": _grid_key,
    "ogrid.__getitem__": _grid_key,
    **dict.fromkeys(("cov", "corrcoef"), _observations),
    "ix_": lambda d: d.some(d.vector),
    "select": lambda d: [[d.filled(d.shape, "bool")] * 2, [d.operand(), d.other()]],
    "polyfit": lambda d: [d.vector(), d.array(), d.length()],
    "ravel_multi_index": lambda d: [(d.positions(), d.positions()), (2, 2)],
    "linalg.multi_dot": lambda d: [[d.filled((2, 3), d.dtype), d.filled((3, 2), d.new_dtype())]],
    "gradient": lambda d: [d.array()],
}


def draw_call(name, seed):
    """The positional and keyword arguments. Fails for a parameter that it cannot fill."""
    draw, short = Draw(f"{name} {seed}"), name.rpartition(".")[2]
    if special := _SPECIAL_CALLS.get(name) or _SPECIAL_CALLS.get(short):
        return list(special(draw)), {}
    function = resolve(name)
    if short.startswith("__"):
        binary = "value" in inspect.signature(function).parameters
        return [_MAKERS["self"](draw), *[draw.operand()] * binary], {}
    makers = _MAKERS.copy()
    for names, own in _SPECIAL_PARAMETERS.items():
        makers |= own if short in names.split() else {}
    args, kwargs, in_order = [], {}, True
    for at, (key, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if parameter.kind is parameter.VAR_KEYWORD:
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            args += makers[key](draw) if key in makers else ()
            continue
        required = parameter.default is parameter.empty
        if not required and (not makers.get(key) or draw.random() < 0.55):
            in_order = False
            continue
        value = makers["self" if not at and name.startswith("ndarray.") else key](draw)
        by_place = parameter.kind is parameter.POSITIONAL_ONLY or not at or draw.random() < 0.7
        in_order &= by_place and parameter.kind is not parameter.KEYWORD_ONLY
        if in_order:
            args.append(value)
        elif parameter.kind is not parameter.POSITIONAL_ONLY:
            kwargs[key] = value
    return args, kwargs
