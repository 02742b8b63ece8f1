"""vcrpy cassettes, in the shapes that its versions, stubs and custom serializers have written."""

from collections.abc import Iterator
from typing import Any, cast

from ...wire.http.exchange import Exchange, Headers, Request, Response
from ...wire.json.shapes import as_object
from . import fields
from .fields import DamagedFile, Entry

_BODY_TYPES = ("json", "text", "binary", "none")


def read_yaml(text: str) -> Iterator[Exchange]:
    from .plain_yaml import load_documents

    for document in load_documents(text):
        if document is not None:
            yield from _read(document)


def read_json(text: str) -> Iterator[Exchange]:
    return _read(fields.parse_json(text))


def _read(document: Any) -> Iterator[Exchange]:
    for number, value in enumerate(_interactions(document), 1):
        with fields.at(f"interaction {number}"):
            interaction = fields.mapping(value, "it")
            request = _request(fields.section(interaction, "request"))
            yield Exchange(request, _response(fields.section(interaction, "response")))


def _interactions(document: Any) -> list[Any]:
    # Before vcrpy 1.0, the list was the whole file.
    if isinstance(document, list):
        return cast(list[Any], document)
    top = fields.mapping(document, "the file")
    if "interactions" in top:
        return fields.items(top, "interactions")
    # LangChain's serializer keeps vcrpy's two lists apart.
    requests, responses = fields.items(top, "requests"), fields.items(top, "responses")
    if len(requests) != len(responses):
        raise DamagedFile(f"it has {len(requests)} requests but {len(responses)} responses")
    return [{"request": a, "response": b} for a, b in zip(requests, responses, strict=True)]


def _request(entry: Entry) -> Request:
    return fields.make_request(
        fields.required(entry, "method", str),
        _url(entry),
        _headers(entry.get("headers")),
        _body(entry, "body"),
    )


def _url(entry: Entry) -> str:
    if "uri" in entry or "host" not in entry:
        return fields.required(entry, "uri", str)
    scheme, host, path = (fields.required(entry, key, str) for key in ("protocol", "host", "path"))
    port = fields.required(entry, "port", int)
    usual = (scheme, port) in (("http", 80), ("https", 443))
    return f"{scheme}://{host}{'' if usual else f':{port}'}{path}"


def _response(entry: Entry) -> Response:
    headers = _headers(entry.get("headers"))
    # The httpx stub had a shape of its own before vcrpy 6.
    if "status_code" in entry:
        status, body = fields.status_of(entry, "status_code"), _body(entry, "content")
    elif isinstance(entry.get("status"), int):
        status, body = fields.status_of(entry, "status"), _body(entry, "body")
    else:
        status = fields.status_of(fields.section(entry, "status"), "code")
        body = _body(entry, "body")
    return fields.make_response(status, headers, body)


def _headers(value: Any) -> Headers:
    if not isinstance(value, list):
        return fields.header_pairs(value)
    # Python 2's httplib gave whole header lines.
    lines = [fields.header_text(line).partition(":") for line in cast(list[Any], value)]
    return [(name, text.strip()) for name, _, text in lines]


def _body(entry: Entry, key: str) -> bytes:
    # pydantic-ai's serializer stores JSON parsed.
    if "parsed_body" in entry:
        return fields.json_bytes(entry["parsed_body"])
    if key not in entry:
        raise DamagedFile(f"`{key}` is missing")
    body = entry[key]
    wrapper = as_object(body)
    if list(wrapper) == ["string"]:
        return fields.body_bytes(wrapper["string"])
    if wrapper.keys() <= {"type", "content"} and wrapper.get("type") in _BODY_TYPES:
        return _typed_body(wrapper)
    return fields.body_bytes(body)


def _typed_body(body: Entry) -> bytes:
    """As Cassetter writes one."""
    if body["type"] == "json":
        return fields.json_bytes(body.get("content"))
    if body["type"] != "binary":
        return fields.body_bytes(body.get("content"))
    try:
        return bytes.fromhex(fields.required(body, "content", str))
    except ValueError:
        raise DamagedFile("a binary body is not hexadecimal") from None
