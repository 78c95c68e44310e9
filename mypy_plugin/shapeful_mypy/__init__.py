"""shapeful's mypy plugin: `plugins = ["shapeful_mypy"]`.

It works out no shapes itself. `findings` gets them from the analysis, `reporting` adds them to
mypy's errors, and `daemon` does so again after each of dmypy's updates. `size_parameters` spares
`Linear(weight)` an annotation for its sizes.
"""

from mypy.plugin import Plugin

from shapeful_mypy.daemon import DaemonPlugin

__version__ = 0
"""`dmypy run` calls `plugin` each time, and starts afresh if this has then changed."""


def plugin(version: str) -> type[Plugin]:
    global __version__
    if not hasattr(Plugin, "get_additional_indirect_deps"):
        raise SystemExit(f"shapeful_mypy needs mypy 2.4 or later, but this is mypy {version}")
    if DaemonPlugin.running and DaemonPlugin.running.has_missed_a_change():
        __version__ += 1
    return DaemonPlugin
