"""The types of Pillow's calls. `pictures` says how an image is described."""

from shapeful.libraries.pillow.calls import TABLE

__all__ = ["TABLE"]
