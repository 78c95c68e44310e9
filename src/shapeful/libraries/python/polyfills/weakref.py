from typing import Any

WeakKeyDictionary = dict
WeakValueDictionary = dict
WeakSet = set


def ref(target: Any, callback: Any = None) -> Any:
    return lambda: target


def proxy(target: Any, callback: Any = None) -> Any:
    return target
