"""Makes text safe to show. Names and paths come from files, and a terminal obeys control codes."""

import unicodedata


def printable(text: str) -> str:
    """`text` on one line, with Python's escape for each character that is no glyph or space."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text
    )


def printable_lines(text: str) -> str:
    """`printable` for each line of a message."""
    return "\n".join(map(printable, text.split("\n")))
