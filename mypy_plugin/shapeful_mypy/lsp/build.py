"""One fine-grained mypy build, holding some open files and all that they import."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Final

from mypy import build
from mypy.defaults import RECURSION_LIMIT
from mypy.errors import CompileError
from mypy.find_sources import InvalidSourceList, create_source_list
from mypy.modulefinder import BuildSource
from mypy.nodes import MypyFile
from mypy.options import Options
from mypy.server.update import FineGrainedBuildManager
from mypy.typestate import type_state

from shapeful_mypy.entry import ShapefulPlugin
from shapeful_mypy.lsp.files import SOURCES, Files, Watch
from shapeful_mypy.lsp.module import Module, Problem, problem_of
from shapeful_mypy.lsp.patch import patch
from shapeful_mypy.lsp.project import CONFIGURATIONS, UnusableError, log, options_for
from shapeful_mypy.lsp.syntax import parsed, with_parser_for
from shapeful_mypy.lsp.text import Text

STAND_IN: Final = Text("from typing import Any\ndef __getattr__(name: str) -> Any: ...\n")
"""In place of a module that cannot be checked, so that its importers still can."""
_BLOCKER: Final = re.compile(r"(.+?):(\d+)[:\d]*: error: (.*?)(?:  \[[\w-]+\])?$", re.MULTILINE)
_FINE_GRAINED: Final = ("fine_grained_incremental", "use_fine_grained_cache", "export_types")
_PER_FOLDER: Final = frozenset(("conftest", "setup", "__main__", "__init__"))
_UPDATES_PER_CACHE: Final = 64


class OutgrownError(Exception):
    """The build has to be made afresh."""


class BlockedError(Exception):
    """The text has a fault that stops mypy, such as a syntax error."""

    def __init__(self, problems: list[Problem]) -> None:
        self.problems: Final = problems


class _Plugin(ShapefulPlugin):
    graph: build.Graph | None = None

    def get_additional_indirect_deps(self, file: MypyFile) -> set[str]:
        # A fine-grained update makes one pass fewer than mypy otherwise does, and would leave
        # unchecked a function that has to be put off twice.
        state = self.graph.get(file.fullname) if self.graph else None
        while state and state.type_check_second_pass():
            state.manager.all_types.update(state.type_map())
        return super().get_additional_indirect_deps(file)


class Build:
    """mypy has global state, so only the newest build can be used."""

    def __init__(self, root: str, python: str | None, offers: Mapping[str, list[Text]]) -> None:
        """The first of the files is sure to be held, and the others if they can stand beside it.

        Each is held with the first of its texts that does not stop mypy.
        """
        self.root: Final = root
        self.modules: Final[dict[str, Module]] = {}
        """The open files whose results are current, by path."""
        self._files = Files()
        self._updates = count(1)
        self._blocked: dict[str, tuple[Text, list[Problem]]] = {}
        self._sound = {path: texts[0] for path, texts in offers.items()}
        self._files.overlay.update({path: text.source for path, text in self._sound.items()})
        self._watch = Watch(self._files)
        sys.setrecursionlimit(RECURSION_LIMIT)
        self._watch.add(
            [os.path.join(root, name) for name in (*CONFIGURATIONS, ".venv/pyvenv.cfg")]
        )
        self._fine = FineGrainedBuildManager(self._load(python, offers))
        self._plugin.graph = self._fine.graph
        self._ids = {state.abspath: name for name, state in self._fine.graph.items()}
        self._watch_graph()

    def check(self, path: str, text: Text) -> Module:
        """Bring an open file up to the text. If it is blocked, the last sound text stands."""
        module = self.modules.get(path)
        if module and module.text.source == text.source:
            return module
        name = self._ids.get(path) or self._admit(path)
        self._sound.setdefault(path, STAND_IN)
        refused, problems = self._blocked.pop(path, (None, []))
        try:
            if refused is not text:
                return self._patch(path, text) or self._update(name, path, text)
        except BlockedError as error:
            problems = error.problems
        self._blocked[path] = text, problems
        if path not in self.modules:
            self._update(name, path, self._sound[path])
        raise BlockedError(problems)

    def settle(self) -> list[str]:
        """Check whole the files that were checked in part, and give their paths."""
        paths = [path for path, module in self.modules.items() if module.patches]
        for path in paths:
            self._update(self._ids[path], path, self._sound[path])
        return paths

    def lay_over(self, path: str, text: Text) -> None:
        """Make sure that a file's importers see its text."""
        if path in self._ids and self._files.overlay.get(path) != text.source:
            self.check(path, text)

    def close(self, path: str) -> None:
        """From now on the file is what the disk has."""
        self.modules.pop(path, None)
        self._blocked.pop(path, None)
        text = self._sound.pop(path, None)
        self._files.overlay.pop(path, None)
        if text and path in self._ids:
            try:
                with open(path, encoding="utf-8") as file:
                    if Text(file.read()).source != text.source:
                        raise OutgrownError
            except (OSError, UnicodeError):
                raise OutgrownError from None
            self._files.flush()
            self._watch.add([path])

    def is_outdated(self) -> bool:
        """Whether a file that is not open has changed, come or gone."""
        return self._watch.has_changed(ignored=self._sound)

    def _load(self, python: str | None, offers: Mapping[str, list[Text]]) -> build.BuildResult:
        """An ordinary build fills the cache, which a fine-grained one can only read."""
        paths = list(offers)
        spares = {path: iter(texts[1:]) for path, texts in offers.items()}
        options = options_for(self.root, python)
        while True:
            sources = self._compatible([self._source(paths[0], options)], paths[1:], options)
            try:
                self._run(sources, options, fine_grained=False)
                break
            except CompileError as error:
                self._files.flush()
                report = "\n".join(error.messages)
                blocked = {os.path.abspath(file) for file, _, _ in _BLOCKER.findall(report)}
                blocked = {
                    path
                    for path in blocked
                    if path != os.path.abspath(options.config_file or "")
                    and self._files.isfile(path)
                    and self._files.overlay.get(path) != STAND_IN.source
                }
                if not blocked and len(sources) == 1:
                    raise UnusableError(report) from None
                paths = paths if blocked else paths[:1]
                for path in blocked:
                    if path in spares:
                        text = self._sound[path]
                        self._blocked.setdefault(path, (text, _blockers(report, path, text)))
                        self._sound[path] = next(spares[path], STAND_IN)
                    else:
                        log.warning("%s has a syntax error, so its shapes are unknown", path)
                    self._files.overlay[path] = self._sound.get(path, STAND_IN).source
        return self._run(sources, options, fine_grained=True)

    def _run(
        self, sources: list[BuildSource], options: Options, fine_grained: bool
    ) -> build.BuildResult:
        # The plugin changes the options that it is given, so each build has its own.
        options = options.apply_changes(dict.fromkeys(_FINE_GRAINED, fine_grained))
        self._plugin = _Plugin(options)
        return build.build(
            sources, options, fscache=self._files, stdout=sys.stderr, extra_plugins=[self._plugin]
        )

    def _source(self, path: str, options: Options) -> BuildSource:
        try:
            return create_source_list([path], options, self._files)[0]
        except InvalidSourceList as error:
            raise UnusableError(str(error)) from None

    def _compatible(
        self, sources: list[BuildSource], paths: Sequence[str], options: Options
    ) -> list[BuildSource]:
        """The sources, with those of the other files that change the meaning of no import."""
        for path in paths:
            try:
                new = self._source(path, options)
            except UnusableError:
                continue
            if not any(self._clash(new, old) for old in sources):
                sources.append(new)
        return sources

    def _clash(self, one: BuildSource, other: BuildSource) -> bool:
        if one.module == other.module or one.base_dir == other.base_dir:
            return one.module == other.module
        first, second = (
            {name.partition(".")[0] for name in self._files.importable(each.base_dir or "")}
            for each in (one, other)
        )
        return bool((first & second) - _PER_FOLDER)

    def _admit(self, path: str) -> str:
        """The module name of a file that nothing in the build imports."""
        manager = self._fine.manager
        self._files.flush()
        source = self._source(path, manager.options)
        parent = source.module.rpartition(".")[0]
        if (
            source.base_dir not in manager.search_paths.python_path
            or source.module in self._fine.graph
            or (parent and parent not in self._fine.graph)
            or not os.path.exists(path)
        ):
            raise OutgrownError
        return source.module

    def _patch(self, path: str, text: Text) -> Module | None:
        module = self.modules.get(path)
        if module is None:
            return None
        self._plugin.forget()
        if patch(self._fine, module, text):
            self._sound[path], self._files.overlay[path] = text, text.source
            return module
        if module.text is text:
            del self.modules[path]
        return None

    def _update(self, name: str, path: str, text: Text) -> Module:
        fine, manager = self._fine, self._fine.manager
        options = with_parser_for(text.source, manager.options.clone_for_module(name))
        tree, faults = parsed(text.source, path, name, options)
        if faults:
            raise BlockedError([problem_of(faults[0], text)])
        self._files.overlay[path] = text.source
        self._files.flush()
        manager.find_module_cache.clear()
        for _, imported, _ in manager.all_imported_modules_in_file(tree):
            # A fine-grained build takes in new modules far more slowly than an ordinary one.
            known = imported in fine.graph or imported in manager.missing_modules
            if not known and build.find_module_simple(imported, manager):
                raise OutgrownError
        assert manager.options._per_module_cache is not None
        manager.options._per_module_cache[name] = options
        was = self.modules.pop(path, None)
        direct = was and was.state.dependencies_set.copy()
        touched = self._run_update(name, path, text)
        if touched != [name]:
            # The errors and types at hand are those of whatever mypy checked last.
            self._run_update(name, path, text)
        if self._sound[path].source != text.source or (was and was.patches):
            for other in [each for each, module in self.modules.items() if path in module.imports]:
                del self.modules[other]
        self._sound[path], self._ids[path] = text, name
        state = fine.graph[name]
        imports = (
            was.imports if was and direct == state.dependencies_set else self._imports_of(name)
        )
        module = self.modules[path] = Module(state, text, dict(manager.all_types), imports)
        module.add_problems(manager.errors.error_info_map.get(path, ()))
        manager.all_types.clear()
        return module

    def _run_update(self, name: str, path: str, text: Text) -> list[str]:
        """Gives the targets that mypy checked."""
        fine = self._fine
        fine.flush_cache()
        fine.manager.all_types.clear()
        fine.manager.processed_targets.clear()
        if next(self._updates) % _UPDATES_PER_CACHE == 0:
            # It would keep every shape that was ever typed.
            type_state.reset_all_subtype_caches()
        # Each open file keeps its own errors, so mypy need not find them again on every update.
        fine.previous_targets_with_errors = set()
        self._plugin.forget()
        messages = fine.update([(name, path)], [])
        if fine.blocking_error:
            if fine.blocking_error[0] != name:
                raise OutgrownError
            fine.blocking_error = None
            raise BlockedError(_blockers("\n".join(messages), path, text))
        return list(fine.processed_targets)

    def _imports_of(self, name: str) -> frozenset[str]:
        graph = self._fine.graph
        seen, pending = {name}, [name]
        while pending:
            fresh = graph[pending.pop()].dependencies_set - seen
            seen |= fresh
            pending += (each for each in fresh if each in graph)
        return frozenset(graph[each].abspath or "" for each in seen - {name} if each in graph)

    def _watch_graph(self) -> None:
        search = self._fine.manager.search_paths
        own = [state for state in self._fine.graph.values() if not is_library(state.abspath or "")]
        roots = (*search.python_path, *search.mypy_path)
        paths = [state.abspath for state in own if state.abspath]
        folders = {os.path.dirname(path) if path.endswith(SOURCES) else path for path in paths}
        missing = {name.rpartition(".")[0] for state in own for name in state.suppressed}
        folders.update(os.path.join(root, *name.split(".")) for root in roots for name in missing)
        self._watch.add(filter(self._files.isfile, paths), (*folders, *roots, *search.package_path))


def _blockers(report: str, path: str, text: Text) -> list[Problem]:
    return [
        Problem(text.whole_line(int(line)), message, "syntax")
        for file, line, message in _BLOCKER.findall(report)
        if os.path.abspath(file) == path
    ] or [Problem(text.whole_line(1), report, "syntax")]


def is_library(path: str) -> bool:
    return not {"site-packages", "dist-packages", "typeshed"}.isdisjoint(path.split(os.sep))
