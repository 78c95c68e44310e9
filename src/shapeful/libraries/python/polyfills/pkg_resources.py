from importlib.resources import files


def resource_filename(package_or_requirement: str, resource_name: str) -> str:
    return str(files(package_or_requirement).joinpath(resource_name))
