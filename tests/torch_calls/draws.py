"""Random calls of torch, most of them valid. `CALLS` has a way to draw one for each name."""

from functools import reduce
from random import Random

import torch

from shapeful.libraries.torch.calls import TABLE

DTYPES = [
    torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64, torch.float16, torch.bfloat16,
    torch.float32, torch.float64, torch.complex64,
]  # fmt: skip
CALLS = {}


class Draw(Random):
    def size(self):
        return self.choice((1, 2, 3, 3, 4, 5, 6))

    def shape(self, least=0, most=4):
        return [self.size() for _ in range(self.randint(least, most))]

    def near(self, shape):
        """Usually the same shape."""
        shape = list(shape)
        if shape and self.random() < 0.12:
            shape[self.randrange(len(shape))] += 1
        return shape[1:] if self.random() < 0.04 else shape

    def filled(self, shape, dtype=torch.float32):
        return torch.rand(shape).add(0.1).to(dtype)

    def like(self, *shape, dtype=torch.float32):
        return self.filled(self.near(shape), torch.float64 if self.random() < 0.03 else dtype)

    def floats(self, least=0, most=4):
        return self.filled(self.shape(least, most), self.choice((torch.float32, torch.float64)))

    def any(self, least=0, most=4):
        return self.filled(self.shape(least, most), self.choice(DTYPES))

    def stretching(self, x, dtype=None):
        shape = [self.choice((1, size, size)) for size in x.shape[self.randint(0, x.ndim) :]]
        return self.filled(self.near(shape), dtype or self.choice(DTYPES))

    def operand(self, x):
        return self.choice((self.stretching(x), self.stretching(x), 2, 0.5, True))

    def indices(self, *shape):
        return torch.zeros(self.near(shape), dtype=torch.int64)

    def dim(self, x, extra=0):
        rank = max(x.ndim + extra, 1)
        return rank if self.random() < 0.07 else self.randrange(-rank, rank)

    def dims(self, x):
        return self.sample(range(x.ndim), self.randint(0, x.ndim))

    def flag(self):
        return self.random() < 0.5

    def per_axis(self, count, least, most):
        values = tuple(self.randint(least, most) for _ in range(count))
        return self.choice((values, values[0]))

    def image(self, count, channels=None):
        spatial = [self.randint(3, 9) for _ in range(count)]
        batch = self.choice(([2], [1], [3], []))
        return self.like(*batch, channels or self.size(), *spatial)

    def matrix(self):
        side = self.size()
        return torch.eye(side).expand(*self.shape(0, 2), side, side)[
            ..., : side - (self.random() < 0.1)
        ]


def exists(name):
    return (
        reduce(lambda owner, part: getattr(owner, part, None), name.split("."), torch) is not None
    )


def draws(names, make):
    """`make(d)` gives the arguments, the last of which may be a dict of keywords."""
    for name in names.split():
        name = f"nn.functional{name[1:]}" if name.startswith("F.") else name
        forms = [each for each in (name, f"Tensor.{name}") if each in TABLE and exists(each)]
        assert forms, name
        for form in forms:
            CALLS.setdefault(form, []).append(make)


def on(names, rest=lambda d, x: (), first=Draw.any):
    """Calls whose other arguments depend on the first tensor."""
    draws(names, lambda d: (x := first(d), *rest(d, x)))


def ranked(least, most=4):
    return lambda d: d.floats(least, most)


def with_in_place(names):
    return names + "".join(
        f" {name}_" for name in names.split() if hasattr(torch.Tensor, f"{name}_")
    )


