"""What ends a Gemini stream, which has no terminal event of its own."""

import math
import re
from typing import Any

from ...json.shapes import Json, objects
from ...stream.grammar import StreamEnd
from .spelling import member


def finish_reason(candidate: Json) -> Any:
    reason = member(candidate, "finishReason")
    return None if reason == "FINISH_REASON_UNSPECIFIED" else reason


def is_blocked(chunk: Json) -> bool:
    return bool(member(member(chunk, "promptFeedback"), "blockReason"))


def _candidates_ended(chunk: Json, name: str) -> float:
    ended = sum(bool(finish_reason(candidate)) for _, candidate in objects(chunk.get("candidates")))
    return math.inf if is_blocked(chunk) else ended


def _candidates_asked(request: bytes) -> int:
    asked = re.search(rb'"candidate(?:C|_c)ount": ?(\d{1,3})', request)
    return int(asked[1]) if asked else 1


# The cue is the end of both members' names, in both of their spellings.
END = StreamEnd(b'eason"', _candidates_ended, _candidates_asked)
