"""PyYAML's safe loader, held to limits. A few lines of aliases can stand for billions of values."""

from typing import Any, Final

import yaml

_MAX_NODES: Final = 50_000
_MAX_DEPTH: Final = 64


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._depth = self._count = 0
        self._sizes: dict[object, int] = {}
        """Of each finished node, with its aliases written out."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias, before = self.check_event(yaml.AliasEvent), self._count
        if self._depth > _MAX_DEPTH or before > _MAX_NODES:
            raise ValueError("too large")
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        # An alias of a node that is not finished is inside that node, and has no end.
        self._count += self._sizes.get(node, _MAX_NODES) if is_alias else 1
        self._sizes[node] = self._count - before
        return node

    def construct_document(self, node: Any) -> Any:
        if self._count > _MAX_NODES:
            raise ValueError("too large")
        return super().construct_document(node)


def parse(text: str | bytes) -> object:
    """Raises `ValueError` for what it cannot read."""
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, LookupError, AttributeError, TypeError, OverflowError) as error:
        # Its constructors raise the others for a value that does not fit its tag.
        raise ValueError(error) from None
