"""How InvokeModel carries Messages. The bodies of its other models stay opaque."""

from __future__ import annotations

from base64 import b64encode
from typing import TYPE_CHECKING

from ...framing.aws import blob_in
from ...json.shapes import Json, json_object
from ..base.envelope import EventWrapper, Operation
from ..bedrock_converse.envelope import MODEL, BedrockEnvelope

if TYPE_CHECKING:
    from ...http.endpoints import Endpoint

_VERSION = "bedrock-2023-05-31"


class Chunks(EventWrapper):
    """Each event is the base64 in a `chunk`. An exception is Bedrock's own, and is not wrapped."""

    def wrap(self, name: str, data: bytes) -> tuple[str, bytes]:
        if name.endswith("Exception"):
            return name, data
        return "chunk", b'{"bytes":"%s"}' % b64encode(data)

    def unwrap(self, name: str, data: bytes) -> tuple[str, bytes]:
        return "" if name == "chunk" else name, blob_in(data)


class InvokeEnvelope(BedrockEnvelope):
    """Bedrock's envelope, with the version of Messages in the body."""

    def wrap_request(self, body: Json) -> Json:
        return {"anthropic_version": _VERSION} | super().wrap_request(body)

    def event_name(self, event: Json) -> str:
        return "chunk"


def _confirm(endpoint: Endpoint, method: str, body: bytes) -> bool:
    """Other models' bodies have `messages` too, and Claude's older ones have a `prompt`."""
    if b'"anthropic_version"' not in body or b'"messages"' not in body:
        return False
    return b'"prompt"' not in body or "messages" in (json_object(body) or {})


ENVELOPE = InvokeEnvelope(
    "invoke",
    "invoke-with-response-stream",
    Chunks(),
    Operation(rf"({MODEL}/invoke(?:-with-response-stream)?)", ("POST",), _confirm),
)
