"""Programs whose result the analysis must know exactly. The test also runs them."""

import copy
from collections import OrderedDict

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float32, UInt8
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torchvision import transforms
from torchvision.transforms import functional, v2

Images = Float32[Tensor, "n 3 h w"]
Tokens = Float32[Tensor, "n t 8"]
Photo = UInt8[np.ndarray, "h w 3"]


def convolutions(x: Images):
    layers = nn.Sequential(
        nn.Conv2d(3, 4, 3, padding="same", padding_mode="reflect"),
        nn.InstanceNorm2d(4),
        nn.ConvTranspose2d(4, 8, 3, stride=2),
        nn.GroupNorm(2, 8),
        nn.PReLU(8),
        nn.PixelShuffle(2),
        nn.ZeroPad2d((1, 2, 0, 0)),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.Upsample(scale_factor=2),
        nn.Dropout2d(),
        nn.Unfold(2),
    )
    return layers(x)


def transposed_to_a_size(x: Images):
    down = F.avg_pool2d(x, 2)
    return nn.ConvTranspose2d(3, 2, 2, 2)(down, output_size=[2 * s for s in down.shape[2:]])


def attention(x: Tokens):
    layer = nn.MultiheadAttention(8, 2, batch_first=True)
    return layer(x[:, :1], x, x, average_attn_weights=False)[1]


def transformer(x: Tokens):
    model = nn.Transformer(8, 2, 1, 1, 16, batch_first=True).eval()
    return model(x, x, tgt_mask=model.generate_square_subsequent_mask(x.size(1)))


def recurrence(x: Tokens):
    y, (h, c) = nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True, proj_size=3)(x)
    return nn.GRUCell(6, 5)(y[:, -1]) @ torch.ones(5, h.shape[0] + c.shape[-1])


def lazy_layers(x: Images):
    return nn.Sequential(nn.LazyConv2d(5, 3), nn.LazyBatchNorm2d(), nn.AdaptiveAvgPool2d(2),
                         nn.Flatten(), nn.LazyLinear(7))(x)  # fmt: skip


def edited_containers(x: Tokens):
    layers = nn.Sequential(OrderedDict(a=nn.Linear(8, 4), b=nn.ReLU(), c=nn.Linear(4, 2)))
    layers.c = nn.Linear(4, 3)
    layers._modules["a"] = nn.Linear(8, 4, bias=False)
    more = nn.ModuleDict({"end": nn.ModuleList([nn.Linear(3, 9)])})
    more["end"].insert(0, nn.Tanh())
    whole = nn.Sequential(*layers.children(), *copy.deepcopy(more).end)
    del whole[1]
    return whole[1:](layers.a(x))


def parameter_lists(x: Tokens):
    weights = nn.ParameterList([nn.Parameter(torch.ones(8, 3)), torch.ones(3, 2)])
    named = nn.ParameterDict({"bias": nn.Parameter(torch.zeros(2))})
    return x @ weights[0] @ weights[1] + named["bias"]


def hooks(x: Tokens):
    layer = nn.Linear(4, 2)
    layer.register_forward_pre_hook(lambda _, args: args[0][..., :4])
    layer.register_forward_hook(lambda _, args, y: y.sum(0))
    layer.register_forward_hook(lambda _, args, y: y[0]).remove()
    return layer(x)


class _Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(8))
        self.plain = torch.ones(8)

    def forward(self, x):
        return x * self.scale if self.training else (x * self.plain).mean(1)


def converted_and_training(x: Tokens):
    return nn.Sequential(_Scaled()).to("cpu", torch.float64)(x)


def converted_and_evaluating(x: Tokens):
    return nn.Sequential(_Scaled()).double().eval()(x)


def _initialise(module):
    for _, child in module.named_children():
        _initialise(child)
    module.eval()


def one_of_two_layers(x: Tokens):
    rates = torch.linspace(0, 0.1, 3).tolist()
    drops = [nn.Dropout(rate) if rate > 0 else nn.Identity() for rate in rates]
    model = nn.Sequential(*drops, _Scaled())
    _initialise(model)
    return model(x)


def replaced_weights(x: Tokens):
    layer = nn.Linear(8, 2, bias=False)
    layer.weight.data = torch.ones(5, 8)
    return layer(x.to(next(layer.parameters()).dtype).to(x.device))


class _Halve(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x[..., ::2]


@torch.no_grad()
def _wrapped(x):
    return checkpoint(_Halve.apply, x, use_reentrant=False)


def wrappers(x: Tokens):
    with torch.inference_mode():
        return nn.DataParallel(nn.utils.spectral_norm(nn.Linear(4, 3)))(_wrapped(x))


def changed_in_place(x: Tokens):
    y = x.clone()
    alias = y
    alias.transpose_(0, 1).unsqueeze_(-1).mul_(2)
    return y


def named_results(x: Tokens):
    return x.topk(3).indices + x.max(dim=-1, keepdim=True)[1]


def sizes(x: Tokens):
    shape = torch.Size([x.size(0)]) + x.shape[1:]
    return x.new_zeros(shape.numel(), x.dim(), len(x), dtype=torch.long)


def padded_only_if_needed(x: Images):
    if extra := x.shape[-1] % 4:
        x = F.pad(x, (0, extra))
    return x


def widths_from_a_vector(x: Tokens):
    widths = (torch.arange(1, 4) * 2.5).round().cumsum(0).int().tolist()
    return nn.Linear(8, widths[1])(x)


def through_numpy(x: Tokens):
    return torch.from_numpy(np.tile(x.numpy(), 2).astype(np.float64))


def classic_transforms(photo: Photo):
    steps = [transforms.ToPILImage(), transforms.Resize(40), transforms.CenterCrop(32)]
    steps += [transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.2] * 3)]
    return transforms.Compose(steps)(photo)[None]


def random_transforms(photo: Photo):
    steps = [transforms.ToPILImage(), transforms.RandomResizedCrop(16), transforms.ColorJitter(0.1)]
    steps += [transforms.RandomHorizontalFlip(), transforms.RandomRotation(5)]
    steps += [
        transforms.RandomCrop(12, padding=2),
        transforms.Grayscale(),
        transforms.PILToTensor(),
    ]
    return transforms.Compose(steps)(photo)


def transforms_of_tensors(x: Images):
    return functional.pad(transforms.Resize((8, 6))(functional.hflip(x)), [1, 2])


def new_transforms(photo: Photo):
    steps = [v2.ToImage(), v2.Resize((20, 30)), v2.RandomHorizontalFlip()]
    steps += [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.2] * 3)]
    return v2.Compose(steps)(photo)
