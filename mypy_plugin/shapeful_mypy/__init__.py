"""shapeful's mypy plugin."""
