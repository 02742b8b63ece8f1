"""Makes a recorded JSON-RPC answer name the live request."""

from ...store.redact.bodies import Edit, edit_response
from ...wire.framing.framer import Framing, data_start
from ...wire.framing.frames import split
from ...wire.http.exchange import Request, Response
from ...wire.json.shapes import Json
from ...wire.mcp.json_rpc import is_named_alike, message_in, renamings


def readdressed(response: Response, recorded: Request, live: Json) -> Response:
    """With the live request's id and progress token wherever it has the recorded one's."""
    asked = message_in(recorded)
    if asked is None or is_named_alike(asked, live):
        return response

    def edits(body: bytes, framing: Framing) -> list[Edit]:
        found: list[Edit] = []
        for raw in split(body, framing):
            for (start, end), value in renamings(raw.data, asked, live) if raw.data else ():
                data = raw.data or b""
                # The data of an event may be spread over lines, but a value is on one of them.
                line = data.rfind(b"\n", 0, start) + 1
                at = data_start(body, raw)
                if at is None:
                    at = body.index(data[line:end], raw.start) - line
                found.append((at + start, at + end, value))
        return found

    return edit_response(recorded, response, edits)
