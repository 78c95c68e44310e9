"""Showing text that comes from files."""


def printable(text: str) -> str:
    """One line, with control, bidirectional and invisible characters written as escapes."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
