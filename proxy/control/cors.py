"""Lets a web page that `--allow-host` admits read what retape answers."""

from ...wire.http.exchange import Headers, Request, Response, header


def is_preflight(request: Request) -> bool:
    asks = header(request.headers, "access-control-request-method")
    return request.method == "OPTIONS" and asks is not None


def preflight_answer(request: Request) -> Response:
    """Allows all that is asked. `for_page` adds the origin."""
    asked = "access-control-request-"
    allowed = [
        (f"access-control-allow-{name.removeprefix(asked)}".replace("method", "methods"), value)
        for name, value in request.headers
        if name.startswith(asked)
    ]
    return Response(204, allowed)


def for_page(origin: str, headers: Headers, *, preflight: bool) -> Headers:
    """A recording's own CORS headers are for the page that made it, if for any."""
    kept = [pair for pair in headers if preflight or not pair[0].startswith("access-control-")]
    return [
        *kept,
        ("access-control-allow-origin", origin),
        ("access-control-allow-credentials", "true"),
        # With credentials, `*` would name one header and not all.
        ("access-control-expose-headers", ", ".join(dict.fromkeys(name for name, _ in kept))),
        ("vary", "Origin"),
    ]
