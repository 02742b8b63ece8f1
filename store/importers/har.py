"""HTTP archives (HAR 1.2), as browsers, Playwright, mitmproxy and Polly.js write them."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from ...wire.http.exchange import Ending, Exchange, Headers, Request, Response, header
from . import fields
from .fields import DamagedFile, Entry

# The phases before the response's head. `ssl` is counted within `connect`.
_UNTIL_HEAD = ("blocked", "dns", "connect", "send", "wait")
_CHUNK_LIST = re.compile(r'\[\s*"[\w+/=]*"(?:\s*,\s*"[\w+/=]*")*+\s*\]')
_HEX = re.compile(r"[0-9a-f]*")
_NOT_HTTP = re.compile(r"(?!https?:)[a-z][a-z-]*:", re.IGNORECASE)
_LONGEST_MS = 1e12


def read(text: str) -> Iterator[Exchange]:
    """In the file's order, which is not always the order of arrival."""
    log = fields.section(fields.mapping(fields.parse_json(text), "the file"), "log")
    for number, value in enumerate(fields.items(log, "entries"), 1):
        with fields.at(f"entry {number}"):
            entry = fields.mapping(value, "it")
            request = _request(fields.section(entry, "request"))
            # Browsers also list WebSockets, `data:` URLs and their extensions' files.
            if not _NOT_HTTP.match(request.url):
                yield Exchange(request, _response(entry, request), _started(entry))


def _request(entry: Entry) -> Request:
    headers = _headers(entry)
    posted = fields.mapping(entry.get("postData") or {}, "`postData`")
    body = _content(posted, headers)
    if not body and posted.get("params"):
        body = urlencode(_named_values(posted, "params"), errors="replace").encode()
    method, url = fields.required(entry, "method", str), fields.required(entry, "url", str)
    request = fields.make_request(method, url, _typed(headers, posted), body)
    if not body and entry.get("bodySize") != 0 and _asks_a_model(request):
        raise DamagedFile("the request's body was left out; save the archive with its content")
    return request


def _response(entry: Entry, request: Request) -> Response:
    answer = fields.section(entry, "response")
    content = fields.mapping(answer.get("content") or {}, "`content`")
    headers = _headers(answer)
    # Playwright writes -1 where browsers write 0: no status line came.
    status = 0 if answer.get("status") == -1 else fields.status_of(answer, "status")
    response = fields.make_response(status, _typed(headers, content), _content(content, headers))
    failure = answer.get("_error") or answer.get("_failureText")
    if failure or not status:
        response.ending = Ending.CANCELLED if "ABORTED" in str(failure) else Ending.CUT
    elif status == 200 and content.get("text") is None and _asks_a_model(request):
        raise DamagedFile("the model's answer was left out; save the archive with its content")
    timings = fields.mapping(entry.get("timings") or {}, "`timings`")
    response.head_ms = round(sum(_duration(timings.get(phase)) for phase in _UNTIL_HEAD), 3)
    response.end_ms = max(response.head_ms, round(_duration(entry.get("time")), 3))
    return response


def _asks_a_model(request: Request) -> bool:
    return request.method == "POST" and request.endpoint.gives_turn


def _headers(message: Entry) -> Headers:
    pairs = _named_values(message, "headers") if message.get("headers") else []
    # HTTP/2's pseudo-headers repeat the request line. Firefox joins repeats with line feeds.
    return [
        (name.lower(), value)
        for name, values in pairs
        if not name.startswith(":")
        for value in values.split("\n")
    ]


def _named_values(entry: Entry, key: str) -> Headers:
    pairs = [fields.mapping(pair, f"one of `{key}`") for pair in fields.items(entry, key)]
    return [
        (fields.required(pair, "name", str), fields.header_text(pair.get("value", "")))
        for pair in pairs
    ]


def _typed(headers: Headers, content: Entry) -> Headers:
    """With the archive's own note of the media type, where the header was stripped."""
    media_type = content.get("mimeType")
    if content.get("text") and isinstance(media_type, str) and "/" in media_type:
        return (
            headers if header(headers, "content-type") else [*headers, ("content-type", media_type)]
        )
    return headers


def _content(content: Entry, headers: Headers) -> bytes:
    if not content.get("text"):
        return b""
    text = fields.required(content, "text", str)
    in_base64 = content.get("encoding") == "base64"
    # Polly.js keeps a compressed body as a JSON list of chunks: base64 since version 6, hex before.
    chunked = header(headers, "content-encoding") or in_base64 or content.get("_isBinary")
    chunks: list[str] = fields.parse_json(text) if chunked and _CHUNK_LIST.fullmatch(text) else []
    if in_base64:
        return b"".join(map(fields.from_base64, chunks or [text]))
    digits = "".join(chunks) or text
    is_hex = len(digits) % 2 == 0 and _HEX.fullmatch(digits)
    if is_hex and (chunks or content.get("_isBinary")):
        return bytes.fromhex(digits)
    return fields.body_bytes(text)


def _duration(value: Any) -> float:
    """A phase that does not apply is -1."""
    return float(value) if isinstance(value, int | float) and 0 < value < _LONGEST_MS else 0.0


def _started(entry: Entry) -> float | None:
    if not entry.get("startedDateTime"):
        return None
    try:
        moment = datetime.fromisoformat(fields.required(entry, "startedDateTime", str))
    except ValueError:
        raise DamagedFile("`startedDateTime` is not an ISO 8601 time") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
