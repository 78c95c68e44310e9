from types import SimpleNamespace


class Namespace(SimpleNamespace):
    def __contains__(self, key: str) -> bool:
        return key in self.__dict__
