from typing import Any


class SimpleNamespace:
    def __init__(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)


def MappingProxyType(mapping: Any) -> Any:
    return mapping
