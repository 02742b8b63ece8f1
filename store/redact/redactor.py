"""The one step that everything passes through before it is stored, keyed or printed."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ...wire.framing.framer import Framing
from ...wire.framing.frames import event_ends
from ...wire.http.exchange import ChannelMessage, Exchange, Execution, Headers, Request, Response
from ...wire.json.exact import dumps, loads_exact
from ...wire.stream.fragments import Fragments
from ..cassette import Cassette
from .bodies import Edit, edit_response, edited, numbers_in, plain_body, spread
from .callers import Callers
from .channels import ChannelRedactor
from .credentials import Credentials
from .cues import Found
from .environment import secrets_in, words_in
from .finder import SecretFinder
from .looks import looks_random, unescaped
from .names import is_credential
from .placeholders import MARK, NUMBERED, REDACTED, Numbers
from .user_rules import SecretRules

_QUERY = re.compile(r'\?[^\s>"]+')


class Redactor:
    """Remembers each secret that it sees, and removes it wherever it recurs. Idempotent."""

    def __init__(
        self,
        environ: Mapping[str, str] | None = None,
        rules: SecretRules | None = None,
        *,
        keys: Iterable[str] = (),
        warn: Callable[[str], None] | None = None,
    ) -> None:
        """`keys` are credentials that the environment does not name as such."""
        self._finder = SecretFinder(rules or SecretRules())
        own = [*secrets_in(environ or {}), *(key.encode(errors="replace") for key in keys)]
        for secret in own:
            self._finder.known.learn(secret, certain=True)
        for word in words_in(environ or {}):
            self._finder.known.learn_word(word)
        self._finder.known.keep_these()
        self._credentials = Credentials(self._finder, set(own))
        self.callers = Callers(self._finder)
        self._numbers = Numbers()
        # Passwords such as `hunter2` that a model wrote before anything had told it of them.
        self._made_up: set[bytes] = set()
        # The secrets in the response that is being redacted, which no request has held.
        self._new_in_response: set[bytes] = set()
        self._warn = warn

    def take_fresh_credentials(self) -> list[bytes]:
        """Those that headers and URLs have shown since the last call."""
        fresh = list(self._credentials.fresh)
        self._credentials.fresh.clear()
        return fresh

    def warn(self, message: str) -> None:
        if self._warn:
            self._warn(self.text(message))

    def learn(self, secret: bytes) -> None:
        self._finder.known.learn(secret, certain=True)

    @property
    def secrets_learned(self) -> int:
        return self._finder.known.count

    def finds_known(self, exchange: Exchange) -> bool:
        """Whether an exchange that it has redacted holds a secret that it has learned since."""
        request, response = exchange.request, exchange.response
        head = ascii([request.url, request.headers, response.headers]).encode()
        texts = [head, request.body, plain_body(request, response)]
        return any(map(self._finder.known.find, texts + [each.data for each in response.messages]))

    def continue_after(self, stored: bytes) -> None:
        """Takes bytes of a cassette that is being added to, so that no number is used twice."""
        self._numbers.avoid(stored)

    def scrub(self, data: bytes) -> bytes:
        return edited(data, [(start, end, MARK) for start, end, _ in self._finder.find(data)])

    def text(self, text: str) -> str:
        return self.scrub(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def value(self, value: Any) -> Any:
        """Takes anything that JSON can hold."""
        return _parsed(self.scrub(dumps(value)))

    def request(self, request: Request, numbers: Numbers) -> Request:
        """For matching. `numbers` gets the secrets of the body."""
        head = self._head(request)
        head.body = edited(request.body, self._edits(request.body, numbers))
        return head

    def exchange(self, exchange: Exchange) -> Exchange:
        """For storing. A run's exchanges are to be given in order."""
        request, original = self._head(exchange.request), exchange.response
        request.headers += self.callers.headers_for(exchange.request)
        headers = self.headers(original.headers)
        request.body = self._stored(exchange.request.body, beside=original.body)
        from_model = request.endpoint.gives_turn and 200 <= original.status < 300
        self._new_in_response.clear()
        response = replace(original, headers=headers)
        # Split secrets first: a fragment that is a key by itself would hide the rest of that key.
        for editor in (self._split_edits, self._body_edits):
            response = edit_response(request, response, partial(editor, request, from_model))
        if self._new_in_response:
            # The answer may have shown a word of the request to be a secret.
            found = self._finder.find(request.body)
            edits = self._stored_edits(request.body, found, from_model=False)
            request.body = edited(request.body, edits)
            self._new_in_response -= {placeholder for _, _, placeholder in edits}
        if response.body is not original.body:
            self._number_echoes(exchange.request, request, numbers_in(request, response))
        if self._warn and self._new_in_response:
            self._warn_of_lost_arguments(request, response)
        if original.messages:
            channel, messages = self.channel(request), dict[int, ChannelMessage]()
            for message in original.messages:
                messages |= channel.add(message)
            response.messages = list(messages.values())
        return Exchange(request, response, exchange.started)

    def channel(self, request: Request) -> ChannelRedactor:
        """For storing the messages that follow this request, as they pass."""
        self._head(request)
        return ChannelRedactor(
            self._stored, partial(self._split_edits, request, False, framing=Framing.NDJSON)
        )

    def execution(self, execution: Execution) -> Execution:
        call_id, key = execution.call_id, execution.idempotency_key
        return replace(
            execution,
            tool=self.text(execution.tool),
            arguments=_parsed(self._stored(dumps(execution.arguments))),
            call_id=call_id and self.text(call_id),
            idempotency_key=key and self.text(key),
        )

    def cassette(self, cassette: Cassette) -> Cassette:
        # A response may issue a token that only a later request shows to be one.
        for exchange in cassette.exchanges:
            self._credentials.headers(exchange.request.headers)
            self._credentials.url(exchange.request.url, exchange.request)
        return Cassette(
            cassette.name,
            [self.exchange(exchange) for exchange in cassette.exchanges],
            [self.execution(execution) for execution in cassette.executions],
            self.value(cassette.meta),
        )

    def _head(self, request: Request) -> Request:
        # The URL's credentials first, so that they are known when the headers are searched.
        url = self._credentials.url(request.url, request)
        headers = self.headers(request.headers)
        return Request(request.method, self.text(url), headers, request.body, request.route)

    def headers(self, headers: Headers) -> Headers:
        headers = self._credentials.headers(headers)
        lines = "\n".join(
            [f"{name}: {value}" for name, value in headers if not is_credential(name)]
        )
        if "?" not in lines and not self._finder.find(lines.encode(errors="surrogatepass")):
            return headers
        return [(name, self._header(name, value)) for name, value in headers]

    def _header(self, name: str, value: str) -> str:
        if is_credential(name):
            return value
        # A redirect's target may be signed, and so may each URL in a `Link`.
        value = _QUERY.sub(lambda found: self._credentials.url(found[0]), value)
        line = self.text(f"{name}: {value}")
        return line.removeprefix(f"{name}: ")

    def _number_echoes(self, sent: Request, stored: Request, echoed: set[bytes]) -> None:
        """Numbers each secret of the URL or a header that the answer repeats, for replay."""
        for number in echoed:
            if secret := self._numbers.secrets.get(int(number)):
                mark = f"[REDACTED:{int(number)}]"
                numbered = partial(_numbered, secret.decode(errors="replace"), mark)
                stored.url = numbered(sent.url, stored.url)
                for place, (name, value) in enumerate(sent.headers):
                    stored.headers[place] = name, numbered(value, stored.headers[place][1])

    def _edits(self, data: bytes, numbers: Numbers) -> list[Edit]:
        return [
            (start, end, numbers.placeholder(data[start:end]))
            for start, end, _ in self._finder.find(data)
        ]

    def _stored(self, data: bytes, beside: bytes = b"") -> bytes:
        if not (found := self._finder.find(data)):
            return data
        self._numbers.avoid(data + beside)
        return edited(data, self._stored_edits(data, found, from_model=False))

    def _stored_edits(self, data: bytes, found: list[Found], from_model: bool) -> list[Edit]:
        edits: list[Edit] = []
        for start, end, certain in found:
            spelling = data[start:end]
            repeated, secret = self._numbers.repeated(spelling), unescaped(spelling)
            if from_model and not (repeated or certain or looks_random(secret)):
                self._made_up.add(secret)
            if certain or secret not in self._made_up:
                edits.append((start, end, repeated or self._numbers.placeholder(spelling)))
                if not repeated:
                    self._new_in_response.add(edits[-1][2])
        return edits

    def _body_edits(self, _: Request, from_model: bool, body: bytes, __: Framing) -> list[Edit]:
        return self._stored_edits(body, self._finder.find(body), from_model)

    def _split_edits(
        self, request: Request, from_model: bool, body: bytes, framing: Framing
    ) -> list[Edit]:
        if framing is Framing.WHOLE:
            return []
        fragments = Fragments(request.endpoint.protocol, body)
        if not (fragments.may_interleave or self._finder.suspects(fragments.joined())):
            return []
        edits: list[Edit] = []
        for run in fragments.runs(event_ends(body, framing)):
            text = b"".join([body[start:end] for start, end in run])
            found = self._finder.find(text, in_string=True)
            for start, end, placeholder in self._stored_edits(text, found, from_model):
                edits += spread((start, end), run, placeholder)
        return sorted(edits)

    def _warn_of_lost_arguments(self, request: Request, response: Response) -> None:
        from ...wire.reader import read_response

        reading = read_response(request, response)
        for call in reading.turn.tool_calls if reading else ():
            marks = NUMBERED.finditer((call.arguments or "").encode(errors="surrogatepass"))
            if any(mark[0] in self._new_in_response for mark in marks):
                self.warn(
                    f"a secret that no request held was redacted from the arguments of {call.name}"
                    ", so on replay that tool gets a placeholder. If it is none, pass --keep REGEX."
                )


def _numbered(secret: str, placeholder: str, sent: str, stored: str) -> str:
    return sent.replace(secret, placeholder) if sent.replace(secret, REDACTED) == stored else stored


def _parsed(data: bytes) -> Any:
    try:
        return loads_exact(data)
    except ValueError:
        # The secret was a number, and its placeholder has no quotes.
        return data.decode(errors="replace")