draws("zeros ones empty rand randn", lambda d: (d.shape(), {"dtype": d.choice((None, torch.half))}))
draws("zeros randn Tensor FloatTensor LongTensor BoolTensor", lambda d: d.shape(1))
draws("Tensor LongTensor", lambda d: (d.floats(1).long().tolist(),))
draws("tensor as_tensor asarray", lambda d: (d.choice((d.any().tolist(), d.any(), [], [1, 2.0])),))
draws("full", lambda d: (d.shape(), d.choice((1, 1.5, True, torch.tensor(2.0).double()))))
draws("scalar_tensor", lambda d: (1,))
draws("randint", lambda d: (*d.choice(((5,), (1, 5))), d.shape()))
draws("randperm eye hann_window hamming_window fft.fftfreq fft.rfftfreq", lambda d: (d.size(),))
draws("eye tril_indices", lambda d: d.shape(2, 2))
draws("arange", lambda d: [d.choice((1, 2, 7, 12, 0.5, 3.0)) for _ in range(d.randint(1, 3))])
draws("linspace logspace", lambda d: (0, 1, d.size()))
draws(
    "meshgrid", lambda d: (d.floats(0, 1).float(), d.like(3), {"indexing": d.choice(("ij", "xy"))})
)
draws("meshgrid", lambda d: ([d.like(2), d.like(3)],))
on("new_zeros new_ones new_empty", lambda d, x: (d.shape(),))
on("new resize_", lambda d, x: d.shape(1))
on("new_full", lambda d, x: (d.shape(), 1))
on("new_tensor", lambda d, x: ([1.5, 2],))
on("full_like fill_ randint_like", lambda d, x: (1,))
on("normal", lambda d, x: (d.choice((1.0, x)),), Draw.floats)
on("multinomial", lambda d, x: (d.size(), True), Draw.floats)
on("to type", lambda d, x: (d.choice(DTYPES),))
on(
    "to",
    lambda d, x: d.choice((("cpu",), ("cpu", torch.half), (d.any(),), ({"dtype": torch.int8},))),
)
on("type_as resize_as_", lambda d, x: (d.any(),))
on("zeros_like ones_like empty_like rand_like randn_like clone detach contiguous cpu data zero_")
on("bool byte char short int long half bfloat16 float double cfloat normal_ uniform_ bernoulli_")

on(
    with_in_place(
        "abs acos acosh asin asinh atan atanh cos deg2rad digamma erf erfc exp2 i0 lgamma logit "
        "rad2deg sigmoid sin sinc sqrt tanh cosh erfinv exp expm1 log log10 log1p log2 reciprocal "
        "rsqrt sinh tan ceil conj floor frac nan_to_num positive round sgn sign trunc relu square "
        "neg bitwise_not angle isfinite isinf isnan isreal logical_not signbit"
    )
)
on("__neg__ __abs__ __invert__ __pos__ special.expit special.entr special.ndtr special.gammaln")
on("real imag view_as_real", first=lambda d: d.filled(d.shape(), torch.complex64))
on("view_as_complex", first=lambda d: d.like(*d.shape(), 2))
on(
    with_in_place(
        "add mul sub div true_divide floor_divide fmod remainder pow maximum minimum max min fmax "
        "gcd hypot logaddexp atan2 copysign xlogy bitwise_and bitwise_or bitwise_xor eq ne lt le "
        "bitwise_left_shift gt ge isclose logical_and logical_or logical_xor clamp clamp_min "
        "clamp_max dist"
    )
    + " copy_",
    lambda d, x: (d.operand(x),),
)
for operator in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():  # noqa: SIM905
    on(f"__{operator}__ __i{operator}__", lambda d, x: (d.operand(x),))
    on(f"__r{operator}__", lambda d, x: (d.choice((2, 0.5)),))
on("complex polar", lambda d, x: (d.stretching(x, x.dtype),), Draw.floats)
on("__eq__ __ne__ __lt__ __le__ __gt__ __ge__", lambda d, x: (d.operand(x),))
on("div", lambda d, x: (d.operand(x), {"rounding_mode": d.choice(("floor", None))}))
on("clamp clip clamp_", lambda d, x: ({"min": d.choice((0, None)), "max": d.choice((1, 1.5))},))
on("addcmul addcdiv addcmul_ lerp", lambda d, x: [d.stretching(x, x.dtype) for _ in "ab"])
on("masked_fill masked_fill_", lambda d, x: (d.stretching(x, d.choice(DTYPES[:1] * 5 + DTYPES)), 1))
on("masked_select", lambda d, x: (d.stretching(x, torch.bool),))
on("Tensor.where", lambda d, x: (d.stretching(x, torch.bool), d.operand(x)))
CALLS["where"] = [lambda d: (x := d.any().bool(), *d.choice(([], [d.operand(x), d.operand(x)])))]
on(
    "F.relu F.relu6 F.elu F.selu F.celu F.leaky_relu F.rrelu F.gelu F.silu F.mish F.hardswish "
    "F.hardsigmoid F.hardtanh F.hardshrink F.softshrink F.softplus F.logsigmoid F.relu_ F.dropout "
    "F.dropout2d F.alpha_dropout F.sigmoid F.tanh F.softsign F.tanhshrink F.normalize "
    "F.gumbel_softmax"
)
on(
    "softmax log_softmax F.softmax F.log_softmax F.softmin cumsum cumprod logcumsumexp F.glu sort "
    "argsort cummax unbind squeeze squeeze_ count_nonzero mode",
    lambda d, x: (d.dim(x),),
)

