"""How a provider carries a dialect over HTTP: its paths, headers, framings and errors."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlsplit

from ...framing.framer import Framing
from ...hosts import Vendor
from ...json.shapes import Json

if TYPE_CHECKING:
    from ...http.endpoints import Endpoint
    from ...http.exchange import Headers, Request
    from ...neutral.model import Conversation
    from .socket_calls import SocketCalls

# A written response is the same whenever it is written, so its clock stands still.
CREATED = 1_767_225_600
CREATED_AT = "2026-01-01T00:00:00Z"
# As a `model_in_path`, it matches nothing.
NOWHERE = "(?!)"


class Operation(NamedTuple):
    """One path that a provider serves."""

    # It matches the end of a path. Its group is the part that no base URL changes.
    pattern: str
    # The methods that get a model's turn. A token count or a batch has none.
    turn_methods: tuple[str, ...]
    # For a path that other APIs have too: whether this method and body are the protocol's.
    confirm: Callable[[Endpoint, str, bytes], bool] | None = None


class Failure(NamedTuple):
    """An error that is to be sent in a provider's own shape."""

    status: int
    message: str
    request_id: str | None = None
    retry_after: float | None = None
    # A cause that SDKs act on, such as "previous_response_not_found".
    code: str | None = None


class EventWrapper(ABC):
    """Translates between a dialect's events and those in a stream. Each is a name and data."""

    @abstractmethod
    def wrap(self, name: str, data: bytes) -> tuple[str, bytes]: ...

    @abstractmethod
    def unwrap(self, name: str, data: bytes) -> tuple[str, bytes]:
        """It must not raise: data that it cannot unwrap stays as it is."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Envelope(ABC):
    """One provider's way of carrying a dialect. By default its key is a bearer token."""

    vendor: Vendor
    # The first match wins.
    operations: tuple[Operation, ...]
    # What SDKs parse a stream as, whatever its content type says. The first is the usual one.
    framings: tuple[Framing, ...]
    # What ends a line of server-sent events.
    newline: bytes
    wrapper: EventWrapper | None
    request_id_header: str
    # Whether a 429 says how long to wait.
    sends_retry_after: bool = True
    # The name and data of an event that follows the dialect's terminal one.
    trailer: tuple[str, bytes] | None = None
    # A pattern for the model's name, in paths that hold it.
    model_in_path: str
    # Empty if the provider lists no models there.
    models_path: str

    @abstractmethod
    def path(self, conversation: Conversation) -> str:
        """The path and query that ask for a turn, after the base URL and the API version."""

    @abstractmethod
    def error_body(self, failure: Failure) -> Json: ...

    @abstractmethod
    def model_list(self, request: Request, model: str) -> Json | None:
        """The list of this one model, or the model that is asked about. None for other requests."""

    def headers(self, conversation: Conversation, api_key: str) -> dict[str, str | None]:
        """A request's headers. Those with no value are left out."""
        return {"authorization": api_key and f"Bearer {api_key}"}

    def key_header(self, sent: Request, recorded: list[str]) -> str:
        """The header that takes the key. `recorded` names those that held one in the recording."""
        return "authorization"

    def token_count(self, request: Request, count: Callable[[Request], int]) -> Json | None:
        """The answer to a token count, or None. `count` takes a request for a turn."""
        return None

    def claims(self, request: Request) -> bool:
        """Whether a request for a path that providers share comes from this provider's SDK."""
        return False

    def socket_calls(self) -> SocketCalls | None:
        """None unless the path that takes a call also takes calls over a WebSocket."""
        return None

    def error_headers(self, failure: Failure) -> Headers:
        return []

    def error_event(self, failure: Failure) -> Json:
        """The event that reports an error inside a stream that began with a 200."""
        return self.error_body(failure)

    def event_name(self, event: Json) -> str:
        return ""

    def error_event_name(self, failure: Failure) -> str:
        return self.event_name(self.error_event(failure))

    def stream_framing(self, request: Request) -> Framing:
        return self.framings[0]

    def wrap_request(self, body: Json) -> Json:
        """The body to send for the dialect's request, without what the path already says."""
        return body

    def unwrap_request(self, body: Json, endpoint: Endpoint) -> Json:
        """The dialect's request, with whatever the envelope moved into the path put back."""
        return body

    def obstacle(self, request: Request, base_url: str) -> str | None:
        """Why a recorded request cannot go to another provider's base URL, if it cannot."""
        return None

    def relocated(self, endpoint: Endpoint, base: SplitResult) -> str:
        """The path of a recorded request under another base URL."""
        return urlsplit(self.vendor.api_url(base.path, endpoint.operation)).path

    def with_model(self, path: str, model: str) -> str:
        return re.sub(self.model_in_path, quote(model.removeprefix("models/"), safe="@"), path)


def models_answer(
    request: Request, model: str, entry: Callable[[str], Json], listing: Callable[[Json], Json]
) -> Json | None:
    """Answers `GET /models` with the listing of one entry, and `GET /models/NAME` with an entry."""
    found = re.search(r"/models(?:/([^:]+?))?/?$", request.endpoint.path)
    if request.method != "GET" or not found:
        return None
    return entry(unquote(found[1])) if found[1] else listing(entry(model))


def counted_request(request: Request, counting: str, generating: str) -> Request | None:
    """If the request's path ends in `counting`, the request for a turn whose tokens it counts."""
    endpoint = request.endpoint
    if not (
        request.method == "POST" and endpoint.adapter and endpoint.operation.endswith(counting)
    ):
        return None
    return replace(request, url=unquote(endpoint.path).replace(counting, generating))
