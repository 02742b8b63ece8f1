"""Tells an error result by its words, since Chat and Responses have no flag for one."""

import re

_COMPLAINT = re.compile(
    r"(?i)error|exception|fail|invalid|abort|interrupt|cancel|unknown|unsupported|unavailable"
    r"|not (?:a valid|valid|found|executed|run|available)|no such|already|duplicate|try again"
)
_CHARACTERS = 400


def is_complaint(result: str) -> bool:
    return bool(_COMPLAINT.search(result, 0, _CHARACTERS))
