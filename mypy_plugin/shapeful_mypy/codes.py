"""shapeful's error codes, registered with mypy."""

from typing import Final

from mypy.errorcodes import ErrorCode

from shapeful.workspace.settings import CODES, OPTIONAL_CODES

ENABLED: Final = {name: ErrorCode(name, text, "shapeful") for name, text in CODES.items()}
"""For a code that `[tool.shapeful]` turns on. mypy's `disable_error_code` still turns it off."""
DEFAULT: Final = {
    name: ErrorCode(name, text, "shapeful", default_enabled=name not in OPTIONAL_CODES)
    for name, text in CODES.items()
}