REDUCTIONS = "sum nansum mean nanmean amax amin all any logsumexp std var std_mean var_mean"
on(f"{REDUCTIONS} prod argmax argmin max min median norm aminmax linalg.norm linalg.vector_norm")
on(
    f"{REDUCTIONS} prod argmax argmin max min median norm aminmax linalg.vector_norm",
    lambda d, x: ({"dim": d.dim(x), "keepdim": d.flag()},),
)
on(f"{REDUCTIONS} norm", lambda d, x: ({"dim": d.dims(x), "keepdim": d.flag()},))
on("sum mean", lambda d, x: ({"axis": d.dim(x), "keepdims": True, "dtype": torch.float64},))
on("var", lambda d, x: (d.flag(),))
on("topk kthvalue", lambda d, x: (d.size(), d.dim(x)))
on("quantile", lambda d, x: (d.choice((0.5, x.new_zeros(2))), d.dim(x)), Draw.floats)
on("diff", lambda d, x: (1, d.dim(x)))
on("unique", lambda d, x: ({"return_inverse": d.flag(), "return_counts": d.flag()},))
on("unique_consecutive nonzero argwhere trapezoid cumulative_trapezoid histc trace")
on("nonzero", lambda d, x: ({"as_tuple": True},))
on("bucketize isin", lambda d, x: (torch.ones(3),), Draw.floats)
draws("searchsorted", lambda d: (torch.ones(3), d.floats()))


def regrouping(d, x):
    sizes = d.near(d.sample(list(x.shape), x.ndim))
    if len(sizes) > 1 and d.flag():
        sizes[:2] = [sizes[0] * sizes[1]]
    if sizes and d.flag():
        sizes[d.randrange(len(sizes))] = -1
    return sizes


def stretched(d, x):
    return d.near(d.shape(0, 1) + [d.choice((-1, d.size() if n == 1 else n)) for n in x.shape])


def others(d, x, stacked=False):
    dim, items = d.dim(x, stacked), [x]
    for _ in range(d.randint(0, 2)):
        shape = [d.size() if at == dim and not stacked else n for at, n in enumerate(x.shape)]
        items.append(d.filled(d.near(shape), d.choice(DTYPES)))
    return items + [torch.zeros(0)] * (d.random() < 0.1), dim


on("reshape view", lambda d, x: (regrouping(d, x),))
on("Tensor.reshape view", regrouping)
on("view", lambda d, x: (d.choice(DTYPES),))
on("view_as reshape_as", lambda d, x: (d.like(*reversed(x.shape)),))
on("flatten transpose transpose_ swapaxes movedim", lambda d, x: (d.dim(x), d.dim(x)))
on("flatten ravel t t_ T mT squeeze fliplr tril triu_ diag diagflat atleast_1d atleast_3d")
on("unflatten", lambda d, x: (d.dim(x), d.choice(((-1, 1), (2, -1), (2, 2), (1, 3)))))
on("permute", lambda d, x: (d.near(d.sample(range(x.ndim), x.ndim)),))
on("squeeze flip", lambda d, x: (d.dims(x),))
on("unsqueeze unsqueeze_", lambda d, x: (d.dim(x, 1),))
on("expand broadcast_to", lambda d, x: (stretched(d, x),))
on("expand_as", lambda d, x: (d.filled([abs(n) for n in stretched(d, x)]),))
on("broadcast_tensors", lambda d, x: (d.stretching(x),))
draws("broadcast_shapes", lambda d: ((x := d.any()).shape, d.stretching(x).shape))
on("tile repeat", lambda d, x: (d.shape(),))
on("repeat_interleave", lambda d, x: (d.size(), d.choice((None, d.dim(x)))))
on("roll rot90", lambda d, x: (d.randint(0, 3),))
on("diagonal diag_embed", lambda d, x: (d.randint(-2, 2), d.dim(x), d.dim(x)))
on("unfold", lambda d, x: (d.dim(x), d.size(), d.size()), ranked(1))
on("as_strided", lambda d, x: ((2, 3), (0, 0)))
draws("cat concat", lambda d: others(d, d.any()))
draws("stack", lambda d: others(d, d.any(), stacked=True))
draws("vstack hstack dstack column_stack", lambda d: ([d.any(0, 2)] * 2,))
on("split chunk tensor_split", lambda d, x: (d.size(), d.dim(x)))
on("split", lambda d, x: (d.near([1, x.shape[-1] - 1]), -1), ranked(1))


