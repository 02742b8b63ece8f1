"""Finds the recording of a live request."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from urllib.parse import unquote

from ...replay.library import Asker, Library, RecordedExchange
from ...replay.match.keys import Normal
from ...replay.match.secrets import Secrets
from ...store.redact.names import is_credential
from ...store.redact.placeholders import REDACTED
from ...wire.http.endpoints import locate
from ...wire.http.exchange import Request
from ...wire.http.traffic import is_for_model, is_tool_traffic
from ..pipeline import Call
from ..routes import Routes
from .addresses import Addresses, LiveAddress

# Each choice among them is tried, so their number is bounded.
_DOUBTFUL_PARAMETERS = 3


@dataclass(slots=True)
class LiveRequest:
    """A live request, made ready for matching."""

    # Redacted, unless it has matched as it is.
    request: Request
    normal: Normal
    address: LiveAddress
    asker: Asker


class Lookup:
    """Tries each spelling of a live request against the library."""

    def __init__(
        self, library: Library, secrets: Secrets, routes: Routes, environ: Mapping[str, str]
    ) -> None:
        self._library = library
        self._secrets = secrets
        self._routes = routes
        self._addresses = Addresses(routes, library.cassettes, environ)

    def as_it_is(self, call: Call) -> tuple[LiveRequest, RecordedExchange] | None:
        """A request that equals a recording holds no secret, and need not be searched."""
        asked = self.asked(call, call.request)
        recording = self._library.find(asked.normal.key, asked.asker)
        return recording and (asked, recording)

    def asked(self, call: Call, request: Request) -> LiveRequest:
        normal = self._library.matcher.normalise(request)
        has_protocol = bool(request.endpoint.protocol)
        to_model = has_protocol or is_for_model(request)
        address = LiveAddress(call.route, call.target.partition("?")[0], has_protocol, to_model)
        fit = partial(self._addresses.fit, address)
        return LiveRequest(request, normal, address, Asker(address, fit, call.request))

    def find(self, asked: LiveRequest) -> RecordedExchange | None:
        """The request as it is comes first. Only on a miss are its other spellings tried."""
        library = self._library
        if recording := library.find(asked.normal.key, asked.asker):
            return recording
        spellings = list(self._spellings(asked))
        for normal, asker in spellings[1:]:
            if recording := library.find(normal.key, asker):
                return recording
        for normal, asker in spellings:
            for alike in self._secrets.alike(normal):
                if recording := library.find(alike.key, asker):
                    return recording
        return None

    def elsewhere(self, asked: LiveRequest) -> tuple[RecordedExchange, tuple[str, str, str]] | None:
        """For a miss: a recording of the same request at another address, and the difference."""
        for normal, _ in self._spellings(asked):
            for recording in self._library.with_key(normal.key):
                if not asked.asker.fit(recording):
                    return recording, self._addresses.difference(asked.address, recording)
        return None

    def _spellings(self, asked: LiveRequest) -> Iterator[tuple[Normal, Asker]]:
        yield asked.normal, asked.asker
        request = asked.request
        for url in self._urls(asked):
            if url != request.url:
                yield self._library.matcher.normalise(replace(request, url=url)), asked.asker
            for names, hidden in _with_credentials(url):
                fit = partial(_fit_if_hidden, asked.asker, names)
                asker = replace(asked.asker, address=(asked.address, names), fit=fit)
                yield self._library.matcher.normalise(replace(request, url=hidden)), asker

    def _urls(self, asked: LiveRequest) -> list[str]:
        """Opaque traffic is keyed on its whole path, which depends on the base URL."""
        url = asked.request.url
        if asked.address.has_protocol or not self._routes.offline or is_tool_traffic(asked.request):
            return [url]
        query = asked.request.endpoint.query
        target = self._library.redactor.text(asked.address.path) + (query and f"?{query}")
        resolved = (route.resolve(target) for route in self._addresses.routes)
        by_path = {locate(each).path: each for each in (*resolved, target, url)}
        return [url, *(each for each in by_path.values() if each != url)]


def _with_credentials(url: str) -> Iterator[tuple[tuple[str, ...], str]]:
    """A parameter that looks like data may stand where the recording had a real credential."""
    base, _, query = url.partition("?")
    pairs = [parameter.partition("=") for parameter in query.split("&")]
    doubtful = [
        name for name, _, value in pairs if is_credential(unquote(name)) and value != REDACTED
    ]
    doubtful = list(dict.fromkeys(doubtful))[:_DOUBTFUL_PARAMETERS]
    for size in range(1, len(doubtful) + 1):
        for names in combinations(doubtful, size):
            kept = ["".join(pair) for pair in pairs if pair[0] not in names]
            yield names, f"{base}?{'&'.join(kept)}"


def _fit_if_hidden(asker: Asker, names: tuple[str, ...], recording: RecordedExchange) -> int:
    hidden = all(
        re.search(rf"[?&]{re.escape(name)}=[^&]*REDACTED(?!~)", recording.url) for name in names
    )
    return hidden and asker.fit(recording)
