"""Exchange logs: one JSON object a line, each a request and its response."""

from collections.abc import Iterator

from ...wire.http.exchange import Exchange
from . import fields
from .fields import DamagedFile, Entry


def read(text: str) -> Iterator[Exchange]:
    # Not `splitlines`: JSON strings may hold U+2028 and its like unescaped.
    for number, line in enumerate(text.split("\n"), 1):
        if line and not line.isspace():
            with fields.at(f"line {number}"):
                yield _exchange(fields.mapping(fields.parse_json(line), "the line"))


def _exchange(row: Entry) -> Exchange:
    request = fields.make_request(
        fields.required(row, "method", str),
        fields.required(row, "url", str),
        fields.header_pairs(row.get("request_headers")),
        _body(row, "request_body"),
    )
    response = fields.make_response(
        fields.status_of(row, "status"),
        fields.header_pairs(row.get("response_headers")),
        _body(row, "response_body"),
    )
    return Exchange(request, response)


def _body(row: Entry, key: str) -> bytes:
    if row.get(f"{key}_base64") is not None:
        return fields.from_base64(fields.required(row, f"{key}_base64", str))
    # A misspelt key must not pass for an empty body.
    if key not in row and (key == "response_body" or row["method"].upper() == "POST"):
        raise DamagedFile(f"`{key}` is missing")
    return fields.body_bytes(row.get(key))
