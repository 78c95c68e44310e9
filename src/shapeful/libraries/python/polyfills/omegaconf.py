from collections.abc import MutableMapping, Sequence
from typing import Any

import omegaconf
import yaml

_METHODS = ("clear", "copy", "get", "items", "keys", "pop", "setdefault", "update", "values")


class DictConfig(MutableMapping[Any, Any]):
    def __init__(self, content: Any, *_: Any, **__: Any) -> None:
        self.__dict__["_content"] = {key: omegaconf._node(each) for key, each in content.items()}

    def __getitem__(self, key: Any) -> Any:
        return self._content[key]

    def __getattribute__(self, key: str) -> Any:
        if key.startswith("_") or key in _METHODS:
            return object.__getattribute__(self, key)
        if key not in self._content:
            raise AttributeError(key)
        return self._content[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._content[key] = omegaconf._node(value)

    __setattr__ = __setitem__

    def __delitem__(self, key: Any) -> None:
        del self._content[key]

    def __iter__(self) -> Any:
        return iter(self._content)

    def __len__(self) -> int:
        return len(self._content)


class ListConfig(Sequence[Any]):
    def __init__(self, content: Any, *_: Any, **__: Any) -> None:
        self._content = [omegaconf._node(each) for each in content]

    def __getitem__(self, index: Any) -> Any:
        return self._content[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self._content[index] = omegaconf._node(value)

    def __len__(self) -> int:
        return len(self._content)

    def __eq__(self, other: Any) -> Any:
        return self._content == list(other) if isinstance(other, list | tuple) else self is other

    def append(self, value: Any) -> None:
        self._content.append(omegaconf._node(value))


def _merge(target: Any, other: Any) -> None:
    for key, value in other.items():
        old, new = omegaconf._class(target.get(key)), omegaconf._class(value)
        if old is DictConfig and new is DictConfig:
            _merge(target[key], value)
        elif old is not None or new is not DictConfig:
            target[key] = value


class OmegaConf:
    @staticmethod
    def load(file_: Any) -> Any:
        return omegaconf._node(yaml.safe_load(omegaconf._opened(file_)))

    @staticmethod
    def create(obj: Any = None) -> Any:
        return omegaconf._node(yaml.safe_load(obj) if isinstance(obj, str) else obj or {})

    @staticmethod
    def merge(*configs: Any) -> Any:
        merged = DictConfig({})
        for each in configs:
            _merge(merged, omegaconf._node(each))
        return merged

    @staticmethod
    def update(cfg: Any, key: str, value: Any = None) -> None:
        for part in reversed(key.split(".")):
            value = {part: value}
        _merge(cfg, omegaconf._node(value))

    @staticmethod
    def to_container(cfg: Any, **_: Any) -> Any:
        if omegaconf._class(cfg) is DictConfig:
            return {key: OmegaConf.to_container(each) for key, each in cfg.items()}
        if omegaconf._class(cfg) is ListConfig:
            return [OmegaConf.to_container(each) for each in cfg]
        return cfg
