"""The order, numbering and identity of a stream's events, as adapters observe them."""

from ...wire.neutral.observations import Deviation
from ..findings import Area, Rule, Severity

EVENT_NOT_JSON = Rule(
    Deviation.EVENT_NOT_JSON.value,
    Severity.ERROR,
    Area.FRAMING,
    "An event's data is not JSON. SDKs raise, or skip it and lose its content.",
    "Fail the turn and run none of its calls. Look for a gateway that splits or merges events.",
    explains_rest=True,
)
EVENT_MALFORMED = Rule(
    Deviation.EVENT_MALFORMED.value,
    Severity.ERROR,
    Area.FRAMING,
    "An event or body is JSON, but not of the shape that the protocol gives it.",
    "Fix the server, or the gateway that translates for it.",
    explains_rest=True,
)
EVENT_OUT_OF_ORDER = Rule(
    Deviation.EVENT_OUT_OF_ORDER.value,
    Severity.ERROR,
    Area.FRAMING,
    "An event refers to a response, block or item that was never started.",
    "Have the server announce each one before its deltas. SDK stream helpers raise here.",
    explains_rest=True,
)
EVENT_AFTER_END = Rule(
    Deviation.EVENT_AFTER_END.value,
    Severity.WARNING,
    Area.FRAMING,
    "An event follows the terminal one, where most clients have stopped reading.",
    "Have the server send the terminal event last.",
)
END_TOO_EARLY = Rule(
    Deviation.END_TOO_EARLY.value,
    Severity.ERROR,
    Area.FRAMING,
    "Text or a call follows `[DONE]`, where SDKs have stopped reading, and so is lost.",
    "Have the server send `[DONE]` once, after all content.",
    explains_rest=True,
)
START_REPEATED = Rule(
    Deviation.START_REPEATED.value,
    Severity.WARNING,
    Area.FRAMING,
    "The opening event is sent twice before any content.",
    "Have the gateway send its own opening event or the upstream's, not both.",
)
BLOCK_INDEX = Rule(
    Deviation.BLOCK_INDEX.value,
    Severity.ERROR,
    Area.FRAMING,
    "Blocks or items are not numbered 0, 1, 2 in order, so deltas reach the wrong one.",
    "Have the server number them as it starts them.",
)
INDEX_SKIPPED = Rule(
    Deviation.INDEX_SKIPPED.value,
    Severity.WARNING,
    Area.FRAMING,
    "`output_index` skips a number, which breaks clients that keep items in a list.",
    "Have a gateway that drops items number the rest again.",
)
BLOCK_NESTING = Rule(
    Deviation.BLOCK_NESTING.value,
    Severity.WARNING,
    Area.FRAMING,
    "A block overlaps another, is not opened and closed once, or gets a delta not meant for it.",
    "Have the server open, fill and close each block before it starts the next.",
)
SEQUENCE_NUMBER = Rule(
    Deviation.SEQUENCE_NUMBER.value,
    Severity.WARNING,
    Area.FRAMING,
    "`sequence_number` skips or goes back, so a lost event cannot be told from a gap.",
    "Have a gateway that drops or adds events number them again.",
)
SEQUENCE_MISSING = Rule(
    Deviation.SEQUENCE_MISSING.value,
    Severity.INFO,
    Area.FRAMING,
    "Events have no `sequence_number`, so the stream cannot be resumed.",
    "Nothing, unless the client resumes streams.",
)
FIELD_MISSING = Rule(
    Deviation.FIELD_MISSING.value,
    Severity.WARNING,
    Area.FRAMING,
    "A required field, such as `output_index` or a block's `input`, is absent.",
    "Have the server send it. Clients that validate events refuse these.",
)
RESPONSE_SPLICED = Rule(
    Deviation.RESPONSE_SPLICED.value,
    Severity.ERROR,
    Area.RETRY,
    "A second response begins inside the first one's body, as when a gateway retries mid-stream.",
    "Have the gateway retry only before it has sent a byte, and fail the stream after that.",
    explains_rest=True,
)
RESPONSE_ID_CHANGED = Rule(
    Deviation.RESPONSE_ID_CHANGED.value,
    Severity.ERROR,
    Area.CORRELATION,
    "The terminal event names another response than the opening one, and the SDK raises.",
    "Have the gateway keep one id for the whole response.",
)
CHUNK_ID_CHANGED = Rule(
    Deviation.CHUNK_ID_CHANGED.value,
    Severity.INFO,
    Area.CORRELATION,
    "The chunks of one completion have different ids.",
    "Do not group chunks by id with this provider.",
)
ITEM_ID_CHANGED = Rule(
    Deviation.ITEM_ID_CHANGED.value,
    Severity.ERROR,
    Area.CORRELATION,
    "The events of one output item carry different item ids.",
    "Have the gateway keep an item's id from its first event to its last.",
)
FINAL_ID_CHANGED = Rule(
    Deviation.FINAL_ID_CHANGED.value,
    Severity.WARNING,
    Area.CORRELATION,
    "The final response lists an item under another id than it was streamed with.",
    "Take ids from the final response when you send items back.",
)
