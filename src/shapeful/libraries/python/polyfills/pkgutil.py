from importlib.resources import read_binary


def get_data(package: str, resource: str) -> bytes:
    return read_binary(package, resource)