def subscript(d, x):
    items = []
    for size in x.shape[: d.randint(0, x.ndim)]:
        cut = slice(d.choice((None, 1, -2)), d.choice((None, 2, -1)), d.choice((None, 2)))
        picks = (torch.zeros(2).long(), torch.zeros(3, 1).long(), [0, 0], torch.tensor(0))
        masks = (torch.ones(size).bool(), torch.ones(size).bool(), torch.ones(d.size()).bool())
        items.append(d.choice((0, -1, size, cut, cut, slice(None), *picks, d.choice(masks))))
    for extra in (None, ..., True):
        if d.random() < (0.05 if extra is True else 0.3):
            items.insert(d.randint(0, len(items)) if extra is None else len(items), extra)
    return items[0] if len(items) == 1 else tuple(items)


for _ in range(8):
    on("__getitem__", lambda d, x: (subscript(d, x),), ranked(1, 5))
on("__getitem__", lambda d, x: ((torch.zeros(2).long(), ..., torch.zeros(2).long()),), ranked(2))
on("__getitem__", lambda d, x: ((slice(None), [0, 0], ..., [0, 0]),), ranked(3))
on("__setitem__", lambda d, x: (0, d.stretching(x[0], x.dtype)), ranked(1))
on("select", lambda d, x: (d.dim(x), d.randint(-3, 3)))
on("narrow", lambda d, x: (d.dim(x), d.randint(0, 2), d.size()))
on("index_select", lambda d, x: (d.dim(x), d.indices(d.size())))
on("gather", lambda d, x: (d.dim(x), d.indices(*x.shape)))
on("scatter scatter_ scatter_add", lambda d, x: (d.dim(x), d.indices(*x.shape), x.clone()))
on("index_fill index_fill_", lambda d, x: (0, torch.tensor([0]), 1))
on("take", lambda d, x: (d.indices(*d.shape()),))
on("take_along_dim", lambda d, x: (d.indices(*x.shape), d.dim(x)))
draws("F.one_hot", lambda d: (d.indices(*d.shape()), d.choice((-1, 4))))

on(
    "matmul __matmul__ mm bmm",
    lambda d, x: (d.like(*x.shape[:-2], x.shape[-1], d.size(), dtype=x.dtype),),
    ranked(1),
)
on(
    "matmul mv dot inner outer kron",
    lambda d, x: (d.like(x.shape[-1], dtype=x.dtype),),
    ranked(1, 3),
)
draws("addmm", lambda d: (d.like(4), d.like(2, 3), d.like(3, 4)))
draws("baddbmm", lambda d: (d.like(2, 4), d.like(5, 2, 3), d.like(5, 3, 4)))
draws("tensordot", lambda d: (d.like(5, 2, 3), d.like(2, 3, 4), d.choice((2, ([1], [0])))))
draws("cross linalg.cross linalg.vecdot cdist", lambda d: (d.like(2, 3), d.like(2, 3)))
draws("F.cosine_similarity F.pairwise_distance", lambda d: (d.like(2, 3), d.like(2, 3)))
draws("F.pdist", lambda d: (d.like(4, 3),))
for equation in ("bij,bjk->bik", "...ij,...jk->ik", "...ij,...jk", "bij,bjk->"):
    draws("einsum", lambda d, e=equation: (e, d.like(5, 2, 3), d.like(5, 3, 4)))
