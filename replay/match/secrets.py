"""Lines a live request up with a recorded one in which secrets were replaced.

That gives a second way to match, for a text that only one of the two runs took for a secret. It
also says which live value each recorded placeholder stands for, so that replay can give it back.
"""

import re
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from string import whitespace
from urllib.parse import parse_qsl, unquote_to_bytes

from ...store.redact.bodies import Edit, edit_response, numbers_in
from ...store.redact.looks import escaped, is_distinctive
from ...store.redact.placeholders import ANY, CUE, NUMBERED, Numbers, plain_text, respelt
from ...wire.framing.framer import Framing
from ...wire.http.exchange import Request, Response
from ...wire.json.exact import dumps
from ..library import Library, RecordedExchange
from .keys import Normal

# Far above a cassette's numbers, which a live request may hold as plain text.
_FIRST_LIVE_NUMBER = 100_000_000
# Where the provider keeps the history, an answer may repeat a secret from an earlier request.
_REQUESTS_KEPT = 64
_TOKEN = re.compile(rb'[^\s"\\]+')
_NOT_OUTLINE = bytes(set(range(256)) - set(b'"' + whitespace.encode()))


class Secrets:
    """Connects the secrets of a live run with the placeholders of its recordings."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._numbers = Numbers(_FIRST_LIVE_NUMBER)
        self._asked: deque[tuple[RecordedExchange, Request]] = deque(maxlen=_REQUESTS_KEPT)
        # Whether each recording that has played holds a numbered placeholder in its answer.
        self._repeats: dict[RecordedExchange, bool] = {}
        # The placeholders that the agent has been given, each with the recording that held it.
        self._handed_out: dict[bytes, RecordedExchange] = {}

    def redacted(self, request: Request) -> Request:
        return self._library.redactor.request(request, self._numbers)

    def alike(self, normal: Normal) -> Iterator[RecordedExchange]:
        """The recordings that differ from this request only where one of them has a secret."""
        live = _text(normal)
        for recording, has_secrets in self._by_outline.get(_outline(normal, live), ()):
            if has_secrets or normal.has_secrets:
                pairs = _aligned(_text(self._library.normal(recording)), live)
                if pairs is not None:
                    for _, value in pairs:
                        self._library.redactor.learn(value)
                    yield recording

    def note(self, recording: RecordedExchange, request: Request) -> None:
        """This redacted request holds secrets, and was answered by that recording."""
        self._asked.append((recording, request))

    def restored(
        self, recording: RecordedExchange, request: Request, response: Response
    ) -> Response:
        """With the live value of each secret that it repeats. `request` is not redacted."""
        if not self._repeats.get(recording, True):
            return response
        wanted = numbers_in(request, response)
        self._repeats[recording] = bool(wanted)
        values: dict[bytes, bytes] = {}
        for earlier, asked in reversed(self._asked):
            if wanted <= values.keys():
                break
            if (earlier.cassette, earlier.owner) == (recording.cassette, recording.owner):
                values = self._values(earlier, asked) | values
        if not wanted <= values.keys():
            values = _from_head(recording.request(), request) | values
        self._handed_out |= dict.fromkeys(wanted - values.keys(), recording)
        known = {number: values[number] for number in wanted if number in values}
        return _filled(recording.request(), response, known) if known else response

    def values_between(self, recorded: bytes, live: bytes) -> dict[bytes, bytes]:
        """The live secrets in a redacted message, by the numbers of the one that it matches."""
        pairs = zip(ANY.findall(recorded), ANY.findall(live), strict=False)
        known = self._numbers.secrets
        return {old: known[int(new)] for old, new in pairs if old and new and int(new) in known}

    def issuer(self, request: Request) -> RecordedExchange | None:
        """The recording whose placeholder this live request takes for a real secret.

        In a model's history one does no harm.
        """
        if not self._handed_out:
            return None
        body = b"" if request.endpoint.protocol else request.body
        sent = unquote_to_bytes(ascii([request.url, request.headers]).encode() + body)
        issuers = (self._handed_out.get(number) for number, _ in NUMBERED.findall(sent))
        return next(filter(None, issuers), None)

    def _values(self, recording: RecordedExchange, request: Request) -> dict[bytes, bytes]:
        """The live secrets, by the recording's numbers."""
        library = self._library
        again = library.redactor.request(recording.request(), Numbers(2 * _FIRST_LIVE_NUMBER))
        recorded, live = (
            _text(library.matcher.normalise(r, numbered=True)) for r in (again, request)
        )
        pairs = _aligned(recorded, live)
        if pairs is None:
            # A detour adds to the history, and may still hold the same secrets in the same order.
            marks = [dict.fromkeys(m[0] for m in NUMBERED.finditer(t)) for t in (recorded, live)]
            pairs = list(zip(*marks, strict=True)) if len(marks[0]) == len(marks[1]) else []
        values: dict[bytes, bytes] = {}
        for placeholder, value in pairs:
            if mark := ANY.fullmatch(value):
                value = self._numbers.secrets.get(int(mark[1] or 0), b"")
            if value and (number := NUMBERED.fullmatch(placeholder)) and not number[2]:
                values.setdefault(number[1], value)
        return values

    @cached_property
    def _by_outline(self) -> dict[int, list[tuple[RecordedExchange, bool]]]:
        outlines: dict[int, list[tuple[RecordedExchange, bool]]] = {}
        for recording in self._library.recordings:
            normal = self._library.normal(recording)
            outline = _outline(normal, _text(normal))
            outlines.setdefault(outline, []).append((recording, normal.has_secrets))
        return outlines


