"""shapeful's mypy plugin: `plugins = ["shapeful_mypy"]`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mypy.plugin import Plugin


def plugin(version: str) -> "type[Plugin]":
    from shapeful_mypy.entry import ShapefulPlugin

    return ShapefulPlugin
