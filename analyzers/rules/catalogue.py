"""Every rule there is. docs/rules.md is generated from this."""

from collections.abc import Iterable
from difflib import get_close_matches

from ...errors import RetapeError
from ..findings import rules_in
from . import (
    calls,
    correlation,
    criteria,
    ending,
    gate,
    http,
    retries,
    state,
    streamed_calls,
    streams,
    text,
    usage,
    verdicts,
)

CHECK_RULES = rules_in(
    http, streams, ending, text, streamed_calls, calls, correlation, retries, usage, state
)
# Commands with rules of their own add their modules here.
RULES = CHECK_RULES | rules_in(verdicts, criteria, gate)


def known_rule_ids(names: Iterable[str]) -> frozenset[str]:
    """The ids that a user typed, singly or with commas. Raises RetapeError at an unknown one."""
    ids = [part.strip().lower() for name in names for part in name.split(",") if part.strip()]
    for rule_id in ids:
        if rule_id not in RULES:
            close = get_close_matches(rule_id, RULES, n=1)
            hint = f"Did you mean {close[0]}? " if close else ""
            raise RetapeError(
                f"there is no rule {rule_id}. {hint}`retape check --list-rules` lists them."
            )
    return frozenset(ids)
