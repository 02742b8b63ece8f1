"""Carries a masked value of a tool's result, such as a fresh id, into the answers that quote it.

Like a secret or a folder, the live value goes into each recorded response, and comes out of each
request again before that is matched.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import accumulate
from urllib.parse import quote

from ...store.cassette import Cassette
from ...store.redact.bodies import Edit, edit_response, edited
from ...store.redact.placeholders import CUE
from ...transcript.run import Transcript
from ...wire.edit.changes import rewrite_arguments, rewrite_text
from ...wire.http.exchange import Request, Response
from ...wire.json.shapes import json_object
from ...wire.json.spans import Span
from ...wire.neutral.model import Conversation, Text, ToolResult
from ...wire.reader import read_request
from ...wire.text.scanner import Scanner, scanner
from ..detour.units import gist
from .quotes import is_plain
from .user_rules import MASKED, UserRules, masked

# A shorter value, such as a timing, stands in other text by chance.
_DISTINCTIVE = 4
_RESULTS_KEPT = 4096
_AFTER_WORD = re.compile(rb"(?<!\\)[a-zA-Z0-9]\Z")
_AFTER_ESCAPE = re.compile(rb"%[0-9A-F]{2}\Z")
_AFTER_ID_NAME = re.compile(rb'(?:\b|_)(?:id|[a-z]+Id)\\?"\s*:\s*\\?"?\Z')
_LEAD_BYTES = 24


class _Swaps:
    """Whole values, each with what is to stand in its place."""

    def __init__(self) -> None:
        self.values: dict[bytes, bytes] = {}

    def put(self, old: bytes, new: bytes) -> None:
        if old not in self.values:
            vars(self).pop("_scan", None)
        self.values[old] = new

    def edits(
        self, data: bytes, masked: Container[Span] = (), *, in_url: bool = False
    ) -> list[Edit]:
        """A value counts in the `masked` places, and as a whole word: a short one only as an id."""
        edits: list[Edit] = []
        for _, start, end in self._scan(data) if self.values else ():
            lead = data[max(start - _LEAD_BYTES, 0) : start]
            follows_word = _AFTER_WORD.search(lead) and not _AFTER_ESCAPE.search(lead)
            is_word = not (follows_word or data[end : end + 1].isalnum())
            is_id = in_url or end - start >= _DISTINCTIVE or _AFTER_ID_NAME.search(lead)
            if (is_word and is_id) or (start, end) in masked:
                edits.append((start, end, self.values[data[start:end]]))
        return edits

    @cached_property
    def _scan(self) -> Scanner:
        return scanner(self.values)


class CarriedValues:
    """The values that one run has had in place of the recorded ones, under the user's masks."""

    def __init__(self, masks: Sequence[str]) -> None:
        self._masks, self._rules = masks, UserRules((), masks)
        self._found_in = lru_cache(_RESULTS_KEPT)(self._rules.found_in)
        self._to_live, self._to_recorded = _Swaps(), _Swaps()

    @property
    def is_empty(self) -> bool:
        return not self._to_live.values

    def learn(self, recorded: Request, live: Request) -> None:
        """From the whole history each time, since another run may be using the same proxy."""
        if recorded.body == live.body and self.is_empty:
            return
        if not ((before := read_request(recorded)) and (now := read_request(live))):
            return
        prompts = _prompts(before)
        for old, new in self._pairs(before, now):
            # The model may as well have taken it from the prompt, where it has not changed.
            is_prompted = old in prompts and re.search(rf"(?<!\w){re.escape(old)}(?!\w)", prompts)
            # A value goes into JSON and commands as it is, so it may add no special character.
            is_safe = is_plain("".join(set(new) - set(old))) and CUE.decode() not in old
            if old and new and is_safe and not is_prompted:
                self._put(_bytes(old), _bytes(new))
                self._put(_bytes(quote(_bytes(old), safe="")), _bytes(quote(_bytes(new), safe="")))

    def mapped_back(self, request: Request) -> Request:
        """With the recorded values. The same request if it has no live one."""
        url, start = _bytes(request.url), len(request.origin)
        path = url[start:]
        in_path = self._to_recorded.edits(path, in_url=True)
        in_body = self._to_recorded.edits(request.body)
        if not (in_path or in_body):
            return request
        for data, edits in ((path, in_path), (request.body, in_body)):
            for begin, end, old in edits:
                self._to_live.put(old, data[begin:end])
        url = request.origin + _text(edited(path, in_path))
        return replace(request, url=url, body=edited(request.body, in_body))

    def as_recorded(self, text: str) -> str:
        return _text(edited(data := _bytes(text), self._to_recorded.edits(data)))

    def carried(self, request: Request, response: Response) -> Response:
        """With the live value wherever it quotes a recorded one."""
        if self.is_empty:
            return response
        if not request.endpoint.gives_turn:
            return edit_response(request, response, lambda body, _: self._to_live.edits(body))
        response = rewrite_arguments(request, response, self._in_arguments)
        return rewrite_text(request, response, self._in_text)

    def _put(self, old: bytes, new: bytes) -> None:
        if old != new or old in self._to_live.values:
            self._to_live.put(old, new)
        if old != new or new in self._to_recorded.values:
            self._to_recorded.put(new, old)

    def _in_text(self, text: str) -> str:
        data, spans = _bytes(text), self._rules.spans(text)
        if spans and not text.isascii():
            offsets = [0, *accumulate(len(_bytes(character)) for character in text)]
            spans = [(offsets[start], offsets[end]) for start, end in spans]
        return _text(edited(data, self._to_live.edits(data, set(spans))))

    def _in_arguments(self, text: str) -> str:
        new = self._in_text(text)
        # A word cannot stand where a number did.
        return text if new != text and json_object(text) and not json_object(new) else new

    def _pairs(self, recorded: Conversation, live: Conversation) -> Iterator[tuple[str, str]]:
        """The values at the same places in the same results, the latest last."""
        ids = [{result.call_id for result in _results(each)} for each in (recorded, live)]
        shared = (ids[0] & ids[1]) - {None}
        theirs: defaultdict[object, list[list[str]]] = defaultdict(list)
        for name, values in self._named(live, shared):
            theirs[name].append(values)
        pairs = [
            zip(values, theirs[name].pop(), strict=True)
            for name, values in reversed(list(self._named(recorded, shared)))
            if theirs[name]
        ]
        return (pair for each in reversed(pairs) for pair in each)

    def _named(
        self, conversation: Conversation, ids: set[str | None]
    ) -> Iterator[tuple[object, list[str]]]:
        """Each result's masked values, under its call's id if that is in `ids`, or its text."""
        for result in _results(conversation):
            if values := self._found_in(result.content):
                is_named = result.call_id in ids
                name = result.call_id if is_named else gist(masked(result.content, self._masks))
                yield (name, len(values)), values