def _head(request: Request) -> dict[str, str]:
    """Its header values and query parameters, by name."""
    return dict([*parse_qsl(request.endpoint.query), *request.headers])


def _from_head(recorded: Request, sent: Request) -> dict[bytes, bytes]:
    """The live secrets that stand where the recording's URL or headers have a number."""
    values: dict[bytes, bytes] = {}
    live = _head(sent)
    for name, value in _head(recorded).items():
        if CUE.decode() in value:
            texts = (text.encode(errors="replace") for text in (value, live.get(name, "")))
            for placeholder, secret in _aligned(*texts) or ():
                if number := NUMBERED.fullmatch(placeholder):
                    values[number[1]] = secret
    return values


def _text(normal: Normal) -> bytes:
    return normal.body if isinstance(normal.body, bytes) else dumps(normal.body, sort_keys=True)


def _outline(normal: Normal, text: bytes) -> int:
    """Equal for requests that differ only inside their words."""
    return hash(
        (normal.method, normal.operation, *normal.query, text.translate(None, _NOT_OUTLINE))
    )


def _aligned(recorded: bytes, live: bytes) -> list[tuple[bytes, bytes]] | None:
    """Each recorded placeholder, and what stands in its place. None if anything else differs."""
    marks = list(ANY.finditer(recorded))
    ends = [*(mark.start() for mark in marks), len(recorded)]
    if not live.startswith(recorded[: ends[0]]):
        return None
    pairs: list[tuple[bytes, bytes]] = []
    position = ends[0]
    for mark, end in zip(marks, ends[1:], strict=True):
        following = recorded[mark.end() : end]
        value = _in_place(live, position, following)
        if not value or not live.startswith(following, position + len(value)):
            return None
        pairs.append((mark[0], value))
        position += len(value) + len(following)
    return pairs if position == len(live) else None


def _in_place(live: bytes, position: int, following: bytes) -> bytes:
    """A placeholder, or one word that could be a secret. Empty if there is neither."""
    if mark := ANY.match(live, position):
        return mark[0]
    token = _TOKEN.match(live, position)
    if token is None:
        return b""
    end = live.find(following, position + 1, token.end() + len(following)) if following else -1
    value = live[position : token.end() if end < 0 else end]
    is_password = following.startswith(b"@") and live[position - 1 : position] == b":"
    return value if is_password or is_distinctive(value) else b""


def _filled(request: Request, response: Response, values: dict[bytes, bytes]) -> Response:
    if any(escaped(value) != value for value in values.values()):
        # A call's arguments are JSON inside JSON, so there such a value is escaped twice.
        from ...wire.edit.changes import rewrite_arguments

        response = rewrite_arguments(request, response, lambda text: _in_arguments(text, values))

    def edits(body: bytes, _: Framing) -> list[Edit]:
        marks = NUMBERED.finditer(body)
        return [
            (*mark.span(), escaped(respelt(values[mark[1]], mark[2])))
            for mark in marks
            if mark[1] in values
        ]

    return edit_response(request, response, edits)


def filled_text(data: bytes, values: dict[bytes, bytes]) -> bytes:
    """A message of a channel, with the live value of each secret that it repeats."""
    if not values or CUE not in data:
        return data
    return _in_arguments(data.decode(errors="replace"), values).encode()


def _in_arguments(text: str, values: dict[bytes, bytes]) -> str:
    spelt = escaped if text.lstrip().startswith("{") else bytes
    data = NUMBERED.sub(
        lambda mark: spelt(respelt(values[mark[1]], mark[2])) if mark[1] in values else mark[0],
        text.encode(errors="surrogatepass"),
    )
    return data.decode(errors="replace")


def hidden(library: Library, text: str) -> str:
    """A text from an answer, as the key of a request that repeats it would have it."""
    return plain_text(library.redactor.text(text))
