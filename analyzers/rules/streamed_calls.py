"""How a call's pieces fit together, as adapters observe it."""

from ...wire.neutral.observations import Deviation
from ..findings import Area, Rule, Severity

CALL_INDEX = Rule(
    Deviation.CALL_INDEX.value,
    Severity.ERROR,
    Area.TOOL_STREAM,
    "A streamed call's index is missing, skips a number or is shared with another call.",
    "Have the server number calls from 0. SDKs crash on this, or merge two calls into one.",
)
CALL_ID_CHANGED = Rule(
    Deviation.CALL_ID_CHANGED.value,
    Severity.ERROR,
    Area.TOOL_STREAM,
    "A call's id changes while it streams.",
    "Have the server give a call one id.",
)
CALL_ID_REPEATED = Rule(
    Deviation.CALL_ID_REPEATED.value,
    Severity.WARNING,
    Area.TOOL_STREAM,
    "A later delta repeats the call's id, which the Python SDK joins to the first.",
    "Have the server send the id in the first delta only.",
)
CALL_NAME_REPEATED = Rule(
    Deviation.CALL_NAME_REPEATED.value,
    Severity.ERROR,
    Area.TOOL_STREAM,
    "A later delta repeats the tool's name, which the Python SDK joins into an unknown one.",
    "Have the server send the name in the first delta only.",
)
CALL_NAME_LATE = Rule(
    Deviation.CALL_NAME_LATE.value,
    Severity.WARNING,
    Area.TOOL_STREAM,
    "The tool's name comes after the event that opened the call.",
    "Have the server hold the call back until it knows the name.",
)
CALL_TYPE_MISSING = Rule(
    Deviation.CALL_TYPE_MISSING.value,
    Severity.WARNING,
    Area.TOOL_STREAM,
    "The delta that opens a call has no `type`, which clients that validate events refuse.",
    'Have the server send `"type": "function"` in the first delta.',
)
CALL_TYPE_CHANGED = Rule(
    Deviation.CALL_TYPE_CHANGED.value,
    Severity.ERROR,
    Area.TOOL_STREAM,
    "A later delta sets the call's `type` to null or another value, and the stream helper raises.",
    "Have the server leave `type` out of later deltas.",
)
CALL_REOPENED = Rule(
    Deviation.CALL_REOPENED.value,
    Severity.ERROR,
    Area.TOOL_STREAM,
    "Arguments come for a call that was already done, and may already be running.",
    "Have the server close a call after its last fragment.",
)
CALL_FINISHED_TWICE = Rule(
    Deviation.CALL_FINISHED_TWICE.value,
    Severity.ERROR,
    Area.TOOL_STREAM,
    "A call is closed twice, so a client that runs it at its close runs it twice.",
    "Have the server close it once, and run each call id at most once.",
)
CALL_MISMATCH = Rule(
    Deviation.CALL_MISMATCH.value,
    Severity.ERROR,
    Area.TOOL_STREAM,
    "The final object lacks a streamed call, or gives it another name or other arguments.",
    "Have the server build its final object from what it streamed.",
)
ARGUMENTS_WRONG_TYPE = Rule(
    Deviation.ARGUMENTS_WRONG_TYPE.value,
    Severity.ERROR,
    Area.TOOL_SCHEMA,
    "Arguments are an object where the protocol has a string, or the reverse.",
    "Have the server send the protocol's type. Clients fail when they parse the other.",
)
