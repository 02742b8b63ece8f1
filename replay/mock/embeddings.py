"""The mock's embeddings: unit vectors that depend on nothing but their text."""

import math
import struct
from base64 import b64encode
from hashlib import shake_128

from ...wire.json.exact import dumps
from ...wire.json.shapes import Json, as_int, as_list

# That of OpenAI's small model, and the most that any of its models gives.
_USUAL_SIZE, _LARGEST_SIZE = 1536, 3072
_BYTES_A_TOKEN = 4


def embeddings(asked: Json) -> Json | None:
    """In OpenAI's shape. None if there is no input, or no vector has that size."""
    given, size = asked.get("input"), as_int(asked.get("dimensions", _USUAL_SIZE)) or 0
    if not (given and 0 < size <= _LARGEST_SIZE):
        return None
    # A list of numbers is one input, already in tokens.
    several = [each for each in as_list(given) if as_int(each) is None]
    texts = list(map(dumps, several or [given]))
    as_base64 = asked.get("encoding_format") == "base64"
    tokens = sum(len(text) // _BYTES_A_TOKEN + 1 for text in texts)
    return {
        "object": "list",
        "data": [
            {"object": "embedding", "index": index, "embedding": _vector(text, size, as_base64)}
            for index, text in enumerate(texts)
        ],
        "model": asked.get("model"),
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def _vector(text: bytes, size: int, as_base64: bool) -> list[float] | str:
    drawn = [byte - 127.5 for byte in shake_128(text).digest(size)]
    length = math.hypot(*drawn)
    vector = [value / length for value in drawn]
    return b64encode(struct.pack(f"<{size}f", *vector)).decode() if as_base64 else vector
