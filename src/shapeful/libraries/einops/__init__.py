"""The types of einops' calls."""

from shapeful.libraries.einops.calls import TABLE, parse_shape

__all__ = ["TABLE", "parse_shape"]
