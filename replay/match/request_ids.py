"""Makes a recorded JSON-RPC answer name the live request."""

import re

from ...store.redact.bodies import Edit, edit_response
from ...wire.framing.framer import Framing, RawEvent, data_start
from ...wire.framing.frames import split
from ...wire.http.exchange import Request, Response
from ...wire.json.shapes import Json
from ...wire.mcp.json_rpc import is_named_alike, message_in, renamings

_DATA_LINE = re.compile(rb"(?<![^\r\n])data(?:: ?|(?=[\r\n]))")


def readdressed(response: Response, recorded: Request, live: Json) -> Response:
    """With the live request's id and progress token wherever it has the recorded one's."""
    asked = message_in(recorded)
    if asked is None or is_named_alike(asked, live):
        return response

    def edits(body: bytes, framing: Framing) -> list[Edit]:
        return [
            (at := _place(body, raw, start), at + end - start, value)
            for raw in split(body, framing)
            for (start, end), value in renamings(raw.data or b"", asked, live)
        ]

    return edit_response(recorded, response, edits)


def _place(body: bytes, raw: RawEvent, offset: int) -> int:
    """Where a byte of an event's data is in the body, though the data be spread over lines."""
    if (start := data_start(body, raw)) is not None:
        return start + offset
    *earlier, line = (raw.data or b"")[:offset].split(b"\n")
    return list(_DATA_LINE.finditer(body, raw.start, raw.end))[len(earlier)].end() + len(line)
