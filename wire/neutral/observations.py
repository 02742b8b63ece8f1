"""Deviations that only an adapter can see. Each value is the id of the rule that reports it."""

from dataclasses import dataclass
from enum import StrEnum


class Deviation(StrEnum):
    """A way in which traffic departs from its protocol."""

    EVENT_NOT_JSON = "event-not-json"
    EVENT_MALFORMED = "event-malformed"
    EVENT_OUT_OF_ORDER = "event-out-of-order"
    EVENT_AFTER_END = "event-after-end"
    END_TOO_EARLY = "end-too-early"
    START_REPEATED = "start-repeated"
    BLOCK_INDEX = "block-index"
    INDEX_SKIPPED = "index-skipped"
    BLOCK_NESTING = "block-nesting"
    SEQUENCE_NUMBER = "sequence-number"
    SEQUENCE_MISSING = "sequence-missing"
    FIELD_MISSING = "field-missing"
    RESPONSE_SPLICED = "response-spliced"
    RESPONSE_ID_CHANGED = "response-id-changed"
    CHUNK_ID_CHANGED = "chunk-id-changed"
    ITEM_ID_CHANGED = "item-id-changed"
    FINAL_ID_CHANGED = "final-id-changed"
    TEXT_MISMATCH = "text-mismatch"
    TEXT_LOST = "text-lost"
    CALL_INDEX = "call-index"
    CALL_ID_CHANGED = "call-id-changed"
    CALL_ID_REPEATED = "call-id-repeated"
    CALL_NAME_REPEATED = "call-name-repeated"
    CALL_NAME_LATE = "call-name-late"
    CALL_TYPE_MISSING = "call-type-missing"
    CALL_TYPE_CHANGED = "call-type-changed"
    CALL_REOPENED = "call-reopened"
    CALL_FINISHED_TWICE = "call-finished-twice"
    CALL_MISMATCH = "call-mismatch"
    ARGUMENTS_WRONG_TYPE = "arguments-wrong-type"
    FINISH_NONSTANDARD = "finish-nonstandard"
    CONTENT_AFTER_FINISH = "content-after-finish"
    USAGE_REQUIRED = "usage-required"
    USAGE_INCONSISTENT = "usage-inconsistent"
    # In requests.
    RESULT_WRONG_ROLE = "result-wrong-role"
    RESULT_MISPLACED = "result-misplaced"
    RESENT_ARGUMENTS = "resent-arguments-wrong-type"
    TOOLS_NOT_DECLARED = "tools-not-declared"


@dataclass(frozen=True, slots=True)
class Observation:
    """A deviation, and where it was seen."""

    deviation: Deviation
    message: str
    # The raw event's number. None in a request.
    event: int | None = None
    # What it is about, where that is more than the one message: the same subject in a later
    # request is the same mistake, sent again.
    subject: str = ""
