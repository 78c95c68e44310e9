"""The checker for each file, where files may belong to several projects."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shapeful.workspace.checker import Checker
from shapeful.workspace.environment import absolute, search_path
from shapeful.workspace.results import ResultCache
from shapeful.workspace.settings import find_root, load_settings


@dataclass
class Checkers:
    cache: ResultCache
    python: str | None = None
    """Names the environment, as for `search_path`."""
    first_folders: Sequence[Path] = ()
    """Searched for imports before the project's own."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """Stand in for these files."""
    _by_folder: dict[str, Checker] = field(default_factory=dict, init=False)
    _by_root: dict[Path, Checker] = field(default_factory=dict, init=False)

    def of(self, path: str) -> Checker:
        """Raises `SettingsError`."""
        folder = os.path.dirname(path)
        if folder not in self._by_folder:
            root = find_root(absolute(folder))
            if root not in self._by_root:
                folders = [*self.first_folders, *search_path(root, self.python)]
                self._by_root[root] = Checker(load_settings(root), folders, self.cache, self.texts)
            self._by_folder[folder] = self._by_root[root]
        return self._by_folder[folder]

    def refresh(self) -> None:
        """Files may have changed, those with settings too."""
        self._by_folder.clear()
        self._by_root.clear()
