"""The plugin as mypy sees it. It loads the rest only for a project that uses shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mypy.nodes import MypyFile
from mypy.options import Options
from mypy.plugin import Plugin, ReportConfigContext

from shapeful_mypy import codes, environment  # noqa: F401 (mypy must know the codes at once)

if TYPE_CHECKING:
    from shapeful_mypy.hooks import Hook, Hooks


class ShapefulPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._redefines = options.allow_redefinition
        # In a daemon, any annotation that is analysed is the sign that code has changed.
        self._is_daemon = options.fine_grained_incremental
        environment.prepare(options)
        self._hooks: Hooks | None = None

    def report_config_data(self, ctx: ReportConfigContext) -> str:
        return environment.digest()

    def forget(self) -> None:
        """Code has changed, so what was looked up may be stale."""
        if self._hooks:
            self._hooks.forget()

    def _wake(self) -> Hooks | None:
        """Code that imports neither us nor jaxtyping, even through others, has no shapes."""
        if self._modules is not None and "jaxtyping" in self._modules:
            from shapeful_mypy.hooks import Hooks

            self._hooks = Hooks(self._modules, self.options, redefines=self._redefines)
        return self._hooks

    def get_type_analyze_hook(self, fullname: str) -> Hook | None:
        hooks = self._hooks or self._wake()
        if not hooks or (fullname in hooks.plain_types and not self._is_daemon):
            return None
        return hooks.for_annotation(fullname)

    def get_customize_class_mro_hook(self, fullname: str) -> None:
        """Claims nothing: it is only the one call that mypy makes for every class."""
        if hooks := self._hooks or self._wake():
            hooks.note_class(fullname)

    def get_additional_indirect_deps(self, file: MypyFile) -> set[str]:
        """Adds none: it is only the last call before mypy lets go of a module's tree."""
        if self._hooks:
            self._hooks.finish(file)
        return set()

    def get_function_hook(self, fullname: str) -> Hook | None:
        hooks = self._hooks or self._wake()
        return hooks.for_call(fullname) if hooks else None

    def get_function_signature_hook(self, fullname: str) -> Hook | None:
        hooks = self._hooks or self._wake()
        return hooks.for_signature(fullname) if hooks else None

    def get_attribute_hook(self, fullname: str) -> Hook | None:
        hooks = self._hooks or self._wake()
        return hooks.for_attribute(fullname) if hooks else None

    get_method_hook = get_function_hook
    get_method_signature_hook = get_function_signature_hook