def masking_for(cassette: Cassette, masks: Sequence[str]) -> Callable[[str], str]:
    """Masks a text of that run. A value of its results goes too where no mask finds it."""
    if not masks:
        return str
    transcript, rules, values = Transcript(cassette), UserRules((), masks), _Swaps()
    for _ in transcript.read():
        pass
    for result in filter(None, (issued.result for issued in transcript.calls)):
        for value in filter(None, rules.found_in(result.content)):
            values.put(_bytes(value), _bytes(MASKED))
    return lambda text: _text(edited(data := _bytes(masked(text, masks)), values.edits(data)))


def _results(conversation: Conversation) -> Iterator[ToolResult]:
    """An agent that declares no tools sends their results as the user's replies."""
    is_reply = bool(conversation.previous_id)
    for message in conversation.messages:
        is_reply |= message.role == "assistant"
        holds_results = is_reply and message.role == "user" and not conversation.tools
        for part in message.parts:
            if isinstance(part, ToolResult):
                yield part
            elif isinstance(part, Text) and holds_results:
                yield ToolResult(None, part.text)


def _prompts(conversation: Conversation) -> str:
    """What the model was told before it first spoke."""
    texts = [conversation.instructions]
    for message in () if conversation.previous_id else conversation.messages:
        if message.role == "assistant":
            break
        texts += [part.text for part in message.parts if isinstance(part, Text)]
    return "\n".join(texts)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
