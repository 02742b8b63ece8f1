"""What every importer does with an entry: check its fields, and make one message of them."""

import base64
import json
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from ...errors import LimitExceeded
from ...limits import JSON_DEPTH
from ...wire.http.content_coding import decoded
from ...wire.http.exchange import Headers, Request, Response, end_to_end, header, without
from ...wire.json import exact

T = TypeVar("T")
Entry = dict[str, Any]

GZIP_MAGIC = b"\x1f\x8b"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_KINDS: dict[type, str] = {str: "text", int: "a whole number", list: "a list", dict: "a mapping"}


class DamagedFile(Exception):
    """What is wrong in a file of a known format. It never quotes the file, which may hold a key."""


@contextmanager
def at(place: str) -> Generator[None]:
    """Says where in the file any trouble inside the block was found."""
    try:
        yield
    except (DamagedFile, LimitExceeded) as error:
        raise type(error)(f"{place}: {error}") from None


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        raise DamagedFile(f"the JSON breaks at {line}column {error.colno} ({cause})") from None
    except RecursionError:
        raise too_deep() from None
    except ValueError:
        raise DamagedFile("the JSON holds a number too long to read") from None


def too_deep() -> LimitExceeded:
    return LimitExceeded(
        f"values are nested past retape's limit of {JSON_DEPTH} levels; store such a body as text"
    )


def mapping(value: Any, what: str) -> Entry:
    if not isinstance(value, dict):
        raise DamagedFile(f"{what} is not a mapping of names to values")
    return cast(Entry, value)


def required(entry: Entry, key: str, kind: type[T]) -> T:
    value = entry.get(key)
    if value is None:
        raise DamagedFile(f"`{key}` is missing")
    if type(value) is not kind:
        raise DamagedFile(f"`{key}` is not {_KINDS[kind]}")
    return value


def section(entry: Entry, key: str) -> Entry:
    return cast(Entry, required(entry, key, dict))


def items(entry: Entry, key: str) -> list[Any]:
    return cast(list[Any], required(entry, key, list))


def status_of(entry: Entry, key: str) -> int:
    status = required(entry, key, int)
    if status and not 100 <= status <= 999:
        raise DamagedFile(f"`{key}` is not an HTTP status")
    return status


def from_base64(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise DamagedFile("a value is not valid base64") from None


def body_bytes(value: Any) -> bytes:
    """A body that was stored as bytes, as text, or as parsed JSON."""
    if value is None or isinstance(value, bytes):
        return value or b""
    if isinstance(value, str):
        return value.encode(errors="surrogatepass")
    return json_bytes(value)


def json_bytes(value: Any) -> bytes:
    try:
        return exact.dumps(value)
    except ValueError:
        raise too_deep() from None
    except (TypeError, AttributeError):
        raise DamagedFile("a body is neither text, bytes nor JSON") from None


def header_pairs(value: Any) -> Headers:
    """From a mapping of names to a value, or to a list of values."""
    return [
        (header_text(name), header_text(one))
        for name, values in mapping(value or {}, "a set of headers").items()
        for one in (cast(list[Any], values) if isinstance(values, list) else [values])
        if one is not None
    ]


def header_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, str | int | float):
        return str(value)
    raise DamagedFile("a header is not text")


def make_request(method: str, url: str, headers: Headers, body: bytes) -> Request:
    return Request(method.upper(), url, *_plain(headers, body))


def make_response(status: int, headers: Headers, body: bytes) -> Response:
    return Response(status, *_plain(headers, body))


def _plain(pairs: Iterable[tuple[str, str]], body: bytes) -> tuple[Headers, bytes]:
    """Recorders keep `content-encoding` over a body that they decoded, and drop it over one that
    they did not, so the bytes have the last word."""
    headers, body = decoded(end_to_end(pairs), body)
    unlabelled = without(headers, "content-encoding")
    # An archive that was sent as one is the content itself.
    media_type = header(headers, "content-type") or ""
    if "/" in media_type and not any(word in media_type for word in ("json", "text/")):
        return unlabelled, body
    for coding, magic in (("gzip", GZIP_MAGIC), ("zstd", _ZSTD_MAGIC)):
        if body.startswith(magic):
            still_coded, body = decoded([("content-encoding", coding)], body)
            if still_coded:
                raise DamagedFile(f"a {coding} body is cut short or corrupt")
    return unlabelled, body
