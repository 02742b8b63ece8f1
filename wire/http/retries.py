"""What the providers and their SDKs say to each other about sending a request again."""

from .exchange import Request, Response, header

_RETRIED_4XX = (408, 409, 425, 429, 499)


def is_sdk_retry(request: Request) -> bool:
    return (header(request.headers, "x-stainless-retry-count") or "0") != "0"


def forbids_retry(response: Response) -> bool:
    invited = header(response.headers, "x-should-retry") == "true"
    return 400 <= response.status < 500 and response.status not in _RETRIED_4XX and not invited
