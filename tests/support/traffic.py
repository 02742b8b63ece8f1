"""The reference traffic: real exchanges, kept in a folder beside the checkout."""

import base64
import json

import pytest

from retape.wire.http.exchange import Exchange, Request, Response, end_to_end
from support.paths import SHARED

NO_SHARED = "the reference traffic is not beside this checkout"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=NO_SHARED)


def logged_exchanges(path):
    """Reads an exchange log with none of retape's importers, so that tests can judge them."""
    exchanges = []
    for line in path.read_bytes().splitlines():
        row = json.loads(line)
        body = base64.b64decode(row.get("response_body_base64", ""))
        request = Request(
            row["method"],
            row["url"],
            end_to_end(row["request_headers"].items()),
            (row["request_body"] or "").encode(),
        )
        response = Response(
            row["status"],
            end_to_end(row["response_headers"].items()),
            body or row.get("response_body", "").encode(),
        )
        exchanges.append(Exchange(request, response))
    return exchanges


def traffic_files():
    return sorted(SHARED.glob("*traffic/*/*.jsonl"))
