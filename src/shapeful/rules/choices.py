"""The values that string attributes may have."""

from collections.abc import Mapping
from typing import Final

from shapeful.rules.schema import Schema

_REDUCTIONS: Final = ("none", "add", "mul", "max", "min")
_CHOICES: Final[Mapping[str, tuple[str, ...]]] = {
    "auto_pad": ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"),
    "direction": ("forward", "reverse", "bidirectional"),
    "round_mode": ("up", "down", "nearest"),
    "post_transform": ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"),
    "kernel_type": ("LINEAR", "POLY", "RBF", "SIGMOID"),
    "reduction": ("none", "sum", "mean"),
    "BitShift.direction": ("LEFT", "RIGHT"),
    "CastMap.cast_to": ("TO_FLOAT", "TO_STRING", "TO_INT64"),
    "CastMap.map_form": ("DENSE", "SPARSE"),
    "CausalConvWithState.activation": ("none", "silu", "swish"),
    "DepthToSpace.mode": ("DCR", "CRD"),
    "Gelu.approximate": ("none", "tanh"),
    "GridSample.mode": ("linear", "nearest", "cubic"),
    "GridSample.padding_mode": ("zeros", "border", "reflection"),
    "ImageDecoder.pixel_format": ("RGB", "BGR", "Grayscale"),
    "LinearAttention.update_rule": ("linear", "gated", "delta", "gated_delta"),
    "Normalizer.norm": ("MAX", "L1", "L2"),
    "Pad.mode": ("constant", "reflect", "edge", "wrap"),
    "Resize.coordinate_transformation_mode": (
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
        "tf_crop_and_resize",
    ),
    "Resize.keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
    "Resize.mode": ("nearest", "linear", "cubic"),
    "Resize.nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    "RoiAlign.coordinate_transformation_mode": ("half_pixel", "output_half_pixel"),
    "RoiAlign.mode": ("avg", "max"),
    "ScatterElements.reduction": _REDUCTIONS,
    "ScatterND.reduction": _REDUCTIONS,
    "SpaceToDepth.mode": ("DCR", "CRD"),
    "StringNormalizer.case_change_action": ("NONE", "LOWER", "UPPER"),
    "TensorScatter.mode": ("linear", "circular"),
    "TfIdfVectorizer.mode": ("TF", "IDF", "TFIDF"),
}  # fmt: skip
"""The schemas give these only in prose."""
_FORMER_CHOICES: Final = {
    "GridSample.mode": (16, ("bilinear", "bicubic")),
    "Resize.coordinate_transformation_mode": (11, ("tf_half_pixel_for_nn",)),
}
"""The last version that had them, and the choices that were dropped."""


def choices_of(schema: Schema, name: str) -> tuple[str, ...]:
    """The values that a string attribute may have. Empty if it is free text."""
    if schema.domain == "com.microsoft" or schema.attributes[name].kind != "string":
        return ()
    key = f"{schema.name}.{name}"
    choices = _CHOICES.get(key) or _CHOICES.get(name, ())
    until, former = _FORMER_CHOICES.get(key, (0, ()))
    return choices + former if schema.version <= until else choices
