"""Responses over a WebSocket."""

from ...http.exchange import Response
from ...json.shapes import Json, as_int, as_object, json_object, text_at
from ..base.socket_calls import SocketCalls
from . import TERMINALS

_LANE = "stream_id"
_ASIDES = ("response.steer.", "content_part_buffer.")


class ResponsesSocket(SocketCalls):
    """`response.create` holds a request's own members, and the events are those of SSE."""

    def request_in(self, message: Json) -> Json | None:
        if message.get("type") != "response.create":
            return None
        return {name: value for name, value in message.items() if name != "type"} | {"stream": True}

    def lane(self, message: Json) -> str:
        return text_at(message, _LANE)

    def in_lane(self, event: Json, lane: str) -> Json:
        return event | {_LANE: lane}

    def is_aside(self, event: Json) -> bool:
        return text_at(event, "type").startswith(_ASIDES)

    def is_last(self, event: Json) -> bool:
        return event.get("type") in (*TERMINALS, "error")

    def refusal_in(self, event: Json, data: bytes) -> Response | None:
        status = as_int(event.get("status")) or 0
        if event.get("type") != "error" or not 400 <= status < 600:
            return None
        given = as_object(as_object(event.get("error")).get("headers"))
        headers = {name.lower(): str(value) for name, value in given.items()}
        return Response(status, [*(headers | {"content-type": "application/json"}).items()], data)

    def refusal_event(self, response: Response) -> Json:
        body = json_object(response.body) or {}
        if body.get("type") == "error":
            return body
        text = response.body.decode(errors="replace")
        error = as_object(body.get("error")) or {"type": "server_error", "message": text}
        if waits := {name: value for name, value in response.headers if "retry-after" in name}:
            error |= {"headers": waits}
        return {"type": "error", "status": response.status, "error": error}
