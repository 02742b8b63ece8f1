"""AWS's binary event stream.

A message is its length, its headers' length, a CRC-32 of those, the headers, a payload, and a
CRC-32 of all that.
"""

import re
from base64 import b64decode, b64encode
from zlib import crc32

from .framer import Framer, RawEvent

_PRELUDE = 12
_CHECKSUM = 4
# A header is its name's length, its name, 7 for a string, and that string's length in two bytes.
_NAME = re.compile(rb"(?s)(?:(\x0b:event-type)|\x0f:exception-type|\x0b:error-code)\x07\x00(.)")
# A service that relays another's events, as InvokeModel does, sends each as base64 in this member.
_BLOB = re.compile(rb'"bytes": ?"((?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2,3}={1,2})?)"')


class AwsFramer(Framer):
    """An event whose name ends in "Exception" is written as an exception message."""

    media_type = "application/vnd.amazon.eventstream"
    # A message's length comes first, and no text begins with a zero byte.
    opening = re.compile(rb"\0")

    def split(self, body: bytes) -> list[RawEvent]:
        events: list[RawEvent] = []
        start = 0
        while start < len(body):
            end = start + int.from_bytes(body[start : start + 4])
            if not start + _PRELUDE + _CHECKSUM <= end <= len(body):
                return [*events, RawEvent(start, len(body), None, whole=False)]
            payload = _payload_start(body, start)
            event = RawEvent(start, end, body[payload : end - _CHECKSUM])
            if named := _NAME.search(body, start + _PRELUDE, min(payload, end)):
                event.name = body[named.end() : named.end() + named[2][0]].decode(errors="replace")
                event.is_error = not named[1]
            events.append(event)
            start = end
        return events

    def encode(self, data: bytes, name: str = "", newline: bytes = b"\n") -> bytes:
        kind = "exception" if name.endswith("Exception") else "event"
        headers = {
            f":{kind}-type": name,
            ":content-type": "application/json",
            ":message-type": kind,
        }
        return _message(b"".join([_header(*pair) for pair in headers.items()]), data)

    def replace(self, body: bytes, raw: RawEvent, data: bytes) -> bytes:
        return _message(body[raw.start + _PRELUDE : _payload_start(body, raw.start)], data)

    def is_intact(self, body: bytes, raw: RawEvent) -> bool:
        return all(
            crc32(body[raw.start : end - _CHECKSUM]).to_bytes(4) == body[end - _CHECKSUM : end]
            for end in (raw.start + _PRELUDE, raw.end)
        )

    def may_close(self, body: bytearray, start: int) -> bool:
        return True


def blob_in(payload: bytes) -> bytes:
    """The bytes that a payload carries as base64, or the payload itself if it carries none."""
    found = _BLOB.search(payload)
    return b64decode(found[1]) if found else payload


def with_blob(payload: bytes, blob: bytes) -> bytes:
    """The payload for which `blob_in` gives this blob."""
    found = _BLOB.search(payload)
    return payload[: found.start(1)] + b64encode(blob) + payload[found.end(1) :] if found else blob


def _payload_start(body: bytes, start: int) -> int:
    return start + _PRELUDE + int.from_bytes(body[start + 4 : start + 8])


def _header(name: str, value: str) -> bytes:
    text = value.encode()
    return b"%c%s\x07%s%s" % (len(name), name.encode(), len(text).to_bytes(2), text)


def _message(headers: bytes, payload: bytes) -> bytes:
    size = _PRELUDE + len(headers) + len(payload) + _CHECKSUM
    lengths = size.to_bytes(4) + len(headers).to_bytes(4)
    content = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return content + crc32(content).to_bytes(4)