draws("einsum", lambda d: ("i,j->ij", [d.any(1, 1), d.any(1, 1)]))
on(
    "inverse linalg.inv linalg.cholesky linalg.cholesky_ex matrix_exp linalg.pinv det logdet svd "
    "slogdet linalg.eigvalsh linalg.eigvals linalg.eigh linalg.eig linalg.svd linalg.svdvals "
    "linalg.qr linalg.matrix_rank linalg.matrix_norm linalg.diagonal",
    first=Draw.matrix,
)
on("linalg.solve", lambda d, x: (d.like(*x.shape[:-1], *d.shape(0, 1)),), Draw.matrix)
on("linalg.solve_triangular", lambda d, x: (d.like(x.shape[-1], 2), {"upper": True}), Draw.matrix)
for transform in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    on(f"fft.{transform}", lambda d, x: (d.choice((None, 6)), d.dim(x)))
    on(f"fft.{transform}2 fft.{transform}n", first=ranked(2))
draws(
    "stft",
    lambda d: (d.like(2, 40), d.randint(7, 9), {"center": d.flag(), "return_complex": True}),
)


def convolution(d, count, transposed):
    groups, depth, filters = d.randint(1, 2), d.size(), d.size()
    kernel = [d.randint(1, 4) for _ in range(count)]
    shape = (depth * groups, filters) if transposed else (filters * groups, depth)
    options = {name: d.per_axis(count, 1, 2) for name in ("stride", "dilation")}
    options |= {"padding": d.per_axis(count, 0, 2), "groups": groups}
    if transposed:
        options["output_padding"] = d.per_axis(count, 0, 1)
    elif d.random() < 0.3:
        options |= {"padding": d.choice(("same", "valid")), "stride": 1}
    bias = d.choice((None, d.like(filters * groups)))
    return d.image(count, depth * groups), d.like(*shape, *kernel), bias, options


def pooling(d, n):
    steps = d.choice((None, d.per_axis(n, 1, 3))) or ()
    return d.image(n), d.per_axis(n, 2, 4), steps, d.per_axis(n, 0, 1), {"ceil_mode": d.flag()}


def unpooling(d, n):
    return (x := d.image(n)), torch.zeros(x.shape).long(), d.per_axis(n, 2, 3)


for n in (1, 2, 3):
    draws(f"F.conv{n}d conv{n}d", lambda d, n=n: convolution(d, n, transposed=False))
    draws(f"F.conv_transpose{n}d", lambda d, n=n: convolution(d, n, transposed=True))
    draws(f"F.max_pool{n}d F.avg_pool{n}d", lambda d, n=n: pooling(d, n))
    draws(
        f"F.max_pool{n}d", lambda d, n=n: (d.image(n), 2, {"dilation": 2, "return_indices": True})
    )
    draws(f"F.lp_pool{n}d", lambda d, n=n: (d.image(n), 2, d.per_axis(n, 2, 3)))
    draws(f"F.max_unpool{n}d", lambda d, n=n: unpooling(d, n))
    for kind in ("avg", "max"):
        draws(f"F.adaptive_{kind}_pool{n}d", lambda d, n=n: (d.image(n), d.per_axis(n, 1, 4)))
draws("F.adaptive_avg_pool2d", lambda d: (d.image(2), (None, 2)))
draws("F.fractional_max_pool2d", lambda d: (d.image(2), 2, {"output_ratio": (0.5, 0.7)}))
draws("F.interpolate", lambda d: (d.image(2), d.per_axis(2, 1, 9), None, "bilinear"))
draws(
    "F.interpolate",
    lambda d: (d.image(2), {"scale_factor": d.choice((2, 0.5, 1.5, 0.7, (2, 3.0)))}),
)
on("F.pad", lambda d, x: ([d.randint(-1, 2) for _ in range(d.choice((2, 3, 4)))],))
draws("F.pad", lambda d: (d.image(2), [d.size()] * 4, d.choice(("reflect", "replicate"))))
draws("F.unfold", lambda d: (d.image(2), d.per_axis(2, 1, 3), 1, d.per_axis(2, 0, 1), d.size()))
draws("F.fold", lambda d: (d.like(*d.shape(0, 1), 12, 12), (4, 5), 2))
draws("F.pixel_shuffle F.pixel_unshuffle F.channel_shuffle", lambda d: (d.like(2, 8, 4, 6), 2))
draws("F.grid_sample", lambda d: (d.like(2, 3, 4, 5), d.like(2, 6, 7, 2)))
draws("F.affine_grid", lambda d: (d.like(4, 2, 3), (4, 3, 5, 6)))

