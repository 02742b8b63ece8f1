"""Tells an error by its words, since a message has no flag for one, nor has every result."""

import re

_COMPLAINT = re.compile(
    r"(?i)error|exception|fail|invalid|abort|interrupt|cancel|unknown|unsupported|unavailable"
    r"|not (?:a valid|valid|found|executed|run|available)|no such|already|duplicate|try again"
)
# Narrower, since a user may well ask to cancel an order, or about an unknown charge.
_FAILURE_REPORT = re.compile(
    r"(?i)error|exception|traceback|fail(?:ed|ure)|invalid|not (?:a )?valid|validat|malformed"
    r"|pars(?:e|ing)|attempt|\bretry|try again|timed? ?out|went wrong|crashed|interrupted"
    r"|cut off|truncated|rate.limit|unavailable|overloaded|(?:fix|correct|valid)\W.{0,20}json"
)
_OBJECTION = re.compile(
    r"(?i)\b(?:must|should|needs? to|has to) (?:be|have|contain)\b"
    r"|\b(?:can(?:no|')t|could(?: no|n')t)\b"
    r"|\b(?:required|expected|missing|wrong|bad|unable|rejected|refused)\b"
)
_CHARACTERS = 400


def is_complaint(result: str) -> bool:
    return bool(_COMPLAINT.search(result, 0, _CHARACTERS))


def objects_to_arguments(result: str) -> bool:
    """For the result of a call that is known to be broken, where plainer words will do."""
    return is_complaint(result) or bool(_OBJECTION.search(result, 0, _CHARACTERS))


def reports_failure(message: str) -> bool:
    """Whether an agent's message tells the model that an earlier try went wrong."""
    return bool(_FAILURE_REPORT.search(message))
