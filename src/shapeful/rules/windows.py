"""The parts that convolutions and pools share: the layout of an image, and a sliding window."""

from collections.abc import Sequence
from typing import Final, NamedTuple, TypeAlias

from shapeful.algebra.facts import at_least, equal, larger, smaller
from shapeful.algebra.size import UNKNOWN, Expr, Size, ceil_divide
from shapeful.algebra.types import Dim, TensorType, size_text
from shapeful.errors import DenotationError, ShapeError
from shapeful.rules.guards import Choice, require_at_least, require_choice, require_rank

Sizes: TypeAlias = Sequence[Size] | Expr | None
"""A list attribute. It is `UNKNOWN` where not even its length is known."""

SAME: Final = ("SAME_UPPER", "SAME_LOWER")


class Image(NamedTuple):
    """A tensor's axes by their role."""

    batch: Dim
    channels: Dim
    spatial: tuple[Dim, ...]

    def arranged(self, like: TensorType, channels_last: int = 0) -> TensorType:
        if channels_last:
            return like.with_dims([self.batch, *self.spatial, self.channels])
        return like.with_dims([self.batch, self.channels, *self.spatial])

    def sized(self, sizes: Sequence[Size]) -> "Image":
        """Other sizes on the spatial axes, which keep their labels."""
        spatial = (Dim(size, dim.label) for size, dim in zip(sizes, self.spatial, strict=True))
        return Image(self.batch, self.channels, tuple(spatial))

    def mixed(self, channels: Size) -> "Image":
        """New channels made of the old ones: still `Channel`, but no longer, say, `RGB`."""
        label = "Channel" if self.channels.label == "Channel" else None
        return Image(self.batch, Dim(channels, label), self.spatial)


def image(x: TensorType, channels_last: int = 0, least_rank: int = 3) -> Image:
    """Refuses `Batch` and `Channel` labels that are not where the operator takes them."""
    require_rank(x, least_rank)
    if x.labels:
        _check_layout(x, {"Batch": 0, "Channel": x.rank - 1 if channels_last else 1})
    dims = x.dims
    if channels_last:
        return Image(dims[0], dims[-1], dims[1:-1])
    return Image(dims[0], dims[1], dims[2:])


def _check_layout(x: TensorType, places: dict[str, int]) -> None:
    for axis, label in enumerate(x.labels):
        if label not in places or places[label] == axis:
            continue
        fault = f"{x} has {label} on axis {axis}, but it belongs on axis {places[label]}"
        if "Channel" in x.labels and "Batch" not in x.labels and x.labels[0] == "Channel":
            raise DenotationError(f"{fault}. If it is one example, add a batch axis with [None]")
        if any(x.labels.count(name) > 1 for name in places):
            raise DenotationError(fault)
        perm = [at for at, name in enumerate(x.labels) if name not in places]
        for name, place in places.items():
            if name in x.labels:
                perm.insert(place, x.labels.index(name))
        raise DenotationError(f"{fault}. Transpose it with perm={tuple(perm)}")


def layout_hint(x: TensorType, channels: Size) -> str:
    """The end of a message about channels, if the last axis has as many as are needed."""
    if x.rank < 3 or not equal(x.shape[-1], channels):
        return ""
    perm = (0, x.rank - 1, *range(1, x.rank - 1))
    name = x.name.partition(" ")[0] or "It"
    return f". {name} looks channels-last: transpose it with perm={perm}"


class Window(NamedTuple):
    """How a window moves along one axis."""

    kernel: Size
    stride: Size
    dilation: Size
    before: Size
    after: Size

    @property
    def span(self) -> Size:
        return (self.kernel - 1) * self.dilation + 1

    def padded_to_same(self, length: Size, auto_pad: str) -> "Window":
        """With the pads that SAME_UPPER or SAME_LOWER stands for."""
        covered = (ceil_divide(length, self.stride) - 1) * self.stride + self.span
        both = larger(covered - length, 0)
        before = both // 2 if auto_pad == "SAME_UPPER" else both - both // 2
        return self._replace(before=before, after=both - before)

    def positions(self, length: Size, auto_pad: Choice, ceil_mode: Size = 0) -> Size:
        """How many places the window takes. Less than 1 if it does not fit."""
        if auto_pad in SAME:
            return ceil_divide(length, self.stride)
        if isinstance(auto_pad, Expr):
            return UNKNOWN
        overhang = self.after + self.stride - self.span
        floor = (length + self.before + overhang) // self.stride
        if ceil_mode == 0 or auto_pad == "VALID":
            return floor
        # Rounding up adds no window that would start in the padding at the end.
        ceiling = ceil_divide(length + self.before + smaller(overhang, 0), self.stride)
        return ceiling if isinstance(ceil_mode, int) or ceiling == floor else UNKNOWN


def per_axis(
    x: TensorType, name: str, values: Sizes, count: int, least: int, each: int = 1
) -> Sequence[Size]:
    """An attribute with `each` values for every spatial axis. Left out, they are all `least`."""
    if isinstance(values, Expr):
        return (UNKNOWN,) * (count * each)
    if not values:
        return (least,) * (count * each)
    if len(values) != count * each:
        raise ShapeError(
            f"{name} {tuple(values)} must have {count * each} "
            f"{'value' if count * each == 1 else 'values'}, since {x} has {count} spatial "
            f"{'axis' if count == 1 else 'axes'}"
            + (": first all the beginnings, then all the ends" if each == 2 else "")
        )
    for value in values:
        if type(value) is not int or value < least:
            require_at_least(f"each of {name}", value, least)
    return values


def windows(
    x: TensorType,
    count: int,
    kernel_shape: Sizes,
    strides: Sizes,
    pads: Sizes,
    dilations: Sizes,
    auto_pad: Choice = "NOTSET",
) -> list[Window]:
    """A window for each of the `count` spatial axes of `x`."""
    if auto_pad == "":  # as old exporters wrote it
        auto_pad = "NOTSET"
    require_choice("auto_pad", auto_pad, ("NOTSET", *SAME, "VALID"))
    kernel = per_axis(x, "kernel_shape", kernel_shape, count, 1)
    steps = per_axis(x, "strides", strides, count, 1)
    gaps = per_axis(x, "dilations", dilations, count, 1)
    padding = per_axis(x, "pads", pads, count, 0, each=2)
    if isinstance(auto_pad, str) and auto_pad != "NOTSET":
        if any(at_least(pad, 1) for pad in padding):
            raise ShapeError(f"give pads {tuple(padding)} or auto_pad {auto_pad!r}, not both")
        padding = (0,) * len(padding)
    return list(map(Window, kernel, steps, gaps, padding[:count], padding[count:]))


def slid(
    x: TensorType,
    source: Image,
    moves: Sequence[Window],
    auto_pad: Choice = "NOTSET",
    ceil_mode: Size = 0,
    first_axis: int = 2,
) -> Image:
    """The image with one element for each place that the windows take."""
    sizes = []
    for axis, ((length, _), window) in enumerate(zip(source.spatial, moves, strict=True)):
        size = window.positions(length, auto_pad, ceil_mode)
        if at_least(size, 1) is False:
            padded = length + window.before + window.after
            raise ShapeError(
                f"{x} has {size_text(length)} on axis {first_axis + axis}"
                + (f" ({size_text(padded)} with its pads)" if padded != length else "")
                + f", but the window spans {size_text(window.span)}"
            )
        sizes.append(size)
    return source.sized(sizes)