draws("F.linear", lambda d: (d.like(*d.shape(), 3), d.like(4, 3), d.choice((None, d.like(4)))))
draws("F.bilinear", lambda d: (d.like(5, 2), d.like(5, 3), d.like(4, 2, 3)))
draws("F.embedding", lambda d: (d.choice((d.indices(*d.shape()), d.floats())), d.like(4, 3)))
draws("F.embedding_bag", lambda d: (d.indices(2, 5), d.like(4, 3)))
draws("F.embedding_bag", lambda d: (d.indices(5), d.like(4, 3), d.indices(2)))
draws("F.batch_norm F.instance_norm", lambda d: (d.like(2, 3, 4), d.like(3), d.like(3)))
draws("F.group_norm", lambda d: (d.like(2, 6, 4), d.size(), d.like(6), d.like(6)))
draws("F.layer_norm F.rms_norm", lambda d: (d.like(2, 3, 4), d.choice(((4,), (3, 4)))))
draws("F.prelu", lambda d: (d.like(2, 3, 4), d.like(d.choice((1, 3)))))
draws("F.local_response_norm", lambda d: (d.like(2, 3, 4), 2))
draws(
    "F.scaled_dot_product_attention",
    lambda d: (d.like(2, 3, 4, 5), d.like(2, 3, 6, 5), d.like(2, 3, 6, 7), d.like(2, 1, 4, 6)),
)
draws(
    "F.scaled_dot_product_attention",
    lambda d: (d.like(3, 4, 5), d.like(2, 3, 6, 5), d.like(2, 3, 6, 7), {"enable_gqa": d.flag()}),
)
draws(
    "F.scaled_dot_product_attention",
    lambda d: (d.like(2, 6, 4, 5), *[d.like(2, 3, 6, 5)] * 2, {"enable_gqa": True}),
)


def recurrence(d, layer):
    depth, ways, first = d.randint(1, 2), d.randint(1, 2), d.flag()
    module = layer(3, 4, depth, bidirectional=ways == 2)
    state = torch.zeros(depth * ways, 5 if first else 6, 4)
    hx = (state, state) if layer is torch.nn.LSTM else state
    weights = [each.detach() for each in module.parameters()]
    x = d.filled((5, 6, 3))
    return x, hx, weights, True, depth, 0.0, False, ways == 2, first


draws("_VF.lstm", lambda d: recurrence(d, torch.nn.LSTM))
draws("_VF.gru", lambda d: recurrence(d, torch.nn.GRU))
draws("_VF.rnn_tanh", lambda d: recurrence(d, torch.nn.RNN))
draws("_VF.gru_cell", lambda d: (d.like(2, 3), d.like(2, 4), d.filled((12, 3)), d.filled((12, 4))))
draws(
    "_VF.lstm_cell",
    lambda d: (d.like(2, 3), [d.like(2, 4)] * 2, *map(d.filled, [(16, 3), (16, 4)])),
)


def loss(names, make):
    draws(names, lambda d: (*make(d), d.choice(({}, {"reduction": "none"}, {"reduction": "sum"}))))


loss(
    "F.mse_loss F.l1_loss F.smooth_l1_loss F.huber_loss F.kl_div F.hinge_embedding_loss "
    "F.poisson_nll_loss F.soft_margin_loss F.binary_cross_entropy_with_logits F.cross_entropy "
    "F.binary_cross_entropy F.multilabel_soft_margin_loss",
    lambda d: (d.like(2, 3) / 2, d.like(2, 3) / 2),
)
loss(
    "F.cross_entropy F.nll_loss", lambda d: (d.like(2, 3, *(s := d.shape(0, 2))), d.indices(2, *s))
)
loss("F.cross_entropy F.nll_loss", lambda d: (d.like(3), d.indices()))
loss("F.multi_margin_loss", lambda d: (d.like(2, 3), d.indices(2)))
loss("F.margin_ranking_loss F.gaussian_nll_loss", lambda d: [d.like(4) for _ in "abc"])
loss("F.triplet_margin_loss", lambda d: [d.like(4, 3) for _ in "abc"])
loss("F.cosine_embedding_loss", lambda d: (d.like(4, 3), d.like(4, 3), d.like(4)))
loss("F.ctc_loss", lambda d: (d.like(6, 2, 4), d.indices(2, 3), (6, 6), (3, 3)))
