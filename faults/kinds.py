"""Every kind of fault. Those that meet in one response take effect in this order."""

import re
from collections.abc import Iterable

from ..wire.adapters.registry import ADAPTERS
from . import delivery, outage, quirks, statuses, tool_calls, transport
from .fault import FaultKind, Group, Trait


def status_kind(status: int) -> FaultKind:
    body = "a gateway's HTML page" if status == 502 else "the provider's error body and headers"
    return FaultKind(
        str(status),
        Group.HTTP,
        Trait.REFUSES,
        f"HTTP {status}, with {body}",
        statuses.status,
        ("retry-after", "body"),
    )


# Kinds by their group and traits. Each row is a name, its effect, its options and its help.
_TABLE = {
    (Group.HTTP, Trait.REFUSES): [
        ("timeout", statuses.timeout, "seconds", "no response ever comes"),
    ],
    (Group.HTTP, Trait.REFUSES | Trait.LASTS): [
        ("outage", outage.refusal, "status seconds", "a request fails until the task starts over"),
    ],
    (Group.TOOLS, Trait.REFUSES): [
        ("mcp-error", statuses.mcp_error, "", "an MCP call does nothing, and says that it failed"),
    ],
    (Group.TOOL_CALLS, Trait.EDITS): [
        ("unknown-tool", tool_calls.unknown_tool, "call name", "a call names a tool not offered"),
        ("invalid-args", tool_calls.invalid_args, "call", "arguments parse, but fail the schema"),
        ("malformed-args", tool_calls.malformed_args, "call", "arguments are not JSON"),
    ],
    (Group.TOOL_CALLS, Trait.EDITS | Trait.REPEATS_CALL): [
        ("duplicate-call", tool_calls.duplicate_call, "call id", "one call comes twice"),
    ],
    (Group.QUIRKS, Trait.EDITS | Trait.CALLS_AS_TEXT): [
        ("tool-as-text", quirks.tool_as_text, "", "calls come as markup in the text"),
    ],
    (Group.QUIRKS, Trait.EDITS): [
        ("length", quirks.length, "", "the token limit cuts the answer short"),
        ("args-as-object", quirks.args_as_object, "", "arguments are an object, not text"),
        ("no-call-id", quirks.no_call_id, "", "calls have no id"),
        ("index-zero", quirks.index_zero, "", "every call has the index 0"),
        ("odd-finish", quirks.odd_finish, "reason", "the stop reason is not a standard one"),
    ],
    (Group.QUIRKS, Trait.EDITS | Trait.OMITS_CONTENT): [
        ("null-content", quirks.null_content, "", "empty content is null"),
        ("missing-content", quirks.missing_content, "", "empty content is left out"),
    ],
    (Group.QUIRKS, Trait.EDITS | Trait.OMITS_USAGE): [
        ("no-usage", quirks.no_usage, "", "no token counts are given"),
    ],
    (Group.QUIRKS, Trait.EDITS | Trait.OMITS_END): [
        ("no-finish", quirks.no_finish, "", "there is no stop reason"),
        ("no-done", quirks.no_done, "", "the stream lacks its terminal event"),
    ],
    (Group.TRANSPORT, Trait.CORRUPTS): [
        ("malformed-json", transport.malformed_json, "call", "an event is not JSON"),
    ],
    (Group.TRANSPORT, Trait.STALLS): [
        ("stall", transport.stall, "call seconds", "the response goes silent"),
    ],
    (Group.TRANSPORT, Trait.CUTS): [
        ("disconnect", transport.disconnect, "call", "the connection is reset"),
        ("truncate", transport.truncate, "call", "the response ends cleanly, but early"),
        ("stream-error", transport.stream_error, "call status", "an error comes inside the 200"),
    ],
    (Group.TRANSPORT, Trait.INTERRUPTS): [
        ("interrupt", transport.interrupt, "call name", "the agent gets Ctrl-C"),
    ],
    (Group.DELIVERY, Trait.PACES): [
        ("slow", delivery.slow, "seconds ms", "the events trickle in"),
        ("rechunk", delivery.rechunk, "bytes", "chunks split events and UTF-8 sequences"),
    ],
}

# Any other status is a kind too. These are the ones that clients treat differently.
KINDS = {
    str(status): status_kind(status) for status in (400, 401, 404, 429, 500, 502, 503, 529)
} | {
    name: FaultKind(name, group, traits, help_text, effect, tuple(options.split()))
    for (group, traits), rows in _TABLE.items()
    for name, effect, options, help_text in rows
}
ORDER = {name: place for place, name in enumerate(KINDS)}


def is_harmless(fault: str, protocol: str | None) -> bool:
    """Whether it varies a response's form as real providers do, so that no agent need fail."""
    traits, adapter = traits_of([fault]), ADAPTERS.get(protocol or "")
    if adapter and Trait.OMITS_CONTENT in traits:
        return adapter.dialect.contract.content_optional
    if adapter and Trait.OMITS_USAGE in traits:
        return adapter.dialect.contract.usage_optional
    # A pace of the user's own choosing may be slower than any agent should wait for.
    return traits is Trait.PACES and not re.search(r"(?i)(seconds|ms) *=", fault)


def traits_of(faults: Iterable[str]) -> Trait:
    """All the traits of the faults that a response lists.

    A cassette may name a kind that this version lacks, which counts as an edit.
    """
    traits = Trait.NONE
    for fault in faults:
        name = re.split("[@,]", fault)[0].strip().lower()
        if name.isdigit():
            traits |= Trait.REFUSES
        else:
            traits |= KINDS[name].traits if name in KINDS else Trait.EDITS
    return traits
