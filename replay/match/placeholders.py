"""What stands in a normalised request for text that may vary.

A request's own opening marks are escaped first, so no request can spell a placeholder.
"""

MARK = "⟦"
ESCAPED_MARK = "⟦⟧"


def placeholder(name: str) -> str:
    return f"{MARK}{name}⟧"


def escaped(data: bytes) -> bytes:
    return data.replace(MARK.encode(), ESCAPED_MARK.encode())
