class PackageNotFoundError(ModuleNotFoundError):
    pass
