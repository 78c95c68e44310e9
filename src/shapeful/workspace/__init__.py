"""What mypy, the command and the language server share: settings, environments and ignores."""
